"""An audit's page below its answer: an overview, then a section for each model and table."""

from collections.abc import Iterator, Sequence

from calib_cli.inference.checks import STATUS_WORDS
from calib_cli.render.document import (
    Column,
    FigureSlot,
    Grid,
    Item,
    Link,
    Paragraph,
    Section,
    Table,
    in_sections,
    note,
)
from calib_cli.render.layouts.audit_tables import (
    discoveries,
    group_table,
    in_own_order,
    listed,
    models_table,
    overall_table,
    table_notes,
)
from calib_cli.render.layouts.common import (
    input_line,
    model_noun,
    points,
    settings_section,
    status_text,
)
from calib_cli.render.layouts.findings import context, model_answer, other_failures
from calib_cli.render.layouts.horizon_tables import at_each_horizon, by_horizon
from calib_cli.render.layouts.metric_tables import curve_table, metrics_by_slice, metrics_table
from calib_cli.report.audit import AuditReport, ModelAudit, RunInfo
from calib_cli.report.slices import Slices
from calib_cli.text import counted, share_places

# Browsers slow down past these sizes.
_MOST_MODELS = 100
_MOST_ROWS = 1000
_ROWS_IN_ALL = 10_000
_FEWEST_ROWS = 10

_MOST_OTHER_FAILURES = 5
_FIRST_PICTURES = 2
_CELLS = (
    "Each cell is observed less promised, for the claim that failed if one did. ✗ fails, and ? is"
    " inconclusive."
)
_HOW_TO_READ = (
    "Each forecast promises how often something will happen, and each row of a table compares that"
    " with how often it did. The gap is the difference, in percentage points. The 95% CI is the"
    " range of true rates that chance alone could have turned into the one observed.",
    "FAIL: the gap is larger than the tolerance and too large to be noise. Calibrated forecasts"
    " fail in at most {alpha} of audits, however many slices are checked. A slice can be right on"
    " average and still fail at some level, class or range of the forecast. That claim is then"
    " quoted beneath its row.",
    "Pass: no gap beyond the tolerance was found, and there are enough rows to rule out a gross"
    " one. Looks right, or looks wrong: the evidence leans that way, but cannot settle it."
    " Cannot tell: a gap shows, but chance often gives one as large.",
    "A pass does not say that the forecasts are useful, for which see the widths and scores, nor"
    " that they hold in slices that were not checked, nor that they will hold on other data.",
)


