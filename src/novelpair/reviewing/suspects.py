"""Finds the cells that are probably wrong, field by field."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from novelpair.backbones.embedded_dataset import EmbeddedDataset
from novelpair.backbones.spec import spec_of
from novelpair.compute.devices import device_for_methods
from novelpair.data.dataset import Dataset, labels_by_field, recoded
from novelpair.data.readers.rows import TableSource
from novelpair.data.reading import as_dataset
from novelpair.data.warnings import Warnings
from novelpair.errors import NovelpairError
from novelpair.filling.held_out import HeldOut
from novelpair.filling.learning.pipeline import cross_validate, without_test
from novelpair.io.files import PathLike
from novelpair.labels.schema import Field, cell_values, has_label, with_fields
from novelpair.methods.auto import Auto
from novelpair.methods.recipes import settings_for
from novelpair.model import Model, load
from novelpair.pairs.fields import is_right
from novelpair.pairs.ranking import check_top_k
from novelpair.progress import log
from novelpair.reviewing.wrong_cells import judge_cells
from novelpair.training.feature_choice import FeatureChoice
from novelpair.training.folds import Folds, random_folds
from novelpair.training.request import Request
from novelpair.workflows.evaluate import count_trained, held_out_of
from novelpair.workflows.train import backbone_for, check_seed

_LEAST_ROWS = 21
_FEW_ROWS = 1000
_SHARPENING = 1.75  # A model is calibrated on cells as they are, so it expects the wrong ones too.
_MOST_TRAINED_SHARE = 0.05  # Of a table that a model counts as never having seen.
_MOST_REFERENCES = 3000  # The kernel regression's cost grows with their cube, and every fold pays it.


@dataclass(frozen=True)
class Suspect:
    """A doubtful cell, and its row. The values of a multi-valued cell are joined as in the table.

    Attributes:
        row: Its number, as an editor shows it.
        path: Its image, or "".
        field: The column of the doubtful cell.
        value: What the cell holds.
        value_probability: The probability that this is right, given the photo, the text and the row's other cells.
        suggested_value: The likeliest other value for the cell.
        suggestion_confidence: The probability that this is right.
        cells: Every label cell of the row, by field. Empty for a blank.
        text: The row's title and description.
        words: Those of its words that speak for the suggestion.
    """

    row: int
    path: str
    field: str
    value: str
    value_probability: float
    suggested_value: str
    suggestion_confidence: float
    cells: dict[str, str]
    text: str
    words: list[str]


@dataclass(frozen=True)
class Review:
    """The labels to check.

    Attributes:
        images: How many images were judged.
        suspects: One for each doubtful cell, most suspect first.
        notes: Reasons to read them with care.
    """

    images: int
    suspects: list[Suspect]
    notes: list[str]


def review(
    data: Dataset | TableSource,
    *,
    model: Model | PathLike | None = None,
    split: str | None = None,
    top_k: int | None = None,
    seed: int = 0,
    backbone: str | None = None,
    precision: str | None = None,
    device: str = "auto",
) -> Review:
    """Find the labels that are most likely to be wrong.

    A cell is suspect if a model that never saw its row, told the row's other cells, finds another value likelier.
    Suspects are ranked by the probability that they are wrong. A blank is never suspect.

    Args:
        data: Labelled rows, or where to read them.
        model: One that never saw these rows judges them. Otherwise `auto` is cross-validated in five folds, with this
            model's columns, backbone, group and settings.
        split: Look only at "train", "val" or "test". By default, at every row.
        top_k: The most cells to list, of all fields together. By default, the suspects among up to a tenth of each
            field's cells.
        seed: The same seed gives the same result.
        backbone: The image network, as in `train`.
        precision: "fp32", or "int8", which embeds faster on a CPU.
        device: auto, cpu, cuda or mps.

    Example:
        >>> for suspect in novelpair.review("labels.csv").suspects:
        ...     print(suspect.row, suspect.field, suspect.value, suspect.suggested_value)
    """
    check_seed(seed)
    check_top_k(1 if top_k is None else top_k)
    if model is not None and not isinstance(model, Model):
        model = load(model, device=device)
    data = as_dataset(data, model.schema if model and not isinstance(data, Dataset) else None)
    data = data.named_part(split) if split else data
    data = recoded(
        data, with_fields(data.schema, (f for f, labels in labels_by_field(data).items() if has_label(labels).any()))
    )
    choice = FeatureChoice(backbone, None, precision, device)
    used = backbone_for(choice, data, Auto, model)
    images = choice.embed(data, used)
    Warnings(data.source).show(*images.data.problems)

    notes = []
    knows_fields = model and set(images.data.codes) <= {field.name for field in model.fields}
    if (
        model
        and knows_fields
        and used == model.engine.stored.backbone
        and count_trained(model, images) <= _MOST_TRAINED_SHARE * len(data)
    ):
        held_out = [held_out_of(model, images)]
    else:
        lineage = model.engine.stored.lineage if model else None
        settings = lineage.settings if lineage and lineage.method == Auto.name else {}
        settings = settings | {"references": min(settings.get("references", _MOST_REFERENCES), _MOST_REFERENCES)}
        group = lineage.group if lineage and lineage.group in data.columns else None
        request = Request(
            Auto, settings_for(Auto, None, settings), spec_of(used), seed, device_for_methods(device), group
        )
        held_out = _cross_validated(request, images)
        if len(data) < _FEW_ROWS:
            notes.append(
                f"{len(data):,} rows are too few to judge well. A --model of other rows finds more wrong cells."
            )
    for note in notes:
        log.warning(note)

    rows, log_probabilities = _judged_rows(held_out)
    suspects = [
        suspect
        for field in rows.schema.fields
        for suspect in _suspects_in(rows, field, log_probabilities, top_k, held_out[0])
    ]
    suspects.sort(key=lambda suspect: (suspect.value_probability, suspect.row))
    return Review(len(images.data), suspects[:top_k], notes)


def _cross_validated(request: Request, images: EmbeddedDataset) -> list[HeldOut]:
    if len(set(images.digests)) < _LEAST_ROWS:
        raise NovelpairError(
            f"{images.data.source} has too few images to cross-validate. Add some, to at least {_LEAST_ROWS}."
        )
    images = without_test(replace(images, data=replace(images.data, splits=None, listed_pairs={})))
    folds = Folds(list(random_folds(images, request)), True, 0.0, "estimated")
    return cross_validate(request, images, folds, every_row=True).held_out


def _judged_rows(held_out: Sequence[HeldOut]) -> tuple[Dataset, dict[str, np.ndarray]]:
    """The rows as the model codes them, and [N, V] for each field. A row's photos are judged together."""
    parts = defaultdict(list)
    for fold in held_out:
        for predicted in fold.predictions():
            for name, result in predicted.fields.items():
                parts[name].append(np.log(np.maximum(result.probabilities, 1e-12)))
    data = _joined([fold.images.data for fold in held_out])
    schema = held_out[0].predictor.schema
    data = recoded(data, with_fields(schema, (field for field in schema.fields if field.name in data.codes)))
    data = replace(data, schema=replace(data.schema, text=held_out[0].images.data.schema.text))
    _, firsts, row_of, photo_counts = np.unique(data.rows, return_index=True, return_inverse=True, return_counts=True)
    pooled = {}
    for name in data.codes:
        sums = np.zeros((len(firsts), parts[name][0].shape[1]))
        np.add.at(sums, row_of, np.concatenate(parts[name]))
        pooled[name] = sums / photo_counts[:, None]
    return data.take(firsts), pooled


