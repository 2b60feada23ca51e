"""Figures for `calib compare`: the ranking, the pairs, scores over time and by slice."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from calib_cli.binding.derived import is_in_time_order
from calib_cli.maths.arrays import Array, Floats
from calib_cli.render.figures import audit
from calib_cli.render.figures.picture import Picture
from calib_cli.render.figures.rates import MOST_ROWS, rows_height
from calib_cli.render.figures.style import (
    BAND,
    COLOURS,
    NARROW,
    REFERENCE,
    as_times,
    label,
    new_figure,
    shortened,
    tidy,
    wrapped,
)
from calib_cli.report.audit import AuditReport
from calib_cli.report.compare import (
    BETTER,
    RESULTS,
    UNCLEAR,
    WORSE,
    CompareReport,
    ScoresInTime,
    Standings,
)
from calib_cli.text import counted, number

_MOST_TABLES = 12
_MOST_OF_THE_AUDIT = 30
_MOST_IN_A_MATRIX = 20
_MOST_SLICES_ALONG = 60
_LOOKS = {
    BETTER: (COLOURS["pass"], "o"),
    UNCLEAR: (COLOURS[None], "s"),
    WORSE: (COLOURS["fail"], "D"),
}
_LINES = list(
    zip(
        ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#8A9099"),
        "osD^vPX",
        strict=True,
    )
)
"""The colours and markers of the best models, in order. The baseline has a look of its own."""


def draw(report: CompareReport) -> Iterator[Picture]:
    overall = report.overall
    yield _ranking(report)
    rivals = [(model, 0) for model in overall.order(0) if model]
    yield _differences("differences", report, overall, rivals, f"Against {report.baseline}")
    if len(report.models) > 2:
        yield _pairs(report)
    if report.in_time:
        yield _over_time(report, report.in_time)
    for table in report.tables[1 : 1 + _MOST_TABLES]:
        if len(table) <= _MOST_SLICES_ALONG:
            yield _by_slice(report, table)
    # Among several rivals, only those that score worse somewhere get figures of their own.
    sliced = [
        (table, model)
        for model, _ in rivals
        for table in report.tables[1:]
        if len(rivals) == 1 or table.tested.beyond_margin[model].any()
    ]
    sliced.sort(key=lambda own: not own[0].tested.beyond_margin[own[1]].any())
    for table, model in sliced[:_MOST_TABLES]:
        name, by = report.names[model], table.names.title
        cells = [(model, index) for index in range(len(table))]
        title = f"{name} against {report.baseline}, by {by}"
        yield _differences(f"differences {name} by {by}", report, table, cells, title)
    yield from islice(audit.draw(AuditReport(report.run, report.models)), _MOST_OF_THE_AUDIT)


def _score(report: CompareReport) -> str:
    """The score's name as a paper would print it."""
    name = report.score.replace("_", " ").replace("brier", "Brier").replace("poisson", "Poisson")
    name = re.sub(r"\b(wis|crps|rps|mse|mae|ae)\b", lambda found: found[0].upper(), name)
    return name + report.scale_text


def _best(report: CompareReport, most: int) -> list[int]:
    """So many models, best first, of which the baseline is always one."""
    order = report.overall.order(0)
    return order[:most] if 0 in order[:most] else [*order[: most - 1], 0]


def _of_all(shown: Sequence[int], report: CompareReport) -> str:
    total = len(report.models)
    return f" Of {total} models, the best and the baseline are shown." if len(shown) < total else ""


def _as_ratios(ax: Axes, axis: Axis, values: Floats) -> None:
    """A log scale, on which half and double lie equally far from 1."""
    usable = values[np.isfinite(values) & (values > 0)]
    low, high = usable.min(initial=1), usable.max(initial=1)
    room = max(high / low, 1.02) ** 0.06
    name = "x" if axis is ax.xaxis else "y"
    ax.set(**{f"{name}scale": "log", f"{name}lim": (low / room, high * room)})
    wide = LogLocator(subs=(1, 2, 5) if high / low < 300 else (1,))
    axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]) if high / low < 12 else wide)
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter("{x:g}")


def _dots(labels: Sequence[str], x_label: str, room: float) -> tuple[Figure, Axes]:
    figure = new_figure(min(6.8, room), rows_height(len(labels)) + 0.2 * (room <= NARROW))
    ax, letters = figure.subplots(), 32 if room > NARROW else 18
    tidy(ax)
    ax.set_yticks(range(len(labels)), [label(text, letters) for text in labels])
    ax.set(ylim=(len(labels) - 0.5, -0.5), xlabel="\n".join(wrapped(x_label, 2 * letters - 4)))
    ax.grid(False, axis="y")
    return figure, ax


def _listed(names: Sequence[str], values: Array) -> str:
    """The first few names, each with its value."""
    pairs = islice(zip(names, values.tolist(), strict=True), 5)
    listed = ", ".join(f"{shortened(name, 60)} ({number(value)})" for name, value in pairs)
    return listed + (f" and {len(names) - 5:,} more." if len(names) > 5 else ".")


