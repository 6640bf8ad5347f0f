"""A model on disk: model.json, and the files that it names.

Those files are named by their digests and model.json is replaced last, so a save that is cut short leaves the previous
model whole. A bundle is a model folder that also holds the backbone and the method as ONNX graphs.
"""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from novelpair.backbones.spec import Backbone, FeatureSpec
from novelpair.errors import NovelpairError
from novelpair.inference.abstention import HeldOut, Outcomes
from novelpair.inference.probabilities import Calibration
from novelpair.inference.summary import Epoch, Summary
from novelpair.inference.trained_head import TrainedHead
from novelpair.io.files import PathLike, existing_path, write_whole
from novelpair.io.records import claim_folder, read_record, write_record
from novelpair.labels.vocabulary import Vocabulary

_FORMAT = "novelpair-model"
_VERSION = 1
_RECORD = "model.json"
_OWN_FILES = r"(tensors|network|backbone)-[0-9a-f]{16}\.(safetensors|onnx)"
_WEIGHTS = "method."


@dataclass(frozen=True)
class StoredModel:
    head: TrainedHead
    backbone: Backbone | None
    """None for a model that was trained on ready-made vectors."""
    network: bytes | None = None
    """What `OnnxNetwork` opens. Only a bundle has it."""


def claim(folder: PathLike) -> Path:
    """Refuses a folder that is neither empty nor a model."""
    return claim_folder(folder, _RECORD, _FORMAT, _OWN_FILES)


def save(model: StoredModel, folder: PathLike) -> None:
    folder = claim(folder)
    backbone = model.backbone
    files = {"tensors": _write_part(folder, "tensors", ".safetensors", safetensors.numpy.save(_tensors_of(model)))}
    if model.network:
        files["network"] = _write_part(folder, "network", ".safetensors", model.network)
    if backbone and backbone.graph and backbone.spec.precision == "fp32":
        files["backbone"] = _write_part(folder, "backbone", ".onnx", backbone.graph)
    write_record(folder / _RECORD, _FORMAT, _VERSION, _record_of(model) | files)

    in_use = {entry["file"] for entry in files.values()}
    for path in folder.iterdir():
        if path.name not in in_use and re.fullmatch(_OWN_FILES, path.name):
            path.unlink(missing_ok=True)


def load(folder: PathLike, moved_backbone: str | None = None) -> StoredModel:
    folder = existing_path(folder)
    if not (folder / _RECORD).is_file():
        raise NovelpairError(f"{folder} is not a model: it has no {_RECORD}. Give the --out folder of novelpair train.")
    record = read_record(folder / _RECORD, _FORMAT, _VERSION)
    tensors = safetensors.numpy.load(_read_part(folder, record["tensors"]))

    backbone = None
    if record["features"]:
        spec = FeatureSpec.model_validate(record["features"] | ({"backbone": moved_backbone} if moved_backbone else {}))
        graph = None
        if "int8_graph" in tensors:
            graph = tensors["int8_graph"].tobytes()
        elif "backbone" in record:
            graph = _read_part(folder, record["backbone"])
        backbone = Backbone(spec, graph)
    network = _read_part(folder, record["network"]) if "network" in record else None
    return StoredModel(_head_from(record, tensors), backbone, network)


def _record_of(model: StoredModel) -> dict[str, Any]:
    head = model.head
    return {
        "method": head.method,
        "settings": head.settings,
        "seed": head.seed,
        "labels": [
            {"role": "attribute", "names": head.vocabulary.attributes},
            {"role": "object", "names": head.vocabulary.objects},
        ],
        "feature_size": head.feature_size,
        "features": model.backbone and model.backbone.spec.model_dump(),
        "calibration": head.calibration.model_dump(),
        "summary": head.summary.model_dump(),
        "history": [epoch.model_dump() for epoch in head.history],
    }


def _tensors_of(model: StoredModel) -> dict[str, np.ndarray]:
    head = model.head
    outcomes = head.held_out.pair, head.held_out.object, head.held_out.attribute
    tensors = {
        "seen": head.seen,
        "counts": head.counts,
        "marks": head.image_digests,
        "held_out.confidences": np.column_stack([kind.confidences for kind in outcomes]),
        "held_out.right": np.column_stack([kind.right for kind in outcomes]),
    }
    tensors |= {_WEIGHTS + name: weight for name, weight in head.weights.items()}
    if model.backbone and model.backbone.graph and model.backbone.spec.precision == "int8":
        tensors["int8_graph"] = np.frombuffer(model.backbone.graph, np.uint8)
    return {name: np.array(array, order="C") for name, array in tensors.items()}


def _head_from(record: dict[str, Any], tensors: dict[str, np.ndarray]) -> TrainedHead:
    attributes, objects = (tuple(column["names"]) for column in record["labels"])
    outcomes = map(Outcomes, tensors["held_out.confidences"].T, tensors["held_out.right"].T)
    return TrainedHead(
        method=record["method"],
        settings=record["settings"],
        seed=record["seed"],
        weights={name.removeprefix(_WEIGHTS): array for name, array in tensors.items() if name.startswith(_WEIGHTS)},
        feature_size=record["feature_size"],
        vocabulary=Vocabulary(attributes, objects),
        seen=tensors["seen"],
        counts=tensors["counts"],
        calibration=Calibration.model_validate(record["calibration"]),
        held_out=HeldOut(*outcomes),
        summary=Summary.model_validate(record["summary"]),
        image_digests=tensors["marks"],
        history=[Epoch.model_validate(epoch) for epoch in record.get("history", [])],
    )


def _write_part(folder: Path, stem: str, suffix: str, content: bytes) -> dict[str, str]:
    """Returns the part's entry in model.json."""
    digest = hashlib.sha256(content).hexdigest()
    name = f"{stem}-{digest[:16]}{suffix}"
    write_whole(folder / name, content)
    return {"file": name, "sha256": digest}


def _read_part(folder: Path, entry: dict[str, str]) -> bytes:
    path = folder / Path(entry["file"]).name
    content = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(content).hexdigest() != entry["sha256"]:
        raise NovelpairError(f"{path} is missing, cut short or altered. Copy the whole model folder again.")
    return content
