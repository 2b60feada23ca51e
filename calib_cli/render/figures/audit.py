"""Which figures an audit gets: its models, then each model's tables, faults and curves."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter

import numpy as np
from matplotlib.figure import Figure

from calib_cli.binding.derived import is_in_time_order
from calib_cli.claims.curves import Curve
from calib_cli.inference.checks import STATUS_WORDS, Status
from calib_cli.maths.arrays import Integers
from calib_cli.render.figures.along import draw_along, draw_metric_along, draw_other_claims
from calib_cli.render.figures.by_slice import curves_by_slice
from calib_cli.render.figures.curves import curve_figure, curve_note, curve_size, describe
from calib_cli.render.figures.diagonal import draw_diagonal, needs_log_odds
from calib_cli.render.figures.faults import fault_picture
from calib_cli.render.figures.history import history_pictures
from calib_cli.render.figures.picture import Picture, sentences
from calib_cli.render.figures.rates import (
    MOST_ROWS,
    PlottedRates,
    claim_label,
    draw_funnel,
    noun_of,
    rows_figure,
)
from calib_cli.render.figures.style import NARROW, label, new_figure, shortened
from calib_cli.render.layouts.audit_tables import listed
from calib_cli.render.layouts.common import model_noun, whole_name
from calib_cli.render.layouts.findings import one_sided
from calib_cli.render.layouts.metric_tables import with_interval
from calib_cli.report.audit import MOST_MODELS_DRAWN, AuditReport, ModelAudit, RunInfo
from calib_cli.report.slices import Slices
from calib_cli.text import capitalised, counted

MOST_FIGURES = 60
MOST_FAULTS = 12
"""How many of a model's failing slices get a figure of their own."""

_SIGNS = {">=": "at least", "<=": "at most", ">": "over", "<": "under"}
_WIDTH = 7
_FEW_ROWS = 30


def draw(report: AuditReport) -> Iterator[Picture]:
    report.add_histories()
    noun = model_noun(report.run, len(report.models))
    return (with_filter(own._replace(noun=noun), report.run) for own in _of_models(report, noun))


def with_filter(picture: Picture, run: RunInfo) -> Picture:
    """A figure is shown apart from its report, so it says itself what was left out or untested."""
    clauses = shortened(" and ".join(run.settings["where"]), 120)
    kept = f"Only rows where {clauses}." * bool(clauses)
    return picture._replace(note=sentences(picture.note, kept, one_sided(run)))


def with_whole_name(model: ModelAudit, run: RunInfo) -> ModelAudit:
    """The model with all of its rows called what the tables call them."""
    return replace(
        model, overall=model.overall and replace(model.overall, labels=[whole_name(run)])
    )


def _of_models(report: AuditReport, noun: str) -> Iterator[Picture]:
    models = [with_whole_name(model, report.run) for model in report.models if model.overall]
    models.sort(key=attrgetter("concern"), reverse=True)
    if len(report.models) == 1:
        first, *rest = (own._replace(model=models[0].name) for own in _plan(models[0]))
        more = f"Only {MOST_FIGURES} of {1 + len(rest):,} figures are drawn."
        yield first._replace(note=sentences(first.note, more * (len(rest) >= MOST_FIGURES)))
        yield from rest[: MOST_FIGURES - 1]
        return
    # Every model's first figures come early, and the worse a model is, the more of them.
    ranked = [
        (rank * place, own._replace(name=f"{_file_stem(model, noun)}-{own.name}", model=model.name))
        for place, model in enumerate(models[:MOST_MODELS_DRAWN], 2)
        for rank, own in enumerate(_plan(model, alone=False), 1)
    ]
    chosen = [own for _, own in sorted(ranked, key=lambda own: own[0])[: MOST_FIGURES - 1]]
    yield _overview(models, len(report.models), len(ranked) - len(chosen), noun)
    yield from chosen


def _file_stem(model: ModelAudit, noun: str) -> str:
    """A file's name cannot hold the sign of a threshold, so that is put in words."""
    name = model.name or ""
    for sign, words in _SIGNS.items() if noun == "threshold" else ():
        name = name.replace(sign, f"{words} ")
    return name


def rate_name(model: ModelAudit) -> str:
    return noun_of(model.display.rate)


