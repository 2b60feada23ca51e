"""Before and after on the held-out rows, then the correction that was saved."""

from collections.abc import Callable, Iterator

import numpy as np

from calib_cli.inference.checks import STATUS_WORDS, Status
from calib_cli.io.names import fold_name
from calib_cli.io.reshaping.where import column_of
from calib_cli.io.source import PLACES
from calib_cli.render.document import (
    Block,
    Column,
    Heading,
    Headline,
    Paragraph,
    Table,
    note,
)
from calib_cli.render.layouts.common import (
    input_line,
    place_text,
    rows_text,
    settings_table,
    slices_table,
    status_text,
)
from calib_cli.render.next_commands import next_command, unused
from calib_cli.report.audit import ModelAudit
from calib_cli.report.recalibrate import (
    HARMS,
    HELPS,
    MENDED,
    UNCHANGED,
    UNCHECKED,
    Check,
    ModelCorrection,
    RecalibrateReport,
    worst_of,
)
from calib_cli.report.slices import Slices
from calib_cli.text import UNDEFINED, counted, level_text, number, percent, share_places

_MOST_MODELS_IN_FULL = 4
_OPENING = ("encoding", "sheet", "separator", "decimal", "missing", "date_order", "accumulation")


def layout(report: RecalibrateReport, most_rows: int) -> Iterator[Block]:
    # Harm comes first, and then what the map corrects.
    models = sorted(report.models, key=lambda own: (own.effect != HARMS, own.method == UNCHANGED))
    status = "fail" if report.is_refused else None
    if len(models) == 1:
        yield Headline(_answer(models[0]), status)
        yield note(f"{input_line(report.run, None).text} · {rows_text(models[0].rows)}")
        yield from _next_step(report)
        yield from _model(models[0], most_rows)
        return
    yield Headline(_summary(models), status)
    yield input_line(report.run, None)
    yield from _next_step(report)
    yield _models(models[:most_rows])
    for model in models[:_MOST_MODELS_IN_FULL]:
        yield Heading(model.name or "")
        yield Paragraph(_answer(model) + ".")
        yield from _model(model, most_rows)
    yield from _more(len(models) - _MOST_MODELS_IN_FULL, "model")


def appendix(report: RecalibrateReport) -> Iterator[Block]:
    yield settings_table(report.run)


def _summary(models: list[ModelCorrection]) -> str:
    def count(*effects: str) -> int:
        return sum(model.effect in effects for model in models)

    others = {
        "harms {:,}": count(HARMS),
        "leaves {:,} unchanged": sum(model.method == UNCHANGED for model in models),
        "is unproved for {:,}": count(UNCHECKED),
    }
    helps = f"The correction helps {count(MENDED, HELPS):,} of {len(models):,} models"
    return ", ".join([helps, *(words.format(n) for words, n in others.items() if n)])


def _answer(model: ModelCorrection) -> str:
    check, name = model.check, f"The {model.tried} correction"
    if model.method == UNCHANGED:
        if check and check.effect == HARMS:
            return f"Left unchanged: a correction did harm on the held-out rows: {_harm(check)}"
        if model.tried:
            return "Left unchanged: a correction does not help in the latest period"
        if model.failed or (check and check.is_needed):
            return "Left unchanged: the forecasts are off, but every correction scores worse"
        return "Left unchanged: these rows show no fault to correct"
    if check is None:
        return f"{name} is fitted but not checked: too few rows or clusters to hold any out"
    return f"{name} {_effect(check, model.failed)}"


def _verdicts(check: Check) -> str:
    return f"{check.before.verdict} before, {check.after.verdict} after"


def _harm(check: Check) -> str:
    return check.harm or _verdicts(check)


def _effect(check: Check, all_failed: bool) -> str:
    verdicts = _verdicts(check)
    failed, fails = (audit.status == Status.FAIL for audit in check.audits.values())
    before, after = check.scores
    if check.effect == MENDED:
        return f"mends these forecasts: {verdicts}"
    rises = f"{check.score} rises from {number(before)} to {number(after)}"
    if check.effect == HELPS:
        if after > before and not fails:
            return f"improves calibration, but {rises}"
        if failed or check.settled:
            return (
                "helps, but the forecasts still fail"
                if check.still_fails
                else f"helps on the held-out rows: {verdicts}"
            )
        lowers = f"lowers {check.score} by {1 - after / before:.0%}"
        return f"helps: it {lowers}" if all_failed else f"{lowers}, though nothing failed"
    if check.effect == UNCHECKED:
        if check.clears_all:
            return "removes the failure, but too few rows were held out to confirm that"
        return "looks better, but too few rows were held out to be sure"
    if check.effect == HARMS:
        return f"makes these forecasts worse: {_harm(check)}"
    if failed and not fails:
        return f"does not help: {rises}"
    if fails or (check.all_after and not check.clears_all):
        return "does not help: the forecasts still fail"
    return f"does not help: {'' if all_failed else 'no failure before, '}no clear gain"


