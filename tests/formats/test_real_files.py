"""Public NetCDF, NeXus, HDF5 and TIFF files, from the folder that SZ3_SPLIT_FILES names."""

import os
import subprocess
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest

import sz3_split

from support import LOSSY, assert_promises, harness, needs_data
from support.netcdf import (
    assert_same_meaning,
    assert_same_values,
    by_netcdf4,
    lenient_readers,
    values_of,
)

FOLDER = Path(os.environ.get("SZ3_SPLIT_FILES") or "/nonexistent")
pytestmark = [
    pytest.mark.skipif(not os.environ.get("SZ3_SPLIT_FILES"), reason="SZ3_SPLIT_FILES is not set"),
    lenient_readers,
]


def names(*patterns):
    return sorted(path.name for pattern in patterns for path in FOLDER.glob(pattern))


def is_numeric(array):
    return getattr(array.dtype, "kind", "O") in "iuf" and 1 <= array.ndim <= 4 and array.size


def bounds_and_codecs(number):
    """A tight bound and a loose one. The codecs take turns."""
    for turn, share in enumerate((1e-3, 0.3)):
        codec = LOSSY[(number + turn) % len(LOSSY)]
        yield {
            "error_bound": share,
            "error_mode": "rel",
            "allow_outliers": True,
            "compressor": codec,
        }


@pytest.mark.parametrize("name", names("*.nc"))
def test_every_variable_reads_back_right_in_netcdf4(name):
    original = FOLDER / name
    if original.read_bytes().startswith(b"CDF"):
        subprocess.run(["nccopy", "-k", "netCDF-4", original, "in.nc"], check=True)
    source = "in.nc" if os.path.exists("in.nc") else original
    with netCDF4.Dataset(original) as before:
        for number, variable in enumerate(filter(is_numeric, before.variables.values())):
            wanted, scale = values_of(variable), abs(getattr(variable, "scale_factor", 1))
            # Of a file's hundreds of variables, the later ones get only the loose bound.
            for keywords in list(bounds_and_codecs(number))[number > 30 :]:
                summary = sz3_split.compress(source, "c", dataset=variable.name, **keywords)
                sz3_split.decompress("c", "out.nc")
                with netCDF4.Dataset("out.nc") as after:
                    found = after[variable.name]
                    assert found.dimensions == variable.dimensions
                    assert_same_values(wanted, values_of(found), summary.error_bound * scale)


@pytest.mark.parametrize("name", names("*.nxs", "*.hdf5"))
def test_every_dataset_reads_back_right_in_h5py(name):
    with h5py.File(FOLDER / name) as file:
        file.visit((paths := []).append)
        datasets = [file[path] for path in paths if isinstance(file[path], h5py.Dataset)]
        # The one virtual dataset lacks its source, and has a test below.
        arrays = {d.name: d[...] for d in datasets if is_numeric(d) and not d.is_virtual}
    for number, (path, values) in enumerate(arrays.items()):
        for keywords in bounds_and_codecs(number):
            bound = sz3_split.compress(FOLDER / name, "c", dataset=path, **keywords).error_bound
            sz3_split.decompress("c", "out.h5")
            with h5py.File("out.h5") as file:
                assert_promises(values, file[path][...], bound)


def test_cloud_heights_are_unsigned():
    original = FOLDER / "20171025_2056.Cloud_Top_Height.nc"
    summary = sz3_split.compress(original, "c", dataset="HT", error_bound=1, error_mode="rel")
    assert summary.error_bound == 50558
    sz3_split.compress(original, "c", dataset="HT", error_bound=10)
    sz3_split.decompress("c", "out.nc")
    assert_same_meaning(original, "out.nc", 3.0521, "HT")


@pytest.mark.parametrize(
    ("name", "dataset", "absent"),
    [
        ("p45-1168.nxs", "/entry/mic/data", "p45-1168-mic.hdf5"),
        ("Therm_6_2.nxs", "/entry/data/data", "Therm_6_2_000001.h5"),
    ],
)
def test_the_absent_file_is_named(name, dataset, absent):
    with pytest.raises(sz3_split.StorageError, match=f"{absent}, which is absent"):
        sz3_split.compress(FOLDER / name, "c", dataset=dataset, error_bound=1)


def test_no_header_is_guessed_for_a_tiff():
    keywords = {"shape": (7, 167, 439), "dtype": "int8", "error_bound": 1}
    with pytest.raises(sz3_split.UsageError, match="is a TIFF file"):
        sz3_split.compress(FOLDER / "time-series.ome.tif", "c", **keywords)


@needs_data
def test_cdo_reads_the_restored_sea_surface():
    original = harness.DATA / "pop.SSH.12mon.nc"
    sz3_split.compress(original, "c", dataset="SSH", error_bound=0.1, compressor="spline")
    sz3_split.decompress("c", "out.nc")
    subprocess.run(["cdo", "-s", "sinfo", "out.nc"], check=True)
    command = ["cdo", "-s", "output", "-fldmax", "-vertmax", "-timmax", "out.nc"]
    found = subprocess.run(command, check=True, capture_output=True).stdout
    assert np.isclose(float(found), by_netcdf4(original, "SSH").max(), atol=0.101)
