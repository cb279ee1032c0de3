"""The GPU's spline against the CPU's: on a card, and emulated with 32 and with 64 lanes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sz3_split.errors import DamageError, UsageError
from sz3_split.gpu import runtime
from sz3_split.gpu.backends import current_gpu

from support import bare_spline as spline
from support.rans_samples import damaged_copies, same
from support.spline_samples import (
    GOLDEN,
    Case,
    all_cases,
    as_type_of,
    decode,
    digest,
    encode,
    encode_all,
    field_of,
    hard_cases,
    random_case,
    rough,
    streams_of_version_1,
)


def decode_on_gpu(cupy, streams, cases, version=2):
    fields = [
        field_of(case, cupy.empty(case.values.shape, f"f{case.values.itemsize}")) for case in cases
    ]
    spline.decode(list(zip(fields, streams, strict=True)), current_gpu(), version)
    return [
        as_type_of(case.values, field.values.get())
        for case, field in zip(cases, fields, strict=True)
    ]


def check_against_cpu(cupy, cases):
    """Codes the cases as one batch, and returns their digests."""
    streams, expected = encode_all(cases, current_gpu(), cupy.asarray), encode_all(cases)
    for index, stream in enumerate(streams):
        assert same(stream.get(), expected[index]), index
    outs = decode_on_gpu(cupy, map(cupy.asarray, expected), cases)
    for index, out in enumerate(outs):
        assert same(out, decode(expected[index], cases[index])), index
    return list(map(digest, expected, outs))


def test_hard_inputs_give_the_golden_bytes(cupy):
    cases = all_cases()
    digests = check_against_cpu(cupy, list(cases.values()))
    assert dict(zip(cases, digests, strict=True)) == GOLDEN


def test_streams_of_version_1_decode_to_the_same_bits(cupy):
    streams, digests = zip(*streams_of_version_1().values(), strict=True)
    outs = decode_on_gpu(cupy, map(cupy.asarray, streams), hard_cases().values(), version=1)
    assert tuple(map(digest, streams, outs)) == digests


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
    assert check_against_cpu(cupy, []) == []


def test_a_stream_may_start_at_an_odd_address(cupy):
    case = hard_cases()["depth 4"]
    stream = encode(*case)
    odd = cupy.asarray(np.append(np.uint8(0), stream))[1:]
    assert same(decode_on_gpu(cupy, [odd], [case])[0], decode(stream, case))


@pytest.mark.parametrize("name", ["spikes", "wide codes", "ball"])
def test_damage_gets_the_verdict_of_the_cpu(cupy, name):
    case = all_cases()[name]
    case = case._replace(values=case.values[:3, :10].copy())
    stream = encode(*case)
    rng = np.random.default_rng(3)
    copies = list(damaged_copies(stream, rng, 20))
    for place in range(0, min(stream.size, 100), 3):
        copies.append(stream.copy())
        copies[-1][place] ^= 1 << rng.integers(8)
    refused = 0
    for damaged in copies:
        try:
            expected = decode(damaged, case)
        except DamageError:
            refused += 1
            with pytest.raises(DamageError):
                decode_on_gpu(cupy, [cupy.asarray(damaged)], [case])
        else:
            (out,) = decode_on_gpu(cupy, [cupy.asarray(damaged)], [case])
            assert np.array_equal(out, expected, equal_nan=True)
    assert 0 < refused < len(copies)


def test_a_tile_too_large_for_32_bit_offsets_is_refused(cupy):
    tile = cupy.broadcast_to(cupy.empty(1, "f4"), (2048, 1024, 1024))
    with pytest.raises(UsageError, match="too large for spline on the GPU"):
        spline.encode([spline.Task(spline.Field(tile), 0.1)], current_gpu())


def test_threads_code_at_once_on_streams_of_their_own(card):
    def work(seed):
        runtime.use_card(0)
        return check_against_cpu(card, [Case(rough((20, 100, 200), seed=seed), 0.01)] * 3)

    with ThreadPoolExecutor(4) as pool:
        assert len({digests[0] for digests in pool.map(work, range(8))}) == 8
