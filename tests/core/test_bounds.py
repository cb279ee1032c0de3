"""Every finite value is within the bound, and all else is exact, for every codec and option."""

import ctypes
import ctypes.util
import math
import platform

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from pysz import sz, szConfig

import sz3_split
from sz3_split import rans
from sz3_split.core.binding.parts import exp

from reference import container as reference_container
from support import (
    CODECS,
    INTEGER_TYPES,
    LOSSY,
    TYPES,
    assert_promises,
    bound_for,
    harness,
    needs_data,
    read,
    round_trip,
    same_bits,
    smooth,
    spline_samples,
)
from support.core import log
from support.hard_inputs import HARD_INPUTS, F


@pytest.mark.parametrize("entropy", ["none", "rans"])
@pytest.mark.parametrize("compressor", LOSSY)
@pytest.mark.parametrize("name", HARD_INPUTS)
def test_hard_input(name, compressor, entropy):
    values, bound, keywords = HARD_INPUTS[name]
    round_trip(values, error_bound=bound, compressor=compressor, entropy=entropy, **keywords)


@pytest.mark.parametrize("name", HARD_INPUTS)
def test_lossless_keeps_every_bit(name):
    round_trip(HARD_INPUTS[name][0], compressor="lossless")


@pytest.mark.parametrize("compressor", CODECS)
def test_noise_is_not_expanded(compressor):
    noise = np.random.default_rng(0).integers(-(2**31), 2**31, (64, 64, 64), "i4")
    assert round_trip(noise, **bound_for(compressor, 1e-3)) <= 1.01 * noise.nbytes + 4096


def plain_pysz_size(values, bound):
    config = szConfig()
    config.absErrorBound = bound
    return sz.compress(values, config)[0].size


def test_a_line_compresses_as_well_as_with_plain_pysz():
    line = smooth((130, 160, 150)).reshape(-1)
    assert round_trip(line, error_bound=0.05, compressor="sz3") <= 1.05 * plain_pysz_size(
        line, 0.05
    )


@pytest.mark.parametrize("compressor", LOSSY)
@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("logscale", [False, True])
def test_every_type_is_really_compressed(compressor, dtype, logscale):
    values = smooth((20, 40, 50), dtype) + np.dtype(dtype).type(5)
    size = round_trip(
        values, error_bound=0.1 if logscale else 4, compressor=compressor, logscale=logscale
    )
    assert size < 0.75 * rans.encode([values])[0].size


@pytest.mark.parametrize("compressor", ["sz3", "spline"])
def test_integers_under_bound_1_are_still_predicted(compressor):
    ramp = np.add.outer(np.arange(300) ** 2, np.arange(300) * 37).astype("i4")
    predicted = round_trip(ramp, error_bound=0.5, compressor=compressor)
    assert predicted < rans.encode([ramp])[0].size / 4


@pytest.mark.parametrize("offset", [0, -50, 1e6, 1e10, -3e12])
@pytest.mark.parametrize("scale", [2.0**-93, 1, 2.0**90, 2.0**110])
def test_doubles_keep_the_bound_on_both_sides_of_being_coded_as_floats(offset, scale):
    values = (np.random.default_rng(0).random((9, 40, 50)) * 100 + offset) * scale
    for bound in (1e-3, 3.06e-3, 3.2e-3, 0.5, 1.5, 300):
        round_trip(values, error_bound=bound * scale, compressor="spline")


def test_coding_doubles_as_floats_costs_little_and_keeps_a_background_of_zeros():
    values = smooth((30, 100, 100), "f8") - 60
    size = round_trip(values, error_bound=0.004, compressor="spline")
    assert reference_container.decode(read("trip.szsplit"))[1] == [6 | 128]
    assert size < 1.01 * spline_samples.encode(values, 0.004).size + 300
    values[:] = 0
    values[-1, -1, -1] = 1
    sz3_split.compress(values, "zeros", error_bound=0.004, compressor="spline")
    assert not sz3_split.decompress("zeros")[:5].any()


@pytest.mark.parametrize("compressor", LOSSY)
@pytest.mark.parametrize(("dtype", "fill"), [("f4", 9.96921e36), ("f8", -1e20)])
def test_a_huge_undeclared_fill_value_costs_no_more_than_a_declared_one(compressor, dtype, fill):
    values = smooth((20, 60, 70), dtype)
    values[values > 90] = fill
    coding = {"error_bound": 0.1, "compressor": compressor}
    assert round_trip(values, **coding) <= round_trip(values, fill_value=fill, **coding)


