"""Naming the likely fault of a failing slice, from the pattern of its gaps."""

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from calib_cli.claims.bands import BAND
from calib_cli.claims.claim import ABOVE, BELOW, INSIDE, Role
from calib_cli.claims.estimates import Measured
from calib_cli.maths.arrays import Floats
from calib_cli.maths.distortion import Distortion, fit_odds, fit_quantiles
from calib_cli.text import number

_CLEAR = 4.0
"""In standard errors: a gap that stands out among many."""
_FIRM = 3.0
"""One that was looked for."""
_LEAST_SHIFT = 0.2
"""In standard deviations, or in log odds."""
_LEAST_STRETCH = 0.15
"""In logs."""
_NEARLY_ALL = 0.95
_FAR_BEYOND = 4
"""In standard deviations of the forecast."""


class Fault(NamedTuple):
    words: str
    next_step: str
    shape: str = ""
    """What it does to a PIT histogram."""


TOO_NARROW = Fault(
    "too narrow", "Outcomes stray further than promised: widen the forecasts.", "U-shaped"
)
TOO_WIDE = Fault(
    "too wide", "Outcomes stay closer than promised: narrow the forecasts.", "hump-shaped"
)
BIASED_HIGH = Fault(
    "biased high",
    "Outcomes fall below the forecasts: look for a shift that the model misses.",
    "sloping down",
)
BIASED_LOW = Fault(
    "biased low",
    "Outcomes fall above the forecasts: look for a shift that the model misses.",
    "sloping up",
)
WRONG_SHAPE = Fault(
    "the wrong shape",
    "The centre and the tails disagree: try a family with other tails or skew.",
    "uneven",
)
DIFFERS = Fault("unlike the overall coverage", "Give --level to test against the promise itself.")
OVERCONFIDENT = Fault(
    "overconfident", "The model is surer than it should be: pull the probabilities in from 0 and 1."
)
UNDERCONFIDENT = Fault(
    "underconfident",
    "The model knows more than it says: push the probabilities out towards 0 and 1.",
)
TOO_HIGH = Fault(
    "biased high",
    "The event is rarer than promised: check for a changed base rate, resampling or class weights.",
)
TOO_LOW = Fault("biased low", "The event is commoner than promised: check for a changed base rate.")
TOO_SPREAD = Fault(
    "too extreme",
    "High forecasts are too high and low ones too low, as from overfitting: pull them together.",
)
TOO_FLAT = Fault(
    "too flat", "High forecasts are too low and low ones too high: spread them further apart."
)


def uneven_widths(fault: Fault, feature: str) -> Fault:
    """One bin's fault, where a feature has bins both too narrow and too wide."""
    return Fault(
        f"{fault.words}: widths do not follow the spread of errors along {feature}",
        f"Let the width depend on {feature}, as quantile regression or a normalised score does.",
    )


class Gap(NamedTuple):
    observed: float
    promised: float
    z: float
    """In standard errors."""
    rows: float


class SliceEvidence(NamedTuple):
    """One slice's rates."""

    measured: Measured
    slice: int
    worst: int
    """The claim that is quoted."""

    def gap(self, claim: int) -> Gap:
        rates = self.measured.rates
        observed, promised, rows = (
            float(part[claim, self.slice]) for part in (rates.observed, rates.promised, rates.rows)
        )
        z = float(self.measured.scale.z(*np.array([observed, promised, rows])))
        return Gap(observed, promised, 0.0 if math.isnan(z) else z, rows)

    def gaps(self, *tag: Hashable, role: Role = Role.SHOWN) -> list[Gap]:
        claims = self.measured.claims
        return [self.gap(i) for i in self.measured.find(*tag) if claims[i].role >= role]

    def mean(self, name: str) -> float:
        """NaN where the kind has no such mean."""
        found = self.measured.means.get(name)
        return float(found.value[self.slice]) if found else math.nan

    def any_clear(self, *tag: Hashable) -> bool:
        return any(abs(gap.z) > _CLEAR for gap in self.gaps(*tag, role=Role.TESTED))


