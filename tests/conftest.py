import multiprocessing
import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from astropy.table import Table
from file_server import serving
from hypothesis import HealthCheck, settings

import faintmorph
from faintmorph.runtime.remote import transfers

settings.register_profile(
    "quick", max_examples=40, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
multiprocessing.set_start_method("spawn", force=True)  # as on macOS, so that nothing comes to rely on a fork


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real():
    """The folder of real survey files, which is not part of the project."""
    folder = Path(os.environ.get("FAINTMORPH_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not (folder / "labelled").is_dir():
        pytest.skip("the real survey files are absent; set FAINTMORPH_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def survey(tmp_path_factory):
    """Three small overlapping mock tiles, the first across RA = 0. Tests must not change them."""
    folder = tmp_path_factory.mktemp("survey")
    faintmorph.mock(folder, tiles=3, size=1100, galaxies=70, seed=11, workers=1)
    return folder


@pytest.fixture
def serve(monkeypatch):
    """A function that serves a folder until the test ends. No proxy is asked, and retries do not wait."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("FAINTMORPH_DOWNLOADS", raising=False)
    monkeypatch.setattr(transfers, "WAITS", (0.001,) * len(transfers.WAITS))
    with ExitStack() as stack:
        yield lambda folder: stack.enter_context(serving(folder))


@pytest.fixture
def truth(survey):
    return Table.read(survey / "catalog.fits", mask_invalid=False)


@pytest.fixture(scope="session")
def classified(survey):
    """The catalogue of an unbroken run in one process."""
    return faintmorph.classify(survey / "tiles", catalog=survey / "catalog.fits", workers=1)


@pytest.fixture(scope="session")
def detected(survey):
    """The catalogue of the same tiles with --detect."""
    return faintmorph.classify(survey / "tiles", detect=True)


@pytest.fixture(scope="session")
def labelled(tmp_path_factory):
    """A label table of bright mock stamps."""
    return faintmorph.mock(tmp_path_factory.mktemp("labelled"), stamps=60, seed=12)
