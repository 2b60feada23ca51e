"""The layout of `calib monitor`: the answer, each alarm, the slices, and the trend."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby, pairwise

import numpy as np
from rich.cells import cell_len, set_cell_size

from calib_cli.engine.usable_rows import RowCount
from calib_cli.errors import listing
from calib_cli.options import as_flags
from calib_cli.render.document import Block, Column, Headline, Paragraph, Table, note
from calib_cli.render.layouts.advice import Step, with_each_series
from calib_cli.render.layouts.common import input_line, place_text, points, rows_text
from calib_cli.render.next_commands import next_command
from calib_cli.render.results import SliceResult
from calib_cli.report.monitor import (
    Alarm,
    Batch,
    LogStatus,
    MonitorReport,
    RecentGap,
    missing_outcomes_advice,
)
from calib_cli.text import UNDEFINED, capitalised, counted, number, percent, share_places

_MOST_ALARMS = 3
_MOST_TRENDS = 3
_MOST_WAITING = 6
_LATEST = 7
_POOLED_ROWS = 5
_WIDEST_HEADER = 18


def layout(report: MonitorReport, most_rows: int) -> Iterator[Block]:
    yield _headline(report)
    for index, alarm in enumerate(report.alarms_by_news[:_MOST_ALARMS]):
        lead = f"{_finding(report, alarm)}. " if index else ""
        yield Paragraph(lead + _onset(report, alarm) + ("" if index else _scope(report, alarm)))
    if report.alarm:
        if (gap := report.recent_gap) and gap.began > report.alarms_by_news[0].began:
            yield Paragraph(f"More recently: {_gap_text(report, gap)}.")
        yield from _advice(report, report.alarms_by_news[0])
    elif report.recent_gap and report.recent_gap.hidden_by:
        yield _hidden(report, report.recent_gap)
    elif report.recent_gap:
        yield from _unproved(report, report.recent_gap)
    elif len(report.batches) > report.start:
        yield _no_proof(report)
    if report.log and report.log.stalled:
        yield Paragraph(report.log.stalled)
    if report.given:
        yield Paragraph(_batch_line(report, report.given))
    yield input_line(report.run, None)
    promised = report.standing[:, 2][report.standing[:, 0] > 0]
    places = share_places(float(np.median(promised))) if len(promised) else 1
    if len(promised):
        yield from _slices(report, places, most_rows)
    if len(report.batches) > 1 or report.resets:
        yield _trend(report, places)
    if report.log:
        yield from _log(report, report.log)
    yield from _cleared(report)


def results(report: MonitorReport) -> Iterator[SliceResult]:
    """Each slice over the batches since the last reset. It fails while its alarm stands."""
    alarms = {alarm.slice: alarm for alarm in report.alarms}
    names = "rows", "observed_ratio", "promised_ratio", "log10_evidence"
    for index, (monitored, point) in enumerate(zip(report.slices, report.standing, strict=True)):
        status, message = ("pass", "") if point[0] else ("inconclusive", "No rows are counted yet.")
        if alarm := alarms.get(index):
            status, message = "fail", f"{_finding(report, alarm)}. {_onset(report, alarm)}"
        by = ", ".join(monitored.where)
        label = monitored.condition.removeprefix(f"{by} ").removeprefix("= ")
        numbers = dict(zip(names, point.tolist(), strict=True))
        yield SliceResult(monitored.model or "", by, label, status, message, numbers)


def _advice(report: MonitorReport, alarm: Alarm) -> Iterator[Block]:
    if report.invocation.files:
        since = _since(report, alarm.began)
        words = (
            f"Next, to name the fault, audit {'the rows since then' if since else 'these rows'}:"
        )
        yield from Step(words, "audit", {}, since).blocks(report)
    words = "Every run exits 1 until you clear the alarm, for one slice or for all:"
    state, name = report.run.settings["state"], report.slices[alarm.slice].name
    clear = partial(next_command, report, command="monitor", data=(), keep=False, state=state)
    yield from clear(words, acknowledge=name)
    yield from clear("", reset=True)
    if len(models := {own.model for own in report.slices}) > 1:
        column = report.run.settings["model"].split(",")[0] or "model"
        yield Paragraph(
            f"All {len(models):,} models in these rows are watched. To watch only the one that you"
            f" use, add --where {column}=NAME, with a new --state."
        )


def _since(report: MonitorReport, batch: int) -> list[str]:
    """The --where clause that keeps a log's rows from this batch on."""
    if not (start := report.batches[batch - 1].period):
        return []
    if (unit := report.run.settings["every"]) in ("month", "quarter", "year"):
        year, _, part = start.partition("-")
        month = 3 * int(part[1]) - 2 if unit == "quarter" else int(part or 1)
        start = f"{year}-{month:02}-01"
    return [f"{report.run.settings['date']}>={start}"]


