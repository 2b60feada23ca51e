"""Weather models write rain as a running total from the start of the run. Gauges do not."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from calib_cli.errors import CalibError, quoted
from calib_cli.io.cells.durations import parse_durations
from calib_cli.io.cells.temporal import duration_text
from calib_cli.maths.arrays import Floats, Integers

_USUAL_NAMES = ("tp", "total_precipitation")
_VALUES_TO_JUDGE = 1 << 16
_PACKING_NOISE = 0.01
"""GRIB rounds each step apart, so a total may fall a little: by this share of all its rises."""


class Accumulation(NamedTuple):
    """How to turn a running total into the amount in the `period` that ends at each step."""

    dim: str
    period: float
    """In seconds."""
    earlier: Integers
    """For each step: the position of the one a period before, where that is in the file."""
    sign: Floats
    """1 where it is; 0 where the period starts with the run; and else NaN."""

    def amounts(self, totals: Any, block: dict[str, slice]) -> Any:
        """An xarray variable for this block."""
        steps = block.get(self.dim, slice(None))
        own = totals.isel({**block, self.dim: slice(None)}, missing_dims="ignore").load()
        sign = type(own)(self.dim, self.sign[steps].astype(own.dtype))
        before = own.isel({self.dim: self.earlier[steps]}).where(sign != 0, 0) * sign
        return (own.isel({self.dim: steps}) - before).clip(min=0)

    def notice(self, name: str) -> str:
        return (
            f"{quoted(name)} is a running total, so its rise over {duration_text(self.period)} is"
            " taken at each step. If the outcomes cover another period, give"
            " it as --accumulation 24h; or none, to keep the totals."
        )


def accumulation_of(array: Any, typed: str | None) -> Accumulation | None:
    """None unless this xarray array is marked or named as a total, and does only rise."""
    is_marked = array.attrs.get("GRIB_stepType") == "accum" or array.name in _USUAL_NAMES
    dim = next((own for own in array.dims if array[own].dtype.kind == "m"), None)
    if typed == "none" or not (is_marked and dim and array.dtype.kind == "f"):
        return None
    leads = array[dim].values / np.timedelta64(1, "s")
    if len(leads) < 2 or not (np.diff(leads) > 0).all() or not _only_rises(array, dim):
        return None
    period = float(parse_durations(pa.array([typed])).values[0]) if typed else np.diff(leads).max()
    if not period > 0:
        raise CalibError(f"--accumulation {quoted(typed)} must be a time such as 24h, or none.")
    earlier = np.searchsorted(leads, leads - period)
    sign = np.select([leads[earlier] == leads - period, leads == period], [1, 0], np.nan)
    return Accumulation(dim, period, earlier, sign)


def _only_rises(array: Any, dim: str) -> bool:
    """An attribute outlives the subtraction that makes it untrue, so the values must agree."""
    others = [own for own in array.dims if own != dim]
    each = max(round((_VALUES_TO_JUDGE / array.sizes[dim]) ** (1 / max(len(others), 1))), 1)
    some = array.isel({own: slice(None, None, -(-array.sizes[own] // each) or 1) for own in others})
    changes = np.diff(some.values, axis=array.get_axis_num(dim))
    return bool(-changes[changes < 0].sum() <= _PACKING_NOISE * changes[changes > 0].sum())
