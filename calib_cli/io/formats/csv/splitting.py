"""A block of CSV as columns of text, with the line of each row."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from calib_cli.errors import RowError, quoted
from calib_cli.io.cells.numbers import parse_numbers
from calib_cli.io.formats.csv.header import CsvHeader
from calib_cli.io.formats.csv.records import Record, records
from calib_cli.io.formats.text import Block
from calib_cli.maths.arrays import Array, Integers
from calib_cli.text import counted

FLOAT = re.compile(r"(?i)[-+]?([\d.]+(e[-+]?\d+)?|nan.*|inf(inity)?)")
_BOM = "\ufeff"

Split = tuple[list[pa.Array], Integers]
"""Columns of text, and the line on which each row starts."""


class Splitter:
    """Empty rows are dropped, and so is the header where files were joined end to end."""

    def __init__(self, header: CsvHeader, types: Mapping[int, pa.DataType] | None = None) -> None:
        """The columns at the positions in `types` may come as codes or floats, and not as text."""
        self._header, self._types, self._width = header, types or {}, header.width
        self._header_rows = [_trimmed(row.cells) for row in header.rows]
        self._header_cells = {"", *(cell for row in self._header_rows for cell in row)}
        self.repeated_headers: set[int] = set()
        """Their lines."""

    def split(self, block: Block, indices: Sequence[int]) -> Split:
        """A `RowError` has the line as its row, and a message that follows the line's name."""
        if block.is_standard:
            split = self._with_arrow(block, indices, self._types)
            if not split and pa.float64() in self._types.values():
                as_text = {at: kind for at, kind in self._types.items() if kind != pa.float64()}
                split = self._with_arrow(block, indices, as_text)
            if split:
                return split
        cells: list[list[str | None]] = [[] for _ in indices]
        lines = []
        for record in records(block.data.decode(), self._header.separator, self._width):
            line = block.first_line + record.first_line
            if self._is_row(record, line):
                lines.append(line)
                for column, index in zip(cells, indices, strict=True):
                    column.append(record.cells[index] or None)
        return [pa.array(column, pa.string()) for column in cells], np.array(lines, np.int64)

    def _is_row(self, record: Record, line: int) -> bool:
        cells = record.cells
        if not any(cells):
            return False
        if cells[-1] in self._header_cells and self._is_header(cells, line):
            self.repeated_headers.add(line)
            return False
        if record.stray_quote:
            raise RowError(
                ": a quote is opened and not closed where its cell ends. "
                'Close it; a quote inside a cell is written twice, as "".',
                line,
            )
        if len(cells) < self._width[0] or any(cells[self._width[-1] :]):
            separator = self._header.separator
            raise RowError(
                f" has {counted(len(cells), 'cell')}, but the header has "
                f"{self._width[0]}: {quoted(separator.join(cells), 40)}. Mend or remove the row; "
                f"a cell that holds {separator!r} needs quotes.",
                line,
            )
        return True

    def _is_header(self, cells: list[str], line: int) -> bool:
        own = _trimmed([cells[0].removeprefix(_BOM).strip('"'), *cells[1:]])
        if own not in self._header_rows and sorted(own) == sorted(self._header_rows[0]):
            raise RowError(
                " repeats the header with its columns in another order. "
                "Keep the tables in separate files, and name them all.",
                line,
            )
        return own in self._header_rows

    def _with_arrow(
        self, block: Block, indices: Sequence[int], wanted: Mapping[int, pa.DataType]
    ) -> Split | None:
        """None unless the block has only whole rows and empty lines, and fits the types."""
        data, separator = block.data, self._header.separator
        types = {str(i): wanted.get(i, pa.string()) for i in indices}
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=len(data) + 1,
                    column_names=list(map(str, range(self._width[-1]))),
                ),
                pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False,
                    column_types=types,
                    include_columns=list(types),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            return None
        lines: Integers | None = np.arange(block.lines)
        if len(table) != block.lines:
            lines = _first_lines(block, separator, self._width[-1])
        if lines is None or len(lines) != len(table) or not len(table):
            return None
        columns = [_without_padding(column.chunk(0)) for column in table.combine_chunks().columns]
        if all(cells.null_count for cells in columns):
            blank = rf'(?:[ \t"{re.escape(separator)}]|\xc2\xa0)++[\r\n]'
            if re.match(blank.encode(), data) or re.search(rf"[\r\n]{blank}".encode(), data):
                return None
        if self._may_hold_header(data, columns, indices):
            return None
        return columns, lines + block.first_line

    def _may_hold_header(
        self, data: bytes, columns: list[pa.Array], indices: Sequence[int]
    ) -> bool:
        """A quick test: whether a name of the header stands in each of the first two columns."""
        if b"\xef" in data and _BOM.encode() in data:
            return True
        names = (self._header.names[index] for index in indices)
        named = [(name, cells) for name, cells in zip(names, columns, strict=True) if name]
        # A name that is a word would not have been read as a float.
        if any(cells.type == pa.float64() and not FLOAT.fullmatch(name) for name, cells in named):
            return False
        return all(map(self._has_header_cell, [cells for _, cells in named[:2]] or columns))

    def _has_header_cell(self, cells: pa.Array) -> bool:
        if cells.type == pa.float64():
            numbers = parse_numbers(pa.array([*self._header_cells], pa.string())).values
            return bool(pc.is_in(cells, pa.array(numbers)).true_count)
        # Letters sort after digits, so a column of numbers is seen at once to hold no name.
        cells = _distinct_if_coded(cells)
        highest = _bytes_of(cells).max(initial=0)
        names = [name for name in self._header_cells if name and max(name.encode()) <= highest]
        return bool(names and pc.is_in(cells, pa.array(names, pa.string())).true_count)


def _first_lines(block: Block, separator: str, width: int) -> Integers | None:
    """The line on which each row starts. None if a row of several lines may be several rows."""
    view = np.frombuffer(block.data, np.uint8)
    ends = np.flatnonzero(view == ord("\n"))
    if len(ends) != block.lines:
        return None

    def before_ends(mark: str) -> Integers:
        return np.searchsorted(np.flatnonzero(view == ord(mark)), ends)

    last = np.flatnonzero(before_ends('"') % 2 == 0)
    first = np.concatenate([[0], last[:-1] + 1])
    if (first < last).any():
        is_full = np.diff(before_ends(separator), prepend=0) == width - 1
        if np.add.reduceat(is_full, first, dtype=np.int64).max() > 1:
            return None
    lengths = np.diff(ends, prepend=-1) - 1 - (view[ends - 1] == ord("\r"))
    lines: Integers = first[lengths[first] > 0]
    return lines


def _trimmed(cells: list[str]) -> list[str]:
    """Without the blank cells at the end."""
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]


def _distinct_if_coded(cells: pa.Array) -> pa.Array:
    return cells.dictionary if isinstance(cells, pa.DictionaryArray) else cells


def _bytes_of(text: pa.Array) -> Array:
    return np.frombuffer(text.buffers()[2] or b"", np.uint8)


def _without_padding(cells: pa.Array) -> pa.Array:
    if cells.type == pa.float64():
        return cells
    text = _distinct_if_coded(cells)
    # As signed numbers, the bytes of every kind of white space are at most that of a space.
    if _bytes_of(text).view(np.int8).min(initial=127) > ord(" "):
        return cells
    trimmed = pc.utf8_trim_whitespace(text)
    if trimmed.equals(text):
        return cells
    trimmed = pc.if_else(pc.equal(trimmed, ""), None, trimmed)
    return trimmed if text is cells else trimmed.take(cells.indices)
