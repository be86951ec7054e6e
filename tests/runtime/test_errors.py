"""The errors that users see."""

import pickle
import sys

import pytest

import faintmorph
from faintmorph.runtime.errors import cause_of


def test_errors_survive_pickling():
    assert str(pickle.loads(pickle.dumps(faintmorph.InputError("a.fits", "is\n bad")))) == "a.fits: is bad"


def test_a_missing_extra_is_named(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "galsim", None)
    with pytest.raises(faintmorph.FaintmorphError, match=r"pip install '\.\[mock\]'"):
        faintmorph.mock(tmp_path)


def test_a_lack_of_memory_is_said_in_words():
    assert cause_of(MemoryError("9 GiB")) == "there is not enough memory (9 GiB)"
