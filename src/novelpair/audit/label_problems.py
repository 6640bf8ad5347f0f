"""Problems that the labels and the split alone show. No file is opened."""

import difflib
import re
from collections.abc import Iterator

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from novelpair.audit.value_problems import value_problems
from novelpair.data.dataset import (
    FEW_IMAGES,
    SPLITS,
    Dataset,
    Finding,
    Problem,
    counted_as,
    findings_in,
    labels_by_field,
    one_row_each,
    part_or_all,
)
from novelpair.errors import some
from novelpair.labels.schema import has_label, value_counts
from novelpair.labels.vocabulary import (
    ATTRIBUTE,
    BLANK,
    OBJECT,
    Codes,
    distinct_pairs,
    fold,
    is_among,
    is_complete,
    positions,
)

_MOST_NAMED = 10
_LIKELY_TYPO = 0.85  # "Capris" and "Caps" have 0.8.


def label_problems(data: Dataset) -> Iterator[Problem]:
    """A product counts once, however many photos it has."""
    data = one_row_each(data)
    train = part_or_all(data, "train")
    if not len(train) and not data.listed_values:
        yield Problem(
            "no_training_images", f"No usable {_thing(data)} is in the train split. Run novelpair split.", True
        )
        return
    yield from value_problems(data)
    yield from _too_few_labels(train)
    yield from _blanks(data)
    yield from _untrained_labels(data, train)
    yield from _doubtful_labels(train)

    train = train.take(is_complete(train.labels))
    if not len(train) or not data.schema.is_one_pair or data.schema.text:  # The rest concerns benchmarks.
        return
    pairs = distinct_pairs(train.labels)
    yield from _unconnected(train, pairs)
    yield from _thin_pairs(train, pairs)
    if data.splits is None:
        yield Problem("no_split", "There is no split, so train will make its own. To fix one, run novelpair split.")
    else:
        yield from _split_problems(data.take(is_complete(data.labels)), pairs)


def _thing(data: Dataset) -> str:
    return "row" if data.schema.text else "image"


def _names(data: Dataset, pairs: Codes) -> str:
    return some([" ".join(pair).strip() for pair in data.vocabulary.decode(pairs)])


def _too_few_labels(train: Dataset) -> Iterator[Problem]:
    schema = train.schema
    for column, kind, header in (ATTRIBUTE, "attribute", schema.attribute), (OBJECT, "object", schema.object):
        labels = train.labels[:, column]
        if header and header not in train.listed_values and len(np.unique(labels[labels != BLANK])) < 2:
            message = f"Training has only one {header if schema.text else kind}. Add {_thing(train)}s of a second one."
            yield Problem("too_few_labels", message, serious=True)


def _blanks(data: Dataset) -> Iterator[Problem]:
    for field, labels in labels_by_field(data).items():
        rows = data.rows[~has_label(labels)].tolist()
        if rows:
            message = f"{len(rows):,} row(s) have no {field.name}, which counts as unknown: rows {some(rows)}."
            findings = findings_in(data, ~has_label(labels), "blank_cells", f"The {field.name} is blank.")
            yield Problem("blank_cells", f"{message} auto learns from their other cells.", findings=findings)


def _untrained_labels(data: Dataset, train: Dataset) -> Iterator[Problem]:
    trained = np.column_stack([np.isin(data.labels[:, side], [*train.labels[:, side], BLANK]) for side in (0, 1)])
    unseen = is_complete(data.labels) & ~is_among(data.labels, data.pairs("train"))
    ceilings = []
    for split in SPLITS[1:]:
        if data.splits is not None and (unseen & (data.splits == split)).any():
            reachable = trained[unseen & (data.splits == split)].all(axis=1)
            ceilings.append(f"{100 * reachable.mean():.1f}% in {split}")
    vocabulary = data.vocabulary
    for column, kind, names in (ATTRIBUTE, "attribute", vocabulary.attributes), (OBJECT, "object", vocabulary.objects):
        missing = [names[index] for index in np.setdiff1d(np.arange(len(names)), train.labels[:, column])]
        header = data.schema.attribute if column == ATTRIBUTE else data.schema.object
        if not missing or not header or header in data.listed_values:
            continue
        rows = data.rows[~trained[:, column]].tolist()
        name = header if data.schema.text else kind
        message = f"{len(missing)} {name}(s) have no training {_thing(data)}: {some(missing)}"
        message += f" (rows {some(rows)})." if rows else "."
        if ceilings and data.schema.is_one_pair and not data.schema.text:
            message += f" Short of luck, the ceiling on unseen accuracy is {' and '.join(ceilings)}."
        findings: list[Finding] = []
        for index in np.setdiff1d(np.arange(len(names)), train.labels[:, column]):
            note = f'The {name} "{names[index]}" has no training {_thing(data)}.'
            own = findings_in(data, data.labels[:, column] == index, f"untrained_{kind}", note)
            findings += own or [Finding(None, None, f"untrained_{kind}", note)]
        message += f" Move some of their {_thing(data)}s to train."
        is_serious = bool(rows) and not data.schema.text  # A text can name a value that training lacks.
        yield Problem(f"untrained_{kind}", message, is_serious, findings=tuple(findings))


