"""The rows of totals and averages that a spreadsheet has under its table."""

import re
from collections.abc import Iterable
from decimal import Decimal
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calib_cli.io.cells.arrow import flags
from calib_cli.io.cells.numbers import parse_numbers
from calib_cli.io.formats.csv.decimal_marks import as_decimal, with_point
from calib_cli.io.formats.csv.header import CsvHeader
from calib_cli.io.formats.csv.records import records
from calib_cli.io.formats.text import Block
from calib_cli.maths.arrays import Floats, Integers

_LABEL = (
    r"(?i)(^|[ _-])((sub|grand)?totals?|sum|mean|average|avg|overall|all|totale|totaal|totalt"
    r"|summe|summa|somme|suma|gesamt[a-z]*|[a-z]*ergebnis|mittelwert|moyenne"
    r"|итого|合計|合计)($|[ :])"
)
_LAST_LINES = 8
_TAIL_BYTES = 256
_FEWEST_ROWS = 5
"""Among fewer rows, one without a label may be the sum of the others by chance."""
_MOST_OF_SUM = 0.75
"""A cell under this share of its column's sum may be a weighted mean."""

LastRows = dict[int, list[str]]
"""Cells, by line."""


class Suspect(NamedTuple):
    """A last row that looks like totals. Only the sums of the whole file can tell."""

    line: int
    numbers: dict[int, Decimal]
    """By column."""
    stands_apart: bool
    """Whether it shares no date, model or other text with the rows above."""


def last_rows(block: Block, header: CsvHeader) -> LastRows:
    data, width = block.data, header.width
    blank = b' \t\r\n"' + header.separator.encode()
    # Stripping copies, so the last bytes are tried first.
    tail = data[-_TAIL_BYTES:]
    kept = len(tail.rstrip(blank))
    start = len(data) - len(tail) + kept if kept else len(data.rstrip(blank))
    line_end = b"\n" if b"\n" in data else b"\r"
    for _ in range(_LAST_LINES):
        start = data.rfind(line_end, 0, max(start, 0))
    found = list(records(data[start + 1 :].decode(), header.separator, width))
    first = block.first_line + block.lines - sum(record.lines for record in found)
    rows = (record for record in found if len(record.cells) >= width[0] and any(record.cells))
    return {first + record.first_line: record.cells[: width[0]] for record in rows}


def suspect_of(rows: LastRows, marks: list[str]) -> Suspect | None:
    """The last row with numbers, if it has a label such as Total or stands far above the others."""
    for line in sorted(rows, reverse=True):
        cells = dict(enumerate(rows[line]))
        numbers = {i: n for i in cells if (n := as_decimal(cells[i], marks[i])) is not None}
        if numbers:
            break
    else:
        return None
    above = [row for at, row in rows.items() if at < line]
    text = {i: cell for i, cell in cells.items() if cell and i not in numbers}
    new = [cell for i, cell in text.items() if all(row[i] != cell for row in above)]

    def is_large(i: int) -> bool:
        others = (as_decimal(row[i], marks[i]) or Decimal() for row in reversed(above))
        return all(2 * abs(other) < abs(numbers[i]) for other in others)

    if any(re.search(_LABEL, cell) for cell in new) or 2 * sum(map(is_large, numbers)) > len(
        numbers
    ):
        return Suspect(line, numbers, len(new) == len(text)) if len(above) > 1 else None
    return None


def total_lines(
    blocks: Iterable[tuple[list[pa.Array], Integers]], last: Suspect, marks: list[str]
) -> list[int]:
    """The lines of totals and subtotals. There are none unless the last row sums up the table.

    A series called Total, forecast for many dates, is thus kept.
    """
    running = np.zeros((2, len(last.numbers)))
    candidates: list[tuple[int, Floats, Floats, bool]] = []
    for columns, lines in blocks:
        cleaned = (with_point(columns[i], marks[i], True) for i in last.numbers)
        values = np.stack([parse_numbers(cells).values for cells in cleaned], axis=1)
        matches = (pc.match_substring_regex(cells, _LABEL) for cells in columns)
        labelled = flags(reduce(pc.or_kleene, matches))
        chosen = labelled | (lines == last.line)
        counted = (np.abs(values) < 1e150) & ~chosen[:, None]
        sums = running + np.stack([np.where(counted, values, 0), counted], axis=1).cumsum(axis=0)
        candidates += zip(
            lines[chosen], values[chosen], sums[chosen], labelled[chosen], strict=True
        )
        running = sums[-1] if len(sums) else running
    found, before = [], np.zeros_like(running)
    for line, row, sums, has_label in candidates:
        spans = [sums] if line == last.line else [sums, sums - before]
        if any(_sums_up(row, span, last, bool(has_label)) for span in spans):
            found.append(int(line))
        before = sums
    return found if last.line in found else []


def _sums_up(row: Floats, above: Floats, last: Suspect, has_label: bool) -> bool:
    """Whether a row holds the sums or means of those above, given as their sums and counts.

    Cells may have been rounded after they were added. In a row with a label and nothing else, some
    cells may be ratios: most must agree, or else all the others must lie far below their sums, as
    weighted means do. In any other row, all must be sums.
    """
    sums, counts = above
    places = [int(number.as_tuple().exponent) for number in last.numbers.values()]
    unit = 10.0 ** np.clip(places, -300, 0)
    rounding = np.where(unit < 1, unit, 0)
    is_sum = np.abs(row - sums) <= rounding * np.sqrt(counts) + 1e-9 * np.abs(sums)
    if has_label and last.stands_apart:
        is_mean = np.abs(row - sums / np.maximum(counts, 1)) < rounding + 1e-12 * (unit < 1)
        most_agree = 2 * np.sum((is_sum | is_mean) & (counts > 0)) > np.sum(~np.isnan(row))
        is_ratio = (counts > 1) & (np.abs(row) < _MOST_OF_SUM * np.abs(sums))
        has_count = np.any(is_sum & (unit == 1) & (np.abs(row) > 10))
        return bool(most_agree or (has_count and np.all(is_sum | is_ratio | np.isnan(row))))
    is_telling = counts.min() >= _FEWEST_ROWS and np.sum(np.abs(row) > 10 * unit) > 1
    return bool(is_sum.all() and (has_label or is_telling))
