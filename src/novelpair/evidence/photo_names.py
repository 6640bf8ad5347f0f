"""A value's name against the photo, where the backbone puts photos and texts into one space."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from novelpair.evidence.products import Products
from novelpair.evidence.source import Evidence, Scores, TrainingSet
from novelpair.labels.schema import Field

_COSINE_SCALE = 100
"""That at which CLIP and SigLIP are trained."""


@dataclass(frozen=True, eq=False)
class PhotoNames:
    name: ClassVar = "photo_names"
    reads_photos: ClassVar = True

    vectors: dict[str, np.ndarray]
    """[V, E] for each field."""

    @classmethod
    def fit(cls, training: TrainingSet) -> Self | None:
        spec = training.features
        if spec is None or spec.kind == "pixels":
            return None
        from novelpair.backbones.encoders.text import as_words, joint_size
        from novelpair.backbones.hub import weights_folder
        from novelpair.methods.blocks.prompts import cached_vectors

        if not joint_size(weights_folder(spec)):
            return None
        vectors = {}
        for field in training.fields:
            phrases = [as_words(f"{value} {field.name}") for value in field.values]
            vectors[field.name] = cached_vectors(spec, phrases, training.device)
        return cls(vectors)

    def logits(self, products: Products, field: Field) -> np.ndarray:
        """[N, V]: the scaled cosines, and 0 for a product without a photo."""
        vectors = self.vectors[field.name]
        pooled = np.zeros((len(products), vectors.shape[1]), np.float32)
        if len(products.owners):
            # Every kind of features ends with the backbone's own.
            np.add.at(pooled, products.owners, products.vectors[:, -vectors.shape[1] :])
        lengths = np.maximum(np.linalg.norm(pooled, axis=1, keepdims=True), 1e-12)
        return _COSINE_SCALE * (pooled / lengths) @ vectors.T

    def scores(self, products: Products, fields: Sequence[Field]) -> Iterator[Scores | None]:
        for field in fields:
            logits = self.logits(products, field)
            yield Scores(logits - logits.mean(axis=1, keepdims=True)) if len(products.owners) else None

    def explain(self, products: Products, field: Field, values: np.ndarray) -> Iterator[tuple[int, Evidence]]:
        agrees = self.logits(products, field).argmax(axis=1) == values
        for row in np.flatnonzero(products.has_photo & agrees).tolist():
            yield row, Evidence(photo=True)
