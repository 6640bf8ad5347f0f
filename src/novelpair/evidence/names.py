"""A value's own name in the text, and how often such a mention was right in the labelled rows."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import ClassVar, Self

import numpy as np
from scipy.sparse import csr_array

from novelpair.evidence.products import Products
from novelpair.evidence.source import Evidence, Findings, Scores, TrainingSet, log_odds
from novelpair.labels.schema import Field, has_label, value_counts
from novelpair.labels.vocabulary import Mask
from novelpair.text.hashes import places_in, tagged
from novelpair.text.mentions import Mentions, has_paths
from novelpair.text.spelling import style_of
from novelpair.text.terms import count_words
from novelpair.text.tokens import LINE_END, Tokens, name_key

_USUAL_WEIGHT = 4
_NEAR = 2
"""Two names with at most this many tokens between them are probably a list."""


@dataclass(frozen=True, eq=False)
class TrackRecord:
    """For each of some keys, how many mentions had it, and how many of those were right."""

    keys: np.ndarray
    trials: np.ndarray
    hits: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray, is_right: Mask) -> "TrackRecord":
        distinct, places = np.unique(keys, return_inverse=True)
        return cls(distinct, np.bincount(places).astype(np.float32), np.bincount(places, is_right).astype(np.float32))

    def features(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log-odds that a mention with each key is right, and how well that is known."""
        places = places_in(self.keys, keys)
        trials, hits = np.append(self.trials, 0)[places], np.append(self.hits, 0)[places]
        usual = (self.hits.sum() + 1) / (self.trials.sum() + 1.5)
        return log_odds(hits, trials, usual) / 2, np.log1p(trials) / 2


@dataclass(frozen=True, eq=False)
class FieldNames:
    records: dict[str, TrackRecord]
    """By the aspects of `_aspects`."""
    named_shares: np.ndarray
    """[V]: of a value's rows, the share whose text names it."""
    named_share: float
    """The same for the whole field."""


def is_right(mentions: Mentions, labels: np.ndarray) -> Mask:
    if labels.ndim == 2:
        return labels[mentions.rows, mentions.values]
    return labels[mentions.rows] == mentions.values


def _aspects(tokens: Tokens, mentions: Mentions) -> dict[str, np.ndarray]:
    before = tokens.each("plain", mentions.starts - 1)
    after = tokens.each("plain", mentions.stops)
    values = mentions.values.astype(np.uint64)
    return {
        "value": 2 * values + tokens.in_title[mentions.starts],
        "before": before,
        "after": after,
        "two before": tagged(tokens.each("plain", mentions.starts - 2), "and") + before,
        "value and after": tagged(after, "and") + values,
    }


@dataclass(frozen=True, eq=False)
class Names:
    name: ClassVar = "names"
    reads_photos: ClassVar = False

    fields: dict[str, FieldNames]

    @classmethod
    def fit(cls, training: TrainingSet) -> Self | None:
        products = training.products
        if not training.schema.text:
            return None
        fitted = {}
        for field in training.fields:
            labels = products.cells[field.name]
            mentions = products.mentions(field)
            mentions = mentions.take(mentions.is_clear & has_label(labels)[mentions.rows])
            right = is_right(mentions, labels)
            records = {name: TrackRecord.of(keys, right) for name, keys in _aspects(products.tokens, mentions).items()}
            named_cells = np.unique(mentions.rows[right].astype(np.int64) * len(field.values) + mentions.values[right])
            named = np.bincount(named_cells % max(len(field.values), 1), minlength=len(field.values))
            counts = value_counts(labels[products.has_text], len(field.values))
            share = float(named.sum() / max(counts.sum(), 1))
            fitted[field.name] = FieldNames(records, ((named + share) / (counts + 1)).astype(np.float32), share)
        return cls(fitted)

    def scores(self, products: Products, fields: Sequence[Field]) -> Iterator[Scores | None]:
        for field in fields:
            yield _scores(self.fields[field.name], products, field)

    def explain(self, products: Products, field: Field, values: np.ndarray) -> Iterator[tuple[int, Evidence]]:
        return naming_words(products, field, values)


def naming_words(products: Products, field: Field, values: np.ndarray) -> Iterator[tuple[int, Evidence]]:
    mentions = products.mentions(field)
    own = mentions.take(mentions.is_clear & (mentions.values == values[mentions.rows]))
    for first in np.unique(own.rows, return_index=True)[1].tolist():
        words = map(products.tokens.text, range(own.starts[first], own.stops[first]), count(own.starts[first] + 1))
        yield int(own.rows[first]), Evidence([word for word in words if name_key(word)])


