"""The model card's figures that `evaluate` does not give.

    python benchmarks/accuracy.py LINEAR_LABELS [MODEL]

LINEAR_LABELS is a label table of real FITS stamps, with a `survey` column in which DES marks faint early types.
"""

import sys

import numpy as np
from astropy.table import Table
from common import made, show, survey
from scipy import ndimage

import faintmorph
from faintmorph import Status
from faintmorph.inference import flags
from faintmorph.redshifting import Conditions
from faintmorph.redshifting.des_galaxies import DES_PIXEL_SCALE
from faintmorph.samples import standard_copies
from faintmorph.samples.labelled_images import load_labelled
from faintmorph.samples.labels import read_labels
from faintmorph.samples.paper_copies import faint_copy

ETG, LTG = flags.ETG, flags.LTG

EQUAL = {"etg_share": 0.5, "edge_on_share": 0.5}  # balanced accuracies are for equal classes

NON_GALAXIES = 1300  # stars, and as many random places
RANDOM_PLACE_ARCSEC = 25  # north of a galaxy: clear of it, and on the same tile
COPIES_PER_GALAXY = 5
FIRST_GUESS_ARCSEC_PER_PIXEL = 0.2  # from a measured radius to the radius before seeing
RADIUS_STEPS = 4


def called_type(catalogue):
    """For each row ETG, LTG or UNCLASSIFIED, however sure."""
    flag = np.asarray(catalogue["FLAG_LTG"])
    return np.select([flags.is_early(flag), flags.is_late(flag)], [ETG, LTG], flags.UNCLASSIFIED)


def called_edge_on(catalogue):
    """For each row NOT_EDGE_ON, EDGE_ON or UNCLASSIFIED, however sure."""
    return np.minimum(catalogue["FLAG_EdgeOn"], flags.EDGE_ON)


def unclassified_fraction(catalogue):
    return np.mean(called_type(catalogue) == flags.UNCLASSIFIED)


def recalls(called, truth):
    """The recall of each class, and their mean. An unclassified galaxy counts as wrong."""
    each = [np.mean(called[truth == label] == label) for label in (0, 1)]
    return [f"{value:.3f}" for value in (*each, np.mean(each))]


def mock_tiles(model):
    tiles = survey() / "tiles"
    truth = Table.read(survey() / "catalog.fits", mask_invalid=False)
    result = faintmorph.classify(tiles, catalog=truth, model=model, **EQUAL)
    subsets = {
        "all": np.ones(len(truth), bool),
        "r from 21 to 21.5": truth["MAG_AUTO_R"] > 21,
        "plain n = 4 and n = 1": np.isin(truth["SERSIC_N"], (1, 4)),
    }
    rows = []
    for scheme, called, labels in (
        ("Type", called_type(result), truth["TRUE_LTG"]),
        ("Edge-on", called_edge_on(result), truth["TRUE_EDGE_ON"]),
    ):
        for name, subset in subsets.items():
            labelled = np.sum(subset & (labels >= 0))
            rows.append((f"{scheme}, {name}", f"{labelled:,}", *recalls(called[subset], labels[subset])))
    show("Mock tiles", ["", "Galaxies", "ETG, or not edge-on", "LTG, or edge-on", "Balanced accuracy"], rows)

    stars = Table.read(survey() / "stars.fits")[:NON_GALAXIES]
    random_places = truth[:NON_GALAXIES].copy()
    random_places["DEC"] += RANDOM_PLACE_ARCSEC / 3600
    fractions = {
        "Stars": unclassified_fraction(faintmorph.classify(tiles, catalog=stars, model=model)),
        "Random places": unclassified_fraction(faintmorph.classify(tiles, catalog=random_places, model=model)),
        "Galaxies, as not a galaxy": np.mean(result["STATUS"] & Status.NOT_A_GALAXY != 0),
        "Galaxies, for any reason": unclassified_fraction(result),
    }
    show("Flags of -1 on mock tiles", list(fractions), [[f"{fraction:.1%}" for fraction in fractions.values()]])


def dimmed_like(faint_galaxies, labels, conditions, rng):
    """Each labelled galaxy at the magnitude and measured radius of several of the faint galaxies."""
    copies = []
    for row in range(len(labels)):
        source = load_labelled(labels, row)
        for faint in faint_galaxies[rng.choice(len(faint_galaxies), COPIES_PER_GALAXY, replace=False)]:
            radius_arcsec = FIRST_GUESS_ARCSEC_PER_PIXEL * faint["FLUX_RADIUS_R"]
            for _ in range(RADIUS_STEPS):
                copy = faint_copy(source, faint["MAG_AUTO_R"], conditions, rng, radius_arcsec)
                radius_arcsec *= standard_copies.radius_correction(faint["FLUX_RADIUS_R"] / copy.measurement.radius)
            copies.append(copy.pixels)
    return copies


def real_flux(path, model):
    labels = read_labels([path])
    result = faintmorph.classify(list(labels.file), stamps=True, model=model, **EQUAL)
    red, late_types = result[labels.survey == "DES"], labels[labels.targets["ltg"] == 1]
    rng = np.random.default_rng(0)
    rows = [("DES red galaxies called ETG", f"{np.sum(called_type(red) == ETG)} of {len(red)}")]
    psf = standard_copies.PSF
    copies = dimmed_like(red, late_types, Conditions(target_psf=psf), rng)
    told = (psf.fwhm_arcsec / DES_PIXEL_SCALE, psf.beta)
    stay = called_type(faintmorph.classify(copies, psf=told, model=model, **EQUAL)) == LTG
    rows.append(("Late types that stay LTG when as faint", f"{stay.mean():.1%} of {len(stay)} copies"))

    stamps = [load_labelled(labels, row).pixels for row in range(len(labels))]
    changes = {
        "turned by 90 degrees": lambda cube: np.rot90(cube, axes=(1, 2)),
        "mirrored": lambda cube: cube[..., ::-1],
        "turned by 30 degrees": lambda cube: ndimage.rotate(cube, 30, (1, 2), cval=np.nan),
        "enlarged 1.5 times": lambda cube: ndimage.zoom(cube, (1, 1.5, 1.5)),
        "recoloured": lambda cube: cube * rng.uniform(0.1, 10, (len(cube), 1, 1)),
    }
    before = called_type(faintmorph.classify(stamps, model=model))
    for name, change in changes.items():
        same = called_type(faintmorph.classify(list(map(change, stamps)), model=model)) == before
        rows.append((f"The same type when {name}", f"{same.sum()} of {len(same)}"))
    show("Real flux", ["", ""], rows)


def corrected_etg_fraction(model):
    rows = []
    for seed in range(200, 210):
        folder = made(f"share-{seed}", "mock", "--size", 3500, "--galaxies", 700, "--etg-share", 0.12, "--seed", seed)
        result = faintmorph.classify(folder / "tiles", catalog=folder / "catalog.fits", model=model)
        called = called_type(result)
        called_early = np.mean(called[called != flags.UNCLASSIFIED] == ETG)
        # The report's last line gives the corrected fraction between its first comma and the next full stop.
        corrected = faintmorph.report(result, model=model).summary[-1].split(", ")[1].split(". ")[0]
        rows.append((seed, f"{called_early:.1%}", corrected))
    show("Mock surveys with 12% early types", ["Seed", "Called ETG", "Corrected"], rows)


if __name__ == "__main__":
    model_folder = sys.argv[2] if len(sys.argv) > 2 else None
    mock_tiles(model_folder)
    real_flux(sys.argv[1], model_folder)
    corrected_etg_fraction(model_folder)
