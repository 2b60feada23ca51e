"""Whether forecasts are clearly off, and whether one score is clearly lower than another.

These quick normal approximations guide the choice of a correction. Verdicts are the audit's.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from calib_cli.maths.arrays import Array, Floats, Integers
from calib_cli.recalibration.calibration_set import CalibrationSet
from calib_cli.recalibration.methods.base import Errors


class Gaps(NamedTuple):
    """How far each claim is from its promise. There is a column for each slice of the rows."""

    z: Floats
    """In standard errors, and never negative."""
    size: Floats
    """For a rate, about the log of the factor by which its odds are off."""
    information: Floats
    """The precision with which the headline's `size` is known."""


def gaps(errors: Errors, rows: CalibrationSet, codes: Integers, slices: int) -> Gaps:
    total = rows.totals
    squared = total if rows.weight is None else total * rows.weight

    def sums(matrix: Array, weight: Floats = total) -> Floats:
        return np.array([np.bincount(codes, weight * own, slices) for own in matrix])

    low = sums(errors.residual)
    high = low if errors.ties is None else low + sums(errors.ties)
    gap = np.maximum(np.maximum(low, -high), 0)
    variance = sums(errors.variance, squared)
    same = errors.unit is None and rows.weight is None
    unit = variance if same else sums(errors.variance if errors.unit is None else errors.unit)
    if errors.overdispersed and errors.unit is not None:
        within = errors.residual - errors.unit * np.nan_to_num(low / unit)[:, codes]
        # Fitting a slice's rate uses up about one row of it.
        spare = sums(errors.variance * (1 - errors.unit / unit[:, codes]).clip(0)).sum(axis=1)
        variance = variance * np.fmax(sums(within**2).sum(axis=1) / spare, 1)[:, None]
    if rows.cluster is not None:
        effects = np.array([_design_effect(own, rows) for own in errors.residual])
        shares = np.bincount(codes, total, slices) / total.sum()
        variance = variance * (1 + (effects[:, None] - 1) * shares)
    # As in Bernstein's inequality, a large gap adds to the variance. Otherwise two misses among
    # six rows would pass for proof.
    size = gap / unit
    found = gap / np.sqrt(variance * (1 + size / 2)), size, unit[0] ** 2 / variance[0]
    return Gaps(*(np.nan_to_num(own, posinf=1e9) for own in found))


def rank_errors(scores: Floats, reference: Floats) -> Errors:
    """The claim of Wilcoxon's test: that scores fall evenly among those of a reference."""
    reference = np.sort(reference[~np.isnan(reference)])
    ranks = np.searchsorted(reference, scores, "left") + np.searchsorted(reference, scores, "right")
    known = ~np.isnan(scores)[None] & (len(reference) > 0)
    residual = np.where(known, ranks / (2 * len(reference)) - 0.5, 0)
    return Errors(scores, residual, known / 12, unit=known.astype(np.float64))


def _variances(values: Floats, rows: CalibrationSet) -> tuple[float, float, float, float]:
    """The weighted mean, its variance by rows and by clusters, and the number of clusters."""
    share = rows.totals / rows.totals.sum()
    mean = float((share * values).sum())
    deviations = share * (values - mean)

    def unbiased(squares: Array, count: float) -> float:
        return float(squares.sum() * count / (count - 1)) if count > 1 else math.nan

    by_rows = unbiased(deviations**2 / rows.counts, rows.size)
    if rows.cluster is None:
        return mean, by_rows, by_rows, rows.size
    clusters = int(np.count_nonzero(np.bincount(rows.cluster)))
    return mean, by_rows, unbiased(np.bincount(rows.cluster, deviations) ** 2, clusters), clusters


def _design_effect(values: Floats, rows: CalibrationSet) -> float:
    """How many times the variance of a mean is that for independent rows.

    Two or three blocks of time may happen to agree. So what the single times in them show counts
    too, as if all times in a block moved as one.
    """
    _, by_rows, by_clusters, clusters = _variances(values, rows)
    if not by_rows > 0:
        return 1.0
    effect = by_clusters / by_rows
    if rows.step is not None:
        _, _, by_steps, steps = _variances(values, replace(rows, cluster=rows.step))
        effect = np.fmax(effect, 1 + (by_steps / by_rows - 1) * steps / clusters)
    return float(np.fmax(effect, 1))


class Change(NamedTuple):
    """A mean difference between two scores of the same rows."""

    mean: float
    margin: float
    """Half its 95% t interval, with a cluster-robust standard error. NaN for one cluster."""
    least_margin: float
    """The smaller of `margin` and the margin that independent rows would have."""

    @classmethod
    def of(cls, before: Floats, after: Floats, rows: CalibrationSet) -> "Change":
        # A score that is infinite on both sides has not changed.
        change = np.where(before == after, 0, after - before)
        mean, by_rows, by_clusters, clusters = _variances(change, rows)
        if math.isinf(mean):
            return cls(mean, 0, 0)
        margin = float(scipy.special.stdtrit(clusters - 1, 0.975)) * math.sqrt(by_clusters)
        naive = float(scipy.special.stdtrit(rows.size - 1, 0.975)) * math.sqrt(by_rows)
        return cls(mean, margin, float(np.fmin(margin, naive)))

    def is_gain(self, least: float) -> bool:
        return self.mean + self.margin < 0 and self.mean < -least

    def is_loss(self, least: float) -> bool:
        """A loss takes less proof than a gain: few clusters are no excuse for it."""
        return self.mean - self.least_margin > 0 and self.mean > least
