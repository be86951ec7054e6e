"""Tile-compressed FITS, with astropy as the oracle."""

import tracemalloc

import numpy as np
import pytest
from astropy.io import fits
from compressed_files import decoded, flat_regions, random_bounds, random_image, write_compressed
from helpers import tile_of
from hypothesis import given
from hypothesis import strategies as st

from faintmorph import InputError
from faintmorph.images import compressed as reading
from faintmorph.images import tile_groups, tiling
from faintmorph.images.compressed import DecodedImage
from faintmorph.images.headers import read_headers
from faintmorph.images.planes import open_planes, read_planes


@pytest.fixture(scope="module", params=[("RICE_1", 2), ("RICE_1", 1), ("RICE_1", -1), ("GZIP_2", 2)])
def compressed(request, tmp_path_factory):
    """Wide enough for the dither sequence to wrap twice in a row, and taller than the rows that are held."""
    data = np.random.default_rng(0).normal(5, 3, (700, 20_500)).astype(np.float32)
    data[5, 100], data[6, 10_200], data[20] = np.nan, 0, 7
    path = tmp_path_factory.mktemp("fz") / "wide.fits.fz"
    kind, method = request.param
    data = data if (kind, method) == ("RICE_1", 2) else data[:60]
    fits.CompImageHDU(data, compression_type=kind, quantize_method=method, dither_seed=9990, quantize_level=4).writeto(
        path
    )
    with open_planes(tile_of(path).planes) as (pixels,):
        assert isinstance(pixels._science, DecodedImage) == (kind == "RICE_1")
        yield pixels, fits.getdata(path)


@given(top=st.integers(0, 699), height=st.integers(1, 700), left=st.integers(0, 20_499), width=st.integers(1, 400))
def test_compressed_boxes_equal_astropys_bit_for_bit(compressed, top, height, left, width):
    pixels, expected = compressed
    box = np.s_[top % len(expected) : top % len(expected) + height, left : left + width]
    np.testing.assert_array_equal(pixels[box], expected[box])


def test_compressed_nan_zero_and_constant_rows_survive(compressed):
    pixels, expected = compressed
    np.testing.assert_array_equal(pixels[0:25, :], expected[:25])
    assert np.isnan(expected[5, 100])


def test_a_run_length_coded_mask_equals_astropys(tmp_path):
    mask = (np.random.default_rng(0).random((30, 50)) < 0.1).astype(np.int32).repeat(2, axis=0) * 70_000
    layers = [
        fits.ImageHDU(np.ones(mask.shape), name="SCI"),
        fits.CompImageHDU(mask, name="MSK", compression_type="PLIO_1"),
    ]
    fits.HDUList([fits.PrimaryHDU(), *layers]).writeto(tmp_path / "a.fits.fz")
    with open_planes(tile_of(tmp_path / "a.fits.fz").planes) as (pixels,):
        np.testing.assert_array_equal(pixels._mask[:, :], mask)
        np.testing.assert_array_equal(np.isnan(pixels[:, :]), mask > 0)


def assert_same_bits(ours, expected):
    assert (ours.dtype, ours.shape) == (expected.dtype.newbyteorder("="), expected.shape)
    np.testing.assert_array_equal(ours, expected)


@pytest.fixture
def small_groups(monkeypatch):
    """So that a small image has several groups of tiles, which leave memory and are read again."""
    monkeypatch.setattr(tiling, "_MOST_GROUP_PIXELS", 4000)
    monkeypatch.setattr(reading, "_HELD_PIXELS", 0)


@pytest.mark.parametrize("seed", range(70))
def test_boxes_of_every_layout_equal_astropys(tmp_path, small_groups, seed):
    random = np.random.default_rng(seed)
    path = random_image(tmp_path / "a.fits.fz", random)
    whole = fits.getdata(path)
    leading = tuple(int(random.integers(planes)) for planes in whole.shape[:-2])
    image, expected = decoded(path, leading), whole[leading]
    for _ in range(25):
        box = tuple(slice(*np.sort(random.integers(0, side + 1, 2)).tolist()) for side in expected.shape)
        assert_same_bits(image[box], expected[box])
    assert_same_bits(image[:, :], expected)
    bounds = random_bounds(random, expected.shape, 25)
    assert_same_bits(image.regions(bounds), flat_regions(expected, bounds))


