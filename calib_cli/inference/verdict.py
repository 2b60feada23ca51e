"""The verdict rule: exact tests against the tolerance, corrected for their number."""

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from calib_cli.claims.bands import BAND
from calib_cli.claims.claim import Claim, Role
from calib_cli.claims.estimates import Measured
from calib_cli.claims.scales import PROBABILITY, Scale
from calib_cli.inference.checks import Checks, Status
from calib_cli.inference.clusters import FEWEST_CLUSTERS
from calib_cli.inference.multiple_testing import across_models, across_slices, within_slices
from calib_cli.inference.tolerance import Tolerance
from calib_cli.maths.arrays import Flags, Floats, Integers
from calib_cli.maths.binomial import TAIL

_LEAST_SHARE_OF_ROWS = 0.025
"""An error in a half is gross only if it concerns this share of the slice's rows."""
_Z = 1.96
_FLOAT_NOISE = 1e-13


class Rule(NamedTuple):
    tolerance: Tolerance
    alpha: float
    sided: str = "two"
    calibration_size: int | None = None

    def sides(self, claims: Sequence[Claim]) -> tuple[Flags, Flags]:
        """For each claim: whether too few hits count against it, and whether too many do."""
        flipped = np.array([[claim.lower_tail] for claim in claims]).reshape(-1, 1)
        under, over = self.sided != "over", self.sided != "under"
        return np.where(flipped, over, under), np.where(flipped, under, over)

    def band(
        self,
        claims: Sequence[Claim],
        promised: Floats,
        rounding: Floats,
        scale: Scale = PROBABILITY,
    ) -> tuple[Floats, Floats]:
        """The rates that keep each promise. A side that is not looked at is open."""
        low, high = self.tolerance.edges(promised, rounding, scale)
        few, many = self.sides(claims)
        open_low, open_high = scale.lowest + 0 * low, scale.highest + 0 * high
        return np.where(few, low, open_low), np.where(many, high, open_high)


class Judged(NamedTuple):
    """The verdict on each slice of one table."""

    checks: Checks
    status: Integers
    gross: tuple[Floats, Floats]
    """The headline rates that a pass rules out: those below the first, and above the second."""
    growth: Floats
    """For an inconclusive slice: about how many times its effective rows would settle it."""
    looks_wrong: Flags
    """Whether some claim's interval lies outside the tolerance, or the headline is grossly off."""
    unproved: Flags
    """Whether the slice does not fail, but a main claim would with the sample taken at its word."""
    threshold: float
    """Alpha divided by the number of tests in the run."""


def p_values(
    observed: Floats,
    rows: Floats,
    low: Floats,
    high: Floats,
    df: Floats | None = None,
    scale: Scale = PROBABILITY,
) -> Floats:
    """The scale's tail against the nearer edge, doubled. NaN where nothing can be tested.

    Where `rows` were themselves estimated on `df` degrees of freedom, the tail is turned into a
    normal score and read on Student's t.

    >>> p_values(*np.array([[0.0], [10], [0.5], [0.6]])).round(9).tolist()
    [0.001953125]
    """
    from scipy.special import ndtri, stdtr

    p = np.where(np.isnan(observed + rows + low), np.nan, 1.0)
    # Against an edge of 0 or 1, a gap of mere float noise would have the p-value 0.
    below, above = observed < low - _FLOAT_NOISE, observed > high + _FLOAT_NOISE
    for outside, tail, edge in ((below, scale.at_most, low), (above, scale.at_least, high)):
        outside &= ~np.isnan(p)
        found = np.minimum(tail(observed[outside], rows[outside], edge[outside]), 0.5)
        if df is not None:
            found = stdtr(df[outside], ndtri(np.maximum(found, 1e-300)))
        p[outside] = 2 * found
    return p


