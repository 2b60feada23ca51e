"""Which correction is chosen, on which rows it is judged, and what is then saved."""

import math
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import calib_cli
from calib_cli import CalibError
from calib_cli.recalibration import sampling
from calib_cli.recalibration.support import Support
from validation import recalibration as files
from validation.forecasts import simulate


def made(make, *arguments, seed=0, **more):
    return make(*arguments, np.random.default_rng(seed), **more)


def model_of(columns, options, **more):
    return calib_cli.recalibrate(columns, **options, **more).saved["models"][0]


def corrected(columns, options, fresh=None, **more):
    table = calib_cli.apply(
        calib_cli.recalibrate(columns, **options, **more), fresh or columns
    ).table
    return {name: table[name].to_numpy() for name in table.column_names}


def inside(columns):
    return (columns["lower"] <= columns["y"]) & (columns["y"] <= columns["upper"])


def test_small_series_keep_their_width_and_their_coverage():
    fresh = made(files.mixed_scales, "interval", 0.5, seed=1)[0]
    after = corrected(*made(files.mixed_scales, "interval", 0.5, n=4000), fresh)
    assert (after["upper"] > after["lower"]).all()
    for quarter in range(-2, 2):
        assert inside(after)[np.floor(after["size"]) == quarter].mean() == pytest.approx(
            0.9, abs=0.025
        )


@pytest.mark.parametrize(
    ("errors", "method"),
    [
        (lambda z, sd: 2 * sd * z, "proportional"),
        (lambda z, sd: sd * (1.5 * z + 1), "proportional-tails"),
        (lambda z, sd: sd * z + 8, "additive-tails"),
    ],
)
def test_the_form_follows_the_fault(errors, method):
    rng = np.random.default_rng(0)
    sd = rng.uniform(0.5, 5, 4000)
    columns = {"y": errors(rng.normal(size=4000), sd), "lower": -1.645 * sd, "upper": 1.645 * sd}
    assert model_of(columns, {"level": 0.9})["method"] == method


def test_the_margin_comes_from_rows_that_did_not_choose_it():
    columns, options = simulate("interval", 1000, np.random.default_rng(0), 2.0)
    (model,) = calib_cli.recalibrate(columns, **options).to_dict()["models"]
    used, chose = model["correction"]["overall"]["n"], model["correction"]["rows_chosen_on"]
    assert (used + chose, chose) == (1000, pytest.approx(400, abs=50))
    assert model_of(columns, options, method="proportional")["rows"] == 1000


def test_a_proportional_margin_is_the_exact_order_statistic():
    columns, options = made(files.mixed_scales, "interval", 1.5, n=299)
    y, lower, upper = (columns[name] for name in ("y", "lower", "upper"))
    margin = np.sort(np.maximum(lower - y, y - upper) / (upper - lower))[269]
    assert corrected(columns, options)["upper"] == pytest.approx(upper + margin * (upper - lower))
    low, high = (np.sort(beyond)[284] for beyond in (lower - y, y - upper))
    assert model_of(columns, options, method="additive-tails")["fit"] == {"margin": [low, high]}


def test_each_horizon_gets_its_own_margin_and_an_unknown_one_that_of_all():
    columns, options = made(files.flat_in_horizon, "interval")
    report = calib_cli.recalibrate(columns, **options)
    fresh = made(files.flat_in_horizon, "interval", seed=1, fresh=True)[0]
    after = {
        name: own.to_numpy() for name, own in calib_cli.apply(report, fresh).to_frame().items()
    }
    for step in range(6):
        assert inside(after)[step::6].mean() == pytest.approx(0.9, abs=0.035)
    (model,) = report.to_dict()["models"]
    assert model["held_out_since"] == "2026-02-18"
    assert {next(iter(own["where"])) for own in model["after"]["groups"]} == {"@scale", "@horizon"}
    untimed = calib_cli.apply(report, {name: fresh[name] for name in ("y", "lower", "upper")})
    assert "had no horizon" in untimed.notices[0]
    assert inside(untimed.to_frame()).mean() == pytest.approx(0.9, abs=0.015)


@pytest.mark.parametrize("kind", ["interval", "quantile", "samples"])
@pytest.mark.parametrize("make", [files.rain, files.counts])
def test_corrected_values_are_ones_that_the_outcome_can_take(make, kind):
    columns, options = made(make, kind, 1.3, n=1500)
    after = corrected(columns, options)
    names = [name for name in columns if name not in ("y", "size")]
    old, new = (np.array([own[name] for name in names]) for own in (columns, after))
    assert new.min() == 0
    assert (new != old).mean() > 0.1
    assert (new[old == 0] == 0).all()
    assert (new == new.round()).all() == (make is files.counts)


