"""Corrections over all rows: gathering what their fits need, and applying those fits."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calib_cli.binding.plan import Model, Plan
from calib_cli.engine.fold import fold
from calib_cli.engine.used import Reader
from calib_cli.errors import CalibError
from calib_cli.kinds.base import Used
from calib_cli.kinds.corrections.base import Correction, Fit, Fits, TooFewError, chosen
from calib_cli.maths.arrays import Flags, Floats, Integers
from calib_cli.maths.codes import split
from calib_cli.sources.cells import row_error
from calib_cli.sources.keys import combine
from calib_cli.sources.labels import crossed
from calib_cli.sources.overlay import overlaid, placed
from calib_cli.sources.rows import Part, unique
from calib_cli.sources.shuffle import Keyer
from calib_cli.sources.workspace import Workspace

MOST_GATHERED = 250_000_000
"""Numbers that the fits may hold in memory."""


@dataclass(frozen=True, repr=False, eq=False)
class Split:
    """Rows are held out by a hash, so that no batch, thread or model can sway the choice."""

    columns: Sequence[str]
    keyer: Keyer
    share: float
    seed: int

    def __call__(self, batch: pa.RecordBatch) -> Flags:
        salt = np.full(len(batch), self.seed + 1, np.uint64)
        hashes = combine([salt, self.keyer(batch)], len(batch))
        return (hashes >> np.uint64(11)) < self.share * 2.0**53


class Fitted(NamedTuple):
    """One model's correction."""

    rows: int
    overall: Fit
    groups: Mapping[str, tuple[int, Fit | None]]
    """By label: the rows, and the fit unless they were too few."""


@dataclass(repr=False, eq=False)
class Gathered:
    """What one model's fit needs, in the order of the rows."""

    values: list[Floats] = field(default_factory=list)
    weights: list[Floats] = field(default_factory=list)
    held: list[Flags] = field(default_factory=list)
    labels: list[pa.DictionaryArray] = field(default_factory=list)
    size: int = 0

    def merge(self, other: "Gathered") -> None:
        self.values += other.values
        self.weights += other.weights
        self.held += other.held
        self.labels += other.labels
        self.size += other.size

    def fits(self, correction: Correction) -> tuple[Fitted, Fitted | None]:
        """The fit on all rows; and, if it can be had, that on the rows that are not held out."""
        values, held = np.concatenate(self.values, axis=1), np.concatenate(self.held)
        self.values.clear()
        weight = np.concatenate(self.weights) if self.weights else None
        groups: dict[str, Integers] = {}
        if self.labels:
            coded = pa.chunked_array(self.labels).unify_dictionaries().combine_chunks()
            labels = coded.dictionary.to_pylist()
            groups = {labels[code]: rows for code, rows in split(coded.indices.to_numpy())}

        def fit(rows: Any) -> Fit:
            found = correction.fit(values[:, rows], chosen(weight, rows))
            if not all(np.isfinite(numbers).all() for numbers in found.values()):
                raise CalibError("The values are too large to fit a correction to. Rescale them.")
            return found

        def if_enough(rows: Integers) -> Fit | None:
            try:
                return fit(rows) if len(rows) else None
            except TooFewError:
                return None

        def by_group(own: Mapping[str, Integers]) -> dict[str, tuple[int, Fit | None]]:
            return {label: (len(rows), if_enough(rows)) for label, rows in own.items()}

        whole = Fitted(len(held), fit(slice(None)), by_group(groups))
        seen = np.flatnonzero(~held)
        if not held.any() or (trial := if_enough(seen)) is None:
            return whole, None
        return whole, Fitted(
            len(seen), trial, by_group({k: v[~held[v]] for k, v in groups.items()})
        )


def group_columns(plan: Plan) -> list[str]:
    """Every --group, crossed."""
    return unique(name for columns in plan.groups for name in columns)


@dataclass(frozen=True, repr=False, eq=False)
class _Gather:
    reader: Reader
    corrections: Mapping[Model, Correction]
    groups: Sequence[str]
    held_out: Split

    def __call__(self, part: Part) -> dict[Model, Gathered]:
        found: dict[Model, Gathered] = {}
        for usable in self.reader.read(part):
            for model, rows in usable.items():
                own = found.setdefault(model, Gathered())
                own.values.append(self.corrections[model].gather(rows))
                own.size += own.values[-1].size
                own.held.append(self.held_out(rows.batch))
                if rows.weight is not None:
                    own.weights.append(rows.weight)
                if self.groups:
                    labels, codes = crossed(rows.batch, self.groups)
                    own.labels.append(labels.take(codes).dictionary_encode())
                _within_memory(found)
        return found


