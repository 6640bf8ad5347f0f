"""Exports as the platforms write them: option pairs, rows that are no products, and the headers of titles."""

import shutil

import openpyxl
import pytest
from samples import DEMO, problem, records, write_csv
from titled import export

import novelpair
from novelpair.data.readers.options import Reading
from novelpair.data.readers.rows import read_rows
from novelpair.labels.schema import placeholders_among

PRODUCTS = [row[:4] for row in export(120)]
METAFIELD = "Color (product.metafields.shopify.color-pattern)"
WOO = ["ID", "Type", "Name", "Attribute 1 name", "Attribute 1 value(s)", "Attribute 1 visible", "Attribute 1 global"]
WOO += ["Attribute 2 name", "Attribute 2 value(s)"]


def read(tmp_path, rows, **options):
    return read_rows(write_csv(tmp_path / "shop.csv", rows), Reading(**options))


def open_rows(rows, field):
    """The titles of the rows in which fill may write the field."""
    return [row.text for row in rows.rows if field not in row.labels and field not in row.meant_blanks]


@pytest.mark.parametrize(
    ("headers", "colour", "size"),
    [
        (["Attribut 1 Name", "Attribut 1 Wert(e)"], "Farbe", "Größe"),
        (["Nom de l’attribut 1", "Valeur(s) de l’attribut 1"], "Couleur", "Taille"),
        (["Имя атрибута 1", "Значение(-я) аттрибута(-ов) 1"], "Оттенок", "Рост"),
        (["属性 1 の名前", "属性 1 の値"], "カラー", "寸法"),
        (["Nitelik 1 ismi", "Nitelik 1 değer(ler)i"], "Renk", "Beden"),
        (["Option Name 2", "Option Value 2"], "Shade", "Fit"),
        (["productOptionName1", "productOptionType1", "productOptionDescription1"], "Shade", "Fit"),
        (["VARIATION 1 NAME", "VARIATION 1 VALUES"], "Shade", "Fit"),
        (["spec_key", "spec_value"], "Shade", "Fit"),
        (["Merkmal", "Ausprägung"], "Farbe", "Größe"),
    ],
)
def test_an_option_pair_is_found_by_its_shape(tmp_path, headers, colour, size):
    def row(title, name, value):
        return [title, name, *["DROP_DOWN"] * (len(headers) - 2), value]

    header, field = ["Title", *headers], headers[-1]
    body = [row("a", colour, value) for value in ("Red", "Blue", "Green")]
    body += [row("b", size, "XL"), row("open", colour, ""), row("sized", size, ""), row("plain", "", "")]
    rows = read(tmp_path, [header, *body], attribute_column=field)
    assert [row.labels[field] for row in rows.rows if row.labels] == ["Red", "Blue", "Green"]
    assert open_rows(rows, field) == ["open"]

    arrivals = read(tmp_path, [header, row("sized", size, "")], schema=rows.schema, needs_labels=False)
    assert open_rows(arrivals, field) == []


@pytest.mark.parametrize(
    "headers",
    [
        ["Category", "Subcategory"],
        ["Category 1", "Category 2"],
        ["Product Group", "Product Type"],
        ["Brand 1", "Style 1"],
        ["Category 1 Group", "Category 1 Name"],
        ["Level 1 category", "Level 1 subcategory"],
    ],
)
def test_a_hierarchy_is_no_option_pair(tmp_path, headers):
    body = [["a", "Tops", "Tee"], ["b", "Tops", "Vest"], ["c", "Shoes", "Boot"], ["open", "Shoes", ""]]
    rows = read(tmp_path, [["Title", *headers], *body], attribute_column=headers[1])
    assert sum(len(row.labels) for row in rows.rows) == 3 and open_rows(rows, headers[1]) == ["open"]


