"""Why a cell was changed, in words for a shop's staff."""

import re
from collections.abc import Mapping, Sequence

from novelpair.evidence.source import Evidence

ANSWERED_BY_A_PERSON = "A person gave this answer."
WITHDRAWN = "This was an earlier guess, and the model no longer stands by it."
NO_SINGLE_REASON = "No single word or cell says so: it is the likeliest value for the row as a whole."
_MOST_PHRASES = 3
_LONGEST_TITLE = 80


def reason(evidence: Evidence, value: str, text: str, cells: Mapping[str, str]) -> str:
    """`text` and `cells` are the row's own. Where the text names the value, weaker hints from it are left out."""
    phrases = _phrases(evidence.words, text)
    naming = [
        phrase for phrase in phrases if _letters(phrase) in _letters(value) or _letters(value) in _letters(phrase)
    ]
    quoted = [f"“{phrase}”" for phrase in (naming or phrases)[:_MOST_PHRASES]]
    sentences = []
    if naming:
        sentences.append(f"The text says {_listed(quoted)}.")
    elif phrases:
        sentences.append(f"The text points to it with {_listed(quoted)}.")
    if evidence.photo:
        sentences.append("The photo looks like it.")
    if given := [f"{name} is “{cells[name]}”" for name in evidence.cells if name in cells]:
        sentences.append(f"It is more common where {_listed(given)}.")
    if evidence.similar and not naming:
        title = evidence.similar[:_LONGEST_TITLE] + "…" * (len(evidence.similar) > _LONGEST_TITLE)
        sentences.append(f"A similar product has it: “{title}”.")
    return " ".join(sentences) or NO_SINGLE_REASON


def word_pattern(words: Sequence[str]) -> str:
    """Matches any of them, but not within a longer Latin word."""
    return f"(?<![A-Za-z])(?:{'|'.join(map(re.escape, sorted(words, key=len, reverse=True)))})(?![A-Za-z])"


def _phrases(words: Sequence[str], text: str) -> list[str]:
    """The words as the text has them: in its order, and together only where they stand together."""
    if not words:
        return []
    word = word_pattern(words)
    phrases: list[str] = []
    for phrase in re.findall(rf"{word}(?:[ &'’./-]{{0,3}}{word})*", text) or words:
        if not any(phrase.casefold() in earlier.casefold() for earlier in phrases):
            phrases.append(phrase)
    return phrases


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
