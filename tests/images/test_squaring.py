"""An image whose pixels are not square on the sky gives the answers of one whose pixels are."""

import galsim
import numpy as np
import pytest
from field_helpers import FWHM, SCALE, has_class
from helpers import tan, write

import faintmorph

SQUARE = [[1, 0], [0, 1]]
#: A pixel's sides on the sky, as columns, in square pixels.
GRIDS = {"tall": [[1, 0], [0, 2]], "wide": [[1.4, 0], [0, 0.7]], "sheared": [[1, 0.5], [0, 1]]}
SIDE = 121


def observed(folder, grid, q, offset=(0, 0)):
    """A disc `offset` pixels from the middle of an image, whose middle is at RA 150 and Dec 2."""
    steps = SCALE * np.array(grid, float)
    galaxy = galsim.Exponential(half_light_radius=1.8, flux=3e5).shear(q=q, beta=30 * galsim.degrees)
    seen = galsim.Convolve(galaxy, galsim.Moffat(3, fwhm=FWHM))
    wcs = galsim.JacobianWCS(*steps.ravel())
    image = seen.drawImage(nx=SIDE, ny=SIDE, wcs=wcs, method="no_pixel", offset=offset).array
    image += np.random.default_rng(0).normal(0, 3 * np.sqrt(np.linalg.det(grid)), image.shape)
    cd = np.diag([-1, 1]) @ steps / 3600
    cards = tan(image.shape) | {f"CD{i + 1}_{j + 1}": cd[i, j] for i, j in np.ndindex(2, 2)}
    return write(folder / "a_r.fits", image, MAGZERO=30, **cards)


@pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
@pytest.mark.parametrize("q", [0.15, 1.0])
def test_every_mode_gives_the_answers_of_square_pixels(tmp_path, grid, q):
    (expected,) = faintmorph.classify(observed(tmp_path / "square", SQUARE, q), stamps=True, psf=FWHM)
    path = observed(tmp_path / "other", grid, q)
    for mode in ({"stamps": True}, {"detect": True}, {"catalog": {"ra": [150.0], "dec": [2.0]}}):
        (row,) = faintmorph.classify(path, psf=FWHM, **mode)
        assert has_class(row)
        radius = row["FLUX_RADIUS_R"] * np.sqrt(np.linalg.det(grid))  # in pixels of the same area
        assert radius == pytest.approx(expected["FLUX_RADIUS_R"], rel=0.03)
        for name, tolerance in {"MAG_AUTO_R": 0.03, "MP_LTG": 0.1, "MP_EdgeOn": 0.1}.items():
            assert row[name] == pytest.approx(expected[name], abs=tolerance), name


@pytest.mark.parametrize("grid", GRIDS.values(), ids=GRIDS)
def test_positions_are_in_the_files_own_pixels(tmp_path, grid):
    offset = np.array([20, -15])
    path, (x, y) = observed(tmp_path, grid, 0.6, offset), SIDE // 2 + offset
    west, north = SCALE / 3600 * (np.array(grid) @ offset)
    ra, dec = 150 - west / np.cos(np.radians(2)), 2 + north
    for mode in ({"detect": True}, {"catalog": {"x": [x], "y": [y]}}, {"catalog": {"ra": [ra], "dec": [dec]}}):
        (row,) = faintmorph.classify(path, psf=FWHM, **mode)
        assert has_class(row)
        assert (row["X"], row["Y"]) == pytest.approx((x, y), abs=0.2)
        assert (row["RA"], row["DEC"]) == pytest.approx((ra, dec), abs=0.1 / 3600)
