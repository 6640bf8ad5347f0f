"""Words errors in terms of the API's parameters."""

import re

_FLAG = re.compile(r'(?<![\w"])--(min-precision|new-share|top-k|attribute|object|query|like|where)\b')


def without_flags(message: str) -> str:
    """The library's errors name command-line flags. The API's parameters have the same names, in snake case."""
    return _FLAG.sub(lambda flag: flag[1].replace("-", "_"), message)