def promise_name(model: ModelAudit) -> str:
    """Forecasts without a level promise nothing, and their slices are held to the overall rate."""
    overall = model.overall
    assert overall
    tested = overall.checks is not None and overall.checks.status.any()
    own_rate = np.isclose(overall.promised[0], overall.headline.value[0])
    return "overall" if own_rate and not tested else "promised"


def group_rates(model: ModelAudit, table: Slices) -> tuple[PlottedRates, str]:
    """All rows, then the worst slices; and a sentence that counts the rest."""
    assert model.overall
    order = listed(table, MOST_ROWS) if table.is_graded else table.worst_first()
    rates = PlottedRates.joined(
        [PlottedRates.of(model.overall), PlottedRates.of(table, order[:MOST_ROWS])]
    )
    return rates, _rest(table.status[order], "group")


def _rest(statuses: Integers, noun: str) -> str:
    if len(statuses) <= MOST_ROWS:
        return ""
    counts = np.bincount(statuses[MOST_ROWS:], minlength=len(Status))
    parts = ", ".join(
        f"{counts[status]:,} {STATUS_WORDS[status] or 'not tested'}"
        for status in reversed(Status)
        if counts[status]
    )
    which = "worst" if statuses.any() else "first"
    return f"The {which} {MOST_ROWS} of {counted(len(statuses), noun)}. The rest: {parts}."


def _plan(model: ModelAudit, alone: bool = True) -> list[Picture]:
    """The most telling first."""
    tables = [_table(model, table) for table in model.tables]
    tables += [_discovered(model, model.discovered)] if model.discovered else []
    if alone and not tables:
        tables.append(_overall(model))
    crowds = [table for table in model.tables if len(table) > MOST_ROWS and not _is_ordered(table)]
    curves = list(_curves(model))
    faults = _faults(model, curves)
    return [
        *tables[:1],
        *faults[:1],
        *tables[1:],
        *curves[:1],
        *(own for t in model.tables for own in curves_by_slice(model, t, _is_ordered(t))),
        *history_pictures(model, rate_name(model), promise_name(model)),
        *faults[1:4],
        *curves[1:],
        *(_funnel(model, table) for table in crowds),
        *faults[4:],
    ]


def _is_ordered(table: Slices) -> bool:
    """Whether its slices are bins of a feature, horizons or periods of time."""
    in_time = is_in_time_order(table.title) and len(table.where[0]) == 1
    return table.positions is not None or in_time or table.are_durations


def _faults(model: ModelAudit, curves: Sequence[Picture]) -> list[Picture]:
    failures = model.failures()
    worst = failures[:MOST_FAULTS]
    if any(table is model.overall for table, _ in worst):
        # The curve of all rows needs no figure of its own if another figure has it.
        others = (table.curve(index) for table, index in worst if table is not model.overall)
        drawn = {own.title for own in (*curves, *others) if own}
        whole = model.overall and model.overall.curve(0)
        if whole and whole.title in drawn:
            worst = [own for own in failures if own[0] is not model.overall][:MOST_FAULTS]
    if model.overall and (whole_finding := model.overall.findings.get(0)):
        # After the worst, a slice with a fault of its own tells more than one that repeats it.
        worst[1:] = sorted(
            worst[1:], key=lambda own: own[0].findings[own[1]].fault == whole_finding.fault
        )
    found = list(filter(None, (fault_picture(model, *own) for own in worst)))
    if len(failures) <= MOST_FAULTS:
        return found
    some = f"One of the worst {len(found)} of {len(failures):,} failing slices."
    return [own._replace(note=sentences(own.note, some)) for own in found]


def _summary(model: ModelAudit) -> str:
    if promise_name(model) == "overall":
        return "No rate was promised, so slices are held to the overall one."
    return f"{capitalised(model.all_slices[0].labels[0])}: {model.summary}."


def _rows(model: ModelAudit, rates: PlottedRates, room: float, ruled: bool = False) -> Figure:
    """`ruled` sets the first row, that of all rows, apart."""
    figure = rows_figure(rates, rate_name(model), promise_name(model), room)
    if ruled:
        below_first = -0.5
        for middle in figure.axes[0].get_yticks()[: 1 + rates.fails_below[0]]:
            below_first = 2 * middle - below_first
        figure.axes[0].axhline(below_first, color="white", lw=3, zorder=2.5)
        figure.axes[0].get_yticklabels()[0].set_fontweight("bold")
    return figure


