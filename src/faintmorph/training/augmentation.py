"""Training images of labelled galaxies: each is given a fresh size, brightness, seeing and sky every time.

A galaxy from a JPEG or PNG image is shown in two ways. With its own flattened profile it teaches how to classify such
images. With a true profile (see `with_true_profile`) it teaches how to classify linear flux. Lengths are in pixels.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from faintmorph.images.resampling import middle_of
from faintmorph.inference.batch import PsfDoubt
from faintmorph.inference.outputs import LATE_TYPE, SERSIC_RADIUS, STRUCTURE_NAMES, T_TYPE
from faintmorph.measure.psf import Psf
from faintmorph.redshifting.fourier import Camera, transform
from faintmorph.redshifting.psf import SEEING_BETA, Moffat
from faintmorph.samples import templates
from faintmorph.samples.labels import Labels
from faintmorph.samples.population import ALL_TTYPES, MockGalaxy
from faintmorph.samples.true_profiles import with_true_profile
from faintmorph.training.damage import vary_observed, vary_stretch
from faintmorph.training.faint_conditions import FaintConditions, draw_conditions
from faintmorph.training.mock_subjects import structure_truth
from faintmorph.training.psf_draws import ToldPsf, as_told, draw_beta
from faintmorph.training.scenes import Scene, Subject, canvas_for, measured, seen_radius

# Of the images of a JPEG's galaxy, these fractions have a true profile.
_TRUE_WHEN_OBSERVED, _TRUE_WHEN_FAINT = 0.25, 0.75
#: Some late types pass for linear flux, so that real arms are seen there too. An early type's flat profile must not.
_SPIRALS_UNTOLD_FRACTION = 0.1

#: A template's own FWHM over its radius, by stretch. Galaxy Zoo's galaxies are smaller than those of most samples.
_TEMPLATE_SEEING_RANGES = {"sdss": (0.22, 0.42), "legacy": (0.3, 0.55), "efigi": (0.2, 0.28)}
#: The most that a template's shrunken seeing may be, over the copy's.
_LARGEST_SEEING_RATIO = 0.65
_SHARPEST_COPY = 2.3  # FWHM; an undersampled copy takes nine times as long to make
_CANVAS_RADII = 12
_LOG_ASSUMED_FWHM_SCATTER = 0.3  # the same galaxy may come in an image of other pixels

_NO_STRUCTURE = dict.fromkeys(STRUCTURE_NAMES, math.nan)
_NO_TYPE = {LATE_TYPE.name: math.nan, T_TYPE.name: math.nan}


class Original(NamedTuple):
    """A template, ready to be shown or copied."""

    pixels: np.ndarray
    fwhm: float
    radius: float = math.nan  #: that of its Sérsic profile, if that is known
    flattened: bool = False  #: it has the profile of a JPEG or PNG image
    profile: MockGalaxy | None = None  #: the true profile that it was given in place of that

    def truth(self, shrink: float, fwhm: float) -> dict[str, float]:
        """As for `Scene`, once it is shrunk by this factor and seen through a PSF of this FWHM."""
        if self.profile:
            return structure_truth(self.profile, self.radius * shrink, fwhm)
        return _NO_STRUCTURE if self.flattened else {SERSIC_RADIUS.name: self.radius * shrink}


def _ttype_range(labels: Labels, row: int) -> tuple[float, float]:
    """The T-types that a galaxy's labels allow."""
    if math.isfinite(ttype := labels.ttype[row]):
        return ttype, ttype
    late = labels.targets[LATE_TYPE.name][row]
    if math.isnan(late):
        return ALL_TTYPES
    return (1, ALL_TTYPES[1]) if late else (ALL_TTYPES[0], -1)


def draw_original(
    template: np.ndarray, labels: Labels, row: int, true_fraction: float, rng: np.random.Generator
) -> Original:
    """The template of this row of the labels. One from a JPEG gets a true profile, with the chance `true_fraction`."""
    pixels, stretch = template["pixels"].astype(np.float32), labels.stretch[row]
    if not template["from_picture"]:
        radius_arcsec = labels.targets[SERSIC_RADIUS.name][row] if SERSIC_RADIUS.name in labels.targets else math.nan
        return Original(pixels, float(template["fwhm"]), radius_arcsec / template["pixel_scale_arcsec"])
    fwhm = templates.RADIUS * rng.uniform(*_TEMPLATE_SEEING_RANGES.get(stretch, _TEMPLATE_SEEING_RANGES["efigi"]))
    pixels = vary_stretch(pixels, rng)
    if rng.random() >= true_fraction:
        return Original(pixels, fwhm, flattened=True)
    true = with_true_profile(pixels, fwhm, _ttype_range(labels, row), rng)
    return Original(true.pixels, fwhm, true.radius, profile=true.galaxy)


