"""Zero-shot: the similarity of an image to a text prompt, by a backbone with a text tower. Nothing is trained."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from novelpair.errors import NovelpairError
from novelpair.methods.base import Encoded, Method, Stage, Task
from novelpair.methods.blocks.prompts import USUAL_PROMPT, encode_prompts, joint_vectors, pair_prompts, prompt_shape
from novelpair.methods.examples import Examples
from novelpair.methods.settings import Settings


class ZeroShotSettings(Settings):
    prompt: Annotated[str, Field(pattern=r"\{pair\}")] = USUAL_PROMPT
    """{pair} stands for the attribute and the object."""


class ZeroShot(Method):
    name = "zero-shot"
    paper = "Zhai et al. 2023, Sigmoid loss for language image pre-training"
    settings_type = ZeroShotSettings
    default_backbone = "siglip-base"
    prompts: Tensor

    def __init__(self, task: Task, settings: ZeroShotSettings) -> None:
        super().__init__(task, settings)
        shape = prompt_shape(task)
        if shape is None:
            raise NovelpairError("zero-shot needs images and a backbone with a text tower. Use --backbone siglip-base.")
        self.register_buffer("prompts", torch.zeros(shape))

    def prepare(self, examples: Examples) -> None:
        self.prompts.copy_(encode_prompts(self.task, self.settings.prompt))

    def stages(self, examples: Examples) -> list[Stage]:
        return []

    def encode_images(self, features: Tensor) -> Encoded:
        return (joint_vectors(features, self.prompts),)

    def encode_pairs(self, pairs: Tensor) -> Encoded:
        return (pair_prompts(self.task, self.prompts, pairs),)
