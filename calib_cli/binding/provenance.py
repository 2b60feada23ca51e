"""What was read and how, as the report tells it and a saved map repeats it."""

import os
from collections.abc import Iterator
from typing import Any

from calib_cli.binding.column_selection import Selected
from calib_cli.binding.dependence import is_series_name
from calib_cli.binding.derived import HORIZON
from calib_cli.binding.inputs import Inputs
from calib_cli.binding.plan import Provenance
from calib_cli.binding.producers import HUBVERSE
from calib_cli.binding.reading import Needed, Reshaped
from calib_cli.binding.request import Request
from calib_cli.binding.stations import are_stations
from calib_cli.binding.time_columns import FILE_ORIGIN, VALID_TIME
from calib_cli.binding.transform import transform_of
from calib_cli.columns.parameters import DEGREES_OF_FREEDOM
from calib_cli.columns.patterns import matches
from calib_cli.columns.thresholds import parse_thresholds
from calib_cli.errors import listing, quoted
from calib_cli.io.rows import unique
from calib_cli.kinds.base import Kind
from calib_cli.options import as_flags
from calib_cli.text import counted


def describe(
    inputs: Inputs,
    request: Request,
    selected: Selected,
    needed: Needed,
    reshaped: Reshaped,
    kind: Kind[Any],
) -> Provenance:
    read: dict[str, Any] = {"files": inputs.source.files}
    sources = filter(None, (inputs.source, inputs.truth))
    notices = [text for each in sources for text in each.notices(needed.named)]
    if reshaped.pivot:
        read["identity"] = reshaped.pivot.identity
    if joined := reshaped.joined:
        read["truth"] = {
            "files": inputs.observations.files,
            "on": ["=".join(unique(pair)) for pair in selected.on],
            "rows": joined.truth_rows,
            "rows_unused": joined.truth_unused,
            "forecast_rows_unmatched": joined.unmatched,
        }
        notices += _join_notices(inputs, request, selected, reshaped)
        if needed.times.date == VALID_TIME:
            notices.append(f"{VALID_TIME} is {needed.times.origin} plus {needed.times.horizon}.")
    if clauses := selected.layout.clauses:
        notices.append(f"Point forecasts are left out, as by {as_flags({'where': clauses})}.")
    if FILE_ORIGIN in reshaped.rows.types and not inputs.options.origin:
        notices.append(
            "Each file is taken as one run, made a step before its first date (--origin @file)."
        )
    if selected.other_targets:
        others = listing(selected.other_targets)
        notices.append(f"Left out, as they forecast something else than --observed: {others}.")
    read["columns"] = _columns(request, selected, needed)
    read |= _events(selected)
    if series := next(filter(is_series_name, needed.ids), None):
        read["series"] = series
    if inputs.truth and are_stations(inputs.truth, inputs.source):
        read["nearest_grid_points"] = True
    used = {*needed.named, *selected.ignored}
    read["unused_columns"] = sum(name not in used for name in inputs.source.stored)
    for draws in selected.selections(["samples"]):
        if skipped := [n for n, _ in matches(draws.typed, inputs.source.names) if n not in used]:
            notices.append(f"{draws} reads the numbered columns, and not {listing(skipped)}.")
    family = inputs.options.family
    if family and (df := inputs.source.names.without(used).first(DEGREES_OF_FREEDOM)):
        notices.append(f"Column {quoted(df)} is not used by --family {family}.")
    if producer := selected.layout.producer:
        read["producer"] = producer.name
        notices += [producer.note] if producer.note and kind.why_inconclusive else []
        if producer.name == HUBVERSE and kind.name == "multiclass":
            notices.append(
                "The classes are scored as having no order. If they have one, the ranked"
                " probability score counts a near miss as less wrong, and may rank models"
                " differently: add --ordered, and --classes from lowest to highest."
            )
    typed = {"date": inputs.options.date, "origin": inputs.options.origin, "step": reshaped.step}
    times = {key: text for key, text in typed.items() if text and HORIZON in needed.derived}
    options = _options(selected) | times
    if units := next((own.units for own in selected.selections(["observed"])), None):
        options["units"] = str(units)
    if transform := transform_of(inputs.options):
        options["transform"] = transform
        notices.append(f"Scores and widths are on the scale of {transform}(y).")
    return Provenance(options, read, notices)


def _join_notices(
    inputs: Inputs, request: Request, selected: Selected, reshaped: Reshaped
) -> Iterator[str]:
    if not inputs.options.on:
        keys = listing("=".join(unique(pair)) for pair in selected.on)
        how = "by position" if request.by_position else f"on {keys}"
        yield f"Joined to {os.path.basename(inputs.observations.place)} {how}."
    if reshaped.joined and (unmatched := reshaped.joined.unmatched):
        chosen = reshaped.truth_clauses
        text = f"{counted(unmatched, 'row')} of the forecasts matched no row of --truth"
        text += " that --where keeps" if chosen else ""
        if inputs.options.unmatched is not None:
            yield f"{text}: given the outcome {quoted(inputs.options.unmatched)}."
        else:
            yield f"{text}: left out." if chosen else f"{text}."


def _columns(request: Request, selected: Selected, needed: Needed) -> dict[str, Any]:
    """The column or columns in each role."""
    bindings, columns = list(selected.bindings.values()), {}
    for key in unique(key for binding in bindings for key in binding.columns):
        names = unique(n for own in bindings if key in own.columns for n in own.columns[key].names)
        shown = [needed.from_truth.get(name, name) for name in names]
        columns[key.removeprefix("param ")] = shown[0] if len(shown) == 1 else shown
    roles = {"long": selected.long, "model": ",".join(request.models), "weight": request.weight}
    roles |= {"count": request.frequencies.count, "trials": request.frequencies.trials}
    return columns | {role: name for role, name in roles.items() if name}


def _events(selected: Selected) -> dict[str, list[str]]:
    """The thresholds, or else the labels of a row that has several."""
    given = (
        text for own in selected.bindings.values() for text in own.options.get("threshold", ())
    )
    thresholds = unique(map(str, parse_thresholds(given)))
    labels = unique(each.event for each in selected.forecasters.values() if each.event)
    found = {"thresholds": thresholds, "labels": [] if labels == thresholds else labels}
    return {key: values for key, values in found.items() if values}


def _options(selected: Selected) -> dict[str, Any]:
    """The options that would select the same columns, leaving nothing to detect."""
    options: dict[str, Any] = {"kind": selected.kind.name}
    for option in selected.kind.outcome_options:
        first, *others = {binding.options.get(option) for binding in selected.bindings.values()}
        options |= {option: first} if first and not others else {}
    if selected.not_chosen:
        options["model"] = ",".join(filter(None, selected.bindings))
    options |= {key: value for key, value in selected.layout.options.items() if value}
    # A rate is the default, so a running monitor may be told so without a change of its settings.
    return {key: value for key, value in options.items() if (key, value) != ("mean_is", "rate")}
