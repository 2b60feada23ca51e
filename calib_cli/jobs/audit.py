"""`calib audit`: survey, scan, test, and say what was found."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from calib_cli.binding.bind import opened
from calib_cli.binding.plan import Model, Plan
from calib_cli.engine.census import Census, Counted, can_hope, prepared, take_census
from calib_cli.engine.scan import Scan
from calib_cli.engine.slicers import WHOLE, requested
from calib_cli.engine.used import IncompleteError, Reader
from calib_cli.inference.measure import Measured, measure
from calib_cli.inference.tally import Tally
from calib_cli.inference.tolerance import Tolerance
from calib_cli.inference.verdict import FEWEST_CLUSTERS, Judged, Rule, judge
from calib_cli.jobs.notices import model_notices, run_of
from calib_cli.jobs.tables import build_table, ordered_figures, sentence
from calib_cli.kinds.base import Kind, Whole
from calib_cli.options import AuditOptions, TestOptions
from calib_cli.report.audit import AuditReport, ModelAudit
from calib_cli.report.slices import Slices, Status
from calib_cli.report.text import counted
from calib_cli.sources.workspace import Workspace

_BY_OUTCOME = (
    "Slices by the outcome look miscalibrated even for a perfect forecast, so these are not tested."
)


def run(data: Any, options: AuditOptions) -> AuditReport:
    Tolerance.parse(options.tolerance)
    with opened(data, options, "as numbers" if options.discover else "unread") as (plan, workspace):
        audit, tallies = _scanned(replace(plan, hopeful=can_hope(plan)), options, workspace)
        models = audit.models(tallies)
        if options.discover:
            from calib_cli.jobs.discover import discover

            discover(audit, models, workspace)
        return AuditReport(run_of(plan, options, audit.rule, audit.counted), list(models.values()))


def _scanned(
    plan: Plan, options: AuditOptions, workspace: Workspace
) -> "tuple[Audit, dict[Model, Tally]]":
    audit = Audit(plan, options, workspace, searching=options.discover)
    try:
        return audit, audit.scan.run(audit.plan, workspace)
    except IncompleteError:
        return _scanned(replace(plan, hopeful=False), options, workspace)


def rule_of(options: TestOptions, plan: Plan) -> Rule:
    sided = options.sided or plan.kind.sided
    return Rule(Tolerance.parse(options.tolerance), options.alpha, sided, options.calibration_size)


class Audit:
    """An audit whose first pass is done."""

    def __init__(
        self,
        plan: Plan,
        options: TestOptions,
        workspace: Workspace,
        searching: bool = False,
        counted: Counted | None = None,
    ) -> None:
        self.options = options
        self.rule = rule_of(options, plan)
        self.counted = counted or take_census(plan, workspace)
        self.plan = prepared(plan, self.counted, options.ece_bins)
        self._reader = Reader.of(self.plan)
        self.used = {
            m: census for m, census in self.counted.models.items() if census.attendance.used
        }
        self.slicers = {m: requested(plan, census, options.bins) for m, census in self.used.items()}
        self.scan = Scan(self.slicers, {m: census.survey.exact for m, census in self.used.items()})
        self.by_outcome = [
            not plan.kind.tests_by_outcome and any(name in plan.outcome_columns for name in columns)
            for columns in (*plan.groups, *([feature.name] for feature in plan.features))
        ]
        families = 1 + (not all(self.by_outcome)) + searching
        self.split = families * len(self.used)
        """Into how many equal shares alpha is split."""

    def kind(self, model: Model) -> Kind[Any]:
        return self._reader.kind(model)

    def models(self, tallies: dict[Model, Tally]) -> dict[Model, ModelAudit]:
        return {
            model: self._model(model, census, tallies[model])
            if model in self.used
            else self._unusable(model, census)
            for model, census in self.counted.models.items()
        }

    def _unusable(self, model: Model, census: Census) -> ModelAudit:
        display, notices = self.kind(model).display, model_notices(census, None, self.plan, None)
        return ModelAudit(
            model.name,
            Status.INCONCLUSIVE,
            census.count,
            display,
            "no row can be used",
            None,
            [],
            None,
            None,
            {},
            notices,
        )

    def _model(self, model: Model, census: Census, tally: Tally) -> ModelAudit:
        kind, size = self.kind(model), self.options.calibration_size
        if tally.by_cluster and self.plan.clustering and self.plan.clustering.assumed:
            tally.drop_single_row_clusters()
        layouts = [WHOLE, *(slicer.layout() for slicer in self.slicers[model])]
        measured = [measure(tally, table, size) for table in range(len(layouts))]
        judged: dict[int, Judged] = {}
        for family in ([0], [table for table, skip in enumerate(self.by_outcome, 1) if not skip]):
            found = (
                judge(
                    [measured[t] for t in family], self.rule, self.split, can_pass=not kind.obstacle
                )
                if family
                else []
            )
            judged |= dict(zip(family, found, strict=True))
        tables, curves = [], {}
        for table, layout in enumerate(layouts):
            figures, samples = ordered_figures(kind, tally, table)
            slices, faults = build_table(
                kind, layout, measured[table], judged.get(table), self.rule, figures
            )
            slices.untested = "" if table in judged else _BY_OUTCOME
            tables.append(slices)
            if not table:
                # A pass on one side says nothing of the other.
                passed = slices.status[0] == Status.PASS and self.rule.sided == "two"
                curves = kind.curves(Whole(measured[0], samples, passed, faults.get(0)))
        fragile = list(_fragile(tables, judged))
        status = (
            Status.FAIL if any(table.findings for table in tables) else Status(tables[0].status[0])
        )
        status = max(status, Status.INCONCLUSIVE) if fragile else status
        whole, headline = measured[0], measured[0].headline
        claim = whole.claims[headline]
        if claim.relative:
            claim = claim._replace(says=claim.says.partition(" against ")[0])
        summary = sentence(claim, whole.rates.rate[headline, 0], whole.rates.promised[headline, 0])
        notices = [*model_notices(census, tally, self.plan, tables[0]), *kind.notices, *fragile]
        obstacle = (
            _obstacle(kind, tables[0], whole, bool(fragile), size)
            if status == Status.INCONCLUSIVE
            else ""
        )
        return ModelAudit(
            model.name,
            status,
            census.count,
            kind.display,
            summary,
            tables[0],
            tables[1:],
            None,
            None,
            curves,
            notices,
            obstacle,
        )


def _fragile(tables: Sequence[Slices], judged: dict[int, Judged]) -> Iterator[str]:
    found = [(tables[t], int(i)) for t, own in judged.items() for i in np.flatnonzero(own.fragile)]
    if found:
        table, index = max(
            found, key=lambda pair: abs(pair[0].headline.value[pair[1]] - pair[0].promised[pair[1]])
        )
        others = f" (as would {counted(len(found) - 1, 'other slice')})" if len(found) > 1 else ""
        assert table.clusters is not None
        yield (
            f"{table.condition(index)} would fail if its rows were independent{others}, but "
            f"{counted(int(table.clusters[index]), 'cluster')} cannot tell a fault from chance."
        )


def _obstacle(
    kind: Kind[Any], overall: Slices, whole: Measured, fragile: bool, calibration_size: int | None
) -> str:
    """Why the verdict is open, and what would settle it."""
    if kind.obstacle:
        return kind.obstacle
    if overall.status[0] == Status.PASS and fragile:
        return f"a slice looks off, but has under {FEWEST_CLUSTERS} clusters"
    needed = overall.needed[0]
    guessed = (whole.rates.rounding > whole.rates.rounding_alone).any()
    if guessed and overall.doubtful[0] and np.isnan(needed):
        return (
            "it may be off, but under this much censoring it takes forecasts at more times to tell"
        )
    doubt = (
        "it may be off, but the evidence is not yet firm"
        if overall.doubtful[0]
        else "too few {unit} to rule out a gross error"
    )
    unit = "rows" if overall.clusters is None else "clusters"
    if calibration_size and np.isnan(needed):
        return f"{doubt.format(unit='calibration rows')}; more rows here would not settle it"
    return doubt.format(unit=unit) + (
        f"; about {int(needed):,} {unit} would settle it" if np.isfinite(needed) else ""
    )
