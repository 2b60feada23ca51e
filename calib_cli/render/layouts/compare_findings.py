"""A comparison's answer in sentences: the best model, who fell behind, and what to do."""

from collections.abc import Iterator, Sequence

import numpy as np

from calib_cli.binding.transform import TRANSFORMABLE
from calib_cli.inference.checks import Status
from calib_cli.inference.paired_test import FLOAT_NOISE
from calib_cli.render.document import Block, Headline, note
from calib_cli.render.layouts.advice import (
    Step,
    next_step,
    scores_step,
    selecting,
    with_each_series,
)
from calib_cli.render.layouts.common import input_line, place_text
from calib_cli.render.layouts.findings import model_answer
from calib_cli.render.next_commands import next_command
from calib_cli.report.compare import BETTER, CompareReport, Standings
from calib_cli.text import counted, level_text, number, percent

_MOST_NAMED = 6


def first_screen(report: CompareReport) -> Iterator[Block]:
    yield Headline(winner(report))
    yield gate(report)
    yield from _advice(report)
    yield from _even_out(report)
    yield note(f"{input_line(report.run, None).text} · {forecasts_text(report)}")


def forecasts_text(report: CompareReport) -> str:
    made = counted(int(report.overall.forecasts[0]), "forecast")
    return f"{made}, {report.shared:,} by every model"


def failure_reasons(report: CompareReport, table: Standings, model: int, index: int) -> str:
    """Why a model falls behind the baseline in a slice. Blank if it does not."""
    reasons = []
    if table.tested.beyond_margin[model, index]:
        reasons.append(_score_text(report, table, model, index))
    if table.miscalibrated[model, index]:
        reasons.append(_calibration_text(report, table, model, index))
    return " ".join(reasons)


def winner(report: CompareReport) -> str:
    table, names = report.overall, report.names
    ranked = [model for model in table.order(0) if table.eligible[model, 0]]
    if table.best(0) is None:
        why = f"each has an infinite {report.score}" if ranked else "none makes half the forecasts"
        return f"No model is named best: {why}."
    best, *others = ranked
    if not others:
        return f"{names[best]} is best, as no other model makes half of the forecasts."
    lead = _lead(report, best, others[0])
    if best and others[0] and np.isfinite(table.score[0, 0]):
        lead += f", and {_lead(report, best, 0, 'the baseline')}"
    score = report.score if (table.n == report.shared).all() else f"relative {report.score}"
    text = f"{names[best]} is best: its {score} is {lead}."
    # Skill also counts how each does against third models, on forecasts that the other may lack.
    if ahead := [model for model in others if report.pairs.ratio[best, model] > 1 + FLOAT_NOISE]:
        text += f" But it scores worse than {names[ahead[0]]} on the forecasts that they share."
    return f"{text} {_how_sure(report, best, others)}"


def _how_sure(report: CompareReport, best: int, others: Sequence[int]) -> str:
    close = [model for model in others if report.confidence_set[model]]
    if not close:
        beats_all = (report.pairs.result[best, others] == BETTER).all()
        return "The lead is clear." if beats_all else "Every other model is ruled out as best."
    if np.isnan(report.pairs.p_adjusted[best, close]).all():
        return f"The evidence is too little to tell it from {_named(report, close)}."
    # Only a pair with the baseline has an interval on show, which the words must agree with.
    ahead, unconfirmed = report.pairs.ratio[best] < 1, report.overall.unconfirmed[:, 0]
    near = [m for m in close if 0 in (best, m) and ahead[m] and unconfirmed[best or m]]
    rest = [model for model in close if model not in near]
    groups = {"looks real but is not proved": near, "could be chance": rest}
    clauses = (f"{_named(report, own)} {words}" for words, own in groups.items() if own)
    out = " The others are ruled out as best." * (len(close) < len(others))
    return f"Its lead over {'. Its lead over '.join(clauses)}.{out}"


def _named(report: CompareReport, models: Sequence[int]) -> str:
    *names, last = [report.names[model] for model in models]
    if len(names) >= _MOST_NAMED:
        names, last = names[: _MOST_NAMED - 1], f"{len(models) - _MOST_NAMED + 1} others"
    return f"{', '.join(names)} or {last}" if names else last


def _lead(report: CompareReport, model: int, other: int, name: str = "") -> str:
    """How far one model's relative skill is below another's."""
    skill, name = report.overall.relative_skill.value[:, 0], name or report.names[other]
    with np.errstate(all="ignore"):
        ratio = skill[model] / skill[other]
    ratio = report.pairs.ratio[model, other] if np.isnan(ratio) else ratio
    if ratio == 1:
        return f"the same as that of {name}"
    if np.isinf(report.overall.score[other, 0]):
        return f"finite, unlike that of {name}"
    gap = number(abs(np.log(ratio))) if report.signed else percent(abs(1 - ratio), 1)
    gap = "under 0.1%" if gap == "0.0%" else gap
    return f"{gap} {'above' if ratio > 1 else 'below'} that of {name}"


