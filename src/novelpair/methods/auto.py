"""auto: the default method. It adds up the opinions of classifiers that fail in different ways.

A cosine network and a Gaussian classifier treat a pair as the sum of its labels, which carries over to unseen pairs.
A head for each field learns how common each value is, and learns from rows with blanks. A backbone with a text tower
adds the similarity to a prompt. `inference/auto_network.py` computes the same scores in NumPy.
"""

from itertools import product
from typing import Annotated, Any, ClassVar, Literal

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from novelpair.errors import NovelpairError
from novelpair.inference.auto_network import score_weight
from novelpair.inference.fields import association
from novelpair.labels.vocabulary import ATTRIBUTE, BLANK, OBJECT
from novelpair.methods.base import Encoded, Method, Stage, Task
from novelpair.methods.blocks.field_heads import FieldHeads
from novelpair.methods.blocks.gaussian import AdditiveGaussian
from novelpair.methods.blocks.layers import Dropout, projector
from novelpair.methods.blocks.prompts import CentredSimilarity, pair_prompts, prompt_size
from novelpair.methods.blocks.warm_start import carried_rows, earlier_places
from novelpair.methods.examples import Batch, Examples
from novelpair.methods.settings import DescentSettings, LogRange, OneOf, Share

# From the choice that leans most on how common the labels are, to the one that leans most on composing them.
_HEADS_CHOICES = (2.5, True), (5.0, True), (5.0, False), (2.5, False), (1.25, False), (0.5, False), (0.0, False)
_BLENDS = 0.0, 0.01, 0.03, 0.06, 0.1, 0.2
_TEXT_WEIGHTS = 0.0, 20.0, 40.0
_PAIR_ASSOCIATION = 0.2
_STEPS_TIMES_FEATURES = 600_000
_ENOUGH_STEPS_TIMES_FEATURES = 1_800_000
_LEAST_EPOCHS = 10
_LEAST_EPOCHS_FOR_MORE_FIELDS = 20
_UPDATE_EPOCHS = 3
_LEAST_UPDATE_STEPS = 100


