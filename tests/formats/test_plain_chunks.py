"""Restored chunks that HDF5 did not make, judged by HDF5."""

from unittest import mock

import h5py
import numpy as np
import pytest

import sz3_split
from sz3_split.formats.hdf5 import chunks, plain_chunks

from support import interrupted, read, same_bits, smooth

SHAPE = (21, 50, 37)


def write(chunk_shape, dtype, user_block=0, **filters):
    """Some chunks are never written, and the dataset can grow."""
    with h5py.File("in.h5", "w", userblock_size=user_block) as file:
        more = {"maxshape": (None, None, None), "fillvalue": 200, **filters}
        dataset = file.create_dataset("v", SHAPE, dtype, chunks=chunk_shape, **more)
        dataset[9:], dataset[:3, :20] = smooth(SHAPE)[9:], smooth(SHAPE)[:3, :20]


def grown(path):
    """With the padding of the chunks at the edges."""
    with h5py.File(path, "r+") as file:
        file["v"].resize((40, 64, 64))
        return file["v"][...]


@pytest.mark.parametrize("tile", [(4, 50, 37), (7, 9, 20), (21, 50, 37), (1, 17, 37)])
@pytest.mark.parametrize(
    ("chunk_shape", "dtype", "user_block"),
    [
        ((1, 50, 37), "<f4", 0),
        ((4, 16, 16), ">f8", 512),
        ((32, 7, 64), "<f4", 0),
        ((3, 5, 2), ">i2", 0),
    ],
)
def test_plain_chunks_are_those_that_hdf5_writes(monkeypatch, chunk_shape, dtype, user_block, tile):
    write(chunk_shape, dtype, user_block)
    sz3_split.compress("in.h5", "c", variables={"v": {"error_bound": 2}}, tile=tile)
    with monkeypatch.context() as patch:
        patch.setattr(plain_chunks.ChunkPlacement, "suits", lambda *_: False)
        sz3_split.decompress("c", "packed.h5")
    monkeypatch.setattr(plain_chunks, "_SHORTEST_RUN", 0)
    monkeypatch.setattr(chunks.ChunkPacker, "pack", None)
    sz3_split.decompress("c", "placed.h5", threads=3)
    assert read("placed.h5") == read("packed.h5")
    assert np.abs(grown("placed.h5").astype(float) - grown("in.h5")).max() <= 2


def test_placing_resumes(monkeypatch):
    monkeypatch.setattr(plain_chunks, "_SHORTEST_RUN", 0)
    monkeypatch.setattr("sz3_split.tiles.coder._CPU_BATCH_BYTES", 1)
    write((4, 16, 16), "f4")
    sz3_split.compress("in.h5", "c", error_bound=1, tile=(3, 20, 37))
    sz3_split.decompress("c", "unbroken.h5")
    interrupted(sz3_split.decompress, "c", "out.h5", after=15)
    assert sz3_split.decompress("c", "out.h5", resume=True).resumed_tiles > 3
    assert read("out.h5") == read("unbroken.h5")


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "u1"])
@pytest.mark.parametrize("shuffle", [False, True])
def test_deflated_chunks_hold_what_hdf5s_own_would(monkeypatch, dtype, shuffle):
    write((4, 16, 16), dtype, compression="gzip", shuffle=shuffle)
    sz3_split.compress("in.h5", "c", variables={"v": {"error_bound": 1}})
    sz3_split.decompress("c", "ours.h5")
    sz3_split.decompress("c", "again.h5", threads=2)
    assert read("ours.h5") == read("again.h5")
    monkeypatch.setattr(chunks.ChunkPacker, "_is_deflated", False)
    sz3_split.decompress("c", "theirs.h5")
    assert read("ours.h5") != read("theirs.h5")
    assert same_bits(grown("ours.h5"), grown("theirs.h5"))


def test_an_interrupted_salvage_can_be_resumed_without_it():
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("T", data=smooth((40, 100, 130)), chunks=(4, 100, 130))
    sz3_split.compress("in.h5", "c", error_bound=0.01, tile=(4, 100, 130))

    with (
        mock.patch("sz3_split.passes.packing.Spool.insert_into", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        sz3_split.decompress("c", "out.h5", salvage=True)
    sz3_split.decompress("c", "out.h5", resume=True)
    sz3_split.decompress("c", "unbroken.h5")
    assert read("out.h5") == read("unbroken.h5")
