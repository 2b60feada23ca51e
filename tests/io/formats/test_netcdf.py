"""NetCDF files and xarray's objects read as the table that xarray itself makes of them."""

import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import calib_cli
from calib_cli.io.formats import netcdf
from calib_cli.options import InputOptions
from tests.binding.test_ensemble_rows import GAUGES, ROWS
from tests.support.reading import refusal

ENSEMBLE = ROWS.set_index(["member", "init_time", "lead_time", "station"]).to_xarray()
OBSERVED = GAUGES.set_index(["time", "station"]).to_xarray()


def table(data, truth=GAUGES):
    return calib_cli.audit(data, truth=truth, group="station").to_frame()


@pytest.fixture(scope="module")
def right():
    return table(ROWS)


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF4_CLASSIC", "NETCDF3_64BIT"])
def test_each_format(form, right, tmp_path):
    ENSEMBLE.to_netcdf(tmp_path / "ensemble.nc", format=form)
    OBSERVED.to_netcdf(tmp_path / "observed.nc", format=form)
    pd.testing.assert_frame_equal(table(tmp_path / "ensemble.nc", tmp_path / "observed.nc"), right)


@pytest.mark.parametrize("cells", [1, 7, 25, 100, 10**6])
@pytest.mark.parametrize("long", [None, "member"])
def test_any_block_size_gives_xarrays_own_rows(long, cells, monkeypatch):
    monkeypatch.setattr(netcdf, "_MOST_CELLS", cells)
    data = ENSEMBLE.isel(member=[0, 1], init_time=[0, 1]).transpose("station", ..., "member")
    data["limit"] = data["rain"].mean(["member", "init_time"]).T
    reader = netcdf.LabelledArrays(data.assign_coords(height=2.0), InputOptions(long=long))
    parts = reader.parts(reader.schema.names, None)
    ours = pd.concat([part.parse()[0].to_pandas() for part in parts], ignore_index=True)
    if not long:
        ours = ours.explode(["member", "rain"], ignore_index=True).infer_objects()
    theirs = data.assign_coords(height=2.0).to_dataframe(data["rain"].dims).reset_index()
    pd.testing.assert_frame_equal(ours, theirs, check_like=True)


def test_names_from_grib_without_a_valid_time(right, tmp_path):
    ENSEMBLE.rename(member="number", init_time="time", lead_time="step").to_netcdf(
        tmp_path / "e.nc"
    )
    pd.testing.assert_frame_equal(table(tmp_path / "e.nc"), right)


def test_objects_in_python(right):
    pd.testing.assert_frame_equal(table(ENSEMBLE, OBSERVED["rain"]), right)


def test_a_file_for_each_run_and_standard_input(tmp_path, calib, monkeypatch):
    for day in range(ENSEMBLE.sizes["init_time"]):
        ENSEMBLE.isel(init_time=day).to_netcdf(tmp_path / f"run{day}.nc")
    rows = calib_cli.audit(tmp_path, truth=GAUGES).to_frame()
    pd.testing.assert_frame_equal(rows, calib_cli.audit(ROWS, truth=GAUGES).to_frame())
    OBSERVED.to_netcdf(tmp_path / ".observed.nc")
    with open(tmp_path / ".observed.nc") as file:
        monkeypatch.setattr(sys, "stdin", file)
        report = calib("audit", tmp_path, "--truth", "-", "--format", "json").json
    assert report["models"][0]["rows"]["used"] == len(ROWS) // 4


@pytest.mark.parametrize("first", [0, [0, 1]])
def test_members_in_several_files_are_one_ensemble(first, right, tmp_path):
    ENSEMBLE.sel(member=first).to_netcdf(tmp_path / "control.nc")
    ENSEMBLE.drop_sel(member=first).to_netcdf(tmp_path / "perturbed.nc")
    pd.testing.assert_frame_equal(table(tmp_path), right)


def test_members_can_be_chosen_and_corrected(tmp_path):
    def chosen(data):
        return calib_cli.audit(data, truth=GAUGES, where="member>0").to_frame()

    def corrected(data):
        report = calib_cli.recalibrate(data, truth=GAUGES, method="offset-spread", force=True)
        return calib_cli.apply(report, data).to_frame()[[*ROWS]]

    pd.testing.assert_frame_equal(chosen(ENSEMBLE), chosen(ROWS))
    pd.testing.assert_frame_equal(corrected(ENSEMBLE), corrected(ROWS), check_dtype=False)


