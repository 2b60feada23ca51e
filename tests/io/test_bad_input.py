"""Bad input exits 2 with one message that names the cause and the fix."""

import numpy as np
import pyarrow as pa
import pytest

from calib_cli.columns.levels import parse_levels
from calib_cli.errors import Limit
from tests import ROOT
from tests.support.reading import refusal, report, sample

BINARY = "y,p,region\n1,0.9,a\n0,0.2,b\n"
INTERVAL = "y,lower,upper\n1,0,2\n"


@pytest.mark.parametrize(
    ("content", "flags", "words"),
    [
        (BINARY, "--group regoin", ["'regoin'", "--group", "Did you mean 'region'?"]),
        (BINARY, "--prob zzz", ["'zzz'", "y, p, region"]),
        (BINARY, "--probs z_*", ["'z_*'", "y, p, region"]),
        (BINARY + "1,high,a\n", "", ["f.csv, line 4", "'high'", "'p'", "not a number"]),
        (BINARY + "1,1.2,a\n", "", ["f.csv, line 4", "1.2", "not a probability"]),
        (BINARY + "1,-0.1,a\n", "", ["line 4", "not a probability"]),
        (BINARY + "2,0.1,a\n", "", ["line 4", "--positive 2"]),
        (BINARY + "1,0.", "", ["line 4", "2 cells"]),
        ("y,p\nsick,0.9\nwell,0.1\n", "", ["--positive sick or --positive well"]),
        ("y,p\nsick,0.9\nwell,0.1\n", "--positive ill", ["'ill' never occurs", "sick, well"]),
        ("y,p,p\n1,0.5,0.6\n", "", ["more than one column named 'p'"]),
        ("", "", ["f.csv is empty"]),
        ("\n \n", "", ["f.csv is empty"]),
        ("y,p\n", "", ["f.csv has no rows"]),
        ("y,p\n,0.5\n1,\n", "", ["observation"]),
        ("p\n0.5\n", "", ["--observed", "--truth"]),
        ("PK\3\4\0\0", "", ["f.csv", "whole zip archive"]),
        ("\1\2\0\0", "", ["save it as CSV or Parquet"]),
        (BINARY, "--where region=c", ["leaves no row", "a, b"]),
        (BINARY, "--where region==a", ["not =="]),
        ("observed,outlook\n3,4\n5,4\n6,7\n", "", ["Cannot tell which columns"]),
        (BINARY, "--where region", ["no comparison"]),
        (BINARY, "--where p>big", ["holds numbers"]),
        (BINARY, "--level 0.9", ["--level cannot be used with binary"]),
        (BINARY, "--prob p --quantiles p", ["cannot be used with"]),
        (BINARY, "--kind binry", ["Did you mean 'binary'?"]),
        (BINARY, "--prob y --observed y", ["both forecast and outcome"]),
        (BINARY, "--prob p --long region", ["--long"]),
        (BINARY, "--feature region", ["use --group"]),
        (BINARY, "--encoding klingon", ["--encoding"]),
        (BINARY, "--separator ab", ["--separator"]),
        (INTERVAL, "--positive 1", ["--positive cannot be used with interval"]),
        (INTERVAL + "inf,0,2\n", "", ["line 3", "cannot be an observation"]),
        *(
            (INTERVAL, f"--level={level}", [f"--level '{level}'", "0.9 or 90%"])
            for level in ("abc", "1.5", "1", "0", "100", "-0.9", "120%", "nan", "0.8,0.9")
        ),
        ("y,mu,s\n1,0,1\n", "--family norml", ["Did you mean 'normal'?"]),
        ("y,mu,s\n1,0,1\n", "--family normal --param loc=mu", ["--param scale=COL"]),
        ("y,mu,s\n1,0,-1\n", "--family normal --param loc=mu --param scale=s", ["line 2", "'s'"]),
    ],
)
def test_refusal(tmp_path, calib, content, flags, words):
    (tmp_path / "f.csv").write_text(content)
    assert calib("audit", tmp_path / "f.csv", *flags.split()).refused(*words)


