"""Measuring a step's scenes together."""

import numpy as np
from helpers import sersic

from faintmorph.inference.outputs import IMPOSTOR
from faintmorph.measure.sources import measure_band
from faintmorph.training.scenes import Scene, measure_waiting, measured


def test_each_scene_gets_its_own_measurement():
    rng = np.random.default_rng(0)
    small, large, sky = sersic(radius=3, side=65), sersic(radius=7, side=101), rng.standard_normal((65, 65), np.float32)
    scenes = [Scene(image, len(image) // 2, len(image) // 2, 99.0, None) for image in (small, sky, large)]
    impostor = Scene(sky, 32, 32, 99.0, None, {IMPOSTOR.name: 1.0})
    exact, first, blank, second, fake = measure_waiting([scenes[0], *(measured(s, rng) for s in (*scenes, impostor))])
    assert exact is scenes[0]
    for scene in (first, second):
        alone = measure_band(scene.image, (len(scene.image) // 2,) * 2)
        assert (scene.x, scene.y, scene.radius, scene.spoilt) == (alone.x, alone.y, alone.radius, False)
    assert blank.spoilt
    assert not fake.spoilt
    assert fake.radius < 10
