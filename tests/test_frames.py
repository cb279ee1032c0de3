"""`encode` and `decode`: every type, shape and stride, against the promises and the format."""

import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xxhash
from hypothesis import given, settings
from hypothesis import strategies as st

import sz3_split
from sz3_split import DamageError, UsageError, decode, encode
from sz3_split.core.binding.device import HOST
from sz3_split.frames import encode_as_requested
from sz3_split.requests.request import Request

from reference import frame as reference
from support import ALL_TYPES, assert_promises, same_bits, smooth
from support.core import checksums, flushing_to_zero_and_rounding_up, on_every_instruction_set
from support.frames import FRAME_INPUTS, field_of
from support.hard_inputs import SIGNALLING_NAN, F


def round_trip(values, bound, **keywords):
    frame = on_every_instruction_set(
        lambda: np.frombuffer(encode(values, error_bound=bound, **keywords), np.uint8)
    ).tobytes()
    decoded = on_every_instruction_set(lambda: decode(frame))
    fills = np.ravel(keywords.get("fill_value", ()))
    assert_promises(values, decoded, bound, logscale=keywords.get("logscale", False), fills=fills)
    assert len(frame) <= values.nbytes + 64
    with np.errstate(all="ignore"):
        assert same_bits(reference.decode(frame)[0], decoded)
    return frame


@pytest.mark.parametrize("name", FRAME_INPUTS)
def test_hard_input(name):
    values, bound, keywords = FRAME_INPUTS[name]
    round_trip(values, bound, **keywords)
    assert same_bits(decode(encode(values, compressor="lossless")), values)


@pytest.mark.parametrize("logscale", [False, True])
@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_every_type_is_really_compressed(dtype, logscale):
    values = field_of((12, 30, 50), dtype)
    frame = round_trip(values, 0.1 if logscale else 4, logscale=logscale)
    assert len(frame) < 0.75 * len(encode(values, compressor="lossless"))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("logscale", [False, True])
def test_every_16_bit_float_keeps_its_bound(dtype, logscale):
    values = np.arange(2**16, dtype="u2").view(dtype).reshape(256, 256)
    with np.errstate(all="ignore"):
        for bound in (1e-7, 3e-4, 0.01, 0.7, 33):
            frame = encode(values, error_bound=bound, logscale=logscale)
            assert_promises(values, decode(frame), bound, logscale=logscale)


@pytest.mark.parametrize(
    "shape",
    [
        (),
        (0,),
        (3, 0, 2**40),
        (1,),
        (1,) * 32,
        (2,) * 11 + (1,) * 21,
        (3, 1, 4, 2, 5, 20),
        (70, 1, 1, 1, 1, 9),
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", ["f4", "c16", "u1"])
def test_any_shape(shape, dtype):
    round_trip(abs(99 * np.sin(np.arange(math.prod(shape)) / 9)).astype(dtype).reshape(shape), 0.01)


def test_numbers_and_lists_are_arrays():
    assert decode(encode(2.5, error_bound=1))[()] == 2.5
    assert decode(encode(np.int16(7), error_bound=1)).dtype == np.int16
    assert decode(encode([[1, 2]], error_bound=0)).tolist() == [[1, 2]]


@pytest.mark.parametrize("keywords", [{}, {"logscale": True}, {"fill_value": 7}])
def test_a_large_array_is_several_tiles(keywords):
    values = np.where(smooth((37, 251, 259)) > 110, np.float32(7), smooth((37, 251, 259)))
    frame = encode(values, error_bound=0.05, **keywords)
    decoded = decode(frame)
    assert_promises(
        values, decoded, 0.05, logscale="logscale" in keywords, fills=keywords.get("fill_value", ())
    )
    if not keywords:
        found, payloads = reference.decode(frame)
        assert same_bits(found, decoded)
        assert len(payloads) == 2


def views_like(values):
    """Empty arrays of the same shape and type, laid out in many ways."""
    shape, dtype = values.shape, values.dtype
    yield np.empty(shape[::-1], dtype).T
    yield np.empty([n + 4 for n in shape], dtype)[(slice(2, -2),) * values.ndim]
    yield np.empty([2 * n for n in shape], dtype)[(slice(None, None, -2),) * values.ndim]
    yield np.empty(values.nbytes + 1, "u1")[1:].view(dtype).reshape(shape)
    yield np.empty(shape, [("before", "u1"), ("values", dtype)])["values"]
    yield np.empty(shape, dtype.newbyteorder(">"))


@pytest.mark.parametrize("shape", [(6, 21, 40), (50, 3), (2, 3, 2, 3, 2, 17)], ids=str)
@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "c8"])
@pytest.mark.parametrize(
    "keywords",
    [{"error_bound": 2}, {"error_bound": 2, "fill_value": 60}, {"compressor": "lossless"}],
)
def test_strides_change_nothing(shape, dtype, keywords):
    values = np.rint(field_of(shape, dtype)).astype(dtype)
    frame = encode(values, **keywords)
    for view in views_like(values):
        view[...] = values
        assert encode(view, **keywords) == frame
        view[...] = 0
        assert decode(frame, out=view) is view
        assert same_bits(view.astype(dtype), decode(frame))


