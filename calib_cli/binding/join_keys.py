"""The keys on which --truth is joined where --on names none."""

from collections.abc import Container

from calib_cli.binding.inputs import Inputs
from calib_cli.binding.inspection import FileInspector, count_distinct
from calib_cli.binding.request import Request
from calib_cli.binding.stations import names_station
from calib_cli.binding.time_columns import VALID_TIME, TimeColumns, find_time_columns
from calib_cli.errors import CalibError, listing, quoted
from calib_cli.io.formats.base import Roles
from calib_cli.io.formats.grid_points import coordinates_of
from calib_cli.io.names import Names, fold_name, is_row_index, member_column
from calib_cli.io.rows import unique
from calib_cli.options import as_flags

Keys = list[tuple[str, str]]
"""Each key as the forecasts and as the truth name it."""

_TARGET_DATES = (
    "target_end_date",
    "target_date",
    "target_time",
    "valid_time",
    "forecast_timestamp",
)
_OBSERVED_DATES = (*_TARGET_DATES, "date", "ds", "timestamp", "time")
_COORDINATES = {"latitude", "longitude", "lat", "lon", "altitude", "elevation"}
_OUTCOME_FOR_EACH_ID = {"pmf", "cdf"}
"""The hubverse output types whose oracle has a row for each output_type_id."""


def shared_columns(inputs: Inputs, request: Request, unfit: Container[str]) -> Keys:
    """The columns that both files have, less the `unfit` ones of the forecasts."""
    ours, theirs = inputs.source.names, inputs.observations.names
    keys = {
        name: found
        for name in inputs.source.stored
        if name not in unfit and not is_row_index(name) and not inputs.source.types[name].num_fields
        if (found := theirs.find(name))
    }
    output_type, output_id = ours.find("output_type"), ours.find("output_type_id")
    if output_type and output_id in keys:
        types = FileInspector(inputs, request.clauses).values([output_type])
        if not {fold_name(value) for (value,) in types} <= _OUTCOME_FOR_EACH_ID:
            del keys[output_id]
    keys = _without_coordinates(inputs, _by_target_time(inputs, keys))
    _require_places(inputs, keys)
    return list(keys.items())


def _require_places(inputs: Inputs, keys: dict[str, str]) -> None:
    """Several stations at one time are no duplicates, and must not be added up."""
    ours, theirs = coordinates_of(inputs.source.names), coordinates_of(inputs.observations.names)
    if not (ours and theirs and keys) or inputs.options.sum_truth:
        return
    if keys.keys().isdisjoint(ours) and not _identify_rows(inputs, keys):
        pairs = (keys | dict(zip(ours, theirs, strict=True))).items()
        raise CalibError(
            f"No key tells the places of {inputs.observations.place} apart. Only a NetCDF grid is"
            " read at its nearest points, as calib apply does too if given --truth. If the"
            " coordinates are the same in both, name them:",
            [as_flags({"on": [f"{own}={other}" for own, other in pairs]})],
        )


def _without_coordinates(inputs: Inputs, keys: dict[str, str]) -> dict[str, str]:
    """A station's forecast is for the nearest grid point, so only its name is sure to match."""
    rest = {own: other for own, other in keys.items() if fold_name(own) not in _COORDINATES}
    named = any(map(names_station, rest))
    return rest if named and rest != keys and _identify_rows(inputs, rest) else keys


def _identify_rows(inputs: Inputs, keys: dict[str, str]) -> bool:
    rows = inputs.observations.read(columns := [*keys.values()], Roles(labels=columns))
    return count_distinct(rows, columns) == rows.size


def _by_target_time(inputs: Inputs, keys: dict[str, str]) -> dict[str, str]:
    """An observation is for the time that a forecast is for, never for the time it was made."""
    options, ours = inputs.options, inputs.source.names
    if not (observed_on := inputs.observations.names.first(_OBSERVED_DATES)):
        return keys
    # --date and --origin may name columns of the truth.
    named = (inputs.names.find(text) for text in (options.date, options.origin) if text)
    times = find_time_columns(Names(unique([*ours, *filter(None, named)]), ours.place), options)
    if times.date in keys and (member := member_column(ours)):
        return _of_ensemble(inputs, keys, times, member)
    namesake = ours.find(observed_on)
    if namesake and (namesake != times.origin or times.horizon in keys):
        return keys
    rest = {own: other for own, other in keys.items() if other != observed_on}
    # A table of observations calls the forecasts' target date just the date.
    date = ours.find(options.date) if options.date else ours.first(_TARGET_DATES)
    if date and date not in keys:
        return rest | {date: observed_on}
    if times.origin and times.horizon and not (times.date or {*times.names} & {*rest}):
        return rest | {VALID_TIME: observed_on}
    return keys


def _of_ensemble(
    inputs: Inputs, keys: dict[str, str], times: TimeColumns, member: str
) -> dict[str, str]:
    assert times.date
    vague = fold_name(times.date) == "time" and not (times.origin or times.named)
    if vague and times.horizon and times.horizon not in keys:
        raise CalibError(
            f"{inputs.source.place}: {quoted(times.date)} may be when the forecasts were made,"
            " or the time that they are for. Say which:",
            [as_flags({option: times.date}) for option in ("origin", "date")],
        )
    # An analysis from a GRIB file has the forecasts' columns too: it is member 0, at step 0.
    of_the_run = {times.origin, times.horizon, member, inputs.source.names.find("step")}
    rest = {own: other for own, other in keys.items() if own not in of_the_run}
    return rest if rest != keys and _identify_rows(inputs, rest) else keys


def no_keys(inputs: Inputs) -> CalibError:
    source, truth = inputs.source, inputs.observations
    return CalibError(
        f"{source.place} and {truth.place} share no column to join on. The first has"
        f" {listing(source.stored)}; the second has {listing(truth.stored)}. Name the keys, or"
        " join by position if the rows are in the same order:",
        ["--on KEY=THEIRS", "--on @row"],
    )