def _overall(model: ModelAudit) -> Picture:
    assert model.overall
    rates, rate = PlottedRates.of(model.overall), rate_name(model)
    words = f"{rate} over all rows", _summary(model), rates.description("rate")
    return Picture(f"{rate.lower()} overall", *words, partial(_rows, model, rates))


def _table(model: ModelAudit, table: Slices) -> Picture:
    rate, by = rate_name(model), f"{'by' if table.positions is None else 'along'} {table.title}"
    if _is_ordered(table):
        faults = dict.fromkeys(finding.fault for finding in table.findings.values())
        failing = f"Where it fails: {shortened('; '.join(faults), 150)}." if faults else ""
        notes = failing, "Lines are 95% intervals."
        rates, drawing = PlottedRates.of(table), partial(_along, model, table)
    else:
        rates, rest = group_rates(model, table)
        notes, drawing = (rest, ""), partial(_rows, model, rates, ruled=True)
    words = (
        f"{rate} {by}",
        sentences(_summary(model), *notes, table.untested),
        rates.description("rate"),
    )
    return Picture(f"{rate.lower()} {by}", *words, drawing, table=table.name)


def _along(model: ModelAudit, table: Slices, room: float) -> Figure:
    metric = model.display.sharpness
    sharpness, others = table.metrics.get(metric), any(table.shown(list(table.findings)).claims)
    ratios = [2, *[1] * (others + bool(sharpness))]
    figure = new_figure(min(_WIDTH, room), 2 + 1.3 * len(ratios))
    top, *below = figure.subplots(len(ratios), height_ratios=ratios, squeeze=False)[:, 0]
    draw_along(top, table, rate_name(model), promise_name(model), labelled=not below)
    if others:
        draw_other_claims(below[0], table, labelled=not sharpness)
    if sharpness:
        words = metric.partition("@")[0].replace("_", " ")
        name = words.upper() if words.upper() in model.display.columns else words.capitalize()
        draw_metric_along(below[-1], table, sharpness, name)
    figure.align_ylabels()
    return figure


def _funnel(model: ModelAudit, table: Slices) -> Picture:
    def drawing(room: float) -> Figure:
        figure = new_figure(min(_WIDTH, room), 3.7)
        draw_funnel(figure.subplots(), table, rate_name(model), promise_name(model))
        return figure

    rate, other = rate_name(model), "A failing group shows the gap of the claim that failed."
    return Picture(
        f"{rate.lower()} by {table.title} all",
        f"{rate} by {table.title}: all {len(table):,} groups",
        sentences(
            "Small groups stray further by chance.", other * bool(table.findings), table.untested
        ),
        f"Each group's gap against its size, from {table.n.min():,} to {table.n.max():,} rows."
        f" Groups that fail: {len(table.findings):,}.",
        drawing,
        table=table.title,
    )


def _discovered(model: ModelAudit, table: Slices) -> Picture:
    rates, rest = group_rates(model, table)

    def drawing(room: float) -> Figure:
        # A condition is of no use cut short, so each of its parts gets a line.
        letters = 44 if room > NARROW else 22
        parts = [[label(part, letters) for part in text.split(" and ", 2)] for text in rates.labels]
        labels = [
            claim_label(claim, n, letters) if claim else "\nand ".join(lines)
            for lines, claim, n in zip(parts, rates.claims, rates.n, strict=True)
        ]
        return rows_figure(rates, rate_name(model), promise_name(model), room, labels)

    note = "The search chose them for their gaps, so the gaps are apt to be overstated."
    words = "Failing slices that the search found", sentences(note, rest), rates.description("rate")
    return Picture("discovered", *words, drawing, table=table.title)


