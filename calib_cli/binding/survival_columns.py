"""lifelines saves survival curves with a row for each time, and a column for each person."""

import numpy as np

from calib_cli.errors import CalibError, RowError
from calib_cli.io.cells.numbers import number_in, numbers, parse_numbers
from calib_cli.io.formats.base import Roles
from calib_cli.io.formats.frames import Frame
from calib_cli.io.names import is_row_index
from calib_cli.io.rows import Rows
from calib_cli.io.source import Source
from calib_cli.maths.arrays import Floats

_FEWEST_PEOPLE = 20
_PERSON = "Unnamed: 0"
"""What the column of labels is called if pandas transposes the table before it is saved."""


class CurvesByPerson(Frame):
    def changes(self) -> dict[str, str]:
        notice = (
            "The forecasts have a column for each person, as lifelines writes them. Each is read as"
            " a row, and is matched to --truth by position."
        )
        return dict.fromkeys(self.schema.names, notice)


def time_column(names: list[str]) -> str | None:
    """The one column that is not named by a number, if it is the index of so wide a table."""
    if len(names) <= _FEWEST_PEOPLE:
        return None
    index = next((n for n in (names[0], names[-1]) if is_row_index(n) or n == "timeline"), None)
    numbered = index and all(number_in(name) is not None for name in names if name != index)
    return index if numbered else None


def curves_by_person(source: Source) -> CurvesByPerson | None:
    """A column for each time. None unless the chances fall with time, down every column."""
    if not (index := time_column(source.stored)):
        return None
    columns = [index, *(name for name in source.stored if name != index)]
    rows = source.read(columns, Roles(numbers=columns))
    parts = []
    for batch in rows.batches(columns):
        parts.append(np.array([parse_numbers(batch.column(name)).values for name in columns]))
        if not _are_curves(parts[-1][0], parts[-1][1:]):
            return None
    if not parts:
        return None
    table = np.hstack(parts)
    times, chances = table[0], table[1:]
    # Rows that are alike would fall in both directions, and a first row is numbered 0.
    falls = (chances[:, -1] < chances[:, 0]).any() or (len(times) == 1 and times[0] > 0)
    if not (falls and _are_curves(times, chances)):
        return None
    _refuse_bad_cells(source, rows, [columns[at] for at in np.flatnonzero(np.isnan(table).any(1))])
    by_time = dict(zip(map(repr, times.tolist()), chances.T, strict=True))
    return CurvesByPerson({_PERSON: columns[1:], **by_time})


def _are_curves(times: Floats, chances: Floats) -> bool:
    """Curves that fall along the rows, too, have a row for each person already. NaN is missing."""
    in_order = (np.diff(times) > 0).all() and not (np.diff(chances) > 1e-12).any()
    is_unsorted = (np.diff(chances, axis=0) > 0).any()
    return bool(in_order and is_unsorted and not ((chances < 0) | (chances > 1)).any())


def _refuse_bad_cells(source: Source, rows: Rows, names: list[str]) -> None:
    """Once the table is turned, a cell's line is no longer known."""
    try:
        for batch in rows.batches(rows.with_places(names)):
            for name in names:
                numbers(batch, name)
    except RowError as error:
        raise CalibError(f"{source.place_of(error.row)}: {error.message}") from None
