"""A failing forecast should be told what is wrong with it, in the right words."""

from functools import partial

import numpy as np
from scipy import stats
from scipy.special import expit, logit, ndtri

import calib_cli
from validation.censoring import followed
from validation.forecasts import simulate
from validation.situation import Rate
from validation.verdicts import events, poisson

ROWS = 3000
UNEVEN = "widths do not follow the spread of errors along x"


def faults(draw, rng):
    columns, options = draw(rng)
    model = calib_cli.audit(columns, threads=1, **options).models[0]
    return {finding.fault for finding in model.all_slices[-1].findings.values()}


def says(name, draw, *words, runs=60):
    """The findings of the last table are one or more of these, and nothing else."""

    def trial(rng):
        found = faults(draw, rng)
        return bool(found) and found <= set(words)

    return Rate(f"named: {name}", trial, runs, at_least=0.95, quick=2)


def moved(kind, rng, shift=0.0, stretch=1.0):
    """The outcomes' noise is stretched, and they are shifted by about so many deviations."""
    columns, options = simulate(kind, ROWS, rng, stretch)
    return columns | {"y": columns["y"] + shift}, options


def uneven(kind, rng):
    x = rng.random(2 * ROWS)
    columns, options = simulate(kind, len(x), rng, 0.4 + 1.2 * x)
    return columns | {"x": x}, options | {"feature": "x"}


def one_sided(rng, side, stretch):
    bound = np.full(ROWS, ndtri(0.9 if side == "upper" else 0.1))
    return {"y": stretch * rng.normal(size=ROWS), "bound": bound}, {side: "bound", "level": 0.9}


def heavy_tails(rng):
    columns = {"y": rng.standard_t(2, 5 * ROWS), "mu": np.zeros(5 * ROWS)}
    return columns | {"sigma": np.full(5 * ROWS, 1.6)}, {}


def counts(rng, factor=1.0, size=1e9):
    """Poisson forecasts of counts whose mean is off by a factor, or that are overdispersed."""
    return poisson(rng, rng.uniform(5, 20, ROWS), factor * rng.gamma(size, 1 / size, ROWS))


def count_intervals(rng, **wrong):
    columns, _ = counts(rng, **wrong)
    lower, upper = stats.poisson.ppf([[0.05], [0.95]], columns["mean"])
    return {"y": columns["y"], "lower": lower, "upper": upper}, {"level": 0.9}


def binary(rng, shift=0.0, slope=1.0, centre=0.0):
    score = centre + 1.5 * rng.normal(size=2 * ROWS)
    return events(rng, expit(score), expit(shift + centre + slope * (score - centre)))


def survival(rng, shift=0.0, slope=1.0):
    score = 1.2 * rng.normal(size=2 * ROWS)
    promised, true = (-np.log1p(-expit(x)) for x in (score, shift + slope * score))
    columns = followed(rng.exponential(1 / true), rng.exponential(3, len(true)))
    options = {"family": "exponential", "param": "rate=rate", "horizon": 1}
    return columns | {"rate": promised}, options


_NUMBERS = {
    "too narrow": {"stretch": 1.5},
    "too wide": {"stretch": 0.65},
    "biased high": {"shift": -0.7},
    "biased low": {"shift": 0.7},
    "biased high and too narrow": {"shift": -0.8, "stretch": 1.6},
    "biased low and too narrow": {"shift": 0.8, "stretch": 1.6},
}
_COUNTS = {"too narrow": {"size": 8}, "biased high": {"factor": 0.7}, "biased low": {"factor": 1.3}}
_EVENTS = {
    "overconfident": {"slope": 0.5},
    "underconfident": {"slope": 1.8},
    "biased high": {"shift": -0.6},
    "biased low": {"shift": 0.6},
    "biased low and overconfident": {"shift": 0.7, "slope": 0.5},
}
_NUMERIC_KINDS = ("interval", "quantile", "distribution", "samples")

SITUATIONS = [
    *(
        says(f"{kind}, {words}", partial(moved, kind, **how), words)
        for kind in _NUMERIC_KINDS
        for words, how in _NUMBERS.items()
    ),
    *(
        says(
            f"{kind}, widths that ignore a feature",
            partial(uneven, kind),
            f"too narrow: {UNEVEN}",
            f"too wide: {UNEVEN}",
        )
        for kind in _NUMERIC_KINDS
    ),
    *(
        says(f"{side} bound alone, {words}", partial(one_sided, side=side, stretch=stretch), words)
        for side in ("lower", "upper")
        for words, stretch in (("too narrow", 1.5), ("too wide", 0.65))
    ),
    says("normal forecasts of heavy tails", heavy_tails, "the wrong shape"),
    *(
        says(f"{name}, {words}", partial(draw, **how), words)
        for name, draw in (("Poisson", counts), ("intervals on counts", count_intervals))
        for words, how in _COUNTS.items()
    ),
    *(
        says(f"{draw.__name__}, {words}", partial(draw, **how), words)
        for draw in (binary, survival)
        for words, how in _EVENTS.items()
    ),
    says("rare events, biased low", partial(binary, shift=0.8, centre=logit(0.02)), "biased low"),
    *(
        says(f"{kind}, {words}", partial(simulate, kind, ROWS, stretch=stretch), words)
        for kind in ("multiclass", "credal")
        for words, stretch in (("overconfident", 1.3), ("underconfident", 0.7))
    ),
    says("set, too small", partial(simulate, "set", ROWS, stretch=1.5), "sets too small"),
]