class TableTest:
    """The tests of one table's claims."""

    def __init__(self, measured: Measured, rule: Rule, can_pass: bool = True) -> None:
        self.tested = [i for i, claim in enumerate(measured.claims) if claim.role > Role.SHOWN]
        self.claims = [measured.claims[index] for index in self.tested]
        self.rates = rates = measured.rates.at(self.tested)
        self.roles = np.array([claim.role for claim in self.claims]).reshape(-1, 1)
        self.is_headline = self.roles == Role.HEADLINE
        # A band that holds the whole slice, as in a rating grade, is the same test over again.
        is_band = np.array([BAND in claim.tag for claim in self.claims], bool)
        self.repeats = is_band[:, None] & (rates.share > 1 - _FLOAT_NOISE)
        self.rule, self.in_time, self.scale = rule, measured.in_time, measured.scale
        self.clusters = None if measured.in_time else measured.clusters
        self.can_pass = can_pass and bool(self.is_headline.any())
        self.band = rule.band(self.claims, rates.promised, rates.rounding, self.scale)
        untested = [not c.testable or (c.relative and measured.whole) for c in self.claims]
        rates.observed[untested] = np.nan
        self.p = self.naive_p = self._p(rates.test_rows)
        if not np.array_equal(rates.naive_rows, rates.test_rows, equal_nan=True):
            self.naive_p = self._p(rates.naive_rows)

    def _p(self, rows: Floats) -> Floats:
        rates = self.rates
        if not self.in_time:
            return p_values(rates.observed, rows, *self.band, scale=self.scale)
        by_block = p_values(rates.observed, rates.blocks, *self.band, scale=self.scale)
        return np.minimum(
            p_values(rates.observed, rows, *self.band, rates.df, self.scale), by_block
        )

    def _outside_tolerance(self) -> Flags:
        """Whether the 95% interval lies outside the tolerance, which is so if p < 0.05 on `rows`.

        Rounding and the allowances in `test_rows` may spare a claim, but never help it to pass.
        """
        rates, p = self.rates, self.p
        if self.naive_p is not self.p or self.in_time or (rates.rounding > 0).any():
            band = self.rule.band(self.claims, rates.promised, rates.rounding_at_ends, self.scale)
            p = p_values(rates.observed, rates.rows_for_gap, *band, scale=self.scale)
        return p < 2 * TAIL

    @np.errstate(divide="ignore", invalid="ignore", over="ignore")
    def conclude(self, adjusted: Floats, naive: Floats, tests: float) -> Judged:
        """`adjusted` and `naive` are `p` and `naive_p` after allowing for so many `tests`."""
        rates, scale, present = self.rates, self.scale, ~np.isnan(self.p)
        in_a_half = np.maximum(scale.gross_in_a_half, _LEAST_SHARE_OF_ROWS / rates.share)
        points = np.maximum(
            2 * rates.rounding_at_ends, np.where(self.roles == Role.HALF, in_a_half, 0)
        )
        gross = self.rule._replace(tolerance=self.rule.tolerance.gross(scale)).band(
            self.claims, rates.promised, points, scale
        )
        doubtful, cleared = self._outside_tolerance(), self._rules_out(*gross, present)
        failed = adjusted <= self.rule.alpha
        by_claim = np.select(
            [~present, failed, cleared & ~doubtful],
            [Status.NONE, Status.FAIL, Status.PASS],
            Status.INCONCLUSIVE,
        )
        doubtful &= self.roles > Role.ASIDE
        # A half without rows has nothing to rule out; a headline without a test proves nothing.
        unclear = (self.roles >= Role.HALF) & ~cleared & ((rates.share > 0) | self.is_headline)
        fails = failed.any(axis=0)
        unproved = (naive <= self.rule.alpha) & ~fails
        passes = ~(doubtful | unclear | unproved).any(axis=0) & self.can_pass
        if self.clusters is not None:
            passes &= self.clusters >= FEWEST_CLUSTERS
        far = self.is_headline & ((rates.observed < gross[0]) | (rates.observed > gross[1]))
        # A handful of rows is often that far off by chance.
        far &= (
            p_values(rates.observed, rates.rows, rates.promised, rates.promised, scale=scale) < 0.5
        )
        checks = Checks(
            positions=self.tested,
            claims=[claim.text for claim in self.claims],
            rates=rates,
            scale=scale,
            lowest_kept=self.band[0],
            highest_kept=self.band[1],
            p_adjusted=adjusted,
            status=by_claim,
        )
        low, high = (np.where(self.is_headline, edge, 0).sum(axis=0) for edge in gross)
        threshold = self.rule.alpha / max(tests, 1)
        return Judged(
            checks=checks,
            status=np.select([fails, passes], [Status.FAIL, Status.PASS], Status.INCONCLUSIVE),
            gross=(low, high),
            growth=self._growth(gross, doubtful, unclear, threshold),
            looks_wrong=(doubtful | far | unproved).any(axis=0),
            unproved=np.asarray(unproved[[claim.is_main for claim in self.claims]].any(axis=0)),
            threshold=threshold,
        )

    def _rules_out(self, low: Floats, high: Floats, present: Flags) -> Flags:
        """Whether the 95% interval lies within these edges."""
        rates, scale, cleared = self.rates, self.scale, present.copy()
        for matters, tail, rate, share, edge in (
            (low > scale.lowest, scale.at_least, rates.lowest, rates.for_excess, low),
            (high < scale.highest, scale.at_most, rates.highest, rates.for_shortfall, high),
        ):
            open_ = cleared & matters
            rows = rates.rows[open_] * share[open_]
            cleared[open_] = tail(rate[open_], rows, edge[open_]) <= TAIL
        return cleared

    def _growth(
        self, gross: tuple[Floats, Floats], doubtful: Flags, unclear: Flags, threshold: float
    ) -> Floats:
        """By the normal approximation: to confirm what is doubtful, or else to clear the rest."""
        from scipy.special import ndtri

        rates, scale = self.rates, self.scale
        edge = np.clip(rates.observed, *self.band)
        z = -ndtri(threshold / 2)
        to_confirm = z**2 * scale.variance(edge) / (rates.observed - edge) ** 2 / rates.test_rows
        # The allowance for an unseen span of time shrinks with the square of their number.
        to_confirm = (
            np.sqrt(to_confirm * np.maximum(to_confirm * rates.test_rows / rates.rows, 1))
            if self.in_time
            else to_confirm
        )
        # A calibrated slice clears each edge nine times in ten at this size.
        spread = np.sqrt(scale.variance(rates.promised))
        sizes = [
            np.where(
                (e > scale.lowest) & (e < scale.highest),
                ((_Z * np.sqrt(scale.variance(e)) + 1.28 * spread) / (e - rates.promised)) ** 2
                / share,
                0,
            )
            for e, share in zip(gross, (rates.for_excess, rates.for_shortfall), strict=True)
        ]
        # More rows do not show what happens after follow-up has ended.
        unknown = (rates.lowest < rates.highest) & (
            (rates.lowest < gross[0]) | (rates.highest > gross[1])
        )
        to_clear = np.where(unknown & self.is_headline, np.inf, np.maximum(*sizes) / rates.rows)
        growth = np.where(
            doubtful.any(axis=0),
            np.where(doubtful, to_confirm, np.inf).min(axis=0, initial=np.inf),
            np.where(unclear, to_clear, 0).max(axis=0, initial=0),
        )
        if size := self.rule.calibration_size:
            # The calibration set's share of the error does not shrink with more rows.
            rows = rates.rows[self.roles.argmax()]
            room = 1 / (growth * rows) - 1 / (size + 2)
            growth = np.where(room > 0, (1 / rows - 1 / (size + 2)) / room, np.inf)
        if self.clusters is not None:
            growth = np.maximum(growth, FEWEST_CLUSTERS / self.clusters)
        return np.where(growth > 0, np.maximum(growth, 1.5), np.nan)


