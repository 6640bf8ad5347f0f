"""The label-quality study of Atzmon et al. 2020, appendix H: the questions, and the scoring of people's answers."""

import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from pydantic import BaseModel, ValidationError

from novelpair.datasets.dataset import Dataset
from novelpair.datasets.fingerprint import fingerprint
from novelpair.errors import NovelpairError
from novelpair.io.files import PathLike, existing_path
from novelpair.io.images import UnreadableImage, read_file, thumbnail
from novelpair.labels.vocabulary import ATTRIBUTE, OBJECT, distinct_pairs, is_complete, positions

_MOST_QUESTIONS = 500
_SANITY_SHARE = 0.06
_PICTURE_SIDE = 320
_SANITY_COLOURS = "black", "blue", "red", "yellow"


@dataclass(frozen=True)
class Question:
    item: int
    """A row's number. Sanity items, which are plain discs with one clear answer, count down from −1."""
    picture: bytes
    object: str
    choices: list[str]


class _Answer(BaseModel):
    item: int
    best: str | None
    """None stands for "none of these" and "don't know"."""
    second: str | None


class _Answers(BaseModel):
    format: Literal["novelpair-answers"]
    version: Literal[1]
    data: str
    answers: list[_Answer]


class _Hit(NamedTuple):
    """Whether the label was the rater's first choice, and whether it was among the first two."""

    top_1: bool
    top_2: bool


@dataclass(frozen=True)
class Agreement:
    """In percent. `top_1` and `top_2` are averaged over attributes."""

    raters: int
    answers: int
    top_1: float
    top_2: float
    unsure: float
    sanity_top_1: float | None
    sanity_top_2: float | None


def questions(data: Dataset, seed: int) -> list[Question]:
    """One image of each pair, for up to 500 pairs. The choices are the attributes that occur with its object."""
    data = data.take(is_complete(data.labels))
    if not (data.schema.attribute and len(data)):
        raise NovelpairError(f"No row of {data.source} has both an attribute and an object to rate. Fill some in.")
    random = np.random.default_rng(abs(seed))
    pairs = distinct_pairs(data.labels)
    pair_of = positions(data.labels, pairs)
    asked: dict[int, Question] = {}
    for row in random.permutation(len(data)):
        if len(asked) == _MOST_QUESTIONS:
            break
        if pair_of[row] in asked:
            continue
        try:
            picture = thumbnail(read_file(data.paths[row]), _PICTURE_SIDE)
        except UnreadableImage:
            continue
        object_ = data.labels[row, OBJECT]
        attributes = pairs[pairs[:, OBJECT] == object_, ATTRIBUTE]
        choices = [data.vocabulary.attributes[index] for index in attributes]
        asked[pair_of[row]] = Question(int(data.rows[row]), picture, data.vocabulary.objects[object_], choices)
    if not asked:
        raise NovelpairError(f"None of the images of {data.source} can be read. Run novelpair check.")
    items = list(asked.values())
    sanity_count = 1 + int(_SANITY_SHARE * len(asked))
    for number in range(1, sanity_count + 1):
        items.append(_sanity_question(-number))
    return [items[index] for index in random.permutation(len(items))]


def _sanity_colour(item: int) -> str:
    return _SANITY_COLOURS[item % len(_SANITY_COLOURS)]


def _sanity_question(item: int) -> Question:
    image = Image.new("RGB", (160, 160), "white")
    ImageDraw.Draw(image).circle((80, 80), 60, _sanity_colour(item))
    buffer = io.BytesIO()
    image.save(buffer, "JPEG")
    return Question(item, buffer.getvalue(), "disc", list(_SANITY_COLOURS))


def score_answers(data: Dataset, files: Sequence[PathLike]) -> Agreement:
    """How often the raters, one for each file, chose the attribute that the data gives."""
    attribute_of = {}
    for row, pair in zip(data.rows.tolist(), data.vocabulary.decode(data.labels), strict=True):
        attribute_of[row] = pair[ATTRIBUTE]
    answers = []
    for file in files:
        answers += _read_answers(file, data)

    hits_by_attribute: dict[str, list[_Hit]] = defaultdict(list)
    sanity_hits = []
    unsure = []
    for answer in answers:
        if _is_sanity_item(answer.item):
            sanity_hits.append(_hit(answer, _sanity_colour(answer.item)))
        else:
            attribute = attribute_of[answer.item]
            hits_by_attribute[attribute].append(_hit(answer, attribute))
            unsure.append(answer.best is None)
    if not unsure:
        raise NovelpairError("No question about the data was answered.")

    attribute_means = [np.mean(hits, axis=0) for hits in hits_by_attribute.values()]
    top_1, top_2 = (100 * np.mean(attribute_means, axis=0)).tolist()
    sanity_top_1 = None
    sanity_top_2 = None
    if sanity_hits:
        sanity_top_1, sanity_top_2 = (100 * np.mean(sanity_hits, axis=0)).tolist()
    return Agreement(
        raters=len(files),
        answers=len(unsure),
        top_1=top_1,
        top_2=top_2,
        unsure=100 * float(np.mean(unsure)),
        sanity_top_1=sanity_top_1,
        sanity_top_2=sanity_top_2,
    )


def _read_answers(file: PathLike, data: Dataset) -> list[_Answer]:
    try:
        sheet = _Answers.model_validate_json(existing_path(file).read_bytes())
    except ValidationError:
        raise NovelpairError(f"{file} is not a file of answers. Use the one that the rating sheet saves.") from None
    answered_rows = {answer.item for answer in sheet.answers if not _is_sanity_item(answer.item)}
    unknown_rows = answered_rows.difference(data.rows.tolist())
    if sheet.data != fingerprint(data, in_order=True) or unknown_rows:
        raise NovelpairError(
            f"{file} answers a sheet made from other data. Give the table that the sheet was made from."
        )
    return sheet.answers


def _is_sanity_item(item: int) -> bool:
    return item < 0


def _hit(answer: _Answer, truth: str) -> _Hit:
    return _Hit(top_1=answer.best == truth, top_2=truth in (answer.best, answer.second))
