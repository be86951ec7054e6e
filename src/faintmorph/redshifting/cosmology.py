"""How a galaxy's size and magnitude change with redshift: eq. 1 and 2 of Vega-Ferrero et al. (2021)."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from astropy.cosmology import FlatLambdaCDM
from scipy.optimize import brentq

from faintmorph.redshifting.kcorrections import KINDS, KeTable, load_ke_table
from faintmorph.runtime.errors import SettingError, require_choice
from faintmorph.runtime.paths import PathLike

PAPER_COSMOLOGY = FlatLambdaCDM(H0=70, Om0=0.3)  #: that of Vega-Ferrero et al. (2021), section 2.3


@dataclass(frozen=True)
class Limits:
    """How far a galaxy may be moved. The defaults are those of Vega-Ferrero et al. (2021), section 2.3.

    Parameters
    ----------
    magnitude : float
        The faintest that a copy may be.
    side_pixels : float
        The smallest that its stamp may be.
    z : float
        The highest redshift.
    """

    magnitude: float = 22.5
    side_pixels: float = 32
    z: float = 1.0


@dataclass(frozen=True, eq=False)
class Track:
    """One galaxy's size and magnitude as functions of redshift. Equations are those of Vega-Ferrero et al. (2021).

    Parameters
    ----------
    z0 : float
        The galaxy's own redshift. It can only be moved farther away.
    kind : {"etg", "ltg"}
        Its spectrum, for the k+e term: an ageing burst, or constant star formation.
    filters : {"decam", "sdss", "hsc", "lsst"} or path
        The filters that it was observed in, or a k+e table with columns z, <band>_etg and <band>_ltg.
    target_filters : str or path, optional
        The filters that it will be observed in, if they differ.
    cosmology : astropy.cosmology.FLRW
        By default flat, with a matter density of 0.3 and h = 0.7.
    """

    z0: float
    kind: str
    filters: PathLike | KeTable = "decam"
    target_filters: PathLike | KeTable | None = None
    cosmology: Any = field(default_factory=lambda: PAPER_COSMOLOGY)

    def __post_init__(self) -> None:
        if not self.z0 > 0 or not np.isfinite(self.z0):
            raise SettingError(f"z0 must be above 0, not {self.z0}")
        require_choice("type", self.kind, KINDS)
        object.__setattr__(self, "filters", load_ke_table(self.filters))
        if self.target_filters:
            object.__setattr__(self, "target_filters", load_ke_table(self.target_filters))

    @property
    def _target_table(self) -> KeTable:
        return load_ke_table(self.target_filters or self.filters)

    def _distance_ratio(self, z: Any) -> np.ndarray:
        """The ratio of luminosity distances, D_L(z) / D_L(z0)."""
        if not np.all(np.asarray(z) >= self.z0):
            raise SettingError(f"z = {z} is below z0 = {self.z0}: a galaxy can only be moved farther away")
        return (self.cosmology.luminosity_distance(z) / self.cosmology.luminosity_distance(self.z0)).value

    def shrink(self, z: Any) -> np.ndarray:
        """The ratio of angular sizes, by eq. 1: s(z) / s(z0) = D_L(z0) / D_L(z) * (1 + z)^2 / (1 + z0)^2.

        Parameters
        ----------
        z : float or array
            The new redshift, z0 or more.

        Returns
        -------
        float or array
            The angular size at `z` over that at z0.
        """
        return ((1 + np.asarray(z)) / (1 + self.z0)) ** 2 / self._distance_ratio(z)

    def k_plus_e(self, z: Any, band: str) -> np.ndarray:
        """The k-correction and evolution from z0 to `z`, in magnitudes, with any change of filter."""
        return self._target_table.at(band, self.kind, z) - load_ke_table(self.filters).at(band, self.kind, self.z0)

    def dimming(self, z: Any, band: str) -> np.ndarray:
        """The change of magnitude, by eq. 2: m(z) - m(z0) = 5 log10(D_L(z) / D_L(z0)) + k+e.

        Parameters
        ----------
        z : float or array
            The new redshift, z0 or more.
        band : str
            One of the k+e table's, such as "r".

        Returns
        -------
        float or array
            The magnitude at `z` less that at z0.
        """
        return 5 * np.log10(self._distance_ratio(z)) + self.k_plus_e(z, band)

    def z_at_magnitude(self, magnitude: float, magnitude0: float, band: str = "r") -> float:
        """The redshift at which a galaxy that has `magnitude0` at z0 has `magnitude`."""
        highest_z = float(self._target_table.z[-1])
        brightest, faintest = (magnitude0 + float(self.dimming(z, band)) for z in (self.z0, highest_z))
        if not brightest <= magnitude <= faintest:
            raise SettingError(
                f"magnitude {magnitude:g} is out of reach: this galaxy goes from {band} = {brightest:.2f} at z0 "
                f"to {faintest:.2f} at z = {highest_z:g}"
            )
        return float(brentq(lambda z: magnitude0 + self.dimming(z, band) - magnitude, self.z0, highest_z))

    def z_max(self, magnitude0: float, side_pixels: float, band: str = "r", limits: Limits | None = None) -> float:
        """The highest redshift within all the limits, for a stamp of this side; z0 if it is already past one."""
        limits = limits or Limits()

        def excess(z: float) -> float:
            """Above 0 where the copy is too faint or too small."""
            too_faint = magnitude0 + self.dimming(z, band) - limits.magnitude
            too_small = limits.side_pixels - side_pixels * self.shrink(z)
            return float(max(too_faint, too_small))

        if self.z0 >= limits.z or excess(self.z0) >= 0:
            return self.z0
        if excess(limits.z) <= 0:
            return limits.z
        return float(brentq(excess, self.z0, limits.z))
