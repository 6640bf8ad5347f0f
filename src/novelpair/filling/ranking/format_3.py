"""Scores a model that was stored in format 3. Its weights belong to these tokens and sums, so none of this may change.

A value's logit is a weighted sum of the sources' scores, with weights for each pattern of evidence. Two logistic
regressions then judge the likeliest value: whether it is right, and whether the true value is one that the model lacks.
"""

import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
from scipy.sparse import csr_array

from novelpair.evidence.names import naming_words
from novelpair.evidence.photo_names import PhotoNames
from novelpair.evidence.photos import Photos
from novelpair.evidence.products import Products
from novelpair.evidence.source import Evidence
from novelpair.filling.ranking.field_result import FieldResult
from novelpair.labels.schema import Field, has_label
from novelpair.labels.vocabulary import BLANK, Mask
from novelpair.pairs.fields import best_sets, set_confidences
from novelpair.pairs.probabilities import log_softmax, sigmoid
from novelpair.text.words import stem

_PHOTO_SOURCES = "photo", "nearness", "name in photo"
_TEXT_SOURCES = "words", "named", "named first", "name's words"
_SOURCES = *_PHOTO_SOURCES, *_TEXT_SOURCES, "cells", "commonness", "untaught", "constant"
_WITH_PHOTO = 3
_LEADERS = 4
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0dff])+(?:['’]s\b)?")

Stems = list[list[str]]
"""Of each line of a text."""


def _stems(text: str) -> list[str]:
    return [stem(word.casefold()) for word in _WORD.findall(unicodedata.normalize("NFKC", text))]


@dataclass(frozen=True, eq=False)
class EarlierWords:
    terms: list[str]
    idf: np.ndarray
    weights: dict[str, np.ndarray]
    """[T + 1, V] for each field. The last row holds the intercepts."""

    @cached_property
    def _places(self) -> dict[str, int]:
        return {term: place for place, term in enumerate(self.terms)}

    def vectors(self, texts: Sequence[Stems]) -> csr_array:
        """The TF-IDF of words and pairs of words, with a last column of ones. Each line has unit length."""
        entries = [(row, len(self.terms), 1.0) for row in range(len(texts))]
        for row, lines in enumerate(texts):
            for stems in lines:
                terms = [*stems, *map(" ".join, pairwise(stems))]
                counts = Counter(self._places[term] for term in terms if term in self._places)
                values = (1 + np.log(list(counts.values()))) * self.idf[list(counts)]
                entries += zip([row] * len(counts), counts, (values / np.linalg.norm(values)).tolist(), strict=True)
        rows, columns, weights = zip(*entries, strict=True)
        return csr_array((weights, (rows, columns)), dtype=np.float32)

    def margins(self, vectors: csr_array, name: str) -> np.ndarray:
        used = np.unique(vectors.indices)
        return vectors[:, used] @ self.weights[name][used].astype(np.float32)


@functools.lru_cache(256)
def _name_tables(values: tuple[str, ...]) -> tuple[dict[str, list[int]], dict[str, list[int]], np.ndarray]:
    """The values by their stems run together, and by each stem, and each value's number of stems."""
    named: dict[str, list[int]] = {}
    having: dict[str, list[int]] = {}
    names = [_stems(value.rpartition(">")[2]) for value in values]
    for value, stems in enumerate(names):
        for start in accumulate("".join(stems)):
            named.setdefault(start, [])
        named.get("".join(stems), []).append(value)
        for word in set(stems):
            having.setdefault(word, []).append(value)
    return named, having, np.array([len(set(stems)) or 1 for stems in names], np.float32)


def _name_scores(field: Field, texts: Sequence[Stems]) -> dict[str, np.ndarray]:
    """The longest name wins, so "navy blue" is not Blue."""
    values_named, values_with, lengths = _name_tables(field.values)
    named, first, words = np.zeros((3, len(texts), len(field.values)), np.float32)
    for row, lines in enumerate(texts):
        stems = [word for line in lines for word in (*line, " ")]
        taken = 0
        for start in [place for place, word in enumerate(stems) if word in values_named]:
            longest = None
            stop = start + 1
            while start >= taken and (values := values_named.get("".join(stems[start:stop]))) is not None:
                longest = (stop, values) if values else longest
                stop += 1
            if longest:
                first[row, longest[1]] += taken == 0
                named[row, longest[1]] = 1
                taken = longest[0]
        for word in values_with.keys() & stems:
            words[row, values_with[word]] += 1
    return {"named": named, "named first": first, "name's words": np.maximum(words / lengths, named)}


@dataclass(frozen=True, eq=False)
class Combiner:
    """Of one field. The arrays have a row for each pattern: no text, silent text and naming text, then with a photo."""

    weights: np.ndarray
    right_weights: np.ndarray
    novelty_weights: np.ndarray
    measured: Mask
    ceilings: np.ndarray
    novel_share: float
    names_hold: bool = False
    """Whether a held-out text that named some values nearly always named the right one."""

    def result(self, field: Field, scores: Mapping[str, np.ndarray], has_photo: Mask, has_text: Mask) -> FieldResult:
        has_photo = has_photo & any(source in scores for source in _PHOTO_SOURCES)
        stack = np.zeros((len(has_text), len(field.values), len(_SOURCES)), np.float32)
        for source, values in scores.items():
            rows = has_photo if source in _PHOTO_SOURCES else has_text if source in _TEXT_SOURCES else slice(None)
            stack[rows, :, _SOURCES.index(source)] = np.broadcast_to(values, stack.shape[:2])[rows]
        of_text = has_text.astype(int) + stack[:, :, _SOURCES.index("named")].any(axis=1)
        patterns = _WITH_PHOTO * has_photo + of_text
        result = self._result(field, stack, patterns)
        # Where only text has been measured, a photo that agrees with it must not keep the cell from being filled.
        could_use_text = ~result.measured & self.measured[of_text]
        if could_use_text.any():
            agrees = (self._result(field, stack, of_text).labels == result.labels).reshape(len(stack), -1).all(axis=1)
            result = self._result(field, stack, np.where(could_use_text & agrees, of_text, patterns))
        return result

    def _result(self, field: Field, stack: np.ndarray, patterns: np.ndarray) -> FieldResult:
        logits = np.einsum("nvs,ns->nv", stack, self.weights[patterns])
        rows = np.arange(len(logits))
        best = logits.argmax(axis=1)
        if field.multi_valued:
            probabilities = sigmoid(logits)
            claimed = set_confidences(logits, best_sets(logits), 1)
            features = np.tile(np.array(_SOURCES) == "constant", (len(logits), 1))
        else:
            probabilities = np.exp(log_softmax(logits))
            leaders = np.partition(probabilities, -min(_LEADERS, logits.shape[1]), axis=1)[:, -_LEADERS:]
            claimed = probabilities[rows, best] / leaders.sum(axis=1)
            features = stack[rows, best]
        claimed = claimed.clip(1e-4, 1 - 1e-4)
        features = np.column_stack([features, np.log(claimed / (1 - claimed))])
        novel_odds = np.log(self.novel_share / (1 - self.novel_share))
        novelty = sigmoid((features * self.novelty_weights[patterns]).sum(axis=1) + novel_odds)
        right = sigmoid((features * self.right_weights[patterns]).sum(axis=1))
        confidences = np.minimum(right, self.ceilings[patterns]) * (1 - novelty)
        if field.multi_valued:
            return FieldResult.closed(probabilities, self.measured[patterns], confidences)

        named = stack[:, :, _SOURCES.index("named")]
        confidences[self.names_hold & (named.max(axis=1) > named[rows, best])] /= 2
        own = probabilities[rows, best]
        of_others = np.maximum(1 - novelty - confidences, 0) / np.maximum(1 - own, 1e-6)
        probabilities = probabilities * np.minimum(confidences / own, of_others)[:, None]
        probabilities[rows, best] = confidences
        return FieldResult.closed(probabilities, self.measured[patterns])


@dataclass(frozen=True, eq=False)
class Combiners:
    """All that format 3 has in place of the ranker and the sources of text."""

    fields: dict[str, Combiner]
    words: EarlierWords | None
    counts: dict[str, np.ndarray]
    """[V] for each field."""
    lifts: dict[str, dict[str, np.ndarray]]
    """For a field and another, [W, V]: log p(value | the other's value) − log p(value)."""

    def results(
        self, products: Products, fields: Sequence[Field], photos: Photos | None, names: PhotoNames | None
    ) -> dict[str, FieldResult]:
        texts = [list(map(_stems, text.splitlines())) for text in products.texts]
        vectors = self.words.vectors(texts) if self.words else None
        results = {}
        for field in fields:
            counts = self.counts[field.name]
            scores = _name_scores(field, texts) | {
                "cells": sum(self._lifts(products, field).values(), np.zeros(1)),
                "commonness": np.log((counts + 0.5) / (counts.max() + 0.5)),
                "untaught": counts == 0,
                "constant": np.ones(1),
            }
            if self.words and field.name in self.words.weights:
                scores["words"] = self.words.margins(vectors, field.name)
            if photos and (logits := photos.log_probabilities(products, field)) is not None:
                scores |= {"photo": np.maximum(logits, -14), "nearness": photos.nearness(products, field)}
            if names and len(products.owners):
                scores["name in photo"] = names.logits(products, field)
            results[field.name] = self.fields[field.name].result(field, scores, products.has_photo, products.has_text)
        return results

    def _lifts(self, products: Products, field: Field) -> dict[str, np.ndarray]:
        """[N, V] for each other field of which some cell is given."""
        lifts = {}
        for other, table in self.lifts.get(field.name, {}).items():
            given = products.cells[other]
            if has_label(given).any():
                lifts[other] = given @ table if given.ndim == 2 else table[given] * has_label(given)[:, None]
        return lifts

    def explain(self, products: Products, field: Field, values: np.ndarray) -> list[tuple[int, Evidence]]:
        found = list(naming_words(products, field, values))
        for other, lifts in self._lifts(products, field).items():
            is_telling = lifts[np.arange(len(values)), values] * (values != BLANK) > np.log(2)
            found += [(row, Evidence(cells=[other])) for row in np.flatnonzero(is_telling).tolist()]
        return found
