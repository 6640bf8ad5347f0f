"""What `fill` returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SkippedRow:
    """A row whose photo could not be used.

    Attributes:
        row: Its number, as an editor shows it.
        path: Its photo, if it names one.
        reason: What is wrong.
    """

    row: int
    path: str
    reason: str


@dataclass(frozen=True)
class SpotCheck:
    """What people made of a random sample of one field's filled cells.

    Attributes:
        cells: How many they answered.
        precision: The percent that were right.
        low: The lower end of its 95% interval.
        high: The upper end.
        bar: The one that was used: higher than the one asked for, if the field failed that.
        tightened: Whether it did.
    """

    cells: int
    precision: float
    low: float
    high: float
    bar: float
    tightened: bool


@dataclass(frozen=True)
class NewKind:
    """Rows that seem to have a value which the model lacks.

    Attributes:
        field: The field.
        nearest: The model's value that they are most like.
        words: Those that their texts have in common.
        rows: Their numbers.
    """

    field: str
    nearest: str
    words: list[str]
    rows: list[int]


@dataclass(frozen=True)
class Filled:
    """What `Model.fill` did.

    Attributes:
        out: The file that it wrote.
        rows: The number of rows that hold something.
        fields: For each field, how many cells have each status.
        skipped: The rows whose blanks stay because they have no usable photo or text.
        unfamiliar: The numbers of the rows whose photo is unlike every training photo.
        left_alone: The number of rows whose blanks are all meant, such as those of further photos.
        checks: By field, where the answers hold spot checks.
        less_sure: The fields in which this table is much less sure than the held-out rows were.
        new_values: By field, the written values that were copied from the text, and that no labelled row has.
        expected_right: By field, how many filled cells should be right: the sum of their confidences.
        new_kinds: The largest clusters of rows that look new.
    """

    out: str
    rows: int
    fields: dict[str, dict[str, int]]
    skipped: list[SkippedRow]
    unfamiliar: list[int]
    left_alone: int
    checks: dict[str, SpotCheck]
    less_sure: list[str]
    new_kinds: list[NewKind]
    new_values: dict[str, list[str]]
    expected_right: dict[str, float]
