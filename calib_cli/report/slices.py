"""A table of slices, held as arrays so that a hundred thousand cost little."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from calib_cli.claims.bands import BAND
from calib_cli.claims.claim import Role
from calib_cli.claims.curves import Curve
from calib_cli.claims.estimates import Estimate, Measured
from calib_cli.claims.slice_curves import curve_around
from calib_cli.engine.slicers import Where
from calib_cli.inference.checks import STATUS_WORDS, Checks, Status
from calib_cli.inference.verdict import unadjusted_p
from calib_cli.maths.arrays import Flags, Floats, Integers
from calib_cli.maths.binomial import TAIL
from calib_cli.report.evidence import evidence

_CHUNK = 2048
_DURATION = re.compile(r"[\d.]+ (minute|hour|day)s?")
_BANDED = re.compile(r"(.+):-?[\d.]+(?:,-?[\d.]+)*")


class Finding(NamedTuple):
    """What is wrong in a failing slice."""

    evidence: str
    fault: str
    next_step: str
    in_band: bool = False
    """Whether the evidence is about a band of the forecast, and so says itself where it lies."""


class Doubt(NamedTuple):
    """Why an inconclusive slice looks wrong."""

    finding: Finding
    is_headline: bool
    """Whether the finding quotes the headline claim."""
    is_sure: bool
    """Whether the slice would fail with no tolerance."""
    stands_out: bool
    """Whether the gap is more than chance would give the worst of so many slices."""

    @property
    def is_beyond_chance(self) -> bool:
        return self.is_sure or self.stands_out


class ShownRates(NamedTuple):
    """The claim that is quoted of each slice: the headline, unless another one made it fail."""

    claims: list[str]
    """Blank for the headline."""
    n: Floats
    """The rows that the claim is about."""
    value: Floats
    low: Floats
    high: Floats
    promised: Floats
    tolerance_low: Floats
    tolerance_high: Floats


def condition_text(title: str, where: Where, label: str) -> str:
    """A slice in words: `region = north` for a group, and `age 20 to 30` for a bin."""
    if list(where) == [title] and where[title] is not None and (column := banded_column(title)):
        return f"{column} {label}"
    ranged = any(isinstance(value, dict) for value in where.values())
    return f"{title}{' ' if ranged else ' = '}{label}" if where else label


def banded_column(title: str) -> str:
    """For a table such as `age:65,80`: the column that it cuts into bands. Else nothing."""
    found = _BANDED.fullmatch(title)
    return found[1] if found else ""


@dataclass(kw_only=True, repr=False, eq=False)
class Slices:
    title: str
    where: Sequence[Where]
    labels: Sequence[str]
    """Each slice's short name, for a table headed by `title`."""
    n: Integers
    clusters: Integers | None
    metrics: dict[str, Estimate]
    status: Integers
    checks: Checks | None
    headline: Estimate
    """The rate of the headline claim."""
    promised: Floats
    tolerance: tuple[Floats, Floats]
    needed: Floats
    """About how many rows, or clusters, would settle an inconclusive slice."""
    looks_wrong: Flags
    """Whether the evidence points to a fault, be it proved or not."""
    tested: Floats
    """The headline rate that was tested, which ties may set apart from the one that is shown."""
    gross: tuple[Floats, Floats]
    """The headline rates that a pass rules out: those below the first, and above the second."""
    in_time: bool
    """Whether the clusters are blocks of time."""
    positions: Floats | None = None
    """For a feature: the middle of each bin, and NaN for the missing values."""
    dates: bool = False
    bins_of_group: bool = False
    """Whether these bins were added beside a --group of many numbers."""
    has_bins: bool = False
    """Whether this is such a --group."""
    untested: str = ""
    """Why the slices have no status, if they have none."""
    findings: dict[int, Finding] = field(default_factory=dict)
    failed_checks: dict[int, int] = field(default_factory=dict)
    """For each failing slice: the row of `checks` that its finding quotes."""
    doubts: dict[int, Doubt] = field(default_factory=dict)
    """For the few inconclusive slices that look most wrong, the worst first."""
    off_on_untested_side: Integers = field(default_factory=lambda: np.zeros(0, np.intp))
    """The slices whose headline rate is far off on the side that --sided ignores."""
    measured: Measured | None = None
    options: Sequence[Sequence[str]] = ()
    """For discovered slices: the --where clauses that select each."""

    @property
    def name(self) -> str:
        """What tells the table from the others. The bins of a group share its title."""
        return f"{self.title} (bins)" if self.bins_of_group else self.title

    @property
    def unit(self) -> str:
        """What counts as one piece of evidence."""
        return "row" if self.clusters is None else "time block" if self.in_time else "cluster"

    def __len__(self) -> int:
        return len(self.n)

    def condition(self, index: int) -> str:
        """The slice as a person would say it."""
        label = self.labels[index]
        return label if self.options else condition_text(self.title, self.where[index], label)

    @cached_property
    def severity(self) -> Floats:
        """How many standard errors the quoted claim, or else the worst, lies from its promise."""
        if self.checks is None:
            return np.zeros(len(self))
        z = np.nan_to_num(self.checks.z())
        worst: Floats = z.max(axis=0, initial=0)
        failing = list(self.failed_checks)
        worst[failing] = z[list(self.failed_checks.values()), failing]
        return worst

    def misplaced(self, index: int) -> float:
        """How many rows a failing slice's quoted claim is off by."""
        assert self.checks
        rates, at = self.checks.rates, (self.failed_checks[index], index)
        return float(self.n[index] * rates.share[at] * abs(rates.observed[at] - rates.promised[at]))

    def gap(self, index: int) -> float:
        """How far the headline rate that was tested lies above its promise."""
        return float(self.tested[index] - self.promised[index])

    def strays(self, index: int) -> bool:
        """Whether the headline rate lies outside the tolerance, be that chance or not."""
        rate, (low, high) = self.tested[index], self.tolerance
        return bool(rate < low[index] - 1e-9 or rate > high[index] + 1e-9)

    def gross_doubts(self) -> list[int]:
        """The inconclusive slices whose headline is grossly off, by more than chance explains."""
        low, high = self.gross
        return [
            index
            for index, doubt in self.doubts.items()
            if doubt.is_headline and doubt.is_beyond_chance
            if self.tested[index] < low[index] or self.tested[index] > high[index]
        ]

    def headline_evidence(self, index: int) -> str:
        assert self.measured
        return evidence(self.measured, self.measured.headline, index)

    def other_doubt(self, index: int) -> str:
        """What makes an inconclusive slice look wrong, unless that is its headline rate."""
        if doubt := self.doubts.get(index):
            return "" if doubt.is_headline else doubt.finding.evidence
        checks, measured = self.checks, self.measured
        if not (checks and measured and self.looks_wrong[index]) or index in self.findings:
            return ""
        p = unadjusted_p(checks, index)
        outside = {
            claim: chance
            for claim, chance in zip(checks.positions, p.tolist(), strict=True)
            if chance < 2 * TAIL and measured.claims[claim].role > Role.ASIDE
        }
        if not outside or measured.headline in outside:
            return ""
        return evidence(measured, min(outside, key=outside.__getitem__), index)

    @cached_property
    def is_graded(self) -> bool:
        """Whether the slices are grades: their promises differ, and none spans two bands."""
        if not self.measured or not self.promised.max() > self.promised.min():
            return False
        bands = [BAND in claim.tag for claim in self.measured.claims]
        shares = self.measured.rates.share[bands]
        return any(bands) and bool(np.allclose(shares, shares.round()))

    @cached_property
    def are_durations(self) -> bool:
        """Whether the slices are lengths of time, as the lead times of a column `step` are."""
        return all(map(_DURATION.fullmatch, self.labels))

    def worst_first(self) -> Integers:
        return np.lexsort((-self.severity.round(9), self.status != Status.FAIL))

    def shown(self, slices: Integers | Sequence[int]) -> ShownRates:
        """The rate of the claim that each of these slices failed by, or else of its headline."""
        at = np.asarray(slices, np.intp)
        edges = (edge[at] for edge in self.tolerance)
        numbers = np.array([*self.headline.at(at), self.promised[at], *edges])
        claims, n = [""] * len(at), self.n[at].astype(np.float64)
        for place, index in enumerate(at.tolist()):
            if (row := self.failed_checks.get(index)) is None:
                continue
            checks, measured = self.checks, self.measured
            assert checks
            assert measured
            claim, (value, *_, lowest, highest) = self.failed_claim(index), numbers[:, place]
            if claim != measured.headline:
                claims[place], n[place] = checks.claims[row], checks.rates.n[row, index]
            # Under censoring, the headline may fail by an estimate other than the usual one.
            if claims[place] or lowest <= value <= highest:
                tested = measured.estimate(claim)._replace(value=checks.observed[row])
                numbers[:3, place] = np.ravel(tested.at(slice(index, index + 1)))
                promise = checks.promised, checks.lowest_kept, checks.highest_kept
                numbers[3:, place] = [part[row, index] for part in promise]
        return ShownRates(claims, n, *numbers)

    def own_rates(self, slices: Integers | Sequence[int]) -> ShownRates:
        """Each slice's headline rate, whichever claim it failed by."""
        at, shown = np.asarray(slices, np.intp), self.shown(slices)
        edges = (edge[at] for edge in self.tolerance)
        own = self.n[at], *self.headline.at(at), self.promised[at], *edges
        other = np.array(list(map(bool, shown.claims)), bool)
        return ShownRates([""] * len(at), *np.where(other, own, shown[1:]))

    def fails_by_headline(self, index: int) -> bool:
        assert self.measured
        return index in self.findings and self.failed_claim(index) == self.measured.headline

    def failed_claim(self, index: int) -> int:
        """The claim that a failing slice's finding quotes, by its place in `measured`."""
        assert self.checks
        return self.checks.positions[self.failed_checks[index]]

    def curve(self, index: int) -> Curve | None:
        """A failing slice's own curve: the one that its failed claim belongs to, if any does."""
        assert self.measured
        return curve_around(self.measured, index, self.failed_claim(index))

    def contents(self) -> Iterator[dict[str, Any]]:
        for start in range(0, len(self), _CHUNK):
            chunk = slice(start, start + _CHUNK)
            metrics = {name: estimate.contents(chunk) for name, estimate in self.metrics.items()}
            checks = self.checks.contents(chunk) if self.checks else None
            for index in range(len(self))[chunk]:
                yield {
                    "where": self.where[index],
                    "n": int(self.n[index]),
                    "status": STATUS_WORDS[self.status[index]],
                    **self._remarks(index),
                    "metrics": {name: next(values) for name, values in metrics.items()},
                    "checks": next(checks) if checks else [],
                }

    def _remarks(self, index: int) -> dict[str, Any]:
        remarks: dict[str, Any] = {}
        if self.clusters is not None:
            remarks["clusters"] = int(self.clusters[index])
        if self.status[index] == Status.INCONCLUSIVE and not np.isnan(self.tested[index]):
            remarks["looks"] = "wrong" if self.looks_wrong[index] else "right"
        if self.off_on_untested_side.size and index in self.off_on_untested_side:
            remarks["off_on_untested_side"] = True
        if np.isfinite(self.needed[index]):
            unit = "rows" if self.clusters is None else "clusters"
            remarks[f"{unit}_needed"] = int(self.needed[index])
        if index in self.findings:
            remarks["finding"] = self.findings[index]._asdict()
            del remarks["finding"]["in_band"]
        if self.checks and index in self.failed_checks:
            remarks["finding"]["claim"] = self.checks.claims[self.failed_checks[index]]
        if self.options:
            remarks |= {"condition": self.labels[index], "where_options": list(self.options[index])}
        if self.untested:
            remarks["untested"] = self.untested
        return remarks

    def records(self) -> Iterator[dict[str, Any]]:
        """One flat row for each slice."""
        everything = slice(None)
        columns: dict[str, list[Any]] = {"n": self.n.tolist()}
        columns["status"] = [STATUS_WORDS[code] for code in self.status.tolist()]
        if self.checks is not None:
            columns["p_adjusted"] = np.fmin.reduce(self.checks.p_adjusted, initial=np.nan).tolist()
        for name, estimate in self.metrics.items():
            value, low, high = estimate.at(everything)
            columns[name] = value.tolist()
            if estimate.has_interval:
                columns |= {f"{name}_low": low.tolist(), f"{name}_high": high.tolist()}
        for index, row in enumerate(zip(*columns.values(), strict=True)):
            finding = self.findings.get(index)
            yield {
                "by": self.name,
                "slice": self.labels[index],
                **dict(zip(columns, row, strict=True)),
                "fault": finding.fault if finding else None,
            }
