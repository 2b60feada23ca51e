"""A figure that is planned but not yet drawn, with the words that go with it."""

import math
from collections.abc import Callable
from typing import NamedTuple

from matplotlib.figure import Figure

from calib_cli.render.figures.fonts import add_fallback_fonts
from calib_cli.render.figures.style import add_legend, add_title, shortened
from calib_cli.text import capitalised


class Picture(NamedTuple):
    name: str
    title: str
    note: str
    """What the reader cannot tell from the figure alone."""
    description: str
    """What the figure shows, with its main numbers, for a reader who cannot see it."""
    draw: Callable[[float], Figure]
    """Draws the data, without title or legend, in at most this width in inches."""
    model: str | None = None
    table: str | None = None
    """The title of the table of slices that it belongs with."""
    condition: str | None = None
    """The failing slice that it shows."""
    noun: str = "model"
    """What `model` is the name of: a model, a threshold or a label."""

    @property
    def alt(self) -> str:
        return f"{self.title}{self._of_model}. {self.description}"

    @property
    def _of_model(self) -> str:
        return f", {self.noun} {shortened(self.model, 60)}" if self.model else ""

    def figure(self, room: float = math.inf, titled: bool = True) -> Figure:
        figure = add_legend(self.draw(room))
        if titled:
            name = shortened(self.model or "", 60)
            named = f"{capitalised(self.noun)}: {name}." if name else ""
            add_title(figure, self.title, sentences(named, self.note))
        add_fallback_fonts(figure)
        return figure


def sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))
