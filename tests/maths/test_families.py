import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

from calib_cli.maths.families import FAMILIES

SCIPY = {
    "normal": stats.norm,
    "lognormal": lambda meanlog, sdlog: stats.lognorm(sdlog, scale=np.exp(meanlog)),
    "laplace": stats.laplace,
    "logistic": stats.logistic,
    "student_t": stats.t,
    "cauchy": stats.cauchy,
    "halfnormal": lambda scale: stats.halfnorm(scale=scale),
    "exponential": lambda rate: stats.expon(scale=1 / rate),
    "gamma": lambda shape, rate: stats.gamma(shape, scale=1 / rate),
    "weibull": lambda shape, scale: stats.weibull_min(shape, scale=scale),
    "poisson": lambda mean: stats.poisson(mean),
    "negative_binomial": lambda mean, size: stats.nbinom(size, size / (mean + size)),
}
TYPICAL = {
    "loc": 1.0,
    "meanlog": 0.5,
    "scale": 2.0,
    "sdlog": 0.7,
    "df": 4.0,
    "rate": 0.6,
    "shape": 2.5,
    "mean": 3.2,
    "size": 1.7,
}
CASES = [
    *((name, {}) for name in FAMILIES),
    *(("student_t", {"df": df}) for df in (0.7, 1.0, 1.001, 1e7, np.inf)),
    *((name, {"shape": shape}) for name in ("gamma", "weibull") for shape in (0.4, 1.0)),
    ("lognormal", {"sdlog": 3.0}),
    ("poisson", {"mean": 0.003}),
    *(("negative_binomial", {"size": size}) for size in (1e-3, 0.5, 1.0, 300.0)),
]
Y = np.array([-3.5, -1, 0, 0.4, 1, 2.5, 3, 11])


def typical(name, **changes):
    return {key: changes.get(key, TYPICAL[key]) for key in FAMILIES[name].parameters}


def columns(values, y):
    return {key: np.broadcast_to(float(value), len(y)) for key, value in values.items()}


def evaluate(name, y, **changes):
    y = np.array(y, dtype=float)
    return FAMILIES[name].evaluate(y, columns(typical(name, **changes), y))


def integrated_crps(reference, y):
    cut = max(y, reference.support()[0])
    left = integrate.tanhsinh(lambda x: reference.cdf(x) ** 2, reference.support()[0], cut)
    right = integrate.tanhsinh(lambda x: reference.sf(x) ** 2, cut, np.inf)
    return cut - y + left.integral + right.integral


def summed_crps(counts, mass, y):
    """F is constant on [k, k + 1), of which a share lies left of y."""
    cdf, left = np.cumsum(mass) / mass.sum(), np.clip(y - counts, 0, 1)
    return max(counts[0] - y, 0) + np.sum(left * cdf**2 + (1 - left) * (1 - cdf) ** 2)


@pytest.mark.parametrize(("name", "changes"), CASES, ids=str)
def test_formulas_match_scipy_and_the_definition_of_crps(name, changes):
    family, values = FAMILIES[name], typical(name, **changes)
    reference, found = SCIPY[name](**values), evaluate(name, Y, **changes)
    assert found.at == pytest.approx(reference.cdf(Y), abs=1e-12)
    assert family.cdf(Y, columns(values, Y)) == pytest.approx(found.at, abs=1e-15)
    assert family.log_survival(Y, columns(values, Y)) == pytest.approx(reference.logsf(Y))
    if family.discrete:
        counts = np.arange(100_000.0)
        mass = reference.pmf(counts)
        assert found.below == pytest.approx(reference.cdf(Y - 1e-9))
        assert found.log_loss == pytest.approx(-reference.logpmf(Y))
        assert found.crps == pytest.approx([summed_crps(counts, mass, y) for y in Y])
    else:
        assert found.below is found.at
        with np.errstate(divide="ignore"):
            assert found.log_loss == pytest.approx(-reference.logpdf(Y))
        expected = [integrated_crps(reference, y) for y in Y[::2]]
        assert found.crps[::2] == pytest.approx(expected, rel=1e-4 if name == "laplace" else 1e-6)


