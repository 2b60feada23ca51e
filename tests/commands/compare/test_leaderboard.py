"""Relative skill, the best model and the figures, against pandas on the same scores."""

import jsonschema
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import calib_cli
from calib_cli.commands.compare import choices

NOISE = {"base": 1.0, "good": 0.3, "twin": 0.3, "rare": 0.0, "poor": 2.0}
MAKES = {"base": 0.95, "good": 0.9, "twin": 0.7, "rare": 0.3, "poor": 0.8}


def hub(seed=0, cases=400, sizes=(1, 1, 2, 3)):
    """Medians of models that each skip some forecasts. The score is then the absolute error."""
    rng = np.random.default_rng(seed)
    place = rng.integers(len(sizes), size=cases)
    size = np.array(sizes)[place]
    shared = {"id": np.arange(cases), "place": place, "w": rng.uniform(1, 3, cases)}
    shared["y"] = size * (20 + rng.normal(size=cases))
    frames = [
        pd.DataFrame(shared | {"model": name, "q0.5": size * (20 + rng.normal(0, noise, cases))})
        for name, noise in NOISE.items()
    ]
    return pd.concat(own[rng.random(cases) < MAKES[own.model[0]]] for own in frames)


def scores(frame):
    errors = frame.assign(score=(frame.y - frame["q0.5"]).abs())
    return errors.pivot(index="id", columns="model", values="score")


def skills(table, weight=1.0):
    def ratio(a, b):
        both = table[a].notna() & table[b].notna()
        return (table[a] * weight)[both].sum() / (table[b] * weight)[both].sum()

    shares = table.notna().T.astype(int) @ table.notna() > 0
    skill = {a: stats.gmean([ratio(a, b) for b in table if shares[a][b]]) for a in table}
    return {name: value / skill["base"] for name, value in skill.items()}


def compare(frame, **options):
    report = calib_cli.compare(frame, **options).to_dict()
    jsonschema.validate(report, calib_cli.schema())
    return report


def column(entries, key):
    return {entry["model"]: entry[key] for entry in entries}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("weighted", [False, True])
def test_relative_skill_overall_and_by_slice(seed, weighted):
    frame = hub(seed)
    frame = frame[~((frame.model == "twin") & frame.id.isin(frame.id[frame.model == "rare"]))]
    frame = frame[~((frame.model == "poor") & (frame.place == 1))]
    report = compare(frame, group="place", weight="w" if weighted else None)
    weight = frame.groupby("id").w.first() if weighted else 1.0
    found = [({}, report["leaderboard"])]
    for where in ({"place": str(place)} for place in range(4)):
        found.append((where, [e for e in report["leaderboard_by_slice"] if e["where"] == where]))
    for where, entries in found:
        table = scores(frame[frame.place == int(where["place"])] if where else frame)
        right = skills(table, weight.loc[table.index] if weighted else weight)
        assert column(entries, "relative_skill") == pytest.approx(right)
        assert list(column(entries, "rank")) == sorted(right, key=right.get)
        assert column(entries, "n") == table.count().to_dict()
        assert column(entries, "share") == pytest.approx(table.notna().mean().to_dict())


def test_the_interval_of_a_skill_is_the_jackknifes():
    table = scores(frame := hub(cases=120))
    left_out = np.log([skills(table.drop(row))["good"] for row in table.index])
    error = left_out.std() * np.sqrt(len(table) - 1)
    entry = next(own for own in compare(frame)["leaderboard"] if own["model"] == "good")
    width = np.log(entry["relative_skill_high"] / entry["relative_skill_low"])
    assert width == pytest.approx(2 * stats.t.ppf(0.975, 100) * error, rel=0.03)


