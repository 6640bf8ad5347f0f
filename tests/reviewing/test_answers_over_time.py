"""An answer stays with its product while the shop's export changes, in `fill`, `train` and the queue alike."""

import json
import shutil
from pathlib import Path

import pytest
from samples import ROOT, records, write_csv
from titled import COLUMNS, HEADER, export

import novelpair
from novelpair import NovelpairError
from novelpair.data.answers.log import Check, LogEntry
from novelpair.data.answers.store import Answers
from novelpair.filling.writing.checking import spot_checks
from novelpair.labels.schema import cell_values
from novelpair.queue.session import Conflict, open_queue

pytest_plugins = ["titled", "shop_fixtures"]

# People answer with colours that the model lacks, so wherever one turns up, it came from an answer.
OWN = "Teal", "Mauve", "Ochre", "Sand"
SHORT = ["sku", "title", "colour"]


class Shop:
    """One folder, in which each week's export replaces the last."""

    def __init__(self, model, folder):
        self.model = model
        self.folder = folder
        self.table, self.filled, self.answers = (folder / f"{name}.csv" for name in ("shop", "filled", "answers"))

    def exports(self, rows, header=SHORT, **options):
        self.model.fill(write_csv(self.table, [header, *rows]), self.filled, **options)

    def queue(self, table=None):
        return open_queue(self.model, table or self.filled, self.answers)

    def answer(self, colours):
        """By place in the table."""
        with self.queue() as queue:
            for place, colour in colours.items():
                question = queue.ask("ann", wanted=(queue.find(f"row {place + 2}")[0], "colour"))
                queue.answer(question.photo, "colour", [colour], question.answer)

    def download(self, queue):
        return records(queue.write_final(self.folder / "download")[0])

    def colours(self):
        """Of OWN, for each row. All three users of the answers must agree."""
        self.model.fill(self.table, self.folder / "out.csv", answers=self.answers)
        with self.queue() as queue:
            downloaded = [row["colour"] for row in self.download(queue)]
        data = novelpair.read_dataset([self.table, self.answers], values={"colour": ["Red"]})
        learnt = dict(zip(data.rows, cell_values(data.schema.field("colour"), data.codes["colour"]), strict=True))
        ways = [
            [row["colour"] for row in records(self.folder / "out.csv")],
            downloaded,
            ["".join(learnt.get(place + 2, [])) for place in range(len(downloaded))],
        ]
        by_fill, by_queue, by_train = ([cell if cell in OWN else "" for cell in cells] for cells in ways)
        assert by_fill == by_queue == by_train
        return by_fill

    def edit_filled(self, edit):
        rows = records(self.filled)
        edit(rows)
        write_csv(self.filled, [list(rows[0]), *(row.values() for row in rows)])


@pytest.fixture
def shop(titled, tmp_path):
    return Shop(titled, tmp_path)


@pytest.mark.parametrize("id_header", ["sku", "Artikelnummer", "Cikkszám"])
def test_weeks_of_a_changing_export(shop, notes, id_header):
    header = [id_header, "title", "colour"]
    belt, watch, shirt = ["A-1", "Acme belt", ""], ["A-2", "Borea watch", ""], ["A-3", "Corvo shirt", "Red"]
    twice = [["B-1", "Delta jeans", ""], ["B-1", "Elan frock", ""]]
    shop.exports([belt, watch, shirt, *twice], header)
    shop.answer({0: "Teal", 1: "Mauve", 2: "Ochre", 4: "Sand"})
    assert shop.colours() == ["Teal", "Mauve", "Ochre", "", "Sand"]

    belt[1], watch[1] = "Acme belt.", "Borea watch, steel strap"
    shop.exports([*twice[::-1], shirt, watch, belt], header)
    assert shop.colours() == ["Sand", "", "Ochre", "Mauve", "Teal"]
    assert "left out" not in notes.text and "were changed" not in notes.text

    shop.exports([twice[0], ["A-3", "Corvo shirt", ""], ["A-2", watch[1], "Sand"], belt], header)
    assert shop.colours() == ["", "", "Sand", "Teal"]
    assert "stay as they are: row 3 (colour), row 4 (colour)" in notes.text

    shop.exports([["A-1", "Acme watch", ""], watch], header)
    assert shop.colours() == ["", "Mauve"]
    assert "now fits another product, or several: row 2" in notes.text
    shop.answer({0: "Ochre"})
    assert shop.colours() == ["Ochre", "Mauve"]


def test_rows_with_one_title_and_no_id(shop):
    header = ["title", "size", "stock", "colour"]
    small, medium, large = (["Acme belt", size, stock, ""] for size, stock in ("S1", "M2", "L3"))
    large[3] = "Red"
    watch = ["Borea watch", "", 1, ""]
    shop.exports([small, medium, large, watch, watch], header)
    shop.answer({1: "Teal", 4: "Mauve"})
    assert shop.colours() == ["", "Teal", "", "", "Mauve"]
    medium[2] = 9
    shop.exports([watch, medium, large, watch, small], header)
    assert shop.colours() == ["", "Teal", "", "Mauve", ""]
    shop.exports([small, large, watch], header)
    assert shop.colours() == ["", "", ""]


