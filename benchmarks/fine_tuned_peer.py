"""What a user might pick instead: all of ResNet-18 fine-tuned, with a head for each column, beside `train`.

CPU time runs from the photos to the model, with an empty cache. The table needs train and test rows.
"""

import argparse
import time

import numpy as np
import timm
import torch
import torch.nn.functional as F
from measuring import scratch
from PIL import Image

import novelpair
from novelpair.compute.devices import has_fast_bfloat16
from novelpair.datasets.dataset import labels_by_field

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data")
parser.add_argument("--object-column", required=True)
parser.add_argument("--attribute-column", action="append", required=True)
parser.add_argument("--epochs", type=int, default=8, help="of the peer")
parser.add_argument("--rate", type=float, default=2e-3, help="of the peer")
parser.add_argument("--rows", nargs="+", default=["peer", "default", "adapt"], choices=["peer", "default", "adapt"])
arguments = parser.parse_args()

MEAN = 255 * torch.tensor([0.485, 0.456, 0.406])[:, None, None]
STD = 255 * torch.tensor([0.229, 0.224, 0.225])[:, None, None]


def pixels_of(rows):
    images = [Image.open(path).convert("RGB").resize((96, 128), Image.BILINEAR) for path in rows.paths]
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2)


def logits_of(network, pixels):
    """The peer gets the same fast arithmetic as --adapt."""
    with torch.autocast("cpu", torch.bfloat16, enabled=has_fast_bfloat16(torch.device("cpu"))):
        return network((pixels - MEAN) / STD).float()


def train_peer(rows, sizes):
    torch.manual_seed(0)
    pixels = pixels_of(rows)
    labels = [torch.tensor(codes) for codes in labels_by_field(rows).values()]
    network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=sum(sizes))
    network.to(memory_format=torch.channels_last)
    batches = round(len(pixels) / 64)
    optimizer = torch.optim.AdamW(network.parameters(), arguments.rate, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, arguments.rate, total_steps=arguments.epochs * batches)
    for _ in range(arguments.epochs):
        for batch in torch.randperm(len(pixels)).tensor_split(batches):
            is_flipped = torch.rand(len(batch), 1, 1, 1) < 0.5
            outputs = logits_of(network, torch.where(is_flipped, pixels[batch].flip(3), pixels[batch]))
            loss = 0
            for logits, codes in zip(outputs.split(sizes, dim=1), labels, strict=True):
                loss += F.cross_entropy(logits, codes[batch], ignore_index=-1, reduction="sum") / len(batch)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
    return network.eval()


def peer_guesses(network, rows, sizes):
    with torch.no_grad():
        outputs = torch.cat([logits_of(network, part) for part in pixels_of(rows).split(64)]).split(sizes, dim=1)
    return [logits.argmax(dim=1).numpy() for logits in outputs]


def model_guesses(model, rows):
    predictions = model.predict(list(rows.paths))
    guesses = []
    for field in labels_by_field(rows):
        guesses.append(np.array([field.values.index(each.fields[field.name].value) for each in predictions]))
    return guesses


def figures_of(guesses, rows):
    """The first two fields are the pair."""
    truths = np.column_stack(list(labels_by_field(rows).values()))
    is_right = np.column_stack(guesses) == truths
    is_known = truths >= 0
    accuracies = 100 * is_right.sum(axis=0) / is_known.sum(axis=0)
    pair = 100 * is_right[:, :2].all(axis=1).sum() / is_known[:, :2].all(axis=1).sum()
    fields = ", ".join(f"{value:.1f}" for value in accuracies)
    return f"mean field accuracy {accuracies.mean():.1f} ({fields}), pair {pair:.1f}"


columns = {"object_column": arguments.object_column, "attribute_column": arguments.attribute_column}
data = novelpair.read_dataset(arguments.data, **columns)
sizes = [len(field.values) for field in labels_by_field(data)]
for row in arguments.rows:
    with scratch():
        start = time.process_time()
        if row == "peer":
            network = train_peer(data.part("train"), sizes)
            seconds = time.process_time() - start
            guesses = peer_guesses(network, data.part("test"), sizes)
        else:
            model = novelpair.train(data, adapt=row == "adapt")
            seconds = time.process_time() - start
            guesses = model_guesses(model, data.part("test"))
            if model.summary.adaptation:
                print(model.summary.adaptation.sentence())
    print(f"{row}: {figures_of(guesses, data.part('test'))}, in {seconds:,.0f} CPU-s", flush=True)
