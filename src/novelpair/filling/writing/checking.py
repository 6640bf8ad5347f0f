"""Whether a model's confidences hold on this table: by people's spot checks, and by how new its rows look."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from novelpair.data.answers.store import Answers
from novelpair.data.row import Row
from novelpair.evidence.words import WordClassifier
from novelpair.filling.bars import USUAL_BAR
from novelpair.filling.fitted import FittedModel
from novelpair.filling.summary import Expected
from novelpair.filling.writing.edits import Outcomes
from novelpair.filling.writing.results import NewKind, SpotCheck
from novelpair.labels.schema import meaning
from novelpair.pairs.fields import wilson_interval
from novelpair.text.hashes import text_hash
from novelpair.text.tokens import name_key, spellings_in

_LEAST_ERRORS = 2
_LEAST_BLANKS = 30
_MUCH_LESS_SURE = 15  # Points of the share of cells that clear the usual bar.
_LEAST_CLUSTER = 5
_MOST_CLUSTERS = 6
_MOST_WORDS = 4


def spot_checks(answers: Answers, fitted: FittedModel, bars: Mapping[str, float]) -> dict[str, SpotCheck]:
    """Of this model's fills. A field fails if its whole interval is below its bar.

    The bar is then raised by as much as the errors exceed those that the model claimed.
    """
    model = fitted.fingerprint()
    checks = {}
    for field in fitted.schema.fields:
        right = []
        claimed = []
        for record in answers.records:
            answer = record.said.get(field.name)
            made = [change.check for change in record.history.get(field.name, ()) if change.check]
            if answer and made and made[-1].model == model:
                meanings = {meaning(field, cell, fitted.schema.separator) for cell in (answer, made[-1].value)}
                right.append(len(meanings) == 1)
                claimed.append(made[-1].confidence or USUAL_BAR)
        if right:
            bar = bars[field.name]
            precision = float(np.mean(right))
            low, high = wilson_interval(precision, len(right))
            fails = high < bar and right.count(False) >= _LEAST_ERRORS
            if fails:
                bar = 1 - (1 - bar) * min((1 - float(np.mean(claimed))) / (1 - precision), 0.5)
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


def _words_in(title: str) -> dict[str, None]:
    return dict.fromkeys(word.strip().lower() for word in spellings_in(title) if word.strip().isalpha())


def new_kinds(
    fitted: FittedModel, rows: Sequence[Row], outcomes: Outcomes, novelty: Mapping[int, float]
) -> list[NewKind]:
    """Unsure rows of the first field: by a word that training never saw, or else by the value that they are like."""
    name = fitted.schema.fields[0].name
    unsure = [row for row in rows if outcomes[row.number][name].status == "review"]
    titles = {row.number: _words_in(row.text.partition("\n")[0]) for row in unsure}
    counts = Counter(word for words in titles.values() for word in words)
    if classifier := fitted.sources.get(WordClassifier.name):
        is_known = classifier.knows(np.array([text_hash(name_key(word)) for word in counts], np.uint64))
        counts = Counter({word: counts[word] for word in compress(counts, ~is_known)})
    clusters = defaultdict(list)
    for row in unsure:
        word = max(titles[row.number], key=counts.__getitem__, default="")
        if classifier and counts[word] >= _LEAST_CLUSTER:
            clusters["word", word].append(row.number)
        elif novelty.get(row.number, 0) > 0.5:
            clusters["like", outcomes[row.number][name].value or ""].append(row.number)
    kinds = []
    for numbers in sorted(clusters.values(), key=len, reverse=True)[:_MOST_CLUSTERS]:
        nearest = Counter(outcomes[number][name].value for number in numbers).most_common(1)[0][0]
        shared = Counter(word for number in numbers for word in titles[number])
        words = [word for word, count in shared.most_common(_MOST_WORDS) if count > len(numbers) / 2]
        if len(numbers) >= _LEAST_CLUSTER:
            kinds.append(NewKind(name, nearest or "", words, numbers))
    return kinds