def _hidden(report: MonitorReport, gap: RecentGap) -> Paragraph:
    advice = missing_outcomes_advice(report.run.input["columns"], bool(report.log))
    return Paragraph(
        f"That is far from the promise. But {percent(gap.hidden_by, 0)} of those rows have no"
        " outcome, and count in the forecast's favour, so an alarm may never come."
        f" {advice} To count these rows again, give a new --state."
    )


def _unproved(report: MonitorReport, gap: RecentGap) -> Iterator[Block]:
    words, cluster = (
        "That is far from the promise, but not yet proof.",
        report.run.settings["cluster"],
    )
    if report.clustered_by_time:
        words += (
            " The rows of one period may all miss together, so they count as one, or as several"
            " once earlier periods show that they do not."
        )
    elif cluster not in (None, "none"):
        words += " The rows of one cluster may all miss together, so they count as one."
    if not report.invocation.files:
        yield Paragraph(f"{words} To settle it sooner, audit those rows.")
        return
    how = "run:" if report.log else "run this on all the files since then:"
    step = Step(f"{words} To settle it sooner, {how}", "audit", {}, _since(report, gap.began))
    yield from step.blocks(report)
    yield Paragraph(
        "Those rows were picked for their gap, so a narrow failure may be chance. If the audit"
        " cannot tell, only more rows can: keep this monitor running."
    )


def _no_proof(report: MonitorReport) -> Paragraph:
    """Evidence above 1 has grown, which it is not expected to while the promise is kept."""
    evidence, words = report.standing[:, 3], "That is no proof of calibration"
    if evidence[index := int(evidence.argmax())] > 0:
        words += (
            f", and the evidence against {report.slices[index].name} has grown to"
            f" {_evidence(evidence[index])} of the {report.threshold:,.4g} that an alarm takes"
        )
    if series := with_each_series(report.run)[-1:]:
        words += f". To notice a fault in one series, add {as_flags({'group': series})}"
        words += ", with a new --state"
    return Paragraph(f"{words}.")


def _headline(report: MonitorReport) -> Headline:
    if report.alarms:
        others = len(report.alarms) - 1
        more = f" (and {counted(others, 'more alarm')})" if others else ""
        return Headline(_finding(report, report.alarms_by_news[0]) + more, "fail")
    if report.log and report.log.stalled:
        return Headline("The log is not being counted", "inconclusive")
    if not report.batches:
        return Headline("No period is ripe yet")
    if len(report.batches) == report.start:
        kept = report.count_text(len(report.batches))
        return Headline(f"Reset: no alarm stands, and the history of {kept} is kept")
    if gap := report.recent_gap:
        text = f"No alarm yet, but {_gap_text(report, gap)}"
        return Headline(text, "inconclusive") if gap.hidden_by else Headline(text)
    # A monitor can prove a fault and never its absence, so it shows the rate in place of a pass.
    return Headline(report.calm_text + _furthest_rate(report))


def _gap_text(report: MonitorReport, gap: RecentGap) -> str:
    monitored, places = report.slices[gap.slice], share_places(gap.promised)
    place = f" {place_text(monitored.where, monitored.condition)}" if monitored.where else ""
    return (
        f"{percent(gap.observed, places)} {report.rate} since {report.batch_text(gap.began)}"
        f"{place}, against {percent(gap.promised, places)}"
        f" promised{f' by {monitored.model}' if monitored.model else ''}"
    )


def _furthest_rate(report: MonitorReport) -> str:
    """The overall rate so far, of the model that is furthest from its promise."""
    _, rates, promised, _ = report.standing.T
    whole = [i for i, own in enumerate(report.slices) if not own.where and np.isfinite(rates[i])]
    if not whole:
        return ""
    index = max(whole, key=lambda i: abs(rates[i] - promised[i]))
    model, places = report.slices[index].model, share_places(float(promised[index]))
    return (
        f": {percent(rates[index], places)} {report.rate} so far, against "
        f"{percent(promised[index], places)} promised{f' by {model}' if model else ''}"
    )


