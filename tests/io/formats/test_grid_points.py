"""A gridded ensemble is verified at the points that xarray finds nearest to the stations."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import calib_cli
from calib_cli.io.formats import netcdf
from tests.support.reading import refusal

RNG = np.random.default_rng(0)
AXES = {
    "number": range(5),
    "time": pd.date_range("2026-01-01", periods=12),
    "step": pd.to_timedelta([1, 2], "D"),
    "latitude": np.arange(52, 46, -1.0),
    "longitude": np.arange(352, 359, 1.0),
}
GRID = xr.Dataset({"tp": (list(AXES), RNG.gamma(1, 3, (5, 12, 2, 6, 7)).cumsum(axis=2))}, AXES)
GRID = GRID.assign_coords(valid_time=GRID["time"] + GRID["step"])
STATIONS = pd.DataFrame(
    {"station": [*"abcd"], "lat": [50.2, 50.3, 47.7, 51.9], "lon": [-3.1, -2.9, -6.8, -4.4]}
)
GAUGES = STATIONS.merge(pd.Series(pd.date_range("2026-01-02", periods=13), name="date"), "cross")
GAUGES["tp"] = RNG.gamma(1, 3, len(GAUGES))


def table(data, truth=GAUGES):
    return calib_cli.audit(data, truth=truth, group="station").to_frame()


@pytest.fixture(scope="module")
def right():
    at = STATIONS.set_index("station").to_xarray()
    points = GRID.sel(latitude=at["lat"], longitude=at["lon"] % 360, method="nearest")
    return table(points, GAUGES.drop(columns=["lat", "lon"]))


@pytest.mark.parametrize("cells", [1, 500, 10**6])
def test_stations_get_their_nearest_point(cells, right, tmp_path, monkeypatch):
    monkeypatch.setattr(netcdf, "_MOST_CELLS", cells)
    for day in (0, 6):
        GRID.isel(time=slice(day, day + 6)).to_netcdf(tmp_path / f"run{day}.nc")
    GAUGES.to_csv(tmp_path / "gauges.csv", index=False)
    found = table(tmp_path / "run*.nc", tmp_path / "gauges.csv")
    pd.testing.assert_frame_equal(found, right)


def test_a_projected_grid_has_coordinates_of_two_dimensions(right):
    plain = GRID.rename(latitude="y", longitude="x")
    latitude, longitude = xr.broadcast(plain["y"], plain["x"])
    projected = plain.assign_coords(lat=latitude, lon=longitude).drop_vars(["y", "x"])
    pd.testing.assert_frame_equal(table(projected.transpose("x", ..., "y")), right)


def test_a_station_outside_the_grid_gets_no_forecast(right):
    far = GAUGES[GAUGES["station"] == "a"].assign(station="far", lat=54.0)
    report = calib_cli.audit(GRID, truth=pd.concat([GAUGES, far]), group="station")
    pd.testing.assert_frame_equal(report.to_frame(), right)
    assert "Outside the grid, and left out: 1" in report.to_json()
    refusal(GRID, "within the grid", truth=far)
    refusal(GRID, "within the grid", truth=far.assign(lat=np.nan))


def test_stations_may_have_their_own_name_for_the_variable(right):
    gauges = GAUGES.rename(columns={"tp": "precip_mm"}).assign(temp_c=5.0)
    pd.testing.assert_frame_equal(table(GRID, gauges), right)


def test_stations_are_not_taken_for_duplicates_beside_a_grid_in_a_table():
    rows = GRID.to_dataframe().reset_index()
    refusal(rows, "Only a NetCDF grid", "latitude=lat", truth=GAUGES)


def test_a_station_that_has_moved_is_counted_once():
    moved = GAUGES.assign(lat=GAUGES["lat"] - 0.6 * (GAUGES["date"] > "2026-01-07"))
    assert table(GRID, moved)["n"][0] == table(GRID)["n"][0]


def test_a_correction_for_each_station_is_applied_and_checked(calib, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    GRID.to_netcdf("grid.nc")
    GAUGES.assign(tp=GAUGES["tp"] + 4).to_csv("gauges.csv", index=False)
    STATIONS.to_csv("stations.csv", index=False)
    options = {"method": "offset-spread", "group": "station", "force": True}
    calib_cli.recalibrate("grid.nc", truth="gauges.csv", save="fix.json", **options)
    apply = "apply", "fix.json", "grid.nc", "--truth", "stations.csv", "--out"
    assert calib(*apply, "stations.csv").refused("stations.csv")
    assert calib(*apply, "fixed.parquet").status == 0
    before, after = (table(own, "gauges.csv") for own in ("grid.nc", "fixed.parquet"))
    assert after["n"].tolist() == before["n"].tolist()
    assert abs(after["bias"][0]) < abs(before["bias"][0]) / 2
