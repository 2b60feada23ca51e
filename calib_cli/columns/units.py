"""--units: outcomes that are measured in another unit than their forecasts."""

from typing import NamedTuple

from calib_cli.errors import CalibError, listing, quoted
from calib_cli.maths.arrays import Floats


class _Unit(NamedTuple):
    quantity: str
    per_si: float
    """How many of it make one SI unit."""
    zero: float = 0.0
    """Its zero, in SI units."""


_UNITS = {
    "K": _Unit("temperature", 1),
    "C": _Unit("temperature", 1, 273.15),
    "F": _Unit("temperature", 1.8, 459.67 / 1.8),
    "m": _Unit("length", 1),
    "cm": _Unit("length", 100),
    "mm": _Unit("length", 1000),
    "in": _Unit("length", 1 / 0.0254),
    "Pa": _Unit("pressure", 1),
    "hPa": _Unit("pressure", 0.01),
    "kPa": _Unit("pressure", 0.001),
    "m/s": _Unit("speed", 1),
    "km/h": _Unit("speed", 3.6),
    "kt": _Unit("speed", 3600 / 1852),
    "mph": _Unit("speed", 3600 / 1609.344),
}
_SPELLINGS = {name.lower(): name for name in _UNITS} | {
    "kelvin": "K",
    "celsius": "C",
    "degc": "C",
    "fahrenheit": "F",
    "degf": "F",
    "knots": "kt",
}


class UnitConversion(NamedTuple):
    forecast: str
    outcome: str

    @classmethod
    def parse(cls, text: str) -> "UnitConversion | None":
        if text.strip().lower() == "same":
            return None
        names = [_SPELLINGS.get(word.strip(" °").lower(), "") for word in text.split(",")]
        if len(names) != 2 or not all(names):
            raise CalibError(
                f"--units {quoted(text)} must be the forecasts' unit and then the outcomes', such"
                f" as K,C, or else same. The units are {listing(_UNITS, len(_UNITS))}."
            )
        ours, theirs = (_UNITS[name].quantity for name in names)
        if ours != theirs:
            raise CalibError(f"--units {quoted(text)} names a {ours} and a {theirs}.")
        return cls(*names)

    def convert(self, outcomes: Floats) -> Floats:
        """The outcomes in the forecasts' unit."""
        source, target = _UNITS[self.outcome], _UNITS[self.forecast]
        return (outcomes / source.per_si + (source.zero - target.zero)) * target.per_si

    def __str__(self) -> str:
        return f"{self.forecast},{self.outcome}"
