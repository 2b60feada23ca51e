"""Corrections of an expected value. The outcome has two rows: the total, and the exposure."""

from collections.abc import Sequence

import numpy as np

from calib_cli.claims.moments import FEWEST_EVENTS
from calib_cli.maths.arrays import Floats, Integers
from calib_cli.maths.mean_scores import poisson_deviance
from calib_cli.maths.regression import fit_line
from calib_cli.recalibration.calibration_set import CalibrationSet
from calib_cli.recalibration.methods.base import (
    Correction,
    Errors,
    Fit,
    Fits,
    ForecastSpec,
    TooFewError,
    span,
)
from calib_cli.text import number

_OF_MEAN, _OF_DEVIATION = 0.25, 0.5
"""Units in which half of an audit's tolerance is about 0.1, as it is for log odds."""
_FEWEST_CELLS = 3


class _MeanCorrection(Correction):
    numeric = True

    def scale(self, values: Floats) -> Floats:
        return np.asarray(values[0])

    def errors(self, values: Floats, outcome: Floats) -> Errors:
        """Counts and amounts are judged by a ratio, and other numbers by a difference."""
        y, exposure = outcome
        expected = values[0] * exposure
        residual = y - expected
        squares = residual**2
        if self.spec.support.not_negative and _OF_MEAN * y.mean() < _OF_DEVIATION * y.std():
            expected = np.maximum(expected, 1e-9 * y.mean())
            score, unit = poisson_deviance(y, expected), _OF_MEAN * expected
            usual = expected * squares.sum() / expected.sum()
            if _are_cells(outcome):
                # A group's wrong rate would pass for spread in its squares.
                variance = (y + expected)[None] / 2
                return Errors(score, residual[None], variance, unit=unit[None], overdispersed=True)
        else:
            score, usual = squares, np.full(len(y), squares.mean())
            unit = _OF_DEVIATION * np.sqrt(usual)
        # A slice's own squares allow for a large outcome in it, and the usual ones for its lack.
        return Errors(score, residual[None], (squares + usual)[None] / 2, unit=unit[None])

    def exposure(self, rows: CalibrationSet) -> Floats:
        return np.asarray(rows.totals * rows.outcome[1])

    def _require_rows(self, rows: CalibrationSet) -> None:
        events = rows.effective_rows(rows.outcome[0] != 0)
        enough = rows.effective_rows() >= self.fewest and events >= FEWEST_EVENTS
        if not enough and _claims_in_cells(rows) < self.fewest:
            raise TooFewError(
                f"{self.fewest} rows, {FEWEST_EVENTS} of them with an outcome other than 0"
            )


def _are_cells(outcome: Floats) -> bool:
    """Whether rows seem to sum many policies: whole numbers over an exposure, and mostly over 1."""
    y, exposure = outcome
    return bool(2 * (y > 1).sum() > len(y) and (exposure != 1).any() and (y == y.round()).all())


def _claims_in_cells(rows: CalibrationSet) -> float:
    """The claims of a few rows that each sum many policies, less if they vary beyond Poisson's."""
    (y, exposure), weight = rows.outcome, rows.totals
    if rows.effective_rows(y != 0) < _FEWEST_CELLS or not _are_cells(rows.outcome):
        return 0
    expected = rows.values[0] * exposure
    errors = y - expected * (weight @ y) / (weight @ expected)
    dispersion = max(weight @ errors**2 / (weight @ y), 1)
    return float(rows.effective_rows() * np.average(y, weights=weight) / dispersion)


