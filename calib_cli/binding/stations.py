"""Forecasts on a grid are read at the stations of --truth."""

import numpy as np
import pyarrow as pa

from calib_cli.io.cells.numbers import parse_numbers
from calib_cli.io.cells.text import as_text
from calib_cli.io.formats.base import Roles
from calib_cli.io.formats.grid_points import coordinates_of
from calib_cli.io.names import fold_name
from calib_cli.io.source import Source
from calib_cli.maths.arrays import Array


def names_station(column: str) -> bool:
    return fold_name(column).startswith(("station", "site", "stn", "wmo"))


def is_grid(source: Source) -> bool:
    return all(reader.is_grid() for reader in source.readers)


def are_stations(truth: Source, source: Source) -> bool:
    """Whether the forecasts are on a grid, and the observations at places of their own."""
    return is_grid(source) and not is_grid(truth) and bool(coordinates_of(truth.names))


def keep_stations(source: Source, truth: Source) -> None:
    if not (are_stations(truth, source) and (columns := coordinates_of(truth.names))):
        return
    named = [name for name in truth.stored if names_station(name) and not source.names.find(name)]
    stations = _stations(truth, columns, named[:1])
    for reader in source.readers:
        reader.keep_nearest(stations)
    source.read_with(source.readers)


def _stations(truth: Source, coordinates: list[str], named: list[str]) -> dict[str, Array]:
    """The distinct places, with their names unless a station has moved or lacks one."""
    columns = [*coordinates, *named]
    schema = pa.schema((name, pa.string() if name in named else pa.float64()) for name in columns)
    found = schema.empty_table()
    for batch in truth.read(columns, Roles(numbers=coordinates, labels=named)).batches(columns):
        places = [parse_numbers(batch.column(name)).values for name in coordinates]
        own = pa.table([*places, *(as_text(batch.column(name)) for name in named)], schema=schema)
        found = _distinct(pa.concat_tables([found, own.filter(np.isfinite(np.add(*places)))]))
    if named and len(found[named[0]].drop_null().unique()) < len(found):
        found = _distinct(found.select(coordinates))
    return {name: found[name].to_numpy() for name in found.column_names}


def _distinct(table: pa.Table) -> pa.Table:
    return table.group_by(table.column_names, use_threads=False).aggregate([])
