"""Finding sources a strip at a time."""

import numpy as np
import pytest
from field_helpers import paint, sky

from faintmorph.images.multiband import MultibandImage
from faintmorph.measure.detection import detect_positions, distinct_sources
from faintmorph.measure.sky_map import SkyMap


def _found(image):
    image = MultibandImage((image,), centred=False)
    batches = list(distinct_sources(image, detect_positions(image, []), 64))
    return np.concatenate([sources.measured for _, sources in batches])


def test_galaxies_on_the_joins_of_strips_are_listed_once():
    image, rows = sky(900, 700), [378, 383, 384, 390, 760, 768]
    for number, y in enumerate(rows):
        paint(image, 80 + 105 * number, y, radius=8)
    found = _found(image)
    found = np.sort(found[found["snr"] > 30], order="x")
    assert found["y"] == pytest.approx(rows, abs=0.5)


def test_a_sloping_sky_is_followed_and_a_bright_galaxy_is_not():
    y, x = np.indices((1100, 1300))
    flat = sky(1100, 1300)
    slope = (flat.std() * (50 + x / 500 - y / 700)).astype(np.float32)
    paint(flat, 650, 410, radius=25, side=301, flux=3e6)
    found = SkyMap.measure(flat + slope)
    assert np.abs(found.of_rows(slice(0, 1100)) - slope)[150:-150, 150:-150].max() < 0.5 * sky(99, 99).std()
    assert found.noise == pytest.approx(sky(99, 99).std(), rel=0.1)
    assert len(_found(flat + slope)) == pytest.approx(len(_found(flat)), abs=10)
