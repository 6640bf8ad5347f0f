"""Vectors to tags, given what the user knows and how sure they need to be."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from novelpair.errors import NovelpairError, some
from novelpair.inference.abstention import MinPrecision, precisions_by_field, threshold, thresholds
from novelpair.inference.guessing import Guessed, KnownLabels, guess
from novelpair.inference.ranking import check_top_k
from novelpair.inference.results import FieldGuess, Guess, Prediction, Tag
from novelpair.inference.scoring import Network, Scorer
from novelpair.inference.trained_head import TrainedHead, outcomes_by_field
from novelpair.io.items import EmbeddedImage, Item, Skipped
from novelpair.labels.schema import cell_values, find_value, split_values
from novelpair.labels.vocabulary import ATTRIBUTE, BLANK, OBJECT, Codes, Pair, Vocabulary, is_among
from novelpair.progress import log


class Tagger:
    def __init__(
        self,
        head: TrainedHead,
        network: Network,
        top_k: int = 1,
        min_precision: MinPrecision | None = None,
        allowed: Iterable[Pair] | None = None,
        forbidden: Iterable[Pair] | None = None,
    ) -> None:
        check_top_k(top_k)
        self._head = head
        self._network = network
        self._top_k = top_k
        self._fields = head.fields
        self._candidates = head.candidates(_permitted_pairs(head.vocabulary, allowed, forbidden))
        self._possible_objects = set(np.unique(self._candidates.pairs[:, OBJECT]).tolist())

        held_out = head.prior.held_out
        outcomes = outcomes_by_field(head.schema, held_out)
        precisions = precisions_by_field(min_precision, [field.name for field in self._fields])
        self.field_thresholds = {
            name: threshold(outcomes[name], held_out, precision) for name, precision in precisions.items()
        }
        """The least confidence at which each field is accepted, for those that were given a precision."""
        pair_precisions = [
            precisions[name] for name in (head.schema.object, head.schema.attribute) if name in precisions
        ]
        self._thresholds = thresholds(held_out, max(pair_precisions)) if pair_precisions else None

    def tag(self, images: Sequence[EmbeddedImage]) -> list[Prediction | Skipped]:
        """One result for each image, in order."""
        results: dict[int, Prediction | Skipped] = {}
        usable = {}
        for place, image in enumerate(images):
            fault = image.fault if image.vector is None else self._fault_in_known_object(image.item)
            if fault:
                results[place] = Skipped(image.item.path, fault)
            else:
                usable[place] = [image]
        cells = [self._known_cells(images[place].item) for place in usable]
        results.update(zip(usable, self.tag_products(list(usable.values()), cells), strict=True))
        return [results[place] for place in range(len(images))]

    def tag_products(
        self, products: Sequence[Sequence[EmbeddedImage]], cells: Sequence[Mapping[str, str]]
    ) -> list[Prediction]:
        """One prediction for each product, from its readable photos and the cells that are known, by field.

        A value that the model lacks is no evidence.
        """
        if not products:
            return []
        vectors = np.stack([image.vector for photos in products for image in photos if image.vector is not None])
        starts = np.cumsum([0, *map(len, products)])[:-1]
        scorer, unfamiliar = self._pooled(vectors, starts)
        head = self._head
        known = self._known_labels(cells)
        guessed = guess(scorer, head.calibration, self._candidates, head.schema, head.associations, self._top_k, known)
        values = {field.name: cell_values(field, guessed.labels[field.name]) for field in self._fields}
        predictions = []
        for row, photos in enumerate(products):
            fields = {}
            for field in self._fields:
                value = values[field.name][row]
                confidence = float(guessed.confidences[field.name][row])
                accepted = confidence >= self.field_thresholds.get(field.name, np.inf) and not unfamiliar[row]
                fields[field.name] = FieldGuess(value if field.multi_valued else value[0], confidence, accepted)
            prediction = self._pair_prediction(photos[0].item.path, guessed, row, bool(unfamiliar[row]))
            predictions.append(replace(prediction, fields=fields))
        return predictions

    def _pooled(self, vectors: np.ndarray, starts: np.ndarray) -> tuple[Scorer, np.ndarray]:
        """Each product's mean code, and whether all its photos are unfamiliar. If not, those that are get no say."""
        scorer = Scorer.of(self._network, vectors)
        familiarity = self._head.familiarity
        unfamiliar = familiarity.is_unfamiliar(vectors) if familiarity else np.zeros(len(vectors), bool)
        if len(starts) == len(vectors):
            return scorer, unfamiliar
        all_unfamiliar = np.logical_and.reduceat(unfamiliar, starts)
        counted = ~unfamiliar | np.repeat(all_unfamiliar, np.diff(starts, append=len(vectors)))
        counts = np.add.reduceat(counted, starts, dtype=np.float32)
        means = []
        for code in scorer.images:
            sums = np.add.reduceat(code.T * counted, starts, axis=-1)
            means.append(np.ascontiguousarray((sums / counts).T, dtype=code.dtype))
        return Scorer(self._network, tuple(means)), all_unfamiliar

    def _fault_in_known_object(self, item: Item) -> str | None:
        name = item.known_object or self._known_cells(item).get(self._head.schema.object or "")
        if name is None:
            return None
        try:
            index = self._head.vocabulary.index("object", name)
        except NovelpairError as error:
            return str(error)
        if index not in self._possible_objects:
            return f'No pair with the object "{name}" is allowed.'
        return None

    def _known_cells(self, item: Item) -> dict[str, str]:
        object_field = self._head.schema.object
        known_object = {object_field: item.known_object} if object_field and item.known_object else {}
        return {**(item.known_cells or {}), **known_object}

    def _known_labels(self, cells: Sequence[Mapping[str, str]]) -> KnownLabels:
        known = {}
        for field in self._fields:
            labels = (
                np.zeros((len(cells), len(field.values)), bool) if field.multi_valued else np.full(len(cells), BLANK)
            )
            for row, by_field in enumerate(cells):
                cell = by_field.get(field.name, "")
                names = split_values(cell, self._head.schema.separator) if field.multi_valued else [cell]
                for index in (find_value(field, name) for name in names if name):
                    if index is not None and field.multi_valued:
                        labels[row, index] = True
                    elif index is not None:
                        labels[row] = index
            known[field.name] = labels
        return known

    def _pair_prediction(self, path: str, guessed: Guessed, row: int, unfamiliar: bool) -> Prediction:
        (names,) = self._head.vocabulary.decode(guessed.pair.labels[[row]])
        confidences = guessed.pair.label_confidences[row].tolist()
        attribute = Guess(names[ATTRIBUTE], confidences[ATTRIBUTE])
        object_ = Guess(names[OBJECT], confidences[OBJECT])
        tags = self._tags(guessed, row)
        if self._thresholds is None:
            return Prediction(path, tags, attribute, object_, unfamiliar=unfamiliar)

        # A side of the pair that has no column is no tag by itself.
        object_confidence = object_.confidence if object_.label else 0
        attribute_confidence = attribute.confidence if attribute.label else 0
        status = self._thresholds.status(tags[0].confidence, object_confidence, attribute_confidence)
        if unfamiliar:
            status = "review"
        if status == "pair":
            return Prediction(path, tags[:1], attribute, object_, status)
        sure = []
        if status == "object":
            sure = [Tag(None, object_.label, object_.confidence, seen=True)]
        if status == "attribute":
            sure = [Tag(attribute.label, None, attribute.confidence, seen=True)]
        return Prediction(path, sure, attribute, object_, status, suggestions=tags, unfamiliar=unfamiliar)

    def _tags(self, guessed: Guessed, row: int) -> list[Tag]:
        result = guessed.posterior
        tags = []
        for rank in np.flatnonzero(result.possible[row]):
            column = result.columns[row, rank]
            ((attribute, object_),) = self._head.vocabulary.decode(self._candidates.pairs[[column]])
            confidence = float(result.confidences[row, rank])
            tags.append(Tag(attribute or None, object_ or None, confidence, bool(self._candidates.seen[column])))
        return tags


def _permitted_pairs(vocabulary: Vocabulary, allowed: Iterable[Pair] | None, forbidden: Iterable[Pair] | None) -> Codes:
    pairs = vocabulary.all_pairs()
    if allowed is not None:
        pairs = pairs[is_among(pairs, _encode_known(vocabulary, allowed))]
    if forbidden is not None:
        pairs = pairs[~is_among(pairs, _encode_known(vocabulary, forbidden))]
    if not len(pairs):
        raise NovelpairError("The allowed and forbidden pairs leave no candidate. Allow at least one.")
    return pairs


def _encode_known(vocabulary: Vocabulary, pairs: Iterable[Pair]) -> Codes:
    """A shop's list may well have labels that the model lacks. Their pairs are passed over, with a warning."""
    known = []
    complaints = []
    for pair in pairs:
        try:
            known.append(vocabulary.encode([pair]))
        except NovelpairError as error:
            complaints.append(str(error))
    if complaints and not known:
        raise NovelpairError(complaints[0])
    if complaints:
        log.warning("%d listed pair(s) are ignored. %s", len(complaints), some(list(dict.fromkeys(complaints)), 3))
    return np.concatenate([vocabulary.encode([]), *known])
