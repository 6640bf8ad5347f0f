"""What the columns of Shopify, WooCommerce, Magento and Amazon say about a row: which of its blanks are meant."""

import re
from collections import Counter

from novelpair.datasets.dataset import Finding, Problem
from novelpair.datasets.readers.headers import plain_header
from novelpair.datasets.row import Row, Rows
from novelpair.errors import some
from novelpair.labels.vocabulary import fold

# A header, the cells that mark a row as no product in its own right, and another header that such a table has.
_NO_PRODUCTS = (
    ("typ[eo]?|tipo", r"variation\b.*", "parent|sku|id"),
    ("parentchild|parentage(level)?", "parent", "parentsku|childparentskurelationship"),
    ("(contribution)?sku", "abc123", "parentagelevel"),  # The example in Amazon's template.
    ("producttype", "configurable|grouped|bundle", "sku"),
    ("type", "configurable|grouped|bundle", "attributeset"),
    ("storeviewcode", ".+", "sku"),
    ("store", ".+", "attributeset"),
)
_SHOPIFY_NAMES = {"urlhandle": "handle", "productimageurl": "imagesrc", "variantimageurl": "variantimage"}
_AMAZON_KEY = re.compile(r"item_sku|\w+(\[.*\])?#1\.\w+")
_TOTAL = re.compile(r"(grand |sub)?totals?\b[\W\d]*", re.IGNORECASE)


def apply_shop_conventions(rows: Rows) -> None:
    headers = [plain_header(re.split(r"\[|#\d", name)[0]) for name in rows.table.header]
    columns = {_SHOPIFY_NAMES.get(name, name): column for column, name in enumerate(headers)}
    every_field = frozenset(field.name for field in rows.schema.fields)
    for header, pattern, witness in _NO_PRODUCTS:
        marking = [column for column, name in enumerate(headers) if re.fullmatch(header, name)]
        if marking and any(re.fullmatch(witness, name) for name in headers):
            for row in rows.rows:
                if any(re.fullmatch(pattern, fold(row.cells[column])) for column in marking):
                    row.meant_blanks = every_field
    keys = [row for row in rows.rows[:3] if any(map(_AMAZON_KEY.fullmatch, row.cells))]
    totals = [row for row in rows.rows[-3:] if not row.photos and _TOTAL.fullmatch(next(filter(None, row.cells)))]
    for row in keys + totals:
        row.labels = {}
        row.meant_blanks = every_field
    first_rows: dict[int, Row] = {}
    if "handle" in columns and "title" in columns:
        first_rows = _shopify_variants(rows, columns["handle"], columns["title"])
    for name, column in rows.columns.items():
        header = plain_header(rows.table.header[column])
        name_header = re.sub(r"value(s|\(s\))?$", "name", header)
        if name_header != header and name_header in columns:
            _apply_option_names(rows, name, columns[name_header], first_rows)
    if "variantimage" in columns and rows.table.roles.get("path") == columns.get("imagesrc", -1):
        own, gallery = columns["variantimage"], columns["imagesrc"]
        numbers = [row.number for row in rows.rows if row.cells[own] not in ("", row.cells[gallery])]
        if numbers:
            message = (
                f'"Image Src" is the product\'s gallery, and "Variant Image" differs from it in rows {some(numbers)}.'
            )
            advice = 'For the variants\' own photos, give --path-column "Variant Image".'
            rows.problems.append(Problem("gallery_column", f"{message} {advice}", serious=True))


def _shopify_variants(rows: Rows, handle: int, title: int) -> dict[int, Row]:
    """Only a product's first row holds its title and its own fields. Returns that row, by its variants' numbers."""
    of_product = {name for name in rows.columns if not re.match(r"option\d|variant", plain_header(name))}
    first_with: dict[str, Row] = {}
    first_rows = {}
    for row in rows.rows:
        first = first_with.setdefault(row.cells[handle], row)
        if first is not row and row.cells[handle] and not row.cells[title]:
            first_rows[row.number] = first
            row.meant_blanks |= of_product
    return first_rows


def _apply_option_names(rows: Rows, field: str, name_column: int, first_rows: dict[int, Row]) -> None:
    """ "Option1 Name" may be Color in one row and Size in the next. The field is the commonest, or the model's."""

    def name_of(row: Row) -> str:
        name = row.cells[name_column] or first_rows.get(row.number, row).cells[name_column]
        return fold(name).replace("colour", "color")

    counts = Counter(name_of(row) for row in rows.rows if field in row.labels and name_of(row) not in ("", "title"))
    if not counts and field not in rows.schema.options:
        return
    own = rows.schema.options.get(field) or counts.most_common(1)[0][0]
    rows.schema.options[field] = own
    findings = []
    examples: dict[str, str] = {}
    for row in rows.rows:
        name = name_of(row)
        if name != own:
            row.meant_blanks |= {field}
        if name not in (own, "") and field in row.labels:
            examples.setdefault(name, f'{name}, such as "{row.labels.pop(field)}" (row {row.number})')
            findings.append(Finding(row.number, None, "mixed_column", f"Here {field} holds a {name}, not a {own}."))
    if findings:
        message = f'By "{rows.table.header[name_column]}", "{field}" holds mostly {own} but also '
        message += f"{some(list(examples.values()))}. Only the {own} is read."
        rows.problems.append(Problem("mixed_column", message, True, (), tuple(findings)))
