"""CSP: each label is a learnt word in a prompt, which the backbone's frozen text tower encodes.

The model keeps every pair's encoded prompt, so tagging needs no text tower.
"""

from typing import Annotated, Any

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from novelpair.backbones.encoders.text import as_words
from novelpair.methods.base import Encoded, Method, Stage, Task
from novelpair.methods.blocks.layers import Dropout
from novelpair.methods.blocks.prompts import check_reads_text, joint_vectors
from novelpair.methods.examples import Batch, Examples
from novelpair.methods.named_labels import NamedLabelSettings
from novelpair.methods.settings import DescentSettings, LogRange, OneOf, Share
from novelpair.progress import progress

_PROMPTS_AT_ONCE = 128
_LEARNING_RATES = 0.05, 0.3
_VALIDATIONS = 5  # Each costs over half as much as a step.


class CSPSettings(NamedLabelSettings, DescentSettings):
    learning_rate: Annotated[PositiveFloat | None, LogRange(0.03, 1)] = None  # type: ignore[assignment]
    """By default, 0.05 and 0.3 are both trained, and validation picks one."""
    relative_rate: bool = True
    """Multiply learning_rate by the root mean square of the labels' first vectors, which varies with the backbone."""
    weight_decay: NonNegativeFloat = 1e-5
    batch_size: Annotated[int, Field(ge=2)] = 8192
    """A step costs the same for few images as for many: the text tower encodes every seen pair."""
    steps: PositiveInt = 60
    """The length of the one learning-rate cycle, unless epochs is set. Its best checkpoint is kept."""
    dropout: Annotated[Share, OneOf(0.0, 0.1, 0.2)] = 0.2
    """On the labels' vectors. Without it, seeds differ only where the images fill several batches."""
    prompt: Annotated[str, Field(pattern=r"\{pair\}")] = "a photo of {pair}"
    """{pair} stands for the attribute's vector and the object's."""

    def training_choices(self) -> list[dict[str, Any]]:
        return [{}] if self.learning_rate else [{"learning_rate": rate} for rate in _LEARNING_RATES]


class CSP(Method):
    name = "csp"
    paper = "Nayak et al. 2023, Learning to compose soft prompts for compositional zero-shot learning"
    settings_type = CSPSettings
    settings: CSPSettings
    default_backbone = "siglip-base"
    names: Tensor
    """[A + O, W]: the mean token vector of each label's name."""
    changes: nn.Parameter
    """What training adds to `names`. Weight decay thus leaves a label that has no photos at its name."""
    prompts: Tensor
    """[A, O, E]: each pair's encoded prompt, where `is_encoded` says that it is up to date."""
    is_encoded: Tensor

    def __init__(self, task: Task, settings: CSPSettings) -> None:
        super().__init__(task, settings)
        self.dropout = Dropout(settings.dropout)
        self.register_buffer("names", None)
        self.register_parameter("changes", None)
        self.register_buffer("prompts", None)
        self.register_buffer("is_encoded", torch.zeros(task.vocabulary.shape, dtype=torch.bool))

    def prepare(self, examples: Examples) -> None:
        check_reads_text(self.name, self.task)
        self.tower = self.task.text_tower(self.seen.device)
        labels = [*self.task.vocabulary.attributes, *self.task.vocabulary.objects]
        self.names = self.tower.embed([as_words(label) for label in labels])
        self.changes = nn.Parameter(torch.zeros_like(self.names))
        self.prompts = self.names.new_zeros(*self.task.vocabulary.shape, self.tower.size)

    def stages(self, examples: Examples) -> list[Stage]:
        settings = self.settings
        rate = settings.learning_rate
        assert rate, "training_choices gives one"
        if settings.relative_rate:
            rate *= float(self.names.square().mean().sqrt())
        if settings.epochs:
            return [Stage(learning_rate=rate)]
        return [Stage(learning_rate=rate, steps=settings.steps, validate_every=max(1, settings.steps // _VALIDATIONS))]

    def prompt_vectors(self, pairs: Tensor) -> Tensor:
        """[P, E] unit vectors, through the text tower."""
        words = self.dropout(self.names + self.changes)
        attributes = words.index_select(0, pairs[:, 0])
        objects = words.index_select(0, self.task.attributes + pairs[:, 1])
        before, _, after = self.settings.prompt.partition("{pair}")
        return self.tower.encode(torch.stack([attributes, objects], dim=1), before, after)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        self.is_encoded.fill_(False)  # The step that follows moves the words.
        (images,) = self.encode_images(batch.features)
        logits = self.tower.scale * images @ self.prompt_vectors(self.seen).T
        return {"composition": F.cross_entropy(logits, batch.pairs)}

    def scoring_choices(self) -> list[dict[str, Any]]:
        """There are none, but training is over. Validation encoded only the pairs that it needed."""
        self._encode_missing((~self.is_encoded).nonzero())
        return []

    @torch.no_grad()
    def _encode_missing(self, pairs: Tensor) -> None:
        missing = pairs[~self.is_encoded[pairs[:, 0], pairs[:, 1]]]
        if not len(missing):
            return
        self.eval()
        with progress("Encoding prompts", len(missing)) as advance:
            for part in missing.split(_PROMPTS_AT_ONCE):
                self.prompts[part[:, 0], part[:, 1]] = self.prompt_vectors(part)
                self.is_encoded[part[:, 0], part[:, 1]] = True
                advance(len(part))

    def encode_images(self, features: Tensor) -> Encoded:
        return (joint_vectors(features * self.feature_scale + self.feature_mean, self.prompts),)

    def encode_pairs(self, pairs: Tensor) -> Encoded:
        self._encode_missing(pairs)
        return (self.prompts[pairs[:, 0], pairs[:, 1]],)
