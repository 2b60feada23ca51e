"""A tariff in a few rows, each with the claims of many policies."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import calib_cli
from calib_cli.claims.moments import Moments
from calib_cli.claims.scales import Ratio
from calib_cli.inference.dispersion import quasi_poisson
from validation.means import rating_cells


def verdicts(runs, tolerance=None, **settings):
    drawn = (rating_cells(np.random.default_rng(seed), **settings) for seed in range(runs))
    return [calib_cli.audit(rows, **own, tolerance=tolerance).verdict for rows, own in drawn]


def test_a_grossly_wrong_factor_fails_and_a_sound_tariff_does_not():
    assert verdicts(10, first=1.5) == ["fail"] * 10
    assert verdicts(20, tolerance=0, shock=0.3).count("fail") <= 2


def test_the_pooled_dispersion_is_that_of_a_poisson_regression():
    rng, group = np.random.default_rng(0), np.arange(4000) % 4
    y, expected = 3.0 * rng.poisson(10 * (1 + group)), np.full(4000, 30.0)
    design = pd.get_dummies(group, dtype=float)
    fit = sm.GLM(y, design, sm.families.Poisson()).fit(scale="X2")
    by_row = Moments.of_rows(Ratio(), y, expected, expected, None)
    sums = Moments._make(np.bincount(group, own)[None] for own in by_row)
    # The first group has no gap, so Student's tail adds nothing to its dispersion.
    assert quasi_poisson(sums)[0, 0] == pytest.approx(fit.scale, rel=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_a_correction_mends_the_factor(seed):
    rows, options = rating_cells(np.random.default_rng(seed), first=1.5)
    report = calib_cli.recalibrate(rows, **options | {"group": "age"})
    fixed = calib_cli.apply(report, rows).to_frame()
    factors = (fixed["rate"] / rows["rate"]).groupby(rows["age"]).mean()
    assert factors.tolist() == pytest.approx([1.5, 1, 1, 1], rel=0.12)


def test_a_correction_by_group_keeps_the_total():
    rows, options = rating_cells(np.random.default_rng(0), first=1.3, claims=1500)
    report = calib_cli.recalibrate(rows, **options | {"group": "age"}, method="ratio", force=True)
    fixed = calib_cli.apply(report, rows).to_frame()
    assert fixed["rate"] @ rows["exposure"] == pytest.approx(rows["y"].sum())


def actual_against_expected(seed, first=1.0, cost=1, tolerance=None):
    exposure = np.array([1100, 2300, 3000, 17_000])
    claims = np.random.default_rng(seed).poisson(0.13 * exposure * [first, 1, 1, 1])
    rows = {"age": [*"abcd"], "y": cost * claims, "rate": [0.13 * cost] * 4, "years": exposure}
    return calib_cli.audit(rows, mean="rate", exposure="years", group="age", tolerance=tolerance)


def test_a_table_with_one_row_for_each_group_is_tested_by_its_claims():
    assert {actual_against_expected(seed, first=1.8).verdict for seed in range(10)} == {"fail"}
    assert "units" not in str(actual_against_expected(0, first=1.8))
    for cost in (1, 900):
        sound = (actual_against_expected(seed, cost=cost, tolerance=0) for seed in range(20))
        assert "fail" not in {report.verdict for report in sound}


def test_a_fruitless_search_of_few_rows_suggests_their_columns():
    rows, options = rating_cells(np.random.default_rng(0))
    report = calib_cli.audit(rows, **options | {"group": None}, discover=True)
    assert all(f"'{name}'" in str(report).split("each column")[1] for name in options["group"])
