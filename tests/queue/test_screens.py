"""The queue narrowed to one field, and its screens of alike cells."""

import pytest
from samples import records, write_csv
from titled import HEADER, export

from novelpair.data.answers.log import read_changes
from novelpair.filling.deciding import ranked_values
from novelpair.labels.schema import NOT_APPLICABLE
from novelpair.queue.screens import MOST_ROWS
from novelpair.queue.session import open_queue

pytest_plugins = ["titled"]

NOTES = [f"{name}_{note}" for name in ("colour", "sleeve") for note in ("status", "suggestion", "confidence")]


@pytest.fixture
def queue(titled, tmp_path):
    """Besides these colours, five sleeves are asked. The others do not apply."""
    colours = [("review", "Red")] * 67 + [("review", "Teal")] * 6 + [("review", "Blue")] * 2 + [("filled", "Red")] * 10
    rows = []
    for number, (status, colour) in enumerate(colours):
        cells = [f"s{number}", f"Acme shirt m{number}", "Shirts", colour * (status == "filled"), "Apparel", ""]
        rows.append([*cells, status, colour, 0.5, "review" if number < 5 else "not_applicable", "Long", 0.4])
    table = write_csv(tmp_path / "filled.csv", [[*HEADER, *NOTES], *rows])
    with open_queue(titled, table, tmp_path / "answers.csv") as queue:
        yield queue


def ids(screen):
    return [row.photo for row in screen.rows]


def test_screens_hold_the_open_blanks_that_share_a_suggestion(queue):
    assert queue.progress().open == {"colour": 76, "sleeve": 5}  # With one spot check.
    seen, screens = set(), []
    while screen := queue.screen("Ada", seen):
        seen |= {(photo, screen.field) for photo in ids(screen)}
        screens.append((screen.field, screen.suggestion, screen.is_new, len(screen.rows)))
    assert screens == [
        ("colour", ["Red"], False, MOST_ROWS),
        ("colour", ["Red"], False, 67 - MOST_ROWS),
        ("colour", ["Teal"], True, 6),
        ("sleeve", ["Long"], False, 5),
    ]


def test_narrowed_to_a_field_it_asks_nothing_else(queue):
    assert queue.screen("Ada", only="sleeve").field == "sleeve"
    for _ in range(5):
        question = queue.ask("Ada", only="sleeve")
        assert question.field == "sleeve"
        queue.answer(question.photo, "sleeve", ["Short"])
    assert queue.progress().open == {"colour": 76, "sleeve": 0}


def test_a_screen_is_saved_and_taken_back_at_once_and_others_answers_stay(queue, tmp_path):
    photos = ids(queue.screen("Ada"))
    assert not set(photos) & set(ids(queue.screen("Bob")))
    assert not queue.hold("Bob", photos[3])
    queue.answer(photos[0], "colour", ["Green"], person="Bob")
    queue.answer(photos[1], "colour", [NOT_APPLICABLE], person="Bob")
    for _ in range(2):  # The page repeats a request whose reply was lost.
        values, kept = queue.answer_all(photos, "colour", ["does not apply"], person="Ada")
        assert (values, list(kept)) == ([NOT_APPLICABLE], photos[:1])
    assert queue.progress().answered == len(records(tmp_path / "answers.csv")) == MOST_ROWS
    assert len(read_changes(tmp_path / "answers.csv.log")) == MOST_ROWS + 1

    _, kept = queue.answer_all(photos, "colour", None, values, "Ada", undo=True)
    assert list(kept) == photos[:2]
    assert [row["colour"] for row in records(tmp_path / "answers.csv")] == ["Green", NOT_APPLICABLE]
    assert ids(queue.screen("Ada", wanted=[(photo, "colour") for photo in photos])) == photos[2:]


def test_the_suggestion_of_a_cell_that_does_not_apply_is_not_downloaded(titled, tmp_path):
    table = write_csv(tmp_path / "new.csv", [HEADER, ["1", "Acme red watch", "Watches", "", "", ""]])
    titled.fill(table, tmp_path / "filled.csv")
    (row,) = records(tmp_path / "filled.csv")
    assert (row["sleeve_status"], bool(row["sleeve_suggestion"])) == ("not_applicable", True)
    with open_queue(titled, tmp_path / "filled.csv", tmp_path / "answers.csv") as queue:
        assert queue.ask("Ada") is None
        assert queue.download().not_applicable == 1
        assert records(queue.write_final(tmp_path)[0])[0]["sleeve"] == ""


def test_one_field_is_predicted_as_it_is_among_all(titled):
    predictor = titled.engine.predictor()
    for _, title, *_ in export(5, seed=3, silent=0.5):
        products = predictor.products([[]], [title], [{}])
        whole = predictor.predict(products)
        for field in titled.fields:
            alone = ranked_values(predictor, predictor.predict(products, only=field.name), field)
            assert list(alone.items()) == list(ranked_values(predictor, whole, field).items())
    assert "sleeve" not in predictor.predict(products, only="colour").fields
