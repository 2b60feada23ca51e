"""Forecasts of a mean: counts, amounts with heavy tails, and plain regression."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

import calib_cli
from calib_cli.claims.moments import Moments
from calib_cli.claims.scales import Difference, Ratio
from calib_cli.inference.mean_bets import SUMS, BatchMeans
from calib_cli.inference.sequential import EValues, stake_of
from calib_cli.inference.tolerance import Tolerance
from validation.alarms import ALPHA, false_alarms, passes, power
from validation.monitoring import Medians, Rates, by_command
from validation.situation import Rate

FREQUENCY, YEAR, DRIFT = 0.05, 365, 101


def _groups(rng, rows, groups):
    """Uneven groups, of which the first has a tenth of the rows."""
    share = rng.lognormal(0, 1.2, groups)
    return rng.choice(groups, rows, p=np.append(0.1, 0.9 * share[1:] / share[1:].sum()))


def amounts(rng, mean, law):
    """Poisson counts, gamma costs, or for a number, totals of lognormal claims of that σ."""
    if law == "poisson":
        return rng.poisson(mean)
    if law == "gamma":
        return rng.gamma(0.5, 2 * mean)
    row = np.repeat(np.arange(mean.size), rng.poisson(mean).ravel())
    sizes = rng.lognormal(-(law**2) / 2, law, len(row))
    return np.bincount(row, sizes, mean.size).reshape(mean.shape)


def portfolio(rng, rows=20_000, law="poisson", ratio=1.0, first=1.0, slope=1.0, groups=50):
    """The truth is `ratio` times the tariff, and `first` times more in the first group."""
    group, x = _groups(rng, rows, groups), rng.normal(0, 0.7, rows)
    exposure, rate = rng.uniform(0.1, 1.9, rows), FREQUENCY * np.exp(x - 0.245)
    true = FREQUENCY * np.exp(slope * x - 0.245 * slope**2) * ratio * np.where(group, 1, first)
    columns = {"y": amounts(rng, true * exposure, law), "rate": rate, "exposure": exposure}
    return columns | {"g": group}, {"mean": "rate", "exposure": "exposure", "group": "g"}


def rating_cells(rng, sides=(4, 4, 4), first=1.0, shock=0.0, cost=None, claims=3000):
    """A row for each combination of three rating factors, with all its policies' claims.

    The truth is `first` times the tariff at the first age. Each cell has a lognormal `shock` of
    its own. With `cost`, a claim is a whole amount, whose usual size varies that much by age.
    """
    age, district, car = (own.ravel() for own in np.indices(sides))
    exposure = rng.lognormal(0, 1, len(age))
    exposure *= claims / FREQUENCY / exposure.sum()
    true = FREQUENCY * exposure * np.where(age, 1, first)
    y = rng.poisson(true * rng.lognormal(-(shock**2) / 2, shock, len(age)))
    size = 1.0 if cost is None else 1000 * rng.lognormal(0, cost, sides[0])[age]
    y = y if cost is None else rng.gamma(y, size).round()
    columns = {"y": y, "rate": FREQUENCY * size + 0 * exposure, "exposure": exposure}
    factors = {"age": age, "district": district, "car": car}
    return columns | factors, {"mean": "rate", "exposure": "exposure", "group": [*factors]}


def refunds(rng):
    """One claim in ten is paid back."""
    columns, options = portfolio(rng, law=1.0, ratio=1 / 0.8)
    columns["y"] *= np.where(rng.random(len(columns["y"])) < 0.1, -1, 1)
    return columns, options


def thinned(rng, ratio=1.0):
    """One policy in ten without a claim is kept, with the weight 10."""
    columns, options = portfolio(rng, 40_000, ratio=ratio)
    kept = (columns["y"] > 0) | (rng.random(40_000) < 0.1)
    columns = {name: own[kept] for name, own in columns.items()}
    return columns | {"w": np.where(columns["y"] > 0, 1, 10)}, options | {"weight": "w"}


def fleets(rng, count=500, ratio=1.0, named=True):
    """Each fleet of 40 policies has a lognormal risk of its own, which the tariff cannot know."""
    fleet, rate = np.arange(40 * count) // 40, 0.2 * rng.lognormal(0, 0.5, 40 * count)
    y = rng.poisson(ratio * rate * rng.lognormal(-0.32, 0.8, count)[fleet])
    columns = {"y": y, "rate": rate, "customer_id": fleet, "g": fleet % 10}
    return columns, {"mean": "rate", "group": "g"} | ({"cluster": "customer_id"} if named else {})


def loss_given_default(rng, ratio=1.0):
    mean = rng.uniform(0.1, 0.6, 3000)
    y = rng.beta(0.5 * mean * ratio, 0.5 * (1 - mean * ratio))
    return {"y": y, "lgd": mean, "g": _groups(rng, 3000, 20)}, {"mean": "lgd", "group": "g"}


def sales(rng, law="gamma", first=1.0):
    """Shops of very different sizes. With a number as `law`, a row sums lognormal items."""
    mean, group = (
        rng.lognormal(9 if law == "gamma" else 1, 2 if law == "gamma" else 1, 4000),
        rng.integers(3, size=4000),
    )
    true = mean * np.where(group, 1, first)
    y = true * rng.gamma(2, 0.5, 4000) if law == "gamma" else amounts(rng, true, law)
    columns = {"y": y, "mean": mean, "g": _groups(rng, 4000, 50)}
    return columns, {"mean": "mean", "group": "g"}


def errors(rng, size, law):
    """With mean 0 and variance 1."""
    if law == "t3":
        return rng.standard_t(3, size) / math.sqrt(3)
    return (
        (rng.lognormal(0, 1, size) - 1.648721) / 2.161
        if law == "lognormal"
        else rng.normal(size=size)
    )


def regression(rng, rows=5000, law="normal", bias=0.0, first=0.0, uneven=False, offset=0.0):
    group, mean = _groups(rng, rows, 50), rng.normal(offset, 2, rows)
    noise = errors(rng, rows, law) * (rng.lognormal(0, 1, 50)[group] if uneven else 1)
    columns = {"y": mean + noise + bias + first * (group == 0), "yhat": mean, "g": group}
    return columns, {"mean": "yhat", "group": "g"}


def backtest(rng, series=50, origins=10, horizons=12, common=0.5, bias=0.0, demand=False):
    """Random walks that share the part `common` of their steps. `demand` makes them log rates."""
    size = origins + horizons
    steps = math.sqrt(common) * rng.normal(size=size) + math.sqrt(1 - common) * rng.normal(
        size=(series, size)
    )
    walk = steps.cumsum(axis=1)
    each, origin, horizon = (own.ravel() for own in np.mgrid[:series, :origins, 1 : horizons + 1])
    y, mean = walk[each, origin + horizon], walk[each, origin] - bias
    if demand:
        level = rng.lognormal(2, 1, (series, 1))
        y = rng.poisson(level * np.exp(0.1 * walk))[each, origin + horizon]
        mean = level[each, 0] * np.exp(0.1 * mean + 0.005 * horizon)
    columns = {"y": y, "yhat": mean, "unique_id": each, "origin": origin, "horizon": horizon}
    return columns, {"mean": "yhat"}


def searched(rng, first=1.0, **settings):
    columns, options = portfolio(rng, first=first, groups=8, **settings)
    columns |= {f"x{i}": rng.normal(size=len(columns["y"])) for i in range(2)}
    return columns, options | {"group": (), "discover": True}


def covers(rng, draw, metric, truth):
    columns, options = draw(rng)
    report = calib_cli.audit(columns, threads=1, **options | {"group": ()})
    _, low, high = report.models[0].overall.metrics[metric].at(slice(1))
    return low[0] <= truth <= high[0]


def first_alarms(rngs, draw, scale, days=YEAR, tolerance="auto", together=False):
    """The day of each run's first alarm, over all rows and 5 groups, by the monitor's own bets.

    `draw` gives one day's outcomes and forecasts, by run, group and row. With `together`, a day's
    rows are one cluster. Each slice has one claim here, and so 15 times the stake that it would.
    """
    runs, rng, slices = len(rngs), rngs[0], 6
    checks, ones = np.arange(runs * slices), np.ones(runs * slices)
    evidence, history = EValues.none(len(checks)), np.zeros((len(checks), SUMS))
    promised, first = ones * isinstance(scale, Ratio), np.full(runs, math.inf)
    low, high = Tolerance.parse(tolerance).edges(promised, scale=scale)
    for day in range(1, days + 1):
        y, expected = draw(rng, (runs, slices - 1), day)
        by_group = np.sum(Moments.of_rows(scale, y, expected, 1 + 0 * expected, None), axis=-1)
        whole = by_group.sum(axis=-1, keepdims=True)
        own = Moments._make(np.concatenate([whole, by_group], axis=-1))
        squares = np.maximum(own.error2, together * own.error**2)
        sums = np.stack(np.broadcast_arrays(*own, *whole, *whole, squares), -1).reshape(-1, SUMS)
        slack, scales = (promised - low, high - promised), np.full(len(ones), scale)
        seen = BatchMeans(
            ones, sums, 0 * ones, 0 * ones, promised, *slack, ones, ones, ones, scales
        )
        evidence.settle(checks, seen.bets(history), day, stake_of(day, slices))
        history += sums
        alarm = evidence.logs().reshape(runs, -1).max(axis=1) >= -math.log(ALPHA)
        first = np.minimum(first, np.where(alarm, day, math.inf))
    return first


def daily_claims(rng, shape, day, law="poisson", rows=50, ratio=1.0, shock=0.0):
    """From the day `DRIFT` on, the truth is `ratio` times the tariff. A `shock` hits a day."""
    expected = np.full((*shape, rows), 0.2)
    weather = rng.lognormal(-(shock**2) / 2, shock, (shape[0], 1, 1))
    return amounts(rng, expected * weather * (ratio if day >= DRIFT else 1), law), expected


def daily_errors(rng, shape, day, law="normal", rows=20, bias=0.0):
    return errors(rng, (*shape, rows), law) + bias * (day >= DRIFT), np.zeros((*shape, rows))


def _false_alarm(name, draw, scale, runs=200, **more):
    def trial(rngs):
        return first_alarms(rngs, draw, scale, tolerance="0", **more) < math.inf

    name = f"monitor, false alarm: a year of means, {name}, tolerance 0"
    return Rates(name, trial, runs, at_most=ALPHA, quick=0)


def _delay(name, draw, scale, days, **more):
    def trial(rngs):
        return first_alarms(rngs, draw, scale, **more) - DRIFT + 1

    return Medians(f"monitor, days to catch a mean: {name}", trial, 60, days, 1, quick=0)


def command_alarms(rng, days=20, **settings):
    batches = (portfolio(rng, 2000, groups=5, **settings) for _ in range(days))
    return by_command(batches, tolerance=0) < math.inf


_SOUND = {
    "Poisson, 2,000 rows": partial(portfolio, rows=2000),
    "Poisson": portfolio,
    "gamma, 500 rows": partial(portfolio, rows=500, law="gamma"),
    "lognormal claims, σ 2, 2,000 rows": partial(portfolio, rows=2000, law=2.0),
    "lognormal claims, σ 2": partial(portfolio, law=2.0),
    "lognormal claims, σ 2.5, 6,000 rows": partial(portfolio, rows=6000, law=2.5),
    "64 rating cells": rating_cells,
    "64 rating cells, each with a shock": partial(rating_cells, shock=0.3),
    "12 rating cells, each with a shock": partial(rating_cells, sides=(3, 2, 2), shock=0.2),
    "20 ages of 2 cells, each with a shock": partial(rating_cells, sides=(20, 2, 1), shock=0.2),
    "64 rating cells, costs that vary by age": partial(rating_cells, cost=1),
    "claims with refunds": refunds,
    "claim-free rows thinned": thinned,
    "500 fleets": fleets,
    "30 fleets": partial(fleets, count=30),
    "500 fleets, unnamed": partial(fleets, named=False),
    "shops of all sizes": sales,
    "sums of lognormal items, σ 2": partial(sales, law=2.0),
    "loss given default": loss_given_default,
    "regression, t3 errors": partial(regression, law="t3"),
    "regression, lognormal errors": partial(regression, law="lognormal"),
    "regression, lognormal errors of uneven spread": partial(
        regression, law="lognormal", uneven=True
    ),
    "300 walks, 1 origin, common 0.9": partial(backtest, series=300, origins=1, common=0.9),
    "50 walks, 10 origins, common 0.5": backtest,
    "1 walk, 200 origins": partial(backtest, series=1, origins=200, horizons=24),
    "demand, 50 series, 28 origins": partial(backtest, origins=28, horizons=4, demand=True),
    "search, lognormal claims, σ 2": partial(searched, law=2.0),
}
_WRONG = {
    "Poisson, 1.25 times": partial(portfolio, ratio=1.25),
    "Poisson, 0.75 times": partial(portfolio, ratio=0.75),
    "Poisson, one group twice": partial(portfolio, first=2),
    "64 rating cells, one age 1.5 times": partial(rating_cells, first=1.5),
    "Poisson, slope 0.6": partial(portfolio, slope=0.6),
    "gamma, 1.25 times, 5,000 rows": partial(portfolio, rows=5000, law="gamma", ratio=1.25),
    "lognormal claims, σ 1, half": partial(portfolio, law=1.0, ratio=0.5),
    "lognormal claims, σ 1.5, twice": partial(portfolio, law=1.5, ratio=2),
    "claim-free rows thinned, 1.25 times": partial(thinned, ratio=1.25),
    "500 fleets, 1.5 times": partial(fleets, ratio=1.5),
    "loss given default, 1.25 times": partial(loss_given_default, ratio=1.25),
    "shops of all sizes, a third 1.6 times": partial(sales, first=1.6),
    "regression, off by 0.25 SD": partial(regression, bias=0.25),
    "regression, one group off by 0.5 SD": partial(regression, first=0.5),
    "regression about 300, off by 0.5 SD": partial(regression, offset=300, bias=0.5),
    "50 walks, 28 origins, off by 2 steps": partial(
        backtest, origins=28, horizons=4, common=0.2, bias=2
    ),
    "search, Poisson, one group twice": partial(searched, first=2),
}
_COVERED = {
    "observed_over_expected, Poisson": (partial(portfolio, rows=5000), "observed_over_expected", 1),
    "observed_over_expected, lognormal claims": (
        partial(portfolio, law=1.5),
        "observed_over_expected",
        1,
    ),
    "observed_over_expected, fleets": (partial(fleets, count=100), "observed_over_expected", 1),
    "rmse": (partial(regression, rows=1000), "rmse", 1),
    "bias": (partial(regression, rows=1000, law="t3"), "bias", 0),
}
_COUNTS, _AMOUNTS, _SD = Ratio(counts=True), Ratio(), Difference()
_AUDITS = [
    *(
        each
        for name, draw in _SOUND.items()
        for each in false_alarms(f"mean, {name}", draw, 200, ALPHA)
    ),
    *(power(f"mean, {name}", draw, 100, 0.9) for name, draw in _WRONG.items()),
    passes("mean, Poisson", portfolio, 100, 0.9),
    passes("mean, regression", regression, 100, 0.9),
    *(
        Rate(
            f"interval covers: mean, {name}",
            partial(covers, draw=d, metric=m, truth=t),
            300,
            at_least=0.95,
        )
        for name, (d, m, t) in _COVERED.items()
    ),
]
SITUATIONS = [
    *(replace(each, quick=0) for each in _AUDITS),
    _false_alarm("Poisson", daily_claims, _COUNTS),
    _false_alarm("lognormal claims, σ 2", partial(daily_claims, law=2.0), _AMOUNTS),
    _false_alarm("σ 2.5, one claim a day", partial(daily_claims, law=2.5, rows=1), _AMOUNTS),
    _false_alarm("a shock each day", partial(daily_claims, shock=1.0), _COUNTS, together=True),
    _false_alarm("normal errors", daily_errors, _SD),
    _false_alarm("lognormal errors, 5 a day", partial(daily_errors, law="lognormal", rows=1), _SD),
    _delay("Poisson, 50 a day, 1.25 times", partial(daily_claims, ratio=1.25), _COUNTS, 25),
    _delay("Poisson, 50 a day, 0.8 times", partial(daily_claims, ratio=0.8), _COUNTS, 35),
    _delay(
        "lognormal claims, σ 1, 1.5 times", partial(daily_claims, law=1.0, ratio=1.5), _AMOUNTS, 20
    ),
    _delay("lognormal claims, σ 1, half", partial(daily_claims, law=1.0, ratio=0.5), _AMOUNTS, 30),
    _delay("shocks, twice", partial(daily_claims, shock=0.3, ratio=2), _COUNTS, 60, together=True),
    _delay("100 errors a day, off by 0.5 SD", partial(daily_errors, bias=0.5), _SD, 4),
    Rate(
        "monitor, false alarm: the command on 20 days of lognormal claims, tolerance 0",
        partial(command_alarms, law=2.0),
        20,
        at_most=ALPHA,
        quick=0,
    ),
]
