"""JPEG and PNG images, back to linear flux."""

import numpy as np
import pytest
from helpers import same_answers, sersic, write
from PIL import Image

import faintmorph
from faintmorph import InputError
from faintmorph.images.stretches import read_picture


@pytest.mark.parametrize(
    ("stretch", "forward"),
    [
        ("legacy", lambda f: np.arcsinh(20 * f) / 20**0.5),
        ("efigi", np.cbrt),
        ("sdss", lambda f: np.arcsinh(1500 * f) / 8.1),
    ],
)
def test_undoing_a_stretch_gives_flux_the_right_way_up(tmp_path, stretch, forward):
    flux = np.tile(np.linspace(0.05, 1, 40)[:, None], (1, 30))
    Image.fromarray(np.round(255 * forward(flux)[::-1]).astype(np.uint8)).save(tmp_path / "ramp.png")
    read = read_picture(tmp_path / "ramp.png", stretch)[0]
    np.testing.assert_allclose(read / read.max(), flux, rtol=0.04)


def test_a_picture_stays_one_in_a_wider_type(tmp_path):
    picture = np.clip([20 + gain * sersic() for gain in (0.6, 0.8, 1)], 0, 255).astype(np.uint8)
    expected = faintmorph.classify([picture], stretch="sdss")
    for images in ([picture.astype(float)], write(tmp_path / "a.fits", picture.astype("i2"))):
        with pytest.raises(InputError, match="8 bits"):
            faintmorph.classify(images, stamps=True)
        same_answers(faintmorph.classify(images, stamps=True, stretch="sdss"), expected)


@pytest.mark.parametrize("unit", ["mag/arcsec2", "log(counts)"])
def test_a_logarithmic_unit_is_not_flux(tmp_path, unit):
    with pytest.raises(InputError, match="BUNIT"):
        faintmorph.classify(write(tmp_path / "a.fits", sersic(), BUNIT=unit), stamps=True)
