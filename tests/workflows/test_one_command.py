"""From an export to a filled table with no model, and the choice of columns."""

import itertools
import pickle
import random
import re

import numpy as np
import pandas
import polars
import pytest
from samples import DEMO, records, write_csv
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from titled import HEADER, KINDS, export

import novelpair
from novelpair.audit import input_columns, learnability
from novelpair.data.dataset import Problem
from novelpair.data.warnings import Warnings
from novelpair.text.word_vectors import word_vectors

ABOUT_PHOTOS = re.compile(r"\b(image|photo|path|pair)s?\b", re.IGNORECASE)
DECOYS = {
    "prices or amounts": lambda kind, draw: f"{10 + kind}.99",
    "numbers, such as prices or stock": lambda kind, draw: str(5 * kind + draw.randrange(2)),
    "dates": lambda kind, draw: f"2024-0{kind + 1}-01",
    "addresses": lambda kind, draw: f"https://shop.example/{kind}",
    "a flag": lambda kind, draw: "ja" if kind % 2 else "nein",
    "free text": lambda kind, draw: f"Please ask the buyer of aisle {kind} before you order any more of this",
    "one value only": lambda kind, draw: "EUR",
    "empty": lambda kind, draw: "",
    "ids or numbers": lambda kind, draw: f"P-{draw.randrange(10**6)}",
    "predicted no better than by its commonest value": lambda kind, draw: draw.choice(["Post"] * 18 + ["Van", "Ship"]),
}


def with_blanks(rows):
    draw = random.Random(0)
    return [row[:2] + [cell if draw.random() < 0.7 else "" for cell in row[2:4]] + row[4:] for row in rows]


@pytest.fixture
def shop(tmp_path):
    """Its decoys follow the type, have blanks, and have headers that say nothing."""
    draw = random.Random(0)
    truth = export(300)
    rows = []
    for row, whole in zip(with_blanks(truth), truth, strict=True):
        kind = list(KINDS).index(whole[2])
        rows.append(row + [make(kind, draw) if draw.random() < 0.8 else "" for make in DECOYS.values()])
    return write_csv(tmp_path / "export.csv", [HEADER + [f"c{number}" for number in range(len(DECOYS))], *rows])


def test_columns_are_chosen_by_their_cells(shop):
    columns = novelpair.propose_columns(shop)
    assert (columns.text, columns.photos) == (["title"], None)
    assert [field.name for field in columns.fields] == ["type", "colour", "category", "sleeve"]
    assert list(columns.passed_over.values()) == ["ids or numbers", *DECOYS]


def test_one_command_fills_and_says_what_it_did(cli, shop, tmp_path):
    out = tmp_path / "filled.csv"
    result = cli("fill", shop, "--out", out, "--save-model", tmp_path / "model", "--json")
    rows = records(out)
    truth = export(300)
    colours = [(row, whole[3]) for row, whole in zip(rows, truth, strict=True) if row["colour_status"] == "filled"]
    line = next(line for line in result["summary"] if line["name"] == "colour")
    assert line["blanks"] == sum(not row["colour"] for row in records(shop)) == line["filled"] + line["left"]
    assert line["expected_right"] == round(sum(float(row["colour_confidence"]) for row, _ in colours))
    assert len(colours) > 60 and all(row["colour"] == colour for row, colour in colours)
    assert [line["name"] for line in result["summary"]] == ["type", "colour", "sleeve"]
    assert "category_status" not in rows[0]
    assert cli("check", shop, "--json")["columns"] == result["columns"]
    cli("fill", tmp_path / "model", shop, "--out", tmp_path / "again.csv")
    assert [row["colour"] for row in records(tmp_path / "again.csv")] == [row["colour"] for row in rows]


def test_the_order_of_fields_changes_nothing(tmp_path):
    """Nor need a header say which is the type: only some types have a sleeve."""
    table = write_csv(tmp_path / "shop.csv", [["sku", "title", "b", "a", "c", "d"], *with_blanks(export(200))])
    schemas = {novelpair.read_dataset(table, field=order).schema for order in itertools.permutations("abd")}
    assert [(schema.object, schema.attribute) for schema in schemas] == [("b", "a")]


