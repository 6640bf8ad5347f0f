"""The report: what to expect of a model, and where it goes wrong."""

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from novelpair.audit.checking import check
from novelpair.backbones.spec import spec_of
from novelpair.data.dataset import Dataset
from novelpair.data.outputs import check_output
from novelpair.data.readers.options import Reading
from novelpair.data.readers.rows import TableSource, read_rows
from novelpair.data.reading import as_dataset, read_dataset
from novelpair.data.row import Rows
from novelpair.evaluation.results import Evaluation
from novelpair.filling.bars import USUAL_BAR
from novelpair.filling.held_out import HeldOut, field_accuracies
from novelpair.io.files import PathLike, check_not_among, check_suffix
from novelpair.labels.vocabulary import is_among, is_complete
from novelpair.model import Model
from novelpair.report import charts
from novelpair.report.fields import field_account
from novelpair.report.html import PAGE_SUFFIXES, write_page
from novelpair.report.work import work_at_bars
from novelpair.tables.nested_tables import is_frame
from novelpair.workflows.evaluate import count_trained, evaluation_of, held_out_of, images_to_evaluate, is_about_pairs

_MOST_ATTRIBUTES = 20
_MOST_OBJECTS = 40
_STRIPS = 8
_PHOTOS = 5
_OF_BLANKS = "blank_cells", "unlabelled_rows"
_OF_TRAINING_DATA = "doubtful_labels", "few_images", "no_split", "too_few_labels", "unconnected_pairs"


def write_report(
    model: Model,
    data: Dataset | TableSource,
    out: PathLike,
    *,
    split: str = "test",
    name: str | None = None,
    **reading: Any,
) -> None:
    """Write one self-contained page on what to expect of a model, and where it goes wrong.

    Given a table, it opens with what `Model.fill` would do to its blanks. The accuracies are those of `evaluate` in
    the open world. A model of photos and one pair also gets the papers' figures, on data that has a split.

    Args:
        model: A trained model.
        data: A table, a data set, or the path of one.
        out: The .html file to write.
        split: Whose labelled cells to judge on: "train", "val" or "test". Data without a split is used whole.
        name: What to call the model, such as its folder.
        **reading: As in `read_dataset`.
    """
    table = _table_to_fill(model, data, reading)
    judged = None
    if table and not any(row.labels for row in table.rows):
        check_suffix(out, PAGE_SUFFIXES)
        check_not_among(out, [table.path])
    else:
        data = data if isinstance(data, Dataset) else read_dataset(data, schema=model.schema, **reading)
        data = as_dataset(data, model.schema)
        check_output(out, PAGE_SUFFIXES, data)
        if table:  # Rows without labels are what the model is for, and the page counts them as blanks.
            data = replace(data, problems=tuple(own for own in data.problems if own.kind not in _OF_BLANKS))
        judged = _judged(model, data, split)
    work = work_at_bars(model, table) if table else {}
    write_page(
        "report.html",
        out,
        title=f"Report on {name or 'the model'}",
        model=model,
        features=spec_of(model.engine.stored.backbone),
        table=table,
        work=work,
        usual=work.get(USUAL_BAR),
        judged=judged,
    )


def _table_to_fill(model: Model, data: Dataset | TableSource, reading: dict[str, Any]) -> Rows | None:
    is_file = isinstance(data, str | os.PathLike) and Path(data).expanduser().is_file()
    if not (is_file or is_frame(data)):
        return None
    own = {name: value for name, value in reading.items() if name not in ("values", "attributes")}
    return read_rows(data, Reading(**own, schema=model.schema, needs_labels=False))


