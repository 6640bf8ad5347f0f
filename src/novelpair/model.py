"""A trained model, and what can be done with it.

This is the one place where using a model meets making one. It imports `training`, and so torch, only inside the few
functions that need it.
"""

import os
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from novelpair import __version__
from novelpair.backbones.cache import kept
from novelpair.backbones.embedder import Embedder
from novelpair.backbones.hub import full_name
from novelpair.backbones.phrases import phrase_vector
from novelpair.backbones.runner import backbone_graph
from novelpair.backbones.spec import spec_of
from novelpair.compute.devices import check_device, device_for_methods
from novelpair.datasets.collection import Images, collect
from novelpair.datasets.fill_table import FillTable, check_fill_output
from novelpair.datasets.readers.photo_cells import TableReading
from novelpair.datasets.reading import as_vectors, read_pairs
from novelpair.errors import NotConvertible, NovelpairError, needs_full_installation
from novelpair.inference.abstention import MinPrecision
from novelpair.inference.auto_network import AutoNetwork
from novelpair.inference.filling import Filled, Filler
from novelpair.inference.known import Known, KnownFields
from novelpair.inference.new_share import NewShare
from novelpair.inference.onnx_network import OnnxNetwork
from novelpair.inference.results import Matches, Prediction, Predictions
from novelpair.inference.scoring import Network
from novelpair.inference.summary import Epoch, Summary
from novelpair.inference.tagging import Tagger
from novelpair.io.files import PathLike
from novelpair.io.items import EmbeddedImage, Item, Skipped
from novelpair.io.table_reading import TableOptions
from novelpair.labels.schema import Field, Schema
from novelpair.labels.vocabulary import Pair
from novelpair.methods.registry import BUILT_IN
from novelpair.progress import log
from novelpair.search.index import Index, Like, Searcher, check_paging
from novelpair.search.opening import prepare_index
from novelpair.search.queries import Where
from novelpair.search.synonyms import Synonyms
from novelpair.storage import model_folder
from novelpair.storage.model_folder import StoredModel

if TYPE_CHECKING:
    from novelpair.methods.base import Method

Inputs = Images | Iterable[Item] | np.ndarray
Pairs = Iterable[Pair] | PathLike

_IMAGES_AT_ONCE = 512
_MOST_CACHED_PAIR_BYTES = 2**26  # Beyond this, reading every pair's code costs more than importing torch saves.


