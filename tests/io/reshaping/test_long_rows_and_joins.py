"""Every layout gives the result of the plain wide table."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from calib_cli.io import parsing
from calib_cli.io.formats.csv import blocks as csv_blocks
from calib_cli.io.reshaping import pivot, shuffle
from tests.support.reading import (
    assert_same,
    metric,
    models,
    plain_result,
    refusal,
    report,
    sample,
    save,
)
from validation.forecasts import CLASSES, LEVELS

KEPT = ["y", "region", "id"]
PROBS = [f"p_{name}" for name in CLASSES]


def test_pandas_may_leave_out_midnight_in_some_chunks_of_a_file(tmp_path):
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product(
        [pd.to_timedelta([24, 30], "h"), pd.date_range("2026-01-01", periods=40), range(5)],
        names=["wait", "day", "member"],
    )
    frame = pd.DataFrame({"x": rng.normal(size=400), "y": 0.1}, index).reset_index()
    frame["day"] += frame["wait"]
    frame.to_csv(tmp_path / "mixed.csv", index=False, chunksize=103)
    assert {"1 days", "1 days 00:00:00"} < set(pd.read_csv(tmp_path / "mixed.csv")["wait"])
    (model,) = models(tmp_path / "mixed.csv", samples="x", long="member", group="wait")
    assert [group["n"] for group in model["groups"]] == [40, 40]


@pytest.fixture
def spilling(monkeypatch, tmp_path):
    """Thresholds so low that small tables go to disk, in several buckets."""
    monkeypatch.setattr(shuffle, "MEMORY_BYTES", 4000)
    monkeypatch.setattr(parsing, "MEMORY_BYTES", 4000)
    monkeypatch.setattr(parsing, "_TASK_BYTES", 4000)
    monkeypatch.setattr(csv_blocks, "BLOCK_BYTES", 3000)
    counts = []

    def counted(*arguments):
        counts.append(arguments[3])
        return shuffle.shuffle(*arguments)

    monkeypatch.setattr(pivot, "shuffle", counted)
    (tmp_path / "scratch").mkdir()
    yield {"scratch": tmp_path / "scratch"}
    assert min(counts) > 2
    assert not any((tmp_path / "scratch").iterdir())


def melted(kind, prefix):
    frame = sample(kind)[0]
    wide = [name for name in frame if name.startswith(prefix)]
    long = frame.melt(KEPT, wide, "which", "v")
    return long.assign(which=long.which.str.removeprefix(prefix)).sample(frac=1, random_state=1)


def members():
    frame = sample("credal")[0]
    parts = (
        frame[KEPT].assign(which=m, **{name: frame[f"m{m}_{name}"] for name in PROBS})
        for m in range(3)
    )
    return pd.concat(parts).sample(frac=1, random_state=1)


def scores(found):
    """What does not depend on the classes' order or names."""
    return [[s["metrics"]["brier"], s["n"]] for s in [found[0]["overall"], *found[0]["groups"]]]


@pytest.mark.parametrize("name", ["f.csv", "f.parquet"])
@pytest.mark.parametrize(
    ("kind", "long", "option"),
    [
        ("quantile", lambda: melted("quantile", "q"), {"quantiles": "v"}),
        ("samples", lambda: melted("samples", "draw_"), {"samples": "v"}),
        ("multiclass", lambda: melted("multiclass", "p_"), {"probs": "v"}),
        ("credal", members, {"probs": "p_*"}),
    ],
)
def test_shuffled_long_rows_on_disk(tmp_path, spilling, name, kind, long, option):
    got = models(save(long(), tmp_path / name), long="which", group="region", **option, **spilling)
    view = scores if kind == "multiclass" else list
    assert_same(view(got), view(plain_result(kind)))


def test_long_rows_with_their_truth_apart_on_disk(tmp_path, spilling):
    long = melted("quantile", "q")
    truth = pd.concat([long[["id", "y"]].drop_duplicates(), pd.DataFrame({"id": [99], "y": 0.0})])
    got = report(
        save(long.drop(columns="y"), tmp_path / "f.csv"),
        truth=save(truth, tmp_path / "t.parquet"),
        on="id",
        **{"quantiles": "v", "long": "which", "group": "region", **spilling},
    )
    assert_same(got["models"], plain_result("quantile"))
    assert got["input"]["truth"]["rows_unused"] == 1


