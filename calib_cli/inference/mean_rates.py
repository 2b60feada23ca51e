"""The rates of claims about a mean, each with its effective rows.

Such a claim starts with as many effective rows as the spread of its errors allows, by the rule in
`dispersion.py`. Clusters, or overlap in time, then reduce them as they do for a probability.
"""

import numpy as np

from calib_cli.claims.claim import ClaimSet
from calib_cli.claims.estimates import Rates
from calib_cli.claims.moments import Moments
from calib_cli.claims.scales import Ratio
from calib_cli.engine.tallies.tally import Sums
from calib_cli.errors import CalibError
from calib_cli.inference import clusters, dispersion, overlap
from calib_cli.inference.table_sums import TableSums
from calib_cli.inference.totals import Totals
from calib_cli.maths.arrays import Floats


def overall_moments(claim_set: ClaimSet, table: TableSums) -> tuple[Moments, Moments]:
    """The whole file's sums in each claim's band, and over all rows. The first claim has all."""
    by_band = Totals(claim_set, table.overall).moments()
    return by_band, Moments._make(own[:1] for own in by_band)


def mean_rates(table: TableSums, totals: Totals) -> Rates:
    """The sums of a claim about a mean already include the weights, so no step adjusts for them."""
    if table.design.calibration_size:
        raise CalibError("--calibration-size has no use with forecasts of a mean. Remove it.")
    claim_set, scale = totals.claim_set, totals.claim_set.scale
    own = totals.moments()
    reference = dispersion.Reference.of(scale, *overall_moments(claim_set, table))
    unit = dispersion.unit_of(own)
    spread = dispersion.dispersion(scale, own, reference)
    if isinstance(scale, Ratio) and scale.cells and not (table.by_cluster or table.periods):
        spread = np.fmin(spread, dispersion.quasi_poisson(own, scale.frequencies))
    rows = unit / spread
    promised = claim_set.claims[0].promised
    observed, nothing = promised + own.error / unit, 0 * rows
    effect, df, extra_variance = 1 + nothing, np.inf + nothing, nothing
    for_intervals = rows
    if table.by_cluster:
        effect = clusters.cluster_design_effect(*squared_errors(totals, table.by_cluster), nothing)
        for_intervals = rows / effect
    elif table.periods:
        blocks, effect, df = _overlapping(table, totals, rows)
        for_intervals = overlap.rows_for_intervals(rows, effect, blocks)
        unseen = dispersion.unseen_span(scale, _kish_rows(totals) / rows)
        extra_variance = unseen / blocks.spans**2
    for_shortfall, for_excess = dispersion.skew_shares(scale, own, reference, effect)
    naive_rows = rows / effect * np.where(observed < promised, for_shortfall, for_excess)
    return Rates(
        rate=observed,
        observed=observed,
        lowest=observed,
        highest=observed,
        promised=promised + nothing,
        share=np.nan_to_num(unit / unit[0]),
        n=totals.unweighted("rows"),
        rows=for_intervals,
        test_rows=naive_rows / (1 + naive_rows * extra_variance),
        naive_rows=naive_rows,
        df=df,
        blocks=nothing,
        rounding=nothing,
        rounding_at_ends=nothing,
        for_shortfall=for_shortfall,
        for_excess=for_excess,
        expected=own.expected / own.exposure,
        unit=unit / own.exposure,
    )


def squared_errors(totals: Totals, by_cluster: Sums) -> tuple[Floats, Floats]:
    """The squared errors of a claim about a mean, summed by cluster and by row."""
    by_row = totals["lowest·lowest" + "²" * totals.weighted]
    return by_cluster[totals.claim_set.name, "lowest·lowest"], by_row


def _kish_rows(totals: Totals) -> Floats:
    return totals["rows"] ** 2 / totals["rows²"] if totals.weighted else totals["rows"]


def _overlapping(
    table: TableSums, totals: Totals, rows: Floats
) -> tuple[overlap.Blocks, Floats, Floats]:
    """The blocks of time of claims about a mean, their design effect and its degrees of freedom."""
    assert table.periods
    in_time = Totals(totals.claim_set, table.by_period)
    each = in_time.moments()
    unit = np.where(in_time["rows"] > 0, np.maximum(each.unit, 1e-300), 0)
    blocks = overlap.blocks_of(unit, table.periods)
    residual = each.error / dispersion.unit_of(totals.moments())[..., None]
    by_period, by_block = overlap.design_effects(blocks, residual, 1 / rows)
    df = blocks.df + 0 * rows
    if table.table:
        count = _kish_rows(totals)
        common = np.nan_to_num(overlap.common_correlation(by_period, count, blocks))
        by_period = np.fmax(by_period, 1 + (count / blocks.periods - 1) * common)
        df = df + overlap.borrowed_df(blocks)
    return blocks, overlap.moderated_design_effect(blocks, by_period, by_block), df
