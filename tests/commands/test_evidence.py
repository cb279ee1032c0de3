"""What `verify` measures, held against exact arithmetic, and the same on every device."""

import math
from fractions import Fraction

import numpy as np
import pytest

import sz3_split
from sz3_split.formats.meaning import Meaning
from sz3_split.requests.request import Request
from sz3_split.tiles.judge import measure
from sz3_split.views.spectra import power_spectrum

from support import ALL_TYPES, harness, smooth
from support.core import instruction_sets, using
from support.frames import field_of
from support.judge import measure_in_numpy


def settings_of(dtype, bound, **keywords):
    return (
        Request.of(error_bound=bound, **keywords).coding_for(Meaning(dtype, dtype)).settled(bound)
    )


@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_the_figures_are_numpys(dtype):
    values = field_of((7, 20, 30), dtype)
    if values.dtype.kind != "u":
        values -= values.dtype.type(40)
    values[2, 3:9], values[4, 4] = 0, 77 + 77j if values.dtype.kind == "c" else 77
    fill = values[4, 4, 0].item()
    sz3_split.compress(values, "c", error_bound=3, fill_value=fill, depth=3, compressor="spline")
    known = values != values[4, 4, 0]
    wanted, found = (a[known].astype("c16") for a in (values, sz3_split.decompress("c")))
    errors, outcome = found - wanted, sz3_split.verify("c", values)
    mean = abs(errors.mean()) if values.dtype.kind == "c" else errors.real.mean()
    assert outcome.max_error == pytest.approx(np.abs(errors).max(), 1e-14)
    assert outcome.mean_error == pytest.approx(mean, abs=1e-12)
    assert outcome.rmse == pytest.approx(np.sqrt(np.mean(np.abs(errors) ** 2)), 1e-12)
    assert outcome.mean_magnitude == pytest.approx(np.abs(wanted).mean(), 1e-12)
    moved, zeros = np.sign(wanted.view("f8")) != np.sign(found.view("f8")), wanted.view("f8") == 0
    assert outcome.zeros_lost == np.count_nonzero(moved & zeros)
    assert outcome.signs_changed == np.count_nonzero(moved & ~zeros)
    assert sz3_split.verify("c", values, threads=2) == outcome


@pytest.mark.parametrize("scale", [5e-324, 1e-300, 1.0, 1e304])
def test_sums_hold_at_any_magnitude_and_in_any_order(scale):
    random = np.random.default_rng(1)
    wanted, found = random.integers(-4000, 8000, (2, 5000)) * scale
    settings, order = settings_of(wanted.dtype, 0), random.permutation(wanted.size)
    (quality,) = measure([wanted], [found], settings)
    errors = list(map(Fraction, found - wanted))
    assert abs(quality.sums.squares / sum(error**2 for error in errors) - 1) < 1e-11
    assert abs(quality.sums.real_errors - sum(errors)) < Fraction(scale) / 10**6
    assert measure([wanted[order]], [found[order]], settings) == [quality]


def test_the_figures_depend_on_neither_blocks_nor_strides():
    wanted = smooth((20, 70, 90)) * np.logspace(-9, 0, 20, dtype="f4")[:, None, None]
    found, settings = wanted * np.float32(1.01), settings_of(wanted.dtype, 0.1)
    (quality,) = measure([wanted], [found], settings)
    assert quality.violations == np.count_nonzero(found.astype("f8") - wanted > 0.1) > 0
    for turn in (np.transpose, np.flip):
        assert measure([turn(wanted)], [turn(found).copy()], settings) == [quality]


def assert_judges_agree(wanted, found, settings):
    expected = measure_in_numpy(wanted, found, settings)
    for isa in instruction_sets():
        with using(isa):
            assert measure([wanted], [found], settings) == [expected]
    return expected


@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_the_core_judges_as_numpy_does(dtype):
    wanted = field_of((9, 30, 41), dtype)
    wanted[2, 3], wanted[3, 4], wanted[6:8] = 0, 77, 77
    found = sz3_split.decode(sz3_split.encode(wanted, error_bound=3))
    spoilt = found.copy()
    spoilt[5, 5, 5] = 0 if wanted.dtype.kind in "iu" else np.nan
    for bound, more in ((2.5, {}), (0.05, {"logscale": True}), (0, {})):
        for meanings in ({}, {"fill_value": (77,), "keep_value": (40,)}):
            settings = settings_of(wanted.dtype, bound, **more, **meanings)
            assert assert_judges_agree(wanted, spoilt, settings).violations
            assert_judges_agree(wanted[1:, ::2], found[1:, ::2], settings)
            assert_judges_agree(wanted[6:8], found[6:8], settings)


