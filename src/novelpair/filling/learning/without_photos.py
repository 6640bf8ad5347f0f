"""Training for a method that learns from the labels alone. Only the held-out photos are embedded, to calibrate it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from novelpair.audit.file_problems import without_unreadable
from novelpair.backbones.embedded_dataset import EmbeddedDataset
from novelpair.data.dataset import Dataset, recoded, split_names
from novelpair.errors import NovelpairError
from novelpair.evidence.photos import Photos
from novelpair.filling.learning.pipeline import Trained, cross_validate, finish, without_test
from novelpair.io.images import UnreadableImage, digest, read_file
from novelpair.pairs.familiarity import fit_familiarity
from novelpair.training.folds import photo_groups, plan_folds
from novelpair.training.request import AnyRequest

_MOST_HELD_OUT = 2000


def with_digests_only(data: Dataset) -> EmbeddedDataset:
    """A photo's vector is its file's digest. That is enough to keep identical files on one side of a split."""
    digests = []
    faults = {}
    for row, path in enumerate(data.paths):
        try:
            digests.append(digest(read_file(path)))
        except UnreadableImage as error:
            faults[row] = str(error)
    data = without_unreadable(data, faults)
    if not digests:
        raise NovelpairError(
            f"{data.source} has no usable images. {data.problems[-1].message if faults else ''}".strip()
        )
    return EmbeddedDataset(data, np.array([list(content) for content in digests], np.float32), digests)


def train_without_photos(
    request: AnyRequest, images: EmbeddedDataset, embed: Callable[[Dataset], EmbeddedDataset]
) -> Trained:
    """`images` are from `with_digests_only`. A validation split of the user's is used whole."""
    images, folds = plan_folds(request, without_test(images))
    (split,) = folds.splits
    splits = np.array(split_names(split))
    rows = np.flatnonzero(splits == "val")
    if folds.refit:
        rows = np.sort(np.random.default_rng(request.seed).permutation(rows)[:_MOST_HELD_OUT])
    held = embed(images.data.take(rows))
    readable = set(held.digests)
    rows = np.array([row for row in rows if images.digests[row] in readable])

    # The other rows keep a vector of zeros, which the method never reads. Those that were held out take no part.
    vectors = np.zeros((len(images.data), held.vectors.shape[1]), np.float32)
    vectors[rows] = held.vectors
    splits[splits == "val"] = "test"
    splits[rows] = "val"
    folds = replace(folds, splits=[replace(split, splits=splits)])
    images = replace(images, vectors=vectors)
    trained = finish(request, images, folds, cross_validate(request, images, folds))
    head = trained.fitted.head
    assert head is not None
    groups = photo_groups(held, request.group)
    head = replace(
        head, familiarity=fit_familiarity(held.vectors, recoded(held.data, head.schema), groups, folds.share)
    )
    photos = Photos(head, trained.fitted.schema.fields)
    return replace(trained, fitted=replace(trained.fitted, sources=trained.fitted.sources | {Photos.name: photos}))