def test_woocommerce_gets_the_name_and_flags_with_the_value(tmp_path):
    given = [[sku, "simple", title, "Colour", colour, "1", "1", "", ""] for sku, title, _, colour in PRODUCTS]
    lacking = [
        ["a", "simple", "Acme red belt", "", "", "", "", "", ""],
        ["b", "simple", "Acme red belt", "Size", "M", "1", "0", "", ""],
        ["c", "simple", "Acme red belt", "", "", "", "", "Color", "Red"],
        ["d", "variation", "Acme red belt", "", "", "", "", "", ""],
        ["e", "simple", "", "", "", "", "", "", ""],
    ]
    table = write_csv(tmp_path / "woo.csv", [WOO, *given, *lacking])
    model = novelpair.train(table, attribute_column=WOO[4])
    out, changes = tmp_path / "out.csv", tmp_path / "changes.csv"
    model.fill(table, out, no_notes=True, changes=changes, min_precision=0)
    first = ["a", "simple", "Acme red belt", "Colour", "Red", "1", "1", "", ""]
    assert [list(row.values()) for row in records(out)] == [*given, first, *lacking[1:]]
    assert {row["field"] for row in records(changes)} == set(WOO[3:7])

    model.fill(write_csv(tmp_path / "new.csv", [WOO, lacking[0]]), out, no_notes=True, min_precision=0)
    assert list(records(out)[0].values())[3:5] == ["Colour", "Red"]


def test_a_translated_woocommerce_export(tmp_path):
    header = ["ID", "Тип", "Имя", "Имя атрибута 1", "Значение(-я) аттрибута(-ов) 1", "Видимость атрибута 1"]
    body = [[1, "simple", "a", " Цвет", "Red", 1.0], [2, "variable", "b", " Цвет", "Blue", 1.0]]
    body += [
        [3, "simple, virtual", "open", "", "", ""],
        [4, "variation", "any", "Цвет", "", ""],
        ["Total", "", "", "", "", 2],
    ]
    rows = read(tmp_path, [header, *body], attribute_column=header[4])
    assert open_rows(rows, header[4]) == ["open"]
    assert rows.rows[2].written_with == {header[4]: {3: "Цвет", 5: "1.0"}}


def test_shopify_gets_no_option_and_no_metafield_without_a_category(tmp_path):
    header = ["Handle", "Title", "Product Category", "Option1 Name", "Option1 Value", METAFIELD]
    body = [
        ["a", "given", "Apparel", "Color", "Red", "red"],
        ["a", "", "", "", "Blue", ""],
        ["b", "open", "Apparel", "Title", "Default Title", ""],
        ["c", "unsorted", "", "Title", "Default Title", ""],
        ["d", "unsorted", "Uncategorized", "Title", "Default Title", ""],
    ]
    rows = read(tmp_path, [header, *body], attribute_column=[METAFIELD, "Option1 Value"], blank_word="Default Title")
    assert open_rows(rows, METAFIELD) == ["open"] and open_rows(rows, "Option1 Value") == []
    assert 'in 2 row(s) that have no "Product Category"' in problem(rows, "reading")


@pytest.mark.parametrize(
    ("columns", "product", "other"),
    [
        (["handleId", "fieldType"], ["p", "Product"], ["p", "Variant"]),
        (["handle", "fieldType"], ["p", "PRODUCT"], ["p", "MEDIA"]),
        (["Item Type", "Product Code/SKU"], ["Product", "p"], ["  SKU", "q"]),
        (["Product Page", "Variant ID [Non Editable]"], ["shop", "1"], ["", "2"]),
        (["product_type", "sku"], ["simple", "1"], ["configurable", "2"]),
        (["Type", "Parent"], ["variable-subscription", ""], ["subscription_variation", "id:1"]),
    ],
    ids=["Wix", "Wix's media", "BigCommerce", "Squarespace", "Magento cut down", "a WooCommerce plugin"],
)
def test_variant_rows_are_neither_open_nor_faults(tmp_path, columns, product, other):
    table = [[*columns, "Title", "kind"], [*product, "a", "Hats"], [*other, "", ""]]
    assert read(tmp_path, table, object_column="kind").rows[1].meant_blanks == {"kind"}
    assert not novelpair.read_dataset(tmp_path / "shop.csv", object_column="kind").problems


@pytest.mark.parametrize(
    ("header", "cell"),
    [("product_type", "Bundle"), ("product_type", "bundle"), ("Type", "Variation pack"), ("Item Type", "Video")],
)
def test_a_platforms_word_in_another_table_is_an_ordinary_row(tmp_path, header, cell):
    table = [["sku", header, "title", "colour"], [1, "Shirt", "a", "Red"], [2, cell, "open", ""]]
    assert open_rows(read(tmp_path, table, attribute_column="colour"), "colour") == ["open"]


