"""From tested estimates to a report's tables of slices, each failure with its likely fault."""

from typing import Any

import numpy as np

from calib_cli.claims import diagnosis
from calib_cli.claims.bands import BAND
from calib_cli.claims.claim import BELOW, INSIDE
from calib_cli.claims.diagnosis import Fault, SliceEvidence
from calib_cli.claims.estimates import Estimate, Measured
from calib_cli.claims.row_statistics import HIDDEN, Sample
from calib_cli.claims.shared_metrics import with_skill
from calib_cli.engine.slicers import SliceNames
from calib_cli.engine.tallies.tally import Tally
from calib_cli.inference.checks import Checks, Status
from calib_cli.inference.table_sums import Design, TableSums
from calib_cli.inference.tolerance import Tolerance
from calib_cli.inference.verdict import Judged, Rule, TableTest, p_values, unadjusted_p
from calib_cli.kinds.base import Kind
from calib_cli.maths.arrays import Flags, Floats
from calib_cli.maths.binomial import TAIL
from calib_cli.maths.influence import Bounded
from calib_cli.report.evidence import evidence
from calib_cli.report.slices import Doubt, Finding, Slices

_MOST_DOUBTS = 3


def build_table(
    kind: Kind[Any],
    names: SliceNames,
    measured: Measured,
    judged: Judged | None,
    rule: Rule,
    ordered: dict[str, Estimate],
) -> tuple[Slices, dict[int, Fault]]:
    rates, headline = measured.rates, measured.headline
    metrics = {
        claim.metric: measured.estimate(i)
        for i, claim in enumerate(measured.claims)
        if claim.metric
    }
    metrics |= {name: own for name, own in measured.means.items() if not name.startswith(HIDDEN)}
    metrics |= kind.derive(measured)
    for name, exact in ordered.items():
        # A figure that sums give roughly, and the ordered rows exactly, keeps its interval.
        keeps = name in metrics and not exact.has_interval
        metrics[name] = exact._replace(rows=metrics[name].rows) if keeps else exact
    low, high = rule.band(
        [measured.claims[headline]],
        rates.promised[[headline]],
        rates.rounding[[headline]],
        measured.scale,
    )
    units = measured.n if measured.clusters is None else measured.clusters
    slices = Slices(
        title=names.title,
        where=names.where,
        labels=names.labels,
        n=measured.n,
        clusters=measured.clusters,
        metrics=with_skill(metrics),
        status=judged.status if judged else np.full(len(units), Status.NONE),
        checks=judged.checks if judged else None,
        headline=measured.estimate(headline),
        promised=rates.promised[headline],
        tolerance=(low[0], high[0]),
        needed=_needed(judged, units, kind) if judged else np.full(len(units), np.nan),
        in_time=measured.in_time,
        gross=judged.gross if judged else (low[0], high[0]),
        tested=np.where(measured.claims[headline].testable, rates.observed[headline], np.nan),
        looks_wrong=judged.looks_wrong if judged else np.zeros(len(units), bool),
        positions=names.positions,
        dates=names.dates,
        measured=measured,
    )
    slices.failed_checks = _failed_checks(measured, judged) if judged else {}
    found = _diagnose(kind, measured, judged.checks, slices.failed_checks, names) if judged else {}
    slices.findings = {index: finding for index, (finding, _) in found.items()}
    slices.doubts = _doubts(kind, measured, judged, rule, names) if judged else {}
    if judged and rule.sided != "two":
        slices.off_on_untested_side = np.flatnonzero(_off_on_untested_side(measured, rule))
    return slices, {index: fault for index, (_, fault) in found.items()}


@np.errstate(invalid="ignore", divide="ignore")
def ordered_figures(
    kind: Kind[Any], tally: Tally, table: int, design: Design | None = None
) -> tuple[dict[str, Estimate], dict[str, Sample]]:
    figures: dict[str, Estimate] = {}
    samples = {}
    if table not in tally.ordered.tables:
        return figures, {}
    sums = TableSums(tally, table, design or Design())
    blocks = sums.blocks.block[0] if sums.blocks else None
    for name, code, sample in tally.ordered.samples(table, bool(sums.by_cluster), blocks):
        samples[name] = sample._replace(cache={})
        for metric, found in kind.order(name, samples[name]).items():
            if metric not in figures:
                value, low, high = np.full((3, tally.sizes[table]), np.nan)
                figures[metric] = Estimate(value, approximate=tally.ordered.approximate(name))
                if isinstance(found, Bounded):
                    figures[metric] = figures[metric]._replace(bounds=(low, high))
            own = figures[metric]
            if isinstance(found, Bounded) and own.bounds is not None:
                own.bounds[0][code], own.bounds[1][code] = found.low, found.high
            own.value[code] = found.value if isinstance(found, Bounded) else found
    return figures, samples


