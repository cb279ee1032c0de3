"""An array's mean moves by at most 0.1% of its mean magnitude. `assert_promises` holds that."""

import dataclasses

import numpy as np
import pytest

import sz3_split
from sz3_split import decode, encode
from sz3_split.container.reader import Container
from sz3_split.frames import encode_as_requested
from sz3_split.passes.checking import judge
from sz3_split.requests.request import Request
from sz3_split.storage.files import InputFile
from sz3_split.tiles.judge import measure

from reference import container as reference_container
from reference import frame as reference
from support import (
    LOSSY,
    assert_mean,
    assert_promises,
    harness,
    needs_data,
    read,
    round_trip,
    same_bits,
)
from support.core import on_every_instruction_set
from support.special_values import CHANCE, DRIZZLE, NEAR_A_FILL, SKEWED


@pytest.mark.parametrize("compressor", LOSSY)
@pytest.mark.parametrize("name", SKEWED)
def test_in_a_container(name, compressor):
    values, bound = SKEWED[name]
    round_trip(values, error_bound=bound, compressor=compressor, depth=3)
    assert sz3_split.verify("trip.szsplit", values)


@pytest.mark.parametrize("name", SKEWED)
def test_in_a_frame_on_every_processor(name):
    values, bound = SKEWED[name]
    frame = on_every_instruction_set(lambda: np.frombuffer(encode(values, error_bound=bound), "u1"))
    assert_promises(values, decode(frame), bound)


@pytest.mark.parametrize(
    ("values", "coding"),
    [
        *(
            (SKEWED[name][0], {"error_bound": SKEWED[name][1]})
            for name in SKEWED
            if "drizzle" in name
        ),
        (SKEWED["large counts"][0], {"error_bound": SKEWED["large counts"][1]}),
        (DRIZZLE * np.where(CHANCE < 0.2, -1, 1), {"error_bound": 2, "logscale": True}),
    ],
)
def test_a_shift_keeps_the_ratio_and_decodes_as_specified(values, coding):
    frame = encode(values, **coding)
    assert same_bits(reference.decode(frame)[0], decode(frame))
    assert_mean(values, decode(frame))
    assert len(frame) < values.size / 1.9
    # On such noise spline may move a grid instead, which SZ3 cannot.
    sz3_split.compress(values, "out", compressor="sz3", **coding)
    found, (flags,) = reference_container.decode(read("out"))
    assert flags & 1024
    assert same_bits(found, sz3_split.decompress("out"))
    assert_mean(values, found)


def test_an_interpolated_field_keeps_its_mean_by_a_shift():
    z, y, x = np.indices((16, 60, 70)) / 9
    values = np.exp(9 * np.sin(x + z / 2) * np.cos(y)).astype("f4")
    frame = encode(values, error_bound=100)
    found, (flags,) = reference.decode(frame)
    assert flags & (1024 | 8192) == 1024
    assert same_bits(found, decode(frame))
    assert_mean(values, found)


@pytest.mark.parametrize("compressor", LOSSY)
@pytest.mark.parametrize(
    "coding",
    [
        {"error_mode": "pwrel", "error_bound": 0.9},
        {"error_mode": "psnr", "error_bound": 35},
        {"error_mode": "rel", "error_bound": 0.1},
        {"ratio": 4},
    ],
    ids=str,
)
def test_in_every_error_mode(compressor, coding):
    values = DRIZZLE.astype("f4")
    sz3_split.compress(values, "c", compressor=compressor, verify=True, **coding)
    assert_mean(values, sz3_split.decompress("c"))


def test_a_fraction_of_a_count_is_shifted_without_storing_the_noise():
    values = np.random.default_rng(0).poisson(3, (300, 400)).astype("i4")
    values[::40, ::40] = 400 + values[::40, ::40] * np.arange(10)
    for effort in ("fast", "default"):
        frame = encode(values, error_bound=5, effort=effort)
        assert_promises(values, decode(frame), 5)
        assert same_bits(reference.decode(frame)[0], decode(frame))
        assert len(frame) < len(encode(values, error_bound=0)) / 2


@pytest.mark.parametrize("name", ["drizzle", "counts"])
def test_a_preview_has_the_shift_too(name):
    values, bound = SKEWED[name]
    sz3_split.compress(values, "c", error_bound=bound)
    with sz3_split.open("c") as array:
        assert same_bits(array[::2, ::4, ::4], sz3_split.decompress("c")[::2, ::4, ::4])


@pytest.mark.parametrize("name", NEAR_A_FILL)
def test_patches_on_a_grid_keep_the_range_and_the_mean(name):
    values, bound = NEAR_A_FILL[name]
    request, held = Request.of(error_bound=bound, fill_value=0), values
    for _ in range(3):
        held = decode(encode_as_requested(held, request, rewritable=True))
        assert_promises(values, held, bound, fills=[0])


def test_verify_finds_a_mean_that_moved_within_the_bound():
    values = 1 + CHANCE
    sz3_split.compress(values, "c", error_bound=0.1)
    found = sz3_split.decompress("c")
    other = found + 0.01 * (found > found.min())
    outcome = sz3_split.verify("c", other)
    assert not outcome
    assert outcome.violations == 0
    assert "over 0.1% of the mean magnitude" in outcome.warnings[0]

    header = Container(InputFile("c")).header
    (quality,) = measure([other], [found], header.volumes[0].settings)
    assert judge(dataclasses.replace(header, version=2), {0: quality})


@needs_data
@pytest.mark.parametrize("compressor", ["sz3", "spline"])
@pytest.mark.parametrize("coding", [{"error_bound": 1e-2, "error_mode": "rel"}, {"ratio": 100}])
def test_real_rainfall(compressor, coding):
    values = np.fromfile(harness.DATA / "cesm_PRECT_288x192x32.f32", "f4").reshape(32, 192, 288)[:8]
    assert sz3_split.compress(values, "c", compressor=compressor, **coding).ratio > 40
    found = sz3_split.decompress("c")
    assert_mean(values, found)
    assert np.array_equal(found == 0, values == 0)


def test_the_check_of_the_mean_can_fail():
    with pytest.raises(AssertionError):
        assert_mean(DRIZZLE, DRIZZLE * 1.0011)
