"""From stamps to network input: the one way, shared by training, evaluation and classification."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from faintmorph.images.gaps import fill_gaps
from faintmorph.images.resampling import warp
from faintmorph.inference.batch import StampBatch
from faintmorph.runtime.errors import require_choice

_BLOCK = 4  # sky and noise are measured on means of 4 x 4 pixels, which are nearly independent
_RESOLVED_RADIUS = 8.0  # pixels; all larger galaxies look alike to the network
_SKY_BLOCKS = 0.4  # the fraction of the blocks, farthest from the centre, that gives the sky level


@dataclass(frozen=True)
class InputSettings:
    """How a model wants its input. Stored in the model folder.

    A stamp is `field` half-light radii across and `size` pixels on a side. With `kind` "aligned" the bands are merged
    and turned so that the major axis lies along x, and the network sees five planes of half the stamp's size: the
    inner half, its departure from point symmetry, its fine structure, the whole stamp binned, and a constant that tells
    how few pixels the galaxy spans. With "paper" it sees three bands, each divided by its maximum.
    """

    kind: str = "aligned"
    size: int = 64
    field: float = 11.4
    softening: float = 0.1

    def __post_init__(self) -> None:
        require_choice("kind of network input", self.kind, ("aligned", "paper"))

    @property
    def colour(self) -> bool:
        """Whether the network sees the bands apart."""
        return self.kind == "paper"

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of one galaxy's input."""
        return (3, self.size, self.size) if self.colour else (5, self.size // 2, self.size // 2)


@dataclass(frozen=True)
class MergedStamps:
    """Stamps with the sky removed, gaps filled and the bands merged, and what was seen on the way."""

    image: np.ndarray  #: (n, y, x), scaled so that the mean within the half-light radius is 1
    bands: np.ndarray  #: (n, band, y, x), each in its own units
    usable: np.ndarray  #: (n, band): the band's centre is known
    snr: np.ndarray  #: of the flux within the half-light radius, all bands together
    surround: np.ndarray  #: the median of `image` at about two half-light radii
    compactness: np.ndarray  #: the fraction of the flux within the half-light radius that lies within 0.4 of it
    neighbour: np.ndarray  #: a comparable source lies within 3.5 half-light radii


@cache
def _radii(size: int, field: float) -> np.ndarray:
    """Each pixel's distance from the centre, in half-light radii."""
    axis = (np.arange(size) - (size - 1) / 2) * field / size
    return np.hypot(axis[:, None], axis).astype(np.float32)


def _binned(images: np.ndarray, factor: int) -> np.ndarray:
    side = images.shape[-1] // factor
    flat = images.reshape(-1, images.shape[-1])
    small = cv2.resize(flat, (side, len(flat) // factor), interpolation=cv2.INTER_AREA)
    return small.reshape(*images.shape[:-2], side, side)


def _median(values: np.ndarray) -> np.ndarray:
    """The median of the last axis, ignoring NaN. It is many times faster than `np.nanmedian` on short rows."""
    ordered = np.sort(values, axis=-1)
    count = np.isfinite(ordered).sum(axis=-1, keepdims=True)
    low, high = (np.take_along_axis(ordered, np.maximum(at, 0), -1) for at in ((count - 1) // 2, count // 2))
    return (low + high)[..., 0] / 2


def _mean_within(images: np.ndarray, region: np.ndarray) -> np.ndarray:
    return images[..., region].mean(axis=-1, dtype=np.float64).astype(np.float32)


def _roughness(images: np.ndarray) -> np.ndarray:
    """Double differences of pixels two apart, which cancel smooth light and are little biased by correlated noise."""
    return np.abs(images[..., 2:, 2:] - images[..., :-2, 2:] - images[..., 2:, :-2] + images[..., :-2, :-2]) / 2


def _sky_and_noise(stamps: np.ndarray, field: float) -> tuple[np.ndarray, np.ndarray]:
    """Each stamp's sky level, and the scatter of one block's mean."""
    blocks = _binned(stamps, _BLOCK)
    radii = _radii(blocks.shape[-1], field)
    inwards = np.argsort(-radii, axis=None)
    ordered, distance = blocks.reshape(*blocks.shape[:-2], -1)[..., inwards], radii.ravel()[inwards]
    seen = np.cumsum(np.isfinite(ordered), axis=-1)
    limit = distance[np.argmax(seen >= _SKY_BLOCKS * seen[..., -1:], axis=-1)]
    sky = _median(np.where(distance >= limit[..., None], ordered, np.nan))

    outer = _roughness(blocks)[..., radii[1:-1, 1:-1] > 2.8]
    noise = _median(outer)
    # Where the galaxy fills what is known of the stamp, only the finest scales are left for the noise to show in.
    skyless = np.isfinite(outer).mean(axis=-1) < 0.25
    noise[skyless] = _median(_roughness(stamps[skyless]).reshape(-1, (stamps.shape[-1] - 2) ** 2)) / 2
    return np.nan_to_num(sky), np.nan_to_num(noise) * np.float32(1.4826)


def merge_bands(stamps: np.ndarray, field: float) -> MergedStamps:
    """Remove the sky and the colour from stamps shaped (n, band, y, x), which are left unchanged.

    Each band is divided by the galaxy's own flux in it and weighted by its squared signal-to-noise ratio. That is the
    least noisy sum, and it does not change when a band is multiplied by a constant.
    """
    stamps = np.ascontiguousarray(stamps, np.float32)
    radii = _radii(stamps.shape[-1], field)
    core = radii < 1
    gaps = np.isnan(stamps)
    usable = (_mean_within(gaps, radii < 0.5) < 0.3) & (_mean_within(gaps, core) < 0.4)
    sky, block_noise = _sky_and_noise(stamps, field)
    bands = stamps - sky[..., None, None]
    bands[~usable] = 0
    for index in np.argwhere(gaps.any(axis=(-2, -1)) & usable):
        fill_gaps(bands[tuple(index)])

    level = _mean_within(bands, core).astype(np.float64)
    noise = np.maximum(block_noise * _BLOCK / np.sqrt(core.sum()), 1e-5 * np.abs(level))
    noise[noise == 0] = np.inf
    band_snr = np.maximum(level, 0) / noise
    snr = np.sqrt((band_snr**2).sum(axis=1))
    weights = (band_snr / noise / np.maximum(snr, 1e-6)[:, None] ** 2).astype(np.float32)
    image = np.einsum("nb,nbyx->nyx", weights, bands)

    blocks = _binned(image, _BLOCK)
    block_radii = _radii(blocks.shape[-1], field)
    excess = (blocks - blocks[:, ::-1, ::-1])[:, (block_radii > 1.4) & (block_radii < 3.5)].max(axis=1)
    return MergedStamps(
        image=image,
        bands=bands,
        usable=usable,
        snr=snr.astype(np.float32),
        surround=_median(blocks[:, (block_radii > 1.5) & (block_radii < 2.5)]),
        compactness=_mean_within(image, radii < 0.4) * (radii < 0.4).sum() / core.sum(),
        neighbour=(excess > 0.7) & (excess * snr > 18),
    )


def _principal_axes(images: np.ndarray, field: float) -> tuple[np.ndarray, np.ndarray]:
    """Each galaxy's centre, as an offset (n, 2), and the matrix (n, 2, 2) whose columns are its major and minor axes.

    The axes point to the brighter side, so a turned or mirrored stamp gives the same frame.
    """
    size = images.shape[-1]
    inner = slice(size // 4, size - size // 4)
    radius = size / field
    axis = np.arange(size // 2) - (size // 2 - 1) / 2
    window = np.exp(-0.5 * (axis / (1.1 * radius)) ** 2)
    powers = np.stack([window * axis**order for order in range(4)]).astype(np.float32)
    light = np.clip(images[:, inner, inner], -3, 3)
    m = (powers @ light @ powers.T).astype(float)  # m[:, j, i] is the windowed moment of y^j x^i
    m /= np.maximum(m[:, :1, :1], 1e-6)
    x, y = m[:, 0, 1], m[:, 1, 0]
    angle = 0.5 * np.arctan2(2 * (m[:, 1, 1] - x * y), m[:, 0, 2] - x * x - m[:, 2, 0] + y * y)
    axes = np.stack([np.stack([np.cos(angle), -np.sin(angle)], -1), np.stack([np.sin(angle), np.cos(angle)], -1)], 1)
    lopsided = np.stack([m[:, 0, 3] + m[:, 2, 1], m[:, 3, 0] + m[:, 1, 2]], -1)
    axes *= np.where(np.einsum("ni,nij->nj", lopsided, axes) < 0, -1, 1)[:, None]

    narrow = np.exp(-0.5 * (axis / (0.5 * radius)) ** 2)
    pair = np.stack([narrow, narrow * axis]).astype(np.float32)
    c = (pair @ images[:, inner, inner] @ pair.T).astype(float)
    # The narrow window pulls the centroid about two thirds of the way back to the stamp's centre.
    centre = 2.5 * np.stack([c[:, 0, 1], c[:, 1, 0]], -1) / np.maximum(c[:, 0, :1], 1e-6)
    return np.clip(centre, -radius / 2, radius / 2), axes


def preprocess(batch: StampBatch, settings: InputSettings) -> tuple[MergedStamps, np.ndarray]:
    """The batch with its bands merged, and the networks' float32 input, shaped (n, *settings.shape)."""
    merged = merge_bands(batch.pixels, settings.field)
    return merged, _three_bands(merged) if settings.colour else _five_planes(merged, batch.radii, settings)


def _five_planes(merged: MergedStamps, radii: np.ndarray, settings: InputSettings) -> np.ndarray:
    """The input of the default recipe, for stamps that were cut by `radii` pixels."""
    side = settings.size // 2
    inner, whole = np.empty((2, len(merged.image), side, side), np.float32)
    binned = _binned(merged.image, 2)
    for index, (centre, axes) in enumerate(zip(*_principal_axes(merged.image, settings.field), strict=True)):
        inner[index] = warp(merged.image[index], axes, side, shift=centre)
        whole[index] = warp(binned[index], axes, side, shift=centre / 2, cubic=False)
    inner = 0.5 * np.arcsinh(inner / (3 * settings.softening))
    planes = np.empty((len(inner), *settings.shape), np.float32)
    planes[:, 0] = inner
    planes[:, 1] = np.tanh(4 * (inner - inner[:, ::-1, ::-1]))
    planes[:, 2] = np.tanh(10 * (inner - np.array([cv2.GaussianBlur(each, (5, 5), 1.2) for each in inner])))
    planes[:, 3] = 0.5 * np.arcsinh(whole / settings.softening)
    # Surveys sample their seeing with 3 or 4 pixels, so this says how much of the profile's shape is the PSF's.
    planes[:, 4] = (7.4 / np.clip(np.nan_to_num(radii), 1.5, _RESOLVED_RADIUS) - 1.5)[:, None, None]
    return planes


def _three_bands(merged: MergedStamps) -> np.ndarray:
    """The input of Vega-Ferrero et al. (2021).

    Fewer than three usable bands are repeated; of more, the first, middle and last are taken.
    """
    planes = np.zeros((len(merged.bands), 3, *merged.bands.shape[-2:]), np.float32)
    for three, bands, usable in zip(planes, merged.bands, merged.usable, strict=True):
        if usable.any():
            present = bands[usable]
            three[:] = present[[0, len(present) // 2, -1]]
    return planes / np.maximum(planes.max(axis=(2, 3), keepdims=True), np.float32(1e-30))
