"""`calib score`: each row with its scores, hit and PIT."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from calib_cli.binding.bind import Others, opened
from calib_cli.binding.plan import Model, Plan
from calib_cli.engine.census import prepared, take_census
from calib_cli.engine.used import Reader
from calib_cli.inference.shapes import Mean, Role, Shape, Shares, hits_by_claim
from calib_cli.maths.arrays import Array
from calib_cli.options import ScoreOptions
from calib_cli.report.audit import Run
from calib_cli.report.written import Written
from calib_cli.sources.atomic import check_target
from calib_cli.sources.rows import columns_of, decoded
from calib_cli.sources.shuffle import in_row_order
from calib_cli.sources.workspace import Workspace
from calib_cli.sources.writer import is_parquet, write_rows


def run(data: Any, options: ScoreOptions) -> Written:
    with opened(data, options, others_for(options.out)) as (plan, workspace):
        # The survey meets every fault in the input before the first row is written.
        counted = take_census(plan, workspace)
        plan = prepared(plan, counted, curve_bins=0)
        kept = [name for name in plan.stored_columns if name not in plan.long_columns]
        reader = Reader.of(plan, kept)
        models = {model for model, census in counted.models.items() if census.attendance.used}
        added = _columns(reader, plan, models)
        names = {name: _free_name(name, kept) for name in added}
        change = partial(_scored, reader, kept, added, names)
        rows, table = deliver(
            batches_in_order(plan, reader, workspace), change, options.out, plan, workspace
        )
        counts = {model.name: census.count for model, census in counted.models.items()}
        run = Run(
            plan.kind.name,
            plan.input,
            {"where": list(options.where), "reading": dict(plan.reading)},
            plan.notices,
        )
        return Written("score", run, options.out, rows, list(names.values()), counts, table)


def others_for(out: str | None) -> Others:
    """CSV keeps other columns' cells as typed. Parquet and frames want numbers as numbers."""
    return "as numbers" if out is None or is_parquet(out) else "as text"


def batches_in_order(plan: Plan, reader: Reader, workspace: Workspace) -> Iterator[pa.RecordBatch]:
    if plan.long_columns or "truth" in plan.input:
        return in_row_order(plan.rows, reader.columns, workspace)
    return plan.rows.batches(reader.columns, reader.batch_rows)


def deliver(
    batches: Iterable[pa.RecordBatch],
    change: Callable[[pa.RecordBatch], pa.RecordBatch],
    out: str | None,
    plan: Plan,
    workspace: Workspace,
) -> tuple[int, pa.Table | None]:
    """The changed rows go to `out` or, without one, are returned. Also gives their number."""
    change = np.errstate(all="ignore")(change)
    if out is None:
        table = pa.Table.from_batches(
            map(decoded, workspace.map(change, batches, "Working", here=True))
        )
        return len(table), table
    if out != "-":
        check_target(out, [*plan.input["files"], *plan.input.get("truth", {}).get("files", [])])
    return write_rows(batches, change, out, workspace), None


def _free_name(name: str, taken: Iterable[str]) -> str:
    """An input column is never overwritten."""
    folded = {other.casefold() for other in taken}
    while name.casefold() in folded:
        name = f"calib_{name}"
    return name


def _values(shapes: Iterable[Shape], model: Model) -> Iterator[tuple[str, Array]]:
    prefix = f"{model.side}_" if model.side else ""
    for shape in shapes:
        if isinstance(shape, Mean):
            yield prefix + (shape.column or shape.name), shape.values
        elif isinstance(shape, Shares):
            for index, claim in enumerate(shape.about.claims):
                names = ["hit"] if claim.role == Role.HEADLINE else []
                if claim.role >= Role.TESTED and claim.metric.startswith(
                    ("coverage@", "event_rate@")
                ):
                    names.append("hit@" + claim.metric.partition("@")[2])
                yield from ((prefix + name, hits_by_claim(shape, [index])[0]) for name in names)


def _columns(reader: Reader, plan: Plan, models: set[Model]) -> list[str]:
    """Models may have levels of their own, so each is looked at once."""
    found: dict[str, None] = {}
    for usable in (usable for part in plan.rows.parts for usable in reader.read(part)):
        for model in [model for model in usable if model in models]:
            models = models - {model}
            found |= dict.fromkeys(
                name for name, _ in _values(reader.kind(model).assess(usable[model]), model)
            )
        if not models:
            break
    return sorted(found, key=lambda name: not name.endswith("hit"))


def _scored(
    reader: Reader, kept: list[str], added: list[str], names: dict[str, str], batch: pa.RecordBatch
) -> pa.RecordBatch:
    columns = {name: np.full(len(batch), np.nan) for name in added}
    for model, positions, rows in reader.placed(batch):
        for name, values in _values(reader.kind(model).assess(rows), model):
            columns[name][positions] = values
    return pa.record_batch(
        columns_of(batch.select(kept))
        | {names[name]: pa.array(values, from_pandas=True) for name, values in columns.items()}
    )
