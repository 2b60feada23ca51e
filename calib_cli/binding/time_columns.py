"""When each forecast was made and what time it is for, read from the columns that say so."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from calib_cli.binding.inspection import RowInspector
from calib_cli.errors import CalibError, quoted
from calib_cli.io.cells.dates import DAY
from calib_cli.io.column_types import ColumnType, time_type
from calib_cli.io.names import Names, fold_name, member_column
from calib_cli.io.rows import unique
from calib_cli.io.source import FILE
from calib_cli.maths.arrays import Floats, Integers
from calib_cli.maths.codes import bin_of
from calib_cli.maths.ranking import run_starts
from calib_cli.options import InputOptions

_DATE_NAMES = (
    *("target_end_date", "target_date", "target_time", "ds", "valid_time", "valid_date"),
    *("forecast_timestamp", "timestamp", "date", "datetime", "date_time", "time"),
)
_ORIGIN_NAMES = (
    *("cutoff", "forecast_date", "reference_date", "origin_date", "origin", "forecast_origin"),
    *("issue_time", "init_time", "forecast_reference_time", "init", "initial_time"),
)
_HORIZON_NAMES = (
    *("horizon", "lead_time", "forecast_horizon"),
    *("prediction_timedelta", "forecast_period", "leadtime"),
)
_HORIZONS_BESIDE_AN_ORIGIN = ("step", "lead")
_EVERYDAY_NAMES = {"date", "timestamp", "datetime", "date_time", "time", "lead_time"}
"""Orders and bookings have these too, so a number called lead_time beside a date shows nothing."""


FILE_ORIGIN = "@origin"
"""The column that --origin @file adds."""
VALID_TIME = "@date"
"""The origin plus the horizon: the column that is added to join forecasts that have no date."""

_STRAY_SHARE = 0.005

Reader = Callable[[pa.RecordBatch], Floats]


class TimeColumns(NamedTuple):
    date: str | None = None
    origin: str | None = None
    horizon: str | None = None
    named: tuple[str, ...] = ()
    """The columns that --date and --origin named. They must hold times; a usual name need not."""

    @property
    def names(self) -> list[str]:
        return unique(filter(None, self[:3]))


def find_time_columns(names: Names, options: InputOptions) -> TimeColumns:
    typed = None if options.date == VALID_TIME else options.date
    date = names.require(typed, "--date") if typed else names.find(VALID_TIME)
    if options.origin == FILE and not names.find(FILE):
        if not (found := date or names.first(_DATE_NAMES)):
            raise CalibError(
                f"--origin {FILE} needs the time that each forecast is for: --date COL."
            )
        return TimeColumns(found, FILE_ORIGIN, named=(found, FILE_ORIGIN))
    origin = names.require(options.origin, "--origin") if options.origin else None
    if date and date == origin:
        raise CalibError(f"Column {quoted(date)} cannot be both --date and --origin.")
    named, rest = tuple(filter(None, (date, origin))), names.without({date, origin})
    origin = origin or rest.first(_ORIGIN_NAMES)
    # In tables from GRIB files and from WeatherBench, `time` is when the model was started.
    is_grib = names.find("valid_time") or (names.find("step") and member_column(names))
    if not origin and (is_grib or names.find("prediction_timedelta")):
        origin = rest.find("time")
    date = date or rest.without({origin}).first(_DATE_NAMES)
    more = _HORIZONS_BESIDE_AN_ORIGIN if origin and not date else ()
    return TimeColumns(date, origin, rest.first((*_HORIZON_NAMES, *more)), named)


@dataclass(frozen=True)
class TimeColumn:
    """Reads a column as numbers: dates and durations in seconds."""

    name: str
    type: ColumnType

    def __call__(self, batch: pa.RecordBatch) -> Floats:
        return self.type.parse(batch.column(self.name)).values


@dataclass(frozen=True, repr=False, eq=False)
class Timeline:
    """Each row's target time and lead time, from any two of date, origin and horizon."""

    date: TimeColumn | None
    origin: TimeColumn | None = None
    horizon: TimeColumn | None = None
    horizon_unit: float = 1.0
    """The time that a horizon of 1 stands for."""
    named: bool = False
    """Whether --date or --origin named a column."""
    targets: Floats = field(default_factory=lambda: np.empty(0))
    """The distinct target times, in order."""
    leads: Floats = field(default_factory=lambda: np.empty(0))
    """The usual lead times, in order. There are none if the file has only a date."""
    origins: Floats = field(default_factory=lambda: np.empty(0))
    """The distinct origins, in order, if the file has no date."""

    @property
    def columns(self) -> list[str]:
        return [own.name for own in (self.date, self.origin, self.horizon) if own]

    @property
    def is_forecast_horizon(self) -> bool:
        """False for a plain `date`, which may be when a case closed, and so tell its outcome."""
        return bool(self.horizon or self.named or fold_name(self.clock.name) not in _EVERYDAY_NAMES)

    @property
    def clock(self) -> TimeColumn:
        clock = self.date or self.origin
        assert clock
        return clock

    def target(self, batch: pa.RecordBatch) -> Floats:
        return self.clock(batch) if self.date else self.clock(batch) + self.lead(batch)

    def lead(self, batch: pa.RecordBatch) -> Floats:
        if self.horizon:
            return self.horizon(batch) * self.horizon_unit
        assert self.date
        assert self.origin
        return self.date(batch) - self.origin(batch)

    def bins(self, batch: pa.RecordBatch, edges: Floats) -> Integers:
        """Each row's bin of target time. A row without one is in the last."""
        return bin_of(np.fmin(self.target(batch), np.inf), edges)


