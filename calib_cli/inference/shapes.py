"""What a kind of forecast hands to the engine: per-row arrays in four shapes.

The engine applies slices, weights and clusters to the shapes and never asks what they mean.
"""

import math
from collections.abc import Hashable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from calib_cli.maths.arrays import Array, Flags, Floats, Integers


class Role(IntEnum):
    SHOWN = 0
    """Measured, never tested."""
    ASIDE = 1
    """Can fail, but cannot stand in the way of a pass."""
    TESTED = 2
    HALF = 3
    """Half of the headline's rows. To pass, a slice must rule out a gross error here."""
    HEADLINE = 4


class Claim(NamedTuple):
    """That some event has probability π."""

    text: str
    promised: float = math.nan
    """Unless the promise varies by row."""
    role: Role = Role.TESTED
    says: str = ""
    """The finding as a sentence, with {observed} and {promised} to fill in."""
    metric: str = ""
    """If set, the rate is also reported under this name."""
    tag: tuple[Hashable, ...] = ()
    """How its kind finds it again."""
    lower_tail: bool = False
    """A hit is a miss of the forecast's range, so it is too many that --sided under looks at."""
    testable: bool = True
    """False where the rows cannot bear on the claim. It keeps its role, but is never tested."""
    relative: bool = False
    """The promise is only the overall rate, so all rows together cannot be tested."""
    searched: bool = False
    """Whether the slice search looks at it, as it does at the headline and its halves."""


class Claims(NamedTuple):
    """Claims that are counted together. They are the same for every batch of rows."""

    name: str
    claims: Sequence[Claim]
    readout: Floats | None = None
    """From the quantities in `Shares.hits` to the claims: a row for each claim."""
    bands: Floats | None = None
    """With `Shares.band`: for each claim, which bands it takes its rows from."""
    rounding: float = 0.0
    """The step to which the promises were rounded."""
    overall_only: bool = False

    def read(self, totals: Floats, hits: bool = False) -> Floats:
        """Totals by quantity or by band, as totals by claim."""
        table = self.readout if hits and self.readout is not None else self.bands
        return totals if table is None else table @ totals


class States(NamedTuple):
    """Quantities of which each row has exactly one at 1, and so is counted only once."""

    state: Integers
    size: int


PerRow = Array | States
"""One row of the array for each quantity, one column for each forecast."""


class Shares(NamedTuple):
    """Hits against promises."""

    about: Claims
    hits: PerRow
    """With ties counted in."""
    ties: Array | None = None
    promise: Array | None = None
    """Where it varies by row; the lowest, where it is a range."""
    leeway: Array | None = None
    """How far above `promise` the range reaches."""
    band: States | None = None
    """If set, there is a single quantity, and each claim is about some of the rows."""
    censored: bool = False
    """A fractional hit is the forecast's own guess at an outcome that was not seen."""
    play: Array | None = None
    """How far either way that guess could be off, although the forecast is right."""


class Mean(NamedTuple):
    name: str
    values: Array
    column: str = ""
    """Its name for a single row, if that is not `name`."""


class Ordered(NamedTuple):
    """Values whose figures need order: percentiles, AUC, the C-index."""

    name: str
    values: Floats
    labels: Integers | Flags | None = None
    """Kept with each value. Beyond a million rows there must be few distinct ones."""
    probabilities: bool = False
    rounded: bool = False
    """The labels were coarsened to be few, so the figures are approximate."""


class Count(NamedTuple):
    """Rows that deserve a notice, in which {rows} is filled in."""

    notice: str
    flags: Flags


Shape = Shares | Mean | Ordered | Count


class Sample(NamedTuple):
    """What was kept of an `Ordered` shape: every row, or a weighted summary."""

    values: Floats
    labels: Array
    weight: Floats | None


def expanded(quantities: PerRow) -> Array:
    if isinstance(quantities, States):
        return quantities.state == np.arange(quantities.size)[:, None]  # type: ignore[no-any-return]
    return np.atleast_2d(quantities)


def totals(quantities: PerRow | None, cell: Integers, cells: int, weight: Floats | None) -> Floats:
    """Each quantity's weighted sum in each cell. None stands for the quantity 1."""
    if quantities is None:
        sums = np.zeros((1, cells))
        np.add.at(sums[0], cell, 1.0 if weight is None else weight)
        return sums
    if isinstance(quantities, States):
        refined = refine(cell, cells, quantities)
        return totals(None, refined, cells * quantities.size, weight).reshape(-1, cells)
    rows = np.atleast_2d(quantities)
    if cells == 1:
        summed = rows.sum(axis=1, dtype=np.float64) if weight is None else rows @ weight
        return summed[:, None]  # type: ignore[no-any-return]
    together = min((len(cell) // (4 * cells)).bit_length() - 1, 8)
    if rows.dtype == bool and min(together, len(rows)) > 1:
        groups = (rows[start : start + together] for start in range(0, len(rows), together))
        return np.concatenate([_flag_totals(flags, cell, cells, weight) for flags in groups])
    sums = np.zeros((len(rows), cells))
    for own, row in zip(sums, rows, strict=True):
        np.add.at(own, cell, row.astype(np.float64, copy=False) if weight is None else row * weight)
    return sums


def _flag_totals(flags: Flags, cell: Integers, cells: int, weight: Floats | None) -> Floats:
    """Up to eight flags are the bits of one state, so that a row is counted once for all."""
    bits = 1 << np.arange(len(flags), dtype=np.uint8)[:, None]
    states = States((flags.view(np.uint8) * bits).sum(axis=0, dtype=np.uint8), 1 << len(flags))
    readout = (np.arange(states.size) & bits > 0).astype(np.float64)
    return readout @ totals(states, cell, cells, weight)


def refine(cell: Integers, cells: int, by: States) -> Integers:
    """A cell for each state and old cell."""
    refined = by.state.astype(np.intp)
    refined *= cells
    refined += cell
    return refined


def hits_by_claim(shares: Shares, claims: slice | list[int]) -> Array:
    """Each row's hit. Claims about bands all share one."""
    readout = shares.about.readout
    if readout is None:
        return expanded(shares.hits)[slice(None) if shares.band else claims]
    if isinstance(shares.hits, States):
        return readout[claims].take(shares.hits.state, axis=1)
    return readout[claims] @ shares.hits


def residuals(
    shares: Shares, claims: slice | list[int] = slice(None)
) -> tuple[Floats, Floats | None]:
    """Hit less promise at its lowest, and the slack by which ties or a range may raise it."""
    about, banded = shares.about, shares.band is not None
    chosen, hits = slice(None) if banded else claims, hits_by_claim(shares, claims)
    if shares.promise is None:
        fixed = np.nan_to_num([claim.promised for claim in about.claims])[:, None]
        lowest = hits - (fixed[:1] if banded else fixed[chosen])
    else:
        lowest = hits - expanded(shares.promise)[chosen]
    given = [expanded(part)[chosen] for part in (shares.ties, shares.leeway) if part is not None]
    if not given:
        return lowest, None
    slack = np.asarray(np.sum(given, axis=0, dtype=np.float64))
    return lowest - slack, slack
