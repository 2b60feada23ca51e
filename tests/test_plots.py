"""`calib_cli.plots` draws the numbers of `calib_cli.metrics`, on any Axes."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats
from sklearn.calibration import calibration_curve

from calib_cli import CalibError, metrics, plots
from validation.forecasts import CLASSES, LEVELS, simulate


def simulated(kind):
    return pd.DataFrame(simulate(kind, 800, np.random.default_rng(0), 1.2).columns)


BINARY, BOUNDS, LIVES, MANY, NORMAL, DRAWS, QUANTILES = map(
    simulated,
    ["binary", "interval", "survival", "multiclass", "distribution", "samples", "quantile"],
)
INTERVALS = BOUNDS.y, BOUNDS.lower, BOUNDS.upper
GROUPS = pd.Series(["$a^$", "_b", None, "d"] * 200, name="$shop_{$")
FORECAST = stats.norm(NORMAL.mu, NORMAL.sigma), NORMAL.y
FOLLOW_UP = stats.expon(scale=1 / LIVES.rate), LIVES.time, LIVES.event
PROBS = MANY.iloc[:, 1:].set_axis(CLASSES, axis=1)
ARGUMENTS = {
    "plot_calibration_curve": FORECAST,
    "plot_class_calibration": (PROBS, MANY.y),
    "plot_coverage_by_bin": (*INTERVALS, BOUNDS.lower),
    "plot_coverage_by_group": (*INTERVALS, GROUPS, 0.9),
    "plot_nominal_vs_empirical": (QUANTILES.y, QUANTILES.iloc[:, 1:], LEVELS),
    "plot_pit_histogram": FORECAST,
    "plot_rank_histogram": (DRAWS.iloc[:, 1:], DRAWS.y),
    "plot_reliability_diagram": (PROBS, MANY.y),
    "plot_survival_calibration": FOLLOW_UP,
}


@pytest.fixture
def ax():
    return Figure().subplots()


def points(ax):
    return np.concatenate([line.get_xydata() for line in ax.lines if line.get_marker() != "None"]).T


def heights(ax):
    return [bar.get_height() for bar in ax.containers[0]]


@pytest.mark.parametrize("name", plots.__all__)
def test_it_draws_on_the_given_axes_or_on_a_new_pyplot_figure(name):
    plot, settings = getattr(plots, name), dict(plt.rcParams)
    ours, other = Figure().subplots(2)
    assert plot(*ARGUMENTS[name], ax=ours) is ours
    assert ours.has_data()
    assert (other.has_data(), ours.figure.legends, plt.get_fignums()) == (False, [], [])
    new = plot(*ARGUMENTS[name])
    assert plt.get_fignums() == [new.figure.number]
    new.figure.draw_without_rendering()
    plt.close(new.figure)
    assert dict(plt.rcParams) == settings


def test_the_pit_histogram_from_each_kind_of_input():
    pit = FORECAST[0].cdf(NORMAL.y)
    curve = metrics.calibration_regression(*FORECAST)
    for given in (FORECAST, [[*pit, np.nan]], curve[:2]):
        ax = plots.plot_pit_histogram(*given, ax=Figure().subplots())
        assert heights(ax) == pytest.approx(np.histogram(pit, 10, (0, 1))[0] / len(pit))
    ax = plots.plot_pit_histogram([0, 0, 0.7, 1], ax=Figure().subplots(), bins=2)
    assert heights(ax) == [0.5, 0.5]


def test_the_noise_band_holds_95_in_100_bars(ax):
    band = plots.plot_pit_histogram(*FORECAST, ax).patches[-1].get_data()
    shares = np.random.default_rng(0).binomial(800, 0.1, 20_000) / 800
    inside = (band.baseline[0] <= shares) & (shares <= band.values[0])
    assert inside.mean() == pytest.approx(0.95, abs=0.015)


def test_the_calibration_curve(ax):
    expected = metrics.calibration_regression(*FORECAST)[:2]
    assert points(plots.plot_calibration_curve(*FORECAST, ax)) == pytest.approx(np.array(expected))


def test_the_reliability_diagram_is_scikit_learns(ax):
    observed, predicted = calibration_curve(BINARY.y, BINARY.p, n_bins=7)
    plots.plot_reliability_diagram(BINARY.p, BINARY.y, 7, ax)
    assert points(ax) == pytest.approx(np.array([predicted, observed]))
    counts = np.histogram(BINARY.p, 7, (0, 1))[0]
    assert [text.get_text() for text in ax.texts] == list(map(str, counts))


def test_classes_keep_their_names(ax):
    plots.plot_class_calibration(PROBS, MANY.y, ax)
    assert [text.get_text() for text in ax.get_yticklabels()] == list(CLASSES)
    assert points(ax)[0] == pytest.approx([np.mean(MANY.y == name) for name in CLASSES])


def test_the_rank_histogram(ax):
    ranks = DRAWS.iloc[:, 1:].lt(DRAWS.y, axis=0).sum(axis=1)
    plots.plot_rank_histogram(DRAWS.iloc[:, 1:], DRAWS.y, ax)
    assert heights(ax) == pytest.approx(np.bincount(ranks) / 800)


def test_coverage_by_group(ax):
    expected = [row["coverage"] for row in metrics.coverage_by_group(*INTERVALS, GROUPS).values()]
    plots.plot_coverage_by_group(*INTERVALS, GROUPS, ax=ax)
    assert sorted(points(ax)[0]) == pytest.approx(sorted([*expected, np.mean(expected)]))
    assert ax.get_legend().get_texts()[0].get_text().startswith("overall")


def test_coverage_by_bin(ax):
    expected = [row["coverage"] for row in metrics.coverage_by_bin(*INTERVALS, BOUNDS.lower, 4)]
    places, found = points(plots.plot_coverage_by_bin(*INTERVALS, BOUNDS.lower, 4, 0.9, ax))
    assert found[np.argsort(places)] == pytest.approx(expected)


def test_nominal_against_empirical(ax):
    plots.plot_nominal_vs_empirical(*ARGUMENTS["plot_nominal_vs_empirical"], ax)
    pairs = [("q0.25", "q0.75"), ("q0.1", "q0.9"), ("q0.05", "q0.95")]
    expected = [QUANTILES.y.between(QUANTILES[a], QUANTILES[b]).mean() for a, b in pairs]
    assert points(ax) == pytest.approx(np.array([[0.5, 0.8, 0.9], expected]))


@pytest.mark.parametrize("horizon", [None, 1])
def test_survival_calibration(ax, horizon):
    expected = metrics.calibration_survival(*FOLLOW_UP, horizon=horizon)[:2]
    plots.plot_survival_calibration(*FOLLOW_UP, horizon, ax)
    assert points(ax) == pytest.approx(np.array(expected))


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("plot_reliability_diagram", ([3.0, -1.0], [1, 0]), "logits"),
        ("plot_calibration_curve", (BINARY.p, BINARY.y), "plot_reliability_diagram"),
        ("plot_pit_histogram", FORECAST[:1], "Give y"),
        ("plot_coverage_by_group", (*INTERVALS, ["a"]), "same length"),
        ("plot_class_calibration", (BINARY.p, BINARY.y), "a column for each class"),
    ],
)
def test_bad_input_leaves_no_figure_open(name, arguments, words):
    with pytest.raises(CalibError, match=words):
        getattr(plots, name)(*arguments)
    assert not plt.get_fignums()
