"""What a forecast claims: that an event has a stated probability, or an outcome a stated mean."""

import math
from collections.abc import Hashable, Sequence
from enum import IntEnum
from typing import NamedTuple

from calib_cli.claims.scales import PROBABILITY, Scale
from calib_cli.maths.arrays import Floats

INSIDE, BELOW, ABOVE = "inside", "below", "above"
"""Tags of claims about a number: in a central range, at or below a quantile, above a bound."""


FEW_SLICES = 1 << 10
"""Tables up to this size have room for every claim, and for every period of time."""
BY_HORIZON = "by"
"""The tag of a survival claim that the event happens by a horizon, whose number follows it."""
POOLED = "pooled"
"""The tag of a survival claim whose rate is estimated without strata of risk."""


AGAINST_OVERALL = " against {promised} overall"
"""Ends the sentence of a `relative` claim, which holds a slice to the rate of all rows."""


class Role(IntEnum):
    """How a claim bears on a slice's verdict."""

    SHOWN = 0
    """Measured, never tested."""
    ASIDE = 1
    """Can fail, but cannot stand in the way of a pass."""
    TESTED = 2
    HALF = 3
    """Half of the headline's rows. To pass, a slice must rule out a gross error here."""
    HEADLINE = 4


class Claim(NamedTuple):
    """A statement that some event has probability π, such as: y is inside the 90% interval."""

    text: str
    promised: float = math.nan
    """The probability π, or NaN if it varies by row."""
    role: Role = Role.TESTED
    says: str = ""
    """The finding as a sentence, with {observed} and {promised} to fill in.

    A claim about a mean has {multiple}, as in "120% of", or {signed}, as in "+20%".
    """
    metric: str = ""
    """If set, the rate is also reported under this name."""
    tag: tuple[Hashable, ...] = ()
    """An identifier for `Measured.find`. A monitor's state stores it."""
    lower_tail: bool = False
    """A hit is a miss of the forecast's range, so it is too many that --sided under looks at."""
    testable: bool = True
    """False where the rows cannot bear on the claim. It keeps its role, but is never tested."""
    relative: bool = False
    """The promise is only the overall rate, so all rows together cannot be tested."""
    searched: bool = False
    """Whether the slice search looks at it, as it does at the headline and its halves."""

    @property
    def is_screened(self) -> bool:
        """Whether its residuals are looked at for dependence between rows."""
        return self.role == Role.HEADLINE or self.searched

    @property
    def is_main(self) -> bool:
        return self.role >= Role.HALF or self.searched


class ClaimSet(NamedTuple):
    """Claims that are counted together. They are the same for every batch of rows."""

    name: str
    claims: Sequence[Claim]
    hit_matrix: Floats | None = None
    """The linear map from the rows of `Proportions.hits` to the claims' hits."""
    bands: Floats | None = None
    """A row for each claim, with 1 for each band whose rows it covers."""
    most_slices: float = math.inf
    """Tables with more slices leave these claims out. With 0, only all rows count them."""
    scale: Scale = PROBABILITY
    """All the claims of one forecast share it."""
    provisional: bool = False
    """Whether more rows may yet change the scale, so that a monitor cannot add up these sums."""

    def read(self, totals: Floats, hits: bool = False) -> Floats:
        """Turn totals by quantity, or by band, into totals by claim."""
        table = self.hit_matrix if hits and self.hit_matrix is not None else self.bands
        return totals if table is None else table @ totals
