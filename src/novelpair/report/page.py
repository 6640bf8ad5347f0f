"""The report: what to expect of a model, and where it goes wrong."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from novelpair.backbones.embedded_dataset import EmbeddedDataset
from novelpair.backbones.spec import spec_of
from novelpair.datasets.audit import check
from novelpair.datasets.dataset import Dataset
from novelpair.datasets.reading import as_dataset
from novelpair.inference.results import Prediction
from novelpair.io.files import PathLike
from novelpair.labels.vocabulary import ATTRIBUTE, OBJECT, Pair, is_complete, translate
from novelpair.model import Model
from novelpair.report import charts
from novelpair.report.fields import field_rows
from novelpair.report.html import check_not_input, write_page
from novelpair.workflows.evaluate import count_trained, evaluation_of, images_to_evaluate

_MOST_ATTRIBUTES = 20
_MOST_OBJECTS = 40
_CONFUSIONS = 8
_STRIPS = 8
_PHOTOS = 5


@dataclass(frozen=True)
class _Tagged:
    """A photo that has both labels of the pair."""

    path: str
    truth: Pair
    is_known: bool
    """Whether the model has both labels."""
    predicted: Pair


def write_report(model: Model, data: Dataset | PathLike, out: PathLike, *, split: str = "test") -> None:
    """Write one self-contained page on what to expect of a model, and where it goes wrong.

    Its figures have every attribute × object as a candidate, as `predict` does. Blank cells are left out, and
    the figures of pairs are of the rows that have both labels.

    Args:
        model: A trained model.
        data: A data set, or the path of one.
        out: The .html file to write.
        split: "train", "val" or "test". Data without a split is used whole.
    """
    data = as_dataset(data, model.schema)
    check_not_input(out, data)
    images = images_to_evaluate(model, data, split)
    result = evaluation_of(model, images, "open", 1)
    predictions = model.predict(images.vectors).predictions
    complete = np.flatnonzero(is_complete(images.data.labels))
    paired = images.take(complete)
    tagged = _tagged(model, paired.data, [predictions[row] for row in complete])
    write_page(
        "report.html",
        out,
        title=f"Report on {model.method}",
        model=model,
        features=spec_of(model._backbone),
        result=result,
        images=len(images.data),
        fields=field_rows(model, images.data, predictions, result),
        unfamiliar=sum(prediction.unfamiliar for prediction in predictions),
        unknown=sum(not row.is_known for row in tagged),
        new_mistakes=_mistakes_on_new_pairs(model, tagged),
        trained=count_trained(model, images),
        closed=evaluation_of(model, images, "closed", 1),
        curve=charts.curve(result) if result.curve else None,
        reliability=result.reliability and charts.reliability(result.reliability),
        map=_map(model, tagged),
        confusions=_confusions(tagged),
        strips=_strips(model, paired, tagged),
        seen=set(model.seen_pairs),
        problems=check(data).problems,
    )


def _tagged(model: Model, data: Dataset, predictions: Sequence[Prediction]) -> list[_Tagged]:
    vocabulary = model._head.vocabulary
    codes = translate(data.labels, data.vocabulary, vocabulary)
    is_known = vocabulary.holds(codes)
    tagged = []
    for row, (attribute, object_) in enumerate(data.vocabulary.decode(data.labels)):
        # The model's spelling of each label that it has, which may differ from the data's in case.
        if codes[row, ATTRIBUTE] < len(vocabulary.attributes):
            attribute = vocabulary.attributes[codes[row, ATTRIBUTE]]
        if codes[row, OBJECT] < len(vocabulary.objects):
            object_ = vocabulary.objects[codes[row, OBJECT]]
        tag = predictions[row].tags[0]
        predicted = tag.attribute or "", tag.object or ""
        tagged.append(_Tagged(data.paths[row], (attribute, object_), bool(is_known[row]), predicted))
    return tagged


def _mistakes_on_new_pairs(model: Model, tagged: list[_Tagged]) -> dict[str, float] | None:
    """In percent, from the tags that `predict` gives. None if there is no such mistake."""
    seen = set(model.seen_pairs)
    new = [row for row in tagged if row.truth not in seen]
    wrong = [row for row in new if row.predicted != row.truth]
    if not wrong:
        return None
    attribute_right = sum(row.predicted[ATTRIBUTE] == row.truth[ATTRIBUTE] for row in wrong)
    object_right = sum(row.predicted[OBJECT] == row.truth[OBJECT] for row in wrong)
    as_seen = sum(row.predicted in seen for row in wrong)
    return {
        "attribute_right": 100 * attribute_right / len(wrong),
        "object_right": 100 * object_right / len(wrong),
        "neither_right": 100 * (len(wrong) - attribute_right - object_right) / len(wrong),
        "as_seen": 100 * as_seen / len(new),
        "as_new": 100 * (len(wrong) - as_seen) / len(new),
    }


def _map(model: Model, tagged: list[_Tagged]) -> dict[str, Any]:
    """Objects down and attributes across. A large vocabulary shows its commonest labels, and a picture of the whole."""
    head = model._head
    counts, tested, right = np.zeros((3, len(model.objects), len(model.attributes)), dtype=int)
    counts[tuple(head.seen.T[::-1])] = model._head.counts
    judged = [row for row in tagged if row.is_known]
    places = tuple(head.vocabulary.encode(row.truth for row in judged).T[::-1])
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
        if row.truth != row.predicted:
            paths[row.truth, row.predicted].append(row.path)
    commonest = sorted(paths.items(), key=lambda item: -len(item[1]))[:_CONFUSIONS]
    return [
        {"truth": key[0], "predicted": key[1], "count": len(found), "paths": found[:_PHOTOS]}
        for key, found in commonest
    ]


def _strips(model: Model, images: EmbeddedDataset, tagged: list[_Tagged]) -> list[dict[str, Any]]:
    """For the unseen pairs with most photos: not those that happen to work best."""
    seen = set(model.seen_pairs)
    queries = Counter(row.truth for row in tagged if row.is_known and row.truth not in seen).most_common(_STRIPS)
    index = model.index(images.vectors)
    strips = []
    for (attribute, object_), _ in queries:
        found = index.search(attribute=attribute, object=object_, top_k=_PHOTOS)
        strips.append({"pair": (attribute, object_), "rows": [tagged[int(match.path)] for match in found]})
    return strips
