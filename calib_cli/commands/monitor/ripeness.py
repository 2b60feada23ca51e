"""Which periods of a log are ripe to be counted, and what the others wait for.

Periods are counted in order. One that went ahead because its outcomes came sooner would be no fair
sample, and the alarms would depend on when the monitor happened to run.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from calib_cli.commands.monitor.periods import Calendar, Period
from calib_cli.io.cells.dates import DAY
from calib_cli.report.monitor import Waiting
from calib_cli.text import counted

_PATIENCE = 30
"""Without --wait, a log is stalled once a period has waited this many days or steps."""
_STRAY_GAP = 400 * DAY


def newest_origin(periods: Mapping[float, Period], calendar: Calendar) -> float:
    """When the newest forecast was made. A stray date far in the future does not count."""
    starts = list(periods)
    while calendar.unit and len(starts) > 1 and starts[-1] > time.time():
        if starts[-1] - starts[-2] < _STRAY_GAP:
            break
        starts.pop()
    return max(periods[start].newest_origin for start in starts)


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Ripeness:
    calendar: Calendar
    periods: Mapping[float, Period]
    """The periods that are not counted yet, in order."""
    now: float
    """The time that the log has reached."""
    wait: float | None
    provisional: bool = False
    """Whether an outcome that is there may still change, so that a period waits all of `wait`."""

    def ripe(self) -> list[float]:
        # Without this, forecasts for the future would make the days before them overdue.
        observed = max(
            (s for s, own in self.periods.items() if own.missing < own.rows), default=None
        )
        if observed is None:
            return []
        return list(takewhile(lambda start: start <= observed and self._ready(start), self.periods))

    def waiting(self) -> Iterator[Waiting]:
        for start in list(self.periods)[len(self.ripe()) :]:
            period, label = self.periods[start], self.calendar.label(start)
            waiting = Waiting(label, period.rows, period.missing, "outcomes")
            if not self._ended(start):
                yield waiting._replace(waits_for="a later period")
            elif self._ready(start) and period.missing < period.rows:
                yield waiting._replace(waits_for="an earlier period")
            else:
                yield waiting

    def stalled(self) -> str | None:
        """Why the oldest waiting period should long have been counted, if it should."""
        for start in list(self.periods)[len(self.ripe()) :][:1]:
            period, label = self.periods[start], self.calendar.label(start)
            if self._ready(start):
                return (
                    f"No outcome has arrived for {label} or later, and --wait has passed. Check "
                    "what writes the outcomes, or give a longer --wait."
                )
            if self.wait is None and self._ended(start) and self.now - period.last > self._patience:
                return (
                    f"Nothing from {label} on is counted, as that period still lacks "
                    f"{counted(period.missing, 'outcome')}. Say how long outcomes may take, as in "
                    f"--wait {_PATIENCE}{'d' if self.calendar.unit else ''}."
                )
        return None

    def forecasts_stopped(
        self, observed: float, starts: Sequence[float], reach: float
    ) -> str | None:
        """Whether outcomes go on, up to the time `observed`, long after the last forecast.

        `starts` are those of all known periods, and `reach` is the longest lead time.
        """
        usual = 2 * np.diff(starts).max() if len(starts) > 1 else self._patience
        last = max((own.last for own in self.periods.values()), default=np.inf)
        if not observed - last > max(usual, reach, self.wait or 0):
            return None
        ends = map(self.calendar.label, self.calendar.starts(np.array([last, observed])).tolist())
        return (
            "The forecasts end at {}, but the outcomes go on to {}. Check what writes the"
            " forecasts.".format(*ends)
        )

    @property
    def _patience(self) -> float:
        return _PATIENCE * (DAY if self.calendar.unit else 1)

    def _ended(self, start: float) -> bool:
        return bool(start < self.calendar.starts(np.array([self.now]))[0])

    def _ready(self, start: float) -> bool:
        period = self.periods[start]
        overdue = self.wait is not None and self.now - period.last >= self.wait
        return self._ended(start) and (overdue or not (period.missing or self.provisional))