def _scores(fitted: FieldNames, products: Products, field: Field) -> Scores:
    tokens = products.tokens
    mentions = products.mentions(field)
    present, shares = _present_words(products, field)
    word_shares = (present @ shares).toarray()  # [N, V]: the share of a value's words that stand in the text.
    # Every step of a path counts, so "Men's Dress Socks" does not name Women > Dresses.
    is_clear = mentions.is_clear
    logits = word_shares.copy()
    if has_paths(field.values):
        is_clear &= word_shares[mentions.rows, mentions.values] > 0.99
        word_shares = word_shares - _is_contradicted(present, shares, word_shares)
    features = {}
    for aspect, keys in _aspects(tokens, mentions).items():
        odds, trials = fitted.records[aspect].features(keys)
        features[f"{aspect} odds"] = odds * is_clear
        features[f"{aspect} trials"] = trials * is_clear

    # A word that usually stands beside a value now stands one further off, so the name may have grown.
    for side, places in ("before", mentions.starts - 2), ("after", np.minimum(mentions.stops + 1, len(tokens) - 1)):
        is_usual = fitted.records[side].features(tokens.each("plain", places))[1] > 0
        is_line_end = tokens.classes[places + (1 if side == "before" else -1)] == LINE_END
        is_unusual = features[f"{side} trials"] == 0
        features[f"a further word {side}"] = is_clear & is_usual & is_unusual & ~is_line_end
    features["unusual on both sides"] = is_clear & (features["before trials"] + features["after trials"] == 0)

    clear = mentions.take(is_clear)
    times = np.zeros((len(products), len(field.values)), np.float32)
    np.add.at(times, (clear.rows, clear.values), np.float32(1))
    is_first = np.zeros(len(is_clear), bool)
    is_first[is_clear] = clear.starts == clear.starts[np.searchsorted(clear.rows, clear.rows)]
    is_listed = np.zeros(len(is_clear), bool)
    is_listed[is_clear] = _is_beside_another(clear)
    features |= {
        "named": is_clear,
        "in title": is_clear & tokens.in_title[mentions.starts],
        "first": is_first,
        "in a list": is_listed,
        "exact": is_clear & mentions.is_exact,
        "spelt otherwise": _is_spelt_otherwise(tokens, mentions, field),
        "in a longer name": mentions.is_nested,
        "in doubt": ~is_clear & ~mentions.is_nested,
        "times": np.log1p(times[mentions.rows, mentions.values]),
        "length": np.log(mentions.stops - mentions.starts),
        "position": np.log1p(mentions.starts - tokens.starts[mentions.rows]) / 2,
    }

    strength = np.tanh(features["value odds"]) + np.tanh(features["before odds"] + features["after odds"])
    weights = is_clear * _USUAL_WEIGHT * (0.6 + 0.2 * strength) + 0.5 * is_first + 0.5 * features["in title"]
    best_first = np.argsort(-weights, kind="stable")
    np.maximum.at(logits, (mentions.rows, mentions.values), (1 + weights).astype(np.float32) * is_clear)
    findings = Findings(
        mentions.rows[best_first],
        mentions.values[best_first],
        {name: own[best_first] for name, own in features.items()},
    )
    of_cells = {
        "words": word_shares,
        "values named": np.log1p((times > 0).sum(axis=1, keepdims=True)),
        "usually named": fitted.named_shares,
        "field usually named": np.full((len(products), 1), fitted.named_share),
    }
    return Scores(logits, of_cells, findings)


def _is_spelt_otherwise(tokens: Tokens, mentions: Mentions, field: Field) -> Mask:
    """In its signs or spaces. That matters only in a column whose values are spelt as their texts spell them."""
    if not style_of(field.values).follows_text:
        return np.zeros(len(mentions.rows), bool)
    spans = zip(tokens.texts(mentions.starts, mentions.stops), mentions.values.tolist(), strict=True)
    return np.array([text.lower() != field.values[value].lower() for text, value in spans], bool)


def _is_beside_another(mentions: Mentions) -> Mask:
    gaps = mentions.starts[1:] - mentions.stops[:-1]
    is_close = (gaps >= 0) & (gaps <= _NEAR) & (np.diff(mentions.rows) == 0) & (np.diff(mentions.values) != 0)
    return (np.append(is_close, False) | np.append(False, is_close))[: len(mentions.rows)]


@functools.lru_cache(256)
def _words_of(values: tuple[str, ...]) -> tuple[np.ndarray, csr_array]:
    """The hashes [W] of the values' words, and [W, V]: what share of each value a word is."""
    counts = count_words(Tokens([" ".join(value.split()) for value in values]))
    has_word = (counts.matrix > 0).astype(np.float32)
    return counts.terms, (has_word / np.maximum(has_word.sum(axis=1), 1)[:, None]).T.tocsr().astype(np.float32)


def _present_words(products: Products, field: Field) -> tuple[csr_array, csr_array]:
    """[N, W]: which of the values' words stand anywhere in each text. And those words' rows of `_words_of`."""
    words, shares = _words_of(field.values)
    counts = products.words
    places = places_in(counts.terms, words)
    return (counts.matrix[:, places[places >= 0]] > 0).astype(np.float32), shares[places >= 0]


def _is_contradicted(present: csr_array, shares: csr_array, word_shares: np.ndarray) -> Mask:
    """[N, V]: whether the text lacks a word of the path, and has a word that only other paths have."""
    own_words = (present @ (shares > 0).astype(np.float32)).toarray()
    return (word_shares < 0.99) & (own_words < present.sum(axis=1)[:, None])
