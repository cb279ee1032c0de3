"""The command line's flags, messages and output."""

import contextlib
import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sz3_split
from sz3_split import cli
from sz3_split.cli import console

from support import COMPRESS, RAW, assert_promises, harness, listing, read, refusal, smooth
from support.hard_inputs import HARD_INPUTS


def run(*arguments):
    """In this process, which is quicker."""
    return cli.run([str(argument) for argument in arguments])


@pytest.fixture
def refused(capsys):
    def refused(*arguments):
        capsys.readouterr()
        assert run(*arguments) != 0
        (message,) = capsys.readouterr().err.splitlines()
        assert message.startswith("sz3_split: error: ")
        return message

    return refused


def test_round_trip_and_summary(volume):
    done = harness.run(*COMPRESS, "-o", "c")
    assert (done.returncode, done.stderr) == (0, "")
    for words in ("ratio", "MB/s", "10 tiles", "reading", "computing", "writing"):
        assert words in done.stdout
    assert harness.run("decompress", "-i", "c", "-o", "out", "--quiet").stdout == ""
    assert_promises(volume, np.fromfile("out", "f4").reshape(volume.shape), 0.01)
    assert listing() == ["c", "in.f32", "out"]


def test_values_may_follow_one_option(volume):
    values = ("--keep-value", 0, "\N{MINUS SIGN}1.5", "--keep-value", 2, "--fill-value", -99, 99)
    assert run(*COMPRESS, "-o", "c", "--compressor", "spline", *values) == 0
    facts = harness.succeed("info", "-i", "c")
    assert (sorted(facts["keep_values"]), sorted(facts["fill_values"])) == ([-1.5, 0, 2], [-99, 99])


def test_info_refuses_a_folder(refused):
    assert "the containers in it" in refused("info", "-i", ".")


def test_json_summary_and_info(volume):
    summary = harness.succeed(*COMPRESS, "-o", "c", "--fill-value", "-1e20", "--entropy", "rans")
    info = harness.succeed("info", "-i", "c")
    assert summary["ratio"] == info["ratio"] == volume.nbytes / os.path.getsize("c")
    assert (info["shape"], info["tile_shape"][1:]) == ([38, 60, 70], [60, 70])
    assert (info["depth"], info["tiles"], info["entropy"]) == (4, 10, "rans")
    assert info["fill_values"] == [float(np.float32(-1e20))]


@pytest.mark.parametrize(
    "spelling",
    [
        ["-d", "70x60x38", "-e", "1D-2"],
        ["-d", "70,60,38", "--errorbound", "1.d-2", "--data-type", "f32"],
        ["--dimension", "70,", "60,", "38", "--error-bound=0.01", "--data_type", "float"],
        ["-d", 70, 60, 38, "-e", ".01", "--mode", "layer", "--threads", 1, "--header-size", 0],
    ],
)
def test_spellings_mean_the_same(volume, spelling):
    assert run(*COMPRESS, "-o", "usual") == 0
    assert run("compress", "--input", "in.f32", "--output", "c", "--depth", 4, *spelling) == 0
    assert read("c") == read("usual")


