"""Stretches of the text that look like a field's value, whether or not any row has had it.

The places where labelled rows name their own values teach three classifiers of tokens: whether a value starts here,
whether one ends here, and whether this is inside one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.sparse import csr_array

from novelpair.evidence.linear import Classifiers
from novelpair.evidence.names import is_right
from novelpair.evidence.products import Products
from novelpair.evidence.source import Evidence, Findings, Scores, TrainingSet
from novelpair.labels.schema import Field, has_label
from novelpair.text.hashes import tagged
from novelpair.text.tokens import LINE_END, Tokens

COPIES = 3
"""The most new values that a cell is offered."""
_LEAST_NAMED_SHARE = 0.25
_LEAST_NAMED_ROWS = 5
_MOST_TEACHING_ROWS = 2000
_MOST_NEGATIVES = 30_000
_MOST_TOKENS = 160
"""Of a row. A long description is read no further for new values."""
_LONGEST = 8
_STARTS_TRIED = 4
_COST = 2
_LEAST_START = -0.9
_LEAST_SCORE = -2.0
_HASH_BITS = 18


def token_features(tokens: Tokens, places: np.ndarray) -> csr_array:
    """[places, 2 ** _HASH_BITS]: each token, its neighbours, their shapes, and its position."""

    def of(fact: str, offset: int) -> np.ndarray:
        others = places + offset
        is_same_row = (others >= firsts) & (others < ends)
        return tokens.each(fact, np.where(is_same_row, others, ends - 1)).astype(np.uint64)

    def both(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return tagged(first, "and") + second

    firsts = tokens.starts[tokens.rows[places]]
    ends = tokens.starts[tokens.rows[places] + 1]
    words = {offset: of("plain", offset) for offset in range(-2, 3)}
    shapes = {offset: both(of("shape", offset), of("is_spaced", offset)) for offset in range(-1, 2)}
    in_title = tokens.in_title[places].astype(np.uint64)
    position = np.minimum(places - firsts, 8).astype(np.uint64)
    columns = [
        *words.values(),
        *shapes.values(),
        of("ending", 0),
        both(position, in_title),
        both(shapes[0], position),
        both(shapes[-1], shapes[0]),
        both(shapes[0], shapes[1]),
        both(words[-1], shapes[0]),
        both(shapes[0], words[1]),
        both(words[-2], words[-1]),
        both(words[1], words[2]),
    ]
    hashes = np.column_stack([tagged(column, str(number)) for number, column in enumerate(columns)])
    indices = ((hashes * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - _HASH_BITS)).astype(np.int32)
    starts = np.arange(len(places) + 1, dtype=np.int32) * len(columns)
    values = np.full(indices.size, len(columns) ** -0.5, np.float32)
    return csr_array((values, indices.ravel(), starts), shape=(len(places), 2**_HASH_BITS))


def _is_read(tokens: Tokens) -> np.ndarray:
    return (np.arange(len(tokens)) - tokens.starts[tokens.rows] < _MOST_TOKENS) & (tokens.classes != LINE_END)


@dataclass(frozen=True, eq=False)
class Spans:
    name: ClassVar = "spans"
    reads_photos: ClassVar = False

    classifiers: dict[str, Classifiers]
    """Start, end and inside, for each field whose values often stand in the text."""
    longest: dict[str, int]
    """The most tokens of a span."""

    @classmethod
    def fit(cls, training: TrainingSet) -> Self | None:
        products = training.products
        tokens = products.tokens
        is_read = _is_read(tokens)
        random = np.random.default_rng(0)
        classifiers = {}
        longest = {}
        for field in training.fields:
            labels = products.cells[field.name]
            mentions = products.mentions(field)
            own = mentions.take(is_right(mentions, labels) & mentions.stands_alone & is_read[mentions.stops - 1])
            rows = np.unique(own.rows)
            labelled = (has_label(labels) & products.has_text).sum()
            if len(rows) < max(_LEAST_NAMED_ROWS, _LEAST_NAMED_SHARE * labelled):
                continue
            teaches = np.zeros(len(products), bool)
            teaches[random.permutation(rows)[:_MOST_TEACHING_ROWS]] = True
            own = own.take(teaches[own.rows])
            starts, ends = np.zeros((2, len(tokens)), bool)
            starts[own.starts] = True
            ends[own.stops - 1] = True
            depth = np.bincount(own.starts, minlength=len(tokens)) - np.bincount(own.stops, minlength=len(tokens))
            inside = np.cumsum(depth) > 0

            # A value's neighbours and the titles teach most. Of the other tokens, a sample will do.
            is_near = inside | np.roll(inside, 1) | np.roll(inside, -1) | tokens.in_title
            pool = np.flatnonzero(teaches[tokens.rows] & is_read)
            places = pool[is_near[pool] | (random.random(len(pool)) < _MOST_NEGATIVES / len(pool))]
            problems = [(np.arange(len(places)), targets[places]) for targets in (starts, ends, inside)]
            classifiers[field.name] = Classifiers.fit(token_features(tokens, places), problems, _COST)
            longest[field.name] = min(int((own.stops - own.starts).max()) + 1, _LONGEST)
        return cls(classifiers, longest) if classifiers else None

    def scores(self, products: Products, fields: Sequence[Field]) -> Iterator[Scores | None]:
        tokens = products.tokens
        places = np.flatnonzero(_is_read(tokens))
        wanted = [field.name for field in fields if field.name in self.classifiers]
        features = token_features(tokens, places) if wanted else None
        by_feature = features.T.tocsr() if features is not None else None
        for field in fields:
            if field.name not in self.classifiers:
                yield None
                continue
            margins = np.full((len(tokens), 3), -2, np.float32)
            margins[places] = self.classifiers[field.name].margins(by_feature).clip(-2, 2)
            yield _scores(products, field, _Margins(margins), self.longest[field.name])

    def explain(self, products: Products, field: Field, values: np.ndarray) -> Iterator[tuple[int, Evidence]]:
        """A copied value is its own evidence."""
        return iter(())


class _Margins:
    """Those of every token, and from them the features of any stretch."""

    def __init__(self, margins: np.ndarray) -> None:
        self.start, self.end, self.inside = margins.T
        self._sums = np.append(0, np.cumsum(self.inside, dtype=np.float64))

    def features(self, starts: np.ndarray, stops: np.ndarray) -> dict[str, np.ndarray]:
        inside = (self._sums[stops] - self._sums[starts]) / (stops - starts)
        spill = np.maximum(self.inside[starts - 1], self.inside[stops])
        return {"start": self.start[starts], "end": self.end[stops - 1], "inside": inside, "spill": spill}

    def total(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        inside = (self._sums[stops] - self._sums[starts]) / (stops - starts)
        return self.start[starts] + self.end[stops - 1] + inside


def _best_in_rows(rows: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    """The indices of each row's best few entries, by row and the best first."""
    order = np.lexsort((-scores, rows))
    return order[np.arange(len(order)) - np.searchsorted(rows[order], rows[order]) < count]


