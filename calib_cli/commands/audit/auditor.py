"""The audit itself, which compare, recalibrate and monitor run too: from tallies to verdicts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from calib_cli.binding.dependence import Dependence
from calib_cli.binding.plan import Model, Plan
from calib_cli.claims.curves import OverallResult
from calib_cli.claims.estimates import Measured
from calib_cli.commands.audit.notices import model_notices
from calib_cli.commands.audit.tables import build_table, ordered_figures
from calib_cli.commands.audit.wording import Obstacle, summary, why_inconclusive
from calib_cli.engine.first_pass import Profile, prepared, sketch_name
from calib_cli.engine.second_pass import SecondPass, is_incomplete
from calib_cli.engine.slicers import OVERALL, requested
from calib_cli.engine.tallies.tally import Tally
from calib_cli.execution.workspace import Workspace
from calib_cli.inference.checks import Status
from calib_cli.inference.detect_dependence import detect_dependence
from calib_cli.inference.estimation import measure
from calib_cli.inference.table_sums import Design
from calib_cli.inference.tolerance import Tolerance
from calib_cli.inference.verdict import Judged, Rule, TableTest, judge
from calib_cli.kinds.base import Kind
from calib_cli.options import TestOptions
from calib_cli.report.audit import ModelAudit

_BY_OUTCOME = (
    "Slices by the outcome look miscalibrated even for a perfect forecast, so these are not tested."
)
_WIDENED = (
    "Bins of {} sort the rows partly by the luck of few draws, so their tolerance is {:.2f}x."
)

_ROWS_FOR_THREADS = 100_000
_LONG_RECORD = 50


def rule_of(options: TestOptions, plan: Plan) -> Rule:
    sided = options.sided or plan.models.kind.sided
    tolerance = Tolerance.parse(options.tolerance or plan.models.kind.tolerance)
    return Rule(tolerance, options.alpha, sided, options.calibration_size)


class Audit:
    """An audit whose first pass is done. `tally` makes the second, and `models` tests its sums."""

    def __init__(
        self, plan: Plan, options: TestOptions, profile: Profile, searching: bool = False
    ) -> None:
        self.options, self.profile, self.rule = options, profile, rule_of(options, plan)
        self.plan = prepared(plan, profile, options.ece_bins)
        self.used = {model: own for model, own in profile.models.items() if own.counter.used}
        self.slicers = {
            model: requested(plan, own, options.bins) for model, own in self.used.items()
        }
        self.by_outcome = [
            not plan.models.kind.tests_by_outcome and any(map(plan.roles.shows_outcome, columns))
            for columns in (*plan.groups, *([feature.name] for feature in plan.features))
        ]
        # A table that nobody asked for must not cost the test of all rows much of its power.
        in_full = options.group or options.feature or _has_power_to_spare(plan)
        tables = 0 if all(self.by_outcome) else 1 if in_full else 1 / 9
        self.shares = [weight / (1 + tables + searching) for weight in (1, tables, searching)]
        """The shares of alpha for all rows, for the tables, and for the search."""

    def kind(self, model: Model) -> Kind[Any]:
        return self.plan.models[model]

    def tally(self, workspace: Workspace, **settings: Any) -> dict[Model, Tally]:
        """Make the second pass; and again with clusters, if it shows that rows miss together.

        `settings` are fields of `SecondPass`.
        """
        exact = {model: own.sketches.exact for model, own in self.used.items()}
        second_pass = SecondPass(self.slicers, **{"exact": exact, **settings})
        tallies, candidates = second_pass.run(self.plan, workspace), self.plan.dependence
        if is_incomplete(tallies):
            return tallies
        # An id replaces overlap in time only if its rows agree more than the overlap explains.
        in_time = bool(candidates.ids) and any(own.reach for own in tallies.values())
        if in_time or not candidates.clustering:
            models = [
                (own.agreement, self._effect(own) if in_time else 1.0) for own in tallies.values()
            ]
            found = detect_dependence(candidates, models)
            settled = Dependence(found or candidates.clustering, candidates.timeline)
            self.plan = replace(self.plan, dependence=settled)
            tallies = second_pass.run(self.plan, workspace) if found else tallies
        if self.plan.clustering and self.plan.clustering.reason:
            for own in tallies.values():
                own.drop_single_row_clusters()
        return tallies

    def _effect(self, tally: Tally) -> float:
        """The largest design effect of the overlap in time, among the claims that are screened."""
        whole = measure(tally, 0, Design(overlap=self.design.overlap))
        independent = measure(tally, 0).rates.rows
        screened = [claim.is_screened for claim in whole.claims]
        return float(
            np.nanmax(independent[screened, 0] / whole.rates.naive_rows[screened, 0], initial=1)
        )

    @property
    def design(self) -> Design:
        clustering, groups = self.plan.clustering, list(enumerate(self.plan.groups, 1))
        own = {*clustering.columns} if clustering and clustering.spares_own_table else None
        return Design(
            overlap=clustering.overlap if clustering else None,
            calibration_size=self.options.calibration_size,
            all_events_kept=self.options.all_events_kept,
            groups=[table for table, _ in groups if not self.by_outcome[table - 1]],
            independent=[table for table, columns in groups if own and own <= {*columns}],
        )

    def models(self, tallies: dict[Model, Tally], workspace: Workspace) -> dict[Model, ModelAudit]:
        design, tables = self.design, range(1 + len(self.by_outcome))
        measured = {m: [measure(tallies[m], table, design) for table in tables] for m in self.used}
        tested = [0, *(table for table, skip in enumerate(self.by_outcome, 1) if not skip)]
        rules = {model: self._rules(model, own[0]) for model, own in measured.items()}
        tests = {
            model: [
                TableTest(own[t], rules[model][t], not self.kind(model).why_inconclusive)
                for t in tested
            ]
            for model, own in measured.items()
        }
        judged = judge(
            [list(filter(None, (own[:1], own[1:]))) for own in tests.values()], self.shares
        )
        found = {}
        for model, profile in self.profile.models.items():
            if model in self.used:
                own = {
                    table: judged[test] for table, test in zip(tested, tests[model], strict=True)
                }
                found[model] = self._model(
                    model, tallies[model], measured[model], own, rules[model], workspace
                )
            else:
                found[model] = ModelAudit(
                    name=model.name,
                    status=Status.INCONCLUSIVE,
                    rows=profile.count,
                    display=self.kind(model).display,
                    summary="no row can be used",
                    notices=model_notices(profile, None, self.plan, None),
                )
        return found

    def _rules(self, model: Model, whole: Measured) -> list[Rule]:
        """Each table's rule. The tolerance in a feature's bins is at least what binning causes."""
        rules, sketches = [self.rule] * (1 + len(self.plan.groups)), self.used[model].sketches
        own = self.rule.tolerance.on(whole.scale)
        for feature in self.plan.features:
            values, bias = sketches.by_name[sketch_name(feature)], 1.0
            if not feature.column_type:
                bias = self.kind(model).feature_bias(feature.name, values, whole)
            wider = self.rule._replace(tolerance=own._replace(odds=bias))
            rules.append(wider if bias > own.odds else self.rule)
        return rules

    def _model(
        self,
        model: Model,
        tally: Tally,
        measured: Sequence[Measured],
        judged: dict[int, Judged],
        rules: Sequence[Rule],
        workspace: Workspace,
    ) -> ModelAudit:
        kind, profile = self.kind(model), self.used[model]
        tables, curves = [], {}
        named = [OVERALL, *(slicer.names() for slicer in self.slicers[model])]
        task, numbers = (
            partial(ordered_figures, kind, tally, design=self.design),
            iter(range(len(named))),
        )
        # Threads only wait for each other on short arrays.
        many = tally.ordered.join() >= _ROWS_FOR_THREADS
        found = workspace.map(task, numbers, "Ranking") if many else map(task, numbers)
        for table, (names, (figures, samples)) in enumerate(zip(named, found, strict=True)):
            slices, faults = build_table(
                kind, names, measured[table], judged.get(table), rules[table], figures
            )
            slices.untested = "" if table in judged else _BY_OUTCOME
            tables.append(slices)
            if not table:
                # A pass on one side says nothing of the other.
                passed = slices.status[0] == Status.PASS and self.rule.sided == "two"
                curves = kind.curves(OverallResult(measured[0], samples, passed, faults.get(0)))
        unproved = [
            (tables[t], measured[t], int(i))
            for t, own in judged.items()
            for i in sorted({*np.flatnonzero(own.unproved), *tables[t].gross_doubts()})
        ]
        status = max(Status(tables[0].status[0]), Status.INCONCLUSIVE if unproved else Status.NONE)
        status = Status.FAIL if any(table.findings for table in tables) else status
        why = Obstacle(kind.why_inconclusive if status == Status.INCONCLUSIVE else "")
        if status == Status.INCONCLUSIVE and not why.text:
            why = why_inconclusive(tables[0], measured[0], unproved, self.options)
        widened = [
            _WIDENED.format(table.title, rule.tolerance.odds)
            for table, rule in zip(tables, rules, strict=True)
            if rule is not self.rule
        ]
        return ModelAudit(
            name=model.name,
            status=status,
            rows=profile.count,
            display=kind.display,
            summary=summary(measured[0]),
            overall=tables[0],
            tables=tables[1:],
            curves=curves,
            notices=[*model_notices(profile, tally, self.plan, tables[0]), *kind.notices, *widened],
            why_inconclusive=why.text,
            why_names_slice=why.names_slice,
            needs_all_events_kept=why.needs_all_events_kept,
            correctable=not kind.why_uncorrectable,
            main_metrics=list(filter(kind.quotes, tables[0].metrics)),
        )


def _has_power_to_spare(plan: Plan) -> bool:
    """Whether the record is many times as long as its longest horizon."""
    timeline = plan.dependence.timeline
    if not (timeline and len(timeline.leads) and len(timeline.targets)):
        return False
    return bool(timeline.targets[-1] - timeline.targets[0] >= _LONG_RECORD * timeline.leads[-1] > 0)
