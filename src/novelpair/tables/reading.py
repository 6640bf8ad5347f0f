"""Table files as rows of text. The content decides the format, and no cell is ever interpreted as a number."""

import codecs
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from novelpair.errors import NovelpairError, first_line
from novelpair.tables.delimited import delimited_grids
from novelpair.tables.grids import Grid
from novelpair.tables.nested_tables import json_grids, parquet_grid
from novelpair.tables.workbooks.reading import sheet_grids

_LARGEST_UNPACKED = 2**30
_MOST_GROWTH = 100  # Real tables unpack to 5 to 30 times their size.
_ALWAYS_UNPACKED = 2**21
_SAVE_AS = "Save it as CSV (UTF-8), xlsx, JSON or Parquet."
_UNPACK = "Unpack it, and give the table or the folder inside."
_WORKBOOK_STARTS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_OTHER_FORMATS = {
    rb"7z\xbc\xaf": f"a 7z archive. {_UNPACK}",
    rb"Rar!\x1a": f"a RAR archive. {_UNPACK}",
    rb"BZh\d1AY": f"a bzip2 archive. {_UNPACK}",
    rb"\xfd7zXZ": f"an xz archive. {_UNPACK}",
    rb"\x28\xb5\x2f\xfd": f"a Zstandard archive. {_UNPACK}",
    rb"(?s).{257}ustar[\0 ]": f"a tar archive. {_UNPACK}",
    rb"%PDF-": f"a PDF document. Export the table itself. {_SAVE_AS}",
}
# With more code pages to choose from, a short Western file is often taken for Central European or Korean.
_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp1251", "cp932", "gb18030"]
_WESTERN_SIGNS = "‘’“”–—…•€£©®™°±×½¼¾²³«»\xa0".encode("cp1252")
_NOT_WESTERN = re.compile(rb"[\0\x81-\x83\x8d\x8f\x90\x9d]")  # Unassigned in Windows-1252, or the start of a kana.
_ENCODING_NAMES = {"cp1252": "Windows-1252", "cp1251": "Windows-1251", "cp932": "Shift-JIS", "gb18030": "GB18030"}


def readings(path: Path, encoding: str | None = None, sheet_name: str | None = None) -> Iterator[Grid]:
    """Each way to read the file: one for each sheet, or for each delimiter. The header decides among them."""
    content = _unpacked(path, path.read_bytes())
    if not content.strip():
        raise NovelpairError(f"{path} is empty.")
    _refuse_other_formats(path, content)
    if content.startswith(_WORKBOOK_STARTS):
        yield from sheet_grids(path, content, sheet_name)
    elif sheet_name is not None:
        raise NovelpairError(f"{path} is not a workbook, so it has no sheets. Leave out --sheet-name.")
    elif content.startswith(b"PAR1"):
        yield parquet_grid(path, content)
    else:
        yield from _text_grids(path, content, encoding)


