"""A text prompt for every pair, in the space that a backbone such as SigLIP or CLIP shares with images.

Above 2,000 pairs, which would take many minutes to encode, a pair is the sum of its two labels' prompts.
"""

import hashlib
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from novelpair.backbones.cache import kept
from novelpair.backbones.encoders.text import as_words, joint_size, text_vectors
from novelpair.backbones.hub import weights_folder
from novelpair.inference.auto_network import MOST_PROMPTS
from novelpair.methods.base import Task
from novelpair.methods.blocks.fitted import FittedModule

USUAL_PROMPT = "a photo of {pair}."


def prompt_shape(task: Task) -> tuple[int, int] | None:
    """Of `encode_prompts`. None if the features do not come from a backbone with a text tower."""
    if task.features is None:
        return None
    size = joint_size(weights_folder(task.features))
    if not size:
        return None
    return len(_names(task)), size


def encode_prompts(task: Task, prompt: str) -> Tensor:
    spec = task.features
    assert spec is not None
    texts = [prompt.replace("{pair}", as_words(name)) for name in _names(task)]

    def encode() -> bytes:
        vectors = text_vectors(str(weights_folder(spec)), texts)
        return vectors.astype("<f4").tobytes()

    key = hashlib.sha256(ascii((spec.weights, texts)).encode()).hexdigest()[:32]
    content = kept(f"{key}.prompts", encode)
    return torch.tensor(np.frombuffer(content, "<f4")).view(len(texts), -1)


def pair_prompts(task: Task, prompts: Tensor, pairs: Tensor) -> Tensor:
    """[P, E] unit vectors."""
    if _is_additive(task):
        return F.normalize(prompts[pairs[:, 0]] + prompts[task.attributes + pairs[:, 1]])
    return prompts[pairs[:, 0] * task.objects + pairs[:, 1]]


def joint_vectors(features: Tensor, prompts: Tensor) -> Tensor:
    """[N, E] unit vectors, from unstandardised features. Either kind of features ends with the backbone's own."""
    return F.normalize(features[:, -prompts.shape[1] :])


def _is_additive(task: Task) -> bool:
    return task.attributes * task.objects > MOST_PROMPTS


def _names(task: Task) -> list[str]:
    attributes = task.vocabulary.attributes
    objects = task.vocabulary.objects
    if _is_additive(task):
        return [*attributes, *objects]
    return [f"{attribute} {object_}" for attribute, object_ in product(attributes, objects)]


class CentredSimilarity(FittedModule):
    """An image's similarity to a pair's prompt, less that of the mean training image: some prompts suit every photo.

    It is empty unless `fit` finds a text tower or a saved model has prompts, so loading needs no backbone.
    """

    prompts: Tensor
    centre: Tensor

    def __init__(self) -> None:
        super().__init__("prompts", "centre")

    def fit(self, task: Task, features: Tensor) -> None:
        self.prompts = encode_prompts(task, USUAL_PROMPT).to(features.device)
        self.centre = joint_vectors(features, self.prompts).mean(dim=0)

    def encode_images(self, features: Tensor) -> Tensor:
        return joint_vectors(features, self.prompts) - self.centre
