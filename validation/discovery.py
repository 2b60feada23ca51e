"""`--discover` on 20,000 rows and 10 features: it finds a 3% slice, and none if all is well."""

from functools import partial

import numpy as np
from scipy.special import ndtr

import calib_cli
from validation.forecasts import SIMULATORS, STRETCH_TO_70, simulate
from validation.situation import Rate

ROWS, FEATURES, SHARE = 20_000, 10, 0.03


def dataset(kind, rng, broken, cluster_size=1, correlation=0.3, by_cluster=False, weighted=False):
    """The columns, the options and the broken rows: a corner of the first two features.

    With `by_cluster` the features belong to whole clusters, so the slice has few of them.
    """
    cluster = np.arange(ROWS) // cluster_size
    features = rng.random((FEATURES, ROWS))
    features = features[:, cluster] if by_cluster else features
    corner = (features[0] > 1 - SHARE**0.5) & (features[1] < SHARE**0.5) & broken
    shared = correlation if cluster_size > 1 else 0.0
    stretch = np.where(corner, STRETCH_TO_70, 1)
    columns, options = simulate(kind, ROWS, rng, stretch, cluster, shared)
    if kind == "binary":
        # The counterpart of a 90% interval: events promised about 90% that happen 70% of the time.
        noise = np.sqrt(shared) * rng.normal(size=ROWS)[cluster] + np.sqrt(1 - shared) * rng.normal(
            size=ROWS
        )
        p = rng.beta(36, 4, ROWS)
        columns = {"p": p, "y": ndtr(noise) < p - 0.2 * corner}
    columns = columns | {f"x{index}": values for index, values in enumerate(features)}
    if cluster_size > 1:
        columns, options = (
            columns | {"site": cluster},
            options | {"cluster": "site", "ignore": "site"},
        )
    if weighted:
        columns, options = columns | {"w": rng.lognormal(0, 0.5, ROWS)}, options | {"weight": "w"}
    return columns, options, corner


def finds(columns, **options):
    """The rows of each slice that the search reports."""
    found = calib_cli.audit(columns, discover=True, threads=1, **options).models[0].discovered
    for where in found.where if found else ():
        inside = [
            (columns[name] >= span["from"]) & (columns[name] <= span["to"])
            for name, span in where.items()
        ]
        yield np.logical_and.reduce(inside)


def found_it(kind, rng, **design):
    """Whether some find is mostly the broken rows."""
    columns, options, corner = dataset(kind, rng, True, **design)
    return any(
        (rows & corner).sum() > 0.4 * (rows | corner).sum() for rows in finds(columns, **options)
    )


def found_anything(kind, rng, tolerance="1.25x", **design):
    columns, options, _ = dataset(kind, rng, False, **design)
    return any(True for _ in finds(columns, tolerance=tolerance, **options))


def _both(kind, label, runs, **design):
    name = f"discover, {kind}{label}"
    quick = 1
    yield Rate(
        f"{name}: finds the slice",
        partial(found_it, kind, **design),
        runs,
        at_least=0.95,
        quick=quick,
    )
    alarm = partial(found_anything, kind, tolerance=0, **design)
    yield Rate(
        f"{name}: a find in calibrated data, tolerance 0", alarm, runs, at_most=0.05, quick=quick
    )


SITUATIONS = [
    *(each for kind in SIMULATORS for each in _both(kind, "", 60)),
    *(each for kind in SIMULATORS for each in _both(kind, ", clusters of 20", 40, cluster_size=20)),
    *_both("interval", ", slice of whole clusters of 4", 60, cluster_size=4, by_cluster=True),
    *_both("interval", ", weights", 60, weighted=True),
    Rate(
        "discover, interval, 100 alike clusters with their own features: a find, tolerance 0",
        partial(
            found_anything,
            "interval",
            tolerance=0,
            cluster_size=200,
            correlation=0.8,
            by_cluster=True,
            weighted=True,
        ),
        60,
        at_most=0.05,
        quick=1,
    ),
]
