"""The application and its routes for tagging. Work runs on a few threads of its own, never on the event loop."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, File, Form, HTTPException, Query, Request, UploadFile
from fastapi.encoders import jsonable_encoder
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from threadpoolctl import threadpool_limits

from novelpair import __version__
from novelpair.compute.devices import cores
from novelpair.errors import NovelpairError, UnknownWord
from novelpair.filling.bars import parse_precisions
from novelpair.filling.tagging.known import parse_cells
from novelpair.filling.tagging.predictions import Prediction, Predictions
from novelpair.io.items import NO_PHOTO, Item, Skipped
from novelpair.labels.schema import Field
from novelpair.model import Model
from novelpair.queue.session import Conflict
from novelpair.search.index import Index
from novelpair.server.error_wording import without_flags
from novelpair.server.guard import Guard
from novelpair.server.page_files import PageFiles
from novelpair.server.parameters import MOST_RESULTS, UnknownParameters, unknown_parameters
from novelpair.server.search_routes import search_routes
from novelpair.text.markup import row_text

MAX_FILES = 32
_MOST_THREADS = 4


@dataclass(frozen=True)
class Uploads:
    files: Annotated[list[UploadFile] | None, File()] = None
    text: Annotated[list[str] | None, Form(description="A title, with any description on further lines.")] = None


@dataclass(frozen=True)
class Labels:
    attributes: list[str]
    objects: list[str]
    images: int
    """How many can be searched."""
    fields: list[Field]
    """Every label column: the object, the attribute, then the others."""
    queue: bool
    """Whether a review queue is served."""
    inputs: dict[str, Any]
    """`photo`: whether photos are read. `text`: the text columns."""
    unknown_parameters: list[str]


@dataclass(frozen=True)
class Tagged:
    predictions: list[Prediction]
    skipped: list[Skipped]
    unknown_parameters: list[str]


@asynccontextmanager
async def _one_blas_thread(app: FastAPI) -> AsyncIterator[None]:
    """The server has a thread for each core already. Beside them, NumPy's own threads halve the rate of tagging."""
    with threadpool_limits(1, "blas"):
        yield


def guarded_app(routers: Sequence[APIRouter], token: str | None, local_only: bool, first_page: str) -> FastAPI:
    """The routes under /api, and the pages."""
    # The interactive documentation pages load scripts from other sites, so only the description is served.
    app = FastAPI(title="novelpair", version=__version__, docs_url=None, redoc_url=None, lifespan=_one_blas_thread)
    api = APIRouter(prefix="/api", dependencies=[Depends(HTTPBearer(auto_error=False))] if token else [])

    @app.exception_handler(Conflict)
    async def refuse_for_now(request: Request, error: Conflict) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 409)

    @app.exception_handler(NovelpairError)
    async def refuse(request: Request, error: NovelpairError) -> JSONResponse:
        reply = {"detail": without_flags(str(error)), "unknown_parameters": await unknown_parameters(request)}
        return JSONResponse(
            reply | ({"did_you_mean": error.did_you_mean} if isinstance(error, UnknownWord) else {}), 422
        )

    @app.exception_handler(RequestValidationError)
    async def refuse_invalid(request: Request, error: RequestValidationError) -> JSONResponse:
        unknown = await unknown_parameters(request)
        return JSONResponse({"detail": jsonable_encoder(error.errors()), "unknown_parameters": unknown}, 422)

    @app.get("/health")
    @app.head("/health", include_in_schema=False)
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    for router in routers:
        api.include_router(router)
    app.include_router(api)
    app.mount("/", PageFiles(first_page))
    app.add_middleware(Guard, token=token, local_only=local_only)
    return app


def create_app(
    model: Model, index: Index | None, token: str | None = None, local_only: bool = True, queue: APIRouter | None = None
) -> FastAPI:
    api = APIRouter()
    # Two pools, so that searches do not wait behind uploads.
    tagging = ThreadPoolExecutor(min(cores(), _MOST_THREADS))
    searching = ThreadPoolExecutor(min(cores(), _MOST_THREADS))

    @api.get("/labels")
    async def labels(unknown: UnknownParameters) -> Labels:
        # A side of the pair that has no column has the empty string as its one value.
        attributes = [name for name in model.attributes if name]
        objects = [name for name in model.objects if name]
        images = 0 if index is None else await asyncio.wrap_future(searching.submit(len, index))
        inputs = {"photo": model.reads_photos, "text": model.schema.text}
        return Labels(attributes, objects, images, list(model.fields), queue is not None, inputs, unknown)

    @api.post("/predict", response_model=Tagged)
    async def predict(
        uploads: Annotated[Uploads, Depends()],
        unknown: UnknownParameters,
        top_k: Annotated[int, Query(ge=1, le=MOST_RESULTS)] = 1,
        min_precision: Annotated[list[str] | None, Query(description="0.9, or colour=0.9. May be repeated.")] = None,
        new_share: Annotated[str, Query(description="auto, balanced, or a share such as 0.05.")] = "auto",
        known: Annotated[
            list[str] | None, Query(description="What is known of all the files, such as type=Shirts. May be repeated.")
        ] = None,
    ) -> Any:
        """Tag up to 32 images, texts or both. Unreadable ones are under `skipped`; if all are, the status is 422."""
        files, texts = uploads.files or [], uploads.text or []
        if max(len(files), len(texts)) > MAX_FILES:
            raise HTTPException(413, f"One request may hold {MAX_FILES} files or texts, and no more.")
        if not (files or texts) or (files and len(texts) not in (0, len(files))):
            raise NovelpairError("Give files, or text, or one text for each file.")
        precisions = parse_precisions(min_precision)
        cells = parse_cells(known, "known")

        def tag() -> Predictions:
            items = [Item(file.filename or f"image {number}", file.file.read()) for number, file in enumerate(files)]
            items = items or [Item(f"text {number}", fault=NO_PHOTO) for number in range(len(texts))]
            lines = [row_text(text.splitlines()) for text in texts] or [""] * len(items)
            items = [replace(item, text=text) for item, text in zip(items, lines, strict=True)]
            return model.predict(items, top_k, min_precision=precisions, known=cells, new_share=new_share)

        result = await asyncio.wrap_future(tagging.submit(tag))
        reply = result.to_dict() | {"unknown_parameters": unknown}
        if not result.predictions:
            detail = "; ".join(f"{entry.path}: {entry.reason}" for entry in result.skipped)
            return JSONResponse({"detail": detail, **reply}, 422)
        return reply

    api.include_router(search_routes(index, searching))
    return guarded_app([api, queue] if queue else [api], token, local_only, "index.html")
