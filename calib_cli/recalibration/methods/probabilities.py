"""Corrections of one probability: that of an event, or of the top label being right."""

from typing import Any

import numpy as np

from calib_cli.columns.prob_scale import LARGEST_BELOW_ONE, ProbScale
from calib_cli.maths import ranking
from calib_cli.maths.arrays import Array, Flags, Floats, Integers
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
from calib_cli.text import counted, number

_SMALLEST = 2.0**-1022
_LARGEST_LOGIT = 25.0
"""Up to here, a probability holds its logit to five digits."""
_SUREST = 1e-12


def logit(p: Floats) -> Floats:
    return np.asarray(np.log(p / (1 - p)))


def _expit(z: Floats) -> Floats:
    """A finite logit gives neither 0 nor 1."""
    return np.asarray(np.clip(1 / (1 + np.exp(-z)), _SMALLEST, LARGEST_BELOW_ONE))


def bounded_log_loss(chance_of_outcome: Floats) -> Floats:
    """The log loss, but finite, so that one wrong certainty does not hide all other rows."""
    return -np.log(np.maximum(chance_of_outcome, _SUREST))


def _logistic_line(logits: Floats, event: Array, weight: Floats | None) -> tuple[float, float]:
    """The slope and intercept of a logistic regression. Infinite logits are left out."""
    # The fit takes probabilities, so logits too large for those are scaled down.
    finite = np.isfinite(logits)
    factor = max(np.abs(logits[finite]).max(initial=0) / _LARGEST_LOGIT, 1)
    p = 1 / (1 + np.exp(-logits / factor))
    found = ranking.logistic_calibration(*ranking.pool(p, event, weight))
    # Outcomes that are separated perfectly, or a single value, show no slope.
    slope, intercept = (1.0, found.intercept) if np.isnan(found.slope) else found[:2]
    return slope / factor, intercept


def with_slope_claims(errors: Errors, promised: Floats) -> Errors:
    """Add the claims that the residuals do not rise or fall with the logit of each promise."""
    trends = errors.trend(logit(np.clip(promised, _SUREST, 1 - _SUREST)))
    names = (n for n in ("residual", "variance", "ties", "unit") if getattr(errors, n) is not None)
    both: dict[str, Any] = {n: np.vstack([getattr(errors, n), getattr(trends, n)]) for n in names}
    return errors._replace(**both)


class _BinaryCorrection(Correction):
    fewest_of_each: int

    def __init__(self, spec: ForecastSpec) -> None:
        super().__init__(spec)
        self.takes_probabilities = not spec.logits

    def scale(self, values: Floats) -> Floats:
        return ProbScale("logit" if self.spec.logits else "").probabilities(values[0])

    def errors(self, values: Floats, outcome: Flags) -> Errors:
        p = self.scale(values)
        score = bounded_log_loss(np.where(outcome, p, 1 - p))
        # A certainty that is wrong must count against a variance above 0.
        promised = np.clip(p, _SUREST, 1 - _SUREST)
        return with_slope_claims(Errors.of_hits(score, outcome[None], promised[None]), p[None])

    def _require_rows(self, rows: CalibrationSet, among: Flags, rule: str = "") -> None:
        for outcome in (False, True):
            if rows.effective_rows((rows.outcome == outcome) & among) < self.fewest_of_each:
                raise TooFewError(f"{self.fewest_of_each} rows of each outcome{rule}")


