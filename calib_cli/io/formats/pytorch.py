"""Tensors as torch.save writes them, read without PyTorch and without running the file's code.

The file is a zip archive. A pickle describes each tensor, and other members hold their bytes.
"""

import io
import pickle
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from calib_cli.errors import Limit, quoted
from calib_cli.io.formats.base import Known, Reader
from calib_cli.io.formats.npz import NpyFile, NpzFile, as_column
from calib_cli.io.location import Location
from calib_cli.maths.arrays import Array
from calib_cli.options import InputOptions

_FIX = "Save a dict of tensors, as in torch.save({'logits': logits, 'labels': labels}, FILE)."
_STORED = {"Double": "<f8", "Float": "<f4", "Half": "<f2", "BFloat16": "<u2", "Bool": "?"}
_STORED |= {"Long": "<i8", "Int": "<i4", "Short": "<i2", "Char": "i1", "Byte": "u1"}


class _Tensors(pickle.Unpickler):
    """Knows three names. Each stands for code of ours, so the file can import and call nothing."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        index = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
        self._archive, self._folder = archive, index.removesuffix("data.pkl")
        self._storages: dict[str, Array] = {}
        # Reading it whole checks its checksum before any of it is used.
        super().__init__(io.BytesIO(archive.read(index)))

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and (stored := _STORED.get(name.removesuffix("Storage"))):
            return stored
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda *arguments: _tensor(*arguments[:4])
        if (module, name) == ("collections", "OrderedDict"):
            return dict
        raise ValueError(f"it holds {quoted(f'{module}.{name}')}, which is never unpickled")

    def persistent_load(self, pid: Any) -> Array:
        _, stored, key, *_ = pid
        if stored not in _STORED.values():
            raise ValueError("a tensor has no known type")
        if key not in self._storages:
            values = np.frombuffer(self._archive.read(f"{self._folder}data/{key}"), stored)
            # A bfloat16 is the upper half of a float32.
            widened = stored == _STORED["BFloat16"]
            self._storages[key] = (values.astype("u4") << 16).view("f4") if widened else values
        return self._storages[key]


def _tensor(storage: Array, offset: int, shape: Any, strides: Any) -> Array:
    """NumPy refuses a view that reaches outside its storage."""
    size = storage.itemsize
    steps = [size * int(stride) for stride in strides]
    return np.ndarray(shape, storage.dtype, storage, size * int(offset), steps)


def open_tensors(location: Location, options: InputOptions, known: Known) -> Reader:
    """One tensor is read as a .npy file is, and a dict of them as an .npz file."""
    location.check_unpacked_size()
    errors = pickle.UnpicklingError, ValueError, TypeError, LookupError, AttributeError
    with location.reading(_FIX, *errors, OverflowError, MemoryError, RuntimeError):
        with location.open() as file:
            saved = _Tensors(zipfile.ZipFile(file)).load()
        named = saved if isinstance(saved, Mapping) else {"": saved}
        size = sum(map(_bytes_as_array, named.values()))
        Limit.UNPACKED_BYTES.check(size, location.name, "Save it as Parquet.")
        arrays = {str(name): as_column(np.asarray(own)) for name, own in named.items()}
    if isinstance(saved, Mapping):
        return NpzFile(location, arrays=arrays)
    return NpyFile(location, options, known, arrays[""])


def _bytes_as_array(value: object) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes
    items = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(own, str | int | float) for own in items):
        raise ValueError("it holds more than tensors, and lists of words or numbers")
    return len(items) * max((4 * len(own) for own in items if isinstance(own, str)), default=8)
