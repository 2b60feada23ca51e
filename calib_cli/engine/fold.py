"""The one fold behind every pass: a task for each part, and results merged in order."""

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np

from calib_cli.sources.rows import Part
from calib_cli.sources.workspace import Workspace


class Mergeable(Protocol):
    def merge(self, other: Any) -> None: ...


Key = TypeVar("Key", bound=Hashable)
Tally = TypeVar("Tally", bound=Mergeable)


def fold(
    task: Callable[[Part], dict[Key, Tally]],
    parts: Iterable[Part],
    workspace: Workspace,
    stage: str,
    after_each: Callable[[dict[Key, Tally]], None] | None = None,
) -> dict[Key, Tally]:
    """The order of merging is that of the parts, so the result never depends on the workers."""
    merged: dict[Key, Tally] = {}
    for tallies in workspace.map(partial(_quietly, task), parts, stage):
        for key, tally in tallies.items():
            if merged.setdefault(key, tally) is not tally:
                merged[key].merge(tally)
        if after_each:
            after_each(merged)
    return merged


def _quietly(task: Callable[[Part], dict[Key, Tally]], part: Part) -> dict[Key, Tally]:
    # Infinite bounds and scores are data here, and each is accounted for where it is summed.
    with np.errstate(all="ignore"):
        return task(part)