def _models(models: list[ModelCorrection]) -> Table:
    rows, statuses = [], []
    score = next((model.check.score for model in models if model.check), "") or "score"
    for model in models:
        check = model.check
        effect = "unchanged" if model.method == UNCHANGED else model.effect.replace("_", " ")
        verdicts = [a.verdict for a in check.audits.values()] if check else [UNDEFINED] * 2
        scores = " → ".join(map(number, check.scores)) if check else UNDEFINED
        if check and model.method == UNCHANGED:
            verdicts[1], scores = verdicts[0], number(check.scores[0])
        whole = model.audit.verdict if model.audit else UNDEFINED
        verdicts = [own.replace("inconclusive", "unclear") for own in (whole, *verdicts)]
        rows.append([model.name or "", *verdicts, scores, effect])
        statuses.append({MENDED: "pass", HARMS: "fail"}.get(model.effect))
    words = [Column(header, False) for header in ("model", "all rows", "held out", "after")]
    return Table([*words, Column(score, spare=1), Column("", False)], rows, statuses)


def _failure(model: ModelCorrection) -> Iterator[Block]:
    """What the audit of all rows proves, where the held-out rows do not show it."""
    check = model.check
    is_shown = check and check.failing[0] and (check.clears_all or not check.all_after)
    if not (model.audit and model.failed) or is_shown:
        return
    text = f"An audit of all rows fails{_worst_finding(model.audit)}."
    if check and check.all_after and model.method != UNCHANGED:
        if check.clears_all:
            text += " Once corrected they no longer fail, though the fit has seen them."
        else:
            text += f" Once corrected they still fail{_worst_finding(check.all_after)}."
    yield Paragraph(text)


def _worst_finding(audit: ModelAudit) -> str:
    table, index = audit.failures()[0]
    where = table.where[index]
    place = f" {place_text(where, table.condition(index))}" if where else ""
    return f"{place}: {table.findings[index].evidence}"


def _model(model: ModelCorrection, most_rows: int) -> Iterator[Block]:
    yield from _failure(model)
    if model.check and model.check.change_in_time:
        since = model.check.rows_since
        yield Paragraph(
            f"{model.check.change_in_time} A correction from the earlier rows harms the later ones"
            + (f", so only those from {since} on are used." if since else ".")
        )
    if model.check and model.tried:
        yield from _check(model.check, most_rows)
    elif model.check:
        audit = model.check.before
        yield Paragraph(f"On {_held_out(model.check)}: {audit.verdict}; {audit.summary}.")
    if model.method == UNCHANGED:
        return
    banded = " and ".join(name for name, edges in model.bands.items() if edges)
    form = model.form + (f" by {banded}" if banded else "")
    share = "all" if model.overall.rows == model.rows.used else f"{model.overall.rows:,} of"
    yield Heading(f"The correction: {form}, fitted on {share} {counted(model.rows.used, 'row')}")
    groups = sorted(model.groups, key=lambda group: -group.rows)[:most_rows]
    for table in model.audit.tables[:1] if model.audit else ():
        if table.is_graded:
            promised = dict(zip(table.labels, table.promised, strict=True))
            groups.sort(key=lambda group: promised.get(group.label, 0))
    fits = [model.overall, *groups]
    title = ", ".join(fits[-1].where)
    rows = [[fit.label, f"{fit.rows:,}", fit.words or "as overall"] for fit in fits]
    yield Table([Column(title, False), Column("n"), Column("correction", False)], rows)
    yield from _more(len(model.groups) - most_rows, "group")
    if model.chosen_on:
        rows_used = counted(model.chosen_on, "other row")
        yield note(f"{rows_used} chose it, so that the conformal guarantee holds.")
    if model.kept:
        yield note(f"Corrected values stay {model.kept}, as the outcomes do.")


def _held_out(check: Check) -> str:
    rows = counted(check.after.rows.used, "row")
    return f"the latest {rows}, from {check.since}" if check.since else f"{rows} held out at random"


def _check(check: Check, most_rows: int) -> Iterator[Block]:
    before, after = check.before, check.after
    yield Heading(f"Before → after, on {_held_out(check)}")
    overall = before.all_slices[0], after.all_slices[0], 0
    if not after.tables:
        yield _side_by_side("", [overall], check)
    for at, (old, new) in enumerate(zip(before.tables, after.tables, strict=True)):
        if old.labels == new.labels:
            pairs = ((old, new, index) for index in worst_of(old, new, most_rows).tolist())
            yield _side_by_side(new.title, [*[overall] * (at == 0), *pairs], check)
        else:
            # Bins of the forecast itself move with the correction.
            shown = np.sort(new.worst_first()[:most_rows]).tolist()
            rows = [(new.labels[index], new, index, None) for index in shown]
            yield slices_table(f"{new.title}, after", rows, after.display)
        yield from _more(len(new) - most_rows, "slice")
    yield from _levels(check)
    if np.isfinite(check.change).all():
        low, high = map(number, check.change)
        text = f"{check.score} changes by {low} to {high} (95% CI). Lower is better."
        if check.harm and check.change[0] <= 0:
            text += " Harm takes less proof than this, and is also sought among the small series."
        yield note(text)
    for table in after.all_slices:
        if table.findings:
            index = int(table.worst_first()[0])
            finding = table.findings[index]
            yield Paragraph(f"Failing after, {table.condition(index)}: {finding.evidence}.")
            break
    if after.why_inconclusive:
        yield Paragraph(f"The verdict after is open: {after.why_inconclusive}.")


