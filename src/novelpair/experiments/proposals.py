"""Which settings to try next, given the trials so far."""

import math
from dataclasses import dataclass, field
from typing import Any

from novelpair.errors import import_extra
from novelpair.methods.settings import LogRange, OneOf

_AT_ONCE = 4  # Proposed together, whatever the executor, so that the executor does not change the result.
_FINE_REACH = 1 / 6  # Of a range, on each side of the best value.


@dataclass
class Trial:
    phase: str
    values: dict[str, Any]
    """The settings that it changes. The first trial changes none."""
    figures: list[float | None] = field(default_factory=list)
    """One for each seed tried. None where training failed."""

    def first_figure(self) -> float:
        return self.figures[0] or 0.0

    def mean_figure(self) -> float:
        return sum(figure or 0.0 for figure in self.figures) / len(self.figures)


def succeeded(history: list[Trial]) -> list[Trial]:
    return [trial for trial in history if trial.figures[0] is not None]


def propose(
    history: list[Trial], ranges: dict[str, LogRange | OneOf], base: dict[str, Any], coarse: int, total: int, seed: int
) -> list[Trial]:
    """Coarse trials are random. Fine ones come from Optuna's TPE, near the best coarse trial."""
    optuna = import_extra("optuna", "tune")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    fine = len(history) >= coarse and bool(succeeded(history))
    centre = base | max(history[:coarse], key=Trial.first_figure).values if fine else {}
    space = {}
    for name, span in ranges.items():
        if isinstance(span, OneOf):
            space[name] = optuna.distributions.CategoricalDistribution(span.values)
        else:
            reach = math.pow(span.high / span.low, _FINE_REACH)
            low, high = (centre[name] / reach, centre[name] * reach) if centre.get(name) else (span.low, span.high)
            space[name] = optuna.distributions.FloatDistribution(low, high, log=True)
    sampler_seed = (seed + len(history)) % 2**32
    samplers = optuna.samplers
    sampler = (
        samplers.TPESampler(n_startup_trials=1, seed=sampler_seed) if fine else samplers.RandomSampler(sampler_seed)
    )
    study = optuna.create_study(direction="maximize", sampler=sampler)
    for trial in succeeded(history):
        inside = {name: value for name in space if _holds(space[name], value := (base | trial.values)[name])}
        own = {name: space[name] for name in inside}
        study.add_trial(optuna.trial.create_trial(params=inside, distributions=own, value=trial.first_figure()))
    count = min(_AT_ONCE, (coarse if len(history) < coarse else total) - len(history))
    proposals: list[dict[str, Any]] = [study.ask(space).params if history or place else {} for place in range(count)]
    return [Trial("fine" if fine else "coarse", values) for values in proposals]


def _holds(distribution: Any, value: Any) -> bool:
    if hasattr(distribution, "choices"):
        return value in distribution.choices
    return value is not None and bool(distribution.low <= value <= distribution.high)
