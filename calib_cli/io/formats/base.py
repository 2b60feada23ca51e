"""What every reader provides: a schema, and the rows in parts."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from calib_cli.io.rows import PART_ROWS, Part, rebatch
from calib_cli.maths.arrays import Array

Known = Callable[[str], bool]
"""Whether a name is one that calib looks for. This tells a header from a title."""


class Roles(NamedTuple):
    """How columns will be used. Formats whose cells have no types choose them by this."""

    numbers: Collection[str] = ()
    """Stored as floats, if they are numbers."""
    labels: Collection[str] = ()
    """Few distinct values, kept as typed."""
    verbatim: Collection[str] = ()
    """A comma in these is never a decimal mark."""
    guessed: Collection[str] = ()
    """Stored as numbers only if that loses nothing, as it would for 007."""


class FilePart(NamedTuple):
    """Consecutive rows of one file that are cheap to read again."""

    rows: Part
    rows_before: int
    """Added to the rows' numbers. They count from 1, unless `types` has a column `ROW` of them."""
    types: Mapping[str, pa.DataType] = {}
    """Where given, these replace the types in the reader's schema."""


class Unparsed(NamedTuple):
    """Consecutive rows that are slow to read again, so they are parsed once and stored."""

    nbytes: int
    parse: Callable[[], tuple[pa.RecordBatch, Any]]
    """Runs on a worker. Gives the rows, and findings for `Reader.learn`."""
    rows_before: int = 0
    is_portable: bool = False
    """Whether `parse` is worth sending to another machine."""


class Members(NamedTuple):
    """A dimension of an array that is read as lists."""

    column: str
    labels: tuple[Any, ...]


class Reader(Protocol):
    """A reader inherits from this, sets `schema` and defines `parts`."""

    schema: pa.Schema

    def parts(self, columns: Sequence[str], roles: Roles) -> Iterator[FilePart | Unparsed]:
        """All rows, in order, with at least these columns."""

    def learn(self, part: FilePart, findings: Any) -> FilePart:
        """Called for each parsed part, in order. Returns it, renumbered if need be."""
        return part

    def settle(self) -> bool:
        """Called once all parts are parsed. True asks for them to be read again.

        The end of a file can change the meaning of its start, as a late decimal comma does.
        """
        return False

    def place(self, number: int) -> str:
        """Where users will find the row that has this number."""
        return f"row {number:,}"

    def left_out(self) -> list[str]:
        """What the file holds beside its table, in words, such as "line 9 (totals)"."""
        return []

    def class_names(self) -> list[str]:
        """The names of the classes in a list column, if the file has them beside its table."""
        return []

    def changes(self) -> dict[str, str]:
        """A notice for each column whose values are not read as they are stored."""
        return {}

    def listed_members(self) -> Members | None:
        """The members that each row holds, where --long would give a row for each."""
        return None

    def is_grid(self) -> bool:
        """Whether the rows are the cells of a grid of latitudes and longitudes."""
        return False

    def keep_nearest(self, stations: Mapping[str, Array]) -> None:
        """Make a grid give rows for these latitudes and longitudes only. Names may follow them."""
        return

    def serial_dates(self) -> list[str]:
        """The columns that were read and seem to hold a spreadsheet's numbers for dates."""
        return []


def streamed(batches: Iterable[pa.RecordBatch]) -> Iterator[Unparsed]:
    """The parts of a format whose library hands over one batch after another."""
    before = 0
    for batch in rebatch(batches, PART_ROWS // 8):
        yield Unparsed(batch.nbytes, partial(_as_it_is, batch), before)
        before += len(batch)


def _as_it_is(batch: pa.RecordBatch) -> tuple[pa.RecordBatch, None]:
    return batch, None
