"""JPEG and PNG images, back to linear flux."""

import numpy as np
import pytest
from PIL import Image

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
