"""The commands, built from the functions of `api.py` and their options."""

import json
import os
import sys
from collections.abc import Callable
from dataclasses import Field
from functools import partial
from inspect import Parameter, Signature, signature
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from calib_cli import api
from calib_cli.cli.completion import completer
from calib_cli.cli.help import COMMANDS, SCHEMA_SUMMARY, command_help, flags_of, main_help, summary
from calib_cli.options import OPTIONS, Many, Options, flag

_COMPLETING = "_CALIB_COMPLETE"
"""The variable that the shell sets when it asks for completions."""


class _Unchecked:
    """Leaves values as they were typed, for `Options.of` to check.

    This replaces Typer's `process_value`, which is not public. Typer's own checks import pydantic:
    0.09 s of CPU time, where a small audit takes 0.36 s.
    """

    def get_params(self, ctx: Any) -> Any:
        parameters = super().get_params(ctx)  # type: ignore[misc]
        for parameter in parameters:
            parameter.process_value = partial(_unchecked, parameter)
        return parameters


class _Command(_Unchecked, TyperCommand):
    def get_help(self, ctx: Any) -> str:
        return command_help(str(self.name))


class _Group(_Unchecked, TyperGroup):
    def get_help(self, ctx: Any) -> str:
        return main_help()


def _unchecked(parameter: Any, context: Any, value: Any) -> Any:
    # A missing argument and --help still go through Typer, which prints and exits.
    if (parameter.required and not value) or (parameter.callback and value):
        return type(parameter).process_value(parameter, context, value)
    return value


_LISTS_OF_COLUMNS = {"prob", "mean", "risk", "survival"}
"""`--risk a --risk b` is `--risk a,b`, since to drop the first would leave it unchecked."""

Parsed = tuple[str, list[Any], Options]
"""A command's name, its arguments and its options."""


def application(accept: Callable[[Parsed], None], wanted: str | None) -> typer.Typer:
    """The Typer app, which only parses: it hands the command to `accept`.

    Only the `wanted` command gets its flags, which keeps start-up short.
    """
    completing = _COMPLETING in os.environ
    app = typer.Typer(
        name="calib",
        cls=_Group,
        add_completion=completing or wanted not in COMMANDS,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_main_options)
    for name in COMMANDS:
        handler = (
            _handler(name, accept, completing) if completing or name == wanted else lambda: None
        )
        app.command(name, cls=_Command, help=summary(name))(handler)
    app.command("schema", help=SCHEMA_SUMMARY)(_schema)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        sys.stdout.write(f"calib {version('calib-cli')}\n")
        raise typer.Exit


_VERSION = typer.Option(
    False,
    "--version",
    callback=_show_version,
    is_eager=True,
    help="Print the version.",
)


def _main_options(version: bool = _VERSION) -> None:
    """Declares the flags that come before a command."""


def _schema() -> None:
    sys.stdout.write(json.dumps(api.schema(), indent=2) + "\n")


def _handler(name: str, accept: Callable[[Parsed], None], completing: bool) -> Callable[..., None]:
    """A function whose signature tells Typer the command's arguments and flags."""
    declared = signature(getattr(api, name)).parameters.values()
    arguments = [_argument(one) for one in declared if one.kind is not one.KEYWORD_ONLY]
    flags = [*(_flag(spec, completing) for spec in flags_of(name)), _help_all(name)]

    def handle(help_all: bool, **values: Any) -> None:
        inputs = [values.pop(argument.name) for argument in arguments]
        given = {key: value for key, value in values.items() if value not in ([], (), False)}
        given |= {key: [*dict.fromkeys(given[key])] for key in _LISTS_OF_COLUMNS if given.get(key)}
        accept((name, inputs, OPTIONS[name].of(given)))

    handle.__signature__ = Signature(arguments + flags)  # type: ignore[attr-defined]
    handle.__annotations__ = {one.name: one.annotation for one in arguments + flags}
    return handle


def _argument(parameter: Parameter) -> Parameter:
    if parameter.name == "saved_map":
        return parameter.replace(default=typer.Argument(metavar="MAP"), annotation=str)
    about = typer.Argument(None if parameter.default is None else ..., metavar="FILE")
    return parameter.replace(default=about, annotation=list[str])


def _flag(spec: Field[Any], completing: bool) -> Parameter:
    about = typer.Option(
        False if spec.type is bool else None,
        flag(spec.name),
        help=spec.metadata["help"],
        autocompletion=completer(spec) if completing else None,
    )
    # Values stay text: `Options.of` reads them, as it does for config and keywords.
    repeats = spec.type == Many or spec.name in _LISTS_OF_COLUMNS
    read: Any = bool if spec.type is bool else list[str] if repeats else str
    return Parameter(spec.name, Parameter.KEYWORD_ONLY, default=about, annotation=read)


def _help_all(name: str) -> Parameter:
    def show(ctx: typer.Context, asked: bool) -> None:
        if asked and not ctx.resilient_parsing:
            sys.stdout.write(command_help(name, in_full=True) + "\n")
            raise typer.Exit

    about = typer.Option(
        False, "--help-all", callback=show, is_eager=True, help="List all options."
    )
    return Parameter("help_all", Parameter.KEYWORD_ONLY, default=about, annotation=bool)
