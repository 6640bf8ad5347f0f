"""Ordinary tables on which a model could be sure and wrong: new values, sparse fields, trees, and misleading words."""

import contextlib
import random

import polars
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import novelpair
from novelpair.filling.learning import pipeline

MAKERS = ["Alder", "Brevik", "Corvane", "Dunmere", "Elsby", "Farrow", "Galen", "Hollin"]
LINES = ["Classic", "Urban", "Trail", "Studio", "Essential", "Heritage", "Everyday", "Metro", "Coast", "Summit"]
TYPES = ["Backpack", "Kettle", "Lamp", "Shirt", "Watch", "Mug"]
COLOURS = ["Black", "White", "Red", "Green", "Blue"]


@pytest.fixture
def pick():
    return random.Random(0).choice


def invented(pick):
    return "".join(pick("bdfgklmnprstvz") + pick("aeiou") for _ in range(3)).title()


def train(rows, **options):
    """Every key but the title and the description is a field."""
    first, *others = (name for name in rows[0] if name not in ("title", "description"))
    return novelpair.train(polars.DataFrame(rows), object_column=first, attribute_column=others or None, **options)


def fill(model, *rows, **options):
    """A row may be just its title."""
    rows = [{"title": row} if isinstance(row, str) else row for row in rows]
    blank = dict.fromkeys([*model.schema.text, *(field.name for field in model.fields)], "")
    return model.fill(polars.DataFrame([blank | row for row in rows]), **options).fill_null("").to_dicts()


def cells(rows, name):
    return [row[name] for row in rows]


def shop(pick, count=360):
    rows = [{"type": pick(TYPES), "colour": pick(COLOURS)} for _ in range(count)]
    return [{"title": f"{pick(MAKERS)} {pick(LINES)} {row['colour']} {row['type']}", **row} for row in rows]


# New values


def test_new_brands_and_capacities_are_copied_and_spelt_as_their_columns(pick, tmp_path):
    brands = [invented(pick) for _ in range(200)]
    rows = [{"brand": pick(brands), "size": pick(["250", "330", "500"])} for _ in range(400)]
    rows = [
        {
            "title": f"{row['brand']} {pick(LINES)} Bottle {row['size']}ml",
            "brand": row["brand"].upper(),
            "size": f"{row['size']} ml",
        }
        for row in rows
    ]
    model = train(rows)
    (row,) = fill(model, "Quorvex Metro Bottle 750ml")
    assert (row["brand"], row["size"]) == ("QUORVEX", "750 ml")
    frame = polars.DataFrame({"title": ["Quorvex Metro Bottle 750ml", "=cmd Metro Bottle 500ml"], "brand": ["", ""]})
    assert model.predict(frame)[0].fields["brand"].is_new
    assert model.fill(frame, tmp_path / "out.csv", min_precision=0).new_values["size"] == ["750 ml"]
    assert ",=" not in (tmp_path / "out.csv").read_text()

    for closed in fill(model, row["title"], closed="size"), fill(train(rows, closed="size"), row["title"]):
        assert closed[0]["size_suggestion"] != "750 ml" and not closed[0]["size"] and closed[0]["brand"] == "QUORVEX"
    (listed,) = fill(train(rows, values={"size": ["250 ml", "330 ml", "500 ml"]}), row["title"])
    assert listed["size_suggestion"] != "750 ml" and not listed["size"]


def test_a_number_is_converted_to_the_columns_unit(pick):
    kilos = [pick([0.5, 1, 1.5, 2, 5, 10]) for _ in range(200)]
    model = train([{"title": f"{invented(pick)} Flour {own} kg", "weight": f"{own * 1000:.0f} g"} for own in kilos])
    assert cells(fill(model, "Alder Flour 2 kg", "Alder Flour 2.5 kg"), "weight_suggestion") == ["2000 g", "2500 g"]


