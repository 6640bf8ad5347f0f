"""A filled cell stays a guess through an import and the next export, and its change gives a reason."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from samples import records, write_csv
from titled import COLUMNS, HEADER, export

import novelpair
from novelpair.data.fills.guesses import record_path
from novelpair.data.readers.options import Reading
from novelpair.data.readers.rows import read_rows
from novelpair.evidence.source import Evidence
from novelpair.filling.writing.reasons import reason
from novelpair.queue.session import open_queue

pytest_plugins = ["titled"]
STORED = Path(__file__).parents[1] / "stored/guesses/version-1"


def with_blanks(count=60, seed=5):
    """Every third colour is blank, and some titles do not say it."""
    rows = export(count, seed, silent=0.2)
    for row in rows[::3]:
        row[3] = ""
    return rows


def exported(imported, path, columns=HEADER):
    """The shop's next export: no notes, another order, another file, and a column more."""
    path.parent.mkdir(exist_ok=True)
    rows = [[*(row[name] for name in columns), "7"] for row in reversed(records(imported))]
    return write_csv(path, [[*columns, "stock"], *rows])


def guesses_in(table):
    rows = read_rows(table, Reading(**COLUMNS))
    return {row.text: row.guessed["colour"] for row in rows.rows if "colour" in row.guessed}


@pytest.fixture
def written(filled):
    """The colours that a first fill wrote to out.csv, by title."""
    rows = filled(with_blanks())
    colours = {row["title"]: row["colour"] for row in rows if row["colour_status"] == "filled"}
    assert 10 < len(colours) < 20
    return colours


@pytest.mark.parametrize("columns", [HEADER, HEADER[1:]], ids=["by id", "by title"])
def test_guesses_outlast_an_import_and_the_cache(written, tmp_path, monkeypatch, columns):
    monkeypatch.setenv("NOVELPAIR_CACHE", str(tmp_path / "new-cache"))
    assert guesses_in(exported(tmp_path / "out.csv", tmp_path / "downloads/week-2.csv", columns)) == written


def test_guesses_neither_teach_nor_flatter(tmp_path):
    first = write_csv(tmp_path / "week-1.csv", [HEADER, *with_blanks(240)])
    before = novelpair.fill(first, tmp_path / "import.csv", no_notes=True, field=["type", "colour"])
    second = shutil.copy(tmp_path / "import.csv", tmp_path / "week-2.csv")
    after = novelpair.fill(second, tmp_path / "again.csv", no_notes=True, field=["type", "colour"])
    assert after.summary == before.summary and before.summary[0].filled > 40
    assert after.model.summary.expected == before.model.summary.expected
    assert "colour" in [field.name for field in novelpair.propose_columns(second).fields if field.blanks == 80]
    assert guesses_in(second) == guesses_in(tmp_path / "again.csv")

    labelled = before.model.summary.expected.fields["colour"]
    retrained = novelpair.train(second, previous=before.model).summary.expected.fields["colour"]
    assert retrained.accuracy == labelled.accuracy
    record_path().unlink()
    assert novelpair.train(second, previous=before.model).summary.expected.fields["colour"].accuracy > labelled.accuracy


def test_a_change_ends_a_guess(written, titled, tmp_path):
    title = next(iter(written))
    rows = [row | {"colour": "Pink"} if row["title"] == title else row for row in records(tmp_path / "out.csv")]
    changed = write_csv(tmp_path / "changed.csv", [HEADER, *([row[name] for name in HEADER] for row in rows)])
    assert guesses_in(changed).keys() == written.keys() - {title}
    titled.fill(changed, tmp_path / "again.csv")
    assert title not in guesses_in(exported(tmp_path / "out.csv", tmp_path / "changed-back.csv"))


def test_the_queues_download_records_guesses_and_ends_those_confirmed(written, titled, tmp_path):
    title, colour = next(iter(written.items()))
    with open_queue(titled, tmp_path / "out.csv", tmp_path / "answers.csv") as queue:
        record_path().unlink()
        table, _ = queue.write_final(tmp_path)
        assert guesses_in(exported(table, tmp_path / "week-2.csv")) == written
        queue.answer(queue.find(title)[0], "colour", [colour])
        table, changes = queue.write_final(tmp_path)
    assert guesses_in(exported(table, tmp_path / "week-3.csv")).keys() == written.keys() - {title}

    titled.fill(tmp_path / "in.csv", tmp_path / "f.csv", answers=tmp_path / "answers.csv", changes=tmp_path / "c.csv")
    assert records(changes) == records(tmp_path / "c.csv")
    for change in records(changes):
        said = f"The text says “{change['after'].lower()}”"
        assert change["evidence"].startswith(said if change["source"] == "model" else "A person gave")


