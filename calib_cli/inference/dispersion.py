"""Effective rows for a claim about a mean, whose forecast promises no spread.

The spread is estimated from the errors. A slice may happen to lack its large ones, so it is never
taken to vary less than its `Reference` in the whole file. Where errors are skewed, a gap that a
lack of large errors would explain counts for less. The constants were chosen by simulation, and
docs/statistics-by-kind.md has the rule.
"""

from typing import NamedTuple

import numpy as np

from calib_cli.claims.moments import FEWEST_EVENTS, Moments
from calib_cli.claims.scales import Ratio, Scale
from calib_cli.inference.weights import ROUNDING_ERROR
from calib_cli.maths.arrays import Floats

LARGEST_RATIO = 1e6
"""The ratio of outcomes of which none were expected."""
_SKEW_ALLOWANCE, _BAND_ALLOWANCE = 2.0, 4.0
_EVENTS_IN_A_BAND = 100
_UNSEEN_SD, _UNSEEN_RATIO = 0.8, 0.4
_FEWEST_DF = 2
_ASSUMED_FOR_COUNTS = 2.0
"""For a table with one row a slice, which cannot show its dispersion."""
_MOST_FOR_COUNTS = 10
"""Whole numbers that are more dispersed than this may be amounts, whose size differs by slice."""


def unit_of(own: Moments) -> Floats:
    """Σwu, kept above 0 wherever there is an error. NaN where there is nothing to test."""
    unit = np.maximum(own.unit, np.abs(own.error) / LARGEST_RATIO)
    return np.where(unit > 0, unit, np.nan)


class Reference(NamedTuple):
    """The rows of the whole file that show how widely a claim's errors may spread."""

    moments: Moments
    allowance: Floats
    """A factor on their dispersion, for what they too may lack."""

    @classmethod
    def of(cls, scale: Scale, band: Moments, whole: Moments) -> "Reference":
        """All rows, unless most rows of the claim's own band have an amount.

        Rare claims may be as large at a low forecast as at a high one. Where nearly every row has
        an amount, as with sales, small forecasts have small errors, and their own band shows that.
        """
        dense = (band.events >= _EVENTS_IN_A_BAND) & (2 * band.events >= band.count)
        dense &= (band.count < whole.count) & isinstance(scale, Ratio)
        chosen = Moments._make(np.where(dense, *pair) for pair in zip(band, whole, strict=True))
        return cls(chosen, np.where(dense, (1 + _BAND_ALLOWANCE * np.abs(_skew(band))) ** 2, 1))


def _centred_squares(own: Moments) -> Floats:
    """Σ(wr)², with the errors taken about their own rate, so that a gap does not count."""
    gap = own.error / unit_of(own)
    return own.error2 - 2 * gap * own.error_unit + gap * gap * own.unit2


def _skew(own: Moments) -> Floats:
    """Σ(wr)³ / (Σ(wr)²)^1.5, with the errors taken about their own rate."""
    gap, squares = own.error / unit_of(own), _centred_squares(own)
    cubes = own.error3 - gap * (3 * own.error2_unit - gap * (3 * own.error_unit2 - gap * own.unit3))
    return np.where(squares > 1e-6 * own.error2, cubes / squares**1.5, 0)


def dispersion(scale: Scale, own: Moments, reference: Reference) -> Floats:
    """φ, such that Σwr has the variance φ·Σwu. For amounts it is the typical size of an event.

    It is the larger of the slice's own, Σ(wr)² / Σwu, and the reference's. That is taken about
    its own rate, and is raised for a slice of larger forecasts or weights. On the ratio scale
    the variance grows with the total, so the observed total divides where it is the larger.

    Four events where 100 rows expect 0.04 each have the dispersion of a Poisson count, nearly:

    >>> y, e = np.arange(100.0) < 4, np.full(100, 0.04)
    >>> sums = Moments._make(map(np.sum, Moments.of_rows(Ratio(), y, e, e, None)))
    >>> dispersion(Ratio(), sums, Reference.of(Ratio(), sums, sums)).round(9).item()
    0.96
    """
    whole = reference.moments
    unit, all_units = unit_of(own), unit_of(whole)
    larger = own.unit2 / unit / (whole.unit2 / all_units)
    divisor, of_file = unit, all_units
    if isinstance(scale, Ratio):
        observed = all_units + whole.error
        of_file = np.where(observed > ROUNDING_ERROR * all_units, observed, np.nan)
        divisor = unit if scale.signed else unit + np.maximum(own.error, 0)
        larger = np.fmax(larger, 1)
    found = np.fmax(
        own.error2 / divisor, _centred_squares(whole) / of_file * larger * reference.allowance
    )
    # Forecasts without any error are exact, not untested.
    return np.asarray(np.maximum(found, ROUNDING_ERROR * unit))


