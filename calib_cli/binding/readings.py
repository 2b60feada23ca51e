"""The one way to read a table as forecasts. Where there are two, it stops and offers both."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from calib_cli.binding.producers import OUTCOME_NAMES, PRODUCERS, Producer
from calib_cli.errors import CalibError, listing, quoted, suggestion
from calib_cli.kinds import KINDS
from calib_cli.kinds.base import Kind
from calib_cli.kinds.patterns import is_pattern, matches
from calib_cli.kinds.picks import Header
from calib_cli.options import as_flags, flag
from calib_cli.sources.names import Names, fold
from calib_cli.sources.where import Clause

Given = Mapping[str, Any]
Peek = Callable[[str], list[str]]
"""The distinct values of a column, once --where has been applied."""

_MOST_CHOICES = 12
_EXAMPLES = (
    "--lower COL --upper COL --level 0.9",
    "--quantiles 'q*'",
    "--prob COL",
    "--probs 'p_*'",
    "--family normal --param loc=COL --param scale=COL",
    "(calib audit --help lists the other kinds)",
)


class Reading(NamedTuple):
    options: Given
    producer: Producer | None = None


def options_of(kind: type[Kind[Any]]) -> set[str]:
    return {*kind.forecast_options, *kind.outcome_options, *kind.other_options}


def kind_options() -> set[str]:
    return {option for kind in KINDS.values() for option in options_of(kind)}


def kinds_taking(options: Given) -> list[type[Kind[Any]]]:
    """The kinds that have a use for every one of these options."""
    if "kind" in options and options["kind"] not in KINDS:
        hint = suggestion(options["kind"], KINDS, "kinds")
        raise CalibError(f"There is no kind {quoted(options['kind'])}. {hint}")
    given = options.keys() & kind_options()
    kinds = [KINDS[options["kind"]]] if "kind" in options else KINDS.values()
    return [kind for kind in kinds if given <= options_of(kind)]


def refuse_unused(options: Given) -> CalibError:
    given = [option for option in options if option in kind_options()]
    kind = KINDS.get(options.get("kind", "")) or max(
        KINDS.values(),
        key=lambda kind: (
            len({*kind.forecast_options} & {*given}),
            len(options_of(kind) & {*given}),
        ),
    )
    unused = [flag(option) for option in given if option not in options_of(kind)]
    takes = listing(map(flag, (*kind.forecast_options, *kind.outcome_options, *kind.other_options)))
    return CalibError(
        f"{listing(unused)} cannot be used with {kind.name} forecasts, which take {takes}."
    )


def choose(header: Header, peek: Peek, outcomes: Callable[[], Sequence[str]]) -> Reading:
    """The user's options, with what they leave open filled in from the columns' names."""
    given = header.given
    forecast_options = {option for kind in KINDS.values() for option in kind.forecast_options}
    named = {option: given[option] for option in given if option in forecast_options}
    found = list(_producers(header, peek, named))
    if named:
        return _merged(given, found[0] if len(found) == 1 else Reading({}))
    attempts: list[Callable[[], list[Reading]]] = [
        lambda: [r for r in found if r.producer and not r.producer.last_resort],
        lambda: [Reading(o) for kind in KINDS.values() for o in kind.guess(header)],
        lambda: found,
        lambda: [
            Reading(o)
            for kind in KINDS.values()
            for o in kind.guess_by_outcomes(header, outcomes())
        ],
    ]
    unsuited: list[Reading] = []
    for attempt in attempts:
        readings = list(
            {as_flags(r.options): r for r in attempt() if _agrees(r.options, given)}.values()
        )
        if suited := [r for r in readings if kinds_taking({**r.options, **given})]:
            return _merged(given, _only(_most_specific(suited, given), given, header.names.place))
        unsuited = unsuited or readings
    if unsuited and "kind" not in given:
        raise refuse_unused({**unsuited[0].options, **given})
    raise _nothing_found(header)


def _nothing_found(header: Header) -> CalibError:
    place, columns, kinds = (
        header.names.place,
        listing(header.names, 30),
        kinds_taking(header.given),
    )
    if "family" in header.given:
        return CalibError(
            f"Name each parameter's column in {place} as --param NAME=COL. The columns are:"
            f" {columns}."
        )
    choices = (
        _EXAMPLES if len(kinds) != 1 else [f"{flag(o)} COL" for o in kinds[0].forecast_options]
    )
    return CalibError(
        f"Cannot tell which columns of {place} are forecasts. It has: {columns}. Name them, as in:",
        choices,
    )


def _agrees(options: Given, given: Given) -> bool:
    return all(
        fold(options[key]) == fold(given[key])
        for key in ("family", "long")
        if key in options and key in given
    )


def _most_specific(readings: list[Reading], given: Given) -> list[Reading]:
    """`--positive` picks one class's column over all the classes'."""
    return (
        [r for r in readings if "prob" in r.options]
        if "positive" in given and len(readings) > 1 and any("prob" in r.options for r in readings)
        else readings
    )


def _only(readings: list[Reading], given: Given, place: str) -> Reading:
    doubts = [r.producer.doubt for r in readings if r.producer and r.producer.doubt]
    if len(readings) == 1 and (not doubts or "family" in given):
        return readings[0]
    reason = (
        doubts[0]
        if len(doubts) == len(readings)
        else "its columns can be read in more than one way"
    )
    choices = [as_flags(reading.options) for reading in readings[:_MOST_CHOICES]]
    raise CalibError(f"{place}: {reason}. Add the options for the right reading:", choices)


def _merged(given: Given, reading: Reading) -> Reading:
    ignored = (*reading.options.get("ignore", ()), *given.get("ignore", ()))
    return reading._replace(options={**reading.options, **given, "ignore": ignored})


def _producers(header: Header, peek: Peek, named: Given) -> Iterator[Reading]:
    text = "\n".join(map(fold, header.names))
    present = [
        p for p in PRODUCERS if all(_has(need, header.names, text) for need in p.needs.split())
    ]
    for column in dict.fromkeys(name for producer in present for name in producer.unmixed):
        _refuse_mixture(header.names.find(column), peek, present)
    for producer in present:
        options = {key: _filled(value, header.given) for key, value in producer.options.items()}
        if None in options.values() or any(
            fold(str(options.get(k))) != fold(str(v)) for k, v in named.items()
        ):
            continue
        held = {column: peek(header.names.require(column, "")) for column in producer.when}
        if all(list(map(fold, held[column])) == [value] for column, value in producer.when.items()):
            yield Reading(options, producer)


def _filled(value: Any, given: Given) -> Any:
    if isinstance(value, str) and "{positive}" in value:
        return value.replace("{positive}", given["positive"]) if "positive" in given else None
    return value


def _has(need: str, names: Names, all_names: str) -> bool:
    wanted = need.removeprefix("!")
    if is_pattern(wanted):
        # A plain search rules out most patterns before any is compiled.
        literal = all(piece in all_names for piece in re.split(r"\*|\{\w+\}", wanted.lower()))
        found = literal and any(matches(wanted, names, numeric="*" in wanted))
    else:
        found = fold(wanted) in all_names and names.find(wanted) is not None
    return found != need.startswith("!")


def _refuse_mixture(column: str | None, peek: Peek, present: Sequence[Producer]) -> None:
    if column is None:
        return
    values = peek(column)
    readable = {value for p in present for name, value in p.when.items() if name == fold(column)}
    usable = [value for value in values if not readable or fold(value) in readable]
    if not usable and values:
        raise CalibError(
            f"{quoted(column)} is {listing(values)}, which cannot be audited. These can:"
            f" {listing(sorted(readable))}."
        )
    if len(values) > 1:
        raise CalibError(
            f"Column {quoted(column)} mixes forecasts of different things. Audit one at a time:",
            [
                as_flags({"where": str(Clause.among(column, [value]))})
                for value in usable[:_MOST_CHOICES]
            ],
        )


def usual_outcome(option: str, names: Names, taken: set[str], spare: Sequence[str]) -> str:
    """The column for --observed, --time or --event. `spare` are the only ones it could be."""
    found = list(dict.fromkeys(filter(None, map(names.find, OUTCOME_NAMES[option]))))
    found = (
        [name for name in found if name not in taken]
        or found
        or list(spare if len(spare) == 1 else ())
    )
    if len(found) == 1:
        return found[0]
    if found:
        choices = [as_flags({option: name}) for name in found]
        raise CalibError(
            f"{names.place} has more than one column that may be the outcome. Say which:", choices
        )
    raise CalibError(
        f"Cannot tell which column of {names.place} is the outcome. Name it as {flag(option)} COL, "
        f"or join it with --truth FILE --on KEY. The columns are: {listing(names, 30)}."
    )
