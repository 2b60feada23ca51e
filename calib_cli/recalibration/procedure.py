"""One model from its rows to its fit: hold rows out, choose a correction, try it, and fit it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from calib_cli.maths.arrays import Floats
from calib_cli.recalibration.calibration_set import CalibrationSet
from calib_cli.recalibration.choosing import Chooser, are_miscalibrated
from calib_cli.recalibration.fitting import Fitted, Method
from calib_cli.recalibration.harm import HarmCheck
from calib_cli.recalibration.methods import default_of, simplest_first
from calib_cli.recalibration.methods.base import Correction, TooFewError

_CHOOSING_SHARE = 0.4
"""The share of the rows that choose a conformal correction, and then cannot calibrate it."""
_FEWEST_TO_CHOOSE = 400
_MOST_TO_CHOOSE, _MOST_CELLS_TO_CHOOSE = 50_000, 600_000


class Recalibrated(NamedTuple):
    method: Method | None
    """None leaves the forecasts as they are."""
    fitted: Fitted
    held: CalibrationSet
    """The rows to check on. There may be none."""
    corrected: Floats | None
    """Their values after a fit to the other rows, unless those were too few."""
    is_off: bool
    """Whether the forecasts were found to be clearly off as they stand."""
    chosen_on: int = 0
    """The rows that the choice used up."""


def recalibrate(
    corrections: Sequence[Correction],
    rows: CalibrationSet,
    labels: Sequence[str],
    *,
    choose: bool,
    holdout: float,
    slack: float,
    seed: int,
    failed: bool = False,
    by_horizon: bool = False,
) -> Recalibrated:
    """The held-out rows play no part in the choice between corrections, nor in the trial fit.

    A conformal margin keeps its guarantee only on rows that did not choose it. So some of the rows
    choose, and only the others give the margins that are saved. `failed` says that an audit of
    the rows has proved a fault, and `by_horizon` that some horizons passed all the same.
    """
    rng, default = np.random.default_rng(seed), default_of(corrections, rows)
    rows = replace(rows, outcome=default.outcomes(rows))
    earlier, later = rows.split(holdout, rng)
    if not earlier.any():
        earlier, later = later, earlier
    training, held = rows.recounted(earlier), rows.recounted(later)
    conformal = default.is_conformal
    most = min(_MOST_TO_CHOOSE, max(_MOST_CELLS_TO_CHOOSE // len(rows.values), 5000))
    # Leaving sound forecasts alone is decided on every row, as a fault may be in a few.
    off = failed or are_miscalibrated(
        default, rows.spread_evenly(most) if conformal else rows, slack
    )
    enough = rows.effective_rows() >= max(_FEWEST_TO_CHOOSE, 6 * default.fewest)

    drawn = np.zeros(len(rows))
    if choose and (enough or not conformal):
        share = min(_CHOOSING_SHARE * rows.size / training.size, 2 / 3) if conformal else 1
        drawn = replace(rows, count=earlier).drawn(min(share, most / len(training)), rng)
    methods = [Method(default)]
    if choosing := rows.recounted(drawn):
        ordered = simplest_first(corrections, choosing)
        chooser = Chooser(ordered, choosing, labels, slack, rng)
        chosen = chooser.choose(not conformal, off, by_horizon)
        if chosen is None:
            # Too few rows for any fit are too few to say that none is needed.
            if rows.size < _FEWEST_TO_CHOOSE:
                default.fit(rows)
            return Recalibrated(None, Fitted(rows.size, {}, {}), held, held.values, off)
        methods = [chosen]
        if rows.latest(holdout) is not None:
            methods += [Method(ordered[0], bands) for bands in chooser.bands()]
    method, corrected = _tried(methods, training, held, labels)

    if conformal and choosing:
        with suppress(TooFewError):
            fitted = method.fit_groups(rows.recounted(rows.counts - drawn), labels)
            return Recalibrated(method, fitted, held, corrected, off, choosing.size)
        method, corrected = _tried([Method(default)], training, held, labels)
    return Recalibrated(method, method.fit_groups(rows, labels), held, corrected, off)


def _tried(
    methods: Sequence[Method], training: CalibrationSet, held: CalibrationSet, labels: Sequence[str]
) -> tuple[Method, Floats | None]:
    """The first method that does not harm the held-out rows, or else the first, and their values.

    What suited one season may not suit the next, where the simplest correction may still hold.
    """
    found = []
    for method in methods if held else ():
        with suppress(TooFewError):
            corrected = method.corrected(held, method.fit_groups(training, labels))
            found.append((method, corrected))
            correction = method.correction
            if len(methods) == 1 or not HarmCheck(correction, held).harm(
                correction.errors(corrected, held.outcome).score
            ):
                return found[-1]
    return found[0] if found else (methods[0], None)
