"""NetCDF-3 files of many short records, judged by netCDF4."""

import os
from unittest import mock

import netCDF4
import numpy as np
import pytest
import xarray

import sz3_split
from sz3_split.container.reader import Container
from sz3_split.storage import files, records

from reference import container as reference
from support import interrupted, read, smooth
from support.netcdf import assert_same_variables

RULES = {"variables": {"*": {"error_bound": 0.1}}}


def write_series(count, width=1):
    """Between the lossy series lie text, a series that needs padding, and that padding."""
    with netCDF4.Dataset("in.nc", "w", format="NETCDF3_CLASSIC") as file:
        for name, length in {"time": None, "letters": 3, "x": width}.items():
            file.createDimension(name, length)
        file.createVariable("fixed", "f4", ["letters"])[:] = 1.5
        kinds = {
            "text": ("S1", "letters"),
            "a": ("f4", "x"),
            "n": ("i2",),
            "b": ("f8",),
            "c": ("i1",),
        }
        for name, (dtype, *axes) in kinds.items():
            file.createVariable(name, dtype, ["time", *axes])
        file["text"][:] = (np.arange(3 * count) % 23 + 65).astype("u1").view("S1").reshape(-1, 3)
        file["a"][:] = smooth((count, width))
        file["n"][:] = file["b"][:] = file["c"][:] = smooth((count,), seed=1)


@pytest.mark.parametrize(("count", "width"), [(9001, 1), (1100, 1100)], ids=["short", "long"])
def test_all_that_lies_in_the_records_returns(count, width, monkeypatch):
    monkeypatch.setattr(records, "_STEP_BYTES", 10_001)
    write_series(count, width)
    sz3_split.compress("in.nc", "c.szsplit", depth=777, verify=True, **RULES)
    sz3_split.decompress("c.szsplit", "out.nc")
    assert_same_variables("in.nc", "out.nc", {"/a": 0.1, "/b": 0.1})
    assert sz3_split.verify("c.szsplit", "in.nc")
    with xarray.open_dataset("c.szsplit") as found:
        xarray.testing.assert_identical(found, xarray.load_dataset("out.nc"))
    assert np.array_equal(sz3_split.decompress("c.szsplit", dataset="c"), smooth((count,), "i1", 1))


@pytest.mark.parametrize("change", [-3, 0, 5], ids=["no last padding", "as written", "more bytes"])
def test_with_no_bound_every_byte_returns(change):
    write_series(5000)
    os.truncate("in.nc", os.path.getsize("in.nc") + change)
    sz3_split.compress("in.nc", "c")
    sz3_split.decompress("c", "out.nc")
    assert read("out.nc") == read("in.nc") == reference.restore(read("c"))


def test_an_interrupted_restoring_is_resumed():
    write_series(5000)
    sz3_split.compress("in.nc", "c", depth=500, **RULES)
    sz3_split.decompress("c", "whole.nc")
    interrupted(sz3_split.decompress, "c", "out.nc", after=9)
    assert sz3_split.decompress("c", "out.nc", resume=True).resumed_tiles
    assert read("out.nc") == read("whole.nc")


def test_neither_the_header_nor_the_system_calls_grow_with_the_records():
    write_series(20_000)
    with (
        mock.patch.object(files, "read_runs", wraps=files.read_runs) as reads,
        mock.patch.object(files, "write_runs", wraps=files.write_runs) as writes,
    ):
        sz3_split.compress("in.nc", "c", **RULES)
        sz3_split.decompress("c", "out.nc")
    for calls in (reads, writes):
        assert 0 < sum(call.args[2].size for call in calls.call_args_list) < 100
    assert len(Container(files.InputFile("c")).header.packed) < 4096
