"""Images on a server give the catalogue of the same local files, for few bytes, and give away no token."""

import gzip
import logging
import os
import re
import shutil
import subprocess
import threading

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from helpers import BANDS, CARDS, COMMAND, ROW, same_answers, sersic, write, write_bands
from PIL import Image
from small_tiles import write_tile

import faintmorph
from faintmorph import IncompleteRunError, InputError, Status
from faintmorph.pipeline import stamps_mode
from faintmorph.runtime import progress
from faintmorph.runtime.cache import cache_folder

TOKEN = "s3cr3t%2Bto//ken"


def sizes(folder):
    return {file.name: file.stat().st_size for file in folder.rglob("*.fz")}


@pytest.fixture
def few(survey, truth):
    """A few galaxies from the middle of each tile."""
    middles = [np.flatnonzero(truth["TILENAME"] == name) for name in np.unique(truth["TILENAME"])]
    return np.concatenate([rows[np.argsort(truth["DEC"][rows])[33:37]] for rows in middles])


def test_the_same_catalogue_for_few_bytes_little_disk_and_no_token(serve, survey, classified, tmp_path, caplog, capsys):
    server, held, output = serve(survey), [], tmp_path / "out.fits"
    server.token, server.password = TOKEN, "me:s3cr3t@pass"
    server.on_download = lambda _: held.append([file.name for file in tmp_path.rglob("*")])
    url = server.url.replace("//", "//me:s3cr3t%40pass@") + f"/moved/tiles?sig={TOKEN}"
    with caplog.at_level(logging.DEBUG, "fsspec"), caplog.at_level(logging.DEBUG, "aiohttp"):
        result = faintmorph.classify(url, output, catalog=survey / "catalog.fits", workers=1, progress=True)
    same_answers(result, classified)
    assert result["TILE"].tolist() == classified["TILE"].tolist()
    assert server.sent.total() < 1.2 * sum(sizes(survey).values())
    assert len(held) == 9
    assert max(sum(".fz" in name and name[0] != "." for name in names) for names in held) <= 6
    assert list(tmp_path.iterdir()) == [output]
    caches = [gzip.decompress(file.read_bytes()) for file in cache_folder().glob("inventory-*")]
    assert any(server.url.encode() in cache for cache in caches)
    assert "s3cr3t" not in f"{caplog.text}{capsys.readouterr()}{held}{caches}{output.read_bytes()}"


def test_only_what_is_used_is_fetched_and_a_dry_run_counts_it(serve, survey, truth, few, capsys):
    server, name = serve(survey), truth["TILENAME"][few[0]]
    arguments = {"images": f"{server.url}/tiles/", "catalog": truth[few[:1]], "bands": "r"}
    ((used, size),) = ((file, size) for file, size in sizes(survey).items() if name in file and "_r.fits" in file)
    assert faintmorph.classify(**arguments, dry_run=True, progress=True).meta["FETCH"] == size
    assert f"To fetch: {size / 1e6:.1f} MB in 1 file(s)." in capsys.readouterr().out
    assert server.sent.total() < 0.06 * sum(sizes(survey).values())
    server.sent.clear()
    faintmorph.classify(**arguments)
    assert server.sent == {file: 2880 + size * (file == used) for file in sizes(survey)}  # the headers were cached