def test_a_named_field_overrides_the_choice(shop, tmp_path):
    result = novelpair.fill(shop, tmp_path / "filled.csv", field=["c4", "Colour"])
    assert [line.name for line in sorted(result.summary, key=lambda line: line.name)] == ["c4", "colour"]
    assert result.columns.passed_over["type"] == "not named"


def test_text_lists_and_sizes_are_found_under_any_header(tmp_path):
    draw = random.Random(0)
    rows = [["Artikel", "Set", "Merkmale", "Größe"]]
    for number in range(150):
        features, size = draw.sample(["zip", "hood", "belt", "lining", "pocket", "cuff"], 2), draw.randrange(36, 44)
        rows.append([f"Coat x{number}x with {' and '.join(features)} {size}", "2-piece", "|".join(features), size])
    table = write_csv(tmp_path / "shop.csv", rows)
    columns = novelpair.propose_columns(table)
    assert (columns.text, columns.value_separator) == (["Artikel"], "|")
    assert [(field.name, field.multi_valued) for field in columns.fields] == [("Merkmale", True), ("Größe", False)]
    assert len(novelpair.check(table).fields) == 2


def test_the_trial_is_what_leaving_each_row_out_gives():
    rows = export(40, silent=0.5)
    vectors = word_vectors([row[1] for row in rows])
    features = np.column_stack([vectors.toarray(), np.ones(len(rows))])
    values, codes = np.unique([row[3] for row in rows], return_inverse=True)
    right = []
    for held in range(len(rows)):
        known, truth = np.delete(features, held, 0), np.delete(np.eye(len(values))[codes], held, 0)
        weights = np.linalg.solve(known.T @ known + learnability._PENALTY * np.eye(known.shape[1]), known.T @ truth)
        right.append((features[held] @ weights).argmax() == codes[held])
    trial = learnability.try_column(vectors, [""] * len(rows), [[row[3]] for row in rows])
    assert trial.accuracy == pytest.approx(100 * np.mean(right))


def test_photos_are_never_dropped_in_silence(tmp_path, notes, monkeypatch):
    assert novelpair.propose_columns(DEMO / "shop.csv").photos == "image"
    rows = [[*row, f"https://shop.example/{row[0]}.jpg"] for row in with_blanks(export(100))]
    novelpair.fill(write_csv(tmp_path / "shop.csv", [[*HEADER, "Bild"], *rows]), tmp_path / "out.csv", field="colour")
    assert '"Bild" has photos that are not here (--download' in notes.text
    monkeypatch.setattr(input_columns, "_can_read_photos", lambda: False)
    assert "novelpair[photos]" in novelpair.propose_columns(DEMO / "shop.csv").passed_over["image"]


def test_a_column_that_the_photos_do_not_predict_is_dropped(tmp_path, photos, tiny):
    data = novelpair.read_dataset(photos)
    colours = [colour for colour, _ in data.vocabulary.decode(data.labels)]
    rows = [[path, colours[row] * bool(row % 5), ["Post", "Van", ""][row % 3]] for row, path in enumerate(data.paths)]
    table = write_csv(tmp_path / "shop.csv", [["Bild", "Farbe", "Versand"], *rows])
    result = novelpair.fill(table, tmp_path / "out.csv", backbone=tiny)
    assert [field.name for field in result.model.fields] == ["Farbe"]
    assert result.columns.passed_over == {"Versand": "predicted no better than by its commonest value"}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([HEADER], "has no rows"),
        ([["a", "b"], [1, 2]], "no titles and no photos"),
        ([HEADER, *export(5)], "No column can be learnt.*--field"),
    ],
)
def test_a_table_with_nothing_to_learn_is_refused(tmp_path, rows, message):
    with pytest.raises(novelpair.NovelpairError, match=message):
        novelpair.fill(write_csv(tmp_path / "shop.csv", rows), tmp_path / "out.csv")
    assert not (tmp_path / "out.csv").exists()


