"""The notices and the settings that a report gives beside its result."""

from typing import Any

from calib_cli.binding.plan import Plan
from calib_cli.engine.first_pass import ModelProfile, Profile
from calib_cli.engine.tallies.tally import Tally
from calib_cli.errors import listing
from calib_cli.inference.verdict import Rule
from calib_cli.io.cells.lookalikes import lookalike_notice
from calib_cli.options import TestOptions, as_flags
from calib_cli.report.audit import RunInfo
from calib_cli.report.slices import Slices
from calib_cli.text import counted


def run_info(plan: Plan, options: TestOptions, rule: Rule, profile: Profile) -> RunInfo:
    settings: dict[str, Any] = {
        "alpha": rule.alpha,
        "tolerance": options.tolerance or plan.models.kind.tolerance,
        "sided": rule.sided,
        "calibration_size": options.calibration_size,
        "bins": options.bins,
        "ece_bins": options.ece_bins,
        "strict": options.strict,
        "group": [",".join(columns) for columns in plan.groups],
        "feature": [feature.name for feature in plan.features],
        "where": list(options.where),
        "cluster": plan.clustering.description if plan.clustering else None,
        "reading": dict(plan.provenance.options),
    }
    notices = list(plan.provenance.notices)
    if rule.sided != "two":
        tested, ignored = plan.models.kind.sides[:: 1 if rule.sided == "under" else -1]
        settings["untested_side"] = ignored
        if options.sided:
            notices.append(f"--sided {rule.sided} finds only {tested}, and ignores {ignored}.")
    if plan.implied:
        settings["implied"] = dict(plan.implied)
        notices.append(f"Read as with {as_flags(plan.implied)}.")
    if len({own.counter.used for own in profile.models.values()}) > 1:
        notices.append(
            "The models cover different rows, so their scores do not rank them. calib compare uses"
            " the rows that they share. If these are not models, add --model none."
        )
    return RunInfo(
        plan.models.kind.name,
        {**plan.provenance.input, "rows_without_model_or_forecast": profile.unassigned},
        settings,
        notices,
    )


def model_notices(
    profile: ModelProfile, tally: Tally | None, plan: Plan, overall: Slices | None
) -> list[str]:
    notices = []
    if lacking := profile.count.left_out.get("missing_forecast"):
        notices.append(
            f"{counted(lacking, 'row')} had no forecast. Leaving out hard cases flatters a model."
        )
    if codes := listing(f"{code:g}" for code in sorted(profile.counter.codes)):
        notices.append(
            f"An outcome of {codes} is read as missing. If it is real, add --missing NA."
        )
    for columns, labels in zip(plan.groups, profile.labels, strict=False):
        notices += filter(None, [lookalike_notice(labels.distinct(), ",".join(columns))])
    if tally is None or overall is None:
        return notices
    notices += [
        text.format(rows=counted(count, "row")) for text, count in tally.counts.items() if count
    ]
    infinite = {
        name: int(e.infinite[0]) for name, e in overall.metrics.items() if e.infinite is not None
    }
    notices += [
        f"{name} is infinite because of {counted(rows, 'row')}."
        for name, rows in infinite.items()
        if rows
    ]
    if plan.clustering and plan.clustering.reason and overall.clusters is not None:
        by_id = plan.clustering.spares_own_table and not plan.clustering.overlap
        each = f", and --group {plan.clustering.columns[0]} tests each one." if by_id else "."
        notices.append(
            f"{plan.clustering.reason}, so they are clustered by {plan.clustering.description}. "
            "--cluster none turns that off" + each
        )
    return notices
