"""The latest batches, where they lie far from the promise without having raised an alarm."""

import math
from collections.abc import Iterator

import numpy as np

from calib_cli.claims.scales import PROBABILITY, Difference, Ratio, Scale
from calib_cli.commands.monitor.settings import rule_of
from calib_cli.commands.monitor.state import State
from calib_cli.inference.sequential import LOG_ODDS_RATIOS
from calib_cli.maths.arrays import Floats
from calib_cli.report.monitor import RecentGap

_FAR = 3
"""So many standard errors of independent rows beyond the tolerance, and more among many slices."""
_FEWEST_BATCHES = 3
"""So many batches must be beyond the tolerance, as one may be a shock to all its rows."""
_MEANS: dict[float, Scale] = {0: Difference(), 1: Ratio()}
"""The scale of a mean, by its promise."""


def recent_gap(state: State, trends: dict[int, Floats]) -> RecentGap | None:
    """The furthest such stretch, of all rows unless a slice stands out. It is no test."""
    found = [
        (far if state.slices[gap.slice].where else 1.5 * far, gap)
        for far, gap in _gaps(state, trends)
    ]
    return max(found)[-1] if found else None


def _gaps(state: State, trends: dict[int, Floats]) -> Iterator[tuple[float, RecentGap]]:
    rule, least = rule_of(state.settings), _FAR**2 + 2 * math.log(len(trends) or 1)
    counts = np.array([(own.missing_outcomes, own.rows.read) for own in state.batches])
    # Ties and one-sided promises allow gaps, and no bet gains on those. Nor may one gain where
    # outcomes are missing, so there any side counts that is tested and cannot be due to ties.
    sides = rule.sided != "over", rule.sided != "under" and state.rate != "coverage"
    gaining = np.zeros((len(state.slices), len(LOG_ODDS_RATIOS)), bool)
    slices = np.array([check.slice for check in state.checks], np.intp)
    np.logical_or.at(gaining, slices, state.evidence.runs[..., 0] > 0)
    cleared = {alarm.slice: alarm.raised for alarm in state.alarms}
    for index, trend in trends.items():
        kept = (trend[:, 0] > max(state.start, cleared.get(index, 0))) & np.isfinite(trend[:, 2])
        if kept.sum() < _FEWEST_BATCHES:
            continue
        batch, n, rates, promises = trend[kept][::-1, :4].T
        rows, scale = n.cumsum(), _MEANS.get(promises.mean(), PROBABILITY)
        rate, promised = (n * rates).cumsum() / rows, (n * promises).cumsum() / rows
        beyond, each = (
            own - np.clip(own, *rule.tolerance.edges(promise, scale=scale))
            for own, promise in ((rate, promised), (rates, promises))
        )
        missing, read = counts[batch.astype(np.intp) - 1].cumsum(axis=0).T
        # A row without an outcome counts in the forecast's favour, which closes part of the gap.
        room = np.where(beyond < 0, 1 - rate, rate) if scale == PROBABILITY else 1
        hidden = 2 * room * missing > read * np.abs(beyond)
        few, many = (
            own.any() | (hidden & side)
            for own, side in zip(np.split(gaining[index], 2), sides, strict=True)
        )
        agreeing = np.where(beyond < 0, few * (each < 0).cumsum(), many * (each > 0).cumsum())
        # A mean has no known variance, so it comes from the steps between batches.
        steps = np.mean(np.diff(rates) ** 2 / (1 / n[1:] + 1 / n[:-1]))
        variance = np.maximum(scale.variance(promised) if scale == PROBABILITY else steps, 1e-9)
        far = np.where(agreeing >= _FEWEST_BATCHES, rows * beyond**2 / variance, 0)
        if far[at := int(far.argmax())] >= least:
            share = missing[at] / read[at] * hidden[at]
            gap = RecentGap(index, int(batch[at]), *map(float, (rate[at], promised[at], share)))
            yield far[at], gap
