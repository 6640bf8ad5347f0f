"""Serves the files of the web page."""

import os
from pathlib import Path

from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


class PageFiles(StaticFiles):
    """States each file's type. Python would ask the Windows registry, which often calls a script plain text."""

    def __init__(self, first_page: str = "index.html") -> None:
        super().__init__(packages=[("novelpair.server", "static")], html=True)
        self._first_page = first_page

    def get_path(self, scope: Scope) -> str:
        path = super().get_path(scope)
        return self._first_page if path == "." else path

    def file_response(
        self, full_path: str | os.PathLike[str], stat_result: os.stat_result, scope: Scope, status_code: int = 200
    ) -> Response:
        response = super().file_response(full_path, stat_result, scope, status_code)
        suffix = Path(full_path).suffix
        if suffix in _MEDIA_TYPES:
            response.headers["Content-Type"] = f"{_MEDIA_TYPES[suffix]}; charset=utf-8"
        return response
