"""Step 1: open the forecasts' files and the truth's, as far as their headers."""

import re
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any, NamedTuple

from calib_cli.binding.class_scores import are_class_scores
from calib_cli.binding.hubs import as_hub
from calib_cli.binding.producers import MODEL_NAMES, OUTCOME_NAMES, PRODUCERS
from calib_cli.binding.stations import is_grid, keep_stations
from calib_cli.binding.survival_columns import curves_by_person, time_column
from calib_cli.errors import SeveralSheetsError
from calib_cli.execution.workspace import Workspace
from calib_cli.io.names import Names, fold_name
from calib_cli.io.paths import locate
from calib_cli.io.reshaping.join import POSITION
from calib_cli.io.reshaping.where import column_of
from calib_cli.io.source import FILE, FOLDER, Source
from calib_cli.options import InputOptions

_WORKBOOK = re.compile(r"(?i)\.xls[xm]\b")


class Inputs(NamedTuple):
    options: InputOptions
    source: Source
    truth: Source | None
    names: Names
    """The columns of both. A name that the two share means the forecasts' column."""

    @property
    def observations(self) -> Source:
        """Whichever of the two holds the outcomes."""
        return self.truth or self.source

    @property
    def are_bare_columns(self) -> bool:
        """Whether forecasts and truth are one column each, so that only position can match them."""
        return self.truth is not None and _is_bare(self.source) and _is_bare(self.truth)

    def columns(self, typed: str, option: str) -> list[str]:
        """The columns in a comma-separated list, which may include @file and @folder."""
        places = [part for part in typed.split(",") if part in (FILE, FOLDER) and self.source.files]
        rest = ",".join(part for part in typed.split(",") if part not in places)
        return places + (self.names.several(rest, option) if rest or not places else [])


def open_inputs(
    data: Any, options: InputOptions, workspace: Workspace, outcomes: bool = False
) -> Inputs:
    """The truth is opened only where `outcomes` are wanted, or for the stations of a grid."""
    known, locations = _known_names(options), locate(data, workspace)
    hub = as_hub(locations)
    forecasts = hub.forecasts if hub else locations or data
    source = Source(forecasts, options, known, workspace)
    if member := source.split_members():
        source = Source(forecasts, replace(options, long=member), known, workspace)
    if locations and time_column(source.stored):
        curves = [curves_by_person(Source([at], options, known, workspace)) for at in locations]
        if all(curves):
            source.read_with([*filter(None, curves)])
            on = options.on or (POSITION,) * (options.truth is not None)
            options = replace(options, on=on, survival=options.survival or "*")
    if not (outcomes or is_grid(source)) or (options.truth is None and not hub):
        return Inputs(options, source, None, source.names)
    observations = hub.truth() if hub and options.truth is None else options.truth
    has_sheets = any(_WORKBOOK.search(name) for name in source.files)
    sheet = options.truth_sheet or (None if has_sheets else options.sheet)
    try:
        reading = replace(options, sheet=sheet, probs=None)
        truth = Source(observations, reading, known, workspace, len(source))
    except SeveralSheetsError as error:
        raise SeveralSheetsError(error.file, error.sheets, "--truth-sheet") from None
    keep_stations(source, truth)
    if not outcomes:
        return Inputs(options, source, None, source.names)
    named = options.probs or options.prob or options.samples or options.quantiles
    if locations and not named and _is_bare(source) and are_class_scores(source, truth):
        # Asked for class scores, the reader of arrays names them as logits or probs.
        source = Source(forecasts, replace(options, probs="logits"), known, workspace)
    theirs = (name for name in truth.names if not source.names.find(name))
    return Inputs(options, source, truth, Names([*source.names, *theirs], source.place))


def _is_bare(source: Source) -> bool:
    """Whether each file has one column, and its path adds none."""
    stored = {name for schema in source.schemas for name in schema.names}
    return all(len(schema) == 1 for schema in source.schemas) and len(source.stored) <= len(stored)


def _known_names(options: InputOptions) -> Callable[[str], bool]:
    """A test for names that an option or a layout uses, which tells a header from a title."""
    typed = [column_of(text) for text in options.where]
    for spec in fields(options):
        value = getattr(options, spec.name)
        if spec.name != "where" and ("COL" in spec.metadata["metavar"] or spec.name == "on"):
            typed += [value] if isinstance(value, str) else value or ()
    usual = [name for names in OUTCOME_NAMES.values() for name in names]
    usual += [name for producer in PRODUCERS for name in producer.needs.split()]
    usual += ["lower", "upper", "p", "prob", "y_prob", "mu", "sigma", "std", "pit", *MODEL_NAMES]
    usual += ["item_id", "date", "timestamp", "target_name"]
    usual += ["logits", "logit", "log_probs", "logprobs", "probs", "proba", "probabilities"]
    usual += ["y_proba", "y_pred"]
    plain = {
        fold_name(part) for text in [*typed, *usual] for part in [text, *re.split("[,=]", text)]
    }
    prefixes = tuple(fold_name(text.partition("*")[0]) for text in typed if "*" in text[1:])
    return lambda name: (folded := fold_name(name)) in plain or folded.startswith(prefixes)
