"""Nothing of the user's is dropped or overwritten in silence."""

import errno
import os
import sys
from pathlib import Path

import dask.array
import h5py
import netCDF4
import numpy as np
import pytest
import sz3py
import tifffile
import xarray

import sz3_split
from sz3_split import cli
from sz3_split.container.reader import Container
from sz3_split.storage.files import InputFile

from support import COMPRESS, flip, harness, interrupted, listing, netcdf, read, refusal, smooth

VALUES = smooth((4, 20, 30))


def run(*arguments):
    return cli.run(list(map(str, arguments)))


def test_a_redirection_does_not_lead_onto_the_input(volume):
    with open("in.f32", "rb") as source:
        piped = ["compress", "-i", "-", "-d", 70, 60, 38, "-e", 1]
        assert "same file" in refusal(*piped, "-o", "in.f32", stdin=source)
    with open("in.f32", "ab") as sink:
        assert "same file" in refusal(*COMPRESS, "-o", "-", stdout=sink)
    assert read("in.f32") == volume.tobytes()


@pytest.mark.parametrize("written", ["dst", "trace"])
def test_an_object_does_not_overwrite_its_file(written):
    netcdf.write(VALUES)
    sz3_split.compress(VALUES, "in.szsplit", error_bound=0)
    np.save("in.npy", VALUES)
    before = {name: read(name) for name in os.listdir()}

    def assert_refused(source, path):
        with pytest.raises(sz3_split.UsageError, match="same file"):
            sz3_split.compress(source, error_bound=1, force=True, **{"dst": "c", written: path})

    with xarray.open_dataset("in.nc") as file:
        assert_refused(file["v"][1:], "in.nc")
    with netCDF4.Dataset("in.nc") as file:
        assert_refused(file["v"], "in.nc")
    with h5py.File("in.nc") as file:
        assert_refused(file["v"], "in.nc")
        assert_refused(dask.array.from_array(file["v"]) * 2, "in.nc")
    with xarray.open_dataset("in.szsplit", engine="sz3_split") as file:
        assert_refused(file["data"], "in.szsplit")
    assert_refused(xarray.DataArray(np.load("in.npy", mmap_mode="r")), "in.npy")
    assert {name: read(name) for name in os.listdir()} == before


@pytest.mark.parametrize("content", [b"", b"my career", VALUES.tobytes()], ids=len)
def test_a_file_in_the_journals_place_is_left_alone(volume, content):
    Path("c.resume").write_bytes(content)
    raw = {"shape": volume.shape, "error_bound": 1, "depth": 4}
    interrupted(sz3_split.compress, "in.f32", "c", after=5, **raw)
    assert sz3_split.compress("in.f32", "c", resume=True, **raw).resumed_tiles
    sz3_split.compress("c.resume", "c")
    assert (listing(), read("c.resume")) == (["c", "c.resume", "in.f32"], content)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_folder_may_hold_files_named_as_journals(threads):
    os.mkdir("in")
    files = {"run": b"1" * 9, "run.resume": b"sz3_split journal 1\n", "a": b"", "a.resume": b"2"}
    for name, content in files.items():
        Path("in", name).write_bytes(content)
    sz3_split.compress("in", "small")
    for force in (False, True):
        sz3_split.decompress("small", "back", threads=threads, force=force)
        assert {name: read(f"back/{name}") for name in os.listdir("back")} == files


@pytest.mark.parametrize(
    "line",
    [
        *(f"{name} -i a -i b -o c" for name in ("compress", "decompress", "plot", "report")),
        *(f"{name} -i a --input b" for name in ("verify", "info", "estimate")),
        "compress -i a -o c --dataset T -e .01 --dataset pr -e 1e-9",
        "verify -i a --original b --original c",
    ],
)
def test_a_second_input_or_dataset_is_refused(line, capsys):
    assert run(*line.split()) == 2
    assert "is given twice, as" in capsys.readouterr().err


def test_another_repeat_warns_if_it_contradicts(volume, capsys):
    assert run(*COMPRESS, "-o", "c", "--depth", 4, "-i", "in.f32", "--error-bound", 0.5) == 0
    (line,) = capsys.readouterr().err.splitlines()
    assert line == "sz3_split: warning: --error-bound is given twice; the last counts"
    assert sz3_split.open("c").error_bound == 0.5


@pytest.fixture
def inputs():
    netcdf.write(VALUES)
    os.mkdir("tree")
    os.mkdir("frames")
    netcdf.write(VALUES, path="tree/a.nc")
    Path("tree/notes").write_text("words")
    for number, frame in enumerate(VALUES):
        tifffile.imwrite(f"frames/{number}.tif", frame)
    sz3_split.compress(VALUES, "array", error_bound=1, trace="trace")
    for name, container in (("in.nc", "whole"), ("tree", "small"), ("frames", "stack.szsplit")):
        sz3_split.compress(name, container, error_bound=1)