def test_long_intervals_and_survival_curves():
    frame = sample("interval")[0]
    wide = frame.assign(lo_50=frame.lower / 2, hi_50=frame.upper, lo_90=frame.lower)
    wide = wide.assign(hi_90=frame.upper + 1).drop(columns=["lower", "upper"])
    long = pd.wide_to_long(wide, ["lo", "hi"], "id", "width", "_").reset_index()
    assert_same(models(long, lower="lo", upper="hi", long="width"), models(wide))

    frame = sample("survival")[0]
    wide = frame.assign(s_1=np.exp(-frame.rate), s_2=np.exp(-2 * frame.rate))
    long = pd.wide_to_long(wide, "s", "id", "at", "_").reset_index()
    assert_same(models(long, survival="s", long="at"), models(wide))


def test_faults_in_long_rows(tmp_path):
    long, options = melted("quantile", "q"), {"quantiles": "v", "long": "which"}
    twice = save(pd.concat([long, long[:1]]), tmp_path / "f.csv")
    refusal(twice, f"line {len(long) + 2}", "twice", **options)
    respelt = pd.concat([long, long[long.which == "0.5"][:1].assign(which="0.50")])
    refusal(respelt, "twice", **options)
    refusal(long.assign(y=np.arange(len(long))), "disagree about 'y'", **options)
    stamped = long.assign(stamp=np.arange(len(long)))
    assert refusal(stamped, "pieces", **options).choices == ("--ignore stamp",)
    for fix in ({"ignore": "stamp"}, {"id": "id"}):
        assert_same(models(stamped, **options, **fix, group="region"), plain_result("quantile"))
    (model,) = models(long[1:], **options)
    assert model["rows"] == {"read": 60, "used": 60, "left_out": {}}


IDS = pd.Series(np.arange(60) + 1)
DAYS = pd.Series(pd.date_range("2026-03-01", periods=60))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (IDS.map("{:03}".format), IDS),
        (IDS.astype(float), IDS.astype("int8")),
        (IDS + 12345678900, IDS + 12345678900.0),
        (IDS + 2**60, IDS + 2**60),
        ((IDS / 4).map("{:.3f}".format), IDS / 4),
        ((IDS * 1e5).map("{:.1e}".format), IDS * 100_000),
        (DAYS.dt.strftime("%m/%d/%Y"), DAYS),
        (DAYS, DAYS.dt.date),
        (DAYS.dt.strftime("%Y-%m-%d 01:00+01:00"), DAYS.dt.tz_localize("UTC")),
        (IDS.map("s{}".format), IDS.map("s{}".format).astype("category")),
    ],
)
def test_truth_keys_of_differing_types(tmp_path, ours, theirs):
    frame = sample("binary")[0]
    forecasts = save(frame.drop(columns="y").assign(key=ours), tmp_path / "f.csv")
    truth = save(pd.DataFrame({"k": theirs, "y": frame.y})[::-1], tmp_path / "t.parquet")
    assert_same(models(forecasts, truth=truth, on="key=k", group="region"), plain_result("binary"))


def test_truth_keys_that_are_codes_or_flags():
    forecasts = {"k": ["007", "7", "1.10", "1.1"], "ok": ["True"] * 4, "p": [1, 0, 1, 0]}
    truth = {"k": ["7", "007", "1.1", "1.10"], "ok": [True] * 4, "y": [0, 1, 0, 1]}
    (model,) = models(forecasts, truth=truth, on=["k", "ok"])
    assert (model["rows"]["used"], metric(model, "brier")) == (4, 0)


