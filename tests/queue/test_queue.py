"""The review queue without a server: its tables, its leases and its file of answers."""

import csv
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from samples import ROOT, touch_images, write_csv

import novelpair
from novelpair import NovelpairError
from novelpair.data.answers.matching import match_answers
from novelpair.data.answers.store import Answers
from novelpair.data.dataset import labels_by_field
from novelpair.data.readers.options import Reading
from novelpair.data.readers.rows import read_rows
from novelpair.labels.schema import cell_values
from novelpair.queue import session
from novelpair.queue.session import Conflict, open_queue
from novelpair.tables.writing import write_table

pytest_plugins = ["shop_fixtures"]

HEADER = ["path", "title", "type", "colour", "tone", "marks"]
HEADER += [f"{name}_{note}" for name in ("colour", "tone", "marks") for note in ("status", "suggestion", "confidence")]
ROWS = [
    ["images/000.png", "A", "bar", "", "bright", "straight", "review", "red", "0.6", "filled", "bright", "1", "given"],
    ["images/010.png", "B", "disc", "", "", "", "review", "red", "0,3", "skipped", "", "", "review", "round", "20%"],
    ["images/020.png", "C", "ring", "", "dim", "round", "review", "red", "0.4", "given", "", "", "given"],
    ["images/030.png", "D", "bar", "red", "", "", "given"],
]  # fmt: skip


@pytest.fixture
def folder(tmp_path, photos):
    (tmp_path / "images").mkdir()
    for row in ROWS:
        shutil.copy(photos.parent / row[0], tmp_path / row[0])
    write_csv(tmp_path / "filled.csv", [HEADER, *ROWS])
    return tmp_path


@pytest.fixture
def opened(shop_model, folder):
    def call(table="filled.csv", answers="answers.csv", **options):
        return open_queue(shop_model, folder / table, folder / answers, **options)

    return call


@pytest.fixture
def queue(opened):
    with opened() as queue:
        yield queue


@pytest.fixture
def read_back(shop_model, folder):
    """What `train` finds in the answers: each photo's values, by field."""

    def call(name="answers.csv"):
        data = novelpair.read_dataset(folder / name, schema=replace(shop_model.schema, attribute=None, object=None))
        columns = {field.name: cell_values(field, labels) for field, labels in labels_by_field(data).items()}
        return {
            Path(path).name: {name: values[row] for name, values in columns.items() if values[row]}
            for row, path in enumerate(data.paths)
        }

    return call


def settle(queue, person, *values):
    question = queue.ask(person)
    queue.answer(question.photo, question.field, values)
    return question


def rows_in(file):
    with open(file, encoding="utf-8-sig", newline="") as text:
        return list(csv.reader(text))


@pytest.mark.parametrize("name", ["answers.csv", "deep/er/answers.tsv", "answers.xlsx"])
def test_answers_hold_what_people_said_and_no_guess(opened, read_back, name):
    with opened(answers=name) as queue:
        asked = [settle(queue, "ann", *values) for values in (["RED "], ["Round;wavy", "round"], ["teal"])]
    with opened(answers=name) as queue:
        assert (queue.progress().answered, queue.progress().cells) == (3, 4)
        asked.append(settle(queue, "ann", "  TEAL"))
        assert queue.ask("ann") is None
    order = [(question.details["title"], question.field) for question in asked]
    assert order == [("B", "colour"), ("B", "marks"), ("C", "colour"), ("A", "colour")]
    assert "teal" in asked[-1].values
    assert read_back(name) == {
        "010.png": {"colour": ["red"], "marks": ["round", "wavy"]},
        "020.png": {"colour": ["teal"]},
        "000.png": {"colour": ["teal"]},
    }


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet"])
def test_what_fill_wrote_in_another_folder(shop_model, folder, opened, suffix):
    table = write_csv(folder / "new.csv", [["ref", "type"], ["000", "bar"], ["10", "disc"]])
    filled = folder / f"elsewhere/filled{suffix}"
    counts = shop_model.fill(table, filled, min_precision=0.999, path_column="ref").fields
    with opened(filled) as queue:
        assert queue.progress().cells == sum(statuses["review"] for statuses in counts.values()) > 0
        question = queue.ask("ann", wanted=(queue.ask("ann").photo, "colour"))
        known = "bar" if question.name == "000.png" else "disc"
        guess = shop_model.predict(folder / "images" / question.name, known={"type": known})[0].fields["colour"]
        assert (question.choices[0].value, len(question.choices)) == (guess.value, 4)
        assert sum(choice.confidence for choice in question.choices) == pytest.approx(1, abs=0.1)

    moved = filled.rename(filled.with_stem("moved"))
    with pytest.raises(NovelpairError, match="--images-root"), opened(moved, path_column="ref"):
        pass
    with opened(moved, path_column="ref", images_root=folder) as queue:
        assert queue.ask("ann")


