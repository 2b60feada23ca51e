"""What an unattended monitor must not keep quiet about."""

import numpy as np
import pandas as pd
import pytest

import calib_cli


def log(days, spread):
    """90% intervals, one day ahead. `spread` gives the errors' size by day and group."""
    day, group = (own.ravel() for own in np.indices((days, 400)))
    date = pd.Timestamp("2026-01-01") + pd.to_timedelta(day, "D")
    y = np.random.default_rng(0).normal(size=len(day)) * spread(day, group % 2)
    rows = {"date": date, "shop": group, "region": group % 2, "y": y}
    return pd.DataFrame(rows | {"lower_90": -1.645, "upper_90": 1.645})


def test_forecasts_that_have_stopped_stall_the_log(tmp_path):
    rows = log(30, lambda *_: 1)
    forecasts, keys = rows.drop(columns="y")[: 400 * 10], ["date", "shop", "y"]

    def night(days, blank_from=30):
        truth = rows[keys][: 400 * days].assign(y=rows["y"][: 400 * blank_from])
        return calib_cli.monitor(forecasts, truth=truth, date="date", state=tmp_path / "state")

    assert [night(days).exit_status for days in (10, 11, 12)] == [0, 0, 0]
    assert night(30, blank_from=10).exit_status == 0
    late = night(14)
    assert late.exit_status == 3
    assert "end at 2026-01-10, but the outcomes go on to 2026-01-14" in late.log.stalled


def test_a_first_run_on_old_forecasts_is_no_stall(tmp_path):
    rows = log(30, lambda *_: 1)
    forecasts, truth = rows.drop(columns="y")[: 400 * 10], rows[["date", "shop", "y"]]
    assert calib_cli.monitor(forecasts, truth=truth, date="date", state=tmp_path / "state")


def test_a_new_drift_leads_the_report(tmp_path):
    rows = log(30, lambda day, region: 1 + (region == 0) + 2 * (region == 1) * (day >= 20))
    report = calib_cli.monitor(rows, date="date", group="region", state=tmp_path / "state")
    assert "region = 1" in repr(report)
    assert report.to_dict()["alarms"][-1]["where"] == {"region": "1"}


def test_strict_tells_of_a_gap_that_is_not_yet_proved(tmp_path):
    rows = log(5, lambda *_: 3)
    options = {"date": "date", "cluster": "date"}
    quiet, strict = (
        calib_cli.monitor(rows[: 400 * 4], **options, strict=own, state=tmp_path / str(own))
        for own in (False, True)
    )
    assert "No alarm yet" in str(strict)
    assert (quiet.exit_status, strict.exit_status) == (0, 3)


def test_a_standing_alarm_does_not_hide_a_later_drift(tmp_path):
    rows = log(30, lambda day, _: 1.3 + 2 * (day >= 20))
    report = calib_cli.monitor(rows, date="date", state=tmp_path / "state")
    first, second = report.alarms
    assert first.raised < 10 < second.began == 21
    covered = (rows["y"][400 * second.raised : 400 * 29].abs() <= 1.645).mean()
    assert f"More recently: {covered:.1%} coverage since" in str(report)


def sampled(rows, share):
    return rows.assign(y=rows["y"].where(np.random.default_rng(1).random(len(rows)) < share))


@pytest.mark.parametrize("share", [0.1, 0.4])
def test_a_drift_that_missing_outcomes_hide_is_not_kept_quiet(tmp_path, share):
    rows = sampled(log(40, lambda day, _: 1 + 0.4 * (day >= 20)), share)
    report = calib_cli.monitor(rows, date="date", wait="3d", state=tmp_path / "all")
    assert (report.verdict, report.exit_status) == ("inconclusive", 3)
    assert calib_cli.monitor(state=tmp_path / "all").exit_status == 3
    assert "--where 'y!='" in " ".join(str(report).split())
    told = calib_cli.monitor(rows, date="date", wait="3d", where="y!=", state=tmp_path / "some")
    assert told.exit_status == 1


@pytest.mark.parametrize("counts", [False, True])
def test_sound_forecasts_with_a_sample_of_outcomes_stay_quiet(tmp_path, counts):
    rows = log(40, lambda *_: 1)
    if counts:
        rows = rows.assign(y=rows["y"].round(), lower_90=-2, upper_90=2)
    report = calib_cli.monitor(sampled(rows, 0.4), date="date", wait="3d", state=tmp_path / "s")
    assert report.exit_status == 0


def test_a_period_waits_for_the_outcomes_that_where_cannot_see_yet(tmp_path):
    rows = sampled(log(10, lambda *_: 1), 0.5)
    report = calib_cli.monitor(rows, date="date", wait="3d", where="y!=", state=tmp_path / "s")
    assert report.batches[-1].period == "2026-01-07"


def test_an_alarm_for_another_claim_gives_the_headline_rate_too(tmp_path):
    rows = log(10, lambda *_: 1).assign(lower_99=-1.9, upper_99=1.9)
    report = calib_cli.monitor(rows, date="date", state=tmp_path / "s")
    [alarm] = report.alarms
    covered = rows["y"][400 * (alarm.began - 1) : 400 * alarm.raised].abs() <= 1.645
    assert f"the stretch has {covered.mean():.1%} coverage" in " ".join(str(report).split())


def test_a_standing_alarm_does_not_hide_a_new_drift_in_its_slice(tmp_path):
    rows = log(30, lambda day, _: 1 + (day >= 20)).assign(lower_99=-2.0, upper_99=2.0)
    report = calib_cli.monitor(rows, date="date", state=tmp_path / "s")
    assert [report.batch_text(own.began) for own in report.alarms] == ["2026-01-01", "2026-01-21"]
    assert "It began at about 2026-01-21" in str(report).split("\n\n")[1]


def test_a_small_lasting_gap_in_one_class_raises_no_alarm(tmp_path):
    rng = np.random.default_rng(0)
    true = rng.dirichlet(np.full(4, 0.3), 20_000)
    true[:, 0] *= np.where(true[:, 0] < 0.01, 0.1, 1)
    label = (rng.random((len(true), 1)) * true.sum(axis=1, keepdims=True) > true.cumsum(1)).sum(1)
    promised = true + np.where(true[:, :1] < 0.01, [0.008, 0, 0, 0], 0)
    rows = pd.DataFrame(promised / promised.sum(axis=1, keepdims=True)).add_prefix("p_")
    rows = rows.assign(label=label, day=np.arange(len(rows)) // 1000)
    assert calib_cli.audit(rows, probs="p_*").verdict == "fail"
    assert calib_cli.monitor(rows, probs="p_*", date="day", state=tmp_path / "s").exit_status == 0


def test_a_calm_monitor_of_many_series_says_how_to_watch_each(tmp_path):
    rows = log(5, lambda *_: 1).rename(columns={"shop": "unique_id"})
    report = calib_cli.monitor(rows, date="date", state=tmp_path / "s")
    assert "--group unique_id" in " ".join(str(report).split())


@pytest.mark.parametrize("seed", [0, 3, 4])
def test_one_mild_drift_raises_one_alarm(tmp_path, seed):
    rng, day = np.random.default_rng(seed), np.arange(45_000) // 300
    p = rng.beta(2, 4, len(day))
    odds = p / (1 - p) * np.where(day >= 20, 1.5, 1)
    rows = {"p": p, "y": rng.random(len(day)) < odds / (1 + odds), "day": day}
    assert len(calib_cli.monitor(rows, date="day", state=tmp_path / "s").alarms) == 1
