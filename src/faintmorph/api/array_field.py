"""A field that is given as an array."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from faintmorph.images.limits import MIN_SIDE
from faintmorph.images.stacks import MAX_UNNAMED_BANDS
from faintmorph.runtime.errors import InputError

_NAME = "the array"


@contextmanager
def as_tile(array: Any, bands: Sequence[str]) -> Iterator[Path]:
    """A temporary FITS file of an image (y, x), (band, y, x) or (y, x, band), so that it is read as any other tile."""
    if not isinstance(array, np.ndarray):
        raise InputError(_NAME, "a field is one array, shaped (y, x) or (band, y, x), and not a list of them")
    if array.ndim == 3 and array.shape[-1] <= MAX_UNNAMED_BANDS < min(array.shape[:2]):
        array = np.moveaxis(array, -1, 0)
    if array.ndim not in (2, 3) or not array.size or min(array.shape[-2:]) < MIN_SIDE or array.dtype.kind not in "fiu":
        raise InputError(_NAME, f"a field must be numbers shaped (y, x) or (band, y, x), not {array.shape}")
    if bands and len(bands) != (count := len(array) if array.ndim == 3 else 1):
        raise InputError(_NAME, f"has {count} band(s), and `bands` names {len(bands)}")
    with tempfile.TemporaryDirectory(prefix="faintmorph-") as folder:
        path = Path(folder, "array.fits")
        header = fits.Header({"BANDS": ",".join(bands)} if bands else {})
        fits.writeto(path, np.ma.filled(np.ma.array(array, np.float32, copy=True), np.nan), header)
        try:
            yield path
        except InputError as error:
            if error.source == str(path):
                raise InputError(_NAME, error.cause) from None
            raise
