"""A classifier for every field, which learns from whatever cells a row has."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from novelpair.inference.auto_network import KERNEL_WEIGHT, NETWORK_WEIGHT
from novelpair.inference.familiarity import varied_rows
from novelpair.labels.vocabulary import BLANK
from novelpair.methods.base import Task
from novelpair.methods.blocks.kernel import KernelRidge
from novelpair.methods.blocks.layers import Dropout, projector
from novelpair.methods.blocks.warm_start import carried_rows
from novelpair.methods.examples import Batch, Examples

_ROWS_AT_ONCE = 2048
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
            tables.append(table.to(examples.features.dtype))
        self.kernel.fit(examples.features[rows], tables)

    def continue_from(self, earlier: "FieldHeads", places: list[Tensor], examples: Examples) -> None:
        """Take the earlier network's weights. `places` is from `earlier_places`."""
        body = self.network[:-1]
        body.load_state_dict(earlier.network[:-1].state_dict())
        hidden = body.eval()(examples.features)
        last = earlier.network[-1].state_dict()
        weights = []
        biases = []
        for field, labels in enumerate(_labels(examples, torch.arange(len(examples)))):
            earlier_weights = last["weight"].split(earlier.sizes)[field]
            earlier_biases = last["bias"].split(earlier.sizes)[field]
            rows = carried_rows(earlier_weights, places[field], hidden, labels)
            # On an average image, a new value starts as unlikely as the rarest earlier one.
            rarest = (earlier_weights @ hidden.mean(dim=0) + earlier_biases).min()
            weights.append(rows)
            biases.append(
                torch.where(places[field] < 0, rarest - rows @ hidden.mean(dim=0), earlier_biases[places[field]])
            )
        self.network[-1].load_state_dict({"weight": torch.cat(weights), "bias": torch.cat(biases)})

    def kernel_guesses(self, features: Tensor, column: int) -> Tensor:
        """The likeliest value of one field. The kernel can tell before the network has been trained."""
        votes = [self.kernel(part).split(self.sizes, dim=1)[column] for part in features.split(_ROWS_AT_ONCE)]
        return torch.cat(votes).argmax(dim=1)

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

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The network's share of the logits, and the whole logits."""
        logits = self.network(features)
        share = NETWORK_WEIGHT * logits
        if not self.kernel.is_fitted:
            return share, logits
        votes = self.kernel(features) * self.kernel_gains + self.kernel_offsets
        return share, share + KERNEL_WEIGHT * votes


def _labels(examples: Examples, rows: Tensor) -> list[Tensor]:
    return [*examples.labels[rows].unbind(dim=1), *(labels[rows] for labels in examples.other_labels)]
