"""A quick trial of whether the text predicts a column, in which each row is held out in turn."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from novelpair.text.tokens import spellings_in, token_of

MOST_ROWS = 1000
"""The trial takes time in the cube of its rows."""
_PENALTY = 0.5
_MENTION_BONUS = 0.6
STANDARD_ERRORS = 2.3
"""An export has dozens of columns, so a gain must be one that luck gives once in a hundred."""


@dataclass(frozen=True)
class ColumnTrial:
    """Shares are in percent."""

    accuracy: float
    commonest: float
    beats_commonest: bool
    named: float
    """How much more often a row's text holds its own value than another row's."""


def spaced_keys(text: str) -> str:
    """The form in which a name is a part of a text that holds it."""
    keys = (token_of(spelling).key for spelling in spellings_in(text))
    return f" {' '.join(key for key in keys if key)} "


def try_column(vectors: csr_array, keys: Sequence[str], cells: Sequence[Sequence[str]]) -> ColumnTrial:
    """Ridge regression on the words, alone and with a bonus for a value that the text names.

    Args:
        vectors: [N, D] each row's words. No two rows are variants of one product.
        keys: Each row's text, as `spaced_keys` gives it.
        cells: Each row's values. A guess is right if it is one of them.
    """
    counts = Counter(value for own in cells for value in own)
    places = {value: place for place, (value, _) in enumerate(counts.most_common())}
    truth = np.zeros((len(cells), len(places)), bool)
    for row, own in enumerate(cells):
        truth[row, [places[value] for value in own]] = True

    # For ridge regression, one inverse gives what each row's score would be if that row were left out.
    kernel = (vectors @ vectors.T).toarray() + 1
    inverse = np.linalg.inv(kernel + _PENALTY * np.eye(len(cells), dtype=np.float32))
    scores = truth - inverse @ truth / np.diag(inverse)[:, None]

    mentions = np.zeros_like(truth)
    for value, place in places.items():
        name = spaced_keys(value)
        rows = np.arange(len(cells)) if counts[value] > 1 else np.flatnonzero(truth[:, place])
        mentions[rows, place] = [name in keys[row] for row in rows.tolist()]

    outcomes = [truth[np.arange(len(cells)), own.argmax(1)] for own in (scores, scores + _MENTION_BONUS * mentions)]
    is_right = max(outcomes, key=np.count_nonzero)
    wins, losses = np.sum(is_right & ~truth[:, 0]), np.sum(~is_right & truth[:, 0])
    named = (mentions & truth).any(axis=1).mean() - (mentions & np.roll(truth, len(cells) // 2, 0)).any(axis=1).mean()
    return ColumnTrial(
        accuracy=float(100 * is_right.mean()),
        commonest=float(100 * truth[:, 0].mean()),
        beats_commonest=bool(wins - losses > STANDARD_ERRORS * np.sqrt(wins + losses)),
        named=float(100 * named),
    )