def test_a_broadcast_array_is_read_and_the_gaps_of_out_are_left_alone():
    values = np.broadcast_to(smooth((1, 30, 40)), (9, 30, 40))
    assert encode(values, error_bound=0.1) == encode(values.copy(), error_bound=0.1)
    whole = np.full((13, 34, 44), 77, "f4")
    decode(encode(values, error_bound=0.1), out=whole[2:-2, 2:-2, 2:-2])
    whole[2:-2, 2:-2, 2:-2] = 77
    assert (whole == 77).all()


@pytest.mark.parametrize("dtype", ["f4", "i4", "c8"])
@pytest.mark.parametrize(("mode", "number"), [("rel", 0.04), ("pwrel", 0.05), ("psnr", 30)])
def test_error_modes(dtype, mode, number):
    values = field_of((9, 30, 40), dtype)
    values[0, :5] = 9999
    decoded = decode(encode(values, error_bound=number, error_mode=mode, fill_value=9999))
    known = values != 9999
    errors = np.abs(values[known].astype("c16") - decoded[known])
    span = max(np.ptp(values[known].real), np.ptp(values[known].imag))
    assert same_bits(decoded[~known], values[~known])
    assert errors.any()
    if mode == "psnr":
        assert 20 * math.log10(span / math.sqrt(np.mean(errors**2))) >= number
    else:
        assert (errors <= number * (span if mode == "rel" else np.abs(values[known]))).all()


@pytest.mark.parametrize("mode", ["abs", "rel", "pwrel", "psnr"])
def test_a_frame_decodes_as_a_container_does(mode):
    values = smooth((20, 30, 40))
    keywords = {
        "error_bound": 60 if mode == "psnr" else 0.01,
        "error_mode": mode,
        "compressor": "spline",
    }
    sz3_split.compress(values, "c", **keywords)
    assert same_bits(decode(encode(values, **keywords)), sz3_split.decompress("c"))


@pytest.mark.parametrize("count", [1, 40, 41, 255, 256, 70_000])
@pytest.mark.parametrize("hole", [np.float16(-99), SIGNALLING_NAN, np.float64(-99), np.int16(-99)])
def test_holes_that_are_all_alike_become_a_marker(hole, count):
    values = np.concatenate([np.full(count, hole), np.arange(3, 2000).astype(hole.dtype)])
    frame = encode(values, error_bound=2, fill_value=-99)
    found, (flags,) = reference.decode(frame)
    assert flags & 512
    assert same_bits(found, decode(frame))
    assert same_bits(found[:count], values[:count])


@pytest.mark.parametrize("hole", [np.nan, SIGNALLING_NAN, np.inf, [np.nan, -np.nan, -99] * 11])
def test_what_a_hole_holds_has_no_effect_on_the_other_values(hole):
    values = field_of((9, 20, 33), "f4")
    is_hole = values > np.median(values)
    filled, holed = (np.where(is_hole, np.float32(one), values) for one in (-99, hole))
    wanted = decode(round_trip(filled, 0.01, fill_value=-99))
    found = decode(round_trip(holed, 0.01, fill_value=-99))
    assert same_bits(found, np.where(is_hole, holed, wanted))


def test_an_undeclared_fill_value_does_not_wreck_a_range():
    values = np.where(F < 0.1, np.float32(1e20), F)
    assert_promises(values, decode(encode(values, error_bound=0.01, error_mode="rel")), 0.01)
    allowed = encode(values, error_bound=0.01, error_mode="rel", allow_outliers=True)
    assert np.abs(decode(allowed) - values).max() > 0.1
    rounded = np.where(F < 0.1, float(np.float32(-99.9)), F.astype("f8"))
    found = decode(encode(rounded, error_bound=0.01, error_mode="rel", fill_value=-99.9))
    assert_promises(rounded, found, 0.01, fills=[np.float32(-99.9)])


@pytest.mark.parametrize(
    ("array", "keywords", "message"),
    [
        (F, {}, "error_bound. is missing"),
        (F, {"error_bound": -1}, "finite number, 0 or more"),
        (F, {"error_bound": 1, "compressor": "sz3"}, "choose from spline, lossless"),
        (F, {"error_bound": 1, "fill_value": 1e300}, "float32 cannot hold"),
        (F, {"error_bound": 1, "fill_value": range(17)}, "the limit is 16"),
        (F > 0, {"error_bound": 1}, "holds bool; the types that work"),
        (np.ma.masked_less(F, 0.5), {"error_bound": 1}, "would lose its mask"),
        (np.zeros((1,) * 33), {"error_bound": 1}, "up to 32 axes"),
        ("text", {"error_bound": 1}, "expected a NumPy, CuPy or PyTorch array"),
    ],
)
def test_bad_arguments_are_named(array, keywords, message):
    with pytest.raises(UsageError, match=message):
        encode(array, **keywords)


