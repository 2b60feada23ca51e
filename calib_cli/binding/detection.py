"""Step 3: detect the layout. If the table can be read in two ways, stop and offer both."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from typing import Any, NamedTuple

from calib_cli.binding.ensemble_rows import XARRAY, ensemble_options
from calib_cli.binding.inputs import Inputs
from calib_cli.binding.inspection import FileInspector
from calib_cli.binding.layout_hints import nothing_found
from calib_cli.binding.producers import PRODUCERS, Producer, Rank
from calib_cli.binding.quantities import MOST_CHOICES, which_rows
from calib_cli.binding.request import Request
from calib_cli.columns.outcomes import truth
from calib_cli.columns.parameters import family_named
from calib_cli.columns.patterns import is_pattern, matches
from calib_cli.columns.selection import DOUBT, TableHeader
from calib_cli.errors import CalibError, listing, quoted, suggestion
from calib_cli.io.cells.text import MISSING
from calib_cli.io.names import Names, fold_name
from calib_cli.io.reshaping.where import Clause
from calib_cli.io.rows import unique
from calib_cli.io.source import PLACES
from calib_cli.kinds import KINDS
from calib_cli.kinds.base import Kind
from calib_cli.options import CompareOptions, as_flags, flag

Given = Mapping[str, Any]

_POINT_TYPES = {"point", "mean", "median"}


class Layout(NamedTuple):
    """One way to read a table as forecasts, as the options that would ask for it."""

    options: Given
    producer: Producer | None = None
    doubt: str = ""
    """Why the layout may only be offered, and not taken unasked."""
    clauses: Sequence[Clause] = ()
    """What leaves out the rows of point forecasts, where a column marks them."""


def options_of(kind: type[Kind[Any]]) -> set[str]:
    return {*kind.forecast_options, *kind.outcome_options, *kind.other_options}


def kind_options() -> set[str]:
    return {option for kind in KINDS.values() for option in options_of(kind)}


def forecast_options() -> set[str]:
    return {option for kind in KINDS.values() for option in kind.forecast_options}


def kinds_taking(options: Given) -> list[type[Kind[Any]]]:
    """The kinds that have a use for every one of these options."""
    if "kind" in options and options["kind"] not in KINDS:
        hint = suggestion(options["kind"], KINDS, "kinds")
        raise CalibError(f"There is no kind {quoted(options['kind'])}. {hint}")
    given = options.keys() & kind_options()
    kinds = [KINDS[options["kind"]]] if "kind" in options else KINDS.values()
    return [kind for kind in kinds if given <= options_of(kind)]


def _unused_options(options: Given) -> CalibError:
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


def detect_layout(inputs: Inputs, request: Request) -> Layout:
    """The user's options, with what they leave open filled in from the columns' names."""
    header = _header(inputs, request)
    inspector, given = FileInspector(inputs, request.clauses), header.given
    layouts = _candidates(header, inspector)
    if not layouts:
        raise nothing_found(header, inspector, kinds_taking(header.given))
    if not kinds_taking({**layouts[0].options, **given}):
        raise _unused_options({**layouts[0].options, **given})
    if len(layouts) > 1 or layouts[0].doubt:
        if isinstance(inputs.options, CompareOptions) and not layouts[0].doubt:
            _require_one_kind(layouts, header, request)
        reason = layouts[0].doubt or _rivalry(layouts, header.names)
        raise CalibError(
            f"{header.names.place}: {reason}. Choose the right reading, or name other columns:",
            [as_flags(layout.options) for layout in layouts[:MOST_CHOICES]],
        )
    return _with_stored_classes(_merged(given, layouts[0]), inputs)


def _with_stored_classes(layout: Layout, inputs: Inputs) -> Layout:
    """A file's own names for its classes stand in for --classes."""
    if "probs" not in layout.options or "classes" in layout.options:
        return layout
    # The option separates names by commas, and those of ImageNet's classes hold some.
    names = [name.replace(",", ";") for name in inputs.source.class_names()]
    if len(set(names)) < max(len(names), 1):
        return layout
    return layout._replace(options={**layout.options, "classes": ",".join(names)})


def _require_one_kind(layouts: Sequence[Layout], header: TableHeader, request: Request) -> None:
    """Models of different kinds have different scores, so they cannot be compared."""
    kinds = [kinds_taking({**own.options, **header.given})[0].name for own in layouts]
    if len(set(kinds)) < 2:
        return
    apart = ", and its models with --where" if {*request.models} - {*PLACES} else ""
    raise CalibError(
        f"These are forecasts of different kinds: {' and '.join(unique(kinds))}. Models are"
        " compared by one score, so all must be of one kind. Write them all as one, such as"
        f" quantiles at the same levels. Or choose a kind with its options{apart}:",
        [as_flags(layout.options) for layout in layouts[:MOST_CHOICES]],
    )


