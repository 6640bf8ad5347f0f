"""Finds the cells that are probably wrong, field by field."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from novelpair.backbones.embedded_dataset import EmbeddedDataset
from novelpair.backbones.spec import Backbone, spec_of
from novelpair.compute.devices import device_for_methods
from novelpair.data.dataset import Dataset, labels_by_field, recoded
from novelpair.data.readers.rows import TableSource
from novelpair.data.reading import as_dataset
from novelpair.data.warnings import Warnings
from novelpair.errors import NovelpairError, some
from novelpair.filling.held_out import HeldOut
from novelpair.filling.learning.pipeline import cross_validate, without_test
from novelpair.filling.predictor import Predictor
from novelpair.io.files import PathLike
from novelpair.labels.schema import Field, cell_values, has_label, value_index, with_fields
from novelpair.methods.recipes import settings_for
from novelpair.methods.registry import method_named
from novelpair.model import Model, load
from novelpair.pairs.fields import is_right
from novelpair.pairs.ranking import check_top_k
from novelpair.progress import log
from novelpair.reviewing.unknown_values import with_unknown_values
from novelpair.reviewing.wrong_cells import judge_cells
from novelpair.training.feature_choice import FeatureChoice
from novelpair.training.folds import Folds, product_groups, random_folds
from novelpair.training.request import AnyRequest, Request, TextRequest
from novelpair.workflows.evaluate import count_trained, held_out_of
from novelpair.workflows.train import backbone_for, check_seed

_LEAST_ROWS = 21
_FEW_ROWS = 1000
_LEAST_PROBABILITY = 1e-6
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
        is_unknown: Whether the cell holds a value that the given model lacks, such as a misspelling.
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
    is_unknown: bool = False


@dataclass(frozen=True)
class Review:
    """The labels to check.

    Attributes:
        images: How many rows were judged.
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
    Suspects are ranked by the probability that they are wrong. A blank is never suspect. Every cell with a value
    that `model` lacks is listed before the others, unless its row's text bears it out. `notes` names those.

    Args:
        data: Labelled rows, or where to read them.
        model: One that never saw these rows judges them. Otherwise `auto` is cross-validated in five folds, with this
            model's columns, backbone, group and settings.
        split: Look only at "train", "val" or "test". By default, at every row.
        top_k: The most cells to list, of all fields together. By default, the suspects among up to a tenth of each
            field's cells.
        seed: The same seed gives the same result, on a CPU.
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
    used = backbone_for(choice, data, method_named("auto"), model) if choice.needs_vectors(data) else None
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
        held_out = _cross_validated(_request(model, data, used, seed, device), images)
        if len(data) < _FEW_ROWS:
            notes.append(
                f"{len(data):,} rows are too few to judge well. A --model of other rows finds more wrong cells."
            )

    rows = _joined([part.data for part in held_out])
    fields = [_with_values_of(held_out, field) for field in rows.schema.fields]
    rows = recoded(rows, with_fields(rows.schema, fields))
    log_probabilities = _log_probabilities(held_out, fields)
    judge = max((part.predictor for part in held_out), key=lambda predictor: len(predictor.schema.fields))
    known = {field.name: field for field in model.fields} if model else {}
    suspects = []
    for field in fields:
        found, new = _suspects_in(rows, field, known.get(field.name), log_probabilities, top_k, judge)
        suspects += found
        if new:
            notes.append(
                f"{field.name}: the model lacks {len(new):,} value(s) that the rows' text has too: {some(new)}."
            )
    for note in notes:
        log.warning("%s", note)
    suspects.sort(
        key=lambda suspect: (not suspect.is_unknown, suspect.value_probability, -suspect.suggestion_confidence)
    )
    return Review(len(rows), suspects[:top_k], notes)


