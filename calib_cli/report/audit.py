"""The report of `calib audit`."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from calib_cli.claims.claim import BY_HORIZON
from calib_cli.claims.curves import Curve
from calib_cli.claims.slice_curves import curve_around
from calib_cli.engine.usable_rows import RowCount
from calib_cli.errors import CalibError, listing
from calib_cli.inference.checks import STATUS_WORDS, Status
from calib_cli.kinds.base import Display
from calib_cli.report.base import Report
from calib_cli.report.history import History
from calib_cli.report.slices import Slices

MOST_MODELS_DRAWN = 12

_CROWDED = 0.8
"""With this share of the rows in an end bin, a reliability curve is little but one point."""
_LIKE_GAP = 1.2
"""A slice whose gap is under this multiple of the gap of all rows is no place apart."""
_MINOR_SHARE = 0.25
"""A failure is minor with less than this share of the misplaced rows of the largest."""
_COUNT = re.compile(r"\d[\d,.]*(?: rows?\b)?")


class Search(NamedTuple):
    """What `--discover` looked at."""

    columns: list[str]
    left_out: dict[str, str]
    candidates: int
    paired: list[str]


class RunInfo(NamedTuple):
    """What was read and how: the same for every command that reads forecasts."""

    kind: str
    input: dict[str, Any]
    settings: dict[str, Any]
    notices: list[str]

    def content(self) -> dict[str, Any]:
        return self._asdict()


@dataclass(kw_only=True, repr=False, eq=False)
class ModelAudit:
    name: str | None
    status: Status
    rows: RowCount
    display: Display
    summary: str
    """The headline claim over all rows, as a sentence."""
    overall: Slices | None = None
    """None if the model has no usable row."""
    tables: Sequence[Slices] = ()
    discovered: Slices | None = None
    search: Search | None = None
    curves: dict[str, Curve] = field(default_factory=dict)
    notices: list[str]
    why_inconclusive: str = ""
    why_names_slice: bool = False
    """Whether that reason is about a slice, and not about all rows."""
    needs_all_events_kept: bool = False
    """Whether --all-events-kept could settle an inconclusive verdict."""
    correctable: bool = True
    """Whether `calib recalibrate` has a method for these forecasts."""
    main_metrics: Sequence[str] = ()
    """The few metrics that the terminal lists. The page and the JSON have all."""
    history: History | None = None

    @property
    def verdict(self) -> str:
        return STATUS_WORDS[self.status] or "inconclusive"

    @property
    def all_slices(self) -> list[Slices]:
        return [table for table in (self.overall, *self.tables, self.discovered) if table]

    @property
    def concern(self) -> tuple[Status, float]:
        """Larger for a model that is worse."""
        severities = (float(table.severity.max()) for table in self.all_slices)
        return self.status, max(severities, default=0)

    @property
    def horizons(self) -> dict[str, int]:
        """For survival at several horizons: each as metrics spell it, and its claim."""
        measured = self.overall and self.overall.measured
        claims = [(i, measured.claims[i]) for i in measured.find(BY_HORIZON)] if measured else []
        return {own.metric.partition("@")[2]: i for i, own in claims if "@" in own.metric}

    def failures(self) -> list[tuple[Slices, int]]:
        """Each failing slice as its table and its place there, the one that matters most first.

        Those with few misplaced rows come last. Otherwise a failed headline comes before another
        claim, all rows before a slice that only shares their gap, and a clearer failure before a
        less clear one.
        """
        found = [(table, index) for table in self.all_slices for index in table.findings]
        misplaced = {own: own[0].misplaced(own[1]) for own in found}
        few = _MINOR_SHARE * max(misplaced.values(), default=0)

        whole = self.overall if self.overall and self.overall.fails_by_headline(0) else None

        def rank(own: tuple[Slices, int]) -> tuple[bool, bool, bool, float]:
            table, index = own
            minor, by_headline = misplaced[own] < few, table.fails_by_headline(index)
            shares = (
                table is not whole and whole and 0 < table.gap(index) / whole.gap(0) < _LIKE_GAP
            )
            return minor, not by_headline, bool(shares), -table.severity[index].round(6)

        return sorted(found, key=rank)

    def doubt(self) -> tuple[Slices, int] | None:
        """Where nothing fails: the slice that looks most wrong, if any does."""

        def rank(own: tuple[Slices, int]) -> tuple[float, ...]:
            table, index = own
            doubt, is_whole = table.doubts[index], table is self.overall
            # A slice says more than all rows do, unless chance may have made it the worst.
            telling = not is_whole and doubt.is_beyond_chance
            sure = doubt.is_sure * (1 + doubt.is_headline)
            return sure, telling, is_whole, table.severity[index].round(6)

        found = [(table, index) for table in self.all_slices for index in table.doubts]
        return None if self.status == Status.FAIL else max(found, key=rank, default=None)

    def spread_out(self, curve: Curve) -> Curve:
        """A reliability curve that is little but one bin, in the bands that were tested instead."""
        measured = self.overall and self.overall.measured
        if not measured or curve.edges is None or curve.n is None or curve.style != "diagonal":
            return curve
        if np.nanmax(curve.n[[0, -1]]) < _CROWDED * np.nansum(curve.n):
            return curve
        banded = curve_around(measured, 0, measured.headline)
        # Bands that overlap, as those of a share of draws do, count a row more than once.
        if not banded or banded.n is None or np.nansum(banded.n) > 1.5 * np.nansum(curve.n):
            return curve
        return banded._replace(x_label=curve.x_label, y_label=curve.y_label)

    def content(self) -> dict[str, Any]:
        empty = {"where": {}, "n": 0, "status": self.verdict, "metrics": {}, "checks": []}
        overall = next(self.overall.contents()) if self.overall else empty
        bins = [own for table in self.tables if table.bins_of_group for own in table.contents()]
        return {
            "name": self.name,
            "verdict": self.verdict,
            "rows": self.rows.content(),
            "overall": overall,
            "groups": (own for t in self.tables if not t.bins_of_group for own in t.contents()),
            **({"group_bins": bins} if bins else {}),
            "discovered": self.discovered.contents() if self.discovered else [],
            **({"search": self.search._asdict()} if self.search else {}),
            "curves": {name: curve.content() for name, curve in self.curves.items()},
            "notices": self.notices,
        }


class ModelResult(Protocol):
    @property
    def name(self) -> str | None: ...

    @property
    def notices(self) -> list[str]: ...


@dataclass(repr=False, eq=False)
class RunReport(Report):
    """The report of a command that reads forecasts."""

    run: RunInfo

    @property
    def notices(self) -> list[str]:
        return self.run.notices

    @property
    def files(self) -> list[str]:
        return files_of(self.run)


@dataclass(repr=False, eq=False)
class ModelsReport(RunReport):
    """A report with a part for each model."""

    models: Sequence[ModelResult]

    @property
    def notices(self) -> list[str]:
        return merged_notices(self.run, [(model.name, model.notices) for model in self.models])


@dataclass(repr=False, eq=False)
class AuditReport(ModelsReport):
    models: Sequence[ModelAudit]
    audit_again: "Callable[[], AuditReport] | None" = None
    """Where the rows have times, and no figures were asked for: the same audit, with histories."""

    def __getstate__(self) -> dict[str, Any]:
        """A pickled report does not take the user's data along."""
        return vars(self) | {"audit_again": None}

    def add_histories(self) -> None:
        """Read the rows once more for the figures over time, unless they have changed or gone."""
        again, self.audit_again = self.audit_again, None
        with suppress(CalibError, OSError):
            others = again().models if again else ()
            for model, other in zip(self.models, others, strict=False):
                if _fingerprint(model) == _fingerprint(other):
                    model.history = other.history

    @property
    def kind(self) -> str:
        return self.run.kind

    @property
    def verdict(self) -> str:
        """pass, fail or inconclusive: the worst of the models' verdicts."""
        return max(self.models, key=lambda model: model.status).verdict

    @property
    def exit_status(self) -> int:
        if self.verdict == "fail":
            return 1
        unsure = self.verdict != "pass" or any(model.rows.incomplete for model in self.models)
        return 3 if unsure and self.run.settings["strict"] else 0

    def content(self) -> dict[str, Any]:
        return {
            "command": "audit",
            "verdict": self.verdict,
            **self.run.content(),
            "models": [model.content() for model in self.models],
        }

    def records(self) -> Iterator[dict[str, Any]]:
        for model in self.models:
            for table in model.all_slices:
                yield from ({"model": model.name, **record} for record in table.records())