class PowerLaw(_MeanCorrection):
    """m′ = factor · m^power, by Poisson regression on log m with the exposure as offset.

    The corrected total equals the observed one, among the rows whose m is above 0. A 0 stays 0.
    """

    positive = ("factor", "power")
    keeps_total = True

    def __init__(self, spec: ForecastSpec, free_slope: bool) -> None:
        super().__init__(spec)
        self.name, self._free_slope = "power" if free_slope else "ratio", free_slope
        self.sizes = dict.fromkeys(("factor", "power")[: 1 + free_slope], 1)

    def fit(self, rows: CalibrationSet) -> Fit:
        rows = rows.take((rows.values[0] > 0) & (rows.outcome[1] > 0))
        self._require_rows(rows)
        (y, exposure), mean, line = rows.outcome, rows.values[0], None
        weight = self.exposure(rows)
        ratio = (rows.totals * y).sum() / (weight * mean).sum()
        if self._free_slope:
            line = fit_line(np.log(mean), y / exposure / ratio, weight, _exp, free_slope=True)
        intercept, power = line if line and line[1] > 0 else (0.0, 1.0)
        return dict(zip(self.sizes, np.array([[ratio * np.exp(intercept)], [power]]), strict=False))

    def correct(self, values: Floats, fits: Fits, codes: Integers) -> Floats:
        power = fits.by_row("power", codes) if self._free_slope else 1
        moved = fits.by_row("factor", codes) * np.abs(values) ** power
        return self.spec.support.confine(np.where(values > 0, moved, values), values)

    def balanced(
        self, fits: Sequence[Fit], rows: CalibrationSet, corrected: Floats, borrowed: Floats
    ) -> Sequence[Fit]:
        """What borrowing takes from the total is given back by the groups that borrow most.

        Bühlmann and Straub (1970), "Glaubwürdigkeit für Schadensätze", keep a book in balance so.
        """
        expected = np.bincount(rows.group, self.exposure(rows) * corrected[0], len(fits))
        observed = (rows.totals * rows.outcome[0])[rows.values[0] > 0].sum()
        if not borrowed @ expected > 0:
            return fits
        change = np.clip((observed - expected.sum()) / (borrowed @ expected), -0.5, 0.5)
        factors = (
            fit["factor"] * (1 + change * own) for fit, own in zip(fits, borrowed, strict=True)
        )
        return [{**fit, "factor": factor} for fit, factor in zip(fits, factors, strict=True)]

    def describe(self, fit: Fit) -> str:
        power = f", power {span(fit['power'], number)}" if self._free_slope else ""
        return f"factor {span(fit['factor'], number)}{power}"


def _exp(line: Floats) -> tuple[Floats, Floats]:
    mean = np.exp(line)
    return mean, mean


class Linear(_MeanCorrection):
    """m′ = intercept + slope · m, by least squares on the outcome per unit of exposure."""

    def __init__(self, spec: ForecastSpec, free_slope: bool) -> None:
        super().__init__(spec)
        self.name, self._free_slope = "linear" if free_slope else "shift", free_slope
        self.sizes = dict.fromkeys(("intercept", "slope")[: 1 + free_slope], 1)

    def fit(self, rows: CalibrationSet) -> Fit:
        rows = rows.take(rows.outcome[1] > 0)
        self._require_rows(rows)
        weight = self.exposure(rows)
        x, y = rows.values[0], rows.outcome[0] / rows.outcome[1]
        x_mean, y_mean, slope = np.average(x, weights=weight), np.average(y, weights=weight), 1.0
        if self._free_slope and np.ptp(x) > 1e-9 * abs(x_mean):
            centred = x - x_mean
            slope = (weight * centred * (y - y_mean)).sum() / (weight * centred**2).sum()
        return dict(zip(self.sizes, np.array([[y_mean - slope * x_mean], [slope]]), strict=False))

    def correct(self, values: Floats, fits: Fits, codes: Integers) -> Floats:
        slope = fits.by_row("slope", codes) if self._free_slope else 1
        moved = fits.by_row("intercept", codes) + slope * values
        return self.spec.support.confine(moved, values)

    def describe(self, fit: Fit) -> str:
        slope = f", slope {span(fit['slope'], number)}" if self._free_slope else ""
        return f"intercept {span(fit['intercept'], number)}{slope}"
