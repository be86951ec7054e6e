"""Which sources of real fields are measured, kept and refused. These tests skip where the files are absent."""

import numpy as np
import pytest
import sep
from astropy.io import fits
from astropy.table import Table
from field_helpers import SCALE, has_class, nearest
from helpers import at_equal_shares, balanced_accuracy, same_answers, tan, write
from scipy.ndimage import gaussian_filter, maximum_filter, uniform_filter

import faintmorph
from faintmorph import Status
from faintmorph.images.opening import load_file
from faintmorph.runtime.errors import InputError

M2 = (212.0, 924.0)  #: the globular cluster's core on sdss-frame


def pixels(*positions):
    return dict(zip("xy", np.array(positions, float).T, strict=True))


def changed_type(one, other):
    return has_class(one) & has_class(other) & (np.asarray(one["FLAG_LTG"]) % 2 != np.asarray(other["FLAG_LTG"]) % 2)


@pytest.fixture(scope="module")
def cfhtls(real):
    """The field's sources as another program finds them: their rows by position, and the rows of --detect."""
    folder = real / "images" / "cfhtls-field"
    image = fits.getdata(folder / "CFHTLS_27_r_sci.fits").astype(np.float32)
    background = sep.Background(image)
    found = sep.extract(image - background, 1.5, err=background.globalrms, minarea=8)
    by_position = faintmorph.classify(folder, catalog={"x": found["x"], "y": found["y"]})
    return by_position, faintmorph.classify(folder, detect=True)


def test_small_galaxies_near_large_ones_keep_their_own_light(real, cfhtls):
    near = pixels((224, 245), (193, 255), (184, 243), (94, 190), (70, 207), (122, 141))
    result = faintmorph.classify(real / "images" / "cfhtls-field", catalog=near)
    assert has_class(result)[0]
    assert np.all(result["FLUX_RADIUS_R"][has_class(result)] < 6)
    by_position = cfhtls[0][has_class(cfhtls[0])]
    assert np.sum(by_position["FLUX_RADIUS_R"] > 9) == 1  # the central elliptical
    assert by_position["FLUX_RADIUS_R"].max() < 15


def test_detection_measures_what_positions_do(real, cfhtls):
    detected = cfhtls[1]
    again = faintmorph.classify(real / "images" / "cfhtls-field", catalog=detected["RA", "DEC"])
    kept = has_class(detected) & has_class(again)
    assert kept.sum() >= 20
    assert np.sum(has_class(detected) != has_class(again)) <= 1
    assert changed_type(detected, again).sum() <= 1
    for name in ("FLUX_RADIUS_R", "SNR"):
        difference = np.abs(np.asarray(again[name] / detected[name])[kept] - 1)
        assert np.median(difference) < 0.03
        assert difference[detected["SNR"][kept] > 20].max() < 0.15  # fainter ones feel the noise of the local sky


def test_detection_reaches_the_cut_that_positions_do(cfhtls):
    galaxies = cfhtls[0][has_class(cfhtls[0])]
    detected, distance = nearest(cfhtls[1], galaxies["X"], galaxies["Y"])
    assert np.mean(has_class(detected) & (distance < 4)) >= 0.9


SATURATED = [(1746.8, 689.9), (966.7, 835.9), (725.5, 881), (833.4, 891.7), (1961.7, 1293.2), (1227.6, 1410.9)]
SATURATED += [(751.1, 1339.6), (1692.4, 401)]
CORE = [M2, (200, 920), (230, 930), (213, 977)]


@pytest.fixture(scope="module")
def sdss(real):
    """Rows of the frame that holds M2, by group. It is slow to unpack, so all are classified at once."""
    (path,) = (real / "images" / "sdss-frame").iterdir()
    left, bottom = 500, 850  # of a strip that runs outwards from the cluster
    strip = gaussian_filter(load_file(path).arrays()[0][bottom : bottom + 150, left : left + 600], 1)
    faint_peaks = (strip == maximum_filter(strip, 9)) & (strip > uniform_filter(strip, 15) + 0.1) & (strip < 1)
    outskirts = np.argwhere(faint_peaks.T)[::6] + np.array([left, bottom])
    groups = {"saturated": SATURATED, "core": CORE, "outskirts": outskirts}
    result = faintmorph.classify(path, catalog=pixels(*SATURATED, *CORE, *outskirts))
    group = np.repeat(list(groups), [len(each) for each in groups.values()])
    return {name: result[group == name] for name in groups}