# Each command line, and the file that is in its way.
LINES = {
    "compress in.nc -e 1": "in.nc.szsplit",
    "compress in.nc -e 1 -o out": "out",
    "compress tree -e 1 -o out": "out/a.nc.szsplit",
    "decompress array -o out.npy": "out.npy",
    "decompress array -o out": "out",
    "decompress whole -o out.nc": "out.nc",
    "decompress small -o out": "out/notes",
    "decompress stack.szsplit -o out": "out/1.tif",
    "repack in.nc -e 1 -o out.nc": "out.nc",
    "repack tree -e 1 -o out": "out/a.nc",
    "repack tree -e 1 -o other": "other/notes",
}
PICTURES = {
    "plot array": "array.png",
    "report trace": "trace.html",
    "compress in.nc -o /dev/null --trace out": "out",
}


def put_in_the_way(path, content=b"a year's work"):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    Path(path).write_bytes(content)


@pytest.mark.parametrize(("line", "path"), (LINES | PICTURES).items())
def test_only_force_replaces_a_file(inputs, line, path, capsys):
    for content in (b"", b"a year's work", read("array")):
        put_in_the_way(path, content)
        for flags in ([], ["--resume"]) if line in LINES else ([],):
            assert run(*line.split(), *flags) != 0
            assert f"{path} exists; give --force" in capsys.readouterr().err
            assert read(path) == content
    assert run(*line.split(), "-f") == 0
    assert read(path) != content
    assert not [*Path().rglob("*.partial"), *Path().rglob("*.resume")]


@pytest.mark.parametrize(("line", "path"), LINES.items())
def test_resume_accepts_its_own_finished_output(inputs, line, path):
    words = [*line.split(), "--resume", "--trace", "job.json"]
    assert run(*words) == 0
    before = os.stat(path).st_ino, read(path), listing()
    assert run(*words) == 0
    assert (os.stat(path).st_ino, read(path), listing()) == before


@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.parametrize("moment", ["during the job", "after the last look"])
def test_a_file_that_appears_meanwhile_is_not_replaced(moment, has_links, monkeypatch):
    def link(source, path, real=os.link):
        if moment == "after the last look" and path.endswith("taken"):
            put_in_the_way(path)
        if not has_links:
            raise PermissionError(errno.EPERM, "no hard links")
        real(source, path)

    monkeypatch.setattr(os, "link", link)
    sz3_split.compress(VALUES, "free", error_bound=1)
    progress = (lambda *_: put_in_the_way("taken")) if moment == "during the job" else None
    with pytest.raises(sz3_split.UsageError, match="taken exists"):
        sz3_split.compress(VALUES, "taken", error_bound=1, progress=progress)
    assert (listing(), read("taken")) == (["free", "taken"], b"a year's work")
    assert sz3_split.verify("free", VALUES)


def test_pythons_compress_replaces_a_container_and_nothing_else():
    sz3_split.compress(VALUES, "c", error_bound=1)
    assert "replaced an earlier c" in sz3_split.compress(VALUES, "c", error_bound=2).notes[0]
    sz3_split.decompress("c", "out")
    for function, arguments, keywords in (
        (sz3_split.compress, (VALUES, "c"), {"error_bound": 3, "force": False}),
        (sz3_split.compress, (VALUES, "out"), {"error_bound": 3}),
        (sz3_split.decompress, ("c", "out"), {}),
        (sz3py.compress, (["-i", "out", "-o", "c", "-d", VALUES.size, "-e", 3],), {}),
    ):
        with pytest.raises(sz3_split.UsageError, match="exists"):
            function(*arguments, **keywords)
    assert sz3_split.open("c").error_bound == 2
    assert read("out") == sz3_split.decompress("c").tobytes()


@pytest.mark.parametrize("words", [["in/a.nc", "-o", "out/"], ["in", "-o", "out"]], ids=str)
def test_resume_tells_its_damaged_container_from_that_of_other_values(words):
    os.mkdir("in")
    netcdf.write(VALUES, path="in/a.nc")
    line, path = ["compress", *words, "-e", 1, "--resume", "--verify"], "out/a.nc.szsplit"
    assert run(*line) == 0
    sound, status = read(path), os.stat(path)
    middle = Container(InputFile(path)).locate(1).offset + 40
    for harm in (
        lambda: flip(path, middle),
        lambda: flip(path, 30),
        lambda: os.truncate(path, middle),
    ):
        for keeps_time in (True, False):
            harm()
            if keeps_time:
                os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
            assert run(*line) == 0
            assert read(path) == sound

    for keeps_time in (False, True):
        netcdf.write(VALUES + 9, path="in/a.nc")
        os.utime("in/a.nc", ns=(status.st_atime_ns, status.st_mtime_ns if keeps_time else 1))
        assert run(*line) != 0
        assert (os.listdir("out"), read(path)) == (["a.nc.szsplit"], sound)