def opposed_widths(measured: Measured, positions: Floats) -> list[Fault]:
    """The faults of width whose opposite some bin of this feature shows, failing or not."""
    bins = np.flatnonzero(~np.isnan(positions)).tolist()
    z = [SliceEvidence(measured, index, 0).gap(measured.headline).z for index in bins] or [0.0]
    return [TOO_NARROW] * (max(z) > _FIRM) + [TOO_WIDE] * (min(z) < -_FIRM)


def far_to_one_side(fault: Fault, bias: float) -> Fault:
    """The advice for a bias that dwarfs the spread, which is seldom the model's own."""
    return fault._replace(
        next_step=f"Nearly every outcome lies far {'below' if bias > 0 else 'above'} its forecast,"
        f" by about {number(abs(bias))}. First check that both are in the same units (see"
        " --units), and that each forecast is joined to the right outcome."
    )


def spread_fault(
    evidence: SliceEvidence, bias: float = math.nan, spread: float = math.nan
) -> Fault:
    """For forecasts of a number, with the size of their bias and their SD, even if rough."""
    # A few draws say little of the outer quantiles, so the median decides if there is one.
    below = [gap.observed for gap in evidence.gaps(BELOW) if math.isclose(gap.promised, 0.5)] or [
        *(gap.observed for gap in evidence.gaps(BELOW)),
        *(1 - gap.observed for gap in evidence.gaps(ABOVE)),
    ]
    side = all(own >= _NEARLY_ALL for own in below) - all(own <= 1 - _NEARLY_ALL for own in below)
    if side and abs(bias) > _FAR_BEYOND * spread:
        return far_to_one_side(BIASED_HIGH if side > 0 else BIASED_LOW, side * abs(bias))
    return _shift_or_stretch(evidence)


def _shift_or_stretch(evidence: SliceEvidence) -> Fault:
    """Is it a shift, a stretch or both that explains the misses?"""
    claims, worst = evidence.measured.claims, evidence.gap(evidence.worst)
    inside = [gap.z for gap in evidence.gaps(INSIDE, role=Role.TESTED)] or [0.0]
    banded = any(claim.tag[:1] == (INSIDE,) and BAND in claim.tag for claim in claims)
    if min(inside) < -_FIRM and max(inside) > _FIRM and not banded:
        return WRONG_SHAPE
    if claims[evidence.worst].tag[0] == INSIDE:
        plain = TOO_NARROW if worst.z < 0 else TOO_WIDE
    else:
        plain = BIASED_HIGH if worst.z > 0 else BIASED_LOW
    above = (
        Gap(1 - gap.observed, 1 - gap.promised, -gap.z, gap.rows) for gap in evidence.gaps(ABOVE)
    )
    points = [gap for gap in (*evidence.gaps(BELOW), *above) if 0 < gap.promised < 1]
    levels = [gap.promised for gap in points] or [0.5]
    # On one side of the median alone, a shift and a stretch look alike.
    if len(set(levels)) < 2 or min(levels) > 0.5 or max(levels) < 0.5:
        return plain
    observed, promised, _, rows = np.array(points).T
    fit = fit_quantiles(promised, observed, float(np.median(rows)))
    if fit.explained < _FIRM**2 / 2 or (banded and (fit.stretch > 0) != (worst.z < 0)):
        return plain
    if fit.unexplained > max(fit.explained, 3 * len(points)):
        return WRONG_SHAPE
    bias, width = (
        BIASED_LOW if fit.shift > 0 else BIASED_HIGH,
        TOO_NARROW if fit.stretch > 0 else TOO_WIDE,
    )
    # Outcomes that tie with a bound empty the tails, although the intervals are not too wide.
    if width == TOO_WIDE and max(inside) <= 0 and evidence.measured.find(ABOVE):
        return bias
    return _explain(fit, bias, width)