def as_observed(
    template: np.ndarray, labels: Labels, row: int, rng: np.random.Generator, *, true_profiles: bool
) -> Scene:
    """A galaxy at its own resolution and depth, turned at random."""
    original = draw_original(template, labels, row, _TRUE_WHEN_OBSERVED if true_profiles else 0, rng)
    true_profile = original.profile is not None
    image = vary_observed(original.pixels, rng, true_profile=true_profile)
    told = as_told(Psf.moffat(original.fwhm), rng)
    if not (true_profile or template["psf_known"]):
        fwhm = float(template["fwhm"]) * math.exp(rng.normal(0, _LOG_ASSUMED_FWHM_SCATTER))
        told = ToldPsf(Psf.moffat(fwhm), PsfDoubt.ASSUMED)
    untold = labels.targets[LATE_TYPE.name][row] == 1 and rng.random() < _SPIRALS_UNTOLD_FRACTION
    from_picture = original.flattened and not untold
    scene = Scene(
        image, *middle_of(image.shape), templates.RADIUS, told, original.truth(1, original.fwhm), from_picture
    )
    return measured(scene, rng) if true_profile else scene


def _copy_conditions(original: Original, rng: np.random.Generator) -> FaintConditions:
    """A template can be neither enlarged nor sharpened."""
    conditions = draw_conditions(templates.RADIUS, rng)
    fwhm = max(conditions.fwhm, _SHARPEST_COPY)
    largest = _LARGEST_SEEING_RATIO * fwhm * templates.RADIUS / original.fwhm
    return conditions._replace(fwhm=fwhm, radius=min(conditions.radius, largest))


def _noiseless_copies(
    originals: Sequence[Original],
    conditions: Sequence[FaintConditions],
    betas: np.ndarray,
    side: int,
    device: torch.device,
) -> np.ndarray:
    """The templates at their new size and seeing, with unit flux."""
    images = np.nan_to_num(np.array([original.pixels for original in originals]), copy=False)
    shrink = np.array([each.radius for each in conditions]) / templates.RADIUS
    fwhm = np.array([each.fwhm for each in conditions])
    template_fwhm = np.array([original.fwhm for original in originals])
    on_cpu = device.type == "cpu"
    copies = transform(
        images if on_cpu else torch.from_numpy(images).to(device),
        shrink=shrink,
        gain=1 / templates.FLUX,
        source=Camera(Moffat(template_fwhm, SEEING_BETA), 1.0),
        target=Camera(Moffat(fwhm, betas), 1.0),
        shape=(side, side),
    )
    return copies if on_cpu else copies.cpu().numpy()


def faint_copies(stored: np.ndarray, labels: Labels, rng: np.random.Generator, device: torch.device) -> list[Subject]:
    """A copy of each of these templates, made by the method of Vega-Ferrero et al. (2021)."""
    originals = [draw_original(template, labels, row, _TRUE_WHEN_FAINT, rng) for row, template in enumerate(stored)]
    conditions = [_copy_conditions(original, rng) for original in originals]
    betas = np.array([draw_beta(rng) for _ in originals])
    sides = np.array([canvas_for(_CANVAS_RADII * seen_radius(each)) for each in conditions])
    subjects: dict[int, Subject] = {}
    for side in sorted(set(sides.tolist())):
        rows = np.flatnonzero(sides == side).tolist()
        chosen = [originals[row] for row in rows]
        copies = _noiseless_copies(chosen, [conditions[row] for row in rows], betas[rows], side, device)
        for row, original, copy in zip(rows, chosen, copies, strict=True):
            truth = original.truth(conditions[row].radius / templates.RADIUS, conditions[row].fwhm)
            if original.flattened:  # with no arms to be seen, it would teach that an early type looks like a spiral
                truth = truth | _NO_TYPE
            subjects[row] = Subject(copy, Psf.moffat(conditions[row].fwhm, betas[row]), conditions[row], truth)
    return [subjects[row] for row in range(len(originals))]
