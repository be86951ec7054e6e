"""Training batches for the default recipe: every galaxy is given a fresh size, magnitude, seeing and sky each time.

No draw depends on a galaxy's class. Lengths are in pixels, and counts are those of a DES coadd. A pair named _RANGE
holds the limits of a uniform draw.
"""

import math
from typing import NamedTuple

import numpy as np
import torch

from faintmorph.images.resampling import cut_stamp
from faintmorph.inference.batch import StampBatch
from faintmorph.inference.preprocessing import InputSettings, preprocess
from faintmorph.measure.sources import measure_band
from faintmorph.redshifting.des_galaxies import counts
from faintmorph.redshifting.fourier import Camera, noise_field, transform
from faintmorph.redshifting.noise import Noise
from faintmorph.redshifting.psf import SEEING_BETA, Moffat
from faintmorph.samples import templates
from faintmorph.samples.neighbours import draw_neighbours
from faintmorph.training.damage import Scene, draw_artefact, vary_observed, vary_stretch, with_catalogue_errors
from faintmorph.training.faint_conditions import FaintConditions, Subject, draw_conditions

IMPOSTOR_FRACTION = 0.06

# Most copies are small, and are quicker to make on a small canvas.
_SMALL_CANVAS, _LARGE_CANVAS = 64, 104
_LARGE_CANVAS_FROM_RADIUS = 4.3
#: The most that a template's shrunken seeing is taken to be, over the copy's, so that no copy is sharpened.
_LARGEST_SEEING_RATIO = 0.65
_PSF_RADIUS_PER_FWHM = 0.6  # about the half-light radius of a Moffat profile
_LOG10_ARTEFACT_SNR_RANGE = (1, 3)

# A catalogue's radius for something that is not a galaxy means little, so it is often drawn and not measured.
_MEASURED_STAR_FRACTION = 0.6
_IMPOSTOR_RADIUS_RANGE = (2.5, 6)
_FAILED_BELOW_RADIUS, _FALLBACK_RADIUS = 1.5, 3.0  # a smaller radius than any seeing allows is a failed measurement
_CANVAS_PER_LARGEST_RADIUS = 6  # so that a radius that a neighbour has inflated still leaves some sky

# The networks are told how many pixels a galaxy's radius spans.
_SHRINKAGE_RANGE = (0.65, 2)  # a galaxy's radius in its own image, over its template's
_FINER_PIXELS_FRACTION = 0.07  # surveys that sample their seeing with more pixels than is usual
_FINER_PIXELS_RANGE = (1, 2.5)


class AugmentedBatch(NamedTuple):
    """One row for each galaxy."""

    network_input: np.ndarray
    faint: np.ndarray  #: a faint copy, not the galaxy as observed
    impostor: np.ndarray  #: swapped for a star, blank sky or an artefact
    snr: np.ndarray


def _noiseless_copies(images: np.ndarray, conditions: FaintConditions, side: int, device: torch.device) -> np.ndarray:
    """The templates at their new size and seeing, with unit flux."""
    sharpest = _LARGEST_SEEING_RATIO * conditions.fwhm / conditions.radius
    template_fwhm = np.minimum(conditions.template_seeing, sharpest) * templates.RADIUS
    on_cpu = device.type == "cpu"
    copies = transform(
        images if on_cpu else torch.from_numpy(images).to(device),
        shrink=conditions.radius / templates.RADIUS,
        gain=1 / templates.FLUX,
        source=Camera(Moffat(template_fwhm, SEEING_BETA), 1.0),
        target=Camera(Moffat(conditions.fwhm, conditions.beta), 1.0),
        shape=(side, side),
    )
    return copies if on_cpu else copies.cpu().numpy()


def _catalogue_radius(image: np.ndarray, subject: Subject, rng: np.random.Generator) -> float:
    """The central source's half-light radius, measured after the simulation as a catalogue's would be."""
    centre = (len(image) - 1) / 2
    if subject == Subject.GALAXY or (subject == Subject.STAR and rng.random() < _MEASURED_STAR_FRACTION):
        radius = measure_band(image, (centre, centre)).radius
    else:
        radius = rng.uniform(*_IMPOSTOR_RADIUS_RANGE)
    if radius > _FAILED_BELOW_RADIUS:
        return min(radius, len(image) / _CANVAS_PER_LARGEST_RADIUS)
    return _FALLBACK_RADIUS


