"""An audit's answer in sentences: the verdict, the slice and the fault."""

from collections.abc import Iterator, Sequence

import numpy as np

from calib_cli.errors import listing
from calib_cli.inference.checks import STATUS_WORDS, Status
from calib_cli.render.document import Paragraph
from calib_cli.render.layouts.common import estimate_at, model_noun, place_text, status_text
from calib_cli.render.results import SliceResult
from calib_cli.report.audit import ModelAudit, RunInfo
from calib_cli.report.slices import Doubt, Finding, Slices
from calib_cli.text import capitalised, counted, percent, share_places


def worst_first(models: Sequence[ModelAudit]) -> list[ModelAudit]:
    def rank(model: ModelAudit) -> tuple[int, tuple[bool, ...], float]:
        doubt = doubt_of(model)
        doubted = (not doubt.is_sure, not doubt.stands_out) if doubt else (True, True, True)
        judged = model.failures()[:1] or [(table, 0) for table in model.all_slices[:1]]
        severity = max((table.severity[i].round(6) for table, i in judged), default=0)
        return -model.status, doubted, -severity

    return sorted(models, key=rank)


def doubt_of(model: ModelAudit) -> Doubt | None:
    found = model.doubt()
    return found[0].doubts[found[1]] if found else None


def answer(run: RunInfo, models: Sequence[ModelAudit]) -> str:
    """The whole run's answer. The models come worst first."""
    first = models[0]
    if len(models) == 1:
        return model_answer(run, first)
    nouns = f"{model_noun(run, len(models))}s"
    if first.status == Status.PASS:
        but = (
            f", but for {first.name} it looks wrong {place}"
            if (place := _place(run, first))
            else ""
        )
        which = "both" if len(models) == 2 else f"all {len(models):,}"
        return f"{which} {nouns} pass: no fault was {'proved' if but else 'found'}{but}"
    count = sum(model.status == first.status for model in models)
    failed = first.status == Status.FAIL
    one, many = ("fails", "fail") if failed else ("is inconclusive", "are inconclusive")
    lead = f"{count:,} of {len(models):,} {nouns} {many if count > 1 else one}"
    return f"{lead}. {first.name}: {model_answer(run, first)}"


def model_answer(run: RunInfo, model: ModelAudit) -> str:
    if failures := model.failures():
        return failure_text(run, *failures[0])
    place = "" if model.why_names_slice else _place(run, model)
    several = sum(len(table.doubts) for table in model.tables) > 1
    doubted = f". It looks {'most ' * several}wrong {place}" if place else ""
    if model.status == Status.PASS:
        assert model.overall
        return f"{model.summary}{_passed(model.overall)}{_slice_counts(model.tables)}{doubted}"
    if model.overall and np.isnan(model.overall.headline.value[0]):
        return model.why_inconclusive
    return "; ".join(filter(None, [model.summary, model.why_inconclusive])) + doubted


def _place(run: RunInfo, model: ModelAudit) -> str:
    """Where a model that does not fail looks wrong, unless that is over all rows."""
    found = model.doubt()
    if not found or found[0] is model.overall:
        return ""
    return _place_of(run, *found)


def context(run: RunInfo, model: ModelAudit) -> Iterator[Paragraph]:
    """What the answer leaves unsaid: a side untested, an overall gap, or why it looks wrong."""
    yield from _untested_side(run, model)
    if model.status == Status.FAIL:
        yield from _overall_gap(run, model)
        yield from _small_gaps(run, model)
    elif found := model.doubt():
        table, index = found
        doubt, is_whole = table.doubts[index], table is model.overall
        reason = ""
        if doubt.is_sure:
            size = run.settings["tolerance"]
            tolerance = "the tolerance" if size == "auto" else f"the tolerance of {size}"
            reason = f" That is surely off, but not proved to be beyond {tolerance}."
        elif not is_whole and not model.why_names_slice:
            reason = f" That may be chance: there are too few {table.unit}s to prove it."
        text = _finding_text(run, table, index, doubt.finding)
        # The answer has already given the headline rate of all rows.
        said = "" if is_whole and doubt.is_headline else f"{capitalised(text)}."
        if said or reason:
            yield Paragraph(f"{said}{reason}".strip())


def one_sided(run: RunInfo) -> str:
    ignored = run.settings.get("untested_side")
    return f"The test is one-sided: it ignores {ignored}." if ignored else ""


def _untested_side(run: RunInfo, model: ModelAudit) -> Iterator[Paragraph]:
    if not (text := one_sided(run)):
        return
    found = [(table, i) for table in model.all_slices for i in table.off_on_untested_side.tolist()]
    if found:
        table, index = max(found, key=lambda own: own[0].severity[own[1]])
        place = "overall" if table is model.overall else _place_of(run, table, index)
        others = f", as {'is' if len(found) == 2 else 'are'} {len(found) - 1:,} more"
        text += (
            f" Yet {table.headline_evidence(index)} {place}. That slice is far off on the ignored"
            f" side{others * (len(found) > 1)}; --sided two tests both sides."
        )
    yield Paragraph(text)


def _place_of(run: RunInfo, table: Slices, index: int) -> str:
    return place_text(table.where[index], table.condition(index), run.input.get("horizon_step", ""))


