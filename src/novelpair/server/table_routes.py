"""The routes with which a table is uploaded and filled. Each replies at once, with the status."""

from typing import Annotated

from fastapi import APIRouter, FastAPI, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field

from novelpair.queue.workspace import Status, Use, Workspace
from novelpair.server.app import guarded_app
from novelpair.server.guard import MAX_REQUEST_BYTES
from novelpair.server.queue_routes import queue_routes


class Choosing(BaseModel):
    uses: dict[str, Use] = Field(description="By header: field, text or photos. Any other column is left alone.")


def table_app(workspace: Workspace, token: str | None = None, local_only: bool = True) -> FastAPI:
    return guarded_app([_table_routes(workspace), queue_routes(workspace.queue)], token, local_only, "table.html")


def _table_routes(workspace: Workspace) -> APIRouter:
    router = APIRouter(prefix="/table")

    @router.get("")
    def status() -> Status:
        """The table's columns, the step that is running, and the summary once it is filled."""
        return workspace.status()

    @router.get("/limit")
    def limit() -> int:
        """The most bytes that a table may have."""
        return MAX_REQUEST_BYTES

    @router.post("", status_code=202)
    async def upload(request: Request, name: Annotated[str, Query(description="The file's name.")]) -> Status:
        """The body is the file. Its columns are then looked at."""
        workspace.upload(name, await request.body())
        return await run_in_threadpool(workspace.status)

    @router.post("/fill", status_code=202)
    def fill(choosing: Choosing) -> Status:
        """Learns from the table's labelled cells, fills its blanks, and opens the queue."""
        workspace.fill(choosing.uses)
        return workspace.status()

    return router
