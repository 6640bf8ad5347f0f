"""The one exception that users are meant to see, and the wording shared by its messages."""

import difflib
import importlib.util
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from types import ModuleType

# By import name: what the extra "photos" adds to novelpair, and all that novelpair-runtime lacks.
PHOTOS_EXTRA = {"huggingface_hub", "onnx", "onnxscript", "timm", "torch", "transformers"}
FULL_INSTALLATION_ONLY = PHOTOS_EXTRA | {"matplotlib", "sklearn"}


class NovelpairError(Exception):
    """Something that the user can put right. The message names the cause and the remedy.

    Example:
        try:
            data = novelpair.read_dataset("labels.csv")
        except novelpair.NovelpairError as error:
            print(error)
    """


class NotConvertible(NovelpairError):
    """A network has no usable ONNX form."""


class UnknownWord(NovelpairError):
    """A search has a word that names nothing. `did_you_mean` is the search with a near word in its place, if any is."""

    def __init__(self, message: str, did_you_mean: str | None) -> None:
        super().__init__(message)
        self.did_you_mean = did_you_mean


def some(items: Sequence[object], most: int = 10) -> str:
    """The first few items, and a count of the rest."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or lists the first few when none is near."""
    by_folded = {choice.casefold(): choice for choice in choices}
    near = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    if near:
        return f'Did you mean "{by_folded[near[0]]}"?'
    names = list(by_folded.values())
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."


def check_choice(kind: str, word: str, choices: Iterable[str]) -> None:
    """Refuse a `word` that is not among `choices`."""
    choices = list(choices)
    if word not in choices:
        raise NovelpairError(f'Unknown {kind} "{word}". {suggestion(word, choices)}')


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise NovelpairError(
            f'This needs {module}, which did not import ({error}). Install the "{extra}" extra: '
            f'pip install ".[{extra}]" in the novelpair folder.'
        ) from error


@contextmanager
def needs_full_installation() -> Iterator[None]:
    """Turns the import of a library that a smaller installation lacks into advice. It also works as a decorator."""
    try:
        yield
    except ModuleNotFoundError as error:
        library = (error.name or "").partition(".")[0]
        if library not in FULL_INSTALLATION_ONLY:
            raise
        if importlib.util.find_spec("sklearn"):  # So this is not novelpair-runtime.
            raise NovelpairError(
                f'This needs {library}. For photos and the papers\' methods, run pip install ".[photos]" in the '
                "novelpair folder. To read only a table's text, give --no-photos."
            ) from None
        raise NovelpairError(
            f"This needs {library}, which novelpair-runtime lacks: it tags, searches and serves with a bundle "
            '(novelpair export MODEL --bundle). For the rest, run "pip uninstall novelpair-runtime" first, as the two '
            'share files, and then pip install ".[photos]" in the novelpair folder.'
        ) from None


def first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300]
