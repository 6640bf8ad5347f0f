"""IVR: treat objects as domains when learning attributes, and the reverse, and keep what is invariant."""

import math
from typing import Annotated, ClassVar, Literal, NamedTuple, Self

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn

from novelpair.labels.vocabulary import ATTRIBUTE, OBJECT
from novelpair.methods.base import Encoded, Method, Task
from novelpair.methods.blocks.layers import Dropout, Words, product_score, projector
from novelpair.methods.blocks.losses import cross_entropy
from novelpair.methods.examples import Batch, Examples
from novelpair.methods.settings import LogRange, OneOf, Share, WordSettings

Distance = Literal["squared", "euclidean", "cosine"]


class IVRSettings(WordSettings):
    learning_rate: PositiveFloat = 5e-4
    batch_size: Annotated[int, Field(ge=2)] = 512
    patience: PositiveInt = 200
    max_steps: PositiveInt = 2000
    hidden_size: PositiveInt = 1024
    scale: PositiveFloat = 20.0
    """Multiplies the cosine in the composition loss."""
    alpha: Annotated[Share, OneOf(1 / 6, 1 / 4, 1 / 3, 1 / 2)] = 1 / 6
    """Share of channels that the mask drops."""
    lambda_comp: NonNegativeFloat = 1.0
    """Weight of the composition loss. At 0 the cosine leaves the score too."""
    lambda_cls: NonNegativeFloat = 1.0
    """Weight of the classification loss. With lambda_rep also at 0, p(a)·p(o) leaves the score."""
    lambda_rep: Annotated[NonNegativeFloat, LogRange(0.1, 30)] = 1.0
    """Weight of classification on the masked representations."""
    lambda_grad: Annotated[NonNegativeFloat, LogRange(0.1, 30)] = 10.0
    """Weight of the gradient penalty."""
    distance: Annotated[Distance, OneOf("squared", "euclidean", "cosine")] = "squared"
    """Between the two domains' gradients."""
    similarity: Literal["cosine", "across_pairs"] = "cosine"
    """The paper has a cosine. The authors' code scales each coordinate of the pair vectors across the seen pairs."""
    same_start: bool = False
    """Start a label's two classifiers from the same weights, so that the mask reflects only what they learn."""

    before_added: ClassVar = {"similarity": "cosine", "same_start": False}

    @model_validator(mode="after")
    def _something_is_learnt(self) -> Self:
        if not (self.lambda_comp or self.lambda_cls or self.lambda_rep):
            raise ValueError("With lambda_comp, lambda_cls and lambda_rep all at 0 nothing is learnt. Raise one.")
        return self


def invariant_channels(main: Tensor, auxiliary: Tensor, alpha: float) -> Tensor:
    """The mask of eqs. 3 to 5 for each class, from two classifiers' weights [C, D].

    A linear classifier's gradient with respect to its input is the class's weight row, whatever the sample.
    """
    difference = (main - auxiliary).detach().abs()
    kept = math.floor((1 - alpha) * difference.shape[1] + 1e-9)
    if kept == difference.shape[1]:
        return torch.ones_like(difference)
    smallest_dropped = difference.kthvalue(kept + 1, dim=1, keepdim=True).values
    return (difference < smallest_dropped).to(difference.dtype)


def classifier_gradient(logits: Tensor, inputs: Tensor, labels: Tensor, found: Tensor) -> Tensor:
    """Eq. 8 in closed form, and differentiable: the mean cross-entropy's gradient over weights and bias, flattened."""
    errors = logits.softmax(dim=1) - F.one_hot(labels, logits.shape[1])
    row_weights = found / found.sum().clamp(min=1)
    residuals = errors * row_weights[:, None]
    weight_gradient = residuals.T @ inputs
    bias_gradient = residuals.sum(dim=0)
    return torch.cat([weight_gradient.flatten(), bias_gradient])


def gradient_distance(first: Tensor, second: Tensor, distance: Distance) -> Tensor:
    if distance == "cosine":
        return 1 - F.cosine_similarity(first, second, dim=0)
    if distance == "euclidean":
        return (first - second).norm()
    return (first - second).square().sum() / 2


class _Member(NamedTuple):
    """One of a triplet's three batches, with a mask of the rows for which such an image exists."""

    batch: Batch
    found: Tensor


# Places in a triplet.
_ANCHOR = 0
_SAME_ATTRIBUTE = 1
_SAME_OBJECT = 2


class Branch(nn.Module):
    """One label's disentangler, with a classifier for each of the two domains."""

    def __init__(self, size: int, classes: int) -> None:
        super().__init__()
        self.disentangler = nn.Sequential(nn.Linear(size, size), nn.BatchNorm1d(size), nn.ReLU(inplace=True), Dropout())
        self.main = nn.Linear(size, classes)
        self.auxiliary = nn.Linear(size, classes)

    def disentangle_triplet(self, embedded: Tensor) -> list[Tensor]:
        """The three batches share one matrix product, and then pass through batch normalisation separately."""
        linear = self.disentangler[0]
        rest = self.disentangler[1:]
        return [rest(hidden) for hidden in linear(embedded).chunk(3)]

    def probabilities(self, embedded: Tensor) -> Tensor:
        return self.main(self.disentangler(embedded)).softmax(dim=1)

    def invariance(
        self, anchor: Tensor, partner: Tensor, labels: Tensor, found: Tensor, settings: IVRSettings
    ) -> tuple[Tensor, Tensor]:
        """This label's share of L_rep and of L_grad, over the rows that have a partner."""
        class_masks = invariant_channels(self.main.weight, self.auxiliary.weight, settings.alpha)
        mask = class_masks.index_select(0, labels)
        masked_anchor = mask * anchor
        masked_partner = mask * partner

        anchor_logits = self.main(masked_anchor)
        anchor_loss = cross_entropy(anchor_logits, labels, found)
        anchor_gradient = classifier_gradient(anchor_logits, masked_anchor, labels, found)

        partner_logits = self.auxiliary(masked_partner)
        partner_loss = cross_entropy(partner_logits, labels, found)
        partner_gradient = classifier_gradient(partner_logits, masked_partner, labels, found)

        penalty = gradient_distance(anchor_gradient, partner_gradient, settings.distance)
        return anchor_loss + partner_loss, torch.where(found.any(), penalty, 0.0)


