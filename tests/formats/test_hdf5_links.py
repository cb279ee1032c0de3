"""Values that lie in other HDF5 files, and files that a writer holds."""

import errno
import os
import subprocess
import sys
from unittest import mock

import h5py
import hdf5plugin
import pytest

import sz3_split
from sz3_split.formats.hdf5 import links

from support import harness, listing, same_bits, smooth

VALUES = smooth((4, 20, 30))


def write(path, values=VALUES, **storage):
    with h5py.File(path, "w") as file:
        file.create_dataset("t", data=values, **storage)


def write_virtual(path, source):
    parts = h5py.VirtualLayout(VALUES.shape, "f4")
    parts[...] = h5py.VirtualSource(source, "t", VALUES.shape)
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("t", parts)


def assert_read(path):
    sz3_split.compress(path, "c", error_bound=0)
    assert same_bits(sz3_split.decompress("c"), VALUES)


def test_a_missing_part_is_refused_at_any_depth():
    write("part.h5")
    write_virtual("inner.h5", "part.h5")
    write_virtual("outer.h5", "inner.h5")
    assert_read("outer.h5")
    with pytest.raises(sz3_split.UsageError, match="same file"):
        sz3_split.compress("outer.h5", "part.h5", error_bound=1)
    os.unlink("part.h5")
    with pytest.raises(sz3_split.StorageError, match=r"part\.h5, a part of /t"):
        sz3_split.compress("outer.h5", "c", error_bound=1)
    with h5py.File("outer.h5") as file, pytest.raises(sz3_split.StorageError, match=r"part\.h5"):
        sz3_split.compress(file["t"], "c", error_bound=1)


def test_a_part_that_was_moved_beside_the_file(folder):
    os.mkdir("moved")
    write("moved/part.h5")
    write_virtual("moved/whole.h5", folder / "gone/part.h5")
    assert_read("moved/whole.h5")


@pytest.mark.parametrize("prefix", ["absent:parts", "${ORIGIN}/parts"])
def test_a_filtered_part_that_is_found_by_the_prefix(prefix):
    os.mkdir("parts")
    write("parts/part.h5", **hdf5plugin.Zstd())
    write_virtual("whole.h5", "part.h5")
    # A new process, which has not loaded the plugin.
    harness.succeed(
        "compress", "-i", "whole.h5", "-o", "c", "-e", 0, env={"HDF5_VDS_PREFIX": prefix}
    )
    assert same_bits(sz3_split.decompress("c"), VALUES)


def test_a_numbered_series_of_parts():
    plane, unlimited = (1, *VALUES.shape[1:]), h5py.h5s.UNLIMITED
    for number in range(len(VALUES)):
        write(f"100%_{number}.h5", VALUES[number : number + 1])
    space = h5py.h5s.create_simple(plane, (unlimited, *plane[1:]))
    space.select_hyperslab((0, 0, 0), (unlimited, 1, 1), (1, 1, 1), plane)
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_virtual(space, b"100%%_%b.h5", b"t", h5py.h5s.create_simple(plane))
    with h5py.File("whole.h5", "w") as file:
        h5py.h5d.create(file.id, b"t", h5py.h5t.IEEE_F32LE, space, dcpl=properties).close()
    assert_read("whole.h5")


@pytest.fixture
def linked():
    write("far.h5")
    with h5py.File("links.h5", "w") as file:
        file["entry/data"] = h5py.ExternalLink("far.h5", "t")
        file["soft"] = h5py.SoftLink("/entry/data")
        file["loop"] = h5py.SoftLink("/loop")


def test_a_dataset_behind_a_link_is_verified_and_restored_under_the_links_name(linked):
    with h5py.File("links.h5", "a") as file:
        file["t"] = VALUES + 50
    sz3_split.compress("links.h5", "c", dataset="entry/data", error_bound=0.1)
    assert sz3_split.verify("c", "links.h5")
    assert sz3_split.verify("c", "far.h5")
    assert sz3_split.open("c").name == "/entry/data"


def test_a_container_that_knows_only_the_far_end_of_a_link_is_verified(linked):
    sz3_split.compress("far.h5", "c", dataset="t", error_bound=0.1)
    assert sz3_split.verify("c", "links.h5")


def test_a_link_to_an_absent_file_names_it(linked):
    os.unlink("far.h5")
    for dataset in ("entry/data", "soft"):
        with pytest.raises(sz3_split.StorageError, match=r"far\.h5, which is absent"):
            sz3_split.compress("links.h5", "c", dataset=dataset, error_bound=1)
    with pytest.raises(sz3_split.StorageError, match="too many links"):
        sz3_split.compress("links.h5", "c", dataset="loop", error_bound=1)


def test_a_file_that_another_program_is_writing_is_neither_read_nor_replaced():
    write("in.h5")
    write_virtual("whole.h5", "in.h5")
    sz3_split.compress("in.h5", "earlier", error_bound=1)
    program = "import h5py; file = h5py.File('in.h5', 'a'); print(flush=True); input()"
    writer = harness.start([sys.executable, "-c", program], stdin=subprocess.PIPE)
    writer.stdout.readline()
    for path in ("in.h5", "whole.h5"):
        with pytest.raises(sz3_split.StorageError, match="holds it open for writing"):
            sz3_split.compress(path, "c", error_bound=1)
    with pytest.raises(sz3_split.UsageError, match="force=True"):
        sz3_split.decompress("earlier", "in.h5")
    assert listing() == ["earlier", "in.h5", "whole.h5"]


def test_a_file_system_without_locks_is_read_without_one():
    write("in.h5")

    def lockless(path, *arguments, opener=h5py.File, **keywords):
        if keywords.get("locking") is not False:
            raise OSError(errno.ENOLCK, "unable to lock file")
        return opener(path, *arguments, **keywords)

    with mock.patch("h5py.File", lockless), links.open_file("in.h5") as file:
        assert same_bits(file["t"][...], VALUES)
