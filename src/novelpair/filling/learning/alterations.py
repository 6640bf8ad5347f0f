"""The ways in which a later row may differ from a held-out one. Each function alters a row, and says what is right.

In a tidy table every title names its value, in the same place. A ranker that saw only those would trust a silent title,
a name in an aside, or a brand against the title. A real table has such rows itself, and they outweigh these.
"""

import string
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from novelpair.text.mentions import PATH_STEP
from novelpair.text.tokens import NUMBER, WORD, token_of

_CIPHER = str.maketrans(string.ascii_letters, "qzxjvkwybfmhcgdlpnsrtieoau" + "QZXJVKWYBFMHCGDLPNSRTIEOAU")
_UNKNOWN_WORDS = " zqk", " Zqk", " Xvqyz", " qj", " 4Q"

NO_CELLS, OWN_CELLS, OTHER_CELLS = range(3)


@dataclass(frozen=True)
class Altered:
    text: str
    truth: Sequence[str]
    """The values that are right. There may be none."""
    has_photo: bool = True
    cells: int = NO_CELLS
    """Whether the other cells are given: the row's own, or another row's."""
    withheld: str = ""
    """A value that the model is to do without."""


@dataclass(frozen=True)
class Original:
    text: str
    truth: Sequence[str]
    words: list[str]
    """The text's tokens."""
    names: list[slice]
    """Where they name the row's value."""
    step: int
    """In a column of paths, the step that `names` are of."""
    rival: str
    """Another value of the field."""
    telling: list[str]
    """The title's words that stood only with this row's value."""
    rival_word: str
    """One that stood only with the rival."""
    spell: Callable[[str], str]
    """Spells a new value as the column would."""
    random: np.random.Generator

    @property
    def name(self) -> list[str]:
        return self.words[self.names[0]]

    def coin(self) -> bool:
        return bool(self.random.random() < 0.5)

    def unknown_word(self) -> str:
        return _UNKNOWN_WORDS[self.random.integers(len(_UNKNOWN_WORDS))]

    def rival_name(self) -> list[str]:
        return [" " * self.name[0].startswith(" ") + self.rival]

    def renamed(self, rename: Callable[[list[str]], list[str]]) -> list[str]:
        words = list(self.words)
        for name in reversed(self.names):
            words[name] = rename(words[name])
        return words

    def reading(self, words: list[str], truth: Sequence[str] | None = None) -> Altered:
        """With its photo and its cells at random. A row whose value has changed has no photo to show."""
        text = "\n".join(line.strip() for line in "".join(words).split("\n"))
        cells = OWN_CELLS if self.coin() else NO_CELLS
        return Altered(text, self.truth if truth is None else truth, truth is None and self.coin(), cells)


def with_cells(row: Original) -> Altered:
    return Altered(row.text, row.truth, cells=OWN_CELLS)


def with_cells_alone(row: Original) -> Altered:
    return Altered("", row.truth, has_photo=False, cells=OWN_CELLS)


def with_wrong_cells(row: Original) -> Altered:
    return Altered(row.text, row.truth, cells=OTHER_CELLS)


def without_photo(row: Original) -> Altered:
    return Altered(row.text, row.truth, has_photo=False, cells=OWN_CELLS if row.coin() else NO_CELLS)


def without_text(row: Original) -> Altered:
    return Altered("", row.truth, cells=OWN_CELLS if row.coin() else NO_CELLS)


def cut_short(row: Original) -> Altered:
    """Only a word or two of the text is left, so that the cells or the photo must speak."""
    words = row.renamed(lambda _: [])
    start = int(row.random.integers(max(len(words), 1)))
    short = row.reading([*words[start : start + 1 + row.coin()], row.unknown_word() * row.coin()])
    return replace(short, cells=OWN_CELLS) if row.coin() else short


def mixed(row: Original) -> Altered:
    """One of several telling words now speaks for another value, as "men" would in the title of a skirt."""
    replaced = row.telling[row.random.integers(len(row.telling))]
    words = [row.rival_word if word == replaced else word for word in row.words]
    return replace(row.reading(words, row.truth if row.coin() else [row.rival]), cells=OWN_CELLS)


def struck(row: Original) -> Altered:
    """The text no longer names its value."""
    return row.reading(row.renamed(lambda _: []))


def left_to_the_photo(row: Original) -> Altered:
    return replace(struck(row), has_photo=True)


