"""Whether a mean is judged by a ratio, as counts and amounts are, or by a difference."""

from typing import NamedTuple

import numpy as np

from calib_cli.claims.bin_edges import Sketches
from calib_cli.claims.scales import Difference, Ratio
from calib_cli.maths.arrays import Floats

_LEAST_VARIATION = 0.5
"""Outcomes whose standard deviation is under this share of their mean are far from 0, as
temperatures in kelvin are. A gross error would be a small share of such a mean."""
_MOST_NEGATIVE = 0.05
"""The share of the outcomes' total that refunds and the like may take back."""
_LARGEST_COUNT = 10
_ENOUGH_ROWS = 30
_FLOAT_NOISE = 1e-14


class _Summary(NamedTuple):
    """The figures of the rows from which the scale is chosen. A monitor stores them."""

    rows: float
    mean: float
    variance: float
    """Of the outcomes."""
    bias: float
    error_variance: float
    negative: float
    """The size of the negative outcomes' total."""
    lowest_forecast: float

    @classmethod
    def of(cls, sketches: Sketches) -> "_Summary":
        y, times = sketches.points("outcome")
        return cls(
            float(times.sum()),
            *mean_and_variance(y, times),
            *mean_and_variance(*sketches.points("error")),
            float(times @ np.maximum(-y, 0)),
            float(sketches.points("forecast")[0][0]),
        )

    def merged(self, other: "_Summary") -> "_Summary":
        both = np.array([self, other]).T
        rows, means, variances, biases, error_variances, negative, lowest = both
        mean, between = mean_and_variance(means, rows)
        bias, between_errors = mean_and_variance(biases, rows)
        return _Summary(
            float(rows.sum()),
            mean,
            between + mean_and_variance(variances, rows)[0],
            bias,
            between_errors + mean_and_variance(error_variances, rows)[0],
            float(negative.sum()),
            float(lowest.min()),
        )


def choose_scale(sketches: Sketches, has_exposure: bool) -> tuple[Ratio | Difference, bool]:
    """The scale, and whether it rests on too few rows for a monitor to keep it.

    The sketches are of the forecast, the outcome and the error. A monitor restores the summary of
    its first batches, and adds to it only until it has enough rows.
    """
    if earlier := sketches.settled.get("scale"):
        seen = _Summary(*earlier)
        seen = seen if seen.rows >= _ENOUGH_ROWS else seen.merged(_Summary.of(sketches))
    else:
        seen = _Summary.of(sketches)
    sketches.settled["scale"], provisional = list(seen), seen.rows < _ENOUGH_ROWS

    positive = seen.mean * seen.rows + seen.negative
    few_negative = has_exposure or seen.negative <= _MOST_NEGATIVE * positive
    amounts = not seen.negative or (seen.lowest_forecast >= 0 and few_negative)
    if amounts and (has_exposure or seen.variance**0.5 >= _LEAST_VARIATION * seen.mean):
        y = sketches.points("outcome")[0]
        signed, whole = bool(y[0] < 0), bool((y == np.round(y)).all())
        counts = whole and bool(0 < y[-1] <= _LARGEST_COUNT)
        cells = whole and has_exposure and not (signed or counts)
        frequencies = cells and bool(sketches.points("forecast")[0][-1] < 1)
        return Ratio(signed, counts, cells, frequencies), provisional
    # Errors that never vary, but for float noise, have no spread to be measured in.
    spread, noise = seen.error_variance**0.5, _FLOAT_NOISE * (abs(seen.mean) + seen.variance**0.5)
    unit = spread if spread > noise else max(abs(seen.bias), 100 * noise) or 1.0
    return Difference(unit, abs(seen.mean)), provisional


def mean_and_variance(values: Floats, weight: Floats) -> tuple[float, float]:
    share = weight / weight.sum()
    mean = float(values[0] + (values - values[0]) @ share)
    return mean, float((values - mean) ** 2 @ share)
