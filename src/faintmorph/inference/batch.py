"""The batch of postage stamps that travels from cutting to prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from faintmorph.images.resampling import Stamp
from faintmorph.measure.psf import Psf, Psfs


class PsfDoubt(IntEnum):
    """How well a PSF is known."""

    SEEN = 0  #: in stars, or in an image of it
    STATED = 1  #: only its FWHM was given
    ASSUMED = 2  #: nothing gave it


@dataclass(frozen=True)
class StampBatch:
    """Galaxies with the same number of bands, each resampled so that its half-light radius spans the same pixels."""

    pixels: np.ndarray  #: (n, band, y, x), with NaN where nothing is known
    radii: np.ndarray  #: (n,): the half-light radius that each was cut by, in its image's own pixels
    clipped: np.ndarray  #: (n, band): the stamp runs off its image
    masked: np.ndarray  #: (n, band): the stamp holds unknown pixels
    psfs: Psfs | None  #: (n, band), on the reference band's pixels; None if the model needs none
    measured_band: np.ndarray  #: (n,): the index of the band that gave its centre and its radius
    psf_doubt: np.ndarray  #: (n,): a `PsfDoubt`
    from_picture: np.ndarray  #: (n,): its flux was recovered from a JPEG or PNG image, which flattens profiles
    status: np.ndarray  #: (n,): the bits that each earned when it was measured
    resolved: np.ndarray  #: (n,): the PSF shows that it is no star, so the networks are not asked

    @classmethod
    def of(
        cls,
        stamps: Sequence[Sequence[Stamp]],
        radii: Sequence[float] | np.ndarray,
        *,
        psfs: Sequence[Sequence[Psf]] = (),
        measured_band: Sequence[int] | int = 0,
        psf_doubt: Sequence[int] | int = PsfDoubt.SEEN,
        from_picture: Sequence[bool] | bool = False,
        status: Sequence[int] | int = 0,
        resolved: Sequence[bool] | bool = False,
    ) -> StampBatch:
        """The batch of these galaxies, each a sequence of one stamp for each band."""
        return cls(
            pixels=np.array([[stamp.pixels for stamp in bands] for bands in stamps]),
            radii=np.asarray(radii),
            clipped=np.array([[stamp.clipped for stamp in bands] for bands in stamps]),
            masked=np.array([[stamp.masked for stamp in bands] for bands in stamps]),
            psfs=Psfs.of(psfs) if psfs else None,
            measured_band=np.broadcast_to(measured_band, len(stamps)),
            psf_doubt=np.broadcast_to(psf_doubt, len(stamps)),
            from_picture=np.broadcast_to(from_picture, len(stamps)),
            status=np.broadcast_to(status, len(stamps)),
            resolved=np.broadcast_to(resolved, len(stamps)),
        )

    def __len__(self) -> int:
        return len(self.pixels)
