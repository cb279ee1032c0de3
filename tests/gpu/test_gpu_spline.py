"""The GPU's spline against the CPU's: on a card, and emulated with 32 and with 64 lanes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sz3_split.core.binding import spline as cpu
from sz3_split.errors import DamageError, UsageError
from sz3_split.gpu import runtime
from sz3_split.gpu import spline as gpu

from support.rans_samples import damaged_copies, same
from support.spline_samples import GOLDEN, Case, digest, hard_cases, long_cases, random_case, rough


def check_against_cpu(cupy, cases):
    """Codes the cases as one batch, and returns their digests."""
    tiles = [cupy.asarray(case.values) for case in cases]
    holes = [None if case.holes is None else cupy.asarray(case.holes) for case in cases]
    streams = gpu.encode(tiles, [case.bound for case in cases], holes)
    expected = [cpu.encode(*case) for case in cases]
    for index, stream in enumerate(streams):
        assert same(stream.get(), expected[index]), index

    outs = [cupy.empty(tile.shape, tile.dtype) for tile in tiles]
    gpu.decode([cupy.asarray(stream) for stream in expected], outs)
    for index, out in enumerate(outs):
        assert same(out.get(), decoded_by_cpu(expected[index], out)), index
    return [digest(stream.get(), out.get()) for stream, out in zip(streams, outs, strict=True)]


def decoded_by_cpu(stream, like):
    out = np.empty(like.shape, like.dtype)
    cpu.decode(stream, out)
    return out


def test_hard_inputs_give_the_golden_bytes(cupy):
    cases = hard_cases() | long_cases()
    digests = check_against_cpu(cupy, list(cases.values()))
    assert dict(zip(cases, digests, strict=True)) == GOLDEN


def test_random_inputs_give_the_bytes_of_the_cpu(cupy):
    rng = np.random.default_rng(1)
    check_against_cpu(cupy, [random_case(rng, 30_000) for _ in range(16)])


def test_long_inputs_give_the_bytes_of_the_cpu(card):
    rng = np.random.default_rng(2)
    cases = [random_case(rng, 3_000_000) for _ in range(40)]
    check_against_cpu(card, [*cases, Case(rough((32, 128, 512)), 0.01)])


def test_a_tile_with_more_segments_than_a_block_has_threads(card):
    check_against_cpu(card, [Case(np.tile(rough((65, 128, 128)), (4, 4, 4)), 0.1)])


def test_an_empty_batch(cupy):
    assert gpu.encode([], [], []) == []
    gpu.decode([], [])


def test_a_stream_may_start_at_an_odd_address(cupy):
    case = hard_cases()["depth 4"]
    stream = cpu.encode(*case)
    out = cupy.empty(case.values.shape, case.values.dtype)
    gpu.decode([cupy.asarray(np.append(np.uint8(0), stream))[1:]], [out])
    assert same(out.get(), decoded_by_cpu(stream, out))


@pytest.mark.parametrize("name", ["spikes", "wide codes"])
def test_damage_gets_the_verdict_of_the_cpu(cupy, name):
    values, bound, _ = hard_cases()[name]
    values = values[:3, :10].copy()
    stream = cpu.encode(values, bound)
    rng = np.random.default_rng(3)
    copies = list(damaged_copies(stream, rng, 20))
    for place in range(0, 100, 3):
        copies.append(stream.copy())
        copies[-1][place] ^= 1 << rng.integers(8)
    out = cupy.empty(values.shape, values.dtype)
    refused = 0
    for damaged in copies:
        try:
            expected = decoded_by_cpu(damaged, out)
        except DamageError:
            refused += 1
            with pytest.raises(DamageError):
                gpu.decode([cupy.asarray(damaged)], [out])
        else:
            gpu.decode([cupy.asarray(damaged)], [out])
            assert np.array_equal(out.get(), expected, equal_nan=True)
    assert 0 < refused < len(copies)


def test_a_tile_too_large_for_32_bit_offsets_is_refused(cupy):
    tile = np.broadcast_to(np.float32(0), (2048, 1024, 1024))
    with pytest.raises(UsageError, match="too large for spline on the GPU"):
        gpu.encode([tile], [0.1], [None])


def test_threads_code_at_once_on_streams_of_their_own(card):
    def work(seed):
        runtime.use_card(0)
        return check_against_cpu(card, [Case(rough((20, 100, 200), seed=seed), 0.01)] * 3)

    with ThreadPoolExecutor(4) as pool:
        assert len({digests[0] for digests in pool.map(work, range(8))}) == 8