def test_a_model_that_makes_under_half_is_listed_marked_and_never_best(calib, tmp_path):
    frame = hub(cases=1500)
    frame.loc[frame.model == "rare", "q0.5"] = frame.y[frame.model == "rare"] + 0.1
    report = compare(frame)
    first = report["leaderboard"][0]
    assert (first["model"], first["eligible"]) == ("rare", False)
    assert report["best"] == report["confidence_set"][0]
    assert set(report["confidence_set"]) == {"good", "twin"}
    frame.to_csv(tmp_path / "hub.csv", index=False)
    out = " ".join(calib("compare", tmp_path / "hub.csv").out.split())
    assert out.startswith(f"{report['best']} is best")
    assert f"lead over {report['confidence_set'][1]} could be chance." in out
    assert "rare *" in out


def test_pairs_have_the_ratio_on_what_they_share():
    table = scores(frame := hub())
    pairs = compare(frame)["pairs"]
    assert len(pairs) == 10
    for pair in pairs:
        both = table[[pair["model"], pair["against"]]].dropna()
        assert pair["n"] == len(both)
        assert pair["ratio"] == pytest.approx(both.iloc[:, 0].mean() / both.iloc[:, 1].mean())
        if pair["against"] == "poor":
            assert pair["result"] == "better"


def test_a_model_that_shares_nothing_is_listed_without_a_rank():
    frame = hub()
    frame.loc[frame.model == "rare", "id"] += 1000
    frame.loc[frame.model == "twin", "q0.5"] = np.nan
    report = compare(frame, id="id", group="place", feature="w")
    assert [(e["model"], e["rank"]) for e in report["leaderboard"][3:]] == [
        ("twin", None),
        ("rare", None),
    ]
    assert "twin, rare" in " ".join(report["notices"])


def test_scale_by_divides_by_the_baselines_mean_in_each_group():
    table = scores(frame := hub(sizes=(1, 1, 2, 500)))
    place = frame.groupby("id").place.first()
    scaled = table.div(table.base.groupby(place).transform("mean"), axis=0)
    report = compare(frame, scale_by="place")
    assert column(report["leaderboard"], "relative_skill") == pytest.approx(skills(scaled))
    assert column(report["leaderboard"], "score") == pytest.approx(scaled.mean().to_dict())
    assert report["dominant_series"] is None


