"""Memory stays bounded and offsets pass 4 GiB. Sparse files keep this quick."""

import os

import numpy as np
import pytest

from sz3_split.formats.detection import Hints, open_source
from sz3_split.formats.raw import raw_target
from sz3_split.plan import Box
from sz3_split.storage.files import InputFile, OutputFile

from support import harness, same_bits, smooth

LIMIT = 256 << 20


def sparse_volume(shape, dtype):
    return np.memmap("in", dtype, "w+", shape=shape)


@pytest.mark.parametrize(
    ("dtype", "depth", "rows"),
    [pytest.param("f4", 32, 832, marks=pytest.mark.slow), ("f8", 4, 384)],
)
def test_wide_layers_of_up_to_1_gib_with_noise_in_the_largest_tiles(dtype, depth, rows):
    values = sparse_volume((depth, rows, 10240), dtype)
    noisy = values[:, : 2048 // depth]
    noisy[...] = np.random.default_rng(0).random(noisy.shape, dtype)
    flags = ["-d", 10240, rows, depth, "--data_type", dtype, "-e", 1e-7, "--verify", "-t", 1]
    assert harness.peak_memory(harness.command("compress", "-i", "in", "-o", "c", *flags)) <= LIMIT
    os.unlink("in")
    assert harness.peak_memory(harness.command("decompress", "c", "-o", "out", "-t", 1)) <= LIMIT
    os.unlink("out")


@pytest.mark.mpi
def test_ranks_that_hold_their_records_of_noise():
    np.random.default_rng(0).random((4, 512, 10240)).tofile("in")
    flags = ["-i", "in", "-o", "c", "-d", 10240, 512, 4, "--float64", "-e", 1e-9]
    assert harness.peak_memory(harness.command("compress", *flags, ranks=2)) <= LIMIT


def test_offsets_past_4_gib():
    """scripts/benchmarks/scale.py takes whole files of that size there and back."""
    shape, corner = (1030, 1024, 1024), Box((1028, 1000, 7), (2, 24, 9))
    values, patch = sparse_volume(shape, "f4"), smooth(corner.shape)
    source = open_source(InputFile("in"), Hints(shape))
    extent = raw_target(source.layout).placements[0].extent(corner, patch)
    for share in extent.deal(4 << 20, 3).values():
        OutputFile("in", "in", durable=False).write(share)
    assert same_bits(np.array(values[corner.slices]), patch)
    assert same_bits(source.read(corner), patch)
