"""Brings a trained head up to date with a table that has changed a little, in a fraction of a training's time."""

from dataclasses import replace

import numpy as np

from novelpair.backbones.embedded_dataset import EmbeddedDataset, short_digests
from novelpair.backbones.spec import FeatureSpec
from novelpair.datasets.dataset import labels_by_field
from novelpair.inference.trained_head import TrainedHead
from novelpair.labels.schema import has_label, translate_labels
from novelpair.labels.vocabulary import Mask
from novelpair.training.loop import fit
from novelpair.training.measuring import Measured
from novelpair.training.pipeline import Trained, head_of, task_of
from novelpair.training.torch_network import restore_method

MOST_CHANGE = 0.2
"""Once this share of the cells has changed, the earlier estimates and confidences are out of date."""


def new_cells(head: TrainedHead, images: EmbeddedDataset) -> dict[str, Mask]:
    """For each field, the rows that have a value where the head was trained with a blank, or without the photo."""
    digests = short_digests(images)
    is_new_photo = ~np.isin(digests, head.image_digests)
    cells = {}
    for field, labels in labels_by_field(images.data).items():
        was_blank = np.isin(digests, head.lineage.blanks.get(field.name, []))
        cells[field.name] = has_label(labels) & (is_new_photo | was_blank)
    return cells


def lost_photos(head: TrainedHead, images: EmbeddedDataset) -> int:
    """How many of the head's training photos these lack."""
    return len(np.setdiff1d(head.image_digests, short_digests(images)))


def share_changed(head: TrainedHead, train: EmbeddedDataset) -> float:
    """Since the head was measured: lost photos, and the new cells or values of the field that has most."""
    added = new_cells(head, train)
    earlier_fields = {field.name: field for field in head.fields}
    shares = []
    for field, labels in labels_by_field(train.data).items():
        if field.name not in earlier_fields:
            return 1.0
        size = len(earlier_fields[field.name].values)
        codes = translate_labels(labels, field, earlier_fields[field.name])
        has_new_value = codes[:, size:].any(axis=1) if field.multi_valued else codes >= size
        shares.append((added[field.name] | has_new_value).sum() / max(has_label(labels).sum(), 1))
    return head.lineage.changed + float(max(shares)) + lost_photos(head, train) / len(head.image_digests)


def update_head(
    earlier: TrainedHead, train: EmbeddedDataset, features: FeatureSpec | None, seed: int, device: str
) -> Trained:
    """The closed forms are fitted anew and the networks go on from their weights. Nothing is chosen or measured."""
    assert earlier.gaps and earlier.summary.expected
    start = restore_method(earlier, features)
    fitted = fit(type(start), start.settings, task_of(train, features), train, None, seed, device, earlier=start)
    measured = Measured(earlier.prior, earlier.balanced, earlier.gaps, earlier.summary.expected)
    summary = earlier.summary.model_copy(
        update={"images": len(train.data), "epochs": fitted.epochs, "updated": True, "change": None}
    )
    lineage = replace(earlier.lineage, changed=share_changed(earlier, train))
    head = head_of(fitted.method, train, measured, summary, lineage, seed, fitted.history)
    if features and features.adapted:  # Its limit must not come from photos that the backbone learnt from.
        head = replace(head, familiarity=earlier.familiarity)
    return Trained(head, fitted.method, {})
