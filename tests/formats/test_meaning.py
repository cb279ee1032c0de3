"""A variable means afterwards what it meant before, to each program that reads it."""

import dataclasses
import subprocess
from unittest import mock

import h5py
import netCDF4
import numpy as np
import pytest
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st

import sz3_split
from sz3_split.commands.estimate import estimate
from sz3_split.commands.info import describe
from sz3_split.commands.originals import opened_originals
from sz3_split.container.reader import Container
from sz3_split.execution.local import LocalExecutor
from sz3_split.formats.detection import Hints
from sz3_split.formats.meaning import Meaning
from sz3_split.plan import Box
from sz3_split.requests.request import Request
from sz3_split.storage.files import InputFile
from sz3_split.views.slices import Slice

from support import LOSSY, TYPES, assert_promises, flip, same_bits, stretched
from support.netcdf import assert_same_meaning, by_netcdf4, by_xarray, lenient_readers, write

pytestmark = lenient_readers

FIELD = stretched((6, 12, 14))
FRACTION = np.clip(FIELD / 60 - 0.6, 0, 1).astype("f4")
# Like a cloud height: it crosses the top bit, and 65535 is its fill value.
HEIGHTS = np.where(FIELD > 110, 65535, FIELD * 500).astype("u2").view("i2")
UNSIGNED = {"_Unsigned": "true", "_FillValue": np.int16(-1), "scale_factor": np.float32(0.25)}


def restore(source="in.nc", **keywords):
    summary = sz3_split.compress(source, "c", verify=True, **keywords)
    sz3_split.decompress("c", "out.nc", force=True)
    return summary


@st.composite
def variables(draw):
    """Values on both sides of each marker and limit, their attributes, and how they are stored."""
    dtype = np.dtype(draw(st.sampled_from([name for name in TYPES if name[-5:] != "int64"])))
    if dtype.kind == "f":
        values = (FIELD - 60).astype(dtype)
    else:
        centre = draw(st.sampled_from([0, 64, 2 ** (8 * dtype.itemsize - 1)]))
        values = (FIELD.astype("i8") - 60 + centre).astype(dtype)
    some = st.sampled_from(sorted(set(values.flat)))
    odd = st.one_of(some, some.map(float), some.map(lambda v: float(v) + 0.1), some.map(str))
    pair = st.lists(some, min_size=2, max_size=2).map(lambda ends: np.array(ends, dtype))
    optional = {
        "_FillValue": some,
        "missing_value": odd | pair,
        "valid_min": odd,
        "valid_max": odd,
        "valid_range": pair | pair.map(np.sort),
    }
    if dtype.kind != "f":
        optional["_Unsigned"] = st.sampled_from(["true", "true", "True", "false"])
        optional["scale_factor"] = st.sampled_from([0.01, -2.0, 0.5])
        optional["add_offset"] = st.just(273.15)
    attributes = draw(st.fixed_dictionaries({}, optional=optional))
    if draw(st.booleans()):
        values[0, :3] = netCDF4.default_fillvals[dtype.str[1:]]
    storage = {"zlib": draw(st.booleans())}
    if "_FillValue" not in attributes and draw(st.booleans()):
        storage["fill_value"] = False
    return values, attributes, storage


def readable(reader):
    try:
        reader("in.nc")
    except (OverflowError, TypeError):
        return False  # Each reader fails on a few of these originals.
    return True


@settings(max_examples=100)
@given(variables(), st.sampled_from(LOSSY), st.sampled_from([1, 7, 1000]))
def test_netcdf4_and_xarray_read_the_same_cells_as_missing(variable, compressor, bound):
    values, attributes, storage = variable
    write(values, attributes, **storage)
    restore(error_bound=bound, compressor=compressor, depth=4)
    physical = bound * abs(attributes.get("scale_factor", 1))
    assert_same_meaning("in.nc", "out.nc", physical, "v", filter(readable, [by_netcdf4, by_xarray]))


