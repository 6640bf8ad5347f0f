"""What the columns of a shop platform's export say about a row: which of its blanks are meant."""

import re
from collections import Counter

from novelpair.data.dataset import Problem
from novelpair.data.headers import plain_header
from novelpair.data.readers.option_pairs import apply_option_names
from novelpair.data.row import Row, Rows
from novelpair.errors import some
from novelpair.labels.schema import is_placeholder
from novelpair.labels.vocabulary import fold

_VARIATION = r"(\w+_)?variation(,.*)?"
# A header, the cells that mark a row as no product in its own right, and a header that only that platform has.
_NO_PRODUCTS = (
    ("type", _VARIATION, "parent"),  # WooCommerce
    ("parentchild|parentage(level)?", "parent", "parentsku|childparentskurelationship"),  # Amazon
    ("(product)?type", "configurable|grouped|bundle", "attributeset(code)?|storeviewcode|productwebsites"),  # Magento
    ("storeviewcode", ".+", "sku"),
    ("store", ".+", "attributeset"),
    ("fieldtype", "variant|media", "handle"),  # Wix
    ("item(type)?", "sku|rule|variant|image|video", "productcode/sku|inventorytracking"),  # BigCommerce
    ("title", "", "productpage"),  # Squarespace
)
# These codes are the same in every language, so they identify their column under any header.
_WOOCOMMERCE_TYPE = re.compile(r"(simple|variable|variation|grouped|external)(, ?(downloadable|virtual))*")
_MAGENTO_TYPE = re.compile(r"simple|virtual|downloadable|giftcard|configurable|grouped|bundle")
_OTHER_NAMES = {
    "urlhandle": "handle",
    "handleid": "handle",
    "productimageurl": "imagesrc",
    "variantimageurl": "variantimage",
}
_AMAZON_KEY = re.compile(r"item_sku|\w+(\[.*\])?#1\.\w+")
_AMAZON_EXAMPLE_SKU = "abc123"
_CATEGORY_METAFIELD = "product.metafields.shopify."
_TOTAL = re.compile(r"(grand |sub)?totals?\b[\W\d]*", re.IGNORECASE)


def apply_shop_conventions(rows: Rows) -> None:
    headers = [plain_header(re.split(r"\[|#\d", name)[0]) for name in rows.table.header]
    headers = [_OTHER_NAMES.get(name, name) for name in headers]
    columns = {name: column for column, name in enumerate(headers)}
    woocommerce_type = _woocommerce_type_column(rows)

    every_field = frozenset(field.name for field in rows.schema.fields)
    for row in _parents_and_variants(rows, headers, woocommerce_type):
        row.meant_blanks = every_field
    for row in _rows_about_the_table(rows, headers):
        row.labels = {}
        row.meant_blanks = every_field
    first_rows = _first_rows(rows, columns["handle"]) if "handle" in columns else {}
    if "title" in columns:
        _leave_product_fields_of_variants(rows, first_rows, columns["title"])
    is_woocommerce = woocommerce_type is not None or "attribute1value(s)" in columns
    apply_option_names(rows, first_rows, is_woocommerce)
    if "productcategory" in columns:
        _leave_metafields_without_category(rows, columns["productcategory"])
    if "variantimage" in columns and rows.table.roles.get("path") == columns.get("imagesrc", -1):
        _report_gallery(rows, columns["variantimage"], columns["imagesrc"])


def _woocommerce_type_column(rows: Rows) -> int | None:
    """Plugins add types of their own, so most cells will do. The export has it second; other layouts head it Type."""
    for column, name in enumerate(rows.table.header):
        if column == 1 or plain_header(name) in ("type", "typ", "tipo"):
            counts = Counter(row.cells[column].lower() for row in rows.rows if row.cells[column])
            if sum(count for cell, count in counts.items() if _WOOCOMMERCE_TYPE.fullmatch(cell)) > counts.total() / 2:
                return column
    return None


def _parents_and_variants(rows: Rows, headers: list[str], woocommerce_type: int | None) -> list[Row]:
    marks = [
        (column, pattern)
        for header, pattern, witness in _NO_PRODUCTS
        for column, name in enumerate(headers)
        if re.fullmatch(header, name) and any(re.fullmatch(witness, other) for other in headers)
    ]
    if woocommerce_type is not None:
        marks.append((woocommerce_type, _VARIATION))
    if "producttype" in headers:  # Magento's, cut down to a few columns.
        column = headers.index("producttype")
        types = {row.cells[column] for row in rows.rows} - {""}
        if types - {"bundle"} and all(map(_MAGENTO_TYPE.fullmatch, types)):
            marks.append((column, "configurable|grouped|bundle"))
    return [row for row in rows.rows if any(re.fullmatch(mark, fold(row.cells[column])) for column, mark in marks)]


def _rows_about_the_table(rows: Rows, headers: list[str]) -> list[Row]:
    """The further header and the example in Amazon's template, and totals."""
    top = rows.rows[:3]
    found = [row for row in top if any(map(_AMAZON_KEY.fullmatch, row.cells))]
    if found or "parentagelevel" in headers or any(map(_AMAZON_KEY.fullmatch, rows.table.header)):
        found += [row for row in top if _AMAZON_EXAMPLE_SKU in map(fold, row.cells)]
    totals = (
        row for row in rows.rows[-3:] if not rows.names_photo(row) and _TOTAL.fullmatch(next(filter(None, row.cells)))
    )
    return [*found, *totals]


def _first_rows(rows: Rows, handle: int) -> dict[int, Row]:
    """A product's first row, by the numbers of its further rows."""
    first_with: dict[str, Row] = {}
    first_rows = {}
    for row in rows.rows:
        first = first_with.setdefault(row.cells[handle], row)
        if first is not row and row.cells[handle]:
            first_rows[row.number] = first
    return first_rows


def _leave_product_fields_of_variants(rows: Rows, first_rows: dict[int, Row], title: int) -> None:
    """In Shopify's export, only a product's first row holds its title and its own fields."""
    of_product = {name for name in rows.columns if not re.match(r"option\d|variant", plain_header(name))}
    for row in rows.rows:
        if row.number in first_rows and not row.cells[title]:
            row.meant_blanks |= of_product


def _leave_metafields_without_category(rows: Rows, category: int) -> None:
    """A category metafield belongs to the product's category. Shopify is reported to reject one without."""
    header = rows.table.header
    without = [row for row in rows.rows if not row.cells[category] or is_placeholder(row.cells[category])]
    for name in (name for name, column in rows.columns.items() if _CATEGORY_METAFIELD in header[column]):
        left = [row for row in without if name not in row.labels and name not in row.meant_blanks]
        for row in left:
            row.meant_blanks |= {name}
        if left:
            message = (
                f'"{name}" is not filled in {len(left):,} row(s) that have no "{header[category]}", as Shopify may '
                f"reject it there: rows {some([row.number for row in left])}. Give them a category first."
            )
            rows.problems.append(Problem("reading", message))


def _report_gallery(rows: Rows, own: int, gallery: int) -> None:
    numbers = [row.number for row in rows.rows if row.cells[own] not in ("", row.cells[gallery])]
    if numbers:
        message = f'"Image Src" is the product\'s gallery, and "Variant Image" differs from it in rows {some(numbers)}.'
        advice = 'For the variants\' own photos, give --path-column "Variant Image".'
        rows.problems.append(Problem("gallery_column", f"{message} {advice}", serious=True))