def test_people_get_different_photos_until_a_lease_ends(queue, monkeypatch):
    with ThreadPoolExecutor(4) as pool:
        questions = dict(zip("abcd", pool.map(queue.ask, "abcd"), strict=True))
    assert sorted(question.name for question in questions.values() if question) == ["000.png", "010.png", "020.png"]
    holder = next(person for person, question in questions.items() if question and question.name == "010.png")
    cell = questions[holder].photo, "colour"
    assert queue.ask("late") is None
    assert not queue.hold("late", cell[0]) and queue.hold(holder, cell[0])
    monkeypatch.setattr(session, "LEASE_SECONDS", 0)
    assert queue.ask(holder).name == "010.png"
    assert queue.ask("late").name == "010.png"
    queue.answer(*cell, ["red"])
    with pytest.raises(Conflict, match='to "red"'):
        queue.answer(*cell, ["green"])


def test_a_skip_is_one_persons(queue):
    first = queue.ask("ann")
    assert queue.ask("ann", {(first.photo, "colour"), (first.photo, "marks")}).name == "020.png"
    assert queue.ask("bob").name == first.name


def test_repeats_change_nothing_and_undo_leaves_nothing(queue, folder):
    photo = queue.ask("ann").photo
    for _ in range(2):
        queue.answer(photo, "colour", ["red"])
    assert (queue.progress().answered, len(rows_in(folder / "answers.csv"))) == (1, 2)
    for _ in range(2):
        queue.answer(photo, "colour", None, ["red"])
    assert (queue.progress().answered, len(rows_in(folder / "answers.csv"))) == (0, 1)


