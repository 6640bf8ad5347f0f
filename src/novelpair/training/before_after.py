"""Compares an earlier model with the one that is trained from it, on cells that neither has learnt."""

from dataclasses import replace

import numpy as np

from novelpair.backbones.embedded_dataset import EmbeddedDataset
from novelpair.datasets.dataset import labels_by_field
from novelpair.inference.fields import is_right
from novelpair.inference.guessing import guess
from novelpair.inference.scoring import Network, Scorer
from novelpair.inference.summary import FieldChange
from novelpair.inference.trained_head import TrainedHead
from novelpair.labels.schema import has_label, translate_labels
from novelpair.labels.vocabulary import BLANK, Mask
from novelpair.training.folds import photo_groups

_HELD_OUT = 0.25
_LEAST_CELLS = 10
_Z_95 = 1.96

Cells = dict[str, Mask]
"""For each field, some of the rows."""


def hold_out(images: EmbeddedDataset, new: Cells, seed: int, group: str | None) -> Cells:
    """The new cells of a quarter of the products. Empty where they would be too few to tell anything."""
    groups = photo_groups(images, group)
    is_held = (np.random.default_rng(seed).random(groups.max() + 1) < _HELD_OUT)[groups]
    held = {}
    for field, labels in labels_by_field(images.data).items():
        rows = new[field.name] & is_held
        if has_label(labels)[~rows].any():
            held[field.name] = rows
    return held if any(rows.sum() >= _LEAST_CELLS for rows in held.values()) else {}


def without_cells(images: EmbeddedDataset, cells: Cells) -> EmbeddedDataset:
    """With those cells blank, and without the rows that are then empty."""
    data = images.data
    labels = data.labels.copy()
    others = {name: codes.copy() for name, codes in data.other_labels.items()}
    blanked = replace(data, labels=labels, other_labels=others, listed_pairs={})
    has_any = np.zeros(len(data), bool)
    for field, codes in labels_by_field(blanked).items():  # These are views.
        if field.name in cells:
            codes[cells[field.name]] = False if field.multi_valued else BLANK
        has_any |= has_label(codes)
    return replace(images, data=blanked).take(has_any)


def right_cells(head: TrainedHead, network: Network, images: EmbeddedDataset) -> Cells:
    """Where the head's guess from the photo alone is the cell's value."""
    guessed = guess(
        Scorer.of(network, images.vectors), head.calibration, head.candidates(), head.schema, head.associations
    )
    own_fields = {field.name: field for field in head.fields}
    right = {}
    for field, labels in labels_by_field(images.data).items():
        if field.name in own_fields:
            truth = translate_labels(labels, field, own_fields[field.name])
            right[field.name] = is_right(guessed.labels[field.name], truth)
    return right


def field_changes(before: Cells, after: Cells, among: Cells) -> dict[str, FieldChange]:
    changes = {}
    for name, rows in among.items():
        if rows.any() and name in before and name in after:
            gains = 100 * (after[name][rows].astype(float) - before[name][rows])
            margin = _Z_95 * gains.std() / np.sqrt(len(gains))
            changes[name] = FieldChange(
                images=len(gains),
                before=100 * before[name][rows].mean(),
                after=100 * after[name][rows].mean(),
                low=gains.mean() - margin,
                high=gains.mean() + margin,
            )
    return changes
