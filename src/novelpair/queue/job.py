"""A long step that runs beside the server, and what a page may show of it."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from novelpair.errors import NovelpairError, needs_full_installation
from novelpair.progress import log, watching


@dataclass(frozen=True)
class Step:
    """What a job is doing just now."""

    text: str
    share: float | None
    """How much of this step is done, where that is known."""
    seconds: int
    """Since the job started."""


class Job(logging.Handler):
    """Runs a function on a thread of its own, and keeps what the command would have printed.

    Attributes:
        warnings: So far.
        error: Why it failed, once it has.
    """

    def __init__(self, text: str, work: Callable[["Job"], None]) -> None:
        super().__init__()
        self.warnings: list[str] = []
        self.error: str | None = None
        self._text = text
        self._share: float | None = None
        self._started = time.monotonic()
        self._thread = threading.Thread(target=self._run, args=[work], daemon=True)  # Ctrl-C does not wait for it.
        self._thread.start()

    @property
    def step(self) -> Step | None:
        """None when it has ended."""
        seconds = round(time.monotonic() - self._started)
        return Step(self._text, self._share, seconds) if self._thread.is_alive() else None

    def wait(self) -> None:
        self._thread.join()

    def emit(self, record: logging.LogRecord) -> None:
        if record.thread != self._thread.ident:
            return
        if record.levelno < logging.WARNING:
            self._text, self._share = record.getMessage(), None
        elif record.getMessage() not in self.warnings:
            self.warnings.append(record.getMessage())

    def _count(self, text: str, done: int, total: int | None) -> None:
        self._text, self._share = text, done / total if total and done < total else None

    def _run(self, work: Callable[["Job"], None]) -> None:
        log.addHandler(self)
        try:
            with needs_full_installation(), watching(self._count):
                work(self)
        except (NovelpairError, OSError) as error:
            self.error = str(error)
        except Exception as error:
            log.exception("The work on the table stopped.")
            self.error = f"The work stopped with an unexpected {type(error).__name__}. The server's terminal has more."
        finally:
            log.removeHandler(self)
