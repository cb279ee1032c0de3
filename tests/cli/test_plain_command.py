"""Inputs as plain arguments, outputs named after them, and the short help."""

import json
import os
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import tifffile

import sz3_split
from sz3_split import cli
from sz3_split.cli import inputs, running

from support import assert_promises, harness, listing, netcdf, read, smooth

VALUES = smooth((6, 20, 30))
COMMANDS = [module.__name__.rpartition(".")[2] for module in cli._COMMANDS]


@pytest.fixture
def run(capsys):
    def run(line, status=0):
        capsys.readouterr()
        found = cli.run(shlex.split(line))
        printed = capsys.readouterr()
        assert found == status, printed.err
        return printed.err if status else printed.out

    return run


@pytest.fixture(autouse=True)
def files():
    netcdf.write(VALUES, path="run.nc")
    np.save("t.npy", VALUES)
    VALUES.tofile("t.f32")


@pytest.mark.parametrize("words", ["run.nc", "t.npy", "t.f32 -d 30 20 6", "run"])
def test_a_file_returns_under_its_own_name_with_its_time(run, words):
    name = words.split()[0]
    netcdf.write(VALUES, path="run")
    os.chmod(name, 0o640)
    os.utime(name, (5, 5))
    original = read(name)
    run(f"compress {words} -e 0")
    assert f"{name} exists" in run(f"decompress {name}.szsplit", 2)
    os.unlink(name)
    run(f"decompress {name}.szsplit")
    assert (read(name), os.stat(name).st_mode & 0o777, os.stat(name).st_mtime) == (
        original,
        0o640,
        5,
    )
    assert os.path.exists(f"{name}.szsplit")


@pytest.mark.parametrize("spelling", ["data", "data/", "./data/."])
def test_a_folder_becomes_a_folder(run, spelling):
    os.mkdir("data")
    os.rename("run.nc", "data/run.nc")
    run(f"compress {spelling}")
    assert os.listdir("data.szsplit") == ["run.nc.szsplit"]
    os.rename("data", "old")
    run("decompress data.szsplit/")
    assert read("data/run.nc") == read("old/run.nc")


def test_a_stack_of_images_fills_the_folder_that_is_named(run):
    os.mkdir("frames")
    for number, frame in enumerate(VALUES):
        tifffile.imwrite(f"frames/{number}.tif", frame)
    run("compress frames -o stack.szsplit")
    run("decompress stack.szsplit")
    run("decompress stack.szsplit -o back/")
    assert read("stack/3.tif") == read("back/3.tif") == read("frames/3.tif")


def test_one_failure_does_not_stop_the_other_inputs(run):
    errors = run("compress run.nc absent -e 0.1 t.npy -o small/", 1).splitlines()
    assert ["absent" in errors[0], "1 of 3 inputs failed" in errors[1]] == [True, True]
    both = "small/run.nc.szsplit small/t.npy.szsplit"
    for command in ("info", "verify", "decompress"):
        rows = map(json.loads, run(f"{command} {both} --json").splitlines())
        assert [row["input"] for row in rows] == both.split()
    assert_promises(VALUES, np.load("small/t.npy"), 0.1)
    netcdf.assert_same_meaning("run.nc", "small/run.nc", 0.1)


@pytest.mark.mpi
def test_ranks_take_several_inputs_together():
    done = harness.run("compress", "run.nc", "absent", "t.npy", ranks=2)
    assert (done.returncode, done.stderr.count("cannot read absent")) == (1, 1)
    assert done.stdout.count("2 MPI ranks (2 compute)") == 2
    assert sz3_split.verify("t.npy.szsplit", "t.npy")


def test_other_commands_name_their_outputs(run):
    before = listing()
    for line in (
        "compress t.npy -e 1 --trace job.json",
        "plot t.npy.szsplit",
        "report job.json",
        "repack run.nc -e 1",
    ):
        run(line)
    made = {"t.npy.szsplit", "job.json", "t.npy.png", "job.html", "run.repacked.nc"}
    assert set(listing()) == {*before, *made}


@pytest.mark.parametrize(
    "line",
    [
        "compress -e 1 -d 30 20 6 t.f32",
        "compress -e 1 -d 30x20x6 --fill-value -9 -99 t.f32",
        "compress -d 30 20 6 --size 4 kB t.f32",
        "compress -e 1 --tile 30 20 6 t.npy run.nc",
        "compress -e 1 -d 30 20 6 -- 100",
        "estimate -e 0.1 1 t.npy",
        "estimate --ratio 5 t.npy",
        "decompress -o part --region : : 2 c",
    ],
)
def test_an_input_may_follow_a_list_of_values(run, line):
    VALUES.tofile("100")
    sz3_split.compress(VALUES, "c", error_bound=1)
    assert run(line)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "the command is missing"),
        ("run.nc", "run.nc is no command"),
        ("compress", "the input is missing"),
        ("compress -e 1 -d 30 20 6 100", "-d has taken 100 as a value"),
        ("compress -e 1 -d 30 20 6 absent", "no file has that name"),
        ("compress -c run.nc", "give -o -"),
        ("compress c.szsplit", "put -o before it"),
        ("compress run.nc t.npy -o one", "give a folder"),
        ("compress run.nc ./run.nc -o out/", "would have one output"),
        ("compress run.nc t.npy --trace job.json", "goes with one input"),
        ("decompress 100", "is not an sz3_split container"),
        ("decompress 100 -d 5 5", "name its output with -o"),
        ("decompress c.szsplit --region : : 2", "name a file with -o"),
    ],
)
def test_refusals(run, line, words):
    Path("100").touch()
    sz3_split.compress(VALUES, "c.szsplit", error_bound=1)
    before = listing()
    assert words in run(line, 2)
    assert listing() == before


