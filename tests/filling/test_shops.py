"""Which blanks of a shop's export are meant, which rows are alike, and the final table."""

import shutil

import pytest
from samples import records, write_csv
from titled import COLUMNS, HEADER, export

import novelpair
from novelpair.queue.session import open_queue

pytest_plugins = ["titled"]


def trained(tmp_path, header, row_of, kind, colour):
    """On 200 products, each as `row_of` writes it from its title, type and colour."""
    rows = [row_of(sku, *cells[:3]) for sku, *cells in export(200)]
    return novelpair.train(
        write_csv(tmp_path / "shop.csv", [header, *rows]), object_column=kind, attribute_column=colour
    )


@pytest.mark.parametrize("handle", ["Handle", "URL handle"])
def test_shopify(filled, tmp_path, handle):
    header = [handle, "Title", "Type", "Option1 Name", "Option1 Value", "Image Position"]
    model = trained(
        tmp_path, header, lambda sku, title, kind, colour: [sku, title, kind, "Color", colour, 1], "Type", header[4]
    )
    body = [
        ["a", "Acme red belt", "", "Color", "", 1],
        ["a", "", "", "", "Blue", 2],
        ["b", "Acme red belt", "", "Size", "", 1],
    ]
    rows = filled(body, model, header, no_notes=True)
    assert [(row["Type"], row["Option1 Value"]) for row in rows] == [("Belts", "Red"), ("", "Blue"), ("Belts", "")]


def test_rows_of_further_photos_stay_blank(model, photos, tmp_path):
    first, second = (photos.parent / f"images/00{number}.png" for number in (0, 1))
    rows = [
        ["Handle", "Vendor", "attribute", "object", "path"],
        ["a", "Acme", "", "", first],
        ["a", "", "", "", second],
    ]
    result = model.fill(write_csv(tmp_path / "in.csv", rows), tmp_path / "out.csv", min_precision=0)
    assert [row["attribute"] for row in records(tmp_path / "out.csv")] == ["red", ""] and result.left_alone == 1


@pytest.mark.parametrize(
    ("columns", "product", "other"),
    [
        (["Type", "Parent"], ["simple", ""], ["variation", "s1"]),
        (["parent_child", "parent_sku"], ["child", "s1"], ["parent", ""]),
        (["product_type", "store_view_code"], ["simple", ""], ["configurable", ""]),
        (["product_type", "store_view_code"], ["simple", ""], ["simple", "de"]),
        (["Typ", "Übergeordnetes Produkt"], ["simple", ""], ["variation, virtual", "s1"]),
        (["parentage_level[marketplace_id=A1]#1.value", "parent_sku#1.value"], ["Child", "s1"], ["Parent", ""]),
        (["_store", "_attribute_set"], ["", "Default"], ["french", ""]),
    ],
    ids=[
        "WooCommerce",
        "Amazon",
        "Magento's parents",
        "Magento's translations",
        "German",
        "Amazon's keys",
        "Magento 1",
    ],
)
def test_rows_that_are_no_products_stay(filled, tmp_path, columns, product, other):
    header = ["sku", "Name", "kind", "colour", *columns]
    model = trained(tmp_path, header, lambda *cells: [*cells, *product], "kind", "colour")
    rows = filled([["1", "Acme red belt", "", "", *product], ["2", "Acme red belt", "", "", *other]], model, header)
    assert [(row["colour"], row["colour_status"]) for row in rows] == [("Red", "filled"), ("", "not_applicable")]
    assert filled.result.left_alone == 1


def test_train_and_fill_take_the_same_of_several_header_rows(tmp_path):
    top = "TemplateType=x\t\t\t\nSKU\tTitle\tProduct Type\tColour\nitem_sku\titem_name\tfeed_product_type\tcolor_name\n"
    body = "".join("\t".join(row[:4]) + "\n" for row in export(200))
    (tmp_path / "in.txt").write_text(f'{top}{body}x\t15" red belt\tBelts\t\n')
    model = novelpair.train(tmp_path / "in.txt", object_column="feed_product_type", attribute_column="color_name")
    model.fill(tmp_path / "in.txt", tmp_path / "out.txt", no_notes=True)
    assert (tmp_path / "out.txt").read_text() == f'{top}{body}x\t15" red belt\tBelts\tRed\n'


