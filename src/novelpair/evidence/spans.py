"""Stretches of the text that look like a field's value, whether or not any row has had it.

The places where labelled rows name their own values teach three classifiers of tokens: whether a value starts here,
whether one ends here, and whether this is inside one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from novelpair.evidence.linear import Classifiers, best_in_rows
from novelpair.evidence.names import is_right
from novelpair.evidence.products import Products
from novelpair.evidence.source import Evidence, Findings, Scores, TrainingSet
from novelpair.labels.schema import Field, has_label
from novelpair.labels.vocabulary import Mask
from novelpair.text.mentions import Mentions
from novelpair.text.spelling import style_of
from novelpair.text.token_features import WordClasses, is_read, token_features
from novelpair.text.tokens import LINE_END, NUMBER, SIGN, Tokens

_COPIES = 4
"""The most new values that a cell is offered."""
_LEAST_NAMED_SHARE = 0.25
_LEAST_NAMED_ROWS = 5
_MOST_TEACHING_ROWS = 1500
_MOST_NEGATIVES = 15_000
_HIDDEN_SHARE = 0.15
_COST = 2
_LONGEST = 10
_STARTS_TRIED = 4
_LEAST_START = -0.9
_LEAST_SCORE = -2.0


@dataclass(frozen=True, eq=False)
class Spans:
    name: ClassVar = "spans"
    reads_photos: ClassVar = False

    word_classes: WordClasses
    classifiers: dict[str, Classifiers]
    """Start, end and inside, for each field whose values often stand in the text."""
    longest: dict[str, int]
    """The most tokens of a span."""

    @classmethod
    def fit(cls, training: TrainingSet) -> Self | None:
        products = training.products
        tokens = products.tokens
        named = {field.name: own for field in training.schema.fields if (own := _own_names(products, field))}
        wanted = [field.name for field in training.fields if field.name in named]
        if not wanted:
            return None
        word_classes = WordClasses.fit(tokens, [_covered(tokens, own) for own in named.values()])
        classes = word_classes.of(tokens)
        classifiers = {name: _fit_classifiers(tokens, classes, named[name]) for name in wanted}
        longest = {name: min(int((named[name].stops - named[name].starts).max()) + 2, _LONGEST) for name in wanted}
        return cls(word_classes, classifiers, longest)

    def scores(self, products: Products, fields: Sequence[Field]) -> Iterator[Scores | None]:
        tokens = products.tokens
        places = np.flatnonzero(is_read(tokens))
        features = None
        for field in fields:
            if field.name not in self.classifiers:
                yield None
                continue
            if features is None:
                features = token_features(tokens, self.word_classes.of(tokens), places)
            margins = np.full((len(tokens), 3), -2, np.float32)
            margins[places] = self.classifiers[field.name].dense_margins(features).clip(-2, 2)
            yield _scores(products, field, _Margins(margins), self.longest[field.name])

    def explain(self, products: Products, field: Field, values: np.ndarray) -> Iterator[tuple[int, Evidence]]:
        """A copied value is its own evidence."""
        return iter(())


def _own_names(products: Products, field: Field) -> Mentions | None:
    """Where the products name their own values. None unless a fair share of them do."""
    labels = products.cells[field.name]
    mentions = products.mentions(field)
    own = mentions.take(
        is_right(mentions, labels) & mentions.stands_alone & is_read(products.tokens, mentions.stops - 1)
    )
    labelled = (has_label(labels) & products.has_text).sum()
    return own if len(np.unique(own.rows)) >= max(_LEAST_NAMED_ROWS, _LEAST_NAMED_SHARE * labelled) else None


def _covered(tokens: Tokens, mentions: Mentions) -> np.ndarray:
    """The places of the tokens that lie in some mention."""
    depth = np.bincount(mentions.starts, minlength=len(tokens)) - np.bincount(mentions.stops, minlength=len(tokens))
    return np.flatnonzero(np.cumsum(depth))


def _fit_classifiers(tokens: Tokens, classes: np.ndarray, own: Mentions) -> Classifiers:
    random = np.random.default_rng(0)
    teaches = np.zeros(tokens.row_count, bool)
    teaches[random.permutation(np.unique(own.rows))[:_MOST_TEACHING_ROWS]] = True
    own = own.take(teaches[own.rows])
    inside = _covered(tokens, own)
    # A value's neighbours and the titles teach most. Of the other tokens, a sample will do.
    pool = np.flatnonzero(teaches[tokens.rows])
    pool = pool[is_read(tokens, pool)]
    is_near = np.isin(pool, np.concatenate([inside - 1, inside, inside + 1])) | tokens.in_title[pool]
    places = pool[is_near | (random.random(len(pool)) < _MOST_NEGATIVES / len(pool))]
    problems = [(np.arange(len(places)), np.isin(places, marked)) for marked in (own.starts, own.stops - 1, inside)]
    # Some values are hidden, or a field of a few would be learnt by heart. A number's unit stays.
    disguised = own.take(random.random(tokens.row_count)[own.rows] < _HIDDEN_SHARE)
    has_number = tokens.count_between(NUMBER, disguised.starts, disguised.stops) > 0
    hidden = np.zeros(len(tokens), bool)
    hidden[_covered(tokens, disguised)] = True
    hidden &= tokens.classes == NUMBER
    hidden[_covered(tokens, disguised.take(~has_number))] = True
    return Classifiers.fit(token_features(tokens, classes, places, hidden), problems, _COST)


class _Margins:
    """Those of every token, and from them the scores of any stretch."""

    def __init__(self, margins: np.ndarray) -> None:
        self.start, self.end, self.inside = margins.T
        self._sums = np.append(0, np.cumsum(self.inside, dtype=np.float64))

    def mean_inside(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        return (self._sums[stops] - self._sums[starts]) / (stops - starts)

    def total(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        return self.start[starts] + self.end[stops - 1] + self.mean_inside(starts, stops)


def _likeliest_spans(tokens: Tokens, margins: _Margins, longest: int) -> tuple[np.ndarray, np.ndarray]:
    """The starts and stops of each row's best few stretches."""
    starts = np.flatnonzero(tokens.is_word & (margins.start > _LEAST_START))
    starts = starts[best_in_rows(tokens.rows[starts], margins.start[starts], _STARTS_TRIED)]
    stops = np.minimum(starts[:, None] + np.arange(1, longest + 1), len(tokens) - 1)
    in_line = np.logical_and.accumulate(tokens.classes[stops - 1] != LINE_END, axis=1)
    is_possible = in_line & tokens.is_word[stops - 1]
    starts, stops = starts[np.nonzero(is_possible)[0]], stops[is_possible]
    totals = margins.total(starts, stops)
    usable = np.flatnonzero(totals > _LEAST_SCORE)
    usable = usable[tokens.stand_alone(starts[usable], stops[usable])]
    best = usable[best_in_rows(tokens.rows[starts[usable]], totals[usable], _COPIES + 1)]
    return starts[best], stops[best]


