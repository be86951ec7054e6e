"""The batched transform, with GalSim as the oracle."""

import galsim
import numpy as np
import pytest
import torch
from astropy.io import fits
from redshifting_helpers import DES, galaxy

from faintmorph.measure.petrosian import curve_of_growth, half_light
from faintmorph.redshifting import Camera, ImagePsf, Moffat, Noise, transform
from faintmorph.redshifting.fourier import noise_field


def with_galsim(image, shrink, flux_ratio, source, target, shape):
    exact = galsim.GSParams(maxk_threshold=1e-5, kvalue_accuracy=1e-7)
    before, after = (
        galsim.Moffat(each.psf.beta, fwhm=each.psf.fwhm_arcsec, gsparams=exact) for each in (source, target)
    )
    seen = galsim.InterpolatedImage(
        galsim.Image(np.array(image, float), scale=source.pixel_scale_arcsec), calculate_maxk=False
    )
    moved = galsim.Convolve(seen, galsim.Deconvolve(before)).dilate(shrink) * flux_ratio
    return (
        galsim.Convolve(moved, after)
        .drawImage(nx=shape[1], ny=shape[0], scale=target.pixel_scale_arcsec, method="no_pixel")
        .array
    )


def agrees_with_galsim(image, shrink, source=DES, target=DES):
    ours = transform(image[None], shrink=shrink, gain=0.1, source=source, target=target)[0]
    theirs = with_galsim(image, shrink, 0.1, source, target, ours.shape).astype(np.float32)
    assert ours.sum() == pytest.approx(theirs.sum(), rel=0.005)
    assert np.abs(ours - theirs).max() < 0.01 * theirs.max()
    centre = [(length - 1) / 2 for length in ours.shape[::-1]]
    radii = [half_light(curve_of_growth(image, *centre, np.inf), 0.0, np.inf)[1] for image in (ours, theirs)]
    assert radii[0] == pytest.approx(radii[1], rel=0.01)


@pytest.mark.parametrize(("n", "side", "shrink"), [(1, 201, 0.8), (4, 200, 0.45), (4, 121, 0.3), (1, 300, 0.15)])
def test_mock_galaxies_agree_with_galsim(n, side, shrink):
    agrees_with_galsim(galaxy(n, side=side, offset=(1.3, -0.6))[:, 3:], shrink)


@pytest.mark.parametrize(
    "target", [Camera(Moffat(0.8, 3.5), 0.2), Camera(Moffat(0.9, 4), 0.55)], ids=["finer", "undersampled"]
)
def test_another_camera_agrees_with_galsim(target):
    agrees_with_galsim(galaxy(4), 0.3, Camera(Moffat(1.4, 2), 0.396), target)


@pytest.mark.parametrize(
    "name",
    [
        "images/one-spiral-three-surveys/DES_r.fits",
        "images/efigi-linear/PGC0000243_r.fits",
        "labelled/linear/images/des-lens-22.fits",
        "labelled/linear/images/Plate0556_MJD51991_Fiber236_r.fits",
    ],
)
@pytest.mark.parametrize("shrink", [0.7, 0.35])
def test_real_galaxies_agree_with_galsim(real, name, shrink):
    data = fits.getdata(real / name)
    agrees_with_galsim((data[1] if data.ndim == 3 else data).astype(np.float32), shrink)


def test_a_lopsided_image_psf_is_taken_out_and_put_in():
    def star(g1):
        return galsim.Moffat(3, fwhm=3.6).shear(g1=g1, g2=0.05).shift(g1 * 4, 0)

    def draw(profile, side):
        return profile.drawImage(nx=side, ny=side, scale=1, method="no_pixel").array

    disc = galsim.Exponential(half_light_radius=10)
    before, after = (Camera(ImagePsf(draw(star(g1), 61), 1.0), 1.0) for g1 in (0.1, -0.1))
    ours = transform(
        draw(galsim.Convolve(disc, star(0.1)), 160)[None], shrink=0.3, gain=1, source=before, target=after
    )[0]
    expected = draw(galsim.Convolve(disc.dilate(0.3), star(-0.1)), 48)
    assert np.abs(ours - expected).max() < 0.005 * expected.max()


def test_torch_and_a_batch_give_what_numpy_gives_singly():
    images, shrink, fwhm = np.stack([galaxy(1), galaxy(4)]), np.array([0.3, 0.5]), np.array([0.9, 1.2])
    options = {"gain": 0.1, "source": DES, "shape": (64, 64)}
    batch = transform(torch.from_numpy(images), shrink=shrink, target=Camera(Moffat(fwhm, 2), 0.263), **options)
    for at in range(2):
        single = transform(
            images[at : at + 1], shrink=shrink[at], target=Camera(Moffat(fwhm[at], 2), 0.263), **options
        )[0]
        assert np.abs(batch[at].numpy() - single).max() < 1e-3 * single.max()
    noisy = {
        "shrink": shrink,
        "gain": 0.1,
        "source": Camera(DES.psf, 0.263, Noise(3)),
        "target": Camera(DES.psf, 0.263, Noise(3, 0.2)),
    }
    both = [transform(each, rng=np.random.default_rng(0), **noisy) for each in (images, torch.from_numpy(images))]
    np.testing.assert_allclose(both[0], both[1].numpy(), atol=0.02)


@pytest.mark.parametrize("shrink", [0.97, 0.8, 0.3])
@pytest.mark.parametrize(
    ("before", "after"), [(Noise(3), Noise(3)), (Noise(3, 0.3), Noise(3, 0.3)), (Noise(2), Noise(5, 0.4))]
)
def test_the_noise_has_the_level_asked_for(shrink, before, after):
    rng = np.random.default_rng(0)
    cameras = {"source": Camera(DES.psf, 0.263, before), "target": Camera(DES.psf, 0.263, after)}
    sky = transform(noise_field(before, (6, 200, 200), rng), shrink=shrink, gain=shrink**2, rng=rng, **cameras)
    assert sky.std() == pytest.approx(after.sigma, rel=0.02)
    assert np.mean(sky[..., 1:] * sky[..., :-1]) / sky.var() == pytest.approx(after.correlation, abs=0.05)
