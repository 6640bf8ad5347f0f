"""A trained head as JSON values and named arrays: version 2 of the model format."""

from dataclasses import asdict

import numpy as np

from novelpair.inference.abstention import HeldOut, Outcomes
from novelpair.inference.familiarity import Familiarity
from novelpair.inference.new_share import Gaps
from novelpair.inference.probabilities import Calibration
from novelpair.inference.summary import Epoch, Summary
from novelpair.inference.trained_head import Lineage, Prior, TrainedHead
from novelpair.labels.schema import Field, Schema, fields_of
from novelpair.labels.vocabulary import Vocabulary
from novelpair.storage.migrations import Record, Tensors


def record_of(head: TrainedHead) -> Record:
    priors = {}
    for name, prior in _priors(head).items():
        priors[name] = {
            "share": prior.share,
            "margin": prior.held_out.margin,
            "calibration": prior.calibration.model_dump(),
        }
    return {
        "method": head.method,
        "settings": head.settings,
        "seed": head.seed,
        "schema": asdict(head.schema),
        "vocabulary": asdict(head.vocabulary),
        "feature_size": head.feature_size,
        "priors": priors,
        "summary": head.summary.model_dump(),
        "history": [epoch.model_dump() for epoch in head.history],
        "lineage": {name: value for name, value in vars(head.lineage).items() if name != "blanks"},
    }


def tensors_of(head: TrainedHead) -> Tensors:
    """A field's arrays are named by its place, since a header may be any text."""
    tensors = {"seen": head.seen, "counts": head.counts, "image_digests": head.image_digests}
    tensors |= _under("method", head.weights)
    for number, field in enumerate(head.schema.others):
        tensors[f"associations.{number}"] = head.associations[field.name]
    for name, prior in _priors(head).items():
        held_out = prior.held_out
        tensors[f"{name}.weights"] = held_out.weights
        tensors |= _under(f"{name}.pair", vars(held_out.pair))
        tensors |= _under(f"{name}.object", vars(held_out.object))
        tensors |= _under(f"{name}.attribute", vars(held_out.attribute))
        for number, field in enumerate(head.schema.others):
            tensors |= _under(f"{name}.others.{number}", vars(held_out.others[field.name]))
    for number, field in enumerate(head.fields):
        if field.name in head.lineage.blanks:
            tensors[f"blanks.{number}"] = head.lineage.blanks[field.name]
    if head.gaps:
        tensors |= _under("gaps", vars(head.gaps))
    if head.familiarity:
        tensors |= _under("familiarity", vars(head.familiarity))
    return tensors


def head_from(record: Record, tensors: Tensors) -> TrainedHead:
    others = [
        Field(field["name"], tuple(field["values"]), field["multi_valued"]) for field in record["schema"]["others"]
    ]
    schema = Schema(**record["schema"] | {"others": tuple(others)})
    vocabulary = Vocabulary(tuple(record["vocabulary"]["attributes"]), tuple(record["vocabulary"]["objects"]))
    fields = fields_of(schema, vocabulary)
    blanks = {fields[int(number)].name: digests for number, digests in _section("blanks", tensors).items()}
    gaps = _section("gaps", tensors)
    familiarity = _section("familiarity", tensors)
    return TrainedHead(
        method=record["method"],
        settings=record["settings"],
        seed=record["seed"],
        weights=_section("method", tensors),
        feature_size=record["feature_size"],
        schema=schema,
        vocabulary=vocabulary,
        seen=tensors["seen"],
        counts=tensors["counts"],
        prior=_prior(record["priors"]["prior"], _section("prior", tensors), others),
        balanced=_prior(record["priors"]["balanced"], _section("balanced", tensors), others),
        summary=Summary.model_validate(record["summary"]),
        image_digests=tensors["image_digests"],
        associations={field.name: tensors[f"associations.{number}"] for number, field in enumerate(others)},
        gaps=Gaps(**gaps) if gaps else None,
        familiarity=Familiarity(**familiarity) if familiarity else None,
        history=[Epoch.model_validate(epoch) for epoch in record["history"]],
        lineage=Lineage(**record.get("lineage", {}), blanks=blanks),
    )


def _priors(head: TrainedHead) -> dict[str, Prior]:
    return {"prior": head.prior, "balanced": head.balanced}


def _prior(record: Record, tensors: Tensors, others: list[Field]) -> Prior:
    def outcomes(name: str) -> Outcomes:
        return Outcomes(**_section(name, tensors))

    by_field = {field.name: outcomes(f"others.{number}") for number, field in enumerate(others)}
    held_out = HeldOut(
        outcomes("pair"), outcomes("object"), outcomes("attribute"), tensors["weights"], by_field, record["margin"]
    )
    return Prior(record["share"], Calibration.model_validate(record["calibration"]), held_out)


def _under(prefix: str, arrays: dict[str, np.ndarray]) -> Tensors:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def _section(prefix: str, tensors: Tensors) -> Tensors:
    start = f"{prefix}."
    return {name.removeprefix(start): array for name, array in tensors.items() if name.startswith(start)}
