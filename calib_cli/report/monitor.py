"""The report of `calib monitor`."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from calib_cli.engine.slicers import Where
from calib_cli.engine.usable_rows import RowCount
from calib_cli.maths.arrays import Floats
from calib_cli.options import as_flags
from calib_cli.report.audit import RunReport
from calib_cli.text import counted

POINT = ("n", "observed", "promised", "log10_evidence")
"""What a trend holds of one slice in one batch."""

Action = Literal["added", "repeated", "waiting", "acknowledged", "reset", "shown"]


class MonitoredSlice(NamedTuple):
    """A slice of one model's rows."""

    model: str | None
    where: Where
    condition: str

    @property
    def name(self) -> str:
        return self.condition if self.model is None else f"{self.model}: {self.condition}"


class Batch(NamedTuple):
    number: int
    name: str
    period: str | None
    """For a batch that was cut from a log: its date, month or the like. That is its name too."""
    time: str
    """When the batch was added, in UTC."""
    where: Sequence[str]
    rows: RowCount
    trend: Floats
    """A row for each slice: its number, then a `POINT`."""

    @property
    def missing_outcomes(self) -> int:
        return self.rows.left_out.get("missing_observation", 0)

    def content(self) -> dict[str, Any]:
        return {
            "number": self.number,
            "name": self.name,
            "period": self.period,
            "time": self.time,
            "where": list(self.where),
            "rows": self.rows.content(),
        }


class Alarm(NamedTuple):
    slice: int
    raised: int
    """The number of the batch that raised the alarm."""
    began: int
    """The number of the batch in which the drift probably began."""
    claim: str
    finding: str
    observed: float
    """The rate over the batches from `began` to `raised`."""
    promised: float
    acknowledged: str | None = None
    """When --acknowledge cleared it, in UTC."""

    def stands(self, start: int) -> bool:
        """`start` is the number of batches before the last reset."""
        return self.raised > start and not self.acknowledged

    def headline_rates(self, batches: Sequence[Batch]) -> tuple[float, float]:
        """The headline claim's rate and promise, from the start of the drift to this alarm."""
        trend = np.concatenate([own.trend for own in batches[self.began - 1 : self.raised]])
        rows, *rates = trend[(trend[:, 0] == self.slice) & np.isfinite(trend[:, 2]), 1:4].T
        rate, promised = (float(rows @ own / (rows.sum() or np.nan)) for own in rates)
        return rate, promised


class RecentGap(NamedTuple):
    """A slice's rate over its latest batches, which is far from the promise."""

    slice: int
    began: int
    """The number of the first of those batches."""
    observed: float
    promised: float
    hidden_by: float
    """The share of rows without an outcome, if they hide half of the gap from the test. Else 0."""


class Waiting(NamedTuple):
    """A period of a log that is not counted yet."""

    period: str
    rows: int
    missing_outcomes: int
    waits_for: Literal["outcomes", "an earlier period", "a later period"]


class LogStatus(NamedTuple):
    """Where a log stood when it was last read."""

    wait: str | None = None
    waiting: Sequence[Waiting] = ()
    changed: Sequence[str] = ()
    """The periods whose rows or outcomes have changed since their turn to be counted."""
    lost: Sequence[str] = ()
    """The periods that left the log while they waited."""
    stalled: str | None = None
    """Why the log is not ripening, and what to do."""

    def content(self) -> dict[str, Any]:
        return self._asdict() | {"waiting": [own._asdict() for own in self.waiting]}


class Reset(NamedTuple):
    after: int
    """How many batches there were."""
    time: str
    with_batch: bool


