"""From the text of an option to the columns that it names, for each side-by-side model."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import pyarrow as pa

from calib_cli.binding.detection import Given, forecast_options
from calib_cli.columns.patterns import for_model, is_pattern, matches, unescaped
from calib_cli.columns.selection import Selection
from calib_cli.columns.thresholds import parse_thresholds
from calib_cli.errors import CalibError, Limit, listing, quoted, suggestion
from calib_cli.io.cells.nested import is_list
from calib_cli.io.cells.numbers import number_in
from calib_cli.io.names import Names, is_row_index
from calib_cli.kinds import KINDS
from calib_cli.options import flag

_NUMBERED = ("quantiles", "samples", "survival", "risk")
"""Options whose `*` stands for a number, wherever it matches any."""


def typed_columns(options: Given, names: Names, wanted: Collection[str]) -> dict[str, str]:
    """The options that name columns. A parameter's is under `param NAME`."""
    typed = {key: options[key] for key in wanted if key in options and key != "param"}
    for text in options.get("param", ()) if "param" in wanted else ():
        name, equals, value = (part.strip() for part in text.partition("="))
        if not (name and equals and value):
            raise CalibError(
                f"--param {quoted(text)} must be NAME=COL or NAME=NUMBER, such as loc=mu."
            )
        if number_in(value) is None:
            typed[f"param {name}"] = value
    for threshold in parse_thresholds(options.get("threshold", ())):
        if threshold.number is None:
            with_unit = re.fullmatch(r"(-?[\d.]+) ?[^\d\s]+", threshold.value)
            if with_unit and not names.find(threshold.value):
                raise CalibError(
                    f"--threshold '{threshold}' takes a bare number, in the outcomes' unit. Write"
                    f" '{threshold.operator}{with_unit[1]}'."
                )
            typed["threshold"] = names.require(threshold.value, "--threshold")
    level = typed.get("level", "")
    if "level" in typed and number_in(level.split(",")[0]) is not None:
        del typed["level"]
    elif "level" in typed and not names.find(level):
        raise CalibError(
            f"--level {quoted(level)} is neither a level, such as 0.9 or 90%, nor a column of "
            f"{names.place}. {suggestion(level, names, 'columns')}"
        )
    return typed


def side_by_side(
    options: Given, names: Names, outcomes: Names, several_events: bool
) -> dict[str | None, Given]:
    """Each model's own options. A model is a match of {model}, or one of several --prob columns.

    `outcomes` are the columns of the file that holds the observations. With `several_events`,
    only {model} tells models apart.
    """
    texts = [
        text.partition("=")[2] if key == "param" else text
        for key, value in options.items()
        for text in (value if key == "param" else [value])
        if key in forecast_options() and ("{model}" in text or "{name}" in text)
    ]
    if texts:
        found = [
            dict.fromkeys(hit["model"] for _, hit in _matches(text, names, True)) for text in texts
        ]
        models = [model for model in found[0] if all(model in others for others in found)]
        if not models:
            raise _no_match(texts[0], "", names)
        Limit.MODELS.check(len(models), quoted(texts[0]))
        unnamed = len(models) == 1 and "{name}" in texts[0]
        return {
            None if unnamed else model: _for_model(options, model, outcomes, "{name}" in texts[0])
            for model in models
        }
    if several_events:
        return {None: options}
    for kind in (kind for kind in KINDS.values() if kind.model_per_column in options):
        option = kind.model_per_column
        selection = find(option, options[option], names, {}, {options.get("observed", "")}, ())
        if len(selection.names) > 1 and kind.columns_are_models(selection, options):
            Limit.MODELS.check(len(selection.names), str(selection))
            return {
                label: {**options, option: name}
                for name, label in zip(selection.names, selection.labels, strict=True)
            }
    return {None: options}


def _for_model(options: Given, model: str, outcomes: Names, names_outcome: bool) -> Given:
    def filled(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(filled, value))
        return for_model(value, model) if isinstance(value, str) else value

    own = {key: filled(value) for key, value in options.items()}
    # Darts and BigQuery name their forecasts after the column that they forecast.
    return {"observed": model, **own} if names_outcome and outcomes.find(model) else own


def _matches(
    pattern: str, names: Collection[str] | Names, numbered: bool
) -> list[tuple[str, dict[str, str]]]:
    return (list(matches(pattern, names, True)) if numbered else []) or list(
        matches(pattern, names)
    )


def _no_match(pattern: str, option: str, names: Names) -> CalibError:
    return CalibError(
        f"No column of {names.place} matches"
        f" {flag(option) + ' ' if option else ''}{quoted(pattern)}. The columns are:"
        f" {listing(names, 30)}."
    )


def find(
    option: str,
    typed: str,
    names: Names,
    types: Mapping[str, pa.DataType],
    taken: Collection[str],
    features: Collection[str],
) -> Selection:
    """A column, a list of columns or a pattern. A pattern leaves `taken` columns alone."""
    shown = option.split()[0]
    if column := names.find(typed):
        kind = types.get(column, pa.null())
        if not pa.types.is_struct(kind) or is_list(kind):
            return _whole_column(shown, typed, column, types)
        typed = f"{column}.*"
    if not is_pattern(typed):
        columns = names.several(typed, flag(shown))
        return Selection(shown, typed, columns, columns)
    free = [name for name in names if name not in taken and not is_row_index(name)]
    # A feature may well be one of the forecast's own numbered columns, such as its median.
    found = [
        (name, hit)
        for name, hit in _matches(typed, free, option in _NUMBERED)
        if name not in features or number_in(hit.get("label", "")) is not None
    ]
    if not found:
        raise _no_match(unescaped(typed), shown, names)
    return Selection(
        shown,
        unescaped(typed),
        [names.require(name, flag(shown)) for name, _ in found],
        [hit.get("label", name) for name, hit in found],
        [hit["member"] for _, hit in found if "member" in hit],
    )


def _whole_column(
    option: str, typed: str, column: str, types: Mapping[str, pa.DataType]
) -> Selection:
    """A map, or a list of (label, value) structs, is a list of values with a list of labels."""
    kind = types.get(column, pa.null())
    if (
        kind.num_fields == 1
        and pa.types.is_struct(item := kind.field(0).type)
        and item.num_fields == 2
    ):
        label, value = (f"{column}.{field.name.lstrip('.')}" for field in item)
        if pa.types.is_floating(item[0].type) and not pa.types.is_floating(item[1].type):
            label, value = value, label
        return Selection(option, typed, [value], [value], single=True, label_column=label)
    return Selection(option, typed, [column], [column], single=True)
