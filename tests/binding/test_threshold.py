"""--threshold, with a given probability, a distribution or draws."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import calib_cli
from calib_cli.claims.share_of_draws import ShareClaims
from tests.kinds import test_contract as contract
from tests.support.audited import assert_same, model_of, table, values_of
from tests.support.literal_rule import starting
from tests.support.reading import metric, models, refusal, report, save
from validation.forecasts import SIMULATORS
from validation.thresholds import VARIANTS, ensemble

OPERATORS = {">": np.greater, ">=": np.greater_equal, "<": np.less, "<=": np.less_equal}
NORMAL, _ = table("distribution", 300)
DRAWS, _ = table("samples", 300)


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_contract_of_every_kind(variant, tmp_path, monkeypatch):
    monkeypatch.setitem(SIMULATORS, variant, VARIANTS[variant])
    contract.test_a_weight_of_two_is_a_repeated_row(variant)
    contract.test_calibrated_forecasts_pass(variant)
    contract.test_json_fits_the_schema_and_repeats_byte_for_byte(variant)
    contract.test_order_files_batches_and_threads_change_nothing(
        variant, contract.DEPENDENT, tmp_path, monkeypatch
    )


@pytest.mark.parametrize("operator", OPERATORS)
def test_counts_give_their_own_probability(operator):
    rng = np.random.default_rng(0)
    mean = rng.gamma(2, 1, 200)
    y, values = rng.poisson(mean), np.arange(80)
    p = OPERATORS[operator](values, 2) @ stats.poisson.pmf(values[:, None], mean)
    expected = model_of({"y": OPERATORS[operator](y, 2), "p": p})["overall"]
    for forecast, options in (({"mean": mean}, {"family": "poisson"}), ({"p": p}, {})):
        found = model_of({"y": y} | forecast, threshold=f"{operator}2", **options)
        assert_same(found["overall"], expected, 1e-6)


def test_the_share_of_draws_is_scored_as_it_stands():
    frame = DRAWS.assign(draw_0=DRAWS["draw_0"].where(DRAWS["x"] > 0))
    draws = starting(frame, "draw_")
    m, k, y = draws.count(axis=1), (draws > 1).sum(axis=1), frame["y"] > 1
    found = values_of(model_of(frame, threshold=">1")["overall"])
    plain = values_of(model_of({"y": y, "p": k / m})["overall"])
    # The fair score is the mean of (xᵢ − y)(xⱼ − y) over the pairs of different draws.
    fair = (k * (k - 1) / (m * (m - 1)) - 2 * y * k / m + y).mean()
    del plain["log_loss"]
    assert_same(found, plain | {"brier_fair": fair})


def expected_range_of_gaps(m, chances):
    """Each claim's least and greatest hit less promise. `chances` has a row for each outcome."""
    event, k = np.array([*itertools.product([False, True], range(m + 1))]).T
    for own in ShareClaims(0.4, m).proportions(event == 1, 1.0 * k, np.full(len(k), 1.0 * m)):
        width = 0 if own.promise_width is None else own.promise_width
        rows = own.claim_set.bands[:, own.band.state] * chances.ravel()
        yield from zip(
            rows @ (event - own.promise - width), rows @ (event - own.promise), strict=True
        )


@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(st.integers(1, 30), st.lists(st.floats(0.001, 0.999), min_size=1, max_size=4))
def test_no_gap_is_expected_of_sound_draws_or_of_a_calibrated_share(m, rates):
    k = np.arange(m + 1)
    exchangeable = sum(np.outer([1 - p, p], stats.binom.pmf(k, m, p)) for p in rates)
    calibrated = np.array([1 - k / m, k / m]) * np.isin(k, np.round(np.multiply(rates, m)))
    for chances in exchangeable, calibrated:
        for least, greatest in expected_range_of_gaps(m, chances):
            assert least < 1e-12
            assert greatest > -1e-12


def test_several_thresholds_are_each_as_if_alone():
    found = report(NORMAL, threshold=[">1", "<= -1,>1"])
    assert found["input"]["thresholds"] == [">1", "<=-1"]
    p = {f"p_{t}": stats.norm.sf(t, NORMAL["mu"], NORMAL["sigma"]) for t in (0.5, 2)}
    frame = NORMAL[["y"]].assign(**p)
    alone = [metric(models(NORMAL, threshold=text)[0], "brier") for text in (">0.5", ">2")]
    for prob, threshold in (("p_*", ">*"), ("p_0.5,p_2", [">0.5", ">2"])):
        own = models(frame, prob=prob, threshold=threshold)
        assert {m["name"]: metric(m, "brier") for m in own} == pytest.approx(
            dict(zip((">0.5", ">2"), alone, strict=True))
        )


