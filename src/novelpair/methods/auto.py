"""auto: the default method. It adds up the opinions of classifiers that fail in different ways.

A cosine network and a Gaussian classifier treat a pair as the sum of its labels, which carries over to unseen pairs.
A head for each field learns how common each value is, and learns from rows with blanks. A backbone with a text tower
adds the similarity to a prompt. This file fits the parts, and `pairs/auto_network.py` scores them.
"""

from itertools import product
from typing import Annotated, Any, ClassVar, Literal

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from novelpair.errors import NovelpairError
from novelpair.labels.vocabulary import ATTRIBUTE, BLANK, OBJECT
from novelpair.methods.base import Encoded, Method, Stage, Task
from novelpair.methods.blocks.field_heads import FieldHeads
from novelpair.methods.blocks.gaussian import AdditiveGaussian
from novelpair.methods.blocks.layers import Dropout, projector
from novelpair.methods.blocks.prompts import CentredSimilarity, prompt_size
from novelpair.methods.examples import Batch, Examples
from novelpair.methods.settings import DescentSettings, LogRange, OneOf, Share
from novelpair.pairs.auto_network import AutoNetwork
from novelpair.pairs.fields import association

# From the choice that leans most on how common the labels are, to the one that leans most on composing them.
_HEADS_CHOICES = (2.5, True), (5.0, True), (5.0, False), (2.5, False), (1.25, False), (0.5, False), (0.0, False)
_BLENDS = 0.0, 0.01, 0.03, 0.06, 0.1, 0.2
_TEXT_WEIGHTS = 0.0, 20.0, 40.0
_PAIR_ASSOCIATION = 0.2
_STEPS_TIMES_FEATURES = 600_000
_ENOUGH_STEPS_TIMES_FEATURES = 1_800_000
_LEAST_EPOCHS = 10
_LEAST_EPOCHS_FOR_MORE_FIELDS = 30


class AutoSettings(DescentSettings):
    standardize: bool | None = True
    optimizer: Literal["adam", "adamw", "sgd", "nesterov"] = "adamw"
    learning_rate: Annotated[PositiveFloat, LogRange(3e-4, 1e-2)] = 2e-3
    weight_decay: Annotated[NonNegativeFloat, LogRange(1e-3, 0.5)] = 0.05
    epochs: PositiveInt | None = None
    """The length of the one learning-rate cycle. By default 40, with more for few images and fewer for many."""
    cosine: bool | None = None
    """Whether to train the cosine network. By default, only where many photos are expected to show a new pair."""
    hidden_size: Annotated[PositiveInt, OneOf(256, 512, 1024)] = 512
    embedding_size: PositiveInt = 128
    input_dropout: Annotated[Share, OneOf(0.0, 0.2, 0.4)] = 0.4
    noise: Annotated[NonNegativeFloat, OneOf(0.0, 0.5, 1.0, 1.5)] = 1.0
    """Adds this much of another image's residual (its vector minus its pair's mean) to each training vector."""
    scale: Annotated[PositiveFloat, LogRange(10, 40)] = 20.0
    """Multiplies the cosine."""
    shrinkage: Annotated[Share, OneOf(0.1, 0.3, 0.7)] = 0.3
    """Of the Gaussian's covariance, toward a sphere."""
    ridge: Annotated[PositiveFloat, LogRange(0.01, 1)] = 0.3
    """Pulls each label's effect in the Gaussian toward none, with the weight of this many pairs."""
    heads_size: NonNegativeInt = 384
    """The hidden layer of the fields' heads. 0 leaves the heads out."""
    references: NonNegativeInt = 10_000
    """The most training images that the heads' kernel regression keeps. 0 leaves it out."""
    heads: NonNegativeFloat | None = None
    """Weight of the fields' heads in a pair's score. By default, chosen on held-out images."""
    kernel: bool | None = None
    """Whether the kernel, which favours seen pairs, counts in a pair's score. By default, chosen with `heads`."""
    blend: NonNegativeFloat | None = None
    """Weight of the Gaussian's log-likelihood. By default, chosen on held-out images."""
    text: NonNegativeFloat | None = None
    """Weight of the similarity to a text prompt, if the backbone has a text tower. By default, chosen likewise."""

    before_added: ClassVar = {
        "cosine": True,
        "noise": 0.0,
        "ridge": 0.01,
        "text": 0.0,
        "heads_size": 0,
        "references": 0,
        "heads": 0.0,
        "kernel": False,
    }


