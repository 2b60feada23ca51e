"""Rows set aside between stages: in memory if they are few, else as Arrow streams on disk."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from calib_cli.maths.arrays import Integers
from calib_cli.sources.rows import Chain, InMemory, Part, rebatch
from calib_cli.sources.workspace import scratch_error

MEMORY_BYTES = 1 << 24
"""A stage smaller than this never touches the disk."""


@dataclass(frozen=True, repr=False, eq=False)
class Stored:
    paths: Sequence[str]
    spans: Integers
    """For each path: the offset of a stream in that file, and the stream's rows."""

    @property
    def size(self) -> int:
        return int(self.spans[:, 1].sum())

    def read(self, columns: Sequence[str], batch_rows: int) -> Iterator[pa.RecordBatch]:
        return rebatch(self._streams(columns), batch_rows)

    def _streams(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        for path, (offset, rows) in zip(self.paths, self.spans.tolist(), strict=True):
            if rows:
                # Mapped, so that columns which are not wanted are never touched.
                with pa.memory_map(path) as file:
                    file.seek(offset)
                    batch = pa.ipc.open_stream(file).read_next_batch()
                yield batch.select(columns)


def write_streams(batches: Iterable[pa.RecordBatch], folder: str) -> Stored:
    """One new file, with a stream for each batch. A task that runs twice writes two files."""
    path = os.path.join(folder, os.urandom(12).hex())
    spans = []
    try:
        with pa.OSFile(path, "wb") as file:
            for batch in batches:
                spans.append((file.tell(), len(batch)))
                if len(batch):
                    with pa.ipc.new_stream(file, batch.schema) as stream:
                        stream.write_batch(batch)
    except OSError as error:
        raise scratch_error(os.path.dirname(folder), error) from None
    return Stored([path] * len(spans), np.array(spans, np.int64).reshape(-1, 2))


def store(batches: Iterable[pa.RecordBatch], folder: str | None) -> Part:
    if folder:
        return write_streams(batches, folder)
    return Chain([InMemory(pa.Table.from_batches([batch])) for batch in batches])