@pytest.mark.parametrize(
    "flags", [["--float64"], ["--data_type", "double"], ["--data-type", "f64"]]
)
def test_the_bound_is_read_as_a_double(flags):
    values = smooth((9, 9, 9), "f8") * 1e-50
    values.tofile("in")
    assert (
        run("compress", "-i", "in", "-o", "c", "-d", 9, 9, 9, "-e", "1.23456789e-52", *flags) == 0
    )
    assert sz3_split.open("c").error_bound == 1.23456789e-52
    assert_promises(values, sz3_split.decompress("c"), 1.23456789e-52)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "-e is"),
        (["-e", "-1"], "-e is"),
        (["-e", "-1e-3"], "-e is"),
        (["-e", "nan"], "-e is"),
        (["-e", "inf"], "-e is"),
        (["-e", "small"], "-e/--errorbound"),
        (["-e", 1, "--depth", 0], "--depth"),
        (["-e", 1, "-t", -1], "--threads"),
        (["-e", 1, "--header_size", -1], "--header_size"),
        (["-e", 1, "-d", 70, 0, 38], "-d"),
        (["-e", 1, "-d", 70, 60, 38, *[1] * 30], "1 to 32"),
        (["-e", 1, "--data_type", "complex32"], "--data_type"),
        (["-e", 1, "--data_type", "int16", "--float64"], "contradicts"),
        (["-e", 1, "--data_type", "i8"], "--data_type"),
        (["-e", 1, "--data_type", "<f4", "--byte-order", "big"], "contradicts"),
        (["-e", 1, "--device", "gpu", "--compressor", "sz3"], "--device gpu has nothing to run"),
        (["-e", 1, "--compressor", "lossless"], "lossless"),
        (["--compressor", "lossless", "--logscale"], "--logscale"),
        (["-e", 1, "--logscale", "--error-mode", "rel"], "--logscale"),
        (["-e", 1, "--mode", "direct", "--depth", 4], "--depth"),
        (["-e", 1, "--dataset", "x"], "--dataset"),
        (["-e", 1, "--fill-value", "1e99"], "--fill-value"),
        (["-e", 1, "--data_type", "int32", "--fill-value", "0.5"], "--fill-value"),
        (["-e", 1, "--trace", "in.f32"], "two different files"),
        (["-e", 1, "--trace", "no/folder"], "cannot write no/folder"),
        (["-e", 1, "--dep", 4], "unrecognized arguments: --dep 4 (see sz3_split compress --help)"),
        (["-e", "0,01"], "'0,01' is not a number; write decimals with a point"),
        (["-e", "1%", "--error-mode", "rel"], "0.01 for 1%"),
        (["--var", "T:abs=0,01"], "is neither PATTERN:MODE=BOUND"),
        (["-e", 1, "-d", 70, 60, 19], "638400 bytes, but -d 70 60 19 of float32 needs 319200"),
        (["-e", 1, "-d", 70, 60, 19], "--data_type float64"),
        (["-e", 1, "-d", 70, 60, 40], "fits -d 70 60 38"),
        (["-e", 1, "-d", 69, 60, 38], "--header_size 9120"),
        (["-e", 1, "--header_size", 16], "without --header_size"),
        (["-e", 1, "-i", "absent"], "cannot read absent: No such file"),
        (["-e", 1, "-i", "."], "folders store whole files"),
        (["-e", 1, "-o", "no/folder"], "cannot write no/folder"),
        (["-e", 1, "-o", "/dev/full"], "No space left"),
        (["-e", 1, "-o", "/dev/null", "--resume"], "--resume needs regular files"),
    ],
)
def test_refusals(volume, refused, flags, words):
    Path("c").write_text("earlier")
    source = RAW[2:] if "-i" in flags else RAW
    assert words in refused("compress", *source, "-f", "-o", "c", *flags)
    assert (listing(), read("c")) == (["c", "in.f32"], b"earlier")


@pytest.mark.parametrize("link", [None, os.symlink, os.link])
def test_the_input_is_never_the_output(volume, refused, link):
    if link:
        link("in.f32", "alias")
    assert "same file" in refused(*COMPRESS, "-o", "alias" if link else "./in.f32")
    assert read("in.f32") == volume.tobytes()


def test_an_output_keeps_its_link_and_privacy(volume):
    Path("real").touch(0o600)
    os.symlink("real", "link")
    assert run(*COMPRESS, "-o", "link", "-f") == 0
    assert os.path.islink("link")
    assert os.stat("real").st_mode & 0o777 == 0o600
    assert sz3_split.verify("real").tiles == 10


@pytest.mark.parametrize("name", ["a b é 温度.szsplit", "[x]*", "n" * 255, "\udcff"], ids=range(4))
def test_awkward_names(volume, name):
    assert harness.run(*COMPRESS, "-o", name, env={"LC_ALL": "C"}).returncode == 0
    assert listing() == sorted(["in.f32", name])


