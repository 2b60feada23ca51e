"""How far from its promise a rate must be to matter."""

from typing import NamedTuple

import numpy as np

from calib_cli.errors import CalibError, quoted
from calib_cli.maths.arrays import Floats

_GROSS_ODDS = 2.0


class Tolerance(NamedTuple):
    odds: float = 1.0
    absolute: float = 0.0

    @classmethod
    def parse(cls, text: str) -> "Tolerance":
        typed = text.strip().lower()
        try:
            if typed.endswith(("x", "×")) and 1 <= float(typed[:-1]) <= 1e6:
                return cls(odds=float(typed[:-1]))
            gap = float(typed[:-1]) / 100 if typed.endswith("%") else float(typed)
            if 0 <= gap < 1:
                return cls(absolute=gap)
        except ValueError:
            pass
        raise CalibError(
            f"--tolerance {quoted(text)} must be a factor on the odds, such as 1.25x, or an "
            "absolute gap below 1, such as 0.02."
        )

    def edges(self, promised: Floats, at_least: Floats | float = 0.0) -> tuple[Floats, Floats]:
        """The lowest and highest rates that keep the promise."""
        gap = np.maximum(self.absolute, at_least)
        low, high = (
            promised * factor / (1 + promised * (factor - 1))
            for factor in (1 / self.odds, self.odds)
        )
        return np.clip(np.minimum(low, promised - gap), 0, 1), np.clip(
            np.maximum(high, promised + gap), 0, 1
        )

    @property
    def gross(self) -> "Tolerance":
        """Odds off by 2, or twice the tolerance if that is wider."""
        return Tolerance(max(_GROSS_ODDS, self.odds**2), 2 * self.absolute)
