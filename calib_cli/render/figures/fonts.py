"""Installed fonts for the letters that a figure's own font lacks."""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def add_fallback_fonts(figure: "Figure") -> None:
    from matplotlib.font_manager import findfont
    from matplotlib.text import Text

    for text in figure.findobj(Text):
        if text.get_text().isascii():
            continue
        missing = set(map(ord, text.get_text())) - _letters(findfont(text.get_fontproperties()))
        families = list(text.get_fontfamily())
        for family, path in _installed().items() if missing else ():
            if found := missing & _letters(path):
                families.append(family)
                missing -= found
            if not missing:
                break
        text.set_fontfamily(families)


@cache
def _installed() -> dict[str, str]:
    """A file of each family, sans-serif first."""
    from matplotlib.font_manager import fontManager

    fonts = sorted(fontManager.ttflist, key=lambda font: ("Sans" not in font.name, font.name))
    # Last Resort claims every letter, and draws a box for each.
    return {font.name: font.fname for font in fonts if not font.name.startswith("Last Resort")}


@cache
def _letters(path: str) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    try:
        return frozenset(FT2Font(path).get_charmap())
    except (OSError, RuntimeError):
        # The list of fonts is cached, and may name a file that has gone.
        return frozenset()