def test_a_size_is_never_a_part_of_itself(pick):
    sizes = ["5", "6", "7", "7.5", "8", "9", "10"]
    model = train([{"title": f"{pick(MAKERS)} {pick(LINES)} Boot Size {size}", "size": size} for size in sizes * 40])
    rows = fill(model, *(f"Alder Metro Boot Size {size}" for size in ("12.5", "9 1/2", "7½", "10 4E US")))
    assert cells(rows[:3], "size_suggestion") == ["12.5", "9.5", "7.5"] and rows[3]["size"] != "10"


def test_a_name_that_goes_on_is_not_that_name(pick):
    names = ["Nova 12", "Nova 13", "Nova 13 Pro", "Nova 14 Pro", "Orbit S8"]
    model = train([{"title": f"{pick(MAKERS)} {pick(LINES)} Case for {name}", "fits": name} for name in names * 60])
    longer = ["Orbit S8+", "Nova 12 Pro", "Nova 14 Pro Max", "Nova 13 Mini"]
    rows = fill(model, *(f"Alder Metro Case for {name}" for name in [*longer, *names]))
    assert all(cell in ("", name) for cell, name in zip(cells(rows, "fits"), longer, strict=False))
    assert cells(rows[4:], "fits") == names


def test_a_denied_word_does_not_decide_even_where_it_is_no_name(pick):
    codes = {"Leather": "LTH", "Wool": "WOL", "Cotton": "CTN"}
    model = train(
        [{"title": f"{pick(MAKERS)} {pick(LINES)} {word} Belt", "material": codes[word]} for word in [*codes] * 80]
    )
    rows = fill(model, "Alder Metro Leather Belt", "Alder Metro Faux Leather Belt", "Alder Metro Wool-Free Belt")
    assert cells(rows, "material") == ["LTH", "", ""]


def test_a_name_in_an_aside_or_a_list_is_left_for_review(pick):
    rows = [
        {"title": f"{pick(MAKERS)} {pick(LINES)} Tee", "description": f"Soft. Made in {own} cotton.", "colour": own}
        for own in COLOURS * 60
    ]
    asides = ["Made in red cotton.", "Black Friday offer.", "Comes in white or green.", "Ships in a white box."]
    filled = fill(train(rows), *({"title": "Alder Metro Tee", "description": f"Soft. {own}"} for own in asides))
    assert cells(filled, "colour") == ["Red", "", "", ""]


# Honest held-out rows


def test_variants_do_not_vouch_for_each_other_in_the_forecast(pick):
    products = [(f"{invented(pick)} {invented(pick)} Dress", pick(["Spring", "Summer", "Autumn"])) for _ in range(80)]
    rows = [
        {"title": f"{name} - {colour} / {size}", "season": season}
        for name, season in products
        for colour in ("Red", "Navy Blue")
        for size in ("S", "M", "XL")
    ]
    assert train(rows).summary.expected.fields["season"].accuracy < 50


def test_a_fold_does_not_know_the_names_of_its_held_out_values(pick):
    rows = [{"title": f"{name} Kettle", "brand": name} for name in (invented(pick) for _ in range(150))]
    assert train(rows, closed="brand").summary.expected.fields["brand"].accuracy < 5


# Ordinary tables


def test_a_brand_that_sold_one_type_may_sell_another(pick):
    type_of = dict(zip(MAKERS, TYPES * 2, strict=False))
    rows = [
        {"title": f"{maker} {pick(COLOURS)} {type_of[maker]}", "type": type_of[maker], "brand": maker, "colour": ""}
        for maker in MAKERS * 40
    ]
    model = train([row | {"colour": row["title"].split()[1]} for row in rows])
    rows = fill(model, "Alder Black Shirt", {"title": "Brevik Red Backpack", "brand": "Brevik"})
    assert cells(rows, "type_suggestion") == ["Shirt", "Backpack"] and rows[0]["brand"] in ("", "Alder")


