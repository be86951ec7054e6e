"""Draw the pictures in the docs, from mock galaxies."""

import tempfile
from dataclasses import replace
from pathlib import Path

import galsim
import numpy as np

import faintmorph
from faintmorph.images.surveys import built_in
from faintmorph.mocksky.galaxies import draw_galaxy
from faintmorph.mocksky.rendering import moffat, render
from faintmorph.plotting.page import gallery_figure
from faintmorph.redshifting.des_galaxies import TYPICAL_COLOURS, counts

DOCS = Path(__file__).parents[1] / "docs"


def redshifted_spiral():
    rng = np.random.default_rng(3)
    galaxy = draw_galaxy(True, rng)
    while galaxy.kind != "spiral" or galaxy.axis_ratio < 0.7:
        galaxy = draw_galaxy(True, rng)
    cube = np.array(
        [
            render(galsim.Convolve(galaxy.profile.dilate(30), moffat(fwhm / 0.263, 2)), 310)
            * counts(15.6 + 0.7 * TYPICAL_COLOURS[band])
            for band, fwhm in built_in()["des"].band_seeing_arcsec.items()
        ]
    )
    options = {"bands": "gri", "survey": "des", "seed": 0, "overwrite": True}
    faintmorph.redshift(
        cube + rng.normal(0, 3, cube.shape), z0=0.04, z=0.1, type="ltg", plot=DOCS / "redshift.png", **options
    )


def gallery():
    with tempfile.TemporaryDirectory() as scratch:
        catalog = faintmorph.classify(Path(scratch), catalog=faintmorph.mock(scratch, size=3000, galaxies=500, seed=5))
        page = faintmorph.report(catalog, images=scratch)
    rows = {name: row for name, row in page.items["figure16"].rows.items() if any(row)}
    gallery_figure(replace(page.items["figure16"], rows=rows)).savefig(DOCS / "gallery.jpg", dpi=100)


if __name__ == "__main__":
    redshifted_spiral()
    gallery()