@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_the_core_judges_any_bits_as_numpy_does(dtype):
    width = np.dtype(dtype).itemsize
    bits = np.random.default_rng(0).integers(2**64, size=(2, 4000 * width // 8), dtype="u8")
    # Whole words, subnormal numbers, and values of every magnitude that differ a little.
    for case in (bits, bits >> 40, np.stack([bits[0], bits[0] ^ (bits[1] >> 20)])):
        for bound, more in ((1e12, {}), (7, {}), (1e-3, {"logscale": True})):
            assert_judges_agree(*case.view(dtype), settings_of(np.dtype(dtype), bound, **more))


@pytest.mark.parametrize(
    ("wanted", "found", "keywords", "violations"),
    [
        ([1, 2, 3.0], [2, 3.001, 1.999], {}, 2),
        ([np.nan, np.inf, 1, 1], [1, -np.inf, np.nan, np.inf], {}, 4),
        ([5, 5.5, 5], [5.5, 5, 5], {"fill_value": (5,)}, 2),
        ([5, 4.9, 4.9, 0.0, 3], [5.1, 5, 5.1, -0.0, 4], {"keep_value": (0, 5)}, 4),
        ([1, 1, 1, 0, 0], [2.7, 2.72, -1, 1e-300, 0], {"logscale": True}, 3),
        ([1j, 1j, complex(np.nan, 1)], [0.8 + 1.8j, 0.7 + 1.7j, complex(np.nan, 2)], {}, 1),
        ([2**63 - 1, 2**62, -(2**63)], [2**63 - 3, 2**62 + 1, 2**63 - 1], {}, 2),
    ],
)
def test_every_broken_promise_counts(wanted, found, keywords, violations):
    wanted, found = np.array([wanted, found])
    (quality,) = measure([wanted], [found], settings_of(wanted.dtype, 1, **keywords))
    assert quality.violations == violations
    assert (quality.max_error == math.inf) == (quality.rms == math.inf) == np.isinf(found).any()


def test_verify_reports_how_far_the_mean_moved():
    counts = np.random.default_rng(0).poisson(50, (9, 40, 50)).astype("u2")
    sz3_split.compress(counts, "c", error_bound=1, verify=True)
    shift = sz3_split.decompress("c").mean() / counts.mean() - 1
    assert 0 < abs(shift) < 1e-3

    np.save("in.npy", counts)
    words = ("verify", "-i", "c", "--original", "in.npy")
    found = harness.succeed(*words)
    assert found["mean_error"] == pytest.approx(shift * counts.mean())
    assert f"signs changed: {found['signs_changed']}, zeros" in harness.run(*words).stdout


def test_each_array_has_its_own_evidence():
    waves = smooth((9, 30, 40)) - 50
    arrays, rules = {"plain": waves, "signed": waves}, {"signed": {"keep_value": 0}}
    sz3_split.compress(arrays, "c", error_bound=2, variables=rules, verify=True)
    outcome = sz3_split.verify("c", arrays)
    plain, signed = outcome.arrays
    assert (signed.zeros_lost, signed.signs_changed) == (0, 0)
    assert outcome.signs_changed == plain.signs_changed > 0


def test_the_relative_error_of_several_arrays_is_the_worst():
    arrays = {"a": smooth((9, 30, 40)), "b": smooth((9, 30, 40))}
    rules = {"b": {"error_bound": 0.01, "error_mode": "pwrel"}}
    sz3_split.compress(arrays, "c", error_bound=2, variables=rules)
    outcome = sz3_split.verify("c", arrays)
    assert outcome.max_relative_error == outcome.arrays[1].max_relative_error > 0


@pytest.mark.parametrize("step", [1, 2])
def test_a_spectrum_shows_a_wave_above_white_noise(step):
    noise = np.random.default_rng(0).normal(0, 0.1, (1, 128, 256))
    picture = noise + np.sin(np.arange(256) * 2 * np.pi / 16) + 300
    picture[0, 0, :5] = np.nan
    wavenumbers, power = power_spectrum(picture[:, ::step, ::step], picture.shape)
    assert wavenumbers[power.argmax()] == 1 / 16
    assert wavenumbers[-1] == 0.5 / step
    assert np.median(power) == pytest.approx(0.01, rel=0.15)
