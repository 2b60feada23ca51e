"""A pass that finds the greatest weight in every slice."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from calib_cli.binding.plan import Model, Plan
from calib_cli.engine.fold import fold
from calib_cli.engine.slicers import Slicer
from calib_cli.engine.used import Reader
from calib_cli.sources.rows import Part
from calib_cli.sources.workspace import Workspace

Slicers = Mapping[Model, Sequence[Slicer]]


class Heaviest:
    def __init__(self, slicers: Sequence[Slicer]) -> None:
        self.tables = [np.zeros(size) for size in (1, *map(len, slicers))]
        """As in a tally, table 0 is the whole."""

    def merge(self, other: "Heaviest") -> None:
        self.tables = list(map(np.maximum, self.tables, other.tables))


def find_heaviest(plan: Plan, slicers: Slicers, workspace: Workspace) -> dict[Model, Heaviest]:
    """Empty if the rows have no weights."""
    task = partial(_of_part, Reader.of(plan), slicers)
    return fold(task, plan.rows.parts, workspace, "Weighing") if plan.weight else {}


def _of_part(reader: Reader, slicers: Slicers, part: Part) -> dict[Model, Heaviest]:
    found = {model: Heaviest(own) for model, own in slicers.items()}
    for usable in reader.read(part):
        for model, rows in usable.items():
            assert rows.weight is not None
            whole, *tables = found[model].tables
            whole[0] = max(whole[0], rows.weight.max())
            for table, slicer in zip(tables, slicers[model], strict=True):
                np.maximum.at(table, slicer.codes(reader.kind(model), rows), rows.weight)
    return found
