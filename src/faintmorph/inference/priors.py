"""How common each class is, and moving probabilities from equal classes to that mix."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from faintmorph.inference.outputs import EDGE_ON, LATE_TYPE
from faintmorph.runtime.errors import SettingError

EQUAL = 0.5

#: The fraction of early types in a magnitude-limited survey, by r. The first is from the T-types of Nair & Abraham
#: (2010), the next two from scripts/make_population.py, and the last from counts by eye in deep HST fields.
_ETG_BY_MAGNITUDE = ([16.0, 20.5, 21.5, 22.5], [0.35, 0.31, 0.18, 0.16])
_ETG_AT_UNKNOWN_MAGNITUDE = 0.25
_PLAUSIBLE_MAGNITUDES = (3, 32)  # catalogues write 37.5, 99 or a negative number for one that they lack
_EDGE_ON_FRACTION = 0.1  # at every magnitude, about this many COSMOS galaxies have an axis ratio under 0.3


@dataclass(frozen=True)
class Priors:
    """The fractions of early types and of edge-on galaxies to assume. None is for a magnitude-limited survey."""

    etg_share: float | None = None
    edge_on_share: float | None = None

    def __post_init__(self) -> None:
        for name, share in (("early types", self.etg_share), ("edge-on galaxies", self.edge_on_share)):
            if share is not None and not 0 < np.float32(share) < 1:
                raise SettingError(f"the share of {name} must lie between 0 and 1, not {share}")

    def for_recipe(self, recipe: str) -> Priors:
        """Vega-Ferrero et al. (2021) apply no prior, so a model of their recipe has none unless one is asked for."""
        if recipe != "paper":
            return self
        return Priors(self.etg_share or EQUAL, self.edge_on_share or EQUAL)

    def etg_fractions(self, magnitudes: np.ndarray) -> np.ndarray:
        """Each galaxy's prior probability of being early type. It depends on nothing but its own r magnitude."""
        if self.etg_share is not None:
            return np.full(len(magnitudes), self.etg_share, np.float32)
        known = (magnitudes > _PLAUSIBLE_MAGNITUDES[0]) & (magnitudes < _PLAUSIBLE_MAGNITUDES[1])
        fractions = np.interp(magnitudes.astype(np.float32), *_ETG_BY_MAGNITUDE)
        return np.where(known, fractions, _ETG_AT_UNKNOWN_MAGNITUDE).astype(np.float32)

    @property
    def edge_on_fraction(self) -> float:
        return self.edge_on_share or _EDGE_ON_FRACTION

    def of_yes(self, magnitudes: np.ndarray) -> dict[str, np.ndarray]:
        """Each galaxy's prior probability of a yes, by the name of the output."""
        edge_on = np.full(len(magnitudes), self.edge_on_fraction, np.float32)
        return {LATE_TYPE.name: 1 - self.etg_fractions(magnitudes), EDGE_ON.name: edge_on}

    def header(self) -> dict[str, Any]:
        """What a catalogue's header says of them."""
        cards: dict[str, Any] = {} if self.etg_share is None else {"ETGSHARE": self.etg_share}
        early = "ETG_PRIOR, which falls with magnitude," if self.etg_share is None else f"{self.etg_share:g}"
        sentence = f"Probabilities assume that a share of {early} is ETG, and {self.edge_on_fraction:g} edge-on"
        return cards | {"EDGSHARE": self.edge_on_fraction, "PRIOR": sentence}


def reweight(probabilities: np.ndarray, prior: float | np.ndarray) -> np.ndarray:
    """Probabilities (n, member) of a yes, moved by Bayes' rule from equal classes to a fraction `prior` of yes.

    `prior` is one number, or one for each galaxy. The opposite prior, 1 - `prior`, moves them back.
    """
    prior = np.reshape(prior, (-1,) + (1,) * (probabilities.ndim - 1))
    if np.all(prior == EQUAL):
        return probabilities
    yes = probabilities * prior
    return np.asarray(yes / (yes + (1 - probabilities) * (1 - prior)), probabilities.dtype)