def _new_values(
    tokens: Tokens, field: Field, mentions: Mentions, starts: np.ndarray, stops: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The copied texts [N, _COPIES], and [M, 3]: the start, stop and index of each."""
    follows_text = style_of(field.values).follows_text
    if not follows_text:
        is_new = ~np.isin(starts << 8 | stops - starts, mentions.starts << 8 | mentions.stops - mentions.starts)
        starts, stops = starts[is_new], stops[is_new]
    copied = np.full((tokens.row_count, _COPIES), "", object)
    taken: dict[int, list[str]] = {}
    found = []
    spans = tokens.rows[starts].tolist(), starts.tolist(), stops.tolist(), tokens.texts(starts, stops)
    for row, start, stop, text in zip(*spans, strict=True):
        text += ")" * (text.count("(") > text.count(")"))
        others = taken.setdefault(row, [])
        if text.lower() not in others and len(others) < _COPIES and not (follows_text and field.find(text) is not None):
            copied[row, len(others)] = text
            found.append((start, stop, len(field.values) + len(others)))
            others.append(text.lower())
    return copied, np.array(found, np.int64).reshape(-1, 3)


def _is_edge(tokens: Tokens, places: np.ndarray) -> Mask:
    return (tokens.classes[places] == SIGN) | (tokens.classes[places] == LINE_END)


def _scores(products: Products, field: Field, margins: _Margins, longest: int) -> Scores:
    tokens = products.tokens
    mentions = products.mentions(field)
    mentions = mentions.take(mentions.stands_alone)
    copied, new = _new_values(tokens, field, mentions, *_likeliest_spans(tokens, margins, longest))
    spans = np.vstack([np.column_stack([mentions.starts, mentions.stops, mentions.values]), new])
    totals = margins.total(spans[:, 0], spans[:, 1])
    order = np.argsort(-totals, kind="stable")
    (starts, stops, values), totals = spans[order].T, totals[order].astype(np.float32)
    rows = tokens.rows[starts]
    best = np.full(len(products), _LEAST_SCORE - 1, np.float32)
    np.maximum.at(best, rows, totals)
    features = {
        "found": np.ones(len(rows)),
        "start": margins.start[starts],
        "end": margins.end[stops - 1],
        "inside": margins.mean_inside(starts, stops),
        "inside before": margins.inside[starts - 1],
        "inside after": margins.inside[stops],
        "behind": (best[rows] - totals) / 2,
        "is best": totals >= best[rows],
        "length": np.log(stops - starts),
        "in title": tokens.in_title[starts],
        "has number": tokens.count_between(NUMBER, starts, stops) > 0,
        "signs": np.log1p(tokens.count_between(SIGN, starts, stops)),
        "edge before": _is_edge(tokens, starts - 1),
        "edge after": _is_edge(tokens, stops),
        "is hyphenated": tokens.is_hyphenated(starts, stops),
    }
    logits = np.zeros((len(products), len(field.values) + _COPIES), np.float32)
    np.maximum.at(logits, (rows, values), totals / 2 + 1)
    of_cells = {"best": best[:, None] / 2, "looked for": np.ones((len(products), 1))}
    return Scores(logits, of_cells, Findings(rows, values, features), copied)
