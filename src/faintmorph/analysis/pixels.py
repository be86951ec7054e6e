"""What a report learns from the images themselves: galleries, measured structure, and injected galaxies."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure

from faintmorph.analysis import galleries
from faintmorph.analysis.image_sample import TILE_COUNT, ImageSample
from faintmorph.analysis.intervals import Fraction, wilson
from faintmorph.analysis.results import Results
from faintmorph.images.multiband import MultibandImage
from faintmorph.images.opening import open_tile
from faintmorph.images.tiles import Plane, Tile
from faintmorph.inference import flags
from faintmorph.inference.model import Model
from faintmorph.inference.outputs import SCHEMES
from faintmorph.inference.prediction import answer_columns
from faintmorph.inference.priors import Priors
from faintmorph.measure.psf import DEFAULT_BETA
from faintmorph.measure.shape import measure_structure
from faintmorph.pipeline.classifier import Classifier, Galaxy
from faintmorph.plotting import plots
from faintmorph.plotting.page import Gallery, Thumbnail
from faintmorph.plotting.table_text import rows_table
from faintmorph.plotting.thumbnails import thumbnail_image
from faintmorph.redshifting.des_galaxies import TYPICAL_COLOURS, counts, draw_radii
from faintmorph.redshifting.psf import Moffat
from faintmorph.samples.mock_templates import draw_mock_templates, mock_templates

_MOST_INJECTED, _MOST_INJECTED_PER_TILE = 600, 300
_MAGNITUDE_EDGES = (18, 19, 20, 21, 21.5, 22)  # each bin gets about the same number of injected galaxies
_STAMP_SIDE = 96  # pixels
_FEWEST_RADII_PER_STAMP = 12  # an injected galaxy is kept small enough for its stamp
_TILE_INTERIOR = (0.05, 0.95)  # the part of each side within which galaxies are injected
#: A row of pixels is decoded whole, so the injected galaxies share a few heights: this many on a tile this wide.
_STRIPS, _FULL_WIDTH = 10, 10_000


@dataclass(frozen=True)
class GalleriesAndStructure:
    """The report's two galleries, and the structure of a random sample of the catalogue."""

    classes: Gallery  #: figure 16 of Vega-Ferrero et al. (2021)
    least_secure: Gallery
    rows: np.ndarray  #: the sample's rows of the catalogue
    concentration: np.ndarray
    ellipticity: np.ndarray


def look(results: Results, images: ImageSample, rng: np.random.Generator) -> GalleriesAndStructure:
    """Make the galleries and measure a random sample, in one pass over the images.

    Parameters
    ----------
    results : Results
        The catalogue, from `read_results`.
    images : ImageSample
        The images that it was made from.
    rng : numpy.random.Generator
        The generator that chooses the galaxies.

    Returns
    -------
    GalleriesAndStructure
        The concentration and the ellipticity are not corrected for seeing, and are NaN where they cannot be measured.
    """
    classes = galleries.by_class(results, images.rows, rng)
    least_secure = galleries.least_secure(results, images.rows)
    shown = sorted(classes.rows | least_secure.rows)
    captions = galleries.captions(results, shown)
    sample = images.sample(rng)

    thumbnails, structure = {}, {}
    for row, stamp, measurement in images.stamps(np.union1d(sample, np.array(shown, int))):
        structure[row] = measure_structure(measurement)
        if row in captions:
            thumbnails[row] = Thumbnail(thumbnail_image(stamp, measurement), captions[row])
    concentration, ellipticity = np.array([structure[row] for row in sample]).reshape(-1, 2).T
    return GalleriesAndStructure(
        classes.filled(thumbnails), least_secure.filled(thumbnails), sample, concentration, ellipticity
    )


def _draw_magnitudes(count: int, rng: np.random.Generator) -> np.ndarray:
    bins = rng.integers(len(_MAGNITUDE_EDGES) - 1, size=count)
    return rng.uniform(np.take(_MAGNITUDE_EDGES, bins), np.take(_MAGNITUDE_EDGES, bins + 1))


