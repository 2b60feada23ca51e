"""What an unattended monitor must not keep quiet about."""

import numpy as np
import pandas as pd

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
    assert report.alarms[0].raised < 10
    covered = (rows["y"][400 * 20 : 400 * 29].abs() <= 1.645).mean()
    assert f"More recently: {covered:.1%} coverage since 2026-01-21" in str(report)
