"""Noticing that a catalogue's radii are wrong as a whole, as when they are in another unit than was thought."""

import math

import numpy as np

from faintmorph.catalogs.units import ARCSEC_IN, PIXELS, pixels_in
from faintmorph.inference.status import Status
from faintmorph.pipeline.targets import TargetList
from faintmorph.runtime.errors import InputError

_FEWEST_ROWS = 5  # fewer only get their status
_ENOUGH_TO_STOP_EARLY = 200
_SAMPLE = 10_000  # rows, after which the radii are trusted
_EXPLAINED = 1.35  # the factor within which another unit must bring the radii to the measured ones


class WrongRadiiError(InputError):
    """Most of a catalogue's radii do not fit the light, so no finished work is worth keeping."""


class RadiusCheck:
    """Compares the stated radii with the measured ones, a tile at a time."""

    def __init__(self, targets: TargetList) -> None:
        self._targets = targets
        self._ratios: list[float] = []
        self._wrong = 0
        self._pixel_scale: float | None = None

    def add(self, rows: np.ndarray, predictions: np.ndarray, pixel_scale_arcsec: float | None) -> None:
        """Count the rows that have both radii."""
        stated = self._targets.radii_in_pixels(rows, pixel_scale_arcsec)
        if stated is not None and len(self._ratios) < _SAMPLE:
            both = (stated > 0) & np.isfinite(stated) & (predictions["radius"] > 0)
            self._ratios += (stated / predictions["radius"])[both].tolist()
            self._wrong += int(np.count_nonzero(predictions["status"][both] & Status.BAD_RADIUS))
            self._pixel_scale = pixel_scale_arcsec

    def _likely_cause(self, ratio: float) -> str:
        assumed = self._targets.radius_scale * pixels_in(self._targets.radius_unit, self._pixel_scale)
        units = [PIXELS, *ARCSEC_IN] if self._pixel_scale else [PIXELS]
        causes = {pixels_in(unit, self._pixel_scale) / assumed: unit for unit in units}
        factor = min(causes, key=lambda each: abs(math.log(ratio * each)))
        if abs(math.log(ratio * factor)) < math.log(_EXPLAINED):
            return f"They seem to be in {causes[factor]}: pass --radius-unit {causes[factor]}, or"
        if abs(math.log(ratio / 2)) < math.log(_EXPLAINED):
            return "They may be diameters or Petrosian radii, not half-light radii: pass"
        return "They must be half-light radii as seen, with the seeing in them: pass"

    def require_fit(self, *, finished: bool) -> None:
        """Raise `WrongRadiiError` if most are wrong. Before the run is `finished`, that takes more rows."""
        count = len(self._ratios)
        if count >= (_FEWEST_ROWS if finished else _ENOUGH_TO_STOP_EARLY) and 2 * self._wrong > count:
            ratio, targets = float(np.median(self._ratios)), self._targets
            raise WrongRadiiError(
                targets.name,
                f"the radii in {targets.radius}, taken to be in {targets.radius_unit}, are typically {ratio:.2g} times "
                f"the measured ones, and {self._wrong:,} of {count:,} do not fit. {self._likely_cause(ratio)} "
                "--radius-column none to do without them",
            )
