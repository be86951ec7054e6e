"""URLs, what is asked of servers, and the folder for downloads."""

import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from faintmorph import InputError
from faintmorph.runtime.remote import transfers
from faintmorph.runtime.remote.connections import connections
from faintmorph.runtime.remote.copies import shared_copy, whole_copy
from faintmorph.runtime.remote.download_folder import downloading, process_mark
from faintmorph.runtime.remote.listings import files_under
from faintmorph.runtime.remote.servers import RequestError
from faintmorph.runtime.remote.urls import Failure, Url, is_url, without_secrets

CONTENT = bytes(range(256)) * 400


@pytest.mark.parametrize(
    ("given", "shown", "name"),
    [
        ("https://me:s3cr3t@a.example/x%2By.fits?X-Amz-Signature=s3cr3t", "https://a.example/x+y.fits", "x+y.fits"),
        ("HTTP:/a.example:81/100%25.fits#s3cr3t", "http://a.example:81/100%25.fits", "100%25.fits"),
        (
            "https://a.example/cut.fits?ra=1.5&token=s3cr3t&dec=-2",
            "https://a.example/cut.fits?ra=1.5&dec=-2",
            "cut.fits",
        ),
        (
            "https://a.example/get?s3cr3t&file=dr2/t_r.fits.gz",
            "https://a.example/get?file=dr2/t_r.fits.gz",
            "t_r.fits.gz",
        ),
        ("s3://key:s3cr3t@bucket/a%20b#1.fits", "s3://bucket/a%20b#1.fits", "a%20b#1.fits"),
    ],
)
def test_a_url_shows_no_secret_and_what_it_shows_can_be_given_back(given, shown, name):
    url = pickle.loads(pickle.dumps(str(Url.parse(given))))
    assert (f"{url}", repr(url), url.name, Url.parse(shown)) == (shown, repr(shown), name, shown)
    assert ("s3cr3t" in url.address) == ("#s3cr3t" not in given)


@pytest.mark.parametrize("given", ["ftp://me:s3cr3t@a.example/a.fits?s3cr3t", "https://me:s3cr3t/x@a.example/a.fits"])
def test_a_refused_url_shows_no_secret(given):
    with pytest.raises(InputError, match=r"^\w+://a\.example/a\.fits: ") as error:
        Url.parse(given)
    assert "s3cr3t" not in str(error.value)


def test_an_at_sign_in_a_token_shows_none_of_it():
    assert without_secrets("ftp://a.example/a.fits?sig=a@s3cr3t") == "ftp://..."


def test_paths_are_not_urls():
    assert not any(map(is_url, ["C://tiles", "http", "s3/a.fits", Path("/https:/a"), 3]))


@pytest.fixture
def served(serve, tmp_path):
    (tmp_path / "a.fits").write_bytes(CONTENT)
    server = serve(tmp_path)
    return server, Url.parse(f"{server.url}/a.fits")


def test_a_short_download_is_noticed_and_completed(served):
    server, url = served
    server.faults = {"a.fits": ["short"] * 3}
    with whole_copy(url) as copy:
        assert copy.read_bytes() == CONTENT
    assert (server.faults["a.fits"], copy.exists()) == ([], False)


@pytest.mark.parametrize(("fault", "attempts"), [(403, 1), (404, 1), (503, 6), ("short", 6)])
def test_only_what_may_pass_is_tried_again(served, fault, attempts):
    server, url = served
    server.ranges, server.faults = False, {"a.fits": [fault] * 9}
    for _ in range(2):
        with pytest.raises(InputError, match=f"^{url}: cannot be fetched"), whole_copy(url):
            pass
    assert len(server.faults["a.fits"]) == 9 - attempts