def test_saturated_stars_are_refused(sdss):
    assert np.all(sdss["saturated"]["STATUS"] & Status.NOT_A_GALAXY)
    assert not has_class(sdss["saturated"]).any()


def test_the_core_of_a_globular_cluster_is_refused(sdss):
    assert not has_class(sdss["core"]).any()


def test_faint_stars_near_a_globular_cluster_are_not_given_its_light(sdss):
    radii = np.ma.filled(sdss["outskirts"]["FLUX_RADIUS_R"], np.nan)
    assert np.sum(radii > 0) >= 10
    assert np.nanmax(radii) < 5
    assert not has_class(sdss["outskirts"]).any()


@pytest.fixture(scope="module")
def kids(real):
    """The labels, and their FLAG_LTG (mode, row) by radius, by position alone and by --detect."""
    labels, images = Table.read(real / "faint" / "kids" / "labels.csv"), real / "faint" / "kids" / "images"
    labels = labels[(labels["kind"] != "galaxy") | (labels["MAG_AUTO_R"] < 21.5)]
    flags = [
        faintmorph.classify(images, catalog=table, workers=1)["FLAG_LTG"] for table in (labels, labels["ra", "dec"])
    ]
    detected, distance = nearest(faintmorph.classify(images, detect=True, workers=1), labels["x"], labels["y"])
    is_that_source = distance < np.clip(labels["FLUX_RADIUS_R"] / 2, 3, 4)
    return labels, np.array([*flags, np.where(is_that_source, detected["FLAG_LTG"], -1)])


def test_faint_galaxies_are_kept_and_get_one_type_in_every_mode(kids):
    labels, flags = kids
    flags = flags[:, labels["kind"] == "galaxy"]
    assert np.mean(flags >= 0, axis=1).min() >= 0.97
    assert np.mean(np.all((flags >= 0) & (flags % 2 == flags[0] % 2), axis=0)) >= 0.97


def test_faint_stars_and_seams_are_refused_in_every_mode(kids):
    labels, flags = kids
    assert np.mean(flags[:, labels["kind"] == "star"] < 0, axis=1).min() >= 0.95
    assert flags[:, labels["kind"] == "seam"].max() == -1


@pytest.mark.parametrize(
    ("files", "x", "y", "radius"),
    [
        ("other-tools/Cut_HST.fits", 208, 139, 8.7),
        ("other-tools/Cut_HST.fits", 80, 116, 19),
        ("other-tools/gal.fits", 45.5, 47, 3.1),
        ("efigi-linear/PGC0000218_*", 127, 127, 15),
        ("legacy-cubes/example_b.fits", 81, 80, 6.1),
        ("other-tools/mystery_VIKING_Z.fits", 176, 179, 8.6),
        ("other-tools/abell_2744_dwarf_*", 99.5, 99.5, 7.4),
    ],
)
def test_round_clumpy_and_dusty_galaxies_are_detected_as_galaxies(real, files, x, y, radius):
    galaxy, distance = nearest(faintmorph.classify(sorted((real / "images").glob(files)), detect=True), x, y)
    assert distance < radius / 2
    assert has_class(galaxy), Status(int(galaxy["STATUS"]))
    assert galaxy["FLUX_RADIUS_R"] == pytest.approx(radius, rel=0.3)


@pytest.mark.parametrize("blank", [0, 600], ids=["cut down", "mostly blank"])
def test_part_of_a_field_has_the_galaxies_that_the_whole_has_there(real, tmp_path, blank):
    whole = real / "images" / "cfhtls-field" / "CFHTLS_27_r_sci.fits"
    image = np.pad(fits.getdata(whole)[:, :280], ((0, 0), (0, blank)), constant_values=np.nan)
    fits.writeto(tmp_path / "part_r.fits", image, fits.getheader(whole), output_verify="ignore")
    expected = faintmorph.classify(whole, detect=True)
    expected = expected[has_class(expected) & (expected["X"] < 265)]
    found, distance = nearest(faintmorph.classify(tmp_path, detect=True), expected["X"], expected["Y"])
    assert len(expected) >= 15
    assert np.mean(has_class(found) & (distance < 2)) >= 0.85


