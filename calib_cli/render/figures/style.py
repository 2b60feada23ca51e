"""One look for every figure. Nothing here changes matplotlib's global settings."""

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from rich.cells import cell_len

from calib_cli.report.text import printable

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
_FRAME = "#6B727C"
_GRID = "#E9EBEE"


def new_figure(width: float, height: float) -> Figure:
    """A figure of this size in inches."""
    return Figure(figsize=(width, height), layout="constrained", facecolor="white")


def tidy(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(_FRAME)
    ax.tick_params(color=_FRAME, labelsize=9, length=3)
    ax.grid(color=_GRID, linewidth=0.7)
    ax.set_axisbelow(True)


def label(text: str, most: int = 40) -> str:
    """Users' text, shown as it is on any Axes, in about `most` letters' width."""
    shown = printable(text)
    if (width := max(cell_len(shown), len(shown))) > most:
        kept = (most - 1) * len(shown) // width
        shown = shown[: kept - kept // 2] + "…" + shown[len(shown) - kept // 2 :]
    if rcParams["text.parse_math"]:
        shown = shown.replace("$", r"\$")
    # A legend skips the labels that start with an underscore.
    return " " + shown if shown.startswith("_") else shown
