"""Which settings to try next, given the trials so far."""

import math
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from novelpair.errors import import_extra
from novelpair.methods.settings import LogRange, OneOf

_AT_ONCE = 4  # Proposed together, whatever the executor, so that the executor does not change the result.
_FINE_REACH = 1 / 6  # Of a range, on each side of the best value.


@dataclass
class Trial:
    """One choice of settings that `tune` tried.

    Attributes:
        phase: "coarse" or "fine".
        values: The settings that it changes. The first trial changes none.
        figures: The validation figure for each seed tried. None where training failed.
    """

    phase: str
    values: dict[str, Any]
    figures: list[float | None] = field(default_factory=list)

    def first_figure(self) -> float:
        """The first seed's figure, or 0 if that run failed."""
        return self.figures[0] or 0.0

    def mean_figure(self) -> float:
        """The mean over seeds, in which a failed run counts as 0."""
        return sum(figure or 0.0 for figure in self.figures) / len(self.figures)


def succeeded(history: list[Trial]) -> list[Trial]:
    return [trial for trial in history if trial.figures[0] is not None]


def propose(
    history: list[Trial], ranges: dict[str, LogRange | OneOf], base: dict[str, Any], coarse: int, total: int, seed: int
) -> list[Trial]:
    """Coarse trials are random. Fine ones come from Optuna's TPE, near the best coarse trial."""
    optuna = import_extra("optuna", "tune")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler_seed = (seed + len(history)) % 2**32
    if len(history) >= coarse and succeeded(history):
        phase = "fine"
        best = max(history[:coarse], key=Trial.first_figure)
        space = _search_space(optuna, ranges, centre=base | best.values)
        sampler = optuna.samplers.TPESampler(n_startup_trials=1, seed=sampler_seed)
    else:
        phase = "coarse"
        space = _search_space(optuna, ranges, centre={})
        sampler = optuna.samplers.RandomSampler(sampler_seed)

    study = optuna.create_study(direction="maximize", sampler=sampler)
    for trial in succeeded(history):
        settings = base | trial.values
        # Optuna refuses a value outside the space, so it learns of the others only.
        inside = {name: settings[name] for name in space if _holds(space[name], settings[name])}
        distributions = {name: space[name] for name in inside}
        past = optuna.trial.create_trial(params=inside, distributions=distributions, value=trial.first_figure())
        study.add_trial(past)

    phase_end = coarse if len(history) < coarse else total
    count = min(_AT_ONCE, phase_end - len(history))
    proposals = []
    for place in range(count):
        if not history and place == 0:
            proposals.append(Trial(phase, {}))
        else:
            proposals.append(Trial(phase, study.ask(space).params))
    return proposals


def _search_space(optuna: ModuleType, ranges: dict[str, LogRange | OneOf], centre: dict[str, Any]) -> dict[str, Any]:
    """Optuna's distribution for each setting. A range narrows around its value in `centre`, unless that is 0."""
    space = {}
    for name, span in ranges.items():
        if isinstance(span, OneOf):
            space[name] = optuna.distributions.CategoricalDistribution(span.values)
        elif centre.get(name):
            reach = math.pow(span.high / span.low, _FINE_REACH)
            space[name] = optuna.distributions.FloatDistribution(centre[name] / reach, centre[name] * reach, log=True)
        else:
            space[name] = optuna.distributions.FloatDistribution(span.low, span.high, log=True)
    return space


def _holds(distribution: Any, value: Any) -> bool:
    if hasattr(distribution, "choices"):
        return value in distribution.choices
    return value is not None and bool(distribution.low <= value <= distribution.high)
