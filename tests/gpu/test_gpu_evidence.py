"""Kept values and `verify` on the GPU give what the CPU does, on a card and emulated."""

import numpy as np
import pytest

import sz3_split
from sz3_split import DamageError, UsageError, decode, encode
from sz3_split.formats.gpu_memory import GpuSource
from sz3_split.formats.meaning import Meaning
from sz3_split.frames import encode_as_requested
from sz3_split.gpu import streaming
from sz3_split.requests.request import Request
from sz3_split.tiles.judge import measure

from support import ALL_TYPES, assert_kept, flip, read, smooth
from support.frames import field_of, rain
from support.gpu import skip_if_slow

SHAPE = (9, 30, 41)


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    monkeypatch.setenv(streaming.KVIKIO_VARIABLE, "0")


@pytest.mark.parametrize("values", [rain(SHAPE), smooth(SHAPE) - 50], ids=["rain", "waves"])
@pytest.mark.parametrize(("mode", "number"), [("abs", 1), ("psnr", 40), ("grid", 1)])
def test_kept_values(cupy, values, mode, number):
    request = Request.of(
        error_bound=number, error_mode=mode.replace("grid", "abs"), keep_value=(0, 2)
    )
    frame = encode_as_requested(cupy.asarray(values), request, rewritable=mode == "grid")
    assert frame.get().tobytes() == encode_as_requested(values, request, rewritable=mode == "grid")
    assert_kept(values, decode(frame).get(), [0, 2])


@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_kept_values_of_every_type(card, dtype):
    values, coding = field_of(SHAPE, dtype), {"error_bound": 3, "keep_value": [40, 60]}
    assert encode(card.asarray(values), **coding).get().tobytes() == encode(values, **coding)


@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_measures(cupy, dtype):
    skip_if_slow(cupy, dtype)
    wanted = field_of(SHAPE, dtype)
    wanted[2, 3], wanted[3, 4] = 0, 77
    found = decode(encode(wanted, error_bound=3))
    spoilt = found.copy()
    spoilt[5, 5, 5] = 0 if wanted.dtype.kind in "iu" else np.nan
    originals, decoded = [wanted, wanted[1:, ::2], wanted], [found, found[1:, ::2], spoilt]
    for bound, more in ((2.5, {}), (0.05, {"logscale": True}), (0, {})):
        request = Request.of(error_bound=bound, fill_value=(77,), keep_value=(40,), **more)
        settings = request.coding_for(Meaning(wanted.dtype, wanted.dtype)).settled(bound)
        expected = measure(originals, decoded, settings)
        assert expected[0].violations
        assert measure(originals, list(map(cupy.asarray, decoded)), settings) == expected


@pytest.mark.parametrize("dtype", ["f8", "c16", "i8"])
def test_measures_of_any_bits(cupy, dtype):
    random, width = np.random.default_rng(0), np.dtype(dtype).itemsize
    bits = random.integers(2**64, size=(2, 3000 * width // 8), dtype="u8")
    # Whole words, subnormal numbers, and values of every magnitude that differ a little.
    cases = [bits, bits >> 40, np.stack([bits[0], bits[0] ^ (bits[1] >> 20)])]
    originals, decoded = zip(*(case.view(dtype) for case in cases), strict=True)
    for request in (Request.of(error_bound=1e12), Request.of(error_bound=1e-3, logscale=True)):
        settings = request.coding_for(Meaning(*[np.dtype(dtype)] * 2)).settled(request.goal.number)
        expected = measure(originals, decoded, settings)
        assert measure(originals, list(map(cupy.asarray, decoded)), settings) == expected


def test_verify_leaves_the_values_on_the_card(cupy, monkeypatch):
    values = rain(SHAPE)
    coding = {"error_bound": 0.5, "compressor": "spline", "depth": 4, "verify": True}
    on_host = sz3_split.compress(values, "cpu", **coding)
    expected = sz3_split.verify("cpu", values)
    np.save("in.npy", values)
    assert sz3_split.verify("cpu", "in.npy", device="gpu") == expected
    assert sz3_split.verify("cpu", values, device="gpu") == expected

    monkeypatch.setattr(GpuSource, "read_into", None)
    monkeypatch.setattr("sz3_split.tiles.judge.to_host", None)
    array = cupy.asarray(values)
    assert sz3_split.compress(array, "gpu", **coding).warnings == on_host.warnings
    assert read("gpu") == read("cpu")
    assert sz3_split.verify("gpu", array) == expected
    array[7, 3, 3] += 2
    assert sz3_split.verify("gpu", array, device="gpu").violations == 1
    flip("gpu", len(read("gpu")) // 2)
    with pytest.raises(DamageError, match="damaged at tile 1"):
        sz3_split.verify("gpu", array)


def test_verify_refuses_a_gpu_that_would_have_nothing_to_do():
    sz3_split.compress(smooth(SHAPE), "c", error_bound=1, compressor="sz3")
    for original, words in ((smooth(SHAPE), "nothing to run"), (None, "nothing is decoded")):
        with pytest.raises(UsageError, match=words):
            sz3_split.verify("c", original, device="gpu")
