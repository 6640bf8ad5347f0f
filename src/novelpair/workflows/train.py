"""From a data set to a model."""

from collections.abc import Mapping
from typing import Any

from novelpair.backbones.spec import spec_of
from novelpair.compute.devices import device_for_methods
from novelpair.datasets.dataset import Dataset, blank_pair_problems, part_or_all
from novelpair.datasets.file_problems import duplicate_problems
from novelpair.datasets.label_problems import label_problems
from novelpair.datasets.reading import as_dataset
from novelpair.datasets.warnings import FATAL, Warnings
from novelpair.errors import NovelpairError, check_choice
from novelpair.inference.new_share import NewShare, parse_new_share
from novelpair.io.files import PathLike
from novelpair.labels.vocabulary import is_complete
from novelpair.methods.recipes import recipe_for, settings_for
from novelpair.methods.registry import method_named
from novelpair.model import Model
from novelpair.storage.model_folder import StoredModel
from novelpair.training.feature_choice import FeatureChoice
from novelpair.training.pipeline import check_columns, train_head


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
    new_share: NewShare = "auto",
) -> Model:
    """Train a model, and measure what to expect of it.

    The train split teaches. The val split chooses settings and fits the confidences, if it has photos of both seen and
    unseen pairs. Otherwise some training photos are held out for that, and the model is then trained again on all of
    them. The test split is never read.

    Args:
        data: Labelled images, or where to read them. `read_dataset` names a table's columns.
        method: A name that `novelpair methods` lists. Only `auto` takes more than two label columns, or blanks.
        backbone: The image network: resnet18, another short name, a timm or Hugging Face name, or a folder.
        features: "pooled" or "layers". By default, the method's own choice.
        precision: "fp32", or "int8", which embeds faster on a CPU.
        recipe: Published settings by name, or the best.toml that `tune` wrote.
        settings: Values that override the recipe and the defaults.
        seed: The same seed gives the same model.
        group: A column, such as a product id, whose rows are held out together.
        device: auto, cpu, cuda or mps.
        executor: local, or ray to embed on a cluster.
        strict: Fail if any row or image is skipped.
        new_share: The share of future photos that is expected to show a pair which training lacks, such as 0.05.
            "auto" takes it from the val split or estimates it, and "balanced" values seen and new pairs alike.

    Example:
        >>> data = novelpair.read_dataset("shop.csv", object_column="type", attribute_column=["colour", "pattern"])
        >>> model = novelpair.train(data)
        >>> model.summary.expected.fields["colour"].accuracy
    """
    kind = method_named(method)
    chosen = settings_for(kind, recipe, settings)
    share = parse_new_share(new_share)
    check_seed(seed)
    data = as_dataset(data)
    check_columns(kind, data)
    processor = device_for_methods(device)
    if group is not None:
        check_choice("column", group, data.columns)
    warnings = Warnings(data.source, strict)
    warnings.show(*data.problems, *label_problems(data))

    choice = FeatureChoice(backbone, features, precision, device, executor).under(recipe_for(kind, recipe))
    chosen_backbone = choice.resolve(data, kind)
    rows = part_or_all(data, "train", "val")
    if not kind.many_fields:
        warnings.show(*blank_pair_problems(rows, f"{kind.name} needs both labels"))
        rows = rows.take(is_complete(rows.labels))
    images = choice.embed(rows, chosen_backbone)
    warnings.show(*images.data.problems, *duplicate_problems(images.data, images.digests))
    warnings.show(*(problem for problem in label_problems(images.data) if problem.kind in FATAL))
    trained = train_head(kind, chosen, images, spec_of(chosen_backbone), seed, processor, group, new_share=share)
    return Model(StoredModel(trained.head, chosen_backbone), device, executor, trained.method)