def _finding(report: MonitorReport, alarm: Alarm) -> str:
    monitored = report.slices[alarm.slice]
    place = place_text(monitored.where, monitored.condition)
    some = " at some horizons" * report.clustered_by_time
    text = alarm.finding + (f"{some} {place}" if monitored.where else some or " overall")
    return capitalised(text) if monitored.model is None else f"{monitored.model}: {text}"


def _onset(report: MonitorReport, alarm: Alarm) -> str:
    began, raised = report.batches[alarm.began - 1], report.batches[alarm.raised - 1]
    if began.period:
        return f"It began at about {began.period}. The rows of {raised.period} raised the alarm."
    source = ", ".join([began.name, *began.where, f"run {_time(began.time)} UTC"])
    by = "That batch" if alarm.raised == alarm.began else f"Batch {alarm.raised:,}"
    return f"It began at about batch {alarm.began:,} ({source}). {by} raised the alarm."


def _scope(report: MonitorReport, alarm: Alarm) -> str:
    """Which rows the alarm's rate is about, where that is not plain."""
    at = ", at the horizons that show it best" * report.clustered_by_time
    is_old = alarm.raised < len(report.batches)
    text = f" The rate above is that of this stretch{at}." if is_old or at else ""
    rate, promised = alarm.headline_rates(report.batches)
    places = share_places(promised) if math.isfinite(rate) else 0
    if not places or percent(rate, places) == percent(alarm.observed, places):
        return text
    return (
        f"{text} In all, the stretch has {percent(rate, places)} {report.rate}, against"
        f" {percent(promised, places)} promised."
    )


def _batch_line(report: MonitorReport, given: Sequence[Batch]) -> str:
    left_out = sum((Counter(batch.rows.left_out) for batch in given), Counter[str]())
    first, rows = given[0], rows_text(RowCount(sum(own.rows.used for own in given), left_out))
    if report.action == "repeated":
        return (
            f"Already seen as batch {first.number:,} ({first.name}), so not counted again: {rows}."
        )
    if not first.period:
        return f"Added batch {first.number:,} ({first.name}): {rows}."
    many = f"{report.count_text(len(given))}, " if len(given) > 1 else ""
    return f"Added {many}{_range(first.name, given[-1].name)}: {rows}."


def _range(first: str, last: str) -> str:
    return first if first == last else f"{first} to {last}"


def _log(report: MonitorReport, log: LogStatus) -> Iterator[Block]:
    """The periods that wait, with neighbours that wait for the same thing in one row."""
    rows = []
    for reason, run in groupby(log.waiting, lambda own: own.waits_for):
        periods, counts, missing, _ = zip(*run, strict=True)
        rows.append(
            [_range(periods[0], periods[-1]), f"{sum(counts):,}", f"{sum(missing):,}", reason]
        )
    if len(rows) > _MOST_WAITING:
        rows[_MOST_WAITING - 2 : -1] = [["…", "", "", ""]]
    if rows:
        columns = Column("rows", spare=1), Column("without outcome")
        yield Table([Column("waiting", False), *columns, Column("for", False)], rows)
    if any(own.waits_for == "a later period" for own in log.waiting):
        yield note(
            "The last of these may still get more forecasts. A period is counted once the newest"
            " forecasts in the log start after it."
        )
    if any(own.waits_for == "outcomes" for own in log.waiting) and not log.stalled:
        yield note(
            f"A period waits for its outcomes for at most --wait {log.wait}."
            if log.wait
            else "If some outcomes never come, say how long they may take, as in --wait 30d."
        )
    if log.changed:
        yield note(f"Changed after their turn to be counted: {listing(log.changed[::-1], 5)}.")
    if log.lost:
        yield note(f"Left the log uncounted: {listing(log.lost[::-1], 5)}.")


def _cleared(report: MonitorReport) -> Iterator[Block]:
    since = [alarm for alarm in report.history if alarm.raised > report.start]
    for alarm in [alarm for alarm in since if alarm.acknowledged][-_MOST_ALARMS:]:
        name, raised = report.slices[alarm.slice].name, report.batch_text(alarm.raised)
        when = _time(alarm.acknowledged or "")
        yield note(f"The alarm of {raised} in {name} was acknowledged on {when} UTC.")
    if report.resets:
        earlier = len(report.history) - len(since)
        kept = f" The JSON has {counted(earlier, 'earlier alarm')}." if earlier else ""
        when = f"after {report.batch_text(report.start)}, on {_time(report.resets[-1].time)} UTC"
        yield note(f"Last reset {when}.{kept}")


