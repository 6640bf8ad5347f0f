"""Numbers in the text, converted to the column's unit: 1.5 kg to 1500, or 500GB to 500 Gigabytes.

The labelled rows show, for the word that follows a number, which factor and which form turn it into their value.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from novelpair.evidence.linear import best_in_rows
from novelpair.evidence.names import TrackRecord
from novelpair.evidence.products import Products
from novelpair.evidence.source import Evidence, Findings, Scores, TrainingSet
from novelpair.labels.schema import Field, has_label
from novelpair.text.hashes import places_in, tagged
from novelpair.text.spelling import form_of, style_of, with_numbers
from novelpair.text.tokens import NUMBER, Tokens, spellings_in, token_of

# Metric prefixes and bytes, then inches, feet, ounces, pounds and fluid ounces to their metric units, and back.
_UPWARD = [10, 100, 1000, 1024, 2.54, 25.4, 30.48, 0.3048, 28.3495, 453.592, 0.453592, 29.5735]
_FACTORS = np.array([1, *_UPWARD, *(1 / factor for factor in _UPWARD)])
_LEAST_NUMERIC_SHARE = 0.8
_LEAST_ROWS = 4
_LEAST_CONVERTED_SHARE = 0.1
_COPIES = 3


@dataclass(frozen=True)
class Conversion:
    factor: float
    form: tuple[str, ...]
    """The tokens of the value, with 0 for the number."""


@dataclass(frozen=True, eq=False)
class FieldQuantities:
    units: np.ndarray
    """The hashes of the tokens that follow a number, sorted."""
    conversions: list[Conversion]
    """One for each."""
    decimals: int
    pads_decimals: bool
    records: dict[str, TrackRecord]
    """By the aspects of `_aspects`."""

    def spell(self, number: float, conversion: Conversion, has_decimal_comma: bool) -> str:
        text = f"{number * conversion.factor:.{self.decimals}f}"
        text = text if self.pads_decimals or "." not in text else text.rstrip("0").rstrip(".")
        return with_numbers(conversion.form, [text.replace(".", ",") if has_decimal_comma else text])


def _number(spelling: str) -> float:
    try:
        return float(token_of(spelling).key.removesuffix("#"))
    except ValueError:  # Such as 10/100.
        return np.nan


def _numbers_in(products: Products) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The places of the numbers, their sizes, and the hashes of the tokens that follow."""

    def find() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        tokens = products.tokens
        sizes = np.full(len(tokens.spellings), np.nan)
        for index in np.flatnonzero(tokens.facts["token_class"] == NUMBER).tolist():
            sizes[index] = _number(tokens.spellings[index])
        places = np.flatnonzero((sizes > 0)[tokens.ids] & (sizes < 1e9)[tokens.ids])
        is_hyphen = tokens.is_among({"-"})[places + 1]
        return places, sizes[tokens.ids[places]], tokens.each("plain", places + 1 + is_hyphen)

    return products.remembered(Quantities.name, find)


def _aspects(tokens: Tokens, places: np.ndarray) -> dict[str, np.ndarray]:
    def around(*steps: int) -> np.ndarray:
        first, second = (np.minimum(places + step, len(tokens) - 1) for step in steps)
        return tagged(tokens.each("shape" if steps[0] == -2 else "plain", first), "and") + tokens.each("plain", second)

    return {"unit": around(1, 1), "after": around(1, 2), "before": around(-2, -1), "between": around(-1, 1)}


@dataclass(frozen=True, eq=False)
class Quantities:
    name: ClassVar = "quantities"
    reads_photos: ClassVar = False

    fields: dict[str, FieldQuantities]
    """Those whose values are numbers that the text often gives in another form."""

    @classmethod
    def fit(cls, training: TrainingSet) -> Self | None:
        single = (field for field in training.fields if not field.multi_valued)
        fitted = {field.name: own for field in single if (own := _fit_field(training.products, field))}
        return cls(fitted) if fitted else None

    def scores(self, products: Products, fields: Sequence[Field]) -> Iterator[Scores | None]:
        for field in fields:
            yield _scores(self.fields[field.name], products, field) if field.name in self.fields else None

    def explain(self, products: Products, field: Field, values: np.ndarray) -> Iterator[tuple[int, Evidence]]:
        if field.name in self.fields:
            tokens = products.tokens
            for place, text, _ in zip(*_converted(self.fields[field.name], products, field), strict=True):
                if field.find(text) == values[tokens.rows[place]]:
                    yield int(tokens.rows[place]), Evidence(tokens.text(place, place + 2).split())