def test_a_failing_tile_is_named_and_a_new_token_keeps_the_others(serve, survey, truth, classified, few, tmp_path):
    shutil.copytree(survey / "tiles", tmp_path / "tiles")
    server, downloads = serve(tmp_path / "tiles"), []
    kept, changed, failing = sorted((tmp_path / "tiles").rglob("*_r.fits.fz"))
    arguments = {"output": tmp_path / "out.fits", "catalog": truth[few], "workers": 1}
    server.token, server.faults = "s3cr3t", {kept.name: [503, "short", 429], failing.name: [502] * 9}
    with pytest.raises(IncompleteRunError, match=f"1 tile.*{server.url}.*{failing.name}: .* 502 Bad Gateway") as error:
        faintmorph.classify(f"{server.url}/?sig=s3cr3t", **arguments)
    assert server.faults == {kept.name: [], failing.name: [502] * 3}
    assert "s3cr3t" not in f"{error.value}{[file.read_bytes() for file in (tmp_path / 'out.fits.work').iterdir()]}"

    os.utime(changed, (0, 0))
    server.token, server.faults, server.on_download = "renewed", {}, downloads.append
    same_answers(faintmorph.classify(f"{server.url}/?sig=renewed", **arguments), classified[few], atol=1e-5)
    assert {file.parent for file in downloads} == {changed.parent, failing.parent}


def test_a_killed_run_with_workers_goes_on_and_leaves_nothing(serve, survey, truth, classified, few, tmp_path):
    server, reached, go_on = serve(survey), threading.Event(), threading.Event()
    last = sorted(sizes(survey))[2]
    server.faults = {last: ["short"]}
    server.on_download = lambda file: file.name == last and not server.faults[last] and (reached.set(), go_on.wait(60))
    truth[few].write(tmp_path / "few.fits")
    command = ["classify", f"{server.url}/tiles/", "--catalog", tmp_path / "few.fits", "-o", tmp_path / "out.fits"]
    with subprocess.Popen([*COMMAND, *map(str, command)]) as process:
        assert reached.wait(60)
        process.kill()
    go_on.set()
    assert list((tmp_path / "out.fits.downloads").rglob("*.part"))
    result = faintmorph.classify(command[1], tmp_path / "out.fits", catalog=tmp_path / "few.fits", workers=2)
    same_answers(result, classified[few], atol=1e-5)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["few.fits", "out.fits"]


def test_shards_and_dask_with_local_and_remote_tiles(serve, survey, truth, classified, few, tmp_path):
    from distributed import LocalCluster

    server, (first, *others) = serve(survey), sorted(survey.glob("tiles/*/*/DES*"))
    images = [first, *(f"{server.url}/tiles/**/{tile.name}_*_[gri].fits.fz" for tile in others)]
    arguments = {"images": images, "output": tmp_path / "out.fits", "catalog": truth[few], "workers": 1}
    assert not len(faintmorph.classify(**arguments, shard="0/2"))
    local = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **local) as cluster:
        result = faintmorph.classify(**arguments, shard="1/2", scheduler=cluster.scheduler_address)
    same_answers(result, classified[few], atol=1e-5)
    assert [file.name for file in tmp_path.iterdir()] == ["out.fits"]


@pytest.mark.parametrize("lacks", ["", "ranges", "ranges lengths etags"])
def test_plain_servers_and_gzipped_files(serve, tmp_path, lacks):
    write_bands(tmp_path, "a+b c_{}.fits")
    (tmp_path / "a+b c_g.fits.gz").write_bytes(gzip.compress((tmp_path / "a+b c_g.fits").read_bytes()))
    (tmp_path / "a+b c_g.fits").unlink()
    server, downloads = serve(tmp_path), []
    server.on_download = downloads.append
    vars(server).update(dict.fromkeys(lacks.split(), False))
    for mode in ({"catalog": ROW}, {"detect": True}, {"stamps": True}):
        downloads.clear()
        remote, local = (faintmorph.classify(images, **mode) for images in (server.url, tmp_path))
        same_answers(remote, local)
        assert remote["TILE"].tolist() == ["a+b c"]
        assert len(downloads) == 3