def in_new_company(row: Original) -> Altered:
    """The word on one side of the name is gone, or is one that the model never met. The name still holds."""
    name, words = row.names[0], list(row.words)
    place = name.start - 1 if row.coin() else name.stop
    if 0 <= place < len(words) and words[place] != "\n":
        if row.coin():
            words[place] = row.unknown_word() + row.unknown_word() * (place < name.start and row.coin())
        elif place < name.start:
            del words[: name.start]
        else:
            del words[name.stop :]
    return row.reading(words)


def swapped(row: Original) -> Altered:
    """The text names another value, against all the other evidence."""
    return row.reading(row.renamed(lambda _: row.rival_name()), [row.rival])


def with_another_step(row: Original) -> Altered:
    """The text names a step of another path, as in "men's skirt". The path that results may not exist."""
    steps, rival_steps = PATH_STEP.split(row.truth[0]), PATH_STEP.split(row.rival)
    rival_step = rival_steps[min(row.step, len(rival_steps) - 1)]
    path = row.truth[0].replace(steps[row.step], rival_step, 1)
    return row.reading(row.renamed(lambda _: [" " + rival_step]), [path])


def in_a_list(row: Original) -> Altered:
    """The text names another value too, as in "white or green"."""
    joint = [","] if row.coin() else [row.unknown_word()]
    rival = [" " + row.rival]
    is_first = row.coin()
    return row.reading(row.renamed(lambda name: [*rival, *joint, *name] if is_first else [*name, *joint, *rival]))


def with_an_aside(row: Original) -> Altered:
    """Another value's name stands where it means nothing, as in "Black Friday offer"."""
    words = row.renamed(lambda _: []) if row.random.random() < 0.7 else list(row.words)
    place = row.random.choice([place for place in range(len(words) + 2) if place != row.names[0].start])
    words[place:place] = [row.unknown_word() * row.coin(), *row.rival_name(), row.unknown_word() * row.coin(), " "]
    return row.reading(words)


def renumbered(row: Original) -> Altered:
    """The name has a number that the model never met. That makes it a new value."""
    numbers = [place for place, word in enumerate(row.name) if token_of(word).token_class == NUMBER]
    changed = row.random.choice(numbers or [-1])
    new = [_unknown(word, row) if place == changed else word for place, word in enumerate(row.name)]
    return row.reading(row.renamed(lambda _: new), [row.spell("".join(new).strip())])


def reworded(row: Original) -> Altered:
    """The name has a word that the model never met. That may be a new value, or a synonym."""
    words = [place for place, word in enumerate(row.name) if token_of(word).token_class == WORD]
    changed = words if row.coin() else [row.random.choice(words or [-1])]
    new = [_unknown(word, row) if place in changed else word for place, word in enumerate(row.name)]
    return row.reading(row.renamed(lambda _: new), [row.spell("".join(new).strip())] if row.coin() else row.truth)


def with_a_word_before(row: Original) -> Altered:
    """As in "Vivid Magenta"."""
    return _lengthened(row, [row.unknown_word(), " " + "".join(row.name).strip()])


def with_words_after(row: Original) -> Altered:
    """As in "Nova 13 Mini"."""
    return _lengthened(row, [*row.name, row.unknown_word(), row.unknown_word() * row.coin()])


def _lengthened(row: Original, name: list[str]) -> Altered:
    """A longer name may be a new value, the same one, or neither."""
    truths: list[Sequence[str]] = [[row.spell("".join(name).strip())], row.truth, []]
    return row.reading(row.renamed(lambda _: name), truths[row.random.integers(len(truths))])


def with_an_adjective(row: Original) -> Altered:
    """A word before a type of product only describes it. A teal belt is a belt."""
    return row.reading(row.renamed(lambda name: [row.unknown_word(), " " + "".join(name).strip()]))


def of_an_unknown_value(row: Original) -> Altered:
    """The model lacks the row's value, and the text does not name it."""
    return replace(struck(row), truth=[], withheld=row.truth[0])


def showing_an_unknown_value(row: Original) -> Altered:
    """Likewise, with a photo and no text."""
    return Altered("", [], withheld=row.truth[0])


def _unknown(word: str, row: Original) -> str:
    token_class = token_of(word).token_class
    if token_class == NUMBER:
        digit = str(row.random.integers(1, 10))
        others = {word + digit, word[:-1] + digit, word + ".5" * word.strip().isdigit()} - {word}
        return str(row.random.choice(sorted(others)))
    if token_class == WORD:
        return word.translate(_CIPHER) if word.isascii() else word + "q"
    return word