def _joined(parts: Sequence[Dataset]) -> Dataset:
    """Of parts of one data set."""
    return replace(
        parts[0],
        codes={name: np.concatenate([part.codes[name] for part in parts]) for name in parts[0].codes},
        columns={name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns},
        paths=np.concatenate([part.paths for part in parts]),
        rows=np.concatenate([part.rows for part in parts]),
        splits=None,
        features=None,
    )


def _suspects_in(
    data: Dataset, field: Field, log_probabilities: dict[str, np.ndarray], top_k: int | None, judge: HeldOut
) -> list[Suspect]:
    """The least likely cells of one field, among those for which another value is suggested."""
    labels = data.codes[field.name]
    if not has_label(labels).any():
        return []
    sharpened = log_probabilities[field.name] * (1 if field.multi_valued else _SHARPENING)
    judged = judge_cells(data, field, log_probabilities | {field.name: sharpened})
    is_disputed = ~is_right(judged.suggestions, labels[judged.positions])
    disputed = np.flatnonzero(is_disputed & (bool(top_k) | (judged.suggestion_probabilities > judged.probabilities)))
    most = top_k or math.ceil(len(judged.positions) / 10)
    chosen = disputed[np.argsort(judged.probabilities[disputed], kind="stable")[:most]]
    listed = data.take(judged.positions[chosen])

    join = data.schema.separator.join
    values = {column.name: cell_values(column, own) for column, own in labels_by_field(listed).items()}
    suspects = []
    for place, suggestion in enumerate(cell_values(field, judged.suggestions[chosen])):
        cells = {name: join(column[place]) for name, column in values.items()}
        suspect = Suspect(
            row=int(listed.rows[place]),
            path=listed.paths[place],
            field=field.name,
            value=cells[field.name],
            value_probability=float(judged.probabilities[chosen[place]]),
            suggested_value=join(suggestion),
            suggestion_confidence=float(judged.suggestion_probabilities[chosen[place]]),
            cells=cells,
            text=listed.texts[place],
            words=judge.predictor.telling_words(listed.texts[place], field.name, field.values.index(suggestion[0])),
        )
        suspects.append(suspect)
    return suspects
