"""The label-quality study of Atzmon et al. 2020, appendix H: the questions, and the scoring of people's answers."""

import io
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from novelpair.data.dataset import Dataset
from novelpair.data.fingerprint import fingerprint
from novelpair.errors import NovelpairError, some
from novelpair.io.files import PathLike
from novelpair.io.images import UnreadableImage, digest, read_file, thumbnail
from novelpair.labels.vocabulary import ATTRIBUTE, OBJECT, distinct_pairs, fold, is_complete, positions
from novelpair.progress import log
from novelpair.reviewing.rating_answers import Answer, PhotoAnswer, PhotoAnswers, RowAnswers, read_raters

_MOST_QUESTIONS = 500
_LEAST_CHOICES = 3
_SANITY_SHARE = 0.06
_PICTURE_SIDE = 320
_SANITY_COLOURS = "black", "blue", "red", "yellow"


@dataclass(frozen=True)
class RatingQuestion:
    item: int
    """A row's number. Sanity items, which are plain discs with one clear answer, count down from −1."""
    picture: bytes
    object: str
    choices: list[str]
    photo: str = ""
    """Identifies the photo's file by its content. Empty for a sanity item."""


class _Row(NamedTuple):
    number: int
    attribute: str
    object: str


class _Judged(NamedTuple):
    """An answer, and the attribute that the data gives."""

    answer: Answer
    attribute: str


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
    passed_over: list[str] = field(default_factory=list)
    """The files and answers that were not counted, with the reasons."""


def questions(data: Dataset, seed: int) -> list[RatingQuestion]:
    """One image of each pair, for up to 500 pairs. The choices are its object's attributes, and others if few."""
    data = data.take(is_complete(data.labels))
    if not (data.schema.attribute and len(data)):
        raise NovelpairError(f"No row of {data.source} has both an attribute and an object to rate. Fill some in.")
    random = np.random.default_rng(abs(seed))
    pairs = distinct_pairs(data.labels)
    pair_of = positions(data.labels, pairs)
    asked: dict[int, RatingQuestion] = {}
    for row in random.permutation(len(data)):
        if len(asked) == _MOST_QUESTIONS:
            break
        if pair_of[row] in asked:
            continue
        try:
            content = read_file(data.paths[row])
            picture = thumbnail(content, _PICTURE_SIDE)
        except UnreadableImage:
            continue
        object_ = data.labels[row, OBJECT]
        attributes = pairs[pairs[:, OBJECT] == object_, ATTRIBUTE]
        if len(attributes) < _LEAST_CHOICES:
            attributes = np.union1d(attributes, random.permutation(np.unique(pairs[:, ATTRIBUTE]))[:_LEAST_CHOICES])
        choices = [data.vocabulary.attributes[index] for index in attributes]
        asked[pair_of[row]] = RatingQuestion(
            int(data.rows[row]), picture, data.vocabulary.objects[object_], choices, _photo_key(content)
        )
    if not asked:
        raise NovelpairError(f"None of the images of {data.source} can be read. Run novelpair check.")
    items = list(asked.values())
    sanity_count = 1 + int(_SANITY_SHARE * len(asked))
    for number in range(1, sanity_count + 1):
        items.append(_sanity_question(-number))
    return [items[index] for index in random.permutation(len(items))]


def _sanity_colour(item: int) -> str:
    return _SANITY_COLOURS[item % len(_SANITY_COLOURS)]


def _sanity_question(item: int) -> RatingQuestion:
    image = Image.new("RGB", (160, 160), "white")
    ImageDraw.Draw(image).circle((80, 80), 60, _sanity_colour(item))
    buffer = io.BytesIO()
    image.save(buffer, "JPEG")
    return RatingQuestion(item, buffer.getvalue(), "disc", list(_SANITY_COLOURS))


