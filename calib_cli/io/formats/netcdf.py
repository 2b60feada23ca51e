"""NetCDF files and xarray's objects, as a table."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa

from calib_cli.errors import CalibError, Limit, quoted
from calib_cli.io.formats.accumulation import accumulation_of
from calib_cli.io.formats.base import Members, Reader, Roles, Unparsed, streamed
from calib_cli.io.formats.frames import to_arrow
from calib_cli.io.formats.grid_points import STATION, GridPoints, coordinates_of
from calib_cli.io.location import Location
from calib_cli.io.names import Names, member_column
from calib_cli.io.reshaping.where import column_of
from calib_cli.maths.arrays import Array
from calib_cli.options import InputOptions

_FIX = "Check that it is a whole NetCDF file."
_FEWEST_CELLS, _MOST_CELLS = 1 << 20, 1 << 24
_UNWRITTEN = 9.9e36
"""NetCDF fills the floats that were never written with 9.969e36, and need not say so."""


class LabelledArrays(Reader):
    """A row for each cell of the largest variable. Smaller ones repeat along what they lack.

    The members of an ensemble stay together as a list, which spares collecting them again.
    """

    def __init__(self, data: Any, options: InputOptions, name: str = "The table") -> None:
        self._data = data
        self._points: GridPoints | None = None
        with self._opened() as dataset:
            if not dataset.data_vars:
                raise CalibError(f"{name} has no variables. Is the data in a group within it?")
            largest = max(dataset.data_vars.values(), key=lambda own: (own.size, own.ndim))
            Limit.CELLS.check(largest.size, name, "Select stations or a region first.")
            names = dict.fromkeys([*largest.dims, *dataset.coords, *dataset.data_vars])
            fitting = [own for own in names if {*dataset[own].dims} <= {*largest.dims}]
            bounds = {own.attrs.get("bounds") for own in dataset.variables.values()}
            self._others = [own for own in dataset.data_vars if own not in {*fitting, *bounds}]
            totals = {own: accumulation_of(dataset[own], options.accumulation) for own in fitting}
            self._totals = {own: found for own, found in totals.items() if found}
            member = _listed_dimension(Names(map(str, fitting), name), largest.sizes, options)
            Limit.DRAWS.check(largest.sizes.get(member, 0), name)
            self._sizes = {dim: size for dim, size in largest.sizes.items() if dim != member}
            self._member = [member] if member else []
            self._block_rows = _block_cells(largest, self._sizes) // largest.sizes.get(member, 1)
            self.schema = self._table(dataset, fitting, dict.fromkeys(self._sizes, slice(1))).schema
            self._members = member and Members(member, tuple(dataset[member].values.tolist()))
            self._grid = coordinates_of(Names(self.schema.names, name)) or []
            dims = {dim for own in self._grid for dim in dataset[own].dims}
            # A moving platform has coordinates too, which change with time.
            plane = [dim for dim in dims if dataset[dim].dtype.kind not in "mM"]
            if [self._sizes.get(dim, 0) > 1 for dim in plane] != [True, True] or len(dims) > 2:
                self._grid = []

    def is_grid(self) -> bool:
        return bool(self._grid)

    def keep_nearest(self, stations: Mapping[str, Array]) -> None:
        with self._opened() as dataset:
            grid = (dataset[own].reset_coords(drop=True) for own in self._grid)
            points = self._points = GridPoints.nearest(next(grid), next(grid), stations)
        count = len(next(iter(points.coordinates.values())))
        cells = math.prod(own.stop - own.start for own in points.box.values())
        self._block_rows = max(self._block_rows // cells, 1) * count
        self._sizes = {dim: n for dim, n in self._sizes.items() if dim not in points.box}
        self._sizes[STATION] = count
        rows = math.prod(self._sizes.values())
        Limit.CELLS.check(rows, "The grid, at every place in --truth,", "Keep fewer places.")
        kept = (own for own in self.schema if own.name not in {*self._grid, *points.box})
        self.schema = pa.schema([*kept, *pa.table(points.coordinates).schema])

    def _opened(self) -> AbstractContextManager[Any]:
        data = self._data
        return nullcontext(
            data if hasattr(data, "data_vars") else data.to_dataset(name=data.name or "values")
        )

    def parts(self, columns: Sequence[str], roles: Roles) -> Iterator[Unparsed]:
        return streamed(self._batches(columns))

    def _batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        with self._opened() as dataset:
            for block in _blocks(self._sizes, self._block_rows):
                yield from self._table(dataset, columns, block).to_batches()

    def _table(self, dataset: Any, columns: Sequence[str], block: dict[str, slice]) -> pa.Table:
        found, lengths = {}, {dim: len(range(self._sizes[dim])[own]) for dim, own in block.items()}
        for name in columns:
            variable = self._variable(dataset, name, block)
            member = {dim: variable.sizes[dim] for dim in self._member if dim in variable.dims}
            cells = _cells(str(name), variable, lengths | member)
            for size in member.values():
                cells = pa.FixedSizeListArray.from_arrays(cells, size)
            found[str(name)] = cells
        return pa.table(found)

    def _variable(self, dataset: Any, name: str, block: dict[str, slice]) -> Any:
        from xarray import Variable

        points = self._points
        if points and name in points.coordinates:
            return Variable(STATION, points.coordinates[name][block[STATION]])
        variable, part = dataset[name].variable, block | (points.box if points else {})
        if total := self._totals.get(name):
            variable = total.amounts(variable, part)
        else:
            variable = variable.isel(part, missing_dims="ignore")
        return points.pick(variable, block[STATION]) if points else variable

    def changes(self) -> dict[str, str]:
        found = {name: own.notice(name) for name, own in self._totals.items()}
        if points := self._points:
            found |= dict.fromkeys(points.coordinates, points.notice())
        return found

    def listed_members(self) -> Members | None:
        return self._members or None

    def left_out(self) -> list[str]:
        return [f"the variable {quoted(name)} (other dimensions)" for name in self._others]


class NetCdfFile(LabelledArrays):
    def __init__(self, location: Location, options: InputOptions, *_: object) -> None:
        self._location = location
        super().__init__(None, options, location.name)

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


def _listed_dimension(names: Names, sizes: Mapping[str, int], options: InputOptions) -> str | None:
    """That of the members, unless an option needs a row for each."""
    member = member_column(names)
    chosen = {names.find(column_of(text)) for text in options.where}
    wanted = member and sizes.get(member, 0) > 1 < len(sizes)
    return member if wanted and not options.long and member not in chosen else None


def _block_cells(variable: Any, sizes: dict[str, int]) -> int:
    """Where it can, a block spans the file's compressed chunks, so that each is unpacked once."""
    chunks = variable.encoding.get("preferred_chunks", {})
    spans = (variable.size * chunks.get(dim, 1) // size for dim, size in sizes.items() if size > 1)
    return int(np.clip(next(spans, 0), _FEWEST_CELLS, _MOST_CELLS))


def _blocks(sizes: dict[str, int], room: int) -> Iterator[dict[str, slice]]:
    """Consecutive blocks of at most `room` rows."""
    cuts = []
    for size in reversed(sizes.values()):
        step = max(min(size, room), 1)
        cuts.append([slice(start, start + step) for start in range(0, size, step)])
        room //= max(size, 1)
    return (dict(zip(sizes, block, strict=True)) for block in product(*reversed(cuts)))


def _cells(name: str, variable: Any, shape: dict[str, int]) -> pa.Array:
    """The values in the order of these dimensions, repeated along those that they lack."""
    if {*variable.dims} == shape.keys():
        return to_arrow(name, _values(variable.load().transpose(*shape).values.ravel()))
    # Converting each value once, and repeating it in Arrow, is much quicker for text.
    places = variable.copy(data=np.arange(variable.size, dtype=np.int32).reshape(variable.shape))
    cells = to_arrow(name, _values(variable.values.ravel()))
    return cells.take(places.set_dims(shape).values.ravel())


def _values(stored: Array) -> Array:
    if stored.dtype.kind == "S":
        return np.strings.strip(np.strings.decode(stored))
    if stored.dtype.kind == "f":
        stored = np.where(stored > _UNWRITTEN, np.nan, stored)
    return stored.astype(stored.dtype.newbyteorder("="), copy=False)
