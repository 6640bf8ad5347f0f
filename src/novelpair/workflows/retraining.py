"""`train --from`: takes an earlier model's choices, continues from it where it can, and compares with it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from novelpair.backbones.embedded_dataset import EmbeddedDataset, embed_dataset
from novelpair.backbones.spec import spec_of
from novelpair.datasets.dataset import Dataset, split_names
from novelpair.inference.summary import Change
from novelpair.methods.auto import Auto
from novelpair.model import Model
from novelpair.progress import log
from novelpair.training.before_after import Cells, field_changes, hold_out, right_cells, without_cells
from novelpair.training.feature_choice import FeatureChoice
from novelpair.training.pipeline import without_test
from novelpair.training.request import Request
from novelpair.training.updating import MOST_CHANGE, lost_photos, new_cells, share_changed

_HELD_OUT_SPLITS: tuple[Literal["val", "test"], ...] = "val", "test"


def settings_of(model: Model) -> dict[str, Any]:
    """The settings that it was asked to train with. What validation chose is chosen again."""
    head = model._head
    if head.lineage.settings is not None:
        return head.lineage.settings
    left_out = ("blend", "text") if head.method == Auto.name else ()
    return {name: value for name, value in head.settings.items() if name not in left_out}


def has_same_features(previous: Model, choice: FeatureChoice) -> bool:
    """Whether the choice asks for nothing but the earlier model's features."""
    plain = FeatureChoice(device=choice.device, executor=choice.executor)
    return choice == plain.following(spec_of(previous._backbone))


def can_update(previous: Model, request: Request, train: EmbeddedDataset) -> bool:
    """Whether the request is the earlier model's, and the labels are near enough to its own."""
    head = previous._head
    asked_before = head.method, head.lineage.settings, head.lineage.group, head.lineage.new_share
    asked_now = request.kind.name, request.settings.model_dump(), request.group, request.new_share
    if asked_now != asked_before or not has_same_features(previous, request.choice):
        return False
    schema = train.data.schema
    same_pair = (schema.attribute, schema.object) == (head.schema.attribute, head.schema.object)
    same_others = [field.name for field in schema.others] == [field.name for field in head.schema.others]
    if head.method != Auto.name or not (same_pair and same_others) or train.vectors.shape[1] != head.feature_size:
        return False
    return share_changed(head, train) <= MOST_CHANGE


def train_and_compare(
    previous: Model,
    data: Dataset,
    images: EmbeddedDataset,
    learn: Callable[[EmbeddedDataset], Model],
    seed: int,
    group: str | None,
) -> Model:
    """`images` are the train and val rows of `data`. The comparison only reports: it chooses nothing."""
    images = without_test(images)
    lost = lost_photos(previous._head, images)
    if lost > MOST_CHANGE * len(previous._head.image_digests):
        log.warning(
            f"{lost:,} of the earlier model's photos are not in this data, so the new model will not know them. "
            "To keep them, give the earlier table first."
        )
    model = learn(images)

    change = None
    for split in _HELD_OUT_SPLITS:
        if split in split_names(data) and not change:
            change = _compare(previous, model, data.part(split), split)
    if not change:
        held = hold_out(images, new_cells(previous._head, images), seed, group)
        if held:
            log.info("Training once more, without a quarter of the new cells, to compare on those.")
            rows = np.any(list(held.values()), axis=0)
            among = {name: cells[rows] for name, cells in held.items()}
            change = _compare(previous, learn(without_cells(images, held)), images.data.take(rows), "new", among)
    head = replace(model._head, summary=model.summary.model_copy(update={"change": change}))
    return Model(replace(model._stored, head=head), model._device, model._executor, model._torch_method)


def _compare(
    before: Model, after: Model, data: Dataset, source: Literal["val", "test", "new"], among: Cells | None = None
) -> Change | None:
    """By default, on every cell that neither model has learnt."""
    right = []
    unlearnt = []
    for model in before, after:
        images = embed_dataset(data, model._embedder())
        if images.vectors.shape[1] != model._head.feature_size:
            return None
        right.append(right_cells(model._head, model._network(), images))
        unlearnt.append(new_cells(model._head, images))
    among = among or {name: cells & unlearnt[1][name] for name, cells in unlearnt[0].items()}
    fields = field_changes(right[0], right[1], among)
    return Change(source=source, fields=fields) if fields else None