def test_a_flag_is_not_written_into_every_blank(pick):
    rows = [
        row | {"sale": "Y" if number == 5 else "yes" * (number % 10 == 0)} for number, row in enumerate(shop(pick, 600))
    ]
    assert not any(cells(fill(train(rows), *cells(rows[:100], "title")), "sale"))


def test_a_short_list_does_not_make_its_values_sure(pick):
    rows = shop(pick)
    listed = fill(train(rows, values={"colour": ["Red", "Blue"]}), "Alder Metro Green Mug", "Alder Metro Red Mug")
    assert cells(listed, "colour") == ["", "Red"] and listed[0]["colour_suggestion"] in ("Red", "Blue")
    allowed = [{"type": "Mug", "colour": "Red"}, {"type": "Lamp", "colour": "Blue"}]
    (row,) = fill(train(rows), "Alder Metro Green Kettle", allowed=allowed)
    assert (row["type"], row["colour"]) == ("", "")


def test_a_value_that_was_never_labelled_is_not_taken_for_another(pick):
    rows = [
        {"title": f"{pick(MAKERS)} {own} {pick(COLOURS)} {pick(TYPES)}", "gender": own}
        for own in ["Men", "Men", "Women"] * 120
    ]
    assert set(cells(fill(train(rows), *(f"{maker} Boys Red Shirt" for maker in MAKERS)), "gender")) <= {"", "Boys"}


@pytest.mark.parametrize("spelt", [{"Men": "Men", "Women": "Women"}, {"Men": "M", "Women": "F"}])
def test_a_given_type_does_not_overrule_the_title(pick, spelt):
    gender_of = {"Dress": "Women", "Skirt": "Women", "Tie": "Men", "Boxers": "Men"}
    rows = [
        {
            "title": f"{pick(MAKERS)} {gender}'s {pick(LINES)} {own}",
            "type": own,
            "gender": spelt[gender],
            "colour": pick(COLOURS),
        }
        for own, gender in [*gender_of.items()] * 80
    ]
    (row,) = fill(train(rows), {"title": "Alder Men's Metro Skirt", "type": "Skirt"})
    assert row["gender"] != spelt["Women"]


# Trees

TREE = {"Boots": "Shoes", "Loafers": "Shoes", "Mugs": "Kitchen", "Kettles": "Kitchen"}
WORDS = {"Shoes": "footwear", "Kitchen": "cookware"}


def tree_titles(pick):
    """Half of the titles say only what the parent is."""
    return [(f"{invented(pick)} {WORDS[TREE[leaf]]} {pick([leaf, ''])}".strip(), leaf) for leaf in [*TREE] * 80]


def test_nested_columns_form_a_path_and_a_sure_parent_is_filled(pick):
    model = train([{"title": title, "type": leaf, "department": TREE[leaf]} for title, leaf in tree_titles(pick)])
    vague, *mixed = fill(model, "Alder footwear", "Alder footwear Mugs", "cookware Boots", "Alder")
    assert (vague["type"], vague["department"]) == ("", "Shoes")
    assert all(TREE[row["type_suggestion"]] == row["department_suggestion"] for row in [vague, *mixed])


def test_in_a_column_of_paths_a_sure_ancestor_is_written_if_it_is_a_value(pick):
    rows = [{"title": title, "category": f"{TREE[leaf]} > {leaf}"} for title, leaf in tree_titles(pick)]
    model = train([*rows, {"title": "Elsby footwear", "category": "Shoes"}])
    filled = fill(model, "Alder footwear", "Alder cookware", "Alder footwear Boots")
    assert cells(filled, "category") == ["Shoes", "", "Shoes > Boots"]


def test_every_step_of_a_path_counts(pick):
    paths = [("Men", "Shirt"), ("Women", "Shirt"), ("Men", "Shoe"), ("Women", "Shoe"), ("Women", "Skirt")]
    rows = [
        {"title": f"{pick(MAKERS)} {who}'s {pick(LINES)} {what}", "category": f"{who} > {what}s"}
        for who, what in paths * 60
    ]
    titles = "Alder Men's Metro Shoe", "Alder Metro Shirt", "Alder Men's Skirt Hanger", "Alder Men's Metro Skirt"
    assert cells(fill(train(rows), *titles), "category") == ["Men > Shoes", "", "", ""]


