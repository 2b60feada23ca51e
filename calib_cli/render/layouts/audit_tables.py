"""An audit's tables of models and of slices, for the terminal and the page alike."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from calib_cli.binding.derived import HORIZON
from calib_cli.inference.checks import Status
from calib_cli.kinds.base import Display
from calib_cli.maths.arrays import Integers
from calib_cli.options import as_flags
from calib_cli.render.document import Block, Command, Heading, Paragraph, Table, note
from calib_cli.render.layouts.common import estimate_at, model_noun, slices_table, whole_name
from calib_cli.render.layouts.findings import failure_text
from calib_cli.report.audit import ModelAudit, RunInfo
from calib_cli.report.slices import Slices, banded_column
from calib_cli.text import counted, percent, share_places

_MOST_LEFT_OUT = 12


def _display(run: RunInfo, model: ModelAudit) -> Display:
    """Brier scores at different thresholds cannot be compared, but Brier skill scores can."""
    if not run.input.get("thresholds"):
        return model.display
    return model.display._replace(columns={"BSS": "skill"} | model.display.columns)


def models_table(run: RunInfo, models: Sequence[ModelAudit], most: int) -> Iterator[Block]:
    """Each model over all its rows. One that fails only in slices has the worst beneath it."""
    noun = model_noun(run, len(models))
    shown = [model for model in models[:most] if model.overall]
    rows = [(model.name or "", model.all_slices[0], 0, model.status) for model in shown]
    table = slices_table(noun, rows, _display(run, models[0]), verdicts=True)
    cells, remarks = [list(row) for row in table.rows], list(table.remarks)
    for place, model in enumerate(shown):
        if (failures := model.failures()) and not model.all_slices[0].findings:
            cells[place][-1] = f"FAIL in {counted(len(failures), 'slice')}"
            remarks[place] = failure_text(run, *failures[0])
    if shown:
        yield table._replace(rows=cells, remarks=remarks)
    if empty := [model.name or "" for model in models[:most] if not model.overall]:
        yield note(f"No row can be used for {', '.join(empty)}.")
    if len(models) > most:
        yield _more(counted(len(models) - most, f"more {noun}"), (m.status for m in models[most:]))


def overall_table(run: RunInfo, model: ModelAudit) -> Table:
    return slices_table("", [(whole_name(run), model.all_slices[0], 0, None)], _display(run, model))


def _has_ordered_labels(table: Slices) -> bool:
    is_number = table.has_bins or table.title == HORIZON or table.are_durations
    return is_number or table.positions is not None or bool(banded_column(table.title))


def in_own_order(table: Slices, most_rows: int) -> bool:
    """Bins, bands, horizons and grades keep their order if all fit. Others come worst first."""
    has_order = _has_ordered_labels(table) or table.is_graded
    return bool(table.untested) or (has_order and len(table) <= most_rows)


def listed(table: Slices, most_rows: int) -> Integers:
    if not in_own_order(table, most_rows):
        order = table.worst_first()
        if table.has_bins:
            order[: len(table.findings)].sort()
        return order
    by_promise = table.is_graded and not _has_ordered_labels(table)
    return np.argsort(table.promised, kind="stable") if by_promise else np.arange(len(table))


def group_table(
    run: RunInfo, model: ModelAudit, table: Slices, most_rows: int, with_overall: bool
) -> Iterator[Block]:
    order = listed(table, most_rows)
    if table.has_bins and len(table) > most_rows:
        # The bins show the pattern, so of too many single values only the failing are listed.
        most_rows = min(len(table.findings), most_rows)
    rows = [(whole_name(run), model.all_slices[0], 0, None)] if with_overall else []
    rows += [(table.labels[index], table, index, None) for index in order[:most_rows].tolist()]
    if rows:
        yield slices_table(table.name, rows, _display(run, model))
    if len(table) > most_rows:
        what = f"{'more ' * bool(most_rows)}values of {table.title}" if table.has_bins else "more"
        yield _more(f"{len(table) - most_rows:,} {what}", table.status[order[most_rows:]].tolist())
    if table.untested:
        yield note(table.untested)


def _more(what: str, statuses: Iterable[int]) -> Paragraph:
    counts = Counter(statuses)
    words = {Status.FAIL: "failing", Status.INCONCLUSIVE: "inconclusive", Status.PASS: "passing"}
    parts = ", ".join(f"{counts[own]:,} {word}" for own, word in words.items() if counts[own])
    return note(f"… and {what}{f' ({parts})' if parts else ''}. --format csv or json lists all.")


def table_notes(model: ModelAudit) -> Iterator[Block]:
    if model.overall and "p_value" in model.overall.metrics:
        yield note(
            "The p-value is the binomial test of that row's promise alone. The result beside it"
            " also allows for the tolerance, and for the number of tests. Jeffreys' test"
            " is shown if there is room, and is always in --html and --format csv."
        )
    yield from _passes_outside_tolerance(model)
    unsure = [table for table in model.tables if (table.status == Status.INCONCLUSIVE).any()]
    if unsure:
        needed = np.concatenate([table.needed[~table.looks_wrong] for table in unsure])
        needed, unit = np.sort(needed[np.isfinite(needed)]), f"{unsure[0].unit}s"
        countable = len(needed) and not unsure[0].in_time
        size = f"; about {needed[len(needed) // 2]:,.0f} would do" if countable else ""
        yield note(f"A slice that neither passes nor fails has too few {unit} to be sure{size}.")


def _passes_outside_tolerance(model: ModelAudit) -> Iterator[Block]:
    """Why a slice passes although it is clearly off, told by the worst such slice."""
    for table in model.tables:
        (least, most), rate = table.tolerance, table.tested
        strays = np.flatnonzero((table.status == Status.PASS) & ((rate < least) | (rate > most)))
        if not len(strays):
            continue
        index = int(strays[abs(rate - table.promised)[strays].argmax()])
        (_, low, high), promised = estimate_at(table.headline, index), table.promised[index]
        side, places = int(rate[index] > promised), share_places(promised)
        edge, gross = table.tolerance[side][index], table.gross[side][index]
        if low <= edge <= high and not low <= promised <= high:
            yield note(
                f"{table.condition(index)} is off, yet passes: its 95% CI reaches the tolerance,"
                f" which ends at {percent(edge, places)}, and rules out a gross error, which starts"
                f" at {percent(gross, places)}. --tolerance 0 fails any gap that is sure."
            )
            return


def discoveries(model: ModelAudit) -> Iterator[Block]:
    search, found = model.search, model.discovered
    if search is None:
        return
    candidates = counted(search.candidates, "candidate slice")
    among = f"among {candidates} of {counted(len(search.columns), 'column')}"
    if not search.columns:
        yield Heading("There are no columns to search")
    elif found:
        yield Heading(f"The search found {counted(len(found), 'failing slice')} {among}")
        for index, label in enumerate(found.labels):
            finding, rows = found.findings[index], counted(int(found.n[index]), "row")
            yield Paragraph(f"{label} ({rows}): {finding.evidence}: {finding.fault}")
            yield Command(as_flags({"where": found.options[index]}))
        yield note("If one of these columns is known only after the outcome, pass it to --ignore.")
    elif model.status == Status.FAIL:
        yield Heading(f"The search found nothing to add to the failures above, {among}")
    else:
        yield Heading(f"The search found no failing slice {among}")
    if search.left_out:
        reasons = [f"{name} ({why})" for name, why in search.left_out.items()]
        hidden = len(reasons) - _MOST_LEFT_OUT
        more = f" and {hidden:,} more" if hidden > 0 else ""
        yield note(f"Not searched: {', '.join(reasons[:_MOST_LEFT_OUT])}{more}.")