class PlattScaling(_BinaryCorrection):
    """Logistic recalibration: logit p′ = intercept + slope · logit p, by maximum likelihood.

    Platt (1999), "Probabilistic outputs for support vector machines and comparisons to regularized
    likelihood methods". Here the score is logit p, and the outcomes are not smoothed.

    A p of 0 or 1 has no logit, and stays as it is unless such a forecast was wrong. Then it is
    read as halfway to the nearest other p, and corrected like the rest.
    """

    name = "logistic"
    fewest_of_each = 10
    sizes = {"slope": 1, "intercept": 1, "ends": 2}  # noqa: RUF012

    def _logits(self, values: Floats, ends: Floats) -> Floats:
        if self.spec.logits:
            low, high = logit(ends)
            return np.where(values == -np.inf, low, np.where(values == np.inf, high, values))
        return logit(np.where(values == 0, ends[0], np.where(values == 1, ends[1], values)))

    def fit(self, rows: CalibrationSet) -> Fit:
        p, event = self.scale(rows.values), rows.outcome
        ends = np.array([0.0, 1.0])
        if event[p == 0].any():
            ends[0] = max(p[p > 0].min(initial=0.5) / 2, _SMALLEST)
        if not event[p == 1].all():
            ends[1] = min((1 + p[p < 1].max(initial=0.5)) / 2, LARGEST_BELOW_ONE)
        logits = self._logits(rows.values[0], ends)
        unsure = np.isfinite(logits)
        rule = "" if unsure.all() else " whose probability is neither 0 nor 1"
        self._require_rows(rows, unsure, rule)
        slope, intercept = _logistic_line(logits, event, rows.total)
        return {"slope": np.array([slope]), "intercept": np.array([intercept]), "ends": ends}

    def correct(self, values: Floats, fits: Fits, codes: Integers) -> Floats:
        logits = self._logits(values, fits.by_row("ends", codes))
        line = fits.by_row("intercept", codes) + fits.by_row("slope", codes) * logits
        return np.where(np.isinf(logits), values, line if self.spec.logits else _expit(line))

    def is_sound(self, fit: Fit) -> bool:
        return super().is_sound(fit) and bool(0 <= fit["ends"][0] < fit["ends"][1] <= 1)

    def describe(self, fit: Fit) -> str:
        return f"slope {span(fit['slope'], number)}, intercept {span(fit['intercept'], number)}"


class IsotonicCalibration(_BinaryCorrection):
    """p′ = f(p), with the non-decreasing f that minimises Σ w · (y − f(p))².

    The steps of f are joined by straight lines. Zadrozny and Elkan (2002), "Transforming
    classifier scores into accurate multiclass probability estimates".
    """

    name = "isotonic"
    fewest_of_each = 50
    sizes = {"from": None, "to": None}  # noqa: RUF012

    def fit(self, rows: CalibrationSet) -> Fit:
        self._require_rows(rows, np.ones(len(rows), bool))
        values, totals, events = ranking.pool(self.scale(rows.values), rows.outcome, rows.total)
        # Left alone, a few rows at either end would claim near certainty. So two more rows
        # go against each end: events at the lowest value, and none at the highest.
        pseudo_count = 2 * totals.sum() / rows.effective_rows()
        events[0] += pseudo_count
        np.add.at(totals, [0, -1], pseudo_count)
        return steps(values, ranking.isotonic(totals, events))

    def correct(self, values: Floats, fits: Fits, codes: Integers) -> Floats:
        p, moved = self.scale(values), np.empty((1, len(codes)))
        for fit, own in fits.each(codes):
            moved[0, own] = np.interp(p[own], fit["from"], fit["to"])
        # Between knots that are all but equal, the line's slope can overflow.
        moved = np.clip(moved, 0, 1)
        return logit(moved) if self.spec.logits else moved

    def describe(self, fit: Fit) -> str:
        return counted(len(np.unique(fit["to"])), "step")

    def is_sound(self, fit: Fit) -> bool:
        return (
            super().is_sound(fit)
            and len(fit["from"]) == len(fit["to"])
            and all((np.diff([0, *knots, 1]) >= 0).all() for knots in fit.values())
        )


def steps(values: Floats, rates: Floats) -> Fit:
    """The two ends of each run of equal rates."""
    starts = ranking.run_starts(rates)
    knots = np.union1d(starts, np.append(starts[1:], len(rates)) - 1)
    return {"from": values[knots], "to": rates[knots]}
