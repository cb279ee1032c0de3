"""Containers at a URL, and behind a file object."""

import email.utils
import io
import itertools
import os
import pickle
import signal
import ssl
import sys
import time
from pathlib import Path

import fsspec
import numpy as np
import pytest
import xarray

import sz3_split
from sz3_split.storage import http, remote, waiting

from support import flip, harness, listing, read, same_bits, smooth
from support.netcdf import write_run
from support.programs import output_of
from support.server import serving

VALUES = smooth((64, 96, 96))
KEYWORDS = {"error_bound": 1e-4, "compressor": "spline", "tile": (32, 32, 32)}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(remote, "_SECONDS_BEFORE_RETRIES", (0, 0, 0))
    with serving() as running:
        yield running


@pytest.fixture
def decoded():
    sz3_split.compress(VALUES, "c", **KEYWORDS)
    return sz3_split.decompress("c")


def test_a_crop_fetches_its_tiles_alone_in_few_requests(server, decoded):
    array = sz3_split.open(f"{server.url}/c")
    assert (server.requests, server.sent) == (3, 32 << 10)
    assert same_bits(array[40:50, 33:60, 5:90], decoded[40:50, 33:60, 5:90])
    assert server.requests == 4
    assert server.sent < (32 << 10) + os.path.getsize("c") * 3.2 / 18
    assert same_bits(array[::-1, 70, :], decoded[::-1, 70, :])
    assert server.requests == 6
    assert same_bits(pickle.loads(pickle.dumps(array))[3], decoded[3])


