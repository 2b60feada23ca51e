"""Time to an event: it happens by each horizon as often as promised, allowing for censoring."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from calib_cli.claims.bands import Bands, banded_claims
from calib_cli.claims.bin_edges import Sketches, SketchInput
from calib_cli.claims.censored_risks import CensoredRisks
from calib_cli.claims.claim import BY_HORIZON, POOLED, Claim, Role
from calib_cli.claims.curves import Curve, OverallResult
from calib_cli.claims.diagnosis import TOO_HIGH, Fault, SliceEvidence, probability_fault
from calib_cli.claims.estimates import Estimate, Measured
from calib_cli.claims.risk_ranks import risk_ranks
from calib_cli.claims.rounding import rounding_of
from calib_cli.claims.row_statistics import (
    HIDDEN,
    Exits,
    FlaggedRows,
    Mean,
    Ordered,
    Proportions,
    RowStatistic,
    Sample,
)
from calib_cli.claims.shared_metrics import per
from calib_cli.claims.sketch_sums import sums_as_sketch, sums_from_sketch, weighted_total
from calib_cli.columns.follow_up import FollowUp, FollowUps
from calib_cli.columns.observation import Observation, TimeSteps, follow_up_sketches, hazard_shares
from calib_cli.columns.parameters import guess_parameters
from calib_cli.columns.patterns import matches
from calib_cli.columns.selection import Binding, Inspector, Selection, TableHeader
from calib_cli.columns.survival_curves import Parametric, Tabulated, named_times
from calib_cli.errors import CalibError, Limit, listing, quoted
from calib_cli.io.cells.numbers import number_in
from calib_cli.kinds.base import SIDES_OF_PROBABILITIES, Display, Kind, UsableRows
from calib_cli.maths.arrays import Array, Flags, Floats
from calib_cli.maths.codes import bin_of
from calib_cli.maths.cohort import ENTRY
from calib_cli.maths.influence import Bounded
from calib_cli.maths.risk_cells import CohortPoints
from calib_cli.text import number, suffix

_EVENTS = HIDDEN + "events"
_WEIGHTED = "weighted"
"""A sketch that only marks rows with --weight, whose events are no counts."""
_INTEGRATED = "integrated_brier"
_UNIT = re.compile(r"(?i)(?<![a-z])(hours|days|weeks|months|years)(?![a-z])")
_FEWEST_AT_HORIZON = 10
_WRONG_UNIT = 0.25
"""Below this share of the promised events, the horizon may be in a larger unit than the times."""
_LATE_START = 0.05
"""A notice is given if more than this share of the headline's hazard may precede every entry."""
_IGNORES_COMPETING = TOO_HIGH._replace(
    next_step="The event is rarer than promised. The baseline risk may be lower here, or the model "
    "may treat competing events as censoring."
)
_NEVER_AT_RISK = (
    "{rows} left at the very time of entry. A row is at risk only after its entry, so an event "
    "there is not counted."
)


