"""Opening a tile, or reading a postage stamp, as a `MultibandImage`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from faintmorph.images.damage import require_undamaged
from faintmorph.images.entries import UndecidedError, tile_of
from faintmorph.images.files import Group, ImageFile, find_groups
from faintmorph.images.filters import default_bands
from faintmorph.images.gaps import mark_smears
from faintmorph.images.inventory import take_inventory
from faintmorph.images.limits import require_stamp_size
from faintmorph.images.multiband import MultibandImage
from faintmorph.images.parts import Reading
from faintmorph.images.planes import PlanePixels, open_planes, read_planes
from faintmorph.images.roles import Role
from faintmorph.images.stretches import FULL_BYTE, STRETCHES, read_picture, require_stretch, undo_stretch
from faintmorph.images.surveys import Survey
from faintmorph.images.tiles import Tile
from faintmorph.runtime.errors import InputError
from faintmorph.runtime.paths import PathLike
from faintmorph.runtime.remote.copies import local_file


@contextmanager
def open_tile(tile: Tile, *, square: bool = True, check_first: bool = False) -> Iterator[MultibandImage]:
    """Open every band of a tile. Pixels are read only as they are needed. Without `square`, none is resampled.

    Damage that only a checksum shows raises `InputError` as the tile is closed, so keep no result until then. With
    `check_first`, every file is summed as it is opened instead.
    """
    if check_first:
        _require_undamaged(tile)
    with open_planes(tile.planes) as bands:
        try:
            yield MultibandImage.of_tile(bands, tile, centred=False, square=square)
        except Exception:  # damage is the likelier cause of whatever went wrong, and the more useful to name
            _require_undamaged(tile, bands)
            raise
        _require_undamaged(tile, bands)


def _require_undamaged(tile: Tile, bands: Sequence[PlanePixels] = ()) -> None:
    """Check every layer of a tile. Those that its open `bands` do not account for are read whole."""
    fractions = {layer: 1.0 for plane in tile.planes for layer in plane.layers}
    for band in bands:
        fractions |= band.fraction_read()
    require_undamaged(fractions)


def require_linear(tile: Tile, advice: str) -> None:
    """Refuse an image that was stretched for display: it must never be taken for linear flux."""
    for plane in tile.planes:
        if plane.stretched:
            cause = f"was stretched for display ({plane.stretched}), so it is not linear flux; {advice}"
            raise UndecidedError(plane.science.path, cause)


def require_stretch_of(stamp: Tile, stretch: str | None) -> None:
    """Refuse a postage stamp that was stretched for display, unless the user said how."""
    if not stretch:
        require_linear(stamp, f"use the linear image, or name its stretch (--stretch {'|'.join(STRETCHES)})")


def _unstretched(tile: Tile, stretch: str | None, colour: bool) -> MultibandImage:
    """A postage stamp that was stretched for display, and that is read as a JPEG image is."""
    require_stretch_of(tile, stretch)
    channels = np.nan_to_num(read_planes([replace(plane, zeros_are_data=True) for plane in tile.planes]))
    if "8 bits" in tile.reference.stretched:
        channels = channels[::-1] / FULL_BYTE  # the channels of a picture run from red to blue
    elif stretch != "linear" and not 0 < channels.max() <= 1:
        raise InputError(tile.paths[0], f"does not run from 0 to 1, so it cannot have the {stretch} stretch")
    bands = undo_stretch(channels, str(stretch), colour=colour and len(channels) == 3)
    plane = replace(tile.reference, band=tile.reference.band if len(channels) == 1 else "", zero_point=None)
    return MultibandImage(tuple(bands), Tile(tile.name, (plane,) * len(bands)), from_picture=True)


def _with_usable_bands(tile: Tile, bands: Sequence[str] | None) -> Tile:
    """A postage stamp in the bands asked for, or else the default ones. It is an error if it has none of them."""
    chosen = tile.with_bands(bands or default_bands(tile.bands))
    if not chosen.planes:
        wanted = f"none of the bands {', '.join(bands)}" if bands else "no optical or near-infrared band"
        raise InputError(tile.paths[0], f"has {wanted}, only {', '.join(tile.bands)}")
    return chosen


def load_tile(
    tile: Tile,
    bands: Sequence[str] | None = None,
    *,
    square: bool = True,
    stretch: str | None = None,
    colour: bool = False,
) -> MultibandImage:
    """Read a described postage stamp, in the bands asked for or else the default ones.

    See `open_tile` for `square`. `stretch` and `colour` matter only if it was stretched for display.
    """
    chosen = _with_usable_bands(tile, bands)
    for plane in chosen.planes:
        require_stamp_size(plane.science.path, plane.shape, len(chosen.planes))
    _require_undamaged(chosen)
    if any(plane.stretched for plane in chosen.planes):
        return _unstretched(chosen, stretch, colour)
    pixels = read_planes(chosen.planes)
    for band in pixels:
        mark_smears(band)
    return MultibandImage.of_tile(pixels, chosen, centred=True, square=square)


def load_file(
    path: PathLike,
    *,
    stretch: str | None = None,
    colour: bool = False,
    survey: Survey | None = None,
    verbatim: bool = False,
) -> MultibandImage:
    """Read the one postage stamp in a JPEG, PNG, FITS or NumPy file.

    `verbatim` keeps every band on its own pixels, and takes zeros for data. See `read_picture` for `colour`.
    """
    if ImageFile(path).is_picture:
        with local_file(path) as picture:
            bands = read_picture(picture, require_stretch(path, stretch), colour=colour)
        return MultibandImage(tuple(bands), from_picture=True)
    file = find_groups([path], survey)[0].files[0]
    file = replace(file, name=file.name._replace(role=Role.SCIENCE))  # it is meant, whatever its name
    inventory = take_inventory(Group(file.name.field, (file,)), Reading(survey, one_field=True))
    inventory.require_decided()
    if not inventory.fields:
        raise inventory.why_empty(path)
    if len(inventory.fields) > 1:
        cause = f"holds {len(inventory.fields)} images of different skies, and one is needed; choose an HDU as FILE[N]"
        raise InputError(path, cause)
    tile = tile_of(inventory.fields[0], survey)
    if not verbatim:
        return load_tile(tile, stretch=stretch, colour=colour)
    planes = tuple(replace(plane, zeros_are_data=True) for plane in tile.planes)
    return load_tile(Tile(tile.name, planes), tile.bands, square=False, stretch=stretch, colour=colour)