def _ranking(report: CompareReport) -> Picture:
    table, models = report.overall, _best(report, MOST_ROWS)
    names = [report.names[model] for model in models]
    value, low, high = (part[models, 0] for part in table.relative_skill)
    close, eligible = report.confidence_set[models], table.eligible[models, 0]
    looks = (
        ("may be the best", close, COLOURS["pass"], "o", None),
        ("ruled out as best", eligible & ~close, COLOURS[None], "s", None),
        ("under half of the forecasts", ~eligible, COLOURS[None], "o", "white"),
    )

    def drawing(room: float) -> Figure:
        figure, ax = _dots(names, f"Relative score in {_score(report)}, with 95% interval", room)
        for name, chosen, colour, marker, face in looks:
            if len(rows := np.flatnonzero(chosen)):
                ax.hlines(rows, low[rows], high[rows], color=colour, lw=1.5)
                ax.plot(value[rows], rows, marker, color=colour, mfc=face, label=name)
        ax.axvline(1, color=REFERENCE, lw=1.1, ls="--", zorder=1)
        _as_ratios(ax, ax.xaxis, np.array([value, low, high]))
        return figure

    note = f"Lower is better, and {report.baseline} is 1.{_of_all(models, report)}"
    words = f"Relative score, best first: {_listed(names, value)}"
    return Picture("ranking", "Ranking", note, words, drawing)


def _pairs(report: CompareReport) -> Picture:
    models = _best(report, _MOST_IN_A_MATRIX)
    ratio, result = (
        own[np.ix_(models, models)] for own in (report.pairs.ratio, report.pairs.result)
    )
    ratio[np.diag_indices(len(models))] = np.nan
    with np.errstate(divide="ignore"):
        logs = np.log(ratio).clip(-np.log(3), np.log(3))
    reach = max(np.nan_to_num(abs(logs)).max(), 0.05) * 1.5

    def drawing(room: float) -> Figure:
        side, places = 0.46 * len(models), np.arange(len(models))
        roomy = room >= 0.34 * len(models) + 1.4
        figure = new_figure(min(max(side + 2.4, 6), room), min(side + 1.5, room))
        ax = figure.subplots()
        hues = LinearSegmentedColormap.from_list("", [COLOURS["pass"], "white", COLOURS["fail"]])
        scale: dict[str, Any] = {
            "cmap": hues.with_extremes(bad=BAND),
            "vmin": -reach,
            "vmax": reach,
        }
        ax.pcolormesh(places, places, logs, ec="white", lw=0.5, **scale)
        for row, column in np.argwhere(~np.isnan(ratio) & roomy).tolist():
            value, weight = ratio[row, column], "bold" if result[row, column] else "normal"
            text = f"{value:.2f}" if value < 10 else f"{value:.2g}"
            size = 8.5 if room > NARROW else 7.5
            ax.text(column, row, text, ha="center", va="center", fontsize=size, fontweight=weight)
        labels = [label(report.names[model], 26 if room > NARROW else 16) for model in models]
        slanted: dict[str, Any] = {"ha": "right", "va": "center", "rotation_mode": "anchor"}
        ax.set_xticks(places, labels, rotation=40 if roomy else 90, **slanted)
        ax.set_yticks(places, labels)
        ax.invert_yaxis()
        ax.tick_params(length=0, pad=7, labelsize=9 if roomy else 8)
        ax.spines[:].set_visible(False)
        return figure

    note = (
        f"The row's mean {_score(report)} over the column's, on the forecasts that they share."
        f" Below 1 (blue), the row is better. Bold pairs differ clearly, allowing for all pairs."
        f" It takes less to rule a model out as the best.{_of_all(models, report)}"
    )
    best, *others = (report.names[model] for model in models)
    words = f"The score of {shortened(best, 60)} over that of {_listed(others, ratio[0, 1:])}"
    return Picture("pairs", "Each pair of models", note, words, drawing)


def _lined(report: CompareReport) -> list[int]:
    return _best(report, len(_LINES) + 1)


def _wins(report: CompareReport, scores: Floats, noun: str) -> str:
    """How often each model that is drawn has the lowest score."""
    models = _lined(report)
    own = scores[models][:, ~np.isnan(scores[models]).all(axis=0)]
    counts = np.bincount(np.nanargmin(own, axis=0), minlength=len(models)).tolist()
    wins = (
        f"{shortened(report.names[model], 60)} in {count:,}"
        for model, count in zip(models, counts, strict=True)
        if count
    )
    return f"Of {counted(own.shape[1], noun)}, the lowest score is that of {', '.join(wins)}."


