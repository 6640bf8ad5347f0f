"""Whether a model's confidences hold on this table: by people's spot checks, and by how new its rows look."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from novelpair.datasets.answers import Answers
from novelpair.datasets.fill_table import Outcomes
from novelpair.datasets.row import Row
from novelpair.filling.results import NewKind, SpotCheck
from novelpair.inference.deciding import USUAL_BAR
from novelpair.inference.fields import wilson_interval
from novelpair.inference.parts import Parts
from novelpair.inference.summary import Expected
from novelpair.labels.schema import meaning
from novelpair.labels.words import written_words

_LEAST_ERRORS = 2
_LEAST_BLANKS = 30
_MUCH_LESS_SURE = 15  # Points of the share of cells that clear the usual bar.
_LEAST_CLUSTER = 5
_MOST_CLUSTERS = 6


def spot_checks(answers: Answers, parts: Parts, bars: Mapping[str, float]) -> dict[str, SpotCheck]:
    """Of this model's fills. A field that fails is tightened by as much as its errors exceed those that it claimed."""
    model = parts.fingerprint()
    checks = {}
    for field in parts.schema.fields:
        right = []
        claimed = []
        for row, check in answers.checks[field.name].values():
            answer = answers.of(row).get(field.name)
            if answer and check["model"] == model:
                right.append(
                    len({meaning(field, cell, parts.schema.separator) for cell in (answer, check["value"])}) == 1
                )
                claimed.append(check["confidence"] or USUAL_BAR)
        if right:
            bar = bars[field.name]
            precision = float(np.mean(right))
            fails = precision < bar and right.count(False) >= _LEAST_ERRORS
            if fails:
                bar = 1 - (1 - bar) * min((1 - float(np.mean(claimed))) / (1 - precision), 0.5)
            low, high = wilson_interval(precision, len(right))
            checks[field.name] = SpotCheck(len(right), 100 * precision, 100 * low, min(100 * high, 100), bar, fails)
    return checks


def less_sure_fields(outcomes: Outcomes, expected: Expected) -> list[str]:
    names = []
    for name, estimate in expected.fields.items():
        confidences = [
            cells[name].confidence or 0 for cells in outcomes.values() if cells[name].status in ("filled", "review")
        ]
        if estimate and len(confidences) >= _LEAST_BLANKS:
            is_sure = np.array(confidences) >= USUAL_BAR
            if 100 * is_sure.mean() < estimate.accepted - min(_MUCH_LESS_SURE, estimate.accepted / 2):
                names.append(name)
    return names


def new_kinds(
    name: str, rows: Sequence[Row], outcomes: Outcomes, novelty: Mapping[int, Mapping[str, float]]
) -> list[NewKind]:
    """Rows that look new in one field, by the value that they are most like."""
    clusters = defaultdict(list)
    for row in rows:
        if outcomes[row.number][name].status == "review" and novelty.get(row.number, {}).get(name, 0) > 0.5:
            clusters[outcomes[row.number][name].value].append(row)
    kinds = []
    for nearest, own in sorted(clusters.items(), key=lambda item: -len(item[1]))[:_MOST_CLUSTERS]:
        counts = Counter(
            word for row in own for word in dict.fromkeys(written_words(row.text.partition("\n")[0].lower()))
        )
        words = [word for word, count in counts.most_common(3) if count > len(own) / 2]
        if len(own) >= _LEAST_CLUSTER:
            kinds.append(NewKind(name, nearest or "", words, [row.number for row in own]))
    return kinds
