"""Files from torch.save read as NumPy's files of the same arrays, and never run any code."""

import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import calib_cli
from tests.support.reading import assert_same, models, refusal

SAVED = Path(__file__).parent / "tensors"
ARRAYS = np.load(SAVED / "test.npz")


def with_pickle(path, change):
    with zipfile.ZipFile(SAVED / "test.pt") as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if "data.pkl" in name else old.read(name))
    return path


def test_a_dict_reads_as_an_npz_file(tmp_path):
    options = {"group": ["device", "flag"], "feature": ["half", "bfloat"]}
    assert_same(models(SAVED / "test.pt", **options), models(SAVED / "test.npz", **options))


def test_single_tensors_are_joined_by_position():
    whole = models({name: ARRAYS[name] for name in ("logits", "labels")})
    assert_same(models(SAVED / "logits.pt", truth=SAVED / "labels.pt"), whole)


def test_no_code_is_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    path = with_pickle(tmp_path / "f.pt", lambda _: pickle.dumps(MakesFolder(), 2))
    refusal(path, "mkdir", "never unpickled", "torch.save")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("saved", [{"model": {"weight": 1}}, [[1], [2]], None, {}])
def test_other_objects_are_refused(saved, tmp_path):
    refusal(with_pickle(tmp_path / "f.pt", lambda _: pickle.dumps(saved, 2)), "f.pt")


@pytest.mark.parametrize("seed", range(40))
def test_a_damaged_description_is_read_or_refused(seed, tmp_path, calib):
    rng = np.random.default_rng(seed)

    def damaged(data):
        data = bytearray(data)
        data[rng.integers(len(data))] = rng.integers(256)
        return bytes(data)

    result = calib("audit", with_pickle(tmp_path / "f.pt", damaged))
    assert result.status in (0, 1) or result.refused()


def test_a_map_from_an_array_corrects_the_same_logits_in_columns(tmp_path):
    rows = {"logits": np.tile(3 * ARRAYS["logits"], (9, 1)), "labels": np.tile(ARRAYS["labels"], 9)}
    calib_cli.recalibrate(rows, method="temperature", save=(fix := tmp_path / "fix.json"))
    listed = calib_cli.apply(fix, rows).to_frame()["logits"]
    spread = calib_cli.apply(fix, pd.DataFrame(rows["logits"]).add_prefix("logit_")).to_frame()
    np.testing.assert_allclose(spread, np.stack(listed), rtol=1e-6)
    assert not np.allclose(spread, rows["logits"])