class Model:
    """A trained model. `train` and `load` make it.

    Wherever it takes images, it takes files, folders, tables of paths, PIL images, or an array of features [N, D].
    """

    def __init__(
        self, stored: StoredModel, device: str = "auto", executor: str = "local", method: "Method | None" = None
    ) -> None:
        check_device(device)
        self._stored = stored
        self._head = stored.head
        self._backbone = stored.backbone
        self._device = device
        self._executor = executor
        self._torch_method = method
        self._open_network: Network | None = None
        self._opening = threading.Lock()

    def __repr__(self) -> str:
        return f"Model({self.method}: {len(self.attributes)} attributes × {len(self.objects)} objects)"

    @property
    def method(self) -> str:
        """The name of the method that it was trained with."""
        return self._head.method

    @property
    def attributes(self) -> tuple[str, ...]:
        """The attributes that it can tag, sorted."""
        return self._head.vocabulary.attributes

    @property
    def objects(self) -> tuple[str, ...]:
        """The objects that it can tag, sorted."""
        return self._head.vocabulary.objects

    @property
    def fields(self) -> tuple[Field, ...]:
        """Its label columns and their values: the object, the attribute, then the others."""
        return self._head.fields

    @property
    def schema(self) -> Schema:
        """The headers of the table that it was trained on, for `read_dataset`."""
        return self._head.schema

    @property
    def seen_pairs(self) -> list[Pair]:
        """The (attribute, object) pairs that training had."""
        return self._head.vocabulary.decode(self._head.seen)

    @property
    def summary(self) -> Summary:
        """The accuracy and coverage to expect."""
        return self._head.summary

    @property
    def history(self) -> list[Epoch]:
        """The losses and the validation figure of each epoch. Empty for a model saved in format version 1."""
        return self._head.history

    def predict(
        self,
        images: Inputs,
        top_k: int = 1,
        *,
        min_precision: MinPrecision | None = None,
        allowed: Pairs | None = None,
        forbidden: Pairs | None = None,
        objects: Sequence[str | None] | None = None,
        known: KnownFields | None = None,
        new_share: NewShare = "auto",
    ) -> Predictions:
        """Tag images. Every attribute with every object is a candidate, unless a list of pairs says otherwise.

        Args:
            images: The images to tag.
            top_k: How many tags to give each image.
            min_precision: A share such as 0.9. Only what is that sure is accepted, and the rest is marked for review.
                A dict gives a share for each field by name, with "*" for the fields that it does not name.
            allowed: The only pairs that exist, as (attribute, object) tuples or a table of them.
            forbidden: Pairs that do not exist, in the same forms.
            objects: Each image's object where it is already known, and None where it is not.
            known: The fields that are already known, such as {"type": "Shirts"}: one dict for all the images, or a
                list with one for each. They are kept as they are, and are evidence for the other fields.
            new_share: The share of these images that is expected to show a new pair, or "balanced". By default, the
                model's own.

        Example:
            >>> model.predict("new-photos/")[0].tags[0].attribute
            'red'
        """
        predictions = Predictions([], [])
        stream = self.stream(
            images,
            top_k,
            min_precision=min_precision,
            allowed=allowed,
            forbidden=forbidden,
            objects=objects,
            known=known,
            new_share=new_share,
        )
        for result in stream:
            if isinstance(result, Skipped):
                predictions.skipped.append(result)
            else:
                predictions.predictions.append(result)
        return predictions

    def stream(
        self,
        images: Inputs,
        top_k: int = 1,
        *,
        min_precision: MinPrecision | None = None,
        allowed: Pairs | None = None,
        forbidden: Pairs | None = None,
        objects: Sequence[str | None] | None = None,
        known: KnownFields | None = None,
        new_share: NewShare = "auto",
    ) -> Iterator[Prediction | Skipped]:
        """Tag images one at a time, in input order and in constant memory.

        Args:
            images: The images to tag.
            top_k: As in `predict`.
            min_precision: As in `predict`.
            allowed: As in `predict`.
            forbidden: As in `predict`.
            objects: As in `predict`.
            known: As in `predict`.
            new_share: As in `predict`.
        """
        head = self._head.with_new_share(new_share)
        tagger = Tagger(head, self._network(), top_k, min_precision, _as_pairs(allowed), _as_pairs(forbidden))
        batches = self._batches(images, Known(self.fields, self.schema.separator, objects, known))
        return (result for batch in batches for result in tagger.tag(batch))

    def fill(
        self,
        table: PathLike,
        out: PathLike,
        *,
        min_precision: MinPrecision | None = None,
        group: str | None = None,
        new_share: NewShare = "auto",
        path_column: str | None = None,
        images_root: PathLike | None = None,
        encoding: str | None = None,
        sheet_name: str | None = None,
        download: bool = False,
    ) -> Filled:
        """Copy a table, with its blank label cells filled. A cell that has a value is never changed.

        Each field gains the columns C_status, C_suggestion and C_confidence. The labels that a row has are evidence
        for those that it lacks. The blanks of an unfamiliar photo are always left for review.

        Args:
            table: A table with a column of image paths.
            out: The .csv, .tsv, .xlsx or .parquet file to write.
            min_precision: As in `predict`. A cell that is less sure stays blank, and is marked for review. A field
                without a precision has all its blanks filled.
            group: A column, such as a product id. Its rows pool their photos and share their labels.
            new_share: As in `predict`.
            path_column: The column of image paths or ids, if it is neither the model's nor a usual one.
            images_root: Where the paths start. By default, beside the table.
            encoding: The encoding of the table's text, such as cp1251. By default it is detected.
            sheet_name: The sheet of a workbook to fill.
            download: Fetch the photos that the table gives as web addresses.

        Returns:
            The counts of cells by field and status, and the rows that need attention.

        Example:
            >>> model.fill("arrivals.xlsx", "filled.xlsx", min_precision=0.9, group="sku").fields["colour"]
            {'given': 12, 'filled': 70, 'review': 17, 'skipped': 1}
        """
        check_fill_output(table, out)
        tagger = Tagger(self._head.with_new_share(new_share), self._network(), min_precision=min_precision)
        names = [field.name for field in self.fields]
        reading = TableReading(TableOptions(encoding, sheet_name), images_root, download)
        source = FillTable(table, self.schema, names, path_column, reading, group)
        filler = Filler(tagger, self.fields, self.schema.separator)
        filler.suggest([*source.rows, *source.further_photos], self._embed)
        filler.check_some_photo_is_usable(source.rows)
        counts = source.write(out, filler.suggestions)
        return Filled(str(out), len(source.rows), counts, filler.skipped, filler.unfamiliar)

    def search(
        self,
        images: Inputs,
        query: str | None = None,
        *,
        attribute: str | None = None,
        object: str | None = None,
        where: Where | None = None,
        like: Like | None = None,
        top_k: int = 10,
        offset: int = 0,
        synonyms: Synonyms | None = None,
    ) -> Matches:
        """Find the images most likely to show what is asked for.

        Args:
            images: The collection to search, or the folder of a stored index.
            query: A phrase as a shopper types it, such as "mens navy shirts".
            attribute: The attribute to look for, in place of a phrase.
            object: The object to look for, in place of a phrase.
            where: As in `Index.search`.
            like: As in `Index.search`.
            top_k: How many images to return.
            offset: How many of the best to pass over first.
            synonyms: As in `index`.
        """
        check_paging(top_k, offset)
        index, add_images = prepare_index(self._searcher(), self._collect(images), synonyms=synonyms)
        index._check(query, attribute, object, where, like)  # A typo should not cost a wait.
        add_images()
        return index.search(
            query, attribute=attribute, object=object, where=where, like=like, top_k=top_k, offset=offset
        )

    def index(
        self, images: Inputs, *, out: PathLike | None = None, prune: bool = False, synonyms: Synonyms | None = None
    ) -> Index:
        """Prepare a collection for many searches, or open a stored index.

        Args:
            images: The collection, or the folder of a stored index.
            out: A folder in which to store the index: a new or empty one, or an index to add the images to.
            prune: Also remove from `out` the images that are not among `images`, or can no longer be read.
            synonyms: What other words mean, such as {"kicks": "Sports Shoes"}, or a table with the columns `word` and
                `meaning`.

        Example:
            >>> model.index("photos/", out="index").added
            1200
        """
        index, add_images = prepare_index(self._searcher(), self._collect(images), out, prune, synonyms)
        add_images()
        return index

    def save(self, folder: PathLike) -> None:
        """Write the model, for `load`.

        Args:
            folder: A new or empty folder, or an earlier model, which is replaced.
        """
        model_folder.save(self._stored, folder)

    @needs_full_installation()
    def export(self, file: PathLike, *, bundle: bool = False) -> None:
        """Write the model in a form that runs without torch.

        Args:
            file: Where to write. By default it is one ONNX graph from pixels to pair probabilities.
            bundle: Write a folder instead: a model that holds its backbone too, and needs only novelpair-runtime.
        """
        from novelpair.training.export import network_graphs, write_single_graph

        if not bundle:
            write_single_graph(self._head, self._method(), self._backbone, file)
            return
        model_folder.claim(file)
        backbone = self._backbone and replace(self._backbone, graph=backbone_graph(self._backbone))
        network = self._stored.network
        if network is None and self.method != AutoNetwork.name:
            network = network_graphs(self._method())
        model_folder.save(StoredModel(self._head, backbone, network), file)

    @needs_full_installation()
    def _method(self) -> "Method":
        """The method in torch."""
        from novelpair.training.torch_network import restore_method

        if self._torch_method is None:
            method = restore_method(self._head, spec_of(self._backbone))
            self._torch_method = method.to(device_for_methods(self._device))
        return self._torch_method

    def _network(self) -> Network:
        with self._opening:
            if self._open_network is None:
                self._open_network = self._choose_network()
            return self._open_network

    def _choose_network(self) -> Network:
        """ONNX Runtime spares the import of torch. Where torch is loaded already, there is nothing to spare."""
        if self.method == AutoNetwork.name:
            return AutoNetwork(self._head)
        graphs = self._stored.network
        if not graphs and self._device in ("auto", "cpu") and "torch" not in sys.modules:
            graphs = self._cached_graphs()
        if graphs:
            return OnnxNetwork(self.method, self._head.feature_size, graphs)
        from novelpair.training.torch_network import TorchNetwork

        return TorchNetwork(self._method())

    def _cached_graphs(self) -> bytes:
        """The method's ONNX form, which is made once. Empty where torch must run it."""

        def convert() -> bytes:
            from novelpair.training.export import network_graphs

            log.info("Converting the model to ONNX, so that tagging starts quickly. This happens once.")
            try:
                return network_graphs(self._method(), _MOST_CACHED_PAIR_BYTES)
            except NotConvertible as error:
                log.debug("%s runs in torch. %s", self.method, error)
                return b""

        if self.method not in BUILT_IN:  # A user's own code may have changed since the last time.
            return b""
        return kept(f"{self._head.fingerprint()}-{__version__}.network", convert)

    def _embedder(self) -> Embedder | None:
        return Embedder(self._backbone, self._device, self._executor) if self._backbone else None

    def _searcher(self) -> Searcher:
        spec = spec_of(self._backbone)
        return Searcher(self._head, self._network(), spec, self._embed, partial(phrase_vector, spec))

    def _collect(self, images: Inputs) -> Iterator[Item] | np.ndarray:
        if hasattr(images, "shape"):
            return as_vectors(images)  # type: ignore[arg-type]
        return collect(images, remembered_path=self.schema.path)

    def _batches(self, images: Inputs, known: Known | None = None) -> Iterator[list[EmbeddedImage]]:
        embedded = self._embed(images, known)
        while batch := list(islice(embedded, _IMAGES_AT_ONCE)):
            yield batch

    def _embed(self, images: Inputs, known: Known | None = None) -> Iterator[EmbeddedImage]:
        attach = known.attach if known else iter
        collected = self._collect(images)
        if isinstance(collected, np.ndarray):
            items = attach(Item(str(row)) for row in range(len(collected)))
            return (EmbeddedImage(item, vector=vector) for item, vector in zip(items, collected, strict=True))
        embedder = self._embedder()
        if embedder is None:
            raise NovelpairError(
                "This model was trained on ready-made vectors, so it cannot read images. Train it with --backbone."
            )
        return embedder.stream(attach(collected))


def _as_pairs(pairs: Pairs | None) -> Iterable[Pair] | None:
    return read_pairs(pairs) if isinstance(pairs, str | os.PathLike) else pairs


@needs_full_installation()
def load(
    folder: PathLike,
    *,
    backbone: str | None = None,
    device: str = "auto",
    executor: str = "local",
    new_share: NewShare = "auto",
) -> Model:
    """Open a saved model or a bundle.

    Args:
        folder: The folder that `train`, `Model.save` or `export --bundle` wrote.
        backbone: Where the backbone's weights are, if their folder has moved since training.
        device: auto, cpu, cuda or mps.
        executor: local, or ray to embed on a cluster.
        new_share: The share of photos that are expected to show a new pair, such as 0.05. "balanced" values seen and
            new pairs alike, and "auto" keeps what the model was trained with.

    Example:
        >>> novelpair.load("model").predict("photo.jpg")
    """
    stored = model_folder.load(folder, backbone and full_name(backbone))
    model = Model(replace(stored, head=stored.head.with_new_share(new_share)), device, executor)
    if model.method not in BUILT_IN and not model._stored.network:
        model._method()  # A missing plugin should show now.
    return model
