"""A left join of forecasts to the truth. It never multiplies rows, and counts unmatched ones."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import cycle
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from calib_cli.errors import CalibError, listing, quoted
from calib_cli.execution.workspace import Workspace
from calib_cli.io.cells.arrow import flags, is_number, plain
from calib_cli.io.cells.hashing import KEY, Hashes, combine
from calib_cli.io.cells.numbers import number_in, numbers
from calib_cli.io.cells.row_errors import ROW, refuse, row_error
from calib_cli.io.cells.text import as_text, categories, encode
from calib_cli.io.reshaping.join_keys import all_later, keyers
from calib_cli.io.reshaping.pivot import key_of
from calib_cli.io.reshaping.shuffle import (
    Keyer,
    buckets_for,
    discard,
    for_storing,
    has_repeats,
    in_row_order,
    shuffle,
    whole,
)
from calib_cli.io.rows import Part, Rows, chained, columns_of, unique
from calib_cli.io.schema_matching import converted
from calib_cli.io.source import FILE
from calib_cli.io.spill import store
from calib_cli.maths.arrays import Flags, Integers
from calib_cli.maths.codes import search
from calib_cli.text import counted

POSITION = "@row"
"""The key of a join by position."""
_MATCH = "__calib_match__"
"""A hidden column: the `ROW` in the truth that a forecast has matched."""
_TRIED_ROWS = 1 << 17
"""Before any outcome is in, the other keys of so many forecasts are looked up in the truth."""


class Joined(NamedTuple):
    rows: Rows
    truth: Rows
    truth_rows: int
    truth_unused: int
    unmatched: int
    shared: bool
    """Whether some observation serves more than one row of a model."""


def join(
    left: Rows,
    truth: Rows,
    on: Sequence[tuple[str, str]],
    added: dict[str, str],
    models: Sequence[str],
    date_order: str | None,
    workspace: Workspace,
    unmatched: Mapping[str, str] | None = None,
    summed: Sequence[str] = (),
    may_wait: bool = False,
    date: str | None = None,
) -> Joined:
    """Add columns of `truth` to `left`. `added` maps their new names to their names in `truth`.

    `on` pairs the key columns of the two tables. `models` are the columns that name a row's model.
    `unmatched` has, for some of the added columns, the text that stands in where no row matches.
    The `summed` ones are added up over the rows of each key, which may then occur more than once.
    With `may_wait`, no row need match if the truth is empty, or has yet to reach the key `date`.
    """
    kept = [name for name in left.types if name not in added and name != KEY]
    if list(on) == [(POSITION, POSITION)]:
        left, truth = _by_position(left, truth, models, workspace)
    ours, theirs = (list(names) for names in zip(*on, strict=True))
    own_keyers, their_keyers = zip(
        *(keyers((left, a), (truth, b), date_order) for a, b in on), strict=True
    )
    fillers = {
        name: _filler(text, pa.float64() if name in summed else truth.types[added[name]])
        for name, text in (unmatched or {}).items()
    }
    read, taken = unique([*kept, *ours]), unique([*added.values(), *theirs, ROW])
    keyer, truth_buckets = partial(_hash, own_keyers), buckets_for(truth, taken)
    buckets = max(truth_buckets, buckets_for(left, read))
    # A small truth goes whole to each part of the forecasts, which then need no shuffle.
    is_broadcast = truth_buckets == 1 < buckets
    forecasts = left if is_broadcast else shuffle(left, read, keyer, buckets, workspace)
    their_keyer = partial(_hash, their_keyers)
    observations = shuffle(truth, taken, their_keyer, 1 if is_broadcast else buckets, workspace)
    task = _Lookup(
        kept=kept,
        keyer=keyer if is_broadcast else _stored_key,
        keyed_by=ours if is_broadcast else [KEY],
        truth_schema=pa.schema(observations.types),
        added=added,
        fillers=fillers,
        summed=[added[name] for name in summed],
        key_columns=theirs,
        batch_rows=left.batch_rows(kept),
        folder=workspace.folder if buckets > 1 else None,
    )
    pairs = list(zip(forecasts.parts, cycle(observations.parts)))
    parts: list[Part] = []

    def uses() -> Iterator[Integers]:
        for part, own in workspace.map(task, pairs, "Joining the truth"):
            parts.append(part)
            yield own

    counts = [
        (len(own), np.sum(own == 0), own.sum(), np.sum(own > 1))
        for own in ([reduce(np.add, uses())] if is_broadcast else uses())
    ]
    truth_rows, unused, matched, reused = np.array(counts).sum(axis=0).tolist()
    if not is_broadcast:
        discard(forecasts)
    discard(observations)
    # An empty list of conversions is a fact. A list that matches nothing has the wrong keys.
    if not matched and left.size and (truth_rows or not (fillers or may_wait)):
        pending = [pair for pair in on if may_wait and pair[0] == date]
        pending = [(a, b) for a, b in pending if all_later((left, a), (truth, b), date_order)]
        _require_a_match(left, truth, [key for key in on if key not in pending], date_order)
    types = {name: left.types[name] for name in kept}
    for name, source in added.items():
        types |= {
            name: fillers[name].type if name in fillers else truth.types[source],
            ROW + name: pa.int64(),
        }
    rows = Rows(chained(parts, 1 << 17), types)
    shared = reused > 0
    if shared and (unit := [name for name in models if name in kept]):
        matches = Rows(rows.parts, {**types, _MATCH: pa.int64()}).filter([_MATCH], _is_matched)
        unit.append(_MATCH)
        shared = has_repeats(matches, unit, partial(key_of, unit), workspace)
    return Joined(rows, truth, truth_rows, unused, rows.size - matched, shared)


def _require_a_match(
    left: Rows, truth: Rows, on: Sequence[tuple[str, str]], date_order: str | None
) -> None:
    if not on:
        return
    ours, theirs = (list(names) for names in zip(*on, strict=True))
    own, other = zip(*(keyers((left, a), (truth, b), date_order) for a, b in on), strict=True)
    head = left.head(unique(ours), _TRIED_ROWS)
    tried = _hash(own, head) if head else np.empty(0, np.uint64)
    if not any(np.isin(_hash(other, each), tried).any() for each in truth.batches(unique(theirs))):
        raise CalibError(
            f"No forecast matches a row of --truth on {listing(ours)}. "
            f"Forecasts have keys such as {_example(left, ours)}; "
            f"the truth has {_example(truth, theirs)}."
        )


def _stored_key(batch: pa.RecordBatch) -> Hashes:
    return np.asarray(batch.column(KEY))


def _is_matched(batch: pa.RecordBatch) -> Flags:
    return flags(batch.column(_MATCH).is_valid())


def _by_position(
    left: Rows, truth: Rows, models: Sequence[str], workspace: Workspace
) -> tuple[Rows, Rows]:
    """Where each file is a model, each may have a forecast for every row of the truth."""
    by_file = FILE in models and left.size != truth.size
    sizes = _rows_by_file(left) if by_file else {"": left.size}
    for file, size in sizes.items():
        if size != truth.size:
            raise CalibError(
                f"There are {counted(size, 'forecast')}{file and f' in {quoted(file)}'} and "
                f"{counted(truth.size, 'row')} in --truth. They are joined by position, so both "
                "must be of the same rows, in the same order."
            )
    return _numbered(left, truth.size, workspace), _numbered(truth, truth.size, workspace)


def _rows_by_file(rows: Rows) -> Mapping[str, int]:
    sizes = Counter[str]()
    for batch in rows.batches([FILE]):
        files, codes = categories(batch.column(0))
        sizes.update(dict(zip(files.to_pylist(), np.bincount(codes).tolist(), strict=False)))
    return +sizes


def _numbered(rows: Rows, length: int, workspace: Workspace) -> Rows:
    """The rows with their position in the files, which a pivot has shuffled, as a column.

    The count starts again after each `length` rows.
    """
    parts, count = [], 0
    folder = workspace.folder if buckets_for(rows, list(rows.types)) > 1 else None
    columns = list(rows.types)
    ordered = in_row_order(rows, columns, workspace).rows if rows.size else rows
    for batch in ordered.batches(columns, rows.batch_rows(columns)):
        positions = pa.array(np.arange(count, count + len(batch)) % max(length, 1))
        parts.append(store([batch.append_column(POSITION, positions)], folder))
        count += len(batch)
    return Rows(chained(parts), {**rows.types, POSITION: pa.int64()})


def _filler(text: str, kind: pa.DataType) -> pa.Scalar:
    """The value of --unmatched in the column's type, or else in a type that holds them both."""
    if kind.num_fields:
        raise CalibError("--unmatched gives one value, and the outcome is a list. Remove it.")
    try:
        return pa.scalar(text).cast(kind)
    except pa.ArrowException:
        value = number_in(text) if is_number(kind) else None
        return pa.scalar(text if value is None else value)