def _scenes_on_canvas(
    copies: np.ndarray, conditions: FaintConditions, neighbour_pool: np.ndarray, rng: np.random.Generator
) -> list[Scene]:
    """Noiseless copies of one size, each at its magnitude, with noise and neighbours."""
    side, scenes = copies.shape[-1], []
    skies = noise_field(Noise(conditions.sky_sigma, conditions.correlation), copies.shape, rng)
    for row, (copy, sky) in enumerate(zip(copies, skies, strict=True)):
        subject, magnitude, sky_sigma = conditions.subject[row], conditions.magnitude[row], conditions.sky_sigma[row]
        image = np.ascontiguousarray(sky)
        if subject == Subject.ARTEFACT:
            image += draw_artefact(side, rng) * np.float32(sky_sigma * 10 ** rng.uniform(*_LOG10_ARTEFACT_SNR_RANGE))
        elif subject != Subject.BLANK_SKY:
            image += copy * np.float32(counts(magnitude))
        radius_after_seeing = math.hypot(conditions.radius[row], _PSF_RADIUS_PER_FWHM * conditions.fwhm[row])
        image += draw_neighbours(side, neighbour_pool, radius_after_seeing, magnitude, rng)
        scenes.append(Scene.centred(image, _catalogue_radius(image, subject, rng)))
    return scenes


def _faint_scenes(
    images: np.ndarray, conditions: FaintConditions, rng: np.random.Generator, device: torch.device
) -> list[Scene]:
    """A faint scene for each template. The neighbours in all of them are copies from the first canvas."""
    scenes: dict[int, Scene] = {}
    neighbour_pool = None
    large = conditions.radius >= _LARGE_CANVAS_FROM_RADIUS
    for side, rows in ((_SMALL_CANVAS, np.flatnonzero(~large)), (_LARGE_CANVAS, np.flatnonzero(large))):
        if not rows.size:
            continue
        copies = _noiseless_copies(images[rows], conditions[rows], side, device)
        if neighbour_pool is None:
            neighbour_pool = copies
        scenes.update(zip(rows.tolist(), _scenes_on_canvas(copies, conditions[rows], neighbour_pool, rng), strict=True))
    return [scenes[row] for row in range(len(images))]


def _stamp_batch(scenes: list[Scene], radii: np.ndarray, settings: InputSettings) -> StampBatch:
    """Each scene cut by its own radius. `radii` are those that the networks are told."""
    stamps = [[cut_stamp(each.image, each.x, each.y, settings.field * each.radius, settings.size)] for each in scenes]
    return StampBatch.of(stamps, radii)


def draw_batch(
    images: np.ndarray,
    stretches: np.ndarray,
    *,
    faint_fraction: float,
    settings: InputSettings,
    rng: np.random.Generator,
    device: torch.device,
    damage: bool = True,
) -> AugmentedBatch:
    """Fresh network input for templates (n, y, x), of which about `faint_fraction` become faint copies.

    `stretches` names the display stretch of each template's image, and is "" for linear flux. Without `damage`, as
    in validation, there are no impostors, flips or errors, which serve only to harden the networks.
    """
    count = len(images)
    images = images.astype(np.float32)
    if damage:
        for row in np.flatnonzero(stretches != ""):
            images[row] = vary_stretch(images[row], rng)
    impostor = rng.random(count) < (IMPOSTOR_FRACTION if damage else 0)
    faint = (rng.random(count) < faint_fraction) | impostor
    conditions = draw_conditions(stretches[faint], impostor[faint], rng)
    faint_scenes = iter(_faint_scenes(np.nan_to_num(images[faint]), conditions, rng, device))

    scenes = []
    for image, is_faint in zip(images, faint, strict=True):
        if is_faint:
            scene = next(faint_scenes)
        else:
            scene = Scene.centred(vary_observed(image, rng) if damage else image, templates.RADIUS)
        scenes.append(with_catalogue_errors(scene, rng) if damage else scene)

    radii = np.array([scene.radius for scene in scenes])
    if damage:
        radii[~faint] *= rng.uniform(*_SHRINKAGE_RANGE, np.count_nonzero(~faint))
        finer = rng.random(count) < _FINER_PIXELS_FRACTION
        radii *= np.where(finer, rng.uniform(*_FINER_PIXELS_RANGE, count), 1)
    else:
        radii[~faint] *= max(_SHRINKAGE_RANGE)
    merged, network_input = preprocess(_stamp_batch(scenes, radii, settings), settings)
    if damage:
        for axis in (-1, -2):
            flipped = rng.random(count) < 0.5
            network_input[flipped] = np.flip(network_input[flipped], axis)
    return AugmentedBatch(network_input, faint, impostor, merged.snr)
