"""A correction that is fitted on one file must mend a fresh one."""

from functools import partial

import numpy as np

import calib_cli
from validation.forecasts import STRETCH_TO_70, simulate
from validation.situation import Rate

SLOPE_60 = 0.6**-0.5
"""The stretch that gives binary forecasts a logit slope of 0.6."""


def one_group_at_70(rng, n=20_000):
    site = rng.integers(5, size=n)
    columns, options = simulate("interval", n, rng, np.where(site == 0, STRETCH_TO_70, 1.0))
    return columns | {"site": site}, options | {"group": "site"}


def stretched(kind, stretch, rng, n=10_000):
    return simulate(kind, n, rng, stretch)


def is_mended(make, rng, **method):
    """Whether a fresh file fails as it is, and passes once corrected."""
    (fitted, options), (fresh, _) = make(rng), make(rng)
    corrected = calib_cli.apply(calib_cli.recalibrate(fitted, **options, **method), fresh).table
    verdicts = [calib_cli.audit(table, **options).verdict for table in (fresh, corrected)]
    return verdicts == ["fail", "pass"]


def covers_one_more(rng):
    """With 19 rows, the 90% margin is the 18th score, and covers 18 in 20."""
    (fitted, options), (fresh, _) = (simulate("interval", n, rng, 2.0) for n in (19, 1))
    (row,) = calib_cli.apply(calib_cli.recalibrate(fitted, **options), fresh).table.to_pylist()
    return row["lower"] <= row["y"] <= row["upper"]


_MENDED = {
    "one group at 70% coverage": partial(is_mended, one_group_at_70),
    "logit slope 0.6": partial(is_mended, partial(stretched, "binary", SLOPE_60)),
    **{
        f"overconfident {kind} forecasts": partial(is_mended, partial(stretched, kind, 1.4))
        for kind in ("quantile", "distribution", "samples", "multiclass")
    },
}

SITUATIONS = [
    *(
        Rate(f"recalibrate: {name}, from fail to pass", trial, 100, at_least=0.95, quick=1)
        for name, trial in _MENDED.items()
    ),
    # Isotonic steps are noisier than a line, and a large audit sees that noise.
    *(
        Rate(
            f"recalibrate: logit slope 0.6 by isotonic, {n:,} rows, from fail to pass",
            partial(is_mended, partial(stretched, "binary", SLOPE_60, n=n), method="isotonic"),
            100,
            at_least=bound,
            quick=1,
        )
        for n, bound in ((10_000, 0.9), (50_000, 0.95))
    ),
    Rate("recalibrate: 90% margin from 19 rows covers a new row", covers_one_more, 1000, 0.9, 0.9),
]
