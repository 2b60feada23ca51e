"""What holds for the comparison of every kind, however its rows arrive."""

import jsonschema
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import calib_cli
from calib_cli.commands.compare import pairing, passes, scoring
from calib_cli.io import rows
from calib_cli.io.reshaping import shuffle
from calib_cli.kinds import KINDS
from tests.support.audited import assert_same, table
from validation import comparison

OUTCOMES = ("y", "time", "event")
RESULTS = ("leaderboard", "leaderboard_by_slice", "comparisons", "pairs", "confidence_set", "rows")


def three_models(kind, count=450):
    """A sound model; and two whose forecasts are for other rows, of which one skips a third."""
    frame, options = table(kind, count)
    forecasts = [name for name in frame if name not in (*OUTCOMES, *"gxwc")]
    frame = frame.assign(id=np.arange(count))
    blind, part = (frame.assign(**{n: np.roll(frame[n], by) for n in forecasts}) for by in (1, 2))
    models = {"sound": frame, "blind": blind, "part": part[part.id % 3 > 0]}
    return pd.concat(own.assign(model=name) for name, own in models.items()), options


def results(data, **options):
    report = calib_cli.compare(data, **options).to_dict()
    return {key: report[key] for key in RESULTS}


@pytest.mark.parametrize("kind", KINDS)
def test_each_model_is_scored_and_judged_as_in_an_audit(kind):
    frame, options = three_models(kind)
    report = calib_cli.compare(frame, group="g", **options).to_dict()
    jsonschema.validate(report, calib_cli.schema())
    audits = calib_cli.audit(frame, group="g", **options).to_dict()["models"]
    assert (report["best"], report["verdict"]) == ("sound", "fail")
    for entry in report["leaderboard"]:
        audit = next(own for own in audits if own["name"] == entry["model"])
        assert (entry["n"], entry["verdict"]) == (audit["rows"]["used"], audit["verdict"])
        assert entry["score"] == pytest.approx(
            audit["overall"]["metrics"][report["score"]]["value"]
        )


def in_small_pieces(monkeypatch):
    monkeypatch.setattr(rows, "BATCH_ROWS", 100)
    monkeypatch.setattr(pairing, "_PIECE_CELLS", 200)
    monkeypatch.setattr(passes, "_FEWEST_BATCH_ROWS", 70)
    monkeypatch.setattr(passes, "_BATCH_CELLS", 1)
    for module in (shuffle, pairing, scoring):
        monkeypatch.setattr(module, "MEMORY_BYTES", 40_000)


@pytest.mark.parametrize("kind", KINDS)
def test_order_batches_and_threads_change_nothing(kind, monkeypatch):
    frame, options = three_models(kind, 300)
    options |= {"group": "g", "feature": "x", "bins": 2, "weight": "w", "cluster": "c"}
    whole = results(frame, threads=1, **options)
    mixed = pd.concat(
        own.sample(frac=1, random_state=0) for _, own in frame.groupby("model", sort=False)
    )
    in_small_pieces(monkeypatch)
    assert_same(results(mixed, threads=3, **options), whole)


def test_nor_do_they_or_the_layout_in_time(monkeypatch):
    columns, options = comparison.backtest(np.random.default_rng(0), (12, 9, 1, 3), common=0.3)
    wide = pd.DataFrame(columns)
    long = wide.melt(["unique_id", "cutoff", "ds", "y"], value_name="predicted")
    long[["model", "quantile_level"]] = long.pop("variable").str.split("_q", expand=True)
    whole = results(wide, **options)
    in_small_pieces(monkeypatch)
    assert_same(results(long, long="quantile_level", quantiles="predicted"), whole)


