"""The options that a monitor's first batch fixes."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from calib_cli.binding.plan import Plan
from calib_cli.commands.monitor.periods import Calendar
from calib_cli.commands.monitor.state import State
from calib_cli.commands.stored_labels import with_stored_labels
from calib_cli.errors import CalibError
from calib_cli.inference.tolerance import Tolerance
from calib_cli.inference.verdict import Rule
from calib_cli.options import MonitorOptions, as_flags, flag


def settings_of(
    plan: Plan, options: MonitorOptions, calendar: Calendar | None = None
) -> dict[str, Any]:
    """The options as they were understood, so that spelling out what was guessed is no change."""
    settings = {
        "alpha": options.alpha,
        "tolerance": options.tolerance or plan.models.kind.tolerance,
        "sided": options.sided or plan.models.kind.sided,
        "calibration_size": options.calibration_size,
        "group": sorted(",".join(columns) for columns in plan.groups),
        "feature": sorted(feature.name for feature in plan.features),
        "bins": options.bins if plan.features else None,
        "model": ",".join(plan.models.columns),
        "weight": plan.roles.weight,
        "count": plan.roles.frequencies.count,
        "trials": plan.roles.frequencies.trials,
        "cluster": options.cluster,
        "on": sorted(options.on),
        "date": calendar.column.name if calendar else None,
        "every": calendar.unit if calendar else None,
        "reading": {
            key: value for key, value in plan.provenance.options.items() if key != "ece_bins"
        },
    }
    as_stored: dict[str, Any] = json.loads(json.dumps(settings))
    return as_stored


def with_stored_defaults(options: MonitorOptions, state: State | None) -> MonitorOptions:
    defaults = state.defaults.items() if state and state.batches else ()
    stored: dict[str, Any] = {
        name: own if isinstance(own, str) else tuple(own) for name, own in defaults
    }
    return replace(options, **{name: getattr(options, name) or own for name, own in stored.items()})


def continued(
    state: State | None, plan: Plan, options: MonitorOptions, calendar: Calendar | None = None
) -> State:
    """The state that these rows add to. Its options are free until it has a batch."""
    settings = settings_of(plan, options, calendar)
    if not (state and state.batches):
        defaults = _defaults_of(plan, options)
        settings["reading"] |= defaults
        # Models in long rows have levels of their own, and so a headline that `first` lacks.
        kinds = next(iter(plan.models.by_label.values()), plan.models.wide)
        rate, columns = next(iter(kinds.values())).display.rate, plan.provenance.input["columns"]
        log = state.log if state and calendar and state.settings["every"] == calendar.unit else None
        return State(settings, defaults, rate, columns, log=log)
    _require_same(state.settings, settings, str(options.state))
    return state


def with_state_labels(plan: Plan, state: State, options: MonitorOptions) -> Plan:
    """The plan with its groups and models spelt as the state has them."""
    groups, models = (own.where for own in state.slices), (json.loads(k)[0] for k in state.fixed)
    return with_stored_labels(plan, groups, models, options.date_order)


def _defaults_of(plan: Plan, options: MonitorOptions) -> dict[str, Any]:
    """Options whose default depends on the rows, with the values that these rows gave them."""
    models = plan.models.by_label.values() or [plan.models.wide]
    horizons = {tuple(getattr(kind, "horizons", ())) for own in models for kind in own.values()}
    chosen = horizons.pop() if len(horizons) == 1 and not options.horizon else ()
    found = plan.provenance.options
    defaults = {name: found.get(name) for name in ("step", "units") if not getattr(options, name)}
    defaults["horizon"] = [repr(float(horizon)) for horizon in chosen]
    return {name: value for name, value in defaults.items() if value}


def rule_of(settings: Mapping[str, Any]) -> Rule:
    tolerance = Tolerance.parse(settings["tolerance"])
    return Rule(tolerance, settings["alpha"], settings["sided"], settings["calibration_size"])


def _require_same(first: Mapping[str, Any], now: Mapping[str, Any], path: str) -> None:
    was, given = ({**own["reading"], **own, "reading": None} for own in (first, now))
    if rule_of(first).tolerance == rule_of(now).tolerance:
        given["tolerance"] = was["tolerance"]
    changes = [
        f"was {_as_flag(name, was.get(name))}, now {_as_flag(name, given.get(name))}"
        for name in was | given
        if (was.get(name) or None) != (given.get(name) or None)
    ]
    if changes:
        raise CalibError(
            f"The options differ from those that {path} began with, so the evidence would not add "
            f"up: {'; '.join(changes)}. Give the earlier ones, or start a new --state."
        )


def _as_flag(name: str, value: Any) -> str:
    return as_flags({name: value}) if value else f"no {flag(name)}"
