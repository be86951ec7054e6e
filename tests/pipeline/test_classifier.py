"""A galaxy's row does not depend on which others share its batch."""

import math
from itertools import combinations

import numpy as np
import pytest
from field_helpers import paint, sky
from helpers import sersic

from faintmorph import Status
from faintmorph.images.multiband import MultibandImage
from faintmorph.inference.model import load_model
from faintmorph.inference.status import FATAL
from faintmorph.measure.detection import detect_positions, distinct_sources
from faintmorph.pipeline.classifier import Classifier, Galaxy


def test_a_mixed_batch_gives_the_rows_that_each_galaxy_gives_alone():
    field = sky(300, 300)
    paint(field, 80, 200, radius=14)
    half_blank = np.stack([sersic(seed=1), np.full_like(sersic(), np.nan), sersic(seed=2)])
    galaxies = [
        Galaxy(MultibandImage.of_array(sersic(n=4)[None])),
        Galaxy(None),
        Galaxy(MultibandImage.of_array(half_blank), fwhm=3.0),
        Galaxy(MultibandImage.of_array(field[None]), (80.0, 200.0)),
        Galaxy(MultibandImage.of_array(sky(20, 31)[None])),
        Galaxy(MultibandImage.of_array(sersic(radius=20, side=301)[None]), fwhm=4.0),
        Galaxy(MultibandImage.of_array(np.stack([sersic(seed=seed) for seed in range(3)]))),
    ]
    classifier = Classifier(load_model())
    together = classifier.each(galaxies)["predictions"]
    alone = classifier.joined(classifier.each([galaxy]) for galaxy in galaxies)["predictions"]
    assert together.tobytes() == alone.tobytes()
    assert together["status"][[1, 4]].tolist() == [Status.UNREADABLE, Status.BLANK_SKY]
    assert np.isfinite(together["radius"]).sum() == 5


def _odd_image(rng):
    """Any shape and scale, with spikes, plateaus, ramps, rings and holes."""
    shape = rng.choice([5, 6, 9, 31, 97, 210], 2)
    y, x = np.indices(shape)
    image = rng.normal(size=shape) * rng.choice([0, 1, 1, 1])
    for _ in range(rng.integers(5)):
        distance = np.hypot(x - rng.uniform(-3, shape[1] + 3), (y - shape[0] / 2) * rng.choice([1, 1, 30]))
        width, height = rng.lognormal(1, 1.3), rng.choice([1, 1, -1]) * rng.lognormal(4, 3)
        shapes = np.exp(-distance / width), distance < width, abs(distance - 9) < width, x / 50, (x + y) % 2
        image += height * shapes[rng.integers(5)]
    image = (image.round() if rng.random() < 0.2 else image) * 10.0 ** rng.choice([-38, -20, 0, 0, 0, 0, 20])
    image[rng.random(shape) < rng.choice([0, 0, 0.05, 0.6])] = rng.choice([np.nan, np.inf])
    return image


@pytest.mark.parametrize("seed", range(2))
def test_any_pixels_give_a_row_with_an_answer_or_a_reason(seed):
    rng, galaxies = np.random.default_rng(seed), []
    for _ in range(64):
        image = _odd_image(rng)
        position = tuple(rng.uniform(-0.5, np.array(image.shape[::-1]) - 0.5)) if rng.random() < 0.5 else None
        bands = np.stack([image, image[::-1]] if rng.random() < 0.3 else [image])
        galaxies.append(Galaxy(MultibandImage.of_array(bands), position, rng.choice([np.nan, 0.6, 3.5, 90])))
    predictions = Classifier(load_model()).each(galaxies)["predictions"]
    answered = np.isfinite(predictions["answers"]["ltg"][:, 0])
    assert (answered | (predictions["status"] & FATAL != 0)).all()
    for galaxy in galaxies[:8]:
        batches = distinct_sources(galaxy.image, detect_positions(galaxy.image, []), 64)
        centres = [each for _, sources in batches for each in sources.measured[["x", "y"]].tolist()]
        assert all(math.dist(*pair) >= 1 for pair in combinations(centres[:100], 2))
