"""The audit of all rows as they are given. A correction must answer what it proves."""

from collections.abc import Collection, Iterator

import numpy as np

from calib_cli.binding.derived import HORIZON
from calib_cli.binding.plan import Model, Plan
from calib_cli.commands.audit import both_passes
from calib_cli.commands.audit.times import with_default_table
from calib_cli.engine.first_pass import Profile
from calib_cli.execution.workspace import Workspace
from calib_cli.inference.checks import Status
from calib_cli.io.cells.numbers import number_in
from calib_cli.io.rows import unique
from calib_cli.options import RecalibrateOptions
from calib_cli.report.audit import ModelAudit
from calib_cli.report.slices import Slices


def audit_of(
    plan: Plan, options: RecalibrateOptions, workspace: Workspace
) -> tuple[Profile, dict[Model, ModelAudit]]:
    """What `calib audit` finds with the same options."""
    audit, tallies = both_passes(with_default_table(plan, options.step), options, workspace)
    return audit.profile, audit.models(tallies, workspace)


def groups_in_bins(
    plan: Plan, options: RecalibrateOptions, audits: Collection[ModelAudit]
) -> Iterator[str]:
    """Each --group, cut as in `age:25,32` if its bins fail more clearly than any single value.

    Pooling makes a fault clearer only if neighbouring values share it.
    """
    for place, typed in enumerate(unique(options.group)):
        failing = [
            (own.tables[place], bins)
            for own in audits
            for bins in own.tables[len(plan.groups) :]
            if bins.findings and not bins.dates and [bins.title] == list(plan.groups[place])
        ]
        singles = (own.tables[place].severity.max() for own in audits if own.tables)
        clearest = max(failing, key=lambda pair: pair[1].severity.max(), default=None)
        if clearest and clearest[1].severity.max() > max(singles):
            yield _cut(*clearest)
        else:
            yield typed


def _cut(singles: Slices, bins: Slices) -> str:
    """The edges of the bins, and the value at which the gap changes most, as a CUSUM finds it.

    A fault seldom ends just where a bin does.
    """
    values = np.array([number_in(label) for label in singles.labels], np.float64)
    gap = singles.headline.value - singles.promised
    known = np.flatnonzero(np.isfinite(values + gap))
    order = known[np.argsort(values[known])]
    edges = {own["from"] for where in bins.where[1:] if (own := where[bins.title])}
    if len(order) > 1:
        gap, n = gap[order], singles.n[order]
        sums = np.cumsum(n * (gap - np.average(gap, weights=n)))[:-1]
        below = np.cumsum(n)[:-1] / n.sum()
        edges.add(float(values[order[np.argmax(sums**2 / (below * (1 - below))) + 1]]))
    return f"{bins.title}:{','.join(str(edge).removesuffix('.0') for edge in sorted(edges))}"


def fails_at_some_horizons(audit: ModelAudit) -> bool:
    """Whether others pass."""
    tables = (table for table in audit.tables if table.title == HORIZON)
    return any({Status.FAIL, Status.PASS} <= set(table.status.tolist()) for table in tables)
