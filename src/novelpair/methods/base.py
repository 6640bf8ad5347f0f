"""What a method is: named losses to learn from, and a way to score images against pairs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from novelpair.backbones.encoders.text import joint_size
from novelpair.backbones.encoders.text_tower import TextTower, text_tower
from novelpair.backbones.hub import weights_folder
from novelpair.backbones.spec import FeatureSpec
from novelpair.errors import NovelpairError
from novelpair.labels.schema import Field
from novelpair.labels.vocabulary import Vocabulary
from novelpair.methods.examples import Batch, Examples
from novelpair.methods.fitted_module import take_saved_shapes
from novelpair.methods.settings import Settings, TrainedSettings

Encoded = tuple[Tensor, ...]
"""Whatever a method needs to score; every tensor has one row for each image, or for each pair."""


@dataclass(frozen=True, eq=False)
class Task:
    """All that is needed to build a method, before training or when loading it.

    Attributes:
        vocabulary: The labels, as `vocabulary.attributes` and `vocabulary.objects`. A label's index is its place
            there.
        seen: [S, 2]: the attribute and object indices of the training pairs, sorted.
        feature_size: D, the length of an image's vector.
        features: How the vectors are made from images. None where the user supplied them.
        other_fields: The label columns besides the pair. Only a method with `many_fields` is given any.
        long_tailed: Whether few photos are expected to show a new pair, as in a shop's catalogue.
    """

    vocabulary: Vocabulary
    seen: Tensor
    feature_size: int
    features: FeatureSpec | None = None
    other_fields: tuple[Field, ...] = ()
    long_tailed: bool = False

    @property
    def attributes(self) -> int:
        """The number of attributes."""
        return len(self.vocabulary.attributes)

    @property
    def objects(self) -> int:
        """The number of objects."""
        return len(self.vocabulary.objects)

    @property
    def token_shape(self) -> tuple[int, int]:
        """For `tokens` features: T, the number of an image's patch tokens, and C, the size of each."""
        shape = self._features_of_kind("tokens").token_shape
        assert shape
        return shape

    def tokens(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Take `tokens` features apart.

        Args:
            features: [N, D]: the images' vectors.

        Returns:
            The patch tokens [N, T, C], row by row, and the backbone's pooled vectors [N, E].
        """
        count, size = self.token_shape
        return features[:, : count * size].unflatten(1, (count, size)), features[:, count * size :]

    def pixels(self, features: Tensor) -> Tensor:
        """Give `pixels` features their shape.

        Args:
            features: [N, D]: the images' vectors.

        Returns:
            [N, 3, side, side]: red, green and blue, from 0 to 1 unless the method standardises its features.
        """
        side = self._features_of_kind("pixels").size
        return features.unflatten(1, (3, side, side))

    def text_tower(self, device: torch.device) -> TextTower:
        """Load the backbone's text network. Call this in `prepare`, so that a saved model does not need it.

        Args:
            device: Where it should run: the method's `self.seen.device`.
        """
        if not (self.features and joint_size(weights_folder(self.features))):
            raise NovelpairError(
                "This method needs images and a backbone with a text tower. Use --backbone siglip-base."
            )
        return text_tower(weights_folder(self.features), device)

    def _features_of_kind(self, kind: str) -> FeatureSpec:
        if self.features is None or self.features.kind != kind:
            raise NovelpairError(f"This method needs the images' {kind}. Give it photos, and --features {kind}.")
        return self.features


@dataclass(frozen=True)
class Stage:
    """A stretch of training with an optimiser of its own.

    Attributes:
        learning_rate: By default, the setting of the same name.
        epochs: Train this long and keep the best checkpoint. By default, the setting of the same name.
        steps: Run one cycle of this many steps, in which the rate rises and then falls, and keep the last weights.
        relative_rates: Factors on the learning rate, by the start of a parameter's name.
        criterion: Picks the checkpoint, given the features and labels of the unseen validation images. Higher is
            better. By default, the setting `select` names the figure.
        validate_every: With `steps`, validate after about this many, and keep the best checkpoint.

    Example:
        Stage(relative_rates={"words": 0.1})
    """

    learning_rate: float | None = None
    epochs: int | None = None
    steps: int | None = None
    relative_rates: dict[str, float] = field(default_factory=dict)
    criterion: Callable[[Tensor, Tensor], float] | None = None
    validate_every: int | None = None


class Method(nn.Module):
    """The base class of every method. Override `losses`, `encode_images` and `encode_pairs`.

    In the shapes, N counts images, P pairs, S seen pairs and D features. docs/methods.md has a whole example.

    Attributes:
        name: What users call the method.
        paper: The paper that it comes from.
        settings_type: The class of its settings.
        default_features: "pooled", "layers", "tokens" or "pixels".
        default_backbone: The image network that it uses unless told otherwise.
        cross_validated: Whether training is quick enough to repeat on new splits, to judge `scoring_choices`.
        many_fields: Whether it takes further label columns, and rows with blanks. If so, the last tensor of
            `encode_images` must end with the logits of those columns' values, in order.
        partial_labels: Whether it learns from rows with a blank attribute or object, which is -1 in a batch.
        learns_from_photos: If not, `train` embeds only the held-out photos.
        choices_keep_codes: Whether `encode_images` is the same for all of `scoring_choices`.
        values_per_score: How many floats `score` holds at once for one image and one pair. It sets how many scores
            are computed together.
        seen: [S, 2]: the training pairs, on the method's device.
        feature_mean: [D]: what `standardized` subtracts.
        feature_scale: [D]: what `standardized` divides by.
    """

    name: ClassVar[str]
    paper: ClassVar[str] = ""
    settings_type: ClassVar[type[Settings]] = TrainedSettings
    default_features: ClassVar[str] = "pooled"
    default_backbone: ClassVar[str] = "resnet18"
    cross_validated: ClassVar[bool] = False
    many_fields: ClassVar[bool] = False
    partial_labels: ClassVar[bool] = False
    learns_from_photos: ClassVar[bool] = True
    choices_keep_codes: ClassVar[bool] = False
    values_per_score: int = 4
    seen: Tensor
    feature_mean: Tensor
    feature_scale: Tensor

    def __init__(self, task: Task, settings: Any) -> None:
        """Build the layers. This also runs on loading, so work that needs the data belongs in `prepare`.

        A buffer or parameter whose shape only `prepare` knows may be registered as None. Loading gives it its shape.

        Args:
            task: The labels, the seen pairs and the feature size. Kept as `self.task`.
            settings: An instance of `settings_type`. Kept as `self.settings`.
        """
        super().__init__()
        self.task = task
        self.settings = settings
        self.register_buffer("seen", task.seen, persistent=False)
        self.register_buffer("feature_mean", torch.zeros(task.feature_size))
        self.register_buffer("feature_scale", torch.ones(task.feature_size))

    def _load_from_state_dict(self, state: dict[str, Tensor], prefix: str, *arguments: Any) -> None:
        take_saved_shapes(self, state, prefix)
        super()._load_from_state_dict(state, prefix, *arguments)

    def standardized(self, features: Tensor) -> Tensor:
        """Standardise features. The trainer and the scorer call this, so other members need not.

        Args:
            features: [N, D], as the backbone gave them.
        """
        return (features - self.feature_mean) / self.feature_scale

    def prepare(self, examples: Examples) -> None:
        """Fit closed forms, count labels or load word vectors. Called once before training, and not on loading.

        Args:
            examples: The training images.
        """

    def stages(self, examples: Examples) -> list[Stage]:
        """Say how to train.

        Args:
            examples: The training images.

        Returns:
            The stages, in order: one by default, and none if `prepare` does all the learning.
        """
        return [Stage()]

    def begin_epoch(self, stage: int, epoch: int) -> Tensor | None:
        """Called before each epoch.

        Args:
            stage: The index of the stage, from 0.
            epoch: The index of the epoch in its stage, from 0.

        Returns:
            A mask [S] of the seen pairs whose images this epoch uses, or None for all.
        """
        return None

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Compute the loss terms. The trainer minimises their sum.

        Args:
            batch: The images of one step.

        Returns:
            Each term by name, as a scalar that is already weighted.
        """
        raise NotImplementedError

    def scoring_choices(self) -> list[dict[str, Any]]:
        """Offer values for settings that change only the score. Called after training.

        Returns:
            The alternatives, each a dict of settings. Validation picks one. A setting that the user or a recipe gave
            keeps its value.
        """
        return []

    def choice_rank(self, choice: dict[str, Any]) -> int:
        """A choice of lower rank is taken even if it validates worse than the best, by up to one standard error.

        Args:
            choice: One of `scoring_choices`.
        """
        return 0

    def encode_images(self, features: Tensor) -> Encoded:
        """Compute what `score` needs to know of each image.

        Args:
            features: [N, D]: the images' vectors.

        Returns:
            A tuple of tensors, each with N rows.
        """
        raise NotImplementedError

    def encode_pairs(self, pairs: Tensor) -> Encoded:
        """Compute what `score` needs to know of each pair. A pair's row must not depend on the other rows.

        Args:
            pairs: [P, 2]: attribute and object indices.

        Returns:
            A tuple of tensors, each with P rows.
        """
        raise NotImplementedError

    def score(self, images: Encoded, pairs: Encoded) -> Tensor:
        """Score every image against every pair. By default, the dot product of their first tensors.

        Args:
            images: What `encode_images` returned.
            pairs: What `encode_pairs` returned.

        Returns:
            [N, P]. Higher is better.
        """
        return images[0] @ pairs[0].T

    def representations(self, features: Tensor) -> tuple[Tensor, Tensor] | None:
        """Give separate attribute and object representations, from which `evaluate` measures disentanglement.

        Args:
            features: [N, D]: the images' vectors.

        Returns:
            The two representations, each with N rows, or None if the method has none.
        """
        return None
