"""A galaxy's row does not depend on which others share its batch."""

import numpy as np
from field_helpers import paint, sky
from helpers import sersic

from faintmorph import Status
from faintmorph.images.multiband import MultibandImage
from faintmorph.inference.model import load_model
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
