"""From rows to the probabilities of every field. Whatever uses a model goes through this."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from novelpair.errors import NovelpairError
from novelpair.evidence.names import Names
from novelpair.evidence.photos import Photo, SeenPhotos
from novelpair.filling.batch import FieldResult, RowBatch, Scores
from novelpair.filling.fitted import FittedModel
from novelpair.filling.rules import Combinations
from novelpair.filling.tagging.predictions import Evidence
from novelpair.labels.schema import Field, Labels, as_mask, encode_cells, has_label
from novelpair.labels.vocabulary import ATTRIBUTE, OBJECT, Codes, Mask, is_among
from novelpair.pairs.probabilities import Calibration, Candidates, Posterior, posterior
from novelpair.pairs.ranking import RULED_OUT
from novelpair.pairs.scoring import ImageCodes, Network, Scorer

ROWS_AT_ONCE = 512
_FURTHER_ERRORS_IN_A_NEW_KIND = 2
_TELLING_LIFT = np.log(2)


@dataclass(frozen=True)
class Predicted:
    batch: RowBatch
    fields: dict[str, FieldResult]
    """A given cell is repeated, with a confidence of 1."""
    unfamiliar: Mask
    """Whether a row's photos are unlike every training photo."""
    scores: Scores
    photos: SeenPhotos | None


