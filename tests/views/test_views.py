"""The trace, and what report, plot and estimate make of runs and volumes."""

import json
import re
import signal
import sys
import time
from pathlib import Path

import matplotlib.image
import numpy as np
import pytest

import sz3_split
from sz3_split import cli
from sz3_split.codecs import zfp
from sz3_split.commands.estimate import estimate
from sz3_split.container.reader import Container
from sz3_split.execution.local import LocalExecutor
from sz3_split.formats.detection import Hints
from sz3_split.formats.memory import MemorySource
from sz3_split.plan import Box
from sz3_split.requests.request import Request
from sz3_split.storage.files import InputFile
from sz3_split.views import slices
from sz3_split.views.diagnosis import diagnose
from sz3_split.views.runs import read_run

from support import (
    COMPRESS,
    RAW,
    flip,
    harness,
    needs_data,
    read,
    refusal,
    smooth,
    write_sample_volume,
)


@pytest.mark.parametrize(("ranks", "members"), [(0, 3), pytest.param(4, 4, marks=pytest.mark.mpi)])
def test_the_trace_has_every_tile_in_order_and_leaves_the_bytes_alone(volume, ranks, members):
    sz3_split.compress(volume, "untraced", error_bound=0.01, depth=4, compressor="sz3")
    harness.succeed(*COMPRESS, "-o", "c", "-t", 2, "--trace", "in.json", ranks=ranks)
    harness.succeed(
        "decompress", "-i", "c", "-o", "out", "-t", 2, "--trace", "out.json", ranks=ranks
    )
    assert read("c") == read("untraced")
    for name in ("in.json", "out.json"):
        events = [event for event in json.loads(read(name))["traceEvents"] if event["ph"] == "X"]
        assert {event["pid"] for event in events} == set(range(members))
        assert {event["name"] for event in events} <= {
            "read",
            "compute",
            "exchange",
            "wait",
            "write",
        }
        for tile in range(10):
            steps = [event for event in events if event["args"].get("tile") == tile]
            steps.sort(key=lambda event: event["ts"])
            assert [step["name"] for step in steps] == ["read", "compute", "write"]
            assert all(step["args"]["bytes"] > 0 and step["args"]["memory"] > 1e7 for step in steps)


def bottleneck():
    return " ".join(diagnose(read_run("trace.json"))[1:])


@pytest.mark.mpi
@pytest.mark.parametrize(
    ("fault", "threads", "words"),
    [
        (
            {"path": "in.f32", "read_delay": 150_000, "delay_size": 4096},
            2,
            "bottleneck is reading.*Raise --threads",
        ),
        (
            {"path": "in.f32", "read_delay": 300_000, "delay_size": 4096, "rank": 3},
            4,
            "reading.*That is rank 3",
        ),
        ({"path": ".partial", "write_delay": 150_000}, 2, "bottleneck is writing"),
    ],
)
def test_slow_storage_is_named(volume, faults, fault, threads, words):
    flags = ["-o", "c", "-t", threads, "--trace", "trace.json"]
    harness.succeed(*COMPRESS, *flags, ranks=threads + 2, env=faults(**fault))
    assert re.search(words, bottleneck())


@pytest.mark.mpi
def test_a_straggler_is_named(faults):
    # A straggler is named only after a quarter of a second of computing, so it needs enough work.
    Path("in.f32").write_bytes(smooth((400, 200, 200)).tobytes() * 4)
    flags = ["-i", "in.f32", "-o", "c", "-d", 200, 200, 1600, "-e", 1e-3, "--depth", 16]
    words = harness.command("compress", *flags, "--trace", "trace.json", ranks=2)
    process = harness.start(words, faults(path="in.f32", hold="read"))
    harness.wait_until(lambda: harness.has_open(process, 0, "in.f32"), "the start")
    slowed = [harness.ranks_of(process)[1]]
    harness.release()
    while process.poll() is None:
        for number, seconds in ((signal.SIGSTOP, 0.06), (signal.SIGCONT, 0.004)):
            harness.send(slowed, number)
            time.sleep(seconds)
    assert harness.finish(process).returncode == 0
    assert "Rank 1 is a straggler" in bottleneck()


@pytest.mark.parametrize(("ranks", "threads"), [(0, 4), pytest.param(4, 1, marks=pytest.mark.mpi)])
def test_too_few_tiles_are_named(volume, ranks, threads):
    flags = ["-o", "c", "--depth", 20, "-t", threads, "--trace", "trace.json"]
    harness.succeed(*COMPRESS, *flags, ranks=ranks)
    assert re.search("too few tiles: 2 for 4 .*--depth", bottleneck())


def test_a_sound_run_is_bound_by_computing(monkeypatch):
    """Even memory can be slow to write, so this is a small array with a very slow codec."""
    sz3_split.compress(smooth((128, 40, 40)), "c", error_bound=1e-3, depth=8, compressor="zfp")
    decode = zfp.decode_bits
    monkeypatch.setattr(zfp, "decode_bits", lambda *args: [decode(*args) for _ in range(300)].pop())
    sz3_split.decompress("c", trace="trace.json")
    assert not re.search("few tiles|straggler|is reading|is writing", bottleneck())