def _fingerprint(model: ModelAudit) -> tuple[object, ...]:
    metrics = model.overall.metrics.values() if model.overall else ()
    return model.name, model.rows, [own.value.tobytes() for own in metrics]


def files_of(run: RunInfo) -> list[str]:
    return [*run.input["files"], *run.input.get("truth", {}).get("files", [])]


def merged_notices(run: RunInfo, by_model: Sequence[tuple[str | None, list[str]]]) -> list[str]:
    """A notice that every model has is given once, and the others name their model.

    Of three or more models whose notices differ only in their numbers, the first speaks for all.
    """
    everywhere = set.intersection(*(set(notices) for _, notices in by_model))
    alike: dict[str, dict[str | None, list[str]]] = {}
    for name, notices in by_model:
        for notice in notices:
            key = notice if notice in everywhere else _COUNT.sub("#", notice)
            alike.setdefault(key, {}).setdefault(name, []).append(notice)
    merged = list(run.notices)
    for key, models in alike.items():
        first, *others = models
        if key in everywhere:
            merged.append(key)
        elif len(others) < 2:
            merged += [f"{name}: {notice}" for name, own in models.items() for notice in own]
        else:
            rest = f"There are similar notes for {listing(others, 3)}."
            merged += [f"{first}: {notice} {rest}" for notice in models[first]]
    return list(dict.fromkeys(merged))
