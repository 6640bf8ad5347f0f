import json
from dataclasses import replace

import numpy as np
import pytest
from samples import arrays

import novelpair
from novelpair.datasets.fingerprint import fingerprint
from novelpair.reviewing.rating import questions, score_answers


def test_corrupted_labels_come_first_with_the_true_one_suggested():
    clean = arrays(split=False)
    labels, corrupted = clean.labels.copy(), np.random.default_rng(0).permutation(len(clean))[:30]
    labels[corrupted, corrupted % 2] = (labels[corrupted, corrupted % 2] + 1) % 5
    suspects = novelpair.review(replace(clean, labels=labels)).suspects[:30]
    truth = clean.vocabulary.decode(clean.labels)
    assert (
        sum(
            row.row in corrupted and (row.suggested_attribute, row.suggested_object) == truth[row.row]
            for row in suspects
        )
        >= 28
    )


def test_questions_offer_only_attributes_seen_with_the_object(photos):
    data = novelpair.read_dataset(photos).part("train")
    labels, asked = dict(zip(data.rows, data.vocabulary.decode(data.labels), strict=True)), questions(data, 0)
    real = [question for question in asked if question.item > 0]
    assert (
        sorted(labels[question.item] for question in real) == sorted(set(labels.values()))
        and len(asked) == len(real) + 1
    )
    assert all(set(question.choices) == {a for a, o in labels.values() if o == question.object} for question in real)


def test_agreement_is_balanced_over_attributes(tmp_path):
    data = novelpair.from_arrays(np.eye(4), ["red", "red", "red", "blue"], "wxyz")
    given = [(0, "red", None), (1, "red", None), (2, None, None), (3, "red", "blue"), (-1, "yellow", None)]
    answers = [{"item": item, "best": best, "second": second} for item, best, second in given]
    record = {"format": "novelpair-answers", "version": 1, "data": fingerprint(data, in_order=True), "answers": answers}
    (tmp_path / "a.json").write_text(json.dumps(record))
    result = score_answers(data, [tmp_path / "a.json"])
    assert (result.top_1, result.top_2, result.unsure, result.sanity_top_1) == pytest.approx(
        (100 / 3, 250 / 3, 25, 100)
    )
    with pytest.raises(novelpair.NovelpairError, match="other data"):
        score_answers(replace(data, rows=data.rows[::-1]), [tmp_path / "a.json"])