class _Product:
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
    """`network` runs the photo's head. `given` are the combinations that the user allows or forbids.

    `novel_share` is for a table with many new kinds of product: the share of its rows whose first field has a value
    that the model lacks.
    """

    def __init__(
        self, parts: FittedModel, network: Network | None, given: Sequence[Combinations] = (), novel_share: float = 0
    ) -> None:
        self.parts = parts
        self.network = network
        self._novel_share = novel_share
        self.schema = parts.schema
        self.rules = parts.rules.under(given)
        head = parts.inputs.photo
        self.photo = Photo(head, network, parts.schema) if head and network else None
        self._names = {field.name: Names(field) for field in parts.schema.fields} if parts.schema.text else {}

    @cached_property
    def candidates(self) -> Candidates:
        """Every attribute with every object, but for what the user has ruled out."""
        vocabulary = self.schema.vocabulary
        pairs = vocabulary.all_pairs()
        for listed in self.rules.given:
            sides = {self.schema.attribute: ATTRIBUTE, self.schema.object: OBJECT}
            if set(listed.fields) <= set(sides):
                own = pairs[:, [sides[name] for name in listed.fields]]
                pairs = pairs[is_among(own[:, [0, -1]], listed.values[:, [0, -1]]) == listed.allowed]
        if not len(pairs):
            raise NovelpairError("The allowed and forbidden pairs leave no candidate. Allow at least one.")
        return Candidates.among(vocabulary, self.parts.seen, pairs)

    @cached_property
    def _head_candidates(self) -> Candidates:
        assert self.photo
        return self.candidates if self.parts.scores_pairs_jointly else self.photo.head.candidates()

    def encode(self, cells: Sequence[Mapping[str, str]]) -> Labels:
        """Rows' given cells as labels. A value that the model lacks is no evidence."""
        known = {}
        for field in self.schema.fields:
            known[field.name] = encode_cells(field, [row.get(field.name, "") for row in cells], self.schema.separator)
        return known

    def read(self, batch: RowBatch, top_k: int = 1) -> tuple[Scores, SeenPhotos | None]:
        """What each input makes of the rows."""
        inputs = self.parts.inputs
        seen = None
        found = []
        if self.photo and len(batch.owners):
            seen = self.photo.look(batch, self._head_candidates, top_k)
            found.append(self.photo.scores(batch, seen))
        if inputs.name_vectors and len(batch.owners):
            found.append(inputs.name_vectors.scores(batch))
        found += [reader.scores(batch) for reader in (inputs.words, inputs.cells, *self._names.values()) if reader]
        scores: Scores = defaultdict(dict)
        for by_field in found:
            for name, by_source in by_field.items():
                scores[name] |= by_source
        return scores, seen

    def predict(self, batch: RowBatch, top_k: int = 1) -> Predicted:
        if not batch.known:
            batch = replace(batch, known=self.encode([{}] * len(batch)))
        scores, seen = self.read(batch, top_k)
        has_text = batch.has_text & bool(self.schema.text)
        results = self.photo.results(seen) if self.photo and seen and not self.parts.combiners else {}
        for field in self.schema.fields:
            name = field.name
            if name in self.parts.combiners:
                combiner = self.parts.combiners[name]
                if self._novel_share and not results:
                    combiner = replace(combiner, novel_share=self._novel_share)
                results[name] = combiner.result(field, scores[name], batch.has_photo, has_text)
                if self._novel_share and len(results) > 1:
                    results[name] = _doubted(results[name], results[self.schema.fields[0].name].novelty)
            if not field.multi_valued:
                results[name] = self.rules.conditioned(name, results[name], batch.known)
            results[name] = _with_given(field, results[name], batch.known[name])
        unfamiliar = np.zeros(len(batch), bool)
        if seen:
            unfamiliar[batch.has_photo] = seen.unfamiliar
        return Predicted(batch, results, unfamiliar, scores, seen)

    def pair_scores(self, predicted: Predicted) -> tuple[Scorer, Calibration]:
        if self.parts.scores_pairs_jointly and self.photo and predicted.photos:
            return predicted.photos.scorer, self.photo.head.calibration
        codes = []
        for name in self.schema.attribute, self.schema.object:
            probabilities = predicted.fields[name].probabilities if name else np.ones((len(predicted.batch), 1))
            logs = np.log(np.maximum(probabilities, 1e-30), dtype=np.float32)
            codes.append(np.where(probabilities > 0, logs, np.float32(RULED_OUT)))
        return Scorer(_Product(), tuple(codes)), Calibration()

    def best_pairs(self, predicted: Predicted, top_k: int = 1) -> Posterior:
        """Its columns are places among `candidates`. `top_k` must be that of `predict`."""
        if self.parts.scores_pairs_jointly and predicted.photos:
            return predicted.photos.guessed.posterior
        scorer, calibration = self.pair_scores(predicted)
        result = posterior(scorer, calibration, self.candidates, top_k)
        # The softmax has spread the chance that a field's value is none of the model's.
        return replace(result, confidences=result.confidences * np.exp(np.minimum(result.normalizers, 0))[:, None])

    def telling_words(self, text: str, name: str, value: int) -> list[str]:
        classifier = self.parts.inputs.words
        words = self._names[name].naming_words(text, value) if self._names else []
        return list(dict.fromkeys(words + (classifier.telling_words(text, name, value) if classifier else [])))

    def evidence(self, predicted: Predicted, row: int, name: str, value: int) -> Evidence:
        """What in a row speaks for a value."""
        inputs = self.parts.inputs
        batch = predicted.batch
        by_photo = predicted.scores[name].get("photo", predicted.scores[name].get("name in photo"))
        is_in_photo = by_photo is not None and batch.has_photo[row] and by_photo[row].argmax() == value
        own = replace(batch, known={other: labels[[row]] for other, labels in batch.known.items()})
        lifts = inputs.cells.lifts_of(own, name) if inputs.cells else {}
        cells = [other for other, lift in lifts.items() if lift[0, value] > _TELLING_LIFT]
        return Evidence(self.telling_words(batch.texts[row], name, value), bool(is_in_photo), cells)


def _doubted(result: FieldResult, novelty: np.ndarray) -> FieldResult:
    """Every field of a new kind of product is wrong more often than the held-out rows were."""
    kept = 1 / (1 + _FURTHER_ERRORS_IN_A_NEW_KIND * novelty * (1 - result.confidences))
    return replace(result, probabilities=result.probabilities * kept[:, None], confidences=result.confidences * kept)


def _with_given(field: Field, result: FieldResult, given: np.ndarray) -> FieldResult:
    rows = has_label(given)
    return FieldResult(
        probabilities=np.where(rows[:, None], as_mask(given, len(field.values)), result.probabilities),
        labels=np.where(rows[:, None] if field.multi_valued else rows, given, result.labels),
        confidences=np.where(rows, 1, result.confidences),
        measured=result.measured | rows,
        novelty=np.where(rows, 0, result.novelty),
    )
