"""The standing control: one hidden layer on auto's features, a softmax for each column, blanks ignored.

A multi-valued column gets a sigmoid for each value. A pair's score is the sum of its two log-probabilities.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from novelpair.data.dataset import labels_by_field
from novelpair.methods.blocks.layers import Dropout

CATALOGUE = {"hidden": 512, "dropouts": (0.4, 0.5), "rate": 2e-3, "epochs": 30}
BENCHMARK = {"hidden": 384, "dropouts": (0.3, 0.3), "rate": 1e-3, "epochs": 8}
_BATCH = 256


def plain_heads(train, test_vectors, seed, hidden, dropouts, rate, epochs):
    """Trains on a data set that has vectors. Returns each field's logits for the test vectors, by name."""
    torch.manual_seed(seed)
    labels = {field: torch.tensor(codes) for field, codes in labels_by_field(train).items()}
    sizes = [len(field.values) for field in labels]
    features = torch.tensor(train.features)
    spread, mean = torch.std_mean(features, dim=0)
    scale = spread + 0.05 * spread.mean()
    features = features.sub_(mean).div_(scale)
    network = nn.Sequential(
        Dropout(dropouts[0]),
        nn.Linear(features.shape[1], hidden),
        nn.LayerNorm(hidden),
        nn.ReLU(),
        Dropout(dropouts[1]),
        nn.Linear(hidden, sum(sizes)),
    )
    batches = max(1, round(len(features) / _BATCH))
    optimizer = torch.optim.AdamW(network.parameters(), rate, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=epochs * batches)
    for _ in range(epochs):
        for rows in torch.randperm(len(features)).tensor_split(batches):
            outputs = network(features[rows]).split(sizes, dim=1)
            loss = sum(_loss(logits, codes[rows]) for logits, codes in zip(outputs, labels.values(), strict=True))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
    with torch.no_grad():
        outputs = network.eval()((torch.tensor(test_vectors) - mean) / scale).split(sizes, dim=1)
    return {
        field.name: np.array(logits if field.multi_valued else logits.log_softmax(dim=1))
        for field, logits in zip(labels, outputs, strict=True)
    }


def _loss(logits, labels):
    if labels.ndim == 1:
        return F.cross_entropy(logits, labels, ignore_index=-1, reduction="sum") / len(logits)
    each = F.binary_cross_entropy_with_logits(logits, labels.float(), reduction="none")
    return (each.sum(dim=1) * labels.any(dim=1)).mean()
