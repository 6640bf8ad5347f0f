"""No wrong cell is written with confidence."""

import numpy as np
import pytest
from samples import records, write_csv
from titled import COLUMNS, HEADER, KINDS, export

import novelpair
from novelpair.queue.session import open_queue

pytest_plugins = ["titled"]


def arrivals(count=200, **options):
    truth = export(count, seed=1, **options)
    return truth, [row[:2] for row in truth]


def test_by_default_each_filled_cell_clears_the_bar_by_itself(filled):
    truth, blank = arrivals(silent=0.4)
    rows = filled(blank)
    assert all((row["colour_status"] == "filled") == (float(row["colour_confidence"]) >= 0.9) for row in rows)
    right = [row["colour"] == own[3] for row, own in zip(rows, truth, strict=True) if row["colour"]]
    assert np.mean(right) > 0.97 and 0.5 < len(right) / len(rows) < 0.7
    assert all(row["colour"] for row in filled(blank, min_precision=0))


def test_a_training_rows_own_blanks_get_honest_confidences():
    """The vectors say little, so a model that had fitted its own guesses would be sure and wrong."""
    random = np.random.default_rng(0)
    labels = random.zipf(1.5, (2, 1200)) % 6
    features = random.normal(size=(1200, 200)) * 6 + sum(random.normal(size=(6, 200))[column] for column in labels)
    is_blank = random.random(1200) < 0.3
    data = novelpair.from_arrays(features, np.where(is_blank, "", labels[0].astype(str)), labels[1].astype(str))
    guesses = [row.fields["attribute"] for row in novelpair.train(data).predict(features[is_blank])]
    right = np.array([guess.value for guess in guesses]) == labels[0][is_blank].astype(str)
    assert np.mean([guess.confidence for guess in guesses]) == pytest.approx(right.mean(), abs=0.07)


def test_the_rules_are_found_and_kept(filled, titled):
    assert "category follows from type." in titled.summary.rules
    assert any(rule.startswith("sleeve does not apply") and "Watches" in rule for rule in titled.summary.rules)
    mute, contradicted, watch, shirt = filled(
        [
            ["1", "Acme", "Belts"],
            ["2", "Acme red watch", "", "", "Apparel"],
            ["3", "long watch", "Watches"],
            ["4", "Acme red long shirt"],
        ]
    )
    assert mute["category"] == "Accessories"
    assert KINDS.get(contradicted["type"], "Apparel") == "Apparel"
    assert (watch["sleeve"], watch["sleeve_status"], shirt["sleeve"]) == ("", "not_applicable", "Long")


def test_the_users_combinations_override_the_rules(filled):
    (row,) = filled([["1", "Acme red belt", "Belts"]], forbidden=[{"type": "Belts", "colour": "Red"}])
    assert row["colour_suggestion"] != "Red"
    allowed = [{"type": "Watches", "sleeve": "Long"}, {"type": "Shirts", "sleeve": "Short"}]
    assert filled([["1", "long watch", "Watches"]], allowed=allowed)[0]["sleeve_status"] != "not_applicable"


def test_a_rare_yes_is_not_written_everywhere(filled, tmp_path):
    rows = [[*row, "yes" * (number < 3)] for number, row in enumerate(export(200))]
    table = write_csv(tmp_path / "shop.csv", [[*HEADER, "vegan"], *rows])
    model = novelpair.train(table, object_column="type", attribute_column=["colour", "vegan"])
    assert not any(row["vegan"] for row in filled(arrivals()[1], model))


def test_a_filled_table_teaches_only_its_given_cells_and_is_judged_again(filled, titled, tmp_path):
    truth, blank = arrivals(silent=0.4)
    filled(truth[:100] + blank[100:], min_precision=0)
    assert novelpair.train(tmp_path / "out.csv", **COLUMNS).summary.images == 100
    titled.fill(tmp_path / "out.csv", tmp_path / "stricter.csv")
    expected = [row["colour"] for row in filled(truth[:100] + blank[100:])]
    assert [row["colour"] for row in records(tmp_path / "stricter.csv")] == expected and "" in expected


def test_new_kinds_are_left_blank_and_named(filled):
    rows = filled([[number, f"Acme red garden parasol m{number}"] for number in range(60)])
    assert not any(row["type"] for row in rows) and "type" in filled.result.less_sure
    assert "parasol" in " ".join(word for kind in filled.result.new_kinds for word in kind.words)


def test_a_field_that_fails_its_spot_checks_is_tightened(filled, titled, tmp_path):
    truth, blank = arrivals()
    filled(blank)
    by_sku = {row[0]: dict(zip(HEADER, row, strict=True)) for row in truth}
    with open_queue(titled, tmp_path / "out.csv", tmp_path / "answers.csv") as queue:
        while question := queue.ask("ann"):
            value = by_sku[question.details["sku"]][question.field] or "(does not apply)"
            queue.answer(question.photo, question.field, ["Teal" if question.field == "colour" else value])
    filled(blank, answers=tmp_path / "answers.csv")
    colour, kind = filled.result.checks["colour"], filled.result.checks["type"]
    assert (colour.precision, colour.tightened, kind.precision, kind.tightened) == (0, True, 100, False)
    assert kind.cells >= 10 and kind.low < 90 and filled.result.fields["colour"]["filled"] == 0


def test_placeholders_are_never_suggested_and_blank_words_are_remembered(filled, tmp_path):
    rows = [[*row[:3], "unknown" if row[2] == "Belts" else row[3], *row[4:]] for row in export(300)]
    table = write_csv(tmp_path / "shop.csv", [HEADER, *rows])
    (row,) = filled([["1", "Acme belt"]], novelpair.train(table, **COLUMNS), min_precision=0)
    assert "unknown" not in (row["colour"], row["colour_suggestion"])
    (row,) = filled([["1", "Acme red shirt", "", "Unknown"]], novelpair.train(table, **COLUMNS, blank_word="unknown"))
    assert row["colour"] == "Red"


def test_a_given_cell_decides_what_follows_from_it_whatever_the_photo():
    random = np.random.default_rng(0)
    types = random.integers(6, size=300)
    features = random.normal(size=(6, 16))[types] + random.normal(size=(300, 16))
    data = novelpair.from_arrays(features, random.integers(3, size=300), types, fields={"category": types // 3})
    (row,) = novelpair.train(data, settings={"epochs": 2}).predict(np.full((1, 16), 50.0), known={"object": "4"})
    assert row.unfamiliar and (row.fields["category"].value, row.fields["category"].accepted) == ("1", True)


def test_a_field_that_does_not_apply_is_noticed_in_a_table_of_two_fields(filled, titled_folder):
    model = novelpair.train(titled_folder / "shop.csv", object_column="type", attribute_column="sleeve")
    assert filled([["1", "Acme long watch"]], model)[0]["sleeve_status"] == "not_applicable"


def test_a_field_that_is_labelled_in_one_corner_of_the_shop_is_not_spread_over_the_rest(filled, tmp_path):
    """Only red shirts and blue dresses have their colour, so it seems to follow from the type, or not to apply."""
    truth = export(800)
    rows = [
        [*row[:3], row[3] * ((row[2], row[3]) in {("Shirts", "Red"), ("Dresses", "Blue")}), *row[4:]] for row in truth
    ]
    model = novelpair.train(write_csv(tmp_path / "shop.csv", [HEADER, *rows]), **COLUMNS)
    shirt, watch = filled([["1", "Acme blue shirt", "Shirts"], ["2", "Acme red watch", "Watches"]], model)
    assert shirt["colour"] != "Red" and watch["colour_status"] != "not_applicable"
