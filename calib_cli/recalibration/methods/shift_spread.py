"""A shift and a spread for distributions and samples, fitted to correct their coverage.

Both fits go by where the outcomes fall in the forecasts, never by how far out, so a wild
outcome counts as one miss and no more.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from calib_cli.columns.parameters import family_named
from calib_cli.maths.arrays import Flags, Floats, Integers
from calib_cli.maths.ensembles import rank_and_crps
from calib_cli.maths.pit import share_up_to
from calib_cli.maths.root_finding import crossing
from calib_cli.recalibration.calibration_set import CalibrationSet
from calib_cli.recalibration.methods.base import (
    Correction,
    Errors,
    Fit,
    Fits,
    ForecastSpec,
    TooFewError,
    span,
)
from calib_cli.text import number

PARAMETERS = ("shift", "spread")
LIMITS = np.array([1e9, math.log(1e6)])
"""The largest shift and log spread that a fit may reach."""
_START_ROWS, _SEARCH_ROUNDS = 2000, 12
_EDGES = np.array([0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95])
_MOST_SELECTION = 0.03
"""How far chance in their own spread may bias the width of draws in a quarter of scale."""


class _ShiftAndSpread(Correction):
    """A shift counts in each forecast's own spread, and an offset in the outcome's units."""

    positive = ("spread",)

    def __init__(self, spec: ForecastSpec, offset: bool = False) -> None:
        super().__init__(spec)
        self._is_offset, self._move = offset, "offset" if offset else "shift"
        self.name, self.sizes = f"{self._move}-spread", {self._move: 1, "spread": 1}

    def describe(self, fit: Fit) -> str:
        move = span(fit[self._move].round(4), number)
        return f"{self._move} {move}, spread ×{span(fit['spread'], number)}"

    def _fit(self, move: float, log_spread: float) -> Fit:
        return {self._move: np.array([move]), "spread": np.exp([log_spread])}


def _pit_errors(score: Floats, below: Floats, at: Floats) -> Errors:
    """The claims are the central 80% and 50%, and the shares below 5%, 50% and 95%."""

    def claims(up_to: Floats) -> Floats:
        return np.array([up_to[5] - up_to[1], up_to[4] - up_to[2], *up_to[[0, 3, 6]]])

    return Errors.of_hits(score, claims(share_up_to(_EDGES, below, at)), claims(_EDGES)[:, None])


class FamilyCorrection(_ShiftAndSpread):
    """Moves and rescales a distribution. The values are the family's parameters, in its order."""

    def __init__(self, spec: ForecastSpec, offset: bool = False) -> None:
        super().__init__(spec, offset)
        self._family = family_named(spec.signature["family"][0])
        self._free = [PARAMETERS.index(parameter) for parameter in spec.signature["corrected"]]

    def _named(self, values: Floats) -> dict[str, Floats]:
        return dict(zip(self._family.parameters, values, strict=True))

    def _moved(self, values: Floats, shift: Floats | float, spread: Floats | float) -> Floats:
        named = self._named(values)
        moved = self._family.corrected(named, 0 if self._is_offset else shift, spread)  # type: ignore[arg-type]
        if self._is_offset:
            moved["loc"] = named["loc"] + shift
        return np.array([moved[name] for name in self._family.parameters])

    def correct(self, values: Floats, fits: Fits, codes: Integers) -> Floats:
        return self._moved(values, *(fits.by_row(name, codes)[0] for name in self.sizes))


