"""xarray gives the same from a container as from the file that is restored from it."""

import os
import pickle
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import xarray

import sz3_split

from support import smooth

FORMATS = ["NETCDF3_CLASSIC", "NETCDF4_CLASSIC", "NETCDF4"]


def write(format):
    with netCDF4.Dataset("in.nc", "w", format=format) as file:
        file.setncatts({"title": "été", "note?": 1})
        file.createDimension("row?", None)
        file.createDimension("x", 100)
        for name, values in (("T?", smooth((30, 100))), ("k?", smooth((30, 100), "i4"))):
            variable = file.createVariable(name, values.dtype, ("row?", "x"))
            variable[:] = values
            variable.setncatts({"units": "°C", "latin": b"\xb0C"})


def restored(path="in.nc"):
    sz3_split.compress(path, "c.szsplit", variables={"*": {"error_bound": 0.1}})
    sz3_split.decompress("c.szsplit", "out.nc")
    return xarray.load_dataset("out.nc", engine="netcdf4", decode_times=False)


def open_files():
    return {path.resolve().name for path in Path("/proc/self/fd").iterdir()}


@pytest.mark.parametrize("format", FORMATS)
def test_text_that_is_not_ascii(format):
    write(format)
    wanted, found = restored(), xarray.load_dataset("c.szsplit")
    xarray.testing.assert_identical(found, wanted)
    assert (found["T?"].units, found["k?"].units, found.title) == ("°C", "°C", "été")


@pytest.mark.parametrize("format", FORMATS)
def test_every_variable_can_be_read_after_closing(format):
    write(format)
    wanted = restored()
    with xarray.open_dataset("c.szsplit") as found:
        assert found["k?"][0, 0] == wanted["k?"][0, 0]
    assert "c.szsplit" not in open_files()
    xarray.testing.assert_identical(pickle.loads(pickle.dumps(found)).load(), wanted)
    xarray.testing.assert_identical(found.load(), wanted)


def test_names_that_end_in_nul():
    write("NETCDF3_CLASSIC")
    data = Path("in.nc").read_bytes()
    for name in (b"row", b"note", b"\2T", b"\2k"):
        data = data.replace(name + b"?", name + b"\0", 1)
    Path("in.nc").write_bytes(data)
    wanted, found = restored(), xarray.load_dataset("c.szsplit")
    xarray.testing.assert_identical(found, wanted)
    assert (set(found), found.encoding["unlimited_dims"]) == ({"T", "k"}, {"row"})
    assert 0 < np.abs(found["T"] - smooth((30, 100))).max() <= 0.1


@pytest.mark.skipif("SZ3_SPLIT_FILES" not in os.environ, reason="SZ3_SPLIT_FILES is not set")
@pytest.mark.filterwarnings("ignore:Duplicate dimension names")
def test_the_netcdf_librarys_oldest_test_file():
    wanted = restored(Path(os.environ["SZ3_SPLIT_FILES"], "beyond_cf/ref_nctest_classic.nc"))
    xarray.testing.assert_identical(xarray.load_dataset("c.szsplit", decode_times=False), wanted)


@pytest.mark.parametrize("has_scale", [False, True])
def test_the_only_variable_comes_from_its_group(has_scale):
    values = smooth((30, 100))
    with h5py.File("in.h5", "w") as file:
        file["g/d"] = values
        if has_scale:
            for axis, name in enumerate("yx"):
                file[name] = np.arange(values.shape[axis])
                file[name].make_scale()
                file["g/d"].dims[axis].attach_scale(file[name])
    sz3_split.compress("in.h5", "c.szsplit", error_bound=0.1)
    found = xarray.load_dataset("c.szsplit")
    assert np.abs(found.d - values).max() <= 0.1
    assert set(found.coords) == ({"x", "y"} if has_scale else set())
    assert "d" not in xarray.load_dataset("c.szsplit", group="/")
