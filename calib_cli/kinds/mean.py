"""An expected value and nothing more: claims for an exposure, a cost, or any plain regression."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from calib_cli.claims.bands import BAND, BIN, Bands, in_band
from calib_cli.claims.bin_edges import Sketches, SketchInput
from calib_cli.claims.claim import Claim, Role
from calib_cli.claims.curves import Curve, OverallResult
from calib_cli.claims.diagnosis import Fault, SliceEvidence, far_to_one_side, mean_fault
from calib_cli.claims.estimates import Estimate, Measured
from calib_cli.claims.moments import FEWEST_EVENTS, Moments
from calib_cli.claims.row_statistics import HIDDEN, Mean, RowStatistic
from calib_cli.claims.scale_choice import choose_scale, mean_and_variance
from calib_cli.claims.scales import Ratio
from calib_cli.claims.shared_metrics import climatology
from calib_cli.columns.matrix import missing
from calib_cli.columns.outcomes import Numbers
from calib_cli.columns.selection import DOUBT, Binding, Inspector, TableHeader
from calib_cli.errors import CalibError, quoted
from calib_cli.io.cells.numbers import numbers
from calib_cli.io.cells.row_errors import refuse
from calib_cli.kinds.base import CentralRange, Display, Kind, UsableRows
from calib_cli.maths.arrays import Array, Flags, Floats
from calib_cli.maths.mean_scores import MidRanks, poisson_deviance
from calib_cli.options import as_flags

USUAL_MEANS = (
    *("y_pred", "yhat", "y_hat", "pred", "prediction", "predicted", ".pred", "forecast"),
    *("expected", "fitted", "mean", "estimate"),
)
EXPOSURES = ("exposure", "expo", "earned_exposure", "person_years")
_CLAIMS = re.compile(
    r"(n|nb|num|number(of)?|total)?claims?(n|nb|num|count|amount|amt|cost|cst0?)?s?"
)
_TAG = ("mean", 0)
_LARGEST = 1e75
"""The fourth power of an error must be a float."""
_MOSTLY_BIAS = 0.9
"""This share of the squared error is a bias of three standard deviations of the errors."""
_FAR_OFF = 0.2
_FEWEST_OUTCOMES = 5
_TOO_FEW = f"fewer than {FEWEST_EVENTS} outcomes are above 0, too few to show how large one may be"
_OBSERVED, _EXPOSURE, _FLAT, _CROSS, _EXPOSURE2, _RANKED = (
    HIDDEN + name for name in ("observed", "exposure", "flat", "cross", "exposure²", "ranked")
)


def claim_columns(names: Iterable[str]) -> list[str]:
    """The columns named as insurers name counts and costs of claims, such as ClaimNb."""
    return [name for name in names if _CLAIMS.fullmatch(re.sub(r"[\W_]", "", name.lower()))]


def rate_or_total(exposure: str) -> str:
    return (
        f"It is taken as a rate, and multiplied by {quoted(exposure)}, unless --mean-is total says"
        " that it already includes the exposure"
    )


def looks_like_total(forecast: Floats, exposure: Floats, y: Floats) -> bool:
    """Whether the outcomes fit the forecast better as a total, and not by a mere bias of a rate.

    A bias is ruled out if the forecast grows in step with the exposure, or if the forecast is about
    right as a total and far off as a rate.
    """
    rate_loss, total_loss = (np.sum(e - y * np.log(e)) for e in (forecast * exposure, forecast))
    if np.count_nonzero(y) < _FEWEST_OUTCOMES or rate_loss <= total_loss:
        return False
    as_total, as_rate = np.abs(np.log(y.sum() / np.array([forecast.sum(), forecast @ exposure])))
    if as_total < np.log(1.25) and as_rate > np.log(4):
        return True
    # The slope of log forecast on log exposure is near 1 for totals, and near 0 for rates.
    x, z = (own - own.mean() for own in np.log([exposure, forecast]))
    slope = x @ z / (x @ x)
    error = np.sqrt(np.sum((z - slope * x) ** 2) / (len(x) - 2) / (x @ x))
    return bool(np.ptp(exposure) and slope - 3 * error > 0.5)


class Expected(NamedTuple):
    per_unit: Floats
    exposure: Floats | None

    @property
    def total(self) -> Floats:
        return self.per_unit if self.exposure is None else self.per_unit * self.exposure


class MeanForecast(Kind[Expected]):
    name = "mean"
    numeric = True
    forecast_options = ("mean", "exposure")
    other_options = ("ece_bins", "mean_is")
    model_per_column = "mean"
    sides = ("forecasts that are too high", "forecasts that are too low")
    tolerance = "auto"
    score = "mse"
    main_metrics = ("bias", "rmse", "mae", "poisson_deviance", "gini", "skill")
    display = Display("O/E", {"observed": "mean_observed", "expected": "mean_prediction"})

    def __init__(self, binding: Binding, inspector: Inspector) -> None:
        self.column = binding.require("mean", "Forecasts of a mean").name
        self.exposure = binding.columns["exposure"].name if "exposure" in binding.columns else None
        self.includes_exposure = bool(self.exposure) and binding.options.get("mean_is") == "total"
        if binding.options.get("mean_is") == "rate" and not self.exposure:
            raise CalibError("A rate is for one unit of exposure. Add --exposure COL.")
        if "observed" in binding.columns:
            self.outcome = _Totals(Numbers(binding.columns["observed"]), self.exposure)

    @classmethod
    def guess_by_outcomes(
        cls, header: TableHeader, outcomes: Sequence[str]
    ) -> Iterator[dict[str, Any]]:
        name, exposure = header.names.first(USUAL_MEANS), header.names.first(EXPOSURES)
        numeric = all(outcome.lstrip("+-.")[:1].isdigit() for outcome in outcomes)
        claims = [] if outcomes else claim_columns(header.names)
        if not name or header.is_nested(name) or not numeric:
            return
        doubt = f"{quoted(name)} is a point forecast, which can be audited if it is a mean"
        readings: list[dict[str, Any]] = [{}] if len(outcomes) > 2 or claims else []
        if exposure:
            doubt += f". {rate_or_total(exposure)}"
            readings = [{"exposure": exposure}, {"exposure": exposure, "mean_is": "total"}]
        for observed in [{"observed": own} for own in claims] or [{}]:
            yield from ({"mean": name, **own, **observed, DOUBT: doubt} for own in readings)

    def read(self, batch: pa.RecordBatch) -> tuple[Expected, Flags | None]:
        per_unit, exposure = numbers(batch, self.column), None
        refuse(batch, self.column, np.abs(per_unit) > _LARGEST, "is too large to be a mean")
        if self.exposure:
            exposure = numbers(batch, self.exposure)
            refuse(batch, self.exposure, exposure < 0, "cannot be an exposure, which is 0 or more")
            if self.includes_exposure:
                per_unit = self._rates(batch, per_unit, exposure)
            too_large = exposure * np.maximum(np.abs(per_unit), 1) > _LARGEST
            refuse(batch, self.exposure, too_large, "is too large to be an exposure")
        forecast = Expected(per_unit, exposure)
        return forecast, missing(forecast.total)

    def _rates(self, batch: pa.RecordBatch, total: Floats, exposure: Floats) -> Floats:
        problem = f"is too large a total for its {quoted(self.exposure)}"
        refuse(batch, self.column, np.abs(total) > _LARGEST * exposure, problem)
        return total / np.where(exposure == 0, 1, exposure)

    def sketch_inputs(self, rows: UsableRows[Expected]) -> Iterator[SketchInput]:
        yield SketchInput("forecast", rows.forecast.per_unit)
        yield SketchInput("outcome", rows.outcome)
        if (exposure := rows.forecast.exposure) is not None:
            weighted = exposure if rows.weight is None else exposure * rows.weight
            yield SketchInput("exposure", rows.forecast.per_unit, weighted)
        yield SketchInput("error", rows.outcome - rows.forecast.total, rows.weight)
        if (weight := rows.sampling_weight) is not None:
            yield SketchInput("weight", weight)

    def prepare(self, sketches: Sketches, curve_bins: int) -> None:
        (forecasts, rows), (outcomes, times) = map(sketches.points, ("forecast", "outcome"))
        self._nonnegative = min(forecasts[0], outcomes[0]) >= 0
        self._mean_outcome = float(np.average(outcomes, weights=times))
        self._mostly_zero = 2 * times[outcomes == 0].sum() > times.sum()
        self._mean_weight = None
        if "weight" in sketches.by_name:
            self._mean_weight = mean_and_variance(*sketches.points("weight"))[0]
        scale, provisional = choose_scale(sketches, bool(self.exposure))
        self._scale = scale
        if isinstance(scale, Ratio):
            promised, says = 1.0, "outcomes are {multiple} what was expected"
            if not scale.sized and times[outcomes != 0].sum() < FEWEST_EVENTS:
                self.why_inconclusive = _TOO_FEW
        else:
            promised, says = 0.0, "outcomes are off by {signed} of the errors' SD"
            self.display = Display("gap/SD", {"bias": "bias", "RMSE": "rmse"})
        if self.exposure and self._nonnegative:
            self.score = "poisson_deviance"
        if self.exposure and isinstance(scale, Ratio) and self._mean_weight is None:
            totals = {"events" if scale.counts else "total": "total_observed"}
            totals["exposure"] = "total_exposure"
            self.display = self.display._replace(columns=totals | self.display.columns)
        self._advice = self._advice_on_units(mean_and_variance(*sketches.points("error"))[0])

        self._ranks = None
        if self.exposure and isinstance(scale, Ratio):
            self._ranks = MidRanks.of(*sketches.points("exposure"))
            self._exact_ranks = sketches.by_name["exposure"].exact

        whole = Claim("the mean outcome", promised, Role.HEADLINE, says, tag=_TAG)
        edges = np.unique(sketches.cuts("forecast", curve_bins)).tolist() if curve_bins else []
        bands = _bands(whole, sketches.cuts("forecast", 8).tolist(), edges)
        claims = bands.claims._replace(scale=scale, provisional=provisional)
        self._bands = bands._replace(claims=claims)
        self._bin_rows = np.bincount(np.searchsorted(edges, forecasts), rows, len(edges) + 1)

    def _advice_on_units(self, bias: float) -> str:
        """Forecasts that are far off over the whole file are often just in the wrong units."""
        if abs(bias) <= _FAR_OFF * abs(self._mean_outcome):
            return ""
        if self.exposure and not self.includes_exposure:
            return (
                f"First check the units: --mean is for one unit of {quoted(self.exposure)}, and the"
                " outcome is the row's total. If the forecast is a total too, add --mean-is total."
            )
        if self._mostly_zero and not self.exposure and self._mean_weight is None:
            return "If the forecast is a rate, such as claims a year, add --exposure COL."
        return ""

    def assess(self, rows: UsableRows[Expected]) -> Iterator[RowStatistic]:
        y, expected, exposure = rows.outcome, rows.forecast.total, rows.forecast.exposure
        units = np.ones(len(y)) if exposure is None else exposure
        error = expected - y
        yield Mean("bias", error, "error")
        yield Mean("mse", error * error, "squared_error")
        yield Mean("mae", np.abs(error), "absolute_error")
        if self._nonnegative:
            yield Mean("poisson_deviance", poisson_deviance(y, expected))
        yield Mean(_OBSERVED, y)
        if exposure is not None:
            yield Mean(_EXPOSURE, exposure)
        # The score of one flat rate for all rows, from which each slice's climatology follows.
        if self.score == "poisson_deviance":
            yield Mean(_FLAT, poisson_deviance(y, self._flat_rate * units))
        else:
            yield Mean(_FLAT, (y - self._flat_rate * units) ** 2)
            if exposure is not None:
                yield Mean(_CROSS, (y - self._flat_rate * exposure) * exposure)
                yield Mean(_EXPOSURE2, exposure * exposure)
        if self._ranks:
            # Most rows have no claim, and need no rank.
            ranked, some = np.zeros(len(y)), np.flatnonzero(y)
            ranked[some] = y[some] * self._ranks.at(rows.forecast.per_unit[some])
            yield Mean(_RANKED, ranked)
        weight = rows.sampling_weight
        weight = None if weight is None else weight / (self._mean_weight or 1)
        moments = Moments.of_rows(self._scale, y, expected, units, weight)
        claims = self._bands.proportions(y, rows.forecast.per_unit, moments=moments._asdict())
        yield claims._replace(promise=expected)

    @property
    def _flat_rate(self) -> float:
        """The rate whose score is summed. Any would do, but the mean loses the fewest digits."""
        return self._mean_outcome or 1.0

    def feature(self, name: str, forecast: Expected) -> Floats:
        return forecast.per_unit

    def stand_in(self, batch: pa.RecordBatch) -> Floats:
        return np.nan_to_num(self.read(batch)[0].total)

    def central_range(self, forecast: Expected) -> CentralRange:
        none = np.full(len(forecast.per_unit), np.nan)
        return CentralRange(none, forecast.total, none)

    def regressors(self, rows: UsableRows[Expected]) -> tuple[list[Array], list[Array]]:
        y, expected = rows.outcome, rows.forecast.total
        known, after = [rows.forecast.per_unit, expected], [y]
        if (exposure := rows.forecast.exposure) is not None:
            after.append(y / np.where(exposure > 0, exposure, 1))
        return known, after

    def events(self, rows: UsableRows[Expected]) -> Flags:
        return np.asarray(rows.outcome != 0)

    @np.errstate(all="ignore")
    def derive(self, measured: Measured) -> dict[str, Estimate]:
        means, every = measured.means, slice(None)
        observed = means[_OBSERVED].value
        expected = observed + means["bias"].value
        exposure = means[_EXPOSURE].value if self.exposure else np.ones(len(observed))
        *_, low, high = measured.amounts(measured.headline, every)
        ends = np.array([low, high]) * exposure / np.where(expected > 0, expected, np.nan)
        rmse, *rmse_ends = np.sqrt(np.maximum(means["mse"].at(every), 0))
        found = {
            "observed_over_expected": Estimate(observed / expected, bounds=(ends[0], ends[1])),
            "rmse": Estimate(rmse, bounds=(rmse_ends[0], rmse_ends[1])),
            "mean_observed": Estimate(observed / exposure, bounds=(low, high)),
            "mean_prediction": Estimate(expected / exposure),
            climatology(self.score): Estimate(self._climatology(means, observed, exposure)),
        }
        if self._ranks and measured.whole:
            gini = 2 * means[_RANKED].value / observed - 1
            found["gini"] = Estimate(gini, approximate=not self._exact_ranks)
        if self.exposure and self._mean_weight is None:
            totals = {"exposure": exposure, "observed": observed, "expected": expected}
            found |= {f"total_{name}": Estimate(own * measured.n) for name, own in totals.items()}
        return found

    def _climatology(
        self, means: dict[str, Estimate], observed: Floats, exposure: Floats
    ) -> Floats:
        """The mean score of each slice's own rate, Σy / Σexposure, as the forecast of its rows."""
        flat = means[_FLAT].value
        if self.score == "poisson_deviance":
            own = flat - poisson_deviance(observed, self._flat_rate * exposure)
        else:
            shift = observed / exposure - self._flat_rate
            cross = means[_CROSS].value if self.exposure else shift
            squares = means[_EXPOSURE2].value if self.exposure else 1
            own = flat - 2 * shift * cross + shift**2 * squares
        return np.where(own > 1e-10 * flat, own, 0)

    def curves(self, whole: OverallResult) -> dict[str, Curve]:
        filled = np.flatnonzero(self._bin_rows)
        bins = np.array(whole.measured.find(*_TAG, BIN))[filled]
        expected, observed, low, high = whole.measured.amounts(bins, 0)
        per = f" per {self.exposure}" if self.exposure else ""
        titles = "Calibration", f"Expected{per}", f"Observed{per}"
        points = expected, observed, low, high, self._bin_rows[filled].astype(float)
        return {"calibration": Curve("diagonal", *titles, *points, tabled=True, percent=False)}

    def diagnose(self, evidence: SliceEvidence) -> Fault:
        fault = mean_fault(evidence, *_TAG, BAND)
        bias, mse = (evidence.mean(name) for name in ("bias", "mse"))
        # In a rating cell, any clear gap is most of the error.
        cells = isinstance(self._scale, Ratio) and self._scale.cells
        if not (self._advice or cells) and bias**2 > _MOSTLY_BIAS * mse:
            return far_to_one_side(fault, bias)
        return fault._replace(next_step=f"{self._advice} {fault.next_step}".strip())


