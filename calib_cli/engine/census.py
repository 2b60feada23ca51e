"""The first pass: check and count every row, and find the models, groups and bin edges."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from calib_cli.binding.plan import Feature, Model, Plan
from calib_cli.engine.fold import fold
from calib_cli.engine.used import Attendance, Reader
from calib_cli.errors import CalibError, Limit, listing, quoted
from calib_cli.inference.sketch import EXACT_ROWS
from calib_cli.inference.survey import Survey, Surveyed
from calib_cli.kinds.base import Kind, Used
from calib_cli.maths.arrays import Floats
from calib_cli.report.audit import RowCount
from calib_cli.sources.cells import MISSING, Coded
from calib_cli.sources.labels import crossed, in_natural_order, values_of
from calib_cli.sources.rows import Part
from calib_cli.sources.workspace import Workspace

_HOPEFUL_CELLS = 1_000_000
_MOST_EXACT_ROWS = 8 * EXACT_ROWS
"""Over all models together. Past it, no model's rows are kept."""


class Labels:
    """The distinct labels of a group, gathered from many batches."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._option = f"--group {quoted(','.join(columns))}"
        self._found: list[pa.Array] = []

    def see(self, coded: Coded) -> None:
        # A file's batches tend to share their labels, and once all have occurred none is new.
        if not (self._found and coded.labels.equals(self._found[-1])):
            self.add(coded.present())

    def add(self, labels: pa.Array) -> None:
        self._found.append(labels)
        if sum(map(len, self._found[1:])) > max(len(self._found[0]), 1 << 12):
            self._found = [self.distinct()]

    def distinct(self) -> pa.Array:
        labels = pa.chunked_array(self._found, pa.string()).unique()
        Limit.GROUPS.check(len(labels), self._option, "For a number, use --feature.")
        return labels


class Census:
    """What the first pass finds of one model."""

    def __init__(self, groups: Sequence[Sequence[str]]) -> None:
        self.attendance = Attendance()
        self.survey = Survey()
        self.labels = [Labels(columns) for columns in groups]

    def merge(self, other: "Census") -> None:
        self.attendance.merge(other.attendance)
        self.survey.merge(other.survey)
        for ours, theirs in zip(self.labels, other.labels, strict=True):
            ours.add(theirs.distinct())

    @property
    def count(self) -> RowCount:
        return RowCount(self.attendance.used, dict(sorted((+self.attendance.left_out).items())))


class Counted(NamedTuple):
    models: dict[Model, Census]
    """In the order of the report."""
    unassigned: int
    """Rows with neither model nor forecast."""


def feature_values(feature: Feature, kind: Kind[Any], rows: Used[Any]) -> Floats:
    if feature.scale:
        return feature.scale.values(rows.batch, feature.name)
    return kind.feature(feature.name, rows.forecast)


def survey_name(feature: Feature) -> str:
    return f"feature {feature.name}"


@dataclass(frozen=True, repr=False, eq=False)
class _Task:
    reader: Reader
    groups: Sequence[Sequence[str]]
    features: Sequence[Feature]

    def __call__(self, part: Part) -> dict[Model, Census]:
        counts: dict[Model, Attendance] = {}
        found: dict[Model, Census] = {}
        for usable in self.reader.read(part, counts):
            for model, rows in usable.items():
                if model not in found:
                    found[model] = Census(self.groups)
                self._add(found[model], self.reader.kind(model), rows)
        for model, attendance in counts.items():
            found.setdefault(model, Census(self.groups)).attendance = attendance
        return found

    def _add(self, census: Census, kind: Kind[Any], rows: Used[Any]) -> None:
        for surveyed in () if self.reader.skimming else kind.survey(rows):
            census.survey.add(surveyed)
        for feature in self.features:
            values = feature_values(feature, kind, rows)
            known = values[~np.isnan(values)] if np.isnan(values.min()) else values
            census.survey.add(Surveyed(survey_name(feature), known))
        for labels, columns in zip(census.labels, self.groups, strict=True):
            labels.see(crossed(rows.batch, columns))


def can_hope(plan: Plan) -> bool:
    """Whether the first pass needs nothing of the forecasts but that they are there."""
    kinds = [kind for sides in (plan.sides, *plan.by_label.values()) for kind in sides.values()]
    derived = any(feature.scale is None for feature in plan.features)
    large = plan.rows.size * len(plan.forecast_columns) > _HOPEFUL_CELLS
    return large and not derived and not any(kind.needs_survey for kind in kinds)


def take_census(plan: Plan, workspace: Workspace) -> Counted:
    reader = Reader.of(plan)
    if plan.hopeful:
        reader = replace(Reader.of(replace(plan, forecast_columns=())), skimming=True)
    task = _Task(reader, plan.groups, plan.features)
    found = fold(task, reader.tasks(plan.rows), workspace, "Surveying", _keep_memory_flat)
    unassigned = 0
    for model, census in list(found.items()):
        attendance = census.attendance
        census.survey.exact &= attendance.used <= EXACT_ROWS
        if model.label is not None and all(
            (v or "").lower() in MISSING for v in values_of(model.label)
        ):
            unassigned += (
                attendance.without_forecast.total() if model.side == next(iter(plan.sides)) else 0
            )
            attendance.left_out -= attendance.without_forecast
            if not census.count.read:
                del found[model]
    if not any(census.attendance.used for census in found.values()):
        raise _nothing_usable(plan, found)
    labels = {
        label: rank for rank, label in enumerate(in_natural_order({m.label or "" for m in found}))
    }
    sides = {side: rank for rank, side in enumerate(plan.sides)}
    order = sorted(found, key=lambda model: (labels[model.label or ""], sides[model.side]))
    return Counted({model: found[model] for model in order}, unassigned)


def _keep_memory_flat(found: dict[Model, Census]) -> None:
    Limit.MODELS.check(
        len(found), "--model", "If that column does not name models, add --model none."
    )
    if sum(census.attendance.used for census in found.values()) > _MOST_EXACT_ROWS:
        for census in found.values():
            census.survey.exact = False
            for sketch in census.survey.sketches.values():
                sketch.summarise()


def _nothing_usable(plan: Plan, found: dict[Model, Census]) -> CalibError:
    reasons = {why for census in found.values() for why in census.count.left_out}
    lacks = {
        "missing_observation": f"an observation in {listing(map(quoted, plan.outcome_columns))}",
        "missing_weight": f"a weight in {quoted(plan.weight)}",
        "zero_weight": f"a weight above 0 in {quoted(plan.weight)}",
        "not_shared": "a forecast from every model",
        "missing_forecast": f"a forecast in {listing(map(quoted, plan.forecast_columns), 6)}",
    }
    lacking = [text for why, text in lacks.items() if why in (reasons or {"missing_forecast"})]
    return CalibError(
        f"No usable row: every row lacks {' or '.join(lacking)}. Fill those columns, or name"
        " others."
    )


def prepared(plan: Plan, counted: Counted, curve_bins: int) -> Plan:
    """The plan with a kind of its own for each model, its claims fixed by that model's survey."""
    reader = Reader.of(plan)
    by_label: dict[str, dict[str | None, Kind[Any]]] = {}
    for model, census in counted.models.items():
        kind = copy.deepcopy(reader.kind(model)) if model.label is not None else reader.kind(model)
        if census.attendance.used:
            kind.prepare(census.survey, curve_bins)
        by_label.setdefault(model.label or "", {})[model.side] = kind
    return replace(plan, by_label={**plan.by_label, **by_label})