class Survival(Kind[Any]):
    name = "survival"
    sides = SIDES_OF_PROBABILITIES
    forecast_options = ("survival", "risk", "param")
    other_options = ("family", "horizon", "positive", "censored", "prob_scale")
    outcome_options = ("time", "event", "entry")
    label_options = ("event",)
    model_per_column = "risk"
    numeric_labels = True
    censored = True
    main_metrics = (
        *("event_rate", "brier", "integrated_brier", "c_index", "auc", "skill"),
        *("observed_over_expected", "calibration_slope", "calibration_intercept", "ici"),
    )

    def __init__(self, binding: Binding, inspector: Inspector) -> None:
        self._competing: Sequence[str] = ()
        self._delayed, self._clock = "entry" in binding.columns, "time"
        if "time" in binding.columns and "event" in binding.columns:
            self.outcome = follow_ups = FollowUps(binding, inspector)
            self._competing, self._clock = follow_ups.competing, binding.columns["time"].typed
        asked = sorted(
            {
                _horizon(text)
                for given in binding.options.get("horizon", ())
                for text in given.split(",")
            }
        )
        parametric = binding.one_of("family", "survival", "risk") == "family"
        self.forecasts = (Parametric if parametric else Tabulated)(binding, inspector, asked)
        self.horizons = self.forecasts.horizons
        Limit.HORIZONS.check(len(self.horizons), "--horizon")
        self._headline = (len(self.horizons) - 1) // 2
        self.score = self._metric("brier", self._headline)
        columns = {"Brier": self.score, "C-index": self._metric("c_index", self._headline)}
        ratio = self._metric("observed_over_expected", self._headline)
        self.display = Display("observed", {"O/E": ratio} | columns)

    @classmethod
    def guess(cls, header: TableHeader) -> Iterator[dict[str, Any]]:
        if "family" in header.given:
            yield from guess_parameters(header)
            return
        for option, stems in (("survival", ("s", "surv", "survival")), ("risk", ("risk",))):
            patterns = (f"{stem}_*" for stem in stems)
            yield from (
                {option: p} for p in patterns if any(matches(p, header.names, numeric=True))
            )
        outcomes = header.observations
        named = all(map(outcomes.find, ("time", "event"))) and not outcomes.find("y")
        timed = named or "time" in header.given or "event" in header.given
        if timed and any(matches("*", header.names, numeric=True)):
            yield {"survival": "*"}
        if "horizon" in header.given and (column := header.names.find("risk")):
            yield {"risk": column}

    @classmethod
    def outcomes_needed(cls, options: Mapping[str, Any]) -> tuple[str, ...]:
        return cls.outcome_options if "entry" in options else ("time", "event")

    def _metric(self, name: str, index: int) -> str:
        return per(name, self.horizons[index], len(self.horizons) > 1)

    def _when(self, index: int) -> str:
        """A horizon with the unit that the column of times names, or else with that column."""
        at, unit = suffix(self.horizons[index]), _UNIT.search(self._clock)
        return (
            f"{at} {unit[0].lower().removesuffix('s' * (at == '1'))}"
            if unit
            else f"{self._clock} {at}"
        )

    @classmethod
    def columns_are_models(cls, selection: Selection, options: Mapping[str, Any]) -> bool:
        return (
            len(options.get("horizon", ())) == 1
            and "," not in options["horizon"][0]
            and named_times(selection.labels) is None
        )

    def read(self, batch: pa.RecordBatch) -> tuple[Any, Flags | None]:
        return self.forecasts.read(batch)

    def _risk(self, forecast: Any, index: int) -> Floats:
        return self.forecasts.risk(forecast, self.horizons[index])

    def sketch_inputs(self, rows: UsableRows[Any]) -> Iterator[SketchInput]:
        follow_up, weight = rows.outcome, rows.weight
        yield from follow_up_sketches(follow_up, weight, self.horizons)
        if rows.sampling_weight is not None:
            yield sums_as_sketch(_WEIGHTED, [1.0])
        for index, horizon in enumerate(self.horizons):
            yield SketchInput(f"risk {index}", self._risk(rows.forecast, index), probabilities=True)
            reached, lost = follow_up.time >= horizon, follow_up.censored
            if self._delayed:
                reached, lost = reached & (follow_up.entry < horizon), lost | reached
                risks = (
                    self.forecasts.risk(rows.forecast, t) for t in self.forecasts.knots(horizon)
                )
                totals = [weighted_total(own, weight) for own in (*risks, np.ones(len(lost)))]
                yield sums_as_sketch(f"knots {index}", totals)
            counts = [weighted_total(own, rows.frequency) for own in (reached, lost & ~reached)]
            yield sums_as_sketch(f"reach {index}", counts)

    def prepare(self, sketches: Sketches, curve_bins: int) -> None:
        indices = range(len(self.horizons))
        self._observation, self._exact = Observation(sketches, self.horizons), sketches.exact
        self._steps = [self._time_steps(index, sketches) for index in indices]
        self._ranks = [risk_ranks(sketches, f"risk {index}") for index in indices]
        self.notices = []
        if _WEIGHTED not in sketches.by_name:
            events = {"events": self._metric("total_observed", self._headline)}
            self.display = self.display._replace(columns=events | self.display.columns)
        if self._competing:
            self.notices.append(
                f"Competing events: {listing(self._competing)}. The forecast is read as a "
                "cumulative incidence; codes that mean censoring belong in --censored."
            )
        edges, shares = self._steps[self._headline]
        start = self._observation.start
        if shares is not None and shares[1, : len(edges) - 1] @ (edges[1:] <= start) > _LATE_START:
            self.notices.append(
                f"No row enters before time {number(start)}, so the risk before then cannot be "
                "checked. If the forecasts start there, count all times from it."
            )
        self._bands = [self._claims(index, sketches) for index in indices]

    def _time_steps(self, index: int, sketches: Sketches) -> TimeSteps:
        edges, start = self._observation.edges[index], self._observation.start
        if not self._delayed:
            return TimeSteps(edges)
        knots = self.forecasts.knots(self.horizons[index])
        sums = sums_from_sketch(sketches, f"knots {index}", len(knots) + 1)
        return TimeSteps(edges, hazard_shares(edges, knots, sums[:-1] / sums[-1], start))

    def _claims(self, index: int, sketches: Sketches) -> Bands:
        name, when = f"risk {index}", suffix(self.horizons[index])
        reached, lost = sums_from_sketch(sketches, f"reach {index}", 2)
        untested = reached < _FEWEST_AT_HORIZON and lost > 0
        if untested:
            reason = f"fewer than {_FEWEST_AT_HORIZON} rows are followed to horizon {when}"
            self.notices = [*self.notices, f"{reason.capitalize()}, so it is not tested."]
            if index == self._headline:
                self.why_inconclusive = f"{reason}. Choose an earlier --horizon"
        by = self._when(index)
        claim = Claim(
            f"the event happens by {when}",
            role=Role.HEADLINE if index == self._headline else Role.TESTED,
            says=f"{{observed}} have the event by {by} against {{promised}} promised",
            metric=self._metric("event_rate", index),
            tag=(BY_HORIZON, index),
            testable=not untested,
        )
        banded = banded_claims(claim, "the risk", sketches.cuts(name, 8))
        banded.append((Claim("", role=Role.SHOWN, tag=(POOLED, index)), -np.inf, np.inf))
        found = Bands.between(name, banded, sketches.cuts(name, 16).tolist())
        return found._replace(rounding=rounding_of(sketches.by_name[name].points[0]))

    def assess(self, rows: UsableRows[Any]) -> Iterator[RowStatistic]:
        follow_up, integral = rows.outcome, 0
        if self._delayed:
            entry = follow_up.entry
            yield FlaggedRows(_NEVER_AT_RISK, (entry == follow_up.time) & (entry > 0))
        for index, share in enumerate(_trapezoid(self.horizons)):
            risk, exits = self._risk(rows.forecast, index), self._steps[index].exits(follow_up)
            yield self._proportions(rows, index, risk, exits)
            brier = (exits.event - risk) ** 2 * self._observation.weights(follow_up, exits, index)
            yield Mean(self._metric("brier", index), brier)
            if index == self._headline:
                yield Mean(_EVENTS, exits.event)
            yield from self._ordered(follow_up, index, risk)
            integral += share * brier
        if len(self.horizons) > 1:
            yield Mean(_INTEGRATED, np.asarray(integral))

    def _ordered(self, follow_up: FollowUp, index: int, risk: Floats) -> Iterator[Ordered]:
        """The points of a `Cohort`. A label holds the rank of the risk, and the cause."""
        ranks, edges = self._ranks[index], self._steps[index].edges
        labels, time = 4 * bin_of(risk, ranks.edges).astype(np.int32), follow_up.time
        unit = self._time_unit(index)
        if not self._exact:
            at_horizon = (time == unit) & ~follow_up.censored
            time = np.where(at_horizon, np.nextafter(1, 0), time / unit)
        exits = Ordered(
            name=str(index),
            values=time,
            labels=labels + follow_up.cause,
            rounded=ranks.coarse,
            edges=edges[:1:-8][::-1] / unit,
        )
        yield exits
        if (entry := follow_up.entry) is not None:
            # A row that is observed from the start is at risk at time 0 too.
            entry = np.where(entry > 0, entry / unit, -1)
            yield exits._replace(values=entry, labels=labels + ENTRY)

    def _time_unit(self, index: int) -> float:
        """A sketch never pools a value below 1 with one above, so its times are in horizons."""
        return 1.0 if self._exact else self.horizons[index]

    def _proportions(
        self, rows: UsableRows[Any], index: int, risk: Floats, exits: Exits
    ) -> Proportions:
        """Where a row was not under observation, its own forecast stands in for the outcome.

        So a censored row's hit is the risk that it had left, and the hit h of a row that enters
        at e becomes F(e) + S(e)·h. Either way, a true forecast's hits have the mean it promised.
        """
        horizon, follow_up = self.horizons[index], rows.outcome
        unseen = np.flatnonzero(follow_up.censored & (follow_up.time < horizon))
        hits = exits.event.astype(np.float64)
        hits[unseen] = self._risk_after(rows, horizon, risk, unseen, follow_up.time[unseen])
        variance = hits * (1 - hits)
        if self._delayed:
            late = np.flatnonzero(follow_up.entry)
            entry, whole = np.minimum(follow_up.entry[late], horizon), risk[late]
            left = self._risk_after(rows, horizon, risk, late, entry)
            survived = np.divide(1 - whole, 1 - left, out=np.ones(len(late)), where=left < 1)
            survived = np.minimum(survived, 1)
            seen = survived**2 * (left * (1 - left) - variance[late])
            hits[late], variance[late] = 1 - survived * (1 - hits[late]), whole * (1 - whole) - seen
        if isinstance(self.forecasts, Parametric) and not self._competing:
            exits = exits._replace(imputed_variance=variance)
        found = self._bands[index].proportions(hits, risk, exits=exits)
        if (error := self.forecasts.interpolation_error(rows.forecast, horizon)) is not None:
            return found._replace(rounding=np.array([error, 0 * error]))
        return found

    def _risk_after(
        self, rows: UsableRows[Any], horizon: float, risk: Floats, chosen: Array, time: Floats
    ) -> Floats:
        """The risk that the chosen rows have left at these times.

        A table of risks does not give that, so the hazard takes the shape of the whole file's.
        Such hits only show which rows miss together: the rate comes from the life table.
        """
        if isinstance(self.forecasts, Parametric):
            return self.forecasts.risk_after(rows.forecast, chosen, time, horizon)
        return 1 - (1 - risk[chosen]) ** (1 - self._observation.hazard_passed(time, horizon))

    def feature(self, name: str, forecast: Any) -> Floats:
        return self._risk(forecast, self._headline)

    def regressors(self, rows: UsableRows[Any]) -> tuple[list[Array], list[Array]]:
        time, event, *_ = rows.outcome
        risks = [self._risk(rows.forecast, index) for index in range(len(self.horizons))]
        return risks, [time, event, *(event & (time <= horizon) for horizon in self.horizons)]

    def derive(self, measured: Measured) -> dict[str, Estimate]:
        metrics = {}
        # Late entries lack the rows with an early event, so their plain means describe no cohort.
        unfair = np.nan if self._delayed else 1.0
        for index in range(len(self.horizons)):
            claim = measured.find(BY_HORIZON, index)[0]
            promised = measured.rates.promised[claim]
            metrics[self._metric("mean_risk", index)] = Estimate(promised * unfair)
            for pooled in measured.find(POOLED, index):
                rate = metrics[self._metric("event_rate", index)] = measured.estimate(pooled)
                rate = measured.estimate(claim) if self._delayed else rate
                ratio = rate._replace(over=np.where(promised > 0, promised, np.nan))
                metrics[self._metric("observed_over_expected", index)] = ratio
        if events := self.display.columns.get("events"):
            metrics[events] = Estimate((measured.means[_EVENTS].value * measured.n).round(6))
        # Once everyone left is censored, no row can stand in for the event-free.
        known = [not np.isnan(own) for own in self._observation.outlasting_weights]
        scores = {self._metric("brier", index): own for index, own in enumerate(known)}
        for name, defined in (scores | {_INTEGRATED: all(known)}).items():
            if mean := measured.means.get(name):
                metrics[name] = mean._replace(approximate=self._observation.summarised)
                # With late entries, the whole file's weights would rescale a slice's score.
                if not defined or (self._delayed and not measured.whole):
                    metrics[name] = Estimate(np.nan * mean.value)
        return metrics

    def _censored_risks(self, index: int, sample: Sample) -> CensoredRisks:
        assert sample.units
        risks, rank = self._ranks[index].risks, sample.labels >> 2
        weight = np.ones(len(rank)) if sample.weight is None else sample.weight
        points = CohortPoints(
            sample.values, (sample.labels & 3).astype(np.uint8), rank, risks, weight
        )
        paired = None
        if self._exact and self._delayed:
            paired = np.ones(len(rank)) if sample.frequency is None else sample.frequency
        horizon = self.horizons[index] / self._time_unit(index)
        return CensoredRisks(points, horizon, sample.units, paired)

    def order(self, name: str, sample: Sample) -> dict[str, float | Bounded]:
        index = int(name)
        risks = self._censored_risks(index, sample)
        if sample.cache is not None and index == self._headline:
            sample.cache["risks"] = risks
        found = risks.metrics()
        if not (self._exact or self._delayed):
            # The sums have it from every row's own risk.
            del found["brier"]
        auc = {per("auc", self.horizons[index], several=True): found.pop("auc")}
        return auc | {self._metric(metric, index): value for metric, value in found.items()}

    @np.errstate(invalid="ignore", divide="ignore")
    def curves(self, whole: OverallResult) -> dict[str, Curve]:
        found: dict[str, Curve] = {}
        n = int(whole.measured.n[0])
        estimator = "Aalen–Johansen" if self._competing else "Kaplan–Meier"
        for index in range(len(self.horizons)):
            sample, at = whole.samples[str(index)], f" for events by {self._when(index)}"
            risks = (sample.cache or {}).get("risks") or self._censored_risks(index, sample)
            titles = f"Calibration{at}", "Predicted risk", f"{estimator} risk"
            expected, observed, low, high, shares = risks.bins(n)
            bins = Curve("diagonal", *titles, expected, observed, low, high, (shares * n).round(6))
            curves = {
                "calibration": bins._replace(tabled=index == self._headline, linear=True),
                "smooth": risks.smooth_curve(f"Smooth calibration{at}", *titles[1:]),
                "decision": risks.decision_curve()._replace(title=f"Net benefit{at}"),
                **risks.discrimination_curves(titles[1], at),
            }
            found |= {self._metric(name, index): own for name, own in curves.items() if own}
        return found

    def quotes(self, metric: str) -> bool:
        """Of several horizons, only the headline's metrics are quoted."""
        horizon = metric.partition("@")[2]
        return super().quotes(metric) and horizon in ("", suffix(self.horizons[self._headline]))

    def diagnose(self, evidence: SliceEvidence) -> Fault:
        overall = [
            evidence.gap(evidence.measured.find(BY_HORIZON, i)[0]).z
            for i in range(len(self.horizons))
        ]
        if min(overall) < -3 and max(overall) > 3:
            return Fault(
                "the wrong shape in time",
                "Risk is too high at some horizons and too low at others: try another hazard"
                " shape.",
            )
        fault = probability_fault(
            evidence, rarer=_IGNORES_COMPETING if self._competing else TOO_HIGH
        )
        rates = evidence.measured.rates.at((evidence.measured.headline, evidence.slice))
        if isinstance(self.forecasts, Tabulated) and rates.observed < _WRONG_UNIT * rates.promised:
            units = f"First check that the horizon is in the units of {quoted(self._clock)}."
            return fault._replace(next_step=f"{units} {fault.next_step}")
        return fault


def _trapezoid(times: Sequence[float]) -> Floats:
    """Each time's share in a mean over their span."""
    steps = np.diff([times[0], *times, times[-1]])
    return np.asarray((steps[1:] + steps[:-1]) / (2 * steps.sum() or 1))


def _horizon(text: str) -> float:
    value = number_in(text)
    if value is None or not 0 < value < np.inf:
        raise CalibError(
            f"--horizon {quoted(text)} must be a time above 0, in the units of --time."
        )
    return value
