"""Fractions of galaxies, with their 95% confidence intervals."""

import math
from typing import Any, NamedTuple

from astropy.stats import binom_conf_interval

CONFIDENCE = 0.95
LOW_COLUMN, HIGH_COLUMN = "95% from", "to"  #: the columns that follow a fraction's own in a table


class Fraction(NamedTuple):
    """A fraction, with its 95% interval."""

    value: float
    low: float
    high: float

    def columns(self, name: str) -> dict[str, float]:
        """The fraction as three cells of a table's row, of which the first is called `name`."""
        return {name: self.value, LOW_COLUMN: self.low, HIGH_COLUMN: self.high}

    @classmethod
    def from_row(cls, row: Any, name: str) -> Fraction:
        """The inverse of `columns`."""
        return cls(row[name], row[LOW_COLUMN], row[HIGH_COLUMN])


def wilson(count: float, total: float) -> Fraction:
    """The fraction `count / total` with Wilson's score interval, which holds for small counts. NaN for a total of 0.

    The interval is that of the nearest whole counts. astropy would round them down, and take 28.999999 for 28.
    """
    if not round(total):
        return Fraction(math.nan, math.nan, math.nan)
    low, high = binom_conf_interval(round(count), round(total), confidence_level=CONFIDENCE, interval="wilson")
    return Fraction(count / total, float(low), float(high))


def mean_fraction(one: Fraction, other: Fraction) -> Fraction:
    """The mean of two independent fractions, with their intervals added in quadrature (Newcombe's method)."""
    value = (one.value + other.value) / 2
    below = math.hypot(one.value - one.low, other.value - other.low) / 2
    above = math.hypot(one.high - one.value, other.high - other.value) / 2
    return Fraction(value, value - below, value + above)
