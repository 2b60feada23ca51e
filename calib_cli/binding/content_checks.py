"""What was guessed from the columns' names, checked against the first rows."""

from typing import Any

import numpy as np
import pyarrow as pa

from calib_cli.binding.column_selection import TRUTH_PREFIX, Selected
from calib_cli.binding.inputs import Inputs
from calib_cli.binding.inspection import FileInspector
from calib_cli.binding.plan import Plan
from calib_cli.binding.producers import OUTCOME_NAMES
from calib_cli.columns.matrix import either
from calib_cli.errors import CalibError, quoted
from calib_cli.io.cells.numbers import parse_numbers
from calib_cli.io.formats.base import Roles
from calib_cli.io.names import fold_name
from calib_cli.kinds.base import Kind
from calib_cli.kinds.binary import Binary
from calib_cli.kinds.distribution import Distribution
from calib_cli.kinds.mean import MeanForecast, looks_like_total
from calib_cli.kinds.multiclass import Multiclass
from calib_cli.options import as_flags

_HEAD_ROWS = 2000
_CLAIM_ROWS = 50_000
"""Claims are rare, so it takes more rows to judge by them."""
_BEYOND_CHANCE = 1e-6


def check_guesses(inputs: Inputs, selected: Selected, plan: Plan) -> None:
    """Stop and ask where the rows suggest another reading than the names did."""
    options, outcomes = inputs.options, plan.roles.outcome
    if options.prob_scale and FileInspector(inputs, ()).has_percent_signs(plan.roles.forecast):
        raise CalibError("A cell such as 57% is already read as 0.57. Remove --prob-scale.")
    if outcomes and "entry" in selected.kind.outcome_options and not options.entry:
        _ask_about_entry(inputs, selected)
    if outcomes and options.exposure and not options.mean_is:
        _ask_about_exposure(inputs, plan)
    family = selected.layout.options.get("family") == "normal" and not options.family
    several = any(own.event for own in selected.forecasters.values())
    label = (
        not several
        and [*map(fold_name, outcomes)] == ["label"]
        and not (options.observed or options.threshold or inputs.truth)
    )
    columns = plan.rows.with_places([*plan.roles.forecast, *outcomes])
    head = (family or label) and outcomes and plan.rows.head(columns, _HEAD_ROWS)
    if not head:
        return
    for kind in plan.models.wide.values():
        if family and _fits_lognormal(kind, head):
            raise _which_family(inputs.source.place, selected.layout.options["param"])
        if label and _restates_forecast(kind, head):
            raise CalibError(
                f"{inputs.source.place}: {quoted(outcomes[0])} is the likeliest class in each of "
                f"the first {len(head):,} rows, so it may be a prediction. Say which column is "
                "the outcome:",
                ["--observed COL", as_flags({"observed": outcomes[0]})],
            )


def _ask_about_entry(inputs: Inputs, selected: Selected) -> None:
    """To overlook late entries fails a true model. But the forecasts may start at the entry."""
    source, times = inputs.observations, selected.selections(["time"])[0]
    name = source.names.without({*selected.ignored, *times.names}).first(OUTCOME_NAMES["entry"])
    columns = [name or "", times.name.removeprefix(TRUTH_PREFIX)]
    if not name or any(source.types[own].num_fields for own in columns):
        return
    if head := source.read(columns, Roles(), columns).head(columns, _HEAD_ROWS):
        entry, time = (parse_numbers(head.column(own)).values for own in columns)
        if (entry > 0).any() and not ((entry < 0) | (entry > time)).any():
            raise CalibError(
                f"{source.place}: {quoted(name)} may be the time at which each row came under "
                "observation. Say whether to allow for that:",
                [as_flags({"entry": name}), as_flags({"ignore": name})],
            )


def _ask_about_exposure(inputs: Inputs, plan: Plan) -> None:
    """To multiply a total by its exposure once more fails a true model."""
    columns = plan.rows.with_places([*plan.roles.forecast, *plan.roles.outcome])
    head = plan.rows.head(columns, _CLAIM_ROWS)
    for kind in plan.models.wide.values():
        if not (head and isinstance(kind, MeanForecast) and kind.outcome):
            continue
        (forecast, exposure), y = kind.read(head)[0], kind.outcome.read(head)[0]
        assert exposure is not None
        used = (forecast > 0) & (exposure > 0) & np.isfinite(y)
        forecast, exposure, y = forecast[used], exposure[used], y[used]
        if looks_like_total(forecast, exposure, y):
            raise CalibError(
                f"{inputs.source.place}: {quoted(kind.column)} seems to include "
                f"{quoted(kind.exposure)} already. In the first {len(head):,} rows, outcomes are "
                f"{y.sum() / forecast.sum():,.1%} of it as it stands, and "
                f"{y.sum() / (forecast @ exposure):,.1%} once it is multiplied by the exposure. "
                "Say whether it is the row's total, or a rate for one unit of exposure:",
                [as_flags({"mean_is": reading}) for reading in ("total", "rate")],
            )


def _fits_lognormal(kind: Kind[Any], head: pa.RecordBatch) -> bool:
    """Whether the outcomes are far likelier if loc and scale are those of their logarithm."""
    if not (isinstance(kind, Distribution) and kind.outcome):
        return False
    (forecast, _), (y, _) = kind.read(head), kind.outcome.read(head)
    loc, scale = forecast["loc"], forecast["scale"]
    gain = ((y - loc) ** 2 - (np.log(y) - loc) ** 2) / (2 * scale**2) - np.log(y)
    gain = gain[np.isfinite(gain)]
    return bool(not (y <= 0).any() and np.exp(-gain.sum()) < _BEYOND_CHANCE and np.median(gain) > 0)


def _which_family(place: str, parameters: tuple[str, ...]) -> CalibError:
    choices = [as_flags({"family": "normal", "param": parameters})]
    columns = dict(text.split("=", 1) for text in parameters)
    if "scale" in columns:
        on_logs = f"meanlog={columns['loc']}", f"sdlog={columns['scale']}"
        choices.insert(0, as_flags({"family": "lognormal", "param": on_logs}))
    return CalibError(
        f"{place} does not name the distribution's family, and the outcomes lie nearer to the "
        f"exponential of {quoted(columns['loc'])} than to it. Say which family it is:",
        choices,
    )


def _restates_forecast(kind: Kind[Any], head: pa.RecordBatch) -> bool:
    """Whether the top class is always right, which these probabilities make all but impossible."""
    if not (isinstance(kind, Binary | Multiclass) and kind.outcome):
        return False
    forecast: Any
    (forecast, no_forecast), (outcome, no_outcome) = kind.read(head), kind.outcome.read(head)
    by_class = np.array([1 - forecast, forecast]) if isinstance(kind, Binary) else forecast.by_class
    if by_class is None or not len(by_class):
        return False
    absent = either(no_forecast, no_outcome)
    used = slice(None) if absent is None else ~absent
    by_class, outcome = by_class[:, used], outcome[used].astype(np.intp)
    chance = by_class[outcome, np.arange(len(outcome))]
    return bool((chance == by_class.max(axis=0)).all() and chance.prod() < _BEYOND_CHANCE)
