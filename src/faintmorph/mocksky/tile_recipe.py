"""What a mock tile is to hold, and where it lies on the sky."""

import math
from dataclasses import dataclass

from faintmorph.redshifting.des_galaxies import DES_PIXEL_SCALE

BANDS = "gri"
FULL_SIDE = 10_000  # pixels, as in DES
FEWEST_GALAXIES_IN_GROUP = 3  # the large one and two beside it

_FULL_TILE_GALAXIES, _FEWEST_DEFAULT_GALAXIES = 2_600, 20
_FULL_TILE_PATCHES = 4
_FULL_TILE_SEEING_VARIATION = 0.1
_STARS_PER_GALAXY = 0.5

_SPACING = 0.98  # of a tile's side, so that neighbours overlap
_TILES_PER_ROW = 8
_FIRST_ROW_DEC = -30.0


def default_galaxies(side: int) -> int:
    """As many as DES has in the same area, but enough to be of use on a small tile."""
    return max(_FEWEST_DEFAULT_GALAXIES, round(_FULL_TILE_GALAXIES * (side / FULL_SIDE) ** 2))


def default_stars(galaxies: int) -> int:
    return round(_STARS_PER_GALAXY * galaxies)


def default_crowding(side: int, galaxies: int) -> int:
    """In proportion to the area, but no more groups than the galaxies can fill."""
    return min(round(_FULL_TILE_PATCHES * (side / FULL_SIDE) ** 2), galaxies // FEWEST_GALAXIES_IN_GROUP)


def default_seeing_variation(side: int) -> float:
    return _FULL_TILE_SEEING_VARIATION * side / FULL_SIDE


@dataclass(frozen=True, kw_only=True)
class TileRecipe:
    """Everything that decides one tile's pixels. `faintmorph.mock` describes the settings."""

    number: int
    seed: int
    side: int
    galaxies: int
    etg_fraction: float
    brightest: float
    stars: int
    crowding: int
    seeing_arcsec: float | None  #: None to draw it
    seeing_variation: float
    psf_profile: str
    depth: float | None  #: None for the noise of a DES coadd

    @property
    def overlap(self) -> float:
        """The width in pixels of the strip that this tile shares with each neighbour."""
        return (1 - _SPACING) * self.side

    @property
    def centre(self) -> tuple[float, float]:
        """RA and Dec in degrees. Tiles lie in rows from RA = 0, so the first of each row crosses it."""
        spacing_degrees = _SPACING * self.side * DES_PIXEL_SCALE / 3600
        row, column = divmod(self.number, _TILES_PER_ROW)
        dec = _FIRST_ROW_DEC + row * spacing_degrees
        return column * spacing_degrees / math.cos(math.radians(dec)) % 360, dec

    @property
    def name(self) -> str:
        """DES's form, DEShhmm±ddmm. Small tiles are too close for it to tell apart, so they are numbered too."""
        ra, dec = self.centre
        hours, minutes = divmod(round(ra / 15 * 60), 60)
        degrees, arcmin = divmod(round(abs(dec) * 60), 60)
        name = f"DES{hours:02}{minutes:02}{'-' if dec < 0 else '+'}{degrees:02}{arcmin:02}"
        return name if self.side >= FULL_SIDE // 2 else f"{name}m{self.number:03}"

    def wcs(self) -> dict[str, object]:
        """The header cards of a tangent projection, with north up and east to the left."""
        scale, middle = DES_PIXEL_SCALE / 3600, (self.side + 1) / 2
        ra, dec = self.centre
        cards = {"RADESYS": "ICRS", "CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": ra, "CRVAL2": dec}
        return cards | {"CRPIX1": middle, "CRPIX2": middle, "CD1_1": -scale, "CD1_2": 0.0, "CD2_1": 0.0, "CD2_2": scale}
