"""Looks at the rows, for what the columns' names do not tell."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from calib_cli.errors import Limit, quoted
from calib_cli.inference.sketch import Sketch
from calib_cli.maths.arrays import Floats
from calib_cli.sources.cells import ROW, categories, distinct_text, numbers, plain
from calib_cli.sources.labels import crossed
from calib_cli.sources.nested import is_list, items
from calib_cli.sources.rows import Part, Rows, unique
from calib_cli.sources.workspace import Workspace

_HEAD_ROWS = 64
_NOT_A_LABEL = {"", "na", "nan"}


@dataclass
class Labelled:
    """The labels in one model's lists."""

    labels: set[str] = field(default_factory=set)
    longest: int = 0


@dataclass(frozen=True, repr=False, eq=False)
class RowContents:
    rows: Rows
    workspace: Workspace
    model_columns: Sequence[str] = ()
    model: str = ""
    _labels: dict[str, dict[str, Labelled]] = field(default_factory=dict)

    def of_model(self, model: str) -> "RowContents":
        return replace(self, model=model)

    def head(self, name: str) -> pa.Array:
        for batch in self.rows.batches([name], _HEAD_ROWS):
            if len(cells := plain(batch.column(0)).drop_null()):
                return cells
        return pa.array([], self.rows.types[name])

    def distinct(self, name: str, enough: Callable[[set[str]], bool]) -> set[str]:
        seen: set[str] = set()
        for batch in self.rows.batches([name]):
            cells = batch.column(0)
            seen.update(
                distinct_text(items(cells).values if is_list(cells.type) else cells)
                .drop_null()
                .to_pylist()
            )
            if enough(seen):
                break
        return seen

    def labels(self, name: str) -> list[str]:
        found = self.labels_by_model(name).get(self.model, Labelled())
        return sorted(found.labels)

    def labels_by_model(self, name: str) -> dict[str, Labelled]:
        if name not in self._labels:
            task = partial(_labels_in, name, self.model_columns, self.rows.batch_rows([name]))
            merged: dict[str, Labelled] = {}
            for found in self.workspace.map(task, self.rows.parts, "Finding the levels"):
                for model, own in found.items():
                    ours = merged.setdefault(model, Labelled())
                    ours.labels |= own.labels
                    ours.longest = max(ours.longest, own.longest)
                    Limit.DRAWS.check(len(ours.labels), f"Column {quoted(name)}")
                Limit.MODELS.check(len(merged), "--model")
            self._labels[name] = merged
        return self._labels[name]

    def sketch(self, columns: Sequence[str], values: Callable[[pa.RecordBatch], Floats]) -> Sketch:
        task, merged = partial(_sketch_of, unique([*columns, ROW]), values), Sketch()
        for sketch in self.workspace.map(task, self.rows.parts, "Looking at the rows"):
            merged.merge(sketch)
        return merged

    def quartiles(self, name: str) -> Floats:
        return self.sketch([name], partial(numbers, name=name)).percentiles(
            np.array([0.25, 0.5, 0.75])
        )


def _sketch_of(
    columns: Sequence[str], values: Callable[[pa.RecordBatch], Floats], part: Part
) -> Sketch:
    sketch = Sketch()
    for batch in part.read(columns, 1 << 16):
        found = values(batch)
        sketch.add(found[np.isfinite(found)])
    return sketch


def _labels_in(
    name: str, model_columns: Sequence[str], batch_rows: int, part: Part
) -> dict[str, Labelled]:
    found: dict[str, Labelled] = {}
    for batch in part.read(unique([name, *model_columns]), batch_rows):
        lists = items(batch.column(name))
        labels = categories(lists.values)
        models, owner = (
            crossed(batch, model_columns)
            if model_columns
            else (pa.array([""]), np.zeros(len(batch), np.intp))
        )
        pairs = owner[lists.owners].astype(np.int64) * len(labels.labels) + labels.codes
        texts = labels.labels.to_pylist()
        blank = np.array([(text or "").lower() in _NOT_A_LABEL for text in texts], bool)
        if blank.any():
            # NA is a label only beside others. Alone, it marks a row without a forecast.
            named = np.bincount(lists.owners[~labels.spread(blank)], minlength=len(batch)) > 0
            pairs = pairs[named[lists.owners]]
        longest = np.zeros(len(models), np.int64)
        np.maximum.at(longest, owner, lists.lengths)
        keys = models.to_pylist()
        for model in np.flatnonzero(longest).tolist():
            own = found.setdefault(keys[model], Labelled())
            own.longest = max(own.longest, int(longest[model]))
        for pair in pa.array(pairs).unique().to_pylist():
            model, label = divmod(pair, len(texts))
            if texts[label] is not None:
                found[keys[model]].labels.add(texts[label])
    return found
