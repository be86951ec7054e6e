"""Non-negative least squares (Lawson & Hanson 1974). Importing SciPy's takes as long as classifying 500 galaxies."""

import numpy as np

_TOLERANCE = 1e-10  # of the steepest slope at the start


def non_negative_fit(design: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The coefficients, none below 0, with which the columns of `design` come nearest to `values`."""
    count = design.shape[1]
    solution, free = np.zeros(count), np.zeros(count, bool)
    flat = _TOLERANCE * np.abs(design.T @ values).max()
    for _ in range(3 * count):
        slopes = np.where(free, 0, design.T @ (values - design @ solution))
        if not slopes.max() > flat:
            break
        free[slopes.argmax()] = True
        while True:
            trial = np.zeros(count)
            trial[free] = np.linalg.lstsq(design[:, free], values)[0]
            if not (blocked := np.flatnonzero(trial < 0)).size:
                break
            # Go towards the trial until a coefficient reaches 0, and hold that one there.
            fractions = solution[blocked] / (solution[blocked] - trial[blocked])
            solution = np.maximum(solution + fractions.min() * (trial - solution), 0)
            free[blocked[fractions.argmin()]] = False
        solution = trial
    return solution