def quasi_poisson(own: Moments, frequencies: bool = False) -> Floats:
    """φ for counts, from the errors about each slice's own rate. NaN where that cannot be had.

    If a row sums many policies, a wrong rate is most of its error, and must not pass for spread.
    So φ is pooled within the table's slices (Wedderburn 1974, "Quasi-likelihood functions,
    generalized linear models, and the Gauss–Newton method"). It is then raised so that a normal
    tail matches Student's (Wallace 1959, "Bounds on normal approximations to Student's and the
    chi-square distributions").
    """
    unit, squares = unit_of(own), _centred_squares(own)
    rows = unit * unit / own.unit2
    # Fitting a rate uses up one row of each slice.
    events = (unit + own.error) * (1 - 1 / rows)
    pooled = np.nansum(squares[0]) / np.nansum(events[0])
    # Spread beyond Poisson's may grow with a row's size. This is the size that `squares` reflect.
    size = own.unit2 / unit
    excess = (own.unit2 - 2 * own.unit3 / unit + size * size)[0]
    larger = np.fmax(size * np.nansum((unit - size)[0]) / np.nansum(excess), 1)
    # Satterthwaite's degrees of freedom.
    df = np.nansum(excess) ** 2 / np.nansum(excess**2 / np.fmax(rows[0] - 1, 1))
    found = np.fmax(1 + max(pooled - 1, 0) * larger, np.where(rows > 2, squares / events, 0))
    t2 = np.maximum(own.error**2 / (found * (unit + np.maximum(own.error, 0))), 1e-9)
    if np.nansum(rows[0] - 1) < _FEWEST_DF:
        return np.full(unit.shape, _ASSUMED_FOR_COUNTS if frequencies else np.nan)
    return np.where(
        pooled <= _MOST_FOR_COUNTS, found * t2 / ((df - 0.5) * np.log1p(t2 / df)), np.nan
    )


def skew_shares(
    scale: Scale, own: Moments, reference: Reference, effect: Floats | float = 1.0
) -> tuple[Floats, Floats]:
    """The shares of the effective rows that bear on a shortfall, and on an excess.

    Each is 1 / (1 + 2g)², where g is the skewness of the total on the side that
    the sample may lack: the larger of the slice's and the reference's. A design `effect` leaves
    fewer independent terms in the total, and so more of the skew.
    """
    skews = [_skew(own), _skew(reference.moments)]
    shortfall, excess = (
        (1 + _SKEW_ALLOWANCE * np.clip(np.maximum(*side) * np.sqrt(effect), 0, 1)) ** -2.0
        for side in (skews, [-skew for skew in skews])
    )
    if isinstance(scale, Ratio):
        shortfall = shortfall * (scale.sized | (reference.moments.events >= FEWEST_EVENTS))
        excess = excess if scale.signed else np.ones_like(excess)
    return shortfall, excess


def unseen_span(scale: Scale, row_variance: Floats) -> Floats:
    """The variance of the rate in a span of time unlike any in the sample.

    Such a span lies 0.8 of a row's root mean square error off, and a ratio at most 0.4.
    """
    most = _UNSEEN_RATIO**2 if isinstance(scale, Ratio) else np.inf
    return np.minimum(_UNSEEN_SD**2 * row_variance, most)
