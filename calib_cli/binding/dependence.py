"""Which rows are not independent: as the user says, or as the layout or the rows show."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from calib_cli.binding.inspection import RowInspector
from calib_cli.binding.time_columns import TimeColumns, Timeline, read_timeline, smallest_step
from calib_cli.io.cells.hashing import Hashes, hash_cells, hash_floats
from calib_cli.io.cells.row_errors import ROW
from calib_cli.io.cells.temporal import duration_text
from calib_cli.io.names import Names
from calib_cli.io.reshaping.pivot import key_of
from calib_cli.io.reshaping.shuffle import Keyer
from calib_cli.kinds.base import Kind
from calib_cli.maths.arrays import Floats, Integers

FEWEST_VALUES = 30
"""A column with fewer distinct values names groups, and is never a cluster by default."""
MOST_PERIODS = 128

_ID_NAME = re.compile(
    r"(?i:(.*[ _.-])?(id|uuid)|patient|subject|participant|person|user|customer|client|account"
    r"|household|device|session|series|mrn|usubjid|(patient|subject|user|customer)_?(id|no|number))"
    r"|.*[a-z]I[dD]"
)
_SERIES_NAME = re.compile(r"(?i)series|(unique|series|time_?series|ts|item)[ _.-]?id")
_MOST_IDS = 8


@dataclass(frozen=True, repr=False, eq=False)
class Overlap:
    """Errors are correlated across target times, as far as a forecast reaches.

    The rows are summed by period: one target time, or a few neighbouring ones in a long history.
    """

    timeline: Timeline
    added_lead: float
    """Added to each lead time, so that a forecast for the present reaches one step."""
    measured: bool = False
    """Whether `added_lead` is a correlation length that was measured, there being no lead time."""

    @property
    def times_per_period(self) -> int:
        return math.ceil(len(self.timeline.targets) / MOST_PERIODS)

    @property
    def starts(self) -> Floats:
        """The first time of each period."""
        return self.timeline.targets[:: self.times_per_period]

    def periods(self, batch: pa.RecordBatch) -> tuple[Integers, Floats]:
        """Each row's period, and how far back in time its error reaches."""
        timeline, lead = self.timeline, np.zeros(len(batch))
        if not self.measured:
            lead = np.clip(np.nan_to_num(timeline.lead(batch)), *timeline.leads[[0, -1]])
        return timeline.bins(batch, self.starts[1:]), lead + self.added_lead


class Clustering(NamedTuple):
    columns: Sequence[str]
    keyer: Keyer
    description: str
    reason: str = ""
    """Why it applies unasked. It is empty for --cluster."""
    overlap: Overlap | None = None
    """For clusters in time. An audit then uses this, and never brings a cluster's rows together."""
    spares_own_table: bool = False
    """Whether a table by the clusters' own column takes the rows in each slice as independent."""


class Dependence(NamedTuple):
    """A clustering if one is known, and candidates for one, which the second pass screens."""

    clustering: Clustering | None = None
    timeline: Timeline | None = None
    ids: Sequence[str] = ()
    series: Overlap | None = None
    """A time column without a horizon."""
    row_order: bool = False

    @property
    def columns(self) -> list[str]:
        found = self.clustering.columns if self.clustering else ()
        return [*found, *self.ids, *(self.series.timeline.columns if self.series else ())]


def is_series_name(name: str) -> bool:
    return bool(_SERIES_NAME.fullmatch(name.strip()))


def id_columns(names: Names) -> list[str]:
    return [name for name in names if _ID_NAME.fullmatch(name.strip())][:_MOST_IDS]


def dependence_of(
    cluster: Sequence[str] | None,
    times: TimeColumns,
    ids: Sequence[str],
    shared_key: Sequence[str],
    kind: type[Kind[Any]],
    inspector: RowInspector,
    date_order: str | None,
) -> Dependence:
    """`cluster` is empty for --cluster none. `shared_key` joins many forecasts to one outcome."""
    timeline = None
    if cluster is None or len(times.names) > 1:
        timeline = read_timeline(times, inspector, date_order, needed=cluster is None)
    if cluster is not None:
        return Dependence(_by_columns(cluster) if cluster else None, timeline)
    types = inspector.rows.types
    ids = [name for name in ids if name in types and not types[name].num_fields]
    if timeline and len(timeline.leads) and len(timeline.targets):
        # A series that is always off is a fault to find, and no chance effect of its own.
        subjects = [name for name in ids if not is_series_name(name)]
        return Dependence(_overlapping(timeline), timeline, subjects)
    if shared_key:
        reason = "Several forecasts share an observation"
        return Dependence(_by_columns(shared_key)._replace(reason=reason))
    long_series = timeline and kind.numeric and len(timeline.targets) >= FEWEST_VALUES
    return Dependence(
        ids=ids,
        series=Overlap(timeline, 0.0, measured=True) if timeline and long_series else None,
        row_order=True,
    )


def _by_columns(columns: Sequence[str]) -> Clustering:
    return Clustering(columns, partial(key_of, columns), ", ".join(columns))


def _overlapping(timeline: Timeline) -> Clustering:
    targets, leads = timeline.targets, timeline.leads
    step = smallest_step(targets) or smallest_step(leads) or timeline.horizon_unit
    overlap = Overlap(timeline, step - leads[0] if leads[0] <= 0 else 0.0)
    return _in_time(overlap, max(float(leads[-1]), step), "Forecasts overlap in time")


def _in_time(overlap: Overlap, length: float, reason: str) -> Clustering:
    timeline = overlap.timeline
    span = duration_text(length) if timeline.clock.type.holds == "date" else f"{length:g}"
    keyer = TimeBlocks(
        timeline, float((timeline.targets if timeline.date else timeline.origins)[0]), length
    )
    description = f"blocks of at least {span} in {timeline.clock.name}"
    return Clustering(timeline.columns, keyer, description, reason, overlap, overlap.measured)


@dataclass(frozen=True)
class TimeBlocks:
    timeline: Timeline
    start: float
    length: float

    def __call__(self, batch: pa.RecordBatch) -> Hashes:
        return hash_floats(np.floor((self.timeline.clock(batch) - self.start) / self.length + 1e-9))


def by_id(name: str) -> Clustering:
    reason = f"Rows with the same {name} miss together"
    return Clustering([name], partial(id_keys, name), name, reason, spares_own_table=True)


def id_keys(name: str, batch: pa.RecordBatch) -> Hashes:
    """A row without an id is a cluster of its own."""
    keys = hash_cells(batch.column(name))
    missing = keys == hash_floats(np.array([np.nan]))[0]
    return np.where(missing, ~hash_cells(batch.column(ROW)), keys) if missing.any() else keys


def by_runs_of_times(series: Overlap, count: int) -> Clustering:
    length = count * float(np.median(np.diff(series.timeline.targets)))
    overlap = Overlap(series.timeline, length, measured=True)
    return _in_time(overlap, length, "Rows that are near in time miss together")


def by_runs_of_rows(length: int) -> Clustering:
    keyer = partial(_run_keys, length)
    return Clustering([ROW], keyer, f"runs of {length:,} rows", "Neighbouring rows miss together")


def _run_keys(length: int, batch: pa.RecordBatch) -> Hashes:
    return hash_cells(pa.array(batch.column(ROW).to_numpy() // length))