def _unpacked(path: Path, content: bytes) -> bytes:
    if not content.startswith(b"\x1f\x8b"):
        return content
    try:
        unpacked = gzip.GzipFile(fileobj=io.BytesIO(content)).read(_room(content) + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise NovelpairError(f"{path} is a damaged gzip file ({first_line(error)}). Fetch it again.") from None
    _check_unpacked_size(path, content, len(unpacked))
    return unpacked


def _room(packed: bytes) -> int:
    return min(_LARGEST_UNPACKED, max(_ALWAYS_UNPACKED, _MOST_GROWTH * len(packed)))


def _check_unpacked_size(path: Path, packed: bytes, size: int) -> None:
    if size > _room(packed):
        raise NovelpairError(
            f"{path} unpacks to more than the limit of 1 GiB, or of {_MOST_GROWTH} times its size. Give a plain CSV."
        )


def _refuse_other_formats(path: Path, content: bytes) -> None:
    for start, description in _OTHER_FORMATS.items():
        if re.match(start, content):
            raise NovelpairError(f"{path} is {description}")
    if not content.startswith(b"PK"):
        return
    try:
        sizes = {part.filename: part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()}
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        return
    if "Index/Document.iwa" in sizes:
        raise NovelpairError(f"{path} is an Apple Numbers document. Export it as xlsx or CSV.")
    if "content.xml" not in sizes and "[content_types].xml" not in map(str.lower, sizes):
        raise NovelpairError(f"{path} is a zip archive. {_UNPACK}")
    _check_unpacked_size(path, content, sum(size for name, size in sizes.items() if name.endswith(".xml")))


def _refuse_markup(path: Path, text: str) -> None:
    start = text[:2000].lstrip().lower()
    is_tagged = start.startswith("<") and text[-200:].rstrip().endswith(">")
    if not is_tagged and not start.startswith(("<?xml", "<!doctype", "<html", "<table", "mime-version:")):
        return
    if "urn:schemas-microsoft-com:office:spreadsheet" in start:
        raise NovelpairError(f"{path} is an Excel 2003 XML file. Open it in Excel, and save it as xlsx.")
    if re.search(r"<(!doctype html|html|head|meta|body|table)\b|^mime-version:", start):
        raise NovelpairError(f"{path} is an HTML page. If it shows the table, open it in Excel and save it as xlsx.")
    raise NovelpairError(f"{path} is XML, which is not read. {_SAVE_AS}")


def _text_grids(path: Path, content: bytes, encoding: str | None) -> Iterator[Grid]:
    text, taken = _decoded(path, content, encoding)
    _refuse_markup(path, text)
    is_json = re.match(r'\s*(\{\s*["}]|\[\s*([{\]]|\[\s*"))', text)
    for grid in json_grids(path, text.replace("\0", "")) if is_json else delimited_grids(path, text):
        grid.content = content
        grid.encoding = taken
        if encoding is None and taken in _ENCODING_NAMES:
            note = (
                f"The text is not UTF-8, and was read as {_ENCODING_NAMES[taken]} ({taken}). "
                "If its letters look wrong, name the right encoding with --encoding."
            )
            grid.notes.append(note)
            grid.hint = note
        yield grid


def decode_text(path: Path, content: bytes) -> str:
    return _decoded(path, content, None)[0].replace("\0", "")


def _decoded(path: Path, content: bytes, encoding: str | None) -> tuple[str, str]:
    """The text, and the encoding that was taken."""
    encoding = encoding or _encoding_of(path, content)
    try:
        text = content.decode(encoding)
    except LookupError:
        raise NovelpairError(
            f'Unknown encoding "{encoding}". Give a name such as utf-8, windows-1252, windows-1251 or shift-jis.'
        ) from None
    except UnicodeError:
        raise NovelpairError(f"{path} is not {encoding} text. Give another --encoding, or leave it out.") from None
    if _has_many_zeros(text.encode(errors="replace")):
        raise NovelpairError(f"{path} is not a table in a known format, or is not {encoding} text. {_SAVE_AS}")
    return text.lstrip("\ufeff").rstrip("\x1a"), codecs.lookup(encoding).name.replace("-", "_")


def _has_many_zeros(content: bytes) -> bool:
    """UTF-16 has one on every line. A database's export may have a stray one in a description."""
    return b"\0" in content and content.count(b"\0") >= content.count(b"\n")


def _encoding_of(path: Path, content: bytes) -> str:
    text = content.decode(errors="surrogateescape")
    broken = [found.start() for found in re.finditer("[\udc80-\udcff]", text)]
    if not _has_many_zeros(content) and not broken:
        return "utf-8"
    if broken and len(re.findall("[^\0-\x7f]", text)) > 2 * len(broken):  # Most of it is UTF-8.
        line = text.count("\n", 0, broken[0]) + 1
        raise NovelpairError(
            f"{path}, row {line}: a byte is not UTF-8, as the rest is. Retype that cell, or see --encoding."
        )
    if _is_western(content):
        return "cp1252"
    import charset_normalizer

    # A table is no prose, so no candidate is dropped for looking untidy.
    best = charset_normalizer.from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=1.0, preemptive_behaviour=False
    ).best()
    if best is None:
        raise NovelpairError(f"{path} is not text in a known encoding. Name its encoding with --encoding. {_SAVE_AS}")
    return best.encoding


def _is_western(content: bytes) -> bool:
    """Its bytes beyond ASCII are signs and lone letters, too few for statistics. Other scripts have runs of them."""
    runs = re.findall(rb"[\x80-\xff]+", content)
    western = sum(len(run) == 1 or not run.strip(_WESTERN_SIGNS) for run in runs)
    return western > len(runs) / 2 and not _NOT_WESTERN.search(content)
