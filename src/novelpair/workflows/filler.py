"""The scikit-learn face of `fill`."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from novelpair.data.readers.options import Reading
from novelpair.data.readers.rows import read_rows
from novelpair.errors import NovelpairError
from novelpair.filling.bars import MinPrecision
from novelpair.filling.predictor import ROWS_AT_ONCE
from novelpair.io.files import PathLike, write_whole
from novelpair.model import load
from novelpair.tables.nested_tables import is_frame
from novelpair.workflows.fill import choose_and_train


class Filler(TransformerMixin, BaseEstimator):
    """A scikit-learn transformer that fills the blank label cells of a pandas or polars DataFrame, as an imputer does.

    Args:
        fields: The label columns. By default, those that `propose_columns` finds.
        text_column: As in `read_dataset`.
        path_column: As in `read_dataset`.
        images_root: As in `read_dataset`.
        multi_valued: As in `read_dataset`.
        no_photos: As in `read_dataset`.
        closed: As in `train`.
        min_precision: A cell that is less sure stays blank. By default 0.9, and 0 fills every blank that applies.
        seed: As in `train`.

    Attributes:
        model_: The trained model.
        columns_: The columns that were read, learnt and passed over.
        classes_: By field, its values, in the order of `predict_proba`'s columns.

    Example:
        >>> make_pipeline(novelpair.Filler(min_precision=0)).fit(catalogue).transform(arrivals)
    """

    def __init__(
        self,
        fields: str | Sequence[str] | None = None,
        *,
        text_column: str | Sequence[str] | None = None,
        path_column: str | None = None,
        images_root: PathLike | None = None,
        multi_valued: str | Sequence[str] = (),
        no_photos: bool = False,
        closed: str | Sequence[str] = (),
        min_precision: MinPrecision | None = None,
        seed: int = 0,
    ) -> None:
        self.fields = fields
        self.text_column = text_column
        self.path_column = path_column
        self.images_root = images_root
        self.multi_valued = multi_valued
        self.no_photos = no_photos
        self.closed = closed
        self.min_precision = min_precision
        self.seed = seed

    def fit(self, frame: Any, y: Any = None) -> Self:
        """Learn from the labelled cells.

        Args:
            frame: A DataFrame.
            y: Not used.
        """
        _check_frame(frame)
        names = "text_column", "path_column", "images_root", "multi_valued", "no_photos"
        reading = {name: getattr(self, name) for name in names} | {"field": self.fields}
        self.columns_, self.model_ = choose_and_train(frame, reading, {"closed": self.closed, "seed": self.seed})
        self.classes_ = {field.name: np.array(field.values, object) for field in self.model_.fields}
        self.feature_names_in_ = np.array(list(frame.columns), object)
        self.n_features_in_ = len(self.feature_names_in_)
        return self

    def transform(self, frame: Any) -> Any:
        """A copy with its blanks filled where the model is sure, and with any field that it lacked.

        Args:
            frame: A DataFrame, or a Series of titles.
        """
        check_is_fitted(self)
        _check_frame(frame)
        filled: Any = self.model_.fill(frame, min_precision=self.min_precision, images_root=self.images_root)
        own = list(frame.columns) if hasattr(type(frame), "columns") else [filled.columns[0]]
        return filled[[name for name in filled.columns if name in own or name in self.classes_]]

    def predict_proba(self, frame: Any, field: str) -> np.ndarray:
        """[N, V]: for each row, the probability of each of `classes_[field]`. The field's own cell is not read.

        A single-valued field's rows sum to 1: the chance of a value that training lacks is shared among them all.

        Args:
            frame: A DataFrame, or a Series of titles.
            field: The field's header.
        """
        check_is_fitted(self)
        _check_frame(frame)
        engine = self.model_.engine
        column = self.model_.schema.field(field)
        reading = Reading(images_root=self.images_root, schema=self.model_.schema, needs_labels=False)
        rows = read_rows(frame, reading).rows
        images = engine.embed(photo for row in rows for photo in row.photos)
        readable = []
        for row in rows:
            photos = [image for image in islice(images, len(row.photos)) if image.vector is not None]
            cells = {name: cell for name, cell in row.labels.items() if name != column.name}
            if photos or row.text:
                readable.append((row.number - 1, photos, row.text, cells))
        next(images, None)  # Lets the stream close its cache and its progress bar.

        predictor = engine.predictor()
        probabilities = np.zeros((len(frame), len(column.values)))
        for start in range(0, len(readable), ROWS_AT_ONCE):
            places, *evidence = zip(*readable[start : start + ROWS_AT_ONCE], strict=True)
            predicted = predictor.predict(predictor.products(*evidence))
            probabilities[list(places)] = predicted.fields[column.name].probabilities
        if column.multi_valued:
            return probabilities
        probabilities += (1 - probabilities.sum(axis=1, keepdims=True)).clip(0) / len(column.values)
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> np.ndarray:
        """The columns that `transform` returns.

        Args:
            input_features: Those that it is given. By default, those of `fit`.
        """
        check_is_fitted(self)
        names = self.feature_names_in_ if input_features is None else input_features
        return np.array(list(dict.fromkeys([*names, *self.classes_])), object)

    def __getstate__(self) -> dict[str, Any]:
        """The model goes as the files that `save` writes, which later releases open."""
        state = dict(super().__getstate__())
        if "model_" in state:
            with TemporaryDirectory() as folder:
                self.model_.save(folder)
                files = (path for path in Path(folder).rglob("*") if path.is_file())
                state["model_"] = {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "model_" in state:
            with TemporaryDirectory() as folder:
                for name, content in state["model_"].items():
                    write_whole(Path(folder, name), content)
                state = state | {"model_": load(folder)}
        super().__setstate__(state)


def _check_frame(frame: Any) -> None:
    if not is_frame(frame):
        raise NovelpairError(f"Filler takes a pandas or polars DataFrame, and was given a {type(frame).__name__}.")
