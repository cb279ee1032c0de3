"""Bounds relative to the range, relative to each value, and as a PSNR."""

import numpy as np
import pytest

import sz3_split

from support import LOSSY, assert_promises, read, same_bits, smooth

VALUES = smooth((20, 40, 50))


def decoded(values, bound, mode, **keywords):
    summary = sz3_split.compress(
        values, "c", error_bound=bound, error_mode=mode, depth=4, **keywords
    )
    return summary, sz3_split.decompress("c")


def test_rel_leaves_nan_inf_and_fill_values_out_of_the_range():
    values = VALUES.copy()
    values[0, 0, :3], values[8:12] = (np.nan, np.inf, -np.inf), 1e20
    known = values[np.abs(values) < 1e9].astype(float)
    summary, found = decoded(values, 1e-3, "rel", fill_value=1e20)
    assert summary.error_bound == 1e-3 * np.ptp(known)
    assert_promises(values, found, summary.error_bound, fills=[1e20])
    serial = read("c")
    decoded(values, 1e-3, "rel", fill_value=1e20, threads=3)
    assert read("c") == serial


@pytest.mark.parametrize("mode", ["rel", "psnr"])
@pytest.mark.parametrize(
    ("dtype", "fill"),
    [("f4", 9.96921e36), ("f8", 1e20), ("f4", -9999), ("i2", -32767), ("u2", 65535), ("f4", 7e7)],
)
def test_an_undeclared_fill_value_gives_the_bound_of_a_declared_one(mode, dtype, fill):
    values = VALUES.astype(dtype)
    values[5:, :4] = fill
    declared = decoded(values, 30, mode, fill_value=fill)[0].error_bound
    assert decoded(values, 30, mode)[0].error_bound == declared
    assert decoded(values, 30, mode, allow_outliers=True)[0].error_bound > 50 * declared


@pytest.mark.parametrize("fills", [(-9999, -8888), (1e20, 1.0000001e20), (-7e7, 7e7), (-999, 1e30)])
def test_several_undeclared_fill_values_stay_out_of_the_range(fills):
    values = smooth((20, 100, 100))
    values[3, :4], values[15, 7] = fills
    summary, found = decoded(values, 1e-3, "rel")
    assert summary.error_bound == 1e-3 * np.ptp(values[np.abs(values) < 200].astype(float))
    assert_promises(values, found, summary.error_bound, fills=fills)


@pytest.mark.parametrize(
    "values",
    [
        (VALUES > 50).astype("u1"),
        np.exp(VALUES / 2),
        VALUES * 1e30,
        (VALUES * 600).clip(0, 65535).astype("u2"),
    ],
    ids=["two values", "many decades", "huge", "saturated"],
)
def test_honest_extremes_are_no_fill_values(values):
    summary, found = decoded(values, 1e-3, "rel")
    assert_promises(values, found, summary.error_bound)


@pytest.mark.parametrize("mode", ["rel", "psnr"])
@pytest.mark.parametrize("value", [3.5, np.nan])
def test_a_volume_without_a_range_is_exact(mode, value):
    values = np.full((9, 9), value)
    assert same_bits(decoded(values, 10, mode)[1], values)


@pytest.mark.parametrize("compressor", LOSSY)
@pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
@pytest.mark.parametrize("bound", [1e-9, 1e-3, 0.5])
def test_pwrel(compressor, dtype, bound):
    values = (np.exp(VALUES / 8) * np.sign(np.round(VALUES / 9) - 4)).astype(dtype)
    found = decoded(values, bound, "pwrel", compressor=compressor)[1]
    assert (np.abs(found.astype(float) - values) <= bound * np.abs(values.astype(float))).all()


@pytest.mark.parametrize("compressor", LOSSY)
@pytest.mark.parametrize("target", [30, 60, 90])
@pytest.mark.parametrize("kind", ["smooth", "noise", "chequered", "integers"])
def test_psnr_is_at_least_what_is_asked(compressor, target, kind):
    values = {
        "smooth": VALUES,
        "noise": np.random.default_rng(0).random(VALUES.shape),
        # Every other value is mispredicted by just under the first bound that is tried.
        "chequered": np.indices((20, 40, 50)).sum(0) % 2 * 1.6 * 10 ** (-target / 20)
        + (VALUES == 0),
        "integers": (VALUES * 9).astype("i2"),
    }[kind]
    errors = decoded(values, target, "psnr", compressor=compressor)[1].astype(float) - values
    assert np.mean(errors**2) <= float(np.ptp(values)) ** 2 * 10 ** (-target / 10)
    found = sz3_split.verify("c", values)
    assert found.bound_holds
    assert kind != "noise" or compressor == "zfp" or found.psnr < target + 2


def test_psnr_is_verified_on_values_near_the_largest():
    values = np.random.default_rng(0).random((20, 60, 70)) * 1.7e308
    sz3_split.compress(values, "c", error_bound=30, error_mode="psnr", depth=4, verify=True)
    assert 30 <= sz3_split.verify("c", values).psnr < 40


def test_splines_loose_bound_for_a_psnr_is_no_cause_for_a_warning():
    summary, _ = decoded(VALUES, 25, "psnr", compressor="spline")
    assert summary.error_bound == pytest.approx(128 * np.ptp(VALUES) * 10 ** (-25 / 20))
    assert summary.error_bound > np.ptp(VALUES)
    assert not summary.warnings