def test_decompress_accepts_old_flags_unless_they_contradict(volume, refused, capsys):
    run(*COMPRESS, "-o", "c")
    decompress = ["decompress", "-i", "c", "-o", "out", "-f"]
    assert run(*decompress, "-d", 70, 60, 38, "-e", 0.01, "--mode", "layer", "--depth", 4) == 0
    assert capsys.readouterr().err == ""
    assert run(*decompress, "-e", 0.5) == 0
    assert "warning: -e is 0.5" in capsys.readouterr().err
    assert "70 60 38" in refused(*decompress, "-d", 38, 60, 70)
    assert "float32" in refused(*decompress, "--float64")
    assert "nothing to run" in refused(*decompress, "--device", "gpu")
    assert "not an sz3_split container" in refused("decompress", "-i", "in.f32", "-o", "out")


def test_region(volume, refused):
    run(*COMPRESS, "-o", "c")
    decompress = ["decompress", "-i", "c", "-fo", "part.npy", "--region"]
    for flags, key in (
        (["5:9", ":", "7"], np.s_[7:8, :, 5:9]),
        ([":-3,10:,3:21"], np.s_[3:21, 10:, :-3]),
        (["-5:", ":", "-1"], np.s_[-1:, :, -5:]),
    ):
        assert run(*decompress, *flags) == 0
        assert np.array_equal(np.load("part.npy"), sz3_split.decompress("c")[key])
    assert "outside 0:38" in refused(*decompress, ":", ":", "30:39")
    assert "3 axes" in refused(*decompress, "1:2")


def test_pipes(volume):
    program = harness.PROGRAM
    line = f"cat in.f32 | {program} compress -i - -o - -d 70 60 38 -e 0.01 --depth 4 -t 2 | tee c"
    done = harness.finish(
        harness.start(["sh", "-c", f"{line} | {program} decompress -i - -o - >out"])
    )
    assert done.stderr.count("ratio") == 2
    run(*COMPRESS, "-o", "usual")
    assert read("c") == read("usual")
    assert read("out") == sz3_split.decompress("c").tobytes()


def test_a_descriptor_is_appended_to_and_not_replaced(volume):
    run(*COMPRESS, "-o", "c")
    Path("log").write_text("earlier")
    with open("log", "a") as log:
        assert harness.run(*COMPRESS, "-o", "/dev/stdout", stdout=log).returncode == 0
    assert read("log") == b"earlier" + read("c")


@pytest.mark.parametrize(("dtype", "flag"), [("<i4", "--data_type"), (">f4", "--byte-order")])
@pytest.mark.parametrize("rounded", [False, True])
def test_a_forgotten_type_or_byte_order_is_noticed(volume, refused, dtype, flag, rounded):
    (volume.round() if rounded else volume).astype(dtype).tofile("in.f32")
    assert flag in refused("compress", *RAW, "-o", "c", "-e", 0.01)
    assert run("compress", *RAW, "-o", "c", "-e", 0.01, "--data_type", "<f4") == 0


@pytest.mark.parametrize(
    ("dtype", "marker", "stated", "missing"),
    [
        (">i4", 0, ["--byte-order", "big"], "--data_type"),
        ("<i4", 1, [], "--data_type"),
        (">f4", 0, ["--data_type", "float32"], "--byte-order"),
    ],
    ids=["order alone", "a Fortran record", "type alone"],
)
def test_half_a_description_is_not_enough(volume, refused, dtype, marker, stated, missing):
    markers = [volume.nbytes] * marker
    np.concatenate([markers, volume.round().ravel(), markers]).astype(dtype).tofile("in.f32")
    assert missing in refused("compress", *RAW, "-o", "c", "-e", 0.01, *stated)


@pytest.mark.parametrize(
    ("scale", "fill", "share"), [(25, 1e20, 0.03), (1, -9999, 0.7), (1200, 0, 0)]
)
def test_swapped_bytes_are_noticed_among_fill_values(volume, refused, scale, fill, share):
    values = volume if scale == 1 else np.round(volume * scale)
    values[np.random.default_rng(0).random(values.shape) < share] = fill
    values.astype(">f4").tofile("in.f32")
    assert "--byte-order big" in refused("compress", *RAW, "-o", "c", "-e", 0.01)
    values.tofile("in.f32")
    assert run("compress", *RAW, "-o", "c", "-e", 0.01) == 0