class IVR(Method):
    name = "ivr"
    paper = "Zhang et al. 2022, Learning invariant visual representations for compositional zero-shot learning"
    settings_type = IVRSettings
    settings: IVRSettings

    def __init__(self, task: Task, settings: IVRSettings) -> None:
        super().__init__(task, settings)
        size = settings.embedding_size
        self.image = projector(task.feature_size, settings.hidden_size, size)
        self.words = Words(task, settings)
        self.composer = nn.Linear(2 * size, size)
        self.attribute = Branch(size, task.attributes)
        self.object = Branch(size, task.objects)

    def prepare(self, examples: Examples) -> None:
        self.words.initialize()
        if self.settings.same_start:
            for branch in self.attribute, self.object:
                branch.auxiliary.load_state_dict(branch.main.state_dict())

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        settings = self.settings
        triplet = [
            _Member(batch, torch.ones_like(batch.rows, dtype=torch.bool)),
            _Member(*batch.partners(ATTRIBUTE)),
            _Member(*batch.partners(OBJECT)),
        ]
        embedded = self.image(torch.cat([member.batch.features for member in triplet]))
        losses = {}
        if settings.lambda_comp:
            losses["composition"] = settings.lambda_comp * self._composition_loss(embedded, triplet)
        if settings.lambda_cls or settings.lambda_rep or settings.lambda_grad:
            losses |= self._branch_losses(embedded, triplet)
        return losses

    def _composition_loss(self, embedded: Tensor, triplet: list[_Member]) -> Tensor:
        _, pair_vectors = self.encode_pairs(self.seen)
        products = embedded @ (self.settings.scale * pair_vectors).T
        scores = products / embedded.norm(dim=1, keepdim=True).clamp(min=1e-12)
        terms = []
        for logits, member in zip(scores.chunk(3), triplet, strict=True):
            terms.append(cross_entropy(logits, member.batch.pairs, member.found))
        return torch.stack(terms).sum()

    def _branch_losses(self, embedded: Tensor, triplet: list[_Member]) -> dict[str, Tensor]:
        """L_cls, L_rep and L_grad, each summed over the attribute's branch and the object's."""
        settings = self.settings
        classification = []
        representation = []
        gradient = []
        for column in ATTRIBUTE, OBJECT:
            if column == ATTRIBUTE:
                branch = self.attribute
                partner = _SAME_ATTRIBUTE
                labels = [member.batch.attributes for member in triplet]
            else:
                branch = self.object
                partner = _SAME_OBJECT
                labels = [member.batch.objects for member in triplet]
            vectors = branch.disentangle_triplet(embedded)
            for place, member in enumerate(triplet):
                classifier = branch.auxiliary if place == partner else branch.main
                classification.append(cross_entropy(classifier(vectors[place]), labels[place], member.found))
            masked_loss, penalty = branch.invariance(
                vectors[_ANCHOR], vectors[partner], labels[_ANCHOR], triplet[partner].found, settings
            )
            representation.append(masked_loss)
            gradient.append(penalty)

        losses = {}
        if settings.lambda_cls:
            losses["classification"] = settings.lambda_cls * torch.stack(classification).sum()
        if settings.lambda_rep:
            losses["representation"] = settings.lambda_rep * torch.stack(representation).sum()
        if settings.lambda_grad:
            losses["gradient"] = settings.lambda_grad * torch.stack(gradient).sum()
        return losses

    def encode_images(self, features: Tensor) -> Encoded:
        vectors = self.image(features)
        return self.attribute.probabilities(vectors), self.object.probabilities(vectors), F.normalize(vectors)

    def encode_pairs(self, pairs: Tensor) -> Encoded:
        vectors = self.words.through(self.composer, pairs)
        if self.settings.similarity == "cosine":
            return pairs, F.normalize(vectors)
        return pairs, vectors / self.words.through(self.composer, self.seen).norm(dim=0)

    def score(self, images: Encoded, pairs: Encoded) -> Tensor:
        _, _, image_vectors = images
        _, pair_vectors = pairs
        if not (self.settings.lambda_cls or self.settings.lambda_rep):
            return image_vectors @ pair_vectors.T
        product = product_score(images, pairs)
        if not self.settings.lambda_comp:
            return product
        return torch.addmm(product, image_vectors, pair_vectors.T)

    def representations(self, features: Tensor) -> tuple[Tensor, Tensor]:
        vectors = self.image(features)
        return self.attribute.disentangler(vectors), self.object.disentangler(vectors)
