"""Finding the sources of an image with sep, and telling which cannot be galaxies."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import sep
from scipy.spatial import KDTree

from faintmorph.runtime.errors import InputError

MIN_SNR = 21.0  #: below this a galaxy cannot be told from a star, or a pair of them

_THRESHOLD_SIGMA, _MIN_AREA = 1.5, 8
_LISTED_SNR = 8.0
_MESH = 256
_STAR_SNR, _FEWEST_STARS, _MANY_STARS = 40.0, 4, 30
_RADIUS_PER_FWHM = 0.62  # a star's half-light radius
_SATURATED_SIGMA = 2500
_CLUSTER_STARS, _CLUSTER_REACH = 9, 20  # that many stars within that many stellar radii
_PEAK_SIGMA, _MAX_REACH = 5.0, 1000


@dataclass(frozen=True)
class Sources:
    """Parallel arrays, in pixels and counts."""

    x: np.ndarray
    y: np.ndarray
    radius: np.ndarray
    flux: np.ndarray
    snr: np.ndarray
    star: np.ndarray
    artefact: np.ndarray
    crowded: np.ndarray


def _extract(image: np.ndarray, gaps: np.ndarray | None, name: object) -> tuple[np.ndarray, np.ndarray, float]:
    """Subtract the sky in place. Returns the objects, their segmentation and the noise."""
    # A small image gets one level for all of it: a mesh would follow any galaxy that fills it.
    mesh = [_MESH if length >= 4 * _MESH else length for length in image.shape]
    sky = sep.Background(image, mask=gaps, bw=mesh[1], bh=mesh[0])
    sky.subfrom(image)
    if gaps is not None:
        image[gaps] = 0
    sample = image[:: max(1, image.shape[0] // 500)]
    steps = np.abs(sample[:, 3:] - sample[:, :-3])[(sample[:, 3:] != 0) & (sample[:, :-3] != 0)]
    noise = min(float(sky.globalrms), 1.2 * float(np.median(steps)) / 0.954) if steps.size else 0.0
    noise = max(noise, 1e-6 * float(sample.max()), 1e-30)
    sep.set_extract_pixstack(max(300_000, min(image.size, 5_000_000)))
    sep.set_sub_object_limit(16_384)
    try:
        objects, segments = sep.extract(
            image, _THRESHOLD_SIGMA, err=noise, minarea=_MIN_AREA, filter_type="conv", deblend_cont=0.001,
            deblend_nthresh=24, segmentation_map=True,
        )  # fmt: skip
    except Exception as error:  # sep raises nothing narrower
        raise InputError(name, f"is too crowded to detect sources in ({error}); use --catalog") from error
    return objects, segments, noise


def _photometry(
    image: np.ndarray, segments: np.ndarray, objects: np.ndarray, ids: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Kron fluxes and half-light radii, as SExtractor's FLUX_AUTO and FLUX_RADIUS, with neighbours masked."""
    x, y, a, b = (objects[name] for name in "xyab")
    theta, own = objects["theta"].clip(-math.pi / 2, math.pi / 2), {"segmap": segments, "seg_id": ids}
    kron = np.nan_to_num(sep.kron_radius(image, x, y, a, b, theta, 6.0, **own)[0]).clip(1.4, 4)
    flux = sep.sum_ellipse(image, x, y, a, b, theta, 2.5 * kron, subpix=1, **own)[0]
    radius = sep.flux_radius(image, x, y, 2.5 * kron * a, 0.5, normflux=flux, subpix=3, **own)[0]
    return flux, radius


def _snr(flux: np.ndarray, radius: np.ndarray, noise: float) -> np.ndarray:
    return flux / 2 / (noise * np.sqrt(np.pi) * np.maximum(radius, 1))