class ParametricShiftSpread(FamilyCorrection):
    """The shift and spread by the method of moments on the PIT.

    With s = 2 · PIT − 1, the fit solves mean(s) = 0 and mean(s⁴) = 1/5, as for a uniform PIT. The
    second equation is the coverage of the central intervals, averaged around the 80% one. This
    choice of moments is calib's own. The criterion of a uniform PIT is that of Gneiting,
    Balabdaoui and Raftery (2007), "Probabilistic forecasts, calibration and sharpness".
    """

    numeric = True

    def scale(self, values: Floats) -> Floats:
        return self._family.centre_and_spread(self._named(values))[1]

    def errors(self, values: Floats, outcome: Floats) -> Errors:
        below, at, _, crps = self._family.evaluate(outcome, self._named(values))
        return _pit_errors(crps, below, at)

    def _moment_conditions(self, rows: CalibrationSet, estimate: Floats) -> Floats:
        """Both are 0 if calibrated. The first rises with the shift, the second with the spread."""
        moved = self._named(self._moved(rows.values, estimate[0], math.exp(estimate[1])))
        if self._family.discrete:
            below, at, _, _ = self._family.evaluate(rows.outcome, moved)
        else:
            below = at = self._family.cdf(rows.outcome, moved)
        # A shift so far that a parameter overflows leaves the outcome far on the other side.
        a, b = (np.nan_to_num(2 * pit - 1, nan=-np.sign(estimate[0])) for pit in (below, at))
        # For a count, s is uniform from a to b. These are its first and fourth moments.
        first, fourth = (a + b) / 2, ((a * a + b * b) * (a * a + a * b + b * b) - (a * b) ** 2) / 5
        return np.asarray([0, 0.2] - np.average([first, fourth], 1, rows.total))

    def fit(self, rows: CalibrationSet) -> Fit:
        # No spread can widen a point, so its misses would only widen the others.
        spread_out = self.scale(rows.values) > 0
        if rows.effective_rows(spread_out) < self.fewest:
            raise TooFewError(f"{self.fewest} rows" + " with a spread" * (not spread_out.all()))
        rows = rows if spread_out.all() else rows.take(spread_out)
        if not self._is_offset:
            return self._fit(*self._solve(rows))
        # The solver's steps suit a spread of about 1, whatever the outcome's units.
        unit = float(rows.quantile(self.scale(rows.values), 0.5))
        units = np.array([[unit if n in ("loc", "scale") else 1] for n in self._family.parameters])
        rescaled = replace(rows, values=rows.values / units, outcome=rows.outcome / unit)
        offset, log_spread = self._solve(rescaled)
        return self._fit(offset * unit, log_spread)

    def _solve(self, rows: CalibrationSet) -> Floats:
        from scipy.optimize import root

        # Newton's method is quick on many rows, but only from nearby.
        estimate = self._coordinate_search(rows.spread_evenly(_START_ROWS), np.zeros(2))

        def residuals(step: Floats) -> Floats:
            return self._moment_conditions(rows, stepped(step))[self._free]

        def stepped(step: Floats) -> Floats:
            # Steps are counted from 1, as the solver's differences are relative.
            moved = estimate.copy()
            moved[self._free] += step - 1
            return np.clip(moved, -LIMITS, LIMITS)

        found = root(residuals, np.ones(len(self._free)), tol=1e-6, options={"factor": 1.0})
        if np.abs(found.fun).max() < 1e-5:
            return stepped(found.x)
        return self._coordinate_search(rows, estimate)

    def _coordinate_search(self, rows: CalibrationSet, start: Floats) -> Floats:
        """Solve for one parameter at a time, which is slow but converges from far away."""
        estimate, free = start.copy(), self._free

        def residual(index: int, value: float) -> float:
            estimate[index] = value
            return float(self._moment_conditions(rows, estimate)[index])

        for _ in range(_SEARCH_ROUNDS):
            before = estimate.copy()
            for index in free:
                estimate[index] = crossing(partial(residual, index), estimate[index], LIMITS[index])
            if self._family.discrete and estimate[1] == LIMITS[1]:
                # Past some point, more spread piles a count up at 0 and covers less, so the
                # search has run away. The shift alone is a safe answer, and a start for Newton's.
                estimate[:], free = 0, [index for index in free if index != 1]
                continue
            if np.abs(estimate - before).max() < 0.01:
                break
        return estimate


