"""`calib recalibrate`: try a correction on held-out rows, then fit it on all rows and save it."""

import copy
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import nan
from typing import Any

from calib_cli.binding.bind import opened
from calib_cli.binding.contents import RowContents
from calib_cli.binding.plan import Model, Plan
from calib_cli.binding.producers import PRODUCERS
from calib_cli.binding.request import Request
from calib_cli.engine.census import take_census
from calib_cli.engine.gains import score_changes
from calib_cli.engine.mending import (
    Fitted,
    MendedPart,
    Mender,
    ModelMender,
    Split,
    gather,
    group_columns,
)
from calib_cli.engine.used import Reader
from calib_cli.errors import CalibError, listing, quoted
from calib_cli.inference.tolerance import Tolerance
from calib_cli.jobs.audit import Audit, rule_of
from calib_cli.jobs.corrections import method_of, written_columns
from calib_cli.jobs.delivery import protect
from calib_cli.jobs.notices import run_of
from calib_cli.jobs.saved_map import SavedMap, SavedModel, fit_content
from calib_cli.kinds.corrections.base import Correction, TooFewError
from calib_cli.options import RecalibrateOptions
from calib_cli.report.audit import ModelAudit
from calib_cli.report.recalibrate import Check, FitSummary, ModelCorrection, RecalibrateReport
from calib_cli.report.text import counted
from calib_cli.sources.atomic import write_text
from calib_cli.sources.cells import ROW
from calib_cli.sources.labels import in_natural_order, shown, values_of
from calib_cli.sources.names import fold
from calib_cli.sources.pivot import key_of
from calib_cli.sources.rereading import Rereadable, rereadable
from calib_cli.sources.rows import unique
from calib_cli.sources.source import HUB_MODEL
from calib_cli.sources.where import column_of
from calib_cli.sources.workspace import Workspace


def run(data: Any, options: RecalibrateOptions) -> RecalibrateReport:
    Tolerance.parse(options.tolerance)
    with Workspace(options) as outer, rereadable(data, options, outer) as given:
        level = _level_asked(given, outer)
        reading = replace(given.options, level=None) if level else given.options
        with opened(given.data, reading) as (plan, workspace):
            plan = replace(plan, input=given.shown(plan.input))
            report = _Recalibration(plan, options, level, workspace).report()
    if options.save:
        write_text(options.save, [json.dumps(report.saved, indent=1), "\n"])
    return report


def _level_asked(given: Rereadable[RecalibrateOptions], workspace: Workspace) -> str | None:
    """--level, if it is meant for the correction and not for reading the forecasts."""
    if given.options.level:
        # Forecasts that cannot be read without their level will be read with it.
        with suppress(CalibError):
            without = replace(given.options, level=None)
            if Request(given.data, without, workspace, outcomes=False).kind.level_is_asked:
                return given.options.level
    return None


