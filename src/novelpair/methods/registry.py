"""Methods by name. A method's file, and so torch, is imported only when the method is asked for."""

import functools
import hashlib
import importlib.util
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from novelpair.errors import NovelpairError, suggestion
from novelpair.io.files import existing_path

if TYPE_CHECKING:
    from novelpair.methods.base import Method

BUILT_IN = {
    "auto": "auto.Auto",
    "causal": "causal.Causal",
    "ivr": "ivr.IVR",
    "visprod": "visprod.VisProd",
    "visprod-ci": "visprod_ci.VisProdCI",
    "labelembed": "labelembed.LabelEmbed",
    "attrop": "attrop.AttrOp",
    "tmn": "tmn.TMN",
    "symnet": "symnet.SymNet",
    "compcos": "compcos.CompCos",
    "cge": "cge.CGE",
    "kgsp": "kgsp.KGSP",
    "canet": "canet.CANet",
    "csp": "csp.CSP",
    "zero-shot": "zero_shot.ZeroShot",
}
"""Each method's module in this package, and its class."""

Kind = TypeVar("Kind", bound="type[Method]")
_METHODS: dict[str, "type[Method]"] = {}
"""Users' own methods."""
_CODE_DIGESTS: dict["type[Method]", str | None] = {}


def register_method(kind: Kind) -> Kind:
    """Class decorator that makes a method of your own available to `train`, `tune` and `benchmark`.

    Args:
        kind: A subclass of `Method`, or of a built-in method, with a `name` of its own.
    """
    from novelpair.methods.base import Method

    if not (issubclass(kind, Method) and hasattr(kind, "name")):
        raise NovelpairError(f"{kind.__name__} must subclass novelpair.Method and have a name.")
    if kind.name in BUILT_IN:
        raise NovelpairError(f'A method named "{kind.name}" is built in. Give yours another name.')
    _METHODS[kind.name] = kind
    _CODE_DIGESTS[kind] = _digest_of_files([ancestor for ancestor in kind.__mro__ if issubclass(ancestor, Method)])
    return kind


def method_names() -> list[str]:
    """Including those of the Python files that NOVELPAIR_PLUGINS lists."""
    for file in os.environ.get("NOVELPAIR_PLUGINS", "").split(os.pathsep):
        if file:
            _import_plugin(file)
    return [*BUILT_IN, *_METHODS]


def methods() -> dict[str, "type[Method]"]:
    return {name: method_named(name) for name in method_names()}


def method_named(name: str) -> "type[Method]":
    known = method_names()
    if name not in known:
        raise NovelpairError(
            f'Unknown method "{name}". {suggestion(name, known)} For your own, name its file in NOVELPAIR_PLUGINS.'
        )
    if name in _METHODS:
        return _METHODS[name]
    module, _, class_name = BUILT_IN[name].rpartition(".")
    return getattr(importlib.import_module(f"{__package__}.{module}"), class_name)


def code_digest(kind: "type[Method]") -> str | None:
    """Of a user's own method's files, as they were when it was registered.

    None for a method that is built in, or typed in a notebook.
    """
    return _CODE_DIGESTS.get(kind)


@functools.cache
def _import_plugin(file: str) -> None:
    path = existing_path(file)
    specification = importlib.util.spec_from_file_location(f"novelpair_plugin_{path.stem}", path)
    if not specification or not specification.loader:
        raise NovelpairError(f"NOVELPAIR_PLUGINS names {path}, which is not a Python file.")
    module = importlib.util.module_from_spec(specification)
    sys.modules[specification.name] = module
    specification.loader.exec_module(module)


def _digest_of_files(classes: list[type]) -> str | None:
    files = []
    for kind in classes:
        if not kind.__module__.startswith("novelpair."):
            module = sys.modules.get(kind.__module__)
            files.append(Path(getattr(module, "__file__", None) or ""))
    contents = [file.read_bytes() for file in dict.fromkeys(files) if file.is_file()]
    return hashlib.sha256(b"".join(contents)).hexdigest()[:16] if contents else None
