"""Every kind with every option in play at once."""

from functools import partial

import numpy as np

from validation.alarms import ALPHA, false_alarms, power
from validation.forecasts import SIMULATORS, simulate

_CONFORMAL_KINDS = ("interval", "quantile", "set")


def everything(kind, rng, rows=6000, stretch=1.0):
    """Two models, crossed groups, a feature, weights, and clusters of about five rows.

    `stretch` spoils one model in one of three regions.
    """
    site = rng.integers(rows // 5, size=rows)
    model, region = rng.integers(2, size=rows), site % 3
    spoilt = np.where((model == 1) & (region == 0), stretch, 1.0)
    columns, options = simulate(kind, rows, rng, spoilt, site, 0.5)
    columns |= {"model": model, "region": region, "channel": rng.integers(2, size=rows)}
    columns |= {"age": rng.uniform(18, 90, rows), "w": rng.lognormal(0, 0.5, rows), "site": site}
    options |= {"model": "model", "group": ["region", "region,channel"], "feature": "age"}
    options |= {"weight": "w", "cluster": "site"}
    return columns, options | ({"calibration_size": 2000} if kind in _CONFORMAL_KINDS else {})


SITUATIONS = []
for kind in SIMULATORS:
    name, spoilt = f"{kind}, all options", partial(everything, kind, rows=12_000, stretch=1.75)
    SITUATIONS += [
        *false_alarms(name, partial(everything, kind), 200, ALPHA),
        power(f"{name}, one region of one model off", spoilt, 60, 0.9),
        power(f"{name}, one region of one model off, tolerance 0", spoilt, 60, 0.9, tolerance=0),
    ]
