"""A damaged model folder is refused as it is opened, in one line that names the file at fault."""

import copy
import io
import json
import random
import shutil
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from helpers import sersic

import faintmorph
from faintmorph import InputError
from faintmorph.analysis.demo import FIELD
from faintmorph.inference.model import load_model

STORED = Path(__file__).parents[1] / "stored"
ABSENT = ...
COUNTS = [[[1] * 8] * 2] * 5
TRIALS = 40


def settings_of(name):
    return json.loads((STORED / name / "model.json").read_text())


def changed(settings, place, value):
    settings = copy.deepcopy(settings)
    holder = reduce(getitem, place[:-1], settings)
    if value is ABSENT:
        del holder[place[-1]]
    else:
        holder[place[-1]] = value
    return settings


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(STORED / "model-2", tmp_path / "m")


def refusal(folder, file):
    with pytest.raises(InputError) as raised:
        load_model(folder).trained_on()
    assert raised.value.source == str(folder / file)
    assert len(raised.value.cause) < 400
    return raised.value.cause


@pytest.mark.parametrize(
    ("place", "value", "words"),
    [
        (["format_version"], "2", "format_version must be a whole number"),
        (["format_version"], 0, "model format 0"),
        (["recipe"], ABSENT, "recipe is missing"),
        (["recipe"], "other", "unknown recipe"),
        (["colour"], 1, "'colour' is unknown"),
        (["members"], True, "members must be a whole number"),
        (["members"], 6, "from 1 to 5"),
        (["min_snr"], -1, "min_snr must be 0 or more"),
        (["input"], [], "input must be an object"),
        (["input", "size"], 50_000, "input: size must be a multiple of 4 from 16 to 256"),
        (["input", "size"], 62, "multiple of 4"),
        (["input", "size"], 128, "but ensemble.onnx takes (5, 32, 32)"),
        (["input", "field"], 1e6, "field must be from 4 to 16"),
        (["input", "softening"], 0, "softening must be from"),
        (["confusion"], {"mine": COUNTS[1:]}, "confusion.mine must be counts"),
        (["confusion"], {"mine": [*COUNTS[1:], []]}, "shaped (5, 2, 8)"),
        (["confusion"], {"mine": [[[-1] * 8] * 2] * 5}, "counts from 0"),
        (["outputs"], [{"kind": "angle", "name": f"a{n}"} for n in range(101)], "at most 100 outputs"),
        (["outputs", 0, "threshold"], np.nan, "outputs[0].threshold must be a finite number"),
        (["outputs", 0, "threshold"], 50, "from 0 to 1"),
        (["outputs", 0, "classes"], ["ETG"], "classes must have 2 entries"),
        (["outputs", 0, "sets_status"], "CROWDED", "needs the yes/no output ltg"),
        (["outputs", 0, "calibration", "slope"], [1], "same length"),
        (["outputs", 0, "calibration", "slope"], [1, 1e9], "within 100"),
        (["outputs", 0, "calibration", "snr"], [500, 25], "rise"),
        (["outputs", 3, "name"], "", "not empty"),
        (["outputs", 3, "name"], "Sérsic", "printable ASCII"),
        (["outputs", 3, "column"], "b" * 64, "longer than the 68"),
        (["outputs", 3, "column"], "'" * 32, "longer than the 68"),
        (["outputs", 3, "column"], "ltg", "same name as another"),
        (["outputs", 3, "description"], "\ud800", "valid text"),
        (["outputs", 4, "column"], "Coadd_Object_Id", "same name as another"),
        (["outputs", 4, "values"], ["none", "two", "many "], "no space at its ends"),
        (["outputs", 4, "values"], list(map(str, range(1000))), "at most 900"),
        (["outputs", 5, "limits"], [3, 1], "lowest value and then the highest"),
        (["outputs", 5], {"kind": "number", "name": "mass", "logarithmic": True, "offset": 1e10}, "at most 80"),
    ],
    ids=lambda each: str(each)[:30].encode("ascii", "replace").decode(),
)
def test_a_wrong_field_is_named(folder, place, value, words):
    (folder / "model.json").write_text(json.dumps(changed(settings_of("model-2"), place, value)))
    assert words in refusal(folder, "model.json")


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


