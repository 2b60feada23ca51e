"""One batch's checks, and what they do to a monitor's evidence and alarms."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from calib_cli.binding.dependence import Dependence
from calib_cli.binding.plan import Model, Plan
from calib_cli.claims.claim import Claim, ClaimSet, Role
from calib_cli.claims.scales import PROBABILITY
from calib_cli.commands.audit.auditor import Audit
from calib_cli.commands.monitor.batch_rates import batch_means, batch_rates, trend_of
from calib_cli.commands.monitor.horizons import Horizon, horizons_of, overlapping_timeline
from calib_cli.commands.monitor.largest_weights import largest_weights
from calib_cli.commands.monitor.late_outcomes import tested_claims, without_late_rows
from calib_cli.commands.monitor.state import CheckKey, ModelSettings, State, model_key
from calib_cli.engine.first_pass import Profile
from calib_cli.engine.second_pass import SecondPass
from calib_cli.engine.slicers import OVERALL, SliceNames
from calib_cli.engine.tallies.tally import Tally
from calib_cli.engine.usable_rows import RowCount
from calib_cli.errors import CalibError
from calib_cli.execution.workspace import Workspace
from calib_cli.inference.mean_bets import BatchMeans
from calib_cli.inference.sequential import BatchRates, CusumRun, stake_of, threshold
from calib_cli.inference.table_sums import TableSums
from calib_cli.inference.totals import Totals
from calib_cli.maths.arrays import Floats, Integers
from calib_cli.options import MonitorOptions
from calib_cli.report.base import strict
from calib_cli.report.evidence import sentence
from calib_cli.report.monitor import POINT, Alarm, MonitoredSlice
from calib_cli.report.slices import condition_text

MOST_CHECKS = 100_000


class _Bet(NamedTuple):
    check: CheckKey
    claim: Claim


class BatchUpdate:
    """Adds one batch to a state in memory. The caller saves the state if no error is raised."""

    def __init__(
        self,
        state: State,
        plan: Plan,
        profile: Profile,
        options: MonitorOptions,
        workspace: Workspace,
    ) -> None:
        self._state, self._workspace = state, workspace
        for model, own in profile.models.items():
            if fixed := state.fixed.get(model_key(model)):
                own.sketches.settled = dict(fixed.cuts)
        self._audit = Audit(plan, options, profile)
        if not state.totals[:, -1].any():
            # A mean's rate is named by its scale, which the first outcomes choose.
            state.rate = self._audit.kind(next(iter(self._audit.used))).display.rate
        self._slices = {
            _slice_key(monitored): index for index, monitored in enumerate(state.slices)
        }
        self._tables = {model: list(self._watched_tables(model)) for model in self._audit.used}
        self._numbers: dict[tuple[Model, int, int], int] = {}
        self._bets: list[_Bet] = []
        self._seen: list[BatchRates | BatchMeans] = []
        self.notices: dict[str | None, list[str]] = {}
        self.tested = False
        """Whether the batch has had anything to bet on."""

    def untestable(self) -> CalibError:
        reason = self._audit.kind(next(iter(self._audit.used))).why_inconclusive
        return CalibError(f"Nothing in this batch can be tested: {reason or 'no row has a time'}.")

    def apply(self, has_late_rows: bool) -> Floats:
        """Update the evidence and the alarms, and return the batch's trend."""
        state, clustered = self._state, self._audit.plan.clustering is not None
        trend = self._gather(has_late_rows)
        numbers = {check: number for number, check in enumerate(state.checks)}
        # Whether a claim is testable can depend on outcomes, so it may only delay a check's start.
        taken = [bet.claim.testable or bet.check in numbers for bet in self._bets]
        if bets := [bet for bet, take in zip(self._bets, taken, strict=True) if take]:
            # A check that is new gets the next number.
            at = np.array([numbers.setdefault(bet.check, len(numbers)) for bet in bets], np.intp)
            _require_within_limit(len(numbers))
            batch = len(state.batches) + 1
            stake = stake_of(batch - state.start, len(taken))
            weights = self._weights()[taken] * len(taken) if clustered else 1.0
            parts = map(np.concatenate, zip(*self._seen, strict=True))
            seen = type(self._seen[0])(*parts).take(taken)
            state.checks, state.evidence = list(numbers), state.evidence.grown_to(len(numbers))
            if isinstance(seen, BatchMeans):
                self._settle_means(at, seen, batch, stake * weights)
            else:
                state.evidence.add(at, seen, self._audit.rule, batch, stake * weights)
            self._raise_alarms(bets, at, batch)
            self.tested = True
        trend, weight = trend[:, :-1], trend[:, -1:]
        slices, rows = trend[:, 0].astype(np.intp), trend[:, [1]]
        state.totals = np.pad(state.totals, ((0, len(state.slices) - len(state.totals)), (0, 0)))
        state.totals[slices] += np.column_stack(
            [rows, np.where(weight > 0, weight * trend[:, 2:], 0), weight]
        )
        return np.column_stack([trend, state.evidence_by_slice()[slices]])

    def _settle_means(
        self, at: Integers, seen: BatchMeans, batch: int, stake: Floats | float
    ) -> None:
        state = self._state
        state.history = np.pad(state.history, ((0, len(state.checks) - len(state.history)), (0, 0)))
        # An open bet on a mean may lose everything, so it cannot be counted as lost. Each of the
        # holdings that take turns has a share of alpha instead.
        horizons = len({check.horizon for check in state.checks})
        holdings = np.where(np.isfinite(seen.overlap), seen.overlap, 1) * horizons
        state.evidence.settle(at, seen.bets(state.history[at]), batch, stake / holdings)
        state.history[at] += seen.sums

    def _gather(self, has_late_rows: bool) -> Floats:
        """Collect the bets, and return the trend, which is of the rows that have an outcome."""
        audit, workspace = self._audit, self._workspace
        _require_within_limit(sum(len(slicer) for own in audit.slicers.values() for slicer in own))
        second_pass = SecondPass(audit.slicers, averaged_clusters=True, assess=tested_claims)
        timeline = overlapping_timeline(audit.plan)
        if not timeline:
            tested = audit.tally(
                workspace, exact=None, averaged_clusters=True, assess=tested_claims
            )
        if timeline or has_late_rows:
            plain = replace(without_late_rows(audit.plan), dependence=Dependence())
            observed = second_pass.run(plain, workspace)
        else:
            observed = tested
        for model in audit.profile.models:
            self.notices[model.name] = list(self._notices(model, None if timeline else tested))
        trend = [own for m in audit.used if m in observed for own in self._trend(m, observed[m])]
        if timeline:
            for horizon in horizons_of(audit.plan, timeline, workspace):
                self._bet_on(second_pass.run(horizon.plan, workspace), observed, horizon)
        else:
            self._bet_on(tested, observed, None)
        return np.concatenate([np.empty((0, len(POINT) + 1)), *trend])

    def _notices(self, model: Model, tallies: dict[Model, Tally] | None) -> Iterator[str]:
        audit, clustering = self._audit, self._audit.plan.clustering
        if model not in audit.used:
            yield "No row of this batch can be used."
            return
        if self._state.batches and model_key(model) not in self._state.fixed:
            yield f"Model {model.name} is new, and is watched from its first rows on."
        if any(audit.by_outcome):
            yield (
                "Slices by the outcome look miscalibrated even for a perfect forecast, so they are"
                " not watched."
            )
        if not self._state.batches:
            yield from audit.kind(model).notices
        if clustering and clustering.reason and (tallies is None or tallies[model].by_cluster):
            how = clustering.description if tallies else "horizon and target time"
            yield (
                f"{clustering.reason}, so they are clustered by {how}, and an alarm may be slow "
                "to come. If the rows are independent, give --cluster none in a new state."
            )

    def _watched_tables(self, model: Model) -> Iterator[tuple[int, SliceNames]]:
        yield 0, OVERALL
        for table, slicer in enumerate(self._audit.slicers[model], 1):
            if not self._audit.by_outcome[table - 1]:
                yield table, slicer.names()

    def _sums(self, tally: Tally, table: int) -> tuple[TableSums, list[ClaimSet]]:
        sums = TableSums(tally, table, self._audit.design._replace(overlap=None))
        return sums, [own for name, own in tally.claims.items() if (name, "hits") in sums.sums]

    def _trend(self, model: Model, tally: Tally) -> Iterator[Floats]:
        for table, names in self._tables[model]:
            sums, claims = self._sums(tally, table)
            leading = max(
                ((claim_set, i) for claim_set in claims for i in range(len(claim_set.claims))),
                key=lambda pair: pair[0].claims[pair[1]].role,
            )
            trend = trend_of(*leading, sums)
            filled = np.flatnonzero(trend[:, 0])
            numbers = [self._number(model, table, names, code) for code in filled.tolist()]
            yield np.column_stack([numbers, trend[filled]])

    def _bet_on(
        self, tallies: dict[Model, Tally], observed: dict[Model, Tally], horizon: Horizon | None
    ) -> None:
        audit, last_times = self._audit, self._state.last_times
        largest = {} if horizon else largest_weights(audit.plan, audit.slicers, self._workspace)
        for model in filter(tallies.__contains__, audit.used):
            tally, overlap, key = tallies[model], 1.0, horizon.key if horizon else None
            rounding = self._freeze_settings(model, observed.get(model, tally))
            if horizon:
                own_times = last_times.setdefault(model_key(model), {})
                overlap = horizon.overlap(own_times.get(str(key)))
                own_times[str(key)] = float(horizon.times[-1])
            for table, names in self._tables[model]:
                sums, claims = self._sums(tally, table)
                weight = largest[model].tables[table] if largest else None
                # Many classes or bands would be many checks, and every check delays all alarms.
                for claim_set in (c for c in claims if not table or c.most_slices == math.inf):
                    step = rounding.get(claim_set.name, 0.0)
                    seen = (
                        batch_rates(claim_set, sums, weight, step, audit.rule, bool(horizon))
                        if claim_set.scale == PROBABILITY
                        else batch_means(claim_set, sums, audit.rule)
                    )
                    tested = _tested(claim_set)
                    tags, positions = list(tested), np.array(list(tested.values()))
                    rows, codes = np.nonzero(seen.rows[positions] > 0)
                    _require_within_limit(len(self._bets) + len(rows))
                    seen = seen.take((positions[rows], codes))
                    self._seen.append(seen._replace(overlap=seen.overlap * overlap))
                    for row, code in zip(rows.tolist(), codes.tolist(), strict=True):
                        check = CheckKey(self._number(model, table, names, code), tags[row], key)
                        self._bets.append(_Bet(check, claim_set.claims[positions[row]]))

    def _freeze_settings(self, model: Model, tally: Tally) -> dict[str, float]:
        """Store the bin edges and rounding of a model's first batch, and return that rounding."""
        if any(claim.relative for claim_set in tally.claims.values() for claim in claim_set.claims):
            raise CalibError(
                "These forecasts have no level, so there is no promise to watch. Give the promised "
                "coverage, such as --level 0.9."
            )
        fixed = self._state.fixed.setdefault(model_key(model), ModelSettings({}, {}))
        # A feature that has had no value yet has no bins yet.
        settled = self._audit.used[model].sketches.settled
        fixed.cuts.update({name: cuts for name, cuts in settled.items() if cuts})
        for name in [name for name in tally.claims if name not in fixed.rounding]:
            # A small batch may not show that its probabilities were rounded, as the first did.
            totals = Totals(tally.claims[name], tally.sums(0))
            error = totals["rounding"].sum() / max(totals["rows"].sum(), 1e-300)
            fixed.rounding[name] = float(f"{2 * error:.3g}")
        return fixed.rounding

    def _number(self, model: Model, table: int, names: SliceNames, code: int) -> int:
        """A slice's number in the state. A new slice gets the next."""
        if (number := self._numbers.get((model, table, code))) is None:
            condition = condition_text(names.title, names.where[code], names.labels[code])
            monitored = MonitoredSlice(model.name, strict(names.where[code]), condition)
            number = self._slices.setdefault(_slice_key(monitored), len(self._slices))
            self._numbers[model, table, code] = number
            if number == len(self._state.slices):
                self._state.slices.append(monitored)
        return number

    def _weights(self) -> Floats:
        """Each bet's share of the batch's stake, where clusters make evidence slow to come."""
        slices = self._state.slices
        return stake_shares(
            [
                (
                    slices[check.slice].model,
                    not slices[check.slice].where,
                    check.slice,
                    claim.role == Role.HEADLINE,
                    check.claim,
                )
                for check, claim in self._bets
            ]
        )

    def _raise_alarms(self, bets: Sequence[_Bet], at: Integers, batch: int) -> None:
        """Raise one for each drift in a slice: for its headline, or else its strongest failure."""
        state = self._state
        logs, own_logs = state.evidence_by_claim()[at], state.evidence.logs()[at]
        latest = {alarm.slice: alarm for alarm in state.alarms if alarm.stands(state.start)}
        over = np.flatnonzero(logs >= math.log(threshold(self._audit.rule))).tolist()
        over.sort(key=lambda i: (bets[i].claim.role != Role.HEADLINE, -logs[i], -own_logs[i]))
        for index in over:
            (check, claim), run = bets[index], state.evidence.drift(at[index])
            earlier = latest.get(check.slice)
            if not run.gain or (earlier and not self._is_new_drift(claim, run, earlier)):
                continue
            observed, promised = float(run.hits / run.rows), float(run.promised / run.rows)
            latest[check.slice] = Alarm(
                slice=check.slice,
                raised=batch,
                began=int(run.start),
                claim=claim.text,
                finding=sentence(claim, observed, promised),
                observed=observed,
                promised=promised,
            )
            state.alarms.append(latest[check.slice])

    def _is_new_drift(self, claim: Claim, run: CusumRun, earlier: Alarm) -> bool:
        """Whether the headline has since moved by more than its gap at the earlier alarm."""
        if claim.role != Role.HEADLINE or run.start <= earlier.raised:
            return False
        rate, promised = earlier.headline_rates(self._state.batches)
        gap = (run.hits - run.promised) / run.rows
        return bool(abs(gap - (rate - promised)) > abs(rate - promised))


