"""The images of a labelled galaxy that are scored: the galaxy as observed, and its faint copies."""

import math
from typing import NamedTuple

import numpy as np

from faintmorph.images.multiband import MultibandImage
from faintmorph.images.places import Places
from faintmorph.inference.outputs import LATE_TYPE
from faintmorph.measure.boxes import Position
from faintmorph.pipeline.vetting import CENTRE_RADII
from faintmorph.redshifting.observation import Observation
from faintmorph.redshifting.simulation import Conditions
from faintmorph.runtime.errors import InputError, SettingError
from faintmorph.samples import standard_copies
from faintmorph.samples.labelled_images import load_labelled, load_labelled_image
from faintmorph.samples.labels import Labels
from faintmorph.samples.paper_copies import OutOfRangeError, paper_pair

#: The versions of a galaxy, besides the "rnd" and "max" copies of Vega-Ferrero et al. (2021). Tables call them views.
OBSERVED, AT_21, CROWDED = "as observed", "at r = 21", "at r = 21, crowded"
FAINTEST = 21.5  #: Vega-Ferrero et al. (2021) train a magnitude deeper than this, but score only to here

_FAINTEST_ORIGINAL = 19.0  # a fainter galaxy has too much noise and seeing of its own to be copied


class Version(NamedTuple):
    """A galaxy as observed, or one faint copy of it."""

    image: MultibandImage | None  #: None if it could not be read or made
    magnitude: float = math.nan  #: the r magnitude that a copy was given
    position: Position | None = None  #: of the galaxy, if it is not at the centre
    fwhm: float = math.nan  #: of a copy's PSF, in pixels
    out_of_range: bool = False  #: it could not be made, since the galaxy's redshift or band has no k+e correction

    @classmethod
    def of_copy(cls, copy: Observation, magnitude: float) -> Version:
        fwhm_arcsec = copy.fwhm_arcsec.get(copy.bands[copy.reference], math.nan)
        return cls(copy.centred(), magnitude, fwhm=fwhm_arcsec / (copy.pixel_scale_arcsec or math.nan))


#: The copies that every galaxy has a row for, even if they cannot be made.
UNMADE = dict.fromkeys((AT_21, CROWDED), Version(None, standard_copies.MAGNITUDE))


def observed_version(labels: Labels, row: int, *, colour: bool) -> Version:
    """A galaxy as it was observed."""
    try:
        image, position = load_labelled_image(labels, row, colour=colour)
    except InputError, SettingError:
        return Version(None)
    return Version(image, position=position)


def can_be_copied(places: Places[MultibandImage], measured: np.ndarray, *, centred: bool) -> np.ndarray:
    """Not if a galaxy is faint already, or if what was measured at its position is the edge of another."""
    distances = np.hypot(measured["x"] - places.x, measured["y"] - places.y)
    elsewhere = (distances > CENTRE_RADII * measured["radius"]) & (not centred)
    magnitudes = [
        places.images[image].magnitude(flux) for image, flux in zip(places.image_of, measured["flux"], strict=True)
    ]
    return ~(elsewhere | np.greater(magnitudes, _FAINTEST_ORIGINAL))


def faint_versions(labels: Labels, row: int, seed: int, *, paper: bool = True) -> dict[str, Version]:
    """A galaxy's copies at r = 21 and, with `paper`, its "rnd" and "max" copies, by those names.

    The random draws depend only on the seed and the id, so every model is scored on the same images.
    """
    versions = dict(UNMADE)
    try:
        original, rng = load_labelled(labels, row), np.random.default_rng([seed, *labels.id[row].encode()])
        for name, copy in zip((AT_21, CROWDED), standard_copies.standard_copies(original, rng), strict=True):
            versions[name] = Version.of_copy(copy, standard_copies.MAGNITUDE)
        if paper:
            late = labels.targets[LATE_TYPE.name][row]
            pair = paper_pair(original, labels.z[row], late, Conditions(), rng, brighter_than=FAINTEST)
            versions |= {name: Version.of_copy(*copy) for name, copy in pair.items()}
    except OutOfRangeError:
        versions["rnd"] = versions["max"] = Version(None, out_of_range=True)
    except InputError, SettingError:
        pass  # a version that is left without an image is scored as unclassified
    return versions
