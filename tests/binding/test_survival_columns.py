"""lifelines' table of curves is read as it is saved, with a column for each person."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from lifelines.datasets import load_rossi

import calib_cli
from tests.support.reading import assert_same, models, refusal

PEOPLE = load_rossi()
MODEL = CoxPHFitter().fit(PEOPLE[::2], "week", "arrest")
OUTCOMES = {"truth": PEOPLE[1::2], "time": "week", "event": "arrest", "group": "fin"}


@pytest.mark.parametrize("times", [[26], [13, 26, 39], None])
@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_either_way_round(ending, times, tmp_path):
    curves = MODEL.predict_survival_function(PEOPLE[1::2], times=times)
    getattr(curves, f"to_{ending}")(path := tmp_path / f"curves.{ending}")
    curves.T.to_csv(tmp_path / "turned.csv")
    right = models(tmp_path / "turned.csv", on="@row", horizon=26, **OUTCOMES)
    assert_same(models(path, horizon=26, **OUTCOMES), right)


@pytest.mark.parametrize(
    ("turned", "names", "options"),
    [
        (False, ("time", "event"), {}),
        (False, ("duration", "status"), {}),
        (True, ("time", "event"), {"on": "@row"}),
    ],
)
def test_usual_names_in_the_truth_need_no_option(turned, names, options, tmp_path):
    curves = MODEL.predict_survival_function(PEOPLE[1::2], times=[13, 26])
    (curves.T if turned else curves).to_csv(path := tmp_path / "curves.csv")
    truth = PEOPLE[1::2].rename(columns=dict(zip(("week", "arrest"), names, strict=True)))
    right = models(path, **OUTCOMES, **options)
    assert_same(models(path, truth=truth, group="fin", **options)[0]["groups"], right[0]["groups"])


def test_a_person_without_a_curve_is_left_out_and_a_bad_cell_is_named(tmp_path):
    curves = MODEL.predict_survival_function(PEOPLE[1::2], times=[13, 26])
    curves[7] = np.nan
    curves.to_csv(path := tmp_path / "curves.csv")
    assert models(path, **OUTCOMES)[0]["rows"]["used"] == len(curves.columns) - 1
    curves[7] = [0.9, "broken"]
    curves.to_csv(path)
    refusal(path, "line 3", "broken", "'7'", **OUTCOMES)


@pytest.mark.parametrize("title", ["", "Curves" + ";" * 216 + "\n"])
def test_decimal_commas_and_a_title(title, tmp_path):
    curves = MODEL.predict_survival_function(PEOPLE[1::2], times=[13, 26])
    curves.to_csv(clean := tmp_path / "clean.csv")
    (path := tmp_path / "curves.csv").write_text(title + curves.to_csv(sep=";", decimal=","))
    assert_same(models(path, **OUTCOMES), models(clean, **OUTCOMES))


def test_curves_of_people_in_order_of_risk_are_not_turned(tmp_path):
    times = np.arange(1.0, 41)
    curves = pd.DataFrame(np.exp(-np.outer(np.linspace(0.01, 0.05, 60), times)), columns=times)
    curves.to_csv(tmp_path / "curves.csv")
    truth = pd.DataFrame({"time": np.linspace(1, 50, 60), "event": 1})
    report = calib_cli.audit(
        tmp_path / "curves.csv", truth=truth, on="@row", time="time", event="event", horizon=20
    )
    assert report.to_frame()["n"][0] == 60
