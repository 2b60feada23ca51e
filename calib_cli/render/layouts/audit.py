"""An audit in words and tables: the answer and what to do, then what was read, then the detail."""

from collections.abc import Iterator, Sequence

from calib_cli.kinds.binary import Binary
from calib_cli.render.document import Block, Heading, Headline, Item, note
from calib_cli.render.layouts import audit_page
from calib_cli.render.layouts.advice import next_step
from calib_cli.render.layouts.audit_tables import (
    discoveries,
    group_table,
    listed,
    models_table,
    overall_table,
    table_notes,
)
from calib_cli.render.layouts.common import input_line
from calib_cli.render.layouts.findings import (
    answer,
    context,
    model_answer,
    other_failures,
    slice_result,
    worst_first,
)
from calib_cli.render.layouts.horizon_tables import at_each_horizon, by_horizon, main_metrics
from calib_cli.render.layouts.metric_tables import curve_table, metrics_by_slice
from calib_cli.render.results import SliceResult
from calib_cli.report.audit import AuditReport, ModelAudit, RunInfo
from calib_cli.report.slices import Slices
from calib_cli.text import percent

_MOST_OTHER_FAILURES = 2
_MOST_MODELS_IN_FULL = 3
_MOST_SUBGROUPS = 12
_BY_SUBGROUP = ("auc", "calibration_slope")


def layout(report: AuditReport, most_rows: int) -> Iterator[Block]:
    run, models = report.run, worst_first(report.models)
    yield from _first_screen(report, models)
    if len(models) > 1:
        yield from _models(report, models, most_rows)
    elif overall := models[0].overall:
        if not models[0].tables:
            yield overall_table(run, models[0])
        yield from _tables(run, models[0], most_rows)
        for curve in models[0].curves.values():
            if curve.tabled:
                yield from curve_table(models[0].spread_out(curve), most_rows)
        yield from main_metrics(models[0])
        yield from _two_estimates(overall)
        yield from _subgroup_metrics(models[0], most_rows)


def _subgroup_metrics(model: ModelAudit, most_rows: int) -> Iterator[Block]:
    """For risks: the AUC and the slope in each subgroup. In a band of risk they say nothing."""
    names = [name for name in model.main_metrics if name.partition("@")[0] in _BY_SUBGROUP]
    for table in model.tables if len(names) == len(_BY_SUBGROUP) else ():
        by_forecast = table.is_graded or table.title in Binary.features
        if len(table) <= _MOST_SUBGROUPS and not (by_forecast or table.untested):
            for own in at_each_horizon(model, names):
                yield metrics_by_slice(table, own, listed(table, most_rows).tolist())


def _two_estimates(overall: Slices) -> Iterator[Block]:
    """Under censoring, the rate that is tested is not quite the `event_rate`."""
    assert overall.measured
    metric = overall.measured.claims[overall.measured.headline].metric
    if metric.startswith("event_rate") and metric in overall.metrics:
        plain, tested = (
            percent(own.value[0]) for own in (overall.metrics[metric], overall.headline)
        )
        if plain != tested:
            yield note(
                f"Report event_rate, {plain}: it is the plain Kaplan–Meier or Aalen–Johansen"
                f" estimate. The tests' {tested} also lets censoring depend on the risk."
            )


def page(report: AuditReport) -> Iterator[Item]:
    models = worst_first(report.models)
    yield from _first_screen(report, models)
    yield from audit_page.body(report, models)


def results(report: AuditReport) -> Iterator[SliceResult]:
    for model in report.models:
        if model.overall is None:
            yield SliceResult(model.name or "", "", "overall", "inconclusive", model.summary)
        for table in model.all_slices:
            yield from (slice_result(report.run, model, table, i) for i in range(len(table)))


def _first_screen(report: AuditReport, models: Sequence[ModelAudit]) -> Iterator[Block]:
    alone = models[0] if len(models) == 1 else None
    yield Headline(answer(report.run, models), report.verdict)
    yield from context(report.run, models[0])
    if step := next_step(report.run, models):
        yield from step.blocks(report)
    if alone:
        yield from other_failures(report.run, alone, _MOST_OTHER_FAILURES)
    yield input_line(report.run, alone)


def _models(report: AuditReport, models: Sequence[ModelAudit], most_rows: int) -> Iterator[Block]:
    """A row for each model, then the slices of a few models, or of the worst of many."""
    run, few = report.run, len(models) <= _MOST_MODELS_IN_FULL
    # A failing model takes two lines.
    most = len(models) if len(models) <= most_rows * 0.6 else most_rows * 2 // 5
    yield from models_table(run, report.models if most == len(models) else models, most)
    sliced = [model for model in models if model.tables or model.search]
    for model in sliced if few else sliced[:1]:
        if model is models[0] and model.verdict != "pass":
            yield Heading(f"{model.name}: {input_line(None, model).text}")
        else:
            yield Headline(f"{model.name}: {model_answer(run, model)}", model.verdict)
            yield input_line(None, model)
        yield from _tables(run, model, most_rows if few else most_rows // 2)
    if not few and len(sliced) > 1:
        yield note("--html FILE has the slices of the other models, as do --format csv and json.")


def _tables(run: RunInfo, model: ModelAudit, most_rows: int) -> Iterator[Block]:
    # A group's bins are there to show a fault, so they come before its long table of values.
    tables = sorted(model.tables, key=lambda own: not own.bins_of_group)
    for number, table in enumerate(tables):
        yield from group_table(run, model, table, most_rows, with_overall=not number)
    yield from by_horizon(model, most_rows)
    yield from table_notes(model)
    yield from discoveries(model)
