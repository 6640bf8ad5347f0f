"""A model on disk: model.json, and the files that it names.

Those files are named by their digests and model.json is replaced last, so a save that is cut short leaves the previous
model whole. A bundle is a model folder that also holds the backbone and the method as ONNX graphs.
"""

import hashlib
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ConfigDict, create_model

from novelpair.backbones.spec import Backbone, FeatureSpec
from novelpair.errors import NovelpairError
from novelpair.evidence.source import Source
from novelpair.evidence.sources import SOURCES
from novelpair.filling.fitted import FittedModel, Lineage, StoredModel
from novelpair.io.files import PathLike, existing_path, write_whole
from novelpair.io.records import claim_folder, read_record, write_record
from novelpair.storage.migrations import upgrade
from novelpair.storage.packing import Tensors, packed

_FORMAT = "novelpair-model"
_VERSION = 4
_RECORD = "model.json"
_OWN_FILES = r"(tensors|network|backbone)-[0-9a-f]{16}\.(safetensors|onnx)"


class _Content(BaseModel, arbitrary_types_allowed=True):
    fitted: FittedModel
    lineage: Lineage


def _source_of(name: str, stored: dict[str, Any]) -> Source:
    (kind,) = (source for source in SOURCES if source.name == name)
    holder: Any = create_model("Holder", __config__=ConfigDict(arbitrary_types_allowed=True), source=(kind, ...))
    return holder(source=stored).source


def claim(folder: PathLike) -> Path:
    """Refuses a folder that is neither empty nor a model."""
    return claim_folder(folder, _RECORD, _FORMAT, _OWN_FILES)


def save(model: StoredModel, folder: PathLike) -> None:
    folder = claim(folder)
    backbone = model.backbone
    tensors: Tensors = {}
    content = packed({"fitted": model.fitted, "lineage": model.lineage}, tensors)
    if backbone and backbone.graph and backbone.spec.precision == "int8":
        tensors["int8_graph"] = np.frombuffer(backbone.graph, np.uint8)
    files = {"tensors": _write_part(folder, "tensors", ".safetensors", safetensors.numpy.save(tensors))}
    if model.network:
        files["network"] = _write_part(folder, "network", ".safetensors", model.network)
    if backbone and backbone.graph and backbone.spec.precision == "fp32":
        files["backbone"] = _write_part(folder, "backbone", ".onnx", backbone.graph)
    features = {"features": backbone.spec.model_dump() if backbone else None}
    write_record(folder / _RECORD, _FORMAT, _VERSION, {"method": model.lineage.method} | content | features | files)

    in_use = {entry["file"] for entry in files.values()}
    for path in folder.iterdir():
        if path.name not in in_use and re.fullmatch(_OWN_FILES, path.name):
            path.unlink(missing_ok=True)


def load(folder: PathLike, moved_backbone: str | None = None) -> StoredModel:
    folder = existing_path(folder)
    if not (folder / _RECORD).is_file():
        raise NovelpairError(f"{folder} is not a model: it has no {_RECORD}. Give the --out folder of novelpair train.")
    record = read_record(folder / _RECORD, _FORMAT, _VERSION)
    # Read piece by piece, which takes half the memory of reading the file whole.
    tensors = safetensors.numpy.load_file(_checked_part(folder, record["tensors"]))
    content = _Content.model_validate(upgrade(record, tensors))
    sources = {name: _source_of(name, stored) for name, stored in content.fitted.sources.items()}

    backbone = None
    if record["features"]:
        spec = FeatureSpec.model_validate(record["features"] | ({"backbone": moved_backbone} if moved_backbone else {}))
        graph = None
        if "int8_graph" in tensors:
            graph = tensors["int8_graph"].tobytes()
        elif "backbone" in record:
            graph = _checked_part(folder, record["backbone"]).read_bytes()
        backbone = Backbone(spec, graph)
    network = _checked_part(folder, record["network"]).read_bytes() if "network" in record else None
    return StoredModel(replace(content.fitted, sources=sources), content.lineage, backbone, network)


def _write_part(folder: Path, stem: str, suffix: str, content: bytes) -> dict[str, str]:
    """Returns the part's entry in model.json."""
    digest = hashlib.sha256(content).hexdigest()
    name = f"{stem}-{digest[:16]}{suffix}"
    write_whole(folder / name, content)
    return {"file": name, "sha256": digest}


def _checked_part(folder: Path, entry: dict[str, str]) -> Path:
    path = folder / Path(entry["file"]).name
    if path.is_file():
        with open(path, "rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == entry["sha256"]:
                return path
    raise NovelpairError(f"{path} is missing, cut short or altered. Copy the whole model folder again.")
