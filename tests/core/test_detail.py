"""The mode `detail` gives each plane its own bound, through every door."""

from statistics import geometric_mean

import h5py
import numcodecs
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

import sz3_split
import sz3_split.hdf5
import sz3_split.zarr
from sz3_split import UsageError, decode, encode
from sz3_split.core.binding.planes import plane_axes_of
from sz3_split.tiles.reader import TileReader

from reference import container as reference
from support import assert_kept, assert_mean, harness, read, same_bits
from support.frames import agreed
from support.planes import HUMIDITY, PLANES, detail_of, errors_of


def planes_of(values, like, missing=None):
    axes = plane_axes_of(like.shape)
    values = np.where(like == missing, np.nan, values.astype("f8"))
    moved = np.moveaxis(values, axes, range(-len(axes), 0))
    return moved.reshape(-1, *moved.shape[-len(axes) :])


def assert_detail_is_kept(values, decoded, missing=None, share=0.1):
    for part, found in [(values, decoded), (values.imag, decoded.imag)][
        : 1 + np.iscomplexobj(values)
    ]:
        part, found = part.real, found.real
        assert_mean(*(np.where(part == missing, 0, np.nan_to_num(one)) for one in (part, found)))
        assert np.nanmin(part) <= np.nanmin(found) <= np.nanmax(found) <= np.nanmax(part)
        assert same_bits(part == missing, found == missing)
        for plane, own in zip(
            planes_of(part, part, missing), planes_of(found, part, missing), strict=True
        ):
            assert same_bits(np.isnan(plane), np.isnan(own))
            assert not (np.abs(own - plane) > share * detail_of(plane)).any()
            assert errors_of(plane, own)[2] <= 3e-3


@pytest.mark.parametrize("name", PLANES)
def test_every_way_through_the_planes(name):
    values, keywords = PLANES[name]
    frame, decoded = agreed(values, error_bound="auto", **keywords)
    assert frame == encode(values, error_bound=0.1, error_mode="detail", **keywords)
    assert len(frame) < len(encode(values, error_bound=0))
    assert_detail_is_kept(values, decoded, keywords.get("fill_value"))
    assert_kept(values, decoded, np.ravel(keywords.get("keep_value", [])))

    sz3_split.compress(values, "a.szsplit", error_bound="auto", verify=True, **keywords)
    with sz3_split.open("a.szsplit") as stored:
        assert same_bits(stored[...], decoded)
        assert not (np.abs(decoded.astype("c16") - values) > stored.bounds).any()


@pytest.mark.parametrize("fill", [0, 40, -7])
def test_no_value_becomes_a_fill_value_amid_the_others(fill):
    values = np.random.default_rng(0).normal(20, 40, (6, 60, 70)).astype("i2")
    _, decoded = agreed(values, error_bound="auto", fill_value=fill)
    assert not same_bits(decoded, values)
    assert_detail_is_kept(values, decoded, fill)


@given(st.integers(0, 2**32), st.sampled_from(["f2", "f4", "f8", "i1", "u2", "i4", "i8"]))
def test_any_array_keeps_its_bounds(seed, dtype):
    random = np.random.default_rng(seed)
    shape = random.integers(1, 24, random.integers(1, 5))
    widest = np.log10(float((np.finfo if dtype[0] == "f" else np.iinfo)(dtype).max)) - 1.5
    sizes = 10 ** random.uniform(
        -widest * (dtype[0] == "f"), widest, (shape[0],) + (1,) * (shape.size - 1)
    )
    values = (random.normal(6, 1, shape) * sizes).astype(dtype)
    bound = 10 ** random.uniform(-4, 1)
    sz3_split.compress(values, "a.szsplit", error_bound=bound, error_mode="detail", verify=True)
    with sz3_split.open("a.szsplit") as stored:
        assert (np.abs(stored[...].astype("g") - values) <= stored.bounds).all()


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((5000,), (-1,)),
        ((721, 1440), (-2, -1)),
        ((12, 30, 192, 288), (-2, -1)),
        ((192, 288, 1), (-3, -2)),
        ((47, 5839), (-1,)),
        ((8, 40962, 55), (-2,)),
        ((100_000, 3), (-2,)),
        ((64, 64, 64, 3), (-3, -2)),
        ((50_000, 2000), (-2, -1)),
        ((), ()),
    ],
)
def test_what_a_plane_is(shape, axes):
    assert plane_axes_of(shape) == axes


def test_bounds_are_a_tenth_of_the_detail_and_stars_do_not_widen_them():
    for name in ("five decades", "stars"):
        values, _ = PLANES[name]
        sz3_split.compress(values, "a.szsplit", error_bound="auto")
        with sz3_split.open("a.szsplit") as stored:
            shares = stored.bounds.ravel() / list(map(detail_of, planes_of(values, values)))
        assert ((shares > 0.06) & (shares <= 0.1)).all()


