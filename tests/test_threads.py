"""The keyword `threads` of `encode`, `decode` and `open` changes no bit."""

import numpy as np
import pytest

import sz3_split

from reference.frame import checksum
from support import same_bits, smooth
from support.core import flushing_to_zero_and_rounding_up
from support.frames import field_of

# Frames of this shape have three tiles or more.
SHAPE = (70, 256, 250)
FIELD = smooth(SHAPE)
NOISE = np.random.default_rng(0).integers(0, 256, 5 << 20, np.uint8)


@pytest.mark.parametrize(
    ("values", "keywords"),
    [
        (FIELD, {"error_bound": 0.01}),
        (
            np.where(FIELD > 100, np.float32(-9999), FIELD).T,
            {"error_bound": 1e-4, "error_mode": "rel"},
        ),
        (FIELD * np.float32(1e-40), {"error_bound": 1e-2, "error_mode": "pwrel"}),
        (NOISE, {"compressor": "lossless"}),
        (NOISE[::-1], {"compressor": "lossless"}),
        (FIELD[:2], {"error_bound": 0.01}),
    ],
    ids=["plain", "with a range", "subnormal", "stored", "stored with strides", "one tile"],
)
def test_frames(values, keywords):
    frame = sz3_split.encode(values, **keywords)
    wanted = sz3_split.decode(frame)
    with flushing_to_zero_and_rounding_up():
        assert sz3_split.encode(values, **keywords, threads=3) == frame
        found = sz3_split.decode(frame, threads=0)
    assert same_bits(found, wanted)
    out = np.empty(values.shape[::-1], values.dtype).T
    assert same_bits(sz3_split.decode(frame, out, threads=5), wanted)


def test_damage_is_raised_from_any_thread():
    body = bytearray(sz3_split.encode(FIELD, error_bound=0.01)[:-8])
    body[-3000:] = bytes(3000)
    forged = bytes(body) + checksum(bytes(body))
    with pytest.raises(sz3_split.DamageError):
        sz3_split.decode(forged, threads=3)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("cache_bytes", [0, 20_000, 1 << 20])
def test_slices(order, cache_bytes):
    np.save("in.npy", np.asarray(field_of((20, 30, 40), "f4"), order=order))
    sz3_split.compress("in.npy", "c", error_bound=0.1, tile=(8, 8, 16))
    wanted = sz3_split.decompress("c")
    with sz3_split.open("c", threads=3, cache_bytes=cache_bytes) as array:
        for key in np.s_[3:, :, None, 1:], np.s_[::-1, ::2], np.s_[7], np.s_[...]:
            assert same_bits(array[key], wanted[key])
        assert array.cache_info().host_bytes <= cache_bytes


@pytest.mark.parametrize("threads", [-1, 1.5, "2"])
def test_a_wrong_number_is_refused(threads):
    frame = sz3_split.encode(FIELD[0], error_bound=1)
    for call in (
        lambda: sz3_split.encode(FIELD[0], error_bound=1, threads=threads),
        lambda: sz3_split.decode(frame, threads=threads),
        lambda: sz3_split.open("c", threads=threads),
    ):
        with pytest.raises(sz3_split.UsageError, match="`threads` is"):
            call()