class _Recalibration:
    def __init__(
        self, plan: Plan, options: RecalibrateOptions, level: str | None, workspace: Workspace
    ) -> None:
        self.plan, self.options, self.level, self.workspace = plan, options, level, workspace
        protect([*plan.input["files"], *plan.input.get("truth", {}).get("files", [])], options)
        self.method = method_of(next(iter(plan.sides.values())), options.method, level)
        self.groups = group_columns(plan)
        for name in self.groups:
            if name in plan.outcome_columns:
                raise CalibError(
                    f"--group {quoted(name)} is the outcome, which new forecasts do not have. "
                    "Group by what is known beforehand."
                )
        self.counted, self.reader = take_census(plan, workspace), Reader.of(plan)
        self.corrections = {
            model: self.reader.kind(model).correction(self.method, level)
            for model, census in self.counted.models.items()
            if census.attendance.used
        }
        self.columns = written_columns(self.corrections)
        columns, keyer = plan.clustering[:2] if plan.clustering else ([ROW], partial(key_of, [ROW]))
        self.held_out = Split(columns, keyer, options.holdout, options.seed)
        self.held_rows = plan.rows.filter(columns, self.held_out)

    def report(self) -> RecalibrateReport:
        fitted, trials = self._fit()
        checks, sided = self._checks(trials) if trials else ({}, None)
        models = [self._model(model, own, checks.get(model)) for model, own in fitted.items()]
        options = self.options
        rule = rule_of(options, self.plan)
        rule = rule._replace(sided=sided or rule.sided)
        about = run_of(self.plan, options, rule, self.counted)
        about.settings.update(holdout=options.holdout, seed=options.seed)
        about.notices.extend(
            f"{model.name} has no usable row, so the map has no correction for it."
            for model in self.counted.models
            if model not in fitted
        )
        first = next(iter(self.corrections.values()))
        return RecalibrateReport(
            about,
            models,
            self.method,
            first.level,
            first.new_column,
            options.save,
            self._map(fitted).content(),
        )

    def _fit(self) -> tuple[dict[Model, Fitted], dict[Model, Fitted]]:
        """Each model's fit on all its rows, and those that could be fitted without the held-out."""
        gathered = gather(self.plan, self.corrections, self.held_out, self.workspace)
        fitted, trials = {}, {}
        for model, correction in self.corrections.items():
            try:
                fitted[model], trial = gathered.pop(model).fits(correction)
            except TooFewError as needs:
                rows = counted(self.counted.models[model].attendance.used, "usable row")
                raise CalibError(
                    f"The {self.method} correction needs at least {needs}, which the {rows}"
                    f"{f' of {quoted(model.name)}' if model.name else ''} cannot give. Fit on more."
                ) from None
            if trial:
                trials[model] = trial
        return fitted, trials

    def _checks(self, trials: Mapping[Model, Fitted]) -> tuple[dict[Model, Check], str]:
        menders = {m: ModelMender(self.corrections[m], t, self.groups) for m, t in trials.items()}
        mender = Mender(self.reader, menders, self.columns)
        stages = replace(mender, unmended=True), mender
        (before, _), (after, audit) = map(self._audit, stages)
        changes = score_changes(self.held_rows, stages, audit.plan, self.held_out, self.workspace)
        checks = {
            m: Check(before[m], after[m], audit.kind(m).score, changes.get(m, (nan, nan)))
            for m in trials
        }
        return checks, audit.rule.sided

    def _audit(self, mender: Mender) -> tuple[dict[Model, ModelAudit], Audit]:
        """Of the held-out rows."""
        plan = self.plan
        contents = RowContents(plan.rows, self.workspace, plan.model_columns)
        by_label: dict[str, dict[str | None, Any]] = {}
        for model in self.counted.models:
            # An audit fixes a kind's claims, so each needs its own.
            kind = copy.deepcopy(self.reader.kind(model))
            if model in self.corrections:
                own = contents.of_model(model.label or "") if plan.by_label else contents
                kind = self.corrections[model].judge(kind, own)
                judge = type(kind)
            by_label.setdefault(model.label or "", {})[model.side] = kind
        rows = self.held_rows
        judged = replace(
            plan,
            rows=replace(rows, parts=[MendedPart(part, mender) for part in rows.parts]),
            kind=judge,
            by_label={**plan.by_label, **by_label},
            features=[f for f in plan.features if f.scale or f.name in judge.features],
        )
        audit = Audit(judged, self.options, self.workspace)
        return audit.models(audit.scan.run(audit.plan, self.workspace)), audit

    def _model(self, model: Model, fitted: Fitted, check: Check | None) -> ModelCorrection:
        correction = self.corrections[model]

        def summary(where: dict[str, Any], label: str, rows: int, fit: Any) -> FitSummary:
            words = correction.describe(fit) if fit else ""
            return FitSummary(where, label, rows, fit_content(fit), words)

        groups = [
            summary(
                dict(zip(self.groups, values_of(label), strict=True)),
                shown(label),
                *fitted.groups[label],
            )
            for label in in_natural_order(list(fitted.groups))
        ]
        return ModelCorrection(
            model.name,
            self.counted.models[model].count,
            summary({}, "overall", fitted.rows, fitted.overall),
            groups,
            check,
            list(_notices(correction, groups)),
        )

    def _map(self, fitted: Mapping[Model, Fitted]) -> SavedMap:
        plan = self.plan
        reading = {key: value for key, value in plan.reading.items() if key != "ece_bins"}
        # New forecasts need no outcome or weight, and neither may pass for part of a forecast.
        aside = [*reading.get("ignore", ()), *plan.outcome_columns, *filter(None, [plan.weight])]
        reading["ignore"] = unique(aside)
        if self.options.model or (plan.model_columns and HUB_MODEL not in plan.model_columns):
            reading["model"] = self.options.model or ",".join(plan.model_columns)
        unmixed = {name for producer in PRODUCERS for name in producer.unmixed if plan.long_columns}
        scope = [text for text in self.options.where if fold(column_of(text)) in unmixed]
        where = [text for text in self.options.where if text not in scope]
        models = {m: SavedModel(self.corrections[m].signature, own) for m, own in fitted.items()}
        return SavedMap(reading, self.method, self.level, self.groups, where, scope, models)


def _notices(correction: Correction, groups: list[FitSummary]) -> Iterator[str]:
    yield from correction.notices
    if small := [group for group in groups if group.fit is None]:
        yield (
            f"Too small for a fit, so given the overall correction: {counted(len(small), 'group')} "
            f"with {counted(sum(group.rows for group in small), 'row')} "
            f"({listing((group.label for group in small), 5)})."
        )
