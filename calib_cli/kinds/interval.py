"""Prediction intervals: y lies between the bounds as often as the level says."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from calib_cli.errors import CalibError, Limit, listing
from calib_cli.inference.measure import Measured
from calib_cli.inference.shapes import (
    Claim,
    Claims,
    Count,
    Mean,
    Ordered,
    Role,
    Sample,
    Shape,
    Shares,
)
from calib_cli.inference.survey import Survey, Surveyed
from calib_cli.kinds.base import Kind, Used, Whole
from calib_cli.kinds.columns import Columns, either, missing
from calib_cli.kinds.corrections.base import Correction
from calib_cli.kinds.coverage import Promise
from calib_cli.kinds.faults import ABOVE, BELOW, DIFFERS, INSIDE, Evidence, Fault, spread_fault
from calib_cli.kinds.levels import nearest_to, parse_levels, require_levels
from calib_cli.kinds.patterns import NUMBER
from calib_cli.kinds.picks import DOUBT, Contents, Header, Pick, Picks, as_models
from calib_cli.kinds.readouts import curve_of, gaps, per
from calib_cli.maths.arrays import Flags, Floats
from calib_cli.maths.scores import interval_score, sharpness
from calib_cli.report.audit import Display
from calib_cli.report.curves import Curve
from calib_cli.report.estimate import Estimate
from calib_cli.report.text import level_text

_PARTNERS = {"lower": "upper", "lo": "hi", "low": "high", "lwr": "upr", "lb": "ub"}
_LOWER = re.compile(
    rf"(?i)(?P<before>|.*[ _.-])(?P<word>{'|'.join(_PARTNERS)})"
    r"(?P<after>(?:[ _.-]?(?:bound|limit|ci|pi))?[ _.-]?)"
    rf"(?P<level>{NUMBER})?"
)


class Bounds(NamedTuple):
    lower: Floats
    upper: Floats
    """Each has a row for each level."""
    level: Floats | None
    """Where it varies by row."""


class Interval(Kind[Bounds]):
    name = "interval"
    forecast_options = ("lower", "upper")
    other_options = ("level",)
    features = ("@prediction", "@width")
    corrections = ("conformal",)

    def __init__(self, picks: Picks, contents: Contents) -> None:
        self.observe_numbers(picks)
        self._sides = {
            side: Columns.of(picks.columns[side], picks, contents)
            for side in self.forecast_options
            if side in picks.columns
        }
        levels = {side: self._levels(columns, picks) for side, columns in self._sides.items()}
        first, *others = levels.values()
        if any(set(other) != set(first) for other in others):
            found = (
                f"{listing(columns.labels)} in --{side}" for side, columns in self._sides.items()
            )
            raise CalibError(f"The bounds' levels do not pair up: {'; '.join(found)}.")
        order = sorted(set(first), key=lambda level: level or 0)
        Limit.LEVELS.check(len(order), "The intervals")
        self._sides = {side: c.arranged(levels[side], order) for side, c in self._sides.items()}
        self._headline = nearest_to([level or 0 for level in order], 0.8) if order else 0
        self._promises = [Promise(level, picks, contents) for level in order or [None]]
        self._two_sided = len(self._sides) == 2
        self.obstacle = self._promises[0].obstacle
        self.needs_survey = not self._promises[0].is_fixed
        columns = {"width": self._metric("mean_width", self._headline)} if self._two_sided else {}
        self.display = Display("coverage", columns, columns.get("width", ""))
        if self._two_sided and not self.obstacle:
            self.score = self._metric("interval_score", self._headline)

    @staticmethod
    def _levels(columns: Columns, picks: Picks) -> list[Any]:
        """None where the level is for --level to give."""
        if len(columns) == 1 and not columns.pick.label_column:
            named = not columns.pick.single and not picks.options.get("level")
            return (parse_levels(columns.labels) if named else None) or [None]
        given = picks.options.get("level")
        levels = require_levels(columns.labels, given, str(columns.pick)) if len(columns) else []
        if not all(0 < level < 1 for level in levels):
            raise CalibError(f"The levels of {columns.pick} must lie between 0 and 1.")
        return levels

    @classmethod
    def guess(cls, header: Header) -> Iterator[dict[str, Any]]:
        readings: dict[tuple[str, str], list[re.Match[str]]] = {}
        for found in filter(None, (_LOWER.fullmatch(name.strip()) for name in header.names)):
            word, after, level = found["word"].lower(), found["after"], found["level"] or ""
            if header.names.find(found["before"] + _PARTNERS[word] + after + level):
                after += "*" if level else ""
                readings.setdefault((word + after, _PARTNERS[word] + after), []).append(found)
        column = header.names.first(_LEVEL_NAMES)
        for (lower, upper), bounds in readings.items():
            options = {"level": column} if column and "*" not in lower else {}
            options[DOUBT] = "" if options or "level" in header.given else _doubt(bounds, header)
            for prefix in as_models(found["before"] for found in bounds):
                yield {"lower": prefix + lower, "upper": prefix + upper, **options}

    @classmethod
    def fits(cls, picks: Picks) -> bool:
        return "level" in picks.options or all(
            map(names_levels, map(picks.columns.get, cls.forecast_options))
        )

    def _metric(self, name: str, index: int) -> str:
        return per(name, self._promises[index].level, len(self._promises) > 1)

    def read(self, batch: pa.RecordBatch) -> tuple[Bounds, Flags | None]:
        bounds, absent = {}, []
        for (side, columns), wrong in zip(
            self._sides.items(), self._wrong_infinities(), strict=True
        ):
            bounds[side] = values = columns.read(batch)
            if not (values.size and np.isfinite(values).all()):
                columns.refuse(batch, values, values == wrong, f"cannot be a {side} bound")
                absent.append(missing(values))
        shape = next(iter(bounds.values())).shape
        lower, upper = (
            bounds.get(side, np.broadcast_to(open_end, shape))
            for side, open_end in (("lower", -np.inf), ("upper", np.inf))
        )
        level, no_level = self._promises[0].read(batch)
        return Bounds(lower, upper, level), either(no_level, *absent)

    def _wrong_infinities(self) -> list[float]:
        return [np.inf if side == "lower" else -np.inf for side in self._sides]

    def survey(self, rows: Used[Bounds]) -> Iterable[Surveyed]:
        lower, upper, level = rows.forecast
        y = rows.outcome
        return self._promises[0].survey(
            level, lambda: (lower[0] <= y) & (y <= upper[0]), rows.weight
        )

    def prepare(self, survey: Survey, curve_bins: int) -> None:
        self._claims, self._tails = [], []
        for index, promise in enumerate(self._promises):
            name = f"{level_text(promise.level)} " if promise.is_fixed else ""
            claim = Claim(
                f"inside the {name}interval",
                role=Role.HEADLINE if index == self._headline else Role.TESTED,
                says=f"{name}intervals cover {{observed}}",
                metric=self._metric("coverage", index),
                tag=(INSIDE, index),
            )
            self._claims.append(promise.claims(claim, survey))
            miss = (1 - promise.typical(survey)) / len(self._sides)
            tails = [
                Claim(
                    "",
                    miss * (side in self._sides),
                    Role.SHOWN,
                    metric=self._metric(f"share_{tag}", index),
                    tag=(tag, index),
                )
                for tag, side in ((BELOW, "lower"), (ABOVE, "upper"))
            ]
            self._tails.append(Claims(f"tails {index}", tails))

    def assess(self, rows: Used[Bounds]) -> Iterator[Shape]:
        y, level = rows.outcome, rows.forecast.level
        for index, (lower, upper) in enumerate(zip(*rows.forecast[:2], strict=True)):
            outside = np.array([y < lower, y > upper])
            inside = ~(outside[0] | outside[1])
            ties = inside & ((y == lower) | (y == upper))
            yield self._claims[index].shares(inside, ties if ties.any() else None, level)
            yield Shares(self._tails[index], outside)
            if self._two_sided:
                width = upper - lower
                yield Mean(self._metric("mean_width", index), width, self._metric("width", index))
                yield Ordered(str(index), width)
                yield Count(_REVERSED, width < 0)
                if not self.obstacle:
                    promised = self._promises[index].level if level is None else level
                    score = interval_score(y, lower, upper, promised)
                    yield Mean(self._metric("interval_score", index), score)

    def feature(self, name: str, forecast: Bounds) -> Floats:
        lower: Floats = forecast.lower[self._headline]
        upper: Floats = forecast.upper[self._headline]
        if name == "@width":
            return upper - lower
        if self._two_sided:
            return (lower + upper) / 2
        return lower if "lower" in self._sides else upper

    def derive(self, measured: Measured) -> dict[str, Estimate]:
        return {} if self.obstacle else gaps(measured)

    def order(self, name: str, sample: Sample) -> dict[str, float]:
        figures = sharpness(sample.values, sample.weight)
        return {self._metric(metric, int(name)): value for metric, value in figures.items()}

    def curves(self, whole: Whole) -> dict[str, Curve]:
        if len(self._promises) == 1:
            return {}
        return {"coverage": coverage_curve(whole.measured)}

    def correction(self, method: str, level: str | None) -> Correction:
        from calib_cli.kinds.corrections.bounds import Margins

        if self.obstacle:
            raise CalibError("Say what coverage the intervals should have, such as --level 0.9.")
        levels = [promise.level for promise in self._promises if promise.is_fixed]
        return Margins(self._sides, levels or None)

    def diagnose(self, evidence: Evidence) -> Fault:
        return DIFFERS if self.obstacle else spread_fault(evidence)


_LEVEL_NAMES = ("nominal_coverage", "confidence_level", "nominal_level")
_REVERSED = "{rows} had a lower bound above the upper: counted as missed, and scored as written."


def _doubt(bounds: list[re.Match[str]], header: Header) -> str:
    """Why columns named as lower bounds might be something else."""
    levels = parse_levels([found["level"] for found in bounds if found["level"]])
    if levels and min(levels) > 0 and max(levels) < 0.5:
        return "the numbers in the bounds' names may be miss rates; if so, add --level too"
    says_prediction = any(b["before"] and header.says_prediction(b["before"]) for b in bounds)
    if bounds[0]["word"].lower() == "low" and not levels and not says_prediction:
        return "these lows and highs may be forecasts, or may describe the inputs"
    return ""


def names_levels(pick: Pick | None) -> bool:
    """Whether a bound's columns are levels. Otherwise they are classes."""
    if pick is None or len(pick.names) == 1:
        return True
    levels = parse_levels(pick.labels)
    return levels is not None and min(levels) >= 0.05


def coverage_curve(measured: Measured) -> Curve:
    titles = "Coverage by level", "Nominal coverage", "Empirical coverage"
    return curve_of(measured, measured.find(INSIDE), "diagonal", *titles, n=None, tabled=True)
