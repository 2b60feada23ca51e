"""Run a command and print its report: results to stdout, all else to stderr."""

import io
import sys
from contextlib import nullcontext, suppress
from typing import Any

from calib_cli import api
from calib_cli.cli.progress import progress_bar
from calib_cli.errors import CalibError
from calib_cli.options import Options
from calib_cli.render.document import Block, Command, Paragraph, document
from calib_cli.report.base import Report

_MOST_NOTICES = 12


def run_and_print(command: str, arguments: list[Any], options: Options) -> int:
    if getattr(options, "out", "") is None:
        raise CalibError("Say where the rows go: --out FILE, or --out - for CSV on stdout.")
    with progress_bar() if sys.stderr.isatty() and not options.quiet else nullcontext():
        report = api.run(command, arguments, options, in_python=False)
    if report.exit_status or not options.quiet:
        if getattr(options, "out", None) != "-":
            _print_report(report, options.format)
            sys.stdout.flush()
        # A broken stderr must not change the verdict.
        with suppress(OSError):
            _print_notices(report.notices)
    return report.exit_status


def _print_report(report: Report, form: str) -> None:
    if form != "table" and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    if form == "json":
        sys.stdout.writelines(report.json_pieces())
    elif form == "csv":
        from calib_cli.render.spreadsheet import write_csv

        write_csv(report.records, sys.stdout)
    elif form == "markdown":
        from calib_cli.render import markdown

        sys.stdout.write(markdown.markdown(document(report, markdown.MOST_ROWS)))
    else:
        from calib_cli.render import terminal

        terminal.show(document(report, terminal.MOST_ROWS), sys.stdout)


def _print_notices(notices: list[str]) -> None:
    if not notices:
        return
    from calib_cli.render import terminal

    blocks: list[Block] = [Paragraph(f"note: {notice}") for notice in notices[:_MOST_NOTICES]]
    if len(notices) > _MOST_NOTICES:
        blocks.append(Command(f"({len(notices) - _MOST_NOTICES:,} more notes are in the JSON)"))
    sys.stderr.write("\n" if sys.stderr.isatty() else "")
    terminal.show(blocks, sys.stderr)
