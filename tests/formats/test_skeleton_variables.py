"""Variables that stay in a skeleton, and paths that lead from it to values that lie elsewhere."""

import io
import os
import pickle

import h5py
import netCDF4
import numpy as np
import pytest
import xarray

import sz3_split
from sz3_split import DamageError, UsageError, cli
from sz3_split.container.reader import Container
from sz3_split.storage.files import InputFile

from support import flip, harness, read, same_bits, smooth
from support.netcdf import write_run

VALUES = smooth((9, 20, 22))
ONLY_T = {"variables": {"T": {"error_bound": 0.1}}, "compressor": "spline"}


def stored(name):
    with netCDF4.Dataset("in.nc") as file:
        file.set_auto_maskandscale(False)
        return file[name][...]


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_every_door_picks_a_variable_of_the_skeleton(format):
    write_run(format=format, records=2)
    sz3_split.compress("in.nc", "c", **ONLY_T)
    assert [one.name for one in Container(InputFile("c")).header.arrays] == ["/T"]
    for name in ("lat_bnds", "time", "height", "ps"):
        assert same_bits(sz3_split.decompress("c", dataset=name), stored(name))
        assert sz3_split.verify("c", "in.nc", dataset=name).max_error == 0
    assert not sz3_split.verify("c", stored("lon") + 1, dataset="lon")

    with sz3_split.open("c", dataset="ps") as array:
        assert (array.filename, array.attrs["add_offset"]) == (os.path.abspath("c"), 1000)
        assert same_bits(pickle.loads(pickle.dumps(array))[1, ::2], stored("ps")[1, ::2])
    both = {"lat": np.empty(30), "T": np.empty((2, 30, 41), "f4")}
    sz3_split.decompress(io.BytesIO(read("c")), both, threads=2)
    assert same_bits(both["lat"], stored("lat"))
    assert (
        cli.run(["plot", "-i", "c", "-o", "p.png", "--dataset", "pr", "--original", "in.nc"]) == 0
    )
    assert read("p.png").startswith(b"\x89PNG")

    for name, words in (("label", "holds no numbers"), ("absent", "has no array absent")):
        with pytest.raises(UsageError, match=words):
            sz3_split.decompress("c", dataset=name)
    with pytest.raises(UsageError, match="input"):
        sz3_split.decompress("c", "c", dataset="lat")


def test_ranks_write_a_variable_of_the_skeleton():
    write_run()
    sz3_split.compress("in.nc", "c", **ONLY_T)
    name = "ocean/deep/early"
    harness.succeed("decompress", "-i", "c", "-o", "out.npy", "--dataset", name, ranks=2)
    assert same_bits(np.load("out.npy"), stored(name))


def test_a_damaged_skeleton_gives_no_variable():
    write_run()
    sz3_split.compress("in.nc", "c", **ONLY_T)
    flip("c", Container(InputFile("c")).locate(0).offset + 100)
    for salvage in (False, True):
        with pytest.raises(DamageError, match="the skeleton"):
            sz3_split.decompress("c", dataset="lat", salvage=salvage)


@pytest.mark.parametrize("path", ["soft/T", "hard/T", "chain"])
def test_every_path_to_an_array_gives_its_values(path):
    with h5py.File("in.h5", "w") as file:
        file["a/T"] = VALUES
        file["hard"], file["soft"] = file["a"], h5py.SoftLink("/a")
        file["chain"], file["link"] = h5py.SoftLink("/link"), h5py.SoftLink("/a/T")
    sz3_split.compress("in.h5", "c", **ONLY_T)
    wanted = sz3_split.decompress("c", dataset="a/T")
    group, name = os.path.split(path)
    with xarray.open_dataset("c", engine="sz3_split", group=group) as dataset:
        assert same_bits(dataset[name].values, wanted)
    assert same_bits(sz3_split.decompress("c", dataset=path), wanted)
    assert sz3_split.verify("c", "in.h5", dataset=path)


@pytest.mark.parametrize("kind", ["virtual", "virtual in another file", "link", "raw"])
def test_values_that_lie_elsewhere_are_refused(kind):
    with h5py.File("other.h5", "w") as file:
        file["T"] = -VALUES
    with h5py.File("in.h5", "w") as file:
        file["T"] = VALUES
        if kind == "link":
            file["far"] = h5py.ExternalLink("other.h5", "/T")
        elif kind == "raw":
            file.create_dataset("far", data=VALUES, external="values.raw")
        else:
            layout = h5py.VirtualLayout(VALUES.shape, VALUES.dtype)
            home = "." if kind == "virtual" else "other.h5"
            layout[...] = h5py.VirtualSource(home, "T", VALUES.shape)
            file.create_virtual_dataset("far", layout)
    sz3_split.compress("in.h5", "c", **ONLY_T)
    with xarray.open_dataset("c", engine="sz3_split") as dataset:
        assert np.abs(dataset["T"].values - VALUES).max() <= 0.1
        with pytest.raises(UsageError, match="lie in other datasets or files"):
            dataset["far"].load()
    with pytest.raises(UsageError, match="lie in other datasets or files"):
        sz3_split.decompress("c", dataset="far")
