"""A text prompt for every pair, in the space that a backbone such as SigLIP or CLIP shares with images.

Where the pairs are too many to encode, there is a prompt for each label instead, and a pair is the sum of its two.
"""

import math
from contextlib import closing
from itertools import product

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from novelpair.backbones.cache import VectorCache
from novelpair.backbones.encoders.text import as_words, joint_size, text_vectors
from novelpair.backbones.hub import weights_folder
from novelpair.backbones.spec import FeatureSpec
from novelpair.errors import NovelpairError
from novelpair.io.images import digest
from novelpair.methods.base import Task
from novelpair.methods.fitted_module import FittedModule
from novelpair.pairs.auto_network import MOST_PROMPTS
from novelpair.progress import progress

USUAL_PROMPT = "a photo of {pair}."
_MOST_EXACT_PROMPTS = 2000
_PROMPTS_BETWEEN_SAVES = 256


def prompt_size(task: Task) -> int | None:
    """E, the size of a prompt's vector. None if the features do not come from a backbone with a text tower."""
    if task.features is None or task.features.kind == "pixels":
        return None
    return joint_size(weights_folder(task.features))


def check_reads_text(method: str, task: Task) -> None:
    if task.features and task.features.kind == "pixels":
        raise NovelpairError(f"{method} needs the backbone's vectors, not pixels. Leave --features out.")
    if not prompt_size(task):
        raise NovelpairError(f"{method} needs images and a backbone with a text tower. Use --backbone siglip-base.")


def encode_prompts(task: Task, prompt: str, device: torch.device, most_pairs: int = MOST_PROMPTS) -> Tensor:
    """[A · O, E] unit vectors, or [A + O, E] if there are more than `most_pairs` pairs."""
    assert task.features is not None
    attributes = task.vocabulary.attributes
    objects = task.vocabulary.objects
    if task.attributes * task.objects > most_pairs:
        names = [*attributes, *objects]
    else:
        names = [f"{attribute} {object_}" for attribute, object_ in product(attributes, objects)]
    texts = [prompt.replace("{pair}", as_words(name)) for name in names]
    return torch.tensor(cached_vectors(task.features, texts, str(device)), device=device)


def cached_vectors(spec: FeatureSpec, texts: list[str], device: str) -> np.ndarray:
    """Each text is cached by itself. So an interrupted run resumes, and a new label costs only its own prompts.

    Many texts are encoded as fast as the device can. Those vectors differ slightly, and are kept apart.
    """
    exact = len(texts) <= _MOST_EXACT_PROMPTS
    where = "cpu" if exact else device
    way = "exact" if exact else device.partition(":")[0]
    keys = [digest(ascii(text).encode()) for text in texts]
    text_of = dict(zip(keys, texts, strict=True))
    with closing(VectorCache(f"prompts-{spec.weights[:32]}-{way}")) as cache:
        vectors = cache.get(text_of)
        missing = [key for key in text_of if key not in vectors]
        with progress("Encoding prompts", len(missing)) as advance:
            for start in range(0, len(missing), _PROMPTS_BETWEEN_SAVES):
                part = missing[start : start + _PROMPTS_BETWEEN_SAVES]
                encoded = text_vectors(str(weights_folder(spec)), [text_of[key] for key in part], where, exact)
                new = dict(zip(part, encoded, strict=True))
                cache.put(new)
                vectors.update(new)
                advance(len(part))
    return np.stack([vectors[key] for key in keys])


def pair_prompts(task: Task, prompts: Tensor, pairs: Tensor) -> Tensor:
    """[P, E] unit vectors, from either form of `encode_prompts`."""
    if len(prompts) == math.prod(task.vocabulary.shape):
        return prompts[pairs[:, 0] * task.objects + pairs[:, 1]]
    return F.normalize(prompts[pairs[:, 0]] + prompts[task.attributes + pairs[:, 1]])


def joint_vectors(features: Tensor, prompts: Tensor) -> Tensor:
    """[N, E] unit vectors, from unstandardised features. Every kind but pixels ends with the backbone's own."""
    return F.normalize(features[:, -prompts.shape[-1] :])


class CentredSimilarity(FittedModule):
    """An image's similarity to a pair's prompt, less that of the mean training image: some prompts suit every photo.

    It is empty unless `fit` finds a text tower or a saved model has prompts, so loading needs no backbone.
    """

    prompts: Tensor
    centre: Tensor

    def __init__(self) -> None:
        super().__init__("prompts", "centre")

    def fit(self, task: Task, features: Tensor) -> None:
        self.prompts = encode_prompts(task, USUAL_PROMPT, features.device)
        self.centre = joint_vectors(features, self.prompts).mean(dim=0)
