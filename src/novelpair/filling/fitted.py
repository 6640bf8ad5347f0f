"""All that training produces, as plain values and arrays. The names of these classes' fields are a stored format."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from novelpair.backbones.spec import Backbone
from novelpair.evidence.photos import Photos
from novelpair.evidence.sources import Sources
from novelpair.filling.applicability import Applicability
from novelpair.filling.ranking.format_3 import Combiners
from novelpair.filling.ranking.ranker import Ranker
from novelpair.filling.summary import Summary
from novelpair.filling.trees import Tree
from novelpair.labels.schema import Schema
from novelpair.labels.vocabulary import Codes
from novelpair.pairs.auto_network import AutoNetwork
from novelpair.pairs.new_share import NewShare, parse_new_share
from novelpair.pairs.trained_head import TrainedHead
from novelpair.training.epochs import Epoch


@dataclass(frozen=True, eq=False)
class Lineage:
    """What a model was asked to be, and what it was trained on."""

    method: str
    settings: dict[str, Any]
    """As they were before validation chose some."""
    seed: int
    summary: Summary
    counts: np.ndarray
    """[S]: the training rows of each seen pair."""
    digests: np.ndarray
    """Short digests of the training photos and texts, to notice when they are evaluated."""
    blanks: dict[str, np.ndarray] = field(default_factory=dict)
    """For each field, the digests of those whose cell was blank."""
    history: list[Epoch] = field(default_factory=list)
    group: str | None = None
    new_share: NewShare = "auto"
    listed_values: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class FittedModel:
    """All that decides a prediction."""

    schema: Schema
    seen: Codes
    """[S, 2]: the training pairs, sorted."""
    sources: Sources
    ranker: Ranker | None = None
    combiners: Combiners | None = None
    """What a model of format 3 has in place of a ranker. With neither, the photos' head gives the probabilities."""
    trees: tuple[Tree, ...] = ()
    applicability: Applicability | None = None
    closed: tuple[str, ...] = ()
    """The fields that take no new value."""
    listed: dict[str, list[str]] = field(default_factory=dict)
    """For some of those, the only values that may be suggested. The model knows the others too."""

    @property
    def photos(self) -> Photos | None:
        return self.sources.get(Photos.name)

    @property
    def head(self) -> TrainedHead | None:
        return self.photos.head if self.photos else None

    @property
    def reads_photos(self) -> bool:
        return any(source.reads_photos for source in self.sources.values())

    @property
    def is_head_alone(self) -> bool:
        return self.ranker is None and self.combiners is None

    @property
    def counts_products(self) -> bool:
        """Whether a product's photos are pooled. The papers' methods judge each photo by itself."""
        return not self.is_head_alone or bool(self.head and self.head.method == AutoNetwork.name)

    @property
    def scores_pairs_jointly(self) -> bool:
        """Otherwise a pair's probability is the product of its two fields'."""
        return bool(self.head and not self.schema.text and self.head.schema.vocabulary == self.schema.vocabulary)

    def with_new_share(self, new_share: NewShare) -> "FittedModel":
        share = parse_new_share(new_share)
        if self.photos is None:
            return self
        photos = replace(self.photos, head=self.photos.head.with_new_share(share))
        return replace(self, sources=self.sources | {Photos.name: photos})

    def fingerprint(self) -> str:
        """Indexes and spot checks are kept under it, so that of a stored model must not change."""
        head = self.head
        facts = self.schema.fields, head and head.fingerprint(), head and head.calibration.model_dump_json()
        total = hashlib.sha256(ascii(facts).encode())
        earlier = self.combiners
        arrays = [combiner.weights for combiner in earlier.fields.values()] if earlier else []
        arrays += head.associations.values() if head else ()
        arrays += earlier.words.weights.values() if earlier and earlier.words else ()
        arrays += [network.hidden for network in self.ranker.networks] if self.ranker else ()
        for array in arrays:
            total.update(np.ascontiguousarray(array).data)
        return total.hexdigest()[:16]


@dataclass(frozen=True)
class StoredModel:
    fitted: FittedModel
    lineage: Lineage
    backbone: Backbone | None
    """None for a model that was trained on ready-made vectors, or that reads only text."""
    network: bytes | None = None
    """What `OnnxNetwork` opens. Only a bundle has it, and `auto` needs none."""
