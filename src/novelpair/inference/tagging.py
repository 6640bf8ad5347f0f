"""Vectors to tags, given what the user knows and how sure they need to be."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from novelpair.errors import NovelpairError, some
from novelpair.inference.abstention import thresholds
from novelpair.inference.probabilities import Evidence, Posterior, best_guesses, posterior
from novelpair.inference.ranking import RULED_OUT, check_top_k
from novelpair.inference.results import Guess, Prediction, Tag
from novelpair.inference.scoring import Network, Scorer
from novelpair.inference.trained_head import TrainedHead
from novelpair.io.items import EmbeddedImage, Skipped
from novelpair.labels.vocabulary import ATTRIBUTE, OBJECT, Codes, Pair, Vocabulary, is_among
from novelpair.progress import log


class Tagger:
    def __init__(
        self,
        head: TrainedHead,
        network: Network,
        top_k: int = 1,
        min_precision: float | None = None,
        allowed: Iterable[Pair] | None = None,
        forbidden: Iterable[Pair] | None = None,
    ) -> None:
        check_top_k(top_k)
        self._head = head
        self._network = network
        self._top_k = top_k
        self._thresholds = None if min_precision is None else thresholds(head.held_out, min_precision)
        self._candidates = head.candidates(_permitted_pairs(head.vocabulary, allowed, forbidden))
        self._possible_objects = set(np.unique(self._candidates.pairs[:, OBJECT]).tolist())

    def tag(self, images: Sequence[EmbeddedImage]) -> list[Prediction | Skipped]:
        """One result for each image, in order."""
        results: dict[int, Prediction | Skipped] = {}
        usable = {}
        known_objects = []
        for place, image in enumerate(images):
            if image.vector is None:
                results[place] = image.skipped
                continue
            try:
                known_objects.append(self._object_index(image.item.known_object))
                usable[place] = image.vector
            except NovelpairError as error:
                results[place] = Skipped(image.item.path, str(error))
        if usable:
            paths = [images[place].item.path for place in usable]
            predictions = self._predict(paths, np.stack(list(usable.values())), known_objects)
            results.update(zip(usable, predictions, strict=True))
        return [results[place] for place in range(len(images))]

    def _object_index(self, name: str | None) -> int | None:
        if name is None:
            return None
        index = self._head.vocabulary.index("object", name)
        if index not in self._possible_objects:
            raise NovelpairError(f'No pair with the object "{name}" is allowed.')
        return index

    def _evidence(self, known_objects: list[int | None]) -> Evidence | None:
        if all(known is None for known in known_objects):
            return None
        attributes, objects = (np.zeros((len(known_objects), size), np.float32) for size in self._candidates.shape)
        for row, known in enumerate(known_objects):
            if known is not None:
                objects[row] = RULED_OUT
                objects[row, known] = 0
        return Evidence(attributes, objects)

    def _predict(self, paths: list[str], vectors: np.ndarray, known_objects: list[int | None]) -> Iterator[Prediction]:
        calibration = self._head.calibration
        scorer = Scorer.of(self._network, vectors)
        result = posterior(scorer, calibration, self._candidates, self._top_k, self._evidence(known_objects))
        guesses = best_guesses(result, calibration, self._candidates)
        for row, (attribute_name, object_name) in enumerate(self._head.vocabulary.decode(guesses.labels)):
            confidences = guesses.label_confidences[row].tolist()
            attribute = Guess(attribute_name, confidences[ATTRIBUTE])
            object_ = Guess(object_name, confidences[OBJECT] if known_objects[row] is None else 1.0)
            yield self._decide(paths[row], self._tags(result, row), attribute, object_)

    def _tags(self, result: Posterior, row: int) -> list[Tag]:
        possible = result.possible[row]
        columns = result.columns[row, possible]
        pairs = self._head.vocabulary.decode(self._candidates.pairs[columns])
        confidences = result.confidences[row, possible].tolist()
        seen = self._candidates.seen[columns].tolist()
        return [Tag(*pairs[rank], confidences[rank], seen[rank]) for rank in range(len(pairs))]

    def _decide(self, path: str, tags: list[Tag], attribute: Guess, object_: Guess) -> Prediction:
        if self._thresholds is None:
            return Prediction(path, tags, attribute, object_)
        status = self._thresholds.status(tags[0].confidence, object_.confidence, attribute.confidence)
        if status == "pair":
            return Prediction(path, tags[:1], attribute, object_, status)
        sure = []
        if status == "object":
            sure = [Tag(None, object_.label, object_.confidence, seen=True)]
        if status == "attribute":
            sure = [Tag(attribute.label, None, attribute.confidence, seen=True)]
        return Prediction(path, sure, attribute, object_, status, suggestions=tags)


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
