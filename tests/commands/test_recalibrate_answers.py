"""What `recalibrate` makes of faults that an audit of the same rows proves."""

import numpy as np
import pandas as pd
import pytest

import calib_cli
from validation.recalibration import offset, young_drivers


def test_a_fault_that_neighbouring_ages_share_is_mended_in_bins():
    columns, options = young_drivers(np.random.default_rng(1), n=12_000, factor=4)
    report = calib_cli.recalibrate(columns, **options)
    assert report.saved["groups"][0].startswith("age:25,")
    new = {"yhat": [0.1, 0.1], "age": [20, 50]}
    young, old = calib_cli.apply(report, new).table["yhat"].to_pylist()
    assert (young, old) == pytest.approx((0.4, 0.1), rel=0.15)


def test_a_fault_of_one_numbered_group_is_not_spread_over_its_bin():
    rng = np.random.default_rng(0)
    group = rng.integers(20, size=4000)
    columns = {"y": rng.poisson(np.where(group == 7, 3, 1)), "yhat": np.ones(4000), "area": group}
    assert calib_cli.recalibrate(columns, mean="yhat", group="area").saved["groups"] == ["area"]


def test_a_failure_that_the_held_out_rows_miss_is_not_denied(calib, tmp_path):
    y = np.arange(300) < 120
    np.savez(tmp_path / "in.npz", y=y, prob=np.linspace(0.24, 0.26, 300)[np.arange(300) * 7 % 300])
    out = " ".join(calib("recalibrate", tmp_path / "in.npz", "--holdout", "0.1").out.split())
    assert "An audit of all rows fails: the event happens 40.0%" in out
    assert "they no longer fail" in out
    assert not any(words in out for words in ("no fault", "nothing failed", "no failure"))


@pytest.mark.parametrize("kind", ["samples", "distribution"])
def test_kelvin_against_celsius_gets_an_offset(kind):
    columns, options = offset(kind, np.random.default_rng(0), n=600)
    fit = calib_cli.recalibrate(columns, **options).saved["models"][0]["fit"]
    assert fit["offset"] == pytest.approx([-273.15], abs=0.15)
    assert fit["spread"] == pytest.approx([1], abs=0.15)


def test_sound_sites_do_not_borrow_the_bias_of_another():
    columns, options = offset("distribution", np.random.default_rng(0), n=2000, by=3, sites=5)
    report = calib_cli.recalibrate(columns, **options, method="offset-spread")
    moved = calib_cli.apply(report, columns).table["mu"].to_numpy() - columns["mu"]
    assert moved == pytest.approx(-3 * (columns["site"] == 0), abs=0.15)
    check = report.models[0].check
    assert check.effect == "mended"
    score = check.after.overall.metrics[check.score]
    score.value[0] = 1.01 * check.scores[0]
    assert check.effect != "mended"


def test_grades_that_change_places_are_named(calib, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "Grade,PD,n,bad\nAAA,0.0001,300,0\nBB,0.01,9000,400\nB,0.04,9000,180\nC,0.2,900,180\n"
    (tmp_path / "in.csv").write_text(rows)
    flags = "--prob", "PD", "--observed", "bad", "--trials", "n", "--group", "Grade"
    fitted = calib("recalibrate", "in.csv", *flags, "--save", "map.json")
    for result in (fitted, calib("apply", "map.json", "in.csv", "--out", "out.csv")):
        assert "order of the grades: it puts BB (1.00% → 4.4" in " ".join(
            (result.out + result.err).split()
        )
    assert fitted.out.index("\nBB ") < fitted.out.index("\nB ")
    assert "0.010% →" in fitted.out


def test_each_level_of_intervals_is_shown(calib, tmp_path):
    y = 2 * np.random.default_rng(0).normal(size=300)
    ends = {"lower_80": -1.28, "upper_80": 1.28, "lower_95": -1.96, "upper_95": 1.96}
    np.savez(tmp_path / "in.npz", y=y, **{name: np.full(300, end) for name, end in ends.items()})
    out = calib("recalibrate", tmp_path / "in.npz").out
    assert "\n80% " in out
    assert "\n95% " in out


def test_an_archive_is_corrected_into_an_archive(tmp_path):
    rng, classes = np.random.default_rng(0), np.array(["owl", "cat", "dog"])
    logits = rng.normal(size=(300, 3))
    labels = classes[(logits + rng.gumbel(size=logits.shape)).argmax(axis=1)]
    given, out = tmp_path / "in.npz", tmp_path / "out.npz"
    np.savez(given, logits=3 * logits, labels=labels, classes=classes)
    report = calib_cli.recalibrate(given, method="temperature")
    calib_cli.apply(report, given, out=out)
    (temperature,) = report.saved["models"][0]["fit"]["temperature"]
    with np.load(out) as written:
        np.testing.assert_allclose(written["logits"], 3 * logits / temperature)
        np.testing.assert_array_equal(written["labels"], labels)
        np.testing.assert_array_equal(written["classes"], classes)


def test_forecasts_that_still_fail_over_all_rows_are_not_called_mended():
    rng = np.random.default_rng(0)
    logit = rng.normal(0, 2, 12_000)
    # No straight line mends the bump, which the few held-out rows cannot show.
    true = logit / 2 + 0.9 * (abs(logit) < 0.5)
    rows = {"p": 1 / (1 + np.exp(-logit)), "y": rng.random(12_000) < 1 / (1 + np.exp(-true))}
    report = calib_cli.recalibrate(rows, method="logistic", holdout=0.08)
    check = report.models[0].check
    assert (check.before.verdict, check.after.verdict) == ("fail", "pass")
    assert report.effect == "helps"
    assert "Once corrected they still fail" in " ".join(str(report).split())


def test_the_fault_of_one_horizon_is_not_spread_over_the_others():
    rng = np.random.default_rng(0)
    day, horizon = (own.ravel() for own in np.indices((1000, 5)))
    size = np.where(rng.random(len(day)) < 0.6, 0.02, rng.gamma(1, 4, len(day)))
    values = rng.gamma(2, size[:, None], (len(day), 21)) * (rng.random((len(day), 21)) < 0.5)
    rows = pd.DataFrame(values[:, 1:] * np.where(horizon == 2, 3, 1)[:, None]).add_prefix("draw_")
    rows = rows.assign(y=values[:, 0], origin=day, horizon=horizon + 1)
    fixed = calib_cli.apply(calib_cli.recalibrate(rows), rows).to_frame()
    before, after = (own.filter(like="draw_").mean(axis=1) for own in (rows, fixed))
    ratio = after.groupby(horizon).sum() / before.groupby(horizon).sum()
    assert ratio[2] < 0.7
    assert ratio.drop(2).between(0.8, 1.2).all()