def test_a_frame_may_be_any_bytes_and_out_must_suit_it():
    frame = encode(F, error_bound=0.01)
    spread = np.repeat(np.frombuffer(frame, "u1"), 2)[::2]
    for form in (bytearray(frame), memoryview(frame), spread, memoryview(spread)):
        assert same_bits(decode(form), decode(frame))
    for out in (np.empty(F.shape, "f8"), np.empty(F.size, "f4")):
        with pytest.raises(UsageError, match=r"holds \(16, 16, 16\) of float32, but out is"):
            decode(frame, out)
    with pytest.raises(UsageError, match="read-only or broadcast"):
        decode(frame, np.broadcast_to(F[0], F.shape))
    with pytest.raises(UsageError, match="frame is a str"):
        decode("frame.bin")


def test_every_cut_and_flipped_bit_is_refused():
    frame = encode(np.where(F[:3] < 0.1, np.nan, F[:3]), error_bound=0.1)
    copies = [frame[:size] for size in range(len(frame))] + [frame + b"\0"]
    for bit in range(8 * len(frame)):
        copies.append(bytearray(frame))
        copies[-1][bit // 8] ^= 1 << bit % 8
    for damaged in copies:
        with pytest.raises(DamageError, match="damaged or cut short"):
            decode(damaged)


@pytest.mark.parametrize("field", range(4, 8))
def test_a_newer_frame_is_not_called_damaged(field):
    body = bytearray(encode(F, error_bound=0.1)[:-8])
    body[field] = 99
    with pytest.raises(sz3_split.Error, match="upgrade sz3_split") as caught:
        decode(body + reference.checksum(body))
    assert not isinstance(caught.value, DamageError)


def test_the_checksum_is_xxh3():
    data = np.random.default_rng(0).integers(0, 256, 40_000, np.uint8)
    sizes = np.array([*range(300), 1023, 1024, 1025, 1088, 2048, 2049, 39_000])
    starts, seeds = sizes % 7, np.random.default_rng(1).integers(0, 2**64, sizes.size, np.uint64)
    found = on_every_instruction_set(lambda: checksums(HOST, data, starts, sizes, seeds))
    runs = zip(starts, sizes, seeds.tolist(), strict=True)
    assert found.tolist() == [
        xxhash.xxh3_64_intdigest(data[at : at + n], seed) for at, n, seed in runs
    ]


def test_threads_and_a_foreign_floating_point_mode_change_nothing():
    def work(name):
        values, bound, keywords = FRAME_INPUTS[name]
        frame = encode(values, error_bound=bound, **keywords)
        return frame, decode(frame).tobytes()

    expected = list(map(work, FRAME_INPUTS))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, FRAME_INPUTS)) == expected
    with flushing_to_zero_and_rounding_up():
        found = list(map(work, FRAME_INPUTS))
    assert found == expected


def test_no_thread_is_started_and_no_file_is_left_open():
    encode(F, error_bound=1)
    before = threading.active_count(), os.listdir("/proc/self/task"), os.listdir("/proc/self/fd")
    decode(encode(smooth((40, 250, 250)), error_bound=0.1))
    assert (
        threading.active_count(),
        os.listdir("/proc/self/task"),
        os.listdir("/proc/self/fd"),
    ) == before


@settings(max_examples=150)
@given(
    st.sampled_from(ALL_TYPES),
    st.booleans(),
    st.sampled_from([1e-7, 1e-5, 3e-3, 0.3, 2, 50]),
    st.integers(0, 999),
)
def test_a_rewritable_frame_keeps_its_bound_through_any_rewrites(dtype, logscale, bound, seed):
    random, original = np.random.default_rng(seed), field_of((6, 9, 20), dtype)
    if original.dtype.kind != "u":
        original -= original.dtype.type(60)
    request = Request.of(error_bound=bound, compressor="spline", logscale=logscale, fill_value=(5,))
    chunk, written = np.full_like(original, 5), np.zeros(original.shape, bool)
    for _ in range(8):
        part = random.random(original.shape) < 0.2
        chunk[part], written[part] = original[part], True
        frame = encode_as_requested(chunk, request, rewritable=True)
        chunk = decode(frame)
        assert_promises(
            original[written], chunk[written], bound, logscale=logscale, fills=[5], overwritten=True
        )
    with np.errstate(all="ignore"):
        assert same_bits(reference.decode(frame)[0], chunk)


def test_without_the_grid_rewrites_would_add_up():
    original, request = smooth((32, 20, 30)), Request.of(error_bound=0.5, compressor="spline")
    worst = {}
    for rewritable in (False, True):
        chunk = np.zeros_like(original)
        for plane in range(32):
            chunk[plane] = original[plane]
            frame = encode_as_requested(chunk, request, rewritable=rewritable)
            chunk = decode(frame)
        worst[rewritable] = np.abs(chunk - original).max()
    assert worst[True] <= 0.5 < worst[False]
    assert len(frame) < original.nbytes / 10


@pytest.mark.parametrize("call", [sz3_split.open, sz3_split.decompress, sz3_split.verify])
def test_a_frame_given_as_a_container_is_named(call, folder):
    (folder / "saved").write_bytes(encode(smooth((9, 20)), error_bound=0.1))
    with pytest.raises(UsageError, match="is a frame, not a container"):
        call("saved")
