"""The batch of postage stamps that travels from cutting to prediction."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from faintmorph.images.resampling import Stamp
from faintmorph.measure.psf import Psf


@dataclass(frozen=True)
class StampBatch:
    """Galaxies with the same number of bands, each resampled so that its half-light radius spans the same pixels."""

    pixels: np.ndarray  #: (n, band, y, x), with NaN where nothing is known
    radii: np.ndarray  #: (n,): the half-light radius that each was cut by, in its image's own pixels
    clipped: np.ndarray  #: (n, band): the stamp runs off its image
    masked: np.ndarray  #: (n, band): the stamp holds unknown pixels
    psfs: Sequence[Sequence[Psf]]  #: (n, band), on the reference band's pixels; empty where none is known
    status: np.ndarray  #: (n,): the bits that each earned when it was measured
    resolved: np.ndarray  #: (n,): the PSF shows that it is no star, so the networks are not asked

    @classmethod
    def of(
        cls,
        stamps: Sequence[Sequence[Stamp]],
        radii: Sequence[float] | np.ndarray,
        *,
        psfs: Sequence[Sequence[Psf]] = (),
        status: Sequence[int] | int = 0,
        resolved: Sequence[bool] | bool = False,
    ) -> "StampBatch":
        """The batch of these galaxies, each a sequence of one stamp for each band."""
        return cls(
            pixels=np.array([[stamp.pixels for stamp in bands] for bands in stamps]),
            radii=np.asarray(radii),
            clipped=np.array([[stamp.clipped for stamp in bands] for bands in stamps]),
            masked=np.array([[stamp.masked for stamp in bands] for bands in stamps]),
            psfs=psfs,
            status=np.broadcast_to(status, len(stamps)),
            resolved=np.broadcast_to(resolved, len(stamps)),
        )

    def __len__(self) -> int:
        return len(self.pixels)