def test_unmatched_and_duplicate_truth(tmp_path):
    frame = sample("binary")[0]
    forecasts, truth = frame[["id", "p"]][:50], frame[["id", "y", "region"]][10:]
    got = report(forecasts, truth=truth, on="id", where="region!=7")
    assert got["input"]["truth"]["forecast_rows_unmatched"] == 10
    assert got["input"]["truth"]["rows_unused"] == 10
    assert_same(got["models"], models(frame[10:50], where="region!=7"))
    (model,) = models(forecasts, truth=pd.concat([truth, truth[-1:]]), on="id")
    assert model["rows"] == {"read": 50, "used": 40, "left_out": {"missing_observation": 10}}

    path = save(pd.concat([truth, truth[:1]]), tmp_path / "t.csv")
    refusal(forecasts, "t.csv, line 52", "id=11", "more than once", truth=path, on="id")
    refusal(
        forecasts, "No forecast matches", "id=111", truth=truth.assign(id=truth.id + 100), on="id"
    )
    path = save(truth.assign(y=["?", *truth.y[1:]]), tmp_path / "t.csv")
    refusal(forecasts, "t.csv, line 2", "'?'", truth=path, on="id")


def test_the_truth_wins_over_a_column_of_the_same_name():
    frame = sample("binary")[0]
    got = models(frame.assign(y=0), truth=frame[["id", "y"]], on="id", group="region")
    assert_same(got, plain_result("binary"))


def spark_vector(row, sparse):
    if sparse:
        return {"type": 0, "size": len(row), "indices": [3, 2, 1, 0], "values": row[::-1]}
    return {"type": 1, "size": None, "indices": None, "values": row}


NESTED = {
    "list": pa.array,
    "fixed": lambda rows: pa.array(rows, pa.list_(pa.float64(), 4)),
    "large": lambda rows: pa.array(rows, pa.large_list(pa.float64())),
    "text": lambda rows: pa.array(map(str, rows)),
    "numpy text": lambda rows: pa.array(str([np.float64(p) for p in row]) for row in rows),
    "R text": lambda rows: pa.array(f"c{tuple(row)}" for row in rows),
    "spark": lambda rows: pa.array(spark_vector(row, i % 2) for i, row in enumerate(rows)),
}
LABELLED = {
    "struct": lambda rows: pa.array(map(dict, rows)),
    "map": lambda rows: pa.array(rows, pa.map_(pa.string(), pa.float64())),
    "pairs": lambda rows: pa.array(
        [{"prob": p, "label": label} for label, p in row[:: (-1) ** i]]
        for i, row in enumerate(rows)
    ),
}


@pytest.mark.parametrize("form", [*NESTED, *LABELLED])
def test_nested_class_probabilities(tmp_path, form):
    frame = sample("multiclass")[0]
    rows = frame[PROBS].to_numpy().tolist()
    if form in LABELLED:
        cells, options = LABELLED[form]([list(zip(CLASSES, r, strict=True)) for r in rows]), {}
    else:
        cells, options = NESTED[form](rows), {"classes": CLASSES}
    pq.write_table(pa.table(frame[KEPT]).append_column("out", cells), tmp_path / "f.parquet")
    got = models(tmp_path / "f.parquet", probs="out", group="region", **options)
    assert_same(scores(got), scores(plain_result("multiclass")))


def test_lists_of_draws_quantiles_and_members():
    for kind, prefix, options in (
        ("samples", "draw", {"samples": "out"}),
        ("quantile", "q", {"quantiles": "out", "level": LEVELS}),
        ("credal", "m", {"probs": "out", "classes": CLASSES}),
    ):
        frame = sample(kind)[0]
        out = frame.filter(regex=f"^{prefix}").to_numpy()
        table = {**frame[KEPT], "out": out.reshape(60, 3, 4) if kind == "credal" else out}
        assert_same(models(table, **options, group="region"), plain_result(kind))


def test_fields_of_a_struct():
    frame = sample("interval")[0]
    table = {**frame[KEPT], "band": frame[["lower", "upper"]].to_dict("records")}
    assert_same(models(table, level=0.9, group="region"), plain_result("interval"))


def test_lists_of_unequal_length_and_empty_ones():
    refusal({"y": [0, 1], "probs": [[0.5, 0.5], [0.2, 0.3, 0.5]]}, "row 1", "same length")
    for empty in ([[0.5, 0.5], [], None], ["[0.5, 0.5]", "[]", None]):
        (model,) = models({"y": [0, 1, 1], "out": empty}, probs="out")
        assert model["rows"]["left_out"] == {"missing_forecast": 2}


