"""The core's rANS coder, against its golden bytes and its specification."""

import hashlib

import numpy as np
import pytest

from sz3_split.core.binding import rans
from sz3_split.errors import DamageError

from reference import rans as reference_rans
from support.core import flushing_to_zero_and_rounding_up, on_every_instruction_set
from support.rans_samples import CHUNK, SEGMENT, hard_arrays, random_array, skewed
from support.spline_samples import rough, scrambled

GOLDEN_INPUTS = {
    "bytes": (
        scrambled((CHUNK + SEGMENT + 77,)) * scrambled((CHUNK + SEGMENT + 77,), 1) * 40
    ).astype("u1"),
    "integers": (rough((50, 701), "f8") * 100).astype("i2"),
    "floats": rough((70, 1000), "f4"),
    "doubles": rough((9001,), "f8"),
}
# Of the streams at 9 to 12 bits.
GOLDEN = {
    "bytes": "f6639cf45c9fb591",
    "integers": "e0af9b0162515771",
    "floats": "6df8459bd4643b47",
    "doubles": "e4938df09b3ee8bb",
}


def decode(stream, like, floats):
    out = np.empty_like(like)
    rans.decode(stream, out, floats=floats)
    return out


def round_trip(values, bits=12):
    floats = values.dtype.kind == "f"
    stream = on_every_instruction_set(lambda: rans.encode(values, floats=floats, bits=bits))
    assert stream.size <= rans.bound(values.size, values.itemsize)
    decoded = on_every_instruction_set(lambda: decode(stream, values, floats))
    assert decoded.tobytes() == values.tobytes()
    return stream


def assert_as_specified(stream, values):
    floats = values.dtype.kind == "f"
    decoded = reference_rans.decode(stream.tobytes(), values.size, values.itemsize, floats)
    assert decoded == values.tobytes()


def digest(values):
    streams = [round_trip(values, bits).tobytes() for bits in range(9, 13)]
    return hashlib.sha256(b"".join(streams)).hexdigest()[:16]


def test_the_bytes_never_change():
    assert {name: digest(values) for name, values in GOLDEN_INPUTS.items()} == GOLDEN


def test_the_float_mode_of_other_libraries_has_no_effect():
    with flushing_to_zero_and_rounding_up():
        found = {name: digest(values) for name, values in GOLDEN_INPUTS.items()}
    assert found == GOLDEN


def test_hard_inputs_decode_as_specified():
    for values in hard_arrays():
        assert_as_specified(round_trip(values), values)


@pytest.mark.parametrize("bits", range(9, 13))
def test_random_inputs_decode_as_specified(bits):
    rng = np.random.default_rng(bits)
    for _ in range(12):
        values = random_array(rng, 30_000)
        assert_as_specified(round_trip(values, bits), values)


def test_long_random_inputs_return():
    rng = np.random.default_rng(0)
    for bits in [9, 10, 11, 12] * 5:
        round_trip(random_array(rng, 2 * CHUNK), bits)


def test_every_cut_and_an_extension_are_refused():
    values = skewed(3000).astype("u2")
    stream = round_trip(values)
    for damaged in (*(stream[:size] for size in range(stream.size)), np.pad(stream, (0, 2))):
        with pytest.raises(DamageError, match="rANS stream is damaged"):
            decode(damaged, values, False)
