"""Which line of a CSV file is its header, and what separates its cells."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from calib_cli.errors import CalibError, Limit

Known = Callable[[str], bool]
"""Whether a name is one that the reader of this file is looking for."""

_SEPARATORS = ",;\t|"
_LINES_SEARCHED = 100
_MOST_HEADER_ROWS = 3
_NUMBER_LIKE = re.compile(r"[-+.,\d%eE ]*")


class Record(NamedTuple):
    last_line: int
    cells: list[str]


class Header(NamedTuple):
    separator: str
    names: list[str]
    """Blank where a column has none."""
    lines: int
    """How many lines come before the first row."""
    sample: list[list[str]]
    """The first rows."""


def records(text: str, separator: str, strict: bool = False) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * Limit.LINE_BYTES.most))
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    for cells in reader:
        yield Record(reader.line_num, [cell.strip() for cell in cells])


def find_header(text: str, separator: str | None, known: Known) -> Header | None:
    """The line with the most known names; failing that, the one that most looks like a header."""
    separators = _given(separator) if separator else [s for s in _SEPARATORS if s in text] or [" "]
    best: tuple[tuple[int, ...], str, list[Record]] | None = None
    for mark in separators:
        found = [r for r in islice(records(text, mark), _LINES_SEARCHED) if any(r.cells)]
        fullest = max((sum(map(bool, record.cells)) for record in found), default=0)
        for index, record in enumerate(found):
            names = {cell for cell in record.cells if not _NUMBER_LIKE.fullmatch(cell)}
            below = found[index + 1 : index + 4]
            fits = all(len(row.cells) == len(record.cells) for row in below[:1])
            score = (sum(map(known, names)), len(record.cells) > 1 and fits, len(names))
            if best is None or score > best[0]:
                best = score, mark, found[index:]
            # A title fills few cells. Below a header, a cell may be a known name by chance.
            filled = sum(map(bool, record.cells))
            if fits and (2 * filled > fullest if score[0] > 1 else score[0] and filled >= fullest):
                break
    return _stack(best[1], best[2]) if best else None


def _given(separator: str) -> list[str]:
    mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator.lower(), separator)
    if len(mark) != 1 or not mark.isascii() or mark in '"\r\n':
        raise CalibError("--separator must be one character, such as ';', or the word tab.")
    return [mark]


def _stack(separator: str, found: list[Record]) -> Header:
    """pandas writes a header of several levels as several rows, each starting with a blank."""
    names, used = found[0].cells, 1
    for row in found[1:_MOST_HEADER_ROWS]:
        named = list(filter(None, names))
        if (
            names[0]
            or row.cells[0]
            or len(row.cells) != len(names)
            or len(set(named)) == len(named)
        ):
            break
        names = ["_".join(filter(None, pair)) for pair in zip(names, row.cells, strict=True)]
        used += 1
    if 1 < used < len(found) and len(found[used].cells) == len(names):
        pairs = list(zip(names, found[used].cells, strict=True))
        if not any(name and cell for name, cell in pairs):
            names, used = [name or cell for name, cell in pairs], used + 1
    return Header(separator, names, found[used - 1].last_line, [row.cells for row in found[used:]])
