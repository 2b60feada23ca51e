"""Real audits against the literal rule, step by step."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

import calib_cli
from calib_cli.kinds import KINDS
from tests.support import literal_rule
from tests.support.audited import assert_same, model_of, slices_of, table
from validation import verdicts

FIGURES = ("promised", "observed", "effective_rows", "low", "high", "p_adjusted")
SETTINGS = [
    {},
    {"weight": "w", "cluster": "c", "tolerance": 0, "alpha": 0.2},
    {"weight": "w", "tolerance": 0.03, "sided": "under", "calibration_size": 900},
    {"cluster": "c", "tolerance": "1.5x", "sided": "over"},
]


def in_order(checks):
    rows = [[float(check[name]) for name in FIGURES] for check in checks]
    return sorted(rows, key=lambda row: np.round(row, 7).tolist())


def agrees(kind, frame, options, model=None, factor=1):
    """Returns the statuses, the verdict first."""
    model = model or model_of(frame, **options)
    groups = frame[options["group"]] if "group" in options else []
    slices = [(groups == value).to_numpy() for value in sorted(set(groups))]
    verdict, expected = literal_rule.audit(kind, frame, options, slices, factor)
    for found, (status, checks) in zip(slices_of(model), expected, strict=True):
        assert_same(in_order(found["checks"]), in_order(checks), 1e-7)
        assert found["status"] == status
    assert model["verdict"] == verdict
    return [verdict, *(status for status, _ in expected)]


@pytest.mark.parametrize("settings", range(len(SETTINGS)))
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "mean"])
def test_every_kind_follows_the_rule(kind, settings):
    """The rule for a mean is followed step by step in test_dispersion.py."""
    frame, options = table(kind, 1500, seed=settings, stretch=1.3)
    frame["g"] = frame["g"].clip(upper=1)
    agrees(kind, frame, options | {"group": "g"} | SETTINGS[settings])


@pytest.mark.parametrize(
    ("kind", "draw"),
    [
        ("interval", verdicts.count_intervals),
        ("quantile", verdicts.count_quantiles),
        ("distribution", verdicts.small_counts),
        ("samples", verdicts.tied_samples),
        ("binary", verdicts.rounded),
        ("binary", verdicts.tree),
    ],
)
@pytest.mark.parametrize("settings", SETTINGS[:2])
def test_ties_and_rounding(kind, draw, settings):
    rng = np.random.default_rng(1)
    columns, options = draw(rng)
    frame = pd.DataFrame(columns).head(2000)
    frame = frame.assign(w=rng.uniform(1, 5, 2000), c=rng.integers(40, size=2000))
    if kind != "binary":
        frame["y"] += frame["c"] < 20 * len(settings) // 4
    agrees(kind, frame, options | settings)


def test_a_level_for_each_row_is_tested_in_bands():
    frame, _ = table("interval", 900)
    frame["level"] = np.where(frame["g"] == 0, 0.5, 0.9)
    assert agrees("interval", frame, {"level": "level"})[0] == "fail"


def test_statuses_around_their_edges():
    rng, seen = np.random.default_rng(2), set()
    for _ in range(25):
        sizes = rng.integers(5, 400, 4)
        columns, options = verdicts.grouped(rng, sizes, rng.uniform(0.8, 0.97, 4), group="g")
        seen |= {*agrees("interval", pd.DataFrame(columns), options)}
    assert seen == {"pass", "fail", "inconclusive"}


def test_each_half_must_rule_out_a_gross_error():
    p = np.repeat([0.25, 0.75], 40)
    frame = pd.DataFrame({"p": p, "y": np.tile([1, 0, 0, 0], 20) ^ (p > 0.5)})
    model = model_of(frame)
    assert [check["status"] for check in model["overall"]["checks"]] == [
        "pass",
        "inconclusive",
        "inconclusive",
    ]
    assert agrees("binary", frame, {})[0] == "inconclusive"
    assert agrees("binary", pd.concat([frame] * 3), {})[0] == "pass"


def test_models_are_corrected_by_benjamini_and_hochberg():
    frame, options = table("interval", 3000, stretch=1.2)
    frame["model"], options = frame["c"] % 3, options | {"group": "g", "tolerance": 0}
    own = [frame[frame["model"] == index] for index in range(3)]
    alone = [slices_of(model_of(rows.drop(columns="model"), **options)) for rows in own]
    least = [
        min(check["p_adjusted"] for each in model for check in each["checks"]) for model in alone
    ]
    factors = multipletests(least, method="fdr_bh")[1] / least
    models = calib_cli.audit(frame, **options).to_dict()["models"]
    assert factors.max() > 1
    for rows, model, factor in zip(own, models, factors, strict=True):
        agrees("interval", rows, options, model, factor)


def exact_coverage(rows):
    y = np.where(np.arange(rows) % 10 == 0, 2.0, 0.0)
    return pd.DataFrame({"y": y, "lower": -1.0, "upper": 1.0})


@pytest.mark.parametrize(("clusters", "verdict"), [(9, "inconclusive"), (10, "pass")])
def test_under_ten_clusters_never_pass(clusters, verdict):
    frame = exact_coverage(900).assign(c=np.arange(900) // 10 % clusters)
    assert agrees("interval", frame, {"level": 0.9, "cluster": "c"})[0] == verdict


def test_one_bad_cluster_leaves_the_verdict_open():
    frame = exact_coverage(20_000).assign(g=np.arange(20_000) // 200)
    frame.loc[:99, "y"] = 2.0
    options = {"level": 0.9, "group": "g", "cluster": "g"}
    assert agrees("interval", frame, options)[:3] == ["inconclusive", "pass", "inconclusive"]
    assert model_of(frame, **options)["groups"][0]["looks"] == "wrong"


@pytest.mark.parametrize(("misses", "verdict"), [(7, "pass"), (13, "inconclusive"), (20, "fail")])
def test_a_gross_gap_that_stands_out_is_no_pass(misses, verdict):
    frame = exact_coverage(800).assign(g=np.arange(800) // 40)
    frame.loc[:39, "y"] = np.where(np.arange(40) < misses, 2.0, 0.0)
    assert model_of(frame, level=0.9, group="g")["verdict"] == verdict


@pytest.mark.parametrize(("draws", "verdict"), [(2, "inconclusive"), (3, "pass")])
def test_under_three_draws_never_pass(draws, verdict):
    frame, _ = table("samples", 3000)
    few = frame[["y", *(f"draw_{i}" for i in range(draws))]]
    assert model_of(few, samples="draw_*")["verdict"] == verdict


def test_whole_counts_get_the_textbook_test_and_interval():
    (check,) = model_of(exact_coverage(200), level=0.96, tolerance=0)["overall"]["checks"]
    assert (check["low"], check["high"]) == pytest.approx(stats.binomtest(180, 200).proportion_ci())
    assert check["p_adjusted"] == pytest.approx(2 * stats.binom.cdf(180, 200, 0.96))


def test_strict():
    def status(frame, **options):
        return calib_cli.audit(frame, level=0.9, **options).exit_status

    enough = exact_coverage(2000).assign(g=np.arange(2000) < 10)
    assert status(enough, strict=True, group="g") == 0
    assert (status(enough.head(20)), status(enough.head(20), strict=True)) == (0, 3)
    assert status(enough.assign(y=enough["y"].mask(enough["g"])), strict=True) == 3
    assert status(enough.assign(y=2.0), strict=True) == 1


def test_slices_by_the_outcome_are_untested_and_cost_no_alpha():
    frame, _ = table("binary", 2000, stretch=1.3)
    model = model_of(frame, group="y", tolerance=0)
    assert [(found["status"], found["checks"]) for found in model["groups"]] == [(None, [])] * 2
    assert_same(model["overall"], model_of(frame, tolerance=0)["overall"])
    frame, options = table("set", 2000)
    agrees("set", frame, options | {"group": "y"})


@pytest.mark.parametrize("kind", ["interval", "set"])
def test_without_a_level_groups_are_tested_against_the_overall_coverage(kind):
    frame, _ = table(kind, 3000, stretch=2)
    model = model_of(frame, group="g")
    overall, worst = model["overall"]["metrics"]["coverage"]["value"], model["groups"][0]
    assert (model["overall"]["checks"], worst["status"]) == ([], "fail")
    slices = [(frame["g"] == g).to_numpy() for g in range(3)]
    _, expected = literal_rule.audit(kind, frame, {"level": overall}, slices)
    for found, (_, checks) in zip(model["groups"], expected[1:], strict=True):
        assert_same(in_order(found["checks"]), in_order(checks))
    assert model_of(table(kind, 3000)[0], group="g")["verdict"] == "inconclusive"


def bins_of(x, count=5):
    model = model_of(exact_coverage(len(x)).assign(x=x), level=0.9, feature="x", bins=count)
    return [(found["where"]["x"], found["n"]) for found in model["groups"]]


@pytest.mark.parametrize("seed", range(12))
def test_feature_bins_are_cut_at_percentiles(seed):
    rng = np.random.default_rng(seed)
    x = rng.exponential(3, rng.integers(30, 300)).round(seed % 3) + [0, 1e12][seed % 2]
    count = int(rng.integers(2, 8))
    cuts = np.quantile(x, np.arange(1, count) / count)
    sizes = np.bincount(np.digitize(x, cuts))
    found = bins_of(x, count)
    assert [n for _, n in found] == sizes[sizes > 0].tolist()
    for span, n in found[:-1]:
        assert ((span["from"] <= x) & (x < span["to"])).sum() == n
    assert (found[0][0]["from"], found[-1][0]["to"]) == (x.min(), x.max())


def test_few_values_get_a_bin_each_whatever_their_float_noise():
    x = np.repeat([0.3, 0.1 + 0.2, 7.0, np.nan], [5, 5, 80, 3])
    assert bins_of(x) == [({"from": 0.3, "to": 0.3}, 10), ({"from": 7, "to": 7}, 80), (None, 3)]


def test_infinities_are_in_the_outer_bins():
    found = bins_of(np.r_[-np.inf, np.arange(8.0), np.inf], 2)
    assert found == [({"from": "-inf", "to": 3.5}, 5), ({"from": 3.5, "to": "inf"}, 5)]


def test_dates_are_cut_at_whole_days():
    found = bins_of(pd.date_range("2024-01-01", periods=10), 2)
    assert found == [
        ({"from": "2024-01-01", "to": "2024-01-06"}, 5),
        ({"from": "2024-01-06", "to": "2024-01-10"}, 5),
    ]


@pytest.mark.parametrize(("start", "step"), [(1.7e12, 1), (1.7e9, 1e-3), (1, 5e-12)])
def test_close_neighbours_are_not_taken_for_float_noise(start, step):
    assert [n for _, n in bins_of(start + step * np.arange(1000))] == [200] * 5
