"""`calib compare`: each model's audit on the shared forecasts, and its paired score difference."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from calib_cli.binding.bind import opened
from calib_cli.binding.pairing import Paired, pair
from calib_cli.binding.plan import Model, Plan
from calib_cli.engine.census import Counted, take_census
from calib_cli.engine.scan import Shapes
from calib_cli.errors import CalibError, listing, quoted, suggestion
from calib_cli.inference.differences import adjusted, difference
from calib_cli.inference.shapes import Mean, Role
from calib_cli.inference.tally import Tally
from calib_cli.jobs.audit import Audit
from calib_cli.jobs.notices import run_of
from calib_cli.options import CompareOptions
from calib_cli.report.audit import ModelAudit
from calib_cli.report.compare import CompareReport, Comparison
from calib_cli.sources.names import Names
from calib_cli.sources.workspace import Workspace

_DIFFERENCE = "difference"


def run(data: Any, options: CompareOptions) -> CompareReport:
    with opened(data, options, "as text") as (plan, workspace):
        plan, counted = _shared(plan, options, workspace)
        audit = Audit(plan, options, workspace, counted=counted)
        baseline = next(iter(counted.models))
        score = _score(audit)
        scan = replace(audit.scan, revise=partial(_with_differences, baseline, score))
        tallies = scan.run(audit.plan, workspace)
        _require_same_claims(tallies)
        models = audit.models(tallies)
        comparisons = _compare(audit, score, tallies, models)
        own = counted.models[baseline].count
        not_shared = plan.not_shared(own.used) if isinstance(plan, Paired) else own.read - own.used
        report = run_of(plan, options, audit.rule, counted)
        return CompareReport(report, list(models.values()), score, not_shared, comparisons)


def _shared(plan: Plan, options: CompareOptions, workspace: Workspace) -> tuple[Plan, Counted]:
    """The models side by side, the baseline first, counted on the rows that all can use."""
    if not plan.model_columns:
        order = _baseline_first([Model(None, side) for side in plan.sides], options.baseline)
        sides = {model.side: plan.sides[model.side] for model in order}
        plan = replace(plan, sides=sides, shared=True)
        return plan, take_census(plan, workspace)
    apart = take_census(replace(plan, groups=(), features=()), workspace)
    order = sorted(apart.models, key=lambda model: apart.models[model].attendance.first_row)
    order = _baseline_first(order, options.baseline)
    names = Names(list(plan.rows.types), "The table")
    identity = [name for text in plan.reading.get("id", ()) for name in names.several(text, "--id")]
    paired = pair(plan, order, identity, workspace)
    counted = take_census(paired, workspace)
    for model, census in zip(order, counted.models.values(), strict=True):
        alone = apart.models[model].attendance
        census.attendance.left_out = alone.left_out + Counter(
            not_shared=alone.used - census.attendance.used
        )
    return paired, counted._replace(unassigned=apart.unassigned)


def _baseline_first(models: list[Model], baseline: str | None) -> list[Model]:
    if len(models) < 2:
        raise CalibError(
            "There is only one model here. Name the column that tells models apart as --model COL, "
            "or give each model a file and add --model @file."
        )
    names = [model.name or "" for model in models]
    if baseline is not None and baseline not in names:
        raise CalibError(
            f"There is no model {quoted(baseline)}. {suggestion(baseline, names, 'models')}"
        )
    return sorted(models, key=lambda model: model.name != baseline)


def _score(audit: Audit) -> str:
    kinds = [audit.kind(model) for model in audit.used]
    if not kinds[0].score:
        reason = kinds[0].obstacle or "these forecasts do not show enough to be scored"
        raise CalibError(f"There is no proper score to compare by: {reason}.")
    if len(scores := {kind.score for kind in kinds}) > 1:
        raise _unlike(sorted(scores))
    return kinds[0].score


def _unlike(differences: Sequence[str]) -> CalibError:
    return CalibError(
        f"The models forecast different levels or horizons ({listing(differences, 4)}), so their"
        " scores cannot be compared. Keep those that they share, with --where or by naming the"
        " columns."
    )


def _require_same_claims(tallies: dict[Model, Tally]) -> None:
    promised = [
        {
            c.text
            for own in tally.claims.values()
            for c in own.claims
            if c.role > Role.SHOWN and c.promised > 0
        }
        for tally in tallies.values()
    ]
    if odd := set.union(*promised) - set.intersection(*promised):
        raise _unlike([f"only some claim {quoted(text)}" for text in sorted(odd)[:1]])


def _with_differences(baseline: Model, score: str, shapes: Shapes) -> Shapes:
    scores = {
        model: next(s.values for s in own if isinstance(s, Mean) and s.name == score)
        for model, own in shapes.items()
    }
    for model, values in scores.items():
        if model != baseline:
            # Two infinite scores are equal.
            gaps = np.where(values == scores[baseline], 0, values - scores[baseline])
            shapes[model].append(Mean(_DIFFERENCE, gaps))
    return shapes


def _compare(
    audit: Audit, score: str, tallies: dict[Model, Tally], models: dict[Model, ModelAudit]
) -> list[Comparison]:
    """Alpha is split between the comparisons overall and those in slices, with Holm within each."""
    families: dict[bool, list[Any]] = {}
    for model, report in list(models.items())[1:]:
        for table, slices in enumerate(report.all_slices):
            mean = slices.metrics.pop(_DIFFERENCE)
            # Sliced by the outcome, the worse forecast may well score better.
            if not slices.untested:
                found = difference(tallies[model], table, mean, slices.metrics[score].value)
                families.setdefault(table > 0, []).append((report.name or "", slices, found))
    comparisons = []
    for family in families.values():
        corrected = adjusted([found for _, _, found in family], len(families))
        for (name, slices, found), p in zip(family, corrected, strict=True):
            result = np.where(p <= audit.rule.alpha, np.sign(found.estimate.value), 0).astype(int)
            comparisons.append(
                Comparison(name, slices, slices.metrics[score], found.estimate, p, result)
            )
    return comparisons
