"""`calib apply`: every row as it was, but with its forecast corrected.

The forecasts are read as an audit reads them: filtered, and long rows collected. Their new
values are then laid over the files' own rows, which are read a second time and never reshaped.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import fields, replace
from typing import Any

import pyarrow as pa

from calib_cli.binding.bind import opened
from calib_cli.binding.derived import HORIZON, source_of
from calib_cli.binding.file_origins import with_file_origins
from calib_cli.binding.inputs import open_inputs
from calib_cli.binding.plan import Model, Plan
from calib_cli.binding.stations import is_grid
from calib_cli.binding.time_columns import FILE_ORIGIN, find_time_columns
from calib_cli.columns.patterns import is_pattern, matches
from calib_cli.commands.corrected_rows import CORRECTED, CorrectedRows
from calib_cli.commands.row_output import free_name, model_places, protect
from calib_cli.commands.stored_labels import with_stored_labels
from calib_cli.engine.first_pass import count_rows
from calib_cli.engine.usable_rows import ForecastReader
from calib_cli.errors import CalibError, listing, quoted
from calib_cli.execution.workspace import Workspace
from calib_cli.io.cells.labels import values_of
from calib_cli.io.formats.base import Roles
from calib_cli.io.names import fold_name
from calib_cli.io.paths import locate
from calib_cli.io.rereading import rereadable
from calib_cli.io.reshaping.where import column_of
from calib_cli.io.rows import unique
from calib_cli.io.source import FILE, Source
from calib_cli.io.writing.original_types import declared_types
from calib_cli.io.writing.writer import is_typed
from calib_cli.options import InputOptions, ScoreOptions, TestOptions, as_flags
from calib_cli.recalibration.applying import (
    ModelRecalibrator,
    Recalibrator,
    group_columns,
    written_columns,
)
from calib_cli.recalibration.forecast_columns import ForecastColumns, SetColumns, columns_of_kind
from calib_cli.recalibration.methods.classes import ConformalSets
from calib_cli.recalibration.saved_map import SavedMap, damaged, load
from calib_cli.report.audit import RunInfo
from calib_cli.report.written import Written
from calib_cli.text import counted

_Matched = tuple[ForecastColumns, ModelRecalibrator | None]
"""None leaves a model as it is."""
_FELL_BACK = {
    "small_group": "in groups that did not clearly differ from the rest got the overall correction",
    "unseen_group": "in groups that the map has not seen got the overall correction",
}


def run(saved_map: Any, data: Any, options: ScoreOptions) -> Written:
    is_typed(options.out)
    saved, place = load(saved_map)
    reading = _merged_options(saved, options)
    with Workspace(options) as outer, rereadable(data, reading, outer) as given:
        reading = replace(reading, truth=given.options.truth)
        source = open_inputs(given.data, reading, outer).source
        stations = locate(reading.truth, outer) if is_grid(source) else []
        protect([*source.files, place, *(own.name for own in stations)], options)
        reading = _for_source(source, reading, options)
        with ExitStack() as stack:
            plan, workspace = _opened(stack, given.data, reading, saved.horizon)
            plan = _with_map_labels(plan, saved, reading.date_order)
            # Counting meets every fault in the input before the first row is written.
            profile = count_rows(plan, workspace).models
            used = [model for model, own in profile.items() if own.counter.used]
            matched = {model: _matched(plan, model, saved, place) for model in used}
            job = _Application(plan, source, matched, reading, options.out, workspace)
            rows, table = job.deliver()
    details = {
        "map": place,
        "method": saved.method,
        "rows_corrected": job.changed,
        "rows_fallen_back": {reason: job.fell_back[reason] for reason in _FELL_BACK},
    }
    unchanged = [model.name for model, (_, own) in matched.items() if own is None]
    notices = [*plan.provenance.notices, *_notices(saved, options, job.fell_back, unchanged)]
    for model in matched:
        if notice := saved.models[model].notice:
            notices.append(f"{model.name}: {notice}" if model.name else notice)
    settings = {"where": list(reading.where), "reading": dict(plan.provenance.options)}
    about = RunInfo(plan.models.kind.name, plan.provenance.input, settings, notices)
    counts = {model.name: own.count for model, own in profile.items()}
    columns = job.corrected_columns
    return Written("apply", about, options.out, rows, columns, counts, table, details)


def _opened(
    stack: ExitStack, data: Any, reading: TestOptions, horizon: str | None
) -> tuple[Plan, Workspace]:
    """The plan, with the horizon as its one feature if the map needs it and the rows show it."""
    if horizon:
        try:
            timed = replace(reading, feature=(horizon,))
            return stack.enter_context(opened(data, timed, outcomes=False))
        except CalibError:
            # A fault that has nothing to do with the horizon comes up again.
            if HORIZON not in reading.group:
                reading = replace(reading, date=None, origin=None, step=None)
    return stack.enter_context(opened(data, reading, outcomes=False))


def _merged_options(saved: SavedMap, options: ScoreOptions) -> TestOptions:
    """The options stored in the map, overridden by those that the user gave."""
    given = {
        spec.name: value
        for spec in fields(InputOptions)
        if spec.name not in ("config", "truth", "on")
        and (value := getattr(options, spec.name)) != spec.default
    }
    if given.get("kind", saved.reading["kind"]) != saved.reading["kind"]:
        raise CalibError(
            f"The map corrects {saved.reading['kind']} forecasts, not --kind"
            f" {quoted(options.kind)}."
        )
    if saved.level and given.pop("level", saved.level) != saved.level:
        raise CalibError(f"The map was fitted at --level {saved.level}. For another, fit again.")
    chosen = {fold_name(column_of(text)) for text in options.where}
    scope = [text for text in saved.scope if fold_name(column_of(text)) not in chosen]
    ours: dict[str, Any] = {
        "where": [*scope, *options.where],
        "group": saved.groups,
        "cluster": "none",
    }
    ours["truth"] = options.truth
    return TestOptions.of({**saved.reading, **given, **ours, "ignore": saved.reading.get("ignore")})


def _for_source(source: Source, reading: TestOptions, options: ScoreOptions) -> TestOptions:
    """Check that the map's group columns are there, and forget ignored ones that are not."""
    for name in reading.group:
        if not (name.startswith("@") or source.names.find(name) or source_of(name, source.names)):
            raise CalibError(
                f"The map has a correction for each value of {quoted(name)}, but {source.place} "
                "has no such column. Add it, or fit again without that --group."
            )
    present = [text for text in reading.ignore if is_pattern(text) or source.names.find(text)]
    probs = options.probs or (reading.probs and _as_stored(reading.probs, source))
    return replace(reading, ignore=(*present, *options.ignore), probs=probs)


