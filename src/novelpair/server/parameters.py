"""Reads the API's parameters, and words errors in their terms."""

import re
from collections.abc import Sequence

from novelpair.errors import NovelpairError

_FLAG = re.compile(r'(?<![\w"])--(min-precision|new-share|top-k|attribute|object|query)\b')


def read_precisions(entries: Sequence[str] | None) -> dict[str, float] | None:
    """Each entry is P for every field, or C=P for one."""
    precisions = {}
    for entry in entries or ():
        name, _, share = entry.rpartition("=")
        name = name.strip() or "*"
        if name in precisions:
            raise NovelpairError(f'min_precision "{entry}" repeats an earlier one. Give each field one precision.')
        try:
            precisions[name] = float(share)
        except ValueError:
            raise NovelpairError(f'min_precision is "{entry}". Write it as 0.9, or as colour=0.9.') from None
    return precisions or None


def without_flags(message: str) -> str:
    """The library's errors name command-line flags. The API's parameters have the same names, in snake case."""
    return _FLAG.sub(lambda flag: flag[1].replace("-", "_"), message)