@pytest.mark.parametrize("function", [sz3_split.compress, sz3_split.repack])
@pytest.mark.parametrize(("name", "event"), [("new", "appeared"), ("notes", "changed")])
def test_a_folder_that_changes_during_the_job_fails_it(inputs, function, name, event):
    def progress(activity, done, total):
        if done == total:
            Path("tree", name).write_text("later")

    with pytest.raises(sz3_split.Error, match=f"tree/{name} {event} while the job ran"):
        function("tree", "out", error_bound=1, verify=True, progress=progress)
    function("tree", "out", error_bound=1, verify=True, force=True)


def test_a_name_that_promises_other_bytes_gets_a_warning():
    assert not sz3_split.compress(VALUES, "c.szsplit", error_bound=1).warnings
    assert not sz3_split.decompress("c.szsplit", "x.f32").warnings
    for name in ("x.fits", "x.npz", "x.mat", "x.f64", "x.TIF"):
        assert "raw float32" in sz3_split.decompress("c.szsplit", name).warnings[0]
        assert read(name) == read("x.f32")
    for name in ("y.nc", "y.npy", "y.f32"):
        assert "container" in sz3_split.compress(VALUES, name, error_bound=1).warnings[0]
        assert read(name) == read("c.szsplit")


@pytest.mark.parametrize(("format", "start"), [("TIFF", b"MM\0*"), ("MRC", bytes(208) + b"MAP ")])
def test_known_formats_are_named_and_no_header_is_guessed(format, start):
    Path("in").write_bytes(start.ljust(1024) + VALUES.tobytes())
    for shape in (None, VALUES.shape):
        with pytest.raises(sz3_split.UsageError, match=f"is a {format} file") as caught:
            sz3_split.compress("in", "c", shape=shape, error_bound=1)
        assert "header_size" not in str(caught.value)
    summary = sz3_split.compress("in", "c", shape=VALUES.shape, header_size=1024, error_bound=1)
    assert format in summary.warnings[0]
    assert not sz3_split.decompress("c", {"TIFF": "out.tif", "MRC": "out.mrc"}[format]).warnings


OWN_BLOCKS = """
import warnings, numpy as np, sz3_split
from mpi4py import MPI

comm = MPI.COMM_WORLD
block = np.full((4, 4), comm.rank, "f4")
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    sz3_split.compress(None if comm.rank else block, "c", error_bound=0, comm=comm)
    sz3_split.decompress("c", "out", comm=comm)
    assert not caught
    sz3_split.compress(block, "c", error_bound=0, comm=comm)
    sz3_split.verify("c", block, comm=comm)
    sz3_split.decompress("c", block, comm=comm)
    sz3_split.decompress("c", f"out{comm.rank}", comm=comm)
assert [each.filename for each in caught] == ["<string>"] * 4
assert all("None on the others" in str(each.message) for each in caught)
"""


@pytest.mark.mpi
def test_ranks_that_pass_their_own_blocks_are_all_warned():
    done = harness.finish(
        harness.start([*harness.MPIRUN, "-n", 3, sys.executable, "-c", OWN_BLOCKS])
    )
    assert done.returncode == 0, done.stderr


IN_SITU = """
import numpy as np, pytest, sz3_split
from mpi4py import MPI

comm = MPI.COMM_WORLD
keywords = {"comm": comm, "shape": (8,), "offset": (4 * comm.rank,), "error_bound": 0}
with pytest.raises(sz3_split.UsageError, match="c exists"):
    sz3_split.compress(np.zeros(4), "c", **keywords)
assert open("c").read() == "a year's work"
sz3_split.compress(np.zeros(4), "c", force=True, **keywords)
sz3_split.compress(np.ones(4), "c", **keywords)
"""


@pytest.mark.mpi
def test_in_situ_replaces_a_container_and_nothing_else():
    put_in_the_way("c")
    done = harness.finish(harness.start([*harness.MPIRUN, "-n", 2, sys.executable, "-c", IN_SITU]))
    assert done.returncode == 0, done.stderr
    assert sz3_split.decompress("c").tolist() == [1] * 8