def test_a_threshold_for_each_row():
    frame = NORMAL.assign(limit=NORMAL["x"].where(NORMAL["g"] > 0))
    found, rows = model_of(frame, threshold=">limit"), frame.dropna()
    p = stats.norm.sf(rows["limit"], rows["mu"], rows["sigma"])
    assert metric(found, "brier") == pytest.approx(np.mean((p - (rows["y"] > rows["limit"])) ** 2))
    assert found["rows"]["left_out"] == {"missing_forecast": len(frame) - len(rows)}


@pytest.mark.parametrize(("threshold", "met"), [(">0.1", 0), ("<=0.1", 1), (">=0.1", 1)])
def test_float32_values_equal_the_threshold_that_they_were_written_as(threshold, met):
    frame = pd.DataFrame(0.1, range(4), ["y", "draw_1", "draw_2", "draw_3"], np.float32)
    found = values_of(model_of(frame, threshold=threshold)["overall"])
    assert found["event_rate"] == found["mean_prediction"] == met


@pytest.mark.parametrize(
    ("frame", "options", "words"),
    [
        (NORMAL, {"threshold": "10"}, ["must be >", "'>=10'"]),
        (NORMAL, {"threshold": "=0"}, ["must be >"]),
        (NORMAL, {"threshold": ">=1mm"}, ["bare number", "'>=1'"]),
        (NORMAL, {"threshold": ">ten"}, ["no column 'ten'"]),
        (NORMAL, {"threshold": ">*"}, ["beside a pattern"]),
        (NORMAL, {"threshold": ">1", "transform": "sqrt"}, ["--transform has no use"]),
        (table("quantile", 9)[0], {"threshold": ">1"}, ["cannot be used with quantile"]),
        ({"pit": [0.5]}, {"threshold": ">1"}, ["PIT values"]),
        (DRAWS, {"threshold": ">1", "feature": "@prediction"}, ["luck"]),
        ({"y": [1.5], "p": [0.5]}, {"threshold": ">1,>2"}, ["1 column", "2 thresholds"]),
        ({"y": [1.5], "p": [0.5]}, {"threshold": ">1", "positive": "1"}, ["--positive has no use"]),
        ({"y": [1.5], "p": [0.5]}, {}, ["--threshold '>0'"]),
        ({"y": ["wet"], "p": [0.5]}, {"threshold": ">1"}, ["'wet'", "number"]),
    ],
)
def test_refusals(frame, options, words):
    refusal(frame, *words, **options)


def test_score_writes_the_probability():
    scored = calib_cli.score(DRAWS, threshold=">1").to_frame()
    np.testing.assert_allclose(scored["probability"], (starting(DRAWS, "draw_") > 1).mean(axis=1))
    np.testing.assert_array_equal(scored["hit"], DRAWS["y"] > 1)


def test_the_search_finds_where_draws_agree_too_well():
    rng = np.random.default_rng(0)
    parts = {"coast": ensemble(rng, spread=0.3)[0], "inland": ensemble(rng)[0]}
    frame = pd.concat(pd.DataFrame(own).assign(place=place) for place, own in parts.items())
    found = calib_cli.audit(frame.sample(frac=1, random_state=0), threshold=">0.5", discover=True)
    assert [own["where"] for own in found.to_dict()["models"][0]["discovered"]] == [
        {"place": "coast"}
    ]


def test_a_monitor_keeps_its_thresholds(tmp_path):
    columns, _ = ensemble(np.random.default_rng(0), spread=0.3)
    state = tmp_path / "state"
    assert calib_cli.monitor(columns, state=state, threshold=[">0", ">1"]).verdict == "fail"
    with pytest.raises(calib_cli.CalibError, match="options differ"):
        calib_cli.monitor(DRAWS.iloc[:, :11], state=state, threshold=[">0", ">2"])


def test_given_probabilities_are_recalibrated_and_draws_are_not(tmp_path, calib):
    columns, _ = VARIANTS["probability of a threshold"](
        rng := np.random.default_rng(0), rng.normal(size=3000), 1.4
    )
    path, saved = save(pd.DataFrame(columns), tmp_path / "f.csv"), tmp_path / "map.json"
    assert calib("recalibrate", path, "--threshold", "<=0.5", "--save", saved).status == 0
    fixed = calib_cli.apply(saved, {"p": columns["p"]}).to_frame().assign(y=columns["y"])
    assert calib_cli.audit(fixed, threshold="<=0.5").verdict == "pass"
    with pytest.raises(calib_cli.CalibError, match="Remove --threshold"):
        calib_cli.recalibrate(DRAWS, threshold=">1")
