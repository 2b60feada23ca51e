"""From a model's tally to its tested tables: the step that audit, compare and recalibrate share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from calib_cli.engine.slicers import Layout
from calib_cli.inference.measure import Measured
from calib_cli.inference.shapes import Claim, Sample
from calib_cli.inference.tally import Tally
from calib_cli.inference.verdict import Judged, Rule
from calib_cli.kinds import faults
from calib_cli.kinds.base import Kind
from calib_cli.kinds.faults import Evidence, Fault
from calib_cli.maths.arrays import Floats
from calib_cli.report.estimate import Estimate
from calib_cli.report.slices import Checks, Finding, Slices, Status
from calib_cli.report.text import percent, share_places


def build_table(
    kind: Kind[Any],
    layout: Layout,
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
    metrics |= measured.means | kind.derive(measured) | ordered
    low, high = rule.band(
        [measured.claims[headline]], rates.promised[[headline]], rates.rounding[[headline]]
    )
    units = measured.n if measured.clusters is None else measured.clusters
    slices = Slices(
        layout.title,
        layout.where,
        layout.labels,
        measured.n,
        measured.clusters,
        metrics,
        judged.status if judged else np.full(len(units), Status.NONE),
        judged.checks if judged else None,
        measured.estimate(headline),
        rates.promised[headline],
        (low[0], high[0]),
        _needed(judged, units, kind) if judged else np.full(len(units), np.nan),
        judged.doubtful if judged else np.zeros(len(units), bool),
        layout.positions,
        layout.dates,
    )
    found = _diagnose(kind, measured, judged, layout) if judged else {}
    slices.findings = {index: finding for index, (finding, _) in found.items()}
    return slices, {index: fault for index, (_, fault) in found.items()}


def ordered_figures(
    kind: Kind[Any], tally: Tally, table: int
) -> tuple[dict[str, Estimate], dict[str, Sample]]:
    figures: dict[str, Estimate] = {}
    samples = {}
    for name, code, sample in tally.ordered.samples(table):
        samples[name] = sample
        for metric, value in kind.order(name, sample).items():
            if metric not in figures:
                values = np.full(tally.sizes[table], np.nan)
                figures[metric] = Estimate(values, approximate=tally.ordered.approximate(name))
            figures[metric].value[code] = value
    return figures, samples


def sentence(claim: Claim, observed: float, promised: float) -> str:
    places = share_places(promised, observed if promised in (0, 1) else promised)
    filled = claim.says.replace("{observed}", percent(observed, places))
    return filled.replace("{promised}", percent(promised, places))


def _needed(judged: Judged, units: Any, kind: Kind[Any]) -> Floats:
    """Rounded up to two digits, since it is only an estimate."""
    open_ = (judged.status == Status.INCONCLUSIVE) & (not kind.obstacle)
    needed = np.where(open_, units * judged.growth, np.nan)
    unit = 10 ** np.maximum(np.floor(np.log10(needed)) - 1, 0)
    rounded: Floats = np.ceil(needed / unit) * unit
    return np.where(rounded < 1e15, rounded, np.nan)


def _clearest(checks: Checks, roles: Sequence[int], slices: Any) -> Any:
    """For each slice, the failed claim to quote: the headline if it failed, else the surest."""
    failed = checks.status[:, slices] == Status.FAIL
    promised = np.clip(checks.promised[:, slices], 1e-9, 1 - 1e-9)
    z = np.abs(checks.observed[:, slices] - promised) * np.sqrt(
        checks.rows[:, slices] / (promised * (1 - promised))
    )
    leads = np.array(roles)[:, None] == max(roles)
    return np.where(failed, np.where(leads, np.inf, z.round(6)), -1).argmax(axis=0)


def _diagnose(
    kind: Kind[Any], measured: Measured, judged: Judged, layout: Layout
) -> dict[int, tuple[Finding, Fault]]:
    checks, failing = judged.checks, np.flatnonzero(judged.status == Status.FAIL)
    if not len(failing):
        return {}
    worst = _clearest(checks, [measured.claims[i].role for i in checks.positions], failing)
    opposed = [] if layout.positions is None else faults.opposed_widths(measured, layout.positions)
    # Only these claims bear on the shape of a PIT histogram.
    about_range = [
        measured.claims[i].tag[:1] in ((faults.INSIDE,), (faults.BELOW,)) for i in checks.positions
    ]
    found = {}
    for index, row in zip(failing.tolist(), worst.tolist(), strict=True):
        claim = checks.positions[row]
        evidence = Evidence(measured, index, claim)
        fault, gap = kind.diagnose(evidence), evidence.gap(claim)
        if fault in opposed:
            fault = faults.uneven_widths(fault, layout.title)
        if not (checks.status[about_range, index] == Status.FAIL).any():
            fault = fault._replace(shape="")
        text = sentence(measured.claims[claim], gap.observed, gap.promised)
        found[index] = Finding(text, fault.words, fault.next_step), fault
    return found