def test_a_sound_ensemble_of_rain_is_not_dried():
    rng = np.random.default_rng(0)
    y, *draws = np.maximum(rng.normal(0, 1.3, 20_000) + rng.normal(size=(11, 20_000)), 0) ** 1.5
    columns = {f"m{i}": own for i, own in enumerate(draws)}
    after = corrected(columns | {"y": y}, {"samples": "m*"}, method="shift-spread", force=True)
    wet = np.mean([after[name] > 0 for name in columns])
    assert wet == pytest.approx(np.mean(y > 0), abs=0.015)


def test_zeros_that_are_grossly_wrong_are_lifted():
    y = np.tile(np.arange(10.0), 30)
    after = corrected({"y": y, "lower": 0 * y, "upper": 0 * y}, {"level": 0.8})
    assert (after["lower"][0], after["upper"][0]) == (0, 8)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 100), st.floats(0, 100), st.floats(-1e3, 1e3)), min_size=1)
)
def test_confining_a_bound_never_loses_an_outcome(rows):
    y, given_values, moved = np.array(rows, float).T
    confined = Support.of(given_values[None], y, None).confine(moved, given_values)
    assert (y <= confined)[y <= moved].all()
    assert (y >= confined)[y >= moved].all()


def test_a_group_leans_on_the_rest_until_its_own_rows_show_that_it_differs():
    rng, sizes = np.random.default_rng(0), {"main": 3000, "alike": 20, "tiny": 8, "odd": 60}
    site = np.repeat(list(sizes), list(sizes.values()))
    y = rng.normal(size=len(site)) * np.select([site == "tiny", site == "odd"], [30, 5], 1)
    columns = {"y": y, "lower": -np.ones(len(y)), "upper": np.ones(len(y)), "site": site}
    model = model_of(columns, {"level": 0.9}, group="site", method="additive")
    margins = {own["label"][0]: own["fit"] and own["fit"]["margin"][0] for own in model["groups"]}
    own = {name: np.sort(np.abs(y[site == name]) - 1) for name in sizes}
    assert margins["main"] == own["main"][math.ceil(0.9 * 3001) - 1]
    assert margins["alike"] is None
    assert own["odd"][50] <= margins["odd"] <= own["odd"][56]
    # Eight rows are too few for a conformal margin of their own.
    assert margins["tiny"] >= own["tiny"][4]


@pytest.mark.parametrize("kind", ["interval", "binary", "samples", "survival"])
def test_the_order_of_the_rows_changes_nothing(kind):
    columns, options = simulate(kind, 700, np.random.default_rng(0), 1.3)
    columns["site"] = np.arange(700) % 3
    if kind == "binary":
        columns["p"] = columns["p"].round(1)
    order = np.argsort(next(iter(columns.values())))
    one, other = (
        calib_cli.recalibrate(own, **options, group="site")
        for own in (columns, {name: cells[order] for name, cells in columns.items()})
    )
    assert one.saved == other.saved
    assert one.to_dict()["models"] == other.to_dict()["models"]


def test_a_table_of_trials_gives_the_map_and_the_check_of_its_rows():
    p = np.array([0.002, 0.005, 0.01, 0.02, 0.05, 0.1])
    trials, events = np.array([30, 25, 15, 10, 6, 4]) * 300, np.array([31, 70, 85, 110, 170, 215])
    table = {"p": p, "y": events, "n": trials}
    y = np.concatenate([np.arange(n) < k for n, k in zip(trials, events, strict=True)])
    short = calib_cli.recalibrate(table, trials="n")
    long = calib_cli.recalibrate({"p": p.repeat(trials), "y": y.astype(int)})
    assert short.saved["models"] == long.saved["models"]
    assert short.to_dict()["models"] == long.to_dict()["models"]
    assert short.effect in ("mended", "helps")
    after = calib_cli.apply(short, {"p": p}).table["p"].to_numpy()
    assert after @ trials == pytest.approx(events.sum())
    assert calib_cli.apply(short, table).table.to_pydict() == {
        "p": [*after],
        "y": [*events],
        "n": [*trials],
    }


@pytest.mark.parametrize("kind", ["quantile", "multiclass", "mean", "survival"])
def test_counts_give_the_map_of_the_expanded_file(kind):
    columns, options = simulate(kind, 300, np.random.default_rng(0), 1.6)
    count = np.arange(300) % 3 + 1
    expanded = {name: own.repeat(count) for name, own in columns.items()}
    assert model_of(columns | {"n": count}, options, count="n") == model_of(expanded, options)


@pytest.mark.parametrize("kind", ["binary", "multiclass", "distribution", "mean", "survival"])
def test_sound_forecasts_are_left_as_they_are(kind):
    columns, options = simulate(kind, 1000, np.random.default_rng(0))
    written = calib_cli.apply(calib_cli.recalibrate(columns, **options), columns)
    assert written.table == pa.table(columns)
    assert "unchanged" in written.notices[0]


