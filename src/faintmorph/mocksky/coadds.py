"""Drawing a mock coadd tile, and writing it as DES does."""

import io
from pathlib import Path

import numpy as np
from astropy.io import fits

from faintmorph.mocksky.observing import Planes, draw_holes, observe, pixel_noise
from faintmorph.mocksky.placement import populate
from faintmorph.mocksky.psf_field import PsfField
from faintmorph.mocksky.scene import Scene
from faintmorph.mocksky.tile_recipe import BANDS, TileRecipe
from faintmorph.mocksky.truth import ORIGIN, TileTruth
from faintmorph.redshifting.des_galaxies import DES_ZERO_POINT

_RANDOM_STREAM = 0  # labelled stamps have another
_DITHER_SEEDS = 9999  # FITS allows 1 to 10,000


def _write_band(folder: Path, recipe: TileRecipe, band: str, planes: Planes) -> None:
    """The header has checksums and no seeing card, as those of DES coadds do."""
    header = fits.Header(list(recipe.wcs().items()))
    header.update(BAND=band, FILTER=f"{band} DECam", TILENAME=recipe.name, MAGZERO=DES_ZERO_POINT, ORIGIN=ORIGIN)
    by_row = (1, recipe.side)
    rice = {
        "compression_type": "RICE_1",
        "quantize_level": 16,
        "quantize_method": 2,  # dithered, with zeros kept exact
        "dither_seed": 1 + recipe.number % _DITHER_SEEDS,
    }
    hdus = [
        fits.PrimaryHDU(),
        fits.CompImageHDU(planes.science, header, "SCI", tile_shape=by_row, **rice),
        fits.CompImageHDU(planes.mask, header, "MSK", tile_shape=by_row, compression_type="PLIO_1"),
        fits.CompImageHDU(planes.weight, header, "WGT", tile_shape=by_row, **rice),
    ]
    path = folder / "Y3A1" / "r0001" / recipe.name / "p01" / "coadd" / f"{recipe.name}_r0001p01_{band}.fits.fz"
    path.parent.mkdir(parents=True, exist_ok=True)
    packed = io.BytesIO()
    fits.HDUList(hdus).writeto(packed)
    packed.seek(0)
    with fits.open(packed, disable_image_compression=True) as stored:
        for hdu in stored:
            hdu.add_checksum(when="checksum")  # Astropy's own comment has the time, so no two files would be alike.
        stored.writeto(path)


def write_tile(folder: Path, recipe: TileRecipe) -> TileTruth:
    """Write one tile's three files under `folder`, and return the truth of its galaxies and stars."""
    rng = np.random.default_rng([recipe.seed, _RANDOM_STREAM, recipe.number])
    psf_rng, depth_rng, sources_rng, noise_rng = rng.spawn(4)
    psf_field = PsfField(recipe, psf_rng)
    scene = Scene(recipe.side, psf_field, pixel_noise(recipe.depth, psf_field, depth_rng))
    populate(scene, recipe, sources_rng)
    truth = TileTruth(scene, recipe)
    holes = draw_holes(recipe.side, noise_rng)
    for band in BANDS:
        planes = observe(scene, band, holes, noise_rng)
        _write_band(folder, recipe, band, planes)
        truth.add_image_flags(band, planes)
    return truth