class _Totals(NamedTuple):
    """Each row's total outcome, which needs some exposure to arise from."""

    given: Numbers
    exposure: str | None

    def read(self, batch: pa.RecordBatch) -> tuple[Floats, Flags | None]:
        y, absent = self.given.read(batch)
        size, name = np.abs(y), self.given.name
        refuse(batch, name, size > _LARGEST, "is too large to be an outcome")
        if self.exposure:
            problem = (
                f"cannot arise where {quoted(self.exposure)} is 0. Mend the exposure, or leave such"
                f" rows out with {as_flags({'where': f'{self.exposure}>0'})}"
            )
            refuse(batch, name, (numbers(batch, self.exposure) == 0) & (size > 0), problem)
        return y, absent


def _bands(whole: Claim, eighths: list[float], bin_edges: list[float]) -> Bands:
    """The claim over all rows, in halves, quarters and eighths of the forecast, and in its bins."""
    banded = [(whole, -np.inf, np.inf)]
    splits = (Role.HALF, eighths[3::4]), (Role.TESTED, eighths[1::2]), (Role.TESTED, eighths)
    for role, cuts in splits:
        banded += [in_band(whole, "the forecast", role, *ends) for ends in _ranges(cuts)]
    for low, high in _ranges(bin_edges):
        banded.append((Claim("", role=Role.SHOWN, tag=(*_TAG, BIN, low, high)), low, high))
    banded = [(claim._replace(promised=whole.promised), low, high) for claim, low, high in banded]
    return Bands.between("mean", banded)


def _ranges(cuts: Sequence[float]) -> Iterator[tuple[float, float]]:
    return pairwise([-np.inf, *cuts, np.inf])
