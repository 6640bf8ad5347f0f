"""The report: what to expect of a model, and where it goes wrong."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from novelpair.backbones.embedded_dataset import EmbeddedDataset
from novelpair.backbones.spec import spec_of
from novelpair.datasets.audit import check
from novelpair.datasets.dataset import Dataset
from novelpair.datasets.reading import as_dataset
from novelpair.io.files import PathLike
from novelpair.labels.vocabulary import Pair, translate
from novelpair.model import Model
from novelpair.report import charts
from novelpair.report.html import write_page
from novelpair.workflows.evaluate import count_trained, evaluation_of, images_to_evaluate

_MOST_ATTRIBUTES, _MOST_OBJECTS = 20, 40
_CONFUSIONS, _STRIPS, _PHOTOS = 8, 8, 5


@dataclass(frozen=True)
class _Tagged:
    path: str
    truth: Pair | None
    """None for a label that the model lacks."""
    predicted: Pair


def write_report(model: Model, data: Dataset | PathLike, out: PathLike, *, split: str = "test") -> None:
    """Write one self-contained page on what to expect of a model, and where it goes wrong.

    Its figures have every attribute × object as a candidate, as `predict` does.

    Args:
        model: A trained model.
        data: A data set, or the path of one.
        out: The .html file to write.
        split: "train", "val" or "test". Data without a split is used whole.
    """
    data = as_dataset(data)
    images = images_to_evaluate(model, data, split)
    result, tagged = evaluation_of(model, images, "open", 1), _tagged(model, images)
    write_page(
        "report.html",
        out,
        title=f"Report on {model.method}",
        model=model,
        features=spec_of(model._backbone),
        result=result,
        trained=count_trained(model, images),
        closed=evaluation_of(model, images, "closed", 1),
        curve=charts.curve(result) if result.curve else None,
        reliability=result.reliability and charts.reliability(result.reliability),
        map=_map(model, tagged),
        confusions=_confusions(tagged),
        strips=_strips(model, images, tagged),
        seen=set(model.seen_pairs),
        problems=check(data).problems,
    )


def _tagged(model: Model, images: EmbeddedDataset) -> list[_Tagged]:
    vocabulary = model._head.vocabulary
    codes = translate(images.data.labels, images.data.vocabulary, vocabulary)
    known = vocabulary.holds(codes)
    rows = zip(
        images.data.paths, vocabulary.decode(codes * known[:, None]), known, model.predict(images.vectors), strict=True
    )
    return [
        _Tagged(path, truth if is_known else None, (str(found.tags[0].attribute), str(found.tags[0].object)))
        for path, truth, is_known, found in rows
    ]


def _map(model: Model, tagged: list[_Tagged]) -> dict[str, Any]:
    """Objects down and attributes across. A large vocabulary shows its commonest labels, and a picture of the whole."""
    head = model._head
    counts, tested, right = np.zeros((3, len(model.objects), len(model.attributes)), dtype=int)
    counts[tuple(head.seen.T[::-1])] = model._head.counts
    judged = [row for row in tagged if row.truth]
    places = tuple(head.vocabulary.encode(row.truth for row in judged if row.truth).T[::-1])
    np.add.at(tested, places, 1)
    np.add.at(right, places, [row.truth == row.predicted for row in judged])
    objects, attributes = (np.argsort(-counts.sum(axis=axis), kind="stable") for axis in (1, 0))
    accuracy = np.where(tested, 100 * right / np.maximum(tested, 1), np.nan)
    whole = np.ix_(objects, attributes)
    is_cut = len(attributes) > _MOST_ATTRIBUTES or len(objects) > _MOST_OBJECTS
    attributes = attributes[:_MOST_ATTRIBUTES]
    return {
        "attributes": [model.attributes[index] for index in attributes],
        "rows": [
            (
                model.objects[row],
                zip(counts[row, attributes], tested[row, attributes], accuracy[row, attributes], strict=True),
            )
            for row in objects[:_MOST_OBJECTS]
        ],
        "overview": charts.overview(counts[whole], accuracy[whole]) if is_cut else None,
    }


def _confusions(tagged: list[_Tagged]) -> list[dict[str, Any]]:
    paths = defaultdict(list)
    for row in tagged:
        if row.truth and row.truth != row.predicted:
            paths[row.truth, row.predicted].append(row.path)
    commonest = sorted(paths.items(), key=lambda item: -len(item[1]))[:_CONFUSIONS]
    return [
        {"truth": key[0], "predicted": key[1], "count": len(found), "paths": found[:_PHOTOS]}
        for key, found in commonest
    ]


def _strips(model: Model, images: EmbeddedDataset, tagged: list[_Tagged]) -> list[dict[str, Any]]:
    """For the unseen pairs with most photos: not those that happen to work best."""
    seen = set(model.seen_pairs)
    queries = Counter(row.truth for row in tagged if row.truth and row.truth not in seen).most_common(_STRIPS)
    index, strips = model.index(images.vectors), []
    for (attribute, object_), _ in queries:
        found = index.search(attribute=attribute, object=object_, top_k=_PHOTOS)
        strips.append({"pair": (attribute, object_), "rows": [tagged[int(match.path)] for match in found]})
    return strips
