"""The words of a query, a title or a label, in a form that English plurals and possessives share."""

import functools
import re
import unicodedata

from novelpair.labels.vocabulary import fold

# Both forms of a word end up the same, though not always as a word: "gloves" and "glove" become "glof".
_ENDINGS = (
    (r"(ss|x|z|ch|sh)es?$", r"\1"),
    (r"(?<=.)ies?$", "y"),
    (r"(?<=..)ves?$", "f"),
    (r"(?<=..)(?<!s)s$", ""),
)
# Chinese, Japanese and Thai have no spaces, so each of their characters counts as a word.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0dff])+(?:['’]s\b)?")


def written_words(text: str) -> list[str]:
    """Of a title, as it spells them."""
    return _WORD.findall(unicodedata.normalize("NFKC", text))


def text_stems(text: str) -> list[str]:
    return [stem(word.casefold()) for word in written_words(text)]


def words_of(text: str) -> list[str]:
    return [word for word in re.split(r"[\s._,;/-]+", fold(text).replace("&", " and ")) if word]


@functools.lru_cache(2**17)
def stem(word: str) -> str:
    word = re.sub(r"['’]s$", "s", word.strip("\"'’“”!?():")) or word
    for ending, replacement in _ENDINGS:
        if re.search(ending, word):
            return re.sub(ending, replacement, word)
    return word


def stems_of(text: str) -> tuple[str, ...]:
    return tuple(map(stem, words_of(text)))