def test_a_further_header_and_a_total_are_no_products(filled):
    rows = filled([["item_sku", "item_name"], ["1", "Acme red belt"], ["Total", "1"]], min_precision=0)
    assert [row["colour"] for row in rows] == ["", "Red", ""]


def test_does_not_apply_outlasts_a_second_fill(titled, tmp_path):
    table = write_csv(tmp_path / "in.csv", [HEADER, ["1", "Acme red belt"]])
    said = write_csv(
        tmp_path / "answers.csv", [["sku", "colour", "answered_fields"], [1, "(does not apply)", "colour"]]
    )
    titled.fill(table, tmp_path / "first.csv", answers=said)
    titled.fill(tmp_path / "first.csv", tmp_path / "second.csv")
    (row,) = records(tmp_path / "second.csv")
    assert (row["colour"], row["colour_status"]) == ("", "not_applicable")


def test_a_set_is_spaced_and_ordered_as_the_given_ones_are(tmp_path):
    rows = [["title", "tags"], *([title, f"{kind}, {colour}"] for _, title, kind, colour, *_ in export(200))]
    model = novelpair.train(write_csv(tmp_path / "shop.csv", rows), multi_valued="tags", value_separator=",")
    table = write_csv(tmp_path / "in.csv", [rows[0], ["a", "Shirts, Sale, Blue"], ["Acme blue shirt", ""]])
    model.fill(table, tmp_path / "out.csv", min_precision=0)
    assert records(tmp_path / "out.csv")[1]["tags"] == "Shirts, Blue"


def test_a_field_that_differs_within_groups_is_not_copied(filled):
    header = ["group", *HEADER[1:4]]
    known = [[group, f"Acme {colour} belt", "Belts", colour] for group in "abc" for colour in ("Red", "Blue")]
    *_, green, mute = filled(
        [*known, ["d", "Acme red belt", "Belts", "Red"], ["d", "Acme green"], ["d", "Acme"]],
        header=header,
        group="group",
    )
    assert (green["colour"], mute["colour"], mute["type"]) == ("Green", "", "Belts")


def test_a_shared_photo_is_no_evidence_for_what_its_rows_differ_in(model, photos, tmp_path):
    red = [photos.parent / f"images/00{number}.png" for number in range(4)]
    rows = [[path, colour, "bar"] for path in red[:3] for colour in ("red", "green")] + [
        [red[3], "red", "bar"],
        [red[3]],
    ]
    model.fill(
        write_csv(tmp_path / "in.csv", [["path", "attribute", "object"], *rows]), tmp_path / "out.csv", min_precision=0
    )
    last = records(tmp_path / "out.csv")[-1]
    assert (last["attribute"], last["object"]) == ("", "bar")


def test_a_picture_of_many_unrelated_rows_is_no_photo(model, photos, tmp_path, notes):
    shutil.copy(photos.parent / "images/000.png", tmp_path / "x.png")
    rows = [[photos.parent / row["path"], row["attribute"], row["object"]] for row in records(photos)[1:30]]
    rows += [["x.png", "", shape] for shape in ("bar", "ring", "disc")] * 3
    model.fill(
        write_csv(tmp_path / "in.csv", [["path", "attribute", "object"], *rows]), tmp_path / "out.csv", min_precision=0
    )
    assert {row["attribute_status"] for row in records(tmp_path / "out.csv")[29:]} == {"skipped"}
    assert notes.text.count("9 unrelated rows share") == 1


def test_a_gallery_column_and_two_spellings_are_reported(photos, tmp_path):
    first, second = (photos.parent / f"images/00{number}.png" for number in (0, 1))
    rows = [
        ["Image Src", "Variant Image", "attribute", "object"],
        [first, second, "Grey", "bar"],
        [second, first, "Gray", "bar"],
    ]
    data = novelpair.read_dataset(write_csv(tmp_path / "in.csv", rows), path_column="Image Src")
    messages = " ".join(problem.message for problem in novelpair.check(data).problems)
    assert '--path-column "Variant Image"' in messages and "Gray" in messages


