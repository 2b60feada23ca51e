"""Fitting a correction: overall, in bands of horizon and scale, and for each group."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from calib_cli.errors import CalibError
from calib_cli.maths.arrays import Array, Floats, Integers
from calib_cli.maths.codes import bin_of, split
from calib_cli.recalibration.calibration_set import CalibrationSet
from calib_cli.recalibration.evidence import gaps, rank_errors
from calib_cli.recalibration.methods.base import Correction, Fit, Fits, TooFewError

_AMPLE_VARIANCE, _AMPLE_ROWS, _AMPLE_CONFORMAL_ROWS = 100.0, 10_000, 2000
"""A group stands alone once its Σπ(1 − π), or its rows, reach this in each band."""
_LEAST_OWN_SHARE = 0.1
_POOLED_ROWS = 2000
_APART, _ROUNDS_APART = 0.25, 3
"""A group stands apart if chance explains less than this of its gap from the rest."""


class BandEdges(NamedTuple):
    """The inner edges of the bands that each get a fit of their own."""

    horizon: Sequence[float] = ()
    scale: Sequence[float] = ()

    @property
    def size(self) -> int:
        """After the bands of horizon comes one more, for forecasts whose horizon is not known."""
        return (len(self.horizon) + 2 if self.horizon else 1) * (len(self.scale) + 1)


class Fitted(NamedTuple):
    """One model's parameters. Each holds the values of every band in turn."""

    rows: int
    overall: Fit
    groups: Mapping[str, tuple[int, Fit | None]]
    """By label: the rows, and the fit unless it is the overall one."""


