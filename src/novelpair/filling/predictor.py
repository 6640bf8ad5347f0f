"""From products to the probabilities of every field. Whatever uses a model goes through this."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from novelpair.errors import NovelpairError
from novelpair.evidence.photo_names import PhotoNames
from novelpair.evidence.photos import Photos, SeenPhotos
from novelpair.evidence.products import Products
from novelpair.evidence.source import Evidence, Scores
from novelpair.filling.combinations import Combinations
from novelpair.filling.drift import Drift
from novelpair.filling.fitted import FittedModel
from novelpair.filling.ranking.field_result import FieldResult
from novelpair.io.items import EmbeddedImage
from novelpair.labels.schema import Field, as_mask, encode_cells, has_label
from novelpair.labels.vocabulary import ATTRIBUTE, OBJECT, Codes, Mask, is_among
from novelpair.pairs.guessing import calibrated, guess
from novelpair.pairs.probabilities import Calibration, Candidates, Posterior, posterior
from novelpair.pairs.ranking import RULED_OUT
from novelpair.pairs.scoring import ImageCodes, Network, Scorer

ROWS_AT_ONCE = 1024
_MOST_PAIRS_TO_SCORE = 50_000


@dataclass(frozen=True)
class Predicted:
    products: Products
    fields: dict[str, FieldResult]
    """A given cell is repeated, with a probability of 1."""
    applicability: dict[str, np.ndarray]
    """[N] for each field that some products lack: the probability that this one has it."""
    unfamiliar: Mask
    """Whether a product's photos are unlike every training photo."""
    photos: SeenPhotos | None


class _IndependentLabels:
    """Scores a pair by the log-probabilities of its two labels."""

    name = "auto"
    feature_size = 0
    values_per_score = 2

    def encode_images(self, vectors: np.ndarray) -> ImageCodes:
        raise NotImplementedError("Its codes come from the fields' results.")

    def encode_pairs(self, pairs: Codes) -> Codes:
        return pairs

    def score(self, images: ImageCodes, pairs: Codes) -> np.ndarray:
        return images[ATTRIBUTE].take(pairs[:, ATTRIBUTE], axis=1) + images[OBJECT].take(pairs[:, OBJECT], axis=1)


