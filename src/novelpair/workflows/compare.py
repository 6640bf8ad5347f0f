"""Two models on the same rows: which is better, how surely, and where."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from novelpair.backbones.embedded_dataset import EmbeddedDataset
from novelpair.data.alignment import with_pair_of
from novelpair.data.dataset import Dataset, skipped_rows
from novelpair.data.fingerprint import fingerprint
from novelpair.data.headers import plain_header
from novelpair.data.readers.rows import TableSource
from novelpair.data.reading import as_dataset, read_dataset
from novelpair.data.warnings import Warnings
from novelpair.errors import NovelpairError, check_choice
from novelpair.evaluation.comparison import Comparison, Disagreement, Mistake, PairComparison, PairErrors, Side
from novelpair.evaluation.paired import FIGURES, Difference, PairOutcomes, paired_difference
from novelpair.evaluation.protocols import WORLDS
from novelpair.evaluation.results import Evaluation
from novelpair.filling.held_out import HeldOut
from novelpair.labels.schema import Schema, has_label
from novelpair.labels.vocabulary import Mask, is_complete
from novelpair.model import Model
from novelpair.progress import log
from novelpair.workflows.evaluate import count_trained, embedded_for, evaluation_of, held_out_of, is_about_pairs

_FEW_UNSEEN_PAIRS = 10
_EXAMPLES = 5
_Z_95 = 1.96


def compare(
    model_a: Model,
    model_b: Model,
    data: Dataset | TableSource,
    split: str = "test",
    world: str = "closed",
    *,
    strict: bool = False,
) -> Comparison:
    """Compare two models on the rows that both can read: field by field, and by a paired bootstrap over pairs.

    Args:
        model_a: The first model. A positive difference is in its favour.
        model_b: The second. It may have another backbone, or other labels.
        data: Labelled rows, or where to read them.
        split: The split to judge on. Data that has none is judged whole.
        world: "closed" for the seen pairs and the split's as candidates, or "open" for every attribute × object.
        strict: Fail if any row or image is skipped.

    Returns:
        Each figure of both models with a 95% interval of the difference, and their mistakes pair by pair.

    Example:
        >>> result = novelpair.compare(novelpair.load("ivr"), novelpair.load("causal"), "ut-zappos")
        >>> result.auc.low > 0
    """
    check_choice("world", world, WORLDS)
    data = data if isinstance(data, Dataset) else read_dataset(data, schema=shared_schema(model_a, model_b))
    data = as_dataset(data, shared_schema(model_a, model_b))
    about_pairs = is_about_pairs(model_a, data) and is_about_pairs(model_b, data)
    same_pair = _have_same_pair(model_a, model_b, data)
    if about_pairs and not same_pair:
        raise NovelpairError(
            f"A pairs {_pair_in_words(model_a)}, but B pairs {_pair_in_words(model_b)}. "
            "Compare models that have the same object column and the same first attribute column."
        )
    images_a, images_b = _shared_rows(model_a, model_b, data, split)
    a, b = held_out_of(model_a, images_a, world), held_out_of(model_b, images_b, world)
    Warnings(data.source, strict).show(*b.data.problems)
    evaluation_a, outcomes_a = evaluation_of(model_a, a, world, 1)
    evaluation_b, outcomes_b = evaluation_of(model_b, b, world, 1)

    if not same_pair:  # Training chose each one's pair, and a shop still wants to know which fills better.
        outcomes_a = outcomes_b = None

    warnings = _doubts(outcomes_a, outcomes_b) if about_pairs and outcomes_a and outcomes_b else []
    for name, model, images in ("A", model_a, images_a), ("B", model_b, images_b):
        trained = count_trained(model, images)
        if trained and evaluation_a.split != "train":
            warnings.append(f"{name} was trained on {trained:,} of these {len(a.pairs):,} rows, which flatters it.")
    for warning in warnings:
        log.warning("%s", warning)

    figures: dict[str, Any] = defaultdict(dict)
    undefined = {}
    for name in FIGURES:
        difference = paired_difference([outcomes_a], [outcomes_b], name) if outcomes_a and outcomes_b else None
        group, _, member = name.rpartition(".")
        (figures[group] if group else figures)[member] = difference
        if difference is None:
            reasons = evaluation_b.undefined | evaluation_a.undefined
            undefined[name] = reasons.get(name, "the two models do not divide the images into the same pairs")
    for name, evaluation in ("a", evaluation_a), ("b", evaluation_b):
        if evaluation.errors is None:
            reason = evaluation.undefined.get("errors") or evaluation.undefined["auc"]
            undefined |= dict.fromkeys([f"{name}.errors", f"{name}.error_ratio"], reason)
        elif not evaluation.errors.unseen_as_unseen:
            undefined[f"{name}.error_ratio"] = "no image of an unseen pair was taken for another unseen pair"

    fields, whole_rows = _field_by_field(a, b)
    return Comparison(
        **figures,
        fields=fields,
        rows=whole_rows,
        is_benchmark=about_pairs and model_a.seen_pairs == model_b.seen_pairs,
        is_about_pairs=about_pairs,
        disagreements=_disagreements(a, b),
        source=data.source,
        split=evaluation_a.split,
        split_fingerprint=fingerprint(data),
        world=world,
        images=len(a.pairs),
        a=_side(model_a, evaluation_a),
        b=_side(model_b, evaluation_b),
        pairs=_pair_by_pair(a, b) if outcomes_a else [],
        warnings=warnings,
        skipped=list(dict.fromkeys(skipped_rows(b.data))),
        undefined=undefined,
    )


def shared_schema(model_a: Model, model_b: Model) -> Schema:
    """A's, with whatever text either reads."""
    return replace(model_a.schema, text=model_a.schema.text or model_b.schema.text)


