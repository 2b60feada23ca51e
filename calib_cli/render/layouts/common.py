"""Lines and tables that several reports share."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from calib_cli.binding.derived import HORIZON
from calib_cli.claims.estimates import Estimate
from calib_cli.engine.slicers import Where
from calib_cli.engine.usable_rows import RowCount
from calib_cli.errors import listing
from calib_cli.inference.checks import STATUS_WORDS, Status
from calib_cli.kinds.base import Display
from calib_cli.options import OUTCOME_OPTIONS, as_flags
from calib_cli.render.document import Column, Paragraph, Section, Table, note
from calib_cli.report.audit import ModelAudit, RunInfo
from calib_cli.report.slices import Slices
from calib_cli.text import UNDEFINED, counted, number, percent, share_places

SliceRow = tuple[str, Slices, int, Status | None]
"""A label, a table, a slice of it, and a status to show in place of the slice's own."""

_REASONS = {
    "missing_observation": "without observation",
    "missing_forecast": "without forecast",
    "missing_count": "without count",
    "missing_weight": "without weight",
    "zero_weight": "of weight 0",
}


def estimate_at(estimate: Estimate, index: int) -> tuple[float, float, float]:
    value, low, high = estimate.at(slice(index, index + 1))
    return float(value[0]), float(low[0]), float(high[0])


def span(low: float, high: float, places: int, word: str = "–") -> str:
    if np.isnan(low):
        return UNDEFINED
    return f"{100 * low:.{places}f} {word} {100 * high:.{places}f}"


def points(gap: float, places: int) -> str:
    return UNDEFINED if np.isnan(gap) else f"{round(100 * gap, places) + 0.0:+.{places}f}"


def rows_text(rows: RowCount) -> str:
    left_out = [f"{count:,} {_REASONS[reason]}" for reason, count in rows.left_out.items()]
    return ", ".join(
        [counted(rows.read, "row"), f"{rows.used:,} used" if left_out else "all used", *left_out]
    )


def _columns_text(role: str, names: str | list[str]) -> str:
    if not isinstance(names, str):
        names = ", ".join(names) if len(names) < 4 else f"{names[0]} … {names[-1]} ({len(names):,})"
    shows_role = role == names or (role != "observed" and role.lower() in names.lower())
    return names if shows_role else f"{role} {names}"


def input_line(run: RunInfo | None, model: ModelAudit | None) -> Paragraph:
    """The kind, the columns in use, and what became of the rows."""
    parts = []
    if run:
        thresholds = run.input.get("thresholds")
        family = None if thresholds else run.settings["reading"].get("family")
        kind = " ".join(filter(None, [family, run.kind]))
        producer = run.input.get("producer")
        parts.append(f"{kind} ({producer} layout)" if producer else kind)
        columns = sorted(
            run.input["columns"].items(), key=lambda own: own[0] not in OUTCOME_OPTIONS
        )
        parts += [_columns_text(role, names) for role, names in columns]
        if thresholds:
            parts.append(f"event {listing(thresholds, 4)}")
        if kept := run.settings.get("where"):
            parts.append(f"where {' and '.join(kept)}")
        if unassigned := run.input.get("rows_without_model_or_forecast"):
            parts.append(f"{counted(unassigned, 'row')} with neither model nor forecast")
    if model:
        parts.append(rows_text(model.rows))
        if model.overall and model.overall.clusters is not None:
            parts.append(counted(int(model.overall.clusters[0]), model.overall.unit))
    return note(" · ".join(parts))


def model_noun(run: RunInfo, count: int) -> str:
    """What to call the `count` things that were audited side by side."""
    nouns = (own for own in ("threshold", "label") if len(run.input.get(f"{own}s", ())) == count)
    return next(nouns, "model")


def whole_name(run: RunInfo) -> str:
    """What to call all the rows that were audited."""
    return "rows kept" if run.settings["where"] else "overall"


def horizon_text(horizon: str, step: str) -> str:
    """A number of steps with their unit, if that is known.

    >>> [horizon_text("2", step) for step in ("1 day", "7 days", "3 days", "")]
    ['2 days', '2 weeks', '2 × 3 days', '2']
    """
    step = "1 week" if step == "7 days" else step
    if step.startswith("1 "):
        return f"{horizon} {step[2:]}{'s' * (horizon != '1')}"
    return f"{horizon} × {step}" if step else horizon


def place_text(where: Where, condition: str, step: str = "") -> str:
    """Where a slice is, for a sentence: `at horizon 7`, or `in region = north and grade = B`."""
    if list(where) == [HORIZON] and isinstance(where[HORIZON], str):
        return f"at horizon {horizon_text(where[HORIZON], step)}"
    if len(where) > 1 and condition.startswith(f"{', '.join(where)} = "):
        values = ("(missing)" if value is None else value for value in where.values())
        condition = " and ".join(map("{} = {}".format, where, values))
    return f"in {condition}"


