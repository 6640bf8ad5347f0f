"""Finds the cells that are probably wrong, field by field."""

import dataclasses
import math
from dataclasses import dataclass, replace

import numpy as np

from novelpair.backbones.spec import spec_of
from novelpair.datasets.dataset import Dataset, labels_by_field
from novelpair.datasets.reading import as_dataset
from novelpair.datasets.warnings import Warnings
from novelpair.inference.fields import is_right
from novelpair.inference.ranking import check_top_k
from novelpair.io.files import PathLike
from novelpair.labels.schema import Field, cell_values, has_label
from novelpair.labels.vocabulary import ATTRIBUTE, OBJECT
from novelpair.methods.auto import Auto
from novelpair.reviewing.cross_validation import OutOfFold, cross_validate
from novelpair.reviewing.wrong_cells import judge_cells
from novelpair.training.feature_choice import FeatureChoice
from novelpair.workflows.train import check_seed


@dataclass(frozen=True)
class Suspect:
    """A doubtful cell, and its row. The values of a multi-valued cell are joined as in the table.

    Attributes:
        row: Its number, as an editor shows it.
        path: Its image.
        attribute: The attribute that it has. Empty for a blank.
        object: The object that it has. Empty for a blank.
        label_probability: The probability of that pair, or of as much of it as is not blank.
        suggested_attribute: The attribute of the likeliest pair.
        suggested_object: The object of the likeliest pair.
        confidence: The probability of the likeliest pair.
        field: The column of the doubtful cell.
        value: What the cell holds.
        value_probability: The probability that this is right, given the photo and the row's other cells.
        suggested_value: The likeliest other value for the cell.
        suggestion_confidence: The probability that this is right.
        cells: Every label cell of the row, by field. Empty for a blank.
    """

    row: int
    path: str
    attribute: str
    object: str
    label_probability: float
    suggested_attribute: str
    suggested_object: str
    confidence: float
    field: str = ""
    value: str = ""
    value_probability: float = 0.0
    suggested_value: str = ""
    suggestion_confidence: float = 0.0
    cells: dict[str, str] = dataclasses.field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Review:
    """The labels to check.

    Attributes:
        images: How many images were judged.
        suspects: One for each doubtful cell, most suspect first.
    """

    images: int
    suspects: list[Suspect]


def review(
    data: Dataset | PathLike,
    *,
    split: str | None = None,
    top_k: int | None = None,
    seed: int = 0,
    backbone: str | None = None,
    precision: str = "fp32",
    device: str = "auto",
) -> Review:
    """Find the labels that are most likely to be wrong, by five-fold cross-validation of `auto`.

    A cell is suspect if a model that never saw its image, and is told the row's other cells, prefers another value.
    Suspects are ranked by the probability that they are wrong. A blank is never suspect.

    Args:
        data: Labelled images, or where to read them. `read_dataset(..., schema=model.schema)` reads a model's columns.
        split: Look only at "train", "val" or "test". By default, at every row.
        top_k: The most cells to list, of all fields together. By default, up to a tenth of each field's cells.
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
    data = as_dataset(data)
    choice = FeatureChoice(backbone, None, precision, device)
    chosen_backbone = choice.resolve(data, Auto)
    images = choice.embed(data.named_part(split) if split else data, chosen_backbone)
    Warnings(data.source).show(*images.data.problems)
    images = replace(images, data=_without_empty_fields(images.data))

    scores = cross_validate(images, spec_of(chosen_backbone), seed, device)
    rows, scores = _by_row(images.data, scores)

    suspects = []
    for field, labels in labels_by_field(rows).items():
        most = top_k or math.ceil(has_label(labels).sum() / 10)
        suspects += _suspects_in(rows, field, scores, most)
    suspects.sort(key=lambda suspect: (suspect.value_probability, suspect.row))
    return Review(len(images.data), suspects[:top_k])


def _without_empty_fields(data: Dataset) -> Dataset:
    others = tuple(field for field in data.schema.others if has_label(data.other_labels[field.name]).any())
    other_labels = {field.name: data.other_labels[field.name] for field in others}
    return replace(data, schema=replace(data.schema, others=others), other_labels=other_labels)


def _by_row(data: Dataset, scores: OutOfFold) -> tuple[Dataset, OutOfFold]:
    """A row that lists several photos is judged once, by all of them. Its first photo stands for it."""
    _, firsts, row_of, photo_counts = np.unique(data.rows, return_index=True, return_inverse=True, return_counts=True)
    pooled = {}
    for name, by_photo in scores.log_probabilities.items():
        sums = np.zeros((len(firsts), by_photo.shape[1]))
        np.add.at(sums, row_of, by_photo)
        pooled[name] = sums / photo_counts[:, None]
    return data.take(firsts), OutOfFold(
        log_probabilities=pooled,
        own_pair_probabilities=scores.own_pair_probabilities[firsts],
        best_pairs=scores.best_pairs[firsts],
        best_pair_probabilities=scores.best_pair_probabilities[firsts],
    )


def _suspects_in(data: Dataset, field: Field, scores: OutOfFold, most: int) -> list[Suspect]:
    """The least likely cells of one field, among those for which another value is suggested."""
    judged = judge_cells(data, field, scores.log_probabilities)
    disputed = np.flatnonzero(~is_right(judged.suggestions, labels_by_field(data)[field][judged.positions]))
    chosen = disputed[np.argsort(judged.probabilities[disputed], kind="stable")[:most]]
    positions = judged.positions[chosen]

    listed = data.take(positions)
    join = data.schema.separator.join
    values = {column.name: cell_values(column, labels) for column, labels in labels_by_field(listed).items()}
    suggestions = cell_values(field, judged.suggestions[chosen])
    pairs = data.vocabulary.decode(listed.labels)
    best_pairs = data.vocabulary.decode(scores.best_pairs[positions])
    suspects = []
    for place, position in enumerate(positions):
        cells = {name: join(column[place]) for name, column in values.items()}
        suspect = Suspect(
            row=int(data.rows[position]),
            path=data.paths[position],
            attribute=pairs[place][ATTRIBUTE],
            object=pairs[place][OBJECT],
            label_probability=float(scores.own_pair_probabilities[position]),
            suggested_attribute=best_pairs[place][ATTRIBUTE],
            suggested_object=best_pairs[place][OBJECT],
            confidence=float(scores.best_pair_probabilities[position]),
            field=field.name,
            value=cells[field.name],
            value_probability=float(judged.probabilities[chosen[place]]),
            suggested_value=join(suggestions[place]),
            suggestion_confidence=float(judged.suggestion_probabilities[chosen[place]]),
            cells=cells,
        )
        suspects.append(suspect)
    return suspects
