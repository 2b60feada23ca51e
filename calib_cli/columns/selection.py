"""What a kind is given to bind itself to a table: its options, with their columns found."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from calib_cli.columns.units import UnitConversion
from calib_cli.errors import CalibError, listing, quoted
from calib_cli.io.names import Names, fold_name
from calib_cli.maths.arrays import Floats
from calib_cli.options import flag

DOUBT = "doubt"
"""A key beside guessed options: why they are to be offered, and not taken unasked."""

ONE_VALUE = (
    "level",
    "param",
    "prob",
    "pit",
    "predicted",
    "confidence",
    "threshold",
    "mean",
    "exposure",
)
"""Options that have one value for each forecast, and so are never spread over long rows."""

_SAYS_PREDICTION = re.compile(r"(^|[_.-])(y|y_?hat|pred[a-z]*|forecasts?|fcst|posterior)[_.-]")


class Selection(NamedTuple):
    """The columns that one option names."""

    option: str
    typed: str
    names: Sequence[str]
    labels: Sequence[str]
    """What the wildcard matched in each name, or else the name."""
    members: Sequence[str] = ()
    single: bool = False
    """Whether it is one column, named outright and not by a pattern."""
    label_column: str | None = None
    """For a list column: the list that says which level, class or time each item is."""
    coded: bool = False
    """For outcomes: whether -999 and its like mean that there is none."""
    units: UnitConversion | None = None
    """For outcomes in another unit than the forecasts."""

    @property
    def name(self) -> str:
        if len(self.names) > 1:
            raise CalibError(f"{flag(self.option)} takes one column, not {listing(self.names)}.")
        return self.names[0]

    def __str__(self) -> str:
        return f"{flag(self.option)} {quoted(self.typed)}"


class Binding(NamedTuple):
    """One model's options. A parameter's column is under `param NAME`."""

    options: Mapping[str, Any]
    columns: Mapping[str, Selection]
    types: Mapping[str, pa.DataType]
    all_levels: bool = False
    """Whether a forecast needs all of its model's levels, so that its score can be compared."""
    only_levels: Collection[float] = ()
    """If given, the other levels are left unread."""

    def levels_to_read(self, levels: Iterable[Any]) -> set[Any]:
        return set(levels).intersection(self.only_levels) if self.only_levels else set(levels)

    def require(self, option: str, reason: str) -> Selection:
        if option not in self.columns:
            raise CalibError(f"{reason} need {flag(option)} COL.")
        return self.columns[option]

    def one_of(self, *options: str) -> str:
        given = [option for option in options if self.options.get(option)]
        if len(given) != 1:
            fix = "only one" if given else "one"
            raise CalibError(f"Give {fix} of {listing(map(flag, given or options))}.")
        return given[0]

    def refuse(self, beside: str, *options: str) -> None:
        for option in options:
            if self.options.get(option):
                raise CalibError(f"{flag(option)} has no use beside {flag(beside)}. Remove it.")


class Inspector(Protocol):
    """A look at the rows, for what names alone do not tell."""

    def head(self, name: str) -> pa.Array:
        """The first cells that are not null."""

    def labels(self, name: str) -> list[str]:
        """The distinct items of a list column, for this model."""

    def distinct(self, name: str, enough: Callable[[set[str]], bool]) -> set[str]:
        """The distinct values as text, reading until they are `enough`."""

    def quartiles(self, name: str) -> Floats: ...


class TableHeader(NamedTuple):
    """What a kind may go by when it guesses its columns."""

    names: Names
    given: Mapping[str, Any]
    types: Mapping[str, pa.DataType]
    observations: Names
    """The columns of whichever table holds the outcomes."""

    def is_nested(self, name: str) -> bool:
        return bool(self.types[name].num_fields)

    def named_after(self, outcomes: Sequence[str]) -> list[str]:
        """The columns that the outcomes name, if there is one for each."""
        columns = set(map(self.names.find, outcomes))
        found = len(columns) > 1 and None not in columns
        return [name for name in self.names if found and name in columns]

    def says_prediction(self, prefix: str) -> bool:
        """Whether names that start this way are forecasts, as pred_mean is and age_mean is not."""
        stem = fold_name(prefix).rstrip("_.-")
        outcome = fold_name(self.given.get("observed", ""))
        return stem in ("", outcome) or bool(_SAYS_PREDICTION.search(stem + "_"))


def as_models(prefixes: Iterable[str]) -> list[str]:
    """One {model} prefix for several that end alike, which stand for models side by side."""
    distinct = list(dict.fromkeys(prefixes))
    alike = len(distinct) > 1 and len({prefix[-1:] for prefix in distinct}) == 1
    return ["{model}" + distinct[0][-1]] if alike else distinct