def test_a_table_of_titles_hears_nothing_of_photos_or_of_the_rows_to_fill(tmp_path, capsys, monkeypatch):
    from novelpair.cli.main import run

    monkeypatch.chdir(tmp_path)
    rows = [[*row[:4], f"Maker{number // 2}"] for number, row in enumerate(with_blanks(export(200)))]
    write_csv("shop.csv", [[*HEADER[:4], "brand"], *rows, ["x", "red shirt"]])
    write_csv(
        "new.csv",
        [HEADER[:4], ["y", "green kilt", "Kilts", "Green"], ["z", "", "Belts"], *(row[:4] for row in rows[:2])],
    )
    assert not run(["train", "shop.csv", "--field", "brand", "--field", "type", "--out", "brands", "--strict"])
    assert not capsys.readouterr().err
    for command in [
        "check shop.csv --field type --field colour",
        "train shop.csv --field type --field colour --out model",
        "evaluate model shop.csv",
        "evaluate model new.csv",
        "fill model new.csv --out filled.csv",
    ]:
        assert not run(command.split())
    write_csv("lost.csv", [["sku", "type"], ["x", ""]])
    assert run(["fill", "model", "lost.csv", "--out", "filled.csv"]) == 1
    printed = "".join(capsys.readouterr())
    assert 'has no column "title"' in printed and not ABOUT_PHOTOS.search(printed), printed


def test_dozens_of_fields_do_not_bury_the_result(notes):
    problems = [Problem("merged_spellings", f"In column {number}.") for number in range(30)]
    Warnings("shop.csv").show(*problems)
    assert len(notes.records) == 4 and "check lists them all" in notes.text


def test_cron_is_told_of_an_export_that_went_wrong(cli, tmp_path, notes):
    rows = [[*row[:4], f"A {row[3]} one"] for row in export(100)]
    table = write_csv(tmp_path / "shop.csv", [[*HEADER[:4], "description"], *rows])
    folder = tmp_path / "model"
    cli("train", table, "--field", "colour", "--out", folder)
    model = novelpair.load(folder)
    faults = {"has no rows": [[*HEADER[:4], "description"]], "no column description": [HEADER[:4], ["1", "red belt"]]}
    for message, lines in faults.items():
        arrivals = write_csv(tmp_path / "in.csv", lines)
        with pytest.raises(novelpair.NovelpairError, match=message):
            model.fill(arrivals, tmp_path / "strict.csv", strict=True)
        with pytest.raises(novelpair.NovelpairError, match=message):
            model.predict(arrivals, strict=True)
        model.fill(arrivals, tmp_path / "out.csv")
        assert message in notes.text and not (tmp_path / "strict.csv").exists()

    few = write_csv(tmp_path / "few.csv", [[*HEADER[:4], "description"], *rows[:49]])
    assert "--force" in cli("train", few, "--from", folder, "--out", folder, status=1)
    assert novelpair.load(folder).summary.images == 100
    cli("train", few, "--from", folder, "--out", folder, "--force")
    assert novelpair.load(folder).summary.images == 49


@pytest.mark.parametrize("library", [pandas, polars])
def test_the_filler_in_a_pipeline(library):
    truth = export(200)
    cells = zip(*([cell or None for cell in row[:4]] for row in with_blanks(truth)), strict=True)
    frame = library.DataFrame(dict(zip(HEADER, map(list, cells), strict=False)))
    pipeline = clone(make_pipeline(novelpair.Filler(min_precision=0)))
    with pytest.raises(NotFittedError):
        pipeline[0].transform(frame)
    filled = pickle.loads(pickle.dumps(pipeline.fit(frame))).transform(frame)
    assert type(filled) is type(frame) and list(filled.columns) == list(pipeline.get_feature_names_out()) == HEADER[:4]
    assert list(filled["colour"]) == [row[3] for row in truth]

    filler = pipeline[0]
    titles = library.Series(["Acme green belt", None, "Elan red watch"])
    probabilities = filler.predict_proba(titles, "colour")
    assert list(filler.classes_["colour"][probabilities.argmax(axis=1)][[0, 2]]) == ["Green", "Red"]
    assert probabilities.sum(axis=1) == pytest.approx(1) and probabilities[1] == pytest.approx(0.2)
    assert list(filler.transform(titles)["type"])[::2] == ["Belts", "Watches"]
    assert [each.fields["colour"].value for each in filler.model_.predict(titles)] == ["Green", "Red"]
    mislabelled = library.DataFrame({"title": ["Acme green belt"], "colour": ["Red"]})
    assert filler.predict_proba(mislabelled, "colour") == pytest.approx(probabilities[:1])
