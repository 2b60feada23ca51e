"""Sums that show whether rows which share an id, a time or a place in the file miss together."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from calib_cli.binding.dependence import FEWEST_VALUES, Dependence, id_keys
from calib_cli.claims.row_statistics import Proportions, RowStatistic, residuals
from calib_cli.engine.tallies.sums import NamedSums
from calib_cli.io.cells.row_errors import ROW
from calib_cli.kinds.base import UsableRows
from calib_cli.maths.arrays import Floats, Integers

BUCKETS = 1 << 12
"""Ids are hashed into this many buckets. Pooling clusters at random keeps their design effect."""
LAGS = 1 << np.arange(10)
_SAMPLE_ROWS = 1 << 14
_MOST_SLICES = 32
_SHORTEST_SORTED_RUN = 50
"""Shorter runs may be the visits of one subject, whose event lasts once it has begun."""


class Agreement:
    """For the headline and the median: the residuals, summed by each candidate for a cluster."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self._small_tables = {t: size for t, size in enumerate(sizes) if 1 < size <= _MOST_SLICES}
        self.by_slice: NamedSums[tuple[str, int]] = NamedSums()
        """By id and small table, a column for each slice: each claim's residuals, and then each
        bucket's rows."""
        self.by_bucket: NamedSums[str | None] = NamedSums()
        """By id, or None for time: the rows, each claim's residuals, and their squares."""
        self.ids_seen: dict[str, set[int]] = {}
        self.variogram: Floats | float = 0.0
        """For each lag in the file: the pairs of rows, and each claim's squared differences."""
        self.row_spacing = 1
        """How many of the file's lines a forecast takes."""

    def add(
        self,
        candidates: Dependence,
        statistics: Sequence[RowStatistic],
        usable: UsableRows[Any],
        codes: Sequence[Integers],
    ) -> None:
        batch, frequency = usable.batch, usable.frequency
        # Rows that were counted together have lost their order.
        first = candidates.row_order and frequency is None and not np.ndim(self.variogram)
        if not (first or candidates.ids or candidates.series):
            return
        if not (found := _residuals(statistics)):
            return
        residual = np.concatenate(found)
        summed = residual if frequency is None else residual * frequency
        screened = candidates.ids or candidates.series
        rows_and_sums = [frequency, *summed, *(summed * residual)] if screened else []
        if first:
            self._add_variogram(residual[:, :_SAMPLE_ROWS], batch, codes)
        for name in candidates.ids:
            keys, seen = id_keys(name, batch), self.ids_seen.setdefault(name, set())
            # A few rows mostly show enough ids, and counting all of them is slow.
            for some in (keys[:: len(keys) // 256 + 1], keys):
                if len(seen) < FEWEST_VALUES:
                    seen.update(pa.array(some).unique()[:FEWEST_VALUES].to_pylist())
            bucket = (keys & np.uint64(BUCKETS - 1)).view(np.int64)
            self._add(name, bucket, rows_and_sums)
            for table, size in self._small_tables.items():
                rows = np.bincount(bucket * size + codes[table], frequency, BUCKETS * size)
                totals = [np.bincount(codes[table], row, size) for row in summed]
                sums = np.vstack([*totals, rows.reshape(BUCKETS, size)])
                self.by_slice.add((name, table), sums)
        if series := candidates.series:
            edges = series.timeline.targets[:: times_per_bucket(len(series.timeline.targets))][1:]
            self._add(None, series.timeline.bins(batch, edges), rows_and_sums)

    def _add(self, name: str | None, bucket: Integers, rows: Sequence[Floats | None]) -> None:
        sums = np.array([np.bincount(bucket, row, BUCKETS) for row in rows], np.float64)
        self.by_bucket.add(name, sums)

    def _add_variogram(
        self, residual: Floats, batch: pa.RecordBatch, codes: Sequence[Integers]
    ) -> None:
        """Residuals are taken about their slices' means, so a failing group is no run of rows."""
        count = residual.shape[1]
        slices = [own[:count] for own in codes[1:]]
        self.variogram = sums = np.zeros((1 + len(residual), len(LAGS)))
        if _is_sorted_by_outcome(residual[0], slices):
            return
        for own in slices:
            rows = np.bincount(own).take(own)
            residual = residual - [np.bincount(own, row).take(own) / rows for row in residual]
        for index, lag in enumerate(LAGS[: (count // 16).bit_length()].tolist()):
            change = residual[:, lag:] - residual[:, :-lag]
            sums[:, index] = count - lag, *np.einsum("cn,cn->c", change, change)
        lines = batch.column(ROW).to_numpy()[:count]
        self.row_spacing = max(int(np.median(np.abs(np.diff(lines)))), 1) if count > 1 else 1

    def merge(self, other: "Agreement") -> None:
        self.by_bucket.merge(other.by_bucket)
        self.by_slice.merge(other.by_slice)
        for name, seen in other.ids_seen.items():
            self.ids_seen.setdefault(name, set()).update(seen)
        if np.shape(self.variogram) in ((), np.shape(other.variogram)):
            self.variogram = self.variogram + other.variogram
        self.row_spacing = max(self.row_spacing, other.row_spacing)


def _is_sorted_by_outcome(residual: Floats, slices: Sequence[Integers]) -> bool:
    """Whether the hits all come first, or all last, in each run of one promise or one slice.

    A table of counts that was expanded into rows looks so. Errors that come in runs do not.
    """
    hit = residual > 0
    promise, steps = hit - residual, np.diff(hit.view(np.int8))
    same_promise = np.abs(np.diff(promise)) < 1e-9
    for inside in (same_promise, *(own[1:] == own[:-1] for own in slices)):
        within, runs = steps[inside], 1 + len(inside) - np.count_nonzero(inside)
        is_one_way = abs(within.sum()) == np.count_nonzero(within) >= max(2, runs / 3)
        if is_one_way and len(hit) >= _SHORTEST_SORTED_RUN * runs:
            return True
    return False


def times_per_bucket(times: int) -> int:
    return math.ceil(times / BUCKETS)


def _residuals(statistics: Sequence[RowStatistic]) -> list[Floats]:
    found = []
    for own in statistics:
        if isinstance(own, Proportions):
            claims = enumerate(own.claim_set.claims)
            if chosen := [i for i, claim in claims if claim.is_screened]:
                lowest, width = residuals(own, chosen)
                found.append(lowest if width is None else lowest + width / 2)
    return found
