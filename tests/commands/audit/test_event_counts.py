"""Rating grades show their events, expected events and binomial tests."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.support.reading import assert_same, models, save

TABLE = pd.DataFrame(
    {
        "grade": [*"ABC"],
        "pd": [0.002, 0.011, 0.045],
        "loans": [900, 700, 200],
        "defaults": [1, 16, 9],
    }
)
NAMES = "total_observed", "total_expected", "p_value"


def counts(model):
    return [[own["metrics"][name]["value"] for name in NAMES] for own in model["groups"]]


def test_each_grade_has_its_exact_binomial_test():
    expected = TABLE.loans * TABLE.pd
    low, high = (stats.binom(TABLE.loans, TABLE.pd).cdf(TABLE.defaults - d) for d in (0, 1))
    p = np.minimum(2 * np.minimum(low, 1 - high), 1)
    assert counts(models(TABLE)[0]) == pytest.approx(np.c_[TABLE.defaults, expected, p])
    assert np.array(counts(models(TABLE, sided="over")[0]))[:, 2] == pytest.approx(1 - high)


def test_single_loans_give_the_same_counts_unless_weighted():
    loans = TABLE.loc[TABLE.index.repeat(TABLE.loans)]
    loans = loans.assign(y=loans.groupby("grade").cumcount().to_numpy() < loans.defaults.to_numpy())
    options = {"prob": "pd", "observed": "y", "group": "grade", "cluster": "none"}
    assert_same(counts(models(loans, **options)[0]), counts(models(TABLE)[0]))
    assert "p_value" not in models(loans, **options, weight="loans")[0]["overall"]["metrics"]


def test_the_first_screen_lists_them(calib, tmp_path):
    lines = map(str.split, calib("audit", save(TABLE, tmp_path / "f.csv")).out.splitlines())
    rows = {words[0]: words for words in lines if words}
    assert rows["grade"][:6] == ["grade", "n", "events", "expected", "promised", "observed"]
    assert rows["B"][:4] == ["B", "700", "16", "7.7"]
    assert "0.011" in rows["B"]


def test_jeffreys_test_is_the_tail_of_the_beta_posterior():
    posterior = stats.beta(TABLE.defaults + 0.5, TABLE.loans - TABLE.defaults + 0.5)
    found = [own["metrics"]["p_jeffreys"]["value"] for own in models(TABLE)[0]["groups"]]
    assert found == pytest.approx(posterior.cdf(TABLE.pd))