def score_answers(data: Dataset, files: Sequence[PathLike]) -> Agreement:
    """How often the raters chose the attribute that the data gives now. Each rater counts once."""
    raters, passed_over = read_raters(files)
    judged = []
    sanity_hits = []
    for file, sheet in raters.items():
        if isinstance(sheet, PhotoAnswers):
            matched, notes = _match_by_photo(data, file, sheet)
            judged += matched
            passed_over += notes
        else:
            judged += _match_by_row(data, file, sheet)
        for answer in sheet.answers:
            if _is_sanity_item(answer.item):
                sanity_hits.append(_hit(answer, _sanity_colour(answer.item)))
    for note in passed_over:
        log.warning("%s", note)
    if not judged:
        raise NovelpairError("No question about the data was answered. Give the table that the sheet was made from.")

    hits_by_attribute: dict[str, list[_Hit]] = defaultdict(list)
    unsure = []
    for answer, attribute in judged:
        hits_by_attribute[attribute].append(_hit(answer, attribute))
        unsure.append(answer.best is None)
    attribute_means = [np.mean(hits, axis=0) for hits in hits_by_attribute.values()]
    top_1, top_2 = (100 * np.mean(attribute_means, axis=0)).tolist()
    sanity_top_1 = None
    sanity_top_2 = None
    if sanity_hits:
        sanity_top_1, sanity_top_2 = (100 * np.mean(sanity_hits, axis=0)).tolist()
    return Agreement(
        raters=len(raters),
        answers=len(unsure),
        top_1=top_1,
        top_2=top_2,
        unsure=100 * float(np.mean(unsure)),
        sanity_top_1=sanity_top_1,
        sanity_top_2=sanity_top_2,
        passed_over=passed_over,
    )


def _rows(data: Dataset) -> list[_Row]:
    pairs = data.vocabulary.decode(data.labels)
    return [_Row(number, *pair) for number, pair in zip(data.rows.tolist(), pairs, strict=True)]


def _match_by_row(data: Dataset, file: Path, sheet: RowAnswers) -> list[_Judged]:
    attribute_of = {row.number: row.attribute for row in _rows(data)}
    answers = [answer for answer in sheet.answers if not _is_sanity_item(answer.item)]
    if sheet.data != fingerprint(data, in_order=True) or any(answer.item not in attribute_of for answer in answers):
        raise NovelpairError(
            f"{file} answers a sheet made from other data. Give the table that the sheet was made from."
        )
    return [_Judged(answer, attribute_of[answer.item]) for answer in answers]


def _match_by_photo(data: Dataset, file: Path, sheet: PhotoAnswers) -> tuple[list[_Judged], list[str]]:
    """The answers that can still be judged, and notes on the others."""
    answers = [answer for answer in sheet.answers if not _is_sanity_item(answer.item)]
    rows_of_photo = _find_photos(data, {answer.photo for answer in answers})
    judged = []
    places_by_reason = defaultdict(list)
    for answer in answers:
        rows = rows_of_photo.get(answer.photo, [])
        rows = [row for row in rows if row.number == answer.item] or rows
        reason = _reason_to_pass_over(answer, rows)
        if reason:
            places_by_reason[reason].append(f"row {rows[0].number}" if rows else f"formerly row {answer.item}")
        else:
            judged.append(_Judged(answer, rows[0].attribute))
    notes = []
    for reason, places in places_by_reason.items():
        notes.append(f"{file}: {len(places)} answer(s) passed over, {reason}: {some(places)}.")
    return judged, notes


def _reason_to_pass_over(answer: PhotoAnswer, rows: list[_Row]) -> str | None:
    if not rows:
        return "the photo is no longer in the data"
    if len({(row.attribute, row.object) for row in rows}) > 1:
        return "the photo is in several rows with different labels"
    if fold(rows[0].object) != fold(answer.object):
        return "the object has changed"
    if fold(rows[0].attribute) not in map(fold, answer.choices):
        return "the attribute was not among the choices"
    return None


def _photo_key(content: bytes) -> str:
    """It starts with the file's size, so that most files need not be read to find a photo again."""
    return f"{len(content)}-{digest(content).hex()}"


def _find_photos(data: Dataset, keys: set[str]) -> dict[str, list[_Row]]:
    sizes = {key.partition("-")[0] for key in keys}
    rows_of_photo = defaultdict(list)
    for path, row in zip(data.paths, _rows(data), strict=True):
        try:
            if str(os.path.getsize(path)) in sizes:
                rows_of_photo[_photo_key(read_file(path))].append(row)
        except (OSError, UnreadableImage):
            continue
    return rows_of_photo


def _is_sanity_item(item: int) -> bool:
    return item < 0


def _hit(answer: Answer, truth: str) -> _Hit:
    best = answer.best is not None and fold(answer.best) == fold(truth)
    second = answer.second is not None and fold(answer.second) == fold(truth)
    return _Hit(top_1=best, top_2=best or second)
