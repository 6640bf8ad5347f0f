"""The review queue's routes. They are plain functions, which FastAPI runs off the event loop."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import Response
from pydantic import BaseModel, Field

from novelpair.data.readers.options import as_list
from novelpair.io.images import UnreadableImage, read_file, thumbnail
from novelpair.queue.final_table import Download
from novelpair.queue.questions import Question
from novelpair.queue.screens import MOST_ROWS, Screen
from novelpair.queue.session import CellId, Conflict, Progress, Queue

_PHOTO_SIDE = 900
_MOST_VALUES = 200

_Id = Annotated[str, Field(max_length=100)]
_Ids = Annotated[list[_Id], Field(max_length=MOST_ROWS)]


class Asking(BaseModel):
    person: Annotated[str, Field(min_length=1, max_length=100, description="Any name that nobody else uses.")]
    skipped: set[CellId] = Field(set(), description="The [photo, field] of each cell that this person passed over.")
    wanted: CellId | None = Field(None, description="A cell to show in place of the next.")
    find: str | None = Field(
        None, max_length=500, description="Or a row to show, by its id, its photo or another cell."
    )
    field: str | None = Field(None, description="Narrows the queue to this field.")
    alike: bool = Field(False, description="Gives a screen of alike cells, while there are any.")
    odd: set[CellId] = Field(set(), description="The cells that this person wants on no screen.")
    wanted_screen: list[CellId] = Field([], max_length=MOST_ROWS, description="Cells to show in place of the next.")


class Holding(BaseModel):
    person: Annotated[str, Field(min_length=1, max_length=100)]
    photo: _Id | _Ids | None = Field(description="One product, or those of a screen. null frees what the person holds.")


class Answering(BaseModel):
    photo: _Id | _Ids = Field(description="One product, or those of a screen.")
    field: str
    values: Annotated[list[str] | None, Field(max_length=_MOST_VALUES, description="null takes the answer back.")]
    previous: list[str] | None = Field(None, description="The answer that this one replaces.")
    person: str = Field("", max_length=100, description="Who answers. An undo names the one who gave the answer.")
    undo: bool = Field(False, description="Whether this puts back what the person's own answer replaced.")


@dataclass(frozen=True)
class Turn:
    question: Question | None
    screen: Screen | None
    """Both are None when every open cell is skipped, or held by someone else."""
    progress: Progress
    download: Download | None
    """Given when there is neither."""


@dataclass(frozen=True)
class Saved:
    values: list[str] | None
    kept: list[str]
    """The products of a screen that keep someone else's answer."""


def queue_routes(queue: Callable[[], Queue]) -> APIRouter:
    """`queue` gives the one that is served just now."""
    router = APIRouter(prefix="/queue")

    @router.get("")
    def progress() -> Progress:
        """How many of the queue's cells are answered."""
        return queue().progress()

    @router.post("/next")
    def next_question(asking: Asking) -> Turn:
        """A cell to settle. Its photo is kept from other people for three minutes."""
        served = queue()
        wanted = served.find(asking.find) if asking.find else asking.wanted
        if asking.alike and not wanted:
            screen = served.screen(asking.person, asking.skipped | asking.odd, asking.field, asking.wanted_screen)
            if screen:
                return Turn(None, screen, served.progress(), None)
        question = served.ask(asking.person, asking.skipped, wanted, asking.field)
        return Turn(question, None, served.progress(), None if question else served.download())

    @router.post("/hold")
    def hold(holding: Holding) -> bool:
        """Keeps a photo from other people for three more minutes. False if someone else has it by now."""
        return queue().hold(holding.person, *as_list(holding.photo))

    @router.get("/downloads/{which}", response_class=Response)
    def download(which: Literal["table", "changes"]) -> Response:
        """The table to import, with the model's sure cells and people's answers, or the list of what changed."""
        with TemporaryDirectory() as folder:
            table, changes = queue().write_final(Path(folder))
            file = table if which == "table" else changes
            headers = {"Content-Disposition": f'attachment; filename="{file.name}"'}
            return Response(file.read_bytes(), headers=headers, media_type="application/octet-stream")

    @router.post("/answer")
    def answer(answering: Answering) -> Saved:
        """Replies once the answer is on disk. If someone else has changed the cell, the status is 409."""
        change = answering.field, answering.values, answering.previous, answering.person, answering.undo
        if isinstance(answering.photo, str):
            return Saved(queue().answer(answering.photo, *change), [])
        values, conflicts = queue().answer_all(answering.photo, *change)
        return Saved(values, list(conflicts))

    @router.get("/photos/{photo}", response_class=Response)
    def image(
        photo: str,
        number: Annotated[int, Query(ge=0)] = 0,
        side: Annotated[int, Query(ge=1, le=_PHOTO_SIDE)] = _PHOTO_SIDE,
    ) -> Response:
        """A JPEG of a question's photo."""
        try:
            file = queue().photo_file(photo, number)
            return Response(thumbnail(read_file(file), side), media_type="image/jpeg")
        except (Conflict, UnreadableImage) as error:
            raise HTTPException(404, str(error)) from None

    return router
