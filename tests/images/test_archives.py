"""Folders laid out as the archives lay them out, side files and all."""

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from helpers import BANDS, ROW, tan, write
from layouts import (
    GALAXY,
    MODEL,
    SEGMENTS,
    SHAPE,
    SIGMA,
    SKY,
    gaps,
    hdu,
    marked,
    science_files,
    tiles_in,
    write_hdus,
)
from PIL import Image
from starfields import star_image

import faintmorph
from faintmorph import Status
from faintmorph.images.planes import read_planes

WCS = tan(SHAPE)


def check(folder, survey, bands, zero_point, unknown, *, stamps=True):
    """The folder's one galaxy is found, once, and the rows of `unknown` pixels are those of its maps."""
    tile, *lesser = sorted(tiles_in(folder), key=lambda tile: tile.reference.rank)
    assert all(other.reference.rank > tile.reference.rank for other in lesser)
    assert (tile.reference.survey, tile.bands) == (survey, bands)
    assert tile.reference.zero_point == pytest.approx(zero_point, abs=0.01)
    assert gaps(tile) == [unknown] * len(bands)
    for mode in [{"catalog": {"ra": ROW["ra"], "dec": ROW["dec"]}}] + [{"stamps": True}] * stamps:
        (row,) = faintmorph.classify(folder, **mode)
        assert (row["TILE"], row["FLUX_RADIUS_R"]) == (tile.name, pytest.approx(6.8, rel=0.05))
        assert not row["STATUS"] & (Status.MISSING_BAND | Status.NEAR_INFRARED)
    return tile


def test_euclid(tmp_path):
    flags = marked(0, 1, 5, np.int32) | SEGMENTS << 24
    products = {"BGSUB-MOSAIC-{}": GALAXY, "BGMOD-{}": SKY, "MOSAIC-{}-RMS": SIGMA * marked(1, 1e16, 3)}
    products |= {"MOSAIC-{}-FLAG": flags, "GRID-PSF-{}": np.tile(star_image(2), (2, 2)), "CATALOG-PSF-{}": GALAXY}
    for band, card in {
        "VIS": "VIS",
        "NIR-Y": "NIR_Y",
        "NIR-H": "NIR_H",
        **{f"DES-{b}": f"DECAM_{b.lower()}" for b in "GRI"},
    }.items():
        for at, (product, pixels) in enumerate(products.items()):
            unique = f"{len(band)}CBD0{at}_20241018T14271{at}.276838Z"
            name = f"EUC_MER_{product.format(band)}_TILE102018211-{unique}_00.00.fits"
            write(tmp_path / name, pixels, FILTER=card, MAGZERO=24.6, **WCS)
    write(tmp_path / "EUC_MER_FINAL-SEGMAP_TILE102018211-7A_20241020T010101.1Z_00.00.fits", SEGMENTS, **WCS)
    Table(ROW).write(tmp_path / "EUC_MER_FINAL-CAT_TILE102018211-FCBD03_20241106T175237.497132Z_00.00.fits")
    assert check(tmp_path, "euclid", ["VIS"], 24.6, [3, 5]).name == "TILE102018211"
    (infrared,) = tiles_in(tmp_path, bands=["NIR_Y", "H"])
    assert gaps(infrared) == [[3, 5]] * 2


@pytest.mark.parametrize("renamed", [True, False], ids=["kids names", "eso names"])
def test_kids(tmp_path, renamed):
    halo = 16 * SEGMENTS
    for at, (band, pixels) in enumerate(BANDS.items()):
        products = {"sci": ("SCIENCE.IMAGE", pixels * 1e-12), "wei": ("ANCILLARY.WEIGHTMAP", marked(1e23, 0, 3))}
        products["msk"] = "ANCILLARY.MASK", marked(0, 2, 5, np.uint8) | halo.astype(np.uint8)
        for number, (kind, (category, data)) in enumerate(products.items()):
            name = f"KiDS_DR4.0_150.0_2.0_{band}_{kind}" if renamed else f"ADP.2019-02-11T13:02:24.8{at}{number}"
            cards = {"OBJECT": "KIDS_150.0_2.0", "FILTER": f"{band}_SDSS"} if kind == "sci" else {}
            write(tmp_path / f"{name}.fits", data, PRODCATG=category, **cards, **WCS)
    write(tmp_path / "KiDS_DR4.0_150.0_2.0_r_det_sci.fits", GALAXY, **WCS)
    Table(ROW).write(tmp_path / "KiDS_DR4.0_150.0_2.0_r_src.fits")
    check(tmp_path, "kids", ["g", "r", "i"], 0, [3, 5], stamps=renamed)


