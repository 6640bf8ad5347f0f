"""Labels that have no photos yet, for the methods that can read a label's name."""

from dataclasses import replace
from typing import Annotated, Any

import torch
from pydantic import BeforeValidator

from novelpair.labels.schema import split_values
from novelpair.labels.vocabulary import Vocabulary, fold, translate
from novelpair.methods.base import Task
from novelpair.methods.settings import Settings


def _as_list(names: Any) -> Any:
    """A command line gives one string."""
    return split_values(names, ";") if isinstance(names, str) else names or []


Names = Annotated[list[str], BeforeValidator(_as_list)]


class NamedLabelSettings(Settings):
    new_attributes: Names = []  # noqa: RUF012 (pydantic copies a default)
    """Attributes that have no photos yet, known by their names alone. Separate them with semicolons."""
    new_objects: Names = []  # noqa: RUF012
    """Likewise for objects."""


def with_named_labels(task: Task, settings: Settings) -> Task:
    """The task, with the labels that the settings name. A name that has photos by now is that label."""
    if not isinstance(settings, NamedLabelSettings):
        return task
    attributes = _joined(task.vocabulary.attributes, settings.new_attributes)
    objects = _joined(task.vocabulary.objects, settings.new_objects)
    vocabulary = Vocabulary(attributes, objects)
    seen = translate(task.seen.numpy(), task.vocabulary, vocabulary)
    return replace(task, vocabulary=vocabulary, seen=torch.from_numpy(seen))


def _joined(labels: tuple[str, ...], names: list[str]) -> tuple[str, ...]:
    taken = {"", *map(fold, labels)}
    new = {fold(name): name.strip() for name in names if fold(name) not in taken}
    return tuple(sorted([*labels, *new.values()]))
