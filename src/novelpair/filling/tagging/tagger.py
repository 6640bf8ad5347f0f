"""Embedded photos and texts to predictions, given how sure the user needs to be."""

from collections.abc import Mapping, Sequence

import numpy as np

from novelpair.errors import NovelpairError
from novelpair.filling.batch import RowBatch
from novelpair.filling.deciding import Decision, MinPrecision, bars_by_field, decide
from novelpair.filling.predictor import Predicted, Predictor
from novelpair.filling.tagging.predictions import FieldGuess, Prediction, Tag
from novelpair.io.items import EmbeddedImage, Skipped
from novelpair.labels.schema import Field, as_mask, value_index
from novelpair.labels.vocabulary import OBJECT
from novelpair.pairs.probabilities import Posterior
from novelpair.pairs.ranking import check_top_k


def batch_of(
    predictor: Predictor,
    photos: Sequence[Sequence[EmbeddedImage]],
    texts: Sequence[str],
    cells: Sequence[Mapping[str, str]],
) -> RowBatch:
    """A row for each list of photos. Those that could not be read are left out."""
    found = [(row, image.vector) for row, own in enumerate(photos) for image in own if image.vector is not None]
    vectors = np.stack([vector for _, vector in found]) if found else np.empty((0, 0), np.float32)
    return RowBatch(texts, vectors, np.array([row for row, _ in found], np.int64), predictor.encode(cells))


class Tagger:
    def __init__(self, predictor: Predictor, top_k: int = 1, min_precision: MinPrecision | None = None) -> None:
        check_top_k(top_k)
        self._predictor = predictor
        self._schema = predictor.schema
        self._top_k = top_k
        self._bars = bars_by_field(min_precision, self._schema.fields)
        self._abstains = min_precision is not None
        self._possible_objects = set(np.unique(predictor.candidates.pairs[:, OBJECT]).tolist())

    def tag(self, images: Sequence[EmbeddedImage]) -> list[Prediction | Skipped]:
        """One result for each image, in order."""
        faults = [self._fault(image) for image in images]
        usable = [image for image, fault in zip(images, faults, strict=True) if not fault]
        predictions = iter(self._predictions(usable) if usable else ())
        return [
            Skipped(image.item.path, fault) if fault else next(predictions)
            for image, fault in zip(images, faults, strict=True)
        ]

    def _fault(self, image: EmbeddedImage) -> str | None:
        if image.vector is None and not (image.item.text and self._schema.text):
            return image.fault
        name = image.item.cells.get(self._schema.object or "")
        try:
            if name and value_index(self._schema.fields[0], name) not in self._possible_objects:
                return f'No pair with the object "{name}" is allowed.'
        except NovelpairError as error:
            return str(error)
        return None

    def _predictions(self, images: Sequence[EmbeddedImage]) -> list[Prediction]:
        items = [image.item for image in images]
        photos = [[image] for image in images]
        batch = batch_of(self._predictor, photos, [item.text for item in items], [item.cells for item in items])
        predicted = self._predictor.predict(batch, self._top_k)
        decisions = decide(self._predictor, predicted, self._bars)
        pairs = self._predictor.best_pairs(predicted, self._top_k)
        predictions = []
        for row, item in enumerate(items):
            fields = {
                field.name: self._guess(predicted, field, decisions[field.name], row) for field in self._schema.fields
            }
            tags = self._tags(pairs, row)
            unfamiliar = bool(predicted.unfamiliar[row])
            status, sure = self._sure_tags(tags, fields) if self._abstains else (None, tags)
            suggestions = [] if status in (None, "pair") else tags
            predictions.append(Prediction(item.path, sure, status, suggestions, fields, unfamiliar))
        return predictions

    def _guess(self, predicted: Predicted, field: Field, decision: Decision, row: int) -> FieldGuess:
        values = [field.values[index] for index in np.flatnonzero(as_mask(decision.labels[[row]], len(field.values)))]
        likeliest = int(predicted.fields[field.name].probabilities[row].argmax())
        return FieldGuess(
            value=values if field.multi_valued else values[0],
            confidence=float(decision.confidences[row]),
            accepted=bool(decision.accepted[row]),
            applies=bool(decision.applies[row]),
            evidence=self._predictor.evidence(predicted, row, field.name, likeliest),
        )

    def _tags(self, pairs: Posterior, row: int) -> list[Tag]:
        candidates = self._predictor.candidates
        tags = []
        for rank in np.flatnonzero(pairs.possible[row]) if self._schema.attribute or self._schema.object else ():
            column = pairs.columns[row, rank]
            ((attribute, object_),) = self._schema.vocabulary.decode(candidates.pairs[[column]])
            confidence = float(pairs.confidences[row, rank])
            tags.append(Tag(attribute or None, object_ or None, confidence, bool(candidates.seen[column])))
        return tags

    def _sure_tags(self, tags: list[Tag], fields: Mapping[str, FieldGuess]) -> tuple[str, list[Tag]]:
        """The status, and the tag that is sure: the pair, or else its object, or else its attribute."""
        sides = [name for name in (self._schema.object, self._schema.attribute) if name]
        is_accepted = [fields[name].accepted for name in sides]
        if tags and all(is_accepted) and tags[0].confidence >= min(self._bars[name] for name in sides):
            return "pair", tags[:1]
        for name in (name for name in sides if fields[name].accepted):
            value = str(fields[name].value)
            if name == self._schema.object:
                return "object", [Tag(None, value, fields[name].confidence, seen=True)]
            return "attribute", [Tag(value, None, fields[name].confidence, seen=True)]
        return "review", []