def test_hst(tmp_path):
    for root, wheels in {"j8pu0y010": ("F606W", "CLEAR2L"), "j8pu0y020": ("CLEAR1L", "F814W")}.items():
        primary = {"TELESCOP": "HST", "FILTER1": wheels[0], "FILTER2": wheels[1], "EXPTIME": 100.0}
        cards = {"PHOTFLAM": 7.0073e-20, "PHOTPLAM": 8059.35, "BUNIT": "ELECTRONS/S", **WCS}
        drizzled = hdu(GALAXY, "SCI", **cards), hdu(marked(1, 0, 3), "WHT", **WCS), hdu(SEGMENTS, "CTX")
        for product in ("drc", "drz"):
            write_hdus(tmp_path / root / f"{root}_{product}.fits", *drizzled, fits.BinTableHDU(Table(ROW)), **primary)
        exposure = root[:7] + "aq" if "F606W" in wheels else root[:7] + "bq"
        cards |= {"BUNIT": "ELECTRONS", **tan(SHAPE, scale=0.3)}
        chip = (
            hdu(GALAXY, "SCI", **cards),
            hdu(SIGMA, "ERR"),
            hdu(marked(0, 4, 5, np.int16), "DQ"),
            hdu(SKY[:32, :64], "WCSDVARR"),
        )
        for product in ("flc", "flt", "raw"):
            write_hdus(tmp_path / exposure / f"{exposure}_{product}.fits", *chip, **primary)
    tile = check(tmp_path, "hst", ["F606W", "F814W"], 25.947, [3], stamps=False)
    assert science_files(tile) == ["j8pu0y010_drc.fits", "j8pu0y020_drc.fits"]
    (single,) = tiles_in(tmp_path / "j8pu0y0bq")
    assert (science_files(single), gaps(single)) == (["j8pu0y0bq_flc.fits"], [[5]])
    assert single.reference.zero_point == pytest.approx(25.947 + 5, abs=0.01)


def test_jwst(tmp_path):
    cards = {"BUNIT": "MJy/sr", **WCS}
    for pupil, wheel in (("CLEAR", "F090W"), ("F162M", "F150W2"), ("CLEAR", "F444W")):
        root = f"jw02736-o001_t001_nircam_{pupil}-{wheel}".lower()
        maps = [hdu(SIGMA, "ERR"), hdu(np.stack([SEGMENTS] * 2), "CON"), hdu(marked(1, 0, 3), "WHT")]
        maps += [hdu(0 * SIGMA, name) for name in ("VAR_POISSON", "VAR_RNOISE", "VAR_FLAT")]
        primary = {"TELESCOP": "JWST", "FILTER": wheel, "PUPIL": pupil}
        write_hdus(tmp_path / f"{root}_i2d.fits", hdu(GALAXY, "SCI", **cards), *maps, **primary)
        write_hdus(tmp_path / f"{root}_segm.fits", hdu(SEGMENTS, "SCI", **WCS), **primary)
    pixel_sr = np.radians(0.263 / 3600) ** 2
    check(tmp_path, "jwst", ["F090W"], 8.9 - 2.5 * np.log10(1e6 * pixel_sr), [3], stamps=False)
    assert tiles_in(tmp_path, bands=["F162M"])[0].bands == ["F162M"]

    flags = marked(0, 1, 5, np.uint32) | 4 * SEGMENTS.astype(np.uint32)  # DO_NOT_USE, and jumps that were corrected
    for product in ("cal", "rate"):
        path = tmp_path / "single" / f"jw02736001001_02101_00001_nrca1_{product}.fits"
        write_hdus(
            path, hdu(GALAXY, "SCI", **cards), hdu(flags, "DQ"), hdu(SKY, "AREA"), TELESCOP="JWST", FILTER="F090W"
        )
    assert [gaps(tile) for tile in tiles_in(tmp_path / "single")] == [[[5]]]