def probability_fault(
    evidence: SliceEvidence, commoner: Fault = TOO_LOW, rarer: Fault = TOO_HIGH
) -> Fault:
    """For the probability of an event: is it a shift or a stretch of the log odds, or both?"""
    worst, family = evidence.gap(evidence.worst), evidence.measured.claims[evidence.worst].tag[:2]
    plain = commoner if worst.z > 0 else rarer
    whole, *bands = evidence.gaps(*family, role=Role.ASIDE)
    bands = [gap for gap in bands if gap.rows > 0]
    if len({gap.promised for gap in bands}) < 2 or whole.observed in (0, 1):
        return plain
    observed, promised, _, rows = np.array(bands).T
    # The bands overlap, and each row should count once.
    fit = fit_odds(promised, observed, rows * min(whole.rows / rows.sum(), 1))
    if fit.stretch_gain < _FIRM**2 or abs(fit.stretch) < _LEAST_STRETCH:
        return plain
    sureness = OVERCONFIDENT if fit.stretch > 0 else UNDERCONFIDENT
    bias = commoner if whole.z > 0 else rarer
    only_stretch = fit.shift_gain < _FIRM**2 or abs(whole.z) < _FIRM or fit.shift * whole.z < 0
    if not sureness_explains(sureness, worst):
        # Among rare or common events, high and low forecasts lie on the same side of one half.
        spread = TOO_SPREAD if fit.stretch > 0 else TOO_FLAT
        sureness = sureness._replace(next_step=spread.next_step)
    fault = sureness if only_stretch else _explain(fit, bias, sureness)
    # The advice must move the quoted rate towards its promise.
    by_bias = fault != sureness and bias == plain
    side = worst.promised - whole.promised
    by_stretch = fault != bias and (side == 0 or (side * worst.z < 0) == (fit.stretch > 0))
    return fault if by_bias or by_stretch or sureness_explains(fault, worst) else plain


def sureness_explains(fault: Fault, gap: Gap) -> bool:
    """Whether moving a probability to or from one half, as the fault advises, narrows the gap."""
    too_sure = (gap.promised > 0.5) == (gap.z < 0)
    return fault == (OVERCONFIDENT if too_sure else UNDERCONFIDENT)


def mean_fault(evidence: SliceEvidence, *bands: Hashable) -> Fault:
    """For a mean: are all forecasts off alike, or do the lower and upper halves differ?"""
    measured = evidence.measured
    whole, worst = evidence.gap(measured.headline), evidence.gap(evidence.worst)
    low, high = (evidence.gap(claim) for claim in measured.find(*bands)[:2])
    variance = float(measured.scale.variance(np.array(max(whole.observed, 1e-9))))
    contrast = (high.observed - low.observed) / math.sqrt(variance * (1 / low.rows + 1 / high.rows))
    if not abs(contrast) > _FIRM:
        return BIASED_LOW if worst.z > 0 else BIASED_HIGH
    bias = BIASED_LOW if whole.z > 0 else BIASED_HIGH
    spread = TOO_FLAT if contrast > 0 else TOO_SPREAD
    bias_is_minor = 2 * abs(whole.observed - whole.promised) < abs(high.observed - low.observed)
    if abs(whole.z) < _FIRM or bias_is_minor:
        return spread
    return Fault(f"{bias.words} and {spread.words}", f"{bias.next_step} {spread.next_step}")


def _explain(fit: Distortion, bias: Fault, width: Fault) -> Fault:
    """Both faults where each is firm and large beside the other; else the one that fits better."""
    firm = min(fit.shift_gain, fit.stretch_gain) > _FIRM**2
    if firm and abs(fit.shift) > _LEAST_SHIFT and abs(fit.stretch) > _LEAST_STRETCH:
        return Fault(
            f"{bias.words} and {width.words}",
            f"{bias.next_step} {width.next_step}",
            f"{bias.shape} and {width.shape}" if bias.shape and width.shape else "",
        )
    return bias if fit.shift_gain > fit.stretch_gain else width
