"""The figure of `calib monitor`: each batch's rate, above the evidence and its threshold."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from calib_cli.render.figures.picture import Picture, sentences
from calib_cli.render.figures.rates import noun_of
from calib_cli.render.figures.style import (
    ACCENT,
    COLOURS,
    REFERENCE,
    as_percent,
    label,
    new_figure,
    shortened,
    tidy,
)
from calib_cli.report.monitor import MonitorReport
from calib_cli.text import capitalised

_CALM = (ACCENT, "#009E73", "#56B4E9", "#8A9099")
_ALARMED = (COLOURS["fail"], "#CC79A7", "#E69F00", "#7A3410")
_FAINT = "#C9CED6"
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_MOST_FAINT = 30
_DECADES_BELOW, _DECADES_ABOVE = 9, 5


def draw(report: MonitorReport) -> Iterator[Picture]:
    note = "Evidence adds up from batch to batch, and raises an alarm at the threshold."
    # The claim that raised an alarm need not be the rate that is drawn.
    found = [
        f"{capitalised(shortened(alarm.finding, 200))}." for alarm in report.alarms_by_news[:1]
    ]
    cleared = "An earlier alarm was cleared." * bool(report.history and not found)
    note = sentences(*found, cleared, note)
    yield Picture("trend", _title(report), note, _describe(report), partial(_trend, report))


def _describe(report: MonitorReport) -> str:
    span = f"{noun_of(report.rate)} and the evidence of a drift over"
    words = [f"{span} {report.count_text(len(report.batches))}."]
    for alarm in report.alarms_by_news[:3]:
        name = shortened(report.slices[alarm.slice].name, 80)
        words.append(f"Alarm at {report.batch_text(alarm.raised)} in {name}: {alarm.finding}.")
    return " ".join(words if report.alarms else [*words, "No alarm stands."])


def _trend(report: MonitorReport, room: float) -> Figure:
    figure = new_figure(min(7.6, room), 5)
    rates, evidence = figure.subplots(2, 1, sharex=True)
    alarming, level = {alarm.slice for alarm in report.alarms}, math.log10(report.threshold)
    leading = [index for index in report.leading(len(_CALM)) if index in report.trends]
    others = [i for i in report.by_concern() if i not in leading and i in report.trends]
    bounds = level - _DECADES_BELOW, level + _DECADES_ABOVE
    dots = "o" if len(report.batches) <= 60 else None
    faint: dict[str, Any] = {"color": _FAINT, "lw": 0.7, "marker": dots, "ms": 2}
    for rank, index in enumerate(others[:_MOST_FAINT]):
        batch, *_, log10 = report.trends[index].T
        evidence.plot(
            batch, np.clip(log10, *bounds), label=None if rank else "other slices", **faint
        )
    hues = {False: iter(_CALM), True: iter(_ALARMED)}
    for rank, index in enumerate(leading):
        batch, _, rate, promised, log10 = report.trends[index].T
        colour, name = next(hues[index in alarming]), label(report.slices[index].name, 32)
        solid: dict[str, Any] = {"color": colour, "lw": 1.3, "marker": dots, "ms": 3}
        rates.plot(batch, rate, label=name, zorder=3 - rank / 10, **solid)
        evidence.plot(batch, np.clip(log10, *bounds), **solid)
        # Only the first slice's promise is in the legend.
        dashed: dict[str, Any] = (
            {"color": colour} if rank else {"color": REFERENCE, "label": "promised"}
        )
        rates.plot(
            batch,
            promised,
            lw=0.9,
            ls="--",
            marker="_" if len(batch) == 1 else "",
            zorder=4 - rank / 10,
            **dashed,
        )
    evidence.axhline(level, color=REFERENCE, linewidth=1, label="alarm threshold")
    _mark_events(report, rates, evidence)
    rates.set_ylabel(noun_of(report.rate))
    as_percent(rates.yaxis)
    evidence.set(
        xlabel=label(report.run.settings["date"]) if report.log else "Batch",
        ylabel="Evidence of a drift (clipped)",
        ylim=(bounds[0] - 0.4, bounds[1] + 0.4),
    )
    evidence.set_xlim(0.5, len(report.batches) * 1.01 + 0.6)
    evidence.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if report.log:
        count = len(report.batches)
        shown = min(count, int(figure.get_figwidth() / 1.4))
        ticks = np.unique(np.linspace(1, count, shown).round().astype(int))
        evidence.set_xticks(ticks, [report.batch_text(number) for number in ticks.tolist()])
    evidence.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    evidence.yaxis.set_major_formatter(
        lambda power, _: "10" + f"{power:.0f}".translate(_RAISED) if power else "1"
    )
    tidy(rates)
    tidy(evidence)
    figure.align_ylabels()
    return figure


def _mark_events(report: MonitorReport, rates: Axes, evidence: Axes) -> None:
    for ax in (rates, evidence):
        for rank, reset in enumerate(report.resets):
            name = "reset" if ax is evidence and not rank else None
            ax.axvline(reset.after + 0.5, color=COLOURS[None], linestyle=":", label=name)
        for alarm in report.alarms_by_news[:1]:
            name = "drift until the alarm" if ax is evidence else None
            start, end = alarm.began - 0.5, alarm.raised + 0.5
            ax.axvspan(start, end, color=COLOURS["fail"], alpha=0.12, lw=0, label=name)


def _title(report: MonitorReport) -> str:
    if not report.alarms:
        return report.calm_text if report.batches else "No period is ripe yet"
    first = report.alarms_by_news[0]
    name = shortened(report.slices[first.slice].name, 60)
    return f"Alarm: {name}, from about {report.batch_text(first.began)}"
