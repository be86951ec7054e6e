"""Headers, whether unusual, malformed or over the limits of size."""

import gzip
import io

import numpy as np
import pytest
from astropy.io import fits
from compressed_files import write_compressed
from helpers import sersic, tan, tile_of, write
from PIL import Image
from small_tiles import change, zero_from

from faintmorph import InputError
from faintmorph.images import headers, limits
from faintmorph.images.headers import read_headers
from faintmorph.images.opening import load_file
from faintmorph.images.planes import read_planes
from faintmorph.images.stretches import read_picture

EMPTY = {"SIMPLE": True, "BITPIX": 8, "NAXIS": 0}
EXTENSION = {"XTENSION": "IMAGE", "BITPIX": 8, "NAXIS": 1, "NAXIS1": 2880, "PCOUNT": 0, "GCOUNT": 1}


def header(cards):
    return fits.Header(list(cards.items())).tostring().encode()


@pytest.mark.parametrize(
    "card",
    [
        {"PCOUNT": -5760},
        {"GCOUNT": -1},
        {"NAXIS1": -2880},
        {"NAXIS": 10**9},
        {"NAXIS1": "x"},
        {"BITPIX": 12},
        {"XTENSION": "IMAGD"},
    ],
)
def test_a_malformed_header_is_named_with_its_card(tmp_path, card):
    (tmp_path / "a.fits").write_bytes(header(EMPTY) + header(EXTENSION | card) + bytes(2880))
    with pytest.raises(InputError, match=rf"a\.fits: is damaged: the header of HDU 1 has {next(iter(card))} = "):
        read_headers(tmp_path / "a.fits")


class Endless(io.RawIOBase):
    """A file that starts in one way, and then repeats itself."""

    def __init__(self, start, repeated):
        self.start, self.repeated, self.done = start, repeated, 0

    def read(self, size):
        assert size == 2880
        self.done += size
        return self.start if self.done == size else self.repeated

    def tell(self):
        return self.done


@pytest.mark.parametrize(
    ("repeated", "cause", "most_bytes"),
    [
        (bytes(2880), "runs into zeros", 6000),
        (b" " * 2880, "100,000 cards", 9e6),
        (b"A       = 1".ljust(80) * 36, "100,000 cards", 9e6),
    ],
    ids=["zeros", "blanks", "cards"],
)
def test_a_header_with_no_end_is_refused_early(tmp_path, monkeypatch, repeated, cause, most_bytes):
    stream = Endless(header(EMPTY).replace(b"END", b"   "), repeated)
    monkeypatch.setattr(headers, "open_bytes", lambda _: stream)
    with pytest.raises(InputError, match=cause):
        read_headers(tmp_path / "a.fits")
    assert stream.done < most_bytes


@pytest.mark.parametrize(
    ("limit", "cause"), [("MAX_HDUS", "over 500 HDUs"), ("MAX_FILE_CARDS", "over 500 header cards")]
)
def test_endless_hdus_are_refused(tmp_path, monkeypatch, limit, cause):
    monkeypatch.setattr(limits, limit, 500)
    monkeypatch.setattr(headers, "open_bytes", lambda _: Endless(header(EMPTY), header(EXTENSION | {"NAXIS": 0})))
    with pytest.raises(InputError, match=cause):
        read_headers(tmp_path / "a.fits")


@pytest.mark.parametrize("tail", [b"\n", bytes(2880), bytes(9 * 2880), b" " * 5760], ids=len)
def test_a_little_padding_is_harmless(tmp_path, tail):
    path = write(tmp_path / "a.fits", sersic())
    path.write_bytes(path.read_bytes() + tail)
    assert [hdu.shape for hdu in read_headers(path)] == [(101, 101)]


