"""Reading each model's forecasts and outcomes from a part, and counting the rows left out."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice, starmap
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from calib_cli.binding.plan import Model, Models, Plan
from calib_cli.columns.frequencies import FREQUENCY, Frequencies, count_flagged
from calib_cli.columns.matrix import missing
from calib_cli.columns.outcomes import codes_among
from calib_cli.errors import Limit
from calib_cli.io.cells.labels import crossed
from calib_cli.io.cells.numbers import numbers
from calib_cli.io.cells.row_errors import ROW, refuse
from calib_cli.io.cells.text import encode
from calib_cli.io.rows import BATCH_ROWS, InMemory, Part, Rows
from calib_cli.kinds.base import UsableRows
from calib_cli.maths.arrays import Flags, Floats, Integers
from calib_cli.maths.codes import stable_order, starts_of

_BATCHES_IN_A_CHUNK = 3
_CELLS_IN_A_CHUNK = 1 << 21
_MOST_WEIGHT = 1e100
_POSITION = "__calib_position__"


@dataclass
class RowCounter:
    """How many of a model's rows were used, and why the others were not."""

    used: int = 0
    stored: int = 0
    """The used rows as they are stored, where one may stand for many."""
    left_out: Counter[str] = field(default_factory=Counter)
    without_forecast: Counter[str] = field(default_factory=Counter)
    """The rows in `left_out` that have no forecast, whatever else they lack."""
    codes: set[float] = field(default_factory=set)
    """The numbers, such as -999, that were read as no outcome."""
    first_row: int = 1 << 62

    def merge(self, other: "RowCounter") -> None:
        self.used += other.used
        self.stored += other.stored
        self.left_out += other.left_out
        self.without_forecast += other.without_forecast
        self.codes |= other.codes
        self.first_row = min(self.first_row, other.first_row)


