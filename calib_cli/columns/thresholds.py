"""An event that is a number meeting a threshold, such as rain of more than 10 mm."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from calib_cli.columns.matrix import either, is_float32, missing
from calib_cli.columns.outcomes import Numbers
from calib_cli.columns.selection import Binding
from calib_cli.errors import CalibError, quoted
from calib_cli.io.cells.numbers import number_in, numbers
from calib_cli.io.rows import unique
from calib_cli.maths.arrays import Flags, Floats

_COMPARISONS = {">=": np.greater_equal, "<=": np.less_equal, ">": np.greater, "<": np.less}
_WRITTEN = re.compile(r"(>=|<=|>|<)\s*([^\s<>=].*)")


class Threshold(NamedTuple):
    operator: str
    value: str
    """A number, a column that has one for each row, or * for the number in a forecast's name."""

    @classmethod
    def parse(cls, text: str) -> "Threshold":
        found = _WRITTEN.fullmatch(text.strip().replace("≥", ">=").replace("≤", "<="))
        if not found:
            numbers = [own.strip() for own in text.split(",") if number_in(own) is not None]
            example = " ".join(f"--threshold '>={own}'" for own in numbers[:4] or (1, 10))
            raise CalibError(
                f"--threshold {quoted(text)} must be >, >=, < or <=, and then a number or a column."
                f" Quote it for the shell, and repeat the option for several, as in: {example}"
            )
        return cls(found[1], found[2])

    @property
    def number(self) -> float | None:
        return number_in(self.value)

    def __str__(self) -> str:
        return self.operator + self.value


def parse_thresholds(typed: Iterable[str]) -> list[Threshold]:
    """The distinct thresholds, of which one text may hold several, as '>1,>10' does."""
    texts = (part for text in typed for part in re.split(r",(?=\s*[<>≤≥])", text))
    return [Threshold.parse(text) for text in unique(str(Threshold.parse(t)) for t in texts)]


class Exceedance:
    """Says which values meet one model's threshold. As an `Outcome`, it reads the events."""

    def __init__(self, binding: Binding) -> None:
        (threshold,) = parse_thresholds(binding.options["threshold"])
        self.operator, self._number = threshold.operator, threshold.number
        self._column = binding.columns["threshold"].name if self._number is None else ""
        observed = binding.columns.get("observed")
        self._outcomes = observed and Numbers(observed._replace(units=None))
        self._units = observed.units if observed else None

    def limits(self, batch: pa.RecordBatch) -> Floats:
        """Each row's threshold in the forecasts' unit, or NaN where it has none."""
        return self._units.convert(self._given(batch)) if self._units else self._given(batch)

    def _given(self, batch: pa.RecordBatch) -> Floats:
        if self._number is None:
            return numbers(batch, self._column)
        return np.broadcast_to(self._number, len(batch))

    def met_by(self, values: Floats, batch: pa.RecordBatch, column: str) -> Flags:
        """The forecasts' `values` were read from `column`, or from columns of its type."""
        return self._meet(values, self.limits(batch), batch, column)

    def _meet(self, values: Floats, limits: Floats, batch: pa.RecordBatch, column: str) -> Flags:
        # Stored as float32, 0.1 is above 0.1 unless both sides are rounded alike.
        if any(is_float32(batch.schema.field(n).type) for n in (column, self._column) if n):
            values, limits = values.astype(np.float32), limits.astype(np.float32)
        met: Flags = _COMPARISONS[self.operator](values, limits)
        return met

    def read(self, batch: pa.RecordBatch) -> tuple[Flags, Flags | None]:
        assert self._outcomes
        values, absent = self._outcomes.read(batch)
        return self._meet(values, self._given(batch), batch, self._outcomes.name), absent

    def no_forecast(self, batch: pa.RecordBatch, absent: Flags | None) -> Flags | None:
        """A forecast without a threshold is no forecast of an event."""
        return either(absent, missing(self.limits(batch)) if self._column else None)