def _overall_gap(run: RunInfo, model: ModelAudit) -> Iterator[Paragraph]:
    """The rate of all rows, if it is clearly off and no failure that is quoted says so."""
    overall = model.all_slices[0]
    value, low, high = estimate_at(overall.headline, 0)
    promised = float(overall.promised[0])
    if overall.fails_by_headline(0) or low <= promised <= high or not overall.strays(0):
        return
    places = share_places(promised)
    figures = f"95% CI {percent(low, places)} to {percent(high, places)}"
    has_ratio = any(name.startswith("observed_over_expected") for name in model.main_metrics)
    # The promise of a share of draws is not the forecast that the metric divides by.
    if (
        has_ratio
        and promised
        and not ("thresholds" in run.input and "samples" in run.input["columns"])
    ):
        figures += f"; O/E {value / promised:.2f}" * (promised != 1)
    rows = "the rows kept" if run.settings["where"] else "all rows"
    yield Paragraph(f"Over {rows}, {model.summary} ({figures}).")


def _small_gaps(run: RunInfo, model: ModelAudit) -> Iterator[Paragraph]:
    """Rare errors can be far off in their odds, yet too few to matter to a classifier's user."""
    shown = (table.shown([*table.findings]) for table in model.all_slices if table.findings)
    if run.kind == "multiclass" and all((abs(s.value - s.promised) < 0.01).all() for s in shown):
        yield Paragraph(
            "Every gap that fails is under one point. If that is too small to matter, add"
            " --tolerance 0.01."
        )


def failure_text(run: RunInfo, table: Slices, index: int) -> str:
    return _finding_text(run, table, index, table.findings[index])


def _finding_text(run: RunInfo, table: Slices, index: int, finding: Finding) -> str:
    kept = listing(run.settings["where"], 3)
    if table.where[index]:
        place = _place_of(run, table, index)
        there = "" if ":" in finding.fault else " there"
    elif kept:
        place, there = f"in the rows with {kept}", ""
    else:
        return f"{finding.evidence}{'' if finding.in_band else ' overall'}: {finding.fault}"
    if finding.in_band:
        return f"{place}, {finding.evidence}: {finding.fault}"
    return f"{finding.evidence} {place}: {finding.fault}{there}"


def other_failures(run: RunInfo, model: ModelAudit, most: int) -> Iterator[Paragraph]:
    """The failures after the first, less those that repeat the fault of all rows or of a search."""
    whole = model.overall.findings.get(0) if model.overall else None
    untold = [
        (table, index)
        for table, index in model.failures()[1:]
        if table is not model.discovered
        and (table is model.overall or not whole or table.findings[index].fault not in whole.fault)
    ]
    untold.sort(key=lambda own: own[0] is not model.overall)
    yield from (Paragraph(f"Also, {failure_text(run, *own)}.") for own in untold[:most])


def slice_result(run: RunInfo, model: ModelAudit, table: Slices, index: int) -> SliceResult:
    """All rows carry every metric, and a slice those of its table's columns."""
    whole, status = table is model.overall, STATUS_WORDS[table.status[index]]
    message = table.untested or status_text(table, index)
    if index in table.findings:
        message = f"{failure_text(run, table, index)}. {table.findings[index].next_step}"
    elif whole and model.status == Status.INCONCLUSIVE:
        status, message = model.verdict, model_answer(run, model)
    numbers = {
        "rows": table.n[index],
        "observed_ratio": table.headline.value[index],
        "promised_ratio": table.promised[index],
    }
    names = table.metrics.keys() if whole else model.display.columns.values()
    metrics = {name: table.metrics[name].value[index] for name in names if name in table.metrics}
    label = table.labels[index]
    return SliceResult(model.name or "", table.name, label, status, message, numbers, metrics)


def _passed(overall: Slices) -> str:
    """What a pass has shown, which is less than that the forecasts are calibrated."""
    shown, low, high = estimate_at(overall.headline, 0)
    promised, tested = float(overall.promised[0]), float(overall.tested[0])
    places = share_places(promised)
    if not overall.gross[0][0] <= shown <= overall.gross[1][0] or shown == 1 > tested:
        return f", or {percent(tested, places)} with ties or censoring allowed for: no fault found"
    interval = f"95% CI {percent(low, places)} to {percent(high, places)}"
    beyond = "" if low <= promised <= high else " beyond the tolerance"
    return f": no fault found{beyond} ({interval})"


def _slice_counts(tables: Sequence[Slices]) -> str:
    tested = [table for table in tables if not table.untested]
    total = sum(map(len, tested))
    unsure = [table.looks_wrong[table.status == Status.INCONCLUSIVE] for table in tested]
    count, wrong = sum(map(len, unsure)), sum(int(own.sum()) for own in unsure)
    if not total:
        return ""
    if not count:
        return "; the one slice passes" if total == 1 else f"; all {total:,} slices pass"
    if count == total > 1:
        text = f"; all {total:,} slices are inconclusive"
    else:
        verb = "is" if count == 1 else "are"
        text = f"; {count:,} of {counted(total, 'slice')} {verb} inconclusive"
    if 0 < wrong < count:
        text += f", and {wrong:,} of those {'looks' if wrong == 1 else 'look'} wrong"
    return text
