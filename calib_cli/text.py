"""Numbers and users' text, as people should see them."""

import math
import re

# Control characters, and the marks that reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
UNDEFINED = "–"


def printable(text: str) -> str:
    """Escape codes and line breaks are shown, never obeyed."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def number(value: float, digits: int = 3) -> str:
    """About `digits` significant digits, without an exponent where that is readable."""
    if math.isnan(value):
        return UNDEFINED
    if value == 0 or math.isinf(value):
        return f"{value + 0.0:g}"
    if not 1e-4 <= abs(value) < 1e10:
        return f"{value:.{digits - 1}e}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def share_places(*shares: float) -> int:
    """Decimal places of a percentage that keep rare events apart from 0 and 100."""
    rare = [min(share, 1 - share) for share in shares if 0 < share < 1]
    return min(6, max(1, -1 - math.floor(math.log10(min(rare))))) if rare else 1


def percent(share: float, places: int | None = None) -> str:
    if math.isnan(share):
        return UNDEFINED
    return f"{100 * share:.{share_places(share) if places is None else places}f}%"


def level_text(level: float) -> str:
    """A promised level, as typed: 90%, 97.5%."""
    return f"{round(100 * level, 4):g}%"


def suffix(value: float) -> str:
    """A level or horizon in a metric's name, rounded to six places."""
    return f"{value:.6f}".rstrip("0").rstrip(".")


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
