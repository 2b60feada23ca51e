"""`calib score`: each row with its scores, hit and PIT."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from calib_cli.binding.bind import opened
from calib_cli.binding.plan import Model, Plan
from calib_cli.binding.request import Request
from calib_cli.engine.census import prepared, take_census
from calib_cli.engine.used import Reader
from calib_cli.inference.shapes import Mean, Role, Shape, Shares, hits_by_claim
from calib_cli.jobs.delivery import deliver, free_name, is_typed, model_places, protect
from calib_cli.maths.arrays import Array
from calib_cli.options import ScoreOptions
from calib_cli.report.audit import Run, files_of
from calib_cli.report.written import Written
from calib_cli.sources.declared import as_declared, declared_types
from calib_cli.sources.rereading import rereadable
from calib_cli.sources.shuffle import in_row_order
from calib_cli.sources.workspace import Workspace


def run(data: Any, options: ScoreOptions) -> Written:
    typed = is_typed(options.out)
    with (
        Workspace(options) as outer,
        rereadable(data, options, outer) as given,
        opened(given.data, given.options, "as numbers" if typed else "as text") as (
            plan,
            workspace,
        ),
    ):
        settings = {"where": list(options.where), "reading": dict(plan.reading)}
        about = Run(plan.kind.name, given.shown(plan.input), settings, plan.notices)
        protect(files_of(about), options)
        # The survey meets every fault in the input before the first row is written.
        counted = take_census(plan, workspace)
        plan = prepared(plan, counted, curve_bins=0)
        kept = {name: name for name in plan.stored_columns if name not in plan.long_columns}
        kept |= model_places(plan)
        reader = Reader.of(plan, list(kept))
        models = {model for model, census in counted.models.items() if census.attendance.used}
        added: dict[str, str] = {}
        for name in _columns(reader, plan, models):
            added[name] = free_name(name, [*kept.values(), *added.values()])
        shuffled = bool(plan.long_columns) or "truth" in plan.input
        source = Request(given.data, given.options, outer, outcomes=False).source
        declared = declared_types(source, in_order=not shuffled)
        batches = (
            in_row_order(plan.rows, reader.columns, workspace)
            if shuffled
            else plan.rows.batches(reader.columns, reader.batch_rows)
        )
        rows, table = deliver(
            batches,
            lambda batch: as_declared(_scored(reader, kept, added, batch), declared),
            options.out,
            workspace,
        )
        counts = {model.name: census.count for model, census in counted.models.items()}
        return Written("score", about, options.out, rows, list(added.values()), counts, table)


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
    reader: Reader, kept: Mapping[str, str], added: Mapping[str, str], batch: pa.RecordBatch
) -> pa.RecordBatch:
    """`kept` and `added` give each column's name in the output."""
    columns = {name: np.full(len(batch), np.nan) for name in added}
    for model, positions, rows in reader.placed(batch):
        for name, values in _values(reader.kind(model).assess(rows), model):
            columns[name][positions] = values
    return pa.record_batch(
        {shown: batch.column(name) for name, shown in kept.items()}
        | {added[name]: pa.array(values, from_pandas=True) for name, values in columns.items()}
    )
