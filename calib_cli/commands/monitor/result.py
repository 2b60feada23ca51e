"""What one run did to a monitor, and the report of it."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from calib_cli.binding.plan import Plan
from calib_cli.commands.monitor.recent_gap import recent_gap
from calib_cli.commands.monitor.settings import rule_of
from calib_cli.commands.monitor.state import State
from calib_cli.inference.sequential import threshold
from calib_cli.options import MonitorOptions
from calib_cli.render.outputs import check_outputs
from calib_cli.report.audit import RunInfo, files_of
from calib_cli.report.monitor import Action, Batch, MonitorReport, missing_outcomes_advice
from calib_cli.text import counted

NOT_RESET = (
    "These rows are where the evidence starts, so nothing was reset. To reset now, leave out FILE."
)


class Result(NamedTuple):
    state: State
    action: Action
    given: Sequence[Batch] = ()
    input: dict[str, Any] | None = None
    notices: Sequence[str] = ()
    newly_changed: bool = False

    def report(self, options: MonitorOptions) -> MonitorReport:
        state = self.state
        settings = {**state.settings, "strict": options.strict, "state": options.state}
        read = self.input or {"files": [], "columns": state.columns}
        notices = [*self.notices, *self._late_notice()]
        rows, sums, weight = np.split(state.totals, [1, 3], axis=1)
        rates = sums / np.where(weight > 0, weight, np.nan)
        report = MonitorReport(
            run=RunInfo(settings["reading"]["kind"], read, settings, notices),
            action=self.action,
            given=self.given,
            log=state.log.status if state.log else None,
            newly_changed=self.newly_changed,
            rate=state.rate,
            threshold=threshold(rule_of(settings)),
            slices=state.slices,
            standing=np.column_stack([rows, rates, state.evidence_by_slice()]),
            batches=state.batches,
            resets=state.resets,
            history=state.alarms,
            clustered_by_time=any(check.horizon is not None for check in state.checks),
        )
        report.recent_gap = recent_gap(state, report.trends)
        return report

    def _late_notice(self) -> list[str]:
        """Too few rows to slow an alarm need no more than their count in the report."""
        late = sum(batch.missing_outcomes for batch in self.given)
        if self.action != "added" or late <= 0.01 * sum(batch.rows.read for batch in self.given):
            return []
        return [
            f"The {counted(late, 'row')} without an observation count in the forecast's favour, "
            "since early outcomes are no fair sample. That can hide a drift. "
            f"{missing_outcomes_advice(self.state.columns, bool(self.state.log))}"
        ]


def run_info(plan: Plan, options: MonitorOptions) -> RunInfo:
    """What was read. An output that would replace it is refused before the state changes."""
    read = RunInfo(plan.models.kind.name, plan.provenance.input, {}, [*plan.provenance.notices])
    check_outputs(options, files_of(read))
    return read


def now() -> str:
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
