"""Bounds that are chosen to reach a ratio or a size."""

import os
import re

import h5py
import numpy as np
import pytest

import sz3_split
from sz3_split import UsageError
from sz3_split.passes import sampling

from support import (
    ALL_TYPES,
    assert_promises,
    harness,
    interrupted,
    listing,
    read,
    same_bits,
    smooth,
)
from support.frames import field_of

SHAPE = (20, 60, 70)
ROUGH = smooth(SHAPE) + np.random.default_rng(0).normal(size=SHAPE).astype("f4")


@pytest.fixture
def sampled(monkeypatch):
    """Makes ROUGH count as large."""
    monkeypatch.setattr(sampling, "_SMALL_VOLUME", 1000)
    monkeypatch.setattr(sampling, "_SMALLEST_BLOCK", 1500)


@pytest.mark.parametrize("ratio", [5, 20])
@pytest.mark.parametrize("keywords", [{}, {"logscale": True}, {"keep_value": 50}], ids=str)
@pytest.mark.parametrize("compressor", ["sz3", "spline"])
def test_it_lands_and_prints_a_bound_that_gives_the_same(compressor, keywords, ratio):
    summary = sz3_split.compress(ROUGH + 9, "c", ratio=ratio, compressor=compressor, **keywords)
    assert ratio <= ROUGH.nbytes / os.path.getsize("c") <= 1.15 * ratio
    assert not summary.warnings
    assert sz3_split.verify("c", ROUGH + 9)
    bound = float(re.search(r"chose error_bound=(\S+)", summary.notes[0])[1])
    sz3_split.compress(ROUGH + 9, "again", error_bound=bound, compressor=compressor, **keywords)
    assert same_bits(sz3_split.decompress("again"), sz3_split.decompress("c"))


@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_every_type(dtype):
    values = field_of((9, 30, 40), dtype)
    values[3] = 77
    summary = sz3_split.compress(values, "c", ratio=6, compressor="spline", fill_value=77)
    assert summary.ratio >= 6
    assert_promises(values, sz3_split.decompress("c"), summary.error_bound, fills=[77])


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_any_magnitude_and_an_undeclared_fill_value(scale):
    values = ROUGH.astype("f8") * scale
    values[:2], values[5, 5] = 1e305, np.nan
    assert 16 <= sz3_split.compress(values, "c", ratio=16, compressor="spline").ratio <= 16 * 1.15


@pytest.mark.parametrize("values", [ROUGH.round(), ROUGH.astype("i4"), ROUGH * 0, ROUGH * np.nan])
def test_nothing_is_lost_where_that_is_enough(values):
    summary = sz3_split.compress(values, "c", ratio=1.5, compressor="spline")
    assert summary.error_bound == 0
    assert not summary.warnings
    assert same_bits(sz3_split.decompress("c"), values)


@pytest.mark.parametrize("compressor", ["zfp", "spline"])
def test_the_choice_is_the_same_however_the_job_is_run(sampled, compressor):
    np.save("in.npy", ROUGH)
    coding = {"ratio": 6, "compressor": compressor, "depth": 4}
    assert 5.5 < sz3_split.compress(ROUGH, "serial", **coding).ratio < 7.5
    interrupted(sz3_split.compress, "in.npy", "c", after=2, **coding)
    assert sz3_split.compress("in.npy", "c", resume=True, threads=2, **coding).resumed_tiles
    assert read("c") == read("serial")


def test_a_sample_that_sees_nothing_gives_way_to_a_denser_one(sampled):
    values = np.tile(ROUGH, (8, 1, 1))
    blocks, chosen = sampling._spread_blocks(sampling.Plan(values.shape, (4, 60, 70)), 1)
    for block in chosen:
        blocks.box(block).of(values)[...] = 0
    assert 8 < sz3_split.compress(values, "c", ratio=10, compressor="spline", depth=4).ratio < 13


