"""Corrections of class probabilities: a temperature, biases, cumulative links, and sets."""

import math
from collections.abc import Iterator

import numpy as np
import scipy

from calib_cli.columns.prob_scale import ProbScale
from calib_cli.maths.arrays import Flags, Floats, Integers
from calib_cli.maths.codes import picked
from calib_cli.maths.regression import fit_line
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
from calib_cli.recalibration.methods.conformal import conformal_quantile, exact_level
from calib_cli.recalibration.methods.probabilities import (
    bounded_log_loss,
    logit,
    with_slope_claims,
)
from calib_cli.text import number

_FEWEST_ERRORS = 5
_MOST_TEMPERATURE = 100.0
_CELLS_PER_BLOCK = 1 << 17
_MOST_CLAIMS = 20
_BIAS_PRIOR = 0.25
"""The precision of a normal prior on each bias. It keeps that of an unseen class finite."""


class _ClassCorrection(Correction):
    def __init__(self, spec: ForecastSpec, ordered: bool = False) -> None:
        super().__init__(spec)
        self.takes_probabilities, self._ordered = not spec.logits, ordered

    def probabilities(self, values: Floats) -> Floats:
        return ProbScale("logit" if self.spec.logits else "", len(values)).probabilities(values)

    def _logs(self, values: Floats) -> Floats:
        """log(p / the largest p)."""
        if self.spec.logits:
            logits = np.minimum(values, 1e300)
            return np.asarray(logits - logits.max(axis=0))
        return np.asarray(np.log(values / values.max(axis=0)))

    def _require_rows(self, rows: CalibrationSet, logs: Floats) -> Flags:
        """The rows to fit on. A true class with probability 0 keeps it, so its row is left out."""
        true = picked(logs, rows.outcome)
        possible: Flags = np.isfinite(true)
        # Without errors the best temperature is 0.
        errors = rows.effective_rows(possible & (true < 0))
        if rows.effective_rows(possible) < self.fewest or errors < _FEWEST_ERRORS:
            raise TooFewError(
                f"{self.fewest} rows, {_FEWEST_ERRORS} of them with the wrong class on top"
            )
        return possible

    def scale(self, values: Floats) -> Floats:
        return np.asarray(self.probabilities(values).max(axis=0))

    def errors(self, values: Floats, outcome: Integers) -> Errors:
        """The claims are the top label's, and each class's or each cut's."""
        p = self.probabilities(values)
        top, rows = p.argmax(axis=0), np.arange(len(p))
        if self._ordered:
            rows = np.unique(np.linspace(0, len(p) - 2, _MOST_CLAIMS).round().astype(np.intp))
            hits, promised = outcome <= rows[:, None], p.cumsum(axis=0)[rows]
        else:
            rows = rows if len(p) <= _MOST_CLAIMS else np.argsort(-p.sum(axis=1))[:_MOST_CLAIMS]
            hits, promised = outcome == rows[:, None], p[rows]
        promised = np.clip(np.vstack([picked(p, top), promised]), 1e-12, 1 - 1e-12)
        score = bounded_log_loss(picked(p, outcome))
        found = Errors.of_hits(score, np.vstack([top == outcome, hits]), promised)
        return with_slope_claims(found, promised)


def _blocks(logs: Floats) -> Iterator[slice]:
    step = 1 + _CELLS_PER_BLOCK // len(logs)
    return (slice(start, start + step) for start in range(0, logs.shape[1], step))


class TemperatureScaling(_ClassCorrection):
    """p′ ∝ p^(1/T), with the T that minimises the log loss. The order of the classes stays.

    Guo, Pleiss, Sun and Weinberger (2017), "On calibration of modern neural networks".
    """

    name = "temperature"
    sizes = {"temperature": 1}  # noqa: RUF012
    positive = ("temperature",)

    def fit(self, rows: CalibrationSet) -> Fit:
        logs = self._logs(rows.values)
        weights = self._require_rows(rows, logs) * rows.totals / rows.totals.max()
        logs = np.maximum(logs, -1e100)
        true = picked(logs, rows.outcome)

        def gradient(log_inverse: float) -> float:
            total = 0.0
            for block in _blocks(logs):
                odds = np.exp(math.exp(log_inverse) * logs[:, block])
                expected = np.einsum("kn,kn->n", odds, logs[:, block]) / odds.sum(axis=0)
                total += np.einsum("n,n", weights[block], expected - true[block])
            return total

        return {"temperature": np.exp([-crossing(gradient, 0, math.log(_MOST_TEMPERATURE))])}

    def correct(self, values: Floats, fits: Fits, codes: Integers) -> Floats:
        temperature = fits.by_row("temperature", codes)
        if self.spec.logits:
            return values / temperature
        odds: Floats = (values / values.max(axis=0)) ** (1 / temperature)
        odds /= odds.sum(axis=0)
        return odds

    def describe(self, fit: Fit) -> str:
        return f"temperature {span(fit['temperature'], number)}"


