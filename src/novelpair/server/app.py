"""The routes. Work runs on a few threads of its own, never on the event loop."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, UploadFile
from fastapi.responses import JSONResponse, Response
from fastapi.security import HTTPBearer

from novelpair import __version__
from novelpair.compute.devices import cores
from novelpair.errors import NovelpairError
from novelpair.inference.abstention import parse_precisions
from novelpair.inference.results import Predictions
from novelpair.io.files import encodable
from novelpair.io.images import UnreadableImage, read_file, thumbnail
from novelpair.io.items import Item
from novelpair.labels.schema import Field
from novelpair.model import Model
from novelpair.search.index import Index
from novelpair.server.error_wording import without_flags
from novelpair.server.guard import Guard
from novelpair.server.page_files import PageFiles

MAX_FILES = 32
_MOST_RESULTS, _MOST_THREADS, _PHOTO_SIDE = 200, 4, 320
Result = TypeVar("Result")


@dataclass(frozen=True)
class Labels:
    attributes: list[str]
    objects: list[str]
    images: int
    """How many can be searched."""
    fields: list[Field]
    """Every label column: the object, the attribute, then the others."""


@dataclass(frozen=True)
class Hit:
    path: str
    """Below the folder that the indexed images share."""
    score: float
    url: str


@dataclass(frozen=True)
class Hits:
    attribute: str | None
    object: str | None
    seen: bool
    results: list[Hit]
    others: list[str]
    """The values of other fields that were asked for."""


def create_app(model: Model, index: Index | None, token: str | None = None, local_only: bool = True) -> FastAPI:
    # The interactive documentation pages load scripts from other sites, so only the description is served.
    app = FastAPI(title="novelpair", version=__version__, docs_url=None, redoc_url=None)
    api = APIRouter(prefix="/api", dependencies=[Depends(HTTPBearer(auto_error=False))] if token else [])
    # Two pools, so that searches do not wait behind uploads.
    tagging, searching = (ThreadPoolExecutor(min(cores(), _MOST_THREADS)) for _ in range(2))
    paths = index.paths if index else []
    numbers = {path: number for number, path in enumerate(paths)}
    root = os.path.commonpath({os.path.dirname(os.path.abspath(path)) for path in paths}) if paths else ""

    async def work(pool: ThreadPoolExecutor, function: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(pool, function)

    @app.exception_handler(NovelpairError)
    async def refuse(_: Request, error: NovelpairError) -> JSONResponse:
        return JSONResponse({"detail": without_flags(str(error))}, 422)

    @app.get("/health")
    @app.head("/health", include_in_schema=False)
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @api.get("/labels")
    async def labels() -> Labels:
        # A side of the pair that has no column has the empty string as its one value.
        attributes = [name for name in model.attributes if name]
        objects = [name for name in model.objects if name]
        return Labels(attributes, objects, len(paths), list(model.fields))

    @api.post("/predict", response_model=Predictions)
    async def predict(
        files: list[UploadFile],
        top_k: Annotated[int, Query(ge=1, le=_MOST_RESULTS)] = 1,
        min_precision: Annotated[list[str] | None, Query(description="0.9, or colour=0.9. May be repeated.")] = None,
        new_share: Annotated[str, Query(description="auto, balanced, or a share such as 0.05.")] = "auto",
    ) -> Any:
        """Tag up to 32 images. Unreadable ones are listed under `skipped`; if all are, the status is 422."""
        if len(files) > MAX_FILES:
            raise HTTPException(413, f"{len(files)} files are more than the {MAX_FILES} that one request may hold.")
        precisions = parse_precisions(min_precision)

        def tag() -> Predictions:
            items = [Item(file.filename or f"image {number}", file.file.read()) for number, file in enumerate(files)]
            return model.predict(items, top_k, min_precision=precisions, new_share=new_share)

        result = await work(tagging, tag)
        if not result.predictions:
            detail = "; ".join(f"{entry.path}: {entry.reason}" for entry in result.skipped)
            return JSONResponse({"detail": detail, **result.to_dict()}, 422)
        return result.to_dict()

    @api.get("/search")
    async def search(
        query: Annotated[str | None, Query(max_length=500)] = None,
        attribute: Annotated[str | None, Query(max_length=500)] = None,
        object: Annotated[str | None, Query(max_length=500)] = None,
        top_k: Annotated[int, Query(ge=1, le=_MOST_RESULTS)] = 10,
    ) -> Hits:
        """Rank the indexed images for a phrase, or for an attribute (a value of any field), an object or both."""
        if not index:
            raise HTTPException(404, "No images are indexed. Start the server with --images.")
        found = await work(searching, lambda: index.search(query, attribute=attribute, object=object, top_k=top_k))
        hits = [Hit(_shown(match.path, root), match.score, f"api/images/{numbers[match.path]}") for match in found]
        return Hits(found.attribute, found.object, found.seen, hits, found.others)

    @api.get("/images/{number}", response_class=Response)
    async def image(number: int) -> Response:
        """A small JPEG of an indexed image."""
        if not 0 <= number < len(paths):
            raise HTTPException(404, "No indexed image has this number.")
        try:
            return Response(
                await work(searching, lambda: thumbnail(read_file(paths[number]), _PHOTO_SIDE)), media_type="image/jpeg"
            )
        except UnreadableImage as error:
            raise HTTPException(404, f"The image has changed since it was indexed: {error}.") from None

    app.include_router(api)
    app.mount("/", PageFiles())
    app.add_middleware(Guard, token=token, local_only=local_only)
    return app


def _shown(path: str, root: str) -> str:
    return encodable(os.path.relpath(path, root))