@pytest.mark.parametrize("block", [16, 32])
@pytest.mark.parametrize("dtype", ["u1", "i2", "i4"])
def test_codes_of_every_length_are_decoded_side_by_side(tmp_path, dtype, block):
    """Noise grows from row to row, and spikes from column to column, so some windows are full to their last bit."""
    random, bits = np.random.default_rng(0), 8 * np.dtype(dtype).itemsize
    noise = random.normal(size=(150, 2000)) * np.geomspace(0.1, 2 ** min(bits, 20), 150)[:, None]
    data = (noise * np.where(random.random(noise.shape) < 0.02, np.linspace(1, 60, 2000), 1)).astype("i8").astype(dtype)
    image, bounds = decoded(write_compressed(tmp_path / "a.fits.fz", data, block)), random_bounds(random, data.shape, 9)
    assert_same_bits(image[:, :], data)
    assert_same_bits(image.regions(bounds), flat_regions(data, bounds))


def test_tiles_may_lie_anywhere_in_the_heap(tmp_path, small_groups):
    data = np.random.default_rng(0).normal(size=(60, 200)).astype("f4")
    data[[0, 20, 21, 59]] = 7  # which are stored in another column
    path = write_compressed(tmp_path / "a.fits.fz", data)
    hdu, order = read_headers(path)[1], [*range(10), *range(50, 9, -1), 3, 3, *range(53, 60)]
    table = np.memmap(path, mode="r+")[hdu.offset :][: 60 * hdu.own("NAXIS1")].reshape(60, -1)
    table[:] = table[order]
    assert_same_bits(decoded(path)[:, :], fits.getdata(path))


@pytest.mark.parametrize(
    ("dtype", "cards"),
    [
        ("i2", {"BSCALE": 0.3, "BZERO": 7.1}),
        ("i4", {"BSCALE": 0.3, "BZERO": 7.1, "BLANK": 5}),
        ("i2", {"BZERO": 32768, "BLANK": 5}),
        ("i2", {"ZBLANK": 5}),
        ("u1", {"BLANK": 5}),
        ("f4", {"BSCALE": 0.3, "BZERO": 7.1}),
    ],
)
def test_scaled_and_blank_pixels_equal_astropys(tmp_path, dtype, cards):
    path = write_compressed(tmp_path / "a.fits.fz", np.random.default_rng(0).integers(0, 99, (9, 70)).astype(dtype))
    with fits.open(path, "update", disable_image_compression=True) as hdus:
        hdus[1].header.update(cards)
    assert_same_bits(decoded(path)[:, :], fits.getdata(path))


@pytest.mark.parametrize("block", [1, 300, 10**6])
def test_blocks_of_any_size_are_decoded(tmp_path, small_groups, block):
    data = np.random.default_rng(0).integers(0, 99, (30, 1000), "i4")
    image = decoded(write_compressed(tmp_path / "a.fits.fz", data, block))
    for box in np.s_[:, :], np.s_[:, 650:700]:
        assert_same_bits(image[box], data[box])


def test_a_blank_value_for_each_tile_is_used(tmp_path):
    data = np.random.default_rng(0).normal(size=(6, 70)).astype("f4")
    data[2:4, 9] = np.nan
    with fits.open(write_compressed(tmp_path / "a.fits.fz", data), disable_image_compression=True) as hdus:
        blanks = fits.Column("ZBLANK", "J", array=[hdus[1].header.pop("ZBLANK")] * 3 + [0] * 3)
        stored = [fits.Column(each.name, each.format, array=hdus[1].data[each.name]) for each in hdus[1].columns]
        fits.BinTableHDU.from_columns([*stored, blanks], hdus[1].header).writeto(tmp_path / "b.fits.fz")
    ours = decoded(tmp_path / "b.fits.fz")[:, :]
    assert_same_bits(ours, fits.getdata(tmp_path / "b.fits.fz"))
    assert np.isnan(ours[2:4, 9]).tolist() == [True, False]


