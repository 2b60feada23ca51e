"""A promise that varies by row is tested over all rows, and in bands of the promise."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from calib_cli.claims.bin_edges import Sketches
from calib_cli.claims.claim import Claim, ClaimSet, Role
from calib_cli.claims.rounding import Rounding
from calib_cli.claims.row_statistics import OneHot, Proportions
from calib_cli.maths.arrays import Array, Floats
from calib_cli.maths.codes import bin_of
from calib_cli.text import number

FIXED_CUTS = (0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)
BAND, BIN = "band", "bin"
"""Added to a claim's tag, with the band's bounds: a tested band, or a bin of the curve."""

Banded = tuple[Claim, float, float]
"""A claim about the rows whose promise lies in (low, high]."""


class Bands(NamedTuple):
    """Claims about ranges of one promise. Each range is a run of small bands between `edges`."""

    claims: ClaimSet
    edges: Floats
    rounding: Rounding | None = None

    @classmethod
    def between(
        cls, name: str, banded: Sequence[Banded], more_edges: Sequence[float] = ()
    ) -> "Bands":
        bounds = np.array([bounds for _, *bounds in banded])
        edges = np.array(sorted({*bounds[np.isfinite(bounds)].tolist(), *more_edges}))
        lows, highs = bounds.T[:, :, None]
        table = (lows <= np.append(-np.inf, edges)) & (np.append(edges, np.inf) <= highs)
        return cls(ClaimSet(name, [claim for claim, *_ in banded], bands=1.0 * table), edges)

    def of(self, promise: Floats) -> OneHot:
        return OneHot(bin_of(promise, self.edges, right_closed=True), len(self.edges) + 1)

    def proportions(self, hits: Array, promise: Floats, **more: Any) -> Proportions:
        rounding = self.rounding.errors(promise) if self.rounding else None
        band = self.of(promise)
        return Proportions(self.claims, hits, promise=promise, band=band, rounding=rounding, **more)


def bands(whole: Claim, noun: str, sketches: Sketches, name: str, curve_bins: int = 0) -> Bands:
    """`name` is the promise's sketch, and `noun` is what users call the promise."""
    return Bands.between(name, banded_claims(whole, noun, sketches.cuts(name, 8), curve_bins))


def banded_claims(whole: Claim, noun: str, eighths: Floats, curve_bins: int = 0) -> list[Banded]:
    """The claim over all rows; in the halves, quarters and eighths; and between the fixed cuts."""
    half = Role.HALF if whole.role == Role.HEADLINE else whole.role
    cuts = eighths.tolist()
    families = [(half, cuts[3::4]), *((Role.TESTED, own) for own in (cuts[1::2], cuts, FIXED_CUTS))]
    found: list[Banded] = [(whole, -np.inf, np.inf)]
    for role, own in families:
        found += [in_band(whole, noun, role, *ends) for ends in pairwise([-np.inf, *own, np.inf])]
    curve_cuts = [index / curve_bins for index in range(1, curve_bins)]
    for low, high in pairwise([-np.inf, *curve_cuts, np.inf] if curve_bins else []):
        tag = (*whole.tag, BIN, max(low, 0), min(high, 1))
        found.append((Claim("", role=Role.SHOWN, tag=tag), low, high))
    return found


def in_band(whole: Claim, noun: str, role: Role, low: float, high: float) -> Banded:
    # A claim's text names it in the JSON. In a sentence, a bare p would pass for a p-value.
    said, between = "the probability" if noun == "p" else noun, _range_text(low, high)
    claim = Claim(
        f"{whole.text}, where {noun} is {between}",
        role=role,
        says=f"where {said} is {between}, {whole.says}",
        tag=(*whole.tag, BAND, low, high),
        testable=whole.testable,
    )
    return claim, low, high


def _range_text(low: float, high: float) -> str:
    def short(edge: float) -> str:
        digits = 3 if edge < 0.99 or edge >= 1 else 2 + int(-np.log10(1 - edge))
        text = number(edge, digits)
        return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text

    if low == -np.inf:
        return f"at most {short(high)}"
    return f"over {short(low)}" if high == np.inf else f"{short(low)}–{short(high)}"
