"""The report of `calib recalibrate`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from calib_cli.engine.slicers import Where
from calib_cli.engine.usable_rows import RowCount
from calib_cli.inference.checks import Status
from calib_cli.maths.arrays import Integers
from calib_cli.report.audit import ModelAudit, ModelsReport
from calib_cli.report.slices import Slices

EFFECTS = "mended", "helps", "unchecked", "no_help", "harms"
"""What a correction does to the held-out rows, from best to worst."""
MENDED, HELPS, UNCHECKED, NO_HELP, HARMS = EFFECTS

UNCHANGED = "none"
"""The method of a model whose forecasts the map leaves as they are."""

SAME_SCORE = 0.01
"""A relative change too small to matter, however sure it is."""
_MUCH_WORSE = 0.05
"""A relative rise in the score that is never called a help, however unsure it is."""


class FitSummary(NamedTuple):
    where: Where
    label: str
    rows: int
    fit: dict[str, list[float]] | None
    """None for a group that falls back to the overall correction."""
    words: str

    def content(self) -> dict[str, Any]:
        return {"where": self.where, "n": self.rows, "parameters": self.fit}


class Check(NamedTuple):
    """The audits of the held-out rows before and after the correction."""

    before: ModelAudit
    after: ModelAudit
    score: str
    change: tuple[float, float]
    """The 95% interval of the score after less the score before."""
    harm: str
    """Which score is clearly worse after, in words, if any is."""
    gain: bool
    """Whether the score is clearly better after."""
    is_needed: bool
    """Whether the forecasts were found to be off, on more rows than these."""
    since: str
    """The start of the held-out period. It is empty if the rows were drawn at random."""
    change_in_time: str = ""
    """If a correction from earlier rows harmed the latest period: how each fared, as a sentence."""
    rows_since: str = ""
    """The start of that period, if the fit and this check then used its rows alone."""
    all_after: ModelAudit | None = None
    """The audit of all rows once corrected, if they failed and the held-out ones now do not."""

    @property
    def audits(self) -> dict[str, ModelAudit]:
        return {"before": self.before, "after": self.after}

    @property
    def scores(self) -> list[float]:
        metrics = (audit.all_slices[0].metrics.get(self.score) for audit in self.audits.values())
        return [float(metric.value[0] if metric else "nan") for metric in metrics]

    @property
    def looks_better(self) -> bool:
        return self.scores[1] < self.scores[0]

    @property
    def failing(self) -> list[int]:
        return [sum(len(t.findings) for t in audit.all_slices) for audit in self.audits.values()]

    @property
    def settled(self) -> bool:
        """Whether forecasts that looked off, though not surely so, now pass."""
        return (
            self.after.status == Status.PASS
            and self.before.status != Status.PASS
            and (
                bool(self.before.all_slices[0].looks_wrong[0])
                or (self.is_needed and self.looks_better)
            )
        )

    @property
    def effect(self) -> str:
        failed, fails = (audit.status == Status.FAIL for audit in self.audits.values())
        before, after = self.scores
        if self.harm or (fails and not failed):
            return HARMS
        if after > before + _MUCH_WORSE * abs(before):
            return NO_HELP
        if failed and not fails:
            passes = self.after.status == Status.PASS and not self.still_fails
            return MENDED if passes and not after > before else HELPS
        if self.failing[1] < self.failing[0] or self.settled or self.gain:
            return HELPS
        better = self.is_needed and not fails and self.looks_better
        return UNCHECKED if better or self._is_promising or self.clears_all else NO_HELP

    @property
    def still_fails(self) -> bool:
        """Whether the held-out rows, or all rows together, fail once corrected."""
        return any(own and own.status == Status.FAIL for own in (self.after, self.all_after))

    @property
    def clears_all(self) -> bool:
        """Whether all rows together, which failed, no longer do."""
        return self.all_after is not None and self.all_after.status != Status.FAIL

    @property
    def _is_promising(self) -> bool:
        """On too few rows to tell, the headline rate has moved to within the tolerance."""
        kept = [
            whole.tolerance[0][0] <= whole.headline.value[0] <= whole.tolerance[1][0]
            for audit in self.audits.values()
            if (whole := audit.overall)
        ]
        return self.before.status == Status.INCONCLUSIVE and kept == [False, True]


@dataclass(kw_only=True, repr=False, eq=False)
class ModelCorrection:
    name: str | None
    rows: RowCount
    method: str
    form: str
    """The value of --method that names this very correction."""
    tried: str | None
    """The method that was checked. The map lacks it if it was of no use."""
    bands: Mapping[str, Sequence[float]]
    """The edges of the bands of horizon and of scale that have parameters of their own."""
    kept: str
    """The values that corrected forecasts are kept to, in words."""
    chosen_on: int
    """The rows that chose the correction, and so were left out of its fit."""
    overall: FitSummary
    groups: Sequence[FitSummary]
    check: Check | None
    """None if there are too few rows, or clusters, to hold any out."""
    audit: ModelAudit | None
    """The audit of all rows as they were given. None for prediction sets."""
    notices: list[str]

    @property
    def failed(self) -> bool:
        return self.audit is not None and self.audit.status == Status.FAIL

    @property
    def effect(self) -> str:
        if self.method == UNCHANGED:
            return NO_HELP
        return self.check.effect if self.check else UNCHECKED

    def content(self) -> dict[str, Any]:
        small, check = [group.rows for group in self.groups if group.fit is None], self.check
        return {
            "name": self.name,
            "effect": self.effect,
            "rows": self.rows.content(),
            "correction": {
                "method": self.form,
                "bands": dict(self.bands),
                "rows_chosen_on": self.chosen_on,
                "overall": self.overall.content(),
                "groups": (group.content() for group in self.groups),
                "fallen_back": {"groups": len(small), "rows": sum(small)},
            },
            "all_rows": {
                "before": self.audit and self.audit.verdict,
                "after": check and check.all_after and check.all_after.verdict,
            },
            "held_out_since": (check and check.since) or None,
            "rows_since": (check and check.rows_since) or None,
            "harm": (check and check.harm) or None,
            "score": (check and check.score) or None,
            "score_change": check and dict(zip(("low", "high"), check.change, strict=True)),
            "before": check and check.before.content(),
            "after": check and check.after.content(),
            "notices": self.notices,
        }


@dataclass(repr=False, eq=False)
class RecalibrateReport(ModelsReport):
    method: str
    level: float | None
    new_column: str
    """Where `apply` puts the result, if not in the forecasts' own columns."""
    asked_path: str | None
    models: Sequence[ModelCorrection]
    saved: dict[str, Any]
    """The map, as it is written to `path`."""

    def __repr__(self) -> str:
        return f"<RecalibrateReport of {self.run.kind} forecasts: {self.effect}>"

    @property
    def effect(self) -> str:
        """mended, helps, unchecked, no_help or harms: the worst of the models'."""
        return max((model.effect for model in self.models), key=EFFECTS.index)

    @property
    def is_refused(self) -> bool:
        """Whether the map is withheld, because it harms some model."""
        return self.effect == HARMS and not self.run.settings["force"]

    @property
    def path(self) -> str | None:
        """Where the map was saved, if it was."""
        return None if self.is_refused else self.asked_path

    @property
    def exit_status(self) -> int:
        return int(self.is_refused)

    def content(self) -> dict[str, Any]:
        return {
            "command": "recalibrate",
            "effect": self.effect,
            **self.run.content(),
            "method": self.method,
            "level": self.level,
            "map": self.path,
            "models": [model.content() for model in self.models],
        }

    def records(self) -> Iterator[dict[str, Any]]:
        for model in self.models:
            for stage, audit in model.check.audits.items() if model.check else ():
                for table in audit.all_slices:
                    yield from ({"model": model.name, "stage": stage, **r} for r in table.records())


def worst_of(before: Slices, after: Slices, most: int) -> Integers:
    """The slices to show, in their own order: those that fail after, then the worst before."""
    keys = -before.severity.round(9), before.status != Status.FAIL, after.status != Status.FAIL
    shown = np.sort(np.lexsort(keys)[:most])
    return shown[np.argsort(before.promised[shown], kind="stable")] if before.is_graded else shown