def stake_shares(paths: Sequence[tuple[object, ...]]) -> Floats:
    """Shares that sum to 1, split evenly at each fork of the paths.

    Equal paths are one claim's horizons, the shortest first. Each gets half as much as the last.

    >>> stake_shares([("a", 1), ("a", 2), ("b", 1), ("b", 1)]).round(3).tolist()
    [0.25, 0.25, 0.333, 0.167]
    """
    repeats = Counter(paths)
    nodes = {path[:depth] for path in repeats for depth in range(1, len(path) + 1)}
    forks, earlier = Counter(node[:-1] for node in nodes), Counter[object]()
    shares = []
    for path in paths:
        earlier[path] += 1
        ways = math.prod(forks[path[:depth]] for depth in range(len(path)))
        shares.append(2.0 ** -earlier[path] / (1 - 2.0 ** -repeats[path]) / ways)
    return np.array(shares)


def rows_of(profile: Profile, late: int = 0) -> RowCount:
    """The rows of all models. `late` of those that the profile has used are without an outcome."""
    counts = [own.count for own in profile.models.values()]
    left_out = sum((Counter(own.left_out) for own in counts), Counter(missing_observation=late))
    return RowCount(sum(own.used for own in counts) - late, dict(sorted(left_out.items())))


def _tested(claim_set: ClaimSet) -> dict[str, int]:
    """Each tested claim's position, by key. Bands with the same edges are one check."""
    found: dict[str, int] = {}
    for position, claim in enumerate(claim_set.claims):
        if claim.role > Role.SHOWN:
            found.setdefault("|".join(map(str, claim.tag)), position)
    return found


def _slice_key(monitored: MonitoredSlice) -> str:
    """Version 0.1 stored labels with their accents as they came."""
    return normalize("NFC", json.dumps([monitored.model, monitored.where], ensure_ascii=False))


def _require_within_limit(checks: int) -> None:
    if checks > MOST_CHECKS:
        raise CalibError(
            f"The monitor is past the limit of {MOST_CHECKS:,} checks, a check being one claim in "
            "one slice. Start a new --state with fewer groups or models."
        )
