"""Recipes: named sets of settings in recipes.toml, and the files that `tune` writes."""

import functools
import json
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import resources
from typing import TYPE_CHECKING, Any

from novelpair.errors import NovelpairError, check_choice
from novelpair.io.files import PathLike, existing_path, write_whole
from novelpair.methods.settings import Settings

if TYPE_CHECKING:
    from novelpair.methods.base import Method

FEATURE_KEYS = ("backbone", "features", "precision", "input_size")


@dataclass(frozen=True)
class Recipe:
    settings: dict[str, Any] = field(default_factory=dict)
    method: str | None = None
    """The method that a file was tuned for."""
    feature_choice: dict[str, str] = field(default_factory=dict)
    """Those of FEATURE_KEYS that a file was tuned with."""

    def suits(self, kind: "type[Method]") -> bool:
        return self.method is None or self.method in _lineage(kind)


def is_file(recipe: str) -> bool:
    return recipe.endswith(".toml")


def named_recipes(kind: "type[Method]") -> dict[str, dict[str, Any]]:
    """Each has a `source` and `settings`. A subclass of a method has its parent's recipes."""
    found: dict[str, dict[str, Any]] = {}
    for name in reversed(_lineage(kind)):
        found |= _shipped().get(name, {})
    return found


def recipe_for(kind: "type[Method]", recipe: str | None) -> Recipe:
    """`recipe` is a name, a TOML file, or None for the method's defaults."""
    if not recipe:
        return Recipe()
    if is_file(recipe):
        stored = read_recipe(recipe)
        if not stored.suits(kind):
            raise NovelpairError(f"{recipe} is a recipe for {stored.method}, and {kind.name} cannot take it.")
        return stored
    known = named_recipes(kind)
    if not known:
        raise NovelpairError(f"{kind.name} has no recipes. Leave --recipe out, or choose another method.")
    check_choice("recipe", recipe, known)
    return Recipe(known[recipe]["settings"])


def settings_for(kind: "type[Method]", recipe: str | None, values: Mapping[str, Any] | None) -> Settings:
    """The method's defaults, overridden by the recipe, overridden by `values`."""
    return kind.settings_type.parse({**recipe_for(kind, recipe).settings, **(values or {})})


def left_open(kind: "type[Method]", settings: Settings) -> set[str]:
    """The settings whose defaults `scoring_choices` may replace. Passing those defaults on would make them given.

    A built-in method has none, because it leaves such a setting at None.
    """
    if kind.scoring_choices.__module__.startswith("novelpair."):
        return set()
    return kind.settings_type.model_fields.keys() - settings.model_fields_set


def read_recipe(file: PathLike) -> Recipe:
    try:
        stored = tomllib.loads(existing_path(file).read_text("utf-8-sig"))
        settings = dict(stored["settings"])
    except (ValueError, KeyError, TypeError) as error:
        raise NovelpairError(f"{file} is not a recipe, which is TOML with a [settings] table ({error}).") from None
    feature_choice = {key: str(stored[key]) for key in FEATURE_KEYS if key in stored}
    return Recipe(settings, stored.get("method"), feature_choice)


def write_recipe(recipe: Recipe, file: PathLike) -> None:
    def lines(values: Mapping[str, Any]) -> list[str]:
        return [f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in values.items()]

    top = lines({"method": recipe.method, **recipe.feature_choice})
    write_whole(file, "\n".join([*top, "", "[settings]", *lines(recipe.settings), ""]))


def _lineage(kind: "type[Method]") -> list[str]:
    """The method's name, then those of the methods that it subclasses."""
    return [vars(ancestor)["name"] for ancestor in kind.__mro__ if "name" in vars(ancestor)]


@functools.cache
def _shipped() -> dict[str, dict[str, dict[str, Any]]]:
    return tomllib.loads(resources.files(__package__).joinpath("recipes.toml").read_text("utf-8"))


def describe(kind: "type[Method]") -> dict[str, Any]:
    """A method's settings and recipes, as `novelpair methods` lists them."""
    ranges = kind.settings_type.ranges()
    settings = {}
    for name, setting in kind.settings_type.model_fields.items():
        settings[name] = {
            "default": setting.default,
            "description": kind.settings_type.description(name),
            "range": vars(ranges[name]) if name in ranges else None,
        }
    return {"name": kind.name, "paper": kind.paper, "settings": settings, "recipes": named_recipes(kind)}
