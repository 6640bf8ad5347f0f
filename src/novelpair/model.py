"""A trained model, and what can be done with it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from novelpair.backbones.hub import full_name
from novelpair.backbones.runner import backbone_graph
from novelpair.data.collection import Images, collect
from novelpair.data.readers.options import Reading
from novelpair.data.readers.rows import TableSource
from novelpair.data.reading import as_vectors
from novelpair.errors import needs_full_installation
from novelpair.filling.bars import MinPrecision
from novelpair.filling.combinations import Listed, read_combinations
from novelpair.filling.engine import Engine
from novelpair.filling.predictor import ROWS_AT_ONCE
from novelpair.filling.summary import Summary
from novelpair.filling.tagging.known import Known, KnownFields
from novelpair.filling.tagging.predictions import Prediction, Predictions
from novelpair.filling.tagging.tagger import Tagger
from novelpair.filling.writing.results import Filled
from novelpair.filling.writing.tables import FillOptions, fill_table
from novelpair.io.files import PathLike, check_suffix
from novelpair.io.items import EmbeddedImage, Item, Skipped, photos_by_product
from novelpair.labels.schema import Field, Schema
from novelpair.labels.vocabulary import Pair
from novelpair.methods.registry import BUILT_IN
from novelpair.pairs.auto_network import AutoNetwork
from novelpair.pairs.new_share import NewShare
from novelpair.pairs.trained_head import TrainedHead
from novelpair.search.index import Index, Like, Searcher, check_paging
from novelpair.search.opening import prepare_index
from novelpair.search.queries import Where
from novelpair.search.results import Matches
from novelpair.search.synonyms import Synonyms
from novelpair.storage import model_folder
from novelpair.tables.nested_tables import is_frame
from novelpair.training.epochs import Epoch

Inputs = Images | Iterable[Item] | np.ndarray


class Model:
    """A trained model. `train` and `load` make it.

    Wherever it takes images, it takes files, folders, tables, pandas or polars DataFrames, PIL images, or an array of
    features [N, D]. A row of a table needs a photo or some text.

    Attributes:
        engine: Runs the model's parts. Its members may change between releases, as may those of the parts.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._fitted = engine.stored.fitted
        self._lineage = engine.stored.lineage

    def __repr__(self) -> str:
        return f"Model({self.method}: {', '.join(f'{field.name} ({len(field.values)})' for field in self.fields)})"

    @property
    def inputs(self) -> Mapping[str, Any]:
        """Its fitted sources of evidence by name, such as "photos" and "words"."""
        return self._fitted.sources

    @property
    def head(self) -> TrainedHead | None:
        """The method that reads photos, with its `settings` and `weights`. None if no photo taught."""
        return self._fitted.head

    @property
    def reads_photos(self) -> bool:
        """Whether photos are evidence. `schema.text` names the text columns that are."""
        return self._fitted.reads_photos

    @property
    def method(self) -> str:
        """The name of the method that it was trained with."""
        return self._lineage.method

    @property
    def attributes(self) -> tuple[str, ...]:
        """The attributes that it can tag, sorted."""
        return self.schema.vocabulary.attributes

    @property
    def objects(self) -> tuple[str, ...]:
        """The objects that it can tag, sorted."""
        return self.schema.vocabulary.objects

    @property
    def fields(self) -> tuple[Field, ...]:
        """Its label columns and their values: the object, the attribute, then the others."""
        return self.schema.fields

    @property
    def schema(self) -> Schema:
        """The headers of the table that it was trained on, for `read_dataset`."""
        return self._fitted.schema

    @property
    def seen_pairs(self) -> list[Pair]:
        """The (attribute, object) pairs that training had."""
        return self.schema.vocabulary.decode(self._fitted.seen)

    @property
    def summary(self) -> Summary:
        """The accuracy to expect."""
        return self._lineage.summary

    @property
    def history(self) -> list[Epoch]:
        """The losses and the validation figure of each epoch. Empty for a model saved in format version 1."""
        return self._lineage.history

    def predict(
        self,
        images: Inputs,
        top_k: int = 1,
        *,
        min_precision: MinPrecision | None = None,
        allowed: Listed | None = None,
        forbidden: Listed | None = None,
        known: KnownFields | None = None,
        new_share: NewShare = "auto",
        **reading: Any,
    ) -> Predictions:
        """Tag images. Every attribute with every object is a candidate, unless a list of pairs says otherwise.

        Args:
            images: The images to tag.
            top_k: How many tags to give each image.
            min_precision: A field is accepted only if it is this sure, by default 0.9. A dict gives a bar for each
                field by name, with "*" for the rest. If it is given, `tags` holds only what is that sure.
            allowed: The only combinations that exist: (attribute, object) tuples, dicts by field, or a table with any
                of the fields as its headers.
            forbidden: Combinations that do not exist, in the same forms.
            known: The fields that are already known, such as {"type": "Shirts"}: one dict for all the images, or a
                list with one for each. They are kept as they are, and are evidence for the other fields.
            new_share: The share of these images that is expected to show a new pair, or "balanced". By default, the
                model's own.
            **reading: How to read a table, as in `read_dataset`: `images_root`, `path_column`, `text_column` and so
                on. A table gives one prediction for each product, as `fill` would make it, and its given cells count
                as `known`. The papers' methods give one for each photo, and read only an `object_column` that is named.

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
            known=known,
            new_share=new_share,
            **reading,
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
        allowed: Listed | None = None,
        forbidden: Listed | None = None,
        known: KnownFields | None = None,
        new_share: NewShare = "auto",
        **reading: Any,
    ) -> Iterator[Prediction | Skipped]:
        """Tag images one at a time, in input order and in constant memory.

        Args:
            images: The images to tag.
            top_k: As in `predict`.
            min_precision: As in `predict`.
            allowed: As in `predict`.
            forbidden: As in `predict`.
            known: As in `predict`.
            new_share: As in `predict`.
            **reading: As in `predict`.
        """
        predictor = self.engine.predictor(new_share, read_combinations(self.schema, allowed, forbidden))
        # The papers' methods judge each photo by itself, and are told only an object that is named.
        by_product = self._fitted.counts_products
        schema = self.schema if by_product else replace(self.schema, fields=())
        tagger = Tagger(
            predictor, top_k, min_precision, checks_objects=bool(reading.get("object_column") or not by_product)
        )
        attach = Known(self.schema, known).attach
        collected = self._collect(images, Reading(**reading, schema=schema))
        embedded: Iterator[EmbeddedImage]
        if isinstance(collected, np.ndarray):
            items = attach(Item(str(row)) for row in range(len(collected)))
            embedded = (EmbeddedImage(item, vector=vector) for item, vector in zip(items, collected, strict=True))
        else:
            each = collected if by_product else (replace(item, is_further=False) for item in collected)
            embedded = self.engine.embed(attach(each))
        products = photos_by_product(embedded)
        batches = iter(lambda: list(islice(products, ROWS_AT_ONCE)), [])
        return (result for batch in batches for result in tagger.tag(batch))

    def fill(
        self,
        table: TableSource,
        out: PathLike | None = None,
        *,
        min_precision: MinPrecision | None = None,
        answers: PathLike | None = None,
        no_notes: bool = False,
        changes: PathLike | None = None,
        group: str | None = None,
        skip_rows: Mapping[str, str | Sequence[str]] | None = None,
        closed: str | Sequence[str] = (),
        allowed: Listed | None = None,
        forbidden: Listed | None = None,
        new_share: NewShare = "auto",
        **reading: Any,
    ) -> Filled | Any:
        """Copy a table, with its blank label cells filled where the model is sure. A row's given cells are evidence.

        Only a person's answer changes a given cell. Each field gains C_status, C_suggestion and C_confidence.

        Args:
            table: A table or a DataFrame, with photos or text.
            out: The .csv, .tsv, .txt, .xlsx, .xlsm or .parquet file to write. A DataFrame needs none.
            min_precision: As in `predict`. A cell that is less sure stays blank. 0 fills every blank that applies.
            answers: The queue's table of answers. They go into the table, over the model's guesses and over blanks.
            no_notes: Add no column.
            changes: A table to write, with a row for each cell that was changed.
            group: A column, such as a product id. Its rows pool their photos, and share what their variants share.
            skip_rows: Rows to leave as they are, such as {"status": ["draft", "archived"]}.
            closed: Fields that take no new value from the text, besides those that were closed in training.
            allowed: As in `predict`.
            forbidden: As in `predict`.
            new_share: As in `predict`.
            **reading: How to read the table, as in `read_dataset`: `images_root`, `path_column`, `text_column`,
                `no_text`, `no_photos`, `blank_word`, `encoding`, `sheet_name` and `download`. With `strict`, a table
                is refused if it has no rows, or lacks a text column that the model reads.

        Returns:
            The counts of cells by field and status, and the rows that need attention. Without `out`, the filled
            DataFrame, with the same index and types.

        Example:
            >>> model.fill("arrivals.xlsx", "filled.xlsx").fields["colour"]["filled"]
            70
        """
        options = FillOptions(
            min_precision, group, new_share, allowed, forbidden, skip_rows, answers, no_notes, changes, reading, closed
        )
        return fill_table(self.engine, table, out, options)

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
        """Find the rows and photos most likely to be what is asked for.

        Args:
            images: The tables or photos to search, or the folder of a stored index.
            query: A phrase as a shopper types it, such as "mens navy shirts".
            attribute: The attribute to look for, in place of a phrase.
            object: The object to look for, in place of a phrase.
            where: As in `Index.search`.
            like: As in `Index.search`.
            top_k: How many results to return.
            offset: How many of the best to pass over first.
            synonyms: As in `index`.
        """
        check_paging(top_k, offset)
        index, add_images = prepare_index(Searcher.of(self.engine), self._collect(images), synonyms=synonyms)
        index.check(query, attribute=attribute, object=object, where=where, like=like)  # A typo should not cost a wait.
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
            out: A folder in which to store the index: a new or empty one, or an index to add to.
            prune: Also remove from `out` the rows and photos that are not among `images`, or can no longer be read.
            synonyms: What other words mean, such as {"kicks": "Sports Shoes"}, or a table with the columns `word` and
                `meaning`.

        Example:
            >>> model.index("photos/", out="index").added
            1200
        """
        index, add_images = prepare_index(Searcher.of(self.engine), self._collect(images), out, prune, synonyms)
        add_images()
        return index

    def save(self, folder: PathLike) -> None:
        """Write the model, for `load`.

        Args:
            folder: A new or empty folder, or an earlier model, which is replaced.
        """
        model_folder.save(self.engine.stored, folder)

    @needs_full_installation()
    def export(self, file: PathLike, *, bundle: bool = False) -> None:
        """Write the model in a form that runs without torch.

        Args:
            file: Where to write. By default it is one ONNX graph from pixels to pair probabilities.
            bundle: Write a folder instead: a model that holds its backbone too, and needs only novelpair-runtime.
        """
        stored = self.engine.stored
        if not bundle:
            from novelpair.training.export import write_single_graph

            check_suffix(file, [".onnx"])
            write_single_graph(self.engine.head(), self.engine.torch_method(), stored.backbone, file)
            return
        model_folder.claim(file)
        backbone = stored.backbone and replace(stored.backbone, graph=backbone_graph(stored.backbone))
        network = stored.network
        if network is None and self.head and self.method != AutoNetwork.name:
            from novelpair.training.export import network_graphs

            network = network_graphs(self.engine.torch_method())
        model_folder.save(replace(stored, backbone=backbone, network=network), file)

    def _collect(self, images: Inputs, reading: Reading | None = None) -> Iterator[Item] | np.ndarray:
        if hasattr(images, "shape") and not is_frame(images):
            return as_vectors(images)  # type: ignore[arg-type]
        return collect(images, reading or Reading(schema=self.schema))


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
    engine = Engine(replace(stored, fitted=stored.fitted.with_new_share(new_share)), device, executor)
    if stored.lineage.method not in BUILT_IN and stored.fitted.head and not stored.network:
        engine.torch_method()  # A missing plugin should show now.
    return Model(engine)