def _curves(model: ModelAudit) -> Iterator[Picture]:
    for key, curve, smooth in with_smooth_curves(model):
        name, banded = key.replace("_", "-"), model.spread_out(curve)
        if banded is not curve:
            note = "Most rows lie near one end, so the points are the bands that were tested."
            yield from _on_both_scales(name, banded, smooth, note)
            name, smooth = f"{name} in bins", None
            curve = curve._replace(title=f"{curve.title} in equal bins")
        if banded.title == curve.title or np.sum(np.asarray(curve.n) >= _FEW_ROWS) > 2:
            note = _auc_note(model, key) if curve.style == "roc" else ""
            yield from _on_both_scales(name, curve, smooth, note)
        if len(curve.labels) > MOST_ROWS and curve.style == "diagonal":
            title = f"{curve.title}: all {len(curve.labels):,}"
            yield Picture(f"{name} all", title, "", describe(curve), partial(_scatter, curve))


def _auc_note(model: ModelAudit, key: str) -> str:
    """Among several horizons, a curve's key and its metric end alike."""
    metrics, ending = model.all_slices[0].metrics, key.removeprefix("roc")
    name = next(own for own in metrics if re.fullmatch(f"auc{re.escape(ending) or '(@.*)?'}", own))
    return f"The AUC, with its 95% interval, is {with_interval(metrics[name], 0)}."


def with_smooth_curves(model: ModelAudit) -> Iterator[tuple[str, Curve, Curve | None]]:
    """Each curve by its key, with the smooth curve that is drawn over its points, if it has one."""
    curves, smooth = dict(model.curves), {}
    for key in model.curves:
        stem, at, horizon = key.partition("@")
        if stem in ("reliability", "calibration"):
            smooth[key] = curves.pop(f"smooth{at}{horizon}", None)
    return ((key, curve, smooth.get(key)) for key, curve in curves.items())


def _on_both_scales(name: str, curve: Curve, smooth: Curve | None, note: str) -> Iterator[Picture]:
    """Log odds spread rare risks out, but papers print them on linear axes."""
    yield _curve(name, curve, smooth, note)
    if (smooth or curve.linear) and needs_log_odds(curve._replace(linear=False)):
        scale = "log odds" if curve.linear else "linear"
        other = curve._replace(linear=not curve.linear, title=f"{curve.title} ({scale})")
        yield _curve(f"{name} {scale}", other, smooth, note)


def _curve(name: str, curve: Curve, smooth: Curve | None, note: str = "") -> Picture:
    words = curve.title, sentences(note, curve_note(curve)), describe(curve)
    return Picture(name, *words, partial(curve_figure, curve, smooth=smooth))


def _scatter(curve: Curve, room: float) -> Figure:
    figure = new_figure(*curve_size(curve._replace(labels=())))
    draw_diagonal(figure.subplots(), curve)
    return figure


def _overview(models: Sequence[ModelAudit], total: int, left_out: int, noun: str) -> Picture:
    """`models` are those with a usable row, the worst first."""
    rates = PlottedRates.joined(list(map(_model_row, models[:MOST_ROWS])))
    notes = [_rest(np.array([model.status for model in models]), noun)]
    if any(map(_fails_only_in_slices, models[:MOST_ROWS])):
        notes.append(f"A {noun} that fails only in slices has the worst of them beneath it.")
    if len(models) > MOST_MODELS_DRAWN:
        notes.append(f"Only the worst {MOST_MODELS_DRAWN} have figures of their own.")
    if len(models) > MOST_MODELS_DRAWN or left_out:
        notes.append(f"For all of a {noun}'s figures, audit it apart.")
    if total > len(models):
        notes.append(f"Not shown: {counted(total - len(models), noun)} with no usable row.")
    words = f"{rate_name(models[0])} by {noun}", sentences(*notes), rates.description(noun)
    return Picture("models", *words, partial(_rows, models[0], rates))


def _fails_only_in_slices(model: ModelAudit) -> bool:
    return bool(model.failures()) and not model.all_slices[0].findings


def _model_row(model: ModelAudit) -> PlottedRates:
    """The overall rate with the model's verdict and, if only slices fail, the worst of those."""
    assert model.overall
    rows = PlottedRates.of(model.overall)
    if _fails_only_in_slices(model):
        table, index = model.failures()[0]
        worst = PlottedRates.quoted(table, np.array([index]))
        claim = ": ".join(filter(None, [f"in {table.condition(index)}", worst.claims[0]]))
        rows = rows.with_claims(worst._replace(claims=[claim]))
    count = len(rows.labels)
    return rows._replace(labels=[model.name or ""] * count, status=np.full(count, model.status))
