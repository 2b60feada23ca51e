"""Observed against promised, point by point: what the figures draw."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from calib_cli.maths.arrays import Floats, Integers
from calib_cli.report.estimate import json_floats


class Curve(NamedTuple):
    style: Literal["diagonal", "histogram", "bars"]
    """Points against the diagonal; bins of [0, 1] with a noise band; or a bar for each label."""
    title: str
    x_label: str
    y_label: str
    expected: Floats
    observed: Floats
    low: Floats
    """The 95% interval of what was observed; in a histogram, of what noise alone would give."""
    high: Floats
    n: Floats | None = None
    labels: Sequence[str] = ()
    edges: Floats | None = None
    reading: str = ""
    """What the shape means, where the tests support saying so."""
    tabled: bool = False
    """Whether the terminal lists its points."""

    def furthest(self, most: int) -> Integers:
        """The points that lie furthest from their promise, in margins of error."""
        gap = self.observed - self.expected
        # A rare class has a lopsided interval, and only the side that faces the promise counts.
        margin = np.where(gap > 0, self.observed - self.low, self.high - self.observed)
        return np.argsort(-np.abs(gap) / np.maximum(margin, 1e-12), kind="stable")[:most]

    def content(self) -> dict[str, Any]:
        arrays = {
            name: getattr(self, name)
            for name in ("expected", "observed", "low", "high", "n", "edges")
        }
        content: dict[str, Any] = {k: json_floats(v) for k, v in arrays.items() if v is not None}
        if self.labels:
            content["labels"] = list(self.labels)
        if self.reading:
            content["reading"] = self.reading
        return content