def _doubtful_labels(train: Dataset) -> Iterator[Problem]:
    """Labels with a photo or two, and those that differ from a commoner one only in punctuation."""
    doubts: list[str] = []
    findings: list[Finding] = []
    for field, labels in labels_by_field(train).items():
        counts = value_counts(labels, len(field.values))
        rare = np.count_nonzero((counts > 0) & (counts < FEW_IMAGES))
        if train.schema.text and rare > _MOST_NAMED:  # As with brands, where a rare value is no sign of a mistake.
            message = f"{rare:,} values of {field.name} have fewer than {FEW_IMAGES} training products."
            yield Problem("rare_labels", f"{message} They are found mostly by their names in the text.")
            counts = np.where(counts < FEW_IMAGES, 0, counts)
        commoner: dict[str, str] = {}
        for index in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]:
            value = field.values[index]
            letters = re.sub(r"[\s_'’.-](?!\d)", "", fold(value)).replace("gray", "grey").replace("our", "or")
            if letters not in commoner and counts[index] >= FEW_IMAGES:
                commoner[letters] = value
                continue
            near = difflib.get_close_matches(letters, commoner, 1, _LIKELY_TYPO) if len(doubts) < _MOST_NAMED else []
            hint = f'; did you mean "{commoner[near[0]]}"?' if near else ""
            has_it = labels[:, index] if field.multi_valued else labels == index
            doubts.append(f'"{value}" (rows {some(train.rows[has_it].tolist(), 3)}{hint})')
            note = f'The {field.name} "{value}" is rare, or repeats another{hint or "."}'
            findings += findings_in(train, has_it, "doubtful_labels", note)
    if doubts:
        given = "suggested" if train.schema.text else "given as tags"
        message = (
            f"{len(doubts)} label(s) have fewer than {FEW_IMAGES} training {counted_as(train)} or repeat another, "
            f"yet will be {given}. Correct any that are misspelt: {some(doubts, _MOST_NAMED)}."
        )
        yield Problem("doubtful_labels", message, findings=tuple(findings))


def _unconnected(train: Dataset, pairs: Codes) -> Iterator[Problem]:
    attributes, objects = train.vocabulary.shape
    edges = pairs[:, ATTRIBUTE], attributes + pairs[:, OBJECT]
    graph = coo_array((np.ones(len(pairs)), edges), shape=(attributes + objects,) * 2)
    _, component_of_label = connected_components(graph, directed=False)
    components = component_of_label[pairs[:, ATTRIBUTE]]
    count = len(np.unique(components))
    if count > 1:
        apart = pairs[components != np.bincount(components).argmax()]
        message = (
            f"The training pairs fall into {count} unconnected groups, across which attribute and object cannot be "
            f"told apart. Outside the largest: {_names(train, apart)} "
            f"(rows {some(train.rows[is_among(train.labels, apart)].tolist())}). Add a pair that links them."
        )
        note = "No label links this pair to the largest group of training pairs."
        findings = findings_in(train, is_among(train.labels, apart), "unconnected_pairs", note)
        yield Problem("unconnected_pairs", message, serious=True, findings=findings)


def _thin_pairs(train: Dataset, pairs: Codes) -> Iterator[Problem]:
    pair_of = positions(train.labels, pairs)
    thin = np.bincount(pair_of) < FEW_IMAGES
    if thin.any():
        message = (
            f"{thin.sum()} training pair(s) have fewer than {FEW_IMAGES} {counted_as(train)}; "
            f"add more, or check their spelling: {_names(train, pairs[thin])} "
            f"(rows {some(train.rows[thin[pair_of]].tolist())})."
        )
        note = f"This pair has fewer than {FEW_IMAGES} training {counted_as(train)}."
        yield Problem("few_images", message, findings=findings_in(train, thin[pair_of], "few_images", note))


def _split_problems(data: Dataset, trained: Codes) -> Iterator[Problem]:
    listed = data.pairs("train")
    empty = listed[~is_among(listed, trained)]
    if len(empty):
        message = f"{len(empty)} listed training pair(s) have no image, yet count as seen: {_names(data, empty)}."
        notes = [f'The pair "{" ".join(pair)}" has no training image.' for pair in data.vocabulary.decode(empty)]
        findings = tuple(Finding(None, None, "pair_without_images", note) for note in notes)
        yield Problem("pair_without_images", f"{message} Add images, or take them off the list.", findings=findings)
    for split in SPLITS[1:]:
        seen = is_among(data.part(split).labels, listed)
        for kind, present in ("seen", seen.any()), ("unseen", (~seen).any()):
            if not present:
                message = f"The {split} split has no images of {kind} pairs, so its AUC is undefined."
                yield Problem(f"no_{kind}_images", f"{message} Add some, or run novelpair split.")
