"""Exact coding returns every bit, in few bytes, and decodes as its specification says."""

import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sz3_split
from sz3_split import decode, encode
from sz3_split.frames import encode_as_requested
from sz3_split.requests.request import Request

from support import ALL_TYPES, same_bits, smooth
from support.forms import EXACT
from support.frames import agreed, count_refused, field_of, numberings_in
from support.planes import detail_of


def exact(values, **keywords):
    frame, decoded = agreed(values, compressor="lossless", **keywords)
    assert same_bits(decoded, values)
    return frame


def shuffled_and_deflated(values):
    return len(zlib.compress(values.reshape(-1, 1).view("u1").T.copy()))


@pytest.mark.parametrize("name", EXACT)
def test_every_way_returns_every_bit_and_beats_deflate(name):
    values, way = EXACT[name]
    frame = exact(values)
    assert numberings_in(frame)[0].way == way
    assert len(frame) < 1.03 * shuffled_and_deflated(values)
    exact(values, effort="fast")
    exact(values, effort="high")


@pytest.mark.parametrize("name", [name for name in EXACT if "but for a few" in name])
def test_a_few_odd_values_cost_only_themselves(name):
    values, _ = EXACT[name]
    usual = values.copy()
    usual.flat[777::1500] = usual.flat[776::1500]
    assert len(exact(values)) < len(exact(usual)) + 150


@pytest.mark.parametrize("dtype", ["i4", "f4", "f8"])
def test_many_odd_values_that_the_sample_has_missed(dtype):
    """Each lies alone in a corner, where a small sample may find none."""
    for corner in range(0, 4000, 80):
        values = (smooth((4000,), "f8") * 100).round().astype(dtype) * 64
        values[corner : corner + 80] += np.random.default_rng(0).uniform(1, 60, 80).astype(dtype)
        assert same_bits(decode(encode(values, error_bound=0)), values)


@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_every_type(dtype):
    values = field_of((7, 20, 41), dtype)
    assert numberings_in(exact(values))
    noise = np.random.default_rng(0).integers(0, 256, values.nbytes, "u1").view(dtype)
    assert len(exact(noise)) <= noise.nbytes + 64


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize("others", [[], [np.nan], [5], [5, -5, np.nan]], ids=str)
def test_the_signs_of_zeros_return_where_there_is_little_else(dtype, others):
    for zeros in ([0.0], [-0.0], [0.0, -0.0]):
        exact(np.random.default_rng(0).choice([*zeros, *others], 3000).astype(dtype))


@given(st.sampled_from(ALL_TYPES), st.integers(0, 2**32), st.sampled_from(["default", "fast"]))
def test_any_bits_return(dtype, seed, effort):
    """Some bits of each value are noise, some are fixed, and the rest count up."""
    random, word = np.random.default_rng(seed), f"u{min(np.dtype(dtype).itemsize, 8)}"
    size, bits = 2 * random.integers(30, 2000), 8 * np.dtype(word).itemsize
    low, high = sorted(random.integers(0, bits + 1, 2).tolist())
    noise = random.integers(0, 2**64, size, "u8")[
        random.integers(0, random.integers(1, size), size)
    ]
    counts = np.arange(size, dtype="u8") * np.uint64(random.integers(0, 3) << min(high, 62))
    words = (noise & np.uint64(2**high - 2**low)) + counts + random.integers(0, 2**64, 1, "u8")
    values = words.astype(word).view(dtype)
    assert same_bits(decode(encode(values, compressor="lossless", effort=effort)), values)


@pytest.mark.parametrize("compressor", ["spline", "sz3", "zfp"])
def test_a_bound_of_0_is_the_same_coding_with_every_compressor(compressor):
    values, _ = EXACT["decimals"]
    sizes = [
        sz3_split.compress(values, name, compressor=name, error_bound=0).compressed_bytes
        for name in ("lossless", compressor)
    ]
    assert sizes[0] == sizes[1]
    assert same_bits(sz3_split.decompress(compressor), values)


ON_GRIDS = {
    "decimals": 4e-4,
    "planes with one step": 2**-11,
    "multiples": 3,
    "few levels of float64": 1,
}


@pytest.mark.parametrize("name", ON_GRIDS)
@pytest.mark.parametrize("finer", [1, 50])
def test_values_on_a_coarser_grid_than_the_bounds_return_exactly(name, finer):
    values, _ = EXACT[name]
    frame = encode(values, error_bound=ON_GRIDS[name] / finer)
    assert same_bits(decode(frame), values)
    assert len(frame) <= len(encode(values, compressor="lossless"))


@pytest.mark.parametrize("effort", ["fast", "default", "high"])
@pytest.mark.parametrize("mode", ["abs", "pwrel", "psnr", "detail"])
@pytest.mark.parametrize(
    ("shape", "dtype", "step", "origin"),
    [
        ((20, 40, 50), "f4", 0.29446269, -39.4496),
        ((300, 310), "f8", 0.03125, 0),
        ((5000,), "f2", 0.125, 0),
        ((8, 9), "f8", 1.1373355, -212.02),
        ((20, 40, 50), "i4", 13, 7202),
    ],
)
def test_so_do_they_at_any_effort_and_in_any_mode(effort, mode, shape, dtype, step, origin):
    values = (smooth(shape, "f8").round() * step + origin).astype(dtype)
    bound, wide = 0.45 * step, values.astype("f8")
    number = {
        "abs": bound,
        "pwrel": bound / np.abs(wide).max(),
        "psnr": 20 * np.log10(np.ptp(wide) * 3**0.5 / bound),
        "detail": bound / max(map(detail_of, wide.reshape(-1, *shape[-2:]))),
    }[mode]
    frame, decoded = agreed(values, error_bound=number, error_mode=mode, effort=effort)
    assert same_bits(decoded, values)
    # A frame's header is longer in some modes.
    assert len(frame) <= len(encode(values, error_bound=0, effort=effort)) + 16


def test_a_few_spikes_are_not_taken_for_a_grid():
    values = np.zeros((40, 50, 60), "f4")
    values.flat[::97] = np.random.default_rng(0).uniform(1, 1000, values.size // 97 + 1)
    for effort in ("fast", "default"):
        assert not same_bits(decode(encode(values, error_bound=0.1, effort=effort)), values)


def test_so_do_they_in_a_rewritable_frame_and_in_a_mask_of_few_edges():
    values, _ = EXACT["decimals"]
    frame = encode_as_requested(values, Request.of(error_bound=1e-4), rewritable=True)
    assert same_bits(decode(frame), values)
    steps = np.repeat(np.arange(40, dtype="f4") * np.float32(0.37) + 1, 9000)
    assert same_bits(decode(encode(steps, error_bound=0.1)), steps)


def test_values_on_a_finer_grid_than_the_bounds_are_rounded():
    values, _ = EXACT["decimals"]
    assert len(encode(values, error_bound=0.01)) < 0.7 * len(encode(values, error_bound=0))


def test_strides_change_nothing():
    values, _ = EXACT["planes with their own steps"]
    frame = exact(values)
    assert encode(np.asfortranarray(values), compressor="lossless") == frame
    assert same_bits(decode(frame, out=np.empty_like(values, order="F")), values)


@pytest.mark.parametrize(
    "name", ["multiples", "both signs", "decimals that are a bit off", "few levels"]
)
def test_a_forged_byte_is_refused_or_decodes_alike_on_every_processor(name):
    assert count_refused(exact(EXACT[name][0])) > 20
