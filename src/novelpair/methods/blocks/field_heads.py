"""A classifier for every field, which learns from whatever cells a row has."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from novelpair.labels.vocabulary import BLANK
from novelpair.methods.base import Task
from novelpair.methods.blocks.kernel import KernelRidge
from novelpair.methods.blocks.layers import Dropout, projector
from novelpair.methods.examples import Batch, Examples
from novelpair.pairs.familiarity import varied_rows

_MOST_KERNEL_OUTPUTS = 2000  # Each needs a coefficient for every reference.


class FieldHeads(nn.Module):
    """Logits for the attribute's values, the object's, then each other field's.

    They average a network with one hidden layer and a kernel ridge regression, which make different mistakes.
    """

    kernel_gains: Tensor
    kernel_offsets: Tensor

    def __init__(self, task: Task, hidden_size: int, input_dropout: float) -> None:
        super().__init__()
        self.sizes = [*task.vocabulary.shape, *(len(field.values) for field in task.other_fields)]
        self.network = nn.Sequential(
            Dropout(input_dropout), *projector(task.feature_size, hidden_size, sum(self.sizes))
        )
        self.kernel = KernelRidge()
        # A value of a set competes with its own absence: k becomes k − (1 − k).
        in_set = [False, False, *(field.multi_valued for field in task.other_fields)]
        is_in_set = torch.tensor(np.repeat(in_set, self.sizes)).float()
        self.register_buffer("kernel_gains", 1 + is_in_set)
        self.register_buffer("kernel_offsets", -is_in_set)

    def fit_kernel(self, examples: Examples, most_references: int) -> None:
        if not most_references or sum(self.sizes) > _MOST_KERNEL_OUTPUTS:
            return
        rows = torch.tensor(varied_rows(examples.labels.cpu().numpy(), most_references), device=examples.labels.device)
        tables = []
        for labels, size in zip(_labels(examples, rows), self.sizes, strict=True):
            table = labels if labels.ndim == 2 else labels[:, None] == torch.arange(size, device=labels.device)
            tables.append(table.cpu().numpy())
        features = examples.features if len(rows) == len(examples) else examples.features[rows]
        self.kernel.fit(features.cpu().numpy(), tables)
        self.kernel.to(examples.features.device)
        share = len(rows) / len(examples)  # The network learns from every row, so the kernel counts for less.
        self.kernel_gains *= share
        self.kernel_offsets *= share

    def loss(self, batch: Batch) -> Tensor:
        """The sum over the known cells, for each image."""
        outputs = self.network(batch.features).split(self.sizes, dim=1)
        terms = []
        for logits, labels in zip(outputs, _labels(batch.examples, batch.rows), strict=True):
            if labels.ndim == 2:
                each = F.binary_cross_entropy_with_logits(logits, labels.to(logits.dtype), reduction="none")
                terms.append((each.sum(dim=1) * labels.any(dim=1)).sum())
            else:
                terms.append(F.cross_entropy(logits, labels, ignore_index=BLANK, reduction="sum"))
        return torch.stack(terms).sum() / len(batch.rows)


def _labels(examples: Examples, rows: Tensor) -> list[Tensor]:
    return [*examples.labels[rows].unbind(dim=1), *(labels[rows] for labels in examples.other_labels)]
