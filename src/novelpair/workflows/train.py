"""From a data set to a model."""

from collections.abc import Mapping, Sequence
from typing import Any

from novelpair.backbones.embedded_dataset import EmbeddedDataset
from novelpair.backbones.spec import spec_of
from novelpair.compute.devices import device_for_methods
from novelpair.datasets.dataset import Dataset, blank_pair_problems, part_or_all
from novelpair.datasets.file_problems import duplicate_problems
from novelpair.datasets.label_problems import label_problems
from novelpair.datasets.reading import as_one_dataset
from novelpair.datasets.warnings import FATAL, Warnings
from novelpair.errors import NovelpairError, check_choice
from novelpair.inference.new_share import NewShare, parse_new_share
from novelpair.io.files import PathLike
from novelpair.labels.vocabulary import is_complete
from novelpair.methods.recipes import recipe_for, settings_for
from novelpair.methods.registry import method_named
from novelpair.model import Model, load
from novelpair.storage.model_folder import StoredModel
from novelpair.training.adapting import train_adapted
from novelpair.training.feature_choice import FeatureChoice
from novelpair.training.pipeline import check_columns
from novelpair.training.request import Request
from novelpair.training.updating import update_head
from novelpair.training.without_photos import train_without_photos, with_digests_only
from novelpair.workflows.retraining import can_update, has_same_features, settings_of, train_and_compare


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise NovelpairError(f"The seed is {seed}. Use a whole number from 0 to {2**32 - 1}.")


def train(
    data: Dataset | PathLike | Sequence[Dataset | PathLike],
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
    previous: Model | PathLike | None = None,
    input_size: int | None = None,
    adapt: bool = False,
    adapt_epochs: int | None = None,
) -> Model:
    """Train a model, and measure what to expect of it.

    The train split teaches. The val split chooses settings and fits the confidences, if it has photos of both seen and
    unseen pairs. Otherwise some training photos are held out for that, and the model is then trained again on all of
    them. The test split teaches and chooses nothing, and is read only to compare with `previous`.

    Args:
        data: Labelled images, or where to read them. `read_dataset` names a table's columns. In a list, a later
            row about a photo overrides an earlier one, except in its blank cells.
        method: A name that `novelpair methods` lists. Only `auto` takes more than two label columns. It and `kgsp`
            take blanks.
        backbone: The image network: resnet18, another short name, a timm or Hugging Face name, or a folder.
        features: "pooled", "layers", "tokens" or "pixels". By default, the method's own choice.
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
        previous: An earlier model, or its folder. It gives the columns, and every choice that is left at its default
            here. `summary.change` compares the two models. If few cells have changed, `auto` continues from it.
        input_size: The side, in pixels, of what the backbone sees. By default it follows the backbone and the photos.
        adapt: Also train the backbone: adapters in a transformer, or the later stages of a convolutional network. It
            takes several times as long, and the frozen backbone is kept if held-out photos show no gain.
        adapt_epochs: How often the backbone sees each photo. By default from 3 for many photos to 8 for few.

    Example:
        >>> data = novelpair.read_dataset("shop.csv", object_column="type", attribute_column=["colour", "pattern"])
        >>> model = novelpair.train(data)
        >>> model.summary.expected.fields["colour"].accuracy
    """
    check_seed(seed)
    share = parse_new_share(new_share)
    if adapt_epochs is not None and (not adapt or adapt_epochs < 1):
        raise NovelpairError("--adapt-epochs needs --adapt, and a number from 1.")
    if previous is not None and not isinstance(previous, Model):
        previous = load(previous, device=device, executor=executor)
    if previous and method == "auto":
        method = previous.method
    kind = method_named(method)
    chosen = settings_for(kind, recipe, settings)
    if previous and method == previous.method and not recipe:
        chosen = settings_for(kind, None, {**settings_of(previous), **(settings or {})})

    data = as_one_dataset(data, previous.schema if previous and not isinstance(data, Dataset) else None)
    check_columns(kind, data)
    processor = device_for_methods(device)
    if group is not None:
        check_choice("column", group, data.columns)
    if previous:
        if group is None and previous._head.lineage.group in data.columns:
            group = previous._head.lineage.group
        share = previous._head.lineage.new_share if share == "auto" else share
    warnings = Warnings(data.source, strict)
    warnings.show(*data.problems, *label_problems(data))

    choice = FeatureChoice(backbone, features, precision, device, executor, input_size).under(recipe_for(kind, recipe))
    if previous:
        choice = choice.following(spec_of(previous._backbone))
    request = Request(kind, chosen, choice, seed, processor, group, share)
    # An earlier model's own backbone is used as it is: in int8 or adapted, it cannot be made again.
    chosen_backbone = (
        previous._backbone if previous and has_same_features(previous, choice) else choice.resolve(data, kind)
    )
    if adapt and chosen_backbone is None:
        raise NovelpairError("--adapt needs photos, and this data has ready-made vectors. Give --backbone.")
    if adapt and chosen_backbone and chosen_backbone.spec.kind == "pixels":
        raise NovelpairError("--features pixels uses no backbone, so there is none to adapt. Leave --adapt out.")
    rows = part_or_all(data, "train", "val")
    if not (kind.many_fields or kind.partial_labels):
        warnings.show(*blank_pair_problems(rows, f"{kind.name} needs both labels"))
        rows = rows.take(is_complete(rows.labels))
    skips_photos = chosen_backbone is not None and not kind.learns_from_photos
    images = with_digests_only(rows) if skips_photos else choice.embed(rows, chosen_backbone)
    warnings.show(*images.data.problems, *duplicate_problems(images.data, images.digests))
    warnings.show(*(problem for problem in label_problems(images.data) if problem.kind in FATAL))

    adapted_before = previous.summary.adaptation if previous else None
    asks_anew = adapt and (adapted_before is None or adapt_epochs not in (None, adapted_before.epochs))

    def learn(images: EmbeddedDataset) -> Model:
        used = chosen_backbone
        if previous and not asks_anew and can_update(previous, request, images.part("train")):
            trained = update_head(previous._head, images.part("train"), spec_of(used), seed, processor)
        elif used and (adapt or adapted_before):
            frozen = choice.resolve(data, kind) if used.spec.adapted else used
            assert frozen is not None
            trained, used = train_adapted(request, frozen, choice.embed(images.data, frozen), adapt_epochs)
        elif used and skips_photos:
            trained = train_without_photos(request, used, images, warnings)
        else:
            trained = request.train(images, spec_of(used))
        return Model(StoredModel(trained.head, used), device, executor, trained.method)

    return train_and_compare(previous, data, images, learn, seed, group) if previous else learn(images)
