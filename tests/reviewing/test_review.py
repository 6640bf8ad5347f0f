import json
from dataclasses import replace

import numpy as np
import pytest
from samples import arrays, with_labels

import novelpair
from novelpair.data.fingerprint import fingerprint
from novelpair.report.suspects import write_suspects
from novelpair.reviewing.rating import questions, score_answers

pytest_plugins = ["shop_fixtures"]


def test_corrupted_labels_come_first_with_the_true_one_suggested():
    clean = arrays(split=False)
    labels, corrupted = clean.labels.copy(), np.random.default_rng(0).permutation(len(clean))[:30]
    labels[corrupted, corrupted % 2] = (labels[corrupted, corrupted % 2] + 1) % 5
    suspects = novelpair.review(with_labels(clean, labels)).suspects[:30]
    truth = clean.vocabulary.decode(clean.labels)
    assert sum(row.row in corrupted and row.suggested_value in truth[row.row] for row in suspects) >= 28


def test_questions_offer_the_attributes_seen_with_the_object_and_never_just_one(photos):
    data = novelpair.read_dataset(photos).part("train")
    labels, asked = dict(zip(data.rows, data.vocabulary.decode(data.labels), strict=True)), questions(data, 0)
    real = [question for question in asked if question.item > 0]
    assert (
        sorted(labels[question.item] for question in real) == sorted(set(labels.values()))
        and len(asked) == len(real) + 1
    )
    assert all(set(question.choices) >= {a for a, o in labels.values() if o == question.object} for question in real)
    lonely = data.take((data.labels[:, 0] == 0) | (data.labels[:, 1] > 0))
    assert all(len(question.choices) > 2 for question in questions(lonely, 0))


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
    (tmp_path / "empty.json").write_text(json.dumps(record | {"answers": []}))
    assert score_answers(data, [tmp_path / "a.json", tmp_path / "empty.json"]).raters == 1
    with pytest.raises(novelpair.NovelpairError, match="other data"):
        score_answers(replace(data, rows=data.rows[::-1]), [tmp_path / "a.json"])


def test_every_field_is_judged_and_blanks_are_never_suspect():
    clean = arrays(split=False, per_pair=12)
    random = np.random.default_rng(0)
    attributes, objects = (list(names) for names in zip(*clean.vocabulary.decode(clean.labels), strict=True))
    tags = [["all", "first"] if name == "o0" else ["all"] for name in objects]
    tags[7] = ["first"]
    hard = random.choice(["x", "y"], len(clean)).tolist()
    for row in range(100, 160):
        (attributes, objects, hard)[row % 3][row] = None
    for row in range(0, 300, 60):
        objects[row] = "o3"
    data = novelpair.from_arrays(clean.features, attributes, objects, fields={"tags": tags, "hard": hard})

    suspects = novelpair.review(data, top_k=300).suspects
    planted = {(row, "object") for row in (0, 60, 120, 180, 240) if row // 12 % 5 != 3} | {(7, "tags")}
    assert {(suspect.row, suspect.field) for suspect in suspects[: len(planted)]} == planted
    probabilities = [suspect.value_probability for suspect in suspects]
    assert probabilities == sorted(probabilities)
    assert all(suspect.value_probability + suspect.suggestion_confidence < 1 + 1e-9 for suspect in suspects)
    assert all(suspect.value and suspect.value != suspect.suggested_value for suspect in suspects)
    first_tags = next(suspect for suspect in suspects if suspect.field == "tags")
    assert (first_tags.row, first_tags.value, first_tags.suggested_value) == (7, "first", "all;first")
    first_object = next(suspect for suspect in suspects if suspect.field == "object")
    assert (first_object.value, first_object.suggested_value) == ("o3", "o0")


def test_review_takes_a_models_columns_and_backbone(cli, shop_folder, shop_table, tmp_path):
    table = tmp_path / "shop.csv"
    table.write_text(shop_table.read_text().replace("005.png,bar,red,bright", "005.png,bar,red,very dark"))
    result = cli("review", table, "--model", shop_folder, "--out", tmp_path / "s.html", "--json")
    suspect = next(suspect for suspect in result["suspects"] if suspect["field"] == "tone")
    assert (suspect["row"], suspect["value"], suspect["suggested_value"]) == (7, "very dark", "bright")
    page = (tmp_path / "s.html").read_text()
    assert "Row 7, 005.png" in page
    assert "tone: very dark" in page
    for flag in "--out", "--sheet":
        assert "would be lost" in cli("review", table, "--model", shop_folder, flag, table, status=1)


def test_the_table_has_a_row_for_each_wrong_cell_and_keeps_its_own_headers(tmp_path):
    clean = arrays(3, 3, per_pair=10, split=False)
    attributes, objects = (list(names) for names in zip(*clean.vocabulary.decode(clean.labels), strict=True))
    fields = {"Field": [f"={name}" for name in objects], "size": [f"size {name}" for name in attributes]}
    objects[4] = "o2"
    fields["size"][4] = "size a1"
    data = novelpair.from_arrays(clean.features, attributes, objects, fields=fields)
    # Each row lists two photos.
    data = data.take(np.repeat(np.arange(len(data)), 2))

    write_suspects(novelpair.review(data, top_k=2), data, tmp_path / "suspects.jsonl")
    rows = [json.loads(line) for line in (tmp_path / "suspects.jsonl").read_text().splitlines()]
    assert sorted((row["row"], row["field"], row["given"], row["suggestion"]) for row in rows) == [
        (4, "object", "o2", "o0"),
        (4, "size", "size a1", "size a0"),
    ]
    assert list(rows[0])[-4:] == ["object", "attribute", "original Field", "size"]
    assert [rows[0][name] for name in ("attribute", "object", "original Field", "size")] == [
        "a0",
        "o2",
        "=o0",
        "size a1",
    ]


def test_rows_with_blanks_are_not_rated(shop_model, shop_table):
    data = novelpair.read_dataset(shop_table, schema=shop_model.schema)
    labels = dict(zip(data.rows, data.vocabulary.decode(data.labels), strict=True))
    asked = [labels[question.item] for question in questions(data, 0) if question.item > 0]
    assert sorted(asked) == sorted({pair for pair in labels.values() if all(pair)})
