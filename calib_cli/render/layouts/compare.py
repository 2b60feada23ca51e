"""A leaderboard: which model is best, which are worse than the baseline, and where."""

from collections.abc import Iterator, Sequence

import numpy as np

from calib_cli.binding.derived import is_in_time_order
from calib_cli.inference.checks import Status
from calib_cli.render.document import (
    Block,
    Column,
    FigureSlot,
    Grid,
    Heading,
    Headline,
    Item,
    Link,
    Paragraph,
    Section,
    Table,
    note,
)
from calib_cli.render.layouts.common import settings_section
from calib_cli.render.layouts.compare_findings import (
    dominant_text,
    failure_reasons,
    first_screen,
    forecasts_text,
    gate,
    winner,
)
from calib_cli.render.layouts.findings import model_answer
from calib_cli.render.results import SliceResult
from calib_cli.report.audit import ModelAudit, RunInfo
from calib_cli.report.compare import BETTER, WORSE, CompareReport, Standings
from calib_cli.text import UNDEFINED, counted, level_text, number, percent

_FEW = "*"
_MOST_REMARKS = 10
_MOST_ON_PAGE = 1000
_MOST_CELLS = 20_000
_ROOM_FOR_SLICES = 56
_PART_HEADERS = {"overprediction": "over", "underprediction": "under"}

Cell = tuple[int, int]
"""A model and a slice."""


