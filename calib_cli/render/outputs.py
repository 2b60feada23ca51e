"""The files that options such as `--json`, `--plots` and `--html` ask for."""

import os
from collections.abc import Iterable

from calib_cli.errors import CalibError
from calib_cli.io.writing.atomic import check_target, write_text
from calib_cli.options import OUTPUT_FILES, Options, flag
from calib_cli.report.base import Report


def check_outputs(options: Options, inputs: Iterable[str] = ()) -> None:
    """Refuse an output that cannot be written, or would replace an input or another output."""
    # A file that is redirected to stdin is an input too.
    inputs = [*inputs, "/dev/stdin"]
    taken: dict[str, str] = {}
    if options.plots:
        if os.path.exists(options.plots) and not os.path.isdir(options.plots):
            raise CalibError(f"--plots needs a folder, and {options.plots} is a file.")
        taken[os.path.realpath(options.plots)] = "plots"
    for name in ("config", "state", *OUTPUT_FILES):
        path = getattr(options, name, None)
        if path is None or (name, path) == ("out", "-"):
            continue
        if path == "-":
            raise CalibError(f"{flag(name)} takes a file's name. For stdout, see --format.")
        # A folder of rows is checked by the command that writes it.
        if name != "config" and not (name == "out" and path.endswith(("/", os.sep))):
            check_target(path, inputs)
        first = taken.setdefault(os.path.realpath(path), name)
        if first != name and path != os.devnull:
            raise CalibError(f"{flag(first)} and {flag(name)} name the same file. Name two.")


def write_outputs(report: Report, options: Options) -> None:
    check_outputs(options, report.files)
    if options.plots:
        from calib_cli.render.figures import save_figures

        save_figures(report, options.plots, options.plot_format)
    if options.html:
        from calib_cli.render.html import page

        write_text(options.html, [page(report, options.title)])
    if path := getattr(options, "junit", None):
        from calib_cli.render.junit import junit

        write_text(path, [junit(report)])
    if path := getattr(options, "prometheus", None):
        from calib_cli.render.prometheus import prometheus

        write_text(path, [prometheus(report)])
    if path := getattr(options, "leaderboard", None):
        from calib_cli.render.leaderboard import leaderboard

        write_text(path, [leaderboard(report, path)])
    if options.json:
        write_text(options.json, report.json_pieces())