class Linear:
    """The 73 labelled galaxies in linear flux, each in one band and at its own place on the sky."""

    def __init__(self, real, folder):
        self.labels = Table.read(real / "labelled" / "linear" / "labels.csv")
        stamps = [load_file(real / "labelled" / "linear" / file) for file in self.labels["file"]]
        self.images = [stamp.arrays()[stamp.reference] for stamp in stamps]
        self.folder = self.write(folder, self.images)
        self.result = faintmorph.classify(folder, stamps=True, workers=1)

    @staticmethod
    def write(folder, images, **cards):
        for number, image in enumerate(images):
            write(folder / f"gal{number:02}_r.fits", image, **tan(image.shape, ra=100.0 + number) | cards)
        return folder


@pytest.fixture(scope="module")
def linear(real, tmp_path_factory):
    return Linear(real, tmp_path_factory.mktemp("linear"))


@pytest.mark.parametrize(("factor", "advice"), [(2, "diameters"), (SCALE, "--radius-unit arcsec")])
def test_wrong_radii_stop_the_run(linear, factor, advice):
    catalog = linear.result["RA", "DEC"]
    catalog["FLUX_RADIUS"] = factor * np.asarray(linear.result["FLUX_RADIUS_R"])
    with pytest.raises(InputError, match=advice):
        faintmorph.classify(linear.folder, catalog=catalog, workers=1)


@pytest.mark.parametrize(("radii", "fewest_kept"), [(0.5, 68), (1, 0)])
def test_a_position_off_the_nucleus_does_not_change_the_type(linear, radii, fewest_kept):
    catalog = linear.result["RA", "DEC"]
    catalog["DEC"] += radii * np.asarray(linear.result["FLUX_RADIUS_R"]) * SCALE / 3600
    result = faintmorph.classify(linear.folder, catalog=catalog, workers=1)
    assert has_class(result).sum() >= fewest_kept
    assert changed_type(result, linear.result).sum() <= 1


def test_a_bad_column_of_fill_values_makes_no_galaxy_edge_on(linear):
    def with_column(value):
        images = [image.copy() for image in linear.images]
        for number, image in enumerate(images):
            image[:, image.shape[1] // 2 + 5 :][:, :2] = value[number % len(value)]
        return faintmorph.classify(images, workers=1)

    marked = with_column([-9999, -99, -32768])
    same_answers(marked, with_column([np.nan]))
    assert np.sum(marked["FLAG_EdgeOn"] > 0) <= np.sum(linear.result["FLAG_EdgeOn"] > 0) + 2


def test_pixels_twice_as_tall_as_wide_give_the_same_types(linear, tmp_path):
    tall = [image[: len(image) // 2 * 2].reshape(-1, 2, image.shape[1]).sum(axis=1) for image in linear.images]
    result = faintmorph.classify(linear.write(tmp_path, tall, CD2_2=2 * SCALE / 3600), stamps=True, workers=1)
    assert has_class(result).sum() >= 69
    assert changed_type(result, linear.result).sum() <= 4
    assert np.sum(result["FLAG_EdgeOn"] > 0) <= np.sum(linear.result["FLAG_EdgeOn"] > 0) + 3


def test_evaluate_scores_labelled_galaxies_that_are_off_centre(linear, tmp_path):
    widened = [np.pad(image, ((0, 0), (0, 2 * image.shape[1])), constant_values=np.nan) for image in linear.images]
    files = sorted(path.name for path in linear.write(tmp_path, widened).iterdir())
    at = {"x": linear.result["X"], "y": linear.result["Y"]}
    Table({"file": files, "ltg": linear.labels["ltg"], **at}).write(tmp_path / "labels.csv")
    faintmorph.evaluate(tmp_path, tmp_path / "scores", faint=False)
    result = Table.read(tmp_path / "scores" / "predictions.fits")
    expected = at_equal_shares(linear.result)
    centred = balanced_accuracy(expected["FLAG_LTG"], linear.labels["ltg"])
    assert balanced_accuracy(result["FLAG_LTG"], result["ltg"]) >= max(centred - 0.04, 0.75)
    assert changed_type(result, expected).sum() <= 2


def test_bright_galaxies_in_pictures_are_not_taken_for_clusters_or_saturated_stars(real):
    """Their knots, foreground stars and burnt-out cores look like both."""
    files = sorted((real / "labelled" / "efigi" / "images").iterdir())[::40]
    assert has_class(faintmorph.classify(files, stamps=True, stretch="efigi")).mean() > 0.96
