"""Markers and means survive the filter and the Zarr codecs, as their usual readers judge."""

import h5py
import netCDF4
import numcodecs
import numpy as np
import pytest
import xarray
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

import sz3_split
from sz3_split.hdf5 import Filter
from sz3_split.zarr import Spline

from support import assert_mean, assert_promises, harness, needs_data, netcdf, smooth
from support.programs import config, output_of, with_plugin
from support.special_values import CHANCE, DRIZZLE, FIELD, LAND, MARKERS, SHAPE, SKEWED, marked

CHUNKS = (4, 32, 32)
ENCODING = {"chunksizes": CHUNKS}


def tool(*words):
    return output_of(*words, **with_plugin())


def through_hdf5(values, options):
    with h5py.File("f.h5", "w") as file:
        file.create_dataset("v", data=values, chunks=CHUNKS, **Filter(**options))
    with h5py.File("f.h5") as file:
        return file["v"][...]


def zarr_codec(version, options):
    if version == 2:
        return {"compressors": numcodecs.get_codec({"id": "sz3_split", **options})}
    return {"serializer": Spline(**options), "compressors": None}


def through_zarr(version):
    def through(values, options):
        codec = zarr_codec(version, options)
        return zarr.create_array({}, data=values, chunks=CHUNKS, zarr_format=version, **codec)[...]

    return through


every_way = pytest.mark.parametrize(
    "through", [through_hdf5, through_zarr(2), through_zarr(3)], ids=["hdf5", "zarr 2", "zarr 3"]
)


@every_way
@pytest.mark.parametrize("write_once", [False, True])
def test_markers_and_means(through, write_once):
    for values, bound, *markers in (MARKERS | SKEWED).values():
        found = through(values, {"error_bound": bound, "write_once": write_once})
        assert_promises(values, found, bound, fills=markers[0] if markers else ())


@every_way
@pytest.mark.parametrize("write_once", [False, True])
@pytest.mark.parametrize("width", [1, 2])
def test_the_bound_holds_for_a_reader_that_takes_integers_as_unsigned(through, write_once, width):
    values = ((FIELD - 50) / 4 + CHANCE).astype(f"i{width}")
    found = through(values, {"error_bound": 3, "write_once": write_once})
    assert_promises(values, found, 3)
    assert_promises(values.view(f"u{width}"), found.view(f"u{width}"), 3)


@pytest.mark.parametrize("name", ["drizzle", "drizzle in halves", "counts", "small counts"])
def test_appending_steps_keeps_the_mean(name):
    values, bound = SKEWED[name]
    array = zarr.create_array(
        {}, shape=SHAPE, dtype=values.dtype, chunks=SHAPE, **zarr_codec(3, {"error_bound": bound})
    )
    for step, plane in enumerate(values):
        array[step] = plane
    assert_promises(values, array[...], bound)


def test_small_values_stay_within_the_bound_once_the_negative_ones_are_overwritten():
    values = np.where(LAND, -0.9, 0.7 * CHANCE).astype("f4")
    array = zarr.create_array(
        {}, shape=SHAPE, dtype="f4", chunks=SHAPE, **zarr_codec(3, {"error_bound": 1})
    )
    array[...] = values
    for step in range(1, SHAPE[0]):
        array[step] = values[step] = 0.7 + CHANCE[step] / 4
        assert np.abs(array[...] - values).max() <= 1


@needs_data
def test_real_rainfall_keeps_its_total_under_the_default():
    values = np.fromfile(harness.DATA / "cesm_PRECT_288x192x32.f32", "f4").reshape(32, 192, 288)[:4]
    bound = float(values.max()) / 100
    array = zarr.create_array({}, data=values, **zarr_codec(3, {"error_bound": bound}))
    assert_promises(values, array[...], bound, fills=[0])
    assert array.nbytes_stored() < values.nbytes / 40


@st.composite
def variables(draw):
    """Values as xarray holds them, a bound in physical units, and how they are stored."""
    field = draw(st.sampled_from([FIELD / 6, DRIZZLE, np.maximum(FIELD - 60, 0) * CHANCE]))
    holes = draw(st.sampled_from([LAND, CHANCE < 0.3, CHANCE < 0.0005]))
    bound = float(np.ptp(field)) * draw(st.sampled_from([1e-4, 1e-3, 1e-2, 0.1]))
    attribute = draw(st.sampled_from(["_FillValue", "missing_value"]))
    encoding = {"_FillValue": None}
    if draw(st.booleans()):
        scale = float(field.max()) / 65000
        encoding |= {"dtype": "i2", "scale_factor": scale, "add_offset": 32500 * scale}
        encoding[attribute] = draw(st.sampled_from([-32768, -32767, 32767]))
    else:
        encoding["dtype"] = draw(st.sampled_from(["f4", "f8"]))
        encoding[attribute] = draw(st.sampled_from([-9999, -999, -99.9, -99, 1e20, 9999, -1e30]))
    return xarray.Dataset({"v": (tuple("tyx"), np.where(holes, np.nan, field))}), bound, encoding


def assert_same_variable(wanted, found, bound):
    netcdf.assert_same_values(wanted, found, bound * (1 + 1e-9))
    assert_mean(wanted.compressed(), found.compressed())


