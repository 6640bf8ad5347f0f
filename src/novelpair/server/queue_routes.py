"""The review queue's routes. They are plain functions, which FastAPI runs off the event loop."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, HTTPException
from fastapi.responses import Response
from pydantic import BaseModel, Field

from novelpair.io.images import UnreadableImage, read_file, thumbnail
from novelpair.reviewing.queue import CellId, Conflict, Progress, Question, Queue

_PHOTO_SIDE = 900
_MOST_VALUES = 200


class Asking(BaseModel):
    person: Annotated[str, Field(min_length=1, max_length=100, description="Any name that nobody else uses.")]
    skipped: set[CellId] = Field(set(), description="The [photo, field] of each cell that this person passed over.")
    wanted: CellId | None = Field(None, description="A cell to show in place of the next.")


class Answering(BaseModel):
    photo: str
    field: str
    values: Annotated[list[str] | None, Field(max_length=_MOST_VALUES, description="null takes the answer back.")]
    previous: list[str] | None = Field(None, description="The answer that this one replaces.")


@dataclass(frozen=True)
class Turn:
    question: Question | None
    """None when every open cell is skipped, or held by someone else."""
    progress: Progress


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
        return Turn(queue.ask(asking.person, asking.skipped, asking.wanted), queue.progress())

    @router.post("/answer")
    def answer(answering: Answering) -> Saved:
        """Replies once the answer is on disk. If someone else has changed the cell, the status is 409."""
        try:
            return Saved(queue.answer(answering.photo, answering.field, answering.values, answering.previous))
        except Conflict as error:
            raise HTTPException(409, str(error)) from None

    @router.get("/photos/{photo}", response_class=Response)
    def image(photo: str) -> Response:
        """A JPEG of a question's photo."""
        try:
            return Response(thumbnail(read_file(queue.photo_file(photo)), _PHOTO_SIDE), media_type="image/jpeg")
        except (Conflict, UnreadableImage) as error:
            raise HTTPException(404, str(error)) from None

    return router
