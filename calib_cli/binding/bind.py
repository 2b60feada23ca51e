"""From data and options to a `Plan`. `opened` lists the steps, and this file holds the last."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from calib_cli.binding import dependence
from calib_cli.binding.column_selection import Selected, select_columns
from calib_cli.binding.content_checks import check_guesses
from calib_cli.binding.detection import detect_layout
from calib_cli.binding.implied_options import implied_options
from calib_cli.binding.inputs import Inputs, open_inputs
from calib_cli.binding.inspection import RowInspector
from calib_cli.binding.listed_labels import ITEM, ListedLabel
from calib_cli.binding.named_models import request_with_models
from calib_cli.binding.outcome_values import (
    likely_units,
    may_differ_in_units,
    with_missing_codes,
    with_units,
)
from calib_cli.binding.plan import ColumnRoles, Feature, Models, Plan, TruthDates, WideModels
from calib_cli.binding.provenance import describe
from calib_cli.binding.reading import Needed, Others, Reshaped, needed_columns, read_rows
from calib_cli.binding.request import Request
from calib_cli.binding.rivals import as_rivals
from calib_cli.binding.shared_levels import on_shared_levels
from calib_cli.binding.threshold import thresholded
from calib_cli.binding.transform import MakeKind, transformed
from calib_cli.columns.frequencies import Frequencies
from calib_cli.columns.selection import Binding
from calib_cli.errors import CalibError, RowError, listing, quoted
from calib_cli.execution.workspace import Workspace
from calib_cli.io.column_types import infer_type
from calib_cli.io.rows import unique
from calib_cli.kinds.base import Kind
from calib_cli.options import CompareOptions, InputOptions


@contextmanager
def opened(
    data: Any, options: InputOptions, others: Others = "unread", outcomes: bool = True
) -> Iterator[tuple[Plan, Workspace]]:
    """A fault in a row, found anywhere within the block, is reported with its file and line."""
    with Workspace(options) as workspace, np.errstate(all="ignore"):
        inputs = open_inputs(data, options, workspace, outcomes)
        try:
            if implied := implied_options(inputs):
                inputs = inputs._replace(options=replace(options, **implied))
            request = request_with_models(inputs)
            layout = detect_layout(inputs, request)
            request = request.narrowed(layout.clauses, ask=not outcomes)
            selected = select_columns(inputs, request, layout, outcomes)
            needed = needed_columns(inputs, request, selected, others)
            reshaped = read_rows(inputs, request, selected, needed, workspace)
            plan = _plan(inputs, request, selected, needed, reshaped, workspace)
            check_guesses(inputs, selected, plan)
            yield replace(plan, implied=implied), workspace
        except RowError as error:
            place = inputs.source.place_of(error.row) or inputs.observations.place_of(error.row)
            raise CalibError(f"{place}: {error.message}") from None


def _plan(
    inputs: Inputs,
    request: Request,
    selected: Selected,
    needed: Needed,
    reshaped: Reshaped,
    workspace: Workspace,
) -> Plan:
    rows, pivot, joined = reshaped[:3]
    date_order, inspector = inputs.options.date_order, RowInspector(rows, workspace, request.models)
    selected, unit_notices = _with_outcome_values(selected, inputs.options, reshaped, inspector)
    listed = any(ITEM in binding.options for binding in selected.bindings.values())
    kind = ListedLabel if listed else thresholded(selected.kind, inputs.options)
    make = transformed(kind, inputs.options)
    if isinstance(inputs.options, CompareOptions):
        bind = partial(_models, kind, selected, reshaped, inspector)
        models, notices = on_shared_levels(bind, make, inspector)
        models, pooling = as_rivals(models, selected)
        notices += pooling
    else:
        models, notices = _models(kind, selected, reshaped, inspector, make), []
    provenance = describe(inputs, request, selected, needed, reshaped, models.first)
    features = [_feature(name, models.kind, inspector, date_order) for name in request.features]
    stored = [name for name in inputs.source.stored if name in rows.types]
    used = {*selected.forecasts, *selected.outcomes, *selected.ignored, *request.models}
    roles = ColumnRoles(
        forecast=selected.forecasts,
        outcome=selected.outcomes,
        weight=request.weight,
        other=[name for name in stored if name not in used and name not in request.weights],
        stored=unique([*stored, *(name for name in needed.from_truth if name in rows.types)]),
        long=[pivot.label, *pivot.values] if pivot else (),
        frequencies=_frequencies(request, selected),
        from_outcome=[
            name for name, own in needed.derived.items() if {*own.columns} & {*selected.outcomes}
        ],
    )
    keys = [ours for ours, _ in selected.on if ours != selected.long]
    shared_key = keys if joined and joined.shared else []
    found = dependence.dependence_of(
        request.cluster, needed.times, needed.ids, shared_key, kind, inspector, date_order
    )
    return Plan(
        rows=rows,
        models=models,
        roles=roles,
        groups=request.groups,
        features=features,
        dependence=found,
        truth_dates=_truth_dates(selected, needed, reshaped),
        provenance=provenance._replace(notices=[*provenance.notices, *unit_notices, *notices]),
    )


def _truth_dates(selected: Selected, needed: Needed, reshaped: Reshaped) -> TruthDates | None:
    date = dict(selected.on).get(needed.times.date or "")
    if not (reshaped.joined and date and selected.outcomes):
        return None
    return TruthDates(reshaped.joined.truth, date, needed.from_truth[selected.outcomes[0]])


def _with_outcome_values(
    selected: Selected, options: InputOptions, reshaped: Reshaped, inspector: RowInspector
) -> tuple[Selected, list[str]]:
    selected, likely = with_missing_codes(selected, options, reshaped.rows), None
    if may_differ_in_units(selected, options):
        models = _models(selected.kind, selected, reshaped, inspector, selected.kind)
        likely = likely_units(models.first, selected, reshaped.rows)
    return with_units(selected, options, likely)


def _frequencies(request: Request, selected: Selected) -> Frequencies:
    given, options = request.frequencies, selected.layout.options
    if both := {*given.columns} & {*selected.forecasts, *selected.outcomes}:
        raise CalibError(f"Column {quoted(both.pop())} cannot count the rows and be scored too.")
    if given.count and given.count == given.trials:
        raise CalibError(
            f"--count and --trials both name {quoted(given.count)}, which would count each trial"
            " that many times over. Leave out --count."
        )
    if not (given.trials and selected.outcomes):
        return given._replace(trials=None)
    plain = "prob" in options and not {"positive", "threshold"} & {*options}
    if not plain or len(selected.outcomes) > 1:
        raise CalibError(
            "--trials needs --prob and one column that counts the events. For any other row that"
            " stands for several alike, use --count."
        )
    return given._replace(events=selected.outcomes[0])


def _models(
    kind: type[Kind[Any]],
    selected: Selected,
    reshaped: Reshaped,
    inspector: RowInspector,
    make: MakeKind,
) -> Models:
    """A kind bound to each model's columns. Models in long rows may each have their own levels."""
    rows, pivot = reshaped.rows, reshaped.pivot

    def bound(inspector: RowInspector) -> WideModels:
        kinds = {}
        for model, binding in selected.bindings.items():
            columns, observed = dict(binding.columns), binding.columns.get("observed")
            if pivot and observed and observed.names[0] in pivot.values:
                columns["observed"] = observed._replace(label_column=pivot.label)
            kinds[model] = make(Binding(binding.options, columns, rows.types), inspector)
        return kinds

    label = next((each.label_column for each in selected.selections() if each.label_column), None)
    own = label and selected.kind.fixed_labels and inspector.model_columns
    labelled = inspector.labels_by_model(label) if label and own else {}
    by_label = {model: bound(inspector.of_model(model)) for model in labelled}
    return Models(
        kind=kind,
        columns=inspector.model_columns,
        wide=bound(inspector),
        by_label=by_label,
    )


def _feature(
    name: str, kind: type[Kind[Any]], inspector: RowInspector, date_order: str | None
) -> Feature:
    if name not in inspector.rows.types:
        if name not in kind.features:
            raise CalibError(
                f"{kind.name.capitalize()} forecasts have no --feature {quoted(name)}. They"
                f" have {listing(kind.features) or 'none of their own here'}."
            )
        return Feature(name, None)
    column_type = infer_type(inspector.rows, name, date_order, lenient=True)
    if column_type.holds == "text":
        first = inspector.head(name)[:1].to_pylist()
        raise CalibError(
            f"--feature {quoted(name)} holds {listing(map(quoted, first)) or 'no value'}, but "
            "needs numbers or dates. For a table by value, use --group."
        )
    return Feature(name, column_type)
