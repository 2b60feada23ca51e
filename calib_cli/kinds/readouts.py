"""Metrics and curves that several kinds read off their claims."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from calib_cli.inference.bands import BIN
from calib_cli.inference.measure import Measured
from calib_cli.maths.arrays import Floats
from calib_cli.maths.binomial import clopper_pearson, mean_absolute_gap
from calib_cli.report.curves import Curve
from calib_cli.report.estimate import Estimate
from calib_cli.report.text import suffix


def per(metric: str, value: float, several: bool) -> str:
    """`coverage@0.9` among several levels, and plain `coverage` alone."""
    return f"{metric}@{suffix(value)}" if several else metric


def gaps(measured: Measured) -> dict[str, Estimate]:
    """Observed less promised, for each coverage."""
    return {
        claim.metric.replace("coverage", "gap"): measured.estimate(index)._replace(
            minus=measured.rates.promised[index]
        )
        for index, claim in enumerate(measured.claims)
        if claim.metric.startswith("coverage")
    }


def _rates_of(measured: Measured, claims: Sequence[int]) -> list[Floats]:
    rates = measured.rates
    return [part[list(claims)] for part in (rates.rate, rates.promised, rates.rows, rates.share)]


def calibration_errors(measured: Measured, *tag: Hashable) -> dict[str, Estimate]:
    """ECE = Σ share·|observed − promised| over bins, and what noise alone would make it."""
    bins = measured.find(*tag, BIN)
    rate, promised, rows, share = _rates_of(measured, bins)
    with np.errstate(invalid="ignore"):
        ece, floor = (
            np.nansum(share * gap, axis=0)
            for gap in (np.abs(rate - promised), mean_absolute_gap(promised, rows))
        )
    return {"ece": Estimate(ece), "ece_floor": Estimate(floor)}


def curve_of(
    measured: Measured, claims: Sequence[int], style: Any, *titles: str, **more: Any
) -> Curve:
    """These claims' rates over all rows, with their intervals."""
    rate, promised, rows, share = (part[:, 0] for part in _rates_of(measured, claims))
    low, high = clopper_pearson(promised if style == "histogram" else rate, rows)
    title, x_label, y_label = titles
    n = more.pop("n", np.round(share * measured.n[0], 6))
    return Curve(style, title, x_label, y_label, promised, rate, low, high, n, **more)


def reliability(measured: Measured, x_label: str, y_label: str, *tag: Hashable) -> Curve:
    bins = measured.find(*tag, BIN)
    edges = np.linspace(0, 1, len(bins) + 1).round(12)
    return curve_of(
        measured, bins, "diagonal", "Reliability", x_label, y_label, edges=edges, tabled=True
    )