# Which fields apply


def test_a_silent_title_in_a_thinly_labelled_column_is_left_for_review(pick):
    rows = []
    for number in range(1500):
        kind, colour = pick(TYPES), pick(COLOURS)
        title = f"{pick(MAKERS)} {colour if number % 10 else pick(LINES)} {kind}"
        rows.append({"title": title, "type": kind, "colour": colour * (number % 23 == 1)})
    assert cells(fill(train(rows), "Alder Metro Mug", "Alder Red Mug"), "colour_status") == ["review", "filled"]


def test_a_field_applies_by_the_text_where_there_is_no_category(pick):
    rows = [
        {
            "title": f"{maker} {colour} {noun}",
            "brand": maker,
            "ink": colour * (noun == "Toner"),
            "body": colour * (noun != "Toner"),
        }
        for maker, colour, noun in (
            (pick(MAKERS), pick(COLOURS), pick(["Toner", "Mouse", "Cable"])) for _ in range(400)
        )
    ]
    mouse, toner = fill(train(rows), "Alder Black Mouse", "Alder Black Toner")
    assert (mouse["ink_status"], mouse["ink_suggestion"], toner["ink"]) == ("not_applicable", "Black", "Black")


@pytest.mark.parametrize("blanks", ["at random", "a whole type", "all but the top"])
def test_blanks_that_are_merely_unlabelled_are_filled(pick, blanks):
    truth = sorted(shop(pick, 900), key=lambda row: row["type"])
    is_blank = {
        "at random": lambda number, row: pick(range(100)) < 93,
        "a whole type": lambda number, row: row["type"] == "Watch",
        "all but the top": lambda number, row: number >= 300,
    }[blanks]
    rows = [row | {"colour": ""} if is_blank(number, row) else row for number, row in enumerate(truth)]
    filled = fill(train(rows), *rows)
    written = [
        new["colour"] == own["colour"] for new, old, own in zip(filled, rows, truth, strict=True) if not old["colour"]
    ]
    assert sum(written) > 0.9 * len(written)


def test_two_processes_train_the_same_model_as_one(pick, monkeypatch):
    rows = shop(pick, 120)
    alone = fill(train(rows), *cells(rows[:20], "title"))
    monkeypatch.setattr(pipeline, "cores", lambda: 2)
    monkeypatch.setattr(pipeline, "_LEAST_WORK_TO_SHARE", 0)
    assert fill(train(rows), *cells(rows[:20], "title")) == alone


ODD_WORDS = st.sampled_from(
    ["", "red", "RED", "%", "1.5", "-3", "2 kg", "no", "free", "a > b", "a", "赤", "x\ny", "(", "=1", "½"]
)


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.lists(ODD_WORDS, max_size=4).map(" ".join), ODD_WORDS, ODD_WORDS), min_size=1, max_size=12),
    st.integers(1, 8),
    st.booleans(),
)
def test_any_table_of_text_is_filled_or_refused_and_its_given_cells_stay(lines, copies, is_set):
    rows = [
        {"title": f"{title} {first} {number % 5 or ''}", "first": first, "second": second}
        for number, (title, first, second) in enumerate(lines * copies)
    ]
    with contextlib.suppress(novelpair.NovelpairError):
        model = train(rows, multi_valued=["second"] * is_set)
        for row, filled in zip(rows, fill(model, *rows, min_precision=0), strict=True):
            assert all(filled[name] == cell for name, cell in row.items() if cell)
        for prediction in model.predict(polars.DataFrame({"title": cells(rows, "title")})):
            assert all(0 <= guess.confidence <= 1 for guess in prediction.fields.values())
