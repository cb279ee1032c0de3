"""sz3_split.rans on the CPU."""

import hashlib
import struct
import subprocess
import sys

import numpy as np
import pytest

from sz3_split import rans
from sz3_split.core.binding import rans as bare
from sz3_split.errors import DamageError, UsageError

from support.rans_samples import CHUNK, damaged_copies, gaussian, hard_arrays, noise, same, skewed

NUMPY_TYPES = ["?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8", "c16"]


def round_trip(array):
    return rans.decode(rans.encode([array]))[0]


@pytest.mark.parametrize("bits", [9, 10, 11, 12])
def test_a_batch_returns_bit_for_bit(bits):
    arrays = hard_arrays()
    streams = rans.encode(arrays, bits=bits)
    for array, stream, restored in zip(arrays, streams, rans.decode(streams), strict=True):
        assert same(restored, array)
        assert stream.size <= rans.max_size(array)


def test_each_item_stands_alone():
    arrays = [skewed(5000), gaussian((30, 40), "f4")]
    for array, stream in zip(arrays, rans.encode(arrays), strict=True):
        assert same(stream, rans.encode([array])[0])
        assert same(rans.decode([stream.tobytes()])[0], array)
        assert rans.describe(stream) == (array.dtype.name, array.shape)
        assert rans.max_size(rans.describe(stream)) == rans.max_size(array)


@pytest.mark.parametrize("dtype", NUMPY_TYPES)
def test_any_bits_of_any_type_return(dtype):
    array = noise(4800).view(dtype).reshape(3, -1)
    assert same(round_trip(array), array)


def test_the_head_is_as_documented():
    array = gaussian((30, 40), "f4")
    head = b"rANS" + bytes([1, 11, 2, 0]) + struct.pack("<2Q", 30, 40)
    assert rans.encode([array])[0].tobytes() == head + bare.encode(array, floats=True).tobytes()