def _likeliest_spans(tokens: Tokens, margins: _Margins, longest: int) -> tuple[np.ndarray, np.ndarray]:
    """The starts and stops of each row's best few stretches."""
    starts = np.flatnonzero(tokens.is_word & (margins.start > _LEAST_START))
    starts = starts[_best_in_rows(tokens.rows[starts], margins.start[starts], _STARTS_TRIED)]
    stops = np.minimum(starts[:, None] + np.arange(1, longest + 1), len(tokens) - 1)
    in_line = np.logical_and.accumulate(tokens.classes[stops - 1] != LINE_END, axis=1)
    which, _ = np.nonzero(in_line & tokens.is_word[stops - 1])
    starts, stops = starts[which], stops[in_line & tokens.is_word[stops - 1]]
    totals = margins.total(starts, stops)
    usable = np.flatnonzero(tokens.stand_alone(starts, stops) & (totals > _LEAST_SCORE))
    best = usable[_best_in_rows(tokens.rows[starts[usable]], totals[usable], COPIES + 1)]
    return starts[best], stops[best]


def _scores(products: Products, field: Field, margins: _Margins, longest: int) -> Scores:
    tokens = products.tokens
    mentions = products.mentions(field)
    mentions = mentions.take(mentions.stands_alone)
    copied = np.full((len(products), COPIES), "", object)
    keys_by_row: dict[int, list[str]] = {}
    new = []
    starts, stops = _likeliest_spans(tokens, margins, longest)
    is_new = ~np.isin(starts << 8 | stops - starts, mentions.starts << 8 | mentions.stops - mentions.starts)
    for row, start, stop in zip(*(own[is_new].tolist() for own in (tokens.rows[starts], starts, stops)), strict=True):
        key = tokens.key(start, stop)
        keys = keys_by_row.setdefault(row, [])
        if key not in keys and len(keys) < COPIES:
            copied[row, len(keys)] = tokens.text(start, stop)
            new.append((start, stop, len(field.values) + len(keys)))
            keys.append(key)

    known = np.column_stack([mentions.starts, mentions.stops, mentions.values])
    starts, stops, values = np.vstack([known, np.array(new, np.int64).reshape(-1, 3)]).T
    totals = margins.total(starts, stops)
    order = np.argsort(-totals, kind="stable")
    starts, stops, values, totals = starts[order], stops[order], values[order], totals[order]
    rows = tokens.rows[starts]
    best = np.full(len(products), _LEAST_SCORE - 1, np.float32)
    np.maximum.at(best, rows, totals.astype(np.float32))
    features = margins.features(starts, stops) | {
        "found": np.ones(len(rows)),
        "behind": (best[rows] - totals) / 2,
        "is best": totals >= best[rows] - 1e-5,
        "length": np.log(stops - starts),
        "in title": tokens.in_title[starts],
        "has number": tokens.has_number(starts, stops),
    }
    logits = np.zeros((len(products), len(field.values) + COPIES), np.float32)
    np.maximum.at(logits, (rows, values), (totals / 2 + 1).astype(np.float32))
    of_cells = {"best": best[:, None] / 2, "looked for": np.ones((len(products), 1))}
    return Scores(logits, of_cells, Findings(rows, values, features), copied)
