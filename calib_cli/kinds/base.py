"""What a kind of forecast is: it reads its columns and says what its claims and scores are.

Slices, weights, clusters, tests and reports are the engine's, and the same for every kind.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from calib_cli.inference.measure import Measured
from calib_cli.inference.shapes import Sample, Shape
from calib_cli.inference.survey import Survey, Surveyed
from calib_cli.kinds.corrections.base import Correction
from calib_cli.kinds.faults import Evidence, Fault
from calib_cli.kinds.outcomes import Numbers, Outcome
from calib_cli.kinds.picks import Contents, Header, Picks
from calib_cli.maths.arrays import Array, Flags, Floats
from calib_cli.report.audit import Display
from calib_cli.report.curves import Curve
from calib_cli.report.estimate import Estimate

Forecast = TypeVar("Forecast")


class Used(NamedTuple, Generic[Forecast]):
    """Rows that have both a forecast and an outcome."""

    batch: pa.RecordBatch
    forecast: Forecast
    outcome: Any
    weight: Floats | None


class Whole(NamedTuple):
    """What is known of all of a model's rows, once they have been tested."""

    measured: Measured
    samples: Mapping[str, Sample]
    passed: bool
    fault: Fault | None


class Kind(ABC, Generic[Forecast]):
    """An instance is bound to one model's columns."""

    name: ClassVar[str]
    forecast_options: ClassVar[tuple[str, ...]]
    """The options that name its forecast's columns."""
    other_options: ClassVar[tuple[str, ...]] = ()
    outcome_options: ClassVar[tuple[str, ...]] = ("observed",)
    label_options: ClassVar[tuple[str, ...]] = ()
    """Those whose columns hold labels, to be kept as typed. The rest hold numbers."""
    features: ClassVar[tuple[str, ...]] = ("@prediction",)
    rivals: ClassVar[str] = ""
    """An option that names one column, so that several columns are several models."""
    sided: ClassVar[str] = "two"
    fixed_labels: ClassVar[bool] = True
    """Whether all forecasts in long rows share their labels, as levels do and draws need not."""
    tests_by_outcome: ClassVar[bool] = False
    level_is_asked: ClassVar[bool] = False
    """Whether --level asks its correction for a coverage, and says nothing of its columns."""

    outcome: Outcome | None = None
    display: Display
    score: str = ""
    """The mean by which models are compared: a proper score, lower being better."""
    obstacle: str = ""
    """Why these forecasts can never pass, if they cannot."""
    notices: Sequence[str] = ()
    needs_survey: bool = True
    """False if `prepare` can do without `survey` when every forecast is whole."""
    corrections: tuple[str, ...] = ()
    """The values of --method, the default first."""
    uncorrectable: str = (
        "no rescaling of their columns is sure to keep their meaning. Recalibrate the "
        "probabilities that they were made from (--prob, or --probs with --level for sets), "
        "or refit the model"
    )
    """Why there are no `corrections`, and what to do instead."""

    @abstractmethod
    def __init__(self, picks: Picks, contents: Contents) -> None: ...

    @classmethod
    def guess(cls, header: Header) -> Iterable[dict[str, Any]]:
        """The options for each way that the usual names could be read as this kind."""
        return ()

    @classmethod
    def guess_by_outcomes(cls, header: Header, outcomes: Sequence[str]) -> Iterable[dict[str, Any]]:
        """Likewise from the first few distinct outcomes, when names alone gave nothing."""
        return ()

    @classmethod
    def outcomes_needed(cls, options: Mapping[str, Any]) -> tuple[str, ...]:
        return cls.outcome_options

    @classmethod
    def fits(cls, picks: Picks) -> bool:
        """Whether columns named by options that it shares with another kind are of this one."""
        return True

    @classmethod
    def lists_outcome(cls, picks: Picks, contents: Contents, label_column: str) -> bool:
        """Whether long rows have an outcome for each label, rather than one for the forecast."""
        return False

    @abstractmethod
    def read(self, batch: pa.RecordBatch) -> tuple[Forecast, Flags | None]:
        """The forecasts, and which rows have none. What cannot be a forecast is refused."""

    def survey(self, rows: Used[Forecast]) -> Iterable[Surveyed]:
        return ()

    def prepare(self, survey: Survey, curve_bins: int) -> None:
        """Fix the claims, now that the survey of all rows is in."""

    @abstractmethod
    def assess(self, rows: Used[Forecast]) -> Iterable[Shape]: ...

    @abstractmethod
    def feature(self, name: str, forecast: Forecast) -> Floats:
        """One of `features`, for each row."""

    def regressors(self, rows: Used[Forecast]) -> tuple[list[Array], list[Array]]:
        """Numbers known before the outcome, and after: to spot a column that restates it."""
        centre = self.feature("@prediction", rows.forecast)
        error = rows.outcome - centre
        known = [self.feature(name, rows.forecast) for name in self.features]
        return known, [rows.outcome, np.abs(error), error**2]

    def derive(self, measured: Measured) -> dict[str, Estimate]:
        """Metrics that follow from the rates and means."""
        return {}

    def order(self, name: str, sample: Sample) -> dict[str, float]:
        """The metrics of one `Ordered` shape, in one slice."""
        return {}

    def curves(self, whole: Whole) -> dict[str, Curve]:
        return {}

    @abstractmethod
    def diagnose(self, evidence: Evidence) -> Fault:
        """The likely fault of a failing slice."""

    def correction(self, method: str, level: str | None) -> Correction:
        """One of `corrections`, bound to these columns. Its code is imported only here."""
        raise NotImplementedError

    def default_correction(self, level: str | None) -> str:
        return self.corrections[0]

    def observe_numbers(self, picks: Picks) -> None:
        if "observed" in picks.columns:
            self.outcome = Numbers(picks.columns["observed"])