def layout(report: CompareReport, most_rows: int) -> Iterator[Block]:
    yield from first_screen(report)
    order = report.overall.order(0)
    fits = len(order) <= most_rows
    # The baseline is always listed, as every figure is relative to it.
    listed = [m for place, m in enumerate(order) if fits or place < most_rows * 2 // 5 or not m]
    yield _leaderboard(report, listed)
    yield note(_legend(report, listed))
    brief, rivals = listed, [model for model in order if model]
    if not fits:
        # The best are on the leaderboard, so here those that fall furthest behind come first.
        brief = listed[: most_rows // 5]
        behind = [model for model in reversed(rivals) if report.overall.fails[model, 0]]
        rivals = list(dict.fromkeys([*behind, *rivals]))[: max(most_rows // 3, 1)]
    yield from _parts(report, brief)
    yield Heading(f"Against {report.baseline}, on the forecasts that each shares with it")
    yield from _changes(report, report.overall, [(model, 0) for model in rivals])
    hidden = len(order) - 1 - len(rivals)
    for table in report.tables[1:]:
        cells = _chosen(table, most_rows)
        hidden += (len(order) - 1) * len(table) - len(cells)
        if len(order) > 2:
            yield from _by_slice(report, table, brief, most_rows)
        yield from _changes(report, table, cells)
    if hidden:
        yield note(
            f"… and {counted(hidden, 'more comparison')}. --format csv or json lists all, and"
            " --leaderboard FILE.csv writes the first table alone."
        )


def page(report: CompareReport) -> Iterator[Item]:
    """A leaderboard for others to read, so it has no advice and no command."""
    order = report.overall.order(0)
    rivals = [model for model in order if model]
    yield Headline(winner(report))
    against: list[Item] = list(_changes(report, report.overall, [(model, 0) for model in rivals]))
    # A lone rival is a candidate for release, and whether it passes is the news.
    if len(rivals) == 1:
        yield gate(report)
    else:
        against.insert(0, Paragraph(gate(report).text))
    ranking = [*public_leaderboard(report), FigureSlot(None, most=1), *_parts(report, order)]
    yield Section("Leaderboard", ranking, anchor="leaderboard")
    yield Section(f"Against {report.baseline}", against)
    for table in report.tables[1:]:
        items = list(_overview(report, table, order)) if len(order) > 2 else []
        items += _changes(report, table, _chosen(table, _MOST_ON_PAGE))
        items.append(FigureSlot(None, table.names.title))
        yield Section(f"By {table.names.title.removeprefix('@')}", items)
    yield Section("Figures", [FigureSlot(None)])
    yield Section("Calibration of each model", [FigureSlot(None, every=True)], open=False)
    yield settings_section(report.run)


def public_leaderboard(report: CompareReport) -> list[Block]:
    """Every model, with a legend for readers who have seen nothing else."""
    order, kept = report.overall.order(0), report.run.settings["where"]
    legend = (
        _legend(report, order),
        "The wis is the weighted interval score." * (report.score == "wis"),
        "Calibration is the verdict of each model's own audit, which is inconclusive if the"
        " forecasts are too few to prove a fault or to rule one out.",
        f"There are {forecasts_text(report)}.",
        f"Only rows with {' and '.join(kept)} count." if kept else "",
        dominant_text(report),
    )
    table = _leaderboard(report, order, report.scale_text)
    ranks = (str(report.overall.rank[model, 0] or UNDEFINED) for model in order)
    rows = [[name, rank, *rest] for rank, (name, *rest) in zip(ranks, table.rows, strict=True)]
    table = table._replace(
        columns=[table.columns[0], Column("rank"), *table.columns[1:]], rows=rows
    )
    return [table, note(" ".join(filter(None, legend)))]


def results(report: CompareReport) -> Iterator[SliceResult]:
    """A slice fails as the command does: by falling behind the baseline."""
    for table in report.tables:
        for model, index in np.argwhere(table.n).tolist():
            message = failure_reasons(report, table, model, index)
            status = "fail" if message else "pass"
            if model and not message and np.isnan(table.tested.p_adjusted[model, index]):
                status, message = "inconclusive", "Too few shared forecasts to test."
            rate, promised = table.rate(model, index)
            numbers = {
                "rows": table.n[model, index],
                "observed_ratio": rate,
                "promised_ratio": promised,
                "relative_skill": table.relative_skill.value[model, index],
            }
            names = report.names[model], table.names.title, table.names.labels[index]
            score = {report.score: table.score[model, index]}
            yield SliceResult(*names, status, message, numbers, score)


def _label(report: CompareReport, model: int) -> str:
    return report.names[model] + ("" if report.overall.eligible[model, 0] else f" {_FEW}")


def _skill(value: float) -> str:
    return f"{value:.3f}" if value < 10 else number(value)


def _leaderboard(report: CompareReport, models: Sequence[int], scale: str = "") -> Table:
    table = report.overall
    skills = [table.relative_skill.at(model, 0) for model in models]
    verdicts = [report.models[model].verdict for model in models]
    spans = (UNDEFINED if np.isnan(a) else f"{_skill(a)} – {_skill(b)}" for _, a, b in skills)
    # The rates in the row are over all rows, and need not be what failed.
    remarks = [_other_failure(report.run, report.models[model]) for model in models]
    results = [
        "FAIL in part" if remark else verdict.replace("fail", "FAIL")
        for verdict, remark in zip(verdicts, remarks, strict=True)
    ]
    return Table.of(
        (Column("model", False), (_label(report, model) for model in models)),
        (Column("relative"), (_skill(value) for value, _, _ in skills)),
        (Column("95% CI", spare=4), spans),
        (Column("n", spare=5), (f"{table.n[model, 0]:,}" for model in models)),
        (
            Column("share", spare=3 if report.not_shared else 7),
            (_share(table.share[model, 0]) for model in models),
        ),
        (
            Column(report.score + scale, spare=1),
            (number(table.score[model, 0], 4) for model in models),
        ),
        *_rates(report, models),
        (Column("calibration", False), results),
        statuses=verdicts,
    )._replace(remarks=remarks if sum(map(bool, remarks)) <= _MOST_REMARKS else ())


def _rates(report: CompareReport, models: Sequence[int]) -> Iterator[tuple[Column, list[str]]]:
    """The two coverages that hubs publish, or else the headline rate and its promise."""
    coverages = [report.overall.hub_coverage(model, 0) for model in models]
    for name in max(coverages, key=len):
        header = f"cover {level_text(float(name.partition('@')[2]))}"
        yield Column(header, spare=2), [percent(own.get(name, np.nan)) for own in coverages]
    if not any(coverages):
        rates, promises = zip(*(report.overall.rate(model, 0) for model in models), strict=True)
        yield Column(report.models[0].display.rate, spare=2), list(map(percent, rates))
        yield Column("promised", spare=6), list(map(percent, promises))


def _other_failure(run: RunInfo, model: ModelAudit) -> str:
    """What a model fails on, unless that is its headline claim over all rows."""
    if model.status != Status.FAIL:
        return ""
    overall = model.all_slices[0]
    return "" if overall.findings and not overall.shown([0]).claims[0] else model_answer(run, model)


def _share(share: float) -> str:
    """Rounded down, so that 100% is all and 50% is at least half."""
    return f"{int(100 * share + 1e-9)}%"


def _legend(report: CompareReport, models: Sequence[int]) -> str:
    text = (
        f"The relative score is {report.score}{report.scale_text} over that of the baseline,"
        f" {report.baseline}, each pair of models being compared on the forecasts that it shares."
        " Lower is better."
    )
    if report.overall.hub_coverage(0, 0):
        text += " Cover is how often the 50% and 95% intervals held the outcome."
    if more := len(report.models) - len(models):
        text += f" Not listed: {counted(more, 'more model')}."
    if not report.overall.eligible[models, 0].all():
        text += f" {_FEW} Makes under half of the forecasts, or shares none: never named best."
    return text


def _parts(report: CompareReport, models: Sequence[int]) -> Iterator[Block]:
    parts = [report.overall.parts(report.score, model, 0) for model in models]
    if names := list({name: None for own in parts for name in own}):
        title = "unscaled parts of" if report.run.settings["scale_by"] else "parts of"
        yield Table.of(
            (Column(f"{title} {report.score}", False), (report.names[model] for model in models)),
            *(
                (
                    Column(_PART_HEADERS.get(name, name)),
                    [number(p.get(name, np.nan)) for p in parts],
                )
                for name in names
            ),
            statuses=(),
        )


def _by_slice(
    report: CompareReport, table: Standings, models: Sequence[int], most_rows: int
) -> Iterator[Block]:
    """Every model's skill in a few slices, or else each slice's best model."""
    title, skill = table.names.title, table.relative_skill.value
    if sum(max(len(text), 5) + 2 for text in table.names.labels[:9]) <= _ROOM_FOR_SLICES:
        yield Table.of(
            (Column(f"relative, by {title}", False), (_label(report, model) for model in models)),
            *(
                (Column(label, spare=index), [_skill(skill[model, index]) for model in models])
                for index, label in enumerate(table.names.labels)
            ),
            statuses=(),
        )
        return
    cells = [(table.best(index), index) for index in range(min(len(table), most_rows))]
    yield Table.of(
        (Column(title, False), table.names.labels[:most_rows]),
        (Column("n", spare=1), (f"{table.forecasts[index]:,}" for _, index in cells)),
        (Column("relative"), (UNDEFINED if m is None else _skill(skill[m, i]) for m, i in cells)),
        (Column("best", False), (UNDEFINED if m is None else report.names[m] for m, _ in cells)),
        statuses=(),
    )


def _overview(report: CompareReport, table: Standings, models: Sequence[int]) -> Iterator[Item]:
    """Every model's skill in each slice. Groups in which most models fail come first."""
    most, skill = min(_MOST_ON_PAGE, _MOST_CELLS // len(models)), table.relative_skill.value
    ordered = table.names.positions is not None or is_in_time_order(table.names.title)
    in_order = ordered and len(table) <= most
    failures = np.zeros(len(table)) if in_order else table.fails.sum(axis=0)
    shown = np.argsort(-failures, kind="stable")[:most].tolist()

    def cell(model: int, index: int) -> Link:
        reasons = failure_reasons(report, table, model, index)
        status = "fail" if table.tested.beyond_margin[model, index] else None
        return Link(_skill(skill[model, index]), "", status, reasons)

    slices = [Link(table.names.labels[index]) for index in shown]
    names = [Link(_label(report, model)) for model in models]
    title = table.names.title.removeprefix("@")
    yield Grid.of(title, slices, names, [[cell(m, i) for i in shown] for m in models])
    hidden = f" Not shown: {counted(len(table) - most, 'slice')}." if len(table) > most else ""
    worse = f" ✗ is proved worse than {report.baseline}." * bool(table.tested.beyond_margin.any())
    yield note(f"Each cell is the relative score there.{worse}{hidden}")


def _chosen(table: Standings, most_rows: int) -> list[Cell]:
    """A lone rival's slices, or the failing ones of several. Worst first, but bins in order."""
    if len(table.n) == 2 and len(table) <= most_rows and table.names.positions is not None:
        return [(1, index) for index in range(len(table))]
    alone = len(table.n) == 2
    wanted = table.fails if not alone else np.arange(2)[:, None] * np.ones(len(table)) > 0
    keys = (-np.nan_to_num(table.ratio.value), -table.tested.result, ~table.fails)
    order = np.lexsort([key[wanted] for key in keys])[: most_rows if alone else most_rows // 3]
    return [(model, index) for model, index in np.argwhere(wanted)[order].tolist()]


def _changes(report: CompareReport, table: Standings, cells: Sequence[Cell]) -> Iterator[Block]:
    if not cells:
        return
    title, several = table.names.title.removeprefix("@"), len(report.models) > 2
    if not title:
        header, labels = "model", [report.names[model] for model, _ in cells]
    elif several:
        header = f"failing, by {title}"
        labels = [f"{report.names[model]}, {table.names.labels[index]}" for model, index in cells]
    else:
        header = f"{report.names[1]} by {title}"
        labels = [table.names.labels[index] for _, index in cells]
    ranged = table.difference if report.signed else table.ratio
    changes = [_in_one_unit(report, ranged.at(*cell)) for cell in cells]
    spans = (UNDEFINED if low == UNDEFINED else f"{low} to {high}" for _, low, high in changes)
    p_values = (float(table.tested.p_adjusted[cell]) for cell in cells)
    yield Table.of(
        (Column(header, False), labels),
        (Column("n", spare=2), (f"{table.shared[cell]:,}" for cell in cells)),
        (Column("change"), (value for value, _, _ in changes)),
        (Column("95% CI", spare=1), spans),
        (
            Column("adjusted p", spare=3),
            ("<0.001" if p < 0.001 else number(p, 2) for p in p_values),
        ),
        (Column("", False), (_result(table, cell) for cell in cells)),
        statuses=[
            "fail" if table.fails[cell] else {BETTER: "pass"}.get(table.tested.result[cell])
            for cell in cells
        ],
    )
    if any(table.unconfirmed[cell] for cell in cells):
        many = ", which allows for the number of comparisons," * (several or len(report.tables) > 1)
        yield note(
            f"A model only looks better or worse if a 95% interval says so,"
            f" but the test{many} does not."
        )


def _in_one_unit(report: CompareReport, values: Sequence[float]) -> list[str]:
    """An estimate and its limits."""
    as_factor = any(10 <= value < np.inf for value in values)
    return [_change(report, value, as_factor) for value in values]


def _change(report: CompareReport, value: float, as_factor: bool) -> str:
    change = value if report.signed else value - 1
    if report.signed or not np.isfinite(change):
        return ("+" if change > 0 else "") + number(change)
    return f"{number(value)}×" if as_factor else f"{change:+.{2 if abs(change) < 0.01 else 1}%}"


def _result(table: Standings, cell: Cell) -> str:
    tested = table.tested
    word = "too few" if np.isnan(tested.p_adjusted[cell]) else "not clear"
    if table.unconfirmed[cell]:
        word = "looks worse" if table.ratio.value[cell] > 1 else "looks better"
    word = {BETTER: "better", WORSE: "worse, within margin"}.get(tested.result[cell], word)
    word = "WORSE" if tested.beyond_margin[cell] else word
    return word + (", MISCALIBRATED" if table.miscalibrated[cell] else "")