def test_the_final_table_has_answers_over_guesses_and_lists_its_changes(cli, titled_folder, tmp_path):
    body = [
        ["1", "Acme red belt", "", "", "", ""],
        ["2", "Acme shirt", "Shirts", "Blue", "Apparel", ""],
        ["3", "Acme red belt", "", "", "", "draft"],
        ["4", "Acme belt", "Belts", "Blue", "Accessories", ""],
    ]
    table = write_csv(tmp_path / "in.csv", [HEADER, *body])
    said = [
        ["sku", "colour", "sleeve", "answered_fields"],
        ["1", "=Teal", "", "colour"],
        ["2", "(empty)", "(does not apply)", "colour | sleeve"],
        ["4", "Red", "", "colour"],
    ]
    options = (
        "--answers",
        write_csv(tmp_path / "answers.csv", said),
        "--skip-rows",
        "sleeve=draft",
        "--changes",
        tmp_path / "changes.csv",
    )
    cli("fill", titled_folder / "model", table, *options, "--no-notes", "--out", tmp_path / "out.csv")
    assert [list(row.values())[2:] for row in records(tmp_path / "out.csv")] == [
        ["Belts", "\t=Teal", "Accessories", ""],
        ["Shirts", "", "Apparel", ""],
        ["", "", "", "draft"],
        ["Belts", "Red", "Accessories", ""],
    ]
    changes = {(row["sku"], row["field"], row["before"], row["source"]) for row in records(tmp_path / "changes.csv")}
    assert changes == {
        ("1", "type", "", "model"),
        ("1", "category", "", "model"),
        ("1", "colour", "", "person"),
        ("2", "colour", "Blue", "person"),
        ("4", "colour", "Blue", "person"),
    }


def test_does_not_apply_teaches(filled, titled_folder, titled, tmp_path):
    belts = [row["sku"] for row in records(titled_folder / "shop.csv") if row["type"] == "Belts"]
    said = [["sku", "colour", "answered_fields"], *([sku, "(does not apply)", "colour"] for sku in belts)]
    model = novelpair.train([titled_folder / "shop.csv", write_csv(tmp_path / "answers.csv", said)], previous=titled)
    (row,) = filled([["1", "Acme red belt"]], model)
    assert (row["colour"], row["colour_status"]) == ("", "not_applicable")


def test_the_exit_status_is_fit_for_cron(cli, model_folder, photos, tmp_path):
    found = [[photos.parent / f"images/00{number}.png"] for number in range(3)]
    out = "--out", tmp_path / "elsewhere/out.csv"
    few_missing = write_csv(tmp_path / "few.csv", [["path"], *found, ["gone.png"]])
    cli("fill", model_folder, few_missing, *out)
    cli("fill", model_folder, out[1], "--out", tmp_path / "again.csv")
    assert "1 of 4 rows" in cli("fill", model_folder, few_missing, *out, "--strict", status=1)
    most_missing = write_csv(tmp_path / "most.csv", [["path"], found[0], ["a.png"], ["b.png"]])
    assert "2 of 3 rows" in cli("fill", model_folder, most_missing, *out, status=1)


def test_a_cell_that_the_shop_corrected_after_its_answer_stays(filled, titled, tmp_path, notes):
    filled([["1", "Acme belt"]])
    with open_queue(titled, tmp_path / "out.csv", tmp_path / "answers.csv") as queue:
        question = queue.ask("ann")
        queue.answer(question.photo, "colour", ["Teal"])
    suggested = question.choices[0].value
    for cell, final in ("", "Teal"), (suggested, suggested), ("Orange", "Orange"):
        assert filled([["1", "Acme belt", "Belts", cell]], answers=tmp_path / "answers.csv")[0]["colour"] == final
    assert notes.text.count("changed after they were answered") == 2


def test_no_notes_names_the_fields_that_have_no_column(filled, notes):
    filled([["Acme red belt", ""]], header=["title", "type"], no_notes=True)
    assert list(filled.result.fields) == ["type"] and "no column colour, category, sleeve" in notes.text
    with pytest.raises(novelpair.NovelpairError, match="--no-notes adds none"):
        filled([["Acme red belt"]], header=["title"], no_notes=True)


def test_a_later_table_may_have_no_label_yet(titled_folder, tmp_path):
    arrivals = write_csv(tmp_path / "new.csv", [HEADER, ["n1", "Acme teal belt"], ["n2", "Acme watch"]])
    said = write_csv(tmp_path / "answers.csv", [["sku", "colour", "answered_fields"], ["n1", "Teal", "colour"]])
    model = novelpair.train([titled_folder / "shop.csv", arrivals, said], **COLUMNS)
    assert "Teal" in model.schema.field("colour").values and model.summary.images == 601