def test_the_bytes_never_change():
    steps = np.arange(CHUNK + 70_001, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    values = (steps >> 52) * (steps >> 20 & 15) ** 2
    arrays = [np.minimum(values >> 14, 1).astype(dtype) for dtype in NUMPY_TYPES]
    arrays += [values.astype(dtype) for dtype in ("u1", "u4", "f4", "f8")]
    digest = hashlib.sha256(b"".join(stream.tobytes() for stream in rans.encode(arrays)))
    assert digest.hexdigest()[:32] == "e3a93bf36b7edac2b3c35a61cafda83d"


def test_views_and_foreign_byte_order_are_coded_by_value():
    array = gaussian((40, 50), "f4")
    unaligned = np.frombuffer(b"\0" + array.tobytes(), "f4", offset=1)
    for view in array.T, array[::-2, 3:], np.broadcast_to(array[0], (7, 50)), unaligned:
        assert same(round_trip(view), view)
    assert same(round_trip(array.astype(">f4")), array)


@pytest.mark.parametrize("mean", [1.013, 1.3, 3.5, 17, 150, 300])
def test_size_is_close_to_the_entropy(mean):
    array = skewed(2 * CHUNK, mean)
    counts = np.unique(array, return_counts=True)[1]
    entropy = -(counts * np.log2(counts / array.size)).sum() / 8
    assert rans.encode([array])[0].size <= 1.01 * entropy + 0.003 * array.size


@pytest.mark.parametrize(
    ("count", "dtype", "size"), [(1, "u1", 864), (65537, "u1", 66912), (1 << 18, "f4", 1058064)]
)
def test_the_scratch_memory_of_release_1_is_enough_for_any_shape(count, dtype, size):
    for axes in (1, 3, 32):
        assert rans.scratch_size([np.empty((1,) * (axes - 1) + (count,), dtype)]) == size


def test_constants_cost_little_and_noise_no_more_than_stated():
    constant, random = rans.encode([np.full(CHUNK, 1.5, "f4"), noise(4 * CHUNK)])
    assert constant.size == 16 + 4 * 68
    assert random.size == 4 * CHUNK + 16 + 4 * 36


def test_the_caller_may_supply_all_memory():
    arrays = [skewed(5000), gaussian(900, "f8"), np.empty(0, "i2")]
    outs = [np.empty(rans.max_size(array), np.uint8) for array in arrays]
    scratch = np.empty(rans.scratch_size(arrays), np.uint8)
    sizes = rans.encode_into(arrays, outs, scratch=scratch)
    for out, size, expected in zip(outs, sizes, rans.encode(arrays), strict=True):
        assert same(out[:size], expected)
    restored = [np.empty_like(array) for array in arrays]
    assert rans.decode_into(outs, restored, sizes=sizes, scratch=scratch).all()
    assert all(map(same, restored, arrays))
    assert not rans.decode_into(outs, restored, sizes=sizes + 2).any()


def test_an_out_of_another_type_or_shape_is_flagged():
    streams = rans.encode([skewed(600).reshape(20, 30)]) * 3
    outs = [np.empty((20, 30), "u1"), np.empty((30, 20), "u1"), np.empty((20, 30), "i1")]
    assert rans.decode_into(streams, outs).tolist() == [True, False, False]


def test_empty_batches():
    assert rans.encode([]) == rans.decode([]) == []
    assert rans.encode_into([], []).size == rans.decode_into([], []).size == 0


def test_every_cut_is_refused():
    stream = rans.encode([skewed(700).reshape(7, 100)])[0]
    for size in range(stream.size):
        with pytest.raises(DamageError, match="stream 1"):
            rans.decode([stream, stream[:size]])


def test_damage_to_coded_bytes_is_mostly_noticed():
    array = skewed(3000)
    streams = list(damaged_copies(rans.encode([array])[0], np.random.default_rng(0), flips=200))
    outs = [np.empty_like(array) for _ in streams]
    sound = rans.decode_into(streams, outs)
    wrong = [ok and not same(out, array) for ok, out in zip(sound, outs, strict=True)]
    assert np.mean(wrong) < 0.1


@pytest.mark.parametrize("shape", [(1 << 40,), (1 << 63, 1 << 63), (0, 1 << 63), (1,) * 65])
def test_an_impossible_shape_allocates_nothing(shape):
    head = b"rANS" + struct.pack(f"<BBH{len(shape)}Q", 1, 1, len(shape), *shape)
    with pytest.raises(DamageError, match="shape does not fit"):
        rans.decode([head + bytes(100)])


def test_a_newer_stream_is_named_as_such():
    with pytest.raises(DamageError, match="newer sz3_split"):
        rans.describe(b"rANS\x02\x01\0\0")


BYTES = np.zeros(100, np.uint8)
ROOM = np.zeros(400, np.uint8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rans.encode(BYTES), "must be a list"),
        (lambda: rans.decode(b"rANS"), "must be a list"),
        (lambda: rans.encode([[1, 2]]), "expected a NumPy, CuPy or PyTorch array; got list"),
        (lambda: rans.encode([np.ma.masked_equal(BYTES, 0)]), "got MaskedArray"),
        (lambda: rans.encode([np.array(["a"], object)]), "object cannot be coded"),
        (lambda: rans.encode([BYTES], bits=13), "bits must be"),
        (lambda: rans.decode([BYTES.view("f4")]), "flat uint8"),
        (lambda: rans.encode_into([BYTES], []), "expected 1 outs"),
        (lambda: rans.encode_into([BYTES], [ROOM[:121]]), "at least 122 bytes; got 121"),
        (lambda: rans.encode_into([BYTES], [ROOM[::2]]), "C order"),
        (lambda: rans.encode_into([BYTES], [bytes(400)]), "writable"),
        (lambda: rans.decode_into([BYTES], [ROOM.view(">u2")]), "native byte order"),
        (lambda: rans.decode_into([BYTES], [ROOM], sizes=np.zeros(1)), "1 int64 values"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises(UsageError, match=message):
        call()


def test_tensors_on_the_host():
    torch = pytest.importorskip("torch")
    values = torch.randn(30, 40, requires_grad=True)
    tensors = [values, values.T.bfloat16(), values[0, 0], values[:0], (values * 1j).conj()]
    streams = rans.encode(tensors)
    assert all(map(torch.equal, rans.decode(streams), tensors))
    assert same(rans.decode([streams[0].numpy()])[0], values.detach().numpy())


def test_the_cpu_needs_no_gpu_library():
    program = """
import sys, numpy
from sz3_split import rans
rans.decode(rans.encode([numpy.arange(9)]))
assert not {"cupy", "torch", "cuda"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
