"""What to do after an audit, as a sentence and a whole command."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from calib_cli.binding.derived import is_in_time_order, is_period
from calib_cli.inference.checks import Status
from calib_cli.io.cells.numbers import number_in
from calib_cli.io.reshaping.where import Clause, column_of
from calib_cli.options import OPTIONS
from calib_cli.render.document import Block
from calib_cli.render.next_commands import next_command, unused
from calib_cli.report.audit import ModelAudit, RunInfo, RunReport
from calib_cli.report.slices import Slices, banded_column

_FEWEST_TO_FIT = 50


class Step(NamedTuple):
    words: str
    command: str
    options: dict[str, Any]
    where: Sequence[str] = ()
    """Clauses to add to those of the run."""

    def blocks(self, report: RunReport) -> Iterator[Block]:
        where = (*report.invocation.options.get("where", ()), *self.where)
        offered, implied = OPTIONS[self.command].offered(), report.run.settings.get("implied", {})
        options = {name: own for name, own in implied.items() if name in offered} | self.options
        return next_command(report, self.words, self.command, **options, where=where)


def next_step(run: RunInfo, models: Sequence[ModelAudit]) -> Step | None:
    """The one thing to do next, if a command can help. The models come worst first."""
    model = models[0]
    if _lacks_level(model):
        return Step("Next, say what coverage was promised. If 90%:", "audit", {"level": 0.9})
    if failures := model.failures():
        (table, index), step = failures[0], _correction(run, models) or _look_closer(run, model)
        return step._replace(words=f"{table.findings[index].next_step} {step.words}")
    if model.needs_all_events_kept:
        return Step("Next, if the sampling kept every event:", "audit", {"all_events_kept": True})
    if closer := _settle_doubt(model):
        return closer
    if groups := with_each_series(run):
        words = "A fault can hide in one series. Next, check each of them:"
        return Step(words, "audit", {"group": groups})
    if model.status == Status.PASS:
        if _can_search(run, model):
            words = "A fault can hide in a part of the rows. Next, search for one:"
            return Step(words, "audit", {"discover": True})
        if columns := _few_searched(run, model):
            words = "On so few rows, a search can miss a gross fault. Next, check each column:"
            return Step(words, "audit", {"group": columns, "discover": None})
        words = "Next, to hear if this changes, run this on each new batch of rows:"
    elif model.overall and np.isfinite(model.overall.needed[0]):
        words = "Only more rows can settle this. To hear if they show a fault, run on each batch:"
    else:
        return None
    return Step(words, "monitor", {"state": unused("calib.state")})


def with_each_series(run: RunInfo) -> tuple[str, ...]:
    """The run's groups and its series, unless it has no series or has checked each."""
    series, groups = run.input.get("series"), run.settings["group"]
    chosen = series in [*map(column_of, run.settings.get("where", ()))]
    return (*groups, series) if series and series not in groups and not chosen else ()


def scores_step(words: str, where: Sequence[str] = ()) -> Step:
    return Step(words, "score", {"out": unused("scored.csv")}, where)


def selecting(run: RunInfo, model: ModelAudit) -> list[str]:
    """The --where clause that keeps one model. A name made of several values has none."""
    column = run.input["columns"].get("model", "model")
    if model.name is None or ", " in model.name:
        return []
    return [str(Clause.among(column, [model.name]))]


def _settle_doubt(model: ModelAudit) -> Step | None:
    """A stricter or a narrower audit, for a slice that looks wrong by more than chance."""
    if not (found := model.doubt()):
        return None
    table, index = found
    if table.doubts[index].is_sure:
        return Step(
            "Next, to fail any gap that is sure, however small:", "audit", {"tolerance": "0"}
        )
    where = _clauses(table, index) or _group_clauses(table, index)
    if not (where and table.doubts[index].stands_out and len(table) > 1):
        return None
    words = (
        "Next, audit that slice alone. As it was picked for its gap, confirm a failure on new rows:"
    )
    return Step(words, "audit", {"group": None, "feature": None, "discover": None}, where)


def _group_clauses(table: Slices, index: int) -> list[str]:
    """The --where clauses that select a group."""
    if table.positions is not None:
        return []
    return [str(Clause.among(name, [value])) for name, value in table.where[index].items()]


def _lacks_level(model: ModelAudit) -> bool:
    """Whether no coverage was promised, so that slices were only held to the overall one."""
    measured = model.overall and model.overall.measured
    return bool(measured and measured.claims[measured.headline].relative)


