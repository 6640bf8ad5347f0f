"""Draws altered copies of held-out rows, for the ranker to learn from beside the rows as they are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from novelpair.evidence.names import is_right
from novelpair.evidence.products import Products
from novelpair.filling.learning import alterations
from novelpair.filling.learning.alterations import NO_CELLS, OTHER_CELLS, Altered, Original
from novelpair.labels.schema import Field, blanked
from novelpair.labels.vocabulary import BLANK, Mask
from novelpair.text.mentions import PATH_STEP, Mentions, has_paths
from novelpair.text.spelling import style_of
from novelpair.text.tokens import NUMBER, Tokens, name_key, spellings_in, token_of

_WEIGHTS = {
    alterations.with_cells: ("other fields", 0.5),
    alterations.with_cells_alone: ("other fields", 0.15),
    alterations.with_wrong_cells: ("other fields", 0.02),
    alterations.without_photo: ("photo and text", 0.3),
    alterations.without_text: ("photo and text", 0.3),
    alterations.left_to_the_photo: ("a name and a photo", 0.3),
    alterations.cut_short: ("text", 0.2),
    alterations.mixed: ("telling words", 0.08),
    alterations.struck: ("a name", 0.1),
    alterations.in_new_company: ("a name", 0.15),
    alterations.renumbered: ("a number", 0.2),
    alterations.reworded: ("a name", 0.06),
    alterations.with_a_word_before: ("a name, not of a type", 0.05),
    alterations.with_an_adjective: ("a type's name", 0.1),
    alterations.with_words_after: ("a name", 0.05),
    alterations.swapped: ("a plain name", 0.03),
    alterations.with_another_step: ("a path's name", 0.3),
    alterations.in_a_list: ("a plain name", 0.05),
    alterations.with_an_aside: ("a plain name", 0.05),
    alterations.of_an_unknown_value: ("several values", 0.02),
    alterations.showing_an_unknown_value: ("a type and a photo", 0.03),
}
"""What a row needs for each alteration, and how much the altered rows weigh beside all such rows."""
_USUAL = (
    alterations.with_cells,
    alterations.without_photo,
    alterations.without_text,
    alterations.left_to_the_photo,
    alterations.showing_an_unknown_value,
)
"""These are how rows really come, so their weight grows with the table. The others are a prior, and theirs does not."""
_MOST_PRIOR_ROWS = 120
_DRAWS = 15, 1000
"""The least and the most rows that are altered in one way, for one field in one fold."""
_LEAST_USES = 6
_TRIES = 10
"""To draw a row with another value."""
_MISSING_CELLS = 0.2
"""Where cells are given, this share of them is not."""


@dataclass(frozen=True)
class Perturbed:
    products: Products
    origins: np.ndarray
    """The held-out row that each came from."""
    truths: list[Sequence[str]]
    withheld: np.ndarray
    weights: np.ndarray


def perturbed(products: Products, field: Field, truths: Sequence[Sequence[str]], seed: int) -> Perturbed:
    """The products all have a value in the field. `truths` gives those by name, for the model may lack them."""
    random = np.random.default_rng(seed)
    mentions = products.mentions(field)
    own = mentions.take(is_right(mentions, products.cells[field.name]) & mentions.is_clear)
    telling = _telling_words(products.tokens, truths)
    having = _rows_having(products, field, own, telling)
    origins: list[int] = []
    altered: list[Altered] = []
    weights: list[float] = []
    for alter, (need, weight) in _WEIGHTS.items():
        rows = np.flatnonzero(having[need])
        is_usual = alter in _USUAL
        total = weight * (len(rows) if is_usual else min(len(rows), _MOST_PRIOR_ROWS))
        draws = max(2 * total, len(rows) / 4 if is_usual else 0)
        chosen = random.permutation(rows)[: int(np.clip(draws, *_DRAWS))].tolist()
        origins += chosen
        altered += [alter(_original(products, field, truths, own, telling, row, random)) for row in chosen]
        weights += [total / len(chosen) for _ in chosen]

    places = np.array(origins, np.int64)
    withheld = [BLANK if (index := field.find(row.withheld)) is None else index for row in altered]
    return Perturbed(
        _products(products, field, places, altered, random),
        places,
        [row.truth for row in altered],
        np.array(withheld, np.int64),
        np.array(weights, np.float32),
    )


def _rows_having(products: Products, field: Field, own: Mentions, telling: list[list[str]]) -> dict[str, Mask]:
    is_named = np.isin(np.arange(len(products)), own.rows) & (not field.multi_valued)
    has_number = products.tokens.count_between(NUMBER, own.starts, own.stops) > 0
    is_first = field.name == next(iter(products.cells))
    is_type = is_first and len(products.cells) > 1
    return {
        "other fields": np.full(len(products), len(products.cells) > 1),
        "photo and text": products.has_photo & products.has_text,
        "text": products.has_text,
        "telling words": np.array([len(words) > 1 for words in telling]) & ~is_named & (not field.multi_valued),
        "a name": is_named,
        "a type's name": is_named & is_type,
        "a name, not of a type": is_named & (not is_type),
        "a name and a photo": is_named & products.has_photo,
        "a type and a photo": products.has_photo & is_first & (len(field.values) > 2),
        "a number": is_named & np.isin(np.arange(len(products)), own.rows[has_number]),
        "a plain name": is_named & (len(field.values) > 1) & (not has_paths(field.values)),
        "a path's name": is_named & has_paths(field.values),
        "several values": np.full(len(products), not field.multi_valued and len(field.values) > 2),
    }


def _telling_words(tokens: Tokens, truths: Sequence[Sequence[str]]) -> list[list[str]]:
    """For each row, the words of its title that stand in several titles, and always with one value."""
    places = np.flatnonzero(tokens.in_title & tokens.is_word)
    rows, ids = tokens.rows[places], tokens.ids[places]
    values = np.unique([truth[0] for truth in truths], return_inverse=True)[1]
    value_counts = np.bincount(np.unique(ids.astype(np.int64) << 32 | values[rows]) >> 32)
    is_telling = (value_counts[ids] == 1) & (np.bincount(ids)[ids] >= _LEAST_USES)
    telling: list[list[str]] = [[] for _ in truths]
    for row, number in zip(rows[is_telling].tolist(), ids[is_telling].tolist(), strict=True):
        telling[row].append(tokens.spellings[number])
    return telling


def _words_of(tokens: Tokens, row: int) -> list[str]:
    return [tokens.spellings[number] for number in tokens.ids[tokens.starts[row] : tokens.starts[row + 1] - 1].tolist()]


def _original(
    products: Products,
    field: Field,
    truths: Sequence[Sequence[str]],
    own: Mentions,
    telling: list[list[str]],
    row: int,
    random: np.random.Generator,
) -> Original:
    tokens = products.tokens
    first = int(tokens.starts[row])
    words = _words_of(tokens, row)
    names: list[slice] = []
    for place in range(*np.searchsorted(own.rows, [row, row + 1])):
        start, stop = int(own.starts[place]) - first, int(own.stops[place]) - first
        if not names or start >= names[-1].stop:
            names.append(slice(start, stop))
    steps = PATH_STEP.split(truths[row][0])
    step = 0
    if names and has_paths(field.values):  # Any step of a path may be the one that is missing.
        step = int(random.integers(len(steps)))
        keys = set(map(name_key, spellings_in(steps[step]))) - {""}
        names = [slice(place, place + 1) for place, word in enumerate(words) if token_of(word).key in keys] or names
    others = random.integers(len(truths), size=_TRIES).tolist()
    other = next((other for other in others if truths[other] != truths[row]), others[0])
    rival_word = str(random.choice(telling[other] or [" " + truths[other][0]]))
    spell = style_of(field.values).spell
    text, rival = products.texts[row], truths[other][0]
    return Original(text, truths[row], words, names, step, rival, telling[row], rival_word, spell, random)


def _products(
    products: Products, field: Field, origins: np.ndarray, altered: Sequence[Altered], random: np.random.Generator
) -> Products:
    """The field's own cell is never given."""
    shown = products.take(origins)
    has_photo = np.array([row.has_photo for row in altered], bool)[shown.owners]
    cells_from = np.array([row.cells for row in altered], np.int64)
    givers = np.where(cells_from == OTHER_CELLS, random.integers(len(products), size=len(origins)), origins)
    cells = {}
    for name, labels in products.cells.items():
        is_hidden = (cells_from == NO_CELLS) | (name == field.name) | (random.random(len(origins)) < _MISSING_CELLS)
        cells[name] = blanked(labels[givers], is_hidden)
    return Products([row.text for row in altered], shown.vectors[has_photo], shown.owners[has_photo], cells)
