"""Threads move runs of a file to the card and back, through their pinned slots."""

import errno
import os
from pathlib import Path

import numpy as np
import pytest

from sz3_split import DeviceError, StorageError
from sz3_split.gpu import runtime, staging, tiles
from sz3_split.storage.files import InputFile, OutputFile
from sz3_split.storage.runs import Runs, starts_of

from support import read
from support.gpu import needs_gpu

CONTENT = np.random.default_rng(0).integers(1, 256, 200_000, np.uint8)
WHOLE = Runs.single(0, CONTENT.size)


@pytest.fixture(autouse=True)
def files(monkeypatch):
    monkeypatch.setattr(staging, "_SLOT_SIZE", 1000)
    CONTENT.tofile("in")
    Path("out").write_bytes(bytes(CONTENT.size))


def scattered(seed):
    """Runs with gaps between them, in any order: empty, short, a slot long, and longer."""
    random = np.random.default_rng(seed)
    lengths = random.choice([0, 1, 7, 500, 999, 1000, 1001, 4321], 1 + 2 * seed)
    offsets = starts_of(lengths + random.integers(0, 3, lengths.size))
    order = random.permutation(lengths.size)
    return Runs(offsets[order], lengths[order])


@pytest.mark.parametrize("threads", [1, 5])
def test_runs_go_to_the_card_and_back(cupy, threads):
    stage = staging.StagingBuffers(threads)
    for runs in [*map(scattered, range(20)), Runs.single(5, 0), WHOLE]:
        places = np.concatenate([at + np.arange(length) for at, length in zip(*runs, strict=True)])
        data = tiles.empty((runs.nbytes,), np.dtype(np.uint8))
        InputFile("in").read_into(runs, stage.way_to(data))
        assert np.array_equal(data.get(), CONTENT[places])

        wanted = np.zeros_like(CONTENT)
        wanted.tofile("out")
        wanted[places] = CONTENT[places]
        OutputFile("out", "out", durable=True).write_from(runs, stage.way_to(data))
        assert read("out") == wanted.tobytes()


@needs_gpu
def test_a_write_waits_for_the_work_that_makes_its_bytes():
    cupy = runtime.cupy()
    late_fill = cupy.ElementwiseKernel(
        "uint8 given", "uint8 made", "for (auto t = clock64(); clock64() - t < 1e8;); made = given"
    )
    stage, given, data = (
        staging.StagingBuffers(2),
        tiles.to_gpu(CONTENT),
        cupy.zeros(CONTENT.size, "u1"),
    )
    late_fill(given, data)
    OutputFile("out", "out", durable=False).write_from(WHOLE, stage.way_to(data))
    assert read("out") == CONTENT.tobytes()


def test_a_file_that_shrinks_and_a_full_disk_are_reported(cupy):
    stage, data, file = staging.StagingBuffers(3), tiles.to_gpu(CONTENT), InputFile("in")
    os.truncate("in", CONTENT.size - 1)
    with pytest.raises(StorageError, match="became shorter"):
        file.read_into(WHOLE, stage.way_to(data))
    with pytest.raises(StorageError) as caught:
        OutputFile("/dev/full", "out", durable=False).write_from(WHOLE, stage.way_to(data))
    assert caught.value.errno == errno.ENOSPC


# The waits are those before a piece, after a download, and at the end of an upload.
@pytest.mark.parametrize(
    ("function", "successes"),
    [("current", 0), ("copy", 50), ("wait", 50), ("wait", 51), ("wait", 200)],
)
@pytest.mark.xdist_group("32 lanes")
def test_a_failed_driver_is_reported_with_no_copy_left_under_way(
    emulated, monkeypatch, function, successes
):
    late = emulated(32)
    sound = getattr(late, function)
    with late.installed():
        stage, data = staging.StagingBuffers(1), tiles.to_gpu(CONTENT)
        for move in (InputFile("in").read_into, OutputFile("out", "out", durable=False).write_from):
            statuses = iter([0] * successes + [700])
            monkeypatch.setattr(late, function, lambda *a, s=statuses: sound(*a) or next(s, 0))
            with pytest.raises(DeviceError, match="status 700"):
                move(WHOLE, stage.way_to(data))
            assert not late.queued
