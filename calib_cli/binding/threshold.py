"""--threshold: forecasts of a number, read as the probability that it meets a threshold."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from calib_cli.binding.transform import transform_of
from calib_cli.claims.bin_edges import Sketches, SketchInput
from calib_cli.claims.claim import ClaimSet, Role
from calib_cli.claims.diagnosis import TOO_HIGH, TOO_LOW, Fault, SliceEvidence, probability_fault
from calib_cli.claims.row_statistics import FlaggedRows, Mean, Proportions, RowStatistic
from calib_cli.claims.share_of_draws import ShareClaims
from calib_cli.columns.parameters import Parameters
from calib_cli.columns.selection import Binding, Inspector
from calib_cli.columns.thresholds import Exceedance
from calib_cli.errors import CalibError
from calib_cli.kinds.base import Kind, UsableRows
from calib_cli.kinds.binary import Binary
from calib_cli.kinds.distribution import Distribution
from calib_cli.kinds.samples import Samples, why_too_few
from calib_cli.maths.arrays import Array, Flags, Floats
from calib_cli.maths.codes import count_true
from calib_cli.maths.ensembles import fair_brier
from calib_cli.options import InputOptions, RecalibrateOptions, TestOptions

_MET = "The threshold is met {} often than promised: look for a bias, or for a wrong spread."
_MET_MORE = TOO_LOW._replace(next_step=_MET.format("more"))
_MET_LESS = TOO_HIGH._replace(next_step=_MET.format("less"))


def thresholded(kind: type[Kind[Any]], options: InputOptions) -> type[Kind[Any]]:
    """The kind that the forecasts are audited as: `kind` itself, or with --threshold an event."""
    if not options.threshold:
        return kind
    if transform_of(options):
        raise CalibError("--transform has no use beside --threshold, whose event it cannot change.")
    if isinstance(options, RecalibrateOptions) and kind is not Binary:
        raise CalibError(
            f"These {kind.name} forecasts have no column of probabilities to correct. Remove"
            " --threshold to correct them as a whole, which serves every threshold."
        )
    features = options.feature if isinstance(options, TestOptions) else ()
    if kind is Samples and (chosen := sorted({*features} & {*Binary.features})):
        raise CalibError(
            f"--feature {chosen[0]} would sort the rows by the luck of their draws, so that even a"
            " sound ensemble failed. Remove it: low and high shares of draws are always tested."
        )
    return _EVENT_KINDS[kind]


class _Event(Binary):
    numeric = True

    def diagnose(self, evidence: SliceEvidence) -> Fault:
        return probability_fault(evidence, _MET_MORE, _MET_LESS)

    def observe_event(self, binding: Binding) -> None:
        self._event = Exceedance(binding)
        self.outcome = self._event if "observed" in binding.columns else None


class _GivenProbability(_Event):
    def __init__(self, binding: Binding, inspector: Inspector) -> None:
        binding.refuse("threshold", "positive")
        super().__init__(binding, inspector)
        self.observe_event(binding)

    def read(self, batch: pa.RecordBatch) -> tuple[Floats, Flags | None]:
        p, absent = super().read(batch)
        return p, self._event.no_forecast(batch, absent)


class _ProbabilityFromFamily(_Event):
    def __init__(self, binding: Binding, inspector: Inspector) -> None:
        if "pit" in binding.options:
            raise CalibError(
                "PIT values do not give the probability of meeting --threshold. Name the forecasts"
                " themselves, with --family and --param, --samples or --prob."
            )
        self._parameters = Parameters(binding)
        self.observe_event(binding)

    def read(self, batch: pa.RecordBatch) -> tuple[Floats, Flags | None]:
        parameters, absent = self._parameters.read(batch)
        family, limits = self._parameters.family, self._event.limits(batch)
        # Y < t is Y ≤ the float below t, which matters for counts and for point masses.
        if self._event.operator in ("<", ">="):
            limits = np.nextafter(limits, -np.inf)
        if self._event.operator.startswith("<"):
            p = family.cdf(limits, parameters)
        else:
            p = np.exp(family.log_survival(limits, parameters))
        return np.clip(p, 0, 1), self._event.no_forecast(batch, absent)

    def assess(self, rows: UsableRows[Floats]) -> Iterator[RowStatistic]:
        yield Mean("mean_prediction", rows.forecast, "probability")
        yield from super().assess(rows)


class _DrawCounts(NamedTuple):
    meeting: Floats
    draws: Floats

    @property
    def share(self) -> Floats:
        return self.meeting / self.draws


class _ProbabilityFromDraws(_Event):
    """The share of draws is scored and drawn as it stands, but tested as `ShareClaims` says."""

    notices = (
        "The probability is the share of draws that meet the threshold. The tests allow for their"
        " number, by counting the outcome as one more draw in what is promised. The metrics and the"
        " reliability curve do not, and the curve is a little flat even for a sound ensemble.",
    )

    def __init__(self, binding: Binding, inspector: Inspector) -> None:
        self._samples = Samples(binding, inspector)
        self.observe_event(binding)

    def read(self, batch: pa.RecordBatch) -> tuple[Any, Flags | None]:
        draws, absent = self._samples.read(batch)
        met = self._event.met_by(draws, batch, self._samples.list_column)
        given = np.full(len(batch), len(draws)) if absent is None else count_true(~np.isnan(draws))
        counts = _DrawCounts(count_true(met).astype(np.float64), given.astype(np.float64))
        return counts, self._event.no_forecast(batch, absent)

    def sketch_inputs(self, rows: UsableRows[Any]) -> Iterator[SketchInput]:
        yield from super().sketch_inputs(rows._replace(forecast=rows.forecast.share))
        yield SketchInput("draws", rows.forecast.draws)

    def prepare(self, sketches: Sketches, curve_bins: int) -> None:
        super().prepare(sketches, curve_bins)
        share, draws = (float(sketches.cuts(name, 2)[0]) for name in ("p", "draws"))
        self._claims = ShareClaims(share, round(draws))
        self.why_inconclusive = why_too_few(int(sketches.points("draws")[0][0]))

    def assess(self, rows: UsableRows[Any]) -> Iterator[RowStatistic]:
        counts, event = rows.forecast, rows.outcome
        share = counts.share
        yield Mean("mean_prediction", share, "probability")
        for own in super().assess(rows._replace(forecast=share)):
            match own:
                case Proportions():
                    yield own._replace(claim_set=_untested(own.claim_set))
                case Mean(name="log_loss") | FlaggedRows():
                    # Shares of 0 and 1 are usual and no fault, yet make the log loss infinite.
                    pass
                case _:
                    yield own
        yield Mean("brier_fair", fair_brier(share, counts.draws, event))
        yield from self._claims.proportions(event, *counts)

    def feature(self, name: str, forecast: Any) -> Floats:
        return super().feature(name, forecast.share)

    def regressors(self, rows: UsableRows[Any]) -> tuple[list[Array], list[Array]]:
        before, after = super().regressors(rows)
        return [*before, rows.forecast.draws], after


def _untested(claim_set: ClaimSet) -> ClaimSet:
    return claim_set._replace(claims=[own._replace(role=Role.SHOWN) for own in claim_set.claims])


_EVENT_KINDS: dict[type[Kind[Any]], type[Kind[Any]]] = {
    Binary: _GivenProbability,
    Distribution: _ProbabilityFromFamily,
    Samples: _ProbabilityFromDraws,
}
