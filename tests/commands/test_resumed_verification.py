"""A job that is interrupted while it verifies goes on from there, and still misses nothing."""

import glob
import os
from pathlib import Path

import h5py
import pytest

import sz3_split
from sz3_split.commands import counterparts
from sz3_split.storage.trees import VerifiedFiles
from sz3_split.tiles import judge

from support import flip, listing, read, smooth

TILES = 10
ASKED = {"error_bound": 0.01, "tile": (4, 60, 70), "verify": True}


@pytest.fixture(autouse=True)
def original():
    with h5py.File("in.h5", "w") as file:
        file["T"] = smooth((4 * TILES, 60, 70))


@pytest.fixture
def measured(monkeypatch):
    """A list that grows by an entry for each tile that is measured."""
    tiles, honest = [], judge.core.measure

    def counting(settings, originals, *rest):
        tiles.extend(one for one in originals if one.ndim == 3)
        return honest(settings, originals, *rest)

    monkeypatch.setattr(judge.core, "measure", counting)
    # So that repack, which verifies blocks of chunks, has as many.
    monkeypatch.setattr("sz3_split.plan._MOST_CHUNKS_A_BLOCK", 1)
    return tiles


def interrupt(function, *arguments, activity="verifying", after=5, **keywords):
    def progress(now, done, total):
        if now == activity and done >= after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        function(*arguments, progress=progress, **keywords)


@pytest.mark.parametrize("command", ["compress", "repack"])
def test_no_tile_is_measured_twice(measured, command):
    function = getattr(sz3_split, command)
    interrupt(function, "in.h5", "out", **ASKED)
    assert 0 < len(measured) < TILES
    interrupt(function, "in.h5", "out", **ASKED, resume=True, after=8)
    summary = function("in.h5", "out", **ASKED, resume=True)
    assert len(measured) == TILES
    assert "read back and checked against the input" in summary.notes
    assert listing() == ["in.h5", "out"]
    assert summary.arrays == function("in.h5", "unbroken", **ASKED).arrays


@pytest.mark.parametrize("command", ["compress", "repack"])
def test_a_miss_before_the_interruption_still_counts(measured, monkeypatch, command):
    function, honest = getattr(sz3_split, command), judge.core.measure
    with monkeypatch.context() as patch:
        patch.setattr(
            judge.core, "measure", lambda s, a, *rest: honest(s, [one + 1 for one in a], *rest)
        )
        interrupt(function, "in.h5", "out", **ASKED)
    with pytest.raises(sz3_split.DamageError, match="was not written"):
        function("in.h5", "out", **ASKED, resume=True)
    # That fault was not in the file, so a run that reads all again succeeds.
    function("in.h5", "out", **ASKED, resume=True)


@pytest.mark.parametrize(("pattern", "offset"), [("*.partial", 5000), ("*.findings", 300)])
def test_what_is_damaged_meanwhile_is_measured_again(measured, pattern, offset):
    interrupt(sz3_split.compress, "in.h5", "out", **ASKED)
    flip(*glob.glob(pattern), offset)
    sz3_split.compress("in.h5", "out", **ASKED, resume=True)
    assert len(measured) > TILES
    sz3_split.compress("in.h5", "unbroken", **ASKED)
    assert read("out") == read("unbroken")


def test_a_folder_skips_the_files_that_it_has_verified_and_that_are_unchanged(monkeypatch):
    os.mkdir("in")
    for name in "abcde":
        Path("in", name).write_text(name * 100)
    interrupt(sz3_split.compress, "in", "out", verify=True, activity="compressing files", after=3)
    done = sorted(glob.glob("out/*.szsplit"))
    flip(done[0], os.path.getsize(done[0]) // 2)
    opened, honest = [], counterparts.has_settings_of
    monkeypatch.setattr(
        counterparts, "has_settings_of", lambda f, c: opened.append(f.name) or honest(f, c)
    )
    assert sz3_split.compress("in", "out", verify=True, resume=True).files == 5
    assert (len(done), opened) == (3, done[:1])
    assert sz3_split.verify("out", "in")
    assert len(os.listdir("out")) == 5


def test_records_that_the_journal_has_lost_are_measured_again(measured):
    interrupt(sz3_split.compress, "in.h5", "out", **ASKED)
    before = len(measured)
    os.truncate("out.resume", os.path.getsize("out.resume") - 1)
    sz3_split.compress("in.h5", "out", **ASKED, resume=True)
    assert len(measured) == before + TILES


def change_in_secret(path):
    status = os.stat(path)
    with h5py.File(path, "r+") as file:
        file["T"][0, 0, 0] = 500
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def assert_repacked_within_the_bound():
    with h5py.File("in.h5") as original, h5py.File("out") as repacked:
        assert abs(original["T"][...] - repacked["T"][...].astype("f8")).max() <= 0.01


@pytest.mark.usefixtures("measured")
@pytest.mark.parametrize("verify", [False, True])
@pytest.mark.parametrize("changed", ["input", "output"])
def test_repack_passes_nothing_that_changed_while_its_time_stayed(changed, verify):
    interrupt(sz3_split.repack, "in.h5", "out", **ASKED)
    if changed == "input":
        change_in_secret("in.h5")
    else:
        (path,) = glob.glob("*.finished")
        status = os.stat(path)
        with h5py.File(path) as file:
            first_chunk = file["T"].id.get_chunk_info(0).byte_offset
        flip(path, first_chunk + 100)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    if verify:
        with pytest.raises(sz3_split.Error):
            sz3_split.repack("in.h5", "out", **ASKED, resume=True)
        assert "out" not in listing()
    sz3_split.repack("in.h5", "out", **ASKED | {"verify": verify}, resume=True)
    assert_repacked_within_the_bound()


@pytest.mark.parametrize("command", ["compress", "repack"])
def test_a_file_that_changes_just_after_its_check_is_not_taken_for_verified(monkeypatch, command):
    os.mkdir("in")
    for name in "abcde":
        Path("in", name).write_text(name * 100)
    function, honest = getattr(sz3_split, command), VerifiedFiles.add

    def add_late(verified, name):
        Path("in", name).write_text("changed")
        honest(verified, name)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(VerifiedFiles, "add", add_late)
        with pytest.raises(KeyboardInterrupt):
            function("in", "out", verify=True, error_bound=1)
    function("in", "out", verify=True, resume=True, force=True, error_bound=1)
    if command == "compress":
        sz3_split.decompress("out", "back")
    assert Path("back" if command == "compress" else "out", "a").read_text() == "changed"
