"""Training batches for the default recipe: every galaxy is given a fresh size, magnitude, seeing and sky each time.

None of the draws here depends on a galaxy's class. Lengths are in pixels and counts are those of a DES coadd.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np
import torch

from faintmorph.images.resampling import Stamp, cut_stamp, warp
from faintmorph.inference.batch import StampBatch
from faintmorph.inference.preprocessing import InputSettings, preprocess
from faintmorph.measure.petrosian import half_light_radius
from faintmorph.redshifting.des_galaxies import DES_PIXEL_SCALE, counts, draw_radii
from faintmorph.redshifting.fourier import Camera, noise_field, transform
from faintmorph.redshifting.noise import Noise
from faintmorph.redshifting.psf import SEEING_BETA, SEEING_PER_RADIUS, Moffat
from faintmorph.samples import templates
from faintmorph.samples.neighbours import draw_neighbours

IMPOSTOR_SHARE = 0.06
_SMALL_CANVAS, _LARGE_CANVAS, _LARGE_RADIUS = 64, 104, 4.3
_SMALLEST_GALAXY = 1.3  # before seeing; anything smaller cannot be told from a star
#: Galaxy Zoo's pictures are of smaller galaxies than most labelled samples, so their seeing is wider beside the radius.
_SEEING_PER_RADIUS = {"sdss": (0.1, 0.45), "legacy": (0.3, 0.55)}


class Batch(NamedTuple):
    views: np.ndarray
    faint: np.ndarray  #: a faint copy, not the galaxy as observed
    impostor: np.ndarray  #: swapped for a star, blank sky or an artefact
    snr: np.ndarray


def _as_observed(source: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The source turned and slightly sheared, sometimes with a burnt-out core, and sometimes noisier."""
    a, b = rng.normal(0, 0.035, 2)
    turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), 1)[:, :2]
    image = warp(source, turn @ [[1 + a, b], [b, 1 - a]], templates.SIDE, fill=math.nan)
    if rng.random() < 0.12:
        ceiling = np.float32(rng.uniform(1.3, 5))
        image = np.where(image > ceiling, ceiling * (1 + 0.15 * np.log(np.maximum(image / ceiling, 1))), image)
    if rng.random() < 0.4:
        image += rng.standard_normal(image.shape, np.float32) * np.float32(10 ** rng.uniform(-2.2, -1))
    return image


def _redshifted(
    images: np.ndarray,
    own: np.ndarray,
    radii: np.ndarray,
    psf: tuple[np.ndarray, np.ndarray],
    side: int,
    device: torch.device,
) -> np.ndarray:
    """Noiseless copies of unit flux. `own` is each source's seeing over its radius; `psf` the copy's FWHM and beta."""
    seeing = np.minimum(own, 0.65 * psf[0] / radii) * templates.RADIUS
    batch = images if device.type == "cpu" else torch.from_numpy(images).to(device)
    copies = transform(
        batch,
        shrink=radii / templates.RADIUS,
        gain=1 / templates.FLUX,
        source=Camera(Moffat(seeing, SEEING_BETA), 1.0),
        target=Camera(Moffat(*psf), 1.0),
        shape=(side, side),
    )
    return copies if device.type == "cpu" else copies.cpu().numpy()


def _artefact(side: int, rng: np.random.Generator) -> np.ndarray:
    """A satellite trail or bad column, or a cosmic ray or hot pixel, of unit peak."""
    image = np.zeros((side, side), np.float32)
    long = rng.random() < 0.5
    angle = rng.choice([0, np.pi / 2]) if rng.random() < 0.3 else rng.uniform(0, np.pi)
    reach = (side if long else rng.uniform(0, 6)) * np.array([math.cos(angle), math.sin(angle)])
    ends = [tuple(int(at) for at in np.round(side / 2 + sign * reach)) for sign in (-1, 1)]
    cv2.line(image, ends[0], ends[1], 1.0)
    return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.3, 2.2) if long else 0.35)


