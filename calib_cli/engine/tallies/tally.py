"""Sums of every statistic over every slice. Tallies of different rows merge by addition."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from calib_cli.claims.claim import FEW_SLICES, ClaimSet
from calib_cli.claims.row_statistics import (
    FlaggedRows,
    Mean,
    Ordered,
    PerRow,
    Proportions,
    RowStatistic,
    residuals,
)
from calib_cli.claims.totals import refine, totals, totals_of_each
from calib_cli.columns.frequencies import count_flagged
from calib_cli.engine.tallies.agreement import Agreement
from calib_cli.engine.tallies.life_tables import LifeTable
from calib_cli.engine.tallies.ordered import OrderedRows
from calib_cli.engine.tallies.sums import NamedSums
from calib_cli.maths.arrays import Array, Floats, Integers

Key = tuple[str, str]
"""A statistic's name, and what was summed."""

Powers = dict[str, Floats | None]
"""What a row adds to sums by each power of the weights, lowest first. None stands for 1."""

_Term = tuple[Key, PerRow | None, str]
"""Quantities to sum, and the power of the weight by which to sum them."""

ALL = ""
"""The name under which the rows themselves are counted."""

_MOST_CELLS_BY_PERIOD = 1 << 17
_FEWEST_PERIODS = 4


class Sums(NamedSums[Key]):
    """Arrays with a row for each quantity and a column for each cell."""

    def count_rows(self) -> Floats:
        """The number of rows in each cell, whatever their weights."""
        return self.get((ALL, "rows⁰"), self[ALL, "rows"]).reshape(-1)


