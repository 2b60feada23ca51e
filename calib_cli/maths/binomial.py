"""Exact binomial tails and intervals, for counts that need not be whole.

SciPy loads `scipy.special` when it is first used, so importing this module is cheap.
"""

import numpy as np
import scipy

from calib_cli.maths.arrays import Floats

TAIL = (1 - 0.95) / 2
"""What a 95% interval leaves out on each side."""
Z_95 = 1.959963984540054


def at_least(rate: Floats, rows: Floats, chance: Floats) -> Floats:
    """P(X ≥ k) = I(chance; k, rows − k + 1), for X ~ Binomial(rows, chance) and k = rate · rows.

    I is the regularised incomplete beta function.

    >>> at_least(np.array([1.0]), np.array([3.0]), np.array([0.5]))
    array([0.125])
    """
    hits = rate * rows
    tail = scipy.special.betainc(np.where(hits > 0, hits, 1), rows - hits + 1, chance)
    return np.where(hits > 0, tail, 1.0)


def jeffreys_at_least(rate: Floats, rows: Floats, chance: Floats) -> Floats:
    """The p-value of Jeffreys' test that `chance` is too low: its tail in the Beta posterior.

    Brown, Cai and DasGupta (2001), "Interval estimation for a binomial proportion", Statistical
    Science 16.
    """
    return np.asarray(scipy.special.betainc(rate * rows + 0.5, (1 - rate) * rows + 0.5, chance))


def at_most(rate: Floats, rows: Floats, chance: Floats) -> Floats:
    """P(X ≤ rate · rows) for X ~ Binomial(rows, chance)."""
    return at_least(1 - rate, rows, 1 - chance)


def clopper_pearson(rate: Floats, rows: Floats) -> tuple[Floats, Floats]:
    """The exact 95% interval: the chances at which a rate this high, or this low, has a 2.5% tail.

    With k hits in n rows, it runs from the 2.5% point of Beta(k, n − k + 1) to the 97.5% point of
    Beta(k + 1, n − k).

    Clopper and Pearson (1934), "The use of confidence or fiducial limits illustrated in the case of
    the binomial", Biometrika 26.

    >>> np.round(clopper_pearson(np.array([0.8]), np.array([10.0])), 3).ravel()
    array([0.444, 0.975])
    """

    def lower(share: Floats) -> Floats:
        hits = share * rows
        bound = scipy.special.betaincinv(np.where(hits > 0, hits, 1), rows - hits + 1, TAIL)
        return np.where(hits > 0, bound, 0 * hits)

    return lower(rate), 1 - lower(1 - rate)


def mean_absolute_gap(chance: Floats, rows: Floats) -> Floats:
    """E|X/n − p|, by de Moivre's formula: 2 k C(n, k) pᵏ (1 − p)ⁿ⁻ᵏ⁺¹ / n, with k = ⌊np⌋ + 1.

    Diaconis and Zabell (1991), "Closed form summation for classical distributions: variations on a
    theme of de Moivre", Statistical Science 6.

    >>> mean_absolute_gap(np.array([0.5]), np.array([2.0]))
    array([0.25])
    """
    n = np.maximum(np.round(rows), 1)
    k = np.minimum(np.floor(n * chance) + 1, n)
    log = scipy.special.xlogy(k, chance) + scipy.special.xlog1py(n - k + 1, -chance)
    return np.asarray(2 * np.exp(log - scipy.special.betaln(k, n - k + 1)) / n)
