"""Zero-shot: the similarity of an image to a text prompt, by a backbone with a text tower. Nothing is trained."""

from typing import Annotated, ClassVar

from pydantic import Field
from torch import Tensor

from novelpair.methods.base import Encoded, Method, Stage, Task
from novelpair.methods.blocks.prompts import USUAL_PROMPT, check_reads_text, encode_prompts, joint_vectors, pair_prompts
from novelpair.methods.examples import Examples
from novelpair.methods.named_labels import NamedLabelSettings
from novelpair.progress import log


class ZeroShotSettings(NamedLabelSettings):
    prompt: Annotated[str, Field(pattern=r"\{pair\}")] = USUAL_PROMPT
    """{pair} stands for the attribute and the object."""
    most_prompts: Annotated[int, Field(ge=4)] = 100_000
    """With more pairs than this, only the labels are encoded, and a pair is the sum of its two. That is quicker."""

    before_added: ClassVar = {"most_prompts": 2000}


class ZeroShot(Method):
    name = "zero-shot"
    paper = "Zhai et al. 2023, Sigmoid loss for language image pre-training"
    settings_type = ZeroShotSettings
    default_backbone = "siglip-base"
    learns_from_photos = False
    prompts: Tensor

    def __init__(self, task: Task, settings: ZeroShotSettings) -> None:
        super().__init__(task, settings)
        self.register_buffer("prompts", None)

    def prepare(self, examples: Examples) -> None:
        check_reads_text(self.name, self.task)
        pairs = self.task.attributes * self.task.objects
        if pairs > self.settings.most_prompts:
            log.info(
                "Each of the %s pairs is the sum of its labels' prompts. See the setting most_prompts.", f"{pairs:,}"
            )
        self.prompts = encode_prompts(self.task, self.settings.prompt, self.seen.device, self.settings.most_prompts)

    def stages(self, examples: Examples) -> list[Stage]:
        return []

    def encode_images(self, features: Tensor) -> Encoded:
        return (joint_vectors(features, self.prompts),)

    def encode_pairs(self, pairs: Tensor) -> Encoded:
        return (pair_prompts(self.task, self.prompts, pairs),)