def test_a_title_without_an_id_may_change_its_case_and_punctuation(shop):
    shop.exports([["Acme belt", ""], ["Acme belt A+", ""]], SHORT[1:])
    shop.answer({0: "Teal", 1: "Mauve"})
    shop.exports([["Acme belt A++", ""], ["ACME belt.", ""]], SHORT[1:])
    assert shop.colours() == ["", "Teal"]


@pytest.mark.parametrize(("name", "titles"), [("no-image.png", "aaa"), ("no-image.png", "abc"), ("x.png", "abc")])
def test_products_that_share_a_picture_are_asked_one_by_one(shop_model, photos, tmp_path, name, titles):
    shutil.copy(photos.parent / "images/000.png", tmp_path / name)
    shop = Shop(shop_model, tmp_path)
    rows = [[name, title, kind, ""] for title, kind in zip(titles, ["bar", "disc", "ring"], strict=True)]
    shop.exports(rows, ["path", "title", "type", "colour"], min_precision=0.999999)
    shop.answer({1: "Teal"})
    assert shop.colours() == ["", "Teal", ""]


def test_a_later_table_does_not_override_every_row_with_its_title(tmp_path):
    old = write_csv(tmp_path / "old.csv", [SHORT[1:], ["Belt", "Red"], ["Belt", "Blue"]])
    new = write_csv(tmp_path / "new.csv", [SHORT[1:], ["Belt", "Teal"]])
    data = novelpair.read_dataset([old, new], attribute_column="colour")
    assert data.schema.field("colour").values == ("Blue", "Red", "Teal")


def test_what_is_typed_into_the_answers_is_taken(shop):
    shop.exports([["1", "Acme belt", ""], ["2", "Borea watch", ""]])
    shop.answer({0: "Teal"})
    with shop.queue() as queue:
        queue.answer(queue.find("2")[0], "type", ["Watches"])
    first, second = records(shop.answers)
    first |= {"title": "Acme belt (new)", "colour": "Sand"}
    second["colour"] = "Mauve"
    write_csv(shop.answers, [list(first), first.values(), second.values()])
    assert shop.colours() == ["Sand", "Mauve"]


@pytest.mark.parametrize("saved", ["1001", "1001.0", "1,001"])
def test_answers_as_a_spreadsheet_saves_them(shop, saved):
    shop.exports([["01001", "Acme belt", ""]])
    write_csv(shop.answers, [["Checked in May"], ["sku", "colour", "answered_fields"], [saved, "Teal", "colour"]])
    shop.model.fill(shop.table, shop.filled, answers=shop.answers)
    assert records(shop.filled)[0]["colour"] == "Teal"
    with pytest.raises(NovelpairError, match="rows above its header"):
        shop.answer({})


def test_a_value_that_a_table_without_a_log_does_not_list_is_named(shop, notes):
    shop.exports([["1", "Acme belt", ""]])
    write_csv(shop.answers, [["sku", "type", "colour", "answered_fields"], ["1", "Belts", "Teal", "type"]])
    assert shop.colours() == [""]
    assert "count only once answered_fields names them, for: row 2 (colour)" in notes.text


def test_a_log_is_read_without_its_table_and_a_damaged_line_is_named(shop, cli, titled_folder):
    shop.exports([["1", "Acme belt", ""]])
    shop.answer({0: "Teal"})
    shop.answers.unlink()
    cli("fill", titled_folder / "model", shop.table, "--answers", shop.answers, "--out", shop.folder / "out.csv")
    assert records(shop.folder / "out.csv")[0]["colour"] == "Teal"
    data = novelpair.read_dataset([titled_folder / "shop.csv", shop.answers], **COLUMNS)
    assert "Teal" in data.schema.field("colour").values
    log = Path(f"{shop.answers}.log")
    line = json.loads(log.read_text())
    del line["field"]
    log.write_text(f"{log.read_text()}\n{json.dumps(line)}")
    with pytest.raises(NovelpairError, match='line 3: "field" is missing'):
        shop.colours()


@pytest.mark.parametrize("log", ["version-3/answers.csv.log", "answers/version-2.log"])
def test_stored_logs_find_their_row(shop, log):
    shutil.copy(ROOT / "tests/stored" / log, f"{shop.answers}.log")
    shop.exports([["006", "Acme belt", ""], ["007", "Acme belt", ""]])
    assert shop.colours() == ["", "Teal"]


