"""A table as parts that can be read apart from each other, again and again, on any worker."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import pyarrow as pa

from calib_cli.io.cells.arrow import plain
from calib_cli.io.cells.row_errors import ROW
from calib_cli.maths.arrays import Flags

BATCH_ROWS = 1 << 18
PART_ROWS = 1 << 20
_BATCH_CELLS = 1 << 20
_MOST_BATCH_CELLS = 1 << 22
_SCAN_ROWS = 1 << 16
_HEAD_ROWS = 256


class Part(Protocol):
    @property
    def size(self) -> int:
        """At most this many rows."""

    def read(self, columns: Sequence[str], batch_rows: int) -> Iterator[pa.RecordBatch]: ...


@dataclass(frozen=True, repr=False, eq=False)
class Rows:
    parts: Sequence[Part]
    types: dict[str, pa.DataType]
    """Text may come dictionary-encoded in any batch."""

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    def batches(
        self, columns: Sequence[str], batch_rows: int = _SCAN_ROWS
    ) -> Iterator[pa.RecordBatch]:
        for part in self.parts:
            yield from part.read(columns, batch_rows)

    def with_places(self, columns: Sequence[str]) -> list[str]:
        """These columns, and those that say where a bad cell of them stands in the files."""
        joined = (ROW + name for name in columns if ROW + name in self.types)
        return unique([*columns, *joined, ROW])

    def head(self, columns: Sequence[str], count: int = _HEAD_ROWS) -> pa.RecordBatch | None:
        return next(rebatch(self.batches(columns, count), count), None)

    def batch_rows(self, columns: Sequence[str]) -> int:
        """How many rows of these columns make a batch.

        Threads take turns at Python's lock after every call on an array, so short arrays are slow.
        Longer ones cost memory, as a thread holds about five copies of its batch.
        """
        width = len(columns)
        lists = [name for name in columns if pa.types.is_nested(self.types[name])]
        if lists and (head := self.head(lists, 16)):
            width += head.nbytes // (8 * len(head))
        # Each column costs a few calls a batch, which a wide table must spread over more cells.
        cells = min(max(_BATCH_CELLS, 2048 * len(columns)), _MOST_BATCH_CELLS)
        return max(1, min(BATCH_ROWS, cells // max(width, 1)))

    def filter(self, columns: Sequence[str], keep: Callable[[pa.RecordBatch], Flags]) -> "Rows":
        return replace(self, parts=[_Filtered(part, columns, keep) for part in self.parts])


@dataclass(frozen=True, repr=False, eq=False)
class InMemory:
    batches: Sequence[pa.RecordBatch]

    @property
    def size(self) -> int:
        return sum(map(len, self.batches))

    def read(self, columns: Sequence[str], batch_rows: int) -> Iterator[pa.RecordBatch]:
        return rebatch((batch.select(columns) for batch in self.batches), batch_rows)


@dataclass(frozen=True, repr=False, eq=False)
class Chain:
    """Small parts read as one, in batches of full size."""

    parts: Sequence[Part]

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    def read(self, columns: Sequence[str], batch_rows: int) -> Iterator[pa.RecordBatch]:
        batches = (batch for part in self.parts for batch in part.read(columns, batch_rows))
        return rebatch(batches, batch_rows)


@dataclass(frozen=True, repr=False, eq=False)
class _Filtered:
    part: Part
    needs: Sequence[str]
    keep: Callable[[pa.RecordBatch], Flags]

    @property
    def size(self) -> int:
        return self.part.size

    def read(self, columns: Sequence[str], batch_rows: int) -> Iterator[pa.RecordBatch]:
        batches = self.part.read(unique([*columns, *self.needs]), max(batch_rows, 1024))
        return rebatch((self._kept(batch, columns) for batch in batches), batch_rows)

    def _kept(self, batch: pa.RecordBatch, columns: Sequence[str]) -> pa.RecordBatch:
        keep = self.keep(batch)
        return batch.select(columns) if keep.all() else batch.select(columns).filter(keep)


def unique(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))


def chained(parts: Iterable[Part], part_rows: int = PART_ROWS // 2) -> list[Part]:
    """Neighbouring parts joined until each is worth a task."""
    runs: list[list[Part]] = []
    size = 0
    for part in parts:
        if not runs or size + part.size > part_rows:
            runs.append([])
            size = 0
        runs[-1].append(part)
        size += part.size
    return [Chain(run) if len(run) > 1 else run[0] for run in runs]


def rebatch(batches: Iterable[pa.RecordBatch], batch_rows: int) -> Iterator[pa.RecordBatch]:
    """Batches of at most `batch_rows`, none empty, and small ones joined."""
    held: list[pa.RecordBatch] = []
    count = 0

    def joined() -> pa.RecordBatch:
        """The pieces are let go, so that they take no memory while their copy is in use."""
        nonlocal held, count
        pieces, held, count = held, [], 0
        return concat(pieces)

    for whole in batches:
        for start in range(0, len(whole), batch_rows):
            batch = whole if len(whole) <= batch_rows else whole.slice(start, batch_rows)
            if count + len(batch) > batch_rows:
                yield joined()
            held.append(batch)
            count += len(batch)
            if 2 * count > batch_rows:
                yield joined()
    if held:
        yield joined()


def concat(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    if len(batches) == 1:
        return batches[0]
    if any(batch.schema != batches[0].schema for batch in batches):
        batches = [decoded(batch) for batch in batches]
    return pa.Table.from_batches(batches).combine_chunks().to_batches()[0]


def decoded(batch: pa.RecordBatch, keeping: int = -1) -> pa.RecordBatch:
    """Undo dictionary encoding, except in columns of at most `keeping` distinct values."""
    columns = [
        cells
        if pa.types.is_dictionary(cells.type) and len(cells.dictionary) <= keeping
        else plain(cells)
        for cells in batch.columns
    ]
    return pa.record_batch(columns, batch.schema.names)


def columns_of(batch: pa.RecordBatch) -> dict[str, pa.Array]:
    return dict(zip(batch.schema.names, batch.columns, strict=True))