@pytest.mark.parametrize("kind", ["interval", "binary"])
def test_forecasts_that_have_become_sound_are_left_alone(kind):
    columns, options = made(files.retrained, kind, n=3000)
    report = calib_cli.recalibrate(columns, **options)
    assert (report.exit_status, report.models[0].method) == (0, "none")
    assert calib_cli.apply(report, columns).table == pa.table(columns)


@pytest.mark.parametrize("after", [0.5, 1.3])
def test_a_fault_that_has_changed_is_fitted_on_the_latest_period(after):
    columns, options = made(files.retrained, "interval", n=4000, stretch=3.0, after=after)
    report = calib_cli.recalibrate(columns, **options)
    assert report.to_dict()["models"][0]["rows_since"] == "2026-02-12"
    assert "only those from 2026-02-12 on are used" in " ".join(str(report).split())
    fresh, _ = files.retrained("interval", np.random.default_rng(1), True, after=after)
    lower, upper = calib_cli.load_map(report).correct(fresh["lower"], fresh["upper"])
    assert np.mean((lower <= fresh["y"]) & (fresh["y"] <= upper)) == pytest.approx(0.9, abs=0.03)


def test_a_harmful_map_is_saved_only_by_force(calib, tmp_path):
    """Each period undoes the one before it, also within the rows that are held out."""
    day = np.arange(3000) // 50
    stretch = np.select([day < 42, day < 55], [2.5, 0.3], 1.0)
    columns, options = files.simulate("interval", 3000, np.random.default_rng(0), stretch)
    columns["date"] = np.datetime64("2026-01-01") + day
    options |= {"cluster": "none"}
    file, fix = tmp_path / "in.parquet", tmp_path / "fix.json"
    pq.write_table(pa.table(columns), file)
    fix.write_text("old")
    words = ["recalibrate", file, "--level", "0.9", "--cluster", "none", "--save", fix]
    result = calib(*words)
    assert (result.status, fix.read_text()) == (1, "old")
    assert "makes these forecasts worse" in result.out
    assert "--force" in result.out
    assert "Before 2026-02-12" in result.out
    report = calib_cli.recalibrate(columns, **options)
    assert (report.effect, bool(report), report.to_dict()["map"]) == ("harms", False, None)
    with pytest.raises(CalibError, match="force=True"):
        calib_cli.apply(report, columns)
    assert calib(*words, "--force").status == 0
    assert calib("apply", fix, file, "--out", tmp_path / "out.csv").status == 0


def test_a_margin_that_ruins_the_small_series_harms_whatever_the_total():
    columns, options = made(files.mixed_scales, "interval", 0.4, n=3000)
    report = calib_cli.recalibrate(columns, **options, method="additive")
    before, after = report.models[0].check.scores
    assert (report.effect, after < before) == ("harms", True)


def test_coverage_is_not_bought_with_a_worse_score():
    """The spread of these draws says nothing of the error, so scaling it up is wasteful."""
    rng = np.random.default_rng(0)
    sd = np.exp(1.2 * rng.normal(size=2000)) / 4
    columns = {"y": rng.normal(size=2000)} | {
        f"draw_{i}": sd * rng.normal(size=2000) for i in range(10)
    }
    forced = calib_cli.recalibrate(columns, method="shift-spread")
    assert forced.effect == "harms"
    before, after = calib_cli.recalibrate(columns).models[0].check.scores
    assert after <= before


def test_a_large_input_is_sampled_but_a_small_group_is_not(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_ROWS", 2000)
    columns, options = simulate("interval", 9000, np.random.default_rng(0), 1.5)
    columns["site"] = np.where(np.arange(9000) % 30, "large", "small")
    fit = partial(calib_cli.recalibrate, columns, **options, group="site", method="additive")
    report = fit()
    large, small = (own["rows"] for own in report.saved["models"][0]["groups"])
    assert (large, small) == (pytest.approx(1700, abs=120), 300)
    assert report.to_dict()["models"][0]["rows"]["used"] == 9000
    assert any("of 9,000 rows" in notice for notice in report.notices)
    assert fit(threads=1).saved == report.saved


def test_a_sample_with_few_events_is_enlarged(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_ROWS", 2000)
    columns = {"p": np.full(12_000, 0.001), "y": (np.arange(12_000) % 400 == 0).astype(int)}
    assert model_of(columns, {})["rows"] == 12_000


@pytest.mark.parametrize(("tolerance", "method"), [("0.05", "none"), ("0", "logistic")])
def test_a_gap_well_within_an_absolute_tolerance_is_left_alone(tolerance, method):
    rng = np.random.default_rng(0)
    p = rng.uniform(0.3, 0.7, 200_000)
    columns = {"y": 1 * (rng.random(len(p)) < p + 0.006), "p": p}
    assert model_of(columns, {"tolerance": tolerance})["method"] == method
