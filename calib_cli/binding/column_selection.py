"""Step 4: select the columns of each model's forecasts and outcomes, and settle the kind."""

from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from calib_cli.binding.detection import Given, Layout, ignored_columns, kinds_taking
from calib_cli.binding.events import Forecaster, by_event, has_several_events
from calib_cli.binding.inputs import Inputs
from calib_cli.binding.join_keys import Keys, no_keys, shared_columns
from calib_cli.binding.matching import find, side_by_side, typed_columns
from calib_cli.binding.model_choice import chosen
from calib_cli.binding.outcome_selection import OutcomeSearch, target_of
from calib_cli.binding.producers import OUTCOME_NAMES
from calib_cli.binding.quantities import single_target
from calib_cli.binding.request import Request
from calib_cli.columns.patterns import is_pattern, matches
from calib_cli.columns.selection import ONE_VALUE, Binding, Selection
from calib_cli.errors import CalibError, Limit, quoted
from calib_cli.io.cells.nested import is_list
from calib_cli.io.names import fold_name
from calib_cli.io.rows import unique
from calib_cli.kinds.base import Kind

TRUTH_PREFIX = "truth."
"""Marks an outcome from the truth's file whose name the forecasts' file has too."""


class Selected(NamedTuple):
    layout: Layout
    kind: type[Kind[Any]]
    bindings: Mapping[str | None, Binding]
    """One for each model and event whose columns stand side by side, or else one under None."""
    forecasters: Mapping[str | None, Forecaster]
    """The model and the event of each of the `bindings`."""
    long: str | None
    identity: list[str]
    ignored: list[str]
    on: Keys
    other_targets: list[str]
    """The side-by-side forecasts that are left out, because --observed names another target."""
    not_chosen: list[Forecaster]
    """The side-by-side forecasts that --model or --where leaves out."""

    def selections(self, options: Container[str] | None = None) -> list[Selection]:
        """What these options, or else all of them, select for every model."""
        found = (each for binding in self.bindings.values() for each in binding.columns.values())
        return [each for each in found if options is None or each.option in options]

    @property
    def outcomes(self) -> list[str]:
        return unique(n for each in self.selections(self.kind.outcome_options) for n in each.names)

    @property
    def forecasts(self) -> list[str]:
        names = (name for each in self.selections() for name in (*each.names, each.label_column))
        outcomes = set(self.outcomes)
        return unique(name for name in names if name and name not in outcomes)

    def with_outcomes(self, change: Callable[[Selection], Selection]) -> "Selected":
        bindings = {
            name: own._replace(columns={**own.columns, "observed": change(own.columns["observed"])})
            for name, own in self.bindings.items()
            if "observed" in own.columns
        }
        return self._replace(bindings={**self.bindings, **bindings})


def select_columns(inputs: Inputs, request: Request, layout: Layout, outcomes: bool) -> Selected:
    """Without `outcomes`, only the forecasts' columns are looked for."""
    options, names = layout.options, inputs.source.names
    ignored = ignored_columns(inputs, options["ignore"])
    identity = [name for text in options.get("id", ()) for name in inputs.columns(text, "--id")]
    long = names.require(options["long"], "--long") if "long" in options else None
    taken = {*request.labels, *ignored, *identity, *request.weights, *filter(None, [long])}
    kinds = kinds_taking(options)
    found = forecasters_of(inputs, options, {*taken, *(ours for ours, _ in request.on)})
    target = target_of(options.get("observed", ""))
    of_target = [own for own in found if own.model and fold_name(own.model) == target] or [*found]
    wanted = set(of_target)
    audited = chosen(of_target, request.choices)
    every = {
        own: _forecasts(inputs, request, found[own], kinds[0], long, taken) for own in of_target
    }
    bindings = {own.name: every.pop(own) for own in audited}
    # The columns of the models left out must not pass for features, or for keys.
    in_use = set(_column_names(bindings.values()))
    ignored += [name for name in _column_names(every.values()) if name not in in_use]
    selected = Selected(
        layout=layout,
        kind=_one_kind(inputs, kinds, next(iter(bindings.values()))),
        bindings=bindings,
        forecasters={each.name: each for each in audited},
        long=long,
        identity=identity,
        ignored=ignored,
        on=request.on,
        other_targets=unique(own.model for own in found if own.model and own not in wanted),
        not_chosen=list(every),
    )
    return _with_outcomes(inputs, request, selected, taken) if outcomes else selected


def forecasters_of(inputs: Inputs, options: Given, taken: set[str]) -> dict[Forecaster, Given]:
    """The options of each model and event whose columns stand side by side."""
    ours, theirs = inputs.source.names, inputs.observations.names
    models = side_by_side(options, ours, theirs, has_several_events(options, theirs))
    found = {
        Forecaster(model, event): own
        for model, of_model in models.items()
        for event, own in by_event(of_model, inputs, taken).items()
    }
    Limit.MODELS.check(len(found), "The number of labels or thresholds")
    return found