def _summed(truth: pa.RecordBatch, names: Sequence[str], added: Iterable[str]) -> pa.RecordBatch:
    """One row for each key, in which the other `added` columns must have one value.

    A sum with a blank term is blank.
    """
    _, first, place = np.unique(
        truth.column(KEY).to_numpy(), return_index=True, return_inverse=True
    )
    for name in (name for name in added if name not in names):
        _, codes = encode(truth.column(name))
        problem = (
            "differs from an earlier row of its key, and --sum-truth adds those rows up. Use a "
            "column of the forecasts, or choose rows with --where"
        )
        refuse(truth, name, codes != codes[first][place], problem)
    columns = columns_of(truth.take(first))
    for name in names:
        totals = np.bincount(place, numbers(truth, name), len(first)).astype(float)
        columns[name] = pa.array(totals, mask=np.isnan(totals))
    return pa.record_batch(columns)


def _hash(columns: Sequence[Keyer], batch: pa.RecordBatch) -> Hashes:
    return combine((keyer(batch) for keyer in columns), len(batch))


def _example(rows: Rows, columns: Sequence[str]) -> str:
    head = rows.head(unique(columns), 1)
    return _key_text(head, columns, 0) if head else "no rows"


def _key_text(batch: pa.RecordBatch, columns: Sequence[str], index: int) -> str:
    cells = (as_text(batch.column(name).slice(index, 1))[0].as_py() or "" for name in columns)
    return ", ".join(f"{name}={cell[:60]}" for name, cell in zip(columns, cells, strict=True))


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class _Lookup:
    """Joins one part of the forecasts to a part of the truth that has all of its keys."""

    kept: Sequence[str]
    keyer: Keyer
    keyed_by: Sequence[str]
    """The columns of the forecasts that `keyer` reads."""
    truth_schema: pa.Schema
    added: dict[str, str]
    fillers: Mapping[str, pa.Scalar]
    summed: Sequence[str]
    key_columns: Sequence[str]
    batch_rows: int
    folder: str | None

    def __call__(self, pair: tuple[Part, Part]) -> tuple[Part, Integers]:
        """The joined rows, and how many of them each row of the truth has served."""
        schema = self.truth_schema
        truth = whole(pair[1], schema.names) or pa.RecordBatch.from_pylist([], schema)
        truth = _summed(truth, self.summed, self.added.values()) if self.summed else truth
        uses = np.zeros(len(truth), np.int64)
        joined = store(self._joined(pair[0], truth, uses), self.folder)
        return joined, uses

    def _joined(
        self, left: Part, truth: pa.RecordBatch, uses: Integers
    ) -> Iterator[pa.RecordBatch]:
        keys = truth.column(KEY).to_numpy()
        order = np.argsort(keys, kind="stable")
        sources = np.append(order, 0)
        # Two spare keys let every search look at its hit and the one after.
        ranked = np.concatenate([keys[order], np.zeros(2, np.uint64)])
        for batch in left.read(unique([*self.kept, *self.keyed_by]), self.batch_rows):
            wanted = self.keyer(batch)
            at = search(ranked[:-2], wanted, "left")
            found: Flags = (ranked[at] == wanted) & (at < len(keys))
            twice = found & (ranked[at + 1] == wanted) & (at + 1 < len(keys))
            if twice.any():
                index = int(order[at[twice.argmax()] + 1])
                raise row_error(
                    truth,
                    index,
                    f"the key {_key_text(truth, self.key_columns, index)} occurs more than once. "
                    "Add the --on column that tells these rows apart, remove the duplicate, or "
                    "choose one version of the truth with --where. If the rows add up to one "
                    "outcome, as a policy's claims do, add --sum-truth.",
                )
            source = sources[at]
            np.add.at(uses, source[found], 1)
            indices, columns = pa.array(source, mask=~found), columns_of(batch.select(self.kept))
            columns[_MATCH] = truth.column(ROW).take(indices)
            for name, theirs in self.added.items():
                columns[name] = plain(truth.column(theirs)).take(indices)
                columns[ROW + name] = columns[_MATCH]
            for name, filler in self.fillers.items():
                columns[name] = pc.if_else(found, converted(columns[name], filler.type), filler)
                columns[ROW + name] = pc.coalesce(columns[ROW + name], batch.column(ROW))
            yield for_storing(pa.record_batch(columns))
