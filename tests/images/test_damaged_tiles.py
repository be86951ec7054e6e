"""Damage to a Rice or PLIO image is an error that names the file.

For a longer search, set FAINTMORPH_FUZZ_FILES, with NUMBA_BOUNDSCHECK=1 and an empty NUMBA_CACHE_DIR.
"""

import os

import numpy as np
import pytest
from astropy.io import fits
from compressed_files import decoded, random_bounds, random_image, write_compressed
from helpers import tile_of

from faintmorph import InputError
from faintmorph.images.headers import read_headers
from faintmorph.images.planes import open_planes, read_planes
from faintmorph.images.rice import PADDING, decode_rice, new_lanes, walk_rice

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


def with_cards(path, cards):
    """Change cards of the compressed HDU where they stand, as astropy would refuse to."""
    content = bytearray(path.read_bytes())
    for key, value in cards.items():
        start = content.index(f"{key:8}=".encode(), 2880)
        content[start : start + 80] = f"{key:8}= {value:>20}".ljust(80).encode()
    path.write_bytes(content)
    return path


@pytest.mark.parametrize(
    "card",
    [
        *({"ZTILE1": side} for side in (100, 0.5, "'row'")),
        *({"ZTILE2": side} for side in (0, -1, 2**70, "1E999")),
        *({"ZNAXIS2": side} for side in (41, 0, -40)),
        *({"ZVAL1": block} for block in (0, -32, "1E999")),
        {"ZNAXIS1": -300, "ZNAXIS2": -40},
        {"TFORM3": "'1E'"},
    ],
    ids=str,
)
def test_a_header_that_does_not_fit_the_tiles_is_noticed(tmp_path, card):
    path = with_cards(write_compressed(tmp_path / "a.fits.fz", KINDS["floats"]), card)
    with pytest.raises(InputError, match="does not fit"):
        decoded(path)


@pytest.mark.parametrize(
    ("cards", "message"),
    [
        ({"ZNAXIS1": 100_000, "ZTILE1": 100_000}, "cannot be decoded"),
        ({"ZNAXIS1": 1, "ZTILE1": 1}, "cannot be decoded"),
        ({"ZVAL1": 1}, "cannot be decoded"),
        ({"ZVAL1": 2**70}, "cannot be decoded"),
        ({"ZNAXIS2": 40_000, "ZTILE2": 1000, "ZVAL1": 2**31}, "BLOCKSIZE of 2,147,483,648, and the limit is 65,536"),
        ({"ZNAXIS3": 2**40, "ZTILE3": 2**40}, "the limit for a stack is 1,000,000"),
        ({"ZNAXIS3": 10**6, "ZTILE3": 10**6}, "blocks of 300,000,000 pixels, and the limit is 144,000,000"),
    ],
    ids=str,
)
def test_sizes_that_the_codes_cannot_have_are_refused(tmp_path, cards, message):
    path = with_cards(write_compressed(tmp_path / "a.fits.fz", KINDS["floats"][None]), cards)
    with pytest.raises(InputError, match=message):
        decoded(path, (0,))[:5, :5]


@pytest.mark.parametrize("when", ["before opening", "while open"])
@pytest.mark.parametrize("kind", ["plain", "scaled", "RICE_1", "GZIP_1", "npy"])
def test_a_file_that_is_cut_short_after_its_headers_were_read_is_named(tmp_path, kind, when):
    """To touch a mapped page that lies beyond the end of its file would kill the process."""
    data, path = np.tile(KINDS["floats"], (8, 1)), tmp_path / ("a.npy" if kind == "npy" else "a.fits")
    if kind == "npy":
        np.save(path, np.asfortranarray(data))
    elif kind in ("plain", "scaled"):
        fits.writeto(path, data if kind == "plain" else data.astype("u2"))
    else:
        write_compressed(path, data, compression_type=kind)
    planes = tile_of(path).planes

    def read():
        if when == "before opening":
            os.truncate(path, 20_000)
        with open_planes(planes) as (pixels,):
            os.truncate(path, 20_000)
            pixels[300:, :]

    with pytest.raises(InputError) as raised:
        read()
    assert raised.value.source == str(path)


def test_the_error_names_the_weight_file_if_that_is_the_damaged_one(tmp_path):
    write_compressed(tmp_path / "a_r.fits.fz", KINDS["floats"])
    weight = write_compressed(tmp_path / "a_r.weight.fits.fz", np.where(NOISE > 420, KINDS["floats"], 0))
    planes = tile_of(tmp_path).planes
    stored(weight)[1][:] = 0
    with pytest.raises(InputError, match=r"a_r\.weight\.fits\.fz: is damaged"):
        read_planes(planes)


@pytest.mark.parametrize("fill", [0, 1, 0x80, 0xFF])
@pytest.mark.parametrize("pixel_bytes", [1, 2, 4])
def test_rice_decoding_stops_where_the_codes_end_early(fill, pixel_bytes):
    """Decoding is tried too, since a file may change after it was walked through."""
    edges, sizes = np.arange(30).cumsum(), np.full(29, 2800)
    heap, bookmarks = np.full(edges[-1] + PADDING, fill, "u1"), np.empty((22, 29, 2), "u4")
    arguments = heap, edges, sizes, (pixel_bytes, 32, 128), new_lanes(32), bookmarks
    assert not walk_rice(*arguments).any()
    assert (bookmarks[1:, :, 0] <= 8 * (edges[1:] + pixel_bytes)).all()
    integers, firsts = decode_rice(np.array([[tile, 100, 2700] for tile in range(29)]), *arguments)
    assert (np.diff([*firsts, len(integers)]) >= 2700).all()


@pytest.mark.parametrize("seed", range(int(os.environ.get("FAINTMORPH_FUZZ_FILES", 16))))
def test_random_damage_raises_or_stays_within_its_tiles(tmp_path, seed):
    """Not all damage can be noticed: a changed low bit leaves a valid tile."""
    random = np.random.default_rng([1, seed])
    path = random_image(tmp_path / "a.fits.fz", random)
    leading, (descriptors, heap) = tuple(planes - 1 for planes in read_headers(path)[1].shape[:-2]), stored(path)
    image, sound_heap = decoded(path, leading), heap.copy()
    whole, tile_rows = image[:, :], int(read_headers(path)[1].own("ZTILE2"))
    last_tiles = descriptors[-image._tiling.across :]
    if not last_tiles[:, 0].all():
        last_tiles = last_tiles[-1:]
    for _ in range(30):
        start = int(random.integers(last_tiles[0, 1], len(heap)))
        damage = heap[start : start + random.choice([1, 2, 9, 100, len(heap)])]
        damage[:] = random.choice([random.integers(0, 256, len(damage)), damage ^ 16, 0 * damage, damage | 255])
        image._coded_group.cache_clear()  # its bookmarks now lead into the damage
        try:
            image.regions(random_bounds(random, image.shape, 3))
            untouched = decoded(path, leading)[:, :][:-tile_rows]
        except InputError as error:
            assert error.source == str(path)
        else:
            np.testing.assert_array_equal(untouched, whole[:-tile_rows])
        heap[:] = sound_heap