@pytest.mark.parametrize("compressor", ["spline", "sz3", "zfp"])
@pytest.mark.parametrize("name", ["land", "integers", "a plane of stripes"])
def test_every_codec_in_a_container(compressor, name):
    values, _ = PLANES[name]
    sz3_split.compress(values, "a.szsplit", error_bound="auto", compressor=compressor, depth=4)
    decoded = sz3_split.decompress("a.szsplit")
    assert_detail_is_kept(values, decoded)
    assert same_bits(reference.decode_all(read("a.szsplit"))[0][0][0], decoded)
    # ZFP takes more bytes for these integers than exact coding does.
    assert same_bits(values, decoded) == ((compressor, name) == ("zfp", "integers"))


@pytest.mark.skipif(harness.DATA is None, reason="SZ3_SPLIT_DATA is not set")
def test_real_fields_keep_their_gradients_and_means():
    fields = [(values, entry["fill_value"]) for entry, values in harness.real_volumes()]
    fields += [(values, None) for _, values in harness.wide_arrays()]
    ratios = []
    for values, fill in (field for field in fields if field[0].dtype.kind == "f"):
        frame = encode(values, error_bound="auto", fill_value=fill)
        planes = (planes_of(one, values, fill) for one in (values, decode(frame)))
        assert (np.max(list(map(errors_of, *planes)), axis=0)[1:] <= (0.1, 3e-3)).all()
        ratios.append(values.nbytes / len(frame))
    assert geometric_mean(ratios) >= 11


def test_large_planes_stay_whole():
    values = np.tile(HUMIDITY[:5].astype("f4"), (1, 20, 16))
    values[:, :400] *= np.float32(1e-3)
    summary = sz3_split.compress(values, "a.szsplit", error_bound="auto")
    assert (summary.tiles, summary.tile_shape[1:]) == (2, values.shape[1:])
    assert_detail_is_kept(values, decode(encode(values, error_bound="auto")))


def test_verify_holds_each_value_to_its_own_plane():
    values = HUMIDITY.astype("f4")
    sz3_split.compress(np.asfortranarray(values.T), "a.szsplit", error_bound="auto")
    with sz3_split.open("a.szsplit") as stored:
        assert stored.bounds.shape == (1, 1, 6)
        values[0, 5, 5] += 3 * stored.bounds[0, 0, 0]
    assert sz3_split.verify("a.szsplit", np.asfortranarray(values.T)).violations == 1


def test_verify_in_a_job_sees_a_bound_that_is_too_tight(monkeypatch):
    honest = TileReader.bounds
    monkeypatch.setattr(TileReader, "bounds", lambda *given: honest(*given) / 2)
    with pytest.raises(sz3_split.DamageError, match="outside the bound"):
        sz3_split.compress(HUMIDITY, "a.szsplit", error_bound="auto", verify=True)


def test_chunked_stores_need_write_once():
    values = HUMIDITY.astype("f4")
    for kind in (sz3_split.hdf5.Filter, sz3_split.zarr.Spline):
        with pytest.raises(UsageError, match="needs write_once"):
            kind(error_bound="auto")
    asked = {"error_bound": "auto", "write_once": True}
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("Q", data=values, chunks=(4, 40, 70), **sz3_split.hdf5.Filter(**asked))
    serializer = sz3_split.zarr.Spline(**asked)
    zarr.create_array(
        "a.zarr", data=values, chunks=(4, 40, 70), serializer=serializer, compressors=None
    )
    codec = numcodecs.get_codec({"id": "sz3_split", **asked})
    zarr.create_array("2.zarr", data=values, chunks=(4, 40, 70), compressors=codec, zarr_format=2)
    with h5py.File("a.h5") as file:
        for decoded in (file["Q"][...], *(zarr.open_array(p)[...] for p in ("a.zarr", "2.zarr"))):
            assert_detail_is_kept(values, decoded)
            assert not same_bits(values, decoded)


@pytest.mark.parametrize("other", [{"error_mode": "rel"}, {"logscale": True}])
def test_auto_has_its_own_mode(other):
    with pytest.raises(UsageError, match="has a mode of its own"):
        encode(HUMIDITY, error_bound="auto", **other)


@pytest.mark.parametrize(
    ("tile", "words"), [(None, "2 of the 6"), ((4, 20, 70), "up to 2 of the 6")]
)
def test_a_bound_that_covers_some_planes_names_auto(tile, words):
    ranges = np.ptp(HUMIDITY, axis=(1, 2))
    (warning,) = sz3_split.compress(
        HUMIDITY, "a.szsplit", error_bound=ranges[1] * 1.01, tile=tile
    ).warnings
    assert f"range of {words} planes" in warning
    assert "error_bound='auto'" in warning
    assert not sz3_split.compress(
        HUMIDITY, "a.szsplit", error_bound=ranges[0] / 9, tile=tile
    ).warnings
