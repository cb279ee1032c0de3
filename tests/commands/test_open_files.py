"""A call that has returned holds no file open, so its caller can write to that at once."""

import gc

import h5py
import pytest

import sz3_split

from support import smooth


@pytest.mark.parametrize("function", [sz3_split.compress, sz3_split.repack])
def test_a_search_for_a_ratio_leaves_its_input_closed(function):
    with h5py.File("b.h5", "w") as file:
        file.create_dataset("T", data=smooth((9, 20, 22)), compression="gzip")
    gc.disable()
    try:
        function("b.h5", "out.h5", ratio=5)
        with h5py.File("b.h5", "r+") as file:
            assert h5py.h5f.get_obj_count(file.id) == 1
    finally:
        gc.enable()