def test_the_report_is_one_page_that_holds_all_it_needs(volume):
    sz3_split.compress(volume, "c", error_bound=0.01, depth=4, trace="<b>.json")
    assert cli.run(["report", "-i", "<b>.json", "-o", "page.html"]) == 0
    page = Path("page.html").read_text()
    assert "The run took" in page
    assert "<b>" not in page
    assert re.findall('(?:src|href)="(.{10})', page) == ["data:image"]
    assert cli.run(["report", "-i", "<b>.json", "-o", "page.png"]) == 0
    assert matplotlib.image.imread("page.png").shape[1] > 1000
    assert "not a trace" in refusal("report", "-i", "c", "-o", "page.png")


def test_drawing_names_its_extra(volume, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert cli.run(["plot", "-i", "c", "-o", "p.png"]) == 1
    assert "sz3_split[plot]" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("values", "keywords"),
    [
        (smooth((9, 20, 30)), {"error_bound": 0.1}),
        (smooth((3, 4, 20, 30), "i8"), {"error_bound": 0}),
        (smooth((5000,)) + 1, {"error_bound": 0.1, "logscale": True}),
        (smooth((20, 30)) + 1, {"error_bound": 0.1, "logscale": True}),
        (np.full((5, 5), np.nan), {"error_bound": 1}),
    ],
    ids=["3D", "4D", "1D", "log", "nan"],
)
def test_plot_draws_any_volume(values, keywords):
    np.save("in.npy", values)
    sz3_split.compress("in.npy", "c", **keywords)
    assert cli.run(["plot", "-i", "c", "-o", "p.png", "--original", "in.npy"]) == 0
    assert matplotlib.image.imread("p.png").std() > 0.05


def test_plot_reads_only_what_it_draws(volume):
    sz3_split.compress(volume, "c", error_bound=0.01, depth=4)
    flip("c", 500)
    assert cli.run(["plot", "-i", "c", "-o", "p.png"]) == 0
    assert "tile 0" in refusal("plot", "-i", "c", "-o", "p.png", "--region", ":", "7", ":")


def test_a_slice_holds_the_right_values(volume, monkeypatch):
    monkeypatch.setattr(slices, "_MOST_PIXELS", 13)
    sz3_split.compress(volume, "c", error_bound=0.01, depth=4)
    container, box = Container(InputFile("c")), Box((1, 7, 0), (37, 1, 70))
    drawn = slices.Slice(container, container.header.volumes[0], box, MemorySource(volume))
    errors = (sz3_split.decompress("c").astype(float) - volume)[box.slices]
    assert np.array_equal(drawn.error, errors[::3, :, ::6])
    assert (drawn.counts.sum(), drawn.quality.max_error) == (errors.size, np.abs(errors).max())
    assert (
        slices.ratio_by_layer(container, container.header.volumes[0])[3]
        == volume[:4].nbytes / container.locate(3).size
    )


def test_estimate_of_a_small_volume_is_exact(volume):
    rows = harness.succeed("estimate", *RAW, "-e", 0.1, "1e-2,1D-3", "--depth", 4, "-t", 2)
    codecs = [("sz3", "default"), ("zfp", "default")]
    codecs += [("spline", effort) for effort in ("fast", "default", "high")]
    tried = [(bound, *codec) for bound in (0.1, 0.01, 0.001) for codec in codecs]
    assert [(row["error_bound"], row["compressor"], row["effort"]) for row in rows] == tried
    for row, (bound, name, effort) in zip(rows, tried, strict=True):
        coding = {"error_bound": bound, "compressor": name, "effort": effort}
        summary = sz3_split.compress(volume, "c", **coding, depth=4)
        assert row["ratio"] == summary.ratio
        assert row["psnr"] == pytest.approx(sz3_split.verify("c", volume).psnr)


@pytest.mark.parametrize("compressor", ["sz3", "spline"])
def test_estimate_of_a_very_smooth_volume_allows_for_the_edges_of_its_blocks(compressor):
    values = write_sample_volume("sample.f32", (192, 256, 256))
    requests = [Request.of(error_bound=0.01, compressor=compressor)] * 2
    rows = estimate(LocalExecutor(2), values, requests, Hints())
    summary = sz3_split.compress(values, "c", error_bound=0.01, compressor=compressor)
    assert rows[0].sampled_share < 0.1
    assert rows[0].ratio == rows[1].ratio == pytest.approx(summary.ratio, rel=0.1)


@needs_data
@pytest.mark.parametrize("compressor", ["sz3", "spline"])
def test_estimate_from_a_sample_of_a_large_volume(compressor):
    values = next(values for entry, values in harness.real_volumes() if "wmag" in entry["file"])
    values = np.pad(values, (0, 209), mode="reflect")
    (row,) = estimate(
        LocalExecutor(1), values, [Request.of(error_bound=0.3, compressor=compressor)], Hints()
    )
    summary = sz3_split.compress(values, "c", error_bound=0.3, compressor=compressor)
    assert row.sampled_share < 0.05
    assert row.ratio == pytest.approx(summary.ratio, rel=0.15)