def _as_stored(probs: str, source: Source) -> str:
    """An array `logits` and the columns `logit_0`, `logit_1`, … are one thing in two formats."""
    stem = probs.removesuffix("_*").removesuffix("s")
    spellings = (probs, f"{stem}s", stem, f"{stem}_*", f"{stem}s_*")
    found = (own for own in spellings if any(matches(own, source.names)))
    return next(found, probs)


def _with_map_labels(plan: Plan, saved: SavedMap, date_order: str | None) -> Plan:
    labels = {label for own in saved.models.values() for label in own.fitted.groups}
    columns = group_columns(plan)
    groups = (dict(zip(columns, values_of(label), strict=False)) for label in labels)
    return with_stored_labels(plan, groups, (model.label for model in saved.models), date_order)


def _matched(plan: Plan, model: Model, saved: SavedMap, place: str) -> _Matched:
    """A model's columns and the map's correction, if it was fitted on forecasts like these."""
    if model not in saved.models:
        known = listing(quoted(own.name) for own in saved.models if own.name)
        asked = f"the model {quoted(model.name)}" if model.name else "forecasts that name no model"
        raise CalibError(
            f"The map has no correction for {asked}. "
            + (
                f"It has: {known}. Choose those with --where or --model, or fit again."
                if known
                else "It was fitted without models: add --model none to use it for all rows."
            )
        )
    own = saved.models[model]
    columns = columns_of_kind(plan.models[model], own.spec.level if saved.level else None)
    for key in {**own.spec.signature, **columns.spec.signature}:
        theirs, ours = own.spec.signature.get(key, []), columns.spec.signature.get(key, [])
        if theirs != ours:
            whose = f"those of {quoted(model.name)}" if model.name else "these forecasts"
            raise CalibError(
                f"The map was fitted on other forecasts. Its {key}: {listing(theirs) or 'none'}. "
                f"For {whose}: {listing(ours) or 'none'}. Name the matching columns, or fit again."
            )
    method = own.method_for(columns.spec, place)
    if isinstance(columns, SetColumns) != bool(method and method.correction.new_column):
        raise damaged(place)
    return columns, ModelRecalibrator(method, own.fitted) if method else None


