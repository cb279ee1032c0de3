"""Public NetCDF, NeXus, HDF5 and TIFF files, from the folder that SZ3_SPLIT_FILES names."""

import os
import pickle
import subprocess
from pathlib import Path

import h5py
import mrcfile
import netCDF4
import numpy as np
import pytest
import tifffile
import xarray

import sz3_split

from support import LOSSY, assert_promises, harness, needs_data
from support.netcdf import (
    assert_same_file,
    assert_same_meaning,
    assert_same_values,
    by_netcdf4,
    dump,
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


@pytest.mark.slow
@pytest.mark.parametrize("name", names("*.nc"))
def test_every_variable_reads_back_right_in_netcdf4(name):
    original = FOLDER / name
    with netCDF4.Dataset(original) as before:
        for number, variable in enumerate(filter(is_numeric, before.variables.values())):
            wanted, scale = values_of(variable), abs(getattr(variable, "scale_factor", 1))
            # Of a file's hundreds of variables, the later ones get only the loose bound.
            for keywords in list(bounds_and_codecs(number))[number > 30 :]:
                summary = sz3_split.compress(original, "c", dataset=variable.name, **keywords)
                sz3_split.decompress("c", "out.nc", force=True)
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
            sz3_split.decompress("c", "out.h5", force=True)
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


def there_and_back(original, rules=None):
    """Returns the restored file, and the lossy variables' absolute bounds on stored values."""
    rules = rules or {"*": {"error_bound": 1e-3, "error_mode": "rel"}}
    summary = sz3_split.compress(original, "c.szsplit", variables=rules, compressor="spline")
    sz3_split.decompress("c.szsplit", restored := f"out{original.suffix}")
    return restored, {row.name: row.error_bound for row in summary.arrays if row.error_bound}


def assert_same_netcdf(original):
    restored, bounds = there_and_back(original)
    with netCDF4.Dataset(original) as file:
        # A reader that unpacks in float32 rounds a little more.
        scales = {
            path: 1.02 * abs(getattr(file[path], "scale_factor", 1 / 1.02)) for path in bounds
        }
    assert_same_file(original, restored, {path: bounds[path] * scales[path] for path in bounds})
    return restored


@pytest.mark.parametrize("name", names("*.nc"))
def test_every_netcdf_file_returns_whole(name):
    restored = assert_same_netcdf(FOLDER / name)
    wanted = xarray.load_dataset(restored, decode_cf=False)
    # xarray cannot compare compound types, nor read big-endian ones through h5netcdf.
    compound = [name for name, variable in wanted.variables.items() if variable.dtype.names]
    found = xarray.load_dataset("c.szsplit", decode_cf=False, drop_variables=compound)
    xarray.testing.assert_identical(found, wanted.drop_vars(compound))


@pytest.mark.parametrize("name", names("*.nxs", "*.hdf5"))
def test_every_hdf5_file_returns_whole(name):
    restored, bounds = there_and_back(FOLDER / name)
    assert dump("h5dump", "-H", restored) == dump("h5dump", "-H", FOLDER / name)
    with h5py.File(FOLDER / name) as before, h5py.File(restored) as after:
        before.visit((paths := []).append)
        for wanted in (before[path] for path in paths if isinstance(before[path], h5py.Dataset)):
            found = after[wanted.name]
            if wanted.name in bounds:
                assert_promises(wanted[...], found[...], bounds[wanted.name])
            elif h5py.check_ref_dtype(wanted.dtype):
                targets = ([d.file[r].name for r in d[...].flat if r] for d in (wanted, found))
                assert next(targets) == next(targets)
            elif not wanted.is_virtual:
                assert pickle.dumps(wanted[()]) == pickle.dumps(found[()])


def test_the_ome_tiff_returns_whole():
    original = FOLDER / "time-series.ome.tif"
    restored, _ = there_and_back(original, {"data": {"error_bound": 2}})
    assert tifffile.tiffcomment(restored) == tifffile.tiffcomment(original)
    assert_promises(tifffile.imread(original), tifffile.imread(restored), 2)


@needs_data
def test_the_density_map_returns_whole():
    restored, bounds = there_and_back(original := harness.DATA / "EMD-3001.map")
    assert_promises(mrcfile.read(original), mrcfile.read(restored), bounds["/data"])


@needs_data
def test_cdo_gives_the_same_answers_on_the_restored_ocean():
    restored = assert_same_netcdf(original := harness.DATA / "pop.SSH.12mon.nc")
    wanted, found = (dump("cdo", "-s", "sinfo", path) for path in (original, restored))
    assert found == wanted
    command = ["cdo", "-s", "outputf,%.9g", "-fldmean", "-selname,SSH"]
    means = [
        np.array(subprocess.check_output([*command, p]).split(), float)
        for p in (original, restored)
    ]
    assert np.allclose(*means, rtol=0, atol=0.02)
