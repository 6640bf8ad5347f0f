"""The review queue's routes. They are plain functions, which FastAPI runs off the event loop."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import Response
from pydantic import BaseModel, Field

from novelpair.io.images import UnreadableImage, read_file, thumbnail
from novelpair.queue.final_table import Download
from novelpair.queue.questions import Question
from novelpair.queue.session import CellId, Conflict, Progress, Queue

_PHOTO_SIDE = 900
_MOST_VALUES = 200


class Asking(BaseModel):
    person: Annotated[str, Field(min_length=1, max_length=100, description="Any name that nobody else uses.")]
    skipped: set[CellId] = Field(set(), description="The [photo, field] of each cell that this person passed over.")
    wanted: CellId | None = Field(None, description="A cell to show in place of the next.")
    find: str | None = Field(
        None, max_length=500, description="Or a row to show, by its id, its photo or another cell."
    )


class Holding(BaseModel):
    person: Annotated[str, Field(min_length=1, max_length=100)]
    photo: str | None = Field(max_length=100, description="null frees what the person holds.")


class Answering(BaseModel):
    photo: str
    field: str
    values: Annotated[list[str] | None, Field(max_length=_MOST_VALUES, description="null takes the answer back.")]
    previous: list[str] | None = Field(None, description="The answer that this one replaces.")
    person: str = Field("", max_length=100, description="Who answers. An undo names the one who gave the answer.")
    undo: bool = Field(False, description="Whether this puts back what the person's own answer replaced.")


@dataclass(frozen=True)
class Turn:
    question: Question | None
    """None when every open cell is skipped, or held by someone else."""
    progress: Progress
    download: Download | None
    """Given when there is no question."""


@dataclass(frozen=True)
class Saved:
    values: list[str] | None


def queue_routes(queue: Queue) -> APIRouter:
    router = APIRouter(prefix="/queue")

    @router.get("")
    def progress() -> Progress:
        """How many of the queue's cells are answered."""
        return queue.progress()

    @router.post("/next")
    def next_question(asking: Asking) -> Turn:
        """A cell to settle. Its photo is kept from other people for three minutes."""
        wanted = queue.find(asking.find) if asking.find else asking.wanted
        try:
            question = queue.ask(asking.person, asking.skipped, wanted)
        except Conflict as error:
            raise HTTPException(409, str(error)) from None
        return Turn(question, queue.progress(), None if question else queue.download())

    @router.post("/hold")
    def hold(holding: Holding) -> bool:
        """Keeps a photo from other people for three more minutes. False if someone else has it by now."""
        return queue.hold(holding.person, holding.photo)

    @router.get("/downloads/{which}", response_class=Response)
    def download(which: Literal["table", "changes"]) -> Response:
        """The table to import, with the model's sure cells and people's answers, or the list of what changed."""
        with TemporaryDirectory() as folder:
            table, changes = queue.write_final(Path(folder))
            file = table if which == "table" else changes
            headers = {"Content-Disposition": f'attachment; filename="{file.name}"'}
            return Response(file.read_bytes(), headers=headers, media_type="application/octet-stream")

    @router.post("/answer")
    def answer(answering: Answering) -> Saved:
        """Replies once the answer is on disk. If someone else has changed the cell, the status is 409."""
        try:
            cell = answering.photo, answering.field
            return Saved(queue.answer(*cell, answering.values, answering.previous, answering.person, answering.undo))
        except Conflict as error:
            raise HTTPException(409, str(error)) from None

    @router.get("/photos/{photo}", response_class=Response)
    def image(photo: str, number: Annotated[int, Query(ge=0)] = 0) -> Response:
        """A JPEG of a question's photo."""
        try:
            return Response(thumbnail(read_file(queue.photo_file(photo, number)), _PHOTO_SIDE), media_type="image/jpeg")
        except (Conflict, UnreadableImage) as error:
            raise HTTPException(404, str(error)) from None

    return router