def status_text(table: Slices, index: int) -> str:
    status = table.status[index]
    if status != Status.INCONCLUSIVE:
        return {Status.FAIL: "FAIL", Status.PASS: "pass"}.get(status, "not tested")
    if np.isnan(table.tested[index]):
        return "not tested"
    if table.looks_wrong[index]:
        return "looks wrong"
    return "cannot tell" if table.strays(index) else "looks right"


def slices_table(
    title: str, rows: Sequence[SliceRow], display: Display, verdicts: bool = False
) -> Table:
    """A row for each slice, with its own rate. Any other claim at fault is quoted beneath."""
    shown = [table.own_rates([index]) for _, table, index, _ in rows]
    places = table_places(own.promised[0] for own in shown)
    promises = [percent(own.promised[0], places) for own in shown]
    words = [STATUS_WORDS[t.status[i] if status is None else status] for _, t, i, status in rows]
    if verdicts:
        results = [(word or "").replace("fail", "FAIL") for word in words]
    else:
        results = [status_text(table, index) for _, table, index, _ in rows]

    # A dash would run into a minus sign.
    to = "to" if any(own.low[0] < 0 for own in shown) else "–"

    def metric(name: str) -> Iterator[str]:
        values = ((table.metrics.get(name), index) for _, table, index, _ in rows)
        is_count = display.columns.get("events") == name
        text: Callable[[float], str] = "{:,.0f}".format if is_count else number
        return (text(float(own.value[index])) if own else UNDEFINED for own, index in values)

    def counts(name: str, text: Callable[[float], str]) -> Iterator[str]:
        return (text(table.metrics[name].value[index]) for _, table, index, _ in rows)

    has_counts = bool(rows) and all("p_value" in table.metrics for _, table, *_ in rows)
    events = [
        (Column("events"), counts("total_observed", "{:,.0f}".format)),
        (Column("expected", spare=1), counts("total_expected", "{:,.1f}".format)),
    ]
    p_values = [
        (Column("p-value", spare=1), counts("p_value", _p_text)),
        (Column("Jeffreys", spare=3), counts("p_jeffreys", _p_text)),
    ]
    columns: list[tuple[Column, Iterable[str]]] = [
        (Column(title, False), (label for label, *_ in rows)),
        (Column("n", spare=2 - has_counts), (f"{table.n[index]:,}" for _, table, index, _ in rows)),
        *events * has_counts,
        *([(Column("promised", spare=1 + has_counts), promises)] if len(set(promises)) > 1 else []),
        (Column(display.rate), (percent(own.value[0], places) for own in shown)),
        (Column("95% CI", spare=3), (span(own.low[0], own.high[0], places, to) for own in shown)),
        (
            Column("gap", spare=4 if len(set(promises)) > 1 else 1),
            (points(own.value[0] - own.promised[0], places) for own in shown),
        ),
        *p_values * has_counts,
        *(
            (Column(header, spare=5 + rank), metric(name))
            for rank, (header, name) in enumerate(display.columns.items())
        ),
        (Column("", False), results),
    ]
    if not any(own.promised[0] for own in shown):
        # Where nothing but 0 is promised, the gap is the rate itself.
        columns = [own for own in columns if own[0].header != "gap"]
    remarks = [_other_claim(table, index) for _, table, index, _ in rows]
    return Table.of(*columns, statuses=words)._replace(remarks=remarks)


def _p_text(p: float) -> str:
    return "<0.001" if p < 0.001 else UNDEFINED if np.isnan(p) else f"{p:.3f}"


def table_places(promises: Iterable[float]) -> int:
    """Decimal places for these promises, but very rare ones do not widen a whole table.

    >>> table_places([0.0003, 0.2]), table_places([0.8, 1 - 1e-9, 1 - 1e-9]), table_places([1e-7])
    (3, 3, 6)
    """
    places = [share_places(own) for own in promises if 0 < own < 1] or [1]
    return min(max(places), min(places) + 2)


def _other_claim(table: Slices, index: int) -> str:
    if index in table.findings and not table.fails_by_headline(index):
        return f"what failed: {table.findings[index].evidence}"
    if index in table.off_on_untested_side:
        return "far off on the side that is not tested"
    doubt = table.other_doubt(index)
    return doubt and f"what looks wrong: {doubt}"


def settings_section(run: RunInfo) -> Section:
    return Section("Settings", [settings_table(run)], open=False)


def settings_table(run: RunInfo) -> Table:
    # A page gets passed on, so it leaves out the folder in which all its files lie.
    files = run.input["files"]
    folder = os.path.dirname(os.path.commonprefix(files))  # noqa: RUF071
    shown = {
        "files": listing([name.removeprefix(folder + os.sep) for name in files], 20),
        **run.settings,
        **{key: as_flags(run.settings.get(key, {})) for key in ("reading", "implied")},
    }
    rows = [
        [name.replace("_", " "), listing(value, 50) if isinstance(value, list) else str(value)]
        for name, value in shown.items()
        if value
    ]
    return Table([Column("setting", False), Column("value", False)], rows)