def _lines(
    report: CompareReport,
    axes: Sequence[Axes],
    x: Array,
    ys: Sequence[Floats],
    joined: bool = True,
) -> None:
    """A line for each of the best models on each of the axes."""
    looks = iter(_LINES)
    for model in _lined(report):
        colour, marker = next(looks) if model else (REFERENCE, "")
        style: dict[str, Any] = {
            "color": colour,
            "lw": 1.4,
            "ls": "-" if model else "--",
            "ms": 3.5,
        }
        if not joined:
            marker, style = marker or "_", style | {"ls": "", "ms": 5 if model else 12}
        for ax, y in zip(axes, ys, strict=True):
            name = label(report.names[model], 24) if ax is axes[0] else None
            ax.plot(x, y[model], marker=marker if len(x) <= 60 else "", label=name, **style)
    for ax in axes:
        tidy(ax)


def _over_time(report: CompareReport, scores: ScoresInTime) -> Picture:
    def drawing(room: float) -> Figure:
        figure = new_figure(min(7.6, room), 3.7)
        ax = figure.subplots()
        _lines(report, [ax], as_times(ax.xaxis, scores.times, scores.dates), [scores.score])
        drawn = scores.score[_lined(report)]
        drawn = drawn[np.isfinite(drawn)]
        if len(drawn) and 0 < 10 * drawn.min() < drawn.max():
            ax.set_yscale("log")
            ax.yaxis.set_major_formatter("{x:g}")
            ax.yaxis.set_minor_locator(NullLocator())
        ax.set(xlabel=label(scores.name), ylabel=f"Mean {_score(report)}")
        return figure

    more = _of_all(_lined(report), report)
    note = f"Each model's mean over its own forecasts. Lower is better.{more}"
    words = _wins(report, scores.score, "period")
    return Picture("scores over time", "Scores over time", note, words, drawing)


def _by_slice(report: CompareReport, table: Standings) -> Picture:
    def drawing(room: float) -> Figure:
        figure, places = new_figure(min(7.6, room), 5.2), np.arange(len(table), dtype=np.float64)
        upper, lower = figure.subplots(2, sharex=True)
        skill, width = table.relative_skill.value, figure.get_figwidth()
        labels, step = table.names.labels, 1 + len(table) // int(4.1 * width)
        ordered = table.names.positions is not None or is_in_time_order(table.names.title)
        _lines(report, [upper, lower], places, [table.score, skill], joined=ordered)
        upper.set_ylabel(f"Mean {_score(report)}")
        lower.set(xlabel=label(table.names.title), ylabel="Relative score")
        _as_ratios(lower, lower.yaxis, skill[_lined(report)])
        shown = [label(text, 18) for text in labels[::step]]
        crowded = len(shown) * (1 + max(map(len, shown))) > 11 * width
        lower.set_xticks(places[::step], shown, rotation=90 if crowded else 0)
        figure.align_ylabels()
        return figure

    by, more = table.names.title, _of_all(_lined(report), report)
    note = f"Lower is better. Means are over each model's own forecasts.{more}"
    words = _wins(report, table.score, "slice")
    return Picture(f"scores by {by}", f"Scores by {by}", note, words, drawing, table=by)


def _differences(
    name: str, report: CompareReport, table: Standings, cells: Sequence[tuple[int, int]], title: str
) -> Picture:
    if table.names.positions is None:
        cells = sorted(cells, key=lambda at: (-table.tested.result[at], -table.ratio.value[at]))
    shown, by = cells[:MOST_ROWS], table.names.title
    labels = [table.names.labels[i] if by else report.names[m] for m, i in shown]
    value, low, high = np.array([table.ratio.at(*cell) for cell in shown]).T
    results = np.array([table.tested.result[cell] for cell in shown])

    def drawing(room: float) -> Figure:
        figure, ax = _dots(
            labels, f"Mean {_score(report)} over the baseline's, with 95% interval", room
        )
        for result, (colour, marker) in _LOOKS.items():
            if len(rows := np.flatnonzero(results == result)):
                ax.hlines(rows, low[rows], high[rows], color=colour, lw=1.5)
                ax.plot(value[rows], rows, marker, color=colour, mec="white", label=RESULTS[result])
        ax.axvline(1, color=REFERENCE, lw=1.1, ls="--", zorder=1)
        if report.margin and not report.signed:
            ax.axvspan(1, 1 + report.margin, color=BAND, zorder=0, label="margin")
        _as_ratios(ax, ax.xaxis, np.array([value, low, high]))
        return figure

    which = "worst" if table.names.positions is None else "first"
    more = f" The {which} {len(shown)} of {len(cells):,}." if len(shown) < len(cells) else ""
    note = f"Lower is better. Results allow for the number of comparisons.{more}"
    counts = ", ".join(f"{np.sum(results == result):,} {RESULTS[result]}" for result in _LOOKS)
    words = f"{counts}. Score over the baseline's: {_listed(labels, value)}"
    return Picture(name, title, note, words, drawing, table=by or None)
