"""The words of the rows, in SQLite's full-text search."""

import json
import re
import sqlite3
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from novelpair.io.files import encodable
from novelpair.io.items import RowOrigin
from novelpair.labels.vocabulary import fold
from novelpair.text.markup import row_text
from novelpair.text.words import plain_word

# `name` has the id, the title and the label cells, and `rest` the description and the other columns.
TABLE = "words USING fts5(name, rest, tokenize = \"porter unicode61 categories 'L* N* M*'\", columnsize = 0)"
# Thai, Japanese and Chinese put no spaces between words, so each character is one, and a word is a phrase of them.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]")
_SCATTERED = 0.8
_MISSING_WORD = 0.005  # Below the score at which a row is said to fit.


class WordMatches(NamedTuple):
    """The entries that have some words."""

    ids: np.ndarray
    """Sorted."""
    logs: np.ndarray
    """How well each has them, as logarithms of at most 0."""
    is_named: np.ndarray
    """Whether all that is asked for is its id, or stands in its title or a label cell."""


def text_and_cells(about: str | None) -> tuple[str, dict[str, str]]:
    text, cells = json.loads(about) if about else ("", {})
    return text, cells


def write_words(connection: sqlite3.Connection, id_: int, about: str | None, row: RowOrigin | None) -> None:
    text, cells = text_and_cells(about)
    title, _, description = text.partition("\n")
    name = [(row and row.title) or title, (row and row.id) or "", *cells.values()]
    rest = [description, row_text(row.details if row else ())]
    # No phrase may run from one cell into the next.
    columns = [_searchable(" ǂ ".join(filter(None, parts))) for parts in (name, rest)]
    connection.execute("REPLACE INTO words (rowid, name, rest) VALUES (?, ?, ?)", (id_, *columns))


class FullText:
    """It must be used inside one transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def has(self, phrase: str) -> bool:
        query = "SELECT 1 FROM words WHERE words MATCH ? LIMIT 1"
        return bool(self._connection.execute(query, (_quoted(phrase),)).fetchall())

    def having(self, phrase: str) -> np.ndarray:
        """The ids of the entries that have the phrase anywhere."""
        return self._matching(_quoted(phrase))

    def named(self, phrase: str) -> np.ndarray:
        """The ids of the entries with this very id, or else with the phrase in their title or a label cell."""
        query = "SELECT id FROM rows WHERE row_id = ?"
        same_id = self._connection.execute(query, (encodable(phrase.strip()),)).fetchall()
        return np.array(same_id, np.int64).ravel() if same_id else self._matching(f"name: {_quoted(phrase)}")

    def matches(self, words: Sequence[str], phrase: str, is_all: bool) -> WordMatches:
        """The entries with all the words, or else with most. Those that the phrase names come first.

        `is_all` says that nothing but the phrase is asked for.
        """
        ids, counts = np.unique(np.concatenate([self.having(word) for word in words]), return_counts=True)
        most = counts.max()
        ids = ids[counts == most]
        is_named = np.isin(ids, self.named(phrase))
        logs = np.log(_SCATTERED) + (len(words) - most) * np.log(_MISSING_WORD)
        return WordMatches(ids, np.where(is_named, 0, logs), is_named & is_all)

    def _matching(self, expression: str) -> np.ndarray:
        query = "SELECT group_concat(rowid) FROM words WHERE words MATCH ?"
        (listed,) = self._connection.execute(query, (expression,)).fetchone()
        return np.fromstring(listed or "", np.int64, sep=",")


def _searchable(text: str) -> str:
    text = plain_word(fold(unicodedata.normalize("NFKC", encodable(text))))
    return _UNSPACED.sub(r" \g<0> ", re.sub("['’\0]", "", text))


def _quoted(phrase: str) -> str:
    """As text, whatever signs and operators it holds."""
    return '"' + _searchable(phrase).replace('"', " ") + '"'
