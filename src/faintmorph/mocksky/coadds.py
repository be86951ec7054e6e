"""Mock coadd tiles in the DES format, with their truth."""

import math
from dataclasses import dataclass
from pathlib import Path

import galsim
import numpy as np
from astropy.io import fits
from astropy.table import Table

from faintmorph.images.surveys import built_in
from faintmorph.images.wcs import Grid
from faintmorph.mocksky.galaxies import draw_galaxy, moffat, render
from faintmorph.redshifting.des_galaxies import (
    DES_PIXEL_SCALE,
    DES_ZERO_POINT,
    TYPICAL_COLOURS,
    counts,
    draw_magnitudes,
    draw_radii,
)
from faintmorph.redshifting.fourier import noise_field
from faintmorph.redshifting.noise import Noise
from faintmorph.redshifting.simulation import depth_sigma

FULL_SIDE, FULL_GALAXIES = 10_000, 2_600
BANDS = "gri"

_STEP = 0.98  # of a tile's side, so that neighbours overlap
_COLUMNS = 8
_START_DEC = -30.0
_SMALLEST_LISTED = 2.8  # pixels: the paper's cut
_STARS_PER_GALAXY, _FAINT_PER_PIXEL = 0.5, 2.5e-4
_MAX_STAMP = 600


@dataclass(frozen=True)
class Plan:
    """One tile's recipe."""

    number: int
    side: int
    galaxies: int
    etg_share: float
    brightest: float
    seed: int

    @property
    def centre(self) -> tuple[float, float]:
        """Tiles lie in rows from RA = 0, so the first of each row crosses it."""
        step = _STEP * self.side * DES_PIXEL_SCALE / 3600
        row, column = divmod(self.number, _COLUMNS)
        dec = _START_DEC + row * step
        return column * step / math.cos(math.radians(dec)) % 360, dec

    @property
    def name(self) -> str:
        """DES's form. Small tiles are too close for it to tell apart, so they are numbered too."""
        ra, dec = self.centre
        hours, arcmin = divmod(round(ra * 4), 60), divmod(round(abs(dec) * 60), 60)
        name = f"DES{hours[0]:02}{hours[1]:02}{'-' if dec < 0 else '+'}{arcmin[0]:02}{arcmin[1]:02}"
        return name if self.side >= FULL_SIDE // 2 else f"{name}m{self.number:03}"

    def wcs(self) -> dict[str, object]:
        scale, middle = DES_PIXEL_SCALE / 3600, (self.side + 1) / 2
        ra, dec = self.centre
        cards = {"RADESYS": "ICRS", "CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": ra, "CRVAL2": dec}
        return cards | {"CRPIX1": middle, "CRPIX2": middle, "CD1_1": -scale, "CD1_2": 0.0, "CD2_1": 0.0, "CD2_2": scale}


def _paste(image: np.ndarray, stamp: np.ndarray, x: int, y: int) -> None:
    """Add a stamp of odd side, centred on a pixel."""
    half = len(stamp) // 2
    top, left = max(y - half, 0), max(x - half, 0)
    target = image[top : y + half + 1, left : x + half + 1]
    target += stamp[top - y + half :, left - x + half :][: target.shape[0], : target.shape[1]]


def _seen_radius(stamp: np.ndarray, offset: tuple[float, float]) -> float:
    """The radius that holds half of a noiseless stamp's light."""
    axis = np.arange(len(stamp)) - len(stamp) // 2
    distance = np.hypot(axis[:, None] - offset[1], axis - offset[0]).ravel()
    order = np.argsort(distance)
    growth = np.maximum.accumulate(np.cumsum(stamp.ravel()[order]))
    return math.sqrt((np.interp(growth[-1] / 2, growth, np.arange(len(growth))) + 1) / math.pi)


