"""A table with a row for each image: path, attribute, object and perhaps split."""

from collections.abc import Mapping
from pathlib import Path

from novelpair.datasets.dataset import SPLIT_WORDS, Dataset
from novelpair.datasets.readers.assembly import Assembly, Row
from novelpair.datasets.readers.headers import read_table
from novelpair.errors import NovelpairError
from novelpair.io.images import UnreadableImage
from novelpair.io.locating import Locator


def read_labels(path: Path, columns: Mapping[str, str | None], images_root: Path | None) -> Dataset:
    table = read_table(path, ("path", "attribute", "object"), ("split",), columns)
    others = [i for i, name in enumerate(table.header) if name and i not in table.roles.values()]
    split_column = table.roles.get("split")
    if split_column is not None and not any(cells[split_column] for _, cells in table.rows):
        split_column = None
    locator, assembly = Locator(images_root or path.parent), Assembly(str(path))
    for number in table.overlong:
        assembly.skip("malformed_row", "more cells than the header (quote cells with a delimiter)", f"row {number}")
    for number, cells in table.rows:
        cell, attribute, object_ = (cells[table.roles[role]] for role in ("path", "attribute", "object"))
        word = None if split_column is None else cells[split_column]
        if word and word.lower() not in SPLIT_WORDS:
            raise NovelpairError(f'{path}, row {number}: split is "{word}". Use train, val or test.')
        needed = {"path": cell, "attribute": attribute, "object": object_, "split": word}
        if empty := next((role for role, value in needed.items() if value == ""), None):
            assembly.skip("empty_cell", f"the {empty} is empty (fill it in)", f"row {number}")
            continue
        try:
            file = locator.find(cell)
        except UnreadableImage as error:
            remedy = "correct the path, or give --images-root"
            assembly.skip("missing_file", f"no image found ({remedy})", f"row {number} ({cell}: {error})")
            continue
        split = SPLIT_WORDS[word.lower()] if word else None
        assembly.rows.append(Row(number, file, attribute, object_, split, [cells[i] for i in others]))
    return assembly.dataset([table.header[i] for i in others])
