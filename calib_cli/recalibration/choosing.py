"""Choosing the simplest correction that works, by cross-validation."""

import math
from collections.abc import Iterator, Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from calib_cli.maths.arrays import Floats, Integers
from calib_cli.maths.codes import bin_of
from calib_cli.recalibration.calibration_set import CalibrationSet, edges_of, horizon_edges
from calib_cli.recalibration.evidence import Change, gaps
from calib_cli.recalibration.fitting import BandEdges, Method
from calib_cli.recalibration.harm import HarmCheck
from calib_cli.recalibration.methods.base import Correction, TooFewError

_MOST_HORIZONS = 48
_FEWEST_IN_BAND = 50
_LEAST_GAIN = 0.005
"""A share of the score that is not worth a more complex correction, however sure it is."""
_ALPHA_TO_CORRECT, _ALPHA_TO_REFINE = 0.04, 0.15
"""Sound forecasts should seldom be touched. A needless step up in complexity costs less."""


class _Candidate(NamedTuple):
    """How a method did on rows that its fit had not seen. No method leaves them as they are."""

    method: Method | None
    score: Floats
    works: bool
    misfit: float
    """The sum of squares of the gaps that are beyond the slack, in standard errors."""
    harms: bool = False


class _CalibrationTest:
    """Forecasts work if no claim is clearly off by more than `slack`, in the log of its odds.

    It looks at all rows, at bands of scale and of horizon, and at each group. A steady trend over
    the bands shows sooner than a fault in any one of them, so it looks for that too.
    """

    def __init__(self, correction: Correction, rows: CalibrationSet, slack: float) -> None:
        self._correction, self._rows, self._slack = correction, rows, slack
        scale = correction.scale(rows.values)
        bands = (4 if correction.numeric else 8) * correction.scale_is_precise(rows.values)
        self.scale_edges = edges_of(scale, rows, bands)
        codes = [bin_of(scale, self.scale_edges)]
        if rows.horizon is not None:
            codes.append(bin_of(rows.horizon, horizon_edges(rows, 12)))
        self._trends = [2.0 * own / own.max() for own in codes if own.any()]
        codes.append(rows.group)
        self._tables: list[Integers] = [np.zeros(len(rows), np.intp)]
        self._tables += [own.astype(np.intp) for own in codes if own.any()]

    def __call__(self, method: Method | None, values: Floats) -> _Candidate:
        errors = self._correction.errors(values, self._rows.outcome)
        tests = [(errors, codes) for codes in self._tables]
        tests += [(errors.first.trend(x), self._tables[0]) for x in self._trends]
        alpha = (_ALPHA_TO_REFINE if method else _ALPHA_TO_CORRECT) / len(tests)
        works, misfit = True, 0.0
        for claims, codes in tests:
            found = gaps(claims, self._rows, codes, int(codes.max()) + 1)
            z = np.where(found.size > self._slack, found.z, 0)
            works &= bool(z.max() < -NormalDist().inv_cdf(alpha / 2 / z.size))
            misfit += float(np.maximum(z**2 - 1, 0).sum())
        return _Candidate(method, errors.score, works, misfit)


def are_miscalibrated(correction: Correction, rows: CalibrationSet, slack: float) -> bool:
    """Whether the forecasts are clearly off as they stand."""
    return not _CalibrationTest(correction, rows, slack)(
        None, correction.uncorrected(rows.values)
    ).works