def _request(model: Model | None, data: Dataset, used: Backbone | None, seed: int, device: str) -> AnyRequest:
    lineage = model.engine.stored.lineage if model else None
    group = lineage.group if lineage and lineage.group in data.columns else None
    if used is None and data.features is None:
        return TextRequest(seed, group)
    kind = method_named("auto")
    settings = lineage.settings if lineage and lineage.method == kind.name else {}
    settings = settings | {"references": min(settings.get("references", _MOST_REFERENCES), _MOST_REFERENCES)}
    return Request(kind, settings_for(kind, None, settings), spec_of(used), seed, device_for_methods(device), group)


def _cross_validated(request: AnyRequest, images: EmbeddedDataset) -> list[HeldOut]:
    if len(set(images.digests)) < _LEAST_ROWS:
        raise NovelpairError(
            f"{images.data.source} has too few rows to cross-validate. Add some, to at least {_LEAST_ROWS}."
        )
    images = without_test(replace(images, data=replace(images.data, splits=None, listed_pairs={})))
    groups = product_groups(images, request.group)
    folds = Folds(list(random_folds(images.data, groups, request.seed)), True, 0.0, "estimated", groups)
    return [part.held_out for part in cross_validate(request, images, folds, every_row=True).measured]


def _with_values_of(held_out: Sequence[HeldOut], field: Field) -> Field:
    """The table's values, and then the others that a model could suggest."""
    known = (
        value
        for part in held_out
        for own in part.predictor.schema.fields
        if own.name == field.name
        for value in own.values
    )
    return replace(field, values=(*field.values, *dict.fromkeys(value for value in known if field.find(value) is None)))


def _log_probabilities(held_out: Sequence[HeldOut], fields: Sequence[Field]) -> dict[str, np.ndarray]:
    """[N, V] for each field. A value that a row's model lacks is as likely as that the text has it, or else none."""
    parts = defaultdict(list)
    for part in held_out:
        for predicted in part.predictions():
            for field in fields:
                probabilities = np.full((len(predicted.products), len(field.values)), _LEAST_PROBABILITY, np.float32)
                if result := predicted.fields.get(field.name):
                    own = part.predictor.schema.field(field.name)
                    probabilities[:, [value_index(field, value) for value in own.values]] = result.probabilities
                    for row, place in enumerate(map(field.find, result.copied)):
                        if place is not None:
                            probabilities[row, place] += result.copied_probabilities[row]
                parts[field.name].append(np.log(np.maximum(probabilities, _LEAST_PROBABILITY)))
    return {name: np.concatenate(own) for name, own in parts.items()}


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
        product_rows=None,
    )


def _suspects_in(
    data: Dataset,
    field: Field,
    known: Field | None,
    log_probabilities: dict[str, np.ndarray],
    top_k: int | None,
    judge: Predictor,
) -> tuple[list[Suspect], list[str]]:
    """The least likely cells of one field, among those for which another value is suggested.

    `known` is the field as the given model has it. The new values that seem right come second.
    """
    labels = data.codes[field.name]
    if not has_label(labels).any():
        return [], []
    judged = judge_cells(data, field, log_probabilities, _SHARPENING)
    is_unknown = np.zeros(len(judged.positions), bool)
    new: list[str] = []
    if known:
        judged, is_unknown, new = with_unknown_values(
            judged, field, known, labels, data.texts, log_probabilities[field.name]
        )
    is_disputed = ~is_unknown & ~is_right(judged.suggestions, labels[judged.positions])
    disputed = np.flatnonzero(is_disputed & (bool(top_k) | (judged.suggestion_probabilities > judged.probabilities)))
    most = top_k or math.ceil(len(judged.positions) / 10)
    chosen = disputed[np.argsort(judged.probabilities[disputed], kind="stable")[:most]]
    chosen = np.concatenate([np.flatnonzero(is_unknown), chosen])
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
            words=_telling_words(judge, listed.texts[place], field.name, suggestion[0]),
            is_unknown=bool(is_unknown[chosen[place]]),
        )
        suspects.append(suspect)
    return suspects, new


def _telling_words(judge: Predictor, text: str, name: str, value: str) -> list[str]:
    for field in judge.schema.fields:
        if field.name == name and (index := field.find(value)) is not None:
            return judge.evidence(judge.products([[]], [text], [{}]), field, np.array([index]))[0].words
    return []
