"""What a command says of the rows and images that it leaves out, and where it stops."""

from collections.abc import Iterable

from novelpair.data.dataset import Problem
from novelpair.errors import NovelpairError
from novelpair.io.items import Skipped
from novelpair.progress import log

FATAL = "no_training_images", "too_few_labels"
FATAL_IF_STRICT = "missing_text", "no_rows"
_SHOWN_THOUGH_NOT_SERIOUS = (
    *FATAL_IF_STRICT,
    "doubtful_labels",
    "list_labels",
    "merged_spellings",
    "passed_over",
    "reading",
    "several_tables",
)
_ONE_FOR_EACH_FIELD = "list_labels", "merged_spellings"
_MOST_OF_A_KIND = 3
"""Of those. An export with dozens of fields would otherwise bury the result."""


class Warnings:
    """Shows each serious problem once, and stops at those that make training impossible."""

    def __init__(self, source: str, strict: bool = False) -> None:
        self._source = source
        self._strict = strict
        self._shown: set[Problem] = set()

    def show(self, *problems: Problem) -> None:
        for problem in problems:
            if problem.kind in FATAL or (self._strict and (problem.skipped or problem.kind in FATAL_IF_STRICT)):
                raise NovelpairError(f"{self._source}: {problem.message}")
            if problem not in self._shown and problem.kind == "row_numbers":
                self._shown.add(problem)
                log.info(problem.message)
            if problem not in self._shown and (problem.serious or problem.kind in _SHOWN_THOUGH_NOT_SERIOUS):
                self._shown.add(problem)
                self._warn(problem)

    def _warn(self, problem: Problem) -> None:
        count = sum(shown.kind == problem.kind for shown in self._shown)
        if problem.kind not in _ONE_FOR_EACH_FIELD or count <= _MOST_OF_A_KIND:
            log.warning("%s: %s", self._source, problem.message)
        elif count == _MOST_OF_A_KIND + 1:
            log.warning("%s: Likewise in further columns. novelpair check lists them all.", self._source)


def warn_skipped(skipped: Iterable[Skipped], strict: bool = False) -> None:
    for entry in skipped:
        if strict:
            raise NovelpairError(f"{entry.path}: {entry.reason}. Without --strict it would be skipped.")
        log.warning("Skipped %s: %s", entry.path, entry.reason)