def forecasts_by_label(kind, rng, count):
    """The labels of long rows, and each value column with a row for each label."""
    rising = np.sort(rng.random((3, count)), axis=0)
    return {
        "interval": ([50, 80, 90], {"lo": 1 - rising, "hi": 1 + rising}),
        "quantile": ([0.1, 0.5, 0.9], {"q": 2 * rising}),
        "samples": ([1, 2, 3], {"draw": 2 * rising}),
        "multiclass": ([0, 1, 2], {"p": rising / rising.sum(axis=0)}),
        "set": ([0, 1, 2], {"inside": (rising > 0.3) * 1}),
        "survival": ([0.5, 1, 1.5], {"s": 1 - rising}),
        "credal": ([1, 2, 3], {"p_0": rising / 2, "p_1": rising / 2, "p_2": 1 - rising}),
    }[kind]


@pytest.mark.parametrize(
    ("kind", "long", "wide"),
    [
        ("interval", {"lower": "lo", "upper": "hi"}, {"lower": "lo_*", "upper": "hi_*"}),
        ("quantile", {"quantiles": "q"}, {"quantiles": "q_*"}),
        ("samples", {"samples": "draw"}, {"samples": "draw_*"}),
        ("multiclass", {"probs": "p"}, {"probs": "p_*"}),
        ("set", {"set": "inside"}, {"set": "inside_*"}),
        ("survival", {"survival": "s"}, {"survival": "s_*"}),
        ("credal", {"probs": "p_*"}, {"probs": "p_{class}_{member}"}),
    ],
)
def test_long_rows_give_what_wide_columns_give(kind, long, wide):
    rng, longs, wides = np.random.default_rng(0), [], []
    cases = pd.DataFrame({"id": range(80), "y": rng.integers(3, size=80), "event": 1})
    for model, own in {"a": cases, "b": cases[10:], "c": cases[:60]}.items():
        labels, values = forecasts_by_label(kind, rng, len(own))
        wides.append(own := own.assign(model=model))
        for index, label in enumerate(labels):
            longs.append(own.assign(item=label, **{n: v[index] for n, v in values.items()}))
            wides[-1] = wides[-1].assign(**{f"{n}_{label}": v[index] for n, v in values.items()})
    options = {"time": "y", "event": "event"} if kind == "survival" else {"observed": "y"}
    options |= {"kind": kind, "level": 0.7 if kind == "set" else None}
    found = results(pd.concat(longs), long="item", **long, **options)
    assert found["rows"] == {"shared": 50, "not_shared": 30}
    assert_same(found, results(pd.concat(wides), **wide, **options))


def hub_rows(kind, ids, values):
    """A hub's long rows, from each model's values by forecast and id."""
    frames = [
        pd.DataFrame(own, columns=ids)
        .rename_axis("location")
        .reset_index()
        .melt("location", var_name="output_type_id")
        .assign(model_id=name, output_type=kind)
        for name, own in values.items()
    ]
    return pd.concat(frames)


def test_a_hubs_pmf_rows():
    rng, classes = np.random.default_rng(0), ["low", "moderate", "high"]
    chances = {name: rng.dirichlet([1, 1, 1], 200) for name in ("a", "b")}
    happened = np.array([rng.multinomial(1, p) for p in chances["a"]])
    oracle = hub_rows("pmf", classes, {"": happened})
    oracle = oracle.drop(columns="model_id").rename(columns={"value": "oracle_value"})
    forecasts = hub_rows("pmf", classes, {"a": chances["a"], "b": chances["b"][:150]})
    report = calib_cli.compare(forecasts, truth=oracle).to_dict()
    a, b = (((own - happened)[:150] ** 2).sum() for own in chances.values())
    assert report["leaderboard"][1]["relative_skill"] == pytest.approx(b / a)
    assert "add --ordered" in str(report)
    in_order = calib_cli.compare(forecasts, truth=oracle, ordered=True, classes=",".join(classes))
    assert "add --ordered" not in str(in_order.to_dict())


