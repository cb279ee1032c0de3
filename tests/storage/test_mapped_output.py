"""Several writers copy into a mapping of an output that lies in memory."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pytest

import sz3_split
from sz3_split.storage.files import OutputFile
from sz3_split.storage.runs import Extent

from support import read, smooth

pytestmark = pytest.mark.skipif(not os.path.isdir("/dev/shm"), reason="it needs /dev/shm")


@pytest.fixture
def out():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield os.path.join(folder, "out.npy")


@pytest.mark.parametrize("compressor", ["spline", "sz3"])
def test_the_bytes_are_those_of_one_writer(out, compressor):
    sz3_split.compress(
        smooth((9, 301, 203)), "c", error_bound=0.1, compressor=compressor, tile=(4, 100, 203)
    )
    sz3_split.decompress("c", "alone.npy")
    sz3_split.decompress("c", out, threads=4)
    assert read(out) == read("alone.npy")


def test_pages_that_are_gone_cause_no_signal(out):
    Path(out).write_bytes(bytes(1 << 20))
    file, data = OutputFile(out, out, durable=False, writers=4), np.ones(1 << 18, np.uint8)
    file.write(Extent.at(5, data))
    assert out in Path("/proc/self/maps").read_text()
    os.truncate(out, 0)
    file.write(Extent.at(5, data))
    file.close()
    assert read(out) == bytes(5) + data.tobytes()
    assert out not in Path("/proc/self/maps").read_text()
