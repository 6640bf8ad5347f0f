"""From a data set to a model."""

from collections.abc import Mapping
from typing import Any

from novelpair.backbones.spec import spec_of
from novelpair.compute.devices import device_for_methods
from novelpair.datasets.dataset import Dataset, part_or_all
from novelpair.datasets.file_problems import duplicate_problems
from novelpair.datasets.label_problems import label_problems
from novelpair.datasets.reading import as_dataset
from novelpair.datasets.warnings import FATAL, Warnings
from novelpair.errors import NovelpairError, check_choice
from novelpair.io.files import PathLike
from novelpair.methods.recipes import recipe_for, settings_for
from novelpair.methods.registry import method_named
from novelpair.model import Model
from novelpair.storage.model_folder import StoredModel
from novelpair.training.feature_choice import FeatureChoice
from novelpair.training.pipeline import train_head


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
    chosen_backbone = choice.resolve(data, kind)
    images = choice.embed(part_or_all(data, "train", "val"), chosen_backbone)
    warnings.show(*images.data.problems, *duplicate_problems(images.data, images.digests))
    warnings.show(*(problem for problem in label_problems(images.data) if problem.kind in FATAL))
    trained = train_head(kind, chosen, images, spec_of(chosen_backbone), seed, processor, group)
    return Model(StoredModel(trained.head, chosen_backbone), device, executor, trained.method)