def _stellar_radius(radius: np.ndarray, good: np.ndarray, expected: float) -> float:
    """The smallest size that many bright round sources share, or else the size expected from the survey's seeing."""
    sizes = np.sort(radius[good & (radius > 0.8) & (radius < 2.5 * expected + 1)])
    alike = np.searchsorted(sizes, sizes * 1.12) - np.arange(len(sizes))
    if not sizes.size or alike.max() < _FEWEST_STARS:
        return min(expected, float(np.median(sizes[:3]))) if sizes.size > 1 else expected
    first = int(np.argmax(alike >= max(_FEWEST_STARS, 0.5 * alike.max())))
    return float(np.median(sizes[(sizes >= sizes[first]) & (sizes < 1.2 * sizes[first])]))


def _made_of_stars(
    image: np.ndarray, x: float, y: float, radius: float, flux: float, stellar: float, noise: float
) -> bool:
    """Whether a source is a close blend of stars, or lies in a cluster of them. A spiral's knots count as neither.

    Stars are counted as peaks at the scale of the PSF, because deblending gives up where they are densest.
    """
    reach = min(max(_CLUSTER_REACH * stellar, 3 * radius), _MAX_REACH)
    box, left, bottom = _box(image, x, y, reach)
    detail = cv2.GaussianBlur(box, (0, 0), 0.55 * stellar) - cv2.GaussianBlur(box, (0, 0), 1.1 * stellar)
    scatter = noise * 0.35 / stellar  # of `detail`, for white noise
    rows, columns = np.nonzero(
        (detail > _PEAK_SIGMA * scatter) & (detail >= cv2.dilate(detail, np.ones((3, 3), np.uint8)))
    )
    as_stars = 18 * stellar**2 * detail[rows, columns]  # the flux of a point source of each peak's height
    distance = np.hypot(columns + left - x, rows + bottom - y)
    own = np.sort(as_stars[distance < 2.2 * radius])
    if radius < 3 * stellar and len(own) > 1 and own[-2] > 0.4 * own[-1] and own.sum() > 0.75 * flux:
        return True
    outshone = as_stars[distance > radius].sum() > 0.15 * box.sum()
    return bool(outshone and np.sum(distance < reach) >= _CLUSTER_STARS)


def _box(image: np.ndarray, x: float, y: float, reach: float) -> tuple[np.ndarray, int, int]:
    left, bottom = max(0, int(x - reach)), max(0, int(y - reach))
    return image[bottom : int(y + reach) + 2, left : int(x + reach) + 2], left, bottom


def _hosts(objects: np.ndarray, segments: np.ndarray, radius: np.ndarray, extended: np.ndarray) -> np.ndarray:
    """For each object, the large galaxy that it is a piece of, or itself.

    A piece lies within the galaxy's ellipse, touches its light, and is either much fainter or no nucleus of its own.
    """
    host = np.arange(len(objects))
    tree = KDTree(np.column_stack([objects["x"], objects["y"]]))
    large = np.flatnonzero(extended & (objects["flag"] & sep.OBJ_MERGED != 0))
    for at in large[np.argsort(-objects["flux"][large])]:
        galaxy = objects[at]
        reach = min(3.2 * galaxy["a"], 3.5 * radius[at] * math.sqrt(galaxy["a"] / galaxy["b"]))
        near = np.array(tree.query_ball_point((galaxy["x"], galaxy["y"]), reach), int)
        dx, dy = objects["x"][near] - galaxy["x"], objects["y"][near] - galaxy["y"]
        inside = galaxy["cxx"] * dx**2 + galaxy["cyy"] * dy**2 + galaxy["cxy"] * dx * dy < 3.2**2
        minor = (objects["flux"][near] < 0.1 * galaxy["flux"]) | (objects["peak"][near] < 0.25 * galaxy["peak"])
        blended = objects["flag"][near] & sep.OBJ_MERGED != 0
        pieces = near[inside & minor & blended & (host[near] == near) & (objects["flux"][near] < galaxy["flux"])]
        for piece in pieces if host[at] == at else []:
            each = objects[piece]
            box = segments[each["ymin"] : each["ymax"] + 1, each["xmin"] : each["xmax"] + 1]
            box[box == piece + 1] = at + 1
            host[piece] = at
    return host