def _shared_rows(model_a: Model, model_b: Model, data: Dataset, split: str) -> tuple[EmbeddedDataset, EmbeddedDataset]:
    if data.splits is None:
        log.info("%s has no split, so all of its rows are evaluated.", data.source)
    else:
        data = data.named_part(split)
    data = replace(data, columns={**data.columns, "": np.arange(len(data)).astype(object)})
    if not (model_a.engine.stored.fitted.counts_products and model_b.engine.stored.fitted.counts_products):
        data = replace(data, product_rows=np.arange(len(data)))
    images_a = embedded_for(model_a, data)
    # B is offered only what A could read, so its rows and its problems are those of both.
    offered = replace(data.take(images_a.data.columns[""].astype(int)), problems=images_a.data.problems)
    images_b = embedded_for(model_b, with_pair_of(model_b.schema, offered))
    images_a = images_a.take(np.isin(images_a.data.columns[""].astype(int), images_b.data.columns[""].astype(int)))
    return images_a, images_b


def _shared_fields(a: HeldOut, b: HeldOut) -> dict[str, str]:
    """B's name for each field of A that both have, and that some row has a value in."""
    of_b = {plain_header(name): name for name in b.right}
    for own, theirs in (
        (a.predictor.schema.attribute, b.predictor.schema.attribute),
        (a.predictor.schema.object, b.predictor.schema.object),
    ):
        if own and theirs and plain_header(theirs) not in map(plain_header, a.right):
            of_b.setdefault(plain_header(own), theirs)
    labelled = (name for name, labels in a.labels.items() if has_label(labels).any())
    return {name: of_b[plain_header(name)] for name in labelled if plain_header(name) in of_b}


def _field_by_field(a: HeldOut, b: HeldOut) -> tuple[dict[str, Difference], Difference]:
    """The accuracy of each field that both have, and the share of rows in which all of those are right."""
    fields = {}
    whole = np.ones((2, len(a.pairs)), bool)
    for name, theirs in _shared_fields(a, b).items():
        known = has_label(a.labels[name])
        both = np.stack([a.right[name], b.right[theirs]])
        fields[name] = _difference(both[:, known])
        whole &= both | ~known
    return fields, _difference(whole)


def _difference(right: Mask) -> Difference:
    """From [2, N], with Bonett and Price's paired interval.

    It adds a win to each side, so a few rows that all go one way do not pass for certainty.
    """
    a, b = right
    count = len(a) + 2
    wins, losses = (int((a & ~b).sum()) + 1) / count, (int((b & ~a).sum()) + 1) / count
    margin = _Z_95 * ((wins + losses - (wins - losses) ** 2) / count) ** 0.5
    low, high = max(wins - losses - margin, -1), min(wins - losses + margin, 1)
    share_a, share_b = 100 * float(a.mean()), 100 * float(b.mean())
    return Difference(share_a, share_b, share_a - share_b, 100 * low, 100 * high)


