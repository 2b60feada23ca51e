"""From a table's sums to what a sequential test may bet on.

Unlike `measure`, nothing here chooses a number of rows or a promise after seeing the hits.
"""

from typing import NamedTuple

import numpy as np

from calib_cli.inference.measure import Totals
from calib_cli.inference.sequential import Seen
from calib_cli.inference.shapes import Claims
from calib_cli.inference.tally import ALL, Sums
from calib_cli.inference.verdict import Rule
from calib_cli.maths.arrays import Floats


class _Sums(NamedTuple):
    """A row for each claim and a column for each slice."""

    weight: Floats
    hits: Floats
    ties: Floats
    promise: Floats
    leeway: Floats


@np.errstate(divide="ignore", invalid="ignore")
def seen_in(
    about: Claims, sums: Sums, by_cluster: Sums | None, heaviest: Floats | None, rule: Rule
) -> Seen:
    """A row for each claim and a column for each slice. `heaviest` is each slice's top weight."""
    total = Totals(about, sums)
    found = _of_rows(total) if by_cluster is None else _of_clusters(about, by_cluster)
    rows = found.weight
    if by_cluster is None and heaviest is not None:
        # No row may count for more than one trial. Kish's rows let a heavy one count for several.
        rows = np.nan_to_num(rows / np.fmin(heaviest, _root(total["rows²"])))
    rates = (found.hits - found.ties, found.hits, found.promise, found.promise + found.leeway)
    fewest, most, least_promised, most_promised = (np.clip(x / found.weight, 0, 1) for x in rates)
    few, many = (np.broadcast_to(side, rows.shape) for side in rule.sides(about.claims))
    # Where censoring leaves play in the hits, a gap within it is no evidence.
    rounding = np.fmax(about.rounding, 2 * total["play"] / total["rows"])
    return Seen(rows, fewest, most, least_promised, most_promised, rounding, few, many)


def trend_of(about: Claims, claim: int, sums: Sums) -> Floats:
    """For each slice: its rows, the claim's rate, and the promise nearest that rate."""
    weight, hits, _, promise, leeway = (part[claim] for part in _of_rows(Totals(about, sums)))
    rows = sums.get((ALL, "count"), sums[ALL, "rows"])[0]
    return np.column_stack([rows, hits / weight, np.clip(hits, promise, promise + leeway) / weight])


def _root(squares: Floats) -> Floats:
    """It bounds the weights in a band. Squares that underflowed bound nothing."""
    return np.where(squares > 1e-300, np.sqrt(squares), np.nan)


def _of_rows(total: Totals) -> _Sums:
    return _Sums(*(total[what] for what in ("rows", "hits", "ties", "promise", "leeway")))


def _of_clusters(about: Claims, sums: Sums) -> _Sums:
    """Each cluster is one row, whose hit and promise are its means."""
    lowest = sums[about.name, "mean lowest"]
    count = np.broadcast_to(sums[about.name, "count"], lowest.shape)
    slack, leeway = (sums.get((about.name, f"mean {x}"), 0 * lowest) for x in ("slack", "leeway"))
    fixed = np.array([[claim.promised] for claim in about.claims]) * count
    promise = sums.get((about.name, "mean promise"), fixed)
    return _Sums(count, lowest + slack + promise, slack - leeway, promise, leeway)
