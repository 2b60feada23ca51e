"""A failing slice's own curve, beside that of all rows, with the claim that failed."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from calib_cli.claims.curves import Curve
from calib_cli.claims.slice_curves import curve_around, same_claim
from calib_cli.render.figures.curves import (
    curve_size,
    describe,
    draw_histogram,
    labelled_rates,
    scale_note,
)
from calib_cli.render.figures.diagonal import SharedRange, draw_points
from calib_cli.render.figures.picture import Picture, sentences
from calib_cli.render.figures.rates import padded_range, rows_height
from calib_cli.render.figures.style import (
    COLOURS,
    CONTEXT,
    NARROW,
    REFERENCE,
    as_percent,
    label,
    new_figure,
    shortened,
    tidy,
    wrapped,
)
from calib_cli.render.layouts.common import place_text
from calib_cli.report.audit import ModelAudit
from calib_cli.report.slices import Slices
from calib_cli.text import capitalised, counted

_MOST_LABELS = 12
_FAIL = COLOURS["fail"]


def fault_picture(model: ModelAudit, table: Slices, index: int) -> Picture | None:
    """None if the claim that failed belongs to no curve."""
    overall, own = model.overall, table.curve(index)
    if own is None:
        return None
    assert overall
    assert overall.measured
    assert table.measured
    whole, condition, finding = None, table.condition(index), table.findings[index]
    if table is not overall:
        claim = same_claim(table.failed_claim(index), table.measured, overall.measured)
        whole = curve_around(overall.measured, 0, claim)
        whole = whole if whole and whole.title == own.title else None
    shown, rows = table.shown([index]), counted(int(table.n[index]), "row")
    failed = [shown.promised[0], shown.value[0]]
    if not own.percent:
        # The model's own curve knows the units.
        named = next((curve for curve in model.curves.values() if not curve.percent), own)
        own = own._replace(x_label=named.x_label, y_label=named.y_label)
        failed = list(map(float, table.measured.amounts(table.failed_claim(index), index)[:2]))
    place = shortened(place_text(table.where[index], condition), 90)
    where = "over all rows" if table is overall else place
    said = f"{capitalised(finding.evidence)}: {finding.fault}."
    return Picture(
        name=f"{own.title.lower()} {'overall' if table is overall else f'in {condition}'}",
        title=f"{own.title} {where}",
        note=sentences(
            shortened(said, 300), f"The slice has {rows}." * (table is not overall), scale_note(own)
        ),
        description=sentences(describe(own), f"Over all rows: {describe(whole)}" if whole else ""),
        draw=partial(_draw, own, whole, failed, "this slice" if whole else "observed"),
        table=None if table is overall else table.title,
        condition=condition,
    )


def _draw(own: Curve, whole: Curve | None, failed: list[float], name: str, room: float) -> Figure:
    width, height = curve_size(own)
    if own.labels:
        width, height = NARROW, 0.5 + 1.3 * rows_height(min(len(own.labels), _MOST_LABELS))
    figure = new_figure(min(width, room), height)
    ax = figure.subplots()
    if own.labels:
        _draw_labelled(ax, own, whole, name)
    elif own.style == "histogram":
        draw_histogram(ax, own, name, _FAIL, whole)
    else:
        _draw_diagonal(ax, own, whole, failed, name)
    return figure


def _draw_diagonal(
    ax: Axes, own: Curve, whole: Curve | None, failed: list[float], name: str
) -> None:
    frame = SharedRange.around([own, *filter(None, [whole])], failed)
    frame.draw(ax, own)
    ax.set_ylabel("\n".join(wrapped(shortened(own.y_label, 70), 42)))
    if whole:
        unknown = np.nan * whole.low
        draw_points(ax, frame, whole._replace(low=unknown, high=unknown), "all rows", CONTEXT)
    draw_points(ax, frame, own, name, _FAIL)
    x, y = frame.clipped(failed)
    ring = "the claim that failed"
    ax.plot(x, y, "D", ms=9, mfc="none", color=REFERENCE, clip_on=False, zorder=4, label=ring)


def _draw_labelled(ax: Axes, own: Curve, whole: Curve | None, name: str) -> None:
    """A row for each label, with the slice's rate above that of all rows."""
    tidy(ax)
    rates = labelled_rates(own, _MOST_LABELS)
    drawn, places = [(rates, name, _FAIL, "D")], np.arange(len(rates.labels))
    if whole:
        drawn.append((labelled_rates(whole, labels=rates.labels), "all rows", CONTEXT, "o"))
    promise = "promised" if own.x_label else "expected, if split evenly"
    for (each, text, colour, marker), shift in zip(drawn, (-0.18, 0.18), strict=False):
        at = places + shift * bool(whole)
        ax.vlines(each.promised, at - 0.18, at + 0.18, color=REFERENCE, lw=1.2, label=promise)
        ax.hlines(at, each.low, each.high, color=colour, lw=1.5)
        ax.plot(each.value, at, marker, color=colour, ms=5.5, clip_on=False, label=text)
    ends = [part for each, *_ in drawn for part in (each.low, each.high, each.promised)]
    ax.set_yticks(places, [label(text, 20) for text in rates.labels])
    ax.set(xlim=padded_range(np.concatenate(ends)), ylim=(len(places) - 0.5, -0.5))
    ax.set_xlabel(f"{own.y_label}, with 95% interval")
    ax.grid(False, axis="y")
    ax.tick_params(axis="y", length=0, pad=7)
    as_percent(ax.xaxis, 5)
