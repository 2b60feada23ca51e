"""Observed rates against their promises, on any Axes. The legend is left to the caller."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from calib_cli.claims.scales import PROBABILITY, Scale
from calib_cli.inference.checks import STATUS_WORDS, Status
from calib_cli.maths.arrays import Flags, Floats, Integers
from calib_cli.render.figures.style import (
    ACCENT,
    BAND,
    COLOURS,
    MUTED,
    NARROW,
    REFERENCE,
    as_log_odds,
    as_percent,
    label,
    new_figure,
    shortened,
    tidy,
    wrapped,
)
from calib_cli.render.layouts.common import table_places
from calib_cli.report.slices import Slices
from calib_cli.text import capitalised, counted, level_text, percent, share_places

MOST_ROWS = 30
"""More than this cannot be read one by one."""

# Shapes differ too, so that a print in grey loses nothing.
_MARKERS = {Status.NONE: "o", Status.PASS: "o", Status.INCONCLUSIVE: "s", Status.FAIL: "D"}
# The headers of a table that are no nouns.
_AS_NOUN = {
    "observed": "observed rate",
    "at or below": "share at or below",
    "O/E": "observed over expected",
    "gap/SD": "mean error over its SD",
}
WIDE = 50
"""Values that differ by more than this factor get a log scale."""
_LEAST_ON_LOG_AXIS = 1e-8
_MOST_FULL_SIZE = 40
_MOST_DESCRIBED = 4
MOST_AS_SHAPES = 2000
"""More points than this are put into an SVG or PDF file as one image."""


class PlottedRates(NamedTuple):
    labels: Sequence[str]
    remarks: Sequence[str]
    claims: Sequence[str]
    """Blank for a slice's own rate, and else the claim that the row shows."""
    n: Floats
    """NaN where it is not shown."""
    value: Floats
    low: Floats
    high: Floats
    promised: Floats
    tolerance_low: Floats
    """NaN where there is no tolerance."""
    tolerance_high: Floats
    status: Integers
    scale: Scale = PROBABILITY

    @classmethod
    def of(cls, table: Slices, shown: Integers | None = None) -> "PlottedRates":
        """Each slice's own rate, and under it any other claim that it failed by."""
        shown = np.arange(len(table)) if shown is None else shown
        quoted = cls.quoted(table, shown)
        own = quoted._replace(**table.own_rates(shown)._asdict())
        return own.with_claims(quoted)

    @classmethod
    def quoted(cls, table: Slices, shown: Integers | None = None) -> "PlottedRates":
        """The claim that each slice failed by, or else its headline."""
        shown = np.arange(len(table)) if shown is None else shown
        found = (table.findings.get(index) for index in shown.tolist())
        rates, measured = table.shown(shown), table.measured
        # A band of the headline needs only its range: the axis names the rest.
        headline = f"{measured.claims[measured.headline].text}, " if measured else ""
        rates = rates._replace(claims=[claim.removeprefix(headline) for claim in rates.claims])
        return cls(
            labels=[table.labels[index] for index in shown.tolist()],
            remarks=[finding.fault.partition(":")[0] if finding else "" for finding in found],
            status=table.status[shown],
            scale=measured.scale if measured else PROBABILITY,
            **rates._asdict(),
        )

    def with_claims(self, quoted: "PlottedRates") -> "PlottedRates":
        """These rows, each followed by its row of `quoted` if that names a claim."""
        remarks = ["" if c else r for r, c in zip(self.remarks, quoted.claims, strict=True)]
        both, count = self.joined([self._replace(remarks=remarks), quoted]), len(remarks)
        order = [at for i in range(count) for at in (i, i + count)[: 1 + bool(quoted.claims[i])]]
        return PlottedRates._make([*map(partial(_taken, order), both[:-1]), self.scale])

    @property
    def fails_below(self) -> Flags:
        """Which rows are a slice's own rate, with the claim that failed in the next row."""
        return np.array([*map(bool, self.claims[1:]), False])

    @classmethod
    def headline_of(cls, table: Slices) -> "PlottedRates":
        """The headline rate of every slice, whichever claim it failed by."""
        value, low, high = table.headline.at(slice(None))
        lowest, highest = table.tolerance
        rates = cls.quoted(table)._replace(value=value, low=low, high=high, promised=table.promised)
        return rates._replace(tolerance_low=lowest, tolerance_high=highest)

    @classmethod
    def joined(cls, parts: Sequence["PlottedRates"]) -> "PlottedRates":
        fields: list[Any] = [
            np.concatenate(field) if isinstance(field[0], np.ndarray) else [*chain(*field)]
            for field in zip(*(part[:-1] for part in parts), strict=True)
        ]
        return cls._make([*fields, parts[0].scale])

    def words(self, index: int) -> str:
        """One row as a sentence."""
        value, promised = self.value[index], self.promised[index]
        places, claim = share_places(promised), self.claims[index]
        said = f"{percent(value, places)} against {percent(promised, places)}"
        verdict = ", ".join(filter(None, [STATUS_WORDS[self.status[index]], self.remarks[index]]))
        name = shortened(self.labels[index], 60) + (f", {shortened(claim, 80)}" if claim else "")
        name += f" (n = {self.n[index]:,.0f})" * bool(claim)
        return f"{name}: {said}{f' ({verdict})' if verdict else ''}."

    def description(self, noun: str) -> str:
        """The range of the rates, and the rows that stand out."""
        if len(self.value) <= _MOST_DESCRIBED:
            return " ".join(map(self.words, range(len(self.value))))
        gaps = np.nan_to_num(abs(self.value - self.promised))
        furthest = np.lexsort((-gaps, self.status != Status.FAIL))[: _MOST_DESCRIBED - 1]
        own = np.array([not claim for claim in self.claims])
        failing = int(np.count_nonzero(own & (self.status == Status.FAIL)))
        verdict = f", of which {failing or 'none'} fail{'s' * (failing < 2)}" * bool(
            self.status.any()
        )
        listed = " ".join(map(self.words, furthest.tolist()))
        return f"{counted(int(own.sum()), noun)}{verdict}. Furthest from the promise: {listed}"

    @property
    def common_promise(self) -> float | None:
        known = self.promised[~np.isnan(self.promised)]
        return float(known[0]) if len(known) and np.ptp(known) < 1e-9 else None