def _draw_positions(tile: Tile, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Random x and y, on a few strips of the tile, from the bottom up."""
    height, width = tile.reference.shape
    x = rng.uniform(*_TILE_INTERIOR, count) * width
    y = rng.uniform(*_TILE_INTERIOR, count) * height
    strips = y[: max(1, _STRIPS * _FULL_WIDTH // width)]
    return x, np.sort(np.resize(strips, count))


def _injected_stamps(
    tile: Tile, psf: Moffat, templates: np.ndarray, magnitudes: np.ndarray, rng: np.random.Generator
) -> Iterator[MultibandImage]:
    """For each template and r magnitude, a random stamp of the tile with that galaxy added at its centre."""
    scale = tile.reference.pixel_scale_arcsec
    assert scale is not None
    radii_arcsec = np.minimum(draw_radii(magnitudes, rng), _STAMP_SIDE / _FEWEST_RADII_PER_STAMP * scale)
    unit_flux, galaxies = draw_mock_templates(templates, radii_arcsec, psf, scale, _STAMP_SIDE), {}
    for plane in tile.planes:
        flux = counts(magnitudes + TYPICAL_COLOURS.get(plane.band, 0), plane.zero_point or 0).astype(np.float32)
        galaxies[plane.band] = unit_flux * flux[:, None, None]
    x, y = _draw_positions(tile, len(templates), rng)
    with open_tile(tile) as image:
        for number in range(len(templates)):
            sky, _, _ = image.crop(x[number], y[number], _STAMP_SIDE)
            assert sky.tile is not None
            bands = zip(sky.tile.bands, sky.arrays(), strict=True)
            yield MultibandImage(tuple(pixels + galaxies[band][number] for band, pixels in bands))


def _is_calibrated(plane: Plane) -> bool:
    return plane.zero_point is not None and plane.pixel_scale_arcsec is not None


def inject(
    tiles: list[Tile],
    model: Model,
    etg_share: float | None,
    rng: np.random.Generator,
    *,
    edge_on_share: float | None = None,
    seeing_arcsec: Mapping[str, float] | None = None,
) -> Table:
    """Put mock galaxies of known class, one at a time, at random places on the images, and classify them.

    Each has a DES-like size for its magnitude, and its tile's seeing, which the model is told.

    Parameters
    ----------
    tiles : list of Tile
        The images. The first four that have a pixel scale and a zero point in every band are used.
    model : Model
        The model that classifies them.
    etg_share, edge_on_share : float or None
        The fractions that its probabilities are to assume, as for `classify`.
    rng : numpy.random.Generator
        The generator that chooses the galaxies and their places.
    seeing_arcsec : dict, optional
        The FWHM on each tile, by its name. By default it is the survey profile's.

    Returns
    -------
    astropy.table.Table
        For each galaxy, its r `magnitude`, its true `ltg` and `edge_on`, and its `FLAG_LTG` and `FLAG_EdgeOn`.
    """
    calibrated = [tile for tile in tiles if all(map(_is_calibrated, tile.planes))][:TILE_COUNT]
    library, classifier = mock_templates(), Classifier(model)
    all_templates, all_magnitudes, results = [], [], []
    for tile in calibrated:
        count = min(_MOST_INJECTED // len(calibrated), _MOST_INJECTED_PER_TILE)
        templates, magnitudes = rng.integers(len(library["images"]), size=count), _draw_magnitudes(count, rng)
        fwhm = (seeing_arcsec or {}).get(tile.name, tile.reference.seeing_arcsec)
        stamps = _injected_stamps(tile, Moffat(fwhm, DEFAULT_BETA), templates, magnitudes, rng)
        fwhm /= tile.reference.pixel_scale_arcsec or math.nan
        results.append(classifier.each(Galaxy(stamp, fwhm=fwhm) for stamp in stamps))
        all_templates += templates.tolist()
        all_magnitudes += magnitudes.tolist()

    priors = Priors(etg_share, edge_on_share).of_yes(np.array(all_magnitudes))
    answers = answer_columns(classifier.joined(results)["predictions"], model.settings, priors)
    truth = {scheme.name: library[scheme.name][np.array(all_templates, int)] for scheme in SCHEMES}
    predicted = {name: answers[name].values for name in ("FLAG_LTG", "FLAG_EdgeOn")}
    return Table({"magnitude": all_magnitudes, **truth, **predicted})


def recovery_table(injected: Table) -> Table:
    """The fraction of each class's injected galaxies that came back as that class. An unclassified one is lost.

    Parameters
    ----------
    injected : astropy.table.Table
        The galaxies, from `inject`.

    Returns
    -------
    astropy.table.Table
        One row for each class and bin of magnitude, with a 95% interval.
    """
    flag_ltg, flag_edge_on = injected["FLAG_LTG"], injected["FLAG_EdgeOn"]
    rows = []
    for name, in_class, recovered in (
        ("ETG", injected["ltg"] == 0, flags.is_early(flag_ltg)),
        ("LTG", injected["ltg"] == 1, flags.is_late(flag_ltg)),
        ("edge-on", injected["edge_on"] == 1, flag_edge_on >= flags.EDGE_ON),
        ("not edge-on", injected["edge_on"] == 0, flag_edge_on == flags.NOT_EDGE_ON),
    ):
        for low, high in pairwise(_MAGNITUDE_EDGES):
            in_bin = in_class & (injected["magnitude"] >= low) & (injected["magnitude"] < high)
            rows.append(
                {
                    "Class": name,
                    "Magnitude": f"{low:g} to {high:g}",
                    "Injected": int(np.sum(in_bin)),
                    **wilson(np.sum(in_bin & recovered), np.sum(in_bin)).columns("Recovered"),
                }
            )
    return rows_table(rows)


def recovery_figure(recovery: Table) -> Figure:
    """The table of `recovery_table`: the types on the left, and the orientations on the right."""
    figure, (left, right) = plots.panels(2)
    centres = np.array([(low + high) / 2 for low, high in pairwise(_MAGNITUDE_EDGES)])
    for axes, name, colour, marker, shift in (
        (left, "ETG", plots.ETG, "o", -0.03),
        (left, "LTG", plots.LTG, "s", 0.03),
        (right, "edge-on", plots.EDGE_ON, "o", -0.03),
        (right, "not edge-on", plots.BLACK, "s", 0.03),
    ):
        fractions = [Fraction.from_row(row, "Recovered") for row in recovery[recovery["Class"] == name]]
        plots.with_intervals(axes, centres + shift, fractions, name, colour, marker)
    for axes in (left, right):
        axes.set(xlabel="r magnitude", ylabel="Share recovered", ylim=(0, 1.03))
        plots.legend(axes, loc="lower left")
    return figure