@pytest.mark.parametrize("column", ["Color", "color[marketplace_id=A1]#1.value"])
def test_amazons_example_is_passed_over(tmp_path, column):
    table = [
        ["SKU", "Item Name", "Color"],
        ["contribution_sku#1.value", "item_name[language_tag=en_US]#1.value", "color[marketplace_id=A1]#1.value"],
        ["ABC123", "Adidas Blue Sneakers", "Cranberry"],
        ["s1", "Acme red belt", "Red"],
    ]
    data = novelpair.read_dataset(write_csv(tmp_path / "shop.csv", table), attribute_column=column)
    assert data.schema.fields[0].values == ("Red",) and not data.problems


@pytest.mark.parametrize(
    "texts",
    [
        ["Name *", "Description"],
        ["*Title", "*Description"],
        ["name-en_US", "name-de_DE", "description-en_US-ecommerce"],
        ["Title (EN)", "description_fr"],
        ["Product Name (required)"],
        ["Nom", "Beschreibung"],
    ],
)
def test_titles_are_found_under_marks_and_in_other_languages(tmp_path, texts):
    header = ["name_id", "Brand name", "kind", *texts]
    rows = read(tmp_path, [header, ["1", "Acme", "Hats", *"abc"[: len(texts)]]], object_column="kind")
    assert rows.schema.text == tuple(texts)
    again = read_rows(tmp_path / "shop.csv", Reading(schema=rows.schema, needs_labels=False))
    assert again.rows[0].text == rows.rows[0].text == "\n".join("abc"[: len(texts)])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["FALSE", "Red"], ["FALSE"]),
        (["False", "True", "n/a"], ["n/a"]),
        (["FALSE", "unknown"], ["unknown"]),
        (["Alle", "Alle / Hemden"], ["Alle"]),
        (["Default Category", "Default Category/Men"], ["Default Category"]),
        (["All", "Men", "Women"], []),
        (["Shoes", "Shoes / Boots"], []),
        (["Non classé", "Robes"], ["Non classé"]),
    ],
)
def test_some_words_are_placeholders_only_beside_others(values, expected):
    assert placeholders_among(values) == expected


def test_odoos_false_and_all_are_named_and_not_learnt(tmp_path, notes):
    book = openpyxl.Workbook()
    book.active.append(["name", "categ_id", "x_colour"])
    for number, (_, title, kind, colour) in enumerate(PRODUCTS):
        book.active.append([title, f"All / {kind}" if number % 5 else "All", colour if number % 4 else False])
    book.save(tmp_path / "odoo.xlsx")
    model = novelpair.train(tmp_path / "odoo.xlsx", object_column="categ_id", attribute_column="x_colour")
    assert {"all", "false"}.isdisjoint(value.lower() for field in model.schema.fields for value in field.values)
    assert notes.text.count("look like placeholders") == 2
    model.fill(tmp_path / "odoo.xlsx", tmp_path / "out.csv", blank_word=["FALSE", "All"], min_precision=0)
    first = records(tmp_path / "out.csv")[0]
    assert (first["categ_id"], first["x_colour"]) == (f"All / {PRODUCTS[0][2]}", PRODUCTS[0][3])


@pytest.mark.parametrize(
    ("name", "title", "is_photo"),
    [
        ("chino-image.jpg", "Chino", True),
        ("kimono_photo.jpg", "Kimono", True),
        ("no-picnic.jpg", "Poster", True),
        ("coming-soon.jpg", "Coming Soon shirt", True),
        ("shop_no_image2.jpg", "Chino", False),
        ("productNoImage.jpg", "Chino", False),
    ],
)
def test_a_placeholder_is_known_by_whole_words(tmp_path, name, title, is_photo):
    shutil.copy(DEMO / "images/red_cube_20.jpg", tmp_path / name)
    table = [["path", "title", "kind"], *([name, f"{title} {size}", "hat"] for size in range(6))]
    rows = read(tmp_path, table, object_column="kind")
    assert [bool(row.paths) for row in rows.rows] == [is_photo] * 6
