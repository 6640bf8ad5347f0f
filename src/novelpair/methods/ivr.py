"""IVR: treat objects as domains when learning attributes, and the reverse, and keep what is invariant."""

import math
from typing import Annotated, ClassVar, Literal, Self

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

    _before_added: ClassVar = {"similarity": "cosine", "same_start": False}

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
    return (difference < difference.kthvalue(kept + 1, dim=1, keepdim=True).values).to(difference.dtype)


def classifier_gradient(logits: Tensor, inputs: Tensor, labels: Tensor, found: Tensor) -> Tensor:
    """Eq. 8 in closed form, and differentiable: the mean cross-entropy's gradient over weights and bias, flattened."""
    residuals = (logits.softmax(dim=1) - F.one_hot(labels, logits.shape[1])) * (found / found.sum().clamp(min=1))[
        :, None
    ]
    return torch.cat([(residuals.T @ inputs).flatten(), residuals.sum(dim=0)])


def gradient_distance(first: Tensor, second: Tensor, distance: Distance) -> Tensor:
    if distance == "cosine":
        return 1 - F.cosine_similarity(first, second, dim=0)
    return (first - second).norm() if distance == "euclidean" else (first - second).square().sum() / 2


class Branch(nn.Module):
    """One label's disentangler, with a classifier for each of the two domains."""

    def __init__(self, size: int, classes: int) -> None:
        super().__init__()
        self.disentangler = nn.Sequential(nn.Linear(size, size), nn.BatchNorm1d(size), nn.ReLU(inplace=True), Dropout())
        self.main, self.auxiliary = nn.Linear(size, classes), nn.Linear(size, classes)

    def invariance(
        self, anchor: Tensor, partner: Tensor, labels: Tensor, found: Tensor, settings: IVRSettings
    ) -> tuple[Tensor, Tensor]:
        """This label's share of L_rep and of L_grad, over the rows that have a partner."""
        mask = invariant_channels(self.main.weight, self.auxiliary.weight, settings.alpha).index_select(0, labels)
        losses, gradients = [], []
        for classifier, masked in (self.main, mask * anchor), (self.auxiliary, mask * partner):
            logits = classifier(masked)
            losses.append(cross_entropy(logits, labels, found))
            gradients.append(classifier_gradient(logits, masked, labels, found))
        return losses[0] + losses[1], gradient_distance(gradients[0], gradients[1], settings.distance) * found.any()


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
        self.attribute, self.object = Branch(size, task.attributes), Branch(size, task.objects)

    def prepare(self, examples: Examples) -> None:
        self.words.initialize()
        if self.settings.same_start:
            for branch in self.attribute, self.object:
                branch.auxiliary.load_state_dict(branch.main.state_dict())

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        settings = self.settings
        # Image 0 is the anchor, image 1 shares its attribute and image 2 its object.
        triplet = [(batch, torch.ones_like(batch.rows, dtype=torch.bool)), *map(batch.partners, (ATTRIBUTE, OBJECT))]
        found = [mask for _, mask in triplet]
        embedded = self.image(torch.cat([part.features for part, _ in triplet]))
        terms: dict[str, list[Tensor]] = {"composition": [], "classification": [], "representation": [], "gradient": []}
        if settings.lambda_comp:
            compositions = settings.scale * self.encode_pairs(self.seen)[1]
            scores = (embedded @ compositions.T) / embedded.norm(dim=1, keepdim=True).clamp(min=1e-12)
            for logits, (part, mask) in zip(scores.chunk(3), triplet, strict=True):
                terms["composition"].append(cross_entropy(logits, part.pairs, mask))
        branches = (self.attribute, 1, "attributes"), (self.object, 2, "objects")
        for branch, partner, kind in (
            branches if settings.lambda_cls or settings.lambda_rep or settings.lambda_grad else ()
        ):
            labels = [getattr(part, kind) for part, _ in triplet]
            # One product for the three images, which then pass through batch normalisation apart.
            linear, *rest = branch.disentangler
            parts = [nn.Sequential(*rest)(hidden) for hidden in linear(embedded).chunk(3)]
            for i in range(3):
                classifier = branch.auxiliary if i == partner else branch.main
                terms["classification"].append(cross_entropy(classifier(parts[i]), labels[i], found[i]))
            representation, gradient = branch.invariance(parts[0], parts[partner], labels[0], found[partner], settings)
            terms["representation"].append(representation)
            terms["gradient"].append(gradient)
        weights = settings.lambda_comp, settings.lambda_cls, settings.lambda_rep, settings.lambda_grad
        return {
            name: weight * torch.stack(values).sum()
            for (name, values), weight in zip(terms.items(), weights, strict=True)
            if weight
        }

    def encode_images(self, features: Tensor) -> Encoded:
        vectors = self.image(features)
        labels = (branch.main(branch.disentangler(vectors)).softmax(dim=1) for branch in (self.attribute, self.object))
        return *labels, F.normalize(vectors)

    def encode_pairs(self, pairs: Tensor) -> Encoded:
        vectors = self.words.through(self.composer, pairs)
        if self.settings.similarity == "cosine":
            return pairs, F.normalize(vectors)
        return pairs, vectors / self.words.through(self.composer, self.seen).norm(dim=0)

    def score(self, images: Encoded, pairs: Encoded) -> Tensor:
        if not (self.settings.lambda_cls or self.settings.lambda_rep):
            return images[2] @ pairs[1].T
        product = product_score(images, pairs)
        return torch.addmm(product, images[2], pairs[1].T) if self.settings.lambda_comp else product

    def representations(self, features: Tensor) -> tuple[Tensor, Tensor]:
        vectors = self.image(features)
        return self.attribute.disentangler(vectors), self.object.disentangler(vectors)
