"""One look for every figure. Nothing here changes matplotlib's global settings."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from rich.cells import cell_len

from calib_cli.maths.arrays import Array, Floats
from calib_cli.text import printable

# Okabe and Ito's hues, which stay apart under the common kinds of colour blindness.
COLOURS: dict[str | None, str] = {
    "pass": "#0072B2",
    "fail": "#D55E00",
    "inconclusive": "#E6B422",
    None: "#8A9099",
}
REFERENCE = "#22262B"
"""What was promised: a diagonal or a target."""
BAND = "#DFE3E8"
"""What noise or the tolerance allows around the reference."""
ACCENT = "#4A6785"
"""Data that carries no verdict."""
MUTED = "#555C66"
"""Text beside the data."""
CONTEXT = "#8A9099"
"""Data that is there for comparison."""
PALE = "#B8BFC8"
"""Counts and noise."""
_FRAME = "#6B727C"
_GRID = "#E9EBEE"
_NOT_IN_XML = dict.fromkeys((0xFFFE, 0xFFFF), "\N{REPLACEMENT CHARACTER}")

NARROW = 5.0
"""In inches: a figure up to this wide can be read on a phone."""


def new_figure(width: float, height: float) -> Figure:
    """A figure of this size in inches."""
    return Figure(figsize=(width, height), layout="constrained", facecolor="white")


def tidy(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(_FRAME)
    ax.tick_params(color=_FRAME, labelsize=9, length=3)
    ax.grid(color=_GRID, linewidth=0.7)
    ax.set_axisbelow(True)


def add_title(figure: Figure, title: str, note: str = "") -> Figure:
    """Make the figure taller, for a title and a note above it. Both may hold users' text."""
    width, height = figure.get_size_inches()
    heading = wrapped(shortened(title, int(16 * width)), int(9.6 * width))
    lines, top = wrapped(note, int(14 * width)), 0.12 + 0.2 * len(heading)
    total = height + top + 0.05 + 0.17 * len(lines)
    figure.set_size_inches(width, total)
    figure.set_layout_engine(ConstrainedLayoutEngine(w_pad=0.08, rect=(0, 0, 1, height / total)))
    left, above, below = 0.08 / width, "\n".join(heading), "\n".join(lines)
    figure.text(left, 1 - 0.08 / total, above, va="top", fontsize=11, fontweight="bold")
    figure.text(left, 1 - top / total, below, va="top", fontsize=9, color=MUTED, linespacing=1.35)
    return figure


def add_legend(figure: Figure) -> Figure:
    """Make the figure taller, for one legend below it that lists each label once."""
    entries: dict[str, Any] = {}
    for ax in figure.axes:
        for handle, text in zip(*ax.get_legend_handles_labels(), strict=True):
            entries.setdefault(text, handle)
    if not entries:
        return figure
    width, height = figure.get_size_inches()
    texts = list(entries)
    rows = next((r for r in range(1, len(texts)) if _legend_inches(texts, r) < width), len(texts))
    figure.set_size_inches(width, height + 0.1 + 0.2 * rows)
    look: dict[str, Any] = {"handlelength": 1.5, "handletextpad": 0.5, "columnspacing": 1.4}
    look |= {"loc": "outside lower center", "frameon": False, "fontsize": 9}
    figure.legend(list(entries.values()), texts, ncols=math.ceil(len(texts) / rows), **look)
    return figure


def _legend_inches(texts: Sequence[str], rows: int) -> float:
    """About how wide a legend is. Its first columns take the entries that are left over."""
    columns = np.array_split(np.array([_width(text) for text in texts]), -(-len(texts) // rows))
    return float(sum(0.43 + 0.068 * column.max() for column in columns))


def as_percent(axis: Axis, ticks: int = 7) -> None:
    axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(_percent_tick)


def as_log_odds(axis: Axis, least: float, most: float) -> None:
    """Ticks at round percentages, for an axis on the logit scale."""
    each, odd, few = range(1, 13), range(1, 13, 2), (1, 3, 6, 10)
    for steps, powers in (
        ((1, 2, 5), each),
        ((1, 3), each),
        ((1,), each),
        ((1,), odd),
        ((1,), few),
    ):
        rare = [step * 10.0**-power for power in powers for step in steps]
        shares = {0.5, *rare, *(1 - share for share in rare)}
        ticks = sorted(share for share in shares if least <= share <= most)
        if len(ticks) <= (6 if least > 1e-4 and most < 1 - 1e-4 else 5):
            break
    axis.set_ticks(ticks)
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(_percent_tick)


def as_amounts(axis: Axis, least: float, most: float) -> None:
    """Plain numbers, as many as fit side by side."""
    if axis.get_scale() == "log":
        axis.set_major_locator(LogLocator(subs=(1, 3) if most < 500 * least else (1,), numticks=6))
        axis.set_minor_locator(NullLocator())
    else:
        axis.set_major_locator(MaxNLocator(6 if 0.01 < abs(most) < 1e4 else 4, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(_amount_tick)


def _amount_tick(value: float, _: object) -> str:
    return f"{value:,.10g}" if abs(value) < 1e7 else f"{value:.6g}"


def _percent_tick(share: float, _: object) -> str:
    return np.format_float_positional(round(100 * share, 10) + 0.0, trim="-") + "%"


def as_times(axis: Axis, times: Floats, dates: bool) -> Array:
    """Give the axis ticks for these times, and return them as it takes them."""
    if not dates:
        axis.set_major_locator(MaxNLocator(6, integer=not (times % 1).any(), steps=[1, 2, 5, 10]))
        return times
    locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
    axis.set_major_locator(locator)
    # By the unit of the ticks: years, months, days, hours, minutes and seconds.
    ticks = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]
    firsts, beside = ["", "%Y", *["%d %b"] * 2, *ticks[4:]], ["", "%Y", "%Y", *["%Y-%m-%d"] * 3]
    formats: Any = {"formats": ticks, "zero_formats": firsts, "offset_formats": beside}
    axis.set_major_formatter(ConciseDateFormatter(locator, **formats))  # type: ignore[no-untyped-call]
    return (1000 * times).astype(np.int64).astype("M8[ms]")


def label(text: str, most: int = 40) -> str:
    """Users' text, shown as it is on any Axes, in about `most` letters' width."""
    shown = _literal(shortened(text, most))
    # A legend skips the labels that start with an underscore.
    return " " + shown if shown.startswith("_") else shown


def shortened(text: str, most: int) -> str:
    """Cut in the middle, since long names tend to differ at their ends."""
    shown = printable(text).translate(_NOT_IN_XML)
    if (width := _width(shown)) <= most:
        return shown
    kept = int((most - 1) * len(shown) / width)
    return shown[: kept - kept // 2] + "…" + shown[len(shown) - kept // 2 :]


def _width(text: str) -> float:
    """In letters of average width."""
    wide = sum(letter in "MWmw@%" for letter in text)
    return max(cell_len(text), len(text)) + 0.6 * wide + 0.25 * sum(map(str.isupper, text))


def wrapped(text: str, most: int) -> list[str]:
    """Users' text, shown as it is, in lines of about `most` letters' width."""
    shown = printable(text).translate(_NOT_IN_XML)
    attempts = (textwrap.wrap(shown, letters) for letters in range(most, 0, -1))
    fitting = next(lines for lines in attempts if all(_width(line) <= most for line in lines))
    return list(map(_literal, fitting))


def _literal(text: str) -> str:
    return text.replace("$", r"\$") if rcParams["text.parse_math"] else text