FINGERPRINTS = npy(np.arange(100, dtype=np.uint64))
GRAPH = (STORED / "model-2" / "ensemble.onnx").read_bytes()
DAMAGE = {
    "no settings": ("model.json", b"", "is damaged"),
    "not text": ("model.json", b"\x80\x81", "is damaged"),
    "a list": ("model.json", b"[1]", "must be an object"),
    "deep nesting": ("model.json", b"[" * 200_000, "is damaged"),
    "a huge file": ("model.json", b" " * 4_000_001, "limit of 4 MB"),
    "no graph": ("ensemble.onnx", b"", "is damaged"),
    "half a graph": ("ensemble.onnx", GRAPH[:2000], "is damaged"),
    "a tail of zeros": ("ensemble.onnx", GRAPH[:2000].ljust(len(GRAPH), b"\0"), "is damaged"),
    "a name that is not text": ("ensemble.onnx", GRAPH.replace(b"images", b"\xe9mages", 1), "is damaged"),
    "no fingerprints": ("trained_on.npy", b"", "cannot be read"),
    "half the fingerprints": ("trained_on.npy", FINGERPRINTS[:500], "cannot be read"),
    "an open header": ("trained_on.npy", FINGERPRINTS.replace(b"}", b"("), "cannot be read"),
    "a huge shape": (
        "trained_on.npy",
        FINGERPRINTS.replace(b",), }" + b" " * 9, b"0" * 9 + b",), }"),
        "cannot be read",
    ),
    "text for fingerprints": ("trained_on.npy", npy(np.array(["a"])), "list of uint64"),
}


@pytest.mark.parametrize("case", DAMAGE)
def test_a_damaged_file_is_named(folder, case, capfd):
    file, content, words = DAMAGE[case]
    (folder / file).write_bytes(content)
    assert words in refusal(folder, file)
    assert capfd.readouterr() == ("", "")


def test_a_graph_whose_weights_are_not_numbers_is_refused(folder):
    onnx = pytest.importorskip("onnx")
    graph = onnx.load(folder / "ensemble.onnx")
    weights = max(graph.graph.initializer, key=lambda each: len(each.raw_data))
    weights.raw_data = b"\xff" * len(weights.raw_data)
    onnx.save(graph, folder / "ensemble.onnx")
    assert "finite" in refusal(folder, "ensemble.onnx")


def test_names_of_the_greatest_length_reach_a_fits_file(folder, tmp_path):
    (folder / "model.json").write_text(json.dumps(changed(settings_of("model-2"), ["outputs", 3, "column"], "b" * 63)))
    faintmorph.classify(sersic(), model=folder, output=tmp_path / "out.fits")
    assert "FLAG_" + "b" * 63 in Table.read(tmp_path / "out.fits").colnames


def test_a_users_column_gives_way_to_an_output_of_the_same_name(folder):
    catalog = Table.read(FIELD / "truth.fits")[:3]
    catalog["Size"], catalog["class"] = catalog["FLUX_RADIUS_R"], ["a", "b", "c"]
    options = {"radius_column": "Size", "radius_unit": "pix", "id_column": "class"}
    result = faintmorph.classify(FIELD, catalog=catalog["RA", "DEC", "Size", "class"], model=folder, **options)
    assert result.colnames[:5] == ["class_IN", "RA", "DEC", "MAG_AUTO_R", "Size_IN"]
    assert list(result["Size_IN"]) == list(catalog["Size"])
    assert result["size"].unit == "kpc"


def places_in(value, place=()):
    """Every field and entry, but only the first two of a list of numbers."""
    if isinstance(value, dict | list) and place[:1] != ("provenance",):
        keys = value if isinstance(value, dict) else range(len(value) if place == ("outputs",) else min(len(value), 2))
        for key in keys:
            yield (*place, key)
            yield from places_in(value[key], (*place, key))


NUMBERS = [0, -1, 1, 3, 0.5, 16, 79, 50_000, 1e-300, 1e29, -1e29, 1e300, 10**400, np.nan, np.inf]
TEXTS = ["", " ", "x", "it's", "a\nb", "é", "\0", "w" * 69, "w" * 900, "ra", "ltg", "size", "paper", "CLIPPED", "=1+1"]
OTHERS = [ABSENT, None, True, [], {}, [[]], [1, 2], ["a", "b"], {"a": 1}]


@pytest.mark.parametrize("name", ["model-1", "model-2", "model-2-psf"])
def test_any_change_to_the_settings_gives_a_catalogue_or_a_refusal_that_names_them(name, tmp_path):
    rng, settings, galaxy = random.Random(0), settings_of(name), sersic()
    folder, places = shutil.copytree(STORED / name, tmp_path / "0"), list(places_in(settings))
    refused = 0
    for trial in range(1, TRIALS + 1):
        place = rng.choice(places)
        alike = TEXTS if isinstance(reduce(getitem, place, settings), str | None) else NUMBERS
        value = rng.choice(rng.choice([alike, alike + NUMBERS + TEXTS, OTHERS]))
        folder = folder.rename(tmp_path / str(trial))
        (folder / "model.json").write_text(json.dumps(changed(settings, place, value)))
        try:
            load_model(folder)
        except InputError as error:
            assert error.source == str(folder / "model.json"), (place, value)
            refused += 1
        else:
            result = faintmorph.classify(galaxy, model=folder, output=tmp_path / f"{trial}.fits")
            assert result["SNR"][0] > 0, (place, value)
    assert TRIALS / 2 < refused < TRIALS
