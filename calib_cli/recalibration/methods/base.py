"""The interface of a correction: fit it, apply it, and say how far forecasts are off.

A correction sees only arrays. Columns, groups, bands, held-out rows and saved maps are handled
outside, alike for every method.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from calib_cli.maths.arrays import Array, Flags, Floats, Integers
from calib_cli.maths.codes import split
from calib_cli.recalibration.calibration_set import CalibrationSet
from calib_cli.recalibration.support import Support

Fit: TypeAlias = Mapping[str, Floats]
"""A few named lists of finite numbers."""


class TooFewError(Exception):
    """There are too few rows for a fit. The message says how many it needs, such as `9 rows`."""


class ForecastSpec(NamedTuple):
    """All that a correction needs to know of the forecasts, whatever columns hold them."""

    kind: str
    signature: Mapping[str, list[Any]]
    """What other forecasts must share with these for the same fit to hold, such as the levels."""
    classes: Sequence[str] = ()
    """The classes in the order of the values."""
    logits: bool = False
    """Whether the values are logits, in place of probabilities."""
    level: float | None = None
    """The coverage of prediction sets, or of intervals whose level is in a column."""
    support: Support = Support()


class Errors(NamedTuple):
    """How each forecast fared. The matrices have a row for each of a few claims, headline first."""

    score: Floats
    """A proper score, lower being better."""
    residual: Floats
    """What happened less what was promised. Its mean is 0 for calibrated forecasts."""
    variance: Floats
    ties: Array | None = None
    """How much higher the residual is if an outcome on a bound counts as a hit."""
    unit: Floats | None = None
    """What the tolerance is a share of, if not the variance."""
    overdispersed: bool = False
    """Whether the variance may be larger by a common factor, which the residuals must show."""

    @classmethod
    def of_hits(
        cls, score: Floats, hits: Array, promised: Floats, ties: Flags | None = None
    ) -> "Errors":
        """A promise of NaN is one that the row does not make."""
        residual, variance = hits - promised, promised * (1 - promised)
        if np.isnan(promised).any():
            residual, variance = np.nan_to_num(residual), np.nan_to_num(variance)
        return cls(score, residual, np.broadcast_to(variance, residual.shape), ties)

    @property
    def first(self) -> "Errors":
        """Only the headline claim."""
        ties, unit = (own if own is None else own[:1] for own in (self.ties, self.unit))
        residual, variance = self.residual[:1], self.variance[:1]
        return self._replace(residual=residual, variance=variance, ties=ties, unit=unit)

    def trend(self, x: Floats) -> "Errors":
        """The claims that the residuals neither rise nor fall with x. A gap's size is per unit."""
        weight = self.variance + 1e-300
        x = x - (weight * x).sum(axis=1, keepdims=True) / weight.sum(axis=1, keepdims=True)
        residual, ties = self.residual * x, None
        if self.ties is not None:
            residual, ties = residual + np.minimum(x, 0) * self.ties, np.abs(x) * self.ties
        unit = None if self.unit is None else self.unit * x**2
        return self._replace(residual=residual, variance=self.variance * x**2, ties=ties, unit=unit)


class Fits:
    """One model's fits, one for each group and band. A row's code is the position of its fit."""

    def __init__(self, fits: Sequence[Fit]) -> None:
        self._fits = fits
        self._tables: dict[str, Floats] = {}

    def by_row(self, name: str, codes: Integers) -> Floats:
        """A parameter that is equally long in every fit, with a column for each row."""
        if name not in self._tables:
            self._tables[name] = np.array([fit[name] for fit in self._fits]).T
        return self._tables[name][:, codes]

    def each(self, codes: Integers) -> Iterator[tuple[Fit, Integers]]:
        return ((self._fits[code], rows) for code, rows in split(codes))


class Correction(ABC):
    """One way to correct forecasts. Each forecast is one column of a matrix of values."""

    name: str
    """The value of --method that names it."""
    family: ClassVar[str] = ""
    """A value of --method that chooses between it and others."""
    sizes: Mapping[str, int | None]
    """The length of each parameter of a fit, or None if it varies."""
    positive: ClassVar[tuple[str, ...]] = ()
    """The parameters that must be above 0."""
    additive: bool = False
    """Whether it moves bounds by the same margin, whatever a forecast's width."""
    by_tail: bool = False
    """Whether each bound has a margin of its own, and not one for each central pair."""
    fewest: int = 50
    """About how many rows a fit needs."""
    numeric: ClassVar[bool] = False
    """Whether `scale` is in the units of the outcome."""
    takes_probabilities: bool = False
    """Whether its values are probabilities, on whichever scale those were written."""
    takes_draws: ClassVar[bool] = False
    """Whether a forecast may have any number of values."""
    keeps_total: ClassVar[bool] = False
    """Whether it has a way to be `balanced`."""
    caveat: ClassVar[str] = ""
    """What it changes that users would not expect."""
    is_default: bool = False
    """Whether it goes before simpler corrections where the rows are too few to choose on."""
    new_column: ClassVar[str] = ""
    """Where `apply` writes the result, if it is a forecast of another kind."""

    def __init__(self, spec: ForecastSpec) -> None:
        self.spec = spec

    @abstractmethod
    def fit(self, rows: CalibrationSet) -> Fit:
        """Estimate the parameters, or raise `TooFewError`."""

    def balanced(
        self, fits: Sequence[Fit], rows: CalibrationSet, corrected: Floats, borrowed: Floats
    ) -> Sequence[Fit]:
        """Each group's fit, moved to keep a total. `borrowed` is the share that is not its own."""
        return fits

    def exposure(self, rows: CalibrationSet) -> Floats:
        """How much each row counts for in a fit."""
        return rows.totals

    @abstractmethod
    def correct(self, values: Floats, fits: Fits, codes: Integers) -> Floats:
        """The corrected values."""

    @abstractmethod
    def errors(self, values: Floats, outcome: Array) -> Errors:
        """Of values as `correct` or `uncorrected` gives them."""

    @abstractmethod
    def scale(self, values: Floats) -> Floats:
        """Each forecast's width, or else its size: what to cut the rows into bands by."""

    @abstractmethod
    def describe(self, fit: Fit) -> str:
        """The fit in a few words, for the report. A parameter may have a value for each band."""

    @property
    def method(self) -> str:
        return self.family or self.name

    @property
    def is_conformal(self) -> bool:
        """Whether its fit has a guarantee, which holds only on rows that did not choose it."""
        return self.family == "conformal"

    def outcomes(self, rows: CalibrationSet) -> Array:
        """The outcomes as `fit` and `errors` take them."""
        return rows.outcome

    def uncorrected(self, values: Floats) -> Floats:
        """What the result of `correct` is to be compared with."""
        return values

    def conformity(self, rows: CalibrationSet) -> Floats | None:
        """For a conformal correction: each row's score, of which the fit is a quantile."""
        return None

    def scale_is_precise(self, values: Floats) -> bool:
        """Whether calibrated forecasts also look so within bands of `scale`."""
        return True

    def is_sound(self, fit: Fit) -> bool:
        """Whether finite numbers from a file could be a fit of this correction."""
        return (
            fit.keys() == self.sizes.keys()
            and all(size in (None, len(fit[name])) for name, size in self.sizes.items())
            and all((fit[name] > 0).all() for name in self.positive if name in fit)
        )


def span(values: Floats, show: Any) -> str:
    """The least and the largest of a parameter's values, or the one value that they round to."""
    return " to ".join(dict.fromkeys(map(show, (float(values.min()), float(values.max())))))