def _judged(model: Model, data: Dataset, split: str) -> dict[str, Any]:
    """The part of the page that is about labelled cells."""
    images = images_to_evaluate(model, data, split)
    rows = held_out_of(model, images)
    pairs = None
    if is_about_pairs(model, data):
        result, _ = evaluation_of(model, rows, "open", 1)
        figures, row_accuracy = result.fields, result.row_accuracy
        pairs = _pairs(model, rows, result)
    else:
        figures, row_accuracy = field_accuracies(rows.outcomes.labels, rows.labels, rows.right)
    estimates = model.summary.expected.fields
    left_out = _OF_BLANKS if data.splits is not None and "train" in data.splits else _OF_BLANKS + _OF_TRAINING_DATA
    return {
        "data": rows.data,
        "split": "labelled" if data.splits is None else split,
        "fields": [field_account(own, rows, figures[own.name], estimates.get(own.name)) for own in model.fields],
        "row_accuracy": row_accuracy,
        "unfamiliar": int(rows.outcomes.unfamiliar.sum()),
        "trained": count_trained(model, images),
        "pairs": pairs,
        "problems": [problem for problem in check(data).problems if problem.kind not in left_out],
    }


def _pairs(model: Model, rows: HeldOut, result: Evaluation) -> dict[str, Any] | None:
    if not result.reliability:
        return None
    return {
        "open": result,
        "closed": evaluation_of(model, rows, "closed", 1)[0],
        "curve": charts.curve(result) if result.curve else None,
        "reliability": charts.reliability(result.reliability),
        "unknown": int((is_complete(rows.pairs) & ~model.schema.vocabulary.holds(rows.pairs)).sum()),
        "new_mistakes": _mistakes_on_new_pairs(rows),
        "map": _map(model, rows),
        "strips": _strips(model, rows),
    }


def _mistakes_on_new_pairs(rows: HeldOut) -> dict[str, float] | None:
    """In percent, from the tags that `predict` gives. None if there is no such mistake."""
    tags = rows.outcomes.pairs[rows.is_new]
    right = tags == rows.pairs[rows.is_new]
    wrong = ~right.all(axis=1)
    if not wrong.any():
        return None
    as_seen = is_among(tags, rows.predictor.fitted.seen)
    attribute_right, object_right = 100 * right[wrong].mean(axis=0)
    return {
        "attribute_right": attribute_right,
        "object_right": object_right,
        "neither_right": 100 - attribute_right - object_right,
        "as_seen": 100 * as_seen.mean(),
        "as_new": 100 * (wrong & ~as_seen).mean(),
    }


def _map(model: Model, rows: HeldOut) -> dict[str, Any]:
    """Objects down and attributes across. A large vocabulary shows its commonest labels, and a picture of the whole."""
    counts, tested, right = np.zeros((3, len(model.objects), len(model.attributes)), dtype=int)
    counts[tuple(rows.predictor.fitted.seen.T[::-1])] = model.engine.stored.lineage.counts
    judged = is_complete(rows.pairs) & model.schema.vocabulary.holds(rows.pairs)
    places = tuple(rows.pairs[judged].T[::-1])
    np.add.at(tested, places, 1)
    np.add.at(right, places, (rows.outcomes.pairs == rows.pairs).all(axis=1)[judged])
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


def _strips(model: Model, rows: HeldOut) -> list[dict[str, Any]]:
    """Searches by photo alone, for the unseen pairs with most photos: not those that happen to work best."""
    data = rows.data
    searched = np.flatnonzero(is_complete(rows.pairs) & (data.paths != ""))
    if not model.head or not len(searched):
        return []
    is_query = (rows.is_new & model.schema.vocabulary.holds(rows.pairs))[searched]
    queries = Counter(model.schema.vocabulary.decode(rows.pairs[searched][is_query])).most_common(_STRIPS)
    index = model.index(rows.products.vectors[np.searchsorted(rows.products.owners, searched)])
    strips = []
    for pair, _ in queries:
        places = searched[[match.id for match in index.search(attribute=pair[0], object=pair[1], top_k=_PHOTOS)]]
        right = (rows.pairs[places] == model.schema.vocabulary.encode([pair])).all(axis=1)
        strips.append(
            {"pair": pair, "rows": zip(places, right, data.vocabulary.decode(data.labels[places]), strict=True)}
        )
    return strips
