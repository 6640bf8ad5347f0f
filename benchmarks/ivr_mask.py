"""Does IVR's mask drop the channels that depend on the other label, as its paper intends?

For the attribute branch, a channel depends on the object by the share of its variance, within an attribute, that the
object explains. A mask that works drops channels with a larger share than those that it keeps.
"""

import argparse

import numpy as np
import torch

import novelpair
from novelpair.methods.ivr import IVR, invariant_channels
from novelpair.training.feature_choice import FeatureChoice
from novelpair.training.torch_network import TorchNetwork

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("--recipe", default="ut-zappos-short")
parser.add_argument("--backbone", default="resnet18-papers")
arguments = parser.parse_args()


def dropped_channels(method):
    """[attributes, channels]"""
    branch = method.attribute
    return invariant_channels(branch.main.weight, branch.auxiliary.weight, method.settings.alpha).numpy() == 0


def share_explained(channels, objects):
    means = np.stack([channels[objects == name].mean(axis=0) for name in range(objects.max() + 1) if name in objects])
    between = means[np.unique(objects, return_inverse=True)[1]].var(axis=0)
    return between / np.maximum(channels.var(axis=0), 1e-12)


data = novelpair.read_dataset(arguments.data)
choice = FeatureChoice(arguments.backbone)
train = choice.embed(data.part("train"), choice.resolve(data, IVR))
attributes, objects = train.data.labels.T
for same_start in False, True:
    settings = {"same_start": same_start}
    model = novelpair.train(data, method="ivr", backbone=arguments.backbone, recipe=arguments.recipe, settings=settings)
    method = model.engine.torch_method()
    dropped = dropped_channels(method)
    channels, _ = TorchNetwork(method).apply(method.representations, train.vectors)
    shares = np.stack(
        [share_explained(channels[attributes == a], objects[attributes == a]) for a in range(len(dropped))]
    )
    print(f"same_start={same_start}: validation {method.settings.select} {model.summary.validation:.1f}")
    print(f"  the object explains {shares[dropped].mean():.1%} of a dropped channel")
    print(f"  and {shares[~dropped].mean():.1%} of a kept one")
    if not same_start:
        torch.manual_seed(0)
        at_first = dropped_channels(IVR(method.task, method.settings))
        print(f"  {at_first[dropped].mean():.0%} of the dropped channels were dropped before any training")
