"""The curve that shows a claim among its neighbours, for any one slice.

It is read off the rates that were measured anyway, so it needs no further look at the rows.
"""

import math
from collections.abc import Hashable, Sequence

import numpy as np

from calib_cli.claims.bands import BAND, BIN
from calib_cli.claims.claim import ABOVE, BELOW, INSIDE
from calib_cli.claims.curves import Curve, OverallResult, curve_of
from calib_cli.claims.estimates import Measured
from calib_cli.claims.intervals import coverage_curve
from calib_cli.claims.pit import pit_curves
from calib_cli.claims.scales import PROBABILITY

_FEWEST_BANDS = 3


def curve_around(measured: Measured, index: int, claim: int) -> Curve | None:
    """The curve of slice `index` that this claim belongs to. None if the claim stands alone."""
    own = _only(measured, index)
    tag = own.claims[claim].tag
    family = _without_band(tag)
    # Such as the other classes, cuts, horizons or levels.
    siblings = [i for i in own.find(*tag[:1]) if len(own.claims[i].tag) == len(family)]
    bands = own.find(*family, BAND)
    evenest = _evenest_bands(own, bands)
    if bands and (len(evenest) >= _FEWEST_BANDS or tag != family or len(siblings) < _FEWEST_BANDS):
        # The bands of a class are tails that lie within each other, so all of them are drawn.
        bands = evenest if len(evenest) >= _FEWEST_BANDS else bands
        if own.scale != PROBABILITY:
            expected, observed, low, high = own.amounts(bands, 0)
            titles = "Calibration", "Expected", "Observed"
            return Curve("diagonal", *titles, expected, observed, low, high, percent=False)
        whole = next((own.claims[i] for i in siblings if own.claims[i].tag == family), None)
        said = f"How often {whole.text}" if whole and tag[0] != INSIDE else "Coverage"
        other = whole and family != own.claims[own.headline].tag
        title = f"Reliability of “{whole.text}”" if whole and other else "Reliability"
        return curve_of(own, bands, "diagonal", title, "Predicted probability", said)
    if own.find("histogram"):
        return pit_curves(OverallResult(own, {}, False, None))["pit_histogram"]
    if tag[:1] == (INSIDE,) and len(siblings) > 1:
        return coverage_curve(own)
    if tag[:1] == (INSIDE,) and own.find(ABOVE):
        return _misses(own)
    if tag[:1] in ((INSIDE,), (BELOW,)) and len(below := own.find(BELOW)) > 1:
        titles = "Hit rate by quantile", "Quantile level", "Share of outcomes at or below"
        return curve_of(own, below, "diagonal", *titles, n=None)
    if tag and len(siblings) > 1:
        titles = f"Calibration by {tag[0]}", "Mean predicted probability", "Observed frequency"
        labels = [str(own.claims[i].tag[1]) for i in siblings]
        return curve_of(own, siblings, "diagonal", *titles, n=None, labels=labels)
    return None


def claim_curve(measured: Measured, index: int, claim: int) -> Curve | None:
    """The curve of a claim about all of a slice's rows, with each row in one point.

    A share of draws is tested in bands that overlap, so its curve has equal bins.
    """
    own, curve = _only(measured, index), curve_around(measured, index, claim)
    bands = own.find(*own.claims[claim].tag, BAND)
    bins = own.find("event", 1, BIN)
    if curve and bins and len(_evenest_bands(own, bands)) < _FEWEST_BANDS:
        return curve_of(own, bins, "diagonal", curve.title, curve.x_label, curve.y_label)
    return curve


def same_claim(claim: int, measured: Measured, other: Measured) -> int:
    """The place of a claim of `measured` among those of `other`, which has them all."""
    tag = measured.claims[claim].tag
    return next(index for index, own in enumerate(other.claims) if own.tag == tag)


def _without_band(tag: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
    return tag[:-3] if len(tag) > 3 and tag[-3] == BAND else tag


def _only(measured: Measured, index: int) -> Measured:
    own = slice(index, index + 1)
    return measured._replace(n=measured.n[own], rates=measured.rates.at((slice(None), own)))


def _evenest_bands(measured: Measured, bands: Sequence[int]) -> list[int]:
    """Bands overlap. These hold each row once, and split the rows most evenly, by entropy."""
    best: dict[Hashable, tuple[float, list[int]]] = {-math.inf: (0.0, [])}
    for band in sorted(bands, key=lambda index: measured.claims[index].tag[-2:]):
        (low, high), share = measured.claims[band].tag[-2:], measured.rates.share[band, 0]
        if low in best and low != high:
            entropy, chosen = best[low]
            found = (entropy - share * np.log(share), [*chosen, band]) if share > 0 else best[low]
            best[high] = max(found, best.get(high, found))
    return best.get(math.inf, (0, []))[1]


def _misses(measured: Measured) -> Curve | None:
    """A lone interval has no curve, but the side of its misses tells a bias from a wrong width."""
    sides = [*measured.find(BELOW), *measured.find(ABOVE)]
    if not (measured.rates.promised[sides, 0] > 0).all():
        return None
    labels = ["below the interval", "above the interval"]
    titles = "Misses by side", "", "Share of outcomes"
    return curve_of(measured, sides, "bars", *titles, labels=labels, n=None)