def test_patience_lasts_while_there_is_progress_but_not_with_a_server_that_never_answers(monkeypatch):
    monkeypatch.setattr(transfers, "WAITS", (0, 0))
    attempts = []

    def attempt():
        attempts.append(1)
        raise RequestError(Failure("the connection broke", passing=True))

    def count_attempts(name, progress=int):
        attempts.clear()
        with pytest.raises(InputError, match="the connection broke"):
            transfers.with_retries(Url.parse(f"http://{name}"), attempt, progress)
        return len(attempts)

    assert count_attempts("slow.example/a", lambda: min(len(attempts), 7)) == 9
    assert [count_attempts(f"silent.example/{name}") for name in "abc"] == [3, 1, 1]


def test_a_run_that_stops_does_not_wait_for_a_silent_server(served, tmp_path):
    (server, url), asked, answer = served, threading.Event(), threading.Event()
    server.on_download = lambda _: (asked.set(), answer.wait(30))
    with connections() as pool:
        pool.submit(transfers.download, url, tmp_path / "copy")
        assert asked.wait(30)
    assert (server.sent.total(), url.failure, list(tmp_path.glob("copy*"))) == (2880, None, [])
    answer.set()


def test_two_versions_of_a_file_are_never_mixed(served, tmp_path):
    _, url = served
    assert transfers.fetch_range(url, 5, 9) == CONTENT[5:9]
    os.utime(tmp_path / "a.fits", (0, 0))
    with pytest.raises(InputError, match="changed on the server"):
        transfers.fetch_range(url, 9, 20)


def test_what_a_killed_run_left_is_used_or_cleared(served, tmp_path, monkeypatch):
    server, _ = served
    monkeypatch.setenv("FAINTMORPH_DOWNLOADS", str(tmp_path / "scratch"))
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as dead:
        left = tmp_path / "scratch/faintmorph-downloads" / process_mark().replace(f"-{os.getpid()}-", f"-{dead.pid}-")
    left.mkdir(parents=True)
    with downloading(tmp_path / "out.fits"):
        shared = shared_copy(url := Url.parse(f"{server.url}/a.fits"))
        shared.parent.mkdir()
        shared.with_name(f"{shared.name}.part").write_bytes(CONTENT[:-100])
        transfers.download(url, shared)
        assert (shared.read_bytes(), server.sent.total()) == (CONTENT, 2880 + 100)
    assert not list((tmp_path / "scratch").iterdir())


def test_a_run_that_is_refused_leaves_the_downloads_of_the_one_under_way(served, tmp_path):
    with downloading(tmp_path / "out.fits"), whole_copy(Url.parse(f"{served[0].url}/a.fits")) as copy:
        with pytest.raises(InputError), downloading(tmp_path / "out.fits"):
            raise InputError("out.fits", "is being written by another run")
        with downloading(tmp_path / "out.fits", None):  # a dry run
            pass
        assert copy.exists()


def test_folders_and_patterns(serve, tmp_path):
    for name in ("x/a_g.fits", "x/a_r.fits", "x/notes.md", "x/.old/a_r.fits", "x/y/b #1_r.fits", "z/c_r.fits"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    server = serve(tmp_path)

    def found(pattern):
        urls = files_under(Url.parse(f"{server.url}/{pattern}"), lambda name: name.endswith(".fits"))
        return urls and [url.removeprefix(f"{server.url}/") for url in urls]

    assert found("x") == found("x/") == found("[wx]") == ["x/a_g.fits", "x/a_r.fits", "x/y/b %231_r.fits"]
    assert found("**/*_r.fits") == ["x/a_r.fits", "x/y/b %231_r.fits", "z/c_r.fits"]
    (tmp_path / "x/index.html").write_text("<A HREF='a_r.fits'>r</A> <a href='//elsewhere.example/x/b.fits'>b</a>")
    assert found("x/index.html") == ["x/a_r.fits"]
    server.requests.clear()
    assert (found("*/*_r.fits"), server.requests["y"]) == (["x/a_r.fits", "z/c_r.fits"], 0)
    assert (found("x/a_g.fits"), found("x/notes.md")) == (None, None)
    (tmp_path / "z/again").symlink_to(tmp_path / "z")
    with pytest.raises(InputError, match="circle"):
        found("z/")
