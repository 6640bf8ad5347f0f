"""Ranks a collection of images for a pair, or for values of any fields."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from novelpair.errors import NovelpairError
from novelpair.inference.guessing import guess
from novelpair.inference.ranking import check_top_k
from novelpair.inference.results import Match, Matches
from novelpair.inference.scoring import Network, Scorer
from novelpair.inference.trained_head import TrainedHead
from novelpair.inference.value_probabilities import value_log_probabilities
from novelpair.io.items import EmbeddedImage, Skipped
from novelpair.search.growing import GrowingArray
from novelpair.search.queries import parse_query


class Index:
    """A collection of images, ready for many searches. `Model.index` makes it.

    Attributes:
        paths: The images that can be found.
        skipped: The images that could not be read, with the reasons.
    """

    def __init__(self, head: TrainedHead, network: Network, batches: Iterable[Sequence[EmbeddedImage]]) -> None:
        self._head = head
        self.paths: list[str] = []
        self.skipped: list[Skipped] = []
        candidates = head.candidates()
        normalizers = GrowingArray()
        values: dict[str, GrowingArray] = defaultdict(GrowingArray)
        codes: dict[int, GrowingArray] = defaultdict(GrowingArray)
        for batch in batches:
            self.skipped += [image.skipped for image in batch if image.vector is None]
            self.paths += [image.item.path for image in batch if image.vector is not None]
            vectors = [image.vector for image in batch if image.vector is not None]
            if not vectors:
                continue
            scorer = Scorer.of(network, np.stack(vectors))
            guessed = guess(scorer, head.calibration, candidates, head.schema, head.associations)
            for name, log_probabilities in value_log_probabilities(guessed, head.calibration, head.schema).items():
                values[name].extend(log_probabilities.astype(np.float32))
            # With the codes and the softmax's denominators, a query scores only the pair that it asks for.
            if head.schema.attribute and head.schema.object:
                normalizers.extend(guessed.posterior.normalizers)
                for place, code in enumerate(scorer.images):
                    codes[place].extend(code)
        if not self.paths:
            reason = f" {self.skipped[0].path}: {self.skipped[0].reason}." if self.skipped else ""
            raise NovelpairError(f"There is no readable image to search.{reason}")
        self._normalizers = normalizers.finish()
        self._log_probabilities = {name: array.finish() for name, array in values.items()}
        self._scorer = Scorer(network, tuple(array.finish() for array in codes.values()))

    def search(
        self, query: str | None = None, *, attribute: str | None = None, object: str | None = None, top_k: int = 10
    ) -> Matches:
        """Find the images most likely to show a pair, an attribute, an object or values of other fields.

        Args:
            query: A phrase that names values of any fields, such as "navy blue heels" or "striped red shirt".
            attribute: The attribute to look for, in place of a phrase. It may be a value of any field, and
                "pattern=plain" says which.
            object: The object to look for, in place of a phrase.
            top_k: How many images to return.
        """
        check_top_k(top_k)
        vocabulary = self._head.vocabulary
        schema = self._head.schema
        wanted = parse_query(vocabulary, query, attribute, object, schema.others)
        seen = True
        log_probabilities = np.zeros(len(self.paths))
        if wanted.attribute is not None and wanted.object is not None:
            pair = self._head.candidates(np.array([[wanted.attribute, wanted.object]]))
            seen = bool(pair.seen[0])
            logits = self._head.calibration.logits(self._scorer.matrix(pair.pairs), pair.unbiased)
            log_probabilities += logits[:, 0] - self._normalizers
        elif schema.attribute and wanted.attribute is not None:
            log_probabilities += self._log_probabilities[schema.attribute][:, wanted.attribute]
        elif schema.object and wanted.object is not None:
            log_probabilities += self._log_probabilities[schema.object][:, wanted.object]
        for field, index in wanted.others:
            log_probabilities += self._log_probabilities[field.name][:, index]

        best = _largest(log_probabilities, top_k)
        scores = np.exp(np.minimum(log_probabilities[best], 0))
        return Matches(
            attribute=None if wanted.attribute is None else vocabulary.attributes[wanted.attribute],
            object=None if wanted.object is None else vocabulary.objects[wanted.object],
            seen=seen,
            results=[Match(self.paths[place], float(score)) for place, score in zip(best, scores, strict=True)],
            skipped=self.skipped,
            others=[field.values[index] for field, index in wanted.others],
        )


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """The places of the largest values, best first, without sorting them all."""
    count = min(count, len(values))
    places = np.sort(np.argpartition(-values, count - 1)[:count])
    return places[np.argsort(-values[places], kind="stable")]