def gate(report: CompareReport) -> Headline:
    """The worst failures in score and in calibration, or that there are none."""
    failing = np.logical_or.reduce([table.fails.any(axis=1) for table in report.tables])
    if count := int(failing.sum()):
        sentences = [*_worst_score(report), *_worst_calibration(report)]
        return Headline(
            " ".join([_how_many(report, count), *sentences] if count > 1 else sentences), "fail"
        )
    if np.isnan(report.overall.tested.p_adjusted[1:]).all():
        return Headline(f"Too few independent forecasts to test a score against {report.baseline}.")
    beyond = f" by more than {level_text(report.margin)}" if report.margin else ""
    return Headline(
        f"No model is clearly worse than {report.baseline}{beyond}, and none fails in calibration"
        f" where {report.baseline} does not.",
        "pass",
    )


def _how_many(report: CompareReport, failing: int) -> str:
    """A model that is worse calibrated may still score better, so the two are counted apart."""
    flags = (
        [table.tested.beyond_margin.any(axis=1) for table in report.tables],
        [table.miscalibrated.any(axis=1) for table in report.tables],
    )
    score, calibration = (np.any(own, axis=0) for own in flags)
    ways = {
        "in score": score & ~calibration,
        "in calibration": calibration & ~score,
        "in both score and calibration": score & calibration,
    }
    found = {way: int(own.sum()) for way, own in ways.items() if own.any()}
    parts = ", ".join(f"{count} {way}" for way, count in found.items())
    how = f" {next(iter(found))}" if len(found) == 1 else f": {parts}"
    rivals = len(report.models) - 1
    return f"{failing} of the {rivals} other models fall behind {report.baseline}{how}."


def _advice(report: CompareReport) -> Iterator[Block]:
    """What to do about the best model; or about one that fell behind, if this is a gate.

    It is one if the baseline was named, or if its file was given beside one other.
    """
    behind = np.flatnonzero(np.any([table.fails.any(axis=1) for table in report.tables], axis=0))
    is_pair = len(report.models) == len(report.invocation.files) == 2
    gated = (is_pair or "baseline" in report.invocation.options) and len(behind) > 0
    ratios = np.nan_to_num(report.overall.ratio.value[behind, 0])
    chosen = int(behind[ratios.argmax()]) if gated else report.overall.best(0)
    if chosen is None:
        return
    run, model = report.run, report.models[chosen]
    lead = f"No fault is proved in the calibration of {model.name}."
    by_series = {"group": groups} if (groups := with_each_series(run)) else {}
    step: Step | None = Step("Next, see its audit in full:", "audit", by_series)
    if model.status == Status.FAIL:
        lead = f"{model.name} is not calibrated: {model_answer(run, model)}."
        step = next_step(run, [model])
    elif gated:
        step = scores_step("Next, to find the forecasts that score worst, write each one's score:")
    if step:
        where = [*selecting(run, model), *step.where]
        yield from step._replace(words=f"{lead} {step.words}", where=where).blocks(report)


def _where(table: Standings, index: int) -> str:
    where = table.names.where[index]
    return f" {place_text(where, table.condition(index))}" if where else ""


def _worst_score(report: CompareReport) -> Iterator[str]:
    if table := next((own for own in report.tables if own.tested.beyond_margin.any()), None):
        ratio = np.where(table.tested.beyond_margin, table.ratio.value, -1)
        model, index = divmod(int(ratio.argmax()), len(table))
        yield _score_text(report, table, model, index)


def _score_text(report: CompareReport, table: Standings, model: int, index: int) -> str:
    ours, theirs = (number(float(own[model, index]), 4) for own in table.shared_scores)
    return (
        f"{report.names[model]} is worse than {report.baseline}{_where(table, index)}:"
        f" {report.score} {ours} against {theirs}."
    )


def _worst_calibration(report: CompareReport) -> Iterator[str]:
    if table := next((own for own in report.tables if own.miscalibrated.any()), None):
        found = [
            (audit.severity[table.audited[model, index]], model, index)
            for model, index in np.argwhere(table.miscalibrated).tolist()
            if (audit := table.audits[model])
        ]
        yield _calibration_text(report, table, *max(found)[1:])


def _calibration_text(report: CompareReport, table: Standings, model: int, index: int) -> str:
    audit = table.audits[model]
    assert audit
    kept = " kept" if report.run.settings["where"] else ""
    return (
        f"The calibration of {report.names[model]} fails"
        f"{_where(table, index) or f' over all rows{kept}'}, where that of {report.baseline} does"
        f" not: {audit.findings[int(table.audited[model, index])].evidence}."
    )


def dominant_text(report: CompareReport) -> str:
    """That one large series decides the scores. Blank if none does."""
    if not (series := report.dominant):
        return ""
    return (
        f"{series.column} = {series.value} holds {percent(series.share_of_score, 1)} of the"
        f" baseline's {report.score}, with {percent(series.share_of_forecasts)} of its forecasts."
    )


def _even_out(report: CompareReport) -> Iterator[Block]:
    if not report.dominant:
        return
    reading = report.run.settings["reading"]
    transformable = reading["kind"] in TRANSFORMABLE and "transform" not in reading
    words = f"{dominant_text(report)} To let each series count alike, run"
    words += " one of:" if transformable else ":"
    yield from next_command(report, words, "compare", scale_by=report.dominant.column)
    if transformable:
        yield from next_command(report, "", "compare", transform="log1p")
