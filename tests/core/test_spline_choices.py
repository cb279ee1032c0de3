"""What spline's choices are for, through the public calls."""

import numpy as np
import pytest

from sz3_split import compress, decode, encode

from support import smooth
from support.spline_samples import rough

FIELDS = {"rough": rough((32, 90, 130)), "smooth": smooth((32, 90, 130), "f4")}


def decibels_above(target, values):
    decoded = decode(encode(values, error_bound=target, error_mode="psnr")).astype("f8")
    span = float(np.nanmax(values)) - float(np.nanmin(values))
    return 10 * np.log10(span**2 / np.nanmean((decoded - values) ** 2)) - target


@pytest.mark.parametrize("target", [50, 70, 90])
@pytest.mark.parametrize("name", FIELDS)
def test_psnr_lands_just_above_its_target(name, target):
    assert 0 <= decibels_above(target, FIELDS[name]) < 0.5


@pytest.mark.parametrize("target", [50, 70, 90])
@pytest.mark.parametrize("middle", ["usual", "quiet", "noisy", "constant", "missing"])
def test_psnr_lands_there_whatever_a_pilot_meets(middle, target):
    values = smooth((64, 90, 130), "f4")
    part = values[16:48, 22:68, 32:98]
    part[...] = {
        "usual": part,
        "quiet": part.mean() + 1e-4 * part,
        "noisy": np.random.default_rng(0).uniform(part.min(), part.max(), part.shape),
        "constant": part.mean(),
        "missing": np.nan,
    }[middle]
    assert 0 <= decibels_above(target, values) < 0.5


def test_high_effort_gives_a_smaller_frame():
    usual, high = (encode(FIELDS["rough"], error_bound=0.02, effort=e) for e in ("default", "high"))
    assert len(high) < len(usual)
    assert np.abs(decode(high) - FIELDS["rough"].astype("f8")).max() <= 0.02


@pytest.mark.parametrize("relative", [1e-1, 1e-2, 1e-4])
@pytest.mark.parametrize("name", ["spike", "clump", "step"])
def test_flat_fields_take_no_more_than_with_sz3(name, relative):
    z, y, x = np.indices((32, 128, 128), sparse=True)
    squares = (z - 17) ** 2 + (y - 37) ** 2 + (x - 55) ** 2
    fields = {"spike": squares == 0, "clump": np.exp(-squares / 18), "step": x + y / 2 + z > 99}
    values = fields[name].astype("f4")
    ours, theirs = (
        compress(values, "out", error_bound=relative, compressor=codec).compressed_bytes
        for codec in ("spline", "sz3")
    )
    assert 0.97 * ours < theirs


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "u2"])
@pytest.mark.parametrize("keywords", [{}, {"error_mode": "pwrel"}, {"fill_value": 5}])
def test_a_spike_takes_under_200_bytes_and_keeps_its_bound(dtype, keywords):
    values = np.ones((32, 256, 256), dtype)
    values[17, 37, 55] = 9
    frame = encode(values, error_bound=0.01, **keywords)
    assert len(frame) < 200
    assert (np.abs(decode(frame).astype("f8") - values) <= 0.01 * values).all()
