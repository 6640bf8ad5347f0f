"""A model on disk: model.json and one safetensors file. See docs/architecture.md for the format.

The tensors are named by their digest and model.json is replaced last, so a save that is cut short leaves the previous
model whole.
"""

import hashlib
import re
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from novelpair.data.vocabulary import Vocabulary
from novelpair.errors import NovelpairError
from novelpair.features.runtimes import Extractor
from novelpair.features.spec import FeatureSpec
from novelpair.files import PathLike, existing_path, write_whole
from novelpair.methods.base import Task
from novelpair.methods.registry import method_named, methods
from novelpair.records import claim_folder, read_record, write_record
from novelpair.training.calibration import Outcomes
from novelpair.training.history import Epoch
from novelpair.training.learning import Learnt
from novelpair.training.posterior import Calibration
from novelpair.training.summary import Summary

_FORMAT, _VERSION, _RECORD = "novelpair-model", 1, "model.json"
_TENSORS = r"tensors-[0-9a-f]{16}\.safetensors"


def claim(folder: PathLike) -> Path:
    """Refuses a folder that is neither empty nor a model."""
    return claim_folder(folder, _RECORD, _FORMAT, _TENSORS)


def save(learnt: Learnt, extractor: Extractor | None, folder: PathLike) -> None:
    folder, method = claim(folder), learnt.method
    arrays = {
        "counts": learnt.counts,
        "marks": learnt.marks,
        "held_out.confidences": learnt.held_out.confidences,
        "held_out.right": learnt.held_out.right,
    }
    if extractor and extractor.int8_graph:
        arrays["int8_graph"] = np.frombuffer(extractor.int8_graph, np.uint8)
    tensors = {name: torch.from_numpy(np.array(array, order="C")) for name, array in arrays.items()}
    tensors |= {f"method.{name}": value.cpu().contiguous().clone() for name, value in method.state_dict().items()}
    content = safetensors.torch.save(tensors | {"seen": method.task.seen.contiguous()})
    digest = hashlib.sha256(content).hexdigest()
    name, vocabulary = f"tensors-{digest[:16]}.safetensors", method.task.vocabulary
    write_whole(folder / name, content)
    record = {
        "method": method.name,
        "settings": method.settings.model_dump(),
        "seed": learnt.seed,
        # A list, in the order of `seen`'s columns, so that further attribute columns can join it.
        "labels": [
            {"role": "attribute", "names": vocabulary.attributes},
            {"role": "object", "names": vocabulary.objects},
        ],
        "feature_size": method.task.feature_size,
        "features": extractor and extractor.spec.model_dump(),
        "calibration": learnt.calibration.model_dump(),
        "summary": learnt.summary.model_dump(),
        "history": [epoch.model_dump() for epoch in learnt.history],
        "tensors": {"file": name, "sha256": digest},
    }
    write_record(folder / _RECORD, _FORMAT, _VERSION, record)
    for path in folder.iterdir():
        if path.name != name and re.fullmatch(_TENSORS, path.name):
            path.unlink(missing_ok=True)


def load(folder: PathLike, backbone: str | None) -> tuple[Learnt, Extractor | None]:
    folder = existing_path(folder)
    if not (folder / _RECORD).is_file():
        raise NovelpairError(f"{folder} is not a model: it has no {_RECORD}. Give the --out folder of novelpair train.")
    record = read_record(folder / _RECORD, _FORMAT, _VERSION)
    tensors = _tensors(folder, record["tensors"])
    if record["method"] not in methods():
        raise NovelpairError(
            f'{folder} uses the method "{record["method"]}", which is not built in. Import the file that registers '
            "it, or name that file in NOVELPAIR_PLUGINS."
        )
    kind = method_named(record["method"])
    spec = record["features"] and FeatureSpec.model_validate(
        record["features"] | ({"backbone": backbone} if backbone else {})
    )
    vocabulary = Vocabulary(*(tuple(column["names"]) for column in record["labels"]))
    with torch.random.fork_rng(devices=[]):
        method = kind(
            Task(vocabulary, tensors["seen"], record["feature_size"], spec),
            kind.settings_type.parse(kind.settings_type._before_added | record["settings"]),
        )
    try:
        method.load_state_dict({name[7:]: value for name, value in tensors.items() if name.startswith("method.")})
    except RuntimeError:
        raise NovelpairError(
            f"The weights in {folder} do not fit {kind.name} as it is now defined. Train again."
        ) from None
    learnt = Learnt(
        method.eval(),
        record["seed"],
        Calibration.model_validate(record["calibration"]),
        Outcomes(tensors["held_out.confidences"].numpy(), tensors["held_out.right"].numpy()),
        Summary.model_validate(record["summary"]),
        tensors["counts"].numpy(),
        tensors["marks"].numpy(),
        [Epoch.model_validate(epoch) for epoch in record.get("history", [])],
    )
    graph = tensors["int8_graph"].numpy().tobytes() if "int8_graph" in tensors else None
    return learnt, Extractor(spec, graph) if spec else None


def _tensors(folder: Path, entry: dict[str, Any]) -> dict[str, torch.Tensor]:
    path = folder / Path(entry["file"]).name
    content = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(content).hexdigest() != entry["sha256"]:
        raise NovelpairError(f"{path} is missing, cut short or altered. Copy the whole model folder again.")
    return safetensors.torch.load(content)
