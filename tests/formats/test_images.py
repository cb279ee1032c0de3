"""TIFF and MRC files, judged by tifffile and mrcfile."""

import os
from pathlib import Path

import mrcfile
import numpy as np
import pytest
import tifffile

import sz3_split
from sz3_split import plan
from sz3_split.formats import mrc_statistics

from support import assert_promises, listing, read, smooth

STACK = smooth((6, 40, 50)) * 30
TIFFS = {
    "plain": {"description": "a scan", "resolution": (3, 4), "contiguous": False},
    "imagej": {"imagej": True, "metadata": {"axes": "ZYX", "spacing": 0.5}},
    "ome": {"ome": True, "metadata": {"axes": "TYX"}},
    "bigtiff": {"bigtiff": True, "byteorder": ">", "rowsperstrip": 7},
    "deflate": {"compression": "zlib", "predictor": True, "rowsperstrip": 16, "byteorder": ">"},
    "tiled": {"tile": (32, 32)},
}


def tags_of(path):
    with tifffile.TiffFile(path) as tiff:
        places = (273, 279, 324, 325)
        return [
            {t.code: t.value for t in page.aspage().tags if t.code not in places}
            for page in tiff.pages
        ]


@pytest.mark.parametrize("kind", [*TIFFS, "rgb"])
def test_a_tiff_returns_with_its_tags(kind):
    values = (np.stack([STACK] * 3, -1) if kind == "rgb" else STACK).astype("u2")
    keywords = TIFFS.get(kind, {"compression": "zlib", "photometric": "rgb"})
    tifffile.imwrite("in.tif", values, **keywords)
    summary = sz3_split.compress("in.tif", "c", error_bound=20, depth=4, verify=True)
    sz3_split.decompress("c", "out.tif")
    assert summary.ratio > 2
    assert tags_of("out.tif") == tags_of("in.tif")
    assert_promises(values, tifffile.imread("out.tif"), 20)
    assert np.array_equal(tifffile.imread("out.tif"), sz3_split.open("c")[...])
    tifffile.imwrite("fresh.tif", tifffile.imread("out.tif"), **keywords)
    # A page of one strip that has grown cannot use its old room.
    unused = os.path.getsize("in.tif") * (kind == "rgb")
    assert os.path.getsize("out.tif") - unused < 1.2 * os.path.getsize("fresh.tif")


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_folder_of_frames_is_one_array(compression):
    values = np.concatenate([STACK, STACK]).astype("u2")
    os.mkdir("frames")
    for number, frame in enumerate(values):
        tifffile.imwrite(
            f"frames/f{number}.tif", frame, compression=compression, software=str(number)
        )
    Path("frames/empty").touch()
    Path("frames/f5.txt").write_text("notes")
    sz3_split.compress("frames", "c.szsplit", error_bound=20, depth=5, threads=2)
    assert sz3_split.verify("c.szsplit", "frames").bound_holds
    assert_promises(values, decoded := sz3_split.decompress("c.szsplit"), 20)
    sz3_split.decompress("c.szsplit", "back")
    assert sorted(os.listdir("back")) == sorted(os.listdir("frames"))
    assert read("back/f5.txt") == b"notes"
    for number, frame in enumerate(decoded):
        assert np.array_equal(tifffile.imread(f"back/f{number}.tif"), frame)
        assert tags_of(f"back/f{number}.tif") == tags_of(f"frames/f{number}.tif")
    with pytest.raises(sz3_split.UsageError, match="exists; give force=True"):
        sz3_split.decompress("c.szsplit", "frames")
    tifffile.imwrite("frames/f99.tif", values[0, :9])
    with pytest.raises(sz3_split.UsageError, match=r"f99\.tif differs"):
        sz3_split.compress("frames", "c.szsplit", error_bound=20)


@pytest.mark.parametrize("dtype", ["f4", ">i2", "f2", "c8"])
def test_mrc_returns_with_its_headers(dtype):
    with mrcfile.new("in.mrc", values := STACK.astype(dtype)) as file:
        file.set_extended_header(np.arange(20, dtype="u1"))
    sz3_split.compress("in.mrc", "c", error_bound=20, compressor="spline", verify=True)
    sz3_split.decompress("c", "out.mrc")
    sz3_split.decompress("c", "out.npy")
    for part in (slice(76), slice(88, 216), slice(220, 1044)):  # All but the statistics.
        assert read("out.mrc")[part] == read("in.mrc")[part]
    assert np.array_equal(mrcfile.read("out.mrc"), np.load("out.npy"))
    assert_promises(values, np.load("out.npy"), 20)