@pytest.mark.parametrize(
    ("dtype", "attributes", "wanted"),
    [
        ("i2", {"_Unsigned": b"true", "valid_range": [0, -6]}, {"valid_range": (0, 65530)}),
        ("i2", {"_Unsigned": "true", "missing_value": [-2, 65535]}, {"fills": (65534, 65535)}),
        ("f4", {"missing_value": "-999, 1.5f; none"}, {"fills": (-999, 1.5)}),
        ("i2", {"missing_value": [1e20, 0.5, np.nan, 7]}, {"fills": (7,)}),
        ("u1", {"valid_range": [-5, 300], "valid_min": np.nan}, {"valid_range": ()}),
        ("i2", {"scale_factor": 0.5, "valid_range": [0.25, 9.75]}, {"valid_range": (1, 19)}),
        ("i2", {"scale_factor": -0.5, "valid_max": 9.75}, {"valid_range": (-19, 32767)}),
        ("f4", {"valid_range": [0, 0.1]}, {"valid_range": (0, 0.09999999403953552)}),
        ("f4", {"_FillValue": np.longdouble(-999)}, {"fills": (-999,)}),
        ("c8", {"valid_range": [-1j, 1j], "scale_factor": 1j}, {"valid_range": (), "scale": 1}),
    ],
)
def test_what_attributes_mean(dtype, attributes, wanted):
    assert wanted.items() <= dataclasses.asdict(Meaning.of(np.dtype(dtype), attributes)).items()


@pytest.mark.parametrize("compressor", LOSSY)
def test_unsigned_values_keep_their_bound_and_range(compressor):
    write(HEIGHTS, UNSIGNED)
    summary = restore(error_bound=0.01, error_mode="rel", compressor=compressor)
    assert summary.error_bound == pytest.approx(
        0.01 * np.ptp(by_netcdf4("in.nc").compressed()) / 0.25
    )
    assert_same_meaning("in.nc", "out.nc", summary.error_bound * 0.25)


def test_unsigned_values_in_info_slices_salvage_estimate_and_plot():
    write(HEIGHTS, UNSIGNED)
    summary = restore(dataset="v", error_bound=0.01, error_mode="rel", depth=3)
    assert describe("c")["fill_values"] == [-1]
    with sz3_split.open("c") as array:
        assert (array.fill_values, array[...].dtype) == ((-1,), np.int16)
        assert sz3_split.verify("c", array).max_error == 0

    (row,) = estimate(
        LocalExecutor(1),
        "in.nc",
        [Request.of(error_bound=0.01, error_mode="rel", depth=3)],
        Hints(),
    )
    assert row.absolute_bound == summary.error_bound
    assert row.psnr == pytest.approx(sz3_split.verify("c", "in.nc").psnr)

    container = Container(InputFile("c"))
    with opened_originals(container, "in.nc", None) as originals:
        drawn = Slice(
            container, container.header.volumes[0], Box((5, 0, 0), (1, 12, 14)), originals[0]
        )
    np.testing.assert_allclose(drawn.original[0], by_netcdf4("in.nc")[5].filled(np.nan))
    assert drawn.largest <= summary.error_bound

    flip("c", container.locate(1).offset + 40)
    sz3_split.decompress("c", "out.nc", salvage=True, force=True)
    assert by_netcdf4("out.nc")[3:].mask.all()


def test_valid_values_stay_valid_and_invalid_ones_are_exact_and_out_of_the_range():
    values = FRACTION.copy()
    values[2, 3, 4:6] = 7.5, -1e-3
    write(values, {"valid_range": np.float32([0, 1])})
    assert restore(error_bound=0.01, error_mode="rel").error_bound == 0.01
    assert_same_meaning("in.nc", "out.nc", 0.01)
    assert same_bits(sz3_split.decompress("c")[2, 3, 4:6], values[2, 3, 4:6])


def test_the_default_fill_counts_after_nccopy():
    write(np.where(FIELD > 90, -32767, FIELD - 32766).astype("i2"), format="NETCDF3_CLASSIC")
    subprocess.run(["nccopy", "-k", "netCDF-4", "in.nc", "new.nc"], check=True)
    restore("new.nc", error_bound=3)
    assert by_netcdf4("out.nc").mask.sum() == (FIELD > 90).sum()
    assert_same_meaning("in.nc", "out.nc", 3)


def test_the_default_fill_counts_where_xarray_has_left_it():
    values = np.where(FIELD > 90, netCDF4.default_fillvals["f4"], FRACTION).astype("f4")
    write(values, format="NETCDF3_CLASSIC")
    with xarray.open_dataset("in.nc") as file:
        assert restore(file["v"], error_bound=0.01, error_mode="rel").error_bound <= 0.01
    assert np.array_equal(by_netcdf4("out.nc").mask, FIELD > 90)


