"""Compares an earlier model with the one that is trained from it, on cells that neither has learnt."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np

from novelpair.backbones.embedded_dataset import EmbeddedDataset, short_digests
from novelpair.data.dataset import Dataset, product_numbers, split_names
from novelpair.filling.engine import Engine
from novelpair.filling.learning.pipeline import without_test
from novelpair.filling.summary import Change, FieldChange
from novelpair.labels.schema import blanked, has_label
from novelpair.labels.vocabulary import Mask
from novelpair.model import Model
from novelpair.progress import log
from novelpair.training.folds import product_groups
from novelpair.training.request import AnyRequest
from novelpair.workflows.evaluate import embedded_for, held_out_of

_MOST_LOST = 0.2
_HELD_OUT = 0.25
_LEAST_CELLS = 10
_Z_95 = 1.96

Cells = dict[str, Mask]
"""For each field, some of the rows."""


def train_and_compare(
    previous: Model,
    data: Dataset,
    images: EmbeddedDataset,
    train: Callable[[EmbeddedDataset], Model],
    request: AnyRequest,
) -> Model:
    """`images` are the train and val rows of `data`. The comparison only reports: it chooses nothing."""
    images = without_test(images)
    digests = previous.engine.stored.lineage.digests
    lost = len(np.setdiff1d(digests, short_digests(images)))
    if lost > _MOST_LOST * len(digests):
        log.warning(
            f"{lost:,} of the earlier model's rows are not in this data, so the new model will not know them. "
            "To keep them, give the earlier table first."
        )
    model = train(images)

    change = None
    if "val" in split_names(data):
        change = _compare(previous, model, data.part("val"), "val")
    if "test" in split_names(data) and not change:
        change = _compare(previous, model, data.part("test"), "test")
    held = {} if change else _hold_out(images, _new_cells(previous, images), request)
    if held:
        log.info("Training once more, without a quarter of the new cells, to compare on those.")
        rows = np.any(list(held.values()), axis=0)
        among = {name: cells[rows] for name, cells in held.items()}
        change = _compare(previous, train(_without_cells(images, held)), images.data.take(rows), "new", among)
    stored = model.engine.stored
    lineage = replace(stored.lineage, summary=model.summary.model_copy(update={"change": change}))
    return Model(Engine(replace(stored, lineage=lineage), model.engine.device, model.engine.executor))


def _new_cells(model: Model, images: EmbeddedDataset) -> Cells:
    """The cells that have a value where the model was trained with a blank, or without the row."""
    lineage = model.engine.stored.lineage
    digests = short_digests(images)
    is_new_row = ~np.isin(digests, lineage.digests)
    return {
        name: has_label(labels) & (is_new_row | np.isin(digests, lineage.blanks.get(name, [])))
        for name, labels in images.data.codes.items()
    }


def _hold_out(images: EmbeddedDataset, new: Cells, request: AnyRequest) -> Cells:
    """The new cells of a quarter of the products. Empty where they would be too few to tell anything."""
    groups = product_groups(images, request.group)
    is_held = (np.random.default_rng(request.seed).random(groups.max(initial=0) + 1) < _HELD_OUT)[groups]
    held = {name: rows & is_held for name, rows in new.items()}
    held = {name: rows for name, rows in held.items() if has_label(images.data.codes[name])[~rows].any()}
    return held if any(rows.sum() >= _LEAST_CELLS for rows in held.values()) else {}


def _without_cells(images: EmbeddedDataset, cells: Cells) -> EmbeddedDataset:
    """With those cells blank, and without the rows that are then empty."""
    codes = images.data.codes | {name: blanked(images.data.codes[name], rows) for name, rows in cells.items()}
    has_any = np.any([has_label(labels) for labels in codes.values()], axis=0)
    return replace(images, data=replace(images.data, codes=codes, listed_pairs={})).take(has_any)


def _compare(
    before: Model, after: Model, data: Dataset, source: Literal["val", "test", "new"], among: Cells | None = None
) -> Change | None:
    """By default, on every cell that neither model has learnt. A row that a model cannot read counts as wrong."""
    right = []
    counted = among or {name: has_label(labels) for name, labels in data.codes.items()}
    for model in before, after:
        if data.features is not None and model.head and data.features.shape[1] != model.head.feature_size:
            return None
        images = embedded_for(model, replace(data, rows=np.arange(len(data)), product_rows=product_numbers(data)))
        held_out = held_out_of(model, images)
        places = held_out.data.rows
        right.append({name: np.isin(np.arange(len(data)), places[rows]) for name, rows in held_out.right.items()})
        for name, is_new in _new_cells(model, images).items() if not among else ():
            counted[name][images.data.rows[~is_new]] = False
        further = np.setdiff1d(images.data.rows, places)
        for rows in counted.values():
            rows[further] = False

    fields = {}
    for name, rows in counted.items():
        if rows.any() and name in right[0] and name in right[1]:
            earlier, later = (100 * own[name][rows] for own in right)
            gain = (later - earlier).mean()
            margin = _Z_95 * (later - earlier).std() / np.sqrt(rows.sum())
            low, high = np.clip([gain - margin, gain + margin], -100, 100)
            fields[name] = FieldChange(images=rows.sum(), before=earlier.mean(), after=later.mean(), low=low, high=high)
    return Change(source=source, fields=fields) if fields else None