def test_entropy_stage_shrinks_zfp_and_never_costs():
    values = smooth((32, 64, 64))
    sizes = {
        (compressor, entropy): round_trip(
            values, error_bound=1, compressor=compressor, entropy=entropy
        )
        for compressor in LOSSY
        for entropy in ("none", "rans")
    }
    assert sizes["zfp", "rans"] < sizes["zfp", "none"]
    assert all(sizes[name, "rans"] <= sizes[name, "none"] for name in LOSSY)


@st.composite
def cases(draw):
    dtype = np.dtype(draw(st.sampled_from(["float32", "float64"] * 4 + INTEGER_TYPES)))
    shape = draw(
        arrays.array_shapes(min_dims=1, max_dims=4, max_side=draw(st.sampled_from([3, 19])))
    )
    values = smooth(shape, dtype, draw(st.integers(0, 9)))
    scale = 1.0
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        scale = 2.0 ** draw(st.integers(limits.minexp - 20, limits.maxexp - 9) | st.just(0))
        values = ((values.astype(float) - draw(st.sampled_from([0, 50]))) * scale).astype(dtype)
    else:
        scale = 2 ** draw(st.integers(0, 8 * dtype.itemsize - 8))
        values = values * dtype.type(scale) + draw(
            arrays.from_dtype(dtype) | st.just(dtype.type(0))
        )
    # Any bit pattern, in a few places or in many.
    oddities = draw(arrays.arrays(dtype, draw(st.integers(0, 3))))
    for offset, oddity in enumerate(oddities):
        values.reshape(-1)[offset :: draw(st.sampled_from([2, 7, 1000]))] = oddity
    logscale = draw(st.booleans())
    bound = draw(st.sampled_from([0, 1e-15, 1e-7, 1e-3, 0.1, 1, 30])) * (1 if logscale else scale)
    fill = values.flat[0].item() if draw(st.booleans()) else None
    depth = draw(st.sampled_from([None, 1, 4]))
    return values, {"error_bound": bound, "logscale": logscale, "fill_value": fill, "depth": depth}


@pytest.mark.parametrize("compressor", LOSSY)
@settings(max_examples=300)
@given(case=cases())
def test_any_volume_keeps_the_promises(compressor, case):
    values, keywords = case
    round_trip(values, compressor=compressor, **keywords)
    assert sz3_split.verify("trip.szsplit", values).bound_holds


@needs_data
@pytest.mark.parametrize("compressor", LOSSY)
def test_real_volumes(compressor):
    for entry, values in harness.real_volumes():
        bound = 1e-3 * (entry["max"] - entry["min"])
        keywords = {"error_bound": bound, "fill_value": entry["fill_value"]}
        assert round_trip(values[:12], compressor=compressor, **keywords) < values[:12].nbytes * 0.7


@pytest.mark.skipif(platform.machine() != "x86_64", reason="sets x86's control register")
@pytest.mark.parametrize("compressor", LOSSY)
@pytest.mark.parametrize("name", ["subnormal", "subnormal on a log scale", "fill value"])
def test_a_foreign_floating_point_mode_changes_nothing(compressor, name):
    values, bound, keywords = HARD_INPUTS[name]
    keywords = keywords | {"error_bound": bound, "compressor": compressor}
    sz3_split.compress(values, "usual.szsplit", **keywords)
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    usual = (ctypes.c_uint32 * 8)()
    libm.fegetenv(usual)
    # Flush to zero, treat subnormals as zero, and round upwards.
    libm.fesetenv((ctypes.c_uint32 * 8)(*usual[:7], usual[7] | 0x8040 | 0x4000))
    try:
        flushed = not (F * np.float32(1e-39)).view("u4").any()
        sz3_split.compress(values, "foreign.szsplit", **keywords)
        decoded = sz3_split.decompress("usual.szsplit")
    finally:
        libm.fesetenv(usual)
    assert flushed
    assert read("foreign.szsplit") == read("usual.szsplit")
    assert same_bits(decoded, sz3_split.decompress("usual.szsplit"))


def test_own_logarithm_and_exponential_are_accurate():
    exponents = np.random.default_rng(0).uniform(-700, 709, 100_000)
    values = np.append(np.exp(exponents), [5e-324, 1e-310, 1.0, np.finfo(float).max])
    np.testing.assert_allclose(log(values), np.log(values), rtol=1e-15)
    np.testing.assert_allclose(exp(exponents), np.exp(exponents), rtol=1e-15)
    assert exp([-1e9, 1e9]).tolist() == [0, math.inf]


def test_the_check_of_the_promises_can_fail():
    for bound, keywords in ((1e-3, {}), (1e-3, {"logscale": True}), (0, {})):
        with pytest.raises(AssertionError):
            assert_promises(F, F * np.float32(math.exp(2e-3)), bound, **keywords)