class _Application:
    """Corrects the forecasts, and writes the files' rows with the new values in them."""

    def __init__(
        self,
        plan: Plan,
        source: Source,
        matched: Mapping[Model, _Matched],
        reading: TestOptions,
        out: str | None,
        workspace: Workspace,
    ) -> None:
        self._plan, self._source, self._out, self._workspace = plan, source, out, workspace
        self._origins, self._date_order = None, reading.date_order
        if FILE_ORIGIN in plan.rows.types and len(source.files) > 1:
            self._origins = find_time_columns(source.names, replace(reading, origin=FILE))
        corrected = {model: (columns, own) for model, (columns, own) in matched.items() if own}
        new_columns = {
            model.prefix: free_name(
                "_".join(filter(None, [model.prefix, ConformalSets.new_column])), source.stored
            )
            for model, (columns, _) in matched.items()
            if isinstance(columns, SetColumns)
        }
        written = dict.fromkeys(new_columns.values(), pa.list_(pa.string()))
        written = written or written_columns({model: own for model, (own, _) in corrected.items()})
        self.corrected_columns = list(written)
        horizon = plan.features[0] if plan.features else None
        self.recalibrator = Recalibrator(
            ForecastReader.of(plan), corrected, group_columns(plan), horizon, written, new_columns
        )
        self._places = model_places(replace(plan, roles=plan.roles._replace(stored=source.stored)))
        self.fell_back: Counter[str] = Counter()
        self.changed = 0
        """How many of the files' rows were given a new value."""

    def deliver(self) -> tuple[int, pa.Table | None]:
        plan, stored = self._plan, self._source.stored
        # A corrected column is one of numbers, however its cells were spelt.
        typed = Roles(numbers=set(self.recalibrator.columns), guessed=set(stored))
        roles = typed if is_typed(self._out) else Roles()
        files, renamed = self._source.read([*stored, *self._places], roles, stored), self._places
        if self._origins:
            # In one file, the runs could no longer be told apart.
            whole = self._source.read(unique([*stored, *self._places, FILE]), roles, stored)
            dated = with_file_origins(whole, self._origins, self._date_order, self._workspace)
            types = {n: own for n, own in dated.types.items() if n in (*files.types, FILE_ORIGIN)}
            files = replace(dated, types=types)
            renamed = renamed | {FILE_ORIGIN: free_name("cutoff", stored)}
        declared = declared_types(self._source)
        job = CorrectedRows(
            self.recalibrator,
            plan.roles.long,
            renamed,
            declared,
            self._out,
            self._source.class_names(),
        )
        rows, self.fell_back, table = job.deliver(files, plan.rows, self._workspace)
        self.changed = self.fell_back.pop(CORRECTED, 0)
        return rows, table


def _notices(
    saved: SavedMap, options: ScoreOptions, fell_back: Counter[str], unchanged: list[str | None]
) -> Iterator[str]:
    if unchanged:
        whose = listing(filter(None, unchanged)) or "these forecasts"
        yield f"The map leaves {whose} unchanged, as no correction helped."
    if (chosen := saved.reading.get("model")) in {model.prefix for model in saved.models} - {None}:
        yield (
            f"The map is for {chosen}, and any other model's columns are copied as they are. To"
            f" audit or monitor it alone, give {as_flags({'model': chosen})}."
        )
    for reason, words in _FELL_BACK.items():
        if fell_back[reason]:
            yield f"{counted(fell_back[reason], 'forecast')} {words}."
    if unknown := fell_back["unknown_horizon"]:
        needs = "--date and --origin" if saved.horizon == HORIZON else quoted(saved.horizon)
        yield (
            f"{counted(unknown, 'forecast')} had no horizon, and got the correction for all"
            f" horizons together. For that of each horizon, give {needs}."
        )
    if saved.where and not options.where:
        yield (
            f"The map was fitted on rows where {' and '.join(saved.where)}, and was applied to "
            "all rows. To correct only some, give --where."
        )
