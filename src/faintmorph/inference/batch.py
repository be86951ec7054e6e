"""The batch of postage stamps that travels from cutting to prediction."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from faintmorph.images.resampling import Stamp


@dataclass(frozen=True)
class StampBatch:
    """Galaxies with the same number of bands, each resampled so that its half-light radius spans the same pixels."""

    pixels: np.ndarray  #: (n, band, y, x), with NaN where nothing is known
    radii: np.ndarray  #: (n,): the half-light radius that each was cut by, in its image's own pixels
    clipped: np.ndarray  #: (n, band): the stamp runs off its image
    masked: np.ndarray  #: (n, band): the stamp holds unknown pixels

    @classmethod
    def of(cls, stamps: Sequence[Sequence[Stamp]], radii: Sequence[float] | np.ndarray) -> "StampBatch":
        """The batch of these galaxies, each a sequence of one stamp for each band."""
        return cls(
            pixels=np.array([[stamp.pixels for stamp in bands] for bands in stamps]),
            radii=np.asarray(radii),
            clipped=np.array([[stamp.clipped for stamp in bands] for bands in stamps]),
            masked=np.array([[stamp.masked for stamp in bands] for bands in stamps]),
        )

    def __len__(self) -> int:
        return len(self.pixels)