def _disagreements(a: HeldOut, b: HeldOut) -> list[Disagreement]:
    data = a.data
    texts = data.texts if a.predictor.schema.text else b.data.texts
    join = f"{data.schema.separator} ".join
    found = []
    for name, theirs in _shared_fields(a, b).items():
        places = np.flatnonzero(has_label(a.labels[name]) & (a.right[name] != b.right[theirs]))
        of_a = a.suggestions(a.predictor.schema.field(name), places)
        of_b = b.suggestions(b.predictor.schema.field(theirs), places)
        for place, own, other in zip(places.tolist(), map(join, of_a), map(join, of_b), strict=True):
            outcome = ("a", own, other) if a.right[name][place] else ("b", other, own)
            title = texts[place].partition("\n")[0]
            found.append(Disagreement(int(data.rows[place]), title, data.paths[place], name, *outcome))
    return found


def _have_same_pair(model_a: Model, model_b: Model, data: Dataset) -> bool:
    """`data` has A's pair. B may know it by other headers, unless those head other columns of the data."""
    pair_a = model_a.schema.attribute, model_a.schema.object
    pair_b = model_b.schema.attribute, model_b.schema.object
    names = [*data.columns, *(column.name for column in model_a.fields)]
    headers = {plain_header(name) for name in names}
    for name_a, name_b in zip(pair_a, pair_b, strict=True):
        only_one_has_it = bool(name_a) != bool(name_b)
        other_headers = headers - {plain_header(name_a or "")}
        if only_one_has_it or (name_b and plain_header(name_b) in other_headers):
            return False
    return True


def _pair_in_words(model: Model) -> str:
    return " with ".join(filter(None, (model.schema.attribute, model.schema.object)))


def _doubts(a: PairOutcomes, b: PairOutcomes) -> list[str]:
    doubts = []
    unseen_counts = [count for count in (a.seen.count(False), b.seen.count(False)) if count]
    if unseen_counts and min(unseen_counts) < _FEW_UNSEEN_PAIRS:
        doubts.append(
            f"Only {min(unseen_counts)} of these pairs are unseen. With so few to resample, the intervals are too "
            f"narrow. Use a split with {_FEW_UNSEEN_PAIRS} or more."
        )
    if a.seen != b.seen:
        doubts.append(
            "The models were trained on different pairs, so their seen and unseen figures are of different images."
        )
    return doubts


def _side(model: Model, evaluation: Evaluation) -> Side:
    errors = evaluation.errors
    ratio = errors.unseen_as_seen / errors.unseen_as_unseen if errors and errors.unseen_as_unseen else None
    return Side(model.method, errors, ratio, evaluation.curve)


def _pair_by_pair(a: HeldOut, b: HeldOut) -> list[PairComparison]:
    data = a.data
    rows_of_pair = defaultdict(list)
    for row in np.flatnonzero(is_complete(data.labels)).tolist():
        rows_of_pair[data.vocabulary.decode(data.labels[[row]])[0]].append(row)
    pairs = [
        PairComparison(*pair, len(rows), _pair_errors(a, b, rows), _pair_errors(b, a, rows))
        for pair, rows in sorted(rows_of_pair.items())
    ]
    # By images rather than by rates, or pairs with one image would fill both ends.
    return sorted(pairs, key=lambda pair: -round(pair.lead * pair.images))


def _pair_errors(own: HeldOut, other: HeldOut, rows: list[int]) -> PairErrors:
    wrong = [row for row in rows if (own.outcomes.pairs[row] != own.pairs[row]).any()]
    tags = dict(zip(wrong, own.predictor.schema.vocabulary.decode(own.outcomes.pairs[wrong]), strict=True))
    lost = [row for row in wrong if (other.outcomes.pairs[row] == other.pairs[row]).all()]
    return PairErrors(
        seen=bool(own.is_seen[rows[0]]),
        error_rate=100 * len(wrong) / len(rows),
        mistaken_for=Counter(tags.values()).most_common(1)[0][0] if wrong else None,
        examples=[Mistake(own.data.paths[row], tags[row]) for row in lost[:_EXAMPLES]],
    )