@pytest.mark.parametrize(
    ("name", "lengths", "cause"),
    [
        ("a.fits", (10**6, 10), "the limit is 100000"),
        ("a.fits", (9, 9, 10**8), "the limit for a stack"),
        ("a.fits", (10**5, 10**5, 10**6), "cut short"),
        ("a.fits.gz", (10**5, 10**5), "over 8 GB"),
        ("a.fits.gz", (30_000, 30_000), "over 1.5 GB"),
    ],
)
def test_huge_axes_are_refused_from_the_header(tmp_path, name, lengths, cause):
    axes = {f"NAXIS{axis}": length for axis, length in enumerate(lengths, 1)}
    content = header(EMPTY | {"BITPIX": -32, "NAXIS": len(lengths)} | axes) + bytes(2880)
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    with pytest.raises(InputError, match=cause):
        read_headers(tmp_path / name)


def test_a_stamp_whose_bands_together_are_too_large_is_refused(tmp_path):
    axes = {"BITPIX": -32, "NAXIS": 3, "NAXIS1": 9000, "NAXIS2": 9000, "NAXIS3": 3, "BANDS": "gri"}
    with (tmp_path / "a.fits").open("wb") as file:
        file.truncate(file.write(header(EMPTY | axes)) + 12 * 9000**2)
    with pytest.raises(InputError, match="has 243,000,000 pixels in its 3 bands"):
        load_file(tmp_path / "a.fits")


def test_an_hcompress_block_of_the_wrong_size_never_reaches_an_astropy_that_trusts_it(tmp_path):
    path = write_compressed(tmp_path / "a.fits.fz", sersic(), compression_type="HCOMPRESS_1")
    hdu = read_headers(path)[1]
    change(path, hdu.offset + hdu.own("NAXIS1") * hdu.own("NAXIS2") + 4, 1)
    with pytest.raises(InputError, match="block 1 of HDU 1 is of the wrong size"):
        load_file(path)


def with_cards(path, **cards):
    with fits.open(path, "update", disable_image_compression=True) as hdus:
        hdus[1].header.update(cards)
    return path


def test_compressed_blocks_that_would_fill_the_memory_are_refused(tmp_path):
    noise = np.random.default_rng(0).integers(0, 2**30, (300, 300), "i4")
    path = write_compressed(tmp_path / "a.fits.fz", noise, compression_type="GZIP_1", tile_shape=noise.shape)
    assert read_headers(path)[1].shape == noise.shape
    for side, cause in (50_000, "in blocks of 2,500,000,000 pixels"), (50, "unpacks to more than its pixels"):
        with pytest.raises(InputError, match=cause):
            load_file(with_cards(path, **dict.fromkeys(("ZNAXIS1", "ZNAXIS2", "ZTILE1", "ZTILE2"), side)))


def test_a_gzip_bomb_is_refused_by_the_length_that_it_states(tmp_path):
    values = np.zeros((1000, 1000), "i4")
    values[:80] = np.random.default_rng(0).integers(0, 2**30, (80, 1000))
    path = write_compressed(tmp_path / "a.fits.fz", values, compression_type="GZIP_1", tile_shape=values.shape)
    with pytest.raises(InputError, match="unpacks to more than its pixels"):
        load_file(with_cards(path, **dict.fromkeys(("ZNAXIS1", "ZNAXIS2", "ZTILE1", "ZTILE2"), 500)))


@pytest.mark.parametrize("compression", ["RICE_1", "GZIP_1"])
@pytest.mark.parametrize("limit", ["MAX_BLOCK_TABLE_BYTES", "MAX_BLOCK_PIXELS"])
def test_the_limits_on_blocks_are_the_same_for_every_decoder(tmp_path, monkeypatch, compression, limit):
    path = write_compressed(tmp_path / "a.fits.fz", sersic(), compression_type=compression)
    monkeypatch.setattr(limits, limit, 100)
    with pytest.raises(InputError, match="and the limit is 100; unpack it"):
        load_file(path)