def _over_subtracted(image: np.ndarray, x: float, y: float, radius: float, noise: float) -> bool:
    """Whether a deep hole lies right beside a source, as where a model was subtracted."""
    box, _, _ = _box(image, x, y, 4 * radius + 2 if radius < 10 else 0)
    smooth = cv2.blur(box, (3, 3))
    return bool(smooth.min() < -max(2.2 * noise, 0.03 * smooth.max()))


def find_sources(image: np.ndarray, seeing_pixels: float, name: object) -> Sources:
    """The sources of a float32 image in which NaN is unknown. The image is used as scratch space, and is changed."""
    gaps = ~np.isfinite(image)
    image[gaps] = 0
    objects, segments, noise = _extract(image, gaps if gaps.any() else None, name)
    ids = np.arange(1, len(objects) + 1, dtype=segments.dtype)
    solid = (
        (objects["flux"] > _LISTED_SNR * noise * np.sqrt(objects["npix"]))
        & (objects["b"] > 0)
        & np.isfinite(objects["theta"])
    )
    objects, ids = objects[solid], ids[solid]
    if not len(objects):
        return Sources(*(np.empty(0, kind) for kind in [float] * 5 + [bool] * 3))
    renumber = np.zeros(len(solid) + 1, segments.dtype)
    renumber[ids] = np.arange(1, len(ids) + 1)
    for rows in np.array_split(segments, max(1, len(segments) // 64)):
        rows[:] = renumber[rows]
    ids = renumber[ids]

    flux, radius = _photometry(image, segments, objects, ids)
    snr = _snr(flux, radius, noise)
    single = (snr > _STAR_SNR) & (objects["b"] > 0.7 * objects["a"])
    stellar = _stellar_radius(radius, single, _RADIUS_PER_FWHM * seeing_pixels)
    star = radius < stellar * (1.12 + 2 / np.maximum(snr, 1))

    # A saturated star is too wide for that test. It gives itself away by its peak or, where its core was interpolated
    # over, by being nearly as small as a star and brighter than any that is not saturated.
    if (single & star).sum() >= _MANY_STARS:
        star |= single & (radius < 3 * stellar) & (flux > 0.5 * np.quantile(flux[single & star], 0.98)) & (snr > 1000)
    peak = objects["peak"]
    star |= (peak > max(_SATURATED_SIGMA * noise, 0.3 * peak.max())) & (radius < 6 * stellar)
    # Blended stars are wide too, but each still has a star's core, which no galaxy's is as sharp as.
    peaks = objects["xcpeak"].astype(float), objects["ycpeak"].astype(float)
    x, y, _ = sep.winpos(image, *peaks, np.full(len(objects), 0.7 * stellar))
    inner, outer = (sep.sum_circle(image, x, y, each * stellar)[0] for each in (0.6, 1.2))
    sharpness = inner / np.where(outer > 0, outer, np.inf)
    if (single & star).sum() >= _FEWEST_STARS:
        star |= (sharpness > 0.93 * np.median(sharpness[single & star])) & (snr > 15)

    host = _hosts(objects, segments, radius, ~star & (objects["a"] > 2.5 * stellar))
    whole = host == np.arange(len(objects))
    if (grown := np.unique(host[~whole])).size:
        flux[grown], radius[grown] = _photometry(image, segments, objects[grown], ids[grown])
    # The nucleus is a better centre than the centroid of a lopsided outline, if the two are close.
    nucleus = np.hypot(x - objects["x"], y - objects["y"]) < 0.5 * radius
    x, y = np.where(nucleus, x, objects["x"]), np.where(nucleus, y, objects["y"])
    keep = whole & (flux > 0) & (radius > 0)
    x, y, radius, flux, star = (each[keep] for each in (x, y, radius, flux, star))
    snr = _snr(flux, radius, noise)
    artefact, crowded = np.zeros((2, len(x)), bool)
    for at in np.flatnonzero(~star & (snr >= MIN_SNR)):
        artefact[at] = _over_subtracted(image, x[at], y[at], radius[at], noise)
        crowded[at] = _made_of_stars(image, x[at], y[at], radius[at], flux[at], stellar, noise)
    return Sources(x, y, radius, flux, snr, star, artefact, crowded)