def test_an_extension_that_names_another_type_is_heeded(volume, refused):
    os.rename("in.f32", "in.u16")
    flags = ["compress", *RAW[2:], "-i", "in.u16", "-o", "c", "-e", 0.01]
    assert "named .u16" in refused(*flags)
    assert run(*flags, "--data_type", "f32") == 0


@pytest.mark.parametrize(
    ("ranks", "threads"), [(0, 1), (0, 2), pytest.param(3, 1, marks=pytest.mark.mpi)]
)
def test_the_range_of_all_workers_gives_warnings(volume, ranks, threads):
    def warnings(*flags):
        return harness.succeed(*COMPRESS, "-fo", "c", "-t", threads, *flags, ranks=ranks)[
            "warnings"
        ]

    span = float(volume.max()) - float(volume.min())
    ranges = np.sort(np.ptp(volume, axis=(1, 2))).tolist()
    assert warnings("-e", 0.999 * ranges[0]) == []
    assert "range of 3 of the 38 planes" in warnings("-e", (ranges[2] + ranges[3]) / 2)[0]
    assert "range of 38 of the 38 planes" in warnings("-e", 0.999 * span)[0]
    assert "covers the whole range of in.f32" in warnings("-e", 1.001 * span)[0]
    volume[30, 5, 5] = -999.9
    volume.tofile("in.f32")
    assert "covers the whole range of in.f32" in warnings("-e", 1.001 * span)[0]


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"])
def test_nothing_joins_the_data_on_standard_output(volume, name):
    run(*COMPRESS, "-o", "c")
    with open("piped", "w") as piped:
        assert harness.run(*COMPRESS, "-o", name, stdout=piped).returncode == 0
    assert read("piped") == read("c")
    assert "two different files" in refusal(*COMPRESS, "-o", "-", "--trace", name)


@pytest.mark.parametrize(
    "name", ["subnormal", "many decades", "largest floats", "both zeros at bound 0"]
)
def test_odd_but_honest_floats_are_not_taken_for_that(name):
    values, bound, _ = HARD_INPUTS[name]
    values.tofile("in")
    assert run("compress", "-i", "in", "-o", "c", "-d", 16, 16, 16, "-e", bound) == 0


def test_a_full_standard_output_is_one_message(volume):
    run(*COMPRESS, "-o", "c")
    with open("/dev/full", "w") as full:
        assert "No space left" in refusal("info", "-i", "c", stdout=full)


def test_a_missing_gpu_says_what_is_missing(volume):
    env = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": ""}
    assert "GPU" in refusal(*COMPRESS, "-o", "c", "--entropy", "rans", "--device", "gpu", env=env)
    assert listing() == ["in.f32"]


def test_a_terminal_gets_a_progress_bar(volume, faults):
    ours, theirs = pty.openpty()
    env = faults(path="in.f32", read_delay=60_000) | {"TERM": "xterm"}
    process = harness.start(harness.command(*COMPRESS, "-o", "c"), env, stderr=theirs)
    os.close(theirs)
    drawn = b""
    # A terminal that nobody reads fills up. Linux marks its end with an error.
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while more := terminal.read(4096):
            drawn += more
    assert harness.finish(process).returncode == 0
    assert b"compressing" in drawn
    assert b"\x1b[" in drawn


def test_a_log_gets_plain_lines(volume, monkeypatch, capsys):
    monkeypatch.setattr(console, "_SECONDS_BETWEEN_LOG_LINES", 0)
    run(*COMPRESS, "-o", "c")
    assert "compressing: 10 of 10 tiles (100%)" in capsys.readouterr().err


def loaded_modules(*arguments):
    program = (
        "import atexit, json, sys; from sz3_split.cli import main;"
        "atexit.register(lambda: json.dump(list(sys.modules), sys.stderr)); main()"
    )
    words = [sys.executable, "-c", program, *map(str, arguments)]
    return set(json.loads(subprocess.run(words, capture_output=True, check=True).stderr))


def test_libraries_load_only_when_used(volume):
    heavy = {"rich", "h5py", "mpi4py", "cupy", "matplotlib", "zfpy"}
    assert not loaded_modules("--help") & (heavy | {"numpy", "pysz"})
    assert loaded_modules(*COMPRESS, "-o", "c") & (heavy | {"pysz"}) == {"pysz"}
