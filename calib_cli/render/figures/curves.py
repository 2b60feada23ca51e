"""A `Curve` on any Axes, drawn by its style. The legend is left to the caller."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from calib_cli.claims.curves import Curve
from calib_cli.inference.checks import Status
from calib_cli.render.figures import discrimination, trade_offs
from calib_cli.render.figures.diagonal import draw_diagonal, needs_log_odds
from calib_cli.render.figures.picture import sentences
from calib_cli.render.figures.rates import (
    MOST_ROWS,
    PlottedRates,
    draw_rows,
    rows_figure,
    rows_height,
)
from calib_cli.render.figures.style import (
    ACCENT,
    BAND,
    NARROW,
    PALE,
    REFERENCE,
    as_percent,
    new_figure,
    tidy,
)
from calib_cli.text import capitalised, counted, number, percent, share_places

_MOST_WITH_GAPS = 40
_DRAWN_APART = {
    "decision": (trade_offs.draw_decision, trade_offs.decision_words),
    "selective": (trade_offs.draw_selective, trade_offs.selective_words),
    "roc": (discrimination.draw_roc, discrimination.roc_words),
    "risks": (discrimination.draw_risks, discrimination.risks_words),
}
_HOW_TO_READ = {
    "decision": "Higher is better. A row is treated if its risk reaches the threshold.",
    "selective": "The most confident rows are answered first.",
    "bars": "Shown, not tested.",
}


def curve_size(curve: Curve) -> tuple[float, float]:
    """The inches that suit it."""
    if curve.labels:
        return 7, rows_height(min(len(curve.labels), MOST_ROWS))
    if curve.style in ("histogram", "decision", "selective", "risks"):
        return NARROW, 3.2
    return 4.8, 4.4 if curve.edges is None else 5


def curve_note(curve: Curve) -> str:
    """What the reader cannot tell from the picture."""
    if len(curve.labels) > MOST_ROWS:
        return f"The {MOST_ROWS} of {len(curve.labels):,} that are furthest from their promise."
    reading = f"{capitalised(curve.reading)}." if curve.reading else ""
    flat = "A calibrated forecast gives level bars." if curve.style == "histogram" else ""
    return sentences(_HOW_TO_READ.get(curve.style, flat), reading, scale_note(curve))


def scale_note(curve: Curve) -> str:
    on_diagonal = curve.style in ("diagonal", "smooth") and not curve.labels
    off_scale = on_diagonal and needs_log_odds(curve) and np.isin(curve.observed, (0, 1)).any()
    return "Rates of 0 and 100% lie on the edge." if off_scale else ""


def describe(curve: Curve) -> str:
    """The curve in words, for a reader who cannot see it."""
    seen = np.flatnonzero(~np.isnan(curve.observed))
    if not len(seen):
        return "There is no point to draw."
    if curve.style in _DRAWN_APART:
        return _DRAWN_APART[curve.style][1](curve)
    if curve.labels:
        return labelled_rates(curve).description("rate")
    observed, expected = curve.observed[seen], curve.expected[seen]
    if curve.style == "histogram":
        outside = (observed < curve.low[seen]) | (observed > curve.high[seen])
        first, middle, last = map(percent, observed[[0, len(seen) // 2, -1]])
        return (
            f"{counted(len(seen), 'bar')} that should each hold {percent(expected[0])}. The first"
            f" holds {first}, the middle one {middle} and the last {last}. Outside the noise band:"
            f" {outside.sum():,}."
        )
    at = int(curve.furthest(1)[0])
    at = at if at in seen else int(seen[0])
    places = share_places(curve.expected[at])
    text = partial(percent, places=places) if curve.percent else number
    above, below = np.sum(observed > expected + 1e-9), np.sum(observed < expected - 1e-9)
    return (
        f"Of {counted(len(seen), 'point')}, {above:,} lie above the diagonal and {below:,} below."
        f" The clearest gap is {text(curve.observed[at])} observed against"
        f" {text(curve.expected[at])} promised."
    )


def curve_figure(curve: Curve, room: float, smooth: Curve | None = None) -> Figure:
    if curve.labels and curve.style != "bars":
        return rows_figure(labelled_rates(curve), curve.y_label, curve.x_label.lower(), room)
    width, height = curve_size(curve)
    figure = new_figure(min(width, room), height)
    draw_curve(figure.subplots(), curve, smooth, figures=room > NARROW)
    return figure


def draw_curve(ax: Axes, curve: Curve, smooth: Curve | None = None, figures: bool = True) -> None:
    """`smooth` is drawn with the points of a reliability diagram, and `figures` beside rows."""
    if curve.labels:
        bars = curve.style == "bars"
        promise = "promised" if bars else curve.x_label.lower()
        draw_rows(ax, labelled_rates(curve), curve.y_label, promise, bars, figures)
        ax.set_ylabel(curve.x_label if bars else "")
    elif curve.style == "histogram":
        draw_histogram(ax, curve)
    elif curve.style in _DRAWN_APART:
        _DRAWN_APART[curve.style][0](ax, curve)
    else:
        draw_diagonal(ax, curve, smooth)


def draw_histogram(
    ax: Axes, curve: Curve, name: str = "observed", colour: str = ACCENT, whole: Curve | None = None
) -> None:
    """`whole` is the histogram of all rows, to be marked over that of a slice."""
    assert curve.edges is not None
    tidy(ax)
    edges, widths = curve.edges, np.diff(curve.edges)
    filled = 0.9 if len(widths) <= _MOST_WITH_GAPS else 1
    middles = edges[:-1] + widths / 2
    ax.bar(middles, curve.observed, filled * widths, color=colour, lw=0, label=name)
    if whole:
        look: dict[str, Any] = {"color": REFERENCE, "mfc": "white", "ms": 5, "zorder": 4}
        ax.plot(middles, whole.observed, "o", label="all rows", **look)
    ax.stairs(
        curve.expected, edges, baseline=None, color=REFERENCE, ls="--", zorder=3, label="promised"
    )
    if not np.isnan(curve.low).all():
        # Behind the bars, with its edges in front of them.
        for edge in (curve.low, curve.high):
            ax.stairs(edge, edges, baseline=None, color=PALE, lw=0.9, zorder=2)
        band = ax.stairs(curve.high, edges, baseline=curve.low, fill=True, label="95% noise band")
        band.set(color=BAND, linewidth=0, zorder=0.8)
    top = 1.08 * np.nanmax([curve.observed, curve.high, curve.expected, (whole or curve).observed])
    ax.set(xlim=edges[[0, -1]], ylim=(0, top), xlabel=curve.x_label, ylabel=curve.y_label)
    ax.xaxis.set_major_locator(MaxNLocator(10, integer=edges[-1] > 1, steps=[1, 2, 5, 10]))
    ax.grid(False, axis="x")
    as_percent(ax.yaxis)


def labelled_rates(curve: Curve, most: int = MOST_ROWS, labels: Sequence[str] = ()) -> PlottedRates:
    """The points with these labels; or all if they are few, and else the furthest off."""
    count = len(curve.labels)
    shown = np.arange(count) if count <= most else curve.furthest(most)
    shown = np.array([curve.labels.index(text) for text in labels]) if labels else shown
    blank = np.full(len(shown), np.nan)
    return PlottedRates(
        labels=[curve.labels[index] for index in shown.tolist()],
        remarks=[""] * len(shown),
        claims=[""] * len(shown),
        n=blank if curve.n is None else curve.n[shown],
        value=curve.observed[shown],
        low=curve.low[shown],
        high=curve.high[shown],
        promised=curve.expected[shown],
        tolerance_low=blank,
        tolerance_high=blank,
        status=np.full(len(shown), Status.NONE),
    )