def test_the_functions_take_a_url(server, decoded):
    url = f"{server.url}/c"
    assert same_bits(sz3_split.decompress(url), decoded)
    assert server.requests == 4
    region = np.s_[:9, :9, :9]
    assert same_bits(sz3_split.decompress(url, region=region), decoded[region])
    assert sz3_split.verify(url, VALUES, threads=2).bound_holds
    flip("c", os.path.getsize("c") // 2)
    with pytest.raises(sz3_split.DamageError, match="is damaged at tile"):
        sz3_split.verify(url)
    assert len(sz3_split.decompress(url, "out.npy", salvage=True).lost) == 1


@pytest.mark.parametrize(
    "running", [{}, pytest.param({"ranks": 2}, marks=pytest.mark.mpi)], ids=str
)
def test_several_processes_restore_a_whole_file(server, running):
    write_run()
    sz3_split.compress("in.nc", "c", variables={"*": {"error_bound": 0.1}}, compressor="spline")
    sz3_split.decompress("c", "local.nc")
    words = ["decompress", "-i", f"{server.url}/c", "-o", "out.nc", "-t", 1 if running else 2]
    harness.succeed(*words, **running)
    assert read("out.nc") == read("local.nc")


def test_info_fetches_the_ends(server, decoded):
    assert harness.succeed("info", "-i", f"{server.url}/c")["tile_shape"] == [32, 32, 32]
    assert server.sent == 32 << 10


def test_xarray_reads_the_header_once_for_all_variables(server):
    arrays = {name: smooth((20, 40, 50), seed=seed) for seed, name in enumerate("abcd")}
    sz3_split.compress(arrays, "c.szsplit", error_bound=1e-4, compressor="spline")
    with xarray.open_dataset(f"{server.url}/c.szsplit", engine="sz3_split") as found:
        assert found.load().equals(xarray.load_dataset("c.szsplit"))
    assert server.requests == 3 + len(arrays)


@pytest.mark.parametrize("fault", [500, 429, "silent", "cut", "empty"])
def test_a_passing_fault_is_tried_again_and_a_lasting_one_is_an_error(server, decoded, fault):
    url = f"{server.url}/c?signature=secret"
    server.faults = itertools.cycle([fault, None, None])
    assert same_bits(sz3_split.decompress(url), decoded)
    for sound in (0, 3):
        server.faults = itertools.chain([None] * sound, itertools.repeat(fault))
        with pytest.raises(sz3_split.StorageError, match=r"cannot read http://127.*/c: ") as caught:
            sz3_split.decompress(url, "out.npy")
        assert "secret" not in str(caught.value)
        assert listing() == ["c"]


def test_final_answers(server, decoded):
    with pytest.raises(sz3_split.StorageError, match="answers 404"):
        sz3_split.open(f"{server.url}/absent")
    assert server.requests == 2
    Path("text").write_text("no container")
    with pytest.raises(sz3_split.DamageError, match="not an sz3_split container"):
        sz3_split.decompress(f"{server.url}/text")
    server.faults = itertools.repeat("whole")
    with pytest.raises(sz3_split.StorageError, match="does not send parts"):
        sz3_split.open(f"{server.url}/c")


@pytest.mark.parametrize("habit", ["gzip", "short"])
def test_a_server_that_gzips_or_limits_its_ranges(server, decoded, habit):
    server.faults = itertools.repeat(habit)
    assert same_bits(sz3_split.decompress(f"{server.url}/c"), decoded)


@pytest.mark.parametrize("habit", ["whole", "always gzip"])
def test_the_advice_on_a_server_without_ranges_works(server, decoded, habit):
    server.faults = itertools.repeat(habit)
    with pytest.raises(sz3_split.StorageError, match="put simplecache:: before"):
        sz3_split.open(f"{server.url}/c")
    assert same_bits(sz3_split.decompress(f"simplecache::{server.url}/c"), decoded)


def test_a_signed_url_keeps_its_spelling_also_after_a_redirect(server, decoded):
    signed = "/%63?time=12%3A00%3a00&key=a%2Fb%7E"
    assert same_bits(sz3_split.decompress(server.url + signed), decoded)
    server.faults = itertools.chain([(302, {"Location": signed})], itertools.repeat(404))
    with pytest.raises(sz3_split.StorageError):
        sz3_split.open(f"{server.url}/moved")
    assert set(server.targets) == {signed, "/moved"}


def test_a_url_that_is_not_yet_encoded(server, decoded):
    os.rename("c", "été 100%")
    assert same_bits(sz3_split.decompress(f"{server.url}/été 100%"), decoded)


@pytest.mark.parametrize("sound", [0, 3])
@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_heeded(server, decoded, monkeypatch, sound, as_date):
    pauses = []
    monkeypatch.setattr(waiting, "pause", pauses.append)
    when = email.utils.formatdate(time.time() + 100, usegmt=True) if as_date else 100
    server.faults = iter([None] * sound + [(503, {"Retry-After": when})] * 2)
    assert same_bits(sz3_split.decompress(f"{server.url}/c"), decoded)
    assert 50 < max(pauses) <= 100
    server.faults = itertools.repeat((429, {"Retry-After": 3600}))
    with pytest.raises(sz3_split.StorageError, match=r"429 .*try again in 3600 s"):
        sz3_split.open(f"{server.url}/c")


# fsspec leaves the file of a block cache for the garbage collector to close.
with_blockcache = pytest.mark.filterwarnings("ignore::ResourceWarning")


@with_blockcache
@pytest.mark.parametrize("cache", ["blockcache", "filecache", "simplecache"])
def test_a_cache_is_filled_once_for_all_threads(server, decoded, cache):
    assert same_bits(sz3_split.decompress(f"{cache}::{server.url}/c", threads=2), decoded)
    server.faults = itertools.repeat(404)
    assert sz3_split.verify(f"{cache}::{server.url}/c", VALUES, threads=2).bound_holds


@with_blockcache
def test_blockcache_keeps_no_block_that_failed_to_arrive(server, decoded):
    server.faults = iter([None, 500])
    assert same_bits(sz3_split.decompress(f"blockcache::{server.url}/c"), decoded)


def test_fsspecs_configuration_still_counts(server, decoded, monkeypatch):
    configured = {"headers": {"Token": "a"}, "client_kwargs": {"cookies": {"b": "c"}}}
    monkeypatch.setitem(fsspec.config.conf, "http", configured)
    sz3_split.open(f"{server.url}/c")
    found = [server.headers[name] for name in ("Token", "Cookie", "Accept-Encoding")]
    assert found == ["a", "b=c", "identity"]


def test_https_proxy(server, decoded):
    request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    request += " -addext subjectAltName=IP:127.0.0.1 -keyout key -out certificate"
    output_of("openssl", *request.split())
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("certificate", "key")
    with serving(tls) as origin:
        variables = {"HTTPS_PROXY": server.url, "SSL_CERT_FILE": "certificate"}
        harness.succeed("decompress", "-i", f"{origin.url}/c", "-o", "out", env=variables)
    assert read("out") == decoded.tobytes()
    assert set(server.targets) == {origin.url.removeprefix("https://")}


def test_a_stalled_server_times_out(server, decoded, monkeypatch):
    monkeypatch.setattr(http, "SECONDS_OF_SILENCE", 0.05)
    server.faults = itertools.repeat("stall")
    with pytest.raises(sz3_split.StorageError, match=r"timed out.* 0.05 s of silence"):
        sz3_split.open(f"{server.url}/c")


@pytest.mark.parametrize(
    ("sound", "which", "ranks"),
    [
        (0, signal.SIGINT, 0),
        (3, signal.SIGINT, 0),
        (3, signal.SIGTERM, 0),
        pytest.param(3, signal.SIGTERM, 2, marks=pytest.mark.mpi),
    ],
)
def test_a_signal_ends_the_wait_for_a_stalled_server(server, decoded, sound, which, ranks):
    """No time-out can end it, since the manual's setting puts that off for a day."""
    server.faults = itertools.chain([None] * sound, itertools.repeat("stall"))
    words = harness.command("verify", "-i", f"{server.url}/c", ranks=ranks)
    process = harness.start(words, {"FSSPEC_HTTP": '{"timeout": 86400}'})
    assert server.has_stalled.wait(harness.PATIENCE)
    harness.send(harness.ranks_of(process).values() if ranks else [process.pid], which)
    done = harness.finish(process)
    assert done.returncode != 0
    if not ranks:
        assert (done.returncode, done.stderr.count("\n")) == (128 + which, 1), done.stderr


def test_no_part_of_a_password_reaches_a_message(server):
    with pytest.raises(sz3_split.StorageError) as caught:
        sz3_split.open(server.url.replace("://", "://user:top@secret@") + "/absent")
    assert "secret" not in str(caught.value)


def test_a_replaced_container_gives_no_wrong_value(server, decoded):
    array = sz3_split.open(f"{server.url}/c")
    sz3_split.compress(VALUES * 2, "c", **KEYWORDS)
    with pytest.raises(sz3_split.DamageError):
        array[40, 40, 40]


def test_missing_packages_and_protocols_are_named(monkeypatch):
    with pytest.raises(sz3_split.UsageError, match="nosuch"):
        sz3_split.open("nosuch://c")
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(sz3_split.UsageError, match=r"sz3_split\[remote\]"):
        sz3_split.open("memory://c")


class Trickle(io.BytesIO):
    def read(self, size):
        return super().read(min(size, 1000))


def test_a_file_object(decoded):
    file = Trickle(read("c"))
    with sz3_split.open(file) as array:
        assert same_bits(array[5:40, 7], decoded[5:40, 7])
    assert same_bits(sz3_split.decompress(file, threads=2), decoded)
    assert sz3_split.verify(file, VALUES).bound_holds
    array = sz3_split.open(file)
    file.truncate(5000)
    with pytest.raises(sz3_split.StorageError, match="ends before"):
        array[...]
    file.close()
    with pytest.raises(sz3_split.StorageError, match="closed"):
        array[...]


def test_a_file_object_serves_processes():
    write_run()
    sz3_split.compress("in.nc", "c", variables={"*": {"error_bound": 0.1}})
    sz3_split.decompress("c", "local.nc")
    with open("c", "rb") as file:
        assert "one worker" in sz3_split.decompress(file, "out.nc", threads=2).notes[0]
        assert sz3_split.verify(file, "in.nc", dataset="T", threads=2).bound_holds
    assert read("out.nc") == read("local.nc")


def test_the_input_is_not_overwritten_under_another_name(decoded, folder):
    before = read("c")
    with open("c", "rb") as file:
        for source in (file, f"file://{folder}/c"):
            with pytest.raises(sz3_split.UsageError, match="same file"):
                sz3_split.decompress(source, "c")
    with open("c") as text, pytest.raises(sz3_split.UsageError, match='"rb"'):
        sz3_split.open(text)
    assert read("c") == before
