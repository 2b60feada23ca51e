"""Survival forecasts at several horizons show each of them."""

import numpy as np
import pandas as pd
import pytest

import calib_cli
from tests.support.reading import save

OPTIONS = "--time", "t", "--event", "e", "--group", "sex"


@pytest.fixture(scope="module")
def cohort():
    """The risk is right at time 1, and far too low at time 2."""
    rng = np.random.default_rng(0)
    rate = rng.uniform(0.1, 0.4, 3000)
    time, lost = rng.exponential(1 / rate), rng.uniform(1, 8, 3000)
    risks = {"early": 1 - np.exp(-rate), "late": 1 - np.exp(-1.1 * rate)}
    rows = {"t": np.minimum(time, lost), "e": time <= lost, "sex": rng.choice([*"fm"], 3000)}
    return pd.DataFrame(rows | risks)


def test_each_horizon_has_its_result_and_metrics(cohort, calib, tmp_path):
    repeated = "--risk", "early", "--horizon", 1, "--risk", "late", "--horizon", 2
    result = calib("audit", save(cohort, tmp_path / "f.csv"), *OPTIONS, *repeated)
    lines = [line.split() for line in result.out.splitlines()]
    results = {words[0]: words[-1] for words in lines if words[1:2] == ["overall"]}
    assert results == {"1": "pass", "2": "FAIL"}
    assert sum(words[1:3] == ["sex", "="] for words in lines) == 4
    (rates,) = (words for words in lines if words[:1] == ["event_rate"])
    true = [(1 - (1 - cohort["early"]) ** at).mean() for at in (1, 2)]
    assert [float(rates[1]), float(rates[5])] == pytest.approx(true, abs=0.02)
    assert "auc@2" in result.out


def test_each_horizon_has_its_subgroups_curves(cohort):
    options = {"time": "t", "event": "e", "group": "sex", "risk": "early,late", "horizon": [1, 2]}
    figures = calib_cli.audit(cohort, **options).plot()
    assert {"reliability-at-1-in-each-sex", "reliability-at-2-in-each-sex"} <= figures.keys()