class Auto(Method):
    name = "auto"
    paper = "This project; see docs/methods.md"
    settings_type = AutoSettings
    settings: AutoSettings
    default_features = "layers"
    cross_validated = True
    many_fields = True
    choices_keep_codes = True
    association: Tensor

    def __init__(self, task: Task, settings: AutoSettings) -> None:
        if settings.cosine is None:
            settings = settings.model_copy(update={"cosine": not (task.long_tailed and settings.heads_size)})
        super().__init__(task, settings)
        if settings.cosine:
            layers = projector(task.feature_size, settings.hidden_size, settings.embedding_size)
            self.image = nn.Sequential(Dropout(settings.input_dropout), *layers)
            self.labels = nn.ParameterList(
                0.1 * torch.randn(count, settings.embedding_size) for count in task.vocabulary.shape
            )
        self.gaussian = AdditiveGaussian(task)
        self.text = CentredSimilarity()
        self.heads = FieldHeads(task, settings.heads_size, settings.input_dropout) if settings.heads_size else None
        if self.heads:
            self.register_buffer("association", torch.zeros(task.vocabulary.shape))
        elif task.other_fields or not settings.cosine:
            raise NovelpairError("With heads_size=0, auto needs the cosine network, and takes one attribute column.")

    def prepare(self, examples: Examples) -> None:
        if self.heads:
            self.heads.fit_kernel(examples, self.settings.references)
            attributes, objects = examples.labels.cpu().numpy().T
            table = association(objects, self.task.objects, attributes, self.task.attributes)
            self.association.copy_(_PAIR_ASSOCIATION * torch.from_numpy(table.T))
        self.gaussian.fit(examples, self.settings.shrinkage, self.settings.ridge)
        self._paired_rows = (examples.pairs != BLANK).nonzero()[:, 0]
        size = prompt_size(self.task) if self.settings.text != 0 else None
        if size:
            own = slice(-size, None)
            self.text.fit(self.task, examples.features[:, own] * self.feature_scale[own] + self.feature_mean[own])

    def stages(self, examples: Examples) -> list[Stage]:
        settings = self.settings
        per_epoch = max(1, round(len(examples) / settings.batch_size))
        if settings.epochs:
            return [Stage(steps=settings.epochs * per_epoch)]
        steps = max(20 * per_epoch, min(400, 100 + 50 * per_epoch))
        if settings.noise:  # Noise makes longer training pay, and narrow features make it cheap.
            steps = max(steps, 40 * per_epoch, min(_STEPS_TIMES_FEATURES // self.task.feature_size, 100 * per_epoch))
        if self.heads:  # Two networks share the time, and together need fewer steps.
            enough = _ENOUGH_STEPS_TIMES_FEATURES // self.task.feature_size
            least_epochs = _LEAST_EPOCHS_FOR_MORE_FIELDS if self.task.other_fields else _LEAST_EPOCHS
            if not settings.cosine and len(examples) <= settings.references:  # The kernel then does most of the work.
                enough, least_epochs = enough // 3, _LEAST_EPOCHS
            steps = min(steps, max(enough, least_epochs * per_epoch))
        return [Stage(steps=steps)]

    def scoring_choices(self) -> list[dict[str, Any]]:
        settings = self.settings
        choices = []
        # Without the cosine network only the ratio of the weights matters, and the kernel always helps.
        of_heads = _HEADS_CHOICES if settings.cosine else _HEADS_CHOICES[:1]
        for (heads, kernel), blend, text in product(of_heads, _BLENDS, _TEXT_WEIGHTS):
            choice: dict[str, Any] = {"blend": blend}
            if self.heads:
                choice |= {"heads": heads, "kernel": kernel}
            if self.text.is_fitted:
                choice["text"] = text
            choice = {name: value for name, value in choice.items() if getattr(settings, name) is None}
            if choice and choice not in choices:
                choices.append(choice)
        return choices

    def choice_rank(self, choice: dict[str, Any]) -> int:
        """The heads vary less than the composed scores from one set of unseen pairs to the next, so they come first."""
        heads = choice.get("heads"), choice.get("kernel")
        return _HEADS_CHOICES.index(heads) if heads in _HEADS_CHOICES else 0

    def _compose(self, pairs: Tensor) -> Tensor:
        attributes = self.labels[ATTRIBUTE].index_select(0, pairs[:, ATTRIBUTE])
        objects = self.labels[OBJECT].index_select(0, pairs[:, OBJECT])
        return self.settings.scale * F.normalize(attributes + objects)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        losses = {"pair": self._pair_loss(batch)} if self.settings.cosine else {}
        if self.heads:
            losses["fields"] = self.heads.loss(batch)
        return losses

    def _pair_loss(self, batch: Batch) -> Tensor:
        """Cross-entropy over the seen pairs. A row that has only one of its labels is classified among those."""
        examples = batch.examples
        features = batch.features
        if self.settings.noise and len(self._paired_rows):
            others = self._paired_rows[torch.randint_like(batch.rows, len(self._paired_rows))]
            residuals = examples.features.index_select(0, others)
            residuals -= examples.pair_means.index_select(0, examples.pairs[others])
            features = features.add(residuals, alpha=self.settings.noise)
        vectors = F.normalize(self.image(features))
        logits = vectors @ self._compose(self.seen).T
        total = F.cross_entropy(logits, batch.pairs, ignore_index=BLANK, reduction="sum")
        for column, labels in (ATTRIBUTE, batch.attributes), (OBJECT, batch.objects):
            alone = (batch.pairs == BLANK) & (labels != BLANK)
            if alone.any():
                logits = self.settings.scale * vectors[alone] @ F.normalize(self.labels[column]).T
                total = total + F.cross_entropy(logits, labels[alone], reduction="sum")
        return total / len(batch.rows)

    def _traceable(self) -> AutoNetwork:
        return AutoNetwork(dict([*self.named_parameters(), *self.named_buffers()]), dict(self.settings), torch.exp)

    def encode_images(self, features: Tensor) -> Encoded:
        return self._traceable().encode_images(features * self.feature_scale + self.feature_mean)

    def encode_pairs(self, pairs: Tensor) -> Encoded:
        return (pairs,)

    def score(self, images: Encoded, pairs: Encoded) -> Tensor:
        return self._traceable().score(images, pairs[0])
