"""Progress bars and notes, both on standard error so that standard output stays data."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

log = logging.getLogger("novelpair")

_SECONDS_BETWEEN_LINES = 30
_bar_is_showing = False

Watcher = Callable[[str, int, int | None], None]
"""Is told a description, the items that are finished, and their total."""
_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Meanwhile the progress of this thread goes to the watcher too, if it is not the main one."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


@contextmanager
def progress(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished items: a bar on a terminal, else a rare log line.

    Only the outermost of nested bars shows.
    """
    global _bar_is_showing
    if _bar_is_showing or not sys.stderr.isatty() or threading.current_thread() is not threading.main_thread():
        yield _line_counter(description, total)
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    _bar_is_showing = True
    try:
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(description, total=total)
            yield lambda count: bar.advance(task, count)
    finally:
        _bar_is_showing = False


def _line_counter(description: str, total: int | None) -> Callable[[int], None]:
    done = 0
    last_line = time.monotonic()
    watcher = _watcher.get()

    def advance(count: int) -> None:
        nonlocal done, last_line
        done += count
        if time.monotonic() - last_line > _SECONDS_BETWEEN_LINES and not _bar_is_showing:
            log.info("%s: %d%s", description, done, f" of {total}" if total else "")
            last_line = time.monotonic()
        if watcher:
            watcher(description, done, total)

    return advance
