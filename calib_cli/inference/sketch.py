"""Order without keeping every row: exact up to a million values, then a mergeable summary.

The summary sorts values into buckets by their floats' leading bits, dropping as few bits as
leave at most `buckets` of them. That depends on the values alone, never on their order or on
how they were split into batches.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from calib_cli.maths.arrays import Floats
from calib_cli.maths.ranking import percentiles

EXACT_ROWS = 1_000_000
BUCKETS = 1 << 16


class _Buckets(NamedTuple):
    lowest: Floats
    highest: Floats
    weight: Floats


class Sketch:
    def __init__(self, probabilities: bool = False, buckets: int = BUCKETS) -> None:
        self.count = 0
        self._probabilities, self._most = probabilities, buckets
        self._held: list[tuple[Floats, Floats | None]] = []
        self._held_rows = 0
        self._summaries: list[_Buckets] = []
        self._dropped_bits = 0

    @property
    def exact(self) -> bool:
        return self._dropped_bits == 0

    def add(self, values: Floats, weight: Floats | None = None) -> None:
        """The arrays are kept, not copied. They hold no NaN."""
        self._held.append((values, weight))
        self.count += len(values)
        self._held_rows += len(values)
        if self._held_rows > EXACT_ROWS:
            self.summarise()

    def merge(self, other: "Sketch") -> None:
        self._summaries += other._summaries
        self._dropped_bits = max(self._dropped_bits, other._dropped_bits)
        self.count += other.count - other._held_rows
        for values, weight in other._held:
            self.add(values, weight)
        if len(self._summaries) > 16:
            self._combine()

    def summarise(self) -> None:
        if self._held_rows:
            values, weight = self._sorted()
            self._summaries.append(self._bucket(values, values, weight))
        self._held, self._held_rows = [], 0

    @cached_property
    def points(self) -> tuple[Floats, Floats | None]:
        """The values in order, with their weights. Nothing may be added once this is read."""
        if not self._summaries:
            return self._sorted()
        self.summarise()
        self._combine()
        lowest, highest, weight = self._summaries[0]
        middles = np.where(lowest == highest, lowest, lowest / 2 + highest / 2)
        middles[0], middles[-1] = lowest[0], highest[-1]
        return middles, weight

    def percentiles(self, shares: Floats) -> Floats:
        values, weight = self.points
        return percentiles(values, shares, weight) if len(values) else np.empty(0)

    def _sorted(self) -> tuple[Floats, Floats | None]:
        values = np.concatenate([np.empty(0), *(values for values, _ in self._held)])
        values += 0.0  # Minus zero has other bits than zero.
        if not self._held or self._held[0][1] is None:
            values.sort()
            return values, None
        order = np.argsort(values)
        return values[order], np.concatenate([weight for _, weight in self._held])[order]

    def _combine(self) -> None:
        lowest, highest, weight = map(np.concatenate, zip(*self._summaries, strict=True))
        order = np.argsort(lowest, kind="stable")
        highest = np.maximum.accumulate(highest[order])
        self._summaries = [self._bucket(lowest[order], highest, weight[order])]

    def _bucket(self, lowest: Floats, highest: Floats, weight: Floats | None) -> _Buckets:
        keys = lowest
        if self._probabilities:
            # Floats are dense near 0 and sparse near 1. Odds treat both ends alike.
            with np.errstate(divide="ignore"):
                keys = lowest / (1 - lowest)
        bits = keys.view(np.uint64)
        steps = bits[1:] ^ bits[:-1]
        if len(steps) >= self._most:
            self._dropped_bits = max(self._dropped_bits, self._bits_to_drop(steps))
        ends = np.append(np.flatnonzero(steps >= np.uint64(1 << self._dropped_bits)), len(steps))
        starts = np.append(0, ends[:-1] + 1)
        summed = ends + 1.0 - starts if weight is None else np.add.reduceat(weight, starts)
        return _Buckets(lowest[starts], highest[ends], summed)

    def _bits_to_drop(self, steps: "np.typing.NDArray[np.uint64]") -> int:
        """The fewest that leave few enough buckets: a step counts if it has a higher bit."""
        return int(np.partition(steps, -self._most)[-self._most]).bit_length()
