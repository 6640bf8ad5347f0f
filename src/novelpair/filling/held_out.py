"""Labelled products, with a model that was trained without them. The forecast, `evaluate` and `report` use these.

They take the path of `fill` and `predict`, with every label cell hidden.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from novelpair.backbones.embedded_dataset import EmbeddedDataset
from novelpair.data.dataset import Dataset, labels_for, product_numbers
from novelpair.evidence.products import Products
from novelpair.filling.bars import USUAL_BAR
from novelpair.filling.deciding import decide
from novelpair.filling.predictor import ROWS_AT_ONCE, Predicted, Predictor
from novelpair.labels.schema import Field, Labels, Schema, blanked, cell_values, has_label, pair_labels
from novelpair.labels.vocabulary import Codes, Mask, fold, is_among, is_complete
from novelpair.pairs.fields import is_right, micro_f1
from novelpair.pairs.probabilities import Calibration
from novelpair.pairs.scoring import Scorer


def products_in(images: EmbeddedDataset, schema: Schema, each_photo: bool = False) -> tuple[Dataset, Products]:
    """A row for each product, and the products as a model with this schema takes them.

    With `each_photo`, every photo counts by itself, as it does for the papers' methods.
    """
    data = images.data
    numbers = np.arange(len(data)) if each_photo else product_numbers(data)
    firsts = np.unique(numbers, return_index=True)[1]
    photos = np.flatnonzero(data.paths != "") if images.vectors.shape[1] else np.arange(0)
    photos = photos[np.argsort(numbers[photos], kind="stable")]
    is_whole = len(photos) == len(data) and (np.diff(photos) > 0).all()
    data = data.take(firsts)
    texts = data.texts if schema.text else [""] * len(data)
    vectors = images.vectors if is_whole else images.vectors[photos]
    return data, Products(texts, vectors, numbers[photos], labels_for(schema, data, known_only=True))


@dataclass(frozen=True)
class Judged:
    """What was decided for some products, at the usual bar."""

    labels: Labels
    """The likeliest of the model's own values."""
    copied: dict[str, np.ndarray]
    """The new values that are suggested in their place, or empty strings."""
    sureness: dict[str, np.ndarray]
    """The confidences, or 0 where a cell is accepted at no bar."""
    applies: dict[str, Mask]
    pairs: Codes
    """Each product's best tag."""
    unfamiliar: Mask
    scorer: Scorer
    calibration: Calibration
    """Of the products against any pairs."""


@dataclass(frozen=True)
class HeldOut:
    predictor: Predictor
    data: Dataset
    """A row for each of the products."""
    products: Products

    @classmethod
    def of(cls, predictor: Predictor, images: EmbeddedDataset) -> "HeldOut":
        return cls(predictor, *products_in(images, predictor.schema, not predictor.fitted.counts_products))

    @cached_property
    def labels(self) -> Labels:
        """As the model codes them. Values that it lacks come after its own."""
        return labels_for(self.predictor.schema, self.data)

    @cached_property
    def pairs(self) -> Codes:
        return pair_labels(self.predictor.schema, self.labels)

    @cached_property
    def is_seen(self) -> Mask:
        return is_among(self.pairs, self.predictor.fitted.seen) & is_complete(self.pairs)

    @property
    def is_new(self) -> Mask:
        return is_complete(self.pairs) & ~self.is_seen

    def predictions(self) -> Iterator[Predicted]:
        """In order, and in bounded memory."""
        for start in range(0, len(self.products), ROWS_AT_ONCE):
            batch = self.products.take(np.arange(start, min(start + ROWS_AT_ONCE, len(self.products))))
            hidden = {name: blanked(cells, np.ones(len(batch), bool)) for name, cells in batch.cells.items()}
            yield self.predictor.predict(replace(batch, cells=hidden))

    @cached_property
    def outcomes(self) -> Judged:
        predictor = self.predictor
        decisions = defaultdict(list)
        pairs = []
        unfamiliar = []
        codes = []
        for predicted in self.predictions():
            decided = decide(predictor, predicted, dict.fromkeys(predicted.fields, USUAL_BAR))
            for name, decision in decided.items():
                decisions[name].append(decision)
            if predictor.fitted.scores_pairs_jointly and predicted.photos:
                pairs.append(predictor.candidates.pairs[predictor.best_pairs(predicted).columns[:, 0]])
            else:
                pairs.append(pair_labels(predictor.schema, {name: decided[name].labels for name in decided}))
            unfamiliar.append(predicted.unfamiliar)
            scorer, calibration = predictor.pair_scores(predicted)
            codes.append(scorer.images)

        def joined(member: str) -> dict[str, np.ndarray]:
            return {name: np.concatenate([getattr(part, member) for part in own]) for name, own in decisions.items()}

        eligible = joined("eligible")
        return Judged(
            labels=joined("labels"),
            copied=joined("copied"),
            sureness={name: confidences * eligible[name] for name, confidences in joined("confidences").items()},
            applies=joined("applies"),
            pairs=np.concatenate(pairs),
            unfamiliar=np.concatenate(unfamiliar),
            scorer=Scorer(scorer.network, tuple(map(np.concatenate, zip(*codes, strict=True)))),
            calibration=calibration,
        )

    @cached_property
    def pair_scores(self) -> tuple[Scorer, Calibration]:
        """Of the products against any pairs."""
        photos = self.predictor.photos
        if photos and self.predictor.fitted.is_head_alone and len(self.products.owners) == len(self.products):
            return Scorer.of(photos.network, self.products.vectors), photos.head.calibration
        return self.outcomes.scorer, self.outcomes.calibration

    @cached_property
    def right(self) -> dict[str, Mask]:
        """Whether each suggestion is the product's own value, whatever its case."""
        right = {}
        for name, labels in self.labels.items():
            right[name] = is_right(self.outcomes.labels[name], labels)
            for row in np.flatnonzero((self.outcomes.copied[name] != "") & has_label(labels)).tolist():
                truth = self.data.schema.field(name).values[self.data.codes[name][row]]
                right[name][row] = fold(self.outcomes.copied[name][row]) == fold(truth)
        return right

    def suggestions(self, field: Field, rows: np.ndarray) -> list[list[str]]:
        known = cell_values(field, self.outcomes.labels[field.name][rows])
        return [[new] if new else own for new, own in zip(self.outcomes.copied[field.name][rows], known, strict=True)]


def field_accuracies(
    predicted: Labels, truth: Labels, right: dict[str, Mask]
) -> tuple[dict[str, dict[str, float | None]], float]:
    """Each field's figures, and the percent of rows whose every cell is right. Blank cells are left out."""
    is_wrong = []
    figures: dict[str, dict[str, float | None]] = {}
    for name, labels in truth.items():
        known = has_label(labels)
        is_wrong.append(known & ~right[name])
        figure, value = "f1" if labels.ndim == 2 else "accuracy", None
        if known.any() and labels.ndim == 2:
            value = micro_f1(predicted[name][known], labels[known])
        elif known.any():
            value = 100 * float(right[name][known].mean())
        figures[name] = {"images": int(known.sum()), figure: value}
    return figures, 100 * float(1 - np.any(is_wrong, axis=0).mean())
