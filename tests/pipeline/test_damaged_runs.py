"""Whatever happens to a file, a run gives the clean catalogue or names the file.

For a longer search, set FAINTMORPH_FUZZ_TILES.
"""

import gzip
import os
import re

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from helpers import BANDS, CARDS, same_answers, write
from small_tiles import NAME, catalogue, change, cut, header_starts, write_tile, zero_from

import faintmorph
from faintmorph import IncompleteRunError, InputError, Status
from faintmorph.images.headers import read_headers

TRIALS = int(os.environ.get("FAINTMORPH_FUZZ_TILES", 80))


def classify(images, **options):
    return faintmorph.classify(images, **{"catalog": catalogue(), "workers": 1} | options)


def random_place(hdus, random):
    """A byte of some HDU's header, of its table if it has one, or of its pixels."""
    hdu = hdus[random.integers(len(hdus))]
    start, table = header_starts(hdus)[hdu.index], hdu.own("NAXIS1") * hdu.own("NAXIS2") if hdu.compressed else 0
    edges = [start, start + 80 * (len(hdu.cards) + 1), hdu.offset, hdu.offset + table, hdu.offset + hdu.data_bytes]
    spans = [span for span in (edges[:2], edges[2:4], edges[3:]) if span[0] < span[1]]
    return int(random.integers(*spans[random.integers(len(spans))]))


def spoil(path, hdus, random):
    """Damage a file in one of the ways that disks and downloads do, and say how."""
    kind = random.choice(["cut", "cut at an HDU", "zero tail", "zero sector", "flip", "flip", "flip", "flip"])
    at = int(random.choice(header_starts(hdus)[:-1])) if kind == "cut at an HDU" else random_place(hdus, random)
    if kind == "flip":
        change(path, at, 1 << int(random.integers(8)))
    elif kind == "zero sector":
        change(path, at - at % 512, bytes(512))
    else:
        (zero_from if kind == "zero tail" else cut)(path, at)
    return f"{kind} at byte {at} of {path.name}"


@pytest.mark.parametrize(("seed", "compression"), list(enumerate(["RICE_1", None, "GZIP_2", "HCOMPRESS_1"])))
def test_random_damage_gives_the_clean_catalogue_or_names_the_file(tmp_path, seed, compression):
    paths, random = write_tile(tmp_path, compression=compression), np.random.default_rng(seed)
    clean, named = classify(tmp_path), 0
    assert np.isfinite(clean["SNR"]).sum() == 3
    for _ in range(TRIALS):
        path = paths[random.integers(3)]
        sound = path.read_bytes()
        how = spoil(path, read_headers(path), random)
        try:
            result = classify(tmp_path)
        except (InputError, IncompleteRunError) as error:
            assert path.name in str(error), how
            named += 1
        else:
            assert all(repr(result[name].tolist()) == repr(clean[name].tolist()) for name in clean.colnames), how
        path.write_bytes(sound)
    assert named > 0.8 * TRIALS


def _gzipped_with_zero_tail(path, _):
    packed = path.with_name(path.name.removesuffix(".fz") + ".gz")
    packed.write_bytes(gzip.compress(path.read_bytes(), 1))
    path.unlink()
    zero_from(packed, packed.stat().st_size - 500)


DAMAGE = {
    "emptied": lambda path, starts: cut(path, 0),
    "first header": lambda path, starts: change(path, 2, 4),
    "cut after one HDU": lambda path, starts: cut(path, starts[1]),
    "cut before the last HDU": lambda path, starts: cut(path, starts[-2]),
    "cut after the image": lambda path, starts: cut(path, starts[-3]),
    "zeros from the last HDU": lambda path, starts: zero_from(path, starts[-2]),
    "zeros from within the image": lambda path, starts: zero_from(path, starts[-3] - 4000),
    "zeros from within the weights": lambda path, starts: zero_from(path, starts[-1] - 5001),
    "gzipped, with zeros": _gzipped_with_zero_tail,
}


@pytest.mark.parametrize("compression", ["RICE_1", None])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_broken_download_with_no_checksums_is_named_and_the_other_tile_finishes(tmp_path, compression, damage):
    images, options = tmp_path / "tiles", {"compression": compression, "checksum": False}
    path = write_tile(images, **options)[0]
    write_tile(images, name="DES1000+0300", dec=3.0, **options)
    DAMAGE[damage](path, header_starts(read_headers(path)))
    rows = {name: values + catalogue(3.0)[name] for name, values in catalogue().items()} | {"id": range(6)}
    with pytest.raises(IncompleteRunError, match=re.escape(path.name.removesuffix(".fz"))):
        classify(images, catalog=Table(rows), output=tmp_path / "out.fits")
    result = classify(images, catalog=Table(rows), output=tmp_path / "out.fits", partial=True)
    assert (result.meta["COMPLETE"], (np.ma.filled(result["SNR"], 0) > 0).tolist()) == (False, [False] * 3 + [True] * 3)


def test_a_flipped_bit_is_noticed_in_detecting_too(tmp_path):
    path = write_tile(tmp_path, compression=None)[1]
    change(path, read_headers(path)[0].offset + 4003, 1)
    with pytest.raises((InputError, IncompleteRunError), match=f"{NAME[:7]}.*fail their checksum"):
        faintmorph.classify(tmp_path, detect=True, workers=1)


def test_a_damaged_stamp_gets_a_status_and_the_others_their_answers(tmp_path):
    for name in "abc":
        write(tmp_path / f"{name}1.fits", BANDS["r"], **CARDS)
    clean = faintmorph.classify(tmp_path, stamps=True)
    fits.PrimaryHDU(BANDS["r"]).writeto(tmp_path / "a1.fits", overwrite=True, checksum=True)
    change(tmp_path / "a1.fits", 9000, 16)
    zero_from(tmp_path / "b1.fits", 30_001)
    result = faintmorph.classify(tmp_path, stamps=True)
    assert result["STATUS"][:2].tolist() == [Status.UNREADABLE] * 2
    same_answers(result[2:], clean[2:], atol=1e-5)
