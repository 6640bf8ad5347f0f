"""A trained method as ONNX: the graphs that run it without torch, and one graph for other programs."""

import copy
import json
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import torch
from onnx import compose
from torch import Tensor, nn

from novelpair.backbones.encoders.conversion import to_onnx
from novelpair.backbones.runner import backbone_graph
from novelpair.backbones.spec import Backbone
from novelpair.errors import NotConvertible
from novelpair.io.files import PathLike, write_whole
from novelpair.methods.base import Encoded, Method
from novelpair.pairs.onnx_network import OnnxNetwork, image_input, pack_network, pair_input
from novelpair.pairs.scoring import PAIRS_AT_ONCE, Scorer
from novelpair.pairs.trained_head import TrainedHead
from novelpair.training.torch_network import scorer_for

MOST_PAIR_BYTES = 2**30


class _Function(nn.Module):
    """The exporter takes a module, and finds the weights among its members."""

    def __init__(self, method: Method, function: Callable[..., Any]) -> None:
        super().__init__()
        self.method = method
        self.function = function
        self.eval()

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs)


@torch.no_grad()
def network_graphs(method: Method, most_bytes: int = MOST_PAIR_BYTES) -> bytes:
    """What `OnnxNetwork` opens. It is checked against torch."""
    method = copy.deepcopy(method).cpu().eval()
    pair_codes = _every_pair_code(method, most_bytes)

    def encode_images(features: Tensor) -> Encoded:
        return tuple(method.encode_images(method.standardized(features)))

    features = _example_features(method, 3)
    image_codes = encode_images(features)
    count = len(image_codes)

    def score(*codes: Tensor) -> Tensor:
        return method.score(codes[:count], codes[count:])

    image_names = [f"code_{number}" for number in range(count)]
    image_graph = to_onnx(_Function(method, encode_images), {"features": features}, image_names)
    images = {image_input(number): code.clone() for number, code in enumerate(image_codes)}
    pairs = {pair_input(number): code[[0, -1]] for number, code in enumerate(pair_codes)}
    sizes = dict.fromkeys(pairs, "pairs")
    score_graph = to_onnx(_Function(method, score), images | pairs, ["scores"], sizes)

    tables = [code.unflatten(0, method.task.vocabulary.shape).numpy() for code in pair_codes]
    content = pack_network(image_graph, score_graph, tables, method.values_per_score)
    _check_scores(method, content)
    return content


def _example_features(method: Method, count: int) -> Tensor:
    noise = torch.rand(count, method.task.feature_size, generator=torch.Generator().manual_seed(0))
    return method.feature_mean + method.feature_scale * noise


def _every_pair_code(method: Method, most_bytes: int) -> Encoded:
    pairs = torch.from_numpy(method.task.vocabulary.all_pairs())
    needed = len(pairs) * sum(code.nbytes for code in method.encode_pairs(pairs[:1]))
    if needed > most_bytes:
        raise NotConvertible(
            f"{len(pairs):,} pairs need more than the {most_bytes // 2**20:,} MiB that export allows. Use predict."
        )
    batches = [method.encode_pairs(batch) for batch in pairs.split(PAIRS_AT_ONCE)]
    return tuple(torch.cat(parts) for parts in zip(*batches, strict=True))


def _check_scores(method: Method, content: bytes) -> None:
    """With other numbers of images and pairs than the export saw."""
    vectors = _example_features(method, 5).numpy()
    pairs = method.task.vocabulary.all_pairs()[:7]
    expected = scorer_for(method, vectors).matrix(pairs)
    try:
        actual = Scorer.of(OnnxNetwork(method.name, method.task.feature_size, content), vectors).matrix(pairs)
    except Exception as error:  # ONNX Runtime's errors share no base class.
        raise NotConvertible(f"ONNX Runtime cannot run {method.name} ({type(error).__name__}).") from error
    if not np.allclose(actual, expected, rtol=0, atol=1e-3 * np.abs(expected).max()):
        raise NotConvertible(f"The ONNX form of {method.name} gives other scores than torch does.")


@torch.no_grad()
def write_single_graph(head: TrainedHead, method: Method, backbone: Backbone | None, file: PathLike) -> None:
    """From pixels, or from ready-made vectors, to the probabilities of every pair."""
    graph = onnx.load_from_string(_probability_graph(head, copy.deepcopy(method).cpu().eval()))
    metadata: dict[str, object] = {
        "format": "novelpair-onnx",
        "version": 1,
        "method": head.method,
        "attributes": head.schema.vocabulary.attributes,
        "objects": head.schema.vocabulary.objects,
        "seen_pairs": head.seen.tolist(),
    }
    if backbone:
        body = compose.add_prefix(onnx.load_from_string(backbone_graph(backbone)), "backbone/", rename_inputs=False)
        del body.metadata_props[:]
        del graph.metadata_props[:]
        body.ir_version = graph.ir_version
        graph = compose.merge_models(body, graph, [("backbone/features", "features")])
        metadata["preprocessing"] = backbone.spec.preprocessing()
    graph.producer_name = "novelpair"
    onnx.helper.set_model_props(graph, {"novelpair": json.dumps(metadata)})
    write_whole(file, graph.SerializeToString())


def _probability_graph(head: TrainedHead, method: Method) -> bytes:
    pair_codes = _every_pair_code(method, MOST_PAIR_BYTES)
    seen = head.candidates().unbiased
    scaling = head.calibration.pair
    # A graph cannot call NumPy, so it takes the calibration's offsets from there and repeats only the softmax.
    offsets = torch.from_numpy(head.calibration.logits(np.zeros((1, len(seen)), np.float32), seen))

    def probabilities(features: Tensor) -> Tensor:
        scores = method.score(method.encode_images(method.standardized(features)), pair_codes)
        softmax = (scores / scaling.temperature + offsets).softmax(dim=1)
        return (1 - scaling.floor) * softmax + scaling.floor / len(seen)

    return to_onnx(_Function(method, probabilities), {"features": _example_features(method, 3)}, ["probabilities"])
