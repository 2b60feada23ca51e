"""Rows whose outcome has not arrived, which a monitor counts in the forecast's favour.

Outcomes that come early are no fair sample: events are often known long before their absence is.
So a row without one stays in the batch as a tie, which is both a hit and a miss. Whatever its
outcome turns out to be, the evidence is then no more than the whole batch would have given.
"""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from calib_cli.binding.plan import Plan, WideModels
from calib_cli.claims.claim import ClaimSet, Role
from calib_cli.claims.row_statistics import Exits, OneHot, Proportions, expanded, hits_by_claim
from calib_cli.columns.follow_up import FollowUp
from calib_cli.columns.outcomes import Outcome
from calib_cli.io.cells.text import Coded
from calib_cli.kinds.base import Kind, UsableRows
from calib_cli.maths.arrays import Flags, Floats

LATE, LATE_UNIT = "late", "late_unit"
"""For claims about a mean: the number of rows without an outcome, and the sum of their units."""


@dataclass(frozen=True)
class _Filled:
    """Reads a missing outcome as its kind's stand-in, so that its row is not left out."""

    original: Outcome
    stand_in: Callable[[pa.RecordBatch], Floats | int]

    def read(self, batch: pa.RecordBatch) -> tuple[Any, None]:
        values, missing = self.original.read(batch)
        if missing is None or isinstance(values, Coded):
            return values, None
        if isinstance(values, np.ndarray):
            return np.where(missing, self.stand_in(batch), values).astype(values.dtype), None
        if isinstance(values, FollowUp):
            return values.censored_on_entry(missing), None
        return values._make(np.where(missing, 0, own).astype(own.dtype) for own in values), None


def keeping_late_rows(plan: Plan) -> Plan:
    """The plan in which a row is usable without an outcome. Tally it with `tested_claims`."""
    return with_outcomes(plan, lambda own, kind: _Filled(own, kind.stand_in))


def without_late_rows(plan: Plan) -> Plan:
    return with_outcomes(plan, lambda own, _: own.original if isinstance(own, _Filled) else own)


def with_outcomes(plan: Plan, change: Callable[[Outcome, Kind[Any]], Outcome | None]) -> Plan:
    """The plan with another reader of outcomes for each model."""

    def changed(kinds: WideModels) -> WideModels:
        copies = {prefix: copy.copy(kind) for prefix, kind in kinds.items()}
        for kind in copies.values():
            kind.outcome = kind.outcome and change(kind.outcome, kind)
        return copies

    by_label = {label: changed(kinds) for label, kinds in plan.models.by_label.items()}
    models = replace(plan.models, wide=changed(plan.models.wide), by_label=by_label)
    return replace(plan, models=models)


def _late_rows(kind: Kind[Any], batch: pa.RecordBatch) -> Flags | None:
    """Which rows have no outcome. None if the kind leaves such rows out."""
    if not isinstance(kind.outcome, _Filled):
        return None
    missing = kind.outcome.original.read(batch)[1]
    return np.zeros(len(batch), bool) if missing is None else missing


def tested_claims(kind: Kind[Any], rows: UsableRows[Any]) -> Iterator[Proportions]:
    """The row statistics that a monitor bets on."""
    late = _late_rows(kind, rows.batch)
    for own in kind.assess(rows):
        if isinstance(own, Proportions) and _is_watched(own.claim_set):
            allow_for = _without_late_moments if own.moments else _as_ties
            yield own if late is None else allow_for(own, late)


def _is_watched(claim_set: ClaimSet) -> bool:
    """Nearly every classifier is a little off in some band of one class, and always was."""
    least = Role.SHOWN if claim_set.bands is None else Role.ASIDE
    return any(claim.role > least for claim in claim_set.claims)


def _without_late_moments(own: Proportions, late: Flags) -> Proportions:
    """A mean's late rows add nothing to its moments, and are summed by themselves."""
    known = {name: terms * ~late for name, terms in own.moments.items()}
    apart = {LATE: late.astype(float), LATE_UNIT: own.moments["unit"] * late}
    return own._replace(moments=known | apart)


def _as_ties(own: Proportions, late: Flags) -> Proportions:
    hits = hits_by_claim(own, slice(None))
    ties = np.zeros(hits.shape, bool) if own.ties is None else expanded(own.ties)
    return own._replace(
        claim_set=own.claim_set._replace(hit_matrix=None),
        hits=np.where(late, True, hits),
        ties=np.where(late, True, ties),
        absent=None if own.absent is None else own.absent & ~late,
        exits=own.exits and _outlasting(own.exits, late),
    )


def _outlasting(exits: Exits, late: Flags) -> Exits:
    step = OneHot(np.where(late, exits.step.size - 1, exits.step.state), exits.step.size)
    event, competing = exits.event & ~late, exits.competing & ~late
    unexposed = exits.unexposed * ~late
    return exits._replace(step=step, event=event, competing=competing, unexposed=unexposed)
