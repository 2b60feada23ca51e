"""The screen says what a test ignores, why a slice has its status, and what may be mixed up."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import calib_cli
from calib_cli.render.figures import pictures
from calib_cli.render.junit import junit
from tests.commands.audit.test_bins import policies
from tests.support.audited import model_of

RATINGS = {
    "grade": ["AAA", "BBB", "BB", "CCC"],
    "pd": [0.0001, 0.0025, 0.01, 0.18],
    "loans": [300, 6000, 3500, 300],
    "defaults": [0, 15, 80, 54],
}
RNG = np.random.default_rng(0)
CENTRE = RNG.normal(5, 4, 300)
Y = CENTRE + RNG.normal(size=300)
DRAWS = CENTRE[:, None] + RNG.normal(size=(300, 9))


def rated(**options):
    columns = {"prob": "pd", "observed": "defaults", "trials": "loans", "group": "grade"}
    return calib_cli.audit(RATINGS, **columns, **options)


def said(report):
    return " ".join(str(report).split())


def figure_of(report, name):
    return next(own for own in pictures(report) if own.name == name).figure(np.inf)


def test_a_one_sided_test_says_what_it_ignores_and_what_lies_there():
    report, ignored = rated(sided="under"), "ignores probabilities that are too low"
    assert "Yet the event happens 2.3% of the time against 1.0% promised in" in said(report)
    for text in (said(report), junit(report), report.notices[0], next(iter(pictures(report))).note):
        assert ignored in text
    groups = json.loads(report.to_json())["models"][0]["groups"]
    marked = [(g["where"], g["status"]) for g in groups if g.get("off_on_untested_side")]
    assert marked == [({"grade": "BB"}, "pass")]


def test_the_other_side_fails_it_and_two_sides_ignore_nothing():
    over = rated(sided="over")
    assert over.verdict == "fail"
    assert "ignores probabilities that are too high" in said(over)
    assert "far off" not in said(over)
    assert "one-sided" not in said(rated())


def test_rare_grades_keep_their_digits_and_get_a_log_axis():
    report = rated()
    assert "6,300 0.24% 0.24%" in said(report).partition("Reliability")[2]
    assert figure_of(report, "observed-rate-by-grade").axes[0].get_xscale() == "log"


def forecasts(kind, shift):
    centre = CENTRE + shift
    return {
        "samples": ({f"draw_{i}": own + shift for i, own in enumerate(DRAWS.T)}, {}),
        "distribution": ({"mu": centre, "sigma": 1 + 0 * Y}, {}),
        "interval": ({"lower_90": centre - 1.64, "upper_90": centre + 1.64}, {}),
        "quantile": ({"q0.1": centre - 1.28, "q0.5": centre, "q0.9": centre + 1.28}, {}),
        "mean": ({"m": centre}, {"mean": "m"}),
    }[kind]


@pytest.mark.parametrize("kind", ["samples", "distribution", "interval", "quantile", "mean"])
def test_only_a_shift_far_beyond_the_spread_suggests_other_units(kind):
    def advice(shift):
        columns, options = forecasts(kind, shift)
        return model_of(columns | {"y": Y}, **options)["overall"]["finding"]["next_step"]

    assert "far below its forecast, by about 27" in advice(273.15)
    assert "far above its forecast, by about 27" in advice(-273.15)
    assert "First check that both are in the same units" in advice(273.15)
    assert "units" not in advice(2)


@pytest.mark.parametrize(("kind", "mean"), [("samples", DRAWS.mean(1)), ("distribution", CENTRE)])
def test_bias_and_rmse_by_slice(kind, mean):
    site = np.arange(300) % 2
    groups = model_of(forecasts(kind, 1)[0] | {"y": Y, "site": site}, group="site")["groups"]
    for index, group in enumerate(groups):
        error = (mean + 1 - Y)[site == index]
        found = [group["metrics"][name]["value"] for name in ("bias", "rmse")]
        assert found == pytest.approx([error.mean(), np.sqrt(np.mean(error**2))])


def test_a_threshold_has_no_base_rate_to_check():
    model = model_of(forecasts("samples", 3)[0] | {"y": Y}, threshold="<5")
    assert model["overall"]["finding"]["next_step"].startswith("The threshold is met more often")


@pytest.mark.parametrize("how", [{"group": "age"}, {"feature": "age"}, {"discover": True}])
def test_a_failing_range_is_corrected_as_a_group(how):
    frame, options = policies()
    text = said(calib_cli.audit(frame, **options | {"group": ()} | how))
    assert re.search(r"calib_cli.recalibrate\(.*group=.age:3[01]., save", text)


def test_a_pass_outside_the_tolerance_is_explained_beside_its_counts():
    rows = {"y": np.tile([0, 1, 2, 1], 550), "m": np.repeat([1.09, 1], 1100)}
    rows |= {"years": np.ones(2200), "g": np.repeat(["a", "b"], 1100)}
    text = said(calib_cli.audit(rows, mean="m", exposure="years", group="g"))
    assert "g = a is off, yet passes: its 95% CI reaches the tolerance, which ends at 95.2%" in text
    assert "-8.3 1,100 1,100" in text


def test_every_slice_that_looks_wrong_by_a_band_quotes_it():
    # Each site is right on average, with 24 events for 40 in one half and 76 for 60 in the other.
    hits = np.concatenate([np.arange(100) < 24, np.arange(100) < 76])
    rows = {"p": np.tile(np.repeat([0.4, 0.6], 100), 6), "y": np.tile(hits, 6)}
    text = said(calib_cli.audit(rows | {"site": np.repeat([*"abcdef"], 200)}, group="site"))
    assert text.count("looks wrong what looks wrong: where the probability is") == 6


def test_a_survival_model_has_its_events_and_a_linear_plot():
    risk = 0.5 * np.linspace(0.1, 1, 600) ** 8 + 0.003
    time = np.random.default_rng(0).exponential(-10 / np.log1p(-risk))
    rows = {"time": time.clip(0, 20), "event": time < 20, "risk": risk, "w": 1 + risk}
    report = calib_cli.audit(rows, risk="risk", horizon=10)
    assert report.models[0].overall.metrics["total_observed"].value == [np.sum(time <= 10)]
    assert "Calibration for events by time 10" in said(report)
    names = "calibration", "calibration-log-odds"
    assert [figure_of(report, name).axes[0].get_xscale() for name in names] == ["linear", "logit"]
    weighted = model_of(rows, risk="risk", horizon=10, weight="w")
    assert "total_observed" not in weighted["overall"]["metrics"]


def test_a_series_is_named_by_the_keys_that_tell_it_apart():
    station = np.arange(300) % 3
    keys = {"lat": station / 2, "station": station, "height": np.full(300, 2)}
    days = np.datetime64("2026-01-01") + np.arange(300) // 3
    rows = pd.DataFrame(forecasts("interval", 0)[0] | keys | {"date": days})
    truth = pd.DataFrame(keys | {"date": days, "y": Y})
    report = calib_cli.audit(rows, truth=truth, on=[*keys, "date"])
    report.add_histories()
    names = {own.name for own in report.models[0].history.worst_series}
    assert names == {"station = 0", "station = 1", "station = 2"}


def test_the_next_apply_keeps_to_the_file_that_was_fitted(tmp_path):
    y = np.random.default_rng(0).normal(size=600)
    files = [str(tmp_path / name) for name in ("good.csv", "narrow.csv")]
    for file, end in zip(files, [1.645, 0.7], strict=True):
        pd.DataFrame({"y": y, "lower_90": -end, "upper_90": end}).to_csv(file, index=False)
    report = calib_cli.recalibrate(files, where="@file=narrow", save=tmp_path / "fix.json")
    (command,) = (line for line in str(report).splitlines() if "calib_cli.apply(" in line)
    assert "where='@file=narrow'" in command
