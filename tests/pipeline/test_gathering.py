"""Putting a large catalogue's predictions in order through a temporary file."""

import errno
import io
import tempfile

import numpy as np
import pytest

import faintmorph
from faintmorph import InputError, Status
from faintmorph.inference.model import load_model
from faintmorph.inference.prediction import empty_predictions
from faintmorph.pipeline import gathering
from faintmorph.pipeline.gathering import GatheredPredictions, spans_of


@pytest.fixture(autouse=True)
def _small_limits(monkeypatch, classified):
    """`classified` is made first, within the usual limits."""
    for name, limit in (("_MOST_IN_MEMORY", 0), ("_SPAN_ROWS", 64), ("_WAITING_ROWS", 100)):
        monkeypatch.setattr(gathering, name, limit)


def test_rows_come_back_in_order_and_the_file_has_no_name(tmp_path):
    rng, settings = np.random.default_rng(0), load_model().settings
    expected, pixels = empty_predictions(settings, 1000, Status.OFF_IMAGE), tuple(rng.random((2, 1000)))
    expected["x"], expected["y"] = pixels
    gathered = GatheredPredictions(settings, expected["status"].copy(), pixels, tmp_path)
    for rows in np.split(rng.permutation(1000)[:840], 12):
        expected[rows] = np.frombuffer(rng.bytes(len(rows) * expected.itemsize), expected.dtype)
        gathered.add(rows, expected[rows])
    assert b"".join(gathered[span].tobytes() for span in spans_of(1000)) == expected.tobytes()
    for name in ("status", "psf_origin"):
        np.testing.assert_array_equal(gathered[name], expected[name])
    assert not list(tmp_path.iterdir())


def test_the_catalogue_is_the_same_through_a_file(survey, classified):
    again = faintmorph.classify(survey / "tiles", catalog=survey / "catalog.fits", workers=1)
    assert again.meta == classified.meta
    for name in classified.colnames:
        np.testing.assert_array_equal(again[name], classified[name])


def test_a_full_disk_is_one_error_that_names_the_folder(monkeypatch, tmp_path):
    class FullDisk(io.BytesIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda dir: FullDisk())
    settings = load_model().settings
    gathered = GatheredPredictions(settings, np.zeros(200, np.int32), folder=tmp_path)
    with pytest.raises(InputError, match="merging 200 rows needs: No space left") as raised:
        gathered.add(np.arange(200), empty_predictions(settings, 200))
    assert raised.value.source == str(tmp_path)