@dataclass(repr=False, eq=False)
class MonitorReport(RunReport):
    action: Action
    given: Sequence[Batch]
    """The batches that this run added, or the one that it had seen before."""
    log: LogStatus | None
    newly_changed: bool
    """Whether this run found that counted periods have changed."""
    rate: str
    """What the headline claim's rate is called."""
    threshold: float
    slices: Sequence[MonitoredSlice]
    standing: Floats
    """A `POINT` for each slice, over all batches since the last reset."""
    batches: Sequence[Batch]
    resets: Sequence[Reset]
    history: Sequence[Alarm]
    """Every alarm, cleared or not."""
    clustered_by_time: bool
    recent_gap: RecentGap | None = None
    """In a slice that has raised an alarm, only the batches since then count."""

    @property
    def batch(self) -> Batch | None:
        return self.given[-1] if self.given else None

    @property
    def start(self) -> int:
        """How many batches came before the last reset."""
        return self.resets[-1].after if self.resets else 0

    @cached_property
    def alarms(self) -> list[Alarm]:
        """The alarms that stand, by batch and then by strength of evidence."""
        standing = (alarm for alarm in self.history if alarm.stands(self.start))
        return sorted(standing, key=lambda alarm: (alarm.raised, -self.standing[alarm.slice, -1]))

    @cached_property
    def alarms_by_news(self) -> list[Alarm]:
        """The latest drift first. One that began after an alarm was raised is a new drift."""
        drifts: list[list[Alarm]] = []
        for alarm in self.alarms:
            earlier = (own for own in drifts if alarm.began <= own[0].raised)
            if same := next(earlier, None):
                same.append(alarm)
            else:
                drifts.append([alarm])
        return [alarm for own in reversed(drifts) for alarm in own]

    @property
    def alarm(self) -> bool:
        return bool(self.alarms)

    @property
    def verdict(self) -> str:
        if self.alarm:
            return "fail"
        hidden = self.recent_gap and self.recent_gap.hidden_by
        return "inconclusive" if hidden or (self.log and self.log.stalled) else "pass"

    @property
    def exit_status(self) -> int:
        if self.alarm:
            return 1
        flawed = self.newly_changed or any(batch.rows.incomplete for batch in self.given)
        doubtful = self.run.settings["strict"] and (flawed or self.recent_gap)
        return 3 if self.verdict != "pass" or doubtful else 0

    def batch_text(self, number: int) -> str:
        """A batch by its date, or else by its number."""
        return self.batches[number - 1].period or f"batch {number:,}"

    def count_text(self, batches: int) -> str:
        """So many batches; or for a log, so many dates, weeks and so on."""
        if not self.log:
            return counted(batches, "batch", "batches")
        unit = self.run.settings["every"] or "step"
        # Dates that are a week apart are cut by day too.
        return counted(batches, "date" if unit == "day" else unit)

    @property
    def calm_text(self) -> str:
        """The answer when no alarm stands."""
        since = self.batches[self.start :]
        cleared = " stands" if any(alarm.raised > self.start for alarm in self.history) else ""
        if self.log and since:
            return f"No alarm{cleared} from {since[0].period} to {since[-1].period}"
        after = " since the reset" if self.resets else ""
        return f"No alarm{cleared} after {self.count_text(len(since))}{after}"

    @cached_property
    def trends(self) -> dict[int, Floats]:
        """For each slice, a row for each batch that has it: the batch's number, then a `POINT`."""
        found = defaultdict(list)
        for batch in self.batches:
            for index, *point in batch.trend.tolist():
                found[int(index)].append([batch.number, *point])
        return {index: np.array(rows) for index, rows in found.items()}

    def by_concern(self) -> list[int]:
        """All slice numbers, with the alarming ones first and the rest by falling evidence."""
        order = np.argsort(-self.standing[:, -1], kind="stable").tolist()
        return list(dict.fromkeys([*(alarm.slice for alarm in self.alarms), *order]))

    def leading(self, most: int) -> list[int]:
        """The slices whose trend is shown: the alarming ones, and the whole of each model."""
        alarming = [alarm.slice for alarm in self.alarms_by_news if self.slices[alarm.slice].where]
        whole = [index for index in self.by_concern() if not self.slices[index].where]
        alarming = alarming[: most - 1]
        return [*whole[: most - len(alarming)], *alarming]

    def content(self) -> dict[str, Any]:
        return {
            "command": "monitor",
            "verdict": self.verdict,
            "alarm": self.alarm,
            "action": self.action,
            "batch": self.batch.content() if self.batch else None,
            "batches_added": len(self.given) if self.action == "added" else 0,
            "log": self.log.content() if self.log else None,
            **self.run.content(),
            "log10_threshold": math.log10(self.threshold),
            "alarms": [self._alarm(alarm) for alarm in self.alarms],
            "cleared_alarms": [self._alarm(a) for a in self.history if not a.stands(self.start)],
            "resets": [{"after_batch": reset.after, "time": reset.time} for reset in self.resets],
            "slices": self._slices(),
            "batches": (batch.content() for batch in self.batches),
        }

    def _alarm(self, alarm: Alarm) -> dict[str, Any]:
        monitored = self.slices[alarm.slice]
        return {
            "model": monitored.model,
            "where": monitored.where,
            "claim": alarm.claim,
            "finding": alarm.finding,
            "observed": alarm.observed,
            "promised": alarm.promised,
            "began": self.batches[alarm.began - 1].content(),
            "raised": self.batches[alarm.raised - 1].content(),
            "acknowledged": alarm.acknowledged,
        }

    def _slices(self) -> Iterator[dict[str, Any]]:
        alarming = {alarm.slice for alarm in self.alarms}
        for index, monitored in enumerate(self.slices):
            trend = self.trends.get(index, np.empty((0, 1 + len(POINT))))
            numbers = trend[:, 0].astype(int).tolist()
            periods = {"period": [self.batches[n - 1].period for n in numbers]} if self.log else {}
            yield {
                "model": monitored.model,
                "where": monitored.where,
                "alarm": index in alarming,
                **{key: values[0] for key, values in _columns(self.standing[[index]]).items()},
                "trend": {"batch": numbers, **periods, **_columns(trend[:, 1:])},
            }

    def records(self) -> Iterator[dict[str, Any]]:
        """One row for each batch and slice."""
        raised = {(alarm.raised, alarm.slice) for alarm in self.history}
        for batch in self.batches:
            columns = _columns(batch.trend[:, 1:])
            for row, index in enumerate(batch.trend[:, 0].astype(int).tolist()):
                yield {
                    "batch": batch.number,
                    "name": batch.name,
                    "time": batch.time,
                    "model": self.slices[index].model,
                    "slice": self.slices[index].condition,
                    **{key: values[row] for key, values in columns.items()},
                    "alarm_raised": (batch.number, index) in raised,
                }


def missing_outcomes_advice(columns: Mapping[str, Any], is_log: bool) -> str:
    late = "give a longer --wait" if is_log else "send the whole log with --date COL"
    outcome = columns.get("observed") or columns.get("time") or "COL"
    clause = as_flags({"where": [f"{outcome if isinstance(outcome, str) else outcome[0]}!="]})
    return (
        f"If the missing outcomes come later, {late}. If only a random sample ever gets one, add"
        f" {clause}."
    )


def _columns(points: Floats) -> dict[str, list[Any]]:
    columns = dict(zip(POINT, points.T.tolist(), strict=True))
    return columns | {"n": points[:, 0].astype(int).tolist()}