def _levels(check: Check) -> Iterator[Block]:
    """The tables of slices follow one level. This shows each, if the forecasts have several."""
    old, new = (audit.all_slices[0].metrics for audit in check.audits.values())
    rows = []
    for name in old:
        metric, _, level = name.partition("@")
        names = f"coverage@{level}", f"mean_width@{level}", name
        if metric == "interval_score" and all(own in old and own in new for own in names):
            cells = (
                " → ".join(show(float(metrics[own].value[0])) for metrics in (old, new))
                for own, show in zip(names, (percent, number, number), strict=True)
            )
            rows.append([level_text(float(level)), *cells])
    if len(rows) > 1:
        yield Table([Column("level", False), *map(Column, ("coverage", "width", "score"))], rows)


def _side_by_side(title: str, rows: list[tuple[Slices, Slices, int]], check: Check) -> Table:
    usual, score = share_places(float(rows[0][1].promised[0])), check.score
    places = min(share_places(*(float(old.promised[i]) for old, _, i in rows)), max(usual, 3))

    def both(cell: Callable[[Slices, int], str]) -> list[str]:
        return [" → ".join(filter(None, [cell(old, i), cell(new, i)])) for old, new, i in rows]

    def rate(table: Slices, index: int) -> str:
        return percent(table.headline.value[index], places)

    def mean_score(table: Slices, index: int) -> str:
        return number(float(table.metrics[score].value[index])) if score in table.metrics else ""

    promises = ([percent(table.promised[i], places) for table in pair] for *pair, i in rows)
    return Table.of(
        (Column(title, False), (new.labels[index] for _, new, index in rows)),
        (Column("n", spare=3), (f"{new.n[index]:,}" for _, new, index in rows)),
        (
            Column(check.after.display.rate),
            (" → ".join(dict.fromkeys([rate(old, i), rate(new, i)])) for old, new, i in rows),
        ),
        (Column("promised", spare=2), (" → ".join(dict.fromkeys(pair)) for pair in promises)),
        (Column(score.partition("@")[0].replace("interval_", ""), spare=1), both(mean_score)),
        (Column("", False), both(_status)),
        statuses=[STATUS_WORDS[new.status[index]] for _, new, index in rows],
    )


def _status(table: Slices, index: int) -> str:
    return "unclear" if table.status[index] == Status.INCONCLUSIVE else status_text(table, index)


def _more(count: int, noun: str) -> Iterator[Block]:
    if count > 0:
        yield note(f"… and {counted(count, 'more ' + noun)}. The JSON has all.")


def _next_step(report: RecalibrateReport) -> Iterator[Block]:
    save = report.asked_path or unused("fix.json")
    if report.is_refused:
        lead = "Nothing was saved. Fit on rows more like the new ones. Or, to save it all the same:"
        yield from next_command(report, lead, "recalibrate", save=save, force=True)
    elif not any(model.effect in (MENDED, HELPS, UNCHECKED) for model in report.models):
        reason = "these rows give no reason to apply a map"
        if any(model.failed for model in report.models):
            reason = "no correction was shown to mend what the audit finds"
        saved = f"Saved to {report.path}, though" if report.path else "Nothing was saved, and"
        yield Paragraph(f"{saved} {reason}.")
        if any(own.failed and own.check and not own.check.failing[0] for own in report.models):
            words = "The held-out rows do not show the fault, so it may have passed. To keep watch:"
            yield from next_command(report, words, "monitor", state=unused("calib.state"))
    elif report.path is None:
        lead = "Nothing was saved. To keep the correction:"
        yield from next_command(report, lead, "recalibrate", save=save)
    else:
        does = f"add a {report.new_column} to" if report.new_column else "correct"
        lead = f"Saved to {report.path}. To {does} forecasts, these or new ones:"
        # The map says how to read the forecasts, but not how to open their files.
        given = report.invocation.options
        opening = {name: given[name] for name in _OPENING if name in given}
        # A model or a file that --where left out must not get this correction.
        named = str(report.run.input["columns"].get("model", "")).split(",")
        models = set(map(fold_name, [*named, *PLACES]))
        chosen = (text for text in given.get("where", ()) if fold_name(column_of(text)) in models)
        opening["where"] = tuple(chosen)
        if "nearest_grid_points" in report.run.input:
            opening["truth"] = given.get("truth")
        files = report.invocation.files
        out = unused(
            "corrected.csv" if files and files[0].endswith(".csv") else "corrected.parquet"
        )
        yield from next_command(
            report, lead, "apply", before=[report.path], keep=False, **opening, out=out
        )
