"""NetCDF files and xarray's objects, as the table that `to_dataframe` would give."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa

from calib_cli.errors import CalibError, Limit, quoted
from calib_cli.io.formats.base import Reader, Roles, Unparsed, streamed
from calib_cli.io.formats.frames import to_table
from calib_cli.io.location import Location
from calib_cli.io.rows import BATCH_ROWS
from calib_cli.maths.arrays import Array

_FIX = "Check that it is a whole NetCDF file."
_UNWRITTEN = 9.9e36
"""NetCDF fills the floats that were never written with 9.969e36, and need not say so."""


class LabelledArrays(Reader):
    """A row for each cell of the largest variable. Smaller ones repeat along what they lack."""

    def __init__(self, data: Any, name: str = "The table") -> None:
        self._data = data
        with self._opened() as dataset:
            if not dataset.data_vars:
                raise CalibError(f"{name} has no variables. Is the data in a group within it?")
            largest = max(dataset.data_vars.values(), key=lambda own: (own.size, own.ndim))
            self._sizes: dict[str, int] = dict(largest.sizes)
            Limit.CELLS.check(largest.size, name, "Select stations or a region first.")
            names = dict.fromkeys([*self._sizes, *dataset.coords, *dataset.data_vars])
            fitting = [own for own in names if {*dataset[own].dims} <= self._sizes.keys()]
            bounds = {own.attrs.get("bounds") for own in dataset.variables.values()}
            self._others = [own for own in dataset.data_vars if own not in {*fitting, *bounds}]
            first = dict.fromkeys(self._sizes, slice(1))
            self.schema = _table(dataset, fitting, first).schema

    def _opened(self) -> AbstractContextManager[Any]:
        data = self._data
        return nullcontext(
            data if hasattr(data, "data_vars") else data.to_dataset(name=data.name or "values")
        )

    def parts(self, columns: Sequence[str], roles: Roles) -> Iterator[Unparsed]:
        return streamed(self._batches(columns))

    def _batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        with self._opened() as dataset:
            for block in _blocks(self._sizes):
                yield from _table(dataset, columns, block).to_batches()

    def left_out(self) -> list[str]:
        return [f"the variable {quoted(name)} (other dimensions)" for name in self._others]


class NetCdfFile(LabelledArrays):
    def __init__(self, location: Location, *_: object) -> None:
        self._location = location
        super().__init__(None, location.name)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        location = self._location
        try:
            import netCDF4  # noqa: F401
            import xarray
        except ImportError:
            raise CalibError(
                f"{location.name} is NetCDF. To read it, install calib with the extra netcdf, or"
                " run: pip install xarray netCDF4"
            ) from None
        # The netCDF library reads zeros past the end of a classic file that was cut short.
        engine = "scipy" if location.head()[:4] in (b"CDF\1", b"CDF\2") else "netcdf4"
        errors = ValueError, RuntimeError, TypeError, LookupError, OverflowError
        with (
            location.reading(_FIX, *errors),
            xarray.open_dataset(
                _path_or_bytes(location), engine=engine, decode_timedelta=True, cache=False
            ) as dataset,
        ):
            yield dataset


def _path_or_bytes(location: Location) -> str | bytes:
    if isinstance(location.path, str) and not location.filesystem:
        return os.path.abspath(location.path)
    Limit.UNPACKED_BYTES.check(location.size, location.name, "Copy it to a local disk.")
    with location.open() as file:
        return bytes(file.read())


def _blocks(sizes: dict[str, int]) -> Iterator[dict[str, slice]]:
    """Consecutive blocks of about a batch of cells, in the order in which they are stored."""
    room, cuts = BATCH_ROWS, []
    for size in reversed(sizes.values()):
        step = max(min(size, room), 1)
        cuts.append([slice(start, start + step) for start in range(0, size, step)])
        room //= max(size, 1)
    return (dict(zip(sizes, block, strict=True)) for block in product(*reversed(cuts)))


def _table(dataset: Any, columns: Sequence[str], block: dict[str, slice]) -> pa.Table:
    shape = {name: len(range(dataset.sizes[name])[own]) for name, own in block.items()}
    found = {}
    for name in columns:
        variable = dataset[name].variable.isel(block, missing_dims="ignore")
        # Converting each value once, and repeating it in Arrow, is much quicker for text.
        cells = to_table({name: _values(variable.values.ravel())})[name]
        if variable.dims != tuple(shape):
            places = variable.copy(data=np.arange(variable.size).reshape(variable.shape))
            cells = cells.take(places.set_dims(shape).values.ravel())
        found[str(name)] = cells
    return pa.table(found)


def _values(stored: Array) -> Array:
    if stored.dtype.kind == "S":
        return np.strings.strip(np.strings.decode(stored))
    if stored.dtype.kind == "f":
        stored = np.where(stored > _UNWRITTEN, np.nan, stored)
    return stored.astype(stored.dtype.newbyteorder("="), copy=False)
