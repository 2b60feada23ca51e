"""Which lines of a CSV file are its header, and what separates its cells."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from calib_cli.errors import CalibError
from calib_cli.io.formats.base import Known
from calib_cli.io.formats.csv.records import Record, records

_SEPARATORS = ",;\t|"
_FIRST_LINES = 25
LINES_SEARCHED = 100
_MOST_HEADER_ROWS = 3
_NUMBER_LIKE = re.compile(r"[-+.,\d%eE ]*")
_ROW_NUMBER_NAME = re.compile(r"(?i).*(id|index|row|no|nr|#)")


@dataclass(frozen=True)
class CsvHeader:
    separator: str
    names: list[str]
    """Blank where a column has none."""
    rows: list[Record]
    """The rows that the header is made of."""
    sample: list[Record]
    """The first rows below it."""

    @property
    def lines(self) -> int:
        """How many lines come before the first row."""
        return self.rows[-1].first_line + self.rows[-1].lines

    @cached_property
    def width(self) -> range:
        """How many cells a row may have: those past the last name are optional."""
        named = max(index + 1 for index, name in enumerate(self.names) if name)
        return range(named, len(self.names) + 1)

    @cached_property
    def whole_rows(self) -> dict[int, list[str]]:
        """The named cells of the sample's rows that have them all, by line."""
        width = self.width[0]
        whole = (row for row in self.sample if len(row.cells) >= width and not row.stray_quote)
        return {row.first_line + 1: row.cells[:width] for row in whole}


def find_header(text: str, separator: str | None, known: Known) -> CsvHeader | None:
    """The line with the most known names; failing that, the one that most looks like a header."""
    separators = [mark for mark in _SEPARATORS if mark in text]
    if not separators or re.match(r'"[^"]+" "', text):
        separators.append(" ")
    candidates = (
        found
        for mark in (_given(separator) if separator else separators)
        for found in _candidates(text, mark, known)
    )
    return max(candidates, key=lambda found: found[0], default=((), None))[1]


def _candidates(text: str, mark: str, known: Known) -> Iterator[tuple[tuple[int, ...], CsvHeader]]:
    """Yield a score and a header for each line in turn, until one line clearly is the header."""
    rows = records(text, mark)
    found = list(islice(rows, _FIRST_LINES))
    # Most files start with their header. Only others need more lines, or a proof of decimal commas.
    is_table = mark == "," and len({len(record.cells) for record in found}) == 1
    if not (is_table and all(found[0].cells) and sum(map(known, found[0].cells)) > 1):
        found += islice(rows, LINES_SEARCHED - _FIRST_LINES)
    found = [record for record in found if any(record.cells)]
    fullest = max((sum(map(bool, record.cells)) for record in found), default=0)
    for index, record in enumerate(found):
        if any(_is_row_under(earlier.cells, record.cells) for earlier in found[:index]):
            continue
        header = _stack(mark, found[index:])
        if _has_row_names(header, text):
            header = replace(header, names=["", *header.names])
        cells = (cell for row in header.rows for cell in row.cells)
        words = {cell for cell in cells if not _NUMBER_LIKE.fullmatch(cell)}
        hits, filled = sum(map(known, words)), sum(map(bool, header.names))
        fits = all(len(row.cells) == len(header.names) for row in header.sample[:1])
        # A cell that holds another separator may be part of a row, split at a decimal comma.
        whole = filter(set(_SEPARATORS).isdisjoint, words)
        lettered = sum(any(map(str.isalpha, word)) for word in whole)
        yield (hits, any(header.names[1:]) and fits, lettered, -record.first_line), header
        # A title fills few cells. Below a header, a cell may be a known name by chance.
        if fits and (2 * filled > fullest if hits > 1 else hits and filled >= fullest):
            return


def _is_row_under(names: list[str], cells: list[str]) -> bool:
    """Whether a line repeats an earlier one, or has numbers where that has only names.

    The names may be words, or numbers after that of an index, as pandas writes an array's.
    """
    named = list(filter(None, names[1:]))
    # A title may hold a year, but it fills few cells.
    are_numbers = len(named) > max(1, len(names) / 2) and all(map(_NUMBER_LIKE.fullmatch, named))
    are_names = are_numbers or not any(map(_NUMBER_LIKE.fullmatch, names))
    has_numbers = any(map(_NUMBER_LIKE.fullmatch, filter(None, cells)))
    return names == cells or (len(names) == len(cells) > 1 and are_names and has_numbers)


def _given(separator: str) -> list[str]:
    mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator.lower(), separator)
    if len(mark) != 1 or not mark.isascii() or mark in '"\r\n':
        raise CalibError("--separator must be one character, such as ';', or the word tab.")
    return [mark]


def _has_repeats(cells: list[str]) -> bool:
    named = list(filter(None, cells))
    return len(set(named)) < len(named)


def _has_row_names(header: CsvHeader, text: str) -> bool:
    """R's write.table starts each row with a name, for which the header has no cell."""
    rows = header.sample
    if not rows or any(len(r.cells) != len(header.names) + 1 and not r.stray_quote for r in rows):
        return False
    first = [row.cells[0] for row in rows]
    # The extra cell may also come from a trailing separator, or an unquoted decimal comma.
    splits = header.separator == "," and all("".join(row.cells[-2:]).isdigit() for row in rows)
    if splits or _has_repeats(first) or not any(row.cells[-1] for row in rows):
        return False
    if all(text.startswith('"', row.start) for row in [*header.rows, *rows]):
        return True
    counts = len(rows) > 2 and first == [str(number + 1) for number in range(len(rows))]
    return counts and not _ROW_NUMBER_NAME.fullmatch(header.names[0])


def _stack(separator: str, found: list[Record]) -> CsvHeader:
    """pandas writes a header of several levels as several rows, the first with repeated names."""
    names, used = found[0].cells, 1
    stacked = names
    for count, (cells, *_) in enumerate(found[1:_MOST_HEADER_ROWS], 2):
        if len(cells) != len(names) or not _has_repeats(stacked):
            break
        stacked = ["_".join(filter(None, pair)) for pair in zip(stacked, cells, strict=True)]
        # A level has a blank above the index, or else words alone: no row of forecasts does.
        words = not any(map(_NUMBER_LIKE.fullmatch, filter(None, cells)))
        if not _has_repeats(stacked) and (words or not stacked[0]):
            names, used = stacked, count
    if 1 < used < len(found) and len(found[used].cells) == len(names):
        pairs = list(zip(names, found[used].cells, strict=True))
        if not any(name and cell for name, cell in pairs):
            names, used = [name or cell for name, cell in pairs], used + 1
    return CsvHeader(separator, names, found[:used], found[used:])
