"""Adding a log to a monitor: each ripe period is one batch, counted once."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from calib_cli.binding.bind import opened
from calib_cli.binding.plan import Plan
from calib_cli.commands.monitor.batch import BatchUpdate, rows_of
from calib_cli.commands.monitor.fingerprint import Fingerprint
from calib_cli.commands.monitor.late_outcomes import keeping_late_rows
from calib_cli.commands.monitor.log_files import LogFiles
from calib_cli.commands.monitor.periods import (
    UNDATED,
    Calendar,
    Period,
    calendar_of,
    holding,
    lead_times,
    newest_observed,
    plans_by_period,
    survey,
)
from calib_cli.commands.monitor.result import NOT_RESET, Result, now, run_info
from calib_cli.commands.monitor.ripeness import Ripeness, newest_origin
from calib_cli.commands.monitor.settings import continued, with_state_labels
from calib_cli.commands.monitor.state import Counted, Log, State
from calib_cli.engine.first_pass import first_pass
from calib_cli.errors import CalibError, listing, quoted
from calib_cli.execution.workspace import Workspace
from calib_cli.io.names import fold_name
from calib_cli.io.paths import locate
from calib_cli.io.reshaping.join import POSITION
from calib_cli.io.reshaping.where import column_of
from calib_cli.io.rows import unique
from calib_cli.options import MonitorOptions
from calib_cli.report.audit import merged_notices
from calib_cli.report.monitor import Action, Batch, LogStatus
from calib_cli.text import counted


def add_log(data: Any, state: State | None, options: MonitorOptions) -> Result:
    if options.unmatched is not None and options.wait is None:
        raise CalibError(
            "With --unmatched, an outcome that has not arrived looks like one that has. Say how "
            "long outcomes may take, as in --wait 30d."
        )
    with Workspace(replace(options, scheduler=None)) as local:
        located = locate(data, local)
        # Rows that are joined by position must all be read.
        files, whole_from = LogFiles([] if POSITION in options.on else located), -math.inf
        if state and state.log and state.batches:
            # The rows that are read tonight may not show whether the day comes first.
            order = options.date_order or state.log.column_type.date_order
            options = replace(options, date_order=order)
            chosen, whole_from = files.to_read(state, state.log)
            located = chosen or located
        with opened(located or data, options) as (plan, workspace):
            result = _add_rows(plan, state, whole_from, options, workspace, local)
        log = result.state.log
        assert log
        log.finished = files.finished(result.state, log)
    damage = [f"{error} Its periods were counted before." for error in files.skipped_damage(log)]
    return result._replace(notices=[*result.notices, *damage])


def _add_rows(
    plan: Plan,
    state: State | None,
    whole_from: float,
    options: MonitorOptions,
    workspace: Workspace,
    local: Workspace,
) -> Result:
    """`whole_from` is the first period of which the plan is sure to have every row."""
    read, calendar = run_info(plan, options), calendar_of(plan, options)
    state = continued(state, plan, options, calendar)
    log = state.log = state.log or Log(calendar.column.type, LogStatus())
    log.column_type = calendar.column.type
    periods = survey(plan, calendar, log.last, workspace)
    notices = _undated_notice(periods, calendar)
    changed = list(map(calendar.label, _changed_periods(log, periods, whole_from)))
    lost = _lost_periods(log, map(calendar.label, periods))
    ripeness = _ripeness(plan, calendar, periods, log.last, options)
    ripe, before = {start: periods[start] for start in ripeness.ripe()}, len(state.batches)
    stalled = _lost_text(lost) if lost else ripeness.stalled()
    if not (stalled or ripe) and plan.truth_dates:
        timeline, observed = lead_times(plan), newest_observed(plan.truth_dates, calendar)
        starts = sorted({*log.counted, *periods})
        stalled = ripeness.forecasts_stopped(
            observed, starts, timeline.leads[-1] if timeline else 0
        )
    log.status = LogStatus(
        wait=options.wait,
        waiting=list(ripeness.waiting()),
        changed=unique([*log.status.changed, *changed]),
        lost=unique([*log.status.lost, *lost]),
        stalled=stalled,
    )
    if options.reset and before > state.start:
        if not ripe and _began_last_run(state):
            notices.append(NOT_RESET)
        else:
            state.reset(now(), with_batch=bool(ripe))
    by_model: dict[str | None, list[str]] = {None: []}
    if ripe:
        plans = _plans_of(state, plan, calendar, ripe, options, workspace)
        # Each period is one part and waits for the one before, so Dask would only add delays.
        by_model = _count(state, plans, calendar, ripe, options, local)
    added = state.batches[before:]
    notices = [*merged_notices(read, list(by_model.items())), *notices, *_notices(added, changed)]
    action: Action = "added" if added else "waiting"
    return Result(state, action, added, read.input, notices, newly_changed=bool(changed))


def _undated_notice(periods: dict[float, Period], calendar: Calendar) -> list[str]:
    """This also takes the rows without a date out of `periods`."""
    undated, name = periods.pop(UNDATED, None), quoted(calendar.column.name)
    if not periods:
        raise CalibError(f"No usable row: every row lacks a forecast, or a date in {name}.")
    return [f"{counted(undated.rows, 'row')} had no date in {name}: left out."] if undated else []


def _changed_periods(log: Log, periods: Mapping[float, Period], whole_from: float) -> list[float]:
    """The periods whose turn has passed and that now differ. Each change is found once."""
    changed, last, oldest = [], log.last, min(periods)
    for start, period in periods.items():
        was, held = log.counted.get(start), Counted(period.rows, period.digest)
        # A sliding window drops the first rows of its oldest period.
        cut_short = start == oldest and was and held.rows < was.rows
        if whole_from <= start <= last and held != was and not cut_short:
            changed.append(start)
            log.counted[start] = held
    return changed


def _ripeness(
    plan: Plan,
    calendar: Calendar,
    periods: Mapping[float, Period],
    counted_until: float,
    options: MonitorOptions,
) -> Ripeness:
    # A period has begun once it has its last forecasts, those of the shortest horizon.
    timeline, newest = lead_times(plan), newest_origin(periods, calendar)
    # A follow-up that is censored today may end in an event tomorrow.
    provisional = options.unmatched is not None or plan.models.kind.censored
    # Rows that --where leaves out for lack of an outcome may still get one.
    chosen = {fold_name(column_of(text)) for text in options.where}
    provisional |= not chosen.isdisjoint(map(fold_name, plan.roles.outcome))
    return Ripeness(
        calendar=calendar,
        periods={start: own for start, own in periods.items() if start > counted_until},
        now=newest + (timeline.leads[0] if timeline else 0),
        wait=None if options.wait is None else calendar.duration(options.wait),
        provisional=provisional and options.wait is not None,
    )


def _lost_periods(log: Log, present: Iterator[str]) -> list[str]:
    """The periods that waited, and have left the log at its old end."""
    waited, labels = [own.period for own in log.status.waiting], set(present)
    return waited[: next((i for i, label in enumerate(waited) if label in labels), len(waited))]


def _lost_text(lost: Sequence[str]) -> str:
    return (
        f"{listing(lost, 3)} left the log before being ripe, and went uncounted. Keep rows in the "
        "log for longer, or give a shorter --wait. For one batch in each file, leave out --date."
    )


def _began_last_run(state: State) -> bool:
    """Running `FILE --reset` twice must not clear an alarm that FILE itself raised."""
    with_batch = not state.resets or state.resets[-1].with_batch
    return with_batch and state.batches[state.start].time == state.batches[-1].time


def _plans_of(
    state: State,
    plan: Plan,
    calendar: Calendar,
    ripe: Mapping[float, Period],
    options: MonitorOptions,
    workspace: Workspace,
) -> list[Plan]:
    # A date that only cuts a log into batches makes no clusters, and nor does the order of rows.
    plan = replace(plan, dependence=plan.dependence._replace(series=None, row_order=False))
    plan = with_state_labels(holding(plan, ripe.values()), state, options)
    return plans_by_period(plan, calendar, list(ripe), workspace)


def _count(
    state: State,
    plans: Sequence[Plan],
    calendar: Calendar,
    ripe: Mapping[float, Period],
    options: MonitorOptions,
    workspace: Workspace,
) -> dict[str | None, list[str]]:
    """Add these periods to the state, and return the notices about each model."""
    assert state.log
    notices: dict[str | None, list[str]] = {}
    time = now()
    for (start, period), own in zip(ripe.items(), plans, strict=True):
        digest = survey(own, calendar, start, workspace)[start].digest
        own = replace(own, models=copy.deepcopy(own.models))
        own = keeping_late_rows(own) if period.missing else own
        profile = first_pass(own, workspace)
        update = BatchUpdate(state, own, profile, options, workspace)
        label, trend = calendar.label(start), update.apply(has_late_rows=period.missing > 0)
        batch = Batch(
            number=len(state.batches) + 1,
            name=label,
            period=label,
            time=time,
            where=options.where,
            rows=rows_of(profile, period.missing),
            trend=trend,
        )
        state.append(batch, Fingerprint(["", ""], []))
        state.log.counted[start] = Counted(period.rows, digest)
        for model, texts in update.notices.items():
            notices[model] = unique([*notices.get(model, []), *texts])
    if not state.checks:
        raise update.untestable()
    return notices


def _notices(added: Sequence[Batch], changed: Sequence[str]) -> Iterator[str]:
    if changed:
        yield (
            f"Rows or outcomes of {listing(changed, 5)} have changed since their turn to be "
            "counted, and the evidence does not take the changes in. To count them, start a new "
            "--state. If outcomes are often mended later, leave them blank until they are final."
        )
    if lacking := sum(batch.rows.left_out.get("missing_forecast", 0) for batch in added):
        yield f"{counted(lacking, 'row')} had no forecast. Leaving out hard cases flatters a model."
