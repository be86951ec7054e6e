"""Pictures of stamps, for people to look at."""

import numpy as np

from faintmorph.measure.background import border_sky

_BLUE_TO_RED_GAIN = np.array([1.9, 1.0, 0.72])  # makes a galaxy of middling g, r, i colours white


def to_rgb(bands: np.ndarray, *, in_flux: bool = True) -> np.ndarray:
    """Bands (band, y, x), from blue to red and on one zero point, as asinh-stretched uint8 (y, x, 3), top row first.

    The stretch follows the galaxy at the centre, so a bright neighbour burns out rather than darkening it.
    Without `in_flux`, the bands are taken to be balanced for the eye already, as those of a picture are.
    """
    bands = np.asarray([band for band in bands if np.isfinite(band).any()], np.float32).reshape(-1, *bands.shape[1:])
    if not len(bands):
        return np.zeros((*bands.shape[1:], 3), np.uint8)
    levels = np.array([border_sky(band) for band in bands])
    chosen = [0, len(bands) // 2, -1]
    gain = _BLUE_TO_RED_GAIN if in_flux and len(bands) >= 3 else np.ones(3)
    known = np.ma.masked_invalid((bands[chosen] - levels[chosen, 0, None, None]) * gain[:, None, None])
    light = known.mean(axis=0).filled(0)
    channels = np.where(np.ma.getmaskarray(known), light, known.data)  # a band's gap takes the others' light
    height, width = light.shape
    peak = float(light[height * 3 // 8 : -(height * 3 // 8) or None, width * 3 // 8 : -(width * 3 // 8) or None].max())
    noise = float(np.mean(levels[chosen, 1] * gain))
    soft = max(2.5 * noise, peak / 60, 1e-30)
    shown = np.arcsinh(light / soft) / np.arcsinh(max(peak / soft, 5))
    rgb = channels * np.where(light > 0, shown / np.maximum(light, 1e-30), 0)
    # Faint pixels fade to grey, where colour would only be noise.
    rgb = shown + (rgb - shown) * np.clip(light / (3 * soft), 0, 1)
    return (255 * np.clip(0.06 + 0.94 * rgb, 0, 1)).astype(np.uint8)[::-1, ::-1].transpose(1, 2, 0)