class Tally:
    """Table 0 is the whole; `sizes` are the numbers of slices in the other tables."""

    def __init__(
        self,
        sizes: Sequence[int],
        exact: bool = False,
        clustered: bool = False,
        grids: list[list[int]] | None = None,
        periods: int = 0,
    ) -> None:
        """Each of the `grids` lists tables that are crossed, and so counted at once.

        With a number of `periods`, every sum is kept by period too.
        """
        self.sizes, self.periods = [1, *sizes], max(periods, 1)
        self.claims: dict[str, ClaimSet] = {}
        self.imputed: set[str] = set()
        """The claim sets whose hits a forecast has imputed exactly."""
        self.means: dict[str, None] = {}
        self.counts: Counter[str] = Counter()
        self.ordered = OrderedRows(self.sizes, exact)
        self.agreement = Agreement(self.sizes)
        self.life_tables: dict[tuple[str, int], LifeTable] = {}
        """By claim set and table."""
        self.by_cluster = [Sums() for _ in self.sizes] if clustered else None
        self.reach = [np.zeros(size) for size in self.sizes] if periods else []
        """The longest lead time in each slice."""
        self._grids = grids or _grids(self.sizes, self.periods)
        self._sums = [Sums() for _ in self._grids]
        self._whole = Sums()

    def add(
        self,
        statistics: Sequence[RowStatistic],
        codes: Sequence[Integers],
        weight: Floats | None,
        frequency: Floats | None = None,
        when: tuple[Integers, Floats] | None = None,
        cluster: Array | None = None,
    ) -> None:
        """Each row has its slice in each table (`codes`), and may have its period and lead time
        (`when`) or the hash of its `cluster`.
        """
        powers = _powers(weight, frequency)
        for grid, sums in zip(self._grids, self._sums, strict=True):
            slices = max(self.sizes[table] for table in grid)
            counted = [own for own in statistics if slices <= most_slices(own)]
            self._sum(sums, counted, *self._cells(grid, codes, when), powers)
        if whole := [own for own in statistics if not most_slices(own)]:
            self._sum(self._whole, whole, *self._cells([0], codes, when), powers)
        for statistic in statistics:
            if isinstance(statistic, Ordered):
                self.ordered.add(statistic, codes, weight, frequency, when[0] if when else cluster)
            self._note(statistic, codes, weight, frequency)
        for reach, own in zip(self.reach, codes, strict=False):
            assert when
            if len(reach) == 1:
                reach[0] = np.maximum(reach[0], when[1].max())
            else:
                np.maximum.at(reach, own, when[1])

    def _cells(
        self, grid: list[int], codes: Sequence[Integers], when: tuple[Integers, Floats] | None
    ) -> tuple[Integers, int]:
        cell = codes[grid[0]].astype(np.intp)
        for table in grid[1:]:
            cell *= self.sizes[table]
            cell += codes[table]
        stride, periods = self._stride(grid)
        if when and periods > 1:
            cell *= periods
            cell += when[0] // stride if stride > 1 else when[0]
        return cell, math.prod(self.sizes[table] for table in grid) * periods

    def _stride(self, grid: list[int]) -> tuple[int, int]:
        """A table of very many slices joins periods: how many into one, and how many are left."""
        cells = math.prod(self.sizes[table] for table in grid)
        stride = math.ceil(self.periods / max(_MOST_CELLS_BY_PERIOD // cells, _FEWEST_PERIODS))
        return stride, math.ceil(self.periods / stride)

    def merge(self, other: "Tally") -> None:
        self.claims |= other.claims
        self.imputed |= other.imputed
        self.means |= other.means
        self.counts += other.counts
        self.ordered.merge(other.ordered)
        self.agreement.merge(other.agreement)
        self.reach = list(map(np.maximum, self.reach, other.reach))
        for key, table in other.life_tables.items():
            self._add_life_table(key, table)
        ours = [self._whole, *self._sums, *(self.by_cluster or [])]
        theirs = [other._whole, *other._sums, *(other.by_cluster or [])]
        with np.errstate(invalid="ignore", over="ignore"):
            for sums, more in zip(ours, theirs, strict=True):
                sums.merge(more)

    def drop_single_row_clusters(self) -> None:
        """Clusters of one row each are no clusters."""
        if self.by_cluster and self.by_cluster[0][ALL, "count"] == self.sums(0).count_rows():
            self.by_cluster = None

    def sums(self, table: int) -> Sums:
        """One table's sums."""
        with np.errstate(invalid="ignore", over="ignore"):
            return Sums({key: own.sum(axis=-1) for key, own in self.by_period(table)[0].items()})

    def by_period(self, table: int) -> tuple[Sums, int]:
        """One table's sums with a last axis for time, and how many periods each entry joins."""
        found = Sums({key: own[:, None] for key, own in self._whole.items() if table == 0})
        grid, crossed = self._crossed([table] if table else [])
        found |= {key: own.reshape(len(own), self.sizes[table], -1) for key, own in crossed.items()}
        return found, self._stride(grid)[0]

    def crossed(self, tables: Sequence[int]) -> Sums:
        """Sums with an axis for each of these tables, read off a grid that they share."""
        return Sums({key: own.sum(axis=-1) for key, own in self._crossed(tables)[1].items()})

    @np.errstate(invalid="ignore", over="ignore")
    def _crossed(self, tables: Sequence[int]) -> tuple[list[int], Sums]:
        holding = self._grids_holding[tables[0]] if tables else [0]
        index = next(index for index in holding if {*tables} <= {*self._grids[index]})
        grid, sums = self._grids[index], self._sums[index]
        shape = [*(self.sizes[table] for table in grid), self._stride(grid)[1]]
        others = tuple(axis + 1 for axis, table in enumerate(grid) if table not in tables)
        return grid, Sums({k: own.reshape(-1, *shape).sum(axis=others) for k, own in sums.items()})

    @cached_property
    def _grids_holding(self) -> list[list[int]]:
        """For each table, the positions of its grids. A search may have thousands of both."""
        found: list[list[int]] = [[] for _ in self.sizes]
        for index, grid in enumerate(self._grids):
            for table in grid:
                found[table].append(index)
        return found

    def _sum(
        self,
        sums: Sums,
        statistics: Sequence[RowStatistic],
        cell: Integers,
        cells: int,
        powers: Powers,
    ) -> None:
        def add(terms: list[_Term], at: Integers, size: int) -> None:
            for power, scale in powers.items():
                own = {key: x for key, x, by in terms if by == power}
                found = totals_of_each([*own.values()], at, size, scale)
                for (name, what), summed in zip(own, found, strict=True):
                    sums.add((name, what + power), summed.reshape(-1, cells))

        unbanded: list[_Term] = [((ALL, "rows"), None, power) for power in powers]
        for statistic in statistics:
            if isinstance(statistic, Mean):
                _sum_mean(sums, statistic, cell, cells, powers)
            elif isinstance(statistic, Proportions):
                name, quantities = statistic.claim_set.name, self._quantities(statistic, [*powers])
                terms = [((name, what), x, power) for what, x, power in quantities]
                if band := statistic.band:
                    add(terms, refine(cell, cells, band), cells * band.size)
                else:
                    unbanded += terms
        add(unbanded, cell, cells)

    def _quantities(
        self, proportions: Proportions, powers: list[str]
    ) -> Iterator[tuple[str, PerRow | None, str]]:
        """What to sum, and by which power of the weight."""
        own = proportions
        for power in powers:
            if own.band:
                yield "rows", None, power
            given = {"hits": own.hits, "ties": own.ties, "absent": own.absent}
            yield from ((name, x, power) for name, x in given.items() if x is not None)
        weighted = {"promise": own.promise, "promise_width": own.promise_width}
        if own.rounding is not None:
            weighted |= {"rounding": own.rounding[0], "rounding_at_ends": own.rounding[1]}
        if own.exits and own.exits.imputed_variance is not None and own.promise is not None:
            variance = own.promise * (1 - own.promise)
            weighted |= {"imputed": own.exits.imputed_variance, "variance": variance}
        yield from ((name, x, "") for name, x in weighted.items() if x is not None)
        yield from ((name, x, powers[0]) for name, x in own.moments.items())
        if self.by_cluster:
            yield from ((name, x, powers[-1]) for name, x in products(*residuals(own)))

    def _note(
        self,
        statistic: RowStatistic,
        codes: Sequence[Integers],
        weight: Floats | None,
        frequency: Floats | None,
    ) -> None:
        match statistic:
            case Mean():
                self.means[statistic.name] = None
            case FlaggedRows():
                self.counts[statistic.notice] += count_flagged(statistic.flags, frequency)
            case Proportions(claim_set=claim_set, exits=exits, band=band):
                self.claims[claim_set.name] = claim_set
                if exits and exits.imputed_variance is not None:
                    self.imputed.add(claim_set.name)
                for table, size in enumerate(self.sizes):
                    if exits and band:
                        own = LifeTable.of(exits, band, codes[table], size, weight)
                        self._add_life_table((claim_set.name, table), own)

    def _add_life_table(self, key: tuple[str, int], table: LifeTable) -> None:
        self.life_tables[key] = self.life_tables[key] + table if key in self.life_tables else table


def _powers(weight: Floats | None, frequency: Floats | None) -> Powers:
    """A row that stands for many adds what all of them would."""
    if weight is None or weight is frequency:
        return {"": weight}
    each = weight if frequency is None else weight / frequency
    return {"⁰": frequency, "": weight, "²": weight * each}


def most_slices(statistic: RowStatistic) -> float:
    return statistic.claim_set.most_slices if isinstance(statistic, Proportions) else math.inf


def products(lowest: Floats, residual_range: Floats | None) -> Iterator[tuple[str, Floats]]:
    """The terms of (lowest + λ·residual_range)², for a λ that is known only at the end."""
    yield "lowest·lowest", lowest * lowest
    if residual_range is not None:
        yield "lowest·residual_range", lowest * residual_range
        yield "residual_range·residual_range", residual_range * residual_range


def _sum_mean(sums: Sums, mean: Mean, cell: Integers, cells: int, powers: Powers) -> None:
    values = mean.values.astype(np.float64, copy=False)
    for power, scale in powers.items():
        if power != "⁰":
            summed = totals(values, cell, cells, scale)
            sums.add((mean.name, "sum" + power), summed)
        if mean.absent is not None:
            sums.add((mean.name, "absent" + power), totals(mean.absent, cell, cells, scale))
    sums.add((mean.name, "squares"), totals(values * values, cell, cells, scale))
    if not np.isfinite(summed).all():
        frequency = next(iter(powers.values()))
        sums.add((mean.name, "infinite"), totals(np.isinf(values), cell, cells, frequency))


def _grids(sizes: Sequence[int], periods: int) -> list[list[int]]:
    """Small tables are crossed, so that a row is counted once for all of them.

    The whole is read off the first grid, which must be small enough to keep everything.
    """
    most = min(FEW_SLICES, FEW_SLICES * 16 // periods)
    grids: list[list[int]] = []
    for table in range(1, len(sizes)):
        for grid in grids:
            if math.prod(sizes[other] for other in grid) * sizes[table] <= most:
                grid.append(table)
                break
        else:
            grids.append([table])
    return grids if grids and sizes[grids[0][0]] <= FEW_SLICES else [[0], *grids]
