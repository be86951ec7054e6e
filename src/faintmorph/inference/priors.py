"""Moving probabilities from equal classes to the mix of classes in a population."""

import numpy as np

from faintmorph.runtime.errors import SettingError


def require_share(etg_share: float) -> float:
    """Raise `SettingError` unless this can be the fraction of a population that is early type."""
    if not 0 < etg_share < 1:
        raise SettingError(f"the share of early types must lie between 0 and 1, not {etg_share}")
    return etg_share


def reweight(probability: np.ndarray, prior: float) -> np.ndarray:
    """Probabilities of a yes, moved by Bayes' rule from equal classes to a fraction `prior` of yes."""
    if prior == 0.5:
        return probability
    yes = probability * prior
    return np.asarray(yes / (yes + (1 - probability) * (1 - prior)), probability.dtype)
