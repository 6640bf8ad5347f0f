"""A method as torch runs it, behind the NumPy interface that the scoring loop takes."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from novelpair.backbones.spec import FeatureSpec
from novelpair.errors import NovelpairError
from novelpair.labels.vocabulary import Codes
from novelpair.methods.base import Encoded, Method, Task
from novelpair.methods.registry import method_named, method_names
from novelpair.pairs.auto_network import AutoNetwork
from novelpair.pairs.scoring import IMAGES_AT_ONCE, ImageCodes, Network, Scorer
from novelpair.pairs.trained_head import TrainedHead


class TorchNetwork:
    def __init__(self, method: Method) -> None:
        self.method = method.eval()
        self.name = method.name
        self.feature_size = method.task.feature_size
        self.values_per_score = method.values_per_score

    @torch.no_grad()
    def apply(self, function: Callable[[Tensor], Sequence[Tensor]], vectors: np.ndarray) -> ImageCodes:
        """One of the method's functions of standardised features, on the backbone's vectors [N, D]."""
        batches = []
        for start in range(0, len(vectors), IMAGES_AT_ONCE):
            features = torch.tensor(vectors[start : start + IMAGES_AT_ONCE], device=self.method.seen.device)
            batches.append(function(self.method.standardized(features)))
        return tuple(torch.cat(parts).cpu().numpy() for parts in zip(*batches, strict=True))

    def encode_images(self, vectors: np.ndarray) -> ImageCodes:
        return self.apply(self.method.encode_images, vectors)

    @torch.no_grad()
    def encode_pairs(self, pairs: Codes) -> Encoded:
        return self.method.encode_pairs(torch.tensor(pairs, device=self.method.seen.device))

    @torch.no_grad()
    def score(self, images: ImageCodes, pairs: Encoded) -> np.ndarray:
        codes = tuple(torch.from_numpy(code).to(self.method.seen.device) for code in images)
        return self.method.score(codes, pairs).cpu().numpy()


def network_of(method: Method) -> Network:
    if method.name == AutoNetwork.name:
        return AutoNetwork(weights_of(method), dict(method.settings))
    return TorchNetwork(method)


def scorer_for(method: Method, vectors: np.ndarray) -> Scorer:
    return Scorer.of(network_of(method), vectors)


def weights_of(method: Method) -> dict[str, np.ndarray]:
    return {name: value.cpu().numpy() for name, value in method.state_dict().items()}


def restore_method(head: TrainedHead, features: FeatureSpec | None) -> Method:
    """The method that a stored head was trained as, on the CPU."""
    if head.method not in method_names():
        raise NovelpairError(
            f'The model uses the method "{head.method}", which is not built in. Import the file that registers it, '
            "or name that file in NOVELPAIR_PLUGINS."
        )
    kind = method_named(head.method)
    settings = kind.settings_type.parse(kind.settings_type.before_added | head.settings)
    with torch.random.fork_rng(devices=[]):
        task = Task(head.schema.vocabulary, torch.tensor(head.seen), head.feature_size, features, head.schema.others)
        method = kind(task, settings)
    weights = {name: torch.tensor(array) for name, array in head.weights.items()}
    try:
        method.load_state_dict(weights)
    except RuntimeError:
        raise NovelpairError(f"The model's weights do not fit {kind.name} as it is now defined. Train again.") from None
    return method.eval()