def test_crps_is_infinite_for_the_heaviest_tails():
    assert evaluate("student_t", [0], df=0.5).crps == np.inf


@pytest.mark.parametrize("size", [None, 2e8, 1e9, np.inf])
def test_huge_counts_match_summation(size):
    mean, dispersion = 1e9, 1 / (size or np.inf)
    deviation = np.sqrt(mean + dispersion * mean**2)
    counts = np.arange(int(mean - 8 * deviation), mean + 8 * deviation)
    ratios = mean / counts * (1 + (counts - 1) * dispersion) / (1 + mean * dispersion)
    mass = special.softmax(np.cumsum(np.log(ratios)))
    rows = (len(counts) * np.array([0.45, 0.79])).astype(int)
    found = evaluate("negative_binomial" if size else "poisson", counts[rows], mean=mean, size=size)
    assert found.log_loss == pytest.approx(-np.log(mass[rows]), rel=1e-9)
    assert found.at == pytest.approx(np.cumsum(mass)[rows], abs=1e-9)
    assert found.crps == pytest.approx(
        [summed_crps(counts, mass, y) for y in counts[rows]], rel=1e-8
    )


@pytest.mark.parametrize("size", [1e-3, 0.3, 20.0])
def test_a_huge_overdispersed_count_is_nearly_gamma(size):
    y = [0, 1e8, 2e9]
    limit = evaluate("gamma", y, shape=size, rate=size / 1e9)
    assert evaluate("negative_binomial", y, mean=1e9, size=size).crps == pytest.approx(limit.crps)


def test_a_huge_gamma_shape_is_nearly_normal():
    y = 1e14 + 1e7 * np.array([-5, -1, 0, 2])
    found = evaluate("gamma", y, shape=1e14, rate=1)
    limit = evaluate("normal", y, loc=1e14, scale=1e7)
    np.testing.assert_allclose(found, limit, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "changes", "t"),
    [
        ("normal", {}, 200),
        ("lognormal", {"sdlog": 0.05}, 100),
        ("laplace", {}, 3000),
        ("logistic", {}, 3000),
        ("student_t", {"df": 1e4}, 100),
        ("halfnormal", {}, 200),
        ("exponential", {}, 3000),
        ("gamma", {}, 3000),
        ("gamma", {"shape": 5000}, 15000),
        ("weibull", {}, 40),
        ("poisson", {}, 400),
        ("poisson", {"mean": 1e4}, 15000),
        ("negative_binomial", {}, 200),
        ("negative_binomial", {}, 5000),
    ],
)
def test_log_survival_far_in_the_tail(name, changes, t):
    family, t = FAMILIES[name], np.array([float(t)])
    step = 1 if family.discrete else t[0] * 1e-6
    beyond = t + step * (np.arange(50_000) + (1 if family.discrete else 0.5))
    expected = special.logsumexp(-evaluate(name, beyond, **changes).log_loss) + np.log(step)
    found = family.log_survival(t, columns(typical(name, **changes), t))
    assert found == pytest.approx([expected], rel=2e-6)


@pytest.mark.parametrize("name", FAMILIES)
def test_no_spread_is_a_point_mass(name):
    family = FAMILIES[name]
    point = {"lognormal": np.exp(0.5)}.get(name, float("loc" in family.parameters))
    y = point + np.array([-2.0, 0, 3, 3])
    spellings = ["scale" if key == "rate" else key for key in family.parameters]
    given = columns({key: TYPICAL[key] for key in spellings}, y)
    for key in {"scale", "sdlog", "mean"} & set(given):
        given[key] = given[key] * [0, 0, 0, 1]
    parameters = family.canonical(given)
    found = np.array(family.evaluate(y, parameters))
    assert found[:, :3].tolist() == [[0, 0, 1], [0, 1, 1], [np.inf, 0, np.inf], [2, 0, 3]]
    assert 0 < found[1, 3] < 1
    assert family.cdf(y, parameters)[:3].tolist() == [0, 1, 1]
    assert family.log_survival(y, parameters)[:3].tolist() == [0, -np.inf, -np.inf]


