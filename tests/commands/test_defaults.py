"""What a call means if it names no codec, no bound or no variable."""

import os
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import tifffile

import sz3_split

from support import assert_promises, read, smooth

VALUES = smooth((12, 40, 50))
FORMATS = ["NETCDF4", "NETCDF3_CLASSIC"]


def write_netcdf(path, format="NETCDF4", **fields):
    """With coordinates that are large enough to be arrays of the container."""
    with netCDF4.Dataset(path, "w", format=format) as file:
        file.title = "a run"
        for name, length in zip(("time", "y", "x"), (None, 40, 50), strict=True):
            file.createDimension(name, length)
        file.createDimension("corner", 4)
        file.createVariable("time", "f8", ["time"])[:] = np.arange(12) * 0.1
        file.createVariable("corners", "f8", ["y", "x", "corner"])[:] = smooth((40, 50, 4), "f8")
        for name, values in fields.items():
            field = file.createVariable(name, values.dtype, ["time", "y", "x"], zlib=True)
            field[:], field.coordinates = values, "corners"


def variables_of(path):
    with netCDF4.Dataset(path) as file:
        assert file.title == "a run"
        assert file.dimensions["time"].isunlimited()
        return {name: variable[:].data for name, variable in file.variables.items()}


def test_only_a_raw_volume_gets_sz3():
    VALUES.tofile("in.f32")
    np.save("in.npy", VALUES)
    for src in (VALUES, {"T": VALUES}, "in.npy"):
        assert sz3_split.compress(src, "c", error_bound=0.1).compressor == "spline"

    raw = {"shape": VALUES.shape, "error_bound": 0.1}
    summary = sz3_split.compress("in.f32", "c", **raw)
    assert summary.compressor == "sz3"
    assert sum("spline" in note for note in summary.notes) == 1
    assert "spline" not in str(sz3_split.compress("in.f32", "c", compressor="sz3", **raw).notes)
    assert sz3_split.compress("in.f32", "c", effort="high", **raw).compressor == "spline"


def test_a_raw_volume_and_an_array_need_a_bound():
    VALUES.tofile("in.f32")
    np.save("in.npy", VALUES)
    for src, keywords, words in (
        ("in.f32", {"shape": VALUES.shape}, "`error_bound` is missing"),
        ("in.f32", {}, "give its dimensions"),
        (VALUES, {}, "`error_bound` is missing"),
        ("in.npy", {"error_mode": "rel"}, "`error_bound` is missing"),
    ):
        with pytest.raises(sz3_split.UsageError, match=words):
            sz3_split.compress(src, "c", **keywords)


@pytest.mark.parametrize("compressor", [None, "spline"])
def test_without_a_bound_a_file_returns_byte_for_byte(compressor):
    os.mkdir("in")
    write_netcdf("in/4.nc", T=VALUES)
    write_netcdf("in/3.nc", "NETCDF3_CLASSIC", T=VALUES, U=VALUES)
    with h5py.File("in/chunks.h5", "w") as file:
        file.create_dataset("T", data=VALUES, chunks=(5, 7, 9), fillvalue=7)
    tifffile.imwrite("in/deflated.tif", VALUES, compression="zlib", compressionargs={"level": 1})
    with open("in/old.npy", "wb") as file:
        np.lib.format.write_array(file, VALUES, version=(2, 0))
    Path("in/notes").write_text("words")

    sz3_split.compress("in", "small", compressor=compressor)
    sz3_split.decompress("small", "restored")
    for name in os.listdir("in"):
        assert not sz3_split.compress(f"in/{name}", "c", compressor=compressor).warnings
        sz3_split.decompress("c", name)
        assert read(name) == read(f"restored/{name}") == read(f"in/{name}")


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("bound", [{"error_bound": 0.1}, {"ratio": 8}, {"size": 130_000}], ids=str)
def test_a_bound_for_several_variables_is_a_wildcard(format, bound):
    write_netcdf("in.nc", format, T=VALUES, U=-VALUES, count=VALUES.astype("i4") // 50)
    summary = sz3_split.compress("in.nc", "c", **bound)
    bounds = {row.name[1:]: row.error_bound for row in summary.arrays if row.error_bound}
    assert list(bounds) == ["T", "U"]
    sz3_split.decompress("c", "restored")
    restored = variables_of("restored")
    for name, values in variables_of("in.nc").items():
        assert_promises(values, restored[name], bounds.get(name, 0))


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("bound", [0.1, 0])
def test_a_file_of_one_variable_returns_whole_or_as_that_array(format, bound):
    write_netcdf("in.nc", format, T=VALUES)
    assert sz3_split.compress("in.nc", "c", error_bound=bound).error_bound == bound
    decoded = sz3_split.decompress("c")
    assert_promises(VALUES, decoded, bound)
    for name in ("out.nc", "out.npy", "out.raw"):
        assert not sz3_split.decompress("c", name).warnings
    assert variables_of("out.nc").keys() == {"time", "corners", "T"}
    assert np.array_equal(variables_of("out.nc")["T"], decoded)
    assert np.array_equal(np.load("out.npy"), decoded)
    assert np.fromfile("out.raw", np.load("out.npy").dtype).tolist() == decoded.ravel().tolist()
    assert np.array_equal(sz3_split.open("c")[...], decoded)


def test_a_bound_takes_a_lone_dataset_of_integers_but_no_mask_on_a_grid():
    with h5py.File("in.h5", "w") as file:
        file["counts"] = VALUES.astype("u2")
    assert sz3_split.compress("in.h5", "c", error_bound=2).error_bound == 2
    write_netcdf("in.nc", mask=(VALUES > 60).astype("i4"))
    summary = sz3_split.compress("in.nc", "c", error_bound=2)
    assert "applies to nothing" in summary.warnings[0]
    assert np.array_equal(sz3_split.decompress("c"), VALUES > 60)


def test_a_bound_of_0_uses_the_named_codec_as_for_an_array():
    counts = (VALUES * 16).astype("i2")
    write_netcdf("in.nc", A=counts, B=counts)
    tifffile.imwrite("in.tif", counts, compression="zlib")
    exact = {"error_bound": 0, "compressor": "spline"}
    (alone,) = sz3_split.compress(counts, "c", **exact).arrays
    for src in ("in.nc", "in.tif"):
        rows = sz3_split.compress(src, "c", verify=True, **exact).arrays
        row = next(row for row in rows if row.dtype == "int16")
        assert (row.compressor, row.compressed_bytes) == ("spline", alone.compressed_bytes)


def test_a_bound_that_applies_to_nothing_in_a_folder_gets_a_warning():
    os.mkdir("in")
    Path("in/sky.fits").write_bytes(b"SIMPLE  =".ljust(2880) + VALUES.tobytes())
    (warning,) = sz3_split.compress("in", "a", error_bound=1).warnings
    assert "applies to nothing" in warning
    np.save("in/T.npy", VALUES)
    for _ in ("first", "with every file finished"):
        assert not sz3_split.compress("in", "b", error_bound=1, resume=True).warnings


def test_formats_within_hdf5_are_known_by_their_names():
    with h5py.File("in.mat", "w", userblock_size=512) as file:
        file["T"] = file["U"] = VALUES
    sz3_split.compress("in.mat", "c", error_bound=1)
    assert not sz3_split.decompress("c", "out.mat").warnings
    sz3_split.compress(VALUES, "c", error_bound=1)
    assert "raw float32" in sz3_split.decompress("c", "out.nxs").warnings[0]