def _taken(order: list[int], field: Any) -> Any:
    return field[order] if isinstance(field, np.ndarray) else [field[at] for at in order]


def noun_of(header: str) -> str:
    """What an axis calls the rate that has this header in a table."""
    return capitalised(_AS_NOUN.get(header, header))


def rows_height(count: float) -> float:
    """The inches that `draw_rows` needs for rows of one line."""
    return 0.75 + 0.25 * max(count, 2)


def row_labels(rates: PlottedRates, letters: int = 32) -> list[str]:
    """Each slice's name, or the claim that a row under it shows."""
    return [
        claim_label(claim, n, letters) if claim else label(name, letters)
        for name, claim, n in zip(rates.labels, rates.claims, rates.n, strict=True)
    ]


def claim_label(claim: str, n: float, letters: int) -> str:
    text = f"↳ {shortened(claim, 3 * letters - 12)} (n={n:,.0f})"
    return "\n".join(wrapped(text, letters + 4))


def labels_height(labels: Sequence[str]) -> float:
    """The inches that `draw_rows` needs for rows with these labels."""
    return rows_height(float(_row_heights(labels).sum()))


def _row_heights(labels: Sequence[str]) -> Floats:
    return np.array([1 + 0.6 * text.count("\n") for text in labels])


def rows_figure(
    rates: PlottedRates, name: str, promise: str, room: float, labels: Sequence[str] = ()
) -> Figure:
    """A narrow figure leaves the numbers and remarks to the table."""
    labels = labels or row_labels(rates, 32 if room > NARROW else 18)
    # Names and remarks get room of their own, so that they never squeeze the data.
    longest = max(len(line) for text in labels for line in text.split("\n"))
    text = longest + min(max(map(len, rates.remarks)), 34)
    figure = new_figure(min(7 + 0.07 * max(text - 26, 0), room), labels_height(labels))
    ax = figure.subplots()
    draw_rows(ax, rates, name, promise, figures=room > NARROW, labels=labels)
    return figure


