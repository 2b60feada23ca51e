"""Everything that a pass over the rows needs to know."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from calib_cli.binding.clustering import Clustering
from calib_cli.kinds.base import Kind
from calib_cli.sources.labels import shown
from calib_cli.sources.rows import Rows
from calib_cli.sources.scales import Scale


class Model(NamedTuple):
    label: str | None
    """Its value in the model column, if there is one."""
    side: str | None
    """Its name among models whose columns stand side by side."""

    @property
    def name(self) -> str | None:
        parts = [None if self.label is None else shown(self.label), self.side]
        return ", ".join(part for part in parts if part is not None) or None


class Feature(NamedTuple):
    name: str
    scale: Scale | None
    """None for one that the kind derives, such as @width."""


Sides = Mapping[str | None, Kind[Any]]


@dataclass(frozen=True, repr=False, eq=False)
class Plan:
    rows: Rows
    kind: type[Kind[Any]]
    sides: Sides
    by_label: Mapping[str, Sides]
    """In place of `sides`, where each value of the model column has levels of its own."""
    model_columns: Sequence[str]
    forecast_columns: Sequence[str]
    outcome_columns: Sequence[str]
    other_columns: Sequence[str]
    """Those of the forecasts' files that are in the rows and in no other role."""
    stored_columns: Sequence[str]
    """Every column that is in the rows, in the files' order."""
    long_columns: Sequence[str]
    """Those that long rows were collected into."""
    groups: Sequence[Sequence[str]]
    features: Sequence[Feature]
    weight: str | None
    clustering: Clustering | None
    reading: Mapping[str, Any]
    """The options that read the files this way."""
    input: dict[str, Any]
    notices: list[str]
    hopeful: bool = False
    """Whether every forecast is taken to be whole, so that the first pass need not read them."""
    shared: bool = False
    """Whether a row counts only if every side can use it."""

    @property
    def columns(self) -> list[str]:
        """Those that an audit reads."""
        features = (feature.name for feature in self.features if feature.scale)
        names = [*self.forecast_columns, *self.outcome_columns, *self.model_columns, *features]
        names += [name for group in self.groups for name in group]
        return list(dict.fromkeys([*names, *([self.weight] if self.weight else [])]))
