"""A trained model, and what can be done with it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from novelpair.compute.devices import device_for_methods
from novelpair.data.collection import Images, Item, collect
from novelpair.data.dataset import Skipped
from novelpair.data.reading import as_vectors
from novelpair.data.vocabulary import Pair
from novelpair.errors import NovelpairError
from novelpair.features.embedding import Embedded, Embedder
from novelpair.features.hub import full_name
from novelpair.features.runtimes import Extractor
from novelpair.files import PathLike
from novelpair.model import storage
from novelpair.model.results import Matches, Prediction, Predictions
from novelpair.model.searching import Index, parse_query
from novelpair.model.tagging import Pairs, Tagger
from novelpair.training.history import Epoch
from novelpair.training.learning import Learnt
from novelpair.training.summary import Summary

Inputs = Images | Iterable[Item] | np.ndarray
_IMAGES_AT_ONCE = 512


class Model:
    """Made by `train` or `load`. Wherever it takes images, it also takes an array of features [N, D]."""

    def __init__(
        self, learnt: Learnt, extractor: Extractor | None, device: str = "auto", executor: str = "local"
    ) -> None:
        self._learnt, self._extractor, self._device, self._executor = learnt, extractor, device, executor
        learnt.method.to(device_for_methods(device))

    def __repr__(self) -> str:
        return f"Model({self.method}: {len(self.attributes)} attributes × {len(self.objects)} objects)"

    @property
    def method(self) -> str:
        return self._learnt.method.name

    @property
    def attributes(self) -> tuple[str, ...]:
        return self._learnt.method.task.vocabulary.attributes

    @property
    def objects(self) -> tuple[str, ...]:
        return self._learnt.method.task.vocabulary.objects

    @property
    def seen_pairs(self) -> list[Pair]:
        task = self._learnt.method.task
        return task.vocabulary.decode(task.seen.numpy())

    @property
    def summary(self) -> Summary:
        """The accuracy and coverage to expect."""
        return self._learnt.summary

    @property
    def history(self) -> list[Epoch]:
        """The losses and the validation figure of each epoch. Empty for a model saved in format version 1."""
        return self._learnt.history

    def predict(
        self,
        images: Inputs,
        top_k: int = 1,
        *,
        min_precision: float | None = None,
        allowed: Pairs | None = None,
        forbidden: Pairs | None = None,
        objects: Sequence[str | None] | None = None,
    ) -> Predictions:
        """Tag files, folders, tables of paths or PIL images.

        Every attribute × object is a candidate unless `allowed` or `forbidden` (pairs, or a table of them) say
        otherwise. `objects` gives each image's known object, or None. With `min_precision`, only what is that sure
        is tagged.
        """
        options = {"min_precision": min_precision, "allowed": allowed, "forbidden": forbidden, "objects": objects}
        results = list(self.stream(images, top_k, **options))  # type: ignore[arg-type]
        skipped = [result for result in results if isinstance(result, Skipped)]
        return Predictions([result for result in results if isinstance(result, Prediction)], skipped)

    def stream(
        self,
        images: Inputs,
        top_k: int = 1,
        *,
        min_precision: float | None = None,
        allowed: Pairs | None = None,
        forbidden: Pairs | None = None,
        objects: Sequence[str | None] | None = None,
    ) -> Iterator[Prediction | Skipped]:
        """`predict`, one image at a time and in constant memory."""
        tagger = Tagger(self._learnt, top_k, min_precision, allowed, forbidden)
        return (result for batch in self._batches(images, objects) for result in tagger.tag(batch))

    def search(
        self,
        images: Inputs,
        query: str | None = None,
        *,
        attribute: str | None = None,
        object: str | None = None,
        top_k: int = 10,
    ) -> Matches:
        """The images most likely to show a pair, an attribute or an object. `query` is a phrase: "navy blue heels"."""
        parse_query(self._learnt.method.task.vocabulary, query, attribute, object)  # A typo should not cost a wait.
        return self.index(images).search(query, attribute=attribute, object=object, top_k=top_k)

    def index(self, images: Inputs) -> Index:
        """For many searches of one collection."""
        return Index(self._learnt, self._batches(images))

    def save(self, folder: PathLike) -> None:
        storage.save(self._learnt, self._extractor, folder)

    def export(self, file: PathLike) -> None:
        """Write one ONNX graph from pixels to calibrated pair probabilities."""
        from novelpair.model.exporting import export

        export(self._learnt, self._extractor, file)

    def _embedder(self) -> Embedder | None:
        return Embedder(self._extractor, self._device, self._executor) if self._extractor else None

    def _batches(self, images: Inputs, objects: Sequence[str | None] | None = None) -> Iterator[list[Embedded]]:
        entries: Iterator[Embedded]
        if hasattr(images, "shape"):
            vectors = as_vectors(images)  # type: ignore[arg-type]
            items = _with_objects((Item(str(row)) for row in range(len(vectors))), objects)
            entries = (Embedded(item, vector=vector) for item, vector in zip(items, vectors, strict=True))
        elif embedder := self._embedder():
            entries = embedder.stream(_with_objects(collect(images), objects))
        else:
            raise NovelpairError(
                "This model was trained on ready-made vectors, so it cannot read images. Train it with --backbone."
            )
        while batch := list(islice(entries, _IMAGES_AT_ONCE)):
            yield batch


def _with_objects(items: Iterable[Item], objects: Sequence[str | None] | None) -> Iterable[Item]:
    if objects is None:
        return items
    if len(items := list(items)) != len(objects) or isinstance(objects, str):
        raise NovelpairError(f"objects needs one entry, or None, for each of the {len(items)} images.")
    return (replace(item, known_object=name) for item, name in zip(items, objects, strict=True))


def load(folder: PathLike, *, backbone: str | None = None, device: str = "auto", executor: str = "local") -> Model:
    """Open a saved model. `backbone` says where its backbone's weights are, if they have moved."""
    return Model(*storage.load(folder, backbone and full_name(backbone)), device, executor)
