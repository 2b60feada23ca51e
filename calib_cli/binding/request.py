"""The options matched to the files' headers, before any row is read."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields
from typing import Any

import pyarrow as pa

from calib_cli.binding import readings, selection
from calib_cli.binding.peek import FilePeek
from calib_cli.binding.producers import MODEL_NAMES, OUTCOME_NAMES, PRODUCERS, PRODUCERS_OUTCOMES
from calib_cli.errors import CalibError, quoted
from calib_cli.kinds.base import Kind
from calib_cli.kinds.patterns import is_pattern, matches
from calib_cli.kinds.picks import ONE_VALUE, Header, Pick, Picks
from calib_cli.options import InputOptions
from calib_cli.sources.names import Names, fold, is_row_index
from calib_cli.sources.nested import is_list
from calib_cli.sources.rows import unique
from calib_cli.sources.source import FILE, FOLDER, HUB_MODEL, Source
from calib_cli.sources.where import column_of, parse_clause
from calib_cli.sources.workspace import Workspace


class Request:
    """Names from the truth's file are given an alias where the forecasts' file has them too."""

    def __init__(
        self, data: Any, options: InputOptions, workspace: Workspace, outcomes: bool
    ) -> None:
        self.options, known = options, _known_names(options)
        self.source = Source(data, options, known, workspace)
        self.truth = None
        if options.truth is not None:
            self.truth = Source(options.truth, options, known, workspace, len(self.source))
        self.joined: dict[str, str] = {}
        """The truth's columns that are wanted, by their names in the joined rows."""
        self.on = [self._key(text) for text in options.on]
        names = self.source.names
        theirs = (name for name in (self.truth.names if self.truth else ()) if not names.find(name))
        self._all_names = Names([*names, *theirs], names.place)
        self.clauses = [parse_clause(text, self._all_names) for text in options.where]
        self._want([clause.column for clause in self.clauses])
        self.model_columns = self._model_columns()
        self.groups = [
            self.columns(text, "--group") for text in unique(getattr(options, "group", ()))
        ]
        self.features = unique(
            name for text in getattr(options, "feature", ()) for name in self._features(text)
        )
        weight, cluster = getattr(options, "weight", None), getattr(options, "cluster", None)
        self.weight = (
            self._want([self._all_names.require(weight, "--weight")])[0] if weight else None
        )
        self.cluster = None if cluster is None else self._columns_or_none(cluster, "--cluster")
        self._read_as_forecasts(outcomes)

    def columns(self, typed: str, option: str) -> list[str]:
        if typed in (FILE, FOLDER) and self.source.files:
            return [typed]
        places = [part for part in typed.split(",") if part in (FILE, FOLDER) and self.source.files]
        rest = ",".join(part for part in typed.split(",") if part not in places)
        return places + self._want(
            self._all_names.several(rest, option) if rest or not places else []
        )

    def _want(self, names: list[str]) -> list[str]:
        self.joined |= {name: name for name in names if name not in self.source.names}
        return names

    def _features(self, typed: str) -> list[str]:
        derived = typed.startswith("@") and not self._all_names.find(typed)
        return [typed] if derived else self.columns(typed, "--feature")

    def _columns_or_none(self, typed: str, option: str) -> list[str]:
        none = typed.lower() == "none" and not self._all_names.find(typed)
        return [] if none else self.columns(typed, option)

    def _key(self, text: str) -> tuple[str, str]:
        assert self.truth
        ours, _, theirs = (text, "", "") if self.source.names.find(text) else text.partition("=")
        return self.source.names.require(ours, "--on"), self.truth.names.require(
            theirs or ours, "--on"
        )

    def _model_columns(self) -> list[str]:
        typed = self.options.model
        if typed is not None:
            return self._columns_or_none(typed, "--model")
        found = list(filter(None, map(self.source.names.find, MODEL_NAMES)))
        return found or ([HUB_MODEL] if self.source.is_hub else [])

    def _read_as_forecasts(self, outcomes: bool) -> None:
        wanted = {*readings.kind_options(), "kind", "long", "id", "ignore"}
        given = {
            spec.name: value
            for spec in fields(self.options)
            if spec.name in wanted and (value := getattr(self.options, spec.name)) != spec.default
        }
        names = self.source.names
        hidden = {
            *self._ignored(given),
            *self.model_columns,
            self.weight,
            names.find(given.get("observed", "")),
        }
        header = Header(names.without(hidden), given, self.source.types)
        peek = FilePeek(self.source, self.truth, self.clauses, self.options)
        reading = readings.choose(header, peek)
        self.reading, self.producer = dict(reading.options), reading.producer
        self.ignored = self._ignored(self.reading)
        self.identity = [
            name for text in self.reading.get("id", ()) for name in self.columns(text, "--id")
        ]
        self.long = (
            names.require(self.reading["long"], "--long") if "long" in self.reading else None
        )
        kinds = readings.kinds_taking(self.reading)
        sides = selection.side_by_side(self.reading, names, (self.truth or self.source).names)
        self.picks = {side: self._forecast_picks(own, kinds[0]) for side, own in sides.items()}
        self.kind = self._one_kind(kinds)
        if outcomes:
            self.picks = {side: self._with_outcomes(picks) for side, picks in self.picks.items()}

    def _ignored(self, options: readings.Given) -> list[str]:
        """What the user asks to ignore must be there; what a producer does need not."""
        found: list[str] = []
        for text in options.get("ignore", ()):
            if is_pattern(text) and not self.source.names.find(text):
                found += [name for name, _ in matches(text, self.source.names)]
            elif text in self.options.ignore or self.source.names.find(text):
                found += self._all_names.several(text, "--ignore")
        return found

    def _taken(self, typed: Iterable[str], source: Source) -> set[str]:
        """The columns that some option names outright."""
        named = (source.names.find(part) for text in typed for part in [text, *text.split(",")])
        roles = [
            *self.model_columns,
            *(self.cluster or ()),
            *self.ignored,
            *self.identity,
            self.weight,
            self.long,
        ]
        keys = (pair[source is self.truth] for pair in self.on)
        return {
            name
            for name in (*named, *roles, *keys, *(c for group in self.groups for c in group))
            if name
        }

    def _forecast_picks(self, options: readings.Given, kind: type[Kind[Any]]) -> Picks:
        source, types = self.source, dict(self.source.types)
        typed = selection.typed_columns(options, source.names, (*kind.forecast_options, "level"))
        outcomes = [
            options.get(option) or ",".join(OUTCOME_NAMES[option])
            for option in kind.outcome_options
        ]
        taken = self._taken([*typed.values(), *(() if self.truth else outcomes)], source)
        taken |= {
            name for text in outcomes if is_pattern(text) for name, _ in matches(text, source.names)
        }
        columns = {
            key: selection.find(key, text, source.names, types, taken, self.features)
            for key, text in typed.items()
        }
        for key, pick in columns.items() if self.long else ():
            if pick.option not in ONE_VALUE:
                columns[key] = pick._replace(label_column=self.long)
                types |= {
                    name: pa.list_(types[name]) for name in pick.names if not is_list(types[name])
                }
        if self.long and not any(pick.label_column for pick in columns.values()):
            raise CalibError(
                "--long has no use with these forecasts, which take one row each. Remove it."
            )
        return Picks(options, columns, types)

    def _one_kind(self, kinds: list[type[Kind[Any]]]) -> type[Kind[Any]]:
        picks = next(iter(self.picks.values()))
        fitting = [kind for kind in kinds if len(kinds) == 1 or kind.fits(picks)] or kinds
        if len(fitting) > 1:
            # Beside --time and --event alone is a family a survival forecast.
            names = (self.truth or self.source).names
            seen = [
                k
                for k in fitting
                if all(
                    o in picks.options or names.first(OUTCOME_NAMES[o]) for o in k.outcome_options
                )
            ]
            fitting = (seen or fitting)[:1]
        return fitting[0]

    def _with_outcomes(self, picks: Picks) -> Picks:
        source = self.truth or self.source
        forecasts = {
            name for pick in picks.columns.values() for name in pick.names if not self.truth
        }
        columns, types, options = dict(picks.columns), dict(picks.types), dict(picks.options)
        taken = self._taken((), source) | forecasts
        for option in self.kind.outcomes_needed(options):
            if option not in options:
                options[option] = self._usual_outcome(option, forecasts, taken)
            pick = selection.find(option, options[option], source.names, source.types, taken, ())
            if clash := forecasts.intersection(pick.names):
                raise CalibError(
                    f"Column {quoted(clash.pop())} cannot be both forecast and outcome."
                )
            if self.truth:
                aliases = [
                    f"truth.{name}" if name in self.source.names else name for name in pick.names
                ]
                self.joined |= dict(zip(aliases, pick.names, strict=True))
                types |= {alias: source.types[self.joined[alias]] for alias in aliases}
                pick = pick._replace(names=aliases)
            columns[option] = pick
        return Picks(options, columns, types)

    def _usual_outcome(self, option: str, forecasts: set[str], taken: set[str]) -> str:
        source, producer = self.truth or self.source, self.producer
        unmixed = map(source.names.find, producer.unmixed if producer else ())
        free = source.names.without({*forecasts, *unmixed})
        if producer and (own := free.first(PRODUCERS_OUTCOMES.get(producer.name, ()))):
            return own
        unused = source.stored if self.truth else []
        spare = [name for name in unused if name not in taken and not is_row_index(name)]
        return readings.usual_outcome(option, free, taken | {*self.features}, spare)

    def picked(self, options: Iterable[str] | None = None) -> Iterator[Pick]:
        """Of every side: the picks of these options, or of all."""
        wanted = None if options is None else set(options)
        for picks in self.picks.values():
            yield from (
                pick for pick in picks.columns.values() if wanted is None or pick.option in wanted
            )


def _known_names(options: InputOptions) -> Callable[[str], bool]:
    """What tells a header from a title above it."""
    typed = [column_of(text) for text in options.where]
    for spec in fields(options):
        value = getattr(options, spec.name)
        if "COL" in spec.metadata["metavar"] or spec.name == "on":
            typed += [value] if isinstance(value, str) else value or ()
    usual = [name for names in OUTCOME_NAMES.values() for name in names]
    usual += [name for producer in PRODUCERS for name in producer.needs.split()]
    usual += ["lower", "upper", "p", "prob", "y_prob", "mu", "sigma", "std", "pit", *MODEL_NAMES]
    plain = {fold(part) for text in [*typed, *usual] for part in [text, *re.split("[,=]", text)]}
    prefixes = tuple(fold(text.partition("*")[0]) for text in typed if "*" in text[1:])
    return lambda name: (folded := fold(name)) in plain or folded.startswith(prefixes)