@settings(max_examples=25)
@given(variables(), st.booleans())
def test_the_filter_by_netcdf4_and_xarray(variable, write_once):
    dataset, bound, encoding = variable
    filtered = Filter(error_bound=bound / encoding.get("scale_factor", 1), write_once=write_once)
    dataset.to_netcdf("plain.nc", encoding={"v": encoding})
    dataset.to_netcdf("f.nc", engine="h5netcdf", encoding={"v": encoding | ENCODING | {**filtered}})
    for reader in (netcdf.by_netcdf4, netcdf.by_xarray):
        assert_same_variable(reader("plain.nc"), reader("f.nc"), bound)


@settings(max_examples=25)
@given(variables(), st.sampled_from([2, 3]), st.booleans())
def test_zarr_by_xarray(variable, version, write_once):
    dataset, bound, encoding = variable
    options = {"error_bound": bound / encoding.get("scale_factor", 1), "write_once": write_once}
    read = []
    for more in ({}, zarr_codec(version, options)):
        keywords = {"zarr_format": version, "consolidated": False}
        dataset.to_zarr(store := {}, encoding={"v": encoding | more}, **keywords)
        read.append(np.ma.masked_invalid(xarray.open_zarr(store, chunks=None, **keywords).v.values))
    assert_same_variable(*read, bound)


@settings(max_examples=25)
@given(variables(), st.sampled_from(["spline", "sz3", "zfp", "repack"]))
def test_whole_files_by_netcdf4_and_xarray(variable, way):
    dataset, bound, encoding = variable
    dataset.to_netcdf("plain.nc", encoding={"v": encoding})
    rules = {"variables": {"v": {"error_bound": bound}}, "verify": True}
    if way == "repack":
        sz3_split.repack("plain.nc", "out.nc", force=True, **rules)
    else:
        sz3_split.compress("plain.nc", "c", compressor=way, **rules)
        sz3_split.decompress("c", "out.nc", force=True)
    for reader in (netcdf.by_netcdf4, netcdf.by_xarray):
        assert_same_variable(reader("plain.nc"), reader("out.nc"), bound)


def test_the_fill_value_of_a_zarr_source_is_missing():
    values = marked(FIELD, "f4", CHANCE < 0.001, 33.3)
    source = zarr.create_array({}, data=values, fill_value=33.3)
    sz3_split.compress(source, "c", error_bound=1)
    assert_promises(values, sz3_split.decompress("c"), 1, fills=[33.3])


def write_series(path="in.nc"):
    """Temperatures on a record axis, with land missing."""
    values = smooth(SHAPE) / 6 + 270
    with netCDF4.Dataset(path, "w") as file:
        for name, length in zip(("time", "y", "x"), (None, *SHAPE[1:]), strict=True):
            file.createDimension(name, length)
        file.createVariable("time", "f8", ("time",))[:] = np.arange(SHAPE[0]) + 0.123
        variable = file.createVariable("v", "f4", ("time", "y", "x"), fill_value=-9999)
        variable[...] = np.ma.array(values, mask=LAND)


@pytest.mark.parametrize("writer", [["ncks", "-4"], ["cdo", "-s", "copy"], ["nccopy"]], ids=str)
def test_h5repack_keeps_the_missing_cells_of_what_tools_wrote(writer):
    write_series()
    tool(*writer, "in.nc", "copy.nc")
    tool("h5repack", "-f", f"v:{config('--h5repack', '-e', 0.02)}", "copy.nc", "out.nc")
    with h5py.File("out.nc") as file:
        assert file["v"].id.get_storage_size() < file["v"].nbytes / 4
    netcdf.assert_same_meaning("in.nc", "out.nc", 0.02)


@pytest.mark.parametrize("maker", ["h5repack", "repack"])
@pytest.mark.parametrize(
    "command",
    [
        "ncks IN OUT",
        "ncrcat IN IN OUT",
        "ncra IN OUT",
        "ncdiff IN in.nc OUT",
        "ncpdq -P all_new IN OUT",
    ],
)
def test_nco_gives_what_it_would_without_the_filter(maker, command):
    write_series()
    if maker == "repack":
        sz3_split.repack("in.nc", "filtered.nc", variables={"v": {"error_bound": 0.02}})
    else:
        tool("h5repack", "-f", f"v:{config('--h5repack', '-e', 0.02)}", "in.nc", "filtered.nc")
    tool("h5repack", "-f", "NONE", "filtered.nc", "plain.nc")
    for name in ("filtered", "plain"):
        tool(*command.replace("IN", f"{name}.nc").replace("OUT", f"from_{name}.nc").split())
    for name in ("v", "time"):
        netcdf.assert_same_meaning("from_plain.nc", "from_filtered.nc", 0, name)
    assert netcdf.by_netcdf4("from_filtered.nc").mask.any()


def test_unpacked_values_do_not_inherit_the_bound_of_packed_ones():
    netcdf.write((FIELD * 200).astype("i2"), {"scale_factor": np.float32(0.001)}, **ENCODING)
    tool("h5repack", "-f", f"v:{config('--h5repack', '-e', 10)}", "in.nc", "filtered.nc")
    tool("ncpdq", "-U", "filtered.nc", "unpacked.nc")
    netcdf.assert_same_meaning("filtered.nc", "unpacked.nc", 1e-6)


@pytest.mark.parametrize("names", [("time", "value"), ("i", "r")])
def test_a_pair_that_is_no_complex_number_is_refused(names, capfd):
    with pytest.raises(ValueError, match="another type"):
        through_hdf5(np.zeros(SHAPE, [(name, "f8") for name in names]), {"error_bound": 1})
    assert "another type" in capfd.readouterr().err