def body(report: AuditReport, models: Sequence[ModelAudit]) -> Iterator[Item]:
    """The models come worst first."""
    run, shown = report.run, [model for model in models[:_MOST_MODELS] if model.overall]
    tables = sum(len(model.tables) for model in shown)
    most_rows = min(max(_ROWS_IN_ALL // max(tables, 1), _FEWEST_ROWS), _MOST_ROWS)
    if len(models) > 1:
        nouns = f"{model_noun(run, len(models)).title()}s"
        yield Section(nouns, list(_models(run, models, len(shown))))
        for number, table in enumerate(shown[0].tables if shown else ()):
            yield Section(f"{nouns} by {table.name}", list(_overview(shown, number, most_rows)))
        for place, model in enumerate(shown):
            blocks = [
                Paragraph(f"{model_answer(run, model)}."),
                *context(run, model),
                *other_failures(run, model, _MOST_OTHER_FAILURES),
                input_line(None, model),
                *_model(run, model, place, most_rows),
            ]
            yield Section(model.name or "", blocks, not place, model.verdict, _anchor(place))
    elif shown:
        yield from _model(run, shown[0], 0, most_rows)
    yield Section("Rows", [_rows(report.models[:_MOST_ROWS])], open=False)
    yield settings_section(run)
    alpha = f"{100 * run.settings['alpha']:g}%"
    words = [Paragraph(text.format(alpha=alpha)) for text in _HOW_TO_READ]
    yield Section("How to read this", words, open=False)


def _anchor(*places: int) -> str:
    """The id of a model's section, of one of its tables, or of a slice's row in that."""
    return "-".join(["model", *(str(place + 1) for place in places)])


def _models(run: RunInfo, models: Sequence[ModelAudit], in_full: int) -> Iterator[Item]:
    for block in models_table(run, models, _MOST_ROWS):
        if isinstance(block, Table):
            links = [_anchor(place) if place < in_full else "" for place in range(len(block.rows))]
            block = block._replace(links=links)
        yield block
    if len(models) > _MOST_MODELS:
        yield note(f"The worst {_MOST_MODELS} have a section below. The JSON and CSV have all.")
    yield FigureSlot(None)


def _overview(models: Sequence[ModelAudit], number: int, most_rows: int) -> Iterator[Item]:
    """Each model's gap in each slice of one table, linked to that slice's row."""
    tables = [model.tables[number] for model in models]
    cells = [_cells(table, place, number, most_rows) for place, table in enumerate(tables)]
    names = [Link(model.name or "", _anchor(p), model.verdict) for p, model in enumerate(models)]
    title, total = tables[0].title, len({label for table in tables for label in table.labels})
    if tables[0].positions is not None and any(t.labels != tables[0].labels for t in tables):
        # Each model has bins of its own rows, which only their rank can line up.
        cells = [
            {f"bin {i + 1}": own[label] for i, label in enumerate(table.labels) if label in own}
            for table, own in zip(tables, cells, strict=True)
        ]
        total = max(map(len, tables))
    labels = list({label: None for own in cells for label in own})
    if not in_own_order(tables[0], most_rows):
        labels.sort(
            key=lambda label: -sum(own[label].status == "fail" for own in cells if label in own)
        )
    slices = [Link(label) for label in labels[:most_rows]]
    by_model = [[own.get(link.text) for link in slices] for own in cells]
    yield Grid.of(title, slices, names, by_model)
    hidden = f" Not shown: {counted(total - len(slices), 'slice')}." if total > len(slices) else ""
    yield note(f"{_CELLS}{hidden}")


def _cells(table: Slices, place: int, number: int, most_rows: int) -> dict[str, Link]:
    order = listed(table, most_rows)[:most_rows]
    shown = table.shown(order)
    return {
        table.labels[index]: Link(
            points(value - promised, share_places(promised)),
            _anchor(place, number, index),
            STATUS_WORDS[table.status[index]],
            table.findings[index].evidence
            if index in table.findings
            else status_text(table, index),
        )
        for index, value, promised in zip(order.tolist(), shown.value, shown.promised, strict=True)
    }


def _model(run: RunInfo, model: ModelAudit, place: int, most_rows: int) -> Iterator[Item]:
    yield FigureSlot(model.name, failing=True, most=_FIRST_PICTURES)
    yield Section("More failing slices", [FigureSlot(model.name, failing=True)], False, "fail")
    if not model.tables:
        yield overall_table(run, model)
    for number, table in enumerate(model.tables):
        rows, *notes = group_table(run, model, table, most_rows, with_overall=True)
        assert isinstance(rows, Table)
        order = listed(table, most_rows)[: len(rows.rows) - 1].tolist()
        findings = [model.all_slices[0].findings.get(0), *map(table.findings.get, order)]
        rows = _with_faults(rows, [finding.fault if finding else "" for finding in findings])
        anchors = ["", *(_anchor(place, number, index) for index in order)]
        blocks = [rows._replace(anchors=anchors), *notes, FigureSlot(model.name, table.name)]
        status = "fail" if table.findings else None
        yield Section(f"By {table.name}", blocks, True, status, _anchor(place, number))
    yield Section("By horizon", list(by_horizon(model, _MOST_ROWS)))
    yield from table_notes(model)
    if search := list(discoveries(model)):
        yield Section("Search", search, status="fail" if model.discovered else None)
    yield Section("Figures", [FigureSlot(model.name)])
    yield Section("Metrics", [metrics_table(model.all_slices[0])])
    for table in model.tables:
        order = listed(table, most_rows)[:most_rows].tolist()
        names = at_each_horizon(model, list(model.main_metrics))
        by_slice = [metrics_by_slice(table, own, order) for own in names]
        yield Section(f"Metrics by {table.name}", by_slice, open=False)
    curves = (block for curve in model.curves.values() for block in curve_table(curve, most_rows))
    yield Section("The figures' points", list(in_sections(curves)), open=False)


def _with_faults(table: Table, faults: Sequence[str]) -> Table:
    """The table with a column of likely faults before its last, which holds the results."""
    if not any(faults):
        return table
    *columns, last = table.columns
    rows = [[*row[:-1], fault, row[-1]] for row, fault in zip(table.rows, faults, strict=True)]
    return table._replace(columns=[*columns, Column("likely fault", False), last], rows=rows)


def _rows(models: Sequence[ModelAudit]) -> Table:
    reasons = sorted({reason for model in models for reason in model.rows.left_out})
    columns = [Column(header.replace("_", " ")) for header in ("read", "used", *reasons)]
    rows = []
    for model in models:
        left_out = (model.rows.left_out.get(reason, 0) for reason in reasons)
        counts = model.rows.read, model.rows.used, *left_out
        rows.append([model.name or "all", *(f"{count:,}" for count in counts)])
    return Table([Column("model", False), *columns], rows)
