"""Embedded photos and texts to predictions, given how sure the user needs to be."""

from collections.abc import Mapping, Sequence

import numpy as np

from novelpair.errors import NovelpairError
from novelpair.evidence.source import Evidence
from novelpair.filling.bars import MinPrecision, bars_by_field
from novelpair.filling.deciding import Decision, decide, explain
from novelpair.filling.predictor import Predicted, Predictor
from novelpair.filling.tagging.predictions import FieldGuess, Prediction, Tag
from novelpair.io.items import NO_PHOTO, EmbeddedImage, Item, Skipped
from novelpair.labels.schema import Field, spelling, value_index, values_in
from novelpair.labels.vocabulary import OBJECT
from novelpair.pairs.probabilities import Posterior
from novelpair.pairs.ranking import check_top_k

ProductPhotos = Sequence[EmbeddedImage]
"""Those of one product. The first one's item has its text and its cells."""


class Tagger:
    """With `checks_objects`, a product whose given object the model lacks is skipped."""

    def __init__(
        self,
        predictor: Predictor,
        top_k: int = 1,
        min_precision: MinPrecision | None = None,
        checks_objects: bool = True,
    ) -> None:
        check_top_k(top_k)
        self._predictor = predictor
        self._schema = predictor.schema
        self._top_k = top_k
        self._bars = bars_by_field(min_precision, self._schema.fields)
        self._abstains = min_precision is not None
        self._checks_objects = checks_objects
        self._possible_objects = set(np.unique(predictor.candidates.pairs[:, OBJECT]).tolist())

    def tag(self, products: Sequence[ProductPhotos]) -> list[Prediction | Skipped]:
        """One result for each product, in order."""
        faults = list(map(self._fault, products))
        usable = [photos for photos, fault in zip(products, faults, strict=True) if not fault]
        predictions = iter(self._predictions(usable) if usable else ())
        return [
            Skipped(photos[0].item.path, fault) if fault else next(predictions)
            for photos, fault in zip(products, faults, strict=True)
        ]

    def _fault(self, photos: ProductPhotos) -> str | None:
        item = photos[0].item
        if all(image.vector is None for image in photos) and not (item.text and self._schema.text):
            return photos[0].fault
        name = item.cells.get(self._schema.object or "") if self._checks_objects else None
        try:
            if name and value_index(self._schema.fields[0], name) not in self._possible_objects:
                return f'No pair with the object "{name}" is allowed.'
        except NovelpairError as error:
            return str(error)
        return None

    def _predictions(self, photos: Sequence[ProductPhotos]) -> list[Prediction]:
        items = [own[0].item for own in photos]
        products = self._predictor.products(photos, [item.text for item in items], [item.cells for item in items])
        predicted = self._predictor.predict(products)
        decisions = decide(self._predictor, predicted, self._bars)
        guesses = {
            field.name: self._guesses(predicted, field, decisions[field.name], items) for field in self._schema.fields
        }
        pairs = self._predictor.best_pairs(predicted, self._top_k)
        predictions = []
        for row, item in enumerate(items):
            fields = {name: own[row] for name, own in guesses.items()}
            tags = self._tags(pairs, row)
            unfamiliar = bool(predicted.unfamiliar[row])
            status, sure = self._sure_tags(tags, fields) if self._abstains else (None, tags)
            suggestions = [] if status in (None, "pair") else tags
            unread = [image.skipped for image in photos[row] if image.vector is None and image.fault != NO_PHOTO]
            unread = unread if self._predictor.fitted.reads_photos else []
            predictions.append(Prediction(item.path, sure, status, suggestions, fields, unfamiliar, unread))
        return predictions

    def _guesses(
        self, predicted: Predicted, field: Field, decision: Decision, items: Sequence[Item]
    ) -> list[FieldGuess]:
        """A given cell is repeated, whether or not the model has its value."""
        evidence = explain(self._predictor, predicted, field, decision, np.ones(len(items), bool))
        guesses = []
        for row, (item, values) in enumerate(zip(items, decision.values(field), strict=True)):
            cell = item.cells.get(field.name, "")
            given = sorted(spelling(field, value) for value in values_in(field, cell, self._schema.separator))
            guess = FieldGuess(
                value=(given or values) if field.multi_valued else (given or values)[0],
                confidence=1.0 if given else float(decision.confidences[row]),
                accepted=bool(given or decision.accepted[row]),
                applies=bool(given or decision.applies[row]),
                evidence=Evidence() if given else evidence[row],
                is_new=bool(decision.copied[row]) and not given,
            )
            guesses.append(guess)
        return guesses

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