def test_a_pipe_goes_from_standard_input_to_standard_output():
    line = "sz3_split compress - < run.nc | sz3_split decompress - > back.nc"
    assert harness.finish(harness.start(["sh", "-c", line])).returncode == 0
    assert read("back.nc") == read("run.nc")


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_the_short_help_fits_a_screen_and_its_examples_parse(command, capsys):
    def help_for(option):
        with pytest.raises(SystemExit):
            cli.parse([*command.split(), option])
        return capsys.readouterr().out

    short, full = help_for("-h"), help_for("--help")
    assert len(short.splitlines()) < 24
    assert max(map(len, short.splitlines())) <= 80
    examples = re.findall(r"(?:^  |\$\()sz3_split (.*?)(?:  |\)|$)", short, re.MULTILINE)
    assert examples
    for example in examples:
        cli.parse(shlex.split(example))
    assert all(option in full for option in re.findall(r"^  (-\S+?),? ", short, re.MULTILINE))


def test_each_row_gives_the_absolute_bound_in_physical_units(run):
    packed = (VALUES * 100).astype("i2")
    netcdf.write(packed, {"scale_factor": 0.01}, path="run.nc")
    for line in ("compress run.nc --var v:rel=0.01", "info run.nc.szsplit --json"):
        found = re.search(r'(?:rel=0.01  bound |"physical_bound": )([\d.]+)', run(line))
        assert float(found[1]) == pytest.approx(0.01 * np.ptp(packed) * 0.01, rel=0.01)


def test_a_large_job_gets_the_default_workers_and_a_small_one_gets_one(run, monkeypatch):
    monkeypatch.setattr(running, "default_workers", lambda: 3)
    np.save("large.npy", np.zeros((16, 512, 256), np.float32))
    for name, ran_on in (("large", "3 threads"), ("t", "1 thread")):
        for line in (f"compress {name}.npy -e 1 --depth 1", f"decompress {name}.npy.szsplit -f"):
            assert json.loads(run(f"{line} --json"))["ran_on"] == ran_on
    assert sz3_split.compress("large.npy", "c", error_bound=1, depth=1).ran_on == "1 thread"


def test_a_mistaken_name_stops_the_command_before_anything_is_replaced(run):
    run("compress run.nc")
    exact = read("run.nc.szsplit")
    assert "put -o before it" in run("compress run.nc -e 1 out.szsplit -f", 2)
    assert "did you mean run.nc.szsplit?" in run("decompress run.nc", 2)
    assert read("run.nc.szsplit") == exact


def test_resume_replaces_only_a_damaged_container_that_shows_no_other_settings(run):
    run("compress t.npy -e 0.1")
    sound, status = read("t.npy.szsplit"), os.stat("t.npy")

    def resume_onto(data, bound, exit_status):
        Path("t.npy.szsplit").write_bytes(data)
        os.utime("t.npy.szsplit", ns=(status.st_atime_ns, status.st_mtime_ns))
        run(f"compress t.npy -e {bound} --resume", exit_status)
        return read("t.npy.szsplit")

    for kept in (read("run.nc"), sound[:-9], bytes(20) + sound[20:]):
        assert resume_onto(kept, 0.2, 2) == kept
    for damaged in (sound[:20], sound[:-9], bytes(20) + sound[20:]):
        assert resume_onto(damaged, 0.1, 0) == sound


def test_the_record_of_a_refused_job_is_not_archived(run):
    os.mkdir("ar")
    for name in "ab":
        Path("ar", name).write_text(name)
    run("compress ar")
    os.unlink("ar/b")
    assert "ar/a exists" in run("decompress ar.szsplit", 1)
    run("compress ar -f")
    run("verify ar.szsplit --original ar")
    run("decompress ar.szsplit -o back")
    assert sorted(os.listdir("ar.szsplit")) == ["a.szsplit", "b.szsplit"]
    assert sorted(os.listdir("back")) == ["a", "b"]


def test_a_folder_whose_outputs_all_exist_gives_only_errors(capsys):
    os.renames("t.npy", "ar/t.npy")
    assert cli.run(["compress", "ar", "-q"]) == 0
    assert cli.run(["compress", "ar"]) == 1
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("http://host/my%20run.npy.szsplit?key=1", "my run.npy.szsplit"),
        ("https://host/..%2F..%2Fa%00.szsplit", "a%00.szsplit"),
        ("s3://bucket/my%20run.szsplit", "my%20run.szsplit"),
    ],
)
def test_the_name_in_a_url(url, name):
    assert inputs._plain_path(url) == name