def test_scale_by_does_not_make_an_equal_model_test_as_worse_on_short_series():
    rng = np.random.default_rng(0)
    columns = {name: rng.normal(size=6000) for name in ("y", "a_q0.5", "b_q0.5")}
    report = compare(columns | {"s": np.arange(6000) // 3}, quantiles="{model}_q*", scale_by="s")
    assert report["leaderboard"][1]["relative_skill"] > 1.05
    assert report["comparisons"][0]["result"] == "no clear difference"


def test_a_series_that_holds_most_of_the_score_is_named_with_the_option(calib, tmp_path):
    assert compare(hub())["dominant_series"] is None
    table = scores(frame := hub(sizes=(1, 1, 2, 500)))
    share = table.base[frame.groupby("id").place.first() == 3].sum() / table.base.sum()
    found = compare(frame)["dominant_series"]
    assert (found["column"], found["value"]) == ("place", "3")
    assert found["share_of_score"] == pytest.approx(share)
    frame.to_csv(tmp_path / "hub.csv", index=False)
    assert "hub.csv --scale-by place\n" in calib("compare", tmp_path / "hub.csv").out


def test_infinite_and_perfect_scores_rank_last_and_first():
    y = np.arange(40) % 2
    columns = {"y": y, "half": 0 * y + 0.5, "sure": 0 * y + 1.0, "right": y * 1.0}
    columns["near"] = 0.3 + 0.4 * y
    report = compare(columns, prob="half,sure,right,near", score="log_loss")
    assert column(report["leaderboard"], "relative_skill") == {
        "right": 0,
        "near": pytest.approx(np.log(0.7) / np.log(0.5)),
        "half": 1,
        "sure": "inf",
    }
    assert report["failures"][0] == {"model": "sure", "where": {}, "reason": "score"}
    assert compare(columns | {"too": 0 * y}, prob="sure,too", score="log_loss")["best"] is None


def test_negative_scores_are_ranked_by_their_differences():
    y = np.random.default_rng(0).normal(0, 0.01, 500)
    columns = {"y": y, "a_sd": 0 * y + 0.03, "b_sd": 0 * y + 0.01}
    options = {"family": "normal", "param": ["loc=0", "scale={model}_sd"], "score": "log_loss"}
    report = compare(columns, **options)
    gap = (stats.norm.logpdf(y, 0, 0.03) - stats.norm.logpdf(y, 0, 0.01)).mean()
    best, difference = report["leaderboard"][0], report["comparisons"][0]["difference"]
    assert (report["best"], best["relative_skill"]) == ("b", pytest.approx(np.exp(gap)))
    assert best["relative_skill_high"] == pytest.approx(np.exp(difference["high"]))
    assert compare(columns, baseline="b", **options)["failures"][0]["reason"] == "score"


def test_too_many_pairs_in_slices_are_refused(monkeypatch):
    monkeypatch.setattr(choices, "_MOST_PAIRS_IN_SLICES", 1000)
    with pytest.raises(calib_cli.CalibError, match="at most 40 slices"):
        compare(hub(), group="id")


def test_the_figures():
    frame = hub().drop(columns="w")
    frame["cutoff"] = np.datetime64("2025-01-04") + 7 * (frame.id.to_numpy() // 20)
    frame["ds"] = frame.cutoff + pd.to_timedelta(7 * (1 + frame.id % 3), "D")
    report = calib_cli.compare(frame.assign(model=frame.model.replace("good", "_$good$")))
    figures = {name.replace(" ", "-"): figure for name, figure in report.plot().items()}
    assert {"ranking", "pairs", "scores-over-time", "scores-by-horizon"} <= set(figures)
    drawn = np.concatenate([line.get_xdata() for line in figures["ranking"].axes[0].lines[:-1]])
    assert sorted(drawn) == pytest.approx([entry["relative_skill"] for entry in report.leaderboard])
    base = frame[frame.model == "base"]
    line = next(own for own in figures["scores-over-time"].axes[0].lines if own.get_ls() == "--")
    assert line.get_ydata() == pytest.approx((base.y - base["q0.5"]).abs().groupby(base.ds).mean())


def test_the_leaderboard_alone_is_written_in_rank_order(tmp_path):
    frame = hub().replace({"poor": "=cmd|x", "twin": "<b>[t](u)"})
    options = {"baseline": "base", "id": "id", "ignore": "w"}
    report = calib_cli.compare(frame, **options, leaderboard=tmp_path / "board.csv")
    table = pd.read_csv(tmp_path / "board.csv")
    assert list(table)[:3] == ["rank", "model", "relative_skill"]
    assert table["rank"].tolist() == [1, 2, 3, 4, 5]
    assert table["model"].iloc[-1] == "'=cmd|x"
    for ours, theirs in {"relative_skill": "relative_skill", report.score: "score"}.items():
        assert table[ours].tolist() == pytest.approx([own[theirs] for own in report.leaderboard])
    calib_cli.compare(frame, **options, leaderboard=tmp_path / "board.md")
    text = (tmp_path / "board.md").read_text()
    assert sum(line.startswith("|") for line in text.splitlines()) == 2 + len(table)
    assert "<b>" not in text
    assert "calib " not in text


def test_the_leaderboard_never_replaces_its_input(tmp_path, calib):
    hub().to_csv(path := tmp_path / "hub.csv", index=False)
    assert calib("compare", path, "--leaderboard", path).refused("hub.csv")
    assert calib("compare", path, "--leaderboard", tmp_path / "b.xlsx").refused(".csv or .md")
    assert len(pd.read_csv(path)) == len(hub())


def test_parts_of_a_scaled_score_say_that_they_are_unscaled(calib, tmp_path):
    hub().to_csv(path := tmp_path / "hub.csv", index=False)
    assert "\nparts of" in calib("compare", path).out
    assert "\nunscaled parts of" in calib("compare", path, "--scale-by", "place").out