def _within_memory(found: Mapping[Model, Gathered]) -> None:
    if sum(own.size for own in found.values()) > MOST_GATHERED:
        raise CalibError(
            f"An exact fit to these rows is past the limit of {MOST_GATHERED:,} numbers in memory."
            " Far fewer rows fit as well: choose some with --where."
        )


def gather(
    plan: Plan, corrections: Mapping[Model, Correction], held_out: Split, workspace: Workspace
) -> dict[Model, Gathered]:
    task = _Gather(Reader.of(plan, held_out.columns), corrections, group_columns(plan), held_out)
    return fold(task, plan.rows.parts, workspace, "Gathering", _within_memory)


class ModelMender:
    def __init__(self, correction: Correction, fitted: Fitted, groups: Sequence[str]) -> None:
        self.correction, self._groups = correction, groups
        own = {label: fit for label, (_, fit) in fitted.groups.items() if fit is not None}
        small = [label for label in fitted.groups if label not in own]
        self._labels, self._own = pa.array([*own, *small], pa.string()), len(own)
        self._fits = Fits([*own.values(), fitted.overall])

    def mend(self, rows: Used[Any], fell_back: Counter[str]) -> Floats:
        codes = np.zeros(len(rows.batch), np.intp)
        if self._groups:
            coded, unseen = crossed(rows.batch, self._groups), len(self._labels)
            codes = coded.spread(
                pc.index_in(coded.labels, self._labels).fill_null(unseen).to_numpy()
            )
            fell_back["small_group"] += int(((codes >= self._own) & (codes < unseen)).sum())
            fell_back["unseen_group"] += int((codes == unseen).sum())
        mended = self.correction.mend(rows, self._fits, np.minimum(codes, self._own))
        if not np.isfinite(mended).all():
            lost = np.isfinite(self.correction.values(rows.forecast)) & ~np.isfinite(mended)
            if lost.any():
                message = "the corrected forecast would be too large a number. Rescale the values."
                raise row_error(rows.batch, int(np.nonzero(lost)[1].min()), message)
        return mended


@dataclass(frozen=True, repr=False, eq=False)
class Mender:
    reader: Reader
    models: Mapping[Model, ModelMender]
    columns: Mapping[str, pa.DataType]
    """Those that it gives new cells for."""
    beside: Mapping[str | None, str] = field(default_factory=dict)
    """For each side, the new column that takes the result in place of the forecast's own."""
    unmended: bool = False
    """Give what the correction is to be compared with."""

    def cells(self, batch: pa.RecordBatch, fell_back: Counter[str]) -> dict[str, pa.Array]:
        """Null where a row has nothing to correct."""
        found: dict[str, list[tuple[Integers, pa.Array]]] = {
            name: [(np.empty(0, np.intp), pa.array([], kind))]
            for name, kind in self.columns.items()
        }
        for model, positions, rows in self.reader.placed(batch):
            if model in self.models:
                for name, cells in self._cells(model, rows, fell_back).items():
                    found[name].append((positions, cells))
        return {name: _together(pieces, len(batch)) for name, pieces in found.items()}

    def mended(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        with np.errstate(all="ignore"):
            return overlaid(batch, self.cells(batch, Counter()))

    def _cells(self, model: Model, rows: Used[Any], fell_back: Counter[str]) -> dict[str, pa.Array]:
        own = self.models[model]
        correction = own.correction
        values = correction.unmended(rows.forecast) if self.unmended else own.mend(rows, fell_back)
        if self.beside:
            return {self.beside[model.side]: correction.new_cells(values)}
        return correction.cells(rows.batch, values)


def _together(pieces: Sequence[tuple[Integers, pa.Array]], length: int) -> pa.Array:
    positions, cells = zip(*pieces, strict=True)
    if len(cells[-1]) == length:
        return cells[-1]
    return placed(pa.concat_arrays(cells), np.concatenate(positions), length)


@dataclass(frozen=True, repr=False, eq=False)
class MendedPart:
    part: Part
    mender: Mender

    @property
    def size(self) -> int:
        return self.part.size

    def read(self, columns: Sequence[str], batch_rows: int) -> Iterator[pa.RecordBatch]:
        if self.mender.columns.keys().isdisjoint(columns):
            yield from self.part.read(columns, batch_rows)
            return
        for batch in self.part.read(unique([*columns, *self.mender.reader.columns]), batch_rows):
            yield self.mender.mended(batch).select(columns)
