"""What a validator of rating grades reports for each: events, expected events and a p-value."""

import re

import numpy as np

from calib_cli.binding.plan import Plan
from calib_cli.claims.estimates import Estimate
from calib_cli.kinds.binary import Binary
from calib_cli.maths import binomial
from calib_cli.report.audit import ModelAudit

_GRADE = re.compile(r"(?i)(?<![a-z])(grade|rating)")


def add_event_counts(model: ModelAudit, plan: Plan, sided: str) -> None:
    """Only where groups are grades, by promise or by name. Weighted events are no counts."""
    if plan.models.kind is not Binary or plan.roles.weight:
        return
    if not any(
        own.is_graded or _GRADE.search(own.title) for own in model.tables[: len(plan.groups)]
    ):
        return
    for table in model.all_slices:
        assert table.measured
        rates = table.measured.rates.at(table.measured.headline)
        over, under = (
            tail(rates.observed, rates.test_rows, rates.promised)
            for tail in (binomial.at_least, binomial.at_most)
        )
        p = {"over": over, "under": under}.get(sided, np.minimum(2 * np.minimum(over, under), 1))
        jeffreys = binomial.jeffreys_at_least(rates.observed, rates.test_rows, rates.promised)
        table.metrics |= {
            "total_observed": Estimate((table.n * table.headline.value).round(6)),
            "total_expected": Estimate(table.n * table.promised),
            "p_value": Estimate(np.nan * p if table.untested else p),
            "p_jeffreys": Estimate(np.nan * p if table.untested else jeffreys),
        }
