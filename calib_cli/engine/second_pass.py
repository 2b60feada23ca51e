"""The second pass: tally every model's claims and scores in every slice."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from calib_cli.binding.dependence import Clustering, Dependence, Overlap
from calib_cli.binding.plan import Model, Plan
from calib_cli.claims.row_statistics import Ordered, RowStatistic
from calib_cli.engine.fold import fold
from calib_cli.engine.slicers import Slicer
from calib_cli.engine.tallies.clusters import OpenClusters
from calib_cli.engine.tallies.tally import Tally
from calib_cli.engine.usable_rows import ForecastReader, RowCounter
from calib_cli.execution.workspace import Workspace
from calib_cli.io.cells.hashing import KEY, Hashes, codes_of
from calib_cli.io.cells.row_errors import ROW
from calib_cli.io.reshaping.shuffle import Keyer, buckets_for, shuffle
from calib_cli.io.rows import Part, Rows, unique
from calib_cli.kinds.base import Kind, UsableRows
from calib_cli.maths.arrays import Integers

RowStatistics = dict[Model, list[RowStatistic]]
_Tallies = dict[Model, OpenClusters]

_INCOMPLETE = Model("\0incomplete", None)
"""Stands in the tallies of a part that was not finished. No model has this label."""
_TOO_MUCH = Model("\0too much", None)
"""Stands in the tallies of a part whose open clusters outgrew their memory."""
_MOST_HELD_VALUES = 1 << 21
"""For ordered figures, over all models and levels. Each sketch would hold a million by itself."""
_FEW_UNITS = 1 << 15
"""Clusters times slices."""
_MOST_OPEN_BYTES = 1 << 24
_CLUSTER_WORK_BYTES = 256
"""Roughly what a row's sums take while its cluster is open."""


@dataclass(frozen=True, repr=False, eq=False)
class SecondPass:
    slicers: Mapping[Model, Sequence[Slicer]]
    exact: Mapping[Model, bool] | None = None
    """Whether to keep each model's rows for its ordered figures. None skips those figures."""
    more_columns: Sequence[str] = ()
    averaged_clusters: bool = False
    assess: Callable[[Kind[Any], UsableRows[Any]], Iterable[RowStatistic]] | None = None
    """Takes the place of each kind's own `assess`."""
    revise: Callable[[RowStatistics], RowStatistics] | None = None
    """Changes or adds to a batch's row statistics, and sees all its models at once."""
    assume_complete: bool = False
    """Whether the first pass skipped the forecasts. A missing one then ends this pass early."""

    def run(self, plan: Plan, workspace: Workspace) -> dict[Model, Tally]:
        dependence, rows = plan.dependence, plan.rows
        clustering = dependence.clustering
        overlap = clustering.overlap if clustering and not self.averaged_clusters else None
        reader = ForecastReader.of(plan, [*self.more_columns, *dependence.columns])
        task = _TallyPart(self, reader, dependence, overlap)
        if not clustering or overlap:
            return _closed(task.over(rows, workspace))
        buckets = buckets_for(rows, reader.columns, _CLUSTER_WORK_BYTES)
        slices = sum(1 + sum(map(len, own)) for own in self.slicers.values())
        # Few clusters stay open from the first part to the last, and need no shuffle.
        if buckets > 1 and _likely_count(clustering, rows) * slices <= _FEW_UNITS:
            found = replace(task, keyer=clustering.keyer).over(rows, workspace)
            if not _is_too_much(found):
                return _closed(found)
        rows = shuffle(rows, reader.columns, clustering.keyer, buckets, workspace)
        # A bucket of the usual size is read in one batch.
        reader = replace(reader, columns=[*reader.columns, KEY], batch_rows=reader.batch_rows * 2)
        return _closed(replace(task, reader=reader).over(rows, workspace))