class _Sky:
    """A tile's three bands, as its sources are added."""

    def __init__(self, plan: Plan, rng: np.random.Generator) -> None:
        self.plan, self.rng, self.des = plan, rng, built_in()["des"]
        seeing, beta = rng.uniform(0.9, 1.1), float(rng.choice([2.5, 3.0, 3.5]))
        self.psfs = {band: moffat(seeing * self.des.band_seeing_arcsec[band] / DES_PIXEL_SCALE, beta) for band in BANDS}
        self.images = {band: np.zeros((plan.side, plan.side), np.float32) for band in BANDS}
        self.rows: list[dict[str, object]] = []

    def _position(self) -> tuple[float, float]:
        """Clear of the overlaps, where a neighbouring tile, made apart from this one, would not show the source."""
        margin = (1 - _STEP) * self.plan.side + 2
        x, y = self.rng.uniform(margin, self.plan.side - 1 - margin, 2)
        return x, y

    def add(
        self, profile: galsim.GSObject | None, reach: float, magnitude: float, redness: float, truth: dict[str, object]
    ) -> bool:
        """Draw a galaxy, or with no profile a star. A galaxy that would fail the paper's cut in size is not drawn."""
        x, y = self._position()
        offset, side = (x - round(x), y - round(y)), 2 * min(math.ceil(reach), _MAX_STAMP // 2) + 1
        for band in "rgi":
            stamp = render(galsim.Convolve(profile, self.psfs[band]) if profile else self.psfs[band], side, offset)
            if band == "r":
                radius = _seen_radius(stamp, offset)
                if profile and radius <= _SMALLEST_LISTED:
                    return False
            _paste(
                self.images[band],
                stamp * np.float32(counts(magnitude + redness * TYPICAL_COLOURS[band])),
                round(x),
                round(y),
            )
        self.rows.append({"x": x, "y": y, "MAG_AUTO_R": magnitude, "FLUX_RADIUS_R": radius, **truth})
        return True

    def add_galaxies(self) -> None:
        rng, plan = self.rng, self.plan
        for magnitude in draw_magnitudes(plan.galaxies, plan.brightest, 21.5, rng):
            ltg = bool(rng.random() >= plan.etg_share)
            drawn = False
            while not drawn:
                galaxy, radius = draw_galaxy(ltg, rng), float(draw_radii(magnitude, rng)) / DES_PIXEL_SCALE
                truth = {"TRUE_LTG": galaxy.ltg, "TRUE_EDGE_ON": galaxy.edge_on, "KIND": galaxy.kind}
                truth |= {"SERSIC_N": galaxy.sersic_index, "AXIS_RATIO": galaxy.axis_ratio}
                redness = rng.normal(0.75 if ltg else 1.3, 0.2)
                drawn = self.add(
                    galaxy.profile.dilate(radius), (7 if ltg else 9) * radius + 10, magnitude, redness, truth
                )

    def add_stars(self) -> None:
        for magnitude in draw_magnitudes(
            round(_STARS_PER_GALAXY * self.plan.galaxies), 15.5, 21.5, self.rng, slope=0.15
        ):
            truth = {"TRUE_LTG": -1, "TRUE_EDGE_ON": math.nan, "KIND": "star", "SERSIC_N": math.nan, "AXIS_RATIO": 1.0}
            self.add(None, 16 + 8 * (21.5 - magnitude), magnitude, self.rng.uniform(0.3, 1.5), truth)

    def add_faint_neighbours(self) -> None:
        """Galaxies past the catalogue's limit, from a few shapes."""
        rng, side = self.rng, self.plan.side
        shapes = [draw_galaxy(True, rng).profile.dilate(rng.uniform(1, 2.5)) for _ in range(12)]
        stamps = [{band: render(galsim.Convolve(shape, self.psfs[band]), 31) for band in BANDS} for shape in shapes]
        for magnitude in draw_magnitudes(rng.poisson(_FAINT_PER_PIXEL * side**2), 21.7, 24.2, rng):
            shape, (x, y) = stamps[rng.integers(len(stamps))], rng.integers(0, side, 2)
            for band in BANDS:
                _paste(
                    self.images[band], shape[band] * np.float32(counts(magnitude + 0.7 * TYPICAL_COLOURS[band])), x, y
                )

    def observe(self, band: str, holes: list[tuple[slice, slice]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """SCI, MSK and WGT: with noise, interpolated columns, and holes in coverage."""
        rng, side, science = self.rng, self.plan.side, self.images.pop(band)
        fwhm = self.des.band_seeing_arcsec[band] / DES_PIXEL_SCALE
        sigma = depth_sigma(self.des.band_depth[band], fwhm, DES_ZERO_POINT) * rng.uniform(0.85, 1.15)
        for top in range(0, side, 1000):
            strip = science[top : top + 1000]
            strip += noise_field(Noise(sigma, self.des.noise_correlation), (1, len(strip), side), rng)[0]
        mask = np.zeros(science.shape, np.int32)
        for _ in range(max(1, side // 400)):
            x, top = int(rng.integers(1, side - 4)), int(rng.integers(0, side))
            box = slice(top, top + rng.integers(side // 20, side // 3)), slice(x, x + rng.integers(1, 4))
            mask[box] = 1
            science[box] = (science[box[0], x - 1, None] + science[box[0], box[1].stop, None]) / 2
        # Real weights vary smoothly, with fine scatter, which is what makes them slow to decompress.
        weight = rng.random(science.shape, np.float32)
        weight *= 0.004 / sigma**2
        weight += (1 + 0.03 * np.sin(np.arange(side, dtype=np.float32) / 700)) / np.float32(sigma**2)
        for hole in holes:
            science[hole] = weight[hole] = mask[hole] = 0
        return science, mask, weight


def _write_band(path: Path, planes: tuple[np.ndarray, ...], plan: Plan, band: str) -> None:
    header = fits.Header(list(plan.wcs().items()))
    header.update(
        BAND=band, FILTER=f"{band} DECam", TILENAME=plan.name, MAGZERO=DES_ZERO_POINT, ORIGIN="faintmorph mock"
    )
    rice: dict[str, object] = {
        "compression_type": "RICE_1",
        "quantize_level": 16,
        "quantize_method": 2,
        "dither_seed": 1 + plan.number % 9999,
    }
    plio: dict[str, object] = {"compression_type": "PLIO_1"}
    hdus = [
        fits.CompImageHDU(data, header, name, tile_shape=(1, plan.side), **options)
        for data, name, options in zip(planes, ("SCI", "MSK", "WGT"), (rice, plio, rice), strict=True)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(path)


def write_tile(folder: Path, plan: Plan) -> Table:
    """Write one tile's three files under `folder`, and return the truth of its galaxies and stars."""
    rng = np.random.default_rng([plan.seed, 0, plan.number])
    sky = _Sky(plan, rng)
    sky.add_galaxies()
    sky.add_stars()
    sky.add_faint_neighbours()
    truth = Table(rows=sky.rows)
    x, y = (np.asarray(truth[name]) for name in "xy")
    pixels = np.round([y, x]).astype(int)

    corners = rng.integers(0, plan.side, (3, 2))
    holes = [(slice(top, top + plan.side // 25), slice(left, left + plan.side // 30)) for top, left in corners]
    for band in BANDS:
        planes = sky.observe(band, holes)
        path = folder / "Y3A1" / "r0001" / plan.name / "p01" / "coadd" / f"{plan.name}_r0001p01_{band}.fits.fz"
        _write_band(path, planes, plan, band)
        near = [(slice(max(row - 4, 0), row + 5), slice(max(column - 4, 0), column + 5)) for row, column in pixels.T]
        truth[f"IMAFLAGS_ISO_{band.upper()}"] = np.array(
            [planes[1][box].any() or not planes[2][box].all() for box in near], np.int16
        )

    ra, dec = Grid(plan.wcs(), plan.name).to_sky(x, y)
    ids = 100_000_000 + 100_000 * plan.number + np.arange(len(truth))
    truth.add_columns([ids, ra, dec], [0, 0, 0], ["COADD_OBJECT_ID", "RA", "DEC"])
    truth["TILENAME"] = plan.name
    truth["EXTENDED_CLASS_COADD"] = np.where(truth["KIND"] == "star", 0, 3).astype(np.int16)
    truth["TRUE_EDGE_ON"] = np.nan_to_num(truth["TRUE_EDGE_ON"], nan=-1).astype(np.int16)
    truth.remove_columns(["x", "y"])
    return truth
