"""Each kind of output: its labels, its answers and its entry in model.json."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import measured
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logit

import faintmorph
from faintmorph import InputError, SettingError
from faintmorph.analysis.demo import FIELD
from faintmorph.inference.output_kinds import Calibration, Category, Measurements, Number, YesNo
from faintmorph.inference.outputs import (
    IMPOSTOR,
    LATE_TYPE,
    POSITION_ANGLE,
    SCHEMES,
    SERSIC_INDEX,
    SERSIC_RADIUS,
    T_TYPE,
    check_outputs,
    head_slices,
    output_from_json,
    output_to_json,
)

BAR = YesNo(name="bar", threshold=0.4, calibration=Calibration([10.0, 1000.0], [1.0, 3.0], [0.0, -2.0]))
ARMS = Category(name="arms", column="ARMS", values=("none", "two", "many"))
SIZE = Number(name="size", description="Radius", unit="kpc", offset=5, scale=2)


def test_a_yes_no_is_calibrated_by_snr_for_each_member():
    logits = np.tile([[0.0], [1.0]], (3, 1, 1))
    answers = BAR.decode(logits, measured([1.0, 100.0, 1e5]))
    np.testing.assert_allclose(logit(answers[:, :2]), [[0, 1], [-1, 1], [-2, 1]], atol=1e-6)
    assert answers.shape == (3, 5)
    assert np.isnan(answers[:, 2:]).all()


def test_a_category_is_the_members_median_scaled_to_one():
    members = np.array([[[0.3, 0.6, 0.1], [0.5, 0.1, 0.4], [0.1, 0.1, 0.8]]])
    np.testing.assert_allclose(ARMS.decode(np.log(members) + 1000, measured([1])), [np.array([0.3, 0.1, 0.4]) / 0.8])


def test_a_number_has_the_68_per_cent_interval_of_a_laplace_distribution():
    logits = np.array([[[1.0, np.log(0.5)], [-4.0, 3.0], [1.5, -9.0]]])
    np.testing.assert_allclose(SIZE.decode(logits, measured([1])), [[7, *stats.laplace(7, 1).interval(0.6827)]])


def test_an_untrusted_row_has_no_category_and_no_number():
    answers, trusted = np.array([[0.2, 0.1, 0.7]] * 2, np.float32), np.array([True, False])
    assert ARMS.columns(answers, trusted, 1)[0].values.tolist() == ["many", ""]
    for column in SIZE.columns(answers, trusted, 1):
        assert np.isnan(column.values).tolist() == [False, True]


@pytest.mark.parametrize(
    ("output", "text", "expected", "wrong", "cause"),
    [
        (BAR, ["1", "0.0", "", "True", "False"], [1, 0, np.nan, 1, 0], "2", "must be 0, 1 or blank, but holds 2"),
        (ARMS, ["many", "", "none"], [2, np.nan, 0], "three", "one of none, two, many or blank, but holds three"),
        (SIZE, ["-1.5", "", "2e3"], [-1.5, np.nan, 2000], "large", "must hold numbers"),
    ],
)
def test_labels_are_parsed(output, text, expected, wrong, cause):
    np.testing.assert_array_equal(output.parse_labels(text), expected)
    with pytest.raises(ValueError, match=cause):
        output.parse_labels([*text, wrong])


@pytest.mark.parametrize("output", [BAR, ARMS, SIZE, LATE_TYPE, IMPOSTOR], ids=lambda output: output.name)
def test_an_output_survives_json(output):
    assert output_from_json(json.loads(json.dumps(output_to_json(output)))) == output


def test_json_may_leave_out_fields_that_have_defaults():
    assert output_from_json({"kind": "yes/no", "name": "bar"}) == YesNo(name="bar")
    with pytest.raises(SettingError, match="unknown kind of output 'image'"):
        output_from_json({"kind": "image", "name": "mask"})


def test_heads_follow_one_another():
    assert head_slices([ARMS, BAR, SIZE]) == {"arms": slice(0, 3), "bar": slice(3, 4), "size": slice(4, 6)}


@pytest.mark.parametrize("values", [("one",), ("two", "two"), ("two", "TWO"), ("two", "")])
def test_a_category_needs_different_values(values):
    with pytest.raises(SettingError, match="two or more different values"):
        Category(name="arms", values=values)


@pytest.mark.parametrize("fields", [{"scale": 0}, {"scale": -1}, {"scale": np.inf}, {"offset": np.nan}])
def test_a_number_needs_a_usable_scale(fields):
    with pytest.raises(SettingError, match="scale above 0"):
        Number(name="size", **fields)


def test_outputs_must_make_one_catalogue():
    with pytest.raises(SettingError, match="same name"):
        check_outputs([*SCHEMES, ARMS, Number(name="Arms")])
    with pytest.raises(SettingError, match="needs the yes/no output edge_on"):
        check_outputs([LATE_TYPE])


@pytest.mark.parametrize("change", ["one more", "one fewer", "members"])
def test_outputs_that_do_not_match_the_onnx_file_are_refused_at_once(change, tmp_path):
    model = shutil.copytree(Path(__file__).parents[1] / "stored" / "model-2", tmp_path / "m")
    settings = json.loads((model / "model.json").read_text())
    settings |= {
        "one more": {"outputs": [*settings["outputs"], {"kind": "yes/no", "name": "ring"}]},
        "one fewer": {"outputs": settings["outputs"][:-1]},
        "members": {"members": 5},
    }[change]
    (model / "model.json").write_text(json.dumps(settings))
    with pytest.raises(InputError, match=r"model\.json: declares .* but ensemble\.onnx gives \(3, 9\)"):
        faintmorph.classify(FIELD, catalog=FIELD / "truth.fits", model=model)


@pytest.mark.parametrize("names", [["snr"], ["size", "size_LO"], ["mp_ltg"]])
def test_outputs_cannot_share_a_column(names):
    with pytest.raises(SettingError, match="same name as another"):
        check_outputs([*SCHEMES, *(Number(name=name) for name in names)])


@given(value=st.floats(0.5, 6), radius=st.floats(1, 50), turn=st.floats(0, 6), mirror=st.sampled_from([-1, 1]))
def test_sizes_and_angles_are_decoded_as_they_are_encoded(value, radius, turn, mirror):
    axes = np.array([[[np.cos(turn), -mirror * np.sin(turn)], [np.sin(turn), mirror * np.cos(turn)]]])
    found = Measurements(np.ones(1), np.array([radius]), axes)
    centre = SERSIC_RADIUS.encode(np.array([value * radius]), found)
    assert SERSIC_RADIUS.decode(np.array([[[centre[0], -3]]]), found)[0, 0] == pytest.approx(value * radius)
    angle = np.array([28 * value])
    assert POSITION_ANGLE.decode(POSITION_ANGLE.encode(angle, found)[:, None], found) == pytest.approx(angle)


def test_an_interval_is_widened_by_its_calibration_and_kept_within_the_limits():
    output = Number(name="q", logarithmic=True, limits=(0.1, 1.5), calibration=Calibration(intercept=[np.log(2)]))
    low, high = np.exp(stats.laplace(0, 0.5).interval(0.6827))
    assert high > 1.5
    np.testing.assert_allclose(output.decode(np.array([[[0, np.log(0.25)]]]), measured([1])), [[1, low, 1.5]])


def test_a_catalogues_mark_for_none_is_no_label():
    np.testing.assert_array_equal(SERSIC_INDEX.parse_labels(["0", "-99", "2", ""]), [np.nan, np.nan, 2, np.nan])
    np.testing.assert_array_equal(T_TYPE.parse_labels(["-6", "11", "99", "-9"]), [-6, 11, np.nan, np.nan])