def _rivalry(layouts: Sequence[Layout], names: Names) -> str:
    """Why there is a choice, naming each layout's models if it has any."""
    patterns = (re.search(r"[^ '=]*\{model\}[^ ']*", as_flags(each.options)) for each in layouts)
    models = unique(
        listing(unique(hit["model"] for _, hit in matches(found[0], names)), 5)
        for found in filter(None, patterns)
    )
    apart = f", each with its own models ({'; '.join(models)})" if len(models) > 1 else ""
    return f"its columns can be read in more than one way{apart}"


def certain_layout(inputs: Inputs, request: Request) -> Layout | None:
    """The layout that `detect_layout` would give, or None where that would have to ask."""
    header = _header(inputs, request)
    match _candidates(header, FileInspector(inputs, request.clauses)):
        case [only] if not only.doubt and kinds_taking({**only.options, **header.given}):
            return _merged(header.given, only)
    return None


def ignored_columns(inputs: Inputs, typed: Iterable[str]) -> list[str]:
    """A column that the user asks to ignore must exist. One that a producer ignores need not."""
    names, found = inputs.source.names, []
    for text in typed:
        if is_pattern(text) and not names.find(text):
            found += [name for name, _ in matches(text, names)]
        elif text in inputs.options.ignore or names.find(text):
            found += inputs.names.several(text, "--ignore")
    return found


def _header(inputs: Inputs, request: Request) -> TableHeader:
    """The options that bear on the layout, and the columns that could still be forecasts."""
    options, names = inputs.options, inputs.source.names
    wanted = {*kind_options(), "kind", "long", "id", "ignore"}
    given = {
        spec.name: value
        for spec in fields(options)
        if spec.name in wanted and (value := getattr(options, spec.name)) != spec.default
    }
    observed = None if inputs.truth else names.find(options.observed or "")
    hidden = [*ignored_columns(inputs, options.ignore), *request.models, *request.weights, observed]
    free = names.without(set(hidden))
    return TableHeader(
        free, given, inputs.source.types, inputs.truth.names if inputs.truth else free
    )


def _candidates(header: TableHeader, inspector: FileInspector) -> list[Layout]:
    """The sure layouts of the first tier that has any.

    Failing those, the doubtful ones; and failing those, the ones that an option rules out.
    """
    given = header.given
    named = {option: given[option] for option in given if option in forecast_options()}
    if not kinds_taking(given):
        return [Layout({})]
    if named:
        known = (each for rank in Rank for each in _producers(rank, header, inspector, named))
        fitting = [each for each in known if kinds_taking({**each.options, **given})]
        if not fitting and named.keys() == {"samples"}:
            fitting = _ensembles(header, inspector)
        return [fitting[0]._replace(doubt="") if len(fitting) == 1 else Layout({})]
    doubtful: list[Layout] = []
    unsuited: list[Layout] = []
    for tier in _by_precedence(header, inspector):
        layouts = {as_flags(each.options): each for each in tier if _agrees(each.options, given)}
        suited = [each for each in layouts.values() if kinds_taking({**each.options, **given})]
        if sure := [each for each in suited if not each.doubt or _settles(given, each)]:
            # A producer's other layouts are those of other models, which must not be dropped.
            makers = {each.producer.name for each in sure if each.producer}
            sure += [
                e for e in suited if e not in sure and e.producer and e.producer.name in makers
            ]
            return [each._replace(doubt="") for each in _most_specific(sure, given)]
        doubtful, unsuited = doubtful or suited, unsuited or list(layouts.values())
    return doubtful or ([] if given.keys() & {"kind", "family"} else unsuited)


def _by_precedence(header: TableHeader, inspector: FileInspector) -> Iterator[list[Layout]]:
    """Candidate layouts in tiers, the most certain first.

    Of two in a tier with the same options the later counts, since a producer knows its traps.
    """
    first = list(_producers(Rank.FIRST, header, inspector, {}))
    makers = {each.producer.name for each in first if each.producer and not each.doubt}
    yield [each for each in first if each.producer and each.producer.name in makers]
    usual = _guessed(options for kind in KINDS.values() for options in kind.guess(header))
    yield [*usual, *first, *_producers(Rank.EQUAL, header, inspector, {})]
    yield list(_producers(Rank.LAST, header, inspector, {}))
    outcomes = inspector.outcomes()
    yield _guessed(o for kind in KINDS.values() for o in kind.guess_by_outcomes(header, outcomes))
    yield _ensembles(header, inspector)


def _ensembles(header: TableHeader, inspector: FileInspector) -> list[Layout]:
    return [Layout(options, XARRAY) for options in ensemble_options(header, inspector)]


def _guessed(guesses: Iterable[dict[str, Any]]) -> list[Layout]:
    return [Layout(options, doubt=options.pop(DOUBT, "")) for options in guesses]


def _settles(given: Given, layout: Layout) -> bool:
    """--family answers a doubt about the family, and --kind one about columns being forecasts."""
    return "family" in given or ("kind" in given and layout.producer is None)