@pytest.mark.parametrize("release", ["dp1", "dp2"])
def test_rubin(tmp_path, release):
    if release == "dp1":
        bits = {"BAD": 0, "SAT": 1, "DETECTED": 5, "NO_DATA": 8}
        legend, saturated = {f"MP_{name}": bit for name, bit in bits.items()}, 1
    else:
        bits = {"NO_DATA": 0, "INTERPOLATED": 1, "SATURATED": 3, "DETECTED": 8}
        legend, saturated = {f"MSKN{at:04}": name for at, name in enumerate(bits)}, 3
        legend |= {f"MSKM{at:04}": 1 << bit for at, bit in enumerate(bits.values())}
    mask = marked(0, 1 << saturated, 5, np.int32) | SEGMENTS << bits["DETECTED"]
    for at, (band, pixels) in enumerate(BANDS.items()):
        hdus = [hdu(pixels, "IMAGE", BUNIT="nJy", **WCS), hdu(mask, "MASK", packed=True, **legend, **WCS)]
        hdus += [hdu(marked(9, np.inf, 3), "VARIANCE", **WCS), fits.BinTableHDU(Table(ROW), name="ARCHIVE_INDEX")]
        if release == "dp2":
            hdus += [hdu(0 * SIGMA, "MASK_FRACTIONS/REJECTED"), hdu(BANDS["g"][::-1], "NOISE_REALIZATIONS/0", **WCS)]
            hdus.append(hdu(np.array([[star_image(3.0)] * 3] * 3), "PSF"))
        name = (
            f"deep_coadd/5063/34/{band}/deep_coadd_5063_34_{band}_lsst_cells_v1" if release == "dp1" else f"cutout{at}"
        )
        write_hdus(tmp_path / f"{name}.fits", *hdus, **{"LSST BUTLER DATAID BAND": band})
    tile = check(tmp_path, "rubin", ["g", "r", "i"], 31.4, [3, 5], stamps=release == "dp1")
    assert [plane.psf and plane.psf.section for plane in tile.planes] == [
        (1, 1, None, None) if release == "dp2" else None
    ] * 3


def test_panstarrs(tmp_path):
    def scaled(flux, softening, offset, **cards):
        packed = np.arcsinh((flux - offset) / (2 * softening)) / (0.4 * np.log(10))
        return hdu(packed.astype("f4"), BSOFTEN=softening, BOFFSET=offset, **cards)

    legend = {"MSKNUM": 2, "MSKNAM00": "SAT", "MSKVAL00": 32, "MSKNAM01": "STARCORE", "MSKVAL01": 4096}
    mask = np.where(SEGMENTS, 4096, marked(np.nan, 32, 5))
    for band, pixels in BANDS.items():
        cards = {"PSCAMERA": "GPC1", "FPA.FILTER": f"{band}.00000", "EXPTIME": 100.0, **WCS}
        variance = SIGMA**2 * marked(1, np.nan, 3)
        products = {
            "": scaled(pixels, 3.0, 0.1, **cards),
            ".wt": scaled(variance, 2.0, float(np.nanmedian(variance)), **cards),
        }
        products |= {".mask": hdu(mask, **legend, **cards), ".num": hdu(SEGMENTS + 9, **cards)}
        products |= {".exp": hdu(SIGMA, **cards), ".expwt": hdu(SIGMA, **cards)}
        for ending, image in products.items():
            write_hdus(tmp_path / f"rings.v3.skycell.1725.051.stk.{band}.unconv{ending}.fits", image)
    tile = check(tmp_path, "panstarrs", ["g", "r", "i"], 30, [3, 5])
    assert np.nanmax(np.abs(read_planes(tile.planes)[1] - GALAXY)) < 0.01


def test_legacy(tmp_path):
    root = tmp_path / "coadd" / "150" / "1500p020" / "legacysurvey-1500p020"
    products = {"image": GALAXY, "invvar": marked(1, 0, 3), "model": MODEL, "blobmodel": MODEL, "chi2": SIGMA}
    products |= {"depth": SKY, "galdepth": SKY, "nexp": SEGMENTS, "psfsize": marked(1, 1, 0), "copsf": star_image(3.0)}
    for band in ("g", "r", "z", "W1"):
        for product, pixels in products.items():
            cards = {"SURVEY": "DECaLS", "FILTER": band, "IMTYPE": product, **({} if product == "copsf" else WCS)}
            write_hdus(root.with_name(f"{root.name}-{product}-{band}.fits.fz"), hdu(pixels, **cards))
    write_hdus(root.with_name(f"{root.name}-maskbits.fits.fz"), hdu(SEGMENTS << 12, "MASKBITS", **WCS))
    Table(ROW).write(root.with_name(f"{root.name}-ccds.fits"))
    for preview in ("image", "model", "resid", "wise", "wiseresid"):
        Image.new("RGB", (9, 9)).save(root.with_name(f"{root.name}-{preview}.jpg"))
    tile = check(tmp_path, "legacy", ["g", "r", "z"], 22.5, [3])
    assert all(plane.psf.path.endswith(f"copsf-{plane.band}.fits.fz") and plane.seeing_map for plane in tile.planes)
