"""What a request must pass before any work is done for it: host, token, origin, size and a free place."""

import asyncio
import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_REQUEST_BYTES = 64 * 2**20
MAX_UPLOADS_IN_FLIGHT, MAX_QUERIES_IN_FLIGHT = 32, 256
_SECONDS_FOR_A_BODY = 120
_TOO_LARGE = f"The request is larger than {MAX_REQUEST_BYTES // 2**20} MiB. Send fewer or smaller files."
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, token: str | None, local_only: bool) -> None:
        self.app, self.token, self.local_only = app, token, local_only
        self.free = {True: MAX_UPLOADS_IN_FLIGHT, False: MAX_QUERIES_IN_FLIGHT}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        deadline, received = asyncio.get_running_loop().time() + _SECONDS_FOR_A_BODY, 0

        async def limited() -> Message:
            nonlocal received
            try:
                async with asyncio.timeout_at(deadline):
                    message = await receive()
            except TimeoutError:
                raise HTTPException(408, f"The upload took more than {_SECONDS_FOR_A_BODY} seconds.") from None
            if (received := received + len(message.get("body", b""))) > MAX_REQUEST_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        is_api, is_upload = scope["path"].startswith("/api/"), scope["method"] == "POST"
        if refusal := self._refusal(Headers(scope=scope), scope["path"], is_api, is_upload):
            return await refusal(scope, receive, with_headers)
        self.free[is_upload] -= is_api
        try:
            return await self.app(scope, limited, with_headers)
        finally:
            self.free[is_upload] += is_api

    def _refusal(self, headers: Headers, path: str, is_api: bool, is_upload: bool) -> JSONResponse | None:
        # A web page could otherwise point a name of its own at this machine, and read the photos.
        if self.local_only and not self.token and not is_loopback(_host_name(headers.get("host", ""))):
            return JSONResponse({"detail": "Use localhost, or start the server with --token or --host."}, 403)
        if not is_api:
            return None
        if self.token and not _bears(headers.get("authorization", ""), self.token):
            return JSONResponse(
                {"detail": "Send the token as Authorization: Bearer."}, 401, {"WWW-Authenticate": "Bearer"}
            )
        if path.startswith(("/api/queue", "/api/table")) and _is_cross_site(headers):
            return JSONResponse({"detail": "Only this server's own page may use the table and the queue."}, 403)
        if (length := headers.get("content-length", "")).isdecimal() and int(length) > MAX_REQUEST_BYTES:
            return JSONResponse({"detail": _TOO_LARGE}, 413)
        if self.free[is_upload] <= 0:
            return JSONResponse({"detail": "The server is busy. Try again shortly."}, 503, {"Retry-After": "1"})
        return None


def _bears(header: str, token: str) -> bool:
    scheme, _, given = header.partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(given.encode("latin-1"), token.encode())


def _is_cross_site(headers: Headers) -> bool:
    """Whether a browser sent this for another site's page. Other clients send neither header."""
    if "sec-fetch-site" in headers:  # This stays true behind a proxy that rewrites the host.
        return headers["sec-fetch-site"] not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def _host_name(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""