def _column_names(bindings: Iterable[Binding]) -> list[str]:
    return unique(name for own in bindings for each in own.columns.values() for name in each.names)


def _forecasts(
    inputs: Inputs,
    request: Request,
    options: Given,
    kind: type[Kind[Any]],
    long: str | None,
    taken: set[str],
) -> Binding:
    names, types = inputs.source.names, dict(inputs.source.types)
    typed = typed_columns(options, names, (*kind.forecast_options, "level"))
    outcomes = [options.get(key) or ",".join(OUTCOME_NAMES[key]) for key in kind.outcome_options]
    # A pattern leaves alone the columns that some option names outright.
    texts = [*typed.values(), *(() if inputs.truth else outcomes)]
    named = (names.find(part) for text in texts for part in [text, *text.split(",")])
    taken = {*taken, *filter(None, named), *(ours for ours, _ in request.on)}
    taken |= {name for text in outcomes if is_pattern(text) for name, _ in matches(text, names)}
    columns = {
        key: find(key, text, names, types, taken, request.features) for key, text in typed.items()
    }
    for key, selection in columns.items():
        if long and selection.option not in ONE_VALUE:
            columns[key] = selection._replace(label_column=long)
            types |= {n: pa.list_(types[n]) for n in selection.names if not is_list(types[n])}
    if long and not any(selection.label_column for selection in columns.values()):
        raise CalibError(
            "--long has no use with these forecasts, which take one row each. Remove it."
        )
    return Binding(options, columns, types)


def _one_kind(inputs: Inputs, kinds: list[type[Kind[Any]]], binding: Binding) -> type[Kind[Any]]:
    """Of the kinds that take the options, the first that fits the columns and has its outcomes.

    A family is thus a survival forecast only beside a time and an event, and no other outcome.
    """
    fitting = [kind for kind in kinds if len(kinds) == 1 or kind.fits(binding)] or kinds

    def is_present(option: str) -> bool:
        usual = OUTCOME_NAMES[option]
        return option in binding.options or bool(inputs.observations.names.first(usual))

    present = (k for k in fitting if all(map(is_present, k.outcomes_needed(binding.options))))
    return next(present, fitting[0])


def _with_outcomes(
    inputs: Inputs, request: Request, selected: Selected, taken: set[str]
) -> Selected:
    """Add each model's outcomes, and the keys by which --truth is joined."""
    not_keys = {*selected.forecasts, *selected.ignored, *request.weights} - {selected.long}
    keys = request.on or (shared_columns(inputs, request, not_keys) if inputs.truth else [])
    producer = selected.layout.producer
    settled = map(inputs.source.names.find, producer.unmixed if producer else ())
    unchecked = inputs.source.names.without({*not_keys, *settled})
    target = single_target(inputs, request, unchecked, [ours for ours, _ in keys])
    taken = {*taken, *(theirs for _, theirs in keys)}
    search = OutcomeSearch(inputs, producer, {*taken, *request.features}, target)
    models = {name: each.model for name, each in selected.forecasters.items()}
    options = {models[name]: binding.options for name, binding in selected.bindings.items()}
    if "observed" in selected.kind.outcomes_needed(selected.layout.options):
        options = search.of_each_model(options)
    bindings = {
        name: _outcomes(
            binding._replace(options={**options[models[name]], **binding.options}),
            selected.kind,
            search,
            taken,
        )
        for name, binding in selected.bindings.items()
    }
    selected = selected._replace(bindings=bindings)
    if inputs.truth and not request.on:
        outcomes = {name.removeprefix(TRUTH_PREFIX) for name in selected.outcomes}
        if not (keys := [pair for pair in keys if pair[1] not in outcomes]):
            raise no_keys(inputs)
    return selected._replace(on=keys)


def _outcomes(
    binding: Binding, kind: type[Kind[Any]], search: OutcomeSearch, taken: set[str]
) -> Binding:
    inputs, source = search.inputs, search.inputs.observations
    columns, types, options = dict(binding.columns), dict(binding.types), dict(binding.options)
    forecasts = [name for each in columns.values() for name in each.names]
    beside = set() if inputs.truth else set(forecasts)
    for option in kind.outcomes_needed(options):
        if option not in options:
            options[option] = search.find(option, forecasts, options)
        selection = find(option, options[option], source.names, source.types, taken | beside, ())
        if clash := beside.intersection(selection.names):
            raise CalibError(f"Column {quoted(clash.pop())} cannot be both forecast and outcome.")
        aliases = [
            TRUTH_PREFIX + name if inputs.truth and inputs.source.names.find(name) else name
            for name in selection.names
        ]
        types |= zip(aliases, (source.types[name] for name in selection.names), strict=True)
        columns[option] = selection._replace(names=aliases)
    return Binding(options, columns, types)