def test_plain_hdf5_has_no_default_fill():
    with h5py.File("in.h5", "w") as file:
        file["counts"] = HEIGHTS.view("u2")
    sz3_split.compress("in.h5", "c", error_bound=1)
    assert describe("c")["fill_values"] == []


@pytest.mark.parametrize("attributes", [{}, {"_FillValue": 1e20}, {"missing_value": "1e20"}])
def test_a_fill_value_of_the_user_is_declared(attributes):
    values = np.where(FIELD > 90, -9999, FIELD).astype("f4")
    values[0, 0, :2] = 1e20, netCDF4.default_fillvals["f4"]
    write(values, attributes)
    restore(dataset="v", error_bound=0.1, fill_value=-9999)
    found = by_netcdf4("out.nc").mask
    assert found[by_netcdf4("in.nc").mask | (values == -9999)].all()
    assert not found[(values >= 0) & (values < 1e20)].any()


def test_the_fill_value_of_hdf5_itself_is_declared_and_counts_for_an_open_dataset():
    values = np.where(FIELD > 60, -1, FIELD - 50).astype("f4")
    with h5py.File("in.h5", "w") as file:
        dataset = file.create_dataset("data", data=values, fillvalue=-1.0)
        sz3_split.compress(dataset, "of_object", error_bound=0.5)
    sz3_split.compress("in.h5", "of_path", error_bound=0.5)
    for container in ("of_object", "of_path"):
        sz3_split.decompress(container, "out.h5", force=True)
        with h5py.File("out.h5") as file:
            assert file["data"].fillvalue == -1
            assert_promises(values, file["data"][...], 0.5, fills=[-1])


@pytest.mark.parametrize("library", ["h5py", "netCDF4", "xarray"])
def test_an_open_variable_means_what_its_path_does(library):
    write(HEIGHTS, UNSIGNED | {"valid_min": np.int16(9000)})
    restore(error_bound=100)
    wanted = by_netcdf4("out.nc")
    openers = {
        "h5py": h5py.File,
        "netCDF4": netCDF4.Dataset,
        "xarray": lambda path: xarray.open_dataset(path, mask_and_scale=False),
    }
    with openers[library]("in.nc") as file:
        before = file["v"][0, 0]
        restore(file["v"], error_bound=100)
        assert np.ma.allequal(file["v"][0, 0], before)
    name = "v" if library == "xarray" else "data"
    assert np.array_equal(by_netcdf4("out.nc", name).filled(-1), wanted.filled(-1))


def test_limits_of_stored_values_do_not_apply_to_what_xarray_has_unpacked():
    write(HEIGHTS, UNSIGNED | {"valid_range": np.int16([9000, -6])})
    with xarray.open_dataset("in.nc") as file:
        restore(file["v"], error_bound=1)
        assert np.array_equal(by_netcdf4("out.nc").mask, file["v"].isnull())


@pytest.mark.parametrize(
    ("values", "attributes", "bound"),
    [(HEIGHTS, UNSIGNED, 3000), (FRACTION, {"valid_range": np.float32([0.2, 0.8])}, 0.05)],
)
def test_verify_judges_by_the_original_whatever_the_container_knows(values, attributes, bound):
    write(values, attributes)
    unknowing = Meaning(values.dtype, values.dtype)
    with mock.patch("sz3_split.formats.hdf5.input.meaning_of", return_value=unknowing):
        restore(error_bound=bound)
    assert sz3_split.verify("c", "in.nc").violations


def test_verify_notices_other_packing():
    write(HEIGHTS, UNSIGNED)
    restore(error_bound=1)
    write(HEIGHTS, UNSIGNED | {"scale_factor": 0.5})
    outcome = sz3_split.verify("c", "in.nc")
    assert not outcome
    assert "scale_factor" in outcome.warnings[0]


def test_a_fill_value_that_float32_has_rounded_returns_exactly():
    values = np.where(FRACTION > 0.9, float(np.float32(-99.9)), FRACTION.astype("f8"))
    keywords = {"error_bound": 0.01, "fill_value": -99.9}
    assert sz3_split.compress(values, "c", error_mode="rel", **keywords).error_bound < 0.01
    assert np.array_equal(sz3_split.decompress("c") == values.min(), values == values.min())
