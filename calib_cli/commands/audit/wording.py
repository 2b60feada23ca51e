"""An audit's result in words: what was seen, and why a verdict is still open."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from calib_cli.claims.claim import AGAINST_OVERALL
from calib_cli.claims.estimates import Measured
from calib_cli.inference.checks import Status
from calib_cli.inference.clusters import FEWEST_CLUSTERS
from calib_cli.options import TestOptions
from calib_cli.report.evidence import amounts, sentence
from calib_cli.report.slices import Slices
from calib_cli.text import counted

_WRONG = "it looks wrong, but that cannot be proved"
_PART_WRONG = "a part of the forecasts looks wrong, but that cannot be proved"
_RIGHT = "it looks right, but that cannot be confirmed"
_UNCLEAR = "a gap of that size cannot be told from chance"


def summary(whole: Measured) -> str:
    """The headline claim over all rows."""
    claim = whole.claims[whole.headline]
    claim = claim._replace(says=claim.says.removesuffix(AGAINST_OVERALL))
    rates = whole.rates.at((whole.headline, 0))
    text = sentence(claim, float(rates.rate), float(rates.promised))
    return text + amounts(whole, whole.headline, 0)


class Obstacle(NamedTuple):
    """What keeps a verdict open."""

    text: str
    needs_all_events_kept: bool = False
    names_slice: bool = False


def why_inconclusive(
    overall: Slices,
    whole: Measured,
    unproved: Sequence[tuple[Slices, Measured, int]],
    options: TestOptions,
) -> Obstacle:
    """Whether the forecast looks right or wrong, what stands in the way, and what would settle it.

    `unproved` are the slices that would fail if their samples could be taken at their word, or
    that are grossly off by more than chance explains.
    """
    if unproved and not overall.looks_wrong[0]:
        table, measured, index = max(unproved, key=lambda own: own[0].severity[own[2]])
        others = f" and {counted(len(unproved) - 1, 'other slice')}" if len(unproved) > 1 else ""
        lead = f"in {table.condition(index)}{others} {_WRONG}"
    else:
        assert overall.status[0] == Status.INCONCLUSIVE
        table, measured, index = overall, whole, 0
        lead = _WRONG if overall.looks_wrong[0] else _UNCLEAR if overall.strays(0) else _RIGHT
        if overall.other_doubt(0):
            lead = _PART_WRONG
    found = _obstacle(table, measured, index, options)
    return found._replace(text=lead + found.text, names_slice=table is not overall)


def _obstacle(table: Slices, measured: Measured, index: int, options: TestOptions) -> Obstacle:
    rates = measured.rates.at((measured.headline, index))
    needed, wrong = table.needed[index], table.looks_wrong[index]
    if wrong and 0 < abs(rates.observed - rates.promised) <= rates.rounding:
        return Obstacle(", since the forecast is rounded or interpolated by more than the gap")
    uneven_weights = options.weight and rates.test_rows < rates.naive_rows / 2
    if wrong and uneven_weights and table.clusters is None:
        if rates.observed > rates.promised or options.all_events_kept:
            return Obstacle(", since a sample that lacks its heaviest rows looks the same")
        return Obstacle(
            ", since a sample that lacks its heaviest events looks the same. If the sampling kept "
            "every event, add --all-events-kept",
            needs_all_events_kept=True,
        )
    if rates.lowest < rates.highest and np.isnan(needed):
        return Obstacle(
            ", since follow-up ends too soon for some risks. Choose an earlier --horizon"
        )
    if options.calibration_size and np.isnan(needed):
        return Obstacle(" with so few calibration rows; more rows here would not settle it")
    count = int((table.n if table.clusters is None else table.clusters)[index])
    few = table.unit == "cluster" and count < FEWEST_CLUSTERS
    size = f"about {needed:,.0f}"
    if table.unit == "time block":
        # Blocks lengthen with the record, so their number is nothing to aim for.
        size = f"a record about {max(needed / count, 1.1):.1f} times as long"
    enough = f"; {size} would settle it" if np.isfinite(needed) else ""
    return Obstacle(f" with {'only ' * few}{counted(count, table.unit)}{enough}")