def test_lists_beside_single_values():
    refusal({"y": [0], "p_0": [[0.5]], "p_1": [0.5]}, "both lists and single values")


def test_one_hot_outcomes(tmp_path):
    frame = sample("multiclass")[0]
    hot = pd.get_dummies(frame, columns=["y"], prefix="is")
    for data in (hot, save(hot, tmp_path / "f.csv")):
        assert_same(models(data, observed="is_*", group="region"), plain_result("multiclass"))
    listed = {**frame, "y": hot[[f"is_{name}" for name in CLASSES]].to_numpy().astype(int)}
    assert_same(models(listed, group="region"), plain_result("multiclass"))
    refusal(hot.assign(is_cat=True), "marks 2 classes", observed="is_*")


@pytest.mark.parametrize(
    "spell",
    [
        list,
        str,
        ";".join,
        ", ".join,
        " ".join,
        lambda labels: str(np.array(labels)),
        lambda labels: str(set(map(np.str_, labels))),
        lambda labels: "c(" + ", ".join(f'"{label}"' for label in labels) + ")",
    ],
)
def test_spellings_of_a_set(spell):
    frame, options = sample("set")
    frame["prediction_set"] = [spell(s.split("|") if s else []) for s in frame.prediction_set]
    assert_same(models(frame, **options, group="region"), plain_result("set"))


@pytest.mark.parametrize(
    ("outcomes", "sets"),
    [
        (["a, b", "it's"], [str(["a, b", "c"]), str(["it's"])]),
        (["(0, 1]", "(1, 2]"], ["(0, 1]|(1, 2]", "(1, 2]"]),
        ([0, 10], ["[ 0 10]", "[10.]"]),
        (["0.0e+00", "1.0e+01"], ["0|10", "10"]),
        ([0, 2], [[1, 1, 0], [0, 0, 1]]),
        ([0, 2], ["[ True  True False]", "[False False  True]"]),
        ([0, 1], [[True, True], [False, True]]),
    ],
)
def test_awkward_classes_and_masks(outcomes, sets):
    (model,) = models({"y": outcomes, "prediction_set": sets}, level=0.9)
    assert (metric(model, "coverage"), metric(model, "mean_size")) == (1, 1.5)


def test_sets_that_name_the_classes_in_another_way():
    refusal({"y": ["cat", "dog"], "prediction_set": ["0|1", "1"]}, "'0'", "'cat'", level=0.9)


def test_sets_as_columns(tmp_path):
    frame, options = sample("set")
    inside = frame.prediction_set.str.get_dummies()
    wide = pd.concat([frame[KEPT], inside.add_prefix("in_"), inside.add_prefix("p_") / 2], axis=1)
    for option in ({"set": "in_*"}, {"p_values": "p_*"}):
        got = models(save(wide, tmp_path / "f.csv"), **options, **option, group="region")
        assert_same(got, plain_result("set"))


def test_models_side_by_side_stacked_and_in_files(tmp_path):
    frame = sample("interval")[0]
    a = frame[KEPT].assign(lower_90=frame.lower, upper_90=frame.upper, lower_50=-0.5, upper_50=0.5)
    both = {"a": a, "b": a.assign(upper_90=frame.upper + 1)}
    wanted = models(pd.concat(own.assign(model=name) for name, own in both.items()))
    for model, own in zip(wanted, both.values(), strict=True):
        assert_same(model["overall"]["metrics"], models(own)[0]["overall"]["metrics"])
    assert metric(wanted[0], "coverage@0.5") == (frame.y.abs() <= 0.5).mean()

    sides = (own.drop(columns=KEPT).add_prefix(f"{name}_") for name, own in both.items())
    assert_same(models(pd.concat([frame[KEPT], *sides], axis=1)), wanted)
    for name, own in both.items():
        save(own, tmp_path / "files" / f"{name}.csv")
        save(own, tmp_path / "folders" / name / "part.csv")
        save(own, tmp_path / "hub" / f"2026-01-03-{name}.csv")
    assert_same(models(tmp_path / "files", model="@file"), wanted)
    assert_same(models(tmp_path / "folders", model="@folder"), wanted)
    assert_same(models(tmp_path / "hub"), wanted)


