"""Redshifting beside GalSim, and our training beside the paper's, on one core."""

import time

import numpy as np
from common import made, scratch, show

from faintmorph.runtime.executors import one_thread


def rate(work, count, seconds=1.5):
    """Items a second, after one call to warm up."""
    work()
    start, calls = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        work()
        calls += 1
    return calls * count / (time.perf_counter() - start)


def redshifting():
    """All five steps on one band, with the paper's PSF and white noise. Each stamp shrinks by its own factor."""
    import galsim

    from faintmorph.redshifting import Camera, Moffat, Noise, transform

    rng, psf, rows = np.random.default_rng(0), galsim.Moffat(2, fwhm=0.96), []
    source, target = Camera(Moffat(0.96), 0.263), Camera(Moffat(0.96), 0.263, Noise(3.0))
    for side in (100, 200, 300):
        galaxy = galsim.Convolve(galsim.Sersic(2, half_light_radius=side * 0.263 / 11.4, flux=1e6), psf)
        images = (galaxy.drawImage(nx=side, ny=side, scale=0.263).array + rng.normal(0, 3, (32, side, side))).astype(
            "f4"
        )
        shrinks = rng.uniform(0.33, 0.5, len(images))

        def theirs(images=images, shrinks=shrinks, side=side):
            for image, shrink in zip(images[:8], shrinks, strict=False):
                seen = galsim.InterpolatedImage(galsim.Image(image, scale=0.263))
                moved = galsim.Convolve(galsim.Convolve(seen, galsim.Deconvolve(psf)).dilate(shrink) * 0.1, psf)
                out = moved.drawImage(nx=round(side * shrink), ny=round(side * shrink), scale=0.263, method="no_pixel")
                out.addNoise(galsim.GaussianNoise(sigma=3))

        def ours(count, images=images, shrinks=shrinks):
            transform(images[:count], shrink=shrinks[:count], gain=0.1, source=source, target=target, rng=rng)

        with one_thread():
            slow, fast, single = rate(theirs, 8), rate(lambda: ours(32), 32), rate(lambda: ours(1), 1)
        rows.append((side, f"{slow:.0f}", f"{fast:,.0f}", f"{fast / slow:.1f}", f"{single:,.0f}"))
    show(
        "Redshifting, in stamps a second",
        ["Pixels", "GalSim", "faintmorph, batches of 32", "Ratio", "One at a time"],
        rows,
    )


def training():
    """Images that one network learns from in a second, and for our recipe also the fresh copies that they are."""
    import json

    import torch

    import faintmorph
    from faintmorph.training import paper_recipe, sampling
    from faintmorph.training.networks import PaperNetwork

    steps = 120
    model = faintmorph.train(
        made("labelled-40", "mock", "--stamps", 40, "--seed", 101), scratch("m"), steps=steps, workers=1
    )
    copies = steps * sampling.BATCH / json.loads((model / "model.json").read_text())["provenance"]["training_seconds"]
    torch.set_num_threads(1)
    network, rng = PaperNetwork().to(memory_format=torch.channels_last), np.random.default_rng(0)
    optimiser, images = torch.optim.Adam(network.parameters()), rng.random((paper_recipe.BATCH, 3, 64, 64), np.float32)
    ones = np.ones(paper_recipe.BATCH)
    theirs = rate(
        lambda: paper_recipe.learn(network, optimiser, paper_recipe.augment(images, rng), ones, ones),
        paper_recipe.BATCH,
        8,
    )
    rows = [
        ("The paper's: one network, copies made beforehand", theirs),
        ("Ours: fresh copies, each shown to four members", copies),
        ("Ours, counting each member's images", 4 * copies),
    ]
    show(
        "Training, on one core",
        ["Recipe", "Images/s", "Ratio"],
        [(name, f"{n:,.0f}", f"{n / theirs:.1f}") for name, n in rows],
    )
