"""The GPU's rANS against the CPU's: on a card, and emulated with 32 and with 64 lanes."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sz3_split import rans
from sz3_split.errors import DamageError, DeviceError, UsageError
from sz3_split.gpu import runtime

from support.gpu import needs_gpu
from support.rans_samples import (
    CHUNK,
    SEGMENT,
    damaged_copies,
    gaussian,
    hard_arrays,
    noise,
    random_array,
    same,
    skewed,
)


def check_against_cpu(cupy, arrays, bits=12):
    expected = rans.encode(arrays, bits=bits)
    on_card = [cupy.asarray(array) for array in arrays]
    streams = rans.encode(on_card, bits=bits)
    outs = [cupy.empty(rans.max_size(array), np.uint8) for array in arrays]
    sizes = rans.encode_into(on_card, outs, bits=bits).get()
    for index, restored in enumerate(rans.decode(streams)):
        assert same(streams[index].get(), expected[index]), index
        assert same(outs[index].get()[: sizes[index]], expected[index]), index
        assert same(restored.get(), arrays[index]), index


def test_hard_inputs_give_the_bytes_of_the_cpu(cupy):
    check_against_cpu(cupy, hard_arrays())


@pytest.mark.parametrize("bits", [9, 10, 11, 12])
def test_random_inputs_give_the_bytes_of_the_cpu(cupy, bits):
    rng = np.random.default_rng(bits)
    check_against_cpu(cupy, [random_array(rng, 20_000) for _ in range(8)], bits)


def test_the_halves_of_a_wavefront_keep_their_votes_apart(cupy):
    """Neighbouring segments go to lanes 0 to 31 and 32 to 63, and take words at unlike rates."""
    check_against_cpu(cupy, [np.concatenate([skewed(SEGMENT, 1.5), skewed(9000, 6)])])


@pytest.mark.parametrize("bits", [9, 12])
def test_long_inputs_give_the_bytes_of_the_cpu(card, bits):
    rng = np.random.default_rng(bits)
    arrays = [random_array(rng, 3 * CHUNK) for _ in range(40)]
    arrays += [gaussian(2 * CHUNK + SEGMENT + 1, dtype) for dtype in ("f2", "f4", "f8")]
    arrays += [skewed(4 * SEGMENT + extra) for extra in (0, 1)] + [noise(CHUNK + 1)]
    check_against_cpu(card, arrays, bits)


def test_damage_is_judged_as_on_the_cpu(cupy):
    rng = np.random.default_rng(1)
    for array in skewed(1500), gaussian(700, "f2"), skewed(600).astype("u4") * 257:
        streams = list(damaged_copies(rans.encode([array])[0], rng, flips=60))
        expected = [np.empty_like(array) for _ in streams]
        expected_sound = rans.decode_into(streams, expected)
        outs = [cupy.empty(array.shape, array.dtype) for _ in streams]
        sound = rans.decode_into([cupy.asarray(stream) for stream in streams], outs).get()
        assert sound.tolist() == expected_sound.tolist()
        assert not sound[:8].any()
        assert all(same(outs[index].get(), expected[index]) for index in np.flatnonzero(sound))


def test_a_run_of_noise_is_refused(cupy):
    stream = rans.encode([skewed(30_000, 1.1)])[0]
    stream[22:-100] = noise(stream.size - 122)
    with pytest.raises(DamageError, match="stream 0 is damaged"):
        rans.decode([cupy.asarray(stream)])


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8"])
def test_unaligned_memory_is_used_within_its_bounds(cupy, dtype):
    array = skewed(2051) if dtype == "u1" else gaussian(2051, dtype)
    expected = rans.encode([array])[0]

    def fenced(size, dtype, offset):
        whole = cupy.asarray(np.full(offset + size + 40, 77, dtype))
        fences.extend([whole[:offset], whole[offset + size :]])
        return whole[offset : offset + size]

    fences = []
    values, restored = fenced(array.size, dtype, 1), fenced(array.size, dtype, 3)
    out = fenced(rans.max_size(array), np.uint8, 2)
    scratch = fenced(rans.scratch_size([array]), np.uint8, 1)
    odd_stream = fenced(expected.size, np.uint8, 1)
    values.set(array)
    odd_stream.set(expected)

    sizes = rans.encode_into([values], [out], scratch=scratch)
    assert rans.decode_into([out], [restored], sizes=sizes, scratch=scratch).get().all()
    assert same(out.get()[: sizes.get()[0]], expected)
    assert same(restored.get(), array)
    assert same(rans.decode([odd_stream])[0].get(), array)
    assert all((fence.get() == 77).all() for fence in fences)


def test_sizes_beyond_a_stream_are_refused(cupy):
    array = skewed(1000)
    stream = cupy.asarray(rans.encode([array])[0])
    sizes = cupy.asarray(np.array([stream.size, stream.size, -1]))
    outs = [cupy.empty(1000, np.uint8) for _ in range(3)]
    sound = rans.decode_into([stream, stream[:100], stream], outs, sizes=sizes)
    assert sound.get().tolist() == [True, False, False]


def test_unusable_memory_is_refused(cupy):
    array, out = cupy.asarray(skewed(1000)), cupy.empty(2000, np.uint8)
    with pytest.raises(UsageError, match="even address"):
        rans.encode_into([array], [out[1:]])
    with pytest.raises(UsageError, match="scratch must hold at least"):
        rans.encode_into([array], [out], scratch=cupy.empty(1000, np.uint8))
    with pytest.raises(UsageError, match="CuPy on GPU 0 and NumPy on the host"):
        rans.encode([array, skewed(10)])


def test_host_arrays_pass_through_the_card_from_many_threads(cupy):
    def round_trip(seed):
        runtime.use_card(seed)
        check_against_cpu(
            cupy, [gaussian(3000 + seed, "f4", seed), skewed(2000, seed=seed), np.empty(0, "f8")]
        )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(round_trip, range(4)))


@pytest.mark.parametrize("dtype", ["u1", "f2"])
def test_an_item_past_4_gib(card, dtype):
    period = 7 * CHUNK + 12345
    # Nearly incompressible, so that the stream passes 4 GiB too.
    pattern = skewed(period, 70) if dtype == "u1" else gaussian(period, dtype)
    array = np.tile(pattern, (5 << 30) // pattern.nbytes)
    on_card = card.asarray(array)
    out = card.empty(rans.max_size(array), np.uint8)
    stream = out[: int(rans.encode_into([on_card], [out])[0])]
    assert stream.size > 1 << 32
    assert (stream == card.asarray(rans.encode([array])[0])).all()
    assert (rans.decode([stream])[0] == on_card).all()


@needs_gpu
def test_work_is_queued_on_the_callers_stream_without_waiting():
    cupy = runtime.cupy()
    array = gaussian(300_000, "f4")
    with cupy.cuda.Stream(non_blocking=True) as stream:
        source, values = cupy.asarray(array), cupy.zeros(array.size, array.dtype)
        out, restored = cupy.empty(rans.max_size(array), np.uint8), cupy.empty_like(values)
        scratch = cupy.empty(rans.scratch_size([array]), np.uint8)

        def round_trip():
            sizes = rans.encode_into([values], [out], scratch=scratch)
            return rans.decode_into([out], [restored], sizes=sizes, scratch=scratch)

        round_trip()
        values[...] = values
        stream.synchronize()
        # The stream stands still until the gate opens, so a call that waited would time out.
        gate, opened_in_time = threading.Event(), []
        stream.launch_host_func(lambda _: opened_in_time.append(gate.wait(10)), None)
        values[...] = source
        sound = round_trip()
        gate.set()
        assert sound.get().all()
        assert opened_in_time == [True]
        assert same(restored.get(), array)


@needs_gpu
@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "float16", "float32", "float64"])
def test_tensors_are_coded_on_the_current_stream_of_pytorch(dtype):
    torch = pytest.importorskip("torch")
    host = (torch.randn(300, 1001).abs() * 9).to(getattr(torch, dtype))
    for stream in torch.cuda.default_stream(), torch.cuda.Stream():
        with torch.cuda.stream(stream):
            source = host.cuda()
            tensor = torch.zeros_like(source)
            torch.cuda._sleep(20_000_000)
            tensor.copy_(source)
            streams = rans.encode([tensor, tensor.T, tensor[:0]])
            restored = rans.decode(streams)
            assert all(result.is_cuda for result in streams + restored)
            expected = [host, host.T, host[:0]]
            assert all(map(torch.equal, [result.cpu() for result in restored], expected))
            assert all(
                map(torch.equal, [result.cpu() for result in streams], rans.encode(expected))
            )


@needs_gpu
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_running_out_of_memory_is_explained(library):
    module = pytest.importorskip(library)
    one = module.zeros(1) if library == "cupy" else module.zeros(1, device="cuda")
    with pytest.raises(DeviceError, match="out of memory"):
        rans.encode([module.broadcast_to(one, (1 << 40,))])
