"""Damage to a Rice or PLIO image is an error that names the file.

For a longer search, set FAINTMORPH_FUZZ_FILES, with NUMBA_BOUNDSCHECK=1 and an empty NUMBA_CACHE_DIR.
"""

import os

import numpy as np
import pytest
from astropy.io import fits
from compressed_files import decoded, random_image, write_compressed
from helpers import tile_of

from faintmorph import InputError
from faintmorph.images.headers import read_headers
from faintmorph.images.planes import read_planes
from faintmorph.images.rice import decode_rice

NOISE = np.random.default_rng(0).normal(500, 30, (40, 300))
KINDS = {"floats": NOISE.astype("f4"), "unsigned": NOISE.astype("u2"), "flat": np.ones((40, 300), "f4")}


@pytest.fixture(params=[*KINDS, "mask"])
def path(request, tmp_path):
    if request.param == "mask":
        return write_compressed(tmp_path / "a.fits.fz", (NOISE > 550).astype("i4"), compression_type="PLIO_1")
    return write_compressed(tmp_path / "a.fits.fz", KINDS[request.param])


def stored(path):
    """The file's table of descriptors, for the column that is in use, and its heap. Both can be written to."""
    hdu, content = read_headers(path)[1], np.memmap(path, mode="r+")
    table = content[hdu.offset :][: hdu.own("NAXIS1") * hdu.own("NAXIS2")].view(">i4").reshape(hdu.own("NAXIS2"), -1)
    return table[:, :2] if table[-1, 0] else table[:, 2:4], content[hdu.offset + table.nbytes :][: hdu.own("PCOUNT")]


def test_a_tail_of_zeros_is_noticed_each_time_and_spoils_no_other_row(path):
    expected, (_, heap) = fits.getdata(path), stored(path)
    heap[-len(heap) // 4 :] = 0
    image = decoded(path)
    for _ in range(2):
        with pytest.raises(InputError, match=r"a\.fits\.fz: is damaged: compressed block \d+ of HDU 1"):
            image[:, :]
        np.testing.assert_array_equal(image[:10, :], expected[:10])


@pytest.mark.parametrize(("column", "change"), [(0, 1), (0, -1), (0, 2**30), (1, 2**30), (1, -(2**30))])
def test_a_tile_must_use_exactly_its_bytes_within_the_heap(path, column, change):
    stored(path)[0][7, column] += change
    with pytest.raises(InputError, match="compressed block 8 of HDU 1"):
        decoded(path)[:, :]


def test_a_tile_with_no_bytes_is_noticed(path):
    stored(path)[0][7] = 0
    with pytest.raises(InputError, match="block 8 of HDU 1 is empty"):
        decoded(path)[:, :]


@pytest.mark.parametrize("card", [{"ZTILE1": 100}, {"ZTILE2": 0}, {"ZTILE2": -1}, {"ZNAXIS2": 41}, {"ZVAL1": 0}])
def test_a_header_that_does_not_fit_the_tiles_is_noticed(tmp_path, card):
    path = write_compressed(tmp_path / "a.fits.fz", KINDS["floats"])
    with fits.open(path, "update", disable_image_compression=True) as hdus:
        hdus[1].header.update(card)
    with pytest.raises(InputError, match="does not fit"):
        decoded(path)


def test_the_error_names_the_weight_file_if_that_is_the_damaged_one(tmp_path):
    write_compressed(tmp_path / "a_r.fits.fz", KINDS["floats"])
    weight = write_compressed(tmp_path / "a_r.weight.fits.fz", np.where(NOISE > 420, KINDS["floats"], 0))
    planes = tile_of(tmp_path).planes
    stored(weight)[1][:] = 0
    with pytest.raises(InputError, match=r"a_r\.weight\.fits\.fz: is damaged"):
        read_planes(planes)


@pytest.mark.parametrize("fill", [0, 1, 0x80, 0xFF])
@pytest.mark.parametrize("pixel_bytes", [1, 2, 4])
def test_rice_decoding_writes_only_its_run_when_the_heap_ends_early(fill, pixel_bytes):
    for length in range(1, 30):
        heap, out = np.frombuffer(bytes([fill] * length), "u1"), np.full(3000, 77, "i4")
        tiles, runs = np.array([[0, length, 2800]]), np.array([[0, 0, 2800, 100]])
        assert decode_rice(heap, tiles, runs, out, pixel_bytes, 32, 128, np.empty((1, 22, 2), np.int64)) == 0
        assert {*out[:100], *out[-100:]} == {77}


@pytest.mark.parametrize("seed", range(int(os.environ.get("FAINTMORPH_FUZZ_FILES", 16))))
def test_random_damage_raises_or_stays_within_its_tiles(tmp_path, seed):
    """Not all damage can be noticed: a changed low bit leaves a valid tile."""
    random = np.random.default_rng([1, seed])
    path = random_image(tmp_path / "a.fits.fz", random)
    leading, (descriptors, heap) = tuple(planes - 1 for planes in read_headers(path)[1].shape[:-2]), stored(path)
    image, sound_heap = decoded(path, leading), heap.copy()
    whole, tile_rows = image[:, :], image._tile_rows
    last_tiles = descriptors[-image._ring.across :]
    if not last_tiles[:, 0].all():
        last_tiles = last_tiles[-1:]
    for _ in range(30):
        start = int(random.integers(last_tiles[0, 1], len(heap)))
        damage = heap[start : start + random.choice([1, 2, 9, 100, len(heap)])]
        damage[:] = random.choice([random.integers(0, 256, len(damage)), damage ^ 16, 0 * damage, damage | 255])
        image._ring.forget()
        image._ring.resumable[:] = False
        try:
            untouched = image[:, :][:-tile_rows]
        except InputError as error:
            assert error.source == str(path)
        else:
            np.testing.assert_array_equal(untouched, whole[:-tile_rows])
        heap[:] = sound_heap
