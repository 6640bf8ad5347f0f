"""What a backbone's input size and precision cost in accuracy, on a few hundred training photos.

Each photo's object is predicted by a kernel ridge regression on all the others.
"""

import argparse

import numpy as np
import torch
import torch.nn.functional as F

import novelpair
from novelpair.labels.vocabulary import OBJECT, is_complete
from novelpair.methods.auto import Auto
from novelpair.training.feature_choice import FeatureChoice

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("inputs", nargs="+", help="a size and a precision, such as 112:int8")
parser.add_argument("--backbone", default="siglip-base")
parser.add_argument("--object-column")
parser.add_argument("--attribute-column")
parser.add_argument("--per-object", type=int, default=25, help="photos of each of the 30 commonest objects")
arguments = parser.parse_args()


def sample(data):
    data = data.take(is_complete(data.labels))
    objects = data.labels[:, OBJECT]
    commonest = np.argsort(-np.bincount(objects))[:30]
    random = np.random.default_rng(0)
    is_chosen = np.zeros(len(data), bool)
    for label in sorted(commonest):
        is_chosen[random.permutation(np.flatnonzero(objects == label))[: arguments.per_object]] = True
    return data.take(is_chosen)


def leave_one_out_accuracy(vectors, labels):
    spread, mean = torch.std_mean(vectors, dim=0)
    units = F.normalize((vectors - mean) / (spread + 0.05 * spread.mean()))
    kernel = (units @ units.T - 1).exp()
    inverse = (kernel + 0.05 * torch.eye(len(units))).inverse()
    targets = F.one_hot(labels).float()
    predicted = targets - inverse @ targets / inverse.diag()[:, None]
    return 100 * (predicted.argmax(dim=1) == labels).float().mean()


columns = {"object_column": arguments.object_column, "attribute_column": arguments.attribute_column}
photos = sample(novelpair.read_dataset(arguments.data, **columns).part("train"))
for text in arguments.inputs:
    size, precision = text.split(":")
    choice = FeatureChoice(arguments.backbone, "layers", precision, input_size=int(size))
    vectors = choice.embed(photos, choice.resolve(photos, Auto)).vectors
    accuracy = leave_one_out_accuracy(torch.tensor(vectors), torch.tensor(photos.labels[:, OBJECT]).long())
    print(f"{size} pixels, {precision}: {accuracy:.1f}% of {len(photos)} objects are right", flush=True)