def test_twins_without_ids_are_told_apart(titled, tmp_path):
    rows = [["Acme red belt", "Belts", colour, size] for colour, size in [("", "S"), ("Red", "M"), ("", "L")]]
    header = ["title", "type", "colour", "size"]
    titled.fill(write_csv(tmp_path / "in.csv", [header, *rows]), tmp_path / "out.csv", no_notes=True)
    table = exported(tmp_path / "out.csv", tmp_path / "next.csv", header)
    read = read_rows(table, Reading(schema=titled.schema, needs_labels=False))
    assert {row.cells[3] for row in read.rows if "colour" in row.guessed} == {"S", "L"}


def test_another_table_with_the_same_ids_is_left_alone(written, tmp_path):
    rows = [[row[name] for name in HEADER] for row in records(tmp_path / "out.csv")]
    twin = next(row for row in rows if row[1] in written)
    other = [row if row is twin else [row[0], f"Garden hose no. {place}", *row[2:]] for place, row in enumerate(rows)]
    assert not guesses_in(write_csv(tmp_path / "other.csv", [HEADER, *other]))


def test_a_file_from_before_the_fill_keeps_its_labels(written, tmp_path):
    original = write_csv(tmp_path / "original.csv", [HEADER, *export(60, 5, silent=0.2)])
    assert guesses_in(original)
    earlier = original.stat().st_mtime - 60
    os.utime(original, (earlier, earlier))
    assert not guesses_in(original)


def test_a_complete_table_in_another_folder_keeps_its_labels(written, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    assert not guesses_in(write_csv(tmp_path / "elsewhere/truth.csv", [HEADER, *export(60, 5, silent=0.2)]))


def test_the_stored_record_still_opens(tmp_path, monkeypatch):
    folder = shutil.copytree(STORED, tmp_path / "data", copy_function=shutil.copyfile)
    os.utime(folder / "export.csv", (2**31 - 1, 2**31 - 1))
    monkeypatch.setenv("NOVELPAIR_DATA", str(folder))
    assert guesses_in(folder / "export.csv") == {"Acme red belt": "Red", "Gala green watch": "Green"}

    with closing(sqlite3.connect(record_path())) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(novelpair.NovelpairError, match="Upgrade novelpair"):
        guesses_in(folder / "export.csv")
    record_path().write_text("Not a database at all.")
    with pytest.raises(novelpair.NovelpairError, match="the record of filled cells"):
        guesses_in(folder / "export.csv")


def test_a_record_that_cannot_be_written_does_not_stop_the_fill(filled, notes, tmp_path, monkeypatch):
    monkeypatch.setenv("NOVELPAIR_DATA", str(tmp_path / "in.csv/data"))
    assert any(row["colour_status"] == "filled" for row in filled(with_blanks()))
    assert "Set NOVELPAIR_DATA" in notes.text


def test_a_withdrawn_guess_is_listed_with_its_reason(titled, tmp_path):
    table = write_csv(tmp_path / "in.csv", [HEADER, *with_blanks()])
    titled.fill(table, tmp_path / "bold.csv", min_precision=0, no_notes=True)
    titled.fill(tmp_path / "bold.csv", tmp_path / "out.csv", changes=tmp_path / "c.csv")
    changes = records(tmp_path / "c.csv")
    assert changes and all(not row["after"] and "earlier guess" in row["evidence"] for row in changes)


@pytest.mark.parametrize(
    ("evidence", "expected"),
    [
        (Evidence(["Blue", "Navy", "blue", "tee"], similar="Other"), "The text says “Navy Blue”."),
        (Evidence(["red", "tee"]), "The text points to it with “tee” and “red”."),
        (Evidence(photo=True, cells=["type"]), "The photo looks like it. It is more common where type is “Shirts”."),
        (Evidence(similar="Acme top"), "A similar product has it: “Acme top”."),
        (Evidence(), "No single word or cell says so: it is the likeliest value for the row as a whole."),
    ],
)
def test_a_reason_quotes_only_what_the_row_says(evidence, expected):
    assert (
        reason(evidence, "Navy Blue", "Navy Blue tailored tee\nIn blue, with red trim", {"type": "Shirts"}) == expected
    )
