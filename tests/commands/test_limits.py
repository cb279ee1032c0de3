"""The stated limits hold, whatever the input's layout."""

import h5py
import netCDF4
import numpy as np
import pytest
import tifffile

import sz3_split

from support import harness, listing, same_bits, smooth

LIMIT = 256 << 20


def peak_of(*arguments):
    return harness.peak_memory(harness.command("compress", "in.h5", "-o", "c", "-t", 1, *arguments))


def test_tiny_chunks():
    values = smooth((60_000, 3))
    with h5py.File("in.h5", "w") as file:
        dataset = file.create_dataset("t", values.shape, "f4", chunks=(1, 3))
        for start in range(0, len(values), 1000):
            dataset[start : start + 1000] = values[start : start + 1000]
    assert peak_of("-e", 0) < LIMIT
    assert same_bits(sz3_split.decompress("c"), values)


def write_datasets(count):
    with h5py.File("in.h5", "w") as file:
        space = h5py.h5s.create_simple((4,))
        for number in range(count):
            h5py.h5d.create(file.id, b"d%d" % number, h5py.h5t.IEEE_F32LE, space)


def test_one_dataset_among_many():
    write_datasets(16_000)
    assert peak_of("-e", 1, "--dataset", "d7") < LIMIT


def test_many_datasets_are_counted_and_not_all_listed():
    write_datasets(300)
    with pytest.raises(sz3_split.UsageError, match=r"^.{,250} and 292 more$"):
        sz3_split.compress("in.h5", "c", error_bound=1, dataset="absent")


def test_an_endless_stream_is_not_read_past_the_stated_size():
    for shape in ((10, 10), None):
        with pytest.raises(sz3_split.UsageError, match="goes on past"):
            sz3_split.compress("/dev/zero", "c", shape=shape, error_bound=1)
    assert not listing()
    sz3_split.compress(smooth((10, 10)), "c", error_bound=1)
    with pytest.raises(sz3_split.UsageError, match="goes on past"):
        sz3_split.verify("c", "/dev/zero")


def test_restoring_one_large_chunk_holds_it_twice():
    def peak(planes):
        values = np.broadcast_to(smooth((1024, 1024)), (planes, 1024, 1024))
        with h5py.File("in.h5", "w") as file:
            file.create_dataset("t", data=values, chunks=values.shape, shuffle=True)
        sz3_split.compress("in.h5", "c", variables={"t": {"error_bound": 1}}, compressor="spline")
        return harness.peak_memory(harness.command("decompress", "-i", "c", "-o", planes, "-t", 1))

    assert peak(24) - peak(12) < 2.5 * (48 << 20)


def test_the_work_is_linear_in_the_variables_of_one_dimension(monkeypatch):
    opened, look_up = [], h5py.Group.__getitem__
    monkeypatch.setattr(h5py.Group, "__getitem__", lambda *a: opened.append(1) or look_up(*a))

    def datasets_opened(count):
        with netCDF4.Dataset("in.nc", "w") as file:
            file.createDimension("time", None), file.createDimension("x", 600)
            for number in range(count):
                file.createVariable(f"v{number}", "f4", ("time", "x"))[:2] = smooth((2, 600))
        opened.clear()
        sz3_split.compress("in.nc", f"c{count}", variables={"*": {"error_bound": 1}})
        return len(opened)

    assert datasets_opened(20) <= 2 * datasets_opened(10)


def test_the_memory_does_not_grow_with_a_tiff_page():
    def peaks(rows):
        values = np.tile(np.arange(2048.0), (rows, 1))
        tifffile.imwrite("in.tif", values, tile=(256, 256), compression="zlib")
        there = harness.command("compress", "-i", "in.tif", "-o", f"{rows}.szsplit", "-e", 1)
        back = harness.command("decompress", "-i", f"{rows}.szsplit", "-o", f"{rows}.tif")
        return np.array([harness.peak_memory([*words, "-t", "1"]) for words in (there, back)])

    assert (peaks(8192) - peaks(4096) < 32 << 20).all()