class Predictor:
    """`network` runs the photos' head. `combinations` are those that the user allows or forbids."""

    def __init__(self, fitted: FittedModel, network: Network | None, combinations: Sequence[Combinations] = ()) -> None:
        self.fitted = fitted
        self.schema = fitted.schema
        self.combinations = tuple(combinations)
        self.sources = dict(fitted.sources)
        self.photos = None
        if fitted.photos:
            # A ranker must see the pairs that the user rules out too, or a short list would make its few values sure.
            is_huge = np.prod(self.schema.vocabulary.shape) > _MOST_PAIRS_TO_SCORE
            is_narrowed = combinations and fitted.scores_pairs_jointly and (fitted.is_head_alone or is_huge)
            self.photos = replace(fitted.photos, network=network, candidates=self.candidates if is_narrowed else None)
            self.sources[Photos.name] = self.photos

    @cached_property
    def candidates(self) -> Candidates:
        """Every attribute with every object, but for what the user has ruled out."""
        vocabulary = self.schema.vocabulary
        pairs = vocabulary.all_pairs()
        for listed in self.combinations:
            sides = {self.schema.attribute: ATTRIBUTE, self.schema.object: OBJECT}
            if set(listed.fields) <= set(sides):
                own = pairs[:, [sides[name] for name in listed.fields]]
                pairs = pairs[is_among(own[:, [0, -1]], listed.values[:, [0, -1]]) == listed.allowed]
        if not len(pairs):
            raise NovelpairError("The allowed and forbidden pairs leave no candidate. Allow at least one.")
        return Candidates.among(vocabulary, self.fitted.seen, pairs)

    def products(
        self, photos: Sequence[Sequence[EmbeddedImage]], texts: Sequence[str], cells: Sequence[Mapping[str, str]]
    ) -> Products:
        """One for each list of photos. An unreadable photo, and a value that the model lacks, say nothing."""
        found = [(row, image.vector) for row, own in enumerate(photos) for image in own if image.vector is not None]
        vectors = np.stack([vector for _, vector in found]) if found else np.empty((0, 0), np.float32)
        return self.products_of(vectors, np.array([row for row, _ in found], np.int64), texts, cells)

    def products_of(
        self, vectors: np.ndarray, owners: np.ndarray, texts: Sequence[str], cells: Sequence[Mapping[str, str]]
    ) -> Products:
        given = {
            field.name: encode_cells(field, [row.get(field.name, "") for row in cells], self.schema.separator)
            for field in self.schema.fields
        }
        return Products(texts if self.schema.text else [""] * len(texts), vectors, owners, given)

    def scores(self, products: Products, fields: Sequence[Field]) -> Iterator[tuple[Field, dict[str, Scores]]]:
        """What each source makes of each field, one field at a time."""
        by_source = {name: source.scores(products, fields) for name, source in self.sources.items()}
        for field in fields:
            yield field, {name: scores for name, own in by_source.items() if (scores := next(own))}

    def predict(self, products: Products, drift: Drift | None = None, only: str | None = None) -> Predicted:
        """With `only`, the fields that have no bearing on that one may be left out."""
        fitted = self.fitted
        fields = self._needed_for(only) if only and fitted.ranker else self.schema.fields
        seen = self.photos.look(products) if self.photos and len(products.owners) else None
        if fitted.ranker:
            of_photos = {name for name, source in self.sources.items() if source.reads_photos}
            results = {
                field.name: fitted.ranker.result(field, scores, of_photos, products)
                for field, scores in self.scores(products, fields)
            }
        elif fitted.combiners:
            results = fitted.combiners.results(products, fields, self.photos, self.sources.get(PhotoNames.name))
        else:
            assert seen and fitted.head
            results = {}
            for field in fields:
                probabilities, set_confidences = calibrated(fitted.head, field, seen.guessed)
                measured = np.full(len(products), len(field.values) > 1)
                results[field.name] = FieldResult.closed(probabilities, measured, set_confidences)
        results = {field.name: _with_given(field, results[field.name], products.cells[field.name]) for field in fields}
        if drift:
            results = drift.lowered(results)

        applicability = {}
        if fitted.applicability:
            types = {name: result.probabilities for name, result in results.items()}
            applicability = fitted.applicability.probabilities(products, types)
        unfamiliar = np.zeros(len(products), bool)
        if seen:
            unfamiliar[products.has_photo] = seen.unfamiliar
        return Predicted(products, results, applicability, unfamiliar, seen)

    def _needed_for(self, name: str) -> tuple[Field, ...]:
        """The field, the trees that it is linked to, and the types that say where a field applies."""
        presences = self.fitted.applicability.fields.values() if self.fitted.applicability else ()
        needed = {name, self.schema.fields[0].name, *(presence.type_field for presence in presences)}
        for tree in reversed(self.fitted.trees):  # An earlier tree's choice binds a later one.
            if needed.intersection(tree.fields):
                needed.update(tree.fields)
        return tuple(field for field in self.schema.fields if field.name in needed)

    def pair_scores(self, predicted: Predicted) -> tuple[Scorer, Calibration]:
        if self.fitted.scores_pairs_jointly and self.photos and predicted.photos:
            return predicted.photos.scorer, self.photos.head.calibration
        codes = []
        for name in self.schema.attribute, self.schema.object:
            probabilities = predicted.fields[name].probabilities if name else np.ones((len(predicted.products), 1))
            logs = np.log(np.maximum(probabilities, 1e-30), dtype=np.float32)
            codes.append(np.where(probabilities > 0, logs, np.float32(RULED_OUT)))
        return Scorer(_IndependentLabels(), tuple(codes)), Calibration()

    def best_pairs(self, predicted: Predicted, top_k: int = 1) -> Posterior:
        """Its columns are places among `candidates`."""
        seen = predicted.photos
        if self.fitted.scores_pairs_jointly and self.photos and seen:
            if top_k == 1 and (self.photos.candidates or not self.combinations):
                return seen.guessed.posterior
            return guess(self.photos.head, seen.scorer, seen.known, self.candidates, top_k).posterior
        scorer, calibration = self.pair_scores(predicted)
        result = posterior(scorer, calibration, self.candidates, top_k)
        # The softmax has spread the chance that a field's value is none of the model's.
        return replace(result, confidences=result.confidences * np.exp(np.minimum(result.normalizers, 0))[:, None])

    def evidence(self, products: Products, field: Field, values: np.ndarray) -> list[Evidence]:
        """What in each product speaks for one value of the field."""
        found = [Evidence() for _ in values]
        earlier = [self.fitted.combiners] if self.fitted.combiners else []
        for source in *self.sources.values(), *earlier:
            for row, evidence in source.explain(products, field, values):
                found[row] += evidence
        return found


def _with_given(field: Field, result: FieldResult, given: np.ndarray) -> FieldResult:
    rows = has_label(given)
    if not rows.any():
        return result
    return FieldResult(
        probabilities=np.where(rows[:, None], as_mask(given, len(field.values)), result.probabilities),
        measured=result.measured | rows,
        copied=np.where(rows, "", result.copied),
        copied_probabilities=np.where(rows, 0, result.copied_probabilities),
        set_confidences=None if result.set_confidences is None else np.where(rows, 1, result.set_confidences),
    )
