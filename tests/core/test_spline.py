"""The spline codec on the CPU, against its promises, its golden bytes and its specification."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sz3_split.errors import DamageError

from reference import spline as reference
from reference import spline_1 as reference_1
from support import bare_spline as spline
from support.core import flushing_to_zero_and_rounding_up, on_every_instruction_set
from support.rans_samples import same
from support.spline_samples import (
    GOLDEN,
    TYPES,
    Case,
    all_cases,
    assert_keeps_bound,
    decode,
    digest,
    encode,
    flat_cases,
    hard_cases,
    limits_of,
    random_case,
    rough,
    scrambled,
    streams_of_version_1,
)

CASES = all_cases()


def round_trip(case):
    stream = on_every_instruction_set(lambda: encode(*case))
    decoded = on_every_instruction_set(lambda: decode(stream, case))
    assert_keeps_bound(case, decoded)
    return stream, decoded


def assert_as_specified(case, stream, decoded):
    specified = reference.decode(stream.tobytes(), decoded.shape, decoded.dtype, limits_of(case))
    assert same(specified, decoded)


def bits_a_value(*case):
    return 8 * encode(*case).size / case[0].size


@pytest.mark.parametrize("name", CASES)
def test_hard_inputs_give_the_golden_bytes(name):
    stream, decoded = round_trip(CASES[name])
    assert digest(stream, decoded) == GOLDEN[name]
    assert_as_specified(CASES[name], stream, decoded)


@pytest.mark.parametrize("name", hard_cases())
def test_streams_of_version_1_decode_to_the_same_bits(name):
    stream, expected = streams_of_version_1()[name]
    decoded = on_every_instruction_set(lambda: decode(stream, CASES[name], version=1))
    assert digest(stream, decoded) == expected
    assert same(reference_1.decode(stream.tobytes(), decoded.shape, decoded.dtype), decoded)


@pytest.mark.parametrize("seed", range(4))
def test_random_inputs_decode_as_specified(seed):
    rng = np.random.default_rng(seed)
    for _ in range(25):
        case = random_case(rng, 20_000)
        assert_as_specified(case, *round_trip(case))


def test_long_random_inputs_keep_the_bound():
    rng = np.random.default_rng(4)
    for _ in range(60):
        round_trip(random_case(rng, 1_000_000))


def test_every_small_shape():
    for index, shape in enumerate(itertools.product((1, 2, 3), (1, 2, 5), (1, 4, 7), range(1, 20))):
        round_trip(Case(rough(shape, TYPES[index % len(TYPES)]), 1.0))


@pytest.mark.parametrize("smoothest_axis", range(4))
@pytest.mark.parametrize("length", [2047, 2049, 2060, 4096, 4099, 8200])
def test_rows_longer_than_the_cpu_takes_at_once(smoothest_axis, length):
    shape = [3, 3, 4, length]
    across = [1 if axis == smoothest_axis else n for axis, n in enumerate(shape)]
    round_trip(Case((50 * scrambled(across) + scrambled(shape)).astype("f4"), 0.01))


@pytest.mark.parametrize("name", flat_cases())
def test_flat_tiles_take_the_flat_form(name):
    assert encode(*CASES[name]).size % 2 == 1


def test_zeros_with_one_spike_take_a_few_bytes():
    assert encode(*CASES["one spike"]).size < 25


def test_a_large_hole_costs_next_to_nothing():
    values = rough((8, 100, 200))
    holes = np.zeros(values.shape, bool)
    holes[..., 93:] = True
    assert encode(values, 0.01, holes).size < 1.15 * encode(values[..., :93], 0.01).size


def test_no_holes_and_an_empty_mask_give_the_same_bytes():
    values = rough((6, 40, 50))
    assert same(encode(values, 0.02), encode(values, 0.02, values < -1e9))


def test_white_noise_costs_little_more_than_its_entropy():
    noise = np.random.default_rng(0).standard_normal((16, 64, 128))
    entropy = np.log2(np.sqrt(2 * np.pi * np.e) / 0.1)
    assert entropy < bits_a_value(noise, 0.05) < entropy + 0.3


def test_a_rough_axis_costs_no_more_than_separate_planes():
    planes = np.stack([rough((96, 128), seed=7 * seed) for seed in range(16)])
    separately = sum(encode(plane, 0.05).size for plane in planes)
    for axis in range(3):
        assert encode(np.moveaxis(planes, 0, axis), 0.05).size < separately


def test_lossless_integers_are_predicted():
    ramp = np.add.outer(np.arange(200) ** 2, 1000 * np.arange(300)).astype("i4")
    assert bits_a_value(ramp, 0.0) < 0.5


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_values_that_all_escape_grow_by_a_hundredth_at_most(dtype):
    values = np.ldexp(scrambled((100_000,)) - 0.5, np.arange(100_000) % 200 - 100).astype(dtype)
    assert bits_a_value(values, 0.0) < 1.01 * 8 * values.itemsize


def test_views_are_coded_by_value():
    values = rough((12, 30, 44))[::2, ::3, 3:]
    stream = spline.encode([spline.Task(spline.Field(values), 0.1)])[0]
    assert same(stream, encode(values, 0.1))
    out = np.zeros((41, 10, 12), "f4").T[::2]
    spline.decode([(spline.Field(out), stream)])
    assert same(out, decode(stream, Case(values, 0.1)))


def test_the_float_mode_of_other_libraries_has_no_effect():
    with flushing_to_zero_and_rounding_up():
        streams = {name: encode(*case) for name, case in CASES.items()}
        found = {name: digest(s, decode(s, CASES[name])) for name, s in streams.items()}
    assert found == GOLDEN


def test_threads_code_at_once():
    def work(name):
        stream = encode(*CASES[name])
        return digest(stream, decode(stream, CASES[name]))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, [*CASES] * 3)) == [*GOLDEN.values()] * 3


@pytest.mark.parametrize("version", [1, 2])
def test_every_cut_and_an_extension_are_refused(version):
    name = "islands of integers"
    case = CASES[name]
    stream = encode(*case) if version == 2 else streams_of_version_1()[name][0]
    for damaged in (*(stream[:size] for size in range(stream.size)), np.pad(stream, (0, 2))):
        with pytest.raises(DamageError, match="spline stream is damaged"):
            decode(damaged, case, version)


@pytest.mark.parametrize("case", [Case(rough((4, 20, 21), "i4"), 1.0), CASES["ball"]])
def test_a_flipped_bit_is_refused_or_decodes_the_same_everywhere(case):
    stream = encode(*case)
    refused = 0
    for place in range(8 * stream.size):
        damaged = stream.copy()
        damaged[place // 8] ^= 1 << place % 8
        try:
            on_every_instruction_set(lambda damaged=damaged: decode(damaged, case))
        except DamageError:
            refused += 1
    # The step, the origin and the weights can take any value.
    assert refused > 0.8 * 8 * stream.size
