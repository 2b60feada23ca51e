"""Scores of intervals, quantiles and probabilities, for each row. Lower is better."""

from typing import NamedTuple

import numpy as np

from calib_cli.maths.arrays import Array, Floats
from calib_cli.maths.codes import picked
from calib_cli.maths.ranking import inner, percentiles


def interval_score(y: Floats, lower: Floats, upper: Floats, level: Floats | float) -> Floats:
    """Winkler's: (u − l) + 2/α · ((l − y)⁺ + (y − u)⁺), with α = 1 − level."""
    score = np.maximum(lower, y) - np.minimum(upper, y)
    score *= 2 / (1 - level)
    score += upper - lower
    return score


@np.errstate(invalid="ignore", over="ignore")
def sharpness(widths: Floats, weight: Floats | None) -> dict[str, float]:
    least, first, median, third, most = percentiles(
        widths, [0, 0.25, 0.5, 0.75, 1], weight
    ).tolist()
    shares = np.full(len(widths), 1 / len(widths)) if weight is None else weight / weight.sum()
    deviations = widths - median
    deviations -= inner(shares, deviations)
    return {
        "median_width": median,
        "iqr_width": third - first,
        "std_width": inner(shares, deviations * deviations) ** 0.5,
        "min_width": least,
        "max_width": most,
    }


class WeightedIntervalScore(NamedTuple):
    dispersion: Floats
    overprediction: Floats
    underprediction: Floats

    @property
    def total(self) -> Floats:
        """Twice the mean pinball loss."""
        return self.dispersion + self.overprediction + self.underprediction


def weighted_interval_score(errors: Floats, levels: Floats) -> WeightedIntervalScore:
    """`errors` are y − q, a row for each of the ascending levels.

    The pinball loss is τ·e + (−e)⁺ below the median and (τ − 1)·e + e⁺ above it. In a central
    pair the linear terms add up to a multiple of the width, which is the dispersion.
    """
    low, high = np.searchsorted(levels, 0.5, "left"), np.searchsorted(levels, 0.5, "right")
    scale = 2 / len(levels)
    over = np.minimum(errors[:low], 0).sum(axis=0)
    under = np.maximum(errors[high:], 0).sum(axis=0)
    # The levels 0 and 1 have no linear term, even where their quantiles are infinite.
    left, right = slice(int(levels[0] == 0), low), slice(high, len(levels) - (levels[-1] == 1))
    dispersion = levels[left] @ errors[left] + (levels[right] - 1) @ errors[right]
    if high > low:
        over += np.minimum(errors[low], 0) / 2
        under += np.maximum(errors[low], 0) / 2
    return WeightedIntervalScore(dispersion * scale, 0 - over * scale, under * scale)


def log_loss(chance_of_outcome: Array) -> Floats:
    """Never clipped: certainty that proves wrong costs infinity."""
    with np.errstate(divide="ignore"):
        loss: Floats = 0 - np.log(chance_of_outcome)
    return loss


def in_box(lower: Floats, upper: Floats, labels: Array) -> Array:
    """Whether the one-hot outcome lies within the bounds, which have a row for each class."""
    inside: Array = (picked(upper, labels) == 1) & (lower.sum(axis=0) == picked(lower, labels))
    return inside


def efficiency(lower: Floats, upper: Floats) -> Floats:
    """1 − the mean width of the bounds."""
    tightness: Floats = 1 - (upper - lower).mean(axis=0)
    return tightness
