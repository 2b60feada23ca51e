"""The advice agrees with the claim that is quoted, and its command settles what is open."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import calib_cli
from tests.render.test_first_screen import RATINGS, events, ratings
from tests.support.audited import model_of

SAMPLES = Path(__file__).parents[2] / "sample_data"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def followed(calib, path, rows, *options):
    """The report, the command that it prints, and the report of that command."""
    rows.to_parquet(path)
    out = calib("audit", path, *options).out
    [command] = re.findall(r"^  calib (.*)", out, re.M)
    return out, command, calib(*shlex.split(command)).out


def test_a_sure_gap_is_followed_by_an_audit_with_no_tolerance(calib, tmp_path):
    _, command, after = followed(calib, tmp_path / "a.parquet", ratings(), *RATINGS)
    assert command.endswith("--tolerance 0")
    assert after.startswith("FAIL")


def test_a_slice_that_stands_out_is_audited_alone(calib, tmp_path):
    rows = events(*((f"s{i}", 0.3, 1000, 300) for i in range(6)), ("b", 0.3, 20, 14))
    rows["p"] += np.random.default_rng(0).uniform(-0.01, 0.01, len(rows))
    before, command, after = followed(calib, tmp_path / "a.parquet", rows, "--group", "g")
    assert command.endswith("--where g=b")
    assert (before[:4], after[:4]) == ("INCO", "FAIL")


def test_a_correction_for_a_threshold_says_that_it_is_of_the_members(calib, tmp_path):
    draws = np.random.default_rng(0).normal(size=(600, 12))
    rows = pd.DataFrame({"y": draws[:, 0] + 1, "samples": list(draws[:, 1:])})
    before, *_ = followed(calib, tmp_path / "a.parquet", rows, "--threshold", ">0")
    assert "correction of the members" in " ".join(before.split())


def test_a_class_that_is_ruled_out_too_firmly_is_not_called_underconfident():
    probs = np.repeat([[0.6, 0.399, 0.001], [0.2, 0.1, 0.7]], 1000, axis=0)
    labels = np.repeat([0, 1, 2, 0, 1, 2], [625, 355, 20, 170, 80, 750])
    order = np.random.default_rng(0).permutation(2000)
    finding = model_of({"probs": list(probs[order]), "label": labels[order]})["overall"]["finding"]
    assert "class 2 occurs 2.0" in finding["evidence"]
    assert "underconfident" not in finding["fault"]


def test_a_backtest_that_passes_is_checked_series_by_series():
    rows = SAMPLES / "shops/backtest.csv"
    options = {"model": "AutoETS", "where": "@horizon=1"}
    assert "unique_id" in str(calib_cli.audit(rows, **options)).split("\n\n")[1]
    assert "each of them" not in str(calib_cli.audit(rows, **options, group="unique_id"))


def test_a_slice_that_only_shares_the_gap_of_all_rows_does_not_lead():
    report = calib_cli.audit(SAMPLES / "hub", model="south-seir")
    assert "overall" in repr(report)
    assert "south-seir in hub" in report._repr_html_()