def draw_rows(
    ax: Axes,
    rates: PlottedRates,
    name: str,
    promise: str = "promised",
    bars: bool = False,
    figures: bool = True,
    labels: Sequence[str] = (),
) -> None:
    """A row for each rate, the first on top, with its figures at the right."""
    tidy(ax)
    labels = labels or row_labels(rates)
    heights = _row_heights(labels)
    places = heights.cumsum() - heights / 2 - 0.5
    if bars:
        ax.barh(places, rates.value, 0.62, color=ACCENT, alpha=0.3, lw=0)
    log_limits = None if bars else _log_limits(rates)
    drawn = rates
    if log_limits:
        ax.set_xscale("log")
        drawn = bounded(rates, log_limits)._replace(value=rates.value.clip(*log_limits))
    draw_promise(ax, places, drawn, promise, upright=False)
    draw_rates(ax, places, drawn, upright=False, hollow=rates.fails_below)
    ax.set_yticks(places, labels)
    for text, claim in zip(ax.get_yticklabels(), rates.claims, strict=True):
        if claim:
            text.set(color=COLOURS["fail"], style="italic")
    limits = log_limits or ((0, 1.01) if bars else view_limits(rates))
    ax.set(ylim=(heights.sum() - 0.5, -0.5), xlim=limits)
    other = " or named claim" if any(rates.claims) else ""
    # Without the figures, the Axes are those of a narrow or shared figure.
    joint = "\n" if len(name + other) > (46 if figures else 13) else " "
    scale = f"\n(log scale{'; 0% is on the edge' * bool((rates.value == 0).any())})"
    ax.set_xlabel(f"{name}{other},{joint}with 95% interval{scale * bool(log_limits)}")
    ax.grid(False, axis="y")
    ax.tick_params(axis="y", length=0, pad=7)
    if log_limits:
        as_log_odds(ax.xaxis, *log_limits)
    else:
        as_percent(ax.xaxis, 6 if figures else 4)
    if figures:
        _write_figures(ax, rates, places)


def _log_limits(rates: PlottedRates) -> tuple[float, float] | None:
    """The range of a log axis, if the promises span orders of magnitude, as rating grades do."""
    promised = rates.promised[rates.promised > _LEAST_ON_LOG_AXIS]
    if rates.scale != PROBABILITY or not len(promised) or promised.max() < WIDE * promised.min():
        return None
    least = min(promised.min(), rates.value[rates.value > 0].min(initial=1))
    return least / 2, view_limits(rates)[1]


def draw_funnel(ax: Axes, table: Slices, name: str, promise: str = "promised") -> None:
    """Every slice's gap against its size: noise narrows to the right, and faults do not."""
    tidy(ax)
    gaps, failing = 100 * (table.headline.value - table.promised), list(table.findings)
    failed = table.shown(failing)
    gaps[failing] = 100 * (failed.value - failed.promised)
    for status in map(Status, np.unique(table.status).tolist()):
        chosen = table.status == status
        look = _look(status, tested=not table.untested)
        look["label"] += f" ({np.count_nonzero(chosen):,})"
        look["rasterized"] = np.count_nonzero(chosen) > MOST_AS_SHAPES
        size, alpha = (4.5, 0.9) if status == Status.FAIL else (3.5, 0.7)
        ax.plot(table.n[chosen], gaps[chosen], ms=size, mew=0, alpha=alpha, **look)
    ax.axhline(0, color=REFERENCE, ls="--", lw=1.1, label=f"as {promise}")
    ax.set(xlabel="Rows", ylabel=f"{name} less {promise}, in points")
    if table.n.max() > 20 * table.n.min():
        ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:,.10g}")


def _look(status: Status, tested: bool) -> dict[str, Any]:
    word = STATUS_WORDS[status]
    colour, text = (COLOURS[word], word or "not tested") if tested else (ACCENT, "observed")
    return {"marker": _MARKERS[status], "ls": "", "color": colour, "label": text}


def marker_size(count: int) -> float:
    return 6 if count <= _MOST_FULL_SIZE else 3


def draw_rates(
    ax: Axes, places: Floats, rates: PlottedRates, upright: bool, hollow: Flags | None = None
) -> None:
    """`hollow` marks the rates of slices that failed by another claim."""
    rates, size = bounded(rates), marker_size(len(places))
    drawn = np.ones(len(places), bool) if hollow is None else ~hollow
    lines = ax.vlines if upright else ax.hlines
    for status in map(Status, np.unique(rates.status[drawn]).tolist()):
        chosen = drawn & (rates.status == status)
        look = _look(status, tested=bool(rates.status.any()))
        at, value = places[chosen], rates.value[chosen]
        weight = {"lw": 1.5} if len(places) <= _MOST_FULL_SIZE else {"lw": 0.6, "alpha": 0.45}
        lines(at, rates.low[chosen], rates.high[chosen], zorder=3).set(
            color=look["color"], **weight
        )
        xy = (at, value) if upright else (value, at)
        ax.plot(*xy, ms=size, mec="white", mew=size / 12, zorder=4, clip_on=False, **look)
    if not drawn.all():
        at, value = places[~drawn], rates.value[~drawn]
        lines(at, rates.low[~drawn], rates.high[~drawn], color=COLOURS[None], lw=1.5)
        look = {"color": COLOURS["fail"], "mfc": "white", "label": "fails by another claim"}
        ax.plot(*((at, value) if upright else (value, at)), "o", ms=size, zorder=4, **look)