def test_an_unsigned_mask_as_fpack_codes_it_keeps_its_zeros(tmp_path):
    """`fpack -p` codes the values themselves, and still writes their BZERO."""
    mask = np.array([[0, 1, 32767, 32768, 65535]] * 5, "u2")
    path = write_compressed(tmp_path / "a.fits.fz", mask.astype("i4"), compression_type="PLIO_1")
    with fits.open(path, "update", disable_image_compression=True) as hdus:
        hdus[1].header.update(ZBITPIX=16, BZERO=32768)
    assert_same_bits(decoded(path)[:, :], mask)


def test_a_mask_with_the_gap_that_cfitsio_miscounts_equals_astropys(tmp_path):
    """It writes a list that is too short for a lone pixel that follows exactly 4095 zeros."""
    mask = np.zeros((3, 9000), "i4")
    mask[0, 4095], mask[1, 4096], mask[2, 10:8500] = 1, 1, 3
    path = write_compressed(tmp_path / "a.fits.fz", mask, compression_type="PLIO_1")
    assert_same_bits(decoded(path)[:, :], fits.getdata(path))


@pytest.mark.parametrize("name", ["image", "invvar"])
def test_a_real_legacy_brick_equals_astropys(real, name):
    path = real / f"images/legacy-brick/legacysurvey-1238p245-{name}-z.fits.fz"
    assert_same_bits(decoded(path)[:, :], fits.getdata(path))


@pytest.mark.parametrize("tile_shape", [(1, 3000), (10, 100)])
def test_large_boxes_in_any_order_cost_one_walk_and_their_own_area(tmp_path, monkeypatch, tile_shape):
    """As do a hundred large galaxies on a survey tile: each box is far taller than the rows that are held."""

    def walk(heap, edges, sizes, *rest):
        walked.append(sizes.sum())
        return walk_rice(heap, edges, sizes, *rest)

    def decode(*arguments):
        integers, firsts = decode_rice(*arguments)
        pixels.append(len(integers))
        return integers, firsts

    random, walked, pixels = np.random.default_rng(0), [], []
    walk_rice, decode_rice = tile_groups.walk_rice, tile_groups.decode_rice
    monkeypatch.setattr(tile_groups, "walk_rice", walk)
    monkeypatch.setattr(tile_groups, "decode_rice", decode)
    monkeypatch.setattr(tiling, "_MOST_GROUP_PIXELS", 30_000)
    monkeypatch.setattr(reading, "_HELD_PIXELS", 0)
    data = random.integers(0, 99, (400, 3000), "i4")
    path = write_compressed(tmp_path / "a.fits.fz", data, tile_shape=tile_shape)
    image = decoded(path)
    for top, left in random.integers(0, (300, 2700), (100, 2)).tolist():
        box = np.s_[top : top + 100, left : left + 300]
        assert_same_bits(image[box], data[box])
    assert 0.9 * data.size < sum(walked) <= data.size
    assert sum(pixels) <= 2 * 100 * (100 * 300)

    tracemalloc.start()
    image = decoded(path)
    image[:, :1]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak <= data.nbytes / 8


def test_zero_weights_are_found_in_square_tiles_that_do_not_keep_zeros(tmp_path):
    weight = np.random.default_rng(0).normal(5, 0.1, (40, 40)).astype("f4")
    weight[3:6, 25:30] = 0
    layers = [
        fits.ImageHDU(np.ones(weight.shape), name="SCI"),
        fits.CompImageHDU(weight, name="WGT", tile_shape=(20, 20), quantize_method=1, dither_seed=1),
    ]
    fits.HDUList([fits.PrimaryHDU(), *layers]).writeto(tmp_path / "a.fits.fz")
    np.testing.assert_array_equal(np.isnan(read_planes(tile_of(tmp_path / "a.fits.fz").planes)[0]), weight == 0)


def test_damage_in_a_kind_that_astropy_decodes_names_the_file(tmp_path):
    data = np.random.default_rng(0).integers(0, 99, (32, 32), "i4")
    path = write_compressed(tmp_path / "a.fits.fz", data, compression_type="HCOMPRESS_1")
    planes = tile_of(path).planes
    path.write_bytes(path.read_bytes().replace(b"\xdd\x99", b"\0\0"))  # the mark that begins each tile
    with pytest.raises(InputError, match=r"a\.fits\.fz: is not a readable"):
        read_planes(planes)
