"""From a data set to a model."""

from collections.abc import Mapping
from typing import Any

from novelpair.compute.devices import device_for_methods
from novelpair.data.dataset import Dataset, part_or_all
from novelpair.data.file_problems import duplicate_problems
from novelpair.data.label_problems import FATAL, label_problems
from novelpair.data.reading import as_dataset
from novelpair.data.warnings import Warnings
from novelpair.errors import NovelpairError, check_choice
from novelpair.features.runtimes import spec_of
from novelpair.files import PathLike
from novelpair.methods.recipes import recipe_for, settings_for
from novelpair.methods.registry import method_named
from novelpair.model.feature_choice import FeatureChoice
from novelpair.model.model import Model
from novelpair.training.learning import learn


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise NovelpairError(f"The seed is {seed}. Use a whole number from 0 to {2**32 - 1}.")


def train(
    data: Dataset | PathLike,
    *,
    method: str = "auto",
    backbone: str | None = None,
    features: str | None = None,
    precision: str = "fp32",
    recipe: str | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    group: str | None = None,
    device: str = "auto",
    executor: str = "local",
    strict: bool = False,
) -> Model:
    """Train on the train split, choosing the checkpoint and the confidences on the val split.

    Without a usable val split, one is made (keeping each value of the column `group` together), and the model is
    refitted on everything but the test split. `strict` turns skipped rows into an error.
    """
    kind = method_named(method)
    chosen = settings_for(kind, recipe, settings)
    check_seed(seed)
    data, processor = as_dataset(data), device_for_methods(device)
    if group is not None:
        check_choice("column", group, data.columns)
    warnings = Warnings(data.source, strict)
    warnings.show(*data.problems, *label_problems(data))
    choice = FeatureChoice(backbone, features, precision, device, executor).under(recipe_for(kind, recipe))
    extractor = choice.extractor(data, kind)
    images = choice.featured(part_or_all(data, "train", "val"), extractor)
    warnings.show(*images.data.problems, *duplicate_problems(images.data, images.digests))
    warnings.show(*(problem for problem in label_problems(images.data) if problem.kind in FATAL))
    learnt = learn(kind, chosen, images, spec_of(extractor), seed, processor, group)
    return Model(learnt, extractor, device, executor)
