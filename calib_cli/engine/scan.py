"""The second pass: tally every model's claims and scores in every slice."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from calib_cli.binding.plan import Model, Plan
from calib_cli.engine.fold import fold
from calib_cli.engine.slicers import Slicer
from calib_cli.engine.used import Reader
from calib_cli.inference.clusters import OpenClusters
from calib_cli.inference.shapes import Ordered, Shape
from calib_cli.inference.tally import Tally
from calib_cli.kinds.base import Used
from calib_cli.maths.arrays import Integers
from calib_cli.sources.keys import KEY
from calib_cli.sources.rows import Part, Rows, unique
from calib_cli.sources.shuffle import buckets_for, shuffle
from calib_cli.sources.workspace import Workspace

Shapes = dict[Model, list[Shape]]

_CLUSTER_WORK_BYTES = 256
"""Roughly what a row's sums take while its cluster is open."""


@dataclass(frozen=True, repr=False, eq=False)
class Scan:
    slicers: Mapping[Model, Sequence[Slicer]]
    exact: Mapping[Model, bool] | None = None
    """Whether to keep each model's rows for its ordered figures. None skips those figures."""
    more_columns: Sequence[str] = ()
    averaged_clusters: bool = False
    revise: Callable[[Shapes], Shapes] | None = None
    """Changes or adds to the shapes of a batch, seeing all its models at once."""

    def run(self, plan: Plan, workspace: Workspace) -> dict[Model, Tally]:
        reader, rows = Reader.of(plan, self.more_columns), plan.rows
        if plan.clustering:
            rows = _by_cluster(plan, reader.columns, workspace)
            # A bucket of the usual size is read in one batch.
            reader = replace(
                reader, columns=[*reader.columns, KEY], batch_rows=reader.batch_rows * 2
            )
        widest = max((len(slicer) for own in self.slicers.values() for slicer in own), default=1)
        # Summing over many slices costs as much as over that many rows.
        reader = replace(
            reader, batch_rows=max(reader.batch_rows, min(2 * widest, 8 * reader.batch_rows))
        )
        # A bucket of clusters must stay whole.
        parts = rows.parts if plan.clustering else reader.tasks(rows)
        return fold(_Task(self, reader, bool(plan.clustering)), parts, workspace, "Auditing")


def _by_cluster(plan: Plan, columns: Sequence[str], workspace: Workspace) -> Rows:
    assert plan.clustering
    needed = unique([*columns, *plan.clustering.columns])
    buckets = buckets_for(plan.rows, needed, _CLUSTER_WORK_BYTES)
    return shuffle(plan.rows, needed, plan.clustering.keyer, buckets, workspace)


@dataclass(frozen=True, repr=False, eq=False)
class _Task:
    scan: Scan
    reader: Reader
    clustered: bool

    def __call__(self, part: Part) -> dict[Model, Tally]:
        scan = self.scan
        tallies: dict[Model, Tally] = {}
        clusters: dict[Model, OpenClusters] = {}
        for usable in self.reader.read(part):
            shapes = {
                m: list(self._assess(m, rows)) for m, rows in usable.items() if m in scan.slicers
            }
            for model, own in (scan.revise(shapes) if scan.revise and shapes else shapes).items():
                rows, slicers = usable[model], scan.slicers[model]
                if model not in tallies:
                    exact = bool(scan.exact and scan.exact[model])
                    tallies[model] = Tally(list(map(len, slicers)), exact, self.clustered)
                    clusters[model] = OpenClusters(tallies[model], scan.averaged_clusters)
                codes: list[Integers] = [np.zeros(len(rows.batch), np.uint8)]
                codes += [slicer.codes(self.reader.kind(model), rows) for slicer in slicers]
                tallies[model].add(own, codes, rows.weight)
                if self.clustered:
                    clusters[model].add(own, rows.batch.column(KEY).to_numpy(), codes, rows.weight)
        for model, tally in tallies.items():
            tally.ordered.seal()
            if self.clustered:
                clusters[model].close()
        return tallies

    def _assess(self, model: Model, rows: Used[Any]) -> Iterable[Shape]:
        shapes = self.reader.kind(model).assess(rows)
        return shapes if self.scan.exact else (s for s in shapes if not isinstance(s, Ordered))
