"""The options that a map stores, so that `apply` reads new forecasts as the fit read its own."""

from collections.abc import Sequence
from typing import Any

from calib_cli.binding.plan import Plan
from calib_cli.binding.producers import PRODUCERS
from calib_cli.binding.quantities import QUANTITY_NAMES
from calib_cli.io.names import fold_name
from calib_cli.io.reshaping.where import column_of
from calib_cli.io.rows import unique
from calib_cli.io.source import HUB_MODEL
from calib_cli.options import RecalibrateOptions
from calib_cli.recalibration.forecast_columns import ForecastColumns


def stored_options(
    plan: Plan, options: RecalibrateOptions, columns: ForecastColumns
) -> dict[str, Any]:
    """The options that select the forecasts' columns. `columns` are those of any one model."""
    given = plan.provenance.options
    reading = {key: value for key, value in given.items() if key not in ("ece_bins", "units")}
    if "horizon" not in reading:
        reading |= columns.reading
    # New totals need their exposure, since it is the rates that a map corrects.
    exposure = None if reading.get("mean_is") == "total" else reading.pop("exposure", None)
    # New forecasts need no outcome or weight, and none may pass for a forecast.
    ignored = [
        *reading.get("ignore", ()),
        *plan.roles.outcome,
        *filter(None, [plan.roles.weight, exposure]),
        *plan.roles.frequencies.columns,
    ]
    reading["ignore"] = unique(ignored)
    if options.model or (plan.models.columns and HUB_MODEL not in plan.models.columns):
        reading["model"] = options.model or ",".join(plan.models.columns)
    return reading


def stored_clauses(plan: Plan, clauses: Sequence[str]) -> tuple[list[str], list[str]]:
    """The --where clauses that only chose the fit's rows, and those that chose what is forecast."""
    quantities = {name for producer in PRODUCERS for name in producer.unmixed if plan.roles.long}
    quantities |= QUANTITY_NAMES
    scope = [text for text in clauses if fold_name(column_of(text)) in quantities]
    # The map itself names the side-by-side models that --where chose.
    named = {"model"} & {*plan.provenance.options}
    where = [t for t in clauses if t not in scope and fold_name(column_of(t)) not in named]
    return where, scope
