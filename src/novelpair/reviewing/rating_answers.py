"""Reads the files that the rating sheet saves."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, Field, TypeAdapter

from novelpair.errors import NovelpairError
from novelpair.io.files import PathLike, existing_path


class Answer(BaseModel):
    item: int
    best: str | None
    """None stands for "none of these" and "don't know"."""
    second: str | None


class PhotoAnswer(Answer):
    """An answer with its question, so that it can be scored after the table has changed."""

    photo: str
    object: str
    choices: list[str]


class RowAnswers(BaseModel):
    """Version 1 knows a photo only by its row, in the table that has the fingerprint `data`."""

    format: Literal["novelpair-answers"]
    version: Literal[1]
    data: str
    answers: list[Answer]


class PhotoAnswers(BaseModel):
    format: Literal["novelpair-answers"]
    version: Literal[2]
    rater: str
    """Drawn at random by the rater's browser."""
    saved: AwareDatetime
    answers: list[PhotoAnswer]


Answers = RowAnswers | PhotoAnswers
_ANY_VERSION: TypeAdapter[Answers] = TypeAdapter(Annotated[Answers, Field(discriminator="version")])


def read_raters(files: Sequence[PathLike]) -> tuple[dict[Path, Answers], list[str]]:
    """The file that each rater saved last, and a note on each of the other files."""
    given = [(Path(file), _read(file)) for file in files]
    given.sort(key=lambda entry: _time_saved(entry[1]), reverse=True)
    file_of_rater: dict[str, Path] = {}
    kept = {}
    notes = []
    for file, answers in given:
        # Version 1 does not tell raters apart, so equal answers are taken for a copy.
        rater = answers.rater if isinstance(answers, PhotoAnswers) else answers.model_dump_json()
        if not answers.answers:
            notes.append(f"{file} is passed over: it holds no answer.")
        elif rater not in file_of_rater:
            file_of_rater[rater] = file
            kept[file] = answers
        elif answers == kept[file_of_rater[rater]]:
            notes.append(f"{file} is passed over: it repeats {file_of_rater[rater]}.")
        else:
            notes.append(f"{file} is passed over: the same rater saved {file_of_rater[rater]} later.")
    return kept, notes


def _time_saved(answers: Answers) -> float:
    return answers.saved.timestamp() if isinstance(answers, PhotoAnswers) else 0


def _read(file: PathLike) -> Answers:
    content = existing_path(file).read_bytes()
    try:
        answers = _ANY_VERSION.validate_python(json.loads(content))
    except ValueError:
        raise NovelpairError(
            f"{file} is not a file of answers. Use the one that the rating sheet saves. "
            "If a newer novelpair made the sheet, upgrade."
        ) from None
    items = [answer.item for answer in answers.answers]
    if len(set(items)) < len(items):
        raise NovelpairError(f"{file} answers a question more than once. Give each rater's file as it was saved.")
    return answers