def read_timeline(
    columns: TimeColumns, inspector: RowInspector, date_order: str | None, needed: bool = True
) -> Timeline | None:
    """None unless some column holds dates, or numbers that count time.

    Dates that can be read in two ways stop the run if they are `needed`, and else are passed over.
    """
    read = partial(_time_column, inspector, date_order, columns.named)
    origin = read(columns.origin, ("date", "number"), needed)
    horizon = read(columns.horizon, ("duration", "number"), needed)
    names = {fold_name(name) for name in (columns.date, columns.horizon) if name}
    everyday = not origin and not columns.named and names <= _EVERYDAY_NAMES
    if everyday and horizon and horizon.type.holds == "number":
        horizon = None
    date = read(columns.date, ("date", "number"), needed and bool(origin or horizon))
    if date and origin and date.type.holds == origin.type.holds:
        timeline = _measured(Timeline(date, origin, named=bool(columns.named)), inspector)
        if _is_plausible(timeline):
            return timeline
    if date and origin and len(columns.named) == 2:
        raise CalibError(
            f"--origin {quoted(origin.name)} must hold the times at which the forecasts for "
            f"{quoted(date.name)} were made: dates if those are dates, and none of them later."
        )
    clock = date or origin
    if clock and horizon and (horizon.type.holds == "number" or clock.type.holds == "date"):
        unit = 1.0
        if horizon.type.holds == "number" and (date or clock.type.holds == "date"):
            unit = _horizon_unit(clock, horizon, inspector)
        return _measured(Timeline(date, None if date else origin, horizon, unit), inspector)
    return _measured(Timeline(date), inspector) if date else None


def _horizon_unit(clock: TimeColumn, horizon: TimeColumn, inspector: RowInspector) -> float:
    """A number counts the clock's steps, unless it looks like a weather model's hours."""
    step = smallest_step(_distinct(inspector, [clock.name], clock))
    if clock.type.holds != "date":
        return step or 1.0
    values = _distinct(inspector, [horizon.name], horizon)
    spaced = smallest_step(values) in (3, 6, 12, 24) or fold_name(horizon.name) == "lead_time"
    hours = spaced and step <= DAY and len(values) and values[-1] >= 24 and not values[-1] % 12
    return min(step or 3600.0, 3600.0) if hours else step or DAY


def _time_column(
    inspector: RowInspector,
    date_order: str | None,
    named: Sequence[str],
    name: str | None,
    holding: Sequence[str],
    needed: bool,
) -> TimeColumn | None:
    if name is None or name not in inspector.rows.types:
        return None
    try:
        found = time_type(inspector.rows, name, date_order)
    except CalibError:
        if needed or name in named:
            raise
        return None
    if found.holds not in holding and name in named:
        raise CalibError(f"Column {quoted(name)} must hold dates, or numbers that count time.")
    return TimeColumn(name, found) if found.holds in holding else None


def _measured(timeline: Timeline, inspector: RowInspector) -> Timeline:
    columns = timeline.columns
    leads = _usual_leads(timeline, inspector) if len(columns) > 1 else timeline.leads
    origins = timeline.origins if timeline.date else _distinct(inspector, columns, timeline.clock)
    targets = _distinct(inspector, columns, timeline.target)
    return replace(timeline, targets=targets, leads=leads, origins=origins)


def _usual_leads(timeline: Timeline, inspector: RowInspector) -> Floats:
    """The distinct lead times, less stray ones: a date of 1900 or 9999 must not set the overlap."""
    sketch = inspector.sketch(timeline.columns, timeline.lead)
    if not len(values := sketch.points[0]):
        return values
    low, high = sketch.percentiles(np.array([_STRAY_SHARE, 1 - _STRAY_SHARE]))
    room = 2 * max(high - low, abs(high))
    leads = values[run_starts(values)]
    return np.compress((leads >= low - room) & (leads <= high + room), leads)


def _distinct(inspector: RowInspector, columns: Sequence[str], read: Reader) -> Floats:
    values = inspector.sketch(columns, partial(_unique, read)).points[0]
    return values[run_starts(values)]


def _unique(read: Reader, batch: pa.RecordBatch) -> Floats:
    return np.asarray(pa.array(read(batch)).unique())


def _is_plausible(timeline: Timeline) -> bool:
    """A number called origin or cutoff may well be a country's code or a threshold."""
    if not len(timeline.leads) or timeline.clock.type.holds == "date":
        return bool(len(timeline.leads))
    targets = timeline.targets
    return bool(0 <= timeline.leads[0] <= np.ptp(targets) + (smallest_step(targets) or 1))


def smallest_step(times: Floats) -> float:
    """The shortest time between these distinct, sorted times, or 0 if there is only one."""
    return float(np.diff(times).min()) if len(times) > 1 else 0.0