def test_missing_files(tmp_path, calib):
    assert calib("audit", tmp_path).refused("holds no file", "CSV, Parquet")
    (tmp_path / "preds.csv").write_text(BINARY)
    assert calib("audit", tmp_path / "pred.csv").refused("no file", "Did you mean 'preds.csv'?")
    assert calib("audit", tmp_path / "*.parquet").refused("no file")


@pytest.mark.parametrize("form", ["gzip", "zstd", "parquet"])
@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.999])
def test_a_file_cut_short(tmp_path, form, kept):
    frame = sample("binary", 2000)[0]
    text = frame.to_csv(index=False).encode()
    whole = frame.to_parquet() if form == "parquet" else pa.compress(text, form, asbytes=True)
    (path := tmp_path / f"f.{form}").write_bytes(whole[: int(kept * len(whole))])
    refusal(path, path.name, "whole" if kept or form == "parquet" else "empty")


@pytest.mark.parametrize(
    ("labels", "levels"),
    [
        ("05 50 95", [0.05, 0.5, 0.95]),
        ("5 50 95", [0.05, 0.5, 0.95]),
        ("025 50 975", [0.025, 0.5, 0.975]),
        ("025 05 50", [0.025, 0.05, 0.5]),
        ("025 050 075", [0.25, 0.5, 0.75]),
        ("025 5 95 975", [0.025, 0.05, 0.95, 0.975]),
        ("2.5 97_5", [0.025, 0.975]),
        ("0.10000000149 90%", [0.1, 0.9]),
        ("025 5 975", None),
        ("1 2 3", None),
        ("1 05 95", None),
    ],
)
def test_levels_in_names(labels, levels):
    assert parse_levels(labels.split()) == levels


@pytest.mark.parametrize("level", ["0.1,0.05", "10,5", "10%,5%"])
def test_levels_given_together(level):
    (model,) = report({"y": [1], "a": [2], "b": [0]}, quantiles="a,b", level=level)["models"]
    assert model["overall"]["metrics"]["hit_rate@0.05"]["value"] == 0


def past(limit):
    return limit.most + 1


def many(limit):
    return np.arange(past(limit))


def binary(limit, name):
    return {"y": many(limit) % 2, "p": np.full(past(limit), 0.5), name: many(limit)}


def nested(depth):
    return [nested(depth - 1)] if depth else 0.5


def even(limit):
    return np.full((1, past(limit)), 1 / past(limit))


ONE = {"y": [1], "p": [0.5]}
PAST = {
    Limit.COLUMNS: lambda n: ("y,p," + ",".join(f"x{i}" for i in many(n)) + "\n", {}),
    Limit.LINE_BYTES: lambda n: ("y,p,note\n1,0.5," + "x" * past(n) + "\n", {}),
    Limit.NESTING: lambda n: ({**ONE, "deep": [nested(past(n))]}, {}),
    Limit.GROUPS: lambda n: (binary(n, "g"), {"group": "g"}),
    Limit.MODELS: lambda n: (binary(n, "model"), {}),
    Limit.CLASSES: lambda n: ({"y": [1], "probs": even(n)}, {}),
    Limit.DRAWS: lambda n: ({"y": [1], "draws": even(n)}, {}),
    Limit.LEVELS: lambda n: ({"y": [1]} | {f"q{(i + 1) / 2000}": [0] for i in many(n)}, {}),
    Limit.HORIZONS: lambda n: (
        {"time": [1], "event": [1], "rate": [1]},
        {"family": "exponential", "horizon": list(many(n) + 1)},
    ),
    Limit.BINS: lambda n: (ONE, {"bins": past(n)}),
    Limit.THREADS: lambda n: (ONE, {"threads": past(n)}),
}


@pytest.mark.parametrize("limit", PAST)
def test_each_limit_is_refused_by_name(tmp_path, limit):
    data, options = PAST[limit](limit)
    if isinstance(data, str):
        (tmp_path / "f.csv").write_text(data)
        data = tmp_path / "f.csv"
    refusal(data, f"limit of {limit.most:,} {limit.unit}", **options)


def test_the_docs_state_every_limit():
    page = (ROOT / "docs" / "files.md").read_text()
    assert all(f"| {limit.unit} | {limit.most:,} |" in page for limit in Limit)
