"""Lines and tables that several reports share."""

from collections.abc import Iterator, Sequence

import numpy as np

from calib_cli.errors import listing
from calib_cli.options import as_flags
from calib_cli.render.document import Block, Column, Paragraph, Table
from calib_cli.report.audit import Display, ModelAudit, RowCount, Run
from calib_cli.report.curves import Curve
from calib_cli.report.estimate import Estimate
from calib_cli.report.slices import STATUS_WORDS, Slices, Status
from calib_cli.report.text import UNDEFINED, counted, number, percent, share_places

SliceRow = tuple[str, Slices, int, Status | None]
"""A label, a table, a slice of it, and a status to show in place of the slice's own."""

_REASONS = {
    "missing_observation": "without observation",
    "missing_forecast": "without forecast",
    "missing_weight": "without weight",
    "zero_weight": "of weight 0",
    "not_shared": "not shared",
}
_IN_CURVES = ("coverage@", "gap", "hit_rate@")


def one(estimate: Estimate, index: int) -> tuple[float, float, float]:
    value, low, high = estimate.at(slice(index, index + 1))
    return float(value[0]), float(low[0]), float(high[0])


def span(low: float, high: float, places: int) -> str:
    return UNDEFINED if np.isnan(low) else f"{100 * low:.{places}f} – {100 * high:.{places}f}"


def points(gap: float, places: int) -> str:
    return UNDEFINED if np.isnan(gap) else f"{round(100 * gap, places) + 0.0:+.{places}f}"


def with_interval(value: float, low: float, high: float) -> list[str]:
    return [number(value, 4), f"{number(low)} to {number(high)}" if np.isfinite(low) else ""]


def rows_text(rows: RowCount) -> str:
    left_out = [f"{count:,} {_REASONS[reason]}" for reason, count in rows.left_out.items()]
    return ", ".join(
        [counted(rows.read, "row"), f"{rows.used:,} used" if left_out else "all used", *left_out]
    )


def reading_line(run: Run | None, model: ModelAudit | None) -> Paragraph:
    """The kind, the columns in use, and what became of the rows."""
    parts = []
    if run:
        columns = run.input["columns"]
        named = [
            (
                role,
                names
                if isinstance(names, str)
                else ", ".join(names)
                if len(names) < 4
                else f"{names[0]} … {names[-1]} ({len(names):,})",
            )
            for role, names in sorted(
                columns.items(), key=lambda item: item[0] not in ("observed", "time", "event")
            )
        ]
        kind = " ".join(filter(None, [run.settings["reading"].get("family"), run.kind]))
        parts += [f"{kind} ({run.input['producer']} layout)" if "producer" in run.input else kind]
        parts += [
            names if role.lower() == names.lower() else f"{role} {names}" for role, names in named
        ]
        if unassigned := run.input.get("rows_without_model_or_forecast"):
            parts.append(f"{counted(unassigned, 'row')} with neither model nor forecast")
    if model:
        parts.append(rows_text(model.rows))
        if model.overall and model.overall.clusters is not None:
            parts.append(counted(int(model.overall.clusters[0]), "cluster"))
    return Paragraph(" · ".join(parts), muted=True)


def status_text(table: Slices, index: int) -> str:
    status = table.status[index]
    if status != Status.INCONCLUSIVE:
        return {Status.FAIL: "FAIL", Status.PASS: "pass"}.get(status, "not tested")
    if table.doubtful[index] or np.isnan(table.needed[index]):
        return "unclear"
    return "too few rows" if table.clusters is None else "few clusters"


def slices_table(
    title: str, rows: Sequence[SliceRow], display: Display, verdicts: bool = False
) -> Table:
    promises = [float(table.promised[index]) for _, table, index, _ in rows]
    places = share_places(float(np.nanmedian(promises))) if not np.isnan(promises).all() else 1
    cells, statuses = [], []
    for (label, table, index, shown), promised in zip(rows, promises, strict=True):
        rate, low, high = one(table.headline, index)
        others = (table.metrics.get(metric) for metric in display.columns.values())
        word = STATUS_WORDS[table.status[index] if shown is None else shown]
        cells.append(
            [
                label,
                f"{table.n[index]:,}",
                percent(rate, places),
                span(low, high, places),
                points(rate - promised, places),
                *(number(float(metric.value[index])) if metric else UNDEFINED for metric in others),
                (word or "").replace("fail", "FAIL") if verdicts else status_text(table, index),
            ]
        )
        statuses.append(word)
    columns = [
        Column(title, False),
        Column("n", spare=1),
        Column(display.rate),
        Column("95% CI", spare=3),
        Column("gap", spare=2),
    ]
    columns += [Column(header, spare=4 + rank) for rank, header in enumerate(display.columns)]
    return Table([*columns, Column("", False)], cells, statuses)


def curve_table(curve: Curve, most_rows: int) -> Iterator[Block]:
    filled = np.flatnonzero(~np.isnan(curve.observed))
    if len(filled) > most_rows:
        gaps = (
            np.abs(curve.observed - curve.expected)[filled]
            / np.maximum(curve.high - curve.low, 1e-12)[filled]
        )
        shown = np.sort(filled[np.argsort(-gaps, kind="stable")[:most_rows]])
    else:
        shown = filled
    places = share_places(float(np.median(curve.expected[shown]))) if len(shown) else 1
    labels = list(curve.labels) or [""] * len(curve.observed)
    if curve.edges is not None:
        labels = [
            f"{low:g} – {high:g}" for low, high in zip(curve.edges, curve.edges[1:], strict=False)
        ]
    noise = curve.style == "histogram"
    columns = [
        Column(curve.title, False),
        Column("n", spare=1),
        Column("expected"),
        Column("observed"),
        Column("noise band" if noise else "95% CI", spare=2),
    ]
    rows = [
        [
            labels[i],
            "" if curve.n is None else f"{curve.n[i]:,.0f}",
            percent(curve.expected[i], places),
            percent(curve.observed[i], places),
            span(curve.low[i], curve.high[i], places),
        ]
        for i in shown.tolist()
    ]
    if noise:
        columns.append(Column("", False, spare=3))
        rows = [
            [*row, "█" * round(20 * curve.observed[i] / np.nanmax(curve.observed))]
            for row, i in zip(rows, shown, strict=True)
        ]
    if curve.n is None:
        columns, rows = [columns[0], *columns[2:]], [[row[0], *row[2:]] for row in rows]
    yield Table(columns, rows)
    if len(shown) < len(filled):
        yield Paragraph(
            f"… and {len(filled) - len(shown):,} more, nearer their promise. The JSON has all.",
            muted=True,
        )
    if curve.reading:
        yield Paragraph(f"The histogram is {curve.reading}.")


def metrics_table(overall: Slices) -> Table:
    rows = []
    for name, estimate in overall.metrics.items():
        if not name.startswith(_IN_CURVES) and estimate.value is not overall.headline.value:
            value, interval = with_interval(*one(estimate, 0))
            rows.append([name, ("≈" if estimate.approximate else "") + value, interval])
    return Table([Column("overall", False), Column("value"), Column("95% CI", spare=1)], rows)


def settings_table(run: Run) -> Table:
    shown = {
        "files": listing(run.input["files"], 20),
        **run.settings,
        "reading": as_flags(run.settings["reading"]),
    }
    rows = [
        [name.replace("_", " "), listing(value, 50) if isinstance(value, list) else str(value)]
        for name, value in shown.items()
        if value
    ]
    return Table([Column("setting", False), Column("value", False)], rows)