def test_long_draws_of_different_numbers():
    rng = np.random.default_rng(0)
    y, draws = rng.normal(size=60), {"a": rng.normal(size=(60, 9)), "b": rng.normal(size=(60, 5))}
    frames = [hub_rows("sample", range(d.shape[1]), {n: d}) for n, d in draws.items()]
    truth = {"location": np.arange(60), "oracle_value": y}
    report = calib_cli.compare(pd.concat(frames), truth=truth).to_dict()
    for entry in report["leaderboard"]:
        own = draws[entry["model"]]
        crps = abs(own - y[:, None]).mean() - abs(own[:, None] - own[..., None]).mean() / 2
        assert entry["score"] == pytest.approx(crps)


def test_quantiles_are_compared_on_the_levels_that_all_have():
    y = np.random.default_rng(0).normal(size=200)
    levels = {"a": [0.05, 0.1, 0.5, 0.9, 0.95], "b": [0.1, 0.25, 0.5, 0.75, 0.9]}
    frames = [
        hub_rows("quantile", own, {name: np.tile(stats.norm.ppf(own), (200, 1))})
        for name, own in levels.items()
    ]
    truth = {"location": np.arange(200), "oracle_value": y}
    wide = {f"{n}_q{t}": 0 * y + stats.norm.ppf(t) for n, own in levels.items() for t in own}
    blanks = [
        pd.DataFrame({"model": name, "y": y} | {f"q{t}": stats.norm.ppf(t) for t in own})
        for name, own in levels.items()
    ]
    shared = np.array([0.1, 0.5, 0.9])
    errors = y[:, None] - stats.norm.ppf(shared)
    wis = 2 * np.maximum(shared * errors, (shared - 1) * errors).mean()
    for report in (
        calib_cli.compare(pd.concat(frames), truth=truth),
        calib_cli.compare(wide | {"y": y}, quantiles="{model}_q*"),
        calib_cli.compare(pd.concat(blanks)),
    ):
        assert [entry["score"] for entry in report.leaderboard] == pytest.approx([wis, wis])
        assert any("share: 0.1, 0.5, 0.9" in notice for notice in report.notices)


def test_intervals_and_survival_curves_too():
    rng = np.random.default_rng(0)
    y = rng.exponential(size=200)
    bounds = {f"{m}-{side}-{level}": 0 * y + (side == "hi") * level / 40
              for m, own in {"a": (80, 90), "b": (90, 95)}.items()
              for level in own for side in ("lo", "hi")}  # fmt: skip
    curves = {f"{m}_s{t}": 0 * y + np.exp(-t) for m, own in {"a": (1, 2), "b": (2, 3)}.items()
              for t in own}  # fmt: skip
    survival = {"survival": "{model}_s*", "time": "y", "event": "event"}
    for report, shared in (
        (calib_cli.compare(bounds | {"y": y}), "0.9"),
        (calib_cli.compare(curves | {"y": y, "event": y > 0}, **survival), "2"),
    ):
        assert report.leaderboard[1]["relative_skill"] == 1
        assert any(f"share: {shared}." in notice for notice in report.notices)


def test_intervals_whose_level_is_a_column_are_paired_only_at_the_same_level():
    y = np.random.default_rng(0).normal(size=50)
    one = pd.DataFrame({"id": range(50), "y": y, "lower": -1.0, "upper": 1.0})
    frame = pd.concat([one.assign(model="a", level=0.8), one.assign(model="b", level=0.9)])
    with pytest.raises(calib_cli.CalibError, match=r"share no forecast.*'level'"):
        calib_cli.compare(frame, level="level")


def test_files_of_different_kinds_are_refused(tmp_path):
    y = np.arange(9.0)
    pd.DataFrame({"y": y, "q0.1": y - 1, "q0.9": y + 1}).to_csv(tmp_path / "a.csv", index=False)
    pd.DataFrame({"y": y, "mu": y, "sigma": 1}).to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(calib_cli.CalibError, match=r"b\.csv has no column 'q0\.1'"):
        calib_cli.compare([tmp_path / "a.csv", tmp_path / "b.csv"], model="@file", quantiles="q*")