class BiasedTemperatureScaling(_ClassCorrection):
    """p′ ∝ p^(1/T) · exp(b), with a bias b for each class, by maximum likelihood.

    It mends a changed class balance too. Alexandari, Kundaje and Shrikumar (2020), "Maximum
    likelihood with bias-corrected calibration is hard-to-beat at label shift adaptation".
    """

    caveat = "This correction can change the predicted class. --method temperature never does."
    name = "temperature-bias"
    positive = ("temperature",)

    def __init__(self, spec: ForecastSpec, ordered: bool = False) -> None:
        super().__init__(spec, ordered)
        # A map lists the biases by sorted class, as another file may order its columns otherwise.
        names = spec.signature["classes"]
        place = {name: index for index, name in enumerate(names)}
        self._places = np.array([place[name] for name in spec.classes or names], np.intp)
        self.sizes = {"temperature": 1, "bias": len(names)}
        self.fewest = max(self.fewest, 5 * len(names))

    def fit(self, rows: CalibrationSet) -> Fit:
        from scipy.optimize import minimize

        logs = self._logs(rows.values)
        weights = self._require_rows(rows, logs) * rows.totals
        weights /= weights.sum()
        logs, prior = np.maximum(logs, -1e100), _BIAS_PRIOR / rows.effective_rows()
        true = np.einsum("n,n", weights, picked(logs, rows.outcome))
        shares = np.bincount(rows.outcome, weights, len(logs))
        # In these units every parameter has about the same curvature, and the search is short.
        units = 1 / np.sqrt(np.append(1, shares + prior))

        def loss(scaled: Floats) -> tuple[float, Floats]:
            inverse, bias = math.exp(scaled[0]), (scaled * units)[1:]
            total = prior * (bias**2).sum() / 2 - inverse * true - (shares * bias).sum()
            gradient = np.append(-inverse * true, prior * bias - shares)
            for block in _blocks(logs):
                odds = np.exp(inverse * logs[:, block] + bias[:, None])
                sums = odds.sum(axis=0)
                odds *= weights[block] / sums
                total += np.einsum("n,n", weights[block], np.log(sums))
                gradient[0] += inverse * np.einsum("kn,kn", odds, logs[:, block])
                gradient[1:] += odds.sum(axis=1)
            return total, gradient * units

        most = np.append(math.log(_MOST_TEMPERATURE), 30 / units[1:])
        settings = {"ftol": 1e-13, "gtol": 1e-7, "maxiter": 200}
        bounds = np.column_stack([-most, most])
        found = minimize(
            loss, 0 * most, method="L-BFGS-B", jac=True, bounds=bounds, options=settings
        )
        bias = np.empty(len(logs))
        bias[self._places] = (found.x * units)[1:]
        return {"temperature": np.exp(-found.x[:1]), "bias": bias - bias.mean()}

    def correct(self, values: Floats, fits: Fits, codes: Integers) -> Floats:
        logits = values if self.spec.logits else self._logs(values)
        moved = (
            logits / fits.by_row("temperature", codes) + fits.by_row("bias", codes)[self._places]
        )
        return moved if self.spec.logits else ProbScale("logit", len(moved)).probabilities(moved)

    def describe(self, fit: Fit) -> str:
        return f"temperature {span(fit['temperature'], number)}, bias {span(fit['bias'], number)}"


