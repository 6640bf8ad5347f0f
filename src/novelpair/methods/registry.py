"""Methods by name."""

import functools
import hashlib
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any, TypeVar

from novelpair.errors import NovelpairError, suggestion
from novelpair.files import existing_path
from novelpair.methods.attrop import AttrOp
from novelpair.methods.auto import Auto
from novelpair.methods.base import Method
from novelpair.methods.causal import Causal
from novelpair.methods.compcos import CompCos
from novelpair.methods.ivr import IVR
from novelpair.methods.labelembed import LabelEmbed
from novelpair.methods.recipes import named_recipes
from novelpair.methods.symnet import SymNet
from novelpair.methods.tmn import TMN
from novelpair.methods.visprod import VisProd
from novelpair.methods.visprod_ci import VisProdCI
from novelpair.methods.zero_shot import ZeroShot

_BUILT_IN = Auto, Causal, IVR, VisProd, VisProdCI, LabelEmbed, AttrOp, TMN, SymNet, CompCos, ZeroShot
_METHODS: dict[str, type[Method]] = {kind.name: kind for kind in _BUILT_IN}
_CODE_DIGESTS: dict[type[Method], str | None] = {}
Kind = TypeVar("Kind", bound=type[Method])


def register_method(kind: Kind) -> Kind:
    """Class decorator that makes a Method of your own available under its `name`."""
    if not (issubclass(kind, Method) and hasattr(kind, "name")):
        raise NovelpairError(f"{kind.__name__} must subclass novelpair.Method and have a name.")
    if _METHODS.get(kind.name) in _BUILT_IN:
        raise NovelpairError(f'A method named "{kind.name}" is built in. Give yours another name.')
    _METHODS[kind.name] = kind
    _CODE_DIGESTS[kind] = _digest_of_files(kind)
    return kind


@functools.cache
def _import_plugin(file: str) -> None:
    path = existing_path(file)
    specification = importlib.util.spec_from_file_location(f"novelpair_plugin_{path.stem}", path)
    if not specification or not specification.loader:
        raise NovelpairError(f"NOVELPAIR_PLUGINS names {path}, which is not a Python file.")
    sys.modules[specification.name] = module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)


def methods() -> dict[str, type[Method]]:
    """Including those of the Python files that NOVELPAIR_PLUGINS lists."""
    for file in filter(None, os.environ.get("NOVELPAIR_PLUGINS", "").split(os.pathsep)):
        _import_plugin(file)
    return dict(_METHODS)


def method_named(name: str) -> type[Method]:
    if name not in (known := methods()):
        raise NovelpairError(
            f'Unknown method "{name}". {suggestion(name, known)} For your own, name its file in NOVELPAIR_PLUGINS.'
        )
    return _METHODS[name]


def code_digest(kind: type[Method]) -> str | None:
    """Of a user's own method's files, as they were when it was registered.

    None for a method that is built in, or typed in a notebook.
    """
    return _CODE_DIGESTS.get(kind)


def _digest_of_files(kind: type[Method]) -> str | None:
    files = []
    for ancestor in kind.__mro__:
        if issubclass(ancestor, Method) and not ancestor.__module__.startswith("novelpair."):
            module = sys.modules.get(ancestor.__module__)
            files.append(Path(getattr(module, "__file__", None) or ""))
    contents = [file.read_bytes() for file in dict.fromkeys(files) if file.is_file()]
    return hashlib.sha256(b"".join(contents)).hexdigest()[:16] if contents else None


def describe(name: str) -> dict[str, Any]:
    kind = method_named(name)
    ranges = kind.settings_type.ranges()
    settings = {
        setting: {
            "default": field.default,
            "description": kind.settings_type.description(setting),
            "range": vars(ranges[setting]) if setting in ranges else None,
        }
        for setting, field in kind.settings_type.model_fields.items()
    }
    return {"name": name, "paper": kind.paper, "settings": settings, "recipes": named_recipes(kind)}
