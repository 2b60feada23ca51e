"""Each command as a function. Its options are keywords, taking the values that the flags take.

`data` is a path, a list of paths, or a table: pandas, Polars, Arrow, xarray or a dict of arrays.
Whatever stops a command raises `calib_cli.CalibError`.
"""

import inspect
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Protocol, TypeVar, cast

from calib_cli import options as declared
from calib_cli.options import OPTIONS, Options, help_text
from calib_cli.report.base import Report
from calib_cli.report.invocation import Invocation
from calib_cli.text import printable

if TYPE_CHECKING:
    from calib_cli.recalibration.arrays import CorrectionMap
    from calib_cli.report.audit import AuditReport
    from calib_cli.report.compare import CompareReport
    from calib_cli.report.conformal import ConformalReport
    from calib_cli.report.monitor import MonitorReport
    from calib_cli.report.recalibrate import RecalibrateReport
    from calib_cli.report.written import Written

P = ParamSpec("P")
R = TypeVar("R", covariant=True)


def run(command: str, arguments: Sequence[Any], options: Options, in_python: bool) -> Report:
    """Run `commands/<command>`, then write the files that the options ask for."""
    from calib_cli.render.outputs import check_outputs, write_outputs

    check_outputs(options)
    report: Report = import_module(f"calib_cli.commands.{command}").run(*arguments, options)
    report.attach(Invocation.of(arguments[-1] if arguments else None, options, in_python), _Views())
    write_outputs(report, options)
    return report


def _call(command: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> Report:
    return run(command, arguments, OPTIONS[command].of(keywords), in_python=True)


class _Views:
    """The renderers, each imported when it is first used, as figures need matplotlib."""

    def figures(self, report: Report) -> Iterable[tuple[str, Any]]:
        from calib_cli.render.figures import figures

        return figures(report)

    def text(self, report: Report) -> str:
        from calib_cli.render.terminal import plain_text

        return plain_text(report)

    def verdict_line(self, report: Report) -> str:
        from calib_cli.render.document import verdict_of

        headline = verdict_of(report)
        return printable(f"{headline.status}: {headline.text}") if headline else ""

    def page(self, report: Report) -> str:
        from calib_cli.render.html import page

        return page(report)


class _WithData(Protocol[P, R]):
    def __call__(self, data: Any, *args: P.args, **options: P.kwargs) -> R: ...


class _WithOptionalData(Protocol[P, R]):
    def __call__(self, data: Any = None, *args: P.args, **options: P.kwargs) -> R: ...


class _WithMap(Protocol[P, R]):
    def __call__(self, saved_map: Any, data: Any, *args: P.args, **options: P.kwargs) -> R: ...


class _Keywords(Generic[P]):
    """Decorators that show the fields of an options class in place of a function's `**options`.

    Type checkers take the keywords from `P`, the parameters of the class. `help()` and notebooks
    take them from the signature and docstring that are set here.
    """

    def __init__(self, options: Callable[P, Options]) -> None:
        self._options = cast(type[Options], options)

    def alone(self, function: Callable[..., R]) -> Callable[P, R]:
        signature = inspect.signature(function)
        *shown, rest = signature.parameters.values()
        lines = [inspect.getdoc(function) or "", "", "Keyword Args:"]
        for name, spec in self._options.offered().items():
            shown.append(inspect.Parameter(name, rest.KEYWORD_ONLY, default=spec.default))
            choices = " or ".join(map(repr, spec.metadata["choices"]))
            lines.append(f"    {name}: {help_text(spec)}{f' Takes {choices}.' if choices else ''}")
        vars(function)["__signature__"] = signature.replace(parameters=shown)
        function.__doc__ = "\n".join(lines)
        return function

    def after_data(self, function: Callable[..., R]) -> _WithData[P, R]:
        return cast("_WithData[P, R]", self.alone(function))

    def after_optional_data(self, function: Callable[..., R]) -> _WithOptionalData[P, R]:
        return cast("_WithOptionalData[P, R]", self.alone(function))

    def after_map(self, function: Callable[..., R]) -> _WithMap[P, R]:
        return cast("_WithMap[P, R]", self.alone(function))


# The command line takes each command's arguments and summary from its function here.


@_Keywords(declared.AuditOptions).after_data
def audit(data: Any, **options: Any) -> "AuditReport":
    """Do these forecasts keep their promise, overall and in every group?

    >>> report = audit("sample_data/preds.parquet", group="region")
    >>> report.verdict
    'fail'
    """
    return cast("AuditReport", _call("audit", [data], options))


@_Keywords(declared.ScoreOptions).after_data
def score(data: Any, **options: Any) -> "Written":
    """Write each row with its scores, hit and PIT.

    Without `out`, the rows are kept for `to_frame()`.
    """
    return cast("Written", _call("score", [data], options))


@_Keywords(declared.CompareOptions).after_data
def compare(data: Any, **options: Any) -> "CompareReport":
    """Which model is better, and is the difference real?

    Models are compared on the forecasts that they share.
    """
    return cast("CompareReport", _call("compare", [data], options))


@_Keywords(declared.ConformalOptions).alone
def conformal(**options: Any) -> "ConformalReport":
    """What does a calibration set of this size guarantee, and what not?

    >>> report = conformal(n=9, alpha=0.2)
    >>> report.k, report.coverage
    (8, 0.8)
    """
    return cast("ConformalReport", _call("conformal", [], options))


@_Keywords(declared.RecalibrateOptions).after_data
def recalibrate(data: Any, **options: Any) -> "RecalibrateReport":
    """Fit a correction, and show what it mends on rows that it did not see.

    The correction is written to `save`, for `apply` to use.
    """
    return cast("RecalibrateReport", _call("recalibrate", [data], options))


@_Keywords(declared.ScoreOptions).after_map
def apply(saved_map: Any, data: Any, **options: Any) -> "Written":
    """Apply a saved correction to new forecasts.

    Without `out`, the corrected rows are kept for `to_frame()`.
    """
    return cast("Written", _call("apply", [saved_map, data], options))


@_Keywords(declared.MonitorOptions).after_optional_data
def monitor(data: Any = None, **options: Any) -> "MonitorReport":
    """Has calibration drifted, over all the batches seen so far?

    `data` is added to `state` as one batch. With `date` it is a log, and each period is added once
    its outcomes are in. Without data, the state is only shown.
    """
    return cast("MonitorReport", _call("monitor", [data], options))


def load_map(saved_map: Any) -> "CorrectionMap":
    """Read a saved correction once, to `correct` plain arrays with it, as a service would.

    `saved_map` is a path, or the report of `recalibrate`.
    """
    from calib_cli.recalibration.arrays import CorrectionMap

    return CorrectionMap(saved_map)


def schema() -> dict[str, Any]:
    """The JSON Schema of the reports."""
    from calib_cli.report.schema import report_schema

    return report_schema()
