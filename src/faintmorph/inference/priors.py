"""Moving probabilities from equal classes to a population's own share of early types."""

import numpy as np

from faintmorph.runtime.errors import SettingError


def require_share(etg_share: float) -> float:
    if not 0 < etg_share < 1:
        raise SettingError(f"the share of early types must lie between 0 and 1, not {etg_share}")
    return etg_share


def reweight(p_ltg: np.ndarray, etg_share: float) -> np.ndarray:
    """Probabilities of being late type, moved from equal classes to a population with this share of early types."""
    if require_share(etg_share) == 0.5:
        return p_ltg
    late = p_ltg * (1 - etg_share)
    return np.asarray(late / (late + (1 - p_ltg) * etg_share), p_ltg.dtype)