def _tail_rank(count: Integers) -> Integers:
    """The rank of the draw that is nearest the 10% point."""
    return np.maximum((count + 6) // 10, 1)


class SampleShiftSpread(_ShiftAndSpread):
    """x′ = median + shift · sd + spread · (x − median), by each forecast's own median and sd.

    An offset takes the place of shift · sd.

    An outcome falls below the k-th of m calibrated draws with probability k / (m + 1). The fit
    makes that hold for the draws nearest the 10% and 90% points. The fit is calib's own. Its
    criterion is the flat rank histogram of Talagrand, Vautard and Strauss (1997), "Evaluation of
    probabilistic prediction systems". Draws at a mass at zero stay there.
    """

    numeric = True
    takes_draws = True

    def scale(self, values: Floats) -> Floats:
        return np.asarray(np.nanstd(values, axis=0))

    def scale_is_precise(self, values: Floats) -> bool:
        """Few draws that happen to lie close together do miss more, though nothing is wrong."""
        sd = self.scale(values)
        if (sd > 0).sum() < 2:
            return False
        # The spread of a nearly dry ensemble rests on its few wet draws.
        draws = (~np.isnan(values) & ~self.spec.support.at_zero(values)).sum(axis=0)[sd > 0]
        chance = np.mean(1 / (2 * np.maximum(draws - 1, 1)))
        # The mean of a normal's top quarter lies 1.27 standard deviations out.
        return bool(1.27 * chance <= _MOST_SELECTION * np.log(sd[sd > 0]).std())

    def errors(self, values: Floats, outcome: Floats) -> Errors:
        found = rank_and_crps(values, outcome)
        ends = np.array([found.below, found.below + found.equal + 1]) / (found.count + 1)
        return _pit_errors(found.crps, *ends)

    @staticmethod
    def _summary(draws: Floats) -> Floats:
        """The median, the sd, the low and the high draw, and the share promised beyond each."""
        ordered, count = np.sort(draws, axis=0), (~np.isnan(draws)).sum(axis=0)
        rank = _tail_rank(count)
        ranks = np.array([(count - 1) // 2, count // 2, rank - 1, count - rank])
        left, right, low, high = np.take_along_axis(ordered, ranks, axis=0)
        median = left / 2 + right / 2
        return np.array([median, np.nanstd(draws - median, axis=0), low, high, rank / (count + 1)])

    def _clear_of_zeros(self, rows: CalibrationSet) -> tuple[Flags, Flags]:
        """The rows in which ties at 0 do not blur the low tail, and those for the high tail.

        The outcome counts as one more draw. Rows chosen by their draws alone are the luckily wet
        ones, and a fit to those would dry a sound ensemble.
        """
        at_zero, count = self.spec.support.at_zero, (~np.isnan(rows.values)).sum(axis=0)
        zeros = at_zero(rows.values).sum(axis=0) + at_zero(rows.outcome)
        rank = _tail_rank(count)
        return zeros <= rank, zeros <= count - rank

    def fit(self, rows: CalibrationSet) -> Fit:
        median, sd, *ends, tails = self._summary(rows.values)
        unit = 1 if self._is_offset else sd
        y, low, high = scaled = (np.array([rows.outcome, *ends]) - median) / unit
        # Draws that are all alike have no spread to scale, and those at zero do not move.
        varied = np.isfinite(scaled).all(axis=0) & (sd > 0)
        for_low, highs = (varied & own for own in self._clear_of_zeros(rows))
        lows = for_low & ~self.spec.support.at_zero(ends[0])
        if rows.effective_rows(highs) < self.fewest:
            raise TooFewError(f"{self.fewest} rows whose draws differ")
        tail = float(np.average(tails[varied], weights=rows.totals[varied]))
        lower, upper = (own.take(np.flatnonzero(m)) for own, m in ((rows, lows), (rows, highs)))
        has_lower = rows.effective_rows(lows) >= self.fewest
        # No outcome falls below a low draw of 0, so the other rows have all the promised misses.
        low_tail = min(tail * rows.totals[for_low].sum() / (rows.totals[lows].sum() or 1), 0.5)

        def shifts(log_spread: float) -> tuple[float, float]:
            """The shift that would calibrate the lower tail, and the one for the upper tail."""
            spread = math.exp(log_spread)
            return (
                lower.quantile((y - spread * low)[lows], low_tail) if has_lower else 0.0,
                -upper.quantile((spread * high - y)[highs], tail),
            )

        log_spread = crossing(lambda at: float(np.subtract(*shifts(at))), 0, LIMITS[1])
        return self._fit(sum(shifts(log_spread)) / 2, log_spread)

    def correct(self, values: Floats, fits: Fits, codes: Integers) -> Floats:
        median, sd = self._summary(values)[:2]
        shift, spread = (fits.by_row(parameter, codes) for parameter in self.sizes)
        offset = shift if self._is_offset else shift * sd
        moved, support = median + offset + spread * (values - median), self.spec.support
        return support.confine(np.where(support.at_zero(values), values, moved), values)
