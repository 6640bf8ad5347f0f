"""What Causal and VisProd&CI share: two encoders, the independence loss and alternating training."""

from typing import Annotated, ClassVar, Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from novelpair.labels.vocabulary import ATTRIBUTE, OBJECT
from novelpair.methods.base import Method, Stage, Task
from novelpair.methods.blocks.hsic import conditional_hsic, conditional_hsic_with_labels
from novelpair.methods.blocks.losses import weighted_mean
from novelpair.methods.examples import Batch, Examples
from novelpair.methods.settings import LogRange, OneOf, TrainedSettings


class IndependenceSettings(TrainedSettings):
    hidden_size: Annotated[PositiveInt, OneOf(30, 150, 300, 1000)] = 300
    encoder_layers: Annotated[PositiveInt, OneOf(1, 2, 3)] = 1
    lambda_oh: Annotated[NonNegativeFloat, LogRange(1e-3, 1e3)] = 2.0
    """Weight of I(φ_a, O | A) + I(φ_o, A | O)."""
    attribute_independence: bool = True
    """Whether lambda_oh weighs I(φ_a, O | A) too. The paper has that term, and its released code leaves it out."""
    lambda_rep: Annotated[NonNegativeFloat, LogRange(1e-3, 300)] = 0.0045
    """Weight of I(φ_a, φ_o | A) + I(φ_a, φ_o | O)."""
    balanced: bool = False
    """Weigh each image by one over its label's frequency."""
    schedule: Literal["joint", "alternating"] = "joint"
    """Alternating trains the attribute encoder first, then the object encoder."""
    attribute_learning_rate: PositiveFloat | None = None
    """For the first stage of alternating training; by default, learning_rate."""
    attribute_epochs: PositiveInt | None = None
    """For the first stage of alternating training; by default, epochs."""
    object_learning_rate: PositiveFloat | None = None
    """For the second stage of alternating training; by default, learning_rate."""

    before_added: ClassVar = {"object_learning_rate": None, "attribute_independence": True}


class IndependentEncoders(Method):
    settings: IndependenceSettings

    def __init__(self, task: Task, settings: IndependenceSettings, inputs: int) -> None:
        super().__init__(task, settings)
        self.encoders = nn.ModuleList(_encoder(inputs, settings.hidden_size, settings.encoder_layers) for _ in range(2))
        self.learning = {ATTRIBUTE: 0.5, OBJECT: 0.5}
        """The labels being learnt now, each with the weight of its data term."""

    def stages(self, examples: Examples) -> list[Stage]:
        if self.settings.schedule == "joint":
            return [Stage()]
        settings = self.settings
        criterion = self._balanced_attribute_accuracy
        attribute_stage = Stage(settings.attribute_learning_rate, settings.attribute_epochs, criterion=criterion)
        return [attribute_stage, Stage(settings.object_learning_rate)]

    def begin_epoch(self, stage: int, epoch: int) -> None:
        if self.settings.schedule == "alternating":
            column = ATTRIBUTE if stage == 0 else OBJECT
            self.learning = {column: 1.0}

    def _balanced_attribute_accuracy(self, features: Tensor, labels: Tensor) -> float:
        """A subclass's first image code holds its attribute scores."""
        truth = labels[:, ATTRIBUTE]
        attribute_scores = self.encode_images(features)[0]
        right = attribute_scores.argmax(dim=1) == truth
        weights = 1 / truth.bincount()[truth]
        return float(weighted_mean(right.float(), weights))

    def cores(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """φ_a and φ_o. The one that is not being learnt gets no gradient."""
        attribute_core = self.encoders[ATTRIBUTE](inputs)
        object_core = self.encoders[OBJECT](inputs)
        if ATTRIBUTE not in self.learning:
            attribute_core = attribute_core.detach()
        if OBJECT not in self.learning:
            object_core = object_core.detach()
        return attribute_core, object_core

    def image_weights(self, batch: Batch, column: int) -> Tensor | None:
        return batch.examples.rarity[batch.rows, column] if self.settings.balanced else None

    def independence_losses(self, cores: tuple[Tensor, Tensor], batch: Batch) -> dict[str, Tensor]:
        """Eqs. S.20 to S.22, halved as in the released code so that its weights carry over."""
        settings = self.settings
        attribute_core, object_core = cores
        given_attribute = batch.attributes, self.task.attributes
        given_object = batch.objects, self.task.objects
        losses = {}
        if settings.lambda_oh:
            dependence = conditional_hsic_with_labels(object_core, batch.attributes, *given_object)
            if settings.attribute_independence:
                dependence = dependence + conditional_hsic_with_labels(attribute_core, batch.objects, *given_attribute)
            losses["one_hot_independence"] = settings.lambda_oh / 2 * dependence
        if settings.lambda_rep and OBJECT in self.learning:
            attribute_term = conditional_hsic(attribute_core, object_core, *given_attribute)
            object_term = conditional_hsic(attribute_core, object_core, *given_object)
            losses["representation_independence"] = settings.lambda_rep / 2 * (attribute_term + object_term)
        return losses


def _encoder(inputs: int, size: int, blocks: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for _ in range(blocks):
        layers += [nn.Linear(inputs, size), nn.BatchNorm1d(size), nn.LeakyReLU(0.01, inplace=True)]
        inputs = size
    return nn.Sequential(*layers)
