"""Which rows are not independent: as the user says, or as the layout shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from calib_cli.binding.contents import RowContents
from calib_cli.binding.producers import (
    EVERYDAY_NAMES,
    HORIZON_NAMES,
    ORIGIN_NAMES,
    TARGET_TIME_NAMES,
)
from calib_cli.maths.arrays import Floats
from calib_cli.sources.dates import DAY
from calib_cli.sources.keys import Hashes, hash_floats
from calib_cli.sources.names import Names, fold
from calib_cli.sources.pivot import key_of
from calib_cli.sources.scales import Scale, scale_of
from calib_cli.sources.shuffle import Keyer

_UNITS = ((DAY, "day"), (3600.0, "hour"), (60.0, "minute"), (1.0, "second"))


class Clustering(NamedTuple):
    columns: Sequence[str]
    keyer: Keyer
    description: str
    assumed: bool = False
    """Whether it was read off the layout rather than asked for."""


def by_columns(columns: Sequence[str], assumed: bool = False) -> Clustering:
    return Clustering(columns, partial(key_of, columns), ", ".join(columns), assumed)


def time_columns(names: Names) -> dict[str, str]:
    """Of origin, target time and horizon, two that the file has."""
    usual = {"target": TARGET_TIME_NAMES, "origin": ORIGIN_NAMES, "horizon": HORIZON_NAMES}
    found = {role: name for role, spellings in usual.items() if (name := names.first(spellings))}
    return found if len(found) > 1 and not {*map(fold, found.values())} <= EVERYDAY_NAMES else {}


@dataclass(frozen=True)
class _Reader:
    name: str
    scale: Scale

    def __call__(self, batch: pa.RecordBatch) -> Floats:
        return self.scale.parse(batch.column(self.name)).values

    def points(self, contents: RowContents) -> Floats:
        """The values in order."""
        return contents.sketch([self.name], self).points[0]


def by_time(
    columns: dict[str, str], contents: RowContents, date_order: str | None
) -> Clustering | None:
    """Blocks of target time as long as the longest horizon: errors within one overlap."""
    read: dict[str, _Reader] = {}
    # The target goes last, so that nobody is asked about its dates if origin is an airport.
    for role, name in reversed(columns.items()):
        if role != "target" or read:
            scale = scale_of(contents.rows, name, date_order, lenient=True)
            if scale.holds == "number" or (scale.holds == "date" and role != "horizon"):
                read[role] = _Reader(name, scale)
    clock = read.get("target") or read.get("origin")
    if len(read) < 2 or clock is None or not len(times := clock.points(contents)):
        return None
    steps = np.diff(times)
    step = float(steps[steps > 0].min()) if steps.any() else 1.0
    leads = _leads(read, contents, times[-1] - times[0] + step)
    if not len(leads) and "horizon" in read:
        leads = step * read["horizon"].points(contents)
    if not len(leads):
        return None
    length = max(float(leads[-1]), step)
    span = _duration(length) if clock.scale.holds == "date" else f"{length:g}"
    keyer = TimeBlocks(clock, float(times[0]), length)
    return Clustering([clock.name], keyer, f"blocks of {span} in {clock.name}", assumed=True)


def _leads(read: dict[str, _Reader], contents: RowContents, span: float) -> Floats:
    """From origin to target, in order. Empty if the two are not times on one clock."""
    origin, target = read.get("origin"), read.get("target")
    if not origin or not target or origin.scale.holds != target.scale.holds:
        return np.empty(0)
    leads = contents.sketch([origin.name, target.name], partial(_lead, origin, target)).points[0]
    # A number called origin or cutoff may well be a country's code or a threshold.
    related = origin.scale.holds == "date" or (len(leads) and 0 <= leads[0] <= span)
    return leads if related else np.empty(0)


def _duration(seconds: float) -> str:
    size, unit = next((pair for pair in _UNITS if seconds % pair[0] == 0), _UNITS[-1])
    return f"{seconds / size:g} {unit}{'' if seconds == size else 's'}"


def _lead(origin: _Reader, target: _Reader, batch: pa.RecordBatch) -> Floats:
    return target(batch) - origin(batch)


@dataclass(frozen=True)
class TimeBlocks:
    clock: _Reader
    start: float
    length: float

    def __call__(self, batch: pa.RecordBatch) -> Hashes:
        return hash_floats(np.floor((self.clock(batch) - self.start) / self.length + 1e-9))
