"""From the members' probabilities to the median and the flags of Table 6."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

SECURE_SPREAD = 0.3
ROBUST_BELOW, ROBUST_ABOVE = 0.3, 0.7

INSECURE, SECURE, ROBUST = range(3)  #: the levels of certainty

UNCLASSIFIED = -1
ETG, LTG, SECURE_ETG, SECURE_LTG, ROBUST_ETG, ROBUST_LTG = range(6)  #: the values of FLAG_LTG
NOT_EDGE_ON, EDGE_ON, SECURE_EDGE_ON, ROBUST_EDGE_ON = range(4)  #: the values of FLAG_EdgeOn


def median(members: np.ndarray) -> np.ndarray:
    """The median over members, of values (n, member, ...). It is several times faster than `np.median`."""
    ordered, count = np.sort(members, axis=1), members.shape[1]
    return (ordered[:, (count - 1) // 2] + ordered[:, count // 2]) / 2


def grade(members: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For probabilities (n, member): the median; whether the class is the positive one; and the level of certainty.

    The level is `INSECURE`, `SECURE` or `ROBUST`. Robust settles the class, whatever the threshold.
    """
    middle = median(members)
    low, high = reduce(np.minimum, members.T).astype(float), reduce(np.maximum, members.T).astype(float)
    below, above = high < ROBUST_BELOW, low > ROBUST_ABOVE
    positive = ((middle > np.float64(threshold)) & ~below) | above
    level = np.select([below | above, high - low < SECURE_SPREAD], [ROBUST, SECURE], INSECURE)
    return middle, positive, level.astype(np.int16)


def ltg_flags(positive: np.ndarray, level: np.ndarray, trusted: np.ndarray) -> np.ndarray:
    """0, 2, 4 for ETG, secure, robust; 1, 3, 5 for LTG."""
    return np.where(trusted, 2 * level + positive, UNCLASSIFIED).astype(np.int16)


def edge_on_flags(positive: np.ndarray, level: np.ndarray, trusted: np.ndarray) -> np.ndarray:
    """0 for not edge-on; 1, 2, 3 for edge-on, secure, robust."""
    return np.where(trusted, positive * (level + 1), UNCLASSIFIED).astype(np.int16)


def is_early(flag: np.ndarray) -> np.ndarray:
    """Where FLAG_LTG says ETG, however surely."""
    return flag & 1 == 0


def is_late(flag: np.ndarray) -> np.ndarray:
    """Where FLAG_LTG says LTG, however surely."""
    return (flag & 1 == 1) & (flag != UNCLASSIFIED)


class Coding(NamedTuple):
    """How a FLAG column is made, and its description, with places for the names of the two classes."""

    encode: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    legend: str


CODINGS = {
    "both classes": Coding(
        ltg_flags, "0, 2, 4 = {no}, secure, robust; 1, 3, 5 = {yes}, secure, robust; -1 = not classified"
    ),
    "yes only": Coding(edge_on_flags, "0 = {no}; 1, 2, 3 = {yes}, secure, robust; -1 = not classified"),
}