def test_a_dry_run_shows_progress_and_says_what_is_fetched_for_its_headers(serve, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    server = serve(write_bands(tmp_path))
    server.ranges = False
    faintmorph.classify(f"{server.url}/", catalog=ROW, dry_run=True, progress=True)
    printed = capsys.readouterr()
    assert "sizes: 3 of 3\nReading headers: 1 of 1" in printed.err
    assert "is also downloaded for its headers" in printed.out


def test_a_damaged_tile_is_named_by_its_url(serve, tmp_path):
    path = write_tile(tmp_path)[1]
    path.write_bytes(path.read_bytes()[:-6000])
    server = serve(tmp_path)
    server.token = "s3cr3t"
    with pytest.raises(InputError, match=f"^{server.url}/{re.escape(path.name)}: is (cut short|damaged)"):
        faintmorph.classify(f"{server.url}/?sig=s3cr3t", detect=True)


def test_a_saved_inventory_has_no_token_and_takes_those_of_a_list(serve, tmp_path):
    server = serve(write_bands(tmp_path / "served"))
    server.token = "s3cr3t"
    urls = [f"{server.url}/get?file=gal_{band}.fits&sig=s3cr3t" for band in "gri"]
    (tmp_path / "urls.txt").write_text("\r\n".join(["# from the archive", *urls]))
    saved, expected = tmp_path / "saved.csv", faintmorph.classify(tmp_path / "served", catalog=ROW)
    same_answers(faintmorph.classify(tmp_path / "urls.txt", catalog=ROW), expected)
    faintmorph.classify(urls, catalog=ROW, inventory=saved)
    assert set(Table.read(saved)["FILE"]) == {url.partition("&")[0] for url in urls}
    same_answers(faintmorph.classify([saved, tmp_path / "urls.txt"], catalog=ROW), expected)
    with pytest.raises(InputError, match=r"gal_.\.fits: cannot be fetched: .*403 Forbidden.*token"):
        faintmorph.classify(saved, catalog=ROW)


def test_stamps_of_every_format_from_a_remote_list(serve, tmp_path):
    fits.HDUList([fits.PrimaryHDU(sersic(None)), fits.ImageHDU(BANDS["r"])]).writeto(tmp_path / "a.fits")
    np.save(tmp_path / "b.npy", BANDS["g"])
    Image.fromarray((BANDS["i"].clip(0) / BANDS["i"].max() * 250).astype(np.uint8)).save(tmp_path / "c.png")
    (tmp_path / "d.fits").touch()
    names = ["a.fits[1]", "b.npy", "c.png", "d.fits"]
    (tmp_path / "local.txt").write_text("\n".join(names))
    (tmp_path / "remote.txt").write_text("\n".join([*names, "gone.fits"]))
    server = serve(tmp_path)
    server.token = "s3cr3t"
    remote = faintmorph.classify(f"{server.url}/remote.txt?sig=s3cr3t", stamps=True, stretch="linear", workers=1)
    same_answers(remote[:4], faintmorph.classify(tmp_path / "local.txt", stamps=True, stretch="linear", workers=1))
    assert remote["FILE"].tolist() == [f"{server.url}/{name.removesuffix('[1]')}" for name in (*names, "gone.fits")]
    assert (remote["STATUS"] == Status.UNREADABLE).tolist() == [False, False, False, True, True]
    assert server.requests["gone.fits"] == 1


def test_many_stamps_are_each_fetched_once(serve, tmp_path, monkeypatch):
    monkeypatch.setattr(stamps_mode, "STAMPS_PER_TASK", 2)
    monkeypatch.setattr(stamps_mode, "_SAMPLED_PLACES", 1)
    for number in range(5):
        write(tmp_path / f"gal{number}.fits", BANDS["r"] * (1 + number), **CARDS)
    server, downloads = serve(tmp_path), []
    server.on_download = downloads.append
    same_answers(*(faintmorph.classify(images, stamps=True, workers=1) for images in (server.url, tmp_path)))
    assert sorted(downloads) == sorted(tmp_path.iterdir())


def test_an_outage_is_not_blamed_on_the_stamps(serve, tmp_path):
    for name in ("a", "b"):
        write(tmp_path / f"{name}.fits", BANDS["r"], **CARDS)
    server = serve(tmp_path)
    server.faults = {"b.fits": [503] * 9}
    with pytest.raises(IncompleteRunError, match=r"b\.fits: cannot be fetched: .*503"):
        faintmorph.classify([f"{server.url}/a.fits", f"{server.url}/b.fits"], stamps=True)


def test_urls_that_differ_only_in_what_is_hidden_are_different_files(serve, tmp_path):
    write_bands(tmp_path, "{}")
    server = serve(tmp_path)
    urls = [f"{server.url}/get?key={band}" for band in "grig"]
    result = faintmorph.classify(urls, stamps=True)
    assert result["FILE"].tolist() == [f"{server.url}/get{number}" for number in ("", "#2", "#3")]
    assert np.all(np.diff(result["SNR"]) > 0)
    faintmorph.classify(urls, stamps=True, inventory=tmp_path / "saved.csv")
    same_answers(faintmorph.classify([tmp_path / "saved.csv", *urls], stamps=True), result)
    Table({"FILE": urls[:3], "FIELD": list("abc")}).write(tmp_path / "written.csv")
    same_answers(faintmorph.classify(tmp_path / "written.csv", stamps=True), result)


def test_a_folder_that_cannot_be_listed_is_named(serve, tmp_path):
    write_bands(tmp_path / "open")
    (tmp_path / "closed").mkdir()
    server = serve(tmp_path)
    server.faults = {"closed": [403]}
    with pytest.raises(IncompleteRunError, match=f"1 tile.*{server.url}/closed/: .*403"):
        faintmorph.classify(server.url, catalog=ROW)


def test_cutouts_reads_urls_and_evaluate_says_that_it_does_not(serve, tmp_path):
    server = serve(write_bands(tmp_path / "served"))
    server.token = "s3cr3t"
    url = f"{server.url}/?sig=s3cr3t"
    for name, images in (("remote", url), ("local", tmp_path / "served")):
        faintmorph.cutouts(images, tmp_path / name, catalog=ROW)
    assert (tmp_path / "remote/images/1.fits").read_bytes() == (tmp_path / "local/images/1.fits").read_bytes()
    Table({"ra": [150.0], "dec": [2.0], "ltg": [1]}).write(tmp_path / "labels.csv")
    with pytest.raises(InputError, match=f"^{server.url}/: is a URL"):
        faintmorph.evaluate(tmp_path / "labels.csv", tmp_path / "scores", images=url)


def test_s3_with_and_without_credentials(serve, tmp_path, monkeypatch):
    import boto3
    from moto.server import ThreadedMotoServer

    from faintmorph.runtime.remote import servers

    moto = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    moto.start()
    try:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{moto.get_host_and_port()[1]}")
        for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "BOTO_CONFIG"):
            monkeypatch.setenv(name, str(tmp_path / "absent"))
        client = boto3.client("s3", "us-east-1", aws_access_key_id="test", aws_secret_access_key="test")
        client.create_bucket(Bucket="survey", ACL="public-read")
        for file in write_bands(tmp_path / "local").iterdir():
            for folder, access in (("open/a+b", "public-read"), ("closed", "private")):
                client.put_object(Bucket="survey", Key=f"{folder}/{file.name}", Body=file.read_bytes(), ACL=access)
        expected = faintmorph.classify(tmp_path / "local", catalog=ROW)
        same_answers(faintmorph.classify("s3://survey/open", catalog=ROW), expected)
        with pytest.raises(InputError, match=r"s3://survey/open/none\.fits: .*404"):
            faintmorph.classify("s3://survey/open/none.fits", catalog=ROW)
        with pytest.raises(InputError, match=r"s3://survey/closed/gal_.\.fits: .*not public, and no AWS credentials"):
            faintmorph.classify("s3://survey/closed/", catalog=ROW)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        servers._s3.cache_clear()
        same_answers(faintmorph.classify("s3://survey/closed/gal_*.fits", catalog=ROW), expected)
    finally:
        moto.stop()
