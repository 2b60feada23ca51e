"""Outcomes in another unit than their forecasts, and -999 for a missing one."""

import numpy as np
import pandas as pd
import pytest

import calib_cli
from calib_cli.columns.units import UnitConversion
from tests.binding.test_ensemble_rows import GAUGES, ROWS
from tests.support.reading import metric, models, refusal, save


@pytest.mark.parametrize(
    ("units", "outcome", "forecast"),
    [
        ("K,C", 0, 273.15),
        ("kelvin,°F", 212, 373.15),
        ("F,degC", -40, -40),
        ("mm,in", 2, 50.8),
        ("m,cm", 2, 0.02),
        ("Pa,hPa", 1013.25, 101_325),
        ("km/h,kt", 10, 18.52),
        ("m/s,mph", 100, 44.704),
    ],
)
def test_conversions_give_the_defined_values(units, outcome, forecast):
    assert UnitConversion.parse(units).convert(np.array(outcome)) == pytest.approx(forecast)


def coverage(data, **options):
    return metric(models(data, **options)[0], "coverage@0.8")


@pytest.mark.parametrize(
    ("forecast", "observed", "units"),
    [
        (lambda x: x + 273.15, lambda x: x, "K,C"),
        (lambda x: x + 273.15, lambda x: x * 1.8 + 32, "K,F"),
        (lambda x: x / 1000, lambda x: x, "m,mm"),
        (lambda x: x / 1000, lambda x: x / 25.4, "m,in"),
        (lambda x: (1000 + x) * 100, lambda x: 1000 + x, "Pa,hPa"),
    ],
)
def test_an_ensembles_usual_units_need_no_option(forecast, observed, units):
    # Without ties, which rounding could break either way.
    members, gauges = ROWS["rain"] + 0.05, GAUGES["rain"]
    rows, truth = ROWS.assign(rain=forecast(members)), GAUGES.assign(rain=observed(gauges))
    assert coverage(rows, truth=truth) == coverage(ROWS.assign(rain=members), truth=GAUGES)
    report = calib_cli.audit(rows, truth=truth)
    assert report.to_dict()["settings"]["reading"]["units"] == units
    assert any("--units same" in text for text in report.notices)
    assert calib_cli.audit(rows, truth=truth, units="same").verdict == "fail"


def temperatures(name, rows=2000):
    rng = np.random.default_rng(0)
    centre = rng.normal(3, 5, rows)
    draws = {f"{name}_{k}": 273.15 + rng.normal(centre) for k in range(10)}
    return pd.DataFrame({"y": rng.normal(centre), **draws})


def test_a_threshold_is_in_the_outcomes_unit():
    frame = temperatures("t2m")
    (model,) = models(frame, samples="t2m_*", threshold="<0")
    assert model["verdict"] == "pass"
    assert metric(model, "event_rate") == pytest.approx((frame["y"] < 0).mean())
    share = (frame.filter(like="t2m") < 273.15).to_numpy().mean()
    assert metric(model, "mean_prediction") == pytest.approx(share)
    refusal(frame, "seems to be in K", samples="t2m_*", threshold="<273.15")


def test_other_forecasts_are_converted_only_if_asked():
    frame = temperatures("draw")
    assert calib_cli.audit(frame).verdict == "fail"
    behind_threshold = calib_cli.audit(frame, threshold="<0")
    assert behind_threshold.verdict == "fail"
    assert any("add --units K,C" in text for text in behind_threshold.notices)
    assert calib_cli.audit(frame, units="K,C").verdict == "pass"


def test_a_bias_is_not_taken_for_a_unit():
    for wrong in (ROWS["rain"] + 30, ROWS["rain"] / 20, ROWS["rain"] + 200):
        report = calib_cli.audit(ROWS.assign(rain=wrong), truth=GAUGES)
        assert "units" not in report.to_dict()["settings"]["reading"]


def test_a_map_corrects_in_the_forecasts_unit():
    frame = temperatures("t2m").assign(y=lambda own: own["y"] + 2)
    report = calib_cli.recalibrate(frame, samples="t2m_*")
    fixed = calib_cli.apply(report, frame.drop(columns="y")).to_frame()
    assert fixed.mean().mean() == pytest.approx(frame["y"].mean() + 273.15, abs=0.2)


def test_a_monitor_keeps_the_units_of_its_first_batch(tmp_path):
    frame, options = temperatures("t2m"), {"samples": "t2m_*", "state": tmp_path / "state"}
    assert calib_cli.monitor(frame[:1000], **options)
    # A model that starts to write degrees Celsius has broken its promise.
    celsius = (frame[1000:] - 273.15).assign(y=frame["y"])
    assert calib_cli.monitor(celsius, **options).alarm


def test_units_that_cannot_be_meant():
    frame = temperatures("draw", 20)
    refusal(frame, "such as K,C", "mph", units="K")
    refusal(frame, "a temperature and a length", units="K,mm")
    refusal({"y": [0, 1], "p": [0.2, 0.7]}, "no use with binary", units="K,C")


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize("code", [-999, -9999.9])
@pytest.mark.parametrize("options", [{}, {"threshold": "<0"}, {"transform": "log1p"}])
def test_a_code_for_no_outcome_reads_like_a_blank(code, options, suffix, tmp_path):
    gone = np.arange(len(GAUGES)) % 7 == 0
    coded, blank = (
        GAUGES.assign(rain=GAUGES["rain"].mask(gone, own).astype("float32"))
        for own in (code, np.nan)
    )
    reports = [
        calib_cli.audit(ROWS, truth=save(own, tmp_path / f"truth{suffix}"), **options)
        for own in (coded, blank)
    ]
    pd.testing.assert_frame_equal(*(own.to_frame() for own in reports))
    said = [f"An outcome of {code} is read as missing" in " ".join(own.notices) for own in reports]
    assert said == [True, False]


def test_minus_999_is_real_among_other_low_outcomes_or_if_the_codes_are_named():
    def used(scale, **options):
        y = np.append(np.random.default_rng(0).normal(0, scale, 200), -999)
        rows = {"y": y, "mu": np.zeros(201), "sigma": np.full(201, scale)}
        return models(rows, **options)[0]["rows"]["used"]

    assert (used(1), used(500), used(1, missing="NA")) == (200, 201, 201)


def test_a_bad_observation_is_placed_in_its_own_file(tmp_path):
    truth = GAUGES.astype({"rain": object})
    truth.loc[12, "rain"] = "trace"
    refusal(ROWS, "gauges.csv, line 14", truth=save(truth, tmp_path / "gauges.csv"))
