"""Upgrades a stored model, one format version at a time. The files themselves are never rewritten."""

import numpy as np

from novelpair.storage.packing import Record, Tensors, with_arrays


def upgrade(record: Record, tensors: Tensors) -> Record:
    """The `fitted` model and the `lineage` of the newest version, with their arrays in place."""
    version = record["version"]
    if version == 1:
        record, tensors = version_1_to_2(record, tensors)
    record = version_2_to_3(record, tensors) if version <= 2 else with_arrays(record, tensors)
    return version_3_to_4(record) if version <= 3 else record


def version_1_to_2(record: Record, tensors: Tensors) -> tuple[Record, Tensors]:
    """Version 1 has one attribute and one object, no blanks, and only the balanced calibration."""
    record = dict(record)
    tensors = dict(tensors)
    attributes, objects = (column["names"] for column in record.pop("labels"))
    record["version"] = 2
    record["vocabulary"] = {"attributes": attributes, "objects": objects}
    record["schema"] = {"attribute": "attribute", "object": "object", "others": []}
    balanced = {"share": 0.5, "calibration": record.pop("calibration")}
    record["priors"] = {"prior": balanced, "balanced": balanced}
    record["history"] = []

    tensors["image_digests"] = tensors.pop("marks")
    return record, tensors


def version_2_to_3(record: Record, tensors: Tensors) -> Record:
    """Version 2 is a photo's head and nothing else. Its bars were averages, measured on outcomes that it stored."""

    def section(prefix: str) -> Tensors:
        return {name.removeprefix(prefix): array for name, array in tensors.items() if name.startswith(prefix)}

    schema = dict(record["schema"])
    others = schema.pop("others")
    sides = [side for side in ("object", "attribute") if schema[side]]
    schema["fields"] = [{"name": schema[side], "values": record["vocabulary"][f"{side}s"]} for side in sides] + others
    names = [field["name"] for field in schema["fields"]]
    head = {
        **{key: record[key] for key in ("method", "settings", "feature_size")},
        **record["priors"],
        "weights": section("method."),
        "schema": schema,
        "seen": tensors["seen"],
        "associations": {field["name"]: tensors[f"associations.{place}"] for place, field in enumerate(others)},
        "gaps": section("gaps.") or None,
        "familiarity": section("familiarity.") | {"labels": {}} if section("familiarity.") else None,
    }

    summary = dict(record["summary"])
    summary["expected"] = summary.get("expected") or {
        "fields": dict.fromkeys(names),
        "seen": summary["seen"],
        "new": summary["unseen"],
        "new_share": 0.5,
        "new_share_source": "balanced",
    }
    for name, key in zip(names, sides + [f"others.{place}" for place in range(len(others))], strict=True):
        if estimate := summary["expected"]["fields"][name]:
            is_sure = tensors[f"prior.{key}.confidences"] >= 0.9
            estimate["accepted"] = 100 * np.average(
                is_sure, weights=tensors["prior.weights"] * tensors[f"prior.{key}.known"]
            )

    asked = record.get("lineage", {})
    chosen_by_validation = ("blend", "text") if record["method"] == "auto" else ()
    lineage = {
        **asked,
        **{key: record[key] for key in ("method", "seed", "history")},
        "settings": asked.get("settings")
        or {key: value for key, value in record["settings"].items() if key not in chosen_by_validation},
        "summary": summary,
        "counts": tensors["counts"],
        "digests": tensors["image_digests"],
        "blanks": {names[int(place)]: digests for place, digests in section("blanks.").items()},
    }
    return {"parts": {"schema": schema, "seen": tensors["seen"], "inputs": {"photo": head}}, "lineage": lineage}


def version_3_to_4(record: Record) -> Record:
    """Version 3 has a combiner for each field in place of the ranker, and rules in place of trees and applicability."""
    parts = record["parts"]
    schema, inputs, rules = parts["schema"], parts["inputs"], parts.get("rules", {})
    sources = {}
    if inputs["photo"]:
        sources["photos"] = {"head": inputs["photo"], "fields": schema["fields"]}
    if inputs.get("name_vectors"):
        sources["photo_names"] = inputs["name_vectors"]
    fitted = {"schema": schema, "seen": parts["seen"], "sources": sources}
    if parts.get("combiners"):
        fitted["combiners"] = {"fields": parts["combiners"], "words": inputs["words"], **inputs["cells"]}

    fitted["trees"] = [
        {"fields": (rule["follows_from"], rule["field"]), "paths": np.argwhere(rule["shares"] > 0)}
        for rule in sorted(rules.get("dependences", ()), key=lambda rule: [-size for size in rule["shares"].shape])
    ]
    presences = {
        rule["field"]: {
            "type_field": rule["kind"],
            "type_rates": np.append(rule["probabilities"], rule["probabilities"].max()),
            "coefficients": np.array([[0.0, 1, 0]] * 2),  # The type's rate is taken as it is.
            "sure_level": 1,
        }
        for rule in rules.get("applicabilities", ())
    }
    if presences:
        fitted["applicability"] = {"fields": presences}
    return {"fitted": fitted, "lineage": record["lineage"]}
