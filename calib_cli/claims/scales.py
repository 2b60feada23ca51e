"""The scales on which a claim's rate is measured, each with the law of its sampling error.

A rate on n effective rows has the variance V(rate) / n, as in a generalised linear model. The
verdict rule, the slice search and the reports are the same on every scale.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy

from calib_cli.maths import binomial
from calib_cli.maths.arrays import Floats
from calib_cli.maths.binomial import TAIL, Z_95


class Scale(ABC):
    lowest: ClassVar[float]
    highest: ClassVar[float]
    tolerance: ClassVar[tuple[float, float]]
    """The default tolerance, as a factor and an absolute gap."""
    gross: ClassVar[tuple[float, float]]
    """The error that a pass must rule out, also as a factor and an absolute gap."""
    gross_in_a_half: ClassVar[float]
    """The absolute gap that each half of the rows must rule out."""

    @abstractmethod
    def variance(self, rate: Floats) -> Floats:
        """The variance of one effective row."""

    @abstractmethod
    def at_least(self, rate: Floats, rows: Floats, true: Floats) -> Floats:
        """The chance of a rate at least this high, given the true one."""

    @abstractmethod
    def at_most(self, rate: Floats, rows: Floats, true: Floats) -> Floats:
        """The chance of a rate at most this high."""

    @abstractmethod
    def interval(self, rate: Floats, for_low: Floats, for_high: Floats) -> tuple[Floats, Floats]:
        """The 95% interval, given the effective rows for each of its ends."""

    @abstractmethod
    def log_ratio(self, rate: Floats, true: Floats) -> Floats:
        """The log likelihood ratio of one effective row, for its own rate against `true`."""

    @abstractmethod
    def times(self, rate: Floats, factor: float) -> Floats:
        """The rate that is off by a factor, such as that of --tolerance 1.25x."""

    @np.errstate(invalid="ignore")
    def z(self, rate: Floats, promised: Floats, rows: Floats) -> Floats:
        """How many standard errors a rate lies above its promise."""
        variance = np.maximum(self.variance(promised), 1e-9)
        return np.asarray((rate - promised) * np.sqrt(rows / variance))


@dataclass(frozen=True)
class Probability(Scale):
    """The share of rows that are hits. It is binomial."""

    lowest, highest = 0.0, 1.0
    tolerance, gross, gross_in_a_half = (1.25, 0.0), (2.0, 0.0), 0.1

    def variance(self, rate: Floats) -> Floats:
        return rate * (1 - rate)

    def at_least(self, rate: Floats, rows: Floats, true: Floats) -> Floats:
        return binomial.at_least(rate, rows, true)

    def at_most(self, rate: Floats, rows: Floats, true: Floats) -> Floats:
        return binomial.at_most(rate, rows, true)

    def interval(self, rate: Floats, for_low: Floats, for_high: Floats) -> tuple[Floats, Floats]:
        """The Clopper–Pearson interval. A probability has the same effective rows at both ends."""
        return binomial.clopper_pearson(rate, for_low)

    def log_ratio(self, rate: Floats, true: Floats) -> Floats:
        true, entropy = np.clip(true, 1e-12, 1 - 1e-12), scipy.special.rel_entr
        return np.asarray(entropy(rate, true) + entropy(1 - rate, 1 - true))

    def times(self, rate: Floats, factor: float) -> Floats:
        """The factor is on the odds."""
        return rate * factor / (1 + rate * (factor - 1))


@dataclass(frozen=True)
class Ratio(Scale):
    """Observed over expected, for counts and amounts. An effective row is one expected event.

    A total of amounts is taken as a Poisson count of events of one typical size, so its tails are
    incomplete gamma functions. Fay and Feuer (1997), "Confidence intervals for directly
    standardized rates: a method based on the gamma distribution", Statistics in Medicine 16.

    For true counts this is the exact Poisson interval:

    >>> np.round(Ratio().interval(np.array(2.0), np.array(5.0), np.array(5.0)), 3)
    array([0.959, 3.678])
    """

    signed: bool = False
    """Whether a few outcomes are negative, such as refunds."""
    counts: bool = False
    """Whether the outcomes are small whole numbers, so that an event's size needs no estimate."""
    cells: bool = False
    """Whether they are larger whole numbers over an exposure, as a rating cell's claims are."""
    frequencies: bool = False
    """Whether those cells expect under one for each unit of exposure, and so hold no amounts."""

    lowest, highest = 0.0, math.inf
    tolerance, gross, gross_in_a_half = (1.05, 0.0), (1.25, 0.0), 0.5

    @property
    def sized(self) -> bool:
        """Whether an event's size is known without a sample of them."""
        return self.counts or self.frequencies

    def variance(self, rate: Floats) -> Floats:
        return rate

    def at_least(self, rate: Floats, rows: Floats, true: Floats) -> Floats:
        events = rate * rows
        return np.where(events > 0, scipy.special.gammainc(events, true * rows), 1.0)

    def at_most(self, rate: Floats, rows: Floats, true: Floats) -> Floats:
        return np.asarray(scipy.special.gammaincc(np.maximum(rate, 0) * rows + 1, true * rows))

    @np.errstate(divide="ignore", invalid="ignore")
    def interval(self, rate: Floats, for_low: Floats, for_high: Floats) -> tuple[Floats, Floats]:
        inverse, events = scipy.special.gammaincinv, rate * for_low
        low = np.where(events > 0, inverse(events, TAIL) / for_low, np.minimum(rate, 0))
        return low, inverse(np.maximum(rate, 0) * for_high + 1, 1 - TAIL) / for_high

    def log_ratio(self, rate: Floats, true: Floats) -> Floats:
        return np.asarray(scipy.special.kl_div(np.maximum(rate, 0), np.maximum(true, 1e-12)))

    def times(self, rate: Floats, factor: float) -> Floats:
        return rate * factor


@dataclass(frozen=True)
class Difference(Scale):
    """The mean of outcome less forecast, in standard deviations of those errors. It is normal."""

    unit: float = 1.0
    """The standard deviation of the errors in the whole file."""
    level: float = 0.0
    """The absolute mean outcome. A tolerance of 1.05x allows 5% of it."""

    lowest, highest = -math.inf, math.inf
    tolerance, gross, gross_in_a_half = (1.0, 0.1), (1.0, 0.25), 0.5

    def variance(self, rate: Floats) -> Floats:
        return np.ones_like(rate)

    def at_least(self, rate: Floats, rows: Floats, true: Floats) -> Floats:
        return np.asarray(scipy.special.ndtr((true - rate) * np.sqrt(rows)))

    def at_most(self, rate: Floats, rows: Floats, true: Floats) -> Floats:
        return self.at_least(-rate, rows, -true)

    @np.errstate(divide="ignore")
    def interval(self, rate: Floats, for_low: Floats, for_high: Floats) -> tuple[Floats, Floats]:
        return rate - Z_95 / np.sqrt(for_low), rate + Z_95 / np.sqrt(for_high)

    def log_ratio(self, rate: Floats, true: Floats) -> Floats:
        return (rate - true) ** 2 / 2

    def times(self, rate: Floats, factor: float) -> Floats:
        return rate + (factor - 1) * self.level / self.unit


PROBABILITY = Probability()
