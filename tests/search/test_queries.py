import pytest

from novelpair import NovelpairError
from novelpair.labels.schema import Field, Schema
from novelpair.search.lexicon import Lexicon
from novelpair.search.queries import QueryParser
from novelpair.search.synonyms import read_synonyms

TYPES = "Boots.Ankle, Boots.Mid-Calf, Casual Shoes, Dresses, Handbags, Kajal and Eyeliner, Laptop Bag, Scarves, Shirts"
FIELDS = (
    Field("type", (*TYPES.split(", "), "Shoe Laces", "Sports Shoes", "Stoles", "Tshirts", "Watches")),
    Field("colour", ("Black", "Blue", "Grey", "Navy Blue", "Red")),
    Field("gender", ("Men", "Women")),
    Field("usage", ("Casual", "Sports")),
    Field("pattern", ("plain", "polka dot", "red")),
    Field("collar", ("high", "plain"), multi_valued=True),
)


def understood(*arguments, synonyms=None, **options):
    parser = QueryParser(Lexicon(FIELDS, read_synonyms(synonyms)), Schema(FIELDS, "colour", "type"))
    query = parser.parse(*arguments, **options)
    terms = ["|".join(wanted.field.values[place] for place in wanted.places) for wanted in query.wanted]
    excluded = [one.field.values[place] for one in query.excluded for place in one.places] + query.excluded_words
    return ", ".join(sorted(terms) + query.other_words + [f"-{name}" for name in sorted(excluded)])


@pytest.mark.parametrize(
    ("phrase", "meaning"),
    [
        ("navy shirts", "Navy Blue, Shirts"),
        ("blue shirt", "Blue, Shirts"),
        ("black watch", "Black, Watches"),
        ("red tshirt", "Red, Tshirts"),
        ("mens black watches", "Black, Men, Watches"),
        ("Women’s T-Shirts in gray", "Grey, Tshirts, Women"),
        ("dress for ladies", "Dresses, Women"),
        ("scarf, blue navy", "Navy Blue, Scarves"),
        ("shoes", "Casual Shoes|Sports Shoes"),
        ("shoe laces", "Shoe Laces"),
        ("casual black shoes", "Black, Casual Shoes"),
        ("casual shirts", "Casual, Shirts"),
        ("Kajal & eyeliner", "Kajal and Eyeliner"),
        ("boots", "Boots.Ankle|Boots.Mid-Calf"),
        ("ankle boots", "Boots.Ankle"),
        ("bags", "Handbags|Laptop Bag"),
        ("black and red eyeliner", "Black|Red, Kajal and Eyeliner"),
        ("Polka-dot navy blue shirt", "Navy Blue, Shirts, polka dot"),
        ("high and collar=plain", "high, plain"),
        ("high or collar=plain", "high|plain"),
        ("shirts not red", "Shirts, -Red"),
        ("shirts without red or black", "Shirts, -Black, -Red"),
        ("shirts not dark blue", "Shirts, -Blue, -Navy Blue"),
        ("navy shirts, not blue", "Navy Blue, Shirts, -Blue"),
        ("without polka dots and high collar", "-high, -polka dot"),
        ("not red, black", "-Black, -Red"),
        ("not red or black shirts", "Shirts, -Black, -Red"),
        ("not red but black", "Black, -Red"),
        ("neither red nor black", "-Black, -Red"),
        ("anything but red", "-Red"),
        ("any shirt but red", "Shirts, -Red"),
        ("polka-dot-free red shirts", "Red, Shirts, -polka dot"),
        ("shirts that don't have polka dots", "Shirts, -polka dot"),
        ("shirts -red", "Shirts, -Red"),
        ("I don't want red", "-Red"),
        ("non-red casual shirts", "Casual, Shirts, -Red"),
        ("shirts not in red or in grey, for men", "Men, Shirts, -Grey, -Red"),
        ("shirts not for men in red", "Red, Shirts, -Men"),
        ("shoes except sports shoes", "Casual Shoes, -Sports Shoes"),
        ("not shirts or dresses", "-Dresses, -Shirts"),
        ("red boots not new balance", "Boots.Ankle|Boots.Mid-Calf, Red, -new balance"),
        ("like this but red", "Red"),
        ("red one", "Red"),
        ("dark blue shirts", "Blue, Shirts"),
        ("vintage red dress", "Dresses, Red, vintage"),
    ],
)
def test_a_phrase_is_read_as_shoppers_type_it(phrase, meaning):
    assert understood(phrase) == meaning


def test_fields_may_be_named():
    assert understood(attribute="high", object_="shirt") == "Shirts, high"
    assert understood(attribute="pattern=red") == "red"
    assert understood("shoes", where={"Type": "sports", "colour": ["red", "navy"]}) == "Navy Blue|Red, Sports Shoes"
    assert understood(where={"collar": ["high", "plain"]}) == "high, plain"


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ({"phrase": "plain"}, '"pattern=plain" or "collar=plain"'),
        ({"phrase": "red navy blue"}, "one colour"),
        ({"phrase": "shirts not"}, "what to leave out"),
        ({"phrase": "shirts not dark"}, "what to leave out"),
        ({"phrase": "shirts not without red"}, "what to leave out"),
        ({"phrase": "no polka dots, red shirts"}, "not clear"),
        ({"phrase": "red shirts not red"}, "both asks"),
        ({"attribute": "hihg"}, 'mean "high"'),
        ({"where": {"color": "red"}}, 'mean "colour"'),
        ({"where": {"gender": "red"}}, 'Unknown gender "red"'),
        ({"where": {"gender": ""}}, 'Unknown gender ""'),
    ],
)
def test_a_query_that_is_not_understood_says_why(search, message):
    with pytest.raises(NovelpairError, match=message):
        understood(**search)


def test_the_users_synonyms_come_first(tmp_path):
    table = tmp_path / "synonyms.csv"
    table.write_text("Word,Meaning\nblue,Blue; Navy Blue\nkicks,shoes\nwrap,Stoles\nwrap,scarf\n")
    assert understood("blue shirts", synonyms=table) == "Blue|Navy Blue, Shirts"
    assert understood("wraps", synonyms=table) == "Scarves|Stoles"
    assert understood("kicks", where={"colour": "Blue"}, synonyms=table) == "Blue, Casual Shoes|Sports Shoes"
    with pytest.raises(NovelpairError, match='"frock" means "Dreses"'):
        understood("red", synonyms={"frock": "Dreses"})
    table.write_text("word,meaning\nfrock,\n")
    with pytest.raises(NovelpairError, match="row 2"):
        understood("red", synonyms=table)
