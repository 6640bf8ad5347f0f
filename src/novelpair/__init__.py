"""Compositional zero-shot learning: recognise attribute-object pairs that were never seen together.

The names below are the whole public API. Each is imported on first use, so `import novelpair` does not load torch.
"""

import importlib
import os
from typing import TYPE_CHECKING, Any

from novelpair.errors import needs_full_installation

__version__ = "0.1.0"

# ONNX Runtime's builds report to Microsoft from the moment that they load, unless this is set before.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from novelpair.audit.checking import check as check
    from novelpair.audit.columns import propose_columns as propose_columns
    from novelpair.audit.duplicates import duplicates as duplicates
    from novelpair.data.dataset import Dataset as Dataset
    from novelpair.data.reading import from_arrays as from_arrays
    from novelpair.data.reading import read_dataset as read_dataset
    from novelpair.data.splitting import split_dataset as split_dataset
    from novelpair.data.writing import write_dataset as write_dataset
    from novelpair.errors import NovelpairError as NovelpairError
    from novelpair.evaluation.matrix import evaluate_scores as evaluate_scores
    from novelpair.experiments.benchmarking import benchmark as benchmark
    from novelpair.experiments.tuning import tune as tune
    from novelpair.methods.base import Method as Method
    from novelpair.methods.registry import register_method as register_method
    from novelpair.methods.settings import LogRange as LogRange
    from novelpair.methods.settings import OneOf as OneOf
    from novelpair.methods.settings import TrainedSettings as TrainedSettings
    from novelpair.model import Model as Model
    from novelpair.model import load as load
    from novelpair.report.comparison import write_comparison as write_comparison
    from novelpair.report.page import write_report as write_report
    from novelpair.reviewing.suspects import review as review
    from novelpair.scenes.rendering import render as render
    from novelpair.workflows.compare import compare as compare
    from novelpair.workflows.embed import embed as embed
    from novelpair.workflows.evaluate import evaluate as evaluate
    from novelpair.workflows.fill import fill as fill
    from novelpair.workflows.filler import Filler as Filler
    from novelpair.workflows.score_export import write_scores as write_scores
    from novelpair.workflows.train import train as train

_EXPORTS = {
    "audit.checking": ["check"],
    "audit.columns": ["propose_columns"],
    "data.dataset": ["Dataset"],
    "audit.duplicates": ["duplicates"],
    "data.reading": ["from_arrays", "read_dataset"],
    "data.splitting": ["split_dataset"],
    "data.writing": ["write_dataset"],
    "errors": ["NovelpairError"],
    "evaluation.matrix": ["evaluate_scores"],
    "experiments.benchmarking": ["benchmark"],
    "experiments.tuning": ["tune"],
    "methods.base": ["Method"],
    "methods.registry": ["register_method"],
    "methods.settings": ["LogRange", "OneOf", "TrainedSettings"],
    "workflows.compare": ["compare"],
    "workflows.embed": ["embed"],
    "workflows.evaluate": ["evaluate"],
    "workflows.fill": ["fill"],
    "workflows.filler": ["Filler"],
    "model": ["Model", "load"],
    "workflows.score_export": ["write_scores"],
    "workflows.train": ["train"],
    "report.comparison": ["write_comparison"],
    "report.page": ["write_report"],
    "reviewing.suspects": ["review"],
    "scenes.rendering": ["render"],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'novelpair' has no attribute {name!r}")
    with needs_full_installation():
        module = importlib.import_module(f"novelpair.{_HOMES[name]}")
    return getattr(module, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
