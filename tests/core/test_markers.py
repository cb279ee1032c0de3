"""Markers, floors and ceilings return exactly though nobody declared them."""

import numpy as np
import pytest

import sz3_split
from sz3_split import decode, encode

from reference import frame as reference
from support import LOSSY, assert_promises, harness, needs_data, same_bits, smooth
from support.core import on_every_instruction_set
from support.special_values import FIELD, LAND, MARKERS, ONE_CELL, marked


@pytest.mark.parametrize("compressor", LOSSY)
@pytest.mark.parametrize("name", MARKERS)
def test_in_a_container(name, compressor):
    values, bound, markers = MARKERS[name]
    sz3_split.compress(values, "c", error_bound=bound, compressor=compressor, depth=3)
    assert_promises(values, sz3_split.decompress("c"), bound, fills=markers)


@pytest.mark.parametrize("name", MARKERS)
def test_in_a_frame_on_every_processor(name):
    values, bound, markers = MARKERS[name]
    frame = on_every_instruction_set(lambda: np.frombuffer(encode(values, error_bound=bound), "u1"))
    assert_promises(values, decode(frame), bound, fills=markers)


@pytest.mark.parametrize("name", ["dry cells beside NaN", "a detector's masks", "two values"])
def test_the_specification_gives_the_same(name):
    values, bound, _ = MARKERS[name]
    frame = encode(values, error_bound=bound)
    found, (flags,) = reference.decode(frame)
    assert flags & 512
    assert same_bits(found, decode(frame))


@pytest.mark.parametrize(("mode", "number"), [("pwrel", 0.1), ("psnr", 30), ("rel", 0.05)])
@pytest.mark.parametrize("name", MARKERS)
def test_in_every_error_mode(name, mode, number):
    values, _, markers = MARKERS[name]
    found = decode(encode(values, error_bound=number, error_mode=mode))
    for marker in np.array(markers, values.dtype):
        assert np.array_equal(found == marker, values == marker)


@pytest.mark.parametrize(
    ("dtype", "places", "marker"),
    [
        ("f4", LAND, -99900),
        ("f4", ONE_CELL, 1e20),
        ("f4", ONE_CELL, -99.9),
        ("f8", ONE_CELL, np.float32(-999.9)),
        ("f4", LAND, -77.7),
        ("f4", ONE_CELL, -99),
        ("f4", LAND, -33.25),
        ("i2", ONE_CELL, -9999),
        ("u1", ONE_CELL, 255),
    ],
)
def test_a_marker_does_not_stretch_a_relative_bound(dtype, places, marker):
    values = marked(FIELD, dtype, places, marker)
    rest = values[values != values.dtype.type(marker)].astype(float)
    coding = {"error_bound": 0.02, "error_mode": "rel", "depth": 2}
    assert sz3_split.compress(values, "c", **coding).error_bound == 0.02 * np.ptp(rest)
    assert_promises(values, sz3_split.decompress("c"), 0.02 * np.ptp(rest), fills=[marker])
    allowed = sz3_split.compress(values, "c", allow_outliers=True, **coding)
    assert allowed.error_bound == 0.02 * np.ptp(values.astype(float))


def test_many_markers_do_not_stretch_it_either():
    values = marked(FIELD, "i2", np.s_[:, 5], 32761 + np.arange(50) % 7)
    summary = sz3_split.compress(values, "c", error_bound=0.02, error_mode="rel", depth=2)
    assert summary.error_bound == 0.02 * np.ptp(values[values < 999])


def test_a_lone_peak_counts_in_the_range():
    values = marked(FIELD, "f8", ONE_CELL, 300.5)
    summary = sz3_split.compress(values, "c", error_bound=0.01, error_mode="rel")
    assert summary.error_bound == 0.01 * np.ptp(values)


def test_an_ordinary_field_has_no_mask():
    frame = encode(smooth((6, 40, 50)) + 0.37, error_bound=0.01)
    assert reference.decode(frame)[1] == [128]


def test_nan_beside_a_floor_costs_no_more_than_either_alone():
    dry = np.maximum(smooth((20, 100, 120)) - 60, 0)
    outside = smooth(dry.shape[1:], seed=4) > 70
    both, holes = np.where(outside, np.nan, dry), np.where(outside, np.nan, np.ones_like(dry))
    size, *alone = (len(encode(values, error_bound=0.1)) for values in (both, dry, holes))
    assert size < sum(alone)


@needs_data
def test_the_masks_of_a_real_detector():
    values = np.load(harness.DATA / "wide/pilatus_diffraction.npy")
    assert_promises(values, decode(encode(values, error_bound=1)), 1, fills=[-1, -2])


@needs_data
def test_real_dry_cells_cost_the_same_whether_they_are_named_or_not():
    values = np.load(harness.DATA / "wide/stage4_precip.npy")
    found, named = (encode(values, error_bound=0.09, keep_value=kept) for kept in (None, 0))
    assert_promises(values, decode(found), 0.09, fills=[0])
    assert len(named) < 1.05 * len(found) < 1.05 * values.nbytes / 80
