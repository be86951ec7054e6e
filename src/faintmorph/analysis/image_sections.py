"""The report's sections that need the images: the galleries, the measured structure, and the injected galaxies."""

import numpy as np

from faintmorph.analysis import comparisons, pixels
from faintmorph.analysis.image_sample import ImageSample
from faintmorph.analysis.results import Results
from faintmorph.images.surveys import Survey
from faintmorph.inference.model import Model
from faintmorph.plotting.page import Item, Section
from faintmorph.runtime.paths import PathLike

_USUAL_CONCENTRATION = 3.0  # stands in for the median of a class that has no measured galaxy


def _gallery_section(seen: pixels.GalleriesAndStructure) -> Section:
    caption = (
        "The paper's figure 16: a random galaxy of each class, 10 half-light radii across, with its probabilities."
    )
    items = [
        Item("figure16", caption, seen.classes),
        Item("least_secure", "The galaxies whose type is most in doubt.", seen.least_secure),
    ]
    return Section("Galaxies by class", [], items)


def _concentration_divide(sample: Results, concentration: np.ndarray) -> float:
    """Midway between the robust classes' medians. Seeing shifts every concentration, so no fixed value would do."""
    medians = []
    for in_class in (sample.robust_early, sample.robust_late):
        measured = concentration[in_class & np.isfinite(concentration)]
        medians.append(np.median(measured) if measured.size else _USUAL_CONCENTRATION)
    return round(float(np.mean(medians)), 2)


def _structure_section(sample: Results, concentration: np.ndarray, ellipticity: np.ndarray) -> Section:
    divide = _concentration_divide(sample, concentration)
    text = (
        f"Concentration, C = 5 log(r80 / r20), and ellipticity were measured on {len(sample):,} random galaxies. "
        "Early types should be more concentrated, and edge-on galaxies flatter. Seeing is not removed: it makes "
        "small galaxies rounder and draws the classes together, so expect lower shares than from fitted profiles."
    )
    items = [
        Item(
            "measured_figure14",
            "After the paper's figure 14.",
            comparisons.structure_figure(sample, concentration, ellipticity, "Concentration", divide),
        ),
        Item(
            "measured_structure",
            "After the paper's section 5.2. C is divided midway between the classes' medians, so 50% is no separation.",
            comparisons.structure_table(sample, concentration, ellipticity, "C", divide),
        ),
    ]
    return Section("Measured structure", [text], items)


def _seeing_by_tile(results: Results) -> dict[str, float]:
    """Each tile's median PSF_FWHM, where the catalogue has one."""
    known = results[np.isfinite(results.psf_fwhm)]
    return {known.tile_names[tile]: float(np.median(known.psf_fwhm[known.tile == tile])) for tile in set(known.tile)}


def _injection_section(results: Results, images: ImageSample, model: Model | None, rng: np.random.Generator) -> Section:
    title = "Injected galaxies"
    injected = []
    if model:
        priors, seeing = results.priors, _seeing_by_tile(results[images.rows])
        injected = pixels.inject(
            images.tiles, model, priors.etg_share, rng, edge_on_share=priors.edge_on_share, seeing_arcsec=seeing
        )
    if not len(injected):
        return Section(title, ["Not done: it needs images with a WCS and a zero point, and the catalogue's own model."])
    text = (
        f"{len(injected):,} mock galaxies of known class were shrunk, dimmed, given their tile's seeing, "
        "added to these images at random places, and classified. This tests the images' noise, masks and "
        "crowding. Mock galaxies are easier than real ones, so these shares are upper limits. An unclassified "
        "one counts as lost."
    )
    recovery = pixels.recovery_table(injected)
    items = [
        Item("recovery_figure", "With 95% intervals.", pixels.recovery_figure(recovery)),
        Item("recovery", "The same as numbers.", recovery),
    ]
    return Section(title, [text], items)


def image_sections(
    results: Results, paths: list[PathLike], survey: Survey | None, model: Model | None, rng: np.random.Generator
) -> list[Section]:
    """The three sections, or none if no galaxy is classified. `model` is the catalogue's own, if it is at hand."""
    images = ImageSample(results, paths, survey, rng)
    if not images.rows.size:
        return []
    seen = pixels.look(results, images, rng)
    return [
        _gallery_section(seen),
        _structure_section(results[seen.rows], seen.concentration, seen.ellipticity),
        _injection_section(results, images, model, rng),
    ]