@dataclass(frozen=True, repr=False, eq=False)
class ForecastReader:
    """Turns batches into each model's usable rows. It is small enough to send to workers."""

    columns: Sequence[str]
    batch_rows: int
    models: Models
    outcomes: Sequence[str]
    weight: str | None
    frequencies: Frequencies
    skip_forecasts: bool = False
    """Whether the forecasts are left unread, and taken to be all there."""

    @classmethod
    def of(cls, plan: Plan, more: Sequence[str] = ()) -> "ForecastReader":
        """`more` names columns to read beside those of the plan."""
        columns = plan.rows.with_places([*plan.columns, *more])
        # A batch is split between its models, and each share should still be worth the calls.
        several = plan.models.columns or len(plan.models.wide) > 1
        batch_rows = min(plan.rows.batch_rows(columns) * (2 if several else 1), BATCH_ROWS)
        roles = plan.roles
        return cls(columns, batch_rows, plan.models, roles.outcome, roles.weight, roles.frequencies)

    def read(
        self, part: Part, counts: dict[Model, RowCounter] | None = None
    ) -> Iterator[dict[Model, UsableRows[Any]]]:
        """The usable rows by model, for each batch and each value of the model column in it."""
        # Unlike a loop, these hold no batch while the next is read.
        batches = map(self.frequencies.added_to, part.read(self.columns, self.batch_rows))
        shares = chain.from_iterable(map(self._by_model, batches))
        return starmap(partial(self._usable, counts=counts), shares)

    def tasks(self, rows: Rows) -> Iterable[Part]:
        """The parts to work on. A single large one is read here, and handed out in chunks."""
        fitting = _CELLS_IN_A_CHUNK // (self.batch_rows * len(self.columns))
        count = max(1, min(_BATCHES_IN_A_CHUNK, fitting))
        if len(rows.parts) > 1 or rows.size <= 2 * count * self.batch_rows:
            return rows.parts
        batches = rows.batches(self.columns, self.batch_rows)
        chunks = iter(lambda: list(islice(batches, count)), [])
        return (InMemory(chunk) for chunk in chunks)

    def placed(self, batch: pa.RecordBatch) -> Iterator[tuple[Model, Integers, UsableRows[Any]]]:
        """Each model's usable rows, with their positions in the batch.

        The position of a row of trials comes twice if it has both events and non-events.
        """
        numbered = batch.append_column(_POSITION, pa.array(np.arange(len(batch))))
        for label, own in self._by_model(self.frequencies.added_to(numbered)):
            for model, rows in self._usable(label, own, None).items():
                yield model, rows.batch.column(_POSITION).to_numpy(), rows

    def used(self, model: Model, batch: pa.RecordBatch) -> UsableRows[Any]:
        """Read a batch in which every row is known to be usable."""
        return self._read(model, batch)[0]

    def _by_model(self, batch: pa.RecordBatch) -> Iterator[tuple[str | None, pa.RecordBatch]]:
        if not len(batch):
            return
        if not self.models.columns:
            yield None, batch
            return
        coded = crossed(batch, self.models.columns)
        labels, same = encode(coded.labels)
        codes = coded.spread(same)
        counts = np.bincount(codes)
        present = np.flatnonzero(counts).tolist()
        Limit.MODELS.check(
            len(present), "--model", "If that column does not name models, add --model none."
        )
        if (codes[1:] < codes[:-1]).any():
            batch = batch.take(stable_order(codes))
        starts = starts_of(counts)
        for code in present:
            yield labels[code].as_py(), batch.slice(starts[code], counts[code])

    def _usable(
        self, label: str | None, batch: pa.RecordBatch, counts: dict[Model, RowCounter] | None
    ) -> dict[Model, UsableRows[Any]]:
        found = {}
        for model in (Model(label, prefix) for prefix in self.models.wide):
            rows, reasons = self._read(model, batch)
            count = RowCounter() if counts is None else counts.setdefault(model, RowCounter())
            count.first_row = (
                min(count.first_row, int(batch.column(ROW).to_numpy().min()))
                if label is not None
                else 0
            )
            if (unobserved := reasons.get("missing_observation")) is not None:
                for name in self.outcomes:
                    count.codes |= codes_among(batch.column(name).filter(unobserved))
            if reasons:
                kept = batch.filter(_count_left_out(reasons, rows.frequency, count))
                if not len(kept):
                    continue
                rows = self.used(model, kept)
            count.stored += len(rows.batch)
            count.used += len(rows.batch) if rows.frequency is None else int(rows.frequency.sum())
            found[model] = rows
        return found

    def _read(
        self, model: Model, batch: pa.RecordBatch
    ) -> tuple[UsableRows[Any], dict[str, Flags]]:
        kind = self.models[model]
        forecast, no_forecast = (None, None) if self.skip_forecasts else kind.read(batch)
        outcome, no_outcome = kind.outcome.read(batch) if kind.outcome else (None, None)
        reasons = {"missing_observation": no_outcome, "missing_forecast": no_forecast}
        weight = frequency = None
        if self.weight:
            weight = _weights(batch, self.weight)
            reasons |= {"missing_weight": missing(weight), "zero_weight": weight == 0}
        if self.frequencies.columns:
            frequency = batch.column(FREQUENCY).to_numpy()
            weight = frequency if weight is None else weight * frequency
            reasons |= {"missing_count": missing(frequency), "zero_count": frequency == 0}
        found = {why: flags for why, flags in reasons.items() if flags is not None and flags.any()}
        return UsableRows(batch, forecast, outcome, weight, frequency), found


def _weights(batch: pa.RecordBatch, name: str) -> Floats:
    weight = numbers(batch, name)
    refuse(
        batch,
        name,
        (weight < 0) | (weight > _MOST_WEIGHT),
        "cannot be a weight, which is finite and 0 or more",
    )
    return weight


def _count_left_out(
    reasons: dict[str, Flags], frequency: Floats | None, count: RowCounter
) -> Flags:
    """Each row is counted under its first reason. Returns the rows that have none."""
    kept: Flags | bool = True
    for reason, flags in reasons.items():
        new = flags & kept
        count.left_out[reason] += count_flagged(new, frequency)
        count.without_forecast[reason] += count_flagged(
            new & reasons.get("missing_forecast", False), frequency
        )
        kept = ~flags & kept
    return np.asarray(kept)


class RowCount(NamedTuple):
    used: int
    left_out: dict[str, int]

    @property
    def read(self) -> int:
        return self.used + sum(self.left_out.values())

    @property
    def incomplete(self) -> bool:
        return any(reason.startswith("missing") for reason in self.left_out)

    def content(self) -> dict[str, Any]:
        return {"read": self.read, "used": self.used, "left_out": self.left_out}
