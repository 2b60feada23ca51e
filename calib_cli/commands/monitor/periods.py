"""Cutting a log into periods: what each one holds, and which are ripe to be counted."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calib_cli.binding.plan import Models, Plan, TruthDates
from calib_cli.binding.time_columns import TimeColumn, Timeline, find_time_columns
from calib_cli.commands.monitor.late_outcomes import with_outcomes
from calib_cli.commands.monitor.value_hashes import hash_values
from calib_cli.engine.usable_rows import ForecastReader
from calib_cli.errors import CalibError, quoted
from calib_cli.execution.workspace import Workspace
from calib_cli.io.cells.arrow import flags
from calib_cli.io.cells.durations import parse_durations
from calib_cli.io.cells.hashing import Hashes, combine
from calib_cli.io.cells.numbers import number_in, parse_numbers
from calib_cli.io.cells.periods import period_label, period_starts
from calib_cli.io.cells.row_errors import refuse
from calib_cli.io.cells.text import encode
from calib_cli.io.column_types import ColumnType, time_type
from calib_cli.io.names import Names, fold_name
from calib_cli.io.reshaping.shuffle import shuffle
from calib_cli.io.rows import Part, Rows
from calib_cli.maths.arrays import Flags, Floats, Integers
from calib_cli.options import MonitorOptions

MOST_PERIODS = {"date": 100_000, "number": 10_000}
"""Numbers with more distinct values than this are more likely seconds than steps."""
UNDATED = -math.inf
"""Stands for the period of rows that have no date."""


class Calendar(NamedTuple):
    """Finds each row's period. Where the column holds numbers, each number is a period."""

    column: TimeColumn
    unit: str | None

    def times(self, batch: pa.RecordBatch) -> Floats:
        """As the local clock shows them. A cell that holds no time is refused."""
        name, kind = self.column.name, self.column.type
        values, bad = kind.parse(batch.column(name))
        refuse(batch, name, bad, f"is not a {kind.holds}. Mend the cell, or leave it blank")
        return kind.clock(batch.column(name)) if kind.zoned else values

    def starts(self, times: Floats) -> Floats:
        starts = period_starts(times, self.unit) if self.unit else times
        return np.where(np.isfinite(starts), starts, UNDATED)

    def label(self, start: float) -> str:
        return period_label(start, self.unit) if self.unit else self.column.type.text(start)

    def duration(self, typed: str) -> float:
        """The value of --wait, in the units of the column."""
        value = number_in(typed)
        if self.unit and value != 0:
            value = parse_durations(pa.array([typed])).values[0]
        if value is None or not 0 <= value < math.inf:
            form = "a time with its unit, such as 30d or 12h"
            form = form if self.unit else f"a number, as {quoted(self.column.name)} holds numbers"
            raise CalibError(f"--wait {quoted(typed)} must be {form}.")
        return float(value)


def calendar_of(plan: Plan, options: MonitorOptions) -> Calendar:
    used = {*plan.roles.forecast, *plan.roles.outcome}
    names = Names([name for name in plan.rows.types if name not in used], "The log")
    if not (name := find_time_columns(names, options).date):
        raise CalibError("Name the column by which the log is cut into periods: --date COL.")
    column = TimeColumn(name, time_type(plan.rows, name, options.date_order))
    # Until 202613 arrives, weeks that are written as 202601 look like months.
    if column.type.digits and not options.every and not _has_days(plan.rows, name):
        column = TimeColumn(name, ColumnType("number"))
    if column.type.holds not in MOST_PERIODS:
        raise CalibError(f"Column {quoted(name)} must hold dates, or numbers that count time.")
    if column.type.holds == "number" and options.every:
        raise CalibError(
            f"--every needs dates, and {quoted(name)} holds numbers. Without --every, each number "
            "is a period."
        )
    # Weekly or monthly dates need no unit of their own: each falls on a different day.
    return Calendar(column, (options.every or "day") if column.type.holds == "date" else None)


def _has_days(rows: Rows, name: str) -> bool:
    return any((parse_numbers(b.column(0)).values > 1e6).any() for b in rows.batches([name]))


@dataclass
class Period:
    """What one period holds. Only rows with a forecast count, once for each model."""

    rows: int
    missing: int
    """How many of them have no outcome."""
    last: float
    """The time of its last row."""
    newest_origin: float
    """When its newest forecast was made, or `last` if the log does not say."""
    digest: int
    parts: set[int] = field(default_factory=set)
    """The positions of the parts that hold its rows."""

    def merge(self, other: "Period") -> None:
        self.rows += other.rows
        self.missing += other.missing
        self.last = max(self.last, other.last)
        self.newest_origin = max(self.newest_origin, other.newest_origin)
        self.digest = (self.digest + other.digest) % 2**64
        self.parts |= other.parts


