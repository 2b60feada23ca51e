"""The text of --help, which leads with what a first run needs, and of --help-all."""

import shutil
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import Field
from typing import Any, NamedTuple

from calib_cli import api
from calib_cli.options import OPTIONS, OUTCOME_OPTIONS, PANELS, flag, help_text


class Guide(NamedTuple):
    """What a command's short help holds beside the summary of its function in `api.py`."""

    arguments: str
    examples: tuple[str, ...]
    first_options: str
    exits: str = ""


COMMANDS = {
    "audit": Guide(
        "FILE...",
        (
            "preds.parquet --group region",
            "preds.csv --observed y --lower lo --upper hi --level 0.9",
            "ensemble.nc --truth gauges.csv --threshold '>=10' --plots figures",
            "scores.csv --observed churned --prob p --discover --html report.html",
            "cohort.csv --event end --positive stroke --risk r --horizon 1826",
        ),
        "observed prob lower level quantiles mean trials risk truth group feature discover where"
        " model html format",
        "1 if a check fails",
    ),
    "score": Guide(
        "FILE... --out FILE",
        ("preds.parquet --out scored.parquet", "preds.csv --level 0.9 --out - | head"),
        "out observed prob lower upper level truth where",
    ),
    "compare": Guide(
        "FILE...",
        (
            "preds.csv --model model --baseline current",
            "old.csv new.csv --model @file",
            "hub/ --transform log1p --html leaderboard.html --title 'Season 2025/26'",
        ),
        "model baseline score transform scale_by observed truth group where html leaderboard"
        " format",
        "1 if a model falls behind the baseline",
    ),
    "recalibrate": Guide(
        "FILE... --save MAP",
        (
            "preds.parquet --group region --save fix.json",
            "scores.csv --method isotonic --save fix.json",
        ),
        "save group method force observed prob lower upper level truth html",
        "1 if the correction is harmful",
    ),
    "apply": Guide(
        "MAP FILE... --out FILE",
        ("fix.json new.parquet --out corrected.parquet",),
        "out model where",
    ),
    "monitor": Guide(
        "[FILE...] --state FILE",
        (
            "log/ --state calib.state --date day --wait 14d --group region --quiet",
            "forecasts/ --truth sales.csv --model AutoETS --date ds --state calib.state",
            "today.parquet --state calib.state",
            "--state calib.state --acknowledge 'region = north'",
            "--state calib.state --reset",
        ),
        "state date wait group model truth acknowledge reset quiet strict prometheus html",
        "1 while an alarm stands, 3 if a log has stalled or missing outcomes hide a gap",
    ),
    "conformal": Guide(
        "",
        (
            "--n 9 --alpha 0.2",
            "--n 9 --alpha 0.2 --simulate conditional --plots figures",
            "--n 500 --alpha 0.1 --margin 0.01 --html conformal.html",
        ),
        "n alpha margin assurance simulate html",
    ),
}
SCHEMA_SUMMARY = "Print the JSON Schema of the reports."

_NOT_FOR_APPLY = (*OUTCOME_OPTIONS, "on", "units")
"""`apply` has no flags for these, since it reads no outcomes."""
_ARGUMENTS = {
    "MAP FILE": "MAP is a correction that calib recalibrate saved.",
    "FILE...": "FILE is CSV, Parquet or another table; a folder, glob or s3:// address; or - for"
    " stdin. Columns with usual names, such as y, p and lower_90, need no option.",
    "[FILE...]": "Without FILE, the state is only shown.",
}
_WIDEST, _NARROWEST, _WIDEST_TERM = 100, 50, 22


def flags_of(command: str) -> list[Field[Any]]:
    specs = OPTIONS[command].offered().values()
    return [spec for spec in specs if command != "apply" or spec.name not in _NOT_FOR_APPLY]


def summary(command: str) -> str:
    return str(getattr(api, command).__doc__).partition("\n")[0]


def main_help() -> str:
    options = {
        "--install-completion": "Set up tab completion for this shell.",
        "--show-completion": "Print the script that does so.",
        "--version": "Print the version.",
        "-h, --help": "Print this help. After a command, print that command's.",
    }
    commands = {**{name: summary(name) for name in COMMANDS}, "schema": SCHEMA_SUMMARY}
    return _parts(
        "Usage: calib COMMAND [OPTIONS]",
        _prose(
            "Audit probabilistic forecasts: do they keep their promise, where not, and is it real"
            " or noise?"
        ),
        "Start with:\n  calib audit FILE --group COLUMN",
        _listed("Commands", commands.items()),
        _listed("Options", options.items()),
        _prose(
            "Exit status: 0 nothing failed, 1 a check failed, 2 it could not run, 3 inconclusive"
            " under --strict."
        ),
    )


def command_help(command: str, in_full: bool = False) -> str:
    guide, specs = COMMANDS[command], {spec.name: spec for spec in flags_of(command)}
    if in_full:
        options = list(_panels(specs.values()))
    else:
        first = [specs[name] for name in guide.first_options.split()]
        rest = "--help-all", f"List all {len(specs)} options."
        options = [_listed("Main options", [*map(_entry, first), rest])]
    arguments = " ".join(text for name, text in _ARGUMENTS.items() if name in guide.arguments)
    return _parts(
        " ".join(filter(None, ["Usage: calib", command, guide.arguments, "[OPTIONS]"])),
        _prose(summary(command)),
        "\n".join(["Examples:", *(f"  calib {command} {line}" for line in guide.examples)]),
        _prose(arguments),
        *options,
        guide.exits and _prose(f"Exits {guide.exits}, and 2 if it cannot run."),
    )


def _panels(specs: Iterable[Field[Any]]) -> Iterator[str]:
    """The command's own panel first, then those that commands share."""
    panels: dict[str, list[tuple[str, str]]] = {}
    for spec in specs:
        panels.setdefault(spec.metadata["panel"], []).append(_entry(spec))
    for title in sorted(panels, key=lambda own: PANELS.index(own) if own in PANELS else -1):
        yield _listed(title, panels[title])


def _entry(spec: Field[Any]) -> tuple[str, str]:
    value = spec.metadata["metavar"] or "|".join(spec.metadata["choices"])
    return f"{flag(spec.name)} {value}".rstrip(), help_text(spec)


def _parts(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _prose(text: str, first: str = "", indent: int = 0) -> str:
    width = max(min(shutil.get_terminal_size().columns, _WIDEST), _NARROWEST)
    return textwrap.fill(
        text, width, initial_indent=first, subsequent_indent=" " * indent, break_on_hyphens=False
    )


def _listed(title: str, entries: Iterable[tuple[str, str]]) -> str:
    """Terms beside their descriptions. A long term takes a line of its own."""
    terms = dict(entries)
    indent = 4 + max(len(term) for term in terms if len(term) <= _WIDEST_TERM)
    lines = [f"{title}:"]
    for term, text in terms.items():
        fits = len(term) <= _WIDEST_TERM
        lines += [] if fits else [f"  {term}"]
        lines.append(_prose(text, (f"  {term}" if fits else "").ljust(indent), indent))
    return "\n".join(lines)