def test_each_stacked_model_may_have_its_own_levels():
    long = melted("quantile", "q")
    fewer = long[long.which.isin(["0.1", "0.9"])]
    stacked = pd.concat([long.assign(model="a"), fewer.assign(model="b")])
    a, b = models(stacked, quantiles="v", long="which")
    assert (b["rows"]["used"], metric(b, "coverage")) == (60, metric(a, "coverage@0.8"))


STEP, AHEAD = np.divmod(np.arange(60), 3)
START = pd.Timestamp("2026-01-01")


def days(count):
    return START + pd.to_timedelta(count, "D")


@pytest.mark.parametrize(
    ("columns", "wanted"),
    [
        ({"cutoff": days(STEP), "ds": days(STEP + AHEAD + 1)}, "blocks of at least 3 days in ds"),
        ({"cutoff": STEP, "ds": STEP + AHEAD + 1}, "blocks of at least 3 in ds"),
        ({"date": days(7 * STEP), "horizon": AHEAD + 1}, "blocks of at least 21 days in date"),
        ({"origin": days(STEP), "horizon": AHEAD + 1}, "blocks of at least 3 days in origin"),
        (
            {"issue_time": START, "valid_time": START + pd.to_timedelta(AHEAD * 5, "h")},
            "blocks of at least 10 hours in valid_time",
        ),
        ({"date": "03/04/2026", "origin": "JFK"}, None),
        ({"date": days(STEP), "origin": AHEAD}, None),
        ({"date": 20260101 + STEP, "origin": AHEAD}, None),
        ({"timestamp": 1.7e9 + STEP, "cutoff": 0.5}, None),
        ({"date": days(STEP), "lead_time": 5 * STEP}, None),
    ],
)
def test_default_clusters_by_time(columns, wanted):
    assert report(sample("binary")[0].assign(**columns))["settings"]["cluster"] == wanted


def test_default_clusters_are_those_asked_for_by_hand():
    frame = sample("binary")[0].assign(cutoff=days(STEP), ds=days(STEP + AHEAD + 1))
    for off in ({"cluster": "none"}, {"ignore": "cutoff"}):
        assert report(frame, **off)["settings"]["cluster"] is None

    frame = sample("binary")[0].assign(game=STEP, y=STEP % 2)
    joined = report(frame[["game", "p"]], truth=frame[["game", "y"]][::3], on="game")
    assert joined["settings"]["cluster"] == "game"
    assert_same(joined["models"], models(frame, cluster="game"))
    assert report(frame)["settings"]["cluster"] is None


def test_models_that_share_an_observation_are_no_cluster():
    frame = sample("binary")[0]
    stacked = pd.concat(frame[["id", "p"]].assign(model=name) for name in "ab")
    assert report(stacked, truth=frame[["id", "y"]], on="id")["settings"]["cluster"] is None
    again = pd.concat([stacked, stacked[:1]])
    assert report(again, truth=frame[["id", "y"]], on="id")["settings"]["cluster"] == "id"


def test_each_model_in_long_rows_keeps_its_own_levels():
    long = melted("quantile", "q")
    fewer = long[long.which.isin(sorted(long.which.unique())[1:-1])]
    both = pd.concat([fewer.assign(team="few"), long.assign(team="all")])
    options = {"long": "which", "quantiles": "v"}
    got = {model["name"]: model["overall"] for model in models(both, model="team", **options)}
    for name, alone in {"few": fewer, "all": long}.items():
        assert_same(got[name]["metrics"], models(alone, **options)[0]["overall"]["metrics"])


@pytest.mark.parametrize("repeats", [1, 2])
@pytest.mark.parametrize("model", [{}, {"model": "team"}])
def test_long_rows_that_hold_only_an_observation_add_no_level(tmp_path, model, repeats):
    long = melted("quantile", "q").assign(team="a")
    bare = pd.DataFrame({"y": 1.0, "id": [-1, -2] * repeats})
    path = tmp_path / "f.csv"
    pd.concat([bare, long]).to_csv(path, index=False, na_rep="NA")
    [got] = models(path, long="which", quantiles="v", **model)
    assert_same(got["overall"], plain_result("quantile")[0]["overall"])