@dataclass(frozen=True, repr=False, eq=False)
class Method:
    """A correction, and the bands in which it is fitted."""

    correction: Correction
    bands: BandEdges = BandEdges()  # noqa: RUF009

    @property
    def size(self) -> float:
        """The number of parameters of a fit."""
        return self.bands.size * sum(own or math.inf for own in self.correction.sizes.values())

    @property
    def is_possible(self) -> bool:
        """The bands' parameters are joined end to end, so they must be equally long."""
        return self.bands.size == 1 or None not in self.correction.sizes.values()

    def band_of(self, values: Floats, horizon: Floats | None) -> Integers:
        codes = np.zeros(values.shape[1], np.intp)
        if edges := self.bands.horizon:
            codes += len(edges) + 1
            if horizon is not None:
                codes = np.where(np.isnan(horizon), codes, bin_of(horizon, np.array(edges)))
        if edges := self.bands.scale:
            codes = codes * (len(edges) + 1) + bin_of(
                self.correction.scale(values), np.array(edges)
            )
        return codes

    def by_band(self, fit: Fit) -> list[Fit]:
        """Raises ValueError if the fit does not divide into the bands."""
        pieces = {name: np.split(values, self.bands.size) for name, values in fit.items()}
        return [
            {name: own[band] for name, own in pieces.items()} for band in range(self.bands.size)
        ]

    def fits(self, fits: Sequence[Fit]) -> Fits:
        return Fits([own for fit in fits for own in self.by_band(fit)])

    def correct(
        self, values: Floats, horizon: Floats | None, fits: Fits, codes: Integers
    ) -> Floats:
        """`codes` are positions in the list that was given to `fits`."""
        if self.bands.size > 1:
            codes = codes.astype(np.intp) * self.bands.size + self.band_of(values, horizon)
        return self.correction.correct(values, fits, codes)

    def corrected(self, rows: CalibrationSet, fitted: Fitted) -> Floats:
        """The values of rows whose groups have the codes that those of the fit had."""
        fits = [fit or fitted.overall for _, fit in fitted.groups.values()] or [fitted.overall]
        return self.correct(rows.values, rows.horizon, self.fits(fits), rows.group)

    def fit(self, rows: CalibrationSet) -> Fit:
        """A band with too few rows gets the fit of all."""
        whole = self._finite_fit(rows)
        if self.bands.size == 1:
            return whole
        found = dict(split(self.band_of(rows.values, rows.horizon)))
        if self.bands.horizon:
            found |= split(self.band_of(rows.values, None))
        fits = [whole] * self.bands.size
        for band, own in found.items():
            if len(own) < len(rows):
                fits[band] = self._fit_if_enough(rows.take(own)) or whole
        return {name: np.concatenate([fit[name] for fit in fits]) for name in whole}

    def _finite_fit(self, rows: CalibrationSet) -> Fit:
        if not len(rows):
            raise TooFewError("1 row")
        found = self.correction.fit(rows)
        if not all(np.isfinite(numbers).all() for numbers in found.values()):
            raise CalibError("The values are too large to fit a correction to. Rescale them.")
        return found

    def _fit_if_enough(self, rows: CalibrationSet) -> Fit | None:
        try:
            return self._finite_fit(rows)
        except TooFewError:
            return None

    def fit_groups(
        self, rows: CalibrationSet, labels: Sequence[str], quick: bool = False
    ) -> Fitted:
        """The overall fit, and each group's. `labels` names the codes in `rows.group`.

        Small groups borrow from the overall fit, so it leaves out a minority that clearly differs.
        A conformal margin needs all rows for its guarantee. With `quick`, a small group that shows
        no difference gets the overall fit.
        """
        overall = self.fit(rows)
        groups: dict[str, tuple[int, Fit | None]] = dict.fromkeys(labels, (0, None))
        if not labels:
            return Fitted(rows.size, overall, groups)
        sizes = np.bincount(rows.group, rows.count, len(labels))
        exposure = np.bincount(rows.group, self.correction.exposure(rows), len(labels))
        pooled = rows.spread_evenly(_POOLED_ROWS)
        by_size, by_chance = self._evidence(rows, pooled, overall, sizes)
        apart = np.zeros(len(labels), bool)
        for _ in range(0 if self.correction.is_conformal else _ROUNDS_APART):
            # The clearest go first, as their fault makes sound groups seem to differ too.
            worst = ~apart & (by_chance < min(_APART, 4 * by_chance[~apart].min()))
            if not worst.any() or exposure[apart | worst].sum() >= exposure.sum() / 2:
                break
            rest = rows.take(~(apart | worst)[rows.group])
            try:
                overall = self.fit(rest)
            except TooFewError:
                break
            apart, pooled = apart | worst, rest.spread_evenly(_POOLED_ROWS)
            by_size, by_chance = self._evidence(rows, pooled, overall, sizes)
        own_share = 1 - (1 - by_size * (by_size == 1 if quick else 1)) * by_chance
        for code, own in split(rows.group):
            fit = overall if len(own) == len(rows) else None
            if fit is None and own_share[code] >= _LEAST_OWN_SHARE:
                fit = self._shrunk_fit(rows.take(own), pooled, float(own_share[code]))
            groups[labels[code]] = round(sizes[code]), fit
        return self._balanced(Fitted(rows.size, overall, groups), rows, 1 - own_share)

    def _balanced(self, fitted: Fitted, rows: CalibrationSet, borrowed: Floats) -> Fitted:
        """Groups without a fit of their own keep the overall one."""
        if not self.correction.keeps_total:
            return fitted
        fits = [fit or fitted.overall for _, fit in fitted.groups.values()]
        borrowed = borrowed * [fit is not None for _, fit in fitted.groups.values()]
        moved = self.correction.balanced(fits, rows, self.corrected(rows, fitted), borrowed)
        pairs = zip(fitted.groups.items(), moved, strict=True)
        return fitted._replace(groups={label: (n, fit and new) for (label, (n, fit)), new in pairs})

    def _evidence(
        self, rows: CalibrationSet, pooled: CalibrationSet, overall: Fit, sizes: Array
    ) -> tuple[Floats, Floats]:
        """From 0 to 1: how ample each group is, and how well chance explains its gap from the rest.

        A group's own share of its fit grows with the first, and is near 1 at any size if the second
        is near 0. This is shrinkage in the manner of James and Stein; the constants are calib's.
        """
        bands, conformal = self.bands.size, self.correction.is_conformal
        small = sizes < bands * (_AMPLE_CONFORMAL_ROWS if conformal else _AMPLE_ROWS)
        rows = rows.take(small[rows.group]) if conformal else rows
        if not small[rows.group].any():
            return np.ones(len(sizes)), np.ones(len(sizes))
        codes = np.zeros(len(rows), np.intp)
        moved = self.correct(rows.values, rows.horizon, self.fits([overall]), codes)
        found = gaps(self.correction.errors(moved, rows.outcome), rows, rows.group, len(sizes))
        by_size = np.minimum(found.information / (_AMPLE_VARIANCE * bands), 1)
        z, (scores, reference) = found.z, map(self.correction.conformity, (rows, pooled))
        if scores is not None and reference is not None:
            # A few rows that are all covered say little by their coverage, but much by their ranks.
            z = np.vstack([z, gaps(rank_errors(scores, reference), rows, rows.group, len(sizes)).z])
        chance = 4 + 2 * math.log(len(z))
        by_chance = (chance / np.maximum(z.max(axis=0) ** 2, chance)) ** 2
        return np.where(small, by_size, 1), by_chance

    def _shrunk_fit(
        self, own: CalibrationSet, pooled: CalibrationSet, own_share: float
    ) -> Fit | None:
        """Fit a group's rows together with rows of all groups, which weigh 1 − `own_share`."""
        for rows in _with_pooled_rows(self.correction, own, pooled, own_share):
            try:
                return self.fit(rows)
            except TooFewError:
                continue
        return None


def _with_pooled_rows(
    correction: Correction, own: CalibrationSet, pooled: CalibrationSet, own_share: float
) -> Iterator[CalibrationSet]:
    """The group's rows beside pooled rows of ever more weight, for as long as a fit lacks rows."""
    if own_share == 1:
        yield own
    # Pooled rows that weigh less than one row would not help a fit that needs more rows.
    odds = max((1 - own_share) / own_share, 1 / own.size)
    ours, theirs = (
        (np.ones(len(rows)) if rows.weight is None else rows.weight)
        / (correction.exposure(rows).sum() or 1)
        for rows in (own, pooled)
    )
    own = replace(own, weight=ours)
    while 1 / (1 + odds) >= _LEAST_OWN_SHARE:
        yield own.joined(replace(pooled, weight=theirs * odds))
        odds *= 2