class CumulativeLink(_ClassCorrection):
    """For ordered classes: g(P′(y ≤ k)) = intercept + slope · g(P(y ≤ k)), at every cut k.

    The link g is the logit, or the probit for classes that were cut from a normal. It is one
    regression over all the cuts. The intercept moves the forecast along the classes, and the slope
    sharpens or flattens it. With a line for each cut, cuts that then cross are sorted.
    """

    positive = ("slope",)

    def __init__(self, spec: ForecastSpec, probit: bool, by_cut: bool = False) -> None:
        super().__init__(spec, ordered=True)
        self.name, self._probit = "cumulative-probit" if probit else "cumulative-logit", probit
        self.name += "-by-cut" * by_cut
        self._lines = len(spec.signature["classes"]) - 1 if by_cut else 1
        self.sizes = dict.fromkeys(("slope", "intercept"), self._lines)

    def _cdf(self, z: Floats) -> Floats:
        return np.asarray((scipy.special.ndtr if self._probit else scipy.special.expit)(z))

    def _inverse_link(self, z: Floats) -> tuple[Floats, Floats]:
        p = self._cdf(z)
        return p, np.exp(-z * z / 2) / math.sqrt(math.tau) if self._probit else p * (1 - p)

    def _cuts(self, values: Floats) -> Floats:
        # Each side is summed from its own end, so that small probabilities keep their digits.
        p, link = self.probabilities(values), scipy.special.ndtri if self._probit else logit
        below, above = p.cumsum(axis=0)[:-1], p[::-1].cumsum(axis=0)[-2::-1]
        return np.asarray(np.sign(above - below) * link(np.minimum(below, above) / (below + above)))

    def fit(self, rows: CalibrationSet) -> Fit:
        self._require_rows(rows, self._logs(rows.values))
        cuts = self._cuts(rows.values)
        hits, lines = rows.outcome <= np.arange(len(cuts))[:, None], []
        for x, y in zip(np.split(cuts, self._lines), np.split(hits, self._lines), strict=True):
            used, weight = np.isfinite(x), np.broadcast_to(rows.totals, x.shape)
            line = fit_line(x[used], y[used], weight[used], self._inverse_link, free_slope=True)
            if not (line and line[1] > 0):
                raise TooFewError(
                    "enough rows to show that higher forecasts go with higher classes"
                )
            lines.append(line)
        return dict(zip(("intercept", "slope"), np.array(lines).T, strict=True))

    def correct(self, values: Floats, fits: Fits, codes: Integers) -> Floats:
        cuts = fits.by_row("intercept", codes) + fits.by_row("slope", codes) * self._cuts(values)
        cuts, end = np.sort(cuts, axis=0), np.full((1, len(codes)), np.inf)
        low, high = np.vstack([-end, cuts]), np.vstack([cuts, end])
        # In the upper tail, the difference is taken from the other side.
        side = np.where(low > 0, -1, 1)
        p = np.abs(self._cdf(side * high) - self._cdf(side * low))
        p *= self.probabilities(values) > 0
        p /= p.sum(axis=0)
        return np.log(p) if self.spec.logits else p

    def describe(self, fit: Fit) -> str:
        slope, intercept = (span(fit[name], number) for name in self.sizes)
        return f"slope {slope}, intercept {intercept} at each cut"


class ConformalSets(_ClassCorrection):
    """Split-conformal prediction sets: every class whose probability is at least t.

    Of the n probabilities given to the true classes, t is the ⌈level · (n + 1)⌉-th largest.
    Sadinle, Lei and Wasserman (2019), "Least ambiguous set-valued classifiers with bounded error
    levels". A corrected value is 1 for a class in the set, and 0 for the rest.
    """

    name = family = "conformal"
    sizes = {"threshold": 1}  # noqa: RUF012
    new_column = "prediction_set"

    def __init__(self, spec: ForecastSpec) -> None:
        super().__init__(spec)
        self._level = spec.level or math.nan

    def conformity(self, rows: CalibrationSet) -> Floats:
        # The usual score is 1 − p, which would round small probabilities together.
        return np.asarray(-picked(self.probabilities(rows.values), rows.outcome))

    def fit(self, rows: CalibrationSet) -> Fit:
        scores = self.conformity(rows)
        return {
            "threshold": np.array([-conformal_quantile(scores, rows, exact_level(self._level))])
        }

    def correct(self, values: Floats, fits: Fits, codes: Integers) -> Floats:
        return (self.probabilities(values) >= fits.by_row("threshold", codes)).astype(np.float64)

    def errors(self, values: Floats, outcome: Integers) -> Errors:
        # Sets have no proper score.
        inside = picked(values, outcome)[None]
        return Errors.of_hits(np.ones(len(outcome)), inside, np.array([[self._level]]))

    def describe(self, fit: Fit) -> str:
        return f"classes with p ≥ {span(fit['threshold'], number)}"

    def uncorrected(self, values: Floats) -> Floats:
        """The sets that the probabilities promise: the likeliest classes, up to the level."""
        by_class = self.probabilities(values)
        falling = -np.sort(-by_class, axis=0)
        last = (falling.cumsum(axis=0)[:-1] < self._level - 1e-12).sum(axis=0)
        inside: Floats = (by_class >= falling[last, np.arange(len(last))]).astype(np.float64)
        return inside
