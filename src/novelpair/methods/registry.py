"""Methods by name, and their recipes."""

import functools
import hashlib
import importlib.util
import os
import sys
import tomllib
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any, TypeVar

from novelpair.errors import NovelpairError, check_choice, suggestion
from novelpair.files import existing_path
from novelpair.methods.attrop import AttrOp
from novelpair.methods.auto import Auto
from novelpair.methods.base import Method
from novelpair.methods.causal import Causal
from novelpair.methods.compcos import CompCos
from novelpair.methods.ivr import IVR
from novelpair.methods.labelembed import LabelEmbed
from novelpair.methods.settings import Settings
from novelpair.methods.symnet import SymNet
from novelpair.methods.tmn import TMN
from novelpair.methods.visprod import VisProd
from novelpair.methods.visprod_ci import VisProdCI
from novelpair.methods.zero_shot import ZeroShot

_BUILT_IN = Auto, Causal, IVR, VisProd, VisProdCI, LabelEmbed, AttrOp, TMN, SymNet, CompCos, ZeroShot
_METHODS: dict[str, type[Method]] = {kind.name: kind for kind in _BUILT_IN}
Kind = TypeVar("Kind", bound=type[Method])


def register_method(kind: Kind) -> Kind:
    """Class decorator that makes a Method of your own available under its `name`."""
    if not (issubclass(kind, Method) and hasattr(kind, "name")):
        raise NovelpairError(f"{kind.__name__} must subclass novelpair.Method and have a name.")
    if _METHODS.get(kind.name) in _BUILT_IN:
        raise NovelpairError(f'A method named "{kind.name}" is built in. Give yours another name.')
    _METHODS[kind.name] = kind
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


def code_digest(name: str) -> str | None:
    """Of the files that define a user's own method. None for one that is built in, or typed in a notebook."""
    own = (kind for kind in method_named(name).__mro__ if issubclass(kind, Method))
    modules = (sys.modules.get(kind.__module__) for kind in own if not kind.__module__.startswith("novelpair."))
    files = dict.fromkeys(Path(getattr(module, "__file__", None) or "") for module in modules)
    contents = [file.read_bytes() for file in files if file.is_file()]
    return hashlib.sha256(b"".join(contents)).hexdigest()[:16] if contents else None


def recipes(method: str) -> dict[str, dict[str, Any]]:
    """Each has a `source` and `settings`."""
    return dict(tomllib.loads(resources.files(__package__).joinpath("recipes.toml").read_text("utf-8")).get(method, {}))


def settings_for(kind: type[Method], recipe: str | None, values: Mapping[str, Any] | None) -> Settings:
    """Defaults, under the recipe, under `values`. A recipe is a name, or a TOML file such as `tune` writes."""
    base: dict[str, Any] = {}
    if recipe and recipe.endswith(".toml"):
        try:
            stored = tomllib.loads(existing_path(recipe).read_text("utf-8-sig"))
            base = dict(stored["settings"])
        except (ValueError, KeyError, TypeError) as error:
            raise NovelpairError(
                f"{recipe} is not a recipe, which is TOML with a [settings] table ({error})."
            ) from None
        if stored.get("method", kind.name) != kind.name:
            raise NovelpairError(f"{recipe} is a recipe for {stored['method']}. Add --method {stored['method']}.")
    elif recipe:
        if not (known := recipes(kind.name)):
            raise NovelpairError(f"{kind.name} has no recipes. Leave --recipe out, or choose a --method.")
        check_choice("recipe", recipe, known)
        base = known[recipe]["settings"]
    return kind.settings_type.parse({**base, **(values or {})})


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
    return {"name": name, "paper": kind.paper, "settings": settings, "recipes": recipes(name)}
