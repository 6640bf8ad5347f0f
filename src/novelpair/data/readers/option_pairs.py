"""A value column whose meaning another column names: "Option1 Name" may be Color in one row and Size in the next."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from difflib import SequenceMatcher
from typing import Any

from novelpair.data.dataset import Finding, Problem
from novelpair.data.headers import plain_header
from novelpair.data.row import Row, Rows
from novelpair.errors import some
from novelpair.labels.vocabulary import fold
from novelpair.tables.edits import Typed

_NAME_WORD = re.compile(r"name|nombre|nome?|naam|namn|navn|nazwa|key|label|имя|название|名前|名称|名")
_VALUE_WORD = re.compile(r"(value|wert|valeur|valor|waarde|värde|wartość|значени|値|值)(e?[sn]|[eiея])?(\(.{1,3}\))?")
_USUAL_OPTION = re.compile(
    r"colou?r|farbe|couleur|colore|cor|kleur|färg|kolor|цвет|色|颜色"
    r"|size|grösse|taille|talla|taglia|tamanho|maat|storlek|rozmiar|размер|サイズ|尺码"
    r"|material|matière|materiale|materiaal|materiał|материал|素材"
)
_LEAST_AGREEMENT = 0.9


def apply_option_names(rows: Rows, first_rows: Mapping[int, Row], is_woocommerce: bool) -> None:
    """Only rows whose name is the field's hold it. `first_rows` has, by a variant's number, the row with its names."""
    for field in rows.columns:
        column = _name_column(rows, field)
        if column is None:
            continue
        names = {row.number: row.cells[column] or first_rows.get(row.number, row).cells[column] for row in rows.rows}
        own = rows.schema.options.get(field) or _commonest_name(rows, field, names)
        if not own:
            continue
        rows.schema.options[field] = own
        _drop_other_options(rows, field, column, names)
        if is_woocommerce:
            _offer_name(rows, field, column)
        for row in rows.rows:
            if _key(names[row.number]) != _key(own) and field not in row.written_with:
                row.meant_blanks |= {field}


def names_options(header: list[str], column: int) -> bool:
    """Whether the column says what another one holds, as "Option1 Name" does."""
    return any(_say_name_and_value(header[column], other) for other in header)


def _key(name: str) -> str:
    return fold(name).replace("colour", "color")


def _name_column(rows: Rows, field: str) -> int | None:
    """Known by the two headers, or by its cells, or by both."""
    header = rows.table.header
    own = rows.columns[field]
    others = [column for column in range(len(header)) if column != own and column not in rows.text_columns]
    alike = [column for column in others if _numbers(header[column]) == _numbers(header[own])]
    for column in alike:
        if _say_name_and_value(header[column], header[own]):
            return column

    # A third column, such as the option's type, may stand between the two.
    near = [column for column in (own - 1, own - 2) if column in alike and column not in rows.columns.values()]
    near.sort(key=lambda column: not _NAME_WORD.search(plain_header(header[column])))
    for column in near:
        is_numbered_pair = _are_of_one_option(header[column], header[own]) and not _says_only_name(header[own])
        if is_numbered_pair and (field in rows.schema.options or _sorts_the_values(rows, field, column)):
            return column
        if column == own - 1 and not _is_option(header[own]) and _holds_options(rows, field, column):
            return column
    return None


def _numbers(header: str) -> list[str]:
    return re.findall(r"\d+", header)


def _is_option(name: str) -> bool:
    return _USUAL_OPTION.fullmatch(fold(name)) is not None


def _say_name_and_value(first: str, second: str) -> bool:
    """As "Option1 Name" and "Option1 Value" do, or "Option1" and "Option1 Value"."""
    stem, count = _VALUE_WORD.subn("", plain_header(second))
    is_bare_stem = plain_header(first) == stem
    return (
        bool(count) and _NAME_WORD.sub("", plain_header(first)) == stem and (not is_bare_stem or bool(_numbers(stem)))
    )


def _says_only_name(header: str) -> bool:
    """As "Category 1 Name" does, which may stand beside "Category 1 Group"."""
    return bool(_NAME_WORD.search(plain_header(header))) and not _VALUE_WORD.search(plain_header(header))


def _are_of_one_option(first: str, second: str) -> bool:
    """Whether two headers share a number and a word, and each has a word of its own too, in whatever language."""
    if not _numbers(first) or _numbers(first) != _numbers(second):
        return False
    # Counted in bytes, two characters of Chinese or Japanese make a word, as four letters do.
    one, other = (_unnumbered(plain_header(header)).encode() for header in (first, second))
    shared = [block.size for block in SequenceMatcher(None, one, other).get_matching_blocks()]
    return max(shared) >= 4 and sum(shared) < min(len(one), len(other))


def _sorts_the_values(rows: Rows, field: str, column: int) -> bool:
    """Whether the column holds words, each with several values of its own: Red and Blue, or S and M."""
    names_of: dict[str, Counter[str]] = defaultdict(Counter)
    for row in rows.rows:
        if field in row.labels and any(map(str.isalpha, row.cells[column])):
            names_of[fold(row.labels[field])][_key(row.cells[column])] += 1
    names = {name for counts in names_of.values() for name in counts}
    agreeing = sum(max(counts.values()) for counts in names_of.values())
    total = sum(counts.total() for counts in names_of.values())
    return len(names) < len(names_of) and agreeing >= _LEAST_AGREEMENT * total


def _holds_options(rows: Rows, field: str, column: int) -> bool:
    """Whether it has the name that the model learnt, or mostly names such as Farbe and Taille."""
    names = Counter(_key(row.cells[column]) for row in rows.rows if row.cells[column])
    usual = sum(count for name, count in names.items() if _is_option(name))
    return _key(rows.schema.options.get(field, "")) in names or usual > names.total() / 2


def _commonest_name(rows: Rows, field: str, names: Mapping[int, str]) -> str:
    """Among the rows that have a value, if any has. Shopify gives a product without options the name Title."""
    named = [row for row in rows.rows if _key(names[row.number]) not in ("", "title")]
    spellings = Counter(names[row.number] for row in [row for row in named if field in row.labels] or named)
    counts = Counter(map(_key, spellings.elements()))
    return str(max(spellings, key=lambda name: (counts[_key(name)], spellings[name]), default=""))


def _drop_other_options(rows: Rows, field: str, column: int, names: Mapping[int, str]) -> None:
    own = _key(rows.schema.options[field])
    findings = []
    examples: dict[str, str] = {}
    for row in rows.rows:
        name = _key(names[row.number])
        if name not in (own, "") and field in row.labels:
            examples.setdefault(name, f'{name}, such as "{row.labels.pop(field)}" (row {row.number})')
            findings.append(Finding(row.number, None, "mixed_column", f"Here {field} holds a {name}, not a {own}."))
    if findings:
        message = f'By "{rows.table.header[column]}", "{field}" holds mostly {own} but also '
        message += f"{some(list(examples.values()))}. Only the {own} is read."
        rows.problems.append(Problem("mixed_column", message, True, (), tuple(findings)))


def _offer_name(rows: Rows, field: str, column: int) -> None:
    """WooCommerce leaves all of a missing attribute's cells blank, so its name and flags are written with the value."""
    header = rows.table.header
    value = rows.columns[field]
    own = rows.schema.options[field]
    named = [row for row in rows.rows if _key(row.cells[column]) == _key(own) and field not in row.meant_blanks]
    flags = [
        place
        for place, name in enumerate(header)
        if place not in (column, value)
        and _are_of_one_option(name, header[column])
        and {row.cells[place].removesuffix(".0") for row in named} <= {"", "0", "1"}
    ]
    # A sheet without the export's flags is the shop's own. If it names the attribute where it wants one, that holds.
    if column in rows.columns.values() or (not flags and any(not row.cells[value] for row in named)):
        return
    cells = {place: cell for place in (column, *flags) if (cell := _commonest_cell(rows, named, place)) is not None}
    cells.setdefault(column, Typed(own))
    slots = [place for place, name in enumerate(header) if _unnumbered(name) == _unnumbered(header[column])]
    for row in rows.rows:
        offered = {place: str(cell) for written in row.written_with.values() for place, cell in written.items()}
        has_it_elsewhere = any(_key(offered.get(place, row.cells[place])) == _key(own) for place in slots)
        free = {
            place for place in cells if not row.cells[place] and (row.number, place) not in rows.table.grid.occupied
        }
        if column in free and not has_it_elsewhere and field not in row.meant_blanks:
            row.written_with[field] = {place: cell for place, cell in cells.items() if place in free}


def _unnumbered(header: str) -> str:
    return re.sub(r"\d+", "", header)


def _commonest_cell(rows: Rows, among: list[Row], column: int) -> Any:
    """As the file has it, so that a number stays a number. None if all are blank."""
    stored = {row.cells[column]: rows.table.grid.rows[row.number][column] for row in among if row.cells[column]}
    counts = Counter(row.cells[column] for row in among if row.cells[column])
    cell = stored[counts.most_common(1)[0][0]] if counts else None
    return cell.strip(" ") if type(cell) is str else cell
