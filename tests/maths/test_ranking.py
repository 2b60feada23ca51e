import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import roc_auc_score

from calib_cli.maths.ranking import auc, corp, isotonic, logistic_calibration, percentiles, pool

quick = settings(derandomize=True, max_examples=50, deadline=None, database=None)
SHARES = np.linspace(0, 1, 21)


def forecasts(weighted, rows=400):
    rng = np.random.default_rng(1)
    p = rng.uniform(0.01, 0.99, rows).round(2)
    event = rng.random(rows) < special.expit(0.3 + 0.6 * special.logit(p))
    return p, event, rng.exponential(size=rows) if weighted else None


@quick
@given(
    st.lists(st.tuples(st.floats(-100, 100), st.integers(0, 4)), min_size=1).filter(
        lambda rows: any(count for _, count in rows)
    )
)
def test_whole_weights_are_repeated_rows(rows):
    values, weight = np.array(rows).T
    repeated = np.repeat(values, weight.astype(int))
    expected = pytest.approx(np.quantile(repeated, SHARES), abs=1e-10)
    assert percentiles(repeated, SHARES) == expected
    assert percentiles(values, SHARES, weight) == expected


def test_fractional_weights_have_no_scale():
    rng = np.random.default_rng(0)
    values, weight = rng.normal(size=2000), rng.exponential(size=2000)
    found = percentiles(values, SHARES, weight)
    assert percentiles(values, SHARES, weight / weight.sum()) == pytest.approx(found)
    stepped = np.quantile(values, SHARES, weights=weight, method="inverted_cdf")
    assert found == pytest.approx(stepped, abs=0.01)
    equal = percentiles(values, SHARES, np.full(2000, 0.1))
    assert equal == pytest.approx(np.quantile(values, SHARES))


@pytest.mark.parametrize("weight", [None, np.ones(5)])
def test_percentiles_of_infinite_values(weight):
    values = np.array([np.inf, 1, -np.inf, 2, np.inf])
    found = percentiles(values, [0, 0.1, 0.25, 0.375, 0.5, 0.6, 0.9, 1], weight)
    assert found.tolist() == [-np.inf, -np.inf, 1, 1.5, 2, np.inf, np.inf, np.inf]


def test_no_rows_give_undefined_figures():
    nothing = np.empty(0)
    pooled = pool(nothing, nothing, None)
    figures = [*percentiles(nothing, [0.5]), auc(*pooled[1:]), *corp(*pooled)]
    assert np.isnan([*figures, *logistic_calibration(*pooled)]).all()


def test_pool_sums_ties_and_drops_weightless_rows():
    pooled = pool(np.array([0.7, 0.2, 0.7, 0.5]), np.array([1, 0, 0, 1]), np.array([2.0, 1, 3, 0]))
    assert np.array(pooled).tolist() == [[0.2, 0.7], [1, 5], [0, 2]]


@pytest.mark.parametrize("weighted", [False, True])
def test_auc_and_corp_match_scikit_learn(weighted):
    p, event, weight = forecasts(weighted)
    pooled = pool(p, event, weight)
    assert auc(*pooled[1:]) == pytest.approx(roc_auc_score(event, p, sample_weight=weight))
    fit = IsotonicRegression().fit(p, event, weight).predict(p)
    raw, fitted, flat = (
        np.average((guess - event) ** 2, weights=weight)
        for guess in (p, fit, np.average(event, weights=weight))
    )
    assert corp(*pooled) == pytest.approx((raw - fitted, flat - fitted, flat))


def test_auc_needs_both_classes():
    assert np.isnan(auc(np.ones(3), np.ones(3)))
    assert np.isnan(auc(np.ones(3), np.zeros(3)))


@quick
@given(st.lists(st.tuples(st.floats(0.01, 100), st.integers(0, 20)), min_size=1))
def test_isotonic_matches_scipy(rows):
    totals, twentieths = np.array(rows).T
    expected = optimize.isotonic_regression(twentieths / 20, weights=totals).x
    assert isotonic(totals, totals * twentieths / 20) == pytest.approx(expected)


def test_isotonic_is_not_quadratic_on_a_rise_before_a_heavy_low_point():
    rates = np.append(np.linspace(0, 1, 100_000), 0.1)
    totals = np.append(np.ones(100_000), 1e6)
    expected = optimize.isotonic_regression(rates, weights=totals).x
    np.testing.assert_allclose(isotonic(totals, totals * rates), expected)


@pytest.mark.parametrize("weighted", [False, True])
def test_logistic_fit_matches_statsmodels(weighted):
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM

    p, event, weight = forecasts(weighted)
    design = np.column_stack([special.logit(p), np.ones(len(p))])
    free = GLM(event, design, Binomial(), freq_weights=weight).fit()
    held = GLM(event, design[:, 1], Binomial(), offset=design[:, 0], freq_weights=weight).fit()
    found = logistic_calibration(*pool(p, event, weight))
    assert found == pytest.approx([*free.params, *held.params])


@quick
@given(st.lists(st.tuples(st.floats(-600, 30), st.booleans()), max_size=20))
def test_logistic_fit_solves_the_score_equations_for_extreme_forecasts(rows):
    logit, event = np.array([*rows, (-1, 1), (0, 0), (1, 1)]).T
    p = special.expit(logit)
    logit = special.logit(p)
    fit = logistic_calibration(*pool(p, event, None))
    residual = event - special.expit(fit.offset + fit.slope * logit)
    held = event - special.expit(fit.intercept + logit)
    assert [residual.sum(), residual @ logit, held.sum()] == pytest.approx([0, 0, 0], abs=1e-5)


@pytest.mark.parametrize(
    ("p", "event", "undefined"),
    [
        ([0.2, 0.6], [1, 1], [True, True, True]),
        ([0, 0.2, 0.6, 1], [0, 1, 1, 0], [True, True, True]),
        ([0.2, 0.6], [0, 1], [True, True, False]),
        ([0.2, 0.4, 0.4, 0.6], [1, 1, 0, 0], [True, True, False]),
        ([0.3, 0.3], [0, 1], [True, True, False]),
    ],
)
def test_logistic_fit_is_nan_where_undefined(p, event, undefined):
    fit = logistic_calibration(*pool(np.array(p), np.array(event), None))
    assert np.isnan(fit).tolist() == undefined
