"""Overlap in time, against the rule of docs/statistics.md worked out for one claim at a time."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import calib_cli
from calib_cli.engine.tallies import tally
from tests.support.audited import assert_same, model_of
from validation.overlap import intervals


def backtest(seed=0, **settings):
    return pd.DataFrame(intervals(np.random.default_rng(seed), **settings)[0])


def by_hand(frame, lag):
    """The effective rows for the interval, and the p-value, of 80% coverage over all rows."""
    hit = frame["y"].between(frame["lower_80"], frame["upper_80"])
    n, rate, padded = len(hit), hit.mean(), (hit.sum() + 0.5) / (len(hit) + 1)
    time = frame["ds"].rank(method="dense") - 1

    def scatter(unit):
        rows, hits = hit.groupby(unit).size(), hit.groupby(unit).sum()
        count = n**2 / (rows**2).sum()
        squares = ((hits - rate * rows) ** 2).sum()
        return count, squares / (n * padded * (1 - padded)) * count / max(count - 1, 1e-3)

    times, by_time = scatter(time)
    blocks, by_block = scatter(time // max(lag, time.nunique() // 20))
    spans, df = max(times / lag, blocks), 7 + blocks
    effect = max(1, (8 * max(by_time, 1) * times / spans + (blocks - 1) * by_block) / df)
    narrow = rate < 0.8
    rows = max(1 / (effect / n + ((0.08 if narrow else 0.4) / spans) ** 2 / 0.16), spans)
    rows = max(rows, spans / (1 / 8 + times * lag / n)) if narrow else rows

    def tail(size):
        k = rate * size
        return (
            stats.beta.sf(0.8, k + 1, size - k) if narrow else stats.beta.cdf(0.8, k, size - k + 1)
        )

    p = 2 * min(stats.t.cdf(stats.norm.ppf(tail(rows)), df), tail(blocks), 0.5)
    return max(blocks, n / effect * (stats.norm.ppf(0.975) / stats.t.ppf(0.975, df)) ** 2), p


@pytest.mark.parametrize("stretch", [0.7, 1.6])
@pytest.mark.parametrize(
    "design", [(60, 1, 12, 12), (60, 3, 12, 12), (20, 28, 1, 4), (3, 100, 1, 2)]
)
def test_all_rows_follow_the_rule(design, stretch):
    frame = backtest(design=design, world=(0.5, 0), stretch=stretch)
    (check,) = model_of(frame, tolerance=0)["overall"]["checks"]
    rows, p = by_hand(frame, design[3])
    assert check["effective_rows"] == pytest.approx(rows)
    # The default table by horizon takes a tenth of alpha, or half in a long record.
    share = 0.5 if design[1] * design[2] >= 50 * design[3] else 0.9
    assert check["p_adjusted"] == pytest.approx(min(p / share, 1))


def test_the_default_table_is_by_horizon_and_in_its_order():
    model = model_of(backtest(design=(30, 3, 12, 12)))
    assert [own["where"] for own in model["groups"]] == [{"@horizon": str(h)} for h in range(1, 13)]
    assert len(model_of(backtest(design=(30, 3, 12, 12)), group="unique_id")["groups"]) == 30


def test_other_tables_and_the_order_of_rows_do_not_move_a_rate(monkeypatch):
    frame = backtest(design=(1100, 4, 3, 3), world=(0.2, 0))
    alone = model_of(frame)["overall"]["metrics"]
    monkeypatch.setattr(tally, "_MOST_CELLS_BY_PERIOD", 1 << 12)
    shuffled = frame.sample(frac=1, random_state=0)
    assert_same(model_of(shuffled, group="unique_id")["overall"]["metrics"], alone)


def test_even_weights_change_nothing():
    frame = backtest(design=(20, 28, 1, 4), world=(0.5, 0))
    assert_same(model_of(frame.assign(w=3.0), weight="w"), model_of(frame))


@pytest.mark.parametrize(
    "times",
    [
        lambda f: {"valid_time": f["ds"], "lead_time": f["ds"] - f["cutoff"]},
        lambda f: {"valid_time": f["ds"], "lead_time": (f["ds"] - f["cutoff"]).astype(str)},
        lambda f: {"date": f["ds"], "horizon": (f["ds"] - f["cutoff"]).dt.days},
        lambda f: {"origin": f["cutoff"], "horizon": (f["ds"] - f["cutoff"]).dt.days},
        lambda f: {"cutoff": f["cutoff"].dt.dayofyear, "ds": f["ds"].dt.dayofyear},
    ],
)
def test_any_two_time_columns_give_one_answer(times):
    frame = backtest(design=(20, 28, 1, 4), world=(0.5, 0))
    other = frame.drop(columns=["cutoff", "ds"]).assign(**times(frame))
    assert_same(model_of(other)["overall"], model_of(frame)["overall"])


def test_columns_of_other_names_can_be_named():
    frame = backtest(design=(20, 28, 1, 4), world=(0.5, 0))
    renamed = frame.rename(columns={"cutoff": "made", "ds": "due"})
    assert_same(model_of(renamed, date="due", origin="made")["groups"], model_of(frame)["groups"])
    with pytest.raises(calib_cli.CalibError, match="must hold dates"):
        model_of(renamed.assign(due="soon"), date="due", origin="made")


def test_a_mean_has_a_wider_interval_than_independent_rows_would_give():
    frame = backtest(design=(50, 28, 1, 4), world=(0.5, 0))
    own, naive = (
        model_of(frame, cluster=c)["overall"]["metrics"]["interval_score"] for c in (None, "none")
    )
    assert own["value"] == pytest.approx(naive["value"])
    assert own["high"] - own["low"] > 2 * (naive["high"] - naive["low"])


@pytest.mark.parametrize(("column", "day"), [("cutoff", "1900-01-01"), ("ds", "2200-12-31")])
def test_one_stray_date_does_not_join_all_blocks(column, day):
    frame = backtest(design=(50, 28, 1, 4))
    frame.loc[7, column] = pd.Timestamp(day)
    model = model_of(frame)
    assert (model["verdict"], model["overall"]["clusters"]) == ("pass", 8)


def test_a_weather_models_lead_time_is_in_hours():
    frame = backtest(design=(20, 28, 1, 4))
    hours = 24 * (frame["ds"] - frame["cutoff"]).dt.days
    other = frame.drop(columns=["cutoff", "ds"]).assign(init_time=frame["cutoff"], lead_time=hours)
    assert_same(model_of(other)["overall"], model_of(frame)["overall"])


def test_the_day_on_which_a_case_closed_is_no_horizon():
    rng = np.random.default_rng(0)
    p, opened = (
        rng.uniform(0.1, 0.4, 4000),
        np.datetime64("2026-01-01") + rng.integers(365, size=4000),
    )
    y = rng.random(4000) < p
    closed = opened + np.where(y, rng.integers(1, 6, 4000), 12)
    model = model_of({"p": p, "y": y, "forecast_date": opened, "date": closed})
    assert (model["verdict"], model["groups"]) == ("pass", [])
