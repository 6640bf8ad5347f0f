"""The words of a query or a label, in a form that plurals and possessives share. The rules are those of English."""

import re

from novelpair.labels.vocabulary import fold

# Both forms of a word end up the same, though not always as a word: "gloves" and "glove" become "glof".
_ENDINGS = (
    (r"(ss|x|z|ch|sh)es?$", r"\1"),
    (r"(?<=.)ies?$", "y"),
    (r"(?<=..)ves?$", "f"),
    (r"(?<=..)(?<!s)s$", ""),
)


def words_of(text: str) -> list[str]:
    return [word for word in re.split(r"[\s._,;/-]+", fold(text).replace("&", " and ")) if word]


def stem(word: str) -> str:
    word = re.sub(r"['’]s$", "s", word.strip("\"'’“”!?():")) or word
    for ending, replacement in _ENDINGS:
        if re.search(ending, word):
            return re.sub(ending, replacement, word)
    return word


def stems_of(text: str) -> tuple[str, ...]:
    return tuple(map(stem, words_of(text)))