def _off_on_untested_side(measured: Measured, rule: Rule) -> Flags:
    """Where the headline is beyond the tolerance on that side, allowing for the table's slices."""
    claim, rates = measured.claims[measured.headline], measured.rates.at([measured.headline])
    other = rule._replace(sided="over" if rule.sided == "under" else "under")
    edges = other.band([claim], rates.promised, rates.rounding, measured.scale)
    p = p_values(rates.observed, rates.test_rows, *edges, scale=measured.scale)[0]
    return np.asarray((p * len(p) <= rule.alpha) & claim.testable)


def _needed(judged: Judged, units: Any, kind: Kind[Any]) -> Floats:
    """Rounded up to two digits, since it is only an estimate."""
    open_ = (judged.status == Status.INCONCLUSIVE) & (not kind.why_inconclusive)
    needed = np.where(open_, units * judged.growth, np.nan)
    unit = 10 ** np.maximum(np.floor(np.log10(needed)) - 1, 0)
    rounded: Floats = np.ceil(needed / unit) * unit
    return np.where(rounded < 1e15, rounded, np.nan)


def _failed_checks(measured: Measured, judged: Judged) -> dict[int, int]:
    """For each failing slice, the row of the failed check that matters most.

    That is the headline if it failed, and else the claim with the most misplaced rows.
    """
    checks, failing = judged.checks, np.flatnonzero(judged.status == Status.FAIL)
    if not len(failing):
        return {}
    roles = np.array([[measured.claims[i].role] for i in checks.positions])
    own = checks.rates.at((slice(None), failing))
    misplaced = (own.share * abs(own.observed - own.promised)).round(9)
    rank = np.where(roles == roles.max(), np.inf, misplaced)
    rows = np.where(checks.status[:, failing] == Status.FAIL, rank, -1).argmax(axis=0)
    return dict(zip(failing.tolist(), rows.tolist(), strict=True))


def _doubts(
    kind: Kind[Any], measured: Measured, judged: Judged, rule: Rule, names: SliceNames
) -> dict[int, Doubt]:
    """For the inconclusive slices that look most wrong: the claim that makes them look so."""
    checks = judged.checks
    slices = np.flatnonzero((judged.status == Status.INCONCLUSIVE) & judged.looks_wrong)
    if not len(slices):
        return {}
    p = np.nan_to_num(unadjusted_p(checks, slices), nan=1)
    worst = np.argsort(p.min(axis=0).round(12), kind="stable")[:_MOST_DOUBTS]
    slices, p = slices[worst], p[:, worst]
    only = measured._replace(rates=measured.rates.at((slice(None), slices)))
    exact = TableTest(only, rule._replace(tolerance=Tolerance()))
    # Half of a slice's share of alpha goes to its headline, and half to its other claims.
    sure = exact.p <= judged.threshold / 2
    at_fault = np.where(sure.any(axis=0), sure, p <= np.maximum(p.min(axis=0), 2 * TAIL))
    rows = np.where(at_fault & exact.is_headline, -1, np.where(at_fault, p, 2)).argmin(axis=0)
    quoted = dict(zip(slices.tolist(), rows.tolist(), strict=True))
    found = _diagnose(kind, measured, checks, quoted, names)
    least = p.min(axis=0) * len(measured.n)
    return {
        index: Doubt(
            finding=found[index][0],
            is_headline=checks.positions[row] == measured.headline,
            is_sure=bool(sure[row, place]),
            stands_out=bool(least[place] <= rule.alpha),
        )
        for place, (index, row) in enumerate(quoted.items())
    }


def _diagnose(
    kind: Kind[Any], measured: Measured, checks: Checks, failed: dict[int, int], names: SliceNames
) -> dict[int, tuple[Finding, Fault]]:
    if not failed:
        return {}
    opposed = [] if names.positions is None else diagnosis.opposed_widths(measured, names.positions)
    # Only these claims bear on the shape of a PIT histogram.
    about_range = [measured.claims[i].tag[:1] in ((INSIDE,), (BELOW,)) for i in checks.positions]
    found = {}
    for index, row in failed.items():
        claim = checks.positions[row]
        fault = kind.diagnose(SliceEvidence(measured, index, claim))
        if fault in opposed:
            fault = diagnosis.uneven_widths(fault, names.title)
        if not (checks.status[about_range, index] == Status.FAIL).any():
            fault = fault._replace(shape="")
        seen, in_band = evidence(measured, claim, index), BAND in measured.claims[claim].tag
        found[index] = Finding(seen, fault.words, fault.next_step, in_band), fault
    return found