def judge(
    models: Sequence[Sequence[Sequence[TableTest]]], shares: Sequence[float]
) -> dict[TableTest, Judged]:
    """Adjust every p-value of a run, and conclude. Each model has families of tables.

    `shares` gives each family's share of alpha.
    """

    def adjusted(p_of: Callable[[TableTest], Floats]) -> Iterator[Floats]:
        def of_family(tests: Sequence[TableTest], share: float) -> list[Floats]:
            tables = [within_slices(p_of(t), t.is_headline, t.repeats) for t in tests]
            return across_slices(tables, share)

        by_model = [
            [table for tables in map(of_family, own, shares) for table in tables] for own in models
        ]
        return (table for own in across_models(by_model) for table in own)

    tested = [pair for own in models for pair in zip(own, shares, strict=False)]
    sure = naive = list(adjusted(attrgetter("p")))
    if any(test.naive_p is not test.p for family, _ in tested for test in family):
        naive = list(adjusted(attrgetter("naive_p")))
    results = zip(sure, naive, strict=True)
    judged: dict[TableTest, Judged] = {}
    for family, share in tested:
        count = len(models) / share * sum(int((~np.isnan(test.p)).sum()) for test in family)
        judged |= {test: test.conclude(*next(results), count) for test in family}
    return judged


def unadjusted_p(checks: Checks, slices: Integers | int) -> Floats:
    """Each claim's p-value in these slices, with no allowance for other tests."""
    own = checks.rates.at((slice(None), slices))
    edges = checks.lowest_kept[:, slices], checks.highest_kept[:, slices]
    return p_values(own.observed, own.rows_for_gap, *edges, scale=checks.scale)
