"""Opens the field's `.t7` and `.pkl` files without running the code that a pickle may carry.

A `.t7` file is what `torch.save` writes: a pickle whose tensors refer to flat storages, which lie beside it in a zip
archive or, before torch 1.6, follow it in the file. Tensors are read as NumPy arrays, without torch.
"""

import codecs
import collections
import io
import pickle
import sys
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np

from novelpair.errors import NovelpairError

_ZIP_START = b"PK\x03\x04"
_LEGACY_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_BFLOAT16 = "bfloat16"
_STORAGE_TYPES = {
    "torch.DoubleStorage": "float64",
    "torch.FloatStorage": "float32",
    "torch.HalfStorage": "float16",
    "torch.BFloat16Storage": _BFLOAT16,
    "torch.LongStorage": "int64",
    "torch.IntStorage": "int32",
    "torch.ShortStorage": "int16",
    "torch.CharStorage": "int8",
    "torch.ByteStorage": "uint8",
    "torch.BoolStorage": "bool",
}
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
    "collections.Counter": collections.Counter,
    "torch.Size": tuple,
    **{f"numpy.{core}.{name}": value for core in ("core", "_core") for name, value in _REBUILDERS.items()},
    **{f"{module}.{kind.__name__}": kind for module in ("builtins", "__builtin__") for kind in (set, frozenset)},
}


class _Storage:
    """The values behind one or more tensors. They are filled in after the pickle has been read."""

    def __init__(self, kind: str, count: int) -> None:
        self.kind = kind
        self.values = np.zeros(count, "float32" if kind == _BFLOAT16 else kind)

    def fill(self, file: IO[bytes], byte_order: str = "little") -> None:
        stored_type = np.dtype("uint16" if self.kind == _BFLOAT16 else self.kind)
        content = file.read(len(self.values) * stored_type.itemsize)
        values = np.frombuffer(content, stored_type, count=len(self.values))
        if byte_order != sys.byteorder:
            values = values.byteswap()
        if self.kind == _BFLOAT16:  # NumPy lacks this type, which is the upper half of a float32.
            values = (values.astype(np.uint32) << 16).view(np.float32)
        self.values[:] = values


class _PlainUnpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], encoding: str = "utf-8") -> None:
        super().__init__(file, encoding=encoding)
        self.storages: dict[str, _Storage] = {}

    def find_class(self, module: str, name: str) -> Any:
        full_name = f"{module}.{name}"
        if full_name in ("torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2"):
            return _tensor
        if full_name == "torch._utils._rebuild_parameter":
            return lambda tensor, *_: tensor
        if full_name == "torch.storage._load_from_bytes":  # How an ordinary pickle holds a storage.
            return lambda content: _load_legacy(io.BytesIO(content))
        if full_name in _STORAGE_TYPES:
            return _STORAGE_TYPES[full_name]
        if full_name in _PLAIN:
            return _PLAIN[full_name]
        raise pickle.UnpicklingError(f"it refers to {full_name}")

    def persistent_load(self, reference: Any) -> _Storage:
        _, kind, key, _device, count, *view = reference
        if kind not in _STORAGE_TYPES.values() or any(view):
            raise pickle.UnpicklingError("it has an unknown kind of storage")
        if key not in self.storages:
            self.storages[key] = _Storage(kind, count)
        return self.storages[key]


def _tensor(storage: _Storage, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: object) -> np.ndarray:
    """A view of the storage. NumPy refuses one that reaches outside it."""
    values = storage.values
    if 0 in shape:
        return np.zeros(shape, values.dtype)
    if not len(values):
        raise pickle.UnpicklingError("a tensor has no values")
    byte_strides = [stride * values.itemsize for stride in strides]
    return np.ndarray(shape, values.dtype, values, offset * values.itemsize, byte_strides)


def _load_zip(file: IO[bytes]) -> Any:
    with zipfile.ZipFile(file) as archive:
        names = archive.namelist()
        folder = names[0].partition("/")[0]
        byte_order = archive.read(f"{folder}/byteorder").decode() if f"{folder}/byteorder" in names else "little"
        unpickler = _PlainUnpickler(io.BytesIO(archive.read(f"{folder}/data.pkl")))
        content = unpickler.load()
        for key, storage in unpickler.storages.items():
            with archive.open(f"{folder}/data/{key}") as member:
                storage.fill(member, byte_order)
    return content


def _load_legacy(file: IO[bytes]) -> Any:
    """Five pickles, then each storage's length and values."""
    if _PlainUnpickler(file).load() != _LEGACY_MAGIC_NUMBER:
        raise pickle.UnpicklingError("torch did not write it")
    _PlainUnpickler(file).load()  # The format's version.
    _PlainUnpickler(file).load()  # A description of the machine that wrote it.
    unpickler = _PlainUnpickler(file)
    content = unpickler.load()
    keys = _PlainUnpickler(file).load()
    if set(keys) != set(unpickler.storages):
        raise pickle.UnpicklingError("a storage is missing")
    for key in keys:
        storage = unpickler.storages[key]
        if int.from_bytes(file.read(8), "little") != len(storage.values):
            raise pickle.UnpicklingError("a storage has the wrong length")
        storage.fill(file)
    return content


def load_plain(path: Path) -> Any:
    """Containers, strings, numbers and arrays. Tensors become arrays, and anything else is refused."""
    with open(path, "rb") as file:
        try:
            if path.suffix != ".t7":
                return _PlainUnpickler(file, encoding="latin1").load()
            is_zip = file.read(len(_ZIP_START)) == _ZIP_START
            file.seek(0)
            return _load_zip(file) if is_zip else _load_legacy(file)
        except Exception as error:  # Damaged pickles raise nearly anything.
            raise NovelpairError(
                f"{path} is damaged, or holds more than plain data, so it was not loaded. Download it again."
            ) from error
