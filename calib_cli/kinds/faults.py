"""From the pattern of a slice's gaps to its likely fault, in plain words."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from calib_cli.inference.bands import BAND
from calib_cli.inference.measure import Measured
from calib_cli.inference.shapes import Role

INSIDE, BELOW, ABOVE = "inside", "below", "above"
"""Tags of claims about a number: in a central range, at or below a quantile, above a bound."""

_CLEAR = 2.0
"""A gap of this many standard errors is worth a mention."""


class Fault(NamedTuple):
    words: str
    next_step: str
    shape: str = ""
    """What it does to a PIT histogram."""


_REFIT = "calib recalibrate can fit the correction"
TOO_NARROW = Fault("too narrow", f"Widen the forecasts; {_REFIT}.", "U-shaped")
TOO_WIDE = Fault("too wide", f"Narrow the forecasts; {_REFIT}.", "hump-shaped")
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
OVERCONFIDENT = Fault("overconfident", f"Pull the probabilities in from 0 and 1; {_REFIT}.")
UNDERCONFIDENT = Fault("underconfident", f"Push the probabilities out towards 0 and 1; {_REFIT}.")
TOO_HIGH = Fault(
    "biased high",
    "The event is rarer than promised: check for a changed base rate, resampling or class weights.",
)
TOO_LOW = Fault("biased low", "The event is commoner than promised: check for a changed base rate.")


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


class Evidence(NamedTuple):
    """One slice's rates."""

    measured: Measured
    slice: int
    worst: int
    """The claim that failed most clearly."""

    def gap(self, claim: int) -> Gap:
        rates = self.measured.rates
        observed, promised, rows = (
            float(part[claim, self.slice]) for part in (rates.observed, rates.promised, rates.rows)
        )
        variance = max(promised * (1 - promised), 1e-9) / rows
        return Gap(observed, promised, float(np.nan_to_num((observed - promised) / variance**0.5)))

    def gaps(self, *tag: Hashable, role: Role = Role.SHOWN) -> list[Gap]:
        claims = self.measured.claims
        return [self.gap(i) for i in self.measured.find(*tag) if claims[i].role >= role]

    def any_clear(self, *tag: Hashable) -> bool:
        return any(abs(gap.z) > 2 * _CLEAR for gap in self.gaps(*tag, role=Role.TESTED))


def spread_fault(evidence: Evidence) -> Fault:
    """For forecasts of a number: compare the misses on the low side with those on the high."""
    inside, below = evidence.gaps(INSIDE, role=Role.TESTED), evidence.gaps(BELOW)
    z = [gap.z for gap in inside] or [0.0]
    banded = any(BAND in claim.tag for claim in evidence.measured.claims)
    if min(z) < -_CLEAR and max(z) > _CLEAR and not banded:
        return WRONG_SHAPE
    # Too many outcomes below a quantile is a forecast too high there; above, too low.
    shifts = [(gap.promised, gap.z) for gap in below]
    shifts += [(1 - gap.promised, -gap.z) for gap in evidence.gaps(ABOVE)]
    low, high = (
        [z for level, z in shifts if side * (level - 0.5) >= 0] or [0.0] for side in (-1, 1)
    )
    lean = float(np.mean(low)), float(np.mean(high))
    if min(lean) > 0 and max(lean) > _CLEAR:
        return BIASED_HIGH
    if max(lean) < 0 and min(lean) < -_CLEAR:
        return BIASED_LOW
    if evidence.measured.claims[evidence.worst].tag[0] == INSIDE:
        return TOO_NARROW if evidence.gap(evidence.worst).z < 0 else TOO_WIDE
    if not inside and len(below) == 1:
        return BIASED_HIGH if below[0].z > 0 else BIASED_LOW
    return TOO_NARROW if lean[0] > lean[1] else TOO_WIDE


def probability_fault(evidence: Evidence) -> Fault:
    """For the probability of an event: compare the gaps at low promises with those at high."""
    measured, worst = evidence.measured, evidence.gap(evidence.worst)
    family = measured.claims[evidence.worst].tag[:2]
    bands = [gap for gap in evidence.gaps(*family, BAND, role=Role.TESTED) if abs(gap.z) > _CLEAR]
    over = [gap.promised for gap in bands if gap.z > 0]
    under = [gap.promised for gap in bands if gap.z < 0]
    if over and under:
        return OVERCONFIDENT if np.mean(over) < np.mean(under) else UNDERCONFIDENT
    return TOO_LOW if worst.z > 0 else TOO_HIGH