class Chooser:
    """Tries corrections on two halves of the rows, each time fitted on the other half.

    Where time is known, the halves are the earlier and the later rows, so that a correction must
    carry over from one period to another.
    """

    def __init__(
        self,
        corrections: Sequence[Correction],
        rows: CalibrationSet,
        labels: Sequence[str],
        slack: float,
        rng: np.random.Generator,
    ) -> None:
        self._corrections, self._labels, first = corrections, labels, corrections[0]
        later = rows.split(0.5, rng)[1]
        self._halves = rows.recounted(rows.counts - later), rows.recounted(later)
        self._rows = rows = self._halves[0].joined(self._halves[1])
        self._test = _CalibrationTest(first, rows, slack)
        self._unchanged = self._test(None, rows.values)
        self._harm_check = HarmCheck(first, rows)

    def choose(self, may_leave: bool, off: bool, by_horizon: bool) -> Method | None:
        """The first that works and that no other clearly beats. None is to change nothing.

        `off` says whether the forecasts fail to work as they stand. `by_horizon` says that
        some horizons are sound and others not, so that one fit would spread the fault.
        """
        cuts = [own for own in self.bands() if own.horizon and by_horizon] or self.bands()
        trials = unbeaten = [self._unchanged._replace(works=not off)] * may_leave
        for bands in cuts:
            methods = (Method(own, bands) for own in self._corrections)
            trials = trials + [found for own in methods if (found := self._tried(own))]
            safe = [own for own in trials if not own.harms] or trials
            unbeaten = [own for at, own in enumerate(safe) if not self._is_beaten(at, safe)]
            if working := [own for own in unbeaten if own.works and not own.harms]:
                return self._best_of_simplest(working)
        if len(trials) == may_leave or not unbeaten:
            # The halves were too small to try anything on.
            return Method(self._corrections[0])
        # Forecasts that are off are left alone only if every correction is clearly worse.
        unbeaten = [own for own in unbeaten if own.method] or unbeaten
        least = min(own.misfit for own in unbeaten)
        return next(own for own in unbeaten if own.misfit <= 1.25 * least + 4).method

    def _best_of_simplest(self, working: Sequence[_Candidate]) -> Method | None:
        """Among methods as simple as the first, the score decides.

        Margins keep their order. So does a factor, as tariffs are built of factors.
        """
        first = working[0].method
        if first is None or first.correction.is_conformal or first.correction.keeps_total:
            return first
        alike = [own for own in working if own.method and own.method.size == first.size]
        weight = self._rows.totals / self._harm_check.units
        return min(alike, key=lambda own: float((weight * own.score).sum())).method

    def bands(self) -> Iterator[BandEdges]:
        """The ways to cut the rows that they are enough for, starting with no cut."""
        first = self._corrections[0]
        most = self._rows.size // 2 // max(_FEWEST_IN_BAND, math.ceil(1.2 * first.fewest))
        horizons = horizon_edges(self._rows, min(most, _MOST_HORIZONS)).tolist()
        scales = self._test.scale_edges.tolist() if first.numeric and most >= 4 else []
        yield BandEdges()
        if horizons:
            yield BandEdges(horizon=horizons)
        if scales:
            yield BandEdges(scale=scales)
        if horizons and scales and most >= 4 * (len(horizons) + 1):
            yield BandEdges(horizons, scales)

    def _tried(self, method: Method) -> _Candidate | None:
        if not (all(self._halves) and method.is_possible):
            return None
        moved = []
        for fitted_on, rows in (self._halves[::-1], self._halves):
            try:
                moved.append(
                    method.corrected(rows, method.fit_groups(fitted_on, self._labels, quick=True))
                )
            except TooFewError:
                return None
        found = self._test(method, np.concatenate(moved, axis=1))
        return found._replace(harms=bool(self._harm_check.harm(found.score)))

    def _is_beaten(self, at: int, trials: Sequence[_Candidate]) -> bool:
        """It takes more proof to beat a simpler method than to beat a more complex one."""

        def change(simpler: _Candidate, other: _Candidate) -> Change:
            units = self._harm_check.units
            return Change.of(simpler.score / units, other.score / units, self._rows)

        return any(change(own, trials[at]).is_loss(_LEAST_GAIN) for own in trials[:at]) or any(
            change(trials[at], own).is_gain(_LEAST_GAIN) for own in trials[at + 1 :]
        )
