"""From a data set to a model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from novelpair.audit.columns import read_or_choose
from novelpair.audit.file_problems import duplicate_problems
from novelpair.audit.label_problems import label_problems
from novelpair.backbones.embedded_dataset import EmbeddedDataset
from novelpair.backbones.spec import Backbone, spec_of
from novelpair.compute.devices import device_for_methods
from novelpair.data.dataset import Dataset, blank_pair_problems, part_or_all, without_photos, without_text
from novelpair.data.listed_values import with_permitted_values
from novelpair.data.readers.options import as_list
from novelpair.data.readers.rows import TableSource
from novelpair.data.reading import read_dataset, read_values
from novelpair.data.warnings import FATAL, Warnings
from novelpair.errors import NovelpairError, check_choice, needs_full_installation
from novelpair.filling.engine import Engine
from novelpair.filling.fitted import StoredModel
from novelpair.filling.learning.pipeline import check_columns, learn
from novelpair.filling.learning.without_photos import train_without_photos, with_digests_only
from novelpair.io.files import PathLike
from novelpair.labels.schema import has_label
from novelpair.labels.vocabulary import is_complete
from novelpair.methods.recipes import recipe_for, settings_for
from novelpair.methods.registry import method_named
from novelpair.model import Model, load
from novelpair.pairs.new_share import NewShare, parse_new_share
from novelpair.training.feature_choice import FeatureChoice
from novelpair.training.request import AnyRequest, Request, TextRequest
from novelpair.workflows.before_after import train_and_compare

if TYPE_CHECKING:
    from novelpair.methods.base import Method

Data = Dataset | TableSource | Sequence[Dataset | TableSource]


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise NovelpairError(f"The seed is {seed}. Use a whole number from 0 to {2**32 - 1}.")


@needs_full_installation()
def train(
    data: Data,
    *,
    method: str | None = None,
    backbone: str | None = None,
    features: str | None = None,
    precision: str | None = None,
    recipe: str | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    group: str | None = None,
    closed: str | Sequence[str] = (),
    device: str = "auto",
    executor: str = "local",
    strict: bool = False,
    new_share: NewShare | None = None,
    previous: Model | PathLike | None = None,
    input_size: int | None = None,
    **reading: Any,
) -> Model:
    """Train a model, and measure what to expect of it.

    The train split teaches. The val split chooses settings and fits the confidences, if it has photos of both seen and
    unseen pairs. Otherwise some training photos are held out for that, and the model is then trained again on all of
    them. The test split teaches and chooses nothing, and is read only to compare with `previous`.

    Args:
        data: A data set, a DataFrame, or where to read one. In a list, a later row about a product overrides an
            earlier one, except in its blank cells.
        method: A name that `novelpair methods` lists, by default `auto`. Only that takes more than two label columns,
            and reads text without being told to. It and `kgsp` take blanks.
        backbone: The image network: resnet18, another short name, a timm or Hugging Face name, or a folder.
        features: "pooled", "layers", "tokens" or "pixels". By default, the method's own choice.
        precision: "fp32" (the default), or "int8", which embeds faster on a CPU.
        recipe: Published settings by name, or the best.toml that `tune` wrote.
        settings: Values that override the recipe and the defaults.
        seed: The same seed gives the same model, on a CPU.
        group: A column, such as a product id, whose rows are held out together.
        closed: Fields that take only the values that training has. Others take new ones from the text.
        device: auto, cpu, cuda or mps.
        executor: local, or ray to embed on a cluster.
        strict: Fail if any row or image is skipped.
        new_share: The share of future photos that is expected to show a pair which training lacks, such as 0.05.
            By default it is the val split's, or is estimated. "balanced" values seen and new pairs alike.
        previous: An earlier model, or its folder. It gives the columns, and every choice that is not given here.
            `summary.change` compares the two models.
        input_size: The side, in pixels, of what the backbone sees. By default it follows the backbone and the photos.
        **reading: The columns, `values`, `images_root` and other arguments of `read_dataset`. Where nothing
            names the label columns, those that `propose_columns` finds are learnt.

    Example:
        >>> model = novelpair.train("shop.csv", field=["type", "colour", "pattern"])
        >>> model.summary.expected.fields["colour"].accuracy
    """
    check_seed(seed)
    if previous is not None and not isinstance(previous, Model):
        previous = load(previous, device=device, executor=executor)
    earlier = previous.engine.stored.lineage if previous else None
    name = method or (earlier.method if earlier else "auto")
    share = parse_new_share(new_share if new_share is not None else earlier.new_share if earlier else "auto")
    inherited = earlier.settings if earlier and name == earlier.method and not recipe else {}
    choice = FeatureChoice(backbone, features, precision, device, executor, input_size)
    # The default method on text alone is the one case that needs no torch, so its class is not imported before time.
    kind = None if name == "auto" and not (recipe or settings) else method_named(name)
    chosen = settings_for(kind, recipe, {**inherited, **(settings or {})}) if kind else None
    data = training_data(data, kind, previous, reading)
    if data.schema.no_photos and choice.needs_vectors(data):
        raise NovelpairError("A backbone reads photos, and --no-photos is in force. Leave out one of the two.")
    if group is not None:
        check_choice("column", group, data.columns)
    elif earlier and earlier.group in data.columns:
        group = earlier.group
    warnings = Warnings(data.source, strict)
    warnings.show(*data.problems, *label_problems(data))
    rows = part_or_all(with_permitted_values(data, warnings) if not kind or kind.many_fields else data, "train", "val")
    rows = rows.take(np.any([has_label(labels) for labels in rows.codes.values()], axis=0))
    closed = _closed_fields(closed, rows, previous)

    request: AnyRequest = TextRequest(seed, group, share, closed, inherited)
    used = None
    if kind or choice.needs_vectors(data):
        kind = kind or method_named(name)
        choice = choice.under(recipe_for(kind, recipe))
        used = backbone_for(choice, data, kind, previous)
        chosen = chosen or settings_for(kind, None, inherited)
        request = Request(kind, chosen, spec_of(used), seed, device_for_methods(device), group, share, closed=closed)
    if kind and not (kind.many_fields or kind.partial_labels):
        warnings.show(*blank_pair_problems(rows, f"{kind.name} needs both labels"))
        rows = rows.take(is_complete(rows.labels))

    def embed(data: Dataset) -> EmbeddedDataset:
        images = choice.embed(data, used)
        warnings.show(*images.data.problems)
        return images

    skips_photos = bool(kind and used and not kind.learns_from_photos)
    images = with_digests_only(rows) if skips_photos else embed(rows)
    warnings.show(*images.data.problems, *duplicate_problems(images.data, images.digests))
    warnings.show(*(problem for problem in label_problems(images.data) if problem.kind in FATAL))

    def train_on(images: EmbeddedDataset) -> Model:
        trained = train_without_photos(request, images, embed) if skips_photos else learn(request, images)
        stored = StoredModel(trained.fitted, trained.lineage, used if trained.fitted.reads_photos else None)
        return Model(Engine(stored, device, executor, trained.method))

    return train_and_compare(previous, data, images, train_on, request) if previous else train_on(images)


def _closed_fields(names: str | Sequence[str], data: Dataset, previous: Model | None) -> tuple[str, ...]:
    """Those that are named, or else the earlier model's."""
    if names or not previous:
        return tuple(data.schema.field(name).name for name in as_list(names))
    return previous.engine.stored.fitted.closed


