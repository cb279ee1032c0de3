"""Without a fill value, HDF5 leaves a reader's buffer as it was where no chunk was written."""

import h5py
import numpy as np
import pytest

from sz3_split.formats.detection import Hints
from sz3_split.plan import Box
from sz3_split.requests.inputs import opened_source


@pytest.mark.parametrize("way", ["path", "h5py dataset", "virtual dataset"])
def test_no_stale_memory_is_taken_for_values(way):
    wanted = np.zeros((4, 6), "f4")
    wanted[:2] = 5
    with h5py.File("in.h5", "w") as file:
        sparse = file.create_dataset("v", wanted.shape, "f4", chunks=(2, 3), fill_time="never")
        sparse[:2] = 5
        layout = h5py.VirtualLayout(wanted.shape, "f4")
        layout[...] = h5py.VirtualSource(sparse)
        file.create_virtual_dataset("virtual", layout)
    with h5py.File("in.h5") as file:
        src, name = {
            "path": ("in.h5", "v"),
            "h5py dataset": (file["v"], None),
            "virtual dataset": ("in.h5", "virtual"),
        }[way]
        with opened_source(src, Hints(dataset=name)) as source:
            out = np.full_like(wanted, 77)
            source.read_into(Box.whole(out.shape), out)
    assert np.array_equal(out, wanted)
