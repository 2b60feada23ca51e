"""The calibration curve of each slice of a table, in panels side by side."""

import math
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from calib_cli.claims.curves import Curve
from calib_cli.claims.slice_curves import claim_curve, same_claim
from calib_cli.inference.checks import Status
from calib_cli.render.figures.curves import describe, draw_histogram, scale_note
from calib_cli.render.figures.diagonal import SharedRange, draw_points
from calib_cli.render.figures.picture import Picture, sentences
from calib_cli.render.figures.style import (
    ACCENT,
    COLOURS,
    CONTEXT,
    NARROW,
    label,
    new_figure,
    shortened,
    wrapped,
)
from calib_cli.render.layouts.horizon_tables import MOST_SIDE_BY_SIDE
from calib_cli.report.audit import ModelAudit
from calib_cli.report.slices import Slices, banded_column
from calib_cli.text import counted

_MOST_PANELS = 12
_FEWEST_IN_A_POINT = 5
_PANEL_INCHES = 2.8


def curves_by_slice(model: ModelAudit, table: Slices, ordered: bool) -> Iterator[Picture]:
    """The headline's curves, or else those of each of a few survival horizons."""
    if 1 < len(model.horizons) <= MOST_SIDE_BY_SIDE:
        for at, claim in model.horizons.items():
            yield from _curves_of(model, table, ordered, claim, f" at {at}")
    elif table.measured:
        yield from _curves_of(model, table, ordered, table.measured.headline)


def _curves_of(
    model: ModelAudit, table: Slices, ordered: bool, claim: int, when: str = ""
) -> Iterator[Picture]:
    """Of many slices in order, such as horizons, an even selection. Of many others, no figure."""
    measured, overall = table.measured, model.overall and model.overall.measured
    # The bins of a feature have their rates drawn along it.
    if not (measured and overall) or table.positions is not None or len(table) < 2:
        return
    whole = claim_curve(overall, 0, same_claim(claim, measured, overall))
    if not whole or whole.labels or (len(table) > _MOST_PANELS and not ordered):
        return
    shown = np.linspace(0, len(table) - 1, min(len(table), _MOST_PANELS)).round().astype(int)
    curves = {
        index: own
        for index in shown.tolist()
        if (own := claim_curve(measured, index, claim))
        if own.title == whole.title and np.isfinite(own.observed).any()
    }
    if len(curves) < 2:
        return
    some = f"{len(curves)} of the {counted(len(table), 'slice')} are shown."
    edges = max(map(scale_note, [whole, *curves.values()]))
    described = (f"{shortened(table.condition(i), 60)}: {describe(c)}" for i, c in curves.items())
    column = banded_column(table.title)
    by = f"range of {column}" if column else table.title.removeprefix("@")
    title = f"Reliability{when}" if when else whole.title
    yield Picture(
        name=f"{title.lower()} in each {table.title}",
        title=f"{title} in each {by}",
        note=sentences(some * (len(curves) < len(table)), edges),
        description=sentences(*described),
        draw=partial(_draw, table, curves, whole),
        table=table.title,
    )


def _without_strays(curve: Curve) -> Curve:
    """A point of one or two rows among many can lie anywhere, and would drag the line there."""
    if curve.n is None or np.nanmax(curve.n, initial=0) < 10 * _FEWEST_IN_A_POINT:
        return curve
    return curve._replace(observed=np.where(curve.n < _FEWEST_IN_A_POINT, np.nan, curve.observed))


def _draw(table: Slices, curves: Mapping[int, Curve], whole: Curve, room: float) -> Figure:
    columns = 1 if room <= NARROW else 2 if len(curves) in (2, 4) else 3
    rows = math.ceil(len(curves) / columns)
    figure = new_figure(min(_PANEL_INCHES * columns + 1, room), _PANEL_INCHES * rows + 0.4)
    axes = [figure.add_subplot(rows, columns, 1 + place) for place in range(len(curves))]
    frame = SharedRange.around([whole, *curves.values()])
    unknown = np.nan * whole.low
    for ax, (index, own) in zip(axes, curves.items(), strict=True):
        fails = table.status[index] == Status.FAIL
        name, colour = ("failing slice", COLOURS["fail"]) if fails else ("observed", ACCENT)
        if own.style == "histogram":
            draw_histogram(ax, own, name, colour)
            ax.locator_params(axis="x", nbins=5)
        else:
            frame.draw(ax, own)
            draw_points(ax, frame, whole._replace(low=unknown, high=unknown), "all rows", CONTEXT)
            draw_points(ax, frame, _without_strays(own), name, colour)
        size = f"n={table.n[index]:,}" + ", fails" * bool(fails)
        ax.set_title(f"{label(table.condition(index).removeprefix('@'), 22)}\n{size}", fontsize=9)
        ax.tick_params(labelsize=8)
    figure.supylabel(axes[0].get_ylabel(), fontsize=10)
    top, x_label = max(ax.get_ylim()[1] for ax in axes), "\n".join(wrapped(ax.get_xlabel(), 24))
    for ax in axes:
        ax.set(ylabel="", ylim=(None, top))
        ax.set_xlabel(x_label if ax in axes[-columns:] else "", fontsize=9)
    return figure
