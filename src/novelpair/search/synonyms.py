"""Other words for labels: a few that most shops need, and the user's own."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence

from novelpair.data.headers import named, read_table
from novelpair.errors import NovelpairError
from novelpair.io.files import PathLike, existing_path
from novelpair.labels.schema import split_values

Synonyms = PathLike | Mapping[str, str | Sequence[str]]

# A word that names no label means the others on its line.
_SAME = (
    "grey, gray",
    "multi, multicolour, multicolor, multicoloured, multicolored",
    "purple, violet",
    "gold, golden",
    "striped, stripe, stripy",
    "checked, check, checkered, chequered, plaid",
    "printed, print",
    "solid, plain",
    "men, man, male, gent, gentlemen",
    "women, woman, female, lady",
    "tshirt, tee",
    "sneaker, trainer, sports shoe, running shoe, athletic shoe",
    "sweater, jumper, pullover",
    "trousers, slacks",
    "handbag, purse",
    "backpack, rucksack",
    "sunglasses, shades",
    "perfume, fragrance, cologne",
    "jewellery, jewelry",
    "saree, sari",
    "pyjamas, pajamas",
)
_BROADER = {
    "bag": "handbag, backpack, rucksack, clutch, tote",
    "footwear": "shoe, boot, sandal, heel, flat, flip flop, slipper, sneaker",
    "jewellery": "ring, earring, necklace, pendant, bracelet, bangle",
    "jewelry": "ring, earring, necklace, pendant, bracelet, bangle",
    "kid": "boy, girl",
    "children": "kid, boy, girl",
    "pants": "trousers",
    "underwear": "briefs, boxers, trunk, bra, innerwear",
}


def usual_synonyms() -> dict[str, list[str]]:
    meanings: dict[str, list[str]] = defaultdict(list)
    for line in _SAME:
        words = line.split(", ")
        for word in words:
            meanings[word] += words
    for word, narrower in _BROADER.items():
        meanings[word] += narrower.split(", ")
    return meanings


def read_synonyms(source: Synonyms | None) -> dict[str, list[str]]:
    """Each word's meanings, from a dict or from a table with the columns `word` and `meaning`."""
    if not isinstance(source, str | os.PathLike):
        return {word: [given] if isinstance(given, str) else list(given) for word, given in (source or {}).items()}
    path = existing_path(source)
    if path.is_dir():
        raise NovelpairError(f'{path} is a folder. Give a table with the columns "word" and "meaning".')
    table = read_table(path, {"word": named("word"), "meaning": named("meaning")})
    if table.overlong:
        raise NovelpairError(f"{path}, row {table.overlong[0]}: more cells than the header. Give each meaning a row.")
    meanings: dict[str, list[str]] = defaultdict(list)
    for number, cells in table.rows:
        word = str(cells[table.roles["word"]])
        given = split_values(str(cells[table.roles["meaning"]]), ";")
        if not word or not given:
            raise NovelpairError(f"{path}, row {number}: give both a word and its meaning.")
        meanings[word] += given
    return meanings
