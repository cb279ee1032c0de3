"""Chunks that other programs have written directly, and chunks that HDF5 itself misreports."""

import zlib

import h5py
import numpy as np
import pytest

import sz3_split
from sz3_split.formats.hdf5.chunks import visit_chunks

from support import assert_promises, smooth

VALUES = smooth((20, 30))
LOSSY = {"v": {"error_bound": 0.01}}


def restored(**keywords):
    summary = sz3_split.compress("in.h5", "c", **keywords)
    sz3_split.decompress("c", "out.h5")
    with h5py.File("out.h5") as file:
        return summary, file["v"][...]


def test_a_chunk_that_skipped_a_filter_and_keeps_its_size():
    values = np.full((20, 30), 1.5, "f4")
    storage = {"chunks": values.shape, "compression": "gzip", "shuffle": True}
    with h5py.File("in.h5", "w") as file:
        size = file.create_dataset("usual", data=values, **storage).id.get_storage_size()
        dataset = file.create_dataset("v", values.shape, "f4", **storage)
        dataset.id.write_direct_chunk((0, 0), zlib.compress(values.data).ljust(size, b"\0"), 1)
        assert dataset.id.get_storage_size() == size
    assert np.array_equal(restored(variables=LOSSY)[1], values)


def test_a_chunk_past_the_end_keeps_its_dataset_exact():
    wide = smooth((20, 60))
    with h5py.File("in.h5", "w") as file:
        dataset = file.create_dataset("v", data=wide, chunks=(4, 60), maxshape=(None, 60))
        dataset.id.write_direct_chunk((20, 0), wide[:4].tobytes())
    summary, values = restored(variables={"*": LOSSY["v"]})
    assert any("past its end" in warning for warning in summary.warnings)
    assert np.array_equal(values, wide)


@pytest.mark.parametrize("user_block", [0, 512])
def test_only_a_later_axis_is_unlimited(user_block):
    values = np.zeros_like(VALUES)
    values[9:, 15:] = VALUES[9:, 15:]
    storage = {"chunks": (4, 7), "maxshape": (20, None), "compression": "gzip"}
    with h5py.File("in.h5", "w", libver="latest", userblock_size=user_block) as file:
        file.create_dataset("v", values.shape, "f4", **storage)[9:, 15:] = values[9:, 15:]
        file.create_dataset("exact", data=VALUES, **storage)
    assert_promises(values, restored(variables=LOSSY)[1], 0.01)
    sz3_split.repack("in.h5", "repacked.h5", variables=LOSSY, verify=True)
    with h5py.File("repacked.h5") as file:
        assert np.array_equal(file["exact"], VALUES)


def test_an_hdf5_that_cannot_list_chunks_is_named():
    # Where HDF5 lacks the call, h5py's DatasetID lacks the method.
    with pytest.raises(sz3_split.Error, match=f"1.12.3 or later.* {h5py.version.hdf5_version}"):
        visit_chunks(object(), print)