def _agrees(options: Given, given: Given) -> bool:
    spellings: dict[str, Callable[[str], object]] = {"family": family_named, "long": fold_name}
    return all(
        same(options[key]) == same(given[key])
        for key, same in spellings.items()
        if key in options and key in given
    )


def _most_specific(layouts: list[Layout], given: Given) -> list[Layout]:
    """With --positive, the column of that class wins over the columns of all classes."""
    return [each for each in layouts if "positive" in given and "prob" in each.options] or layouts


def _merged(given: Given, layout: Layout) -> Layout:
    ignored = (*layout.options.get("ignore", ()), *given.get("ignore", ()))
    return layout._replace(options={**layout.options, **given, "ignore": ignored})


def _producers(
    rank: Rank, header: TableHeader, inspector: FileInspector, named: Given
) -> Iterator[Layout]:
    """The layouts that the table has, and that agree with the columns which the user named."""
    names, text = header.names, "\n".join(map(fold_name, header.names))
    present = []
    for producer in PRODUCERS:
        options = {key: _filled(value, header.given) for key, value in producer.options.items()}
        if (
            producer.rank is rank
            and None not in options.values()
            and all(fold_name(str(options.get(key))) == fold_name(str(named[key])) for key in named)
            and _has_columns(producer, header, text)
            and (not producer.repeated or inspector.repeats(names.require(producer.repeated, "")))
            and (not producer.events or len({*map(truth, inspector.outcomes())} - MISSING) <= 2)
        ):
            present.append((producer, options))
    held, clauses = _unmixed_values([producer for producer, _ in present], names, inspector)
    for producer, options in present:
        if producer.when.items() <= held.items():
            yield Layout(options, producer, producer.doubt, clauses)


def _filled(value: Any, given: Given) -> Any:
    if isinstance(value, str) and "{positive}" in value:
        return value.replace("{positive}", given["positive"]) if "positive" in given else None
    return value


def _has_columns(producer: Producer, header: TableHeader, all_names: str) -> bool:
    """Whether some model has every column that the layout needs, and none that rules it out."""
    models: set[str] | None = None
    names, needs = header.names, producer.needs.split()
    if producer.yields_to and not header.given.keys() & {"family", "kind"}:
        needs.append(f"!{producer.yields_to}")
    for need in sorted(needs, key=lambda need: need.startswith("!")):
        found = _models_with(need.removeprefix("!"), names, all_names)
        if need.startswith("!"):
            models = (models or set()) - found
        else:
            models = found if models is None else models & found
        if not models:
            return False
    return producer.check(names)


def _models_with(column: str, names: Names, all_names: str) -> set[str]:
    """The matches of {model} in a pattern. A name or pattern without it matches the model ""."""
    if not is_pattern(column):
        return {""} if fold_name(column) in all_names and names.find(column) else set()
    # A plain search rules out most patterns before any is compiled.
    literal = all(piece in all_names for piece in re.split(r"\*|\{\w+\}", column.lower()))
    found = matches(column, names, numeric="*" in column) if literal else ()
    return {hit["model"] if "{model}" in column else "" for _, hit in found}


def _unmixed_values(
    present: Sequence[Producer], names: Names, inspector: FileInspector
) -> tuple[dict[str, str], list[Clause]]:
    """The one value of each column that says what is forecast. Several stop the run.

    Rows of point forecasts are no second reading: the clauses that come back leave them out.
    """
    columns = {key: name for p in present for key in p.unmixed if (name := names.find(key))}
    if not columns:
        return {}, []
    # The first column that a layout of long rows needs is that of its values.
    forecast = next(names.find(p.needs.split()[0]) for p in present if p.unmixed)
    found = inspector.values(list(columns.values()), forecast)
    held = {values: dict(zip(columns, map(fold_name, values), strict=True)) for values in found}
    usable = [v for v in found if any(p.when.items() <= held[v].items() for p in present)]
    if not found:
        return {}, []
    (key,) = {key for producer in present for key in producer.when}
    # A hub's means are audited only where --where has left nothing else.
    usable = [v for v in usable if held[v][key] not in _POINT_TYPES] or usable
    if not usable:
        raise CalibError(
            f"{quoted(columns[key])} is {listing(sorted({own[key] for own in held.values()}))}, "
            f"which cannot be audited this way. These can: "
            f"{listing(p.when[key] for p in present if p.when)}."
        )
    mixed = {i: name for i, name in enumerate(columns.values()) if len({v[i] for v in found}) > 1}
    choices = [{name: [values[i]] for i, name in mixed.items()} for values in usable]
    if len(usable) > 1 or sum(own[key] not in _POINT_TYPES for own in held.values()) > 1:
        raise which_rows(names.place, choices)
    return held[usable[0]], [Clause.among(*pair) for pair in choices[0].items()]
