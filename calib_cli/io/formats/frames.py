"""Tables already in memory: pandas, Polars, Arrow, or a dict of arrays."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from calib_cli.errors import CalibError, quoted
from calib_cli.io.formats.base import FilePart, Reader, Roles
from calib_cli.io.names import flat_name
from calib_cli.io.rows import PART_ROWS, InMemory

_SAMPLE_ROWS = 1000
_MISSING = ("nan", "<NA>", "NaT")


class Frame(Reader):
    """Converting Python objects is slow, so only the columns that are read are converted."""

    def __init__(self, data: Any) -> None:
        self._columns = _columns(data)
        if len({len(values) for _, values in self._columns}) > 1:
            raise CalibError("The columns differ in length. Give each one value for each row.")
        self.schema = pa.schema(
            (name, to_arrow(name, _head(values)).type) for name, values in self._columns
        )

    def parts(self, columns: Sequence[str], roles: Roles) -> Iterator[FilePart]:
        values = dict(self._columns)
        table = to_table({name: values[name] for name in columns})
        # The schema was made from a sample, and the whole of a column may have another type.
        types = {field.name: field.type for field in table.schema}
        step = max(min(PART_ROWS, len(table) // 8), PART_ROWS // 8)
        for start in range(0, len(table), step):
            yield FilePart(InMemory(table.slice(start, step).to_batches()), start, types)


def to_table(columns: Mapping[str, Any]) -> pa.Table:
    return pa.table({name: to_arrow(name, values) for name, values in columns.items()})


def _columns(data: Any) -> list[tuple[str, Any]]:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame):
        index = data.index
        named = [name for name in index.names if name is not None and name not in data.columns]
        pairs = [*((name, index.get_level_values(name)) for name in named), *data.items()]
        return [(flat_name(name), values) for name, values in pairs]
    if isinstance(data, np.ndarray) and data.dtype.names:
        # scikit-survival keeps its outcomes in such a structured array.
        data = {name: np.ascontiguousarray(data[name]) for name in data.dtype.names}
    if isinstance(data, Mapping):
        for name, values in data.items():
            if isinstance(values, str) or not hasattr(values, "__len__"):
                raise CalibError(f"Column {quoted(name)} must be an array, one value for each row.")
        return [(flat_name(name), values) for name, values in data.items()]
    if hasattr(data, "collect"):
        data = data.collect()
    if not hasattr(data, "__arrow_c_stream__"):
        raise CalibError(
            f"Cannot read a {type(data).__name__}. Give a path, a list of paths, a pandas, Polars "
            "or Arrow table, or a dict of arrays."
        )
    table = pa.table(data)
    return list(zip(table.column_names, table.columns, strict=True))


def _head(values: Any) -> Any:
    return values.iloc[:_SAMPLE_ROWS] if hasattr(values, "iloc") else values[:_SAMPLE_ROWS]


def to_arrow(name: str, values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, np.ndarray) and values.ndim > 1:
        inner = to_arrow(name, values.reshape(-1, *values.shape[2:]))
        return pa.FixedSizeListArray.from_arrays(inner, values.shape[1])
    # NaN may stay in floats, where it already means missing, and a scan for it is saved.
    floats = getattr(getattr(values, "dtype", None), "kind", None) == "f"
    try:
        converted = pa.array(values, from_pandas=not floats)
    except (pa.ArrowException, OverflowError, TypeError):
        converted = None
    if converted is None or isinstance(converted.type, pa.BaseExtensionType):
        # Mixed objects, periods and intervals are read as they would be from a CSV file.
        text = (None if value is None else str(value) for value in values)
        return pa.array([None if cell in _MISSING else cell for cell in text], pa.string())
    return converted