def training_data(
    data: Data, kind: "type[Method] | None", previous: Model | None, reading: Mapping[str, Any]
) -> Dataset:
    """Read as an earlier model's was, wherever `reading` does not say otherwise. No `kind` stands for `auto`."""
    reading = dict(reading)
    if previous:
        reading = remembered_reading(previous) | {name: value for name, value in reading.items() if value is not None}
    if not isinstance(data, Dataset):
        data = read_dataset(data, **reading) if kind and not kind.many_fields else read_or_choose(data, **reading)[0]
    elif not data.listed_values:
        data = replace(data, listed_values=read_values(reading.get("values")))
    if reading.get("no_photos"):
        data = without_photos(data)
    if reading.get("no_text") or (kind and not (kind.many_fields or data.text_was_named)):
        data = without_text(data)
    if kind:
        check_columns(kind, data)
    return data


def remembered_reading(model: Model) -> dict[str, Any]:
    """The arguments of `read_dataset` that a model gives to one that is trained from it."""
    root = model.schema.images_root
    values = model.engine.stored.lineage.listed_values
    return {"schema": model.schema, "images_root": root if root and os.path.isdir(root) else None, "values": values}


def backbone_for(choice: FeatureChoice, data: Dataset, kind: "type[Method]", previous: Model | None) -> Backbone | None:
    """An earlier model's own backbone is used as it is: in int8 or adapted, it cannot be made again."""
    earlier = previous.engine.stored.backbone if previous else None
    choice = choice.following(spec_of(earlier))
    if earlier and choice == FeatureChoice(device=choice.device, executor=choice.executor).following(earlier.spec):
        return earlier
    return choice.resolve(data, kind)