def _faint_scenes(
    images: np.ndarray, stretches: np.ndarray, impostor: np.ndarray, rng: np.random.Generator, device: torch.device
) -> list[tuple[np.ndarray, float]]:
    """For each source: a scene, and its radius, which is measured after the simulation as a catalogue's would be."""
    count = len(images)
    magnitudes = np.where(rng.random(count) < 0.6, rng.uniform(20, 22.2, count), rng.uniform(16.5, 20.5, count))
    radii = draw_radii(magnitudes, rng) / DES_PIXEL_SCALE
    radii = np.where(rng.random(count) < 0.2, np.exp(rng.uniform(0.5, 2, count)), radii)
    radii = np.clip(radii, _SMALLEST_GALAXY + 0.3 * rng.random(count), templates.RADIUS - 2 * rng.random(count))
    fwhm = np.where(rng.random(count) < 0.75, rng.normal(3.75, 0.4, count), rng.uniform(2.3, 5.2, count)).clip(2.3, 5.5)
    beta = np.exp(rng.normal(math.log(3.1), 0.22, count)).clip(1.9, 6)
    sigma = np.exp(rng.uniform(math.log(1.5), math.log(5.5), count))
    correlation = np.where(rng.random(count) < 0.3, 0, 0.45 * rng.random(count) ** 2)
    usual = (SEEING_PER_RADIUS,) * 2
    own = np.array([rng.uniform(*_SEEING_PER_RADIUS.get(stretch, usual)) for stretch in stretches])
    kind = np.where(impostor, rng.choice(["star", "blank", "artefact"], count, p=[0.7, 0.12, 0.18]), "galaxy")
    radii[impostor] = rng.uniform(0.02, 0.35, impostor.sum())
    magnitudes[impostor] = rng.uniform(15, 21.7, impostor.sum())

    scenes: dict[int, tuple[np.ndarray, float]] = {}
    pool = None
    for side, rows in ((_SMALL_CANVAS, radii < _LARGE_RADIUS), (_LARGE_CANVAS, radii >= _LARGE_RADIUS)):
        if not rows.any():
            continue
        clean = _redshifted(images[rows], own[rows], radii[rows], (fwhm[rows], beta[rows]), side, device)
        pool = clean if pool is None else pool
        noise = noise_field(Noise(sigma[rows], correlation[rows]), clean.shape, rng)
        for at, copy, sky in zip(np.flatnonzero(rows), clean, noise, strict=True):
            scene = np.ascontiguousarray(sky)
            if kind[at] == "artefact":
                scene += _artefact(side, rng) * np.float32(sigma[at] * 10 ** rng.uniform(1, 3))
            elif kind[at] != "blank":
                scene += copy * np.float32(counts(magnitudes[at]))
            seen_radius = math.hypot(radii[at], 0.6 * fwhm[at])
            scene += draw_neighbours(side, pool, seen_radius, magnitudes[at], rng)
            if kind[at] == "galaxy" or (kind[at] == "star" and rng.random() < 0.6):
                radius, _ = half_light_radius(scene, (side - 1) / 2, (side - 1) / 2, sigma[at])
            else:
                radius = rng.uniform(2.5, 6)  # a catalogue's radius for something that is not a galaxy means little
            scenes[int(at)] = (scene, min(radius, side / 6) if radius > 1.5 else 3.0)
    return [scenes[at] for at in range(count)]


def _cut(
    scene: np.ndarray, radius: float, settings: InputSettings, rng: np.random.Generator | None
) -> tuple[Stamp, float]:
    """A stamp, and the radius it was cut by. With `rng`, radius and centre have errors, and it is at times clipped."""
    x = y = centre = (len(scene) - 1) / 2
    if rng:
        radius *= math.exp(rng.normal(0.03, 0.09))
        x, y = centre + rng.normal(0, 0.07 * radius, 2)
        damage = rng.random()
        if damage < 0.1:
            margin = max(0, round(centre - radius * rng.uniform(2.4, 5)))
            scene, x, y = scene[margin : len(scene) - margin, margin : len(scene) - margin], x - margin, y - margin
        elif damage < 0.13:
            scene = scene[: round(centre + radius * rng.uniform(1.2, 5))]
    return cut_stamp(scene, x, y, settings.field * radius, settings.size), radius


def draw_batch(
    images: np.ndarray,
    stretches: np.ndarray,
    *,
    faint_share: float,
    settings: InputSettings,
    rng: np.random.Generator,
    device: torch.device,
    plain: bool = False,
) -> Batch:
    """Network input for sources (n, y, x). `plain` leaves out the damage that only serves to harden the network.

    `stretches` names the stretch of each source that was a picture. Being known only roughly, it is varied.
    """
    count = len(images)
    images = images.astype(np.float32)
    for at in np.flatnonzero((stretches != "") & (not plain)):
        images[at] *= (np.abs(images[at]) + np.float32(0.3)) ** np.float32(rng.uniform(-0.05, 0.15))
    impostor = rng.random(count) < IMPOSTOR_SHARE * (not plain)
    faint = (rng.random(count) < faint_share) | impostor
    scenes = iter(_faint_scenes(np.nan_to_num(images[faint]), stretches[faint], impostor[faint], rng, device))
    cuts = []
    for image, dimmed in zip(images, faint, strict=True):
        scene, radius = next(scenes) if dimmed else (image if plain else _as_observed(image, rng), templates.RADIUS)
        cuts.append(_cut(scene, radius, settings, None if plain else rng))
    stamps, radii = [[stamp] for stamp, _ in cuts], np.array([radius for _, radius in cuts])
    radii[~faint] *= 2 if plain else rng.uniform(0.65, 2, (~faint).sum())  # sources were shrunk from about this size
    if not plain:
        radii *= np.where(rng.random(count) < 0.07, rng.uniform(1, 2.5, count), 1)  # finer pixels than usual
    merged, views = preprocess(StampBatch.of(stamps, radii), settings)
    for axis in () if plain else (-1, -2):
        flipped = rng.random(count) < 0.5
        views[flipped] = np.flip(views[flipped], axis)
    return Batch(views, faint, impostor, merged.snr)
