"""From the members' probabilities to the median and the flags of Table 6."""

import numpy as np

SECURE_SPREAD = 0.3
ROBUST_BELOW, ROBUST_ABOVE = 0.3, 0.7
UNCLASSIFIED = -1


def grade(members: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For probabilities (n, member): the median; whether the class is the positive one; and 0, 1 secure or 2 robust.

    Robust settles the class, whatever the threshold.
    """
    ordered = np.sort(members, axis=1)
    count = members.shape[1]
    median = (ordered[:, (count - 1) // 2] + ordered[:, count // 2]) / 2
    low, high = ordered[:, 0].astype(float), ordered[:, -1].astype(float)
    below, above = high < ROBUST_BELOW, low > ROBUST_ABOVE
    positive = ((median > np.float64(threshold)) & ~below) | above
    return median, positive, np.where(below | above, 2, high - low < SECURE_SPREAD).astype(np.int16)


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