def test_the_log_is_synced_and_a_failed_write_is_no_answer(queue, folder, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    settle(queue, "ann", "red")
    assert (folder / "answers.csv.log").stat().st_ino in synced

    def full_disk(_):
        raise OSError(28, "No space left on device")

    question = queue.ask("ann")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(NovelpairError, match="No space"):
        queue.answer(question.photo, question.field, ["round"])
    assert queue.progress().answered == 1


@pytest.mark.parametrize("value", ["=cmd|' /C calc'!A0", "-5", "007", "3-4", "TRUE", "May 12", 'é, "ü"'])
def test_text_stays_text(queue, folder, read_back, value):
    settle(queue, "ann", value)
    assert read_back()["010.png"]["colour"] == [value]
    assert rows_in(folder / "answers.csv")[1][1] == (value if value.startswith("é") else f"\t{value}")
    assert (folder / "answers.csv").read_bytes().startswith(b"\xef\xbb\xbf")


@pytest.mark.parametrize("values", [[], [" "], ["#N/A"], ['="x"'], ["a\0"], ["\ud800"], ["x" * 201], ["red", "green"]])
def test_values_that_would_not_read_back_are_refused(queue, folder, values):
    with pytest.raises(NovelpairError):
        settle(queue, "ann", *values)
    assert rows_in(folder / "answers.csv") == [["answered_fields"]]


def test_edits_in_a_spreadsheet_are_kept(queue, folder, read_back):
    settle(queue, "ann", "crème")
    header, row = rows_in(folder / "answers.csv")
    row[1] = "café crème"
    lines = [";".join(["note", *header[::-1]]), ";".join(["ask Jo", *row[::-1]]), ";;"]
    (folder / "answers.csv").write_bytes("\r\n".join(lines).encode("cp1252"))
    assert settle(queue, "ann", "round").field == "marks"
    assert read_back()["010.png"] == {"colour": ["café crème"], "marks": ["round"]}
    assert "ask Jo" in rows_in(folder / "answers.csv")[1]


def test_a_spreadsheet_that_saves_an_old_copy_loses_no_answer(queue, folder, read_back):
    settle(queue, "ann", "red")
    old_copy = (folder / "answers.csv").read_bytes()
    settle(queue, "ann", "round")
    queue.answer(settle(queue, "ann", "green").photo, "colour", ["red"], ["green"])
    queue.answer(queue.find("010.png")[0], "colour", ["green"], ["red"])
    expected = read_back()
    (folder / "answers.csv").write_bytes(old_copy)
    assert queue.ask("ann").name == "000.png"
    assert read_back() == expected


def test_no_other_file_is_replaced(opened, folder):
    write_csv(folder / "old.csv", [["path", "type", "colour", "tone", "marks"], ["images/000.png", "bar", "red"]])
    (folder / "link.csv").symlink_to(folder / "filled.csv")
    causes = {"old.csv": "does not read as", "filled.csv": "lost", "link.csv": "lost", "images/000.png": "ends in"}
    for name, cause in causes.items():
        with pytest.raises(NovelpairError, match=cause), opened(answers=name):
            pass
    with pytest.raises(NovelpairError, match="fill or review wrote"), opened("old.csv"):
        pass


def test_two_servers_do_not_share_answers(queue, opened, folder):
    (folder / "link.csv").symlink_to(folder / "answers.csv")
    with pytest.raises(NovelpairError, match="Another server"), opened(answers="link.csv"):
        pass


def test_suspects_are_kept_or_changed_beside_earlier_answers(opened, folder, read_back):
    with opened() as queue:
        settle(queue, "ann", "red")
    header = ["path", "field", "given", "suggestion", "suggestion_confidence", "type", "colour", "confidence"]
    rows = [
        ["images/020.png", "colour", "green", "red", 0.9, "ring", "green", 0.1],
        ["images/010.png", "type", "disc", "ring", 0.7, "disc", "", 0.1],
    ]
    write_table(folder / "suspects.xlsx", header, rows)
    with opened("suspects.xlsx") as queue:
        changed = settle(queue, "ann", "red")
        offered = [(choice.value, choice.confidence, choice.given) for choice in changed.choices[:2]]
        assert offered == [("red", 0.9, False), ("green", None, True)]
        assert settle(queue, "ann", "disc").given == ["disc"]
        assert queue.ask("ann") is None
    assert read_back() == {
        "010.png": {"type": ["disc"], "colour": ["red"]},
        "020.png": {"colour": ["red"]},
    }


def test_rows_that_share_photos(opened, folder, read_back):
    header = ["path", "type", "tone", "colour", "colour_status"]
    cell = "images/000.png|images/010.png|images/030.png"
    rows = [[cell, "bar", "dim"], [cell, "bar", "bright"], ["images/020.png|images/030.png", "ring", ""]]
    write_csv(folder / "sizes.csv", [header, *([*row, "", "review"] for row in rows)])
    with opened("sizes.csv") as queue:
        assert queue.progress().cells == 2
        settle(queue, "ann", "red")
    assert read_back() == {"000.png": {"colour": ["red"]}}
    assert len(rows_in(folder / "answers.csv")) == 1 + 2


def test_a_photo_that_breaks_later_keeps_the_tables_suggestion(queue, folder):
    (folder / "images/010.png").write_bytes(b"")
    assert [(choice.value, choice.confidence) for choice in queue.ask("ann").choices] == [("red", 0.3)]


def said_of(folder, photo):
    reading = Reading(attribute_column=["colour", "marks"])
    rows = read_rows(write_csv(folder / "shop.csv", [["path", "colour", "marks"], [photo, "", ""]]), reading)
    return match_answers(Answers(folder / "answers.csv"), rows).of(rows.rows[0])


def test_stored_answers_open(tmp_path):
    shutil.copy(ROOT / "tests/stored/version-2/queue/answers.csv", tmp_path)
    (record,) = Answers(tmp_path / "answers.csv").records
    assert record.said == {"colour": "=red", "marks": "round;wavy"}


def test_stored_answers_resume_after_their_folder_has_moved(tmp_path):
    shutil.copy(ROOT / "tests/stored/version-2/queue/answers.csv", tmp_path)
    touch_images(tmp_path, "photos/1.png")
    assert said_of(tmp_path, "photos/1.png") == {"colour": "=red", "marks": "round;wavy"}


@pytest.mark.parametrize("listed", ["Colour | MARKS", "colour|marks", "marks | colour."])
def test_the_names_of_answered_fields_may_be_retyped(tmp_path, listed):
    text = f"path,type,colour,marks,answered_fields\n1.png,disc,red,round,{listed}\n"
    (tmp_path / "answers.csv").write_text(text, encoding="utf-8")
    assert Answers(tmp_path / "answers.csv").records[0].said == {"colour": "red", "marks": "round"}


def test_answers_follow_their_folder(opened, folder, shop_model, tmp_path_factory):
    with opened() as queue:
        settle(queue, "ann", "red")
    moved = Path(shutil.move(folder, tmp_path_factory.mktemp("elsewhere")))
    with open_queue(shop_model, moved / "filled.csv", moved / "answers.csv") as queue:
        assert queue.progress().answered == 1


def test_two_filled_tables_in_one_folder_keep_their_own_photos(shop_model, folder, opened):
    for name, photo, suffix in ("a", "000.png", "csv"), ("b", "010.png", "xlsx"):
        (folder / name).mkdir()
        shutil.copy(folder / "images" / photo, folder / name / "p.png")
        table = write_csv(folder / name / "in.csv", [["path"], ["p.png"]])
        shop_model.fill(table, folder / f"out/filled.{suffix}", min_precision=0.9999)
    for name, suffix in ("a", "csv"), ("b", "xlsx"):
        with opened(f"out/filled.{suffix}") as queue:
            assert queue.photo_file(queue.ask("ann").photo) == str(folder / name / "p.png")