def _fit_field(products: Products, field: Field) -> FieldQuantities | None:
    spelt = list(map(spellings_in, field.values))
    numbers = [[word for word in words if token_of(word).token_class == NUMBER] for words in spelt]
    sizes = np.array([_number(own[0]) if len(own) == 1 else np.nan for own in numbers] + [np.nan])
    labels = products.cells[field.name]
    labelled = has_label(labels).sum()
    if np.isfinite(sizes[labels]).sum() < max(_LEAST_NUMERIC_SHARE * labelled, _LEAST_ROWS):
        return None
    decimals = [len(own[0].replace(",", ".").partition(".")[2]) for own in numbers if len(own) == 1]
    precision = int(np.quantile(decimals, 0.95, method="lower"))

    places, found, units = _numbers_in(products)
    is_labelled = np.isfinite(sizes[labels])[products.tokens.rows[places]]
    places, found, units = places[is_labelled], found[is_labelled], units[is_labelled]
    rows = products.tokens.rows[places]
    fits = np.abs(found[:, None] * _FACTORS - sizes[labels[rows], None]) <= 0.501 * 10.0**-precision
    fits &= np.abs(found[:, None] * _FACTORS / sizes[labels[rows], None].clip(1e-9) - 1) < 0.05
    forms = list(map(form_of, spelt))
    rows_by_conversion = defaultdict(set)
    for entry, factor in zip(*np.nonzero(fits), strict=True):
        rows_by_conversion[int(units[entry]), Conversion(float(_FACTORS[factor]), forms[labels[rows[entry]]])].add(
            rows[entry]
        )
    counts = Counter({key: len(own) for key, own in rows_by_conversion.items() if len(own) >= _LEAST_ROWS})
    conversions = dict(sorted(dict(key for key, _ in reversed(counts.most_common())).items()))

    # Where the values stand in the text as they are, their names and the spans have found them already.
    mentions = products.mentions(field)
    named = mentions.rows[(labels[mentions.rows] == mentions.values) & mentions.stands_alone]
    converted = {row for key in conversions.items() for row in rows_by_conversion[key]}
    if len(converted - set(named.tolist())) < max(_LEAST_CONVERTED_SHARE * labelled, _LEAST_ROWS):
        return None
    known = np.array(list(conversions), np.uint64)
    which = places_in(known, units)
    factors = np.array([list(_FACTORS).index(own.factor) for own in conversions.values()])
    is_right = fits[np.arange(len(which)), factors[which]][which >= 0]
    records = {
        name: TrackRecord.of(keys, is_right) for name, keys in _aspects(products.tokens, places[which >= 0]).items()
    }
    return FieldQuantities(known, list(conversions.values()), precision, min(decimals) == precision, records)


def _converted(fitted: FieldQuantities, products: Products, field: Field) -> tuple[np.ndarray, list[str], np.ndarray]:
    """The places of each row's likeliest numbers, the values that they come to, and their scores."""
    places, sizes, units = _numbers_in(products)
    which = places_in(fitted.units, units)
    places, sizes, which = places[which >= 0], sizes[which >= 0], which[which >= 0]
    aspects = _aspects(products.tokens, places)
    totals = np.sum([fitted.records[name].features(keys)[0] for name, keys in aspects.items()], axis=0)
    best = best_in_rows(products.tokens.rows[places], totals, 2 * _COPIES)
    has_comma = style_of(field.values).has_decimal_comma
    texts = [
        fitted.spell(size, fitted.conversions[own], has_comma)
        for size, own in zip(sizes[best], which[best], strict=True)
    ]
    return places[best], texts, totals[best]


def _scores(fitted: FieldQuantities, products: Products, field: Field) -> Scores:
    tokens = products.tokens
    places, texts, totals = _converted(fitted, products, field)
    rows = tokens.rows[places]
    copied = np.full((len(products), _COPIES), "", object)
    values = np.full(len(places), -1)
    for entry, (row, text) in enumerate(zip(rows.tolist(), texts, strict=True)):
        own = copied[row].tolist()
        if (index := field.find(text)) is not None:
            values[entry] = index
        elif text in own or "" in own:
            slot = own.index(text if text in own else "")
            copied[row, slot] = text
            values[entry] = len(field.values) + slot
    places, rows, totals, values = (array[values >= 0] for array in (places, rows, totals, values))

    features = {name: fitted.records[name].features(keys)[0] for name, keys in _aspects(tokens, places).items()}
    logits, times = np.zeros((2, len(products), len(field.values) + _COPIES), np.float32)
    np.maximum.at(logits, (rows, values), (3 + np.tanh(totals / 4) * 2).astype(np.float32))
    np.add.at(times, (rows, values), 1)
    features |= {
        "found": np.ones(len(rows)),
        "times": np.log(times[rows, values]),
        "in title": tokens.in_title[places],
        "earlier": np.log1p(_ranks(rows, places)),
    }
    return Scores(logits, {}, Findings(rows, values, features), copied)


def _ranks(rows: np.ndarray, places: np.ndarray) -> np.ndarray:
    """How many of its row's places come before each."""
    return np.argsort(np.argsort(places)) - np.searchsorted(np.sort(rows), rows)
