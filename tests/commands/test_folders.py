"""Trees of files, mirrored as trees of containers and back."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import sz3_split
from sz3_split import cli
from sz3_split.commands import folders

from support import assert_promises, harness, listing, read, smooth
from support.netcdf import assert_same_file, write

RULES = {
    "variables": {"v": {"error_bound": 0.1}, "data": {"error_bound": 1}},
    "compressor": "spline",
}
WORDS = ["--var", "v:abs=0.1", "--var", "data:abs=1", "--compressor", "spline"]
EXACT = {"notes.txt": b"text " * 999, "a/empty": b"", "a/b/\udcff é.bin": b"\0\1"}


@pytest.fixture(autouse=True)
def tree(folder):
    os.makedirs("in/a/b")
    os.mkdir("in/bare")
    for name, data in EXACT.items():
        Path("in", name).write_bytes(data)
    write(smooth((40, 30)), path="in/a/one.nc", zlib=True)
    write(smooth((40, 30)), path="in/two.nc", format="NETCDF3_CLASSIC")
    np.save("in/field.npy", smooth((20, 30)).T)
    os.symlink("a/one.nc", "in/latest")
    os.chmod("in/notes.txt", 0o700)


def contents(root):
    return {
        path.relative_to(root): os.readlink(path)
        if path.is_symlink()
        else path.is_dir() or read(path)
        for path in Path(root).rglob("*")
    }


def test_there_and_back(monkeypatch):
    assert sz3_split.compress("in", "out", verify=True, **RULES).files == 6
    assert sz3_split.verify("out", "in").bound_holds
    sz3_split.decompress("out", "back")
    assert contents("back").keys() == contents("in").keys()
    assert {name: read(f"back/{name}") for name in EXACT} == EXACT
    for name in ("a/one.nc", "two.nc", "latest"):
        assert_same_file(f"in/{name}", f"back/{name}", {"/v": 0.1})
    assert_promises(np.load("in/field.npy"), np.load("back/field.npy"), 1)
    before, after = os.stat("in/notes.txt"), os.stat("back/notes.txt")
    assert (after.st_mode, after.st_mtime_ns) == (before.st_mode, before.st_mtime_ns)

    monkeypatch.setattr(folders, "_ALWAYS_SMALL", 0)
    sz3_split.compress("in", "shared", threads=2, **RULES)
    assert contents("shared") == contents("out")
    with pytest.raises(sz3_split.Error, match="exists; give force=True"):
        sz3_split.decompress("out", "in")
    Path("in/new").touch()
    with pytest.raises(sz3_split.Error, match="in/new is not in out"):
        sz3_split.verify("out", "in")


def test_a_bad_file_fails_alone_and_resume_skips_what_is_finished(capsys):
    sound = read("in/a/one.nc")
    Path("in/a/one.nc").write_bytes(sound[:3000])
    os.mkfifo("in/pipe")
    assert cli.run(["compress", "-i", "in", "-o", "out", *WORDS]) == 1
    errors = capsys.readouterr().err.splitlines()
    assert ["in/pipe" in errors[0], "in/a/one.nc" in errors[1], len(errors)] == [True, True, 3]

    os.unlink("in/pipe")
    Path("in/a/one.nc").write_bytes(sound)
    Path("in/notes.txt").write_bytes(b"TEXT " * 999)
    os.utime("in/notes.txt", (1, 1))
    assert sz3_split.compress("in", "out", resume=True, **RULES).notes[0].startswith("4 files were")
    looser = RULES | {"variables": {"v": {"error_bound": 0.2}, "data": {"error_bound": 1}}}
    assert (
        sz3_split.compress("in", "out", resume=True, **looser).notes[0].startswith("4 files were")
    )
    assert sz3_split.verify("out", "in").bound_holds


def restore_all_but_one(src):
    Path(src, "cut.szsplit").write_bytes(b"")
    with pytest.raises(sz3_split.Error, match="1 of the folder's files failed"):
        sz3_split.decompress(src, "back")
    os.unlink(f"{src}/cut.szsplit")


def test_restoring_resumes():
    sz3_split.compress("in", "out", **RULES)
    restore_all_but_one("out")
    os.unlink("back/two.nc")
    assert sz3_split.decompress("out", "back", resume=True).notes[0].startswith("5 files were")
    assert sorted(os.listdir("back")) == sorted(os.listdir("in"))


@pytest.mark.parametrize("tight", ["out", "other"])
@pytest.mark.parametrize("finishes", [False, True])
def test_resume_keeps_no_file_of_another_container(tight, finishes):
    exact = {"variables": {"v": {"compressor": "lossless"}}}
    for name, rules in (("other", exact), ("out", RULES)):
        sz3_split.compress("in", name, **rules)
    sz3_split.decompress("out", "back") if finishes else restore_all_but_one("out")
    if tight == "out":
        sz3_split.compress("in", "out", **exact)
    for _ in range(2):
        with pytest.raises(sz3_split.Error, match="exists"):
            sz3_split.decompress(tight, "back", resume=True)
    sz3_split.decompress(tight, "back", resume=True, force=True)
    assert read("back/two.nc") == read("in/two.nc")


def test_the_summary_has_a_row_for_each_lossy_variable(capsys):
    assert cli.run(["compress", "-i", "in", "-o", "out", *WORDS]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[1].startswith("  6 files, 2 lossy arrays, spline, ")
    (row,) = (line for line in lines if line.startswith("  /v "))
    assert "abs=0.1" in row
    rows = sz3_split.decompress("out", "back").arrays
    assert {row.name: row.raw_bytes for row in rows}["/v"] == 2 * smooth((40, 30)).nbytes


def test_a_name_that_belies_the_format_changes_nothing():
    os.rename("in/two.nc", "in/two.npy")
    sz3_split.compress("in", "out", **RULES)
    sz3_split.decompress("out", "back")
    assert_same_file("in/two.npy", "back/two.npy", {"/v": 0.1})


def test_refusals():
    with pytest.raises(sz3_split.UsageError, match=r"variables\['w'\] matches nothing in any file"):
        sz3_split.compress("in", "out", variables={"v": {}, "w": {}}, error_bound=1)
    with pytest.raises(sz3_split.UsageError, match="within the other"):
        sz3_split.compress("in", "in/out", **RULES)
    assert listing() == ["in"]


def test_nothing_is_written_outside_the_output():
    sz3_split.compress("in", "out", **RULES)
    os.symlink("../victim", "out/notes.txt")
    os.rename("out/two.nc.szsplit", "out/...szsplit")
    for _ in range(2):
        with pytest.raises(sz3_split.Error, match="leads out of back"):
            sz3_split.decompress("out", "back", force=True)
    assert listing() == ["back", "in", "out"]


@pytest.mark.mpi
def test_small_files_keep_every_rank_busy():
    for number in range(40):
        Path(f"in/{number}").write_bytes(bytes(number))
    sz3_split.compress("in", "alone", **RULES)
    harness.succeed("compress", "-i", "in", "-o", "out", *WORDS, "--trace", "trace", ranks=3)
    assert contents("out") == contents("alone")
    events = json.loads(read("trace"))["traceEvents"]
    assert len({(one["pid"], one["tid"]) for one in events if one["name"] == "compute"}) == 3


@pytest.mark.parametrize("kind", ["folder", "repacked folder", "file", "mapping"])
def test_a_rule_that_an_earlier_one_hides_gets_a_warning(kind):
    src = {"file": "in/two.nc", "mapping": {"v": smooth((40, 30))}}.get(kind, "in")
    function = sz3_split.repack if kind == "repacked folder" else sz3_split.compress
    rules = {"*": {"error_bound": 0.1}, "v": {"compressor": "lossless"}}
    assert function(src, "out", variables=rules).warnings == (
        "variables['v'] has no effect: earlier rules take all numbers that it matches",
    )
    assert not function(src, "other", variables={"*": rules["*"]}).warnings


@pytest.mark.parametrize("trace", ["in/notes.txt", "in/a/new.json"])
def test_a_trace_stays_out_of_the_input(trace):
    before = contents("in")
    with pytest.raises(sz3_split.UsageError, match="lies within the input"):
        sz3_split.compress("in", "out", trace=trace, **RULES)
    assert contents("in") == before
