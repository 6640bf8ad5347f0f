"""TMN: a pair rewires a modular network, which then scores the image. It cannot factorise: every pair costs a pass."""

from typing import Annotated, ClassVar, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from novelpair.methods.base import Encoded, Method, Stage, Task
from novelpair.methods.blocks.layers import Words
from novelpair.methods.examples import Batch, Examples
from novelpair.methods.settings import LogRange, OneOf, Share, WordSettings


class TMNSettings(WordSettings):
    batch_size: Annotated[int, Field(ge=2)] = 64
    patience: PositiveInt = 200
    max_steps: PositiveInt = 1500
    layers: Annotated[PositiveInt, OneOf(1, 2, 3, 5)] = 3
    modules: Annotated[PositiveInt, OneOf(12, 18, 24, 30)] = 24
    width: Annotated[PositiveInt, OneOf(8, 16)] = 16
    gater_learning_rate: Annotated[PositiveFloat, LogRange(1e-4, 0.1)] = 1e-2
    negatives: NonNegativeInt = 600
    """Other seen pairs that are drawn for an image. 0 means each of them once."""
    replacement: bool = True
    """Draw them with replacement, as the authors do. More draws than pairs then act as a margin."""
    concept_dropout: Annotated[Share, OneOf(0.0, 0.05, 0.1, 0.2)] = 0.05
    """Share of seen pairs left out of each epoch, with their images."""
    train_words: bool = True
    word_rate: Literal["main", "gater"] = "main"
    """Whose learning rate the word vectors take. The field's code gives them the main one."""

    before_added: ClassVar = {"word_rate": "gater", "replacement": False}


class ModuleLayer(nn.Module):
    """BN, linear, BN and ReLU in each of M modules at once, on [P, M·w, N]."""

    def __init__(self, modules: int, width: int) -> None:
        super().__init__()
        self.before = nn.BatchNorm1d(modules * width)
        self.after = nn.BatchNorm1d(modules * width)
        # No bias: the normalisation that follows would remove it.
        bound = width**-0.5
        self.weight = nn.Parameter(torch.empty(modules, width, width).uniform_(-bound, bound))

    def forward(self, inputs: Tensor) -> Tensor:
        by_module = self.before(inputs).unflatten(1, self.weight.shape[:2])
        outputs = (self.weight @ by_module).flatten(1, 2)
        return self.after(outputs).relu_()


class TMN(Method):
    name = "tmn"
    paper = "Purushwalkam et al. 2019, Task-driven modular networks for zero-shot compositional learning"
    settings_type = TMNSettings
    settings: TMNSettings

    def __init__(self, task: Task, settings: TMNSettings) -> None:
        super().__init__(task, settings)
        modules = settings.modules
        width = settings.width
        self.values_per_score = 5 * modules * width
        self.first = nn.Sequential(
            nn.Linear(task.feature_size, modules * width), nn.BatchNorm1d(modules * width), nn.ReLU()
        )
        self.later = nn.ModuleList(ModuleLayer(modules, width) for _ in range(settings.layers - 1))
        self.head_norm = nn.BatchNorm1d(width)
        self.head = nn.Linear(width, 1)
        self.words = Words(task, settings).requires_grad_(settings.train_words)
        hidden = nn.Linear(2 * settings.embedding_size, 64, bias=False)
        # Each later module, and the head, has a gate on every module of the layer before it.
        receivers = len(self.later) * modules + 1
        gates = nn.Linear(64, receivers * modules, bias=False)
        nn.init.normal_(hidden.weight, std=0.1)
        nn.init.zeros_(gates.weight)
        self.gater = nn.Sequential(hidden, nn.BatchNorm1d(64), nn.ReLU(), gates)

    def prepare(self, examples: Examples) -> None:
        self.words.initialize()

    def stages(self, examples: Examples) -> list[Stage]:
        factor = self.settings.gater_learning_rate / self.settings.learning_rate
        word_factor = factor if self.settings.word_rate == "gater" else 1.0
        return [Stage(relative_rates={"gater": factor, "words": word_factor})]

    def begin_epoch(self, stage: int, epoch: int) -> Tensor:
        count = len(self.seen)
        dropped = min(round(self.settings.concept_dropout * count), count - 2)
        self.in_play = torch.randperm(count, device=self.seen.device) >= dropped
        return self.in_play

    def draw_candidates(self, pairs: Tensor) -> Tensor:
        """[B, S]: how often each seen pair stands in each image's softmax. Its own pair does so once.

        A batch shares its draws, so that their number bounds the pairs that must be scored.
        """
        wanted = self.settings.negatives
        in_play = self.in_play.nonzero()[:, 0]
        if wanted and self.settings.replacement and len(in_play) > 1:
            drawn = in_play[torch.randint(len(in_play) - 1, (wanted,), device=pairs.device)]
            # The last pair takes the place of an image's own, which leaves its draws uniform over the others.
            negatives = torch.where(drawn == pairs[:, None], in_play[-1], drawn)
        else:
            if 0 < wanted < len(in_play):
                drawn = in_play[torch.randperm(len(in_play), device=pairs.device)[:wanted]]
                in_play = torch.cat([pairs, drawn]).unique()
            negatives = in_play.expand(len(pairs), -1)
        counts = negatives.new_zeros(len(pairs), len(self.seen))
        counts.scatter_add_(1, negatives, torch.ones_like(negatives))
        return counts.scatter_(1, pairs[:, None], 1)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        counts = self.draw_candidates(batch.pairs)
        candidates = counts.any(dim=0).nonzero()[:, 0]
        scores = self.score(self.encode_images(batch.features), self.encode_pairs(self.seen[candidates]))
        # Scoring a pair k times is the same as adding log k to its score.
        logits = scores + counts[:, candidates].to(scores.dtype).log()
        return {"pair": F.cross_entropy(logits, torch.searchsorted(candidates, batch.pairs))}

    def encode_images(self, features: Tensor) -> Encoded:
        return (self.first(features),)

    def encode_pairs(self, pairs: Tensor) -> Encoded:
        """[P, receivers, M]: how each later module, then the head, mixes the layer before it."""
        logits = self.gater(self.words(pairs))
        by_receiver = logits.unflatten(1, (-1, self.settings.modules))
        return (by_receiver.softmax(dim=2),)

    def score(self, images: Encoded, pairs: Encoded) -> Tensor:
        (first_layer,) = images
        (gates,) = pairs
        modules = self.settings.modules
        width = self.settings.width
        pair_count = gates.shape[0]
        *layer_gates, head_gate = gates.split(modules, dim=1)
        outputs = first_layer.T.reshape(modules, -1)  # [M, w·N]: the same for every pair
        for gate, layer in zip(layer_gates, self.later, strict=True):
            inputs = (gate @ outputs).reshape(pair_count, modules * width, -1)  # [P, M·w, N]
            outputs = layer(inputs).reshape(pair_count, modules, -1)  # [P, M, w·N]
        mixed = (head_gate @ outputs).reshape(pair_count, width, -1)  # [P, w, N]
        scores = self.head(self.head_norm(mixed).transpose(1, 2))  # [P, N, 1]
        return scores[:, :, 0].T