def _correction(run: RunInfo, models: Sequence[ModelAudit]) -> Step | None:
    """A fit for each failing group. None if the worst slice is a range that no group can be."""
    table, index = models[0].failures()[0]
    cut = {name: _cut_at_edges(run, table, index, name) for name in _ranges(table, index)}
    if not models[0].correctable or not all(cut.values()) or models[0].rows.used < _FEWEST_TO_FIT:
        return None
    # One model that is too small to fit would stop the fit of all.
    has_small = any(0 < model.rows.used < _FEWEST_TO_FIT for model in models)
    groups = _failing_groups(run, models)
    if cut or table is models[0].discovered:
        groups = tuple(dict.fromkeys(cut.get(g, g) for g in (*groups, *table.where[index])))
    options, what = {"group": groups or None, "save": unused("fix.json")}, ""
    if {"samples", "family"} & run.settings["reading"].keys():
        # The correction is of the whole distribution, from which each threshold follows.
        options["threshold"] = None
        if run.input.get("thresholds"):
            whole = "members" if "samples" in run.settings["reading"] else "distribution"
            what = f" of the {whole}, from which each threshold follows"
    names = (f"range of {column}" if (column := banded_column(g)) else g for g in groups)
    scope = f" for each {' and '.join(names)}" if groups else ""
    words = f"Next, fit a correction{scope}{what}, and check it on held-out rows:"
    return Step(words, "recalibrate", options, selecting(run, models[0]) if has_small else ())


def _ranges(table: Slices, index: int) -> list[str]:
    """The columns of which a slice is a range or a period. Those of the forecast do not count."""
    return [
        name
        for name, value in table.where[index].items()
        if is_period(name) or (isinstance(value, dict) and not name.startswith("@"))
    ]


def _cut_at_edges(run: RunInfo, table: Slices, index: int, name: str) -> str:
    """The --group that sets failing ranges of a number apart, such as age:25.

    There is none for a time, which does not recur, or for a ratio, which --group cannot cut.
    """
    if is_period(name) or "/" in name or name in run.input.get("time_columns", ()):
        return ""
    if table.options:
        bounds = (re.fullmatch(f"{re.escape(name)}(?:<|>=)(.+)", c) for c in table.options[index])
        edges = [number_in(found[1]) for found in bounds if found]
    else:
        starts = {at: own[name]["from"] for at, own in enumerate(table.where) if at and own[name]}
        edges = [starts[at] for at in starts if {at - 1, at} & table.findings.keys()]
    numbers = sorted({edge for edge in edges if isinstance(edge, float)})
    texts = [np.format_float_positional(edge, trim="-") for edge in numbers]
    return f"{name}:{','.join(texts)}" if texts else ""


def _failing_groups(run: RunInfo, models: Sequence[ModelAudit]) -> tuple[str, ...]:
    """The columns of the failing --group tables, which come first among a model's tables.

    Horizons are left out, as recalibrate looks at them unasked; and periods, which do not recur.
    """
    failing = {
        name: None
        for model in models
        for group, table in zip(run.settings["group"], model.tables, strict=False)
        if table.findings
        for name in ([group] if group in table.where[0] else table.where[0])
    }
    return tuple(name for name in failing if not is_in_time_order(name))


def _clauses(table: Slices, index: int) -> Sequence[str]:
    """The --where clauses that select a discovered slice, or a bin of a column."""
    if table.options:
        return table.options[index]
    if table.positions is None or table.title.startswith("@"):
        return ()
    [(name, ends)] = table.where[index].items()
    if ends is None:
        return [str(Clause.among(name, [None]))]
    is_last = not np.isfinite(table.positions[index + 1 :]).any()
    edges = {">=": ends["from"], "<=" if is_last or ends["from"] == ends["to"] else "<": ends["to"]}
    return [f"{name}{sign}{edge}".removesuffix(".0") for sign, edge in edges.items()]


def _look_closer(run: RunInfo, model: ModelAudit) -> Step:
    table, index = model.failures()[0]
    where, ranges = _clauses(table, index), _ranges(table, index)
    if not where and _can_search(run, model):
        return Step("Next, search for the rows where it is worst:", "audit", {"discover": True})
    words = f"Next, look at {'those' if where else 'the'} rows with their scores:"
    if fixed := [name for name in ranges if not _cut_at_edges(run, table, index, name)]:
        words = f"No one correction mends a fault that varies with {' and '.join(fixed)}. {words}"
    return scores_step(words, where)


def _few_searched(run: RunInfo, model: ModelAudit) -> tuple[str, ...]:
    """The searched columns, if they and the rows are few, and they make no tables yet."""
    columns = model.search.columns if model.search and not run.settings["group"] else []
    return tuple(columns) if model.rows.used < 1000 and len(columns) <= 6 else ()


def _can_search(run: RunInfo, model: ModelAudit) -> bool:
    return model.search is None and bool(run.input.get("unused_columns", True))
