"""Zero-shot: the similarity of an image to a text prompt, by a backbone with a text tower. Nothing is trained."""

import functools
from itertools import product
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from novelpair.errors import NovelpairError
from novelpair.features.describing import weights_folder
from novelpair.features.words import as_words, joint_size, text_vectors
from novelpair.methods.base import Encoded, Method, Stage, Task
from novelpair.methods.examples import Examples
from novelpair.methods.settings import Settings

_MOST_PROMPTS = 2000
_cached_text_vectors = functools.lru_cache(maxsize=1)(text_vectors)


class ZeroShotSettings(Settings):
    prompt: Annotated[str, Field(pattern=r"\{pair\}")] = "a photo of {pair}."
    """{pair} stands for the attribute and the object."""


class ZeroShot(Method):
    """Above 2,000 pairs, which would take many minutes to encode, a pair is the sum of its two labels' prompts."""

    name = "zero-shot"
    paper = "Zhai et al. 2023, Sigmoid loss for language image pre-training"
    settings_type = ZeroShotSettings
    default_backbone = "siglip-base"
    prompts: Tensor

    def __init__(self, task: Task, settings: ZeroShotSettings) -> None:
        super().__init__(task, settings)
        self.additive = task.attributes * task.objects > _MOST_PROMPTS
        count = task.attributes + task.objects if self.additive else task.attributes * task.objects
        if not task.features or not (size := joint_size(folder := weights_folder(task.features))):
            raise NovelpairError("zero-shot needs images and a backbone with a text tower. Use --backbone siglip-base.")
        self.folder = str(folder)
        self.register_buffer("prompts", torch.zeros(count, size))

    def prepare(self, examples: Examples) -> None:
        attributes, objects = self.task.vocabulary.attributes, self.task.vocabulary.objects
        names = [*attributes, *objects] if self.additive else map(" ".join, product(attributes, objects))
        texts = tuple(self.settings.prompt.replace("{pair}", as_words(name)) for name in names)
        self.prompts.copy_(torch.from_numpy(_cached_text_vectors(self.folder, texts)))

    def stages(self, examples: Examples) -> list[Stage]:
        return []

    def encode_images(self, features: Tensor) -> Encoded:
        return (F.normalize(features[:, -self.prompts.shape[1] :]),)

    def encode_pairs(self, pairs: Tensor) -> Encoded:
        if self.additive:
            return (F.normalize(self.prompts[pairs[:, 0]] + self.prompts[self.task.attributes + pairs[:, 1]]),)
        return (self.prompts[pairs[:, 0] * self.task.objects + pairs[:, 1]],)