def test_packed_values_fill_values_and_other_variables(tmp_path):
    y = np.array([1.5, np.nan, 2.5, 0.5])
    data = xr.Dataset(
        {
            "y": ("row", y),
            "lower_90": ("row", [0, 0, 0, 9.969209968386869e36]),
            "upper_90": 2.0,
            "weights": ("layer", [1.0, 2.0]),
        }
    )
    packed = {"dtype": "int16", "scale_factor": 0.5, "_FillValue": -32767}
    data.to_netcdf(tmp_path / "f.nc", encoding={"y": packed})
    report = calib_cli.audit(tmp_path / "f.nc")
    left_out = report.to_dict()["models"][0]["rows"]["left_out"]
    assert left_out == {"missing_forecast": 1, "missing_observation": 1}
    assert report.to_frame()["coverage"][0] == 0.5
    assert any("'weights'" in text for text in report.notices)


def test_a_stations_coordinates_need_not_be_its_grid_points(right):
    place = {"latitude": ("station", np.linspace(50, 55, 10))}
    gridded = ENSEMBLE.assign_coords(place).pipe(
        lambda d: d.assign_coords(latitude=d.latitude // 1)
    )
    pd.testing.assert_frame_equal(table(gridded, OBSERVED.assign_coords(place)), right)


@pytest.mark.parametrize("form", ["NETCDF4", "NETCDF3_64BIT"])
@pytest.mark.parametrize("share", [0.01, 0.5, 0.95])
def test_a_file_cut_short_is_refused(form, share, tmp_path):
    ENSEMBLE.to_netcdf(path := tmp_path / "f.nc", format=form)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    refusal(path, "whole NetCDF file", truth=GAUGES)


def test_what_cannot_be_read_names_the_way_forward(tmp_path, monkeypatch):
    (tmp_path / "run").write_bytes(b"GRIB\0\0\0\2" + bytes(100))
    refusal(tmp_path / "run", "is GRIB", "NetCDF")
    ENSEMBLE.to_netcdf(tmp_path / "f.nc", group="inner")
    refusal(tmp_path / "f.nc", "no variables")
    huge = xr.DataArray(np.broadcast_to(0.0, (40_000, 40_000)))
    refusal(huge, "past the limit", "Select stations")
    monkeypatch.setitem(sys.modules, "xarray", None)
    refusal(tmp_path / "f.nc", "pip install xarray netCDF4")


def running_total(hours, amounts, name="tp"):
    steps = {"step": pd.to_timedelta(hours, "h")}
    return xr.Dataset({name: (("site", "step"), np.cumsum([amounts], axis=1, dtype=float))}, steps)


@pytest.mark.parametrize("cells", [1, 100])
@pytest.mark.parametrize(
    ("hours", "period", "wanted"),
    [
        ([24, 48, 72, 96], None, [1, 2, 0, 4]),
        ([0, 24, 48, 72], None, [np.nan, 2, 0, 4]),
        ([12, 24, 36, 48], "24h", [np.nan, 3, 2, 4]),
        ([3, 6, 12, 18], None, [np.nan, 3, 0, 4]),
        ([24, 48, 72, 96], "none", [1, 3, 3, 7]),
    ],
)
def test_a_running_total_is_read_as_amounts(hours, period, wanted, cells, monkeypatch):
    monkeypatch.setattr(netcdf, "_MOST_CELLS", cells)
    data, options = running_total(hours, [1, 2, 0, 4]), InputOptions(accumulation=period)
    parts = netcdf.LabelledArrays(data, options).parts(["tp"], None)
    found = np.concatenate([part.parse()[0]["tp"] for part in parts])
    np.testing.assert_array_equal(found, wanted)


def test_only_what_is_marked_as_a_total_and_only_rises_is_one(right):
    totals = ENSEMBLE.assign(rain=ENSEMBLE["rain"].cumsum("lead_time"))
    assert not table(totals).equals(right)
    for data in (totals, ENSEMBLE.copy(deep=True)):
        data["rain"].attrs["GRIB_stepType"] = "accum"
        report = calib_cli.audit(data, truth=GAUGES, group="station")
        assert report.to_frame()["crps"].tolist() == pytest.approx(right["crps"].tolist())
        assert ("running total" in " ".join(report.notices)) == (data is totals)
    refusal(totals, "such as 24h", truth=GAUGES, accumulation="daily")
