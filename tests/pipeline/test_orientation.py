"""Angles on an image, turned into position angles on the sky."""

import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.wcs import WCS
from helpers import galactic_cards, tan, write

from faintmorph.images.multiband import MultibandImage
from faintmorph.images.opening import load_file
from faintmorph.images.places import Places
from faintmorph.inference.output_kinds import axis_vector
from faintmorph.pipeline.orientation import OnSky

SHAPE = (101, 101)
GRIDS = {
    "north up": tan(SHAPE),
    "turned": tan(SHAPE, angle=70),
    "mirrored, across RA = 0": tan(SHAPE, ra=0, angle=200, mirror=True),
    "at the pole": tan(SHAPE, dec=89.995),
    "galactic": galactic_cards(),
}


@pytest.mark.parametrize("cards", GRIDS.values(), ids=GRIDS)
def test_an_angle_is_astropys_position_angle(cards, tmp_path):
    rng = np.random.default_rng(0)
    pixels = rng.normal(size=SHAPE).astype(np.float32)
    images = load_file(write(tmp_path / "a.fits", pixels, **cards)), MultibandImage((pixels,))
    places, angles = rng.uniform(0, 100, (2, 5)), rng.uniform(0, 180, 6).astype(np.float32)
    on_sky = OnSky.at(Places(images, np.array([0, 0, 0, 0, 0, 1]), *np.column_stack([places, (50, 50)])))

    wcs = WCS(fits.Header(cards))
    start, end = (SkyCoord.from_pixel(*at, wcs).icrs for at in (places, places + 0.01 * axis_vector(angles[:5])))
    expected = [*start.position_angle(end).deg, angles[5]]
    np.testing.assert_allclose((on_sky.position_angles(angles) - expected + 90) % 180, 90, atol=0.02)