@pytest.mark.parametrize(("compression", "ending"), [("GZIP_1", ""), ("HCOMPRESS_1", ""), ("RICE_1", ".gz")])
@pytest.mark.parametrize("byte", [0, 4])
@pytest.mark.parametrize("bands_last", [False, True])
def test_a_table_that_leads_out_of_the_file_is_refused(tmp_path, compression, ending, byte, bands_last):
    image = np.random.default_rng(0).integers(0, 99, (16, 16, 4), "i4") if bands_last else sersic()
    cards = fits.Header({"BANDS": "griz"} if bands_last else {})
    path = write_compressed(tmp_path / "a.fits.fz", image, compression_type=compression, header=cards)
    change(path, read_headers(path)[1].offset + byte, 128)
    if ending:
        (path := tmp_path / "a.fits.fz.gz").write_bytes(gzip.compress((tmp_path / "a.fits.fz").read_bytes()))
    assert read_headers(path)[1].shape == image.shape  # which reads no table
    with pytest.raises(InputError, match="block 1 of HDU 1 lies outside the HDU"):
        load_file(path)


@pytest.mark.parametrize("ending", ["", ".gz"])
@pytest.mark.parametrize("bands_last", [False, True])
def test_rice_codes_are_checked_however_they_are_wrapped_or_ordered(tmp_path, ending, bands_last):
    """Astropy's decoder runs on past a tail of zeros."""

    def read():
        if ending:
            wrapped.write_bytes(gzip.compress(path.read_bytes(), 1))
        return read_planes(tile_of(wrapped).planes)

    cube = np.stack([sersic(side=21) * factor for factor in (1, 2, 3)], axis=-1 if bands_last else 0).astype("i4")
    path = write_compressed(tmp_path / "a.fits.fz", cube, header=fits.Header({"BANDS": "gri"}))
    wrapped, hdu = path.with_name(path.name + ending), read_headers(path)[1]
    np.testing.assert_array_equal(np.nan_to_num(np.stack(read(), axis=-1 if bands_last else 0)), cube)
    zero_from(path, hdu.offset + hdu.data_bytes - 40)
    with pytest.raises(InputError, match="of HDU 1 cannot be decoded"):
        read()


@pytest.mark.parametrize(
    "cards",
    [
        {"CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP", "A_ORDER": 10_000, "B_ORDER": 10_000},
        {"CQDIS1": "TPD", "DQ1.NAXES": 1, "DQ1.AXIS.1": 1e9, "DQ1.TPD.FWD.999": 1},
    ],
)
def test_a_distortion_that_would_hang_or_crash_wcslib_is_no_wcs(tmp_path, cards):
    assert tile_of(write(tmp_path / "a.fits", sersic(), **tan((101, 101)) | cards)).reference.wcs == {}


def test_wcs_cards_of_the_wrong_type_or_for_a_31st_axis_raise_nothing_else(tmp_path):
    cards = tan((101, 101)) | {"CTYPE1": "RA---ZEA", "CTYPE2": "DEC--ZEA", "CRVAL31": 1.0}
    grid = tile_of(write(tmp_path / "a.fits", sersic(), **cards)).reference.grid()
    assert grid.to_sky(50, 50) == pytest.approx((150, 2))
    with pytest.raises(InputError, match=r"b\.fits"):
        tile_of(write(tmp_path / "b.fits", sersic(), **tan((101, 101)) | {"CTYPE2": 0})).reference.grid()


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"NUMPY", b"NUMPZ"), (b"101), }", b"101,  ("), (b"(101, 101), }" + b" " * 20, b"(101, 1" + b"0" * 22 + b"), }")],
)
def test_a_damaged_npy_file_is_named(tmp_path, old, new):
    np.save(path := tmp_path / "a.npy", sersic())
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(InputError, match=r"a\.npy: is not a readable \.npy"):
        read_headers(path)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_picture_that_is_too_large_or_ends_in_zeros_is_refused(tmp_path, name):
    Image.new("L", (4097, 9)).save(path := tmp_path / name)
    with pytest.raises(InputError, match="the limit for a JPEG or PNG is 4096"):
        read_picture(path, "linear")
    Image.fromarray(np.clip(sersic() + 50, 0, 255).astype("u1")).save(path)
    path.write_bytes(path.read_bytes() + bytes(100))
    assert read_picture(path, "linear").shape == (1, 101, 101)
    zero_from(path, path.stat().st_size - 300)
    with pytest.raises(InputError, match=name):
        read_picture(path, "linear")