class AutoSettings(DescentSettings):
    standardize: bool | None = True
    optimizer: Literal["adam", "adamw", "sgd", "nesterov"] = "adamw"
    learning_rate: Annotated[PositiveFloat, LogRange(3e-4, 1e-2)] = 2e-3
    weight_decay: Annotated[NonNegativeFloat, LogRange(1e-3, 0.5)] = 0.05
    epochs: PositiveInt | None = None
    """The length of the one learning-rate cycle. By default 40, with more for few images and fewer for many."""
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
        super().__init__(task, settings)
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
        elif task.other_fields:
            raise NovelpairError("With heads_size=0, auto takes only one attribute column. Leave that setting out.")

    def prepare(self, examples: Examples) -> None:
        if self.heads:
            self.heads.fit_kernel(examples, self.settings.references)
            attributes, objects = examples.labels.cpu().numpy().T
            table = association(objects, self.task.objects, attributes, self.task.attributes)
            self.association.copy_(_PAIR_ASSOCIATION * torch.from_numpy(table.T))
        self._paired_rows, paired = self._with_blanks_guessed(examples)
        self._training_pairs = paired.seen
        self._pair_of_row = paired.pairs
        self._pair_means = paired.pair_means
        self.gaussian.fit(paired, self.settings.shrinkage, self.settings.ridge)
        size = prompt_size(self.task) if self.settings.text != 0 else None
        if size:
            own = slice(-size, None)
            self.text.fit(self.task, examples.features[:, own] * self.feature_scale[own] + self.feature_mean[own])

    def _with_blanks_guessed(self, examples: Examples) -> tuple[Tensor, Examples]:
        """The rows that have a label of the pair, and those rows with the other label guessed where it is blank.

        The Gaussian and the cosine network know only pairs. Without the guess, a label that mostly stands beside a
        blank, as a watch does in a column of patterns, would be a stranger to them.
        """
        rows = (examples.labels != BLANK).any(dim=1).nonzero()[:, 0]
        if (examples.pairs != BLANK).all():
            return rows, examples
        features = examples.features[rows]
        labels = examples.labels[rows]
        for column in ATTRIBUTE, OBJECT:
            blank = labels[:, column] == BLANK
            if self.heads and self.heads.kernel.is_fitted:
                labels[blank, column] = self.heads.kernel_guesses(features[blank], column)
            else:
                labels[blank, column] = labels[~blank, column].bincount().argmax()
        pairs, places = torch.cat([labels, self.seen]).unique(dim=0, return_inverse=True)
        return rows, Examples(features, labels, places[: len(labels)], pairs)

    def _continue_from(self, earlier: "Auto", examples: Examples) -> list[Stage]:
        """Take an earlier model's networks, and return the short training that brings them up to date."""
        places = earlier_places(self.task, earlier.task)
        self.image.load_state_dict(earlier.image.state_dict())
        codes = F.normalize(self.image.eval()(examples.features))
        for column in ATTRIBUTE, OBJECT:
            rows = carried_rows(earlier.labels[column], places[column], codes, examples.labels[:, column])
            self.labels[column].copy_(rows)
        if self.heads and earlier.heads:
            self.heads.continue_from(earlier.heads, places, examples)
        steps = max(_LEAST_UPDATE_STEPS, round(_UPDATE_EPOCHS * len(examples) / self.settings.batch_size))
        return [Stage(steps=steps)]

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
            steps = min(steps, max(enough, least_epochs * per_epoch))
        return [Stage(steps=steps)]

    def scoring_choices(self) -> list[dict[str, Any]]:
        settings = self.settings
        choices = []
        for (heads, kernel), blend, text in product(_HEADS_CHOICES, _BLENDS, _TEXT_WEIGHTS):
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
        features = batch.features
        if self.settings.noise:
            others = torch.randint_like(batch.rows, len(self._paired_rows))
            residuals = batch.examples.features.index_select(0, self._paired_rows[others])
            residuals -= self._pair_means.index_select(0, self._pair_of_row[others])
            features = features.add(residuals, alpha=self.settings.noise)
        logits = F.normalize(self.image(features)) @ self._compose(self._training_pairs).T
        losses = {"pair": _pair_loss(logits, batch, self._training_pairs)}
        if self.heads:
            losses["fields"] = self.heads.loss(batch)
        return losses

    def encode_images(self, features: Tensor) -> Encoded:
        """The cosine network's vector, the Gaussian's projections, then the text's vector and the heads' two codes."""
        codes = [F.normalize(self.image(features)), self.gaussian.encode_images(features)]
        if self.text.is_fitted:
            codes.append(self.text.encode_images(features * self.feature_scale + self.feature_mean))
        if self.heads:
            codes += self.heads(features)
        return tuple(codes)

    def encode_pairs(self, pairs: Tensor) -> Encoded:
        codes = [self._compose(pairs), *self.gaussian.encode_pairs(pairs)]
        if self.text.is_fitted:
            codes.append(pair_prompts(self.task, self.text.prompts, pairs))
        if self.heads:
            codes.append(self.association[pairs[:, ATTRIBUTE], pairs[:, OBJECT]])
        return tuple(codes)

    def score(self, images: Encoded, pairs: Encoded) -> Tensor:
        settings = dict(self.settings)
        vectors, attributes, objects, residuals, offsets = pairs[:5]
        likelihoods = self.gaussian.score(images[1], (attributes, objects, residuals, offsets))
        scores = torch.addmm(likelihoods, images[0], vectors.T, beta=score_weight(settings, "blend"))
        if self.text.is_fitted:
            scores = torch.addmm(scores, images[2], pairs[5].T, alpha=score_weight(settings, "text"))
        if self.heads:
            # The heads' logits are laid out as the Gaussian's projections are: attributes, then objects.
            with_kernel = self.settings.kernel is not False
            logits = images[-1] if with_kernel else images[-2]
            opinion = logits.index_select(1, attributes).add_(logits.index_select(1, objects))
            if with_kernel:
                opinion += pairs[-1]
            scores = scores.add_(opinion, alpha=score_weight(settings, "heads"))
        return scores


def _pair_loss(logits: Tensor, batch: Batch, pairs: Tensor) -> Tensor:
    """Cross-entropy over `pairs`. A row with a blank counts as right for any pair that has its other label."""
    if len(pairs) == len(batch.examples.seen) and (batch.pairs != BLANK).all():
        return F.cross_entropy(logits, batch.pairs)
    fits = torch.ones_like(logits, dtype=torch.bool)
    for labels, column in (batch.attributes, ATTRIBUTE), (batch.objects, OBJECT):
        fits &= (labels[:, None] == pairs[:, column]) | (labels[:, None] == BLANK)
    return -((logits.softmax(dim=1) * fits).sum(dim=1) + 1e-30).log().mean()
