import numpy as np
import pytest

import novelpair
from novelpair.data.dataset import labels_by_field
from novelpair.pairs.probabilities import log_softmax
from novelpair.reviewing.wrong_cells import judge_cells


def judged(attributes, objects, attribute_logits, object_logits):
    """The attribute's cells. Labels are digits, so that they sort as they are numbered."""
    data = novelpair.from_arrays(np.zeros((len(objects), 1)), list(map(str, attributes)), list(map(str, objects)))
    field = next(field for field in labels_by_field(data) if field.name == "attribute")
    return judge_cells(data, field, {"attribute": log_softmax(attribute_logits), "object": log_softmax(object_logits)})


@pytest.mark.parametrize("from_other_rows", [False, True])
def test_the_probabilities_hold_however_the_wrong_cells_arose(from_other_rows):
    random = np.random.default_rng(0)
    frequencies = np.array([0.6, 0.2, 0.08, 0.04, 0.02, 0.02, 0.02, 0.02])
    truth = random.choice(8, 6000, p=frequencies)
    logits = np.log(frequencies) + 3 * (3 * np.eye(8)[truth] + random.normal(size=(6000, 8)))
    replacements = random.choice(8, 6000, p=frequencies if from_other_rows else None)
    given = np.where(random.random(6000) < 0.15, replacements, truth)

    cells = judged(given, np.zeros(6000, int), logits, np.zeros((6000, 1)))
    for rows in given == 0, given > 3:
        assert cells.probabilities[rows].mean() == pytest.approx((given == truth)[rows].mean(), abs=0.04)
    disputed = cells.suggestions != given
    suggested_rightly = (cells.suggestions == truth)[disputed].mean()
    assert cells.suggestion_probabilities[disputed].mean() == pytest.approx(suggested_rightly, abs=0.04)


def test_another_cell_is_evidence_unless_the_photo_contradicts_it():
    objects = np.arange(400) % 2
    attributes = objects.copy()
    attributes[[0, 2]] = 1
    object_logits = np.zeros((400, 2))
    object_logits[2] = [0, 20]

    cells = judged(attributes, objects, np.zeros((400, 2)), object_logits)
    assert cells.suggestions[0] == 0
    assert cells.probabilities.argmin() == 0
    assert 1 - cells.probabilities[0] > 4 * (1 - cells.probabilities[2])
