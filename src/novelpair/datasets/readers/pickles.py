"""Opens the field's `.t7` and `.pkl` files without running the code that a pickle may carry."""

import codecs
import collections
import io
import pickle
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from novelpair.errors import NovelpairError

_REBUILDERS = {
    "multiarray._reconstruct": np.empty(0).__reduce__()[0],
    "multiarray.scalar": np.float32(0).__reduce__()[0],
    "numeric._frombuffer": np.empty(1).__reduce_ex__(5)[0],
}
_PLAIN: dict[str, Any] = {
    "numpy.ndarray": np.ndarray,
    "numpy.dtype": np.dtype,
    "_codecs.encode": codecs.encode,
    "collections.OrderedDict": collections.OrderedDict,
    **{f"numpy.{core}.{name}": value for core in ("core", "_core") for name, value in _REBUILDERS.items()},
    **{f"{module}.{kind.__name__}": kind for module in ("builtins", "__builtin__") for kind in (set, frozenset)},
}


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (full := f"{module}.{name}") == "torch.storage._load_from_bytes":
            return lambda content: _load_torch(io.BytesIO(content))
        if full == "torch._utils._rebuild_tensor_v2":
            return super().find_class(module, name)
        if full not in _PLAIN:
            raise pickle.UnpicklingError(f"it refers to {full}")
        return _PLAIN[full]


def _load_torch(file: Any) -> Any:
    import torch

    numpy_types = [type(np.dtype(code)) for code in "?bhilqBHILQefdSU"]
    allowed = [(value, name) for name, value in _PLAIN.items() if name.startswith("numpy")]
    with torch.serialization.safe_globals([*allowed, *numpy_types]), warnings.catch_warnings(action="ignore"):
        return torch.load(file, map_location="cpu", weights_only=True)


def load_plain(path: Path) -> Any:
    """Containers, strings, numbers, arrays and tensors; anything else is refused."""
    with open(path, "rb") as file:
        try:
            return _load_torch(file) if path.suffix == ".t7" else _PlainUnpickler(file, encoding="latin1").load()
        except Exception as error:  # Damaged pickles raise nearly anything.
            raise NovelpairError(
                f"{path} is damaged, or holds more than plain data, so it was not loaded. Download it again."
            ) from error