def test_what_is_typed_into_the_filled_table_is_an_answer(shop):
    shop.exports([["1", "Acme belt", ""], ["2", "Acme red belt", ""], ["3", "Gala belt", "Red"], ["4", "Belt", "Sand"]])

    def edit(rows):
        for row, colour in zip(rows, ["Teal", "Mauve", "Ochre", ""], strict=True):
            row["colour"] = colour
        rows.reverse()

    shop.edit_filled(edit)
    shop.answer({})
    assert shop.colours() == ["Teal", "Mauve", "Ochre", ""]
    shop.answer({3: "Sand", 0: "Teal"})
    assert shop.colours() == ["Sand", "Mauve", "Ochre", "Teal"]


def test_a_blank_word_of_the_fill_is_no_typed_answer(shop):
    shop.exports([["1", "Acme belt", "ask Jo"]], blank_word="ask Jo", min_precision=0.999999)
    with shop.queue() as queue:
        assert queue.ask("ann", wanted=(queue.find("1")[0], "colour")).given == []
    assert records(shop.answers) == []


def test_a_copy_has_its_download_and_a_replaced_export_says_why_not(shop):
    shop.exports([["1", "Acme belt", ""]])
    shop.answer({0: "Teal"})
    with shop.queue(shutil.copy(shop.filled, shop.folder / "copy.csv")) as queue:
        assert shop.download(queue) == [{"sku": "1", "title": "Acme belt", "colour": "Teal"}]
        assert queue.download().lacking == ["type", "category", "sleeve"]
        write_csv(shop.table, [SHORT, ["9", "Borea watch", ""]])
        assert "shop.csv has changed" in queue.download().why_not
        with pytest.raises(NovelpairError, match="has changed"):
            shop.download(queue)


def test_a_withdrawn_cell_is_asked_and_the_download_is_what_fill_writes(shop):
    truth = {row[0]: dict(zip(HEADER, row, strict=True)) for row in export(120, seed=5, silent=0.1)}
    shop.exports([[sku, row["title"], "", "", "", ""] for sku, row in truth.items()], HEADER)
    with shop.queue() as queue:
        at_first = queue.progress().cells
        while question := queue.ask("ann"):
            value = truth[question.details["sku"]][question.field] or "Does not apply"
            queue.answer(question.photo, question.field, ["Teal" if question.field == "colour" else value])
        assert queue.progress().answered == queue.progress().cells > at_first
        downloaded = shop.download(queue)
        assert queue.download().blank == 0
    assert {row["colour"] for row in downloaded} == {"Teal"}
    shop.model.fill(shop.table, shop.folder / "out.csv", answers=shop.answers, no_notes=True)
    assert records(shop.folder / "out.csv") == downloaded


@pytest.mark.parametrize(("wrong", "fails"), [(2, False), (3, False), (6, True)])
def test_the_bar_moves_only_on_real_evidence(shop, wrong, fails):
    parts = shop.model.engine.stored.fitted
    check = Check(value="Red", confidence=0.95, model=parts.fingerprint())
    values = ["Teal"] * wrong + ["Red"] * (15 - wrong)
    answers = Answers(shop.answers)
    answers.record(
        [LogEntry(row={"sku": str(n)}, field="colour", value=own, check=check) for n, own in enumerate(values)]
    )
    result = spot_checks(answers, parts, {"colour": 0.9})["colour"]
    assert (result.tightened, result.bar > 0.9) == (fails, fails)


def test_nobody_takes_anothers_product_or_answer(shop):
    shop.exports([["1", "Acme belt", ""]])
    with shop.queue() as queue:
        cell = queue.ask("bob", wanted=queue.find("1")).photo, "colour"
        with pytest.raises(Conflict, match="Someone else has that product"):
            queue.ask("ann", wanted=cell)
        for person in "ann", "bob":
            queue.answer(*cell, ["Teal"], person=person)
    with shop.queue() as queue:
        for _ in range(2):
            with pytest.raises(Conflict, match="Theirs is kept"):
                queue.answer(*cell, None, ["Teal"], "ann")
        queue.answer(*cell, ["Sand"], ["Teal"], "ann")
        queue.answer(*cell, ["Teal"], ["Sand"], "ann", undo=True)
        queue.answer(*cell, None, ["Teal"], "bob")
    assert shop.colours() == [""]


def test_ids_are_looked_up_first_and_an_undone_spelling_is_forgotten(shop):
    shop.exports([["4", "Acme belt", "", 5], ["5", "Borea watch", "", 4]], [*SHORT, "stock"])
    with shop.queue() as queue:
        assert [queue.ask("ann", wanted=queue.find(sku)).details["sku"] for sku in "45"] == ["4", "5"]
        cell = queue.find("5")[0], "colour"
        queue.answer(*cell, ["high gloss"])
        queue.answer(*cell, None, ["high gloss"])
        assert queue.answer(*cell, ["High Gloss"]) == ["High Gloss"]
