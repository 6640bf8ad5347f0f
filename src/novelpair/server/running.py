"""Starts the server."""

import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from PIL import Image

from novelpair.data.warnings import warn_skipped
from novelpair.errors import NovelpairError, import_extra
from novelpair.io.items import Item
from novelpair.model import Model
from novelpair.progress import log
from novelpair.queue.session import Queue

if TYPE_CHECKING:
    from starlette.types import ASGIApp
    from uvicorn import Server

    from novelpair.queue.workspace import Workspace


def serve(
    model: Model, images: Iterable[Item] | None, host: str, port: int, token: str | None, queue: Queue | None = None
) -> None:
    rights = "see the images and change the answers" if queue else "use the model and see the images"
    with _listening(host, port, token, rights) as (listener, address):
        from novelpair.server.app import create_app
        from novelpair.server.guard import is_loopback
        from novelpair.server.queue_routes import queue_routes

        model.predict(Image.new("RGB", (8, 8)))  # Loads the backbone, so that a fault shows now.
        index = None if images is None else model.index(images)
        warn_skipped(index.skipped if index else ())
        app = create_app(model, index, token, is_loopback(host), queue_routes(lambda: queue) if queue else None)
        log.info("Serving on %s. Ctrl-C stops it.", address)
        if queue:
            done = queue.progress()
            log.info("The queue is at %s/queue.html: %d of %d cells are answered.", address, done.answered, done.cells)
        _run(app, listener)


def serve_workspace(workspace: "Workspace", host: str, port: int, token: str | None) -> None:
    with _listening(host, port, token, "download your table and upload others") as (listener, address):
        from novelpair.server.guard import is_loopback
        from novelpair.server.table_routes import table_app

        app = table_app(workspace, token, is_loopback(host))
        log.info("Serving on %s. Open it, and drop a table there. Ctrl-C stops it.", address)
        log.info("The work is kept in %s.", workspace.folder)
        _run(app, listener)


@contextmanager
def _listening(host: str, port: int, token: str | None, rights: str) -> Iterator[tuple[socket.socket, str]]:
    """Yields the socket and its address. `rights` says what a visitor can do."""
    for module in "uvicorn", "fastapi", "python_multipart":
        import_extra(module, "serve")
    from novelpair.server.guard import is_loopback

    if token is not None and not (token and token.isascii() and token.isprintable()):
        raise NovelpairError("The token must be plain ASCII, and not empty.")
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise NovelpairError(
            f"Cannot listen on {host}:{port} ({error.strerror}). Choose another --port or --host."
        ) from None
    with listener:
        # asyncio sets this only on sockets that name their protocol. Without it each reply waits 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if not is_loopback(host) and not token:
            log.warning("Anyone who can reach %s can %s. Add --token.", host, rights)
        name = f"[{host}]" if ":" in host else host
        yield listener, f"http://{name}:{listener.getsockname()[1]}"


def _run(app: "ASGIApp", listener: socket.socket) -> None:
    try:
        http_server(app).run([listener])
    except KeyboardInterrupt:
        log.info("Stopped.")


def http_server(app: "ASGIApp") -> "Server":
    from uvicorn import Config, Server

    from novelpair.server.connections import TimedConnection

    return Server(Config(app, http=TimedConnection, ws="none", log_level="warning", timeout_graceful_shutdown=5))
