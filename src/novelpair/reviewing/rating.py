"""The label-quality study of Atzmon et al. 2020, appendix H: the questions, and the scoring of people's answers."""

import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image, ImageDraw
from pydantic import BaseModel, ValidationError

from novelpair.datasets.dataset import Dataset
from novelpair.datasets.fingerprint import fingerprint
from novelpair.errors import NovelpairError
from novelpair.io.files import PathLike, existing_path
from novelpair.io.images import UnreadableImage, read_file, thumbnail
from novelpair.labels.vocabulary import distinct_pairs, positions

_MOST_QUESTIONS, _SANITY_SHARE, _PICTURE_SIDE = 500, 0.06, 320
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
    random, pairs = np.random.default_rng(abs(seed)), distinct_pairs(data.labels)
    pair_of, asked = positions(data.labels, pairs), dict[int, Question]()
    for row in random.permutation(len(data)):
        if pair_of[row] in asked or len(asked) == _MOST_QUESTIONS:
            continue
        try:
            picture = thumbnail(read_file(data.paths[row]), _PICTURE_SIDE)
        except UnreadableImage:
            continue
        object_ = data.labels[row, 1]
        choices = [data.vocabulary.attributes[index] for index in pairs[pairs[:, 1] == object_, 0]]
        asked[pair_of[row]] = Question(int(data.rows[row]), picture, data.vocabulary.objects[object_], choices)
    if not asked:
        raise NovelpairError(f"None of the images of {data.source} can be read. Run novelpair check.")
    items = [*asked.values(), *(_sanity_question(-number) for number in range(1, 2 + int(_SANITY_SHARE * len(asked))))]
    return [items[index] for index in random.permutation(len(items))]


def _sanity_colour(item: int) -> str:
    return _SANITY_COLOURS[item % len(_SANITY_COLOURS)]


def _sanity_question(item: int) -> Question:
    image, buffer = Image.new("RGB", (160, 160), "white"), io.BytesIO()
    ImageDraw.Draw(image).circle((80, 80), 60, _sanity_colour(item))
    image.save(buffer, "JPEG")
    return Question(item, buffer.getvalue(), "disc", list(_SANITY_COLOURS))


def score_answers(data: Dataset, files: Sequence[PathLike]) -> Agreement:
    labels = dict(zip(data.rows.tolist(), (pair[0] for pair in data.vocabulary.decode(data.labels)), strict=True))
    by_attribute: dict[str, list[tuple[bool, bool]]] = defaultdict(list)
    sanity: list[tuple[bool, bool]] = []
    unsure = []
    for file in files:
        try:
            sheet = _Answers.model_validate_json(existing_path(file).read_bytes())
        except ValidationError:
            raise NovelpairError(f"{file} is not a file of answers. Use the one that the rating sheet saves.") from None
        if sheet.data != fingerprint(data, in_order=True) or any(
            0 <= answer.item not in labels for answer in sheet.answers
        ):
            raise NovelpairError(
                f"{file} answers a sheet made from other data. Give the table that the sheet was made from."
            )
        for answer in sheet.answers:
            truth = _sanity_colour(answer.item) if answer.item < 0 else labels[answer.item]
            hits = answer.best == truth, truth in (answer.best, answer.second)
            (sanity if answer.item < 0 else by_attribute[truth]).append(hits)
            unsure += [answer.best is None] * (answer.item >= 0)
    if not unsure:
        raise NovelpairError("No question about the data was answered.")
    top_1, top_2 = (100 * np.mean([np.mean(hits, axis=0) for hits in by_attribute.values()], axis=0)).tolist()
    sanity_1, sanity_2 = (100 * np.mean(sanity, axis=0)).tolist() if sanity else (None, None)
    return Agreement(len(files), len(unsure), top_1, top_2, 100 * float(np.mean(unsure)), sanity_1, sanity_2)