def draw_promise(ax: Axes, places: Floats, rates: PlottedRates, word: str, upright: bool) -> None:
    """Draw each promise and its tolerance as a step, or as one line and band if all are equal."""

    def steps(values: Floats) -> Floats:
        return np.column_stack([values, values, np.full(len(values), np.nan)]).ravel()

    rates = bounded(rates)
    common = rates.common_promise
    if common is None:
        reach = 0.38 if len(places) <= _MOST_FULL_SIZE else 0.5
        along = (places[:, None] + [-reach, reach, np.nan]).ravel()
        promised, low, high = map(
            steps, (rates.promised, rates.tolerance_low, rates.tolerance_high)
        )
    else:
        along = np.array([min(places[0] - 0.5, -0.5), places[-1] + 1.5])
        ends = common, np.fmin.reduce(rates.tolerance_low), np.fmax.reduce(rates.tolerance_high)
        promised, low, high = (np.full(2, end) for end in ends)
        word += f" {level_text(common) if common == round(common, 3) else percent(common)}"
    xy = (along, promised) if upright else (promised, along)
    ax.plot(*xy, color=REFERENCE, lw=1.1, ls="-" if common is None else "--", label=word)
    if (high > low).any():
        fill = ax.fill_between if upright else ax.fill_betweenx
        fill(along, low, high, color=BAND, lw=0, zorder=0.8, label="tolerance")


def view_limits(rates: PlottedRates) -> tuple[float, float]:
    # A one-sided tolerance runs to the end of the scale, which need not be in view.
    scale, kept = rates.scale, np.concatenate([rates.tolerance_low, rates.tolerance_high])
    kept = kept[(kept > scale.lowest) & (kept < scale.highest)]
    points, ends = np.concatenate([rates.value, rates.promised, kept]), [rates.low, rates.high]
    if scale != PROBABILITY:
        ends = [near(points, end) for end in ends]
    return padded_range(np.concatenate([points, *ends]), scale.lowest, scale.highest)


def near(points: Floats, ends: Floats) -> Floats:
    """The ends of intervals, cut where they would take most of the room from the points."""
    least, most = padded_range(points, -np.inf, np.inf)
    return np.asarray(np.clip(ends, 2 * least - most, 2 * most - least))


def padded_range(values: Floats, lowest: float = 0, highest: float = 1) -> tuple[float, float]:
    """The padding stops at `lowest` and `highest`."""
    known = values[np.isfinite(values)]
    least, most = (float(known.min()), float(known.max())) if len(known) else (0.0, 1.0)
    pad = 0.06 * (most - least) or 0.01 * max(abs(most), 1)
    return max(least - pad, min(lowest, least)), min(most + pad, max(highest, most))


def bounded(rates: PlottedRates, limits: tuple[float, float] | None = None) -> PlottedRates:
    """Intervals and tolerances that have no end, or a far one, run to the edge of the view."""
    least, most = limits or view_limits(rates)
    names = "low", "high", "tolerance_low", "tolerance_high"
    ends: dict[str, Any] = {name: np.clip(getattr(rates, name), least, most) for name in names}
    return rates._replace(**ends)


def _write_figures(ax: Axes, rates: PlottedRates, rows: Floats) -> None:
    places = table_places(rates.promised)
    columns = [[percent(value, places) for value in rates.value.tolist()]]
    if not np.isnan(rates.n).all():
        columns.append([f"n = {n:,.0f}" for n in rates.n.tolist()])
    offset, where = 0.0, ax.get_yaxis_transform()

    def write(row: int, text: str, **style: Any) -> None:
        ax.annotate(text, (1, rows[row]), (offset, 0), where, "offset points", va="center", **style)

    for column in columns:
        offset += 9 + 5.6 * max(map(len, column))
        for row, text in enumerate(column):
            write(row, text, ha="right", color=MUTED, fontsize=8.5)
    offset += 9
    for row, remark in enumerate(rates.remarks):
        if remark:
            write(row, label(remark, 34), color=COLOURS["fail"], fontsize=8.5)