def _time(stamp: str) -> str:
    return stamp[:16].replace("T", " ")


def _evidence(log10: float) -> str:
    if math.isinf(log10):
        return UNDEFINED
    return "<0.01" if log10 < -2 else ">1,000,000" if log10 > 6 else number(10**log10, 2)


def _slices(report: MonitorReport, places: int, most_rows: int) -> Iterator[Block]:
    # The rates over all batches may look sound, so an alarm's row names what drifted.
    alarming = {
        alarm.slice: f"from {report.batch_text(alarm.began)}: {alarm.finding}"
        for alarm in report.alarms
    }
    order = [index for index in report.by_concern() if report.standing[index, 0]]
    leading = [index for index in report.leading(most_rows) if report.standing[index, 0]]
    shown = list(dict.fromkeys([*leading, *order]))[:most_rows]
    if len(shown) == len(order):
        models = list(dict.fromkeys(monitored.model for monitored in report.slices))
        shown.sort(key=lambda index: (models.index(report.slices[index].model), index))
    latest = {int(row[0]): row[2] for row in report.batches[-1].trend}
    counts, rates, promised, evidence = report.standing[shown].T
    title = "since the reset" if report.resets else "so far" if report.log else "all batches"
    last = report.batches[-1].period or "last batch"
    yield Table.of(
        (Column(title, False), (report.slices[index].name for index in shown)),
        (Column("n", spare=2), (f"{n:,.0f}" for n in counts)),
        (Column(report.rate), (percent(rate, places) for rate in rates)),
        (Column("gap", spare=3), (points(gap, places) for gap in rates - promised)),
        (Column(last, spare=1), (percent(latest.get(i, math.nan), places) for i in shown)),
        (Column("evidence"), map(_evidence, evidence)),
        (Column("", False), ("ALARM" if index in alarming else "" for index in shown)),
        statuses=["fail" if index in alarming else None for index in shown],
    )._replace(remarks=[alarming.get(index, "") for index in shown])
    hidden = len(order) - len(shown)
    more = f"… and {hidden:,} more in the JSON. " if hidden else ""
    yield note(f"{more}Evidence of {report.threshold:,.4g} or more raises an alarm.")


def _trend(report: MonitorReport, places: int) -> Table:
    """The latest batches one by one, and the earlier ones pooled in a few stretches."""
    count, slices = len(report.batches), report.leading(_MOST_TRENDS)
    earlier = max(count - _LATEST, 0)
    starts = {
        *range(1, earlier + 1, -(-earlier // _POOLED_ROWS) or 1),
        *range(earlier + 1, count + 1),
    }
    marks = {alarm.began: "drift began" for alarm in report.alarms_by_news[:1]}
    marks |= {alarm.raised: "ALARM" for alarm in report.alarms_by_news[:1]}
    if 0 < report.start < count:
        marks.setdefault(report.start + 1, "after reset")
    edges = sorted({*starts, *marks, count + 1})
    rows = []
    for first, end in pairwise(edges):
        numbers = f"{first:,}" if end == first + 1 else f"{first:,}–{end - 1:,}"
        began, ended = report.batches[first - 1], report.batches[end - 2]
        labels = [_range(began.name, ended.name)] if report.log else [numbers, _time(began.time)]
        rates = (percent(_pooled(report, index, first, end), places) for index in slices)
        rows.append([*labels, *rates, marks.get(first, "")])
    columns = [Column("batch", False), Column("run (UTC)", False, spare=1)]
    columns = [Column(_short(report.run.settings["date"]), False)] if report.log else columns
    names = (_short(report.slices[index].name) for index in slices)
    columns += [Column(name, spare=rank and rank + 1) for rank, name in enumerate(names)]
    statuses = ["fail" if row[-1] == "ALARM" else None for row in rows]
    return Table([*columns, Column("", False)], rows, statuses)


def _pooled(report: MonitorReport, index: int, first: int, end: int) -> float:
    batch, n, rate = report.trends.get(index, np.empty((0, 3)))[:, :3].T
    within = (first <= batch) & (batch < end)
    return float(np.average(rate[within], weights=n[within])) if within.any() else math.nan


def _short(name: str) -> str:
    if cell_len(name) <= _WIDEST_HEADER:
        return name
    half = _WIDEST_HEADER // 2
    return f"{set_cell_size(name, half - 1)}…{set_cell_size(name[::-1], half)[::-1]}"
