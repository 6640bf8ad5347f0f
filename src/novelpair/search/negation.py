"""Which words of a phrase a negation covers: its whole phrase, and the list that the phrase starts."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from novelpair.errors import NovelpairError

NOT = "not"
COMMA = "\0"
"""Stands for a comma among a phrase's words."""
NEGATIONS = {NOT, "no", "non", "without", "except", "excluding", "exclude", "minus", "neither", "nor", "never"}
NEGATIONS |= {"avoid", "besides", "excl", "excluded", "sans"}
_OTHER_NEGATIONS = re.compile(
    r"\b(?:(?:anything|everything|all) but|(?:other|rather) than|instead of|(?:apart|aside) from"
    r"|(?:do|does|is|are)n['’]?t|w/o)\b|(?<!\S)[-!](?=[^\W\d])",
    re.IGNORECASE,
)
_ANY_BUT = re.compile(r"\b(?:any|all) (\w+) but\b", re.IGNORECASE)
_PREPOSITIONS = {"for", "in", "with"}
_JOINTS = {COMMA, "and", "or"}


class Part(NamedTuple):
    """One or more words that belong together."""

    text: str
    field: str | None = None
    """The one of which they name values."""
    means_something: bool = True
    """False for words such as "the" and "please"."""


def with_plain_negations(phrase: str) -> str:
    """Turns "anything but red" and "-red" into "not red"."""
    return _OTHER_NEGATIONS.sub(f" {NOT} ", _ANY_BUT.sub(rf"\1 {NOT}", phrase))


def is_negation_free(phrase: str) -> bool:
    return NEGATIONS.isdisjoint(re.findall(r"\w+", with_plain_negations(phrase).lower()))


def negated(parts: Sequence[Part], object_field: str | None, phrase: str) -> list[bool]:
    """For each part, whether it is to be left out. A phrase that can be read both ways is refused."""
    flags = [False] * len(parts)
    for start, part in enumerate(parts):
        if part.text not in NEGATIONS or part.means_something:
            continue
        following = parts[start + 1 :]
        # In "not red shirts" the shirts are wanted, and in "shoes not boots" the boots are not.
        lacks_object = all(earlier.field != object_field for earlier in parts[:start] if earlier.field)
        covered = following[: _length(following, part.text == "non")]
        if object_field and lacks_object:
            covered = _before_object(covered, object_field, phrase)
        if not any(each.means_something for each in covered):
            raise NovelpairError(f'"{phrase}" does not say what to leave out. Write it as in "shirts, not red".')
        flags[start + 1 : start + 1 + len(covered)] = [True] * len(covered)
    return flags


def _length(parts: Sequence[Part], covers_one: bool) -> int:
    """A negation ends at "but", at another negation, and where a preposition starts something new."""
    opening = None
    has_content = False
    for place, part in enumerate(parts):
        if covers_one and has_content:
            return place
        if part.means_something:
            has_content = True
        elif part.text == "but" or part.text in NEGATIONS:
            return place
        elif part.text in _PREPOSITIONS and not has_content:
            opening = part.text
        elif part.text in _PREPOSITIONS:
            before = parts[place - 1].text
            if not (before == "or" or (before in _JOINTS and part.text == opening)):
                return place
    return len(parts)


def _before_object(parts: Sequence[Part], object_field: str, phrase: str) -> Sequence[Part]:
    """Up to the object that the negated words describe, if there is one."""
    content = [place for place, part in enumerate(parts) if part.means_something]
    place = next((place for place in content if parts[place].field == object_field), None)
    if place is None or place == content[0]:
        return parts
    earlier = [other for other in content if other < place]
    joints = _JOINTS.intersection(part.text for part in parts[earlier[-1] : place])
    if joints - {COMMA}:
        return parts
    if joints or len({parts[other].field for other in earlier}) > 1:
        raise NovelpairError(
            f'It is not clear what "{phrase}" leaves out. Put what you want first, as in "blue shirts, not striped".'
        )
    return parts[:place]
