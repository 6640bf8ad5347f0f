"""A benchmark's finished runs: one file for each run and world, named by a digest of what decides the result."""

import hashlib
import json
import re
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any

from novelpair.io.records import read_record, write_record
from novelpair.methods.registry import code_digest, method_named

_FORMAT = "novelpair-run"
_VERSION = 1

Record = dict[str, Any]


def save_run(folder: Path, identity: Record, content: Record) -> Record:
    record = identity | {"code": code_digest(method_named(identity["method"]))} | content
    write_record(_path(folder, identity), _FORMAT, _VERSION, record)
    return record


def find_run(folder: Path, identity: Record) -> Record | None:
    """None if the run is not stored, or if it is of a user's method whose file has changed since."""
    code = code_digest(method_named(identity["method"]))
    for candidate in _equivalents(identity):
        path = _path(folder, candidate)
        if path.exists():
            record = read_record(path, _FORMAT, _VERSION)
            if record.get("code", code) == code:
                return record
    return None


def model_folder_of(folder: Path, identity: Record, label: str) -> Path:
    """Where --keep-models puts a run's model. The digest keeps runs with other settings apart."""
    name = re.sub(r"[^\w+]+", "-", label)[-80:].strip("-")
    return folder / "models" / f"{name}-{_path(folder, identity).stem[:8]}"


def _path(folder: Path, identity: Record) -> Path:
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
    return folder / "runs" / f"{digest[:16]}.json"


def _equivalents(identity: Record) -> Iterator[Record]:
    """The identity, then the same run as earlier releases knew it, before they had some of the settings."""
    settings = identity["settings"]
    before_added = method_named(identity["method"]).settings_type.before_added
    as_before = [name for name, value in before_added.items() if settings[name] == value]
    for count in range(len(as_before) + 1):
        for absent in combinations(as_before, count):
            yield identity | {"settings": {name: value for name, value in settings.items() if name not in absent}}
