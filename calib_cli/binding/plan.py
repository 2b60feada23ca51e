"""The plan: the rows to read, the models in them, and how to slice them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from calib_cli.binding.dependence import Clustering, Dependence
from calib_cli.columns.frequencies import Frequencies
from calib_cli.io.cells.labels import shown
from calib_cli.io.column_types import ColumnType
from calib_cli.io.rows import Rows, unique
from calib_cli.kinds.base import Kind


class Model(NamedTuple):
    label: str | None
    """For a long model: its value in the model column."""
    prefix: str | None
    """For a wide model: the name that its columns share, as in `ETS-lo-90`."""

    @property
    def name(self) -> str | None:
        parts = [None if self.label is None else shown(self.label), self.prefix]
        return ", ".join(part for part in parts if part is not None) or None


class Feature(NamedTuple):
    name: str
    column_type: ColumnType | None
    """None for one that the kind derives, such as @width."""


WideModels = Mapping[str | None, Kind[Any]]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Models:
    """The models in the rows, each with a `Kind` that is bound to its columns.

    Models may be long (a column names each row's model), wide (each has columns of its own), or
    both.
    """

    kind: type[Kind[Any]]
    columns: Sequence[str]
    """The columns that name each row's model."""
    wide: WideModels
    by_label: Mapping[str, WideModels] = field(default_factory=dict)
    """Takes the place of `wide` for a long model that has levels or claims of its own."""

    def __getitem__(self, model: Model) -> Kind[Any]:
        return self.by_label.get(model.label or "", self.wide)[model.prefix]

    @property
    def first(self) -> Kind[Any]:
        return next(iter(self.wide.values()))

    def bound_to(self, kinds: Mapping[Model, Kind[Any]]) -> "Models":
        """With these kinds in place of the models' present ones."""
        by_label: dict[str, dict[str | None, Kind[Any]]] = {}
        for model, kind in kinds.items():
            by_label.setdefault(model.label or "", {})[model.prefix] = kind
        return replace(self, by_label={**self.by_label, **by_label})


class ColumnRoles(NamedTuple):
    forecast: Sequence[str]
    outcome: Sequence[str]
    weight: str | None
    other: Sequence[str]
    """The columns of the forecasts' files that were read and have no role."""
    stored: Sequence[str]
    """Every column that was read, in the files' order."""
    long: Sequence[str]
    """The list columns into which long rows were pivoted."""
    frequencies: Frequencies = Frequencies()
    from_outcome: Sequence[str] = ()
    """The columns that are computed from the outcome, such as y:10 or y/price."""

    def shows_outcome(self, name: str) -> bool:
        return name in self.outcome or name in self.from_outcome


class TruthDates(NamedTuple):
    """The rows of a --truth that is joined by date, with two of their columns."""

    rows: Rows
    date: str
    outcome: str


class Provenance(NamedTuple):
    """What was read and how, for the report."""

    options: Mapping[str, Any]
    """The options that would read the files this way."""
    input: dict[str, Any]
    notices: list[str]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Plan:
    rows: Rows
    models: Models
    roles: ColumnRoles
    groups: Sequence[Sequence[str]]
    features: Sequence[Feature]
    dependence: Dependence
    provenance: Provenance
    truth_dates: TruthDates | None = None
    implied: Mapping[str, Any] = field(default_factory=dict)
    """The options that were not typed, but taken from the table."""

    @property
    def clustering(self) -> Clustering | None:
        return self.dependence.clustering

    @property
    def columns(self) -> list[str]:
        """The columns that an audit reads."""
        roles = self.roles
        features = (feature.name for feature in self.features if feature.column_type)
        names = [*roles.forecast, *roles.outcome, *self.models.columns, *features]
        names += [name for group in self.groups for name in group]
        return unique([*names, *filter(None, [roles.weight]), *roles.frequencies.columns])
