"""Slices with steps have the bits of the full decode, and tiles take the shape that is asked."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

import sz3_split
from sz3_split import cli
from sz3_split.container.reader import Container
from sz3_split.core.binding import tiles as core
from sz3_split.plan import Box
from sz3_split.storage.files import InputFile
from sz3_split.views import slices

from support import ALL_TYPES, RAW, read, same_bits, smooth
from support.golden_cases import FOLDER
from support.hard_inputs import HARD_INPUTS

SPLINE = {"error_bound": 0.01, "compressor": "spline"}


@pytest.fixture
def previews(monkeypatch):
    """The steps of each tile that was previewed."""
    seen = []

    def preview(settings, payloads, outs, shapes, steps, *rest, real=core.preview):
        seen.extend(steps)
        real(settings, payloads, outs, shapes, steps, *rest)

    monkeypatch.setattr(core, "preview", preview)
    return seen


def assert_regions(path, regions, **keywords):
    full = sz3_split.decompress(path)
    with sz3_split.open(path, cache_bytes=0) as array:
        for region in regions:
            assert same_bits(array[region], full[region]), region
            found = sz3_split.decompress(path, region=region, **keywords)
            assert same_bits(found, full[region]), region


def even_steps(axes):
    return [(slice(None, None, step),) * axes for step in (2, 4, 12)]


@st.composite
def fields(draw):
    shape = draw(array_shapes(max_dims=5, max_side=draw(st.sampled_from([6, 14, 40]))))
    shape = shape if np.prod(shape) < 40_000 else shape[:3]
    values, keywords = smooth(shape, np.float64), {}
    dtype = np.dtype(draw(st.sampled_from(ALL_TYPES)))
    holes = np.random.default_rng(0).random(shape) < draw(st.sampled_from([0, 0.1]))
    if draw(st.booleans()):
        keywords["logscale"] = True
        values -= 50 * (dtype.kind != "u" and draw(st.booleans()))
    if draw(st.booleans()):
        # Values near a fill value need patches.
        keywords["fill_value"], values[holes] = 60, 60
    elif dtype.kind not in "iu":
        values[holes] = np.nan
    values = (values * (1 + 0.5j) if dtype.kind == "c" else values).astype(dtype)
    keywords["error_bound"] = draw(st.sampled_from([1e-6, 0.05, 3]))
    keywords["tile"] = [draw(st.sampled_from([n, n // 2 + 1, 8])) for n in shape]
    return np.asarray(values, order=draw(st.sampled_from("CF"))), keywords


def ranges(length):
    starts = st.sampled_from([0, 0, 1, 2, 4, 6, 8]).map(lambda start: min(start, length - 1))
    return st.builds(slice, starts, st.none(), st.sampled_from([1, 2, 2, 3, 4, 4, 6, 8, 64]))


@settings(max_examples=50)
@given(fields(), st.data())
def test_any_strided_slice_is_that_of_the_full_decode(field, data):
    values, keywords = field
    sz3_split.compress(values, "c", compressor="spline", **keywords)
    region = data.draw(st.tuples(*map(ranges, values.shape)))
    assert_regions("c", [region, *even_steps(values.ndim)[:2]])
    others = st.sampled_from([0, -1, slice(None, None, -2), slice(8, None, -4), slice(0, 0, 2)])
    key = (None, *(data.draw(st.just(slice(None, None, 2)) | others) for _ in region))
    assert same_bits(sz3_split.open("c")[key], sz3_split.decompress("c")[key])


@pytest.mark.parametrize("name", HARD_INPUTS)
def test_hard_inputs(name):
    values, bound, keywords = HARD_INPUTS[name]
    sz3_split.compress(values, "c", error_bound=bound, compressor="spline", **keywords)
    assert_regions("c", even_steps(values.ndim)[:2])


@pytest.mark.parametrize(
    "path",
    [*sorted(FOLDER.glob("spline*.szsplit")), *FOLDER.glob("[zl]*_f*[24].szsplit")],
    ids=lambda path: path.stem,
)
def test_golden_files(path):
    assert_regions(path, even_steps(sz3_split.open(path).ndim))


def test_the_gpu_previews_alike(cupy, previews):
    values = smooth((9, 20, 30))
    values[2, 4, 6] = np.nan
    sz3_split.compress(values, "c", **SPLINE)
    assert_regions("c", even_steps(3)[:2], device="gpu")
    found = sz3_split.open("c", device="gpu")[::2, ::4, ::2].get()
    assert same_bits(found, sz3_split.decompress("c")[::2, ::4, ::2])
    assert len(previews) == 5


def test_only_a_slice_that_skips_along_every_axis_passes_the_cache_by(volume, previews):
    sz3_split.compress(volume, "c", **SPLINE)
    array = sz3_split.open("c")
    array[::4, 2::4, ::12]
    assert (previews, array.cache_info().host_bytes) == ([(4, 2, 4)], 0)
    array[:, ::4, ::4], array[::4, ::4, ::4]
    assert (len(previews), array.cache_info().misses, array.cache_info().hits) == (1, 1, 1)


def test_the_command_line(volume, previews):
    words = ["compress", *RAW, "-o", "c", "-e", 0.01, "--compressor", "spline", "--tile", 32, 16, 8]
    assert cli.run(list(map(str, words))) == 0
    assert sz3_split.open("c").chunks == (8, 16, 32)
    full = sz3_split.decompress("c")
    assert cli.run(["decompress", "-i", "c", "-o", "out", "--region", "::4", "2:50:4", "::16"]) == 0
    assert read("out") == full[::16, 2:50:4, ::4].tobytes()
    assert len(previews) == 3 * 3 * 3
    for wrong in ("::0", "::-1", "1:2:3:4"):
        assert cli.run(["decompress", "-i", "c", "-o", "out", "--region", ":", ":", wrong]) == 2


def test_plot_previews_a_large_plane(volume, previews, monkeypatch):
    monkeypatch.setattr(slices, "_MOST_PIXELS", 20)
    sz3_split.compress(volume, "c", **SPLINE)
    container, box = Container(InputFile("c")), Box((8, 0, 0), (1, 60, 70))
    drawn = slices.Slice(container, container.header.volumes[0], box, None)
    assert previews == [(8, 4, 4)]
    assert np.array_equal(drawn.decoded, sz3_split.decompress("c")[8:9, ::4, ::4])


def test_tile_names_the_fastest_axes_of_each_array():
    arrays = {"a": smooth((3, 70, 90)), "b": smooth((70, 90)), "c": smooth((2000,))}
    summary = sz3_split.compress(arrays, "c", error_bound=0.1, tile=(64, 100))
    shapes = [sz3_split.open("c", dataset=name).chunks for name in arrays]
    assert shapes == [(1, 64, 90), (64, 90), (2000,)]
    assert summary.warnings == ("`tile` does not hold for arrays of under 2 axes",)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"tile": (8, 8)}, "has 2 lengths"),
        ({"tile": (8, 0, 8)}, "1 or more"),
        ({"tile": ()}, "0 dimensions"),
        ({"tile": (8, 8, 8), "depth": 4}, "not go with depth=4"),
        ({"tile": (200, 200, 200)}, "the limit"),
    ],
)
def test_a_wrong_tile_is_refused(keywords, message):
    with pytest.raises(sz3_split.UsageError, match=message):
        sz3_split.compress(np.broadcast_to(1.0, (200,) * 3), "c", error_bound=1, **keywords)