def test_a_miss_names_a_better_bound(sampled):
    # It is smoother just where it is sampled.
    values = np.tile(ROUGH, (8, 1, 1))
    plan = sampling.Plan(values.shape, (4, 60, 70))
    blocks, chosen = sampling._spread_blocks(plan, 1)
    for block in {*chosen, *sampling._spread_blocks(plan, 3)[1]}:
        blocks.box(block).of(values)[...] /= 8
    coding = {"compressor": "spline", "depth": 4}
    missed = sz3_split.compress(values, "c", ratio=8, **coding)
    assert missed.ratio < 8
    (bound,) = re.findall(r"ratio=8 was missed.* try error_bound=(\S+)", missed.warnings[0])
    assert 8 <= sz3_split.compress(values, "c", error_bound=float(bound), **coding).ratio < 9.2


def test_a_size_is_that_of_the_whole_container():
    holes = np.random.default_rng(0).choice([np.nan, np.inf, -np.inf, 0.5, 1.5], 1024)
    with h5py.File("in.h5", "w") as file:
        file["a"], file["b"], file["c"] = ROUGH, ROUGH[:5] * 1e6, ROUGH[:4]
        file["labels"], file["tiny"] = np.arange(3000, dtype="i2"), holes.astype("f2")
    words = ["compress", "-i", "in.h5", "-o", "c", "--compressor", "spline"]
    summary = harness.succeed(*words, "--var", "c:ratio=10x", "--size", "64", "KiB")
    assert 65536 / 1.15 <= os.path.getsize("c") <= 65536
    rows = {row["name"]: row for row in summary["arrays"]}
    assert 10 <= rows["/c"]["raw_bytes"] / rows["/c"]["compressed_bytes"] <= 11.5
    assert summary["warnings"] == [
        "/tiny is exact: no bound reaches --size 65536 for /tiny in in.h5"
    ]
    assert sz3_split.verify("c", "in.h5")


def test_a_size_that_no_variable_is_left_to_reach_is_refused():
    with h5py.File("in.h5", "w") as file:
        file["T"] = ROUGH
    with pytest.raises(UsageError, match="`size` has no bound to choose"):
        sz3_split.compress("in.h5", "c", size=1000, variables={"*": {"error_bound": 0.01}})
    assert not os.path.exists("c")


def test_a_rule_takes_the_place_of_the_calls_bound_or_target():
    arrays = {"a": ROUGH, "b": ROUGH}
    for call, rule in (({"ratio": 9}, {"error_bound": 1}), ({"error_bound": 1}, {"ratio": 9})):
        rows = sz3_split.compress(arrays, "c", variables={"a": rule}, **call).arrays
        asked = [(row.error_mode, row.requested_bound) for row in rows]
        assert asked == [("abs", 1), ("ratio", 9)][:: 1 if "ratio" in call else -1]


def test_a_folder_resumes():
    os.mkdir("tree")
    np.save("tree/a.npy", ROUGH)
    done = [sz3_split.compress("tree", "small", ratio=r, resume=True).tiles for r in (9, 9, 10)]
    assert done[0] == done[2] > done[1] == 0
    with pytest.raises(UsageError, match="use `ratio`"):
        sz3_split.compress("tree", "small", size="1MB")


def test_estimate_chooses_what_compress_does():
    np.save("in.npy", ROUGH)
    words = ["estimate", "-i", "in.npy", "--effort", "high"]
    rows = harness.succeed(*words, "--ratio", "20:1", "--size", "0.05 MB")
    for row, target in zip(rows, ({"ratio": 20}, {"size": 50_000}), strict=True):
        summary = sz3_split.compress("in.npy", "c", compressor="spline", effort="high", **target)
        assert row["absolute_bound"] == summary.error_bound
        assert row["compressed_bytes"] == summary.compressed_bytes


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"ratio": 0.05}, "above 1, such as 20"),
        ({"ratio": "20"}, "finite number"),
        ({"ratio": 20, "error_bound": 1}, "leave one out"),
        ({"ratio": 20, "size": 1000}, "leave one out"),
        ({"ratio": 20, "error_mode": "psnr"}, "not go with error_mode='psnr'"),
        ({"ratio": 20, "compressor": "lossless"}, "not go with compressor='lossless'"),
        ({"size": "big"}, "as in 50GB"),
        ({"size": 50}, "no bound reaches size=50"),
        ({"ratio": 1300}, "no bound reaches ratio=1300"),
    ],
)
def test_refusals(keywords, words):
    with pytest.raises(UsageError, match=words):
        sz3_split.compress(ROUGH, "c", **keywords)
    assert not listing()
