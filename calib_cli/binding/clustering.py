"""Which rows are not independent: as the user says, or as the layout shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from calib_cli.binding.contents import RowContents
from calib_cli.binding.producers import HORIZON_NAMES, ORIGIN_NAMES, TARGET_TIME_NAMES
from calib_cli.maths.arrays import Floats
from calib_cli.report.text import number
from calib_cli.sources.dates import DAY
from calib_cli.sources.keys import Hashes, hash_floats
from calib_cli.sources.names import Names
from calib_cli.sources.pivot import key_of
from calib_cli.sources.scales import Scale, scale_of
from calib_cli.sources.shuffle import Keyer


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
    return found if len(found) > 1 else {}


@dataclass(frozen=True)
class _Reader:
    name: str
    scale: Scale

    def __call__(self, batch: pa.RecordBatch) -> Floats:
        return self.scale.parse(batch.column(self.name)).values


def by_time(
    columns: dict[str, str], contents: RowContents, date_order: str | None
) -> Clustering | None:
    """Blocks of target time as long as the longest horizon: errors within one overlap."""
    scales = {role: scale_of(contents.rows, name, date_order) for role, name in columns.items()}
    read = {
        role: _Reader(columns[role], scale)
        for role, scale in scales.items()
        if scale.holds != "text"
    }
    clock = read.get("target") or read.get("origin")
    if clock is None:
        return None
    times = contents.sketch([clock.name], clock).points[0]
    steps = np.diff(times)
    if not len(times):
        return None
    step = float(steps[steps > 0].min()) if steps.any() else 1.0
    if {"origin", "target"} <= read.keys() and scales["origin"].holds == scales["target"].holds:
        lead = partial(_lead, read["origin"], clock)
        longest = contents.sketch([columns["origin"], clock.name], lead).points[0].max(initial=0)
    elif "horizon" in read and scales["horizon"].holds == "number":
        longest = step * contents.sketch([columns["horizon"]], read["horizon"]).points[0].max(
            initial=0
        )
    else:
        return None
    length = max(float(longest), step)
    unit = (
        f"{number(length / DAY).rstrip('0').rstrip('.') if length % DAY else int(length / DAY)}"
        " days"
        if clock.scale.holds == "date"
        else f"{length:g}"
    )
    keyer = partial(_block, clock, float(times[0]), length)
    return Clustering([clock.name], keyer, f"blocks of {unit} in {clock.name}", assumed=True)


def _lead(origin: _Reader, target: _Reader, batch: pa.RecordBatch) -> Floats:
    return target(batch) - origin(batch)


def _block(clock: _Reader, start: float, length: float, batch: pa.RecordBatch) -> Hashes:
    return hash_floats(np.floor((clock(batch) - start) / length + 1e-9))
