"""`calib recalibrate`: choose a correction, try it on held-out rows, fit it, and save it."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from calib_cli.binding.bind import opened
from calib_cli.binding.column_selection import select_columns
from calib_cli.binding.derived import HORIZON
from calib_cli.binding.detection import certain_layout
from calib_cli.binding.inputs import open_inputs
from calib_cli.binding.plan import Model, Plan
from calib_cli.binding.request import parse_request
from calib_cli.columns.levels import parse_level
from calib_cli.commands.audit.auditor import rule_of
from calib_cli.commands.audit.notices import run_info
from calib_cli.commands.recalibrate.check import HeldOutCheck
from calib_cli.commands.recalibrate.input_audit import (
    audit_of,
    fails_at_some_horizons,
    groups_in_bins,
)
from calib_cli.commands.recalibrate.model_results import (
    CorrectedModel,
    result_of,
    without_useless_corrections,
)
from calib_cli.commands.recalibrate.stored_options import stored_clauses, stored_options
from calib_cli.commands.recalibrate.times import timeline_of, with_horizons
from calib_cli.commands.row_output import protect
from calib_cli.engine.first_pass import count_rows
from calib_cli.engine.usable_rows import ForecastReader
from calib_cli.errors import CalibError, listing, quoted
from calib_cli.execution.workspace import Workspace
from calib_cli.inference.checks import Status
from calib_cli.inference.tolerance import Tolerance
from calib_cli.io.cells.labels import shown
from calib_cli.io.rereading import Rereadable, rereadable
from calib_cli.io.rows import unique
from calib_cli.io.writing.atomic import write_text
from calib_cli.options import RecalibrateOptions
from calib_cli.recalibration.applying import group_columns, written_columns
from calib_cli.recalibration.calibration_set import CalibrationSet
from calib_cli.recalibration.fitting import Fitted
from calib_cli.recalibration.forecast_columns import (
    EventColumns,
    columns_of_kind,
    level_asks_for_sets,
)
from calib_cli.recalibration.grade_order import changed_order
from calib_cli.recalibration.methods import candidates
from calib_cli.recalibration.methods.base import Correction, TooFewError
from calib_cli.recalibration.procedure import Recalibrated, recalibrate
from calib_cli.recalibration.reading import CalibrationReader, ModelRows
from calib_cli.recalibration.sampling import AMPLE_EVENTS, MOST_GROWTH, most_rows, sample
from calib_cli.recalibration.saved_map import SavedMap, SavedModel
from calib_cli.recalibration.support import Support
from calib_cli.report.audit import ModelAudit
from calib_cli.report.recalibrate import HARMS, HELPS, MENDED, UNCHANGED, Check, RecalibrateReport
from calib_cli.text import counted

_USUAL_SLACK = 0.1
"""About half of the default tolerance, in the log of the odds."""


def run(data: Any, options: RecalibrateOptions) -> RecalibrateReport:
    Tolerance.parse(options.tolerance)
    with Workspace(options) as outer, rereadable(data, options, outer) as given:
        level = _level_asked(given, outer)
        input_options = replace(given.options, level=None) if level else given.options
        with ExitStack() as stack:
            plan, workspace = stack.enter_context(opened(given.data, input_options))
            job = _Recalibration(plan, options, level, workspace)
            group = tuple(groups_in_bins(plan, options, job.audits.values()))
            if group != tuple(unique(options.group)):
                # A column with words among its numbers cannot be cut, and is fitted by value.
                with suppress(CalibError):
                    binned = opened(given.data, replace(input_options, group=group))
                    plan, workspace = stack.enter_context(binned)
                    job = _Recalibration(plan, options, level, workspace, job.audits)
            report = job.report()
    if report.path:
        write_text(report.path, [json.dumps(report.saved, indent=1), "\n"])
    return report


def _level_asked(given: Rereadable[RecalibrateOptions], workspace: Workspace) -> str | None:
    """--level, if it is meant for the correction and not for reading the forecasts."""
    if not given.options.level:
        return None
    inputs = open_inputs(given.data, replace(given.options, level=None), workspace, True)
    request = parse_request(inputs)
    # Forecasts that cannot be read without their level will be read with it.
    layout = certain_layout(inputs, request)
    asks = layout and level_asks_for_sets(select_columns(inputs, request, layout, False).kind)
    return given.options.level if asks else None


class _Recalibration:
    def __init__(
        self,
        plan: Plan,
        options: RecalibrateOptions,
        level: str | None,
        workspace: Workspace,
        audits: Mapping[Model, ModelAudit] | None = None,
    ) -> None:
        self.plan, self.options, self.level, self.workspace = plan, options, level, workspace
        read = plan.provenance.input
        protect([*read["files"], *read.get("truth", {}).get("files", [])], options)
        self.set_level = parse_level(level) if level else None
        spec = columns_of_kind(plan.models.first, self.set_level).spec
        # A wrong --method is refused before the rows are read, so allow for any values in them.
        spec = spec._replace(support=Support(not_negative=True))
        self.first = candidates(spec, options.method, level)[0]
        self.groups = group_columns(plan)
        for name in self.groups:
            if plan.roles.shows_outcome(name):
                raise CalibError(
                    f"--group {quoted(name)} is the outcome, which new forecasts do not have. "
                    "Group by what is known beforehand."
                )
        self.rule, self.timeline = rule_of(options, plan), timeline_of(plan, options, workspace)
        self.plan, self.horizon, self.step = with_horizons(plan, self.timeline, options)
        # Prediction sets make a new promise, of which an audit of the probabilities says nothing.
        if audits or level:
            self.profile, self.audits = count_rows(plan, workspace), audits or {}
        else:
            self.profile, self.audits = audit_of(plan, options, workspace)
        self.columns = {
            model: columns_of_kind(plan.models[model], self.set_level)
            for model, profile in self.profile.models.items()
            if profile.counter.used
        }
        written_columns(self.columns)

    def report(self) -> RecalibrateReport:
        plan, options = self.plan, self.options
        reader = CalibrationReader(plan, self.groups, self.timeline, self.horizon)
        found = {
            model: self._model(model, reader.read(usable, self.columns[model]))
            for model, usable in reader.by_model(self._sample(reader))
        }
        found = {model: found[model] for model in self.profile.models if model in found}
        if not (options.method or options.force):
            found = without_useless_corrections(found)
        about = run_info(plan, options, self.rule, self.profile)
        about.settings.update(holdout=options.holdout, seed=options.seed, force=options.force)
        about.notices.extend(
            f"{model.name} has no usable row, so the map has no correction for it."
            for model in self.profile.models
            if model not in found
        )
        models = [own.shown for own in found.values()]
        methods = unique(own.method for own in models if own.method != UNCHANGED)
        method = methods[0] if len(methods) == 1 else self.first.method
        saved = self._map({model: own.saved for model, own in found.items()}, method)
        return RecalibrateReport(
            about,
            models,
            method,
            self.set_level,
            self.first.new_column,
            options.save,
            saved.content(),
        )

    def _sample(self, reader: CalibrationReader) -> pa.RecordBatch:
        """A sample that is poor in usable rows, or in events, is drawn again and larger."""
        plan, counts = self.plan, [own.count for own in self.profile.models.values()]
        names = ForecastReader.of(plan, reader.more_columns).columns
        strata, most = [*plan.models.columns, *self.groups], most_rows(plan.rows, names)
        batch = sample(plan.rows, names, strata, most, self.options.seed, self.workspace)
        if plan.rows.size <= most:
            return batch
        growth = sum(own.read for own in counts) / sum(own.used for own in counts)
        if isinstance(next(iter(self.columns.values())), EventColumns):
            outcomes = (own.outcome for _, own in reader.by_model(batch))
            rarer = sum(min(y.sum(), (~y).sum()) for y in outcomes)
            growth = max(growth, AMPLE_EVENTS * len(self.columns) / max(rarer, 1))
        if growth < 2:
            return batch
        most = round(most * min(growth, MOST_GROWTH))
        return sample(plan.rows, names, strata, most, self.options.seed, self.workspace)

    def _model(self, model: Model, source: ModelRows) -> CorrectedModel:
        count, audit = self.profile.models[model].count, self.audits.get(model)
        failed = audit is not None and audit.status == Status.FAIL
        try:
            found, check = self._mending(model, source) if failed else self._tried(model, source)
        except TooFewError as needs:
            rows = counted(self.profile.models[model].counter.used, "usable row")
            raise CalibError(
                f"The {self.first.method} correction needs at least {needs}, which the {rows}"
                f"{f' of {quoted(model.name)}' if model.name else ''} cannot give. Fit on more."
            ) from None
        if check and check.effect == HARMS and check.since and not self.options.force:
            found, check = self._on_latest_period(model, source, found, check)
        notices = [
            *(self.columns[model].notices if found.method else ()),
            *_small_groups(found.fitted),
        ]
        if found.method and found.method.correction.caveat:
            notices.append(found.method.correction.caveat)
        if source.rows.size < count.used:
            notices.append(
                f"The fit and its check use a random {source.rows.size:,} of {count.used:,} rows"
                + (", with all those of the smaller groups." if self.groups else ".")
            )
        reordered = changed_order(found, source.rows, source.labels)
        return result_of(
            model.name, count, source.spec, self.groups, found, check, notices, audit, reordered
        )

    def _mending(self, model: Model, source: ModelRows) -> tuple[Recalibrated, Check | None]:
        """A correction for forecasts that fail the audit of all rows.

        The held-out rows may be too few to show that fault, or what is left of it. So all rows
        are audited as corrected, and if they still fail, richer corrections are tried.
        """
        corrections = candidates(source.spec, self.options.method, self.level)
        tries: list[tuple[Recalibrated, Check | None]] = []
        while corrections:
            try:
                found, check = self._tried(model, source, corrections, failed=True)
            except TooFewError:
                if not tries:
                    raise
                break
            if not (found.method and check) or check.effect == HARMS or check.failing[1]:
                tries.append((found, check))
                break
            values = found.method.corrected(source.rows, found.fitted)
            after = self._held_out(model, source, source.rows, found).audit(values)
            tries.append((found, check._replace(all_after=after)))
            if after.status != Status.FAIL:
                return tries[-1]
            # Choosing again would cost a conformal correction its guarantee.
            used = found.method.correction
            corrections = [] if used.is_conformal else corrections[corrections.index(used) + 1 :]
        return tries[0]

    def _on_latest_period(
        self, model: Model, source: ModelRows, found: Recalibrated, harm: Check
    ) -> tuple[Recalibrated, Check]:
        """Start again on the latest period alone, which a correction from earlier rows harms.

        That period may pass too, as a season does. So the first result stands unless the second is
        proved to help: on held-out rows of its own, or on the earlier rows, which it never saw.
        """
        rows = source.rows
        is_latest = rows.since(rows.latest(self.options.holdout))
        try:
            again, check = self._tried(model, source._replace(rows=rows.take(is_latest)))
        except TooFewError:
            return found, harm
        earlier = rows.take(~is_latest)
        values = again.method.corrected(earlier, again.fitted) if again.method else earlier.values
        looking_back = self._held_out(model, source, earlier, again)
        earlier = replace(earlier, outcome=looking_back.correction.outcomes(earlier))
        back, _ = replace(looking_back, held=earlier).run(values, None, is_needed=True, since="")
        change = f"Before {harm.since}, {back.before.summary}; from then on, {harm.before.summary}."
        helps_earlier = back.gain and not back.harm
        if check and (check.effect in (MENDED, HELPS) or (helps_earlier and check.effect != HARMS)):
            return again, check._replace(change_in_time=change, rows_since=harm.since)
        return found, harm._replace(change_in_time=change)

    def _tried(
        self,
        model: Model,
        source: ModelRows,
        corrections: Sequence[Correction] = (),
        failed: bool = False,
    ) -> tuple[Recalibrated, Check | None]:
        options = self.options
        corrections = corrections or candidates(source.spec, options.method, self.level)
        named = any(own.name == options.method or own.new_column for own in corrections)
        found = recalibrate(
            corrections,
            source.rows,
            source.labels,
            choose=not named,
            holdout=options.holdout,
            slack=_slack(self.rule.tolerance),
            seed=options.seed,
            failed=failed,
            by_horizon=failed and fails_at_some_horizons(self.audits[model]),
        )
        if not found.held or found.corrected is None:
            return found, None
        start, since = source.rows.latest(options.holdout), ""
        if start is not None and self.timeline:
            since = self.timeline.clock.type.text(start)
        check, sided = self._held_out(model, source, found.held, found).run(
            found.corrected, model.name, is_needed=found.is_off, since=since
        )
        self.rule = self.rule._replace(sided=sided)
        return found, check

    def _held_out(
        self, model: Model, source: ModelRows, rows: CalibrationSet, found: Recalibrated
    ) -> HeldOutCheck:
        return HeldOutCheck(
            self.plan,
            self.options,
            self.workspace,
            self.plan.models[model],
            self.columns[model],
            found.method.correction if found.method else candidates(source.spec, None, None)[0],
            source,
            rows,
            self.horizon.name if self.horizon else None,
        )

    def _map(self, models: Mapping[Model, SavedModel], method: str) -> SavedMap:
        options = self.options
        reading = stored_options(self.plan, options, next(iter(self.columns.values())))
        where, scope = stored_clauses(self.plan, options.where)
        horizon = None
        if self.horizon and any(own.bands.horizon for own in models.values()):
            horizon = self.horizon.name
            typed = {"date": options.date, "origin": options.origin, "step": self.step}
            reading |= {key: text for key, text in typed.items() if text and horizon == HORIZON}
        return SavedMap(reading, method, self.level, self.groups, where, scope, horizon, models)


def _slack(tolerance: Tolerance) -> float:
    """Half of the tolerance in log odds, at most the default. A gap g moves them by 4g or more."""
    if tolerance.auto:
        return _USUAL_SLACK
    return min(max(math.log(tolerance.odds), 4 * tolerance.absolute) / 2, _USUAL_SLACK)


def _small_groups(fitted: Fitted) -> Iterator[str]:
    if small := {label: rows for label, (rows, fit) in fitted.groups.items() if fit is None}:
        yield (
            "Not clearly different from the rest, so given the overall correction: "
            f"{counted(len(small), 'group')} with {counted(sum(small.values()), 'row')} "
            f"({listing(map(shown, small), 5)})."
        )
