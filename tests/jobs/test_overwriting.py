"""Nothing of the user's is dropped or overwritten in silence."""

import os
import sys
from pathlib import Path

import dask.array
import h5py
import netCDF4
import numpy as np
import pytest
import xarray

import sz3_split
from sz3_split import cli

from support import COMPRESS, harness, netcdf, read, refusal, smooth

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
            sz3_split.compress(source, error_bound=1, **{"dst": "c", written: path})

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


def test_the_journal_does_not_overwrite_the_input():
    VALUES.tofile("c.resume")
    with pytest.raises(sz3_split.UsageError, match="same file"):
        sz3_split.compress("c.resume", "c", shape=VALUES.shape, error_bound=1)
    assert read("c.resume") == VALUES.tobytes()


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


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_a_file_of_several_variables_is_replaced_only_by_force(format, capsys):
    netcdf.write(VALUES)
    sz3_split.compress("in.nc", "c", error_bound=1)
    netcdf.write(VALUES, format=format)
    with netCDF4.Dataset("in.nc", "a") as file:
        file.createVariable("x", "f4", ["x"])
    before = read("in.nc")
    assert run("decompress", "-i", "c", "-o", "in.nc") == 2
    assert "--force" in capsys.readouterr().err
    assert read("in.nc") == before
    assert run("decompress", "-i", "c", "-o", "in.nc", "--force") == 0
    with netCDF4.Dataset("in.nc") as file:
        assert list(file.variables) == ["v"]


def test_any_other_replaced_file_gets_a_note():
    for notes in (0, 1):
        compressed = sz3_split.compress(VALUES, "c", error_bound=1)
        for summary in (compressed, *(sz3_split.decompress("c", out) for out in ("a", "a.nc"))):
            assert sum("replaced an earlier" in note for note in summary.notes) == notes


def test_a_name_that_promises_other_bytes_gets_a_warning():
    assert not sz3_split.compress(VALUES, "c.szsplit", error_bound=1).warnings
    assert not sz3_split.decompress("c.szsplit", "x.f32").warnings
    for name in ("x.zarr", "x.npz", "x.mat", "x.f64", "x.TIF"):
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
