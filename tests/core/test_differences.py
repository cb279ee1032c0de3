"""The fast effort keeps every promise, in a form that decodes as its specification says."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sz3_split
from sz3_split import decode, encode
from sz3_split.commands.info import describe
from sz3_split.frames import encode_as_requested
from sz3_split.requests.request import Request

from reference import frame as reference
from support import ALL_TYPES, assert_kept, assert_promises, same_bits, smooth
from support.differences import AXES, DIFFERENCES
from support.frames import FRAME_INPUTS, agreed, bodies_in, count_refused, field_of, rain
from support.special_values import MARKERS, SKEWED


def fast(values, bound, **keywords):
    return agreed(values, error_bound=bound, effort="fast", **keywords)


def forms_in(frame):
    return [body.differences for body in bodies_in(frame) if body.differences]


@pytest.mark.parametrize("name", DIFFERENCES)
def test_every_way_through_the_form(name):
    values, bound = DIFFERENCES[name]
    frame, decoded = fast(values, bound)
    assert_promises(values, decoded, bound)
    assert forms_in(frame)


@pytest.mark.parametrize("axes", AXES)
def test_the_sample_finds_the_axes(axes):
    assert [form.axes for form in forms_in(fast(*AXES[axes])[0])] == [axes]


@pytest.mark.parametrize("name", FRAME_INPUTS)
def test_hard_inputs(name):
    values, bound, keywords = FRAME_INPUTS[name]
    _, decoded = fast(values, bound, **keywords)
    fills, logscale = np.ravel(keywords.get("fill_value", [])), keywords.get("logscale", False)
    assert_promises(values, decoded, bound, fills=fills, logscale=logscale)


@pytest.mark.parametrize("name", MARKERS | SKEWED)
def test_markers_and_means(name):
    values, bound, *markers = (MARKERS | SKEWED)[name]
    assert_promises(values, fast(values, bound)[1], bound, fills=np.ravel(markers))


@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_every_type_in_every_mode(dtype):
    values = field_of((7, 20, 41), dtype)
    values[2:5, 9:15] = 77
    frame, decoded = fast(values, 2, fill_value=77)
    assert_promises(values, decoded, 2, fills=[77])
    assert forms_in(frame)
    decoded = fast(values, 0.05, error_mode="pwrel", fill_value=77)[1]
    assert_promises(values, decoded, np.log1p(0.05), fills=[77], logscale=True)
    wanted = values.astype("c16")[values != 77]
    decoded = fast(values, 40, error_mode="psnr", fill_value=77)[1].astype("c16")[values != 77]
    width = max(np.ptp(wanted.real), np.ptp(wanted.imag))
    assert np.sqrt(np.mean(abs(decoded - wanted) ** 2)) <= width / 100


@pytest.mark.parametrize("dtype", ["i2", "f2", "f4", "f8"])
@pytest.mark.parametrize("marker", [0, 1, 35, 42, 43])
def test_no_point_of_the_grid_gives_a_marker(dtype, marker):
    values = (smooth((5, 30, 40)) - 40).astype(dtype)
    values[1, 5:9] = marker
    # For integers the step is 7, so that 1 + 7n is a point once 0 is a marker too.
    frame, decoded = fast(values, 3.5, fill_value=[0, marker])
    assert_promises(values, decoded, 3.5, fills=[0, marker])
    assert forms_in(frame)


def test_the_grid_moves_to_keep_the_mean():
    values, bound = SKEWED["drizzle"]
    frame, decoded = fast(values, bound)
    assert_promises(values, decoded, bound)
    (body,), (flags,) = bodies_in(frame), reference.decode(frame)[1]
    assert body.grid[0] > 1.99 * bound
    assert not flags & 1024


def test_kept_values_are_not_crossed():
    values = rain((9, 20, 40)) - np.float32(0.2) * (smooth((9, 20, 40), seed=1) > 80)
    decoded = fast(values, 0.5, keep_value=[0, 20])[1]
    assert_promises(values, decoded, 0.5)
    assert_kept(values, decoded, [0, 20])


@given(
    st.sampled_from(["f4", "f8"]),
    st.floats(-1, 1),
    st.integers(-140, 125),
    st.floats(0, 34),
    st.floats(0, 30),
)
def test_the_bound_holds_at_any_scale_without_a_check(dtype, middle, exponent, tightness, calm):
    """The step alone keeps it, down to where the tile is interpolated instead."""
    noise = np.random.default_rng(0).uniform(-1, 1, 4096) * 2.0**-calm
    scale = 2.0 ** (exponent * (8 if dtype == "f8" else 1))
    values, bound = ((middle + noise) * scale).astype(dtype), scale * 2.0 ** -(calm + tightness)
    decoded = decode(encode(values, error_bound=bound, effort="fast"))
    assert (abs(decoded.astype(np.longdouble) - values) <= bound).all()


def test_a_bound_near_the_spacing_of_the_floats_is_kept_by_interpolation():
    values = smooth((9, 20, 30)) + np.float32(1000)
    frame, decoded = fast(values, 7e-5)
    assert_promises(values, decoded, 7e-5)
    assert not forms_in(frame)


def test_a_rewritable_frame_holds_the_same_points_at_each_effort():
    values = smooth((9, 20, 30))
    usual, quick = (
        encode_as_requested(values, Request.of(error_bound=0.05, effort=effort), rewritable=True)
        for effort in ("default", "fast")
    )
    assert same_bits(decode(usual), decode(quick))
    assert forms_in(quick)


def test_a_container_is_read_in_parts_and_names_its_effort():
    values = smooth((40, 30, 50))
    sz3_split.compress(values, "out", error_bound=0.01, effort="fast", depth=7, verify=True)
    decoded = sz3_split.decompress("out")
    assert_promises(values, decoded, 0.01)
    with sz3_split.open("out") as array:
        assert same_bits(array[::4, 3:, ::8], decoded[::4, 3:, ::8])
    assert describe("out")["effort"] == "fast"


def test_a_forged_byte_is_refused_or_decodes_alike_on_every_processor():
    assert count_refused(fast(*DIFFERENCES["every short width"])[0]) > 20
