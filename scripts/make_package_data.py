"""Draw the mock data that ship in the package: the demo field, and the galaxies that `report` injects."""

import shutil
import tempfile
from pathlib import Path

import galsim
import numpy as np
from astropy.io import fits

import faintmorph
from faintmorph.analysis.demo import FIELD
from faintmorph.mocksky.galaxies import draw_galaxy
from faintmorph.mocksky.rendering import moffat, render
from faintmorph.redshifting.psf import SEEING_BETA

SEED = 7  # the shipped model's mock galaxies come from seed 0
RADIUS, FWHM, SIDE, COUNT = 6.0, 1.6, 80, 120


def demo_field() -> None:
    shutil.rmtree(FIELD, ignore_errors=True)
    FIELD.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copy(faintmorph.mock(scratch, size=900, galaxies=110, etg_share=0.4, seed=SEED), FIELD / "truth.fits")
        for file in Path(scratch).rglob("*.fz"):
            # Coarser quantisation and no weight map keep the package small; zeros still mark the holes.
            with fits.open(file) as hdus:
                science = fits.CompImageHDU(
                    hdus["SCI"].data, hdus["SCI"].header, quantize_level=2, quantize_method=2, dither_seed=1
                )
                fits.HDUList([fits.PrimaryHDU(), science, hdus["MSK"]]).writeto(FIELD / file.name)


def known_galaxies() -> None:
    rng = np.random.default_rng(SEED)
    galaxies = [draw_galaxy(bool(number % 2), rng) for number in range(COUNT)]
    images = np.array(
        [render(galsim.Convolve(each.profile.dilate(RADIUS), moffat(FWHM, SEEING_BETA)), SIDE) for each in galaxies]
    )
    np.savez_compressed(
        FIELD.with_name("known_galaxies.npz"),
        images=(images / images.sum(axis=(1, 2), keepdims=True)).astype(np.float16),
        ltg=[each.ltg for each in galaxies],
        edge_on=[each.edge_on for each in galaxies],
        radius=RADIUS,
        fwhm=FWHM,
    )


if __name__ == "__main__":
    demo_field()
    known_galaxies()
