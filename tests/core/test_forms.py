"""Each tile takes the form that suits it, keeps every promise, and decodes as specified."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sz3_split
from sz3_split import decode, encode
from sz3_split.frames import encode_as_requested
from sz3_split.requests.request import Request

from reference import frame as reference
from reference import spline_raster
from support import assert_kept, assert_promises, same_bits
from support.forms import PATTERNS, RASTERS, jumps, repeating
from support.frames import agreed, bodies_in, count_refused

RASTER, PATTERN = 8192, 16384


def flags_of(frame):
    (flags,) = reference.decode(frame)[1]
    return flags


@pytest.mark.parametrize("name", RASTERS | PATTERNS)
def test_every_way_through_the_forms(name):
    values, bound, keywords = (RASTERS | PATTERNS)[name]
    frame, decoded = agreed(values, error_bound=bound, **keywords)
    is_pointwise = "error_mode" in keywords
    bound = np.log1p(bound) if is_pointwise else bound
    assert_promises(values, decoded, bound, logscale=is_pointwise)
    assert_kept(values, decoded, np.ravel(keywords.get("keep_value", [])))
    assert flags_of(frame) & (RASTER if name in RASTERS else PATTERN)


@pytest.mark.parametrize("name", [name for name in RASTERS if "outline" in name])
def test_a_ragged_outline_takes_the_raster_form(name, monkeypatch):
    values, bound, _ = RASTERS[name]
    bitmaps, plain = [], spline_raster.bitmap
    monkeypatch.setattr(
        spline_raster, "bitmap", lambda *a: bitmaps.append(plain(*a)) or bitmaps[-1]
    )
    reference.decode(encode(values, error_bound=bound))
    assert any(np.array_equal(bitmap, values == 0) for bitmap in bitmaps)


def test_a_smooth_field_is_interpolated():
    z, y, x = np.indices((20, 40, 50)) / 9
    frame = encode(np.sin(x + y) * np.cos(z - y), error_bound=1e-3)
    assert not flags_of(frame) & (RASTER | PATTERN)


def test_particles_take_the_same_room_in_rows_and_in_columns():
    values = jumps((20_000, 3))
    assert len(encode(values, error_bound=0.05)) == len(encode(values.T, error_bound=0.05))


def test_a_walk_takes_little_more_than_the_entropy_of_its_steps():
    values = jumps((100_000,))
    _, counts = np.unique(np.diff(np.rint(values / 0.1)), return_counts=True)
    entropy = -(counts * np.log2(counts / counts.sum())).sum() / 8
    assert len(encode(values, error_bound=0.05)) < 1.05 * entropy


def test_a_pattern_is_stored_once():
    values = repeating((100, 30, 40), 0)
    assert len(encode(values, error_bound=2)) < 2 * len(encode(values[0], error_bound=0.2))


@pytest.mark.parametrize("name", ["holes", "a pattern with holes"])
def test_previews_and_strided_arrays(name):
    values, bound, _ = (RASTERS | PATTERNS)[name]
    frame = encode(values, error_bound=bound)
    assert encode(np.asfortranarray(values), error_bound=bound) == frame
    assert same_bits(decode(frame, out=np.empty_like(values, order="F")), decode(frame))
    sz3_split.compress(values, "out", error_bound=bound, tile=values.shape, verify=True)
    with sz3_split.open("out") as array:
        assert same_bits(array[::2, ::4, ::8], decode(frame)[::2, ::4, ::8])


@pytest.mark.parametrize("name", ["a line", "planes"])
def test_a_rewritable_frame_holds_the_points_of_its_grid_in_any_form(name):
    values, bound, _ = (RASTERS | PATTERNS)[name]
    usual, quick = (
        encode_as_requested(
            values + 500, Request.of(error_bound=bound / 2, effort=effort), rewritable=True
        )
        for effort in ("default", "fast")
    )
    assert flags_of(usual) & (RASTER | PATTERN)
    assert same_bits(decode(usual), decode(quick))


def test_a_calm_background_gets_a_point_of_the_grid():
    """It lies halfway between two points of the grid through 0, and would flicker there."""
    random = np.random.default_rng(0)
    values = random.normal(1001, 0.25, 300_000) + (random.random(300_000) < 0.03) * 40
    values[0] = -7
    frame = encode(values.astype("f4"), error_bound=1)
    (body,) = bodies_in(frame)
    assert abs(body.grid[1] - 1) % 2 < 0.5 or abs(body.grid[1] + 1) % 2 < 0.5


@given(st.sampled_from(["f4", "f8"]), st.floats(-1, 1), st.integers(-120, 110), st.floats(0, 22))
def test_a_pattern_keeps_the_bound_at_any_scale_without_a_check(dtype, middle, exponent, calm):
    scale = 2.0 ** (exponent * (8 if dtype == "f8" else 1))
    values = ((middle + PATTERNS["rows"][0].astype("f8") * 2.0**-calm) * scale).astype(dtype)
    bound = scale * 2.0**-calm
    assert (
        abs(decode(encode(values, error_bound=bound)).astype(np.longdouble) - values) <= bound
    ).all()


@pytest.mark.parametrize("name", ["holes", "an outline", "rows"])
def test_a_forged_byte_is_refused_or_decodes_alike_on_every_processor(name):
    values, bound, _ = (RASTERS | PATTERNS)[name]
    assert count_refused(encode(values, error_bound=bound)) > 20