@pytest.mark.parametrize(
    "storage",
    [
        {},
        {"compression": "zlib", "rowsperstrip": 7},
        {"tile": (16, 32), "planarconfig": "separate"},
    ],
    ids=str,
)
def test_alpha_is_exact_and_the_colours_are_not(storage):
    axis = 1 if "planarconfig" in storage else 3
    bands = [STACK / 15, STACK / 20, STACK / 25, STACK % 7 * 40, STACK / 30]
    values, extra = np.stack(bands, axis).astype("u1"), ["unassalpha", "unspecified"]
    storage = {"planarconfig": "contig"} | storage
    tifffile.imwrite("in.tif", values, photometric="rgb", extrasamples=extra, **storage)
    sz3_split.compress("in.tif", "c", error_bound=2, verify=True)
    sz3_split.decompress("c", "out.tif")
    errors = np.moveaxis(tifffile.imread("out.tif").astype(int) - values, axis, 0)
    assert np.abs(errors).max() <= 2
    assert [band.any() for band in errors] == [True, True, True, False, True]
    assert tags_of("out.tif") == tags_of("in.tif")
    assert sz3_split.verify("c", "in.tif")
    assert sz3_split.verify("c", "in.tif", dataset="alpha").max_error == 0


def test_the_indices_of_a_palette_are_exact_unless_named():
    colours = np.arange(3 * 256, dtype="u2").reshape(3, -1)
    tifffile.imwrite("in.tif", (STACK[0] % 200).astype("u1"), colormap=colours)
    assert "indices into a palette" in sz3_split.compress("in.tif", "c", error_bound=2).notes[0]
    sz3_split.decompress("c", "out.tif")
    assert read("out.tif") == read("in.tif")
    assert (
        sz3_split.compress("in.tif", "d", variables={"data": {"error_bound": 2}}).error_bound == 2
    )


@pytest.mark.parametrize(
    ("shape", "storage"),
    [
        ((2, 40, 50), {"tile": (16, 16), "predictor": True}),
        ((40, 50, 1), {"rowsperstrip": 16}),
        ((2, 1, 40, 1), {"rowsperstrip": 16}),
        ((1, 2000), {}),
        ((2, 3, 40, 50), {"rowsperstrip": 16, "planarconfig": "separate"}),
        ((40, 50, 3), {"tile": (32, 64), "planarconfig": "contig", "predictor": True}),
        ((5, 40, 50), {"tile": (2, 16, 32), "volumetric": True}),
        ((5, 40, 50), {"rowsperstrip": 16, "volumetric": True}),
    ],
    ids=str,
)
def test_a_page_is_read_and_written_a_few_segments_at_a_time(shape, storage, monkeypatch):
    monkeypatch.setattr(plan, "_MOST_CHUNKS_A_BLOCK", 2)
    values = (smooth(shape) * 30).astype("u2")
    tifffile.imwrite("in.tif", values, compression="zlib", photometric="minisblack", **storage)
    sz3_split.compress("in.tif", "c", error_bound=20, depth=1)
    sz3_split.decompress("c", "out.tif")
    assert_promises(values, tifffile.imread("out.tif"), 20)
    assert np.array_equal(tifffile.imread("out.tif"), sz3_split.open("c")[...])


@pytest.mark.parametrize("is_known", [True, False])
@pytest.mark.parametrize("dtype", ["f4", ">i2", "i1", "c8"])
def test_the_statistics_of_a_restored_mrc_file_are_true(dtype, is_known, monkeypatch):
    monkeypatch.setattr(mrc_statistics, "_STEP_BYTES", 7000)
    noise = np.random.default_rng(0).normal(0, 9, STACK.shape) + np.arange(6)[:, None, None] * 5
    with mrcfile.new("in.mrc", noise.astype(dtype)) as file:
        if not is_known:
            file.reset_header_stats()
    sz3_split.compress("in.mrc", "c", error_bound=15)
    sz3_split.decompress("c", "out.mrc")
    assert mrcfile.validate("out.mrc")
    assert (read("out.mrc")[:1024] == read("in.mrc")[:1024]) != is_known


def test_a_wildcard_leaves_counts_exact_and_says_so():
    tifffile.imwrite("in.tif", STACK.astype("u2"))
    (warning,) = sz3_split.compress("in.tif", "c", variables={"*": {"error_bound": 9}}).warnings
    assert "/data holds integers, so only its own name" in warning
    sz3_split.decompress("c", "out.tif")
    assert read("out.tif") == read("in.tif")


def test_an_image_of_single_bits_is_refused_by_name():
    tifffile.imwrite("in.tif", STACK > 900)
    with pytest.raises(sz3_split.UsageError, match=r"/data in in\.tif cannot be lossy"):
        sz3_split.compress("in.tif", "c", error_bound=1)
    assert listing() == ["in.tif"]