def _likely_count(clustering: Clustering, rows: Rows) -> float:
    """The number of clusters, if new ones keep coming as they do late in the first rows."""
    head = rows.head(unique([*clustering.columns, ROW]), _FEW_UNITS)
    if head is None:
        return 0
    codes, distinct = codes_of(clustering.keyer(head))
    late = len(distinct) - 1 - codes[: len(codes) // 2].max(initial=0)
    return float(len(distinct) + late * 2 * rows.size / len(codes))


def _is_too_much(found: _Tallies) -> bool:
    """Whether the open clusters have outgrown their memory, in all or in any one part."""
    return _TOO_MUCH in found or sum(own.nbytes for own in found.values()) > _MOST_OPEN_BYTES


def _closed(found: _Tallies) -> dict[Model, Tally]:
    with np.errstate(all="ignore"):
        for own in found.values():
            own.close()
    return {model: own.tally for model, own in found.items()}


def is_incomplete(tallies: Mapping[Model, object]) -> bool:
    """Whether a pass that assumed complete forecasts has met a missing one."""
    return _INCOMPLETE in tallies


@dataclass(frozen=True, repr=False, eq=False)
class _TallyPart:
    second_pass: SecondPass
    reader: ForecastReader
    dependence: Dependence
    overlap: Overlap | None
    keyer: Keyer | None = None
    """Gives each row's cluster. Without it, a part has whole clusters, and their `KEY`."""

    @property
    def clustered(self) -> bool:
        return bool(self.dependence.clustering and not self.overlap)

    def over(self, rows: Rows, workspace: Workspace) -> _Tallies:
        slicers, usual = self.second_pass.slicers.values(), self.reader.batch_rows
        widest = max((len(slicer) for own in slicers for slicer in own), default=1)
        # Summing over many slices costs as much as over that many rows.
        reader = replace(self.reader, batch_rows=max(usual, min(2 * widest, 8 * usual)))
        # A bucket of clusters must stay whole.
        parts = rows.parts if self.clustered and not self.keyer else reader.tasks(rows)
        return fold(
            replace(self, reader=reader),
            parts,
            workspace,
            "Auditing",
            until=lambda found: is_incomplete(found) or _is_too_much(found),
        )

    def __call__(self, part: Part) -> _Tallies:
        settings = self.second_pass
        found: _Tallies = {}
        held = 0
        counts: dict[Model, RowCounter] = {}
        for usable in self.reader.read(part, counts):
            if settings.assume_complete and any(
                c.without_forecast.total() for c in counts.values()
            ):
                return {_INCOMPLETE: OpenClusters(Tally([]), False)}
            models = [model for model in usable if model in settings.slicers]
            held += self._add(found, models, usable)
            # The next batch can then have this one's memory.
            del usable
            if held > _MOST_HELD_VALUES:
                held = 0
                for each in found.values():
                    each.tally.ordered.seal()
            room = _MOST_OPEN_BYTES / max(len(settings.slicers), 1)
            if self.keyer and any(found[model].nbytes > room for model in models):
                return {_TOO_MUCH: OpenClusters(Tally([]), False)}
        for each in found.values():
            each.tally.ordered.seal()
            if not self.keyer:
                each.close()
        return found

    def _add(
        self, found: _Tallies, models: Sequence[Model], usable: Mapping[Model, UsableRows[Any]]
    ) -> int:
        """Tally one batch. Returns how many values that leaves held for ordered figures."""
        settings, held = self.second_pass, 0
        statistics: Iterable[tuple[Model, list[RowStatistic]]] = (
            (model, list(self._assess(model, usable[model]))) for model in models
        )
        if settings.revise and models:
            statistics = settings.revise(dict(statistics)).items()
        batch, when, key = None, None, None
        earlier: Sequence[Slicer] = ()
        codes: list[Integers] = []
        for model, own in statistics:
            rows, slicers = usable[model], settings.slicers[model]
            if model not in found:
                found[model] = OpenClusters(self._new_tally(model), settings.averaged_clusters)
            # Wide models mostly share their batch, and then their periods and slices too.
            if rows.batch is not batch:
                batch, earlier = rows.batch, ()
                when = self.overlap.periods(batch) if self.overlap else None
                key = self._clusters(batch) if self.clustered else None
            if slicers != earlier or not earlier:
                kind, earlier = self.reader.models[model], slicers
                codes = [np.zeros(len(rows.batch), np.uint8)]
                codes += [slicer.codes(kind, rows) for slicer in slicers]
            found[model].tally.add(own, codes, rows.weight, rows.frequency, when, key)
            found[model].tally.agreement.add(self.dependence, own, rows, codes)
            if key is not None:
                found[model].add(own, key, codes, rows.weight)
            held += len(rows.batch) * sum(isinstance(each, Ordered) for each in own)
        return held

    def _clusters(self, batch: pa.RecordBatch) -> Hashes:
        return self.keyer(batch) if self.keyer else np.asarray(batch.column(KEY))

    def _new_tally(self, model: Model) -> Tally:
        exact = self.second_pass.exact
        return Tally(
            list(map(len, self.second_pass.slicers[model])),
            exact=bool(exact and exact[model]),
            clustered=self.clustered,
            periods=len(self.overlap.starts) if self.overlap else 0,
        )

    def _assess(self, model: Model, rows: UsableRows[Any]) -> Iterable[RowStatistic]:
        kind, assess = self.reader.models[model], self.second_pass.assess
        statistics = assess(kind, rows) if assess else kind.assess(rows)
        return (
            statistics
            if self.second_pass.exact
            else (s for s in statistics if not isinstance(s, Ordered))
        )
