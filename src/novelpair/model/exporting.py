"""One ONNX graph from pixels to calibrated pair probabilities."""

import copy
import json

import onnx
import torch
from onnx import compose
from torch import Tensor, nn

from novelpair.data.vocabulary import is_among
from novelpair.errors import NovelpairError
from novelpair.features.graphs import to_onnx
from novelpair.features.runtimes import Extractor, fp32_graph
from novelpair.files import PathLike, write_whole
from novelpair.training.learning import Learnt

_MOST_BYTES = 2**30


class _Head(nn.Module):
    """From features [N, D] to probabilities [N, A·O]. The pairs are encoded beforehand."""

    seen: Tensor

    def __init__(self, learnt: Learnt) -> None:
        super().__init__()
        self.method, self.calibration = copy.deepcopy(learnt.method).cpu().eval(), learnt.calibration
        pairs = self.method.task.vocabulary.all_pairs()
        self.register_buffer("seen", torch.from_numpy(is_among(pairs, self.method.task.seen.numpy())))
        with torch.no_grad():
            if (
                len(pairs) * sum(part.nbytes for part in self.method.encode_pairs(torch.tensor(pairs[:1])))
                > _MOST_BYTES
            ):
                raise NovelpairError(f"{len(pairs):,} pairs need more than the 1 GiB that export allows. Use predict.")
            self.pairs = self.method.encode_pairs(torch.from_numpy(pairs))

    def forward(self, features: Tensor) -> Tensor:
        scores = self.method.score(self.method.encode_images(self.method.standardized(features)), self.pairs)
        return self.calibration.pair.floored(self.calibration.logits(scores, self.seen).softmax(dim=1), len(self.seen))


def export(learnt: Learnt, extractor: Extractor | None, file: PathLike) -> None:
    """A model that was trained on ready-made vectors gets a graph that starts from them."""
    task = learnt.method.task
    graph = onnx.load_from_string(
        to_onnx(_Head(learnt).eval(), torch.rand(3, task.feature_size), "features", "probabilities")
    )
    metadata: dict[str, object] = {
        "format": "novelpair-onnx",
        "version": 1,
        "method": learnt.method.name,
        "attributes": task.vocabulary.attributes,
        "objects": task.vocabulary.objects,
        "seen_pairs": task.seen.tolist(),
    }
    if extractor:
        backbone = compose.add_prefix(
            onnx.load_from_string(extractor.int8_graph or fp32_graph(extractor.spec)), "backbone/", rename_inputs=False
        )
        del backbone.metadata_props[:], graph.metadata_props[:]
        backbone.ir_version = graph.ir_version
        graph = compose.merge_models(backbone, graph, [("backbone/features", "features")])
        metadata["preprocessing"] = extractor.spec.preprocessing()
    graph.producer_name = "novelpair"
    onnx.helper.set_model_props(graph, {"novelpair": json.dumps(metadata)})
    write_whole(file, graph.SerializeToString())
