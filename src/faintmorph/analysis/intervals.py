"""Fractions of galaxies, with their 95% confidence intervals."""

import math
from typing import NamedTuple

_Z95 = 1.959964


class Fraction(NamedTuple):
    """A fraction, with its 95% interval."""

    value: float
    low: float
    high: float

    def columns(self, name: str) -> dict[str, float]:
        """As three cells of a table's row."""
        return {name: self.value, "95% from": self.low, "to": self.high}


def wilson(hits: float, total: float) -> Fraction:
    """A binomial fraction with Wilson's interval, which holds for small counts. NaN if there are none."""
    if not total:
        return Fraction(math.nan, math.nan, math.nan)
    share, pad = hits / total, _Z95**2 / total
    middle = (share + pad / 2) / (1 + pad)
    half = math.sqrt(pad * share * (1 - share) + pad**2 / 4) / (1 + pad)
    return Fraction(share, max(middle - half, 0.0), min(middle + half, 1.0))


def mean_fraction(one: Fraction, other: Fraction) -> Fraction:
    """The mean of two independent fractions, with their intervals added in quadrature (Newcombe's method)."""
    value = (one.value + other.value) / 2
    below = math.hypot(one.value - one.low, other.value - other.low) / 2
    above = math.hypot(one.high - one.value, other.high - other.value) / 2
    return Fraction(value, value - below, value + above)
