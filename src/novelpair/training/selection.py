"""Chooses among the settings that change only a method's score."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from novelpair.errors import NovelpairError
from novelpair.evaluation.paired import outcomes_of, paired_difference
from novelpair.evaluation.protocols import Ranked
from novelpair.methods.base import Method
from novelpair.methods.settings import Settings
from novelpair.pairs.scoring import Scorer
from novelpair.training.torch_network import network_of, scorer_for
from novelpair.training.validation import Validation

_STANDARD_ERRORS_IN_INTERVAL = 2 * 1.96


def choose_scoring(fits: Sequence[tuple[Method, Validation]], by_accuracy: bool) -> None:
    """Give each fold's method the one of its `scoring_choices` that does best over all folds.

    The figure is the one that the settings select by, or else the share of photos that are tagged right. Where the
    method prefers some choices, the one-standard-error rule applies: a lead that may be luck does not overrule it.
    A setting that was given a value keeps it in every choice.
    """
    choices, *_ = (method.scoring_choices() for method, _ in fits)
    first = fits[0][0]
    if not choices:
        return
    if not all(isinstance(choice, Mapping) for choice in choices):
        raise NovelpairError(
            f'The scoring_choices of {first.name} must be a list such as [{{"mix": 1}}, {{"mix": 2}}].'
        )
    choices = _keeping_given(choices, first.settings)
    validations = [validation for _, validation in fits]
    by_accuracy = by_accuracy or not all(validation.has_both_kinds for validation in validations)
    rankings = list(zip(*(_rankings(method, validation, choices) for method, validation in fits), strict=True))
    figures = []
    for by_fold in rankings:
        if by_accuracy:
            figures.append(_hits(by_fold).mean())
        else:
            figures.append(
                np.mean([v.figures(ranked)[v.metric] for v, ranked in zip(validations, by_fold, strict=True)])
            )

    best = int(np.argmax(figures))
    best_of_rank: dict[int, int] = {}
    for index in np.argsort(np.negative(figures), kind="stable").tolist():
        best_of_rank.setdefault(first.choice_rank(choices[index]), index)
    for _, index in sorted(best_of_rank.items()):
        if index == best or not _is_clearly_worse(rankings[index], rankings[best], validations, by_accuracy):
            break
    for method, _ in fits:
        method.settings = method.settings.model_copy(update=choices[index])


def _keeping_given(choices: Sequence[dict[str, Any]], settings: Settings) -> list[dict[str, Any]]:
    given = settings.model_dump(exclude_unset=True, exclude_none=True)
    kept = []
    for choice in choices:
        own = {name: given.get(name, value) for name, value in choice.items()}
        if own not in kept:
            kept.append(own)
    return kept


def _rankings(method: Method, validation: Validation, choices: Sequence[dict[str, Any]]) -> Iterator[Ranked]:
    original = method.settings
    scorer = None
    for choice in choices:
        method.settings = original.model_copy(update=choice)
        if scorer is None or not method.choices_keep_codes:
            scorer = scorer_for(method, validation.vectors)
        scorer = Scorer(network_of(method), scorer.images)
        yield validation.targets.rank(scorer)
    method.settings = original


def _hits(by_fold: Sequence[Ranked]) -> np.ndarray:
    return np.concatenate([ranked.sweep.hits(0.0) for ranked in by_fold]).astype(float)


def _is_clearly_worse(
    choice: Sequence[Ranked], best: Sequence[Ranked], validations: Sequence[Validation], by_accuracy: bool
) -> bool:
    """By more than the standard error of the difference: over photos for an accuracy, and over pairs for the AUC."""
    if by_accuracy:
        gains = _hits(best) - _hits(choice)
        return bool(gains.mean() > gains.std() / np.sqrt(len(gains)))
    sides = []
    for by_fold in best, choice:
        sides.append([outcomes_of(ranked, v.pair_names, 0.0) for v, ranked in zip(validations, by_fold, strict=True)])
    lead = paired_difference(sides[0], sides[1], "auc")
    return lead is None or lead.difference > (lead.high - lead.low) / _STANDARD_ERRORS_IN_INTERVAL