@pytest.mark.parametrize("name", FAMILIES)
def test_extreme_input_gives_no_nan(name):
    family, sizes = FAMILIES[name], [1e-12, 1e-3, 0.5, 1, 40, 1e9]
    ys = [-np.inf, -1e30, -1, 0, 1e-310, 1e-12, 1, 1e9, 1e15, 1e30, np.inf]
    grids = [[-30, 0, 30] if key == "meanlog" else sizes for key in family.parameters]
    y, *values = np.array(list(itertools.product(ys, *grids))).T
    parameters = dict(zip(family.parameters, values, strict=True))
    below, at, log_loss, crps = family.evaluate(y, parameters)
    assert ((below >= 0) & (below <= at) & (at <= 1)).all()
    assert not np.isnan(log_loss).any()
    assert (crps >= 0).all()
    assert (family.log_survival(y, parameters) <= 0).all()


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.sampled_from(list(FAMILIES)), st.floats(-20, 20), st.floats(0.7, 5))
def test_the_slope_of_crps_is_twice_the_cdf_less_one(name, y, factor):
    changes = {key: value * factor for key, value in TYPICAL.items()}
    found = evaluate(name, [y, y + 0.01], **changes)
    slope = (found.crps[1] - found.crps[0]) / 0.01
    assert 2 * found.at[0] - 1 - 1e-8 <= slope <= 2 * found.at[1] - 1 + 1e-8


@pytest.mark.parametrize("name", FAMILIES)
def test_corrections_move_and_widen(name):
    family, values = FAMILIES[name], typical(name)
    assert family.corrected(values, 0, 1) == values
    moved = family.corrected(values, 0.3, 1.5)
    before, after = SCIPY[name](**values), SCIPY[name](**moved)
    shares = [0.1, 0.8]
    if "loc" in values:
        assert after.ppf(shares) == pytest.approx(1.6 + 1.5 * (before.ppf(shares) - 1))
    elif name in ("lognormal", "weibull"):
        centre, unit = (0.5, 0.7) if name == "lognormal" else (np.log(2), 1 / 2.5)
        expected = centre + 0.3 * unit + 1.5 * (np.log(before.ppf(shares)) - centre)
        assert np.log(after.ppf(shares)) == pytest.approx(expected)
    else:
        assert after.mean() == pytest.approx(before.mean() * np.exp(0.3))
    if name == "gamma":
        assert after.std() / after.mean() == pytest.approx(1.5 * before.std() / before.mean())
    if name == "negative_binomial":
        assert moved["size"] == pytest.approx(values["size"] / 1.5**2)


def test_spellings_convert_both_ways():
    for name, spelt, canonical in [
        ("normal", {"loc": 1, "variance": 4}, {"loc": 1, "scale": 2}),
        ("gamma", {"shape": 3, "scale": 4}, {"shape": 3, "rate": 0.25}),
        ("weibull", {"shape": 3, "scale": 4}, {"shape": 3, "scale": 4}),
    ]:
        assert FAMILIES[name].canonical(spelt) == canonical
        assert FAMILIES[name].spelt(canonical, spelt) == spelt


@pytest.mark.parametrize(
    ("name", "parameter", "flagged", "rule"),
    [
        ("normal", "loc", [np.inf], "a finite number"),
        ("normal", "variance", [-1, np.inf], "a finite number, 0 or more"),
        ("gamma", "rate", [-1, 0, np.inf], "a finite number above 0"),
        ("negative_binomial", "size", [-1, 0], "a number above 0"),
    ],
)
def test_invalid_values_are_flagged(name, parameter, flagged, rule):
    values = np.array([-1, 0, 2, np.inf, np.nan])
    flags, words = FAMILIES[name].invalid(parameter, values)
    assert (values[flags].tolist(), words) == (flagged, rule)


def test_families_survive_pickling():
    assert pickle.loads(pickle.dumps(FAMILIES)) == FAMILIES
