"""`--resume` on a folder skips only what is truly finished, and replaces nothing in silence."""

import os
import signal
from pathlib import Path

import h5py
import pytest

import sz3_split
from sz3_split import cli
from sz3_split.commands import counterparts

from support import read, smooth

ASKED = {"variables": {"*": {"error_bound": 0.1}}, "keep_value": 50}


@pytest.fixture(autouse=True)
def tree():
    os.mkdir("in")
    Path("in/notes.txt").write_text("as it was")
    with h5py.File("in/a.h5", "w", track_order=True) as file:
        file["z/T"], file["z/p"] = smooth((9, 20, 22)), smooth((9, 20, 22), seed=1)
        file["alias"] = file["z/T"]


def change_unnoticed(path, change):
    status = os.stat(path)
    change(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def spoil_values(path):
    with h5py.File(path, "r+") as file:
        file["z/T"][0, 0, 0] = 1e6


def test_decompress_keeps_a_file_that_has_changed_since():
    sz3_split.compress("in", "out", **ASKED)
    Path("in/notes.txt").write_text("a day's work")
    os.utime("in/notes.txt", (1, 1))
    with pytest.raises(sz3_split.Error, match=r"notes\.txt exists"):
        sz3_split.decompress("out", "in", resume=True)
    assert read("in/notes.txt") == b"a day's work"
    sz3_split.decompress("out", "in", resume=True, force=True)
    assert read("in/notes.txt") == b"as it was"


@pytest.mark.parametrize(
    "change",
    [
        {"variables": {"p": {"compressor": "lossless"}, "*": {"error_bound": 0.1}}},
        {"keep_value": 0},
        {"keep_value": None},
        {"fill_value": -999},
    ],
)
def test_repack_does_not_take_other_promises_for_its_own(change):
    sz3_split.repack("in", "out", **ASKED)
    again = sz3_split.repack("in", "out", resume=True, verify=True, **ASKED)
    assert again.notes[0] == "2 files were finished already"
    with pytest.raises(sz3_split.Error, match=r"a\.h5 exists"):
        sz3_split.repack("in", "out", resume=True, **ASKED | change)


def test_repack_tells_a_ratio_on_logarithms_from_a_plain_one():
    sz3_split.repack("in", "out", ratio=5)
    with pytest.raises(sz3_split.Error, match=r"a\.h5 exists"):
        sz3_split.repack("in", "out", resume=True, ratio=5, logscale=True)


@pytest.mark.parametrize(
    ("name", "spoil"),
    [("a.h5", spoil_values), ("notes.txt", lambda path: Path(path).write_text("as it wAs"))],
)
def test_repack_verifies_what_it_skips(name, spoil):
    sz3_split.repack("in", "out", **ASKED)
    change_unnoticed(f"out/{name}", spoil)
    with pytest.raises(sz3_split.Error, match=f"{name} exists"):
        sz3_split.repack("in", "out", resume=True, verify=True, **ASKED)


def test_a_signal_is_not_taken_for_a_fault_of_the_file_being_read(monkeypatch, capsys):
    words = ["compress", "-i", "in", "-o", "out", "-e", "0.1", "--resume", "-t", "1"]
    assert cli.run(words) == 0
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(counterparts, "Container", lambda _: cli._stop(signal.SIGTERM, None))
    assert cli.run(words) == 143
    assert "stopped by SIGTERM" in capsys.readouterr().err