@dataclass(frozen=True, repr=False, eq=False)
class _Survey:
    reader: ForecastReader
    """This reader ignores outcomes, so that it keeps the rows without one."""
    models: Models
    calendar: Calendar
    timeline: Timeline | None
    hashed: Sequence[str]
    hashed_until: float

    @np.errstate(all="ignore")
    def __call__(self, part: Part) -> dict[float, Period]:
        found: dict[float, Period] = {}
        for batch in part.read(self.reader.columns, self.reader.batch_rows):
            for model, _, rows in self.reader.placed(batch):
                outcome = self.models[model].outcome
                late = outcome.read(rows.batch)[1] if outcome else None
                for start, period in self._periods(rows.batch, late, rows.frequency):
                    _add(found, start, period)
            _require_few_periods(self.calendar, found)
        return found

    def _periods(
        self, batch: pa.RecordBatch, late: Flags | None, frequency: Floats | None
    ) -> Iterator[tuple[float, Period]]:
        times = self.calendar.times(batch)
        # Times repeat, so the period of each is found only once.
        distinct, by_time = _distinct(times)
        starts, period_of = _distinct(self.calendar.starts(distinct))
        codes, count = period_of.take(by_time), len(starts)
        last, origins = np.full((2, count), -np.inf)
        np.maximum.at(last, period_of, distinct)
        if self.timeline:
            lead, (least, most) = self.timeline.lead(batch), self.timeline.leads[[0, -1]]
            usual = (least <= lead) & (lead <= most)
            np.maximum.at(origins, codes[usual], (times - lead)[usual])
        digests = np.zeros(count, np.uint64)
        if starts.min() <= self.hashed_until:
            hashes = combine((hash_values(batch.column(name)) for name in self.hashed), len(batch))
            hashes = hashes if frequency is None else hashes * frequency.astype(np.uint64)
            np.add.at(digests, codes, hashes)

        def rows_among(chosen: Flags | slice) -> Integers:
            weights = None if frequency is None else frequency[chosen]
            return np.bincount(codes[chosen], weights, count).astype(int)

        rows, missing = rows_among(slice(None)), rows_among(slice(0) if late is None else late)
        columns = rows, missing, last, origins if self.timeline else last, digests
        periods = map(Period, *(own.tolist() for own in columns))
        return zip(starts.tolist(), periods, strict=True)


def _distinct(values: Floats) -> tuple[Floats, Integers]:
    """The distinct values, and each one's position among them. A partition has only one."""
    if values.min() == values.max():
        return values[:1], np.zeros(len(values), np.intp)
    distinct, codes = encode(pa.array(values))
    return distinct.to_numpy(), codes


def survey(
    plan: Plan, calendar: Calendar, hashed_until: float, workspace: Workspace
) -> dict[float, Period]:
    """Every period, in order. Those that start after `hashed_until` have no true digest."""
    timeline, roles = lead_times(plan), plan.roles
    # With one column of the forecast, a digest notices outcomes that change places.
    hashed = [*sorted(roles.outcome, key=fold_name), min(roles.forecast, key=fold_name)]
    unsliced = replace(with_outcomes(plan, lambda *_: None), groups=(), features=())
    times = [calendar.column.name, *(timeline.columns if timeline else ())]
    reader = ForecastReader.of(unsliced, times)
    task = _Survey(reader, plan.models, calendar, timeline, hashed, hashed_until)
    found: dict[float, Period] = {}
    for index, of_part in enumerate(workspace.map(task, plan.rows.parts, "Dating")):
        for start, period in of_part.items():
            _add(found, start, replace(period, parts={index}))
        _require_few_periods(calendar, found)
    return dict(sorted(found.items()))


def _add(found: dict[float, Period], start: float, period: Period) -> None:
    if found.setdefault(start, period) is not period:
        found[start].merge(period)


def newest_observed(truth: TruthDates, calendar: Calendar) -> float:
    """The latest time for which --truth has an outcome. Dates in the future are strays."""
    rows, newest = truth.rows, -math.inf
    kind = time_type(rows, truth.date, calendar.column.type.date_order)
    if kind.holds != calendar.column.type.holds:
        return newest
    for batch in rows.batches([truth.date, truth.outcome]):
        times = kind.parse(batch.column(0)).values
        known = ~flags(pc.is_null(batch.column(1), nan_is_null=True))
        past = times <= (time.time() if calendar.unit else math.inf)
        newest = times[known & past].max(initial=newest)
    return float(newest)


def lead_times(plan: Plan) -> Timeline | None:
    timeline = plan.dependence.timeline
    return timeline if timeline and len(timeline.leads) else None


def _require_few_periods(calendar: Calendar, found: Mapping[float, Period]) -> None:
    if len(found) > (most := MOST_PERIODS[calendar.column.type.holds]):
        fix = (
            "Give a longer --every." if calendar.unit else "If it counts seconds, save it as dates."
        )
        raise CalibError(
            f"Column {quoted(calendar.column.name)} is past the limit of {most:,} periods. {fix}"
        )


def holding(plan: Plan, periods: Iterable[Period]) -> Plan:
    """The plan with only those parts that hold rows of these periods."""
    parts = sorted(set().union(*(own.parts for own in periods)))
    return replace(plan, rows=replace(plan.rows, parts=[plan.rows.parts[at] for at in parts]))


def plans_by_period(
    plan: Plan, calendar: Calendar, periods: Sequence[float], workspace: Workspace
) -> list[Plan]:
    """A plan with the rows of each of these periods, which are in order. The log is read once."""
    starts, name = np.array(periods), calendar.column.name
    times = timeline.columns if (timeline := lead_times(plan)) else ()
    columns = ForecastReader.of(plan, [name, *times, *plan.dependence.columns]).columns
    rows = plan.rows.filter([name], partial(_is_among, calendar, starts))
    rows = shuffle(rows, columns, partial(_position, calendar, starts), len(starts), workspace)
    types = {name: rows.types[name] for name in columns}
    return [replace(plan, rows=Rows([part], types)) for part in rows.parts]


def _starts_of(calendar: Calendar, batch: pa.RecordBatch) -> Floats:
    return calendar.starts(calendar.column.type.clock(batch.column(calendar.column.name)))


def _is_among(calendar: Calendar, starts: Floats, batch: pa.RecordBatch) -> Flags:
    return np.isin(_starts_of(calendar, batch), starts)


def _position(calendar: Calendar, starts: Floats, batch: pa.RecordBatch) -> Hashes:
    return np.searchsorted(starts, _starts_of(calendar, batch)).astype(np.uint64)
