"""From cut stamps to probabilities, S/N and status."""

import math
from collections.abc import Sequence

import numpy as np

from faintmorph.images.multiband import MultibandImage
from faintmorph.images.resampling import Stamp
from faintmorph.inference.model import Model
from faintmorph.inference.preprocessing import merge_bands, network_input
from faintmorph.inference.status import Status
from faintmorph.measure.petrosian import Measurement
from faintmorph.samples.folds import FOLDS
from faintmorph.samples.labels import SCHEMES

#: One galaxy's result. `p` is (scheme, member), for equal classes. `radius` is in pixels.
VERDICT = np.dtype(
    [("p", "f4", (len(SCHEMES), FOLDS)), ("snr", "f4"), ("status", "i4"), ("radius", "f4"), ("magnitude", "f4")]
)

_BLANK_BELOW = 5.0  # sigma
_TOO_COMPACT, _TOO_FLAT = 0.85, 0.75  # a true half-light radius gives under 0.6 and under 0.4


def no_verdicts(count: int, status: int | np.ndarray = 0) -> np.ndarray:
    """Rows with nothing but a status."""
    verdicts = np.zeros(count, VERDICT)
    for name in ("p", "snr", "radius", "magnitude"):
        verdicts[name] = np.nan
    verdicts["status"] = status
    return verdicts


def judge(model: Model, cuts: Sequence[Sequence[Stamp]], radii: np.ndarray) -> np.ndarray:
    """Verdicts for galaxies that each have the same number of bands. `radii` are those they were cut by."""
    settings = model.settings
    merged = merge_bands(np.array([[cut.pixels for cut in bands] for bands in cuts]), settings.input.field)
    verdicts = no_verdicts(len(cuts))
    verdicts["radius"] = radii

    seen = merged.usable.any(axis=1)
    blank = seen & (merged.snr * (1 - merged.surround) < _BLANK_BELOW)
    source = seen & ~blank
    # Noise alone can push these ratios over their limits, so each needs a margin that shrinks with the S/N.
    margin = 4 / np.maximum(merged.snr, 1)
    misfit = source & ((merged.compactness > _TOO_COMPACT + margin) | (merged.surround > _TOO_FLAT + margin))
    conditions = {
        Status.CENTRE_MASKED: ~seen,
        Status.BLANK_SKY: blank,
        Status.BAD_RADIUS: misfit,
        Status.OUT_OF_RANGE: source & ((merged.snr < settings.min_snr) | (radii < settings.min_radius_pixels)),
        Status.CLIPPED: np.array([any(cut.clipped for cut in bands) for bands in cuts]),
        Status.NEIGHBOUR: source & merged.neighbour,
        Status.MISSING_BAND: seen & ~merged.usable.all(axis=1),
        Status.MASKED_PIXELS: (np.array([[cut.masked for cut in bands] for bands in cuts]) & merged.usable).any(axis=1),
    }
    for bit, applies in conditions.items():
        verdicts["status"][applies] |= bit
    verdicts["snr"][seen] = merged.snr[seen]

    if source.any():
        logits = model.logits(network_input(merged, radii, settings.input)[source])
        for at, scheme in enumerate(SCHEMES):
            head = logits[..., settings.heads.index(scheme)]
            verdicts["p"][source, at, : settings.members] = settings.calibration[scheme](head, merged.snr[source])
        if "impostor" in settings.heads:
            score = np.median(logits[..., settings.heads.index("impostor")], axis=1)
            verdicts["status"][np.flatnonzero(source)[score > settings.thresholds["impostor"]]] |= Status.NOT_A_GALAXY
    return verdicts


class StampJudge:
    """Takes centred galaxies one at a time, keeping only their small stamps, and judges them together."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._verdicts: list[np.ndarray] = []
        self._waiting: dict[int, list[tuple[int, list[Stamp], float]]] = {}

    def skip(self, status: Status) -> None:
        """Add a row that has nothing to look at."""
        self._verdicts.append(no_verdicts(1, status))

    def add(self, galaxy: MultibandImage, status: int = 0) -> Measurement:
        """Measure and cut a galaxy."""
        found = galaxy.measure()
        settings = self._model.settings.input
        # With no source to measure, a nominal stamp still tells blank sky from a masked centre.
        radius = found.radius if found.radius > 0 else math.nan
        cuts = galaxy.cut(found.x, found.y, settings.field * (radius if radius > 0 else 4.0), settings.size)
        self._waiting.setdefault(len(cuts), []).append((len(self._verdicts), cuts, radius))
        self._verdicts.append(no_verdicts(1, status))
        self._verdicts[-1]["magnitude"] = galaxy.magnitude(found)
        return found

    def verdicts(self) -> np.ndarray:
        """Every row so far, in order."""
        result = np.concatenate([no_verdicts(0), *self._verdicts])
        for waiting in self._waiting.values():
            rows, cuts, radii = (list(each) for each in zip(*waiting, strict=True))
            judged = judge(self._model, cuts, np.array(radii))
            judged["magnitude"] = result["magnitude"][rows]
            judged["status"] |= result["status"][rows]
            result[rows] = without_unmeasured(judged)
        return result


def without_unmeasured(verdicts: np.ndarray) -> np.ndarray:
    """Mark as blank sky, in place, the rows that were cut by a nominal radius because no source could be measured."""
    lost = np.isnan(verdicts["radius"]) & (verdicts["status"] & Status.CENTRE_MASKED == 0)
    verdicts["status"][lost] = Status.BLANK_SKY
    verdicts["p"][lost] = np.nan
    return verdicts
