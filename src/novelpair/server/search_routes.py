"""The routes that search the index, and show its photos."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, File, Form, HTTPException, Query, UploadFile
from fastapi.responses import Response

from novelpair.errors import NovelpairError
from novelpair.filling.tagging.known import parse_cells
from novelpair.io.files import encodable
from novelpair.io.images import UnreadableImage, digest, read_file, thumbnail
from novelpair.io.items import NO_PHOTO, Item
from novelpair.search.index import Index, Like
from novelpair.search.results import Match, Term
from novelpair.server.parameters import MOST_RESULTS, UnknownParameters
from novelpair.text.markup import row_text

_PHOTO_SIDE = 320
_MOST_OFFSET = 2000
_MOST_CONDITIONS = 40
Words = Annotated[str | None, Query(max_length=500)]


@dataclass(frozen=True)
class Search:
    query: Words = None
    attribute: Words = None
    object: Words = None
    where: Annotated[
        list[str] | None, Query(max_length=_MOST_CONDITIONS, description="Such as colour=red. May be repeated.")
    ] = None
    top_k: Annotated[int, Query(ge=1, le=MOST_RESULTS)] = 10
    offset: Annotated[int, Query(ge=0, le=_MOST_OFFSET)] = 0


@dataclass(frozen=True)
class Hit:
    id: int
    path: str | None
    """Below the folder that the indexed photos share."""
    score: float
    url: str | None
    row_id: str | None
    row: int | None
    title: str | None


@dataclass(frozen=True)
class Hits:
    seen: bool
    results: list[Hit]
    nothing_fits: bool
    understood: list[Term]
    unknown_parameters: list[str]


class _Ids:
    """An index that is not stored numbers its entries anew at each start. Its clients get a digest of the key."""

    def __init__(self, index: Index | None) -> None:
        ids = index.entries.ids() if index is not None and not index.entries.database.folder else {}
        self._public = {own: int.from_bytes(digest(os.fsencode(key))[:6]) for key, own in ids.items()}
        self._own = {public: own for own, public in self._public.items()}

    def public(self, own: int) -> int:
        return self._public.get(own, own)

    def own(self, public: int) -> int:
        return self._own.get(public, -1) if self._own else public


def search_routes(index: Index | None, pool: ThreadPoolExecutor) -> APIRouter:
    routes = APIRouter()
    ids = _Ids(index)

    @routes.get("/search")
    async def search(
        asked: Annotated[Search, Depends()],
        unknown: UnknownParameters,
        like: Annotated[int | None, Query(description="The id of a result.")] = None,
    ) -> Hits:
        """Rank the rows and photos for a phrase, for values of any fields, for their likeness to one, or for all."""
        own = None if like is None else ids.own(like)
        return await asyncio.wrap_future(pool.submit(_hits, index, ids, asked, own, unknown))

    @routes.post("/search")
    async def search_by_example(
        asked: Annotated[Search, Depends()],
        unknown: UnknownParameters,
        like: Annotated[UploadFile | None, File()] = None,
        text: Annotated[str, Form(description="A title, with any description on further lines.")] = "",
    ) -> Hits:
        """The same search, for products like one that is given by a photo, a title or both."""
        text = row_text(text.splitlines())
        if like:
            example = Item(like.filename or "the image", await like.read(), text=text)
        elif text:
            example = Item("the text", fault=NO_PHOTO, text=text)
        else:
            raise NovelpairError("Give a file as like, or text, or both.")
        return await asyncio.wrap_future(pool.submit(_hits, index, ids, asked, example, unknown))

    @routes.get("/images/{number}", response_class=Response)
    async def image(number: int) -> Response:
        """A small JPEG of the indexed image with this id."""
        content = await asyncio.wrap_future(pool.submit(_thumbnail, index, ids.own(number)))
        return Response(content, media_type="image/jpeg")

    return routes


def _hits(index: Index | None, ids: _Ids, asked: Search, like: Like | None, unknown: list[str]) -> Hits:
    if index is None:
        raise HTTPException(404, "Nothing is indexed. Start the server with --images.")
    found = index.search(
        asked.query,
        attribute=asked.attribute,
        object=asked.object,
        where=parse_cells(asked.where, "where"),
        like=like,
        top_k=asked.top_k,
        offset=asked.offset,
    )
    root = index.entries.shared_folder() or "."
    hits = [_hit(match, ids.public(match.id), root) for match in found]
    return Hits(found.seen, hits, found.nothing_fits, found.understood, unknown)


def _hit(match: Match, id_: int, root: str) -> Hit:
    path = match.path and encodable(os.path.relpath(match.path, root))
    url = match.path and f"api/images/{id_}"
    return Hit(id_, path, match.score, url, match.row_id, match.row, match.title and encodable(match.title))


def _thumbnail(index: Index | None, id_: int) -> bytes:
    path = None if index is None else index.path_of(id_)
    if path is None:
        raise HTTPException(404, "No indexed image has this number.")
    try:
        return thumbnail(read_file(path), _PHOTO_SIDE)
    except UnreadableImage as error:
        raise HTTPException(404, f"The image has changed since it was indexed: {error}.") from None
