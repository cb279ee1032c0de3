"""What every format in the table must do. A new one adds its samples here."""

import os
from contextlib import closing
from pathlib import Path

import h5py
import mrcfile
import netCDF4
import numpy as np
import pytest
import tifffile
import zarr
from astropy.io import fits

import sz3_split
from sz3_split.commands.info import describe
from sz3_split.formats.table import FORMATS, OTHER, format_asked_by, format_of
from sz3_split.storage.joined import open_input

from support import assert_promises, contents, same_bits, smooth

FIELD, SMALL = smooth((9, 40, 50)), np.arange(50, dtype="f8") ** 2


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("data", data=FIELD, chunks=(2, 40, 30), compression="gzip")
        file["small"] = SMALL


def write_netcdf3(path):
    with netCDF4.Dataset(path, "w", format="NETCDF3_CLASSIC") as file:
        for name, length in zip("zyx", FIELD.shape, strict=True):
            file.createDimension(name, length)
        file.createVariable("data", "f4", tuple("zyx"))[...] = FIELD
        file.createVariable("small", "f8", "x")[...] = SMALL


def read_hdf5(path):
    with h5py.File(path) as file:
        (name,) = file.keys() - {"small"}
        return file[name][...]


def read_netcdf(path):
    with netCDF4.Dataset(path) as file:
        return file["data"][...].filled()


def write_zarr(path):
    group = zarr.create_group(path)
    group.create_array("data", data=FIELD, chunks=(2, 40, 30))
    group.create_array("small", data=SMALL)


def read_zarr(path):
    node = zarr.open(path, mode="r")
    return (node["data"] if isinstance(node, zarr.Group) else node)[...]


# How each format's own library writes FIELD to a file, and reads it back.
SAMPLES = {
    "npy": (lambda path: np.save(path, FIELD), np.load),
    "NetCDF-3": (write_netcdf3, read_netcdf),
    "HDF5": (write_hdf5, read_hdf5),
    "TIFF": (lambda path: tifffile.imwrite(path, FIELD, compression="zlib"), tifffile.imread),
    "MRC": (lambda path: mrcfile.write(path, FIELD), mrcfile.read),
    "FITS": (lambda path: fits.writeto(path, FIELD), lambda path: fits.getdata(path, memmap=False)),
    "Zarr": (write_zarr, read_zarr),
}


def test_every_format_has_a_sample():
    assert SAMPLES.keys() == FORMATS.keys() - {OTHER.name}


@pytest.fixture(params=SAMPLES)
def format(request):
    return FORMATS[request.param]


@pytest.fixture
def path(format):
    SAMPLES[format.name][0](path := f"in{format.extensions[0]}")
    return path


def test_it_is_known_by_its_bytes_and_not_its_name(format, path):
    os.rename(path, "unnamed")
    Path(path).write_text("no such file")
    for name, wanted in (("unnamed", format), (path, OTHER)):
        with closing(open_input(name)) as file:
            assert format_of(file) is wanted


def test_without_a_bound_it_returns_byte_for_byte(format, path):
    sz3_split.compress(path, "c", verify=True)
    assert describe("c")["original"] == format.name
    assert not sz3_split.decompress("c", f"back.{path}").warnings
    assert contents(f"back.{path}") == contents(path)


@pytest.mark.parametrize("threads", [1, 2])
def test_with_a_bound_its_own_library_reads_values_that_keep_it(format, path, threads):
    rules = {"variables": {"data": {"error_bound": 0.1}}}
    summary = sz3_split.compress(path, "c", **rules, tile=(4, 40, 50), threads=threads)
    assert summary.compressed_bytes < FIELD.nbytes / 4
    sz3_split.decompress("c", f"back.{path}", threads=threads)
    found = SAMPLES[format.name][1](f"back.{path}")
    assert_promises(FIELD, found.astype("f4"), 0.1)
    assert same_bits(sz3_split.decompress("c", dataset="data"), found.astype("f4"))
    assert sz3_split.verify("c", path)


def test_one_array_can_be_taken_from_it(format, path):
    sz3_split.compress(path, "c", error_bound=0.1, dataset=None if format.is_one_array else "data")
    assert_promises(FIELD, sz3_split.decompress("c"), 0.1)


def test_a_cut_file_is_refused_or_kept_exactly(format, path):
    cut = f"{path}/data/c/0/0/0" if os.path.isdir(path) else path
    os.truncate(cut, os.path.getsize(cut) // 2)
    try:
        sz3_split.compress(path, "c")
    except sz3_split.Error:
        assert os.listdir() == [path]
    else:
        sz3_split.decompress("c", f"back.{path}")
        assert contents(f"back.{path}") == contents(path)


@pytest.mark.parametrize(
    "format", [n for n, one in FORMATS.items() if one.has_variables], indirect=True
)
def test_a_variable_of_the_skeleton_can_be_read_and_the_file_repacked(format, path):
    sz3_split.compress(path, "c", error_bound=0.1)
    assert same_bits(sz3_split.decompress("c", dataset="small"), SMALL)
    assert sz3_split.repack(path, "repacked", error_bound=0.1, verify=True).ratio > 1


@pytest.mark.parametrize(
    "format", [n for n, one in FORMATS.items() if one.output_extensions], indirect=True
)
def test_an_outputs_name_asks_for_it(format):
    sz3_split.compress(FIELD, "c", error_bound=0)
    for name in (f"out{extension}" for extension in format.output_extensions):
        assert format_asked_by(name.upper()) is format
        sz3_split.decompress("c", name)
        assert same_bits(SAMPLES[format.name][1](name), FIELD)
