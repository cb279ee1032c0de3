"""Values that return exactly, and that no other value becomes or crosses; and the effort."""

import os

import h5py
import numcodecs
import numpy as np
import pytest
import zarr

import sz3_split
from sz3_split import UsageError, decode, encode
from sz3_split.frames import encode_as_requested
from sz3_split.hdf5 import Filter
from sz3_split.requests.request import Request
from sz3_split.zarr import Spline

from reference import container as reference
from support import (
    ALL_TYPES,
    LOSSY,
    assert_kept,
    assert_promises,
    harness,
    interrupted,
    needs_data,
    read,
    same_bits,
    smooth,
)
from support.core import on_every_instruction_set
from support.frames import FRAME_INPUTS, field_of, rain

SHAPE = (9, 30, 40)
RAIN = rain(SHAPE)
WAVES = smooth(SHAPE) - 50 + np.random.default_rng(0).normal(size=SHAPE).astype("f4")
WAVES[2, 3:9], WAVES[4, 5, :3] = 0, (-0.0, 1e-42, -1e-42)


@pytest.mark.parametrize("compressor", LOSSY)
@pytest.mark.parametrize("dtype", ALL_TYPES)
def test_every_codec_and_type(compressor, dtype):
    values = field_of((5, 20, 30), dtype)
    values[1, 2:6], values[3, 4] = 40, 77
    kept = [40, 42, 60]
    coding = {"error_bound": 4, "keep_value": kept, "fill_value": 77, "compressor": compressor}
    sz3_split.compress(values, "c", verify=True, **coding)
    decoded = sz3_split.decompress("c")
    assert_promises(values, decoded, 4, fills=[77])
    assert_kept(values, decoded, kept)
    # ZFP does not shrink these bytes, and so they are stored losslessly.
    assert not same_bits(decoded, values) or (compressor, values.itemsize) == ("zfp", 1)


@pytest.mark.parametrize("name", FRAME_INPUTS)
def test_hard_inputs(name):
    values, bound, keywords = FRAME_INPUTS[name]
    finite = np.sort(values.real[np.isfinite(values)])
    kept = [0, *finite[finite.size // 3 :][:1].tolist()]
    decoded = decode(encode(values, error_bound=bound, keep_value=kept, **keywords))
    fills, logscale = keywords.get("fill_value", ()), keywords.get("logscale", False)
    assert_promises(values, decoded, bound, logscale=logscale, fills=fills)
    assert_kept(values, decoded, kept)


@pytest.mark.parametrize("values", [RAIN, -RAIN, WAVES], ids=["rain", "negated", "waves"])
@pytest.mark.parametrize(("mode", "number"), [("rel", 0.02), ("pwrel", 0.2), ("psnr", 35)])
def test_every_mode_and_the_reference_decoder(values, mode, number):
    coding = {"error_bound": number, "error_mode": mode, "keep_value": [0, 1], "depth": 9}

    def container():
        sz3_split.compress(values, "c", compressor="spline", verify=True, **coding)
        return np.frombuffer(read("c"), np.uint8)

    decoded, _ = reference.decode(on_every_instruction_set(container).tobytes())
    assert same_bits(decoded, sz3_split.decompress("c"))
    assert_kept(values, decoded, [0, 1])
    is_normal = np.abs(values) > 1e-37
    assert (np.abs(decoded[is_normal]) >= np.finfo("f4").tiny).all()


def test_a_patch_is_never_a_fill_value():
    values = smooth(SHAPE, "i2")
    decoded = decode(encode(values, error_bound=5, keep_value=50, fill_value=[49, 51]))
    assert_promises(values, decoded, 5, fills=[49, 51])
    assert_kept(values, decoded, [50])


def test_a_kept_value_counts_in_the_range_and_is_not_missing():
    values = np.where(WAVES > 0, WAVES + 1000, 0)
    summary = sz3_split.compress(values, "c", error_bound=0.01, error_mode="rel", keep_value=0)
    assert summary.error_bound == pytest.approx(values.max() / 100)
    with sz3_split.open("c") as array:
        assert array.fill_values == ()


@pytest.mark.parametrize("values", [RAIN, WAVES], ids=["rain", "waves"])
@pytest.mark.parametrize("seed", range(3))
def test_rewrites_do_not_add_up(values, seed):
    request, held = (
        Request.of(error_bound=2, compressor="spline", keep_value=(0, 0.7)),
        values.copy(),
    )
    written, random = values.copy(), np.random.default_rng(seed)
    for _ in range(8):
        held = decode(encode_as_requested(held, request, rewritable=True))
        assert np.abs(held.astype("f8") - written).max() <= 2
        assert_kept(written, held, [0, 0.7])
        plane = random.integers(len(values))
        written[plane] = held[plane] = values[plane] * random.normal()


@pytest.mark.parametrize("effort", ["fast", "high"])
@pytest.mark.parametrize("write_once", [False, True])
def test_the_filter_and_the_zarr_codecs(write_once, effort):
    # The last is beyond float32, so that no value can reach it.
    options = {"error_bound": 1, "keep_value": [0, 0.3, 1e300], "write_once": write_once}
    options["effort"] = effort
    with h5py.File("f.h5", "w") as file:
        file.create_dataset("v", data=RAIN, chunks=SHAPE, **Filter(**options))
    with h5py.File("f.h5") as file:
        found, (_, frame) = file["v"][...], file["v"].id.read_direct_chunk((0, 0, 0))
    assert_promises(RAIN, found, 1)
    assert_kept(RAIN, found, [0, 0.3])
    request = Filter(**options).request()
    assert frame == encode_as_requested(RAIN, request, rewritable=not write_once)
    for store, keywords in {
        "3": {"serializer": Spline(**options), "compressors": None},
        "2": {"zarr_format": 2, "compressors": numcodecs.get_codec({"id": "sz3_split", **options})},
    }.items():
        zarr.create_array(store, shape=SHAPE, dtype="f4", chunks=SHAPE, **keywords)
        zarr.open_array(store)[...] = RAIN
        assert same_bits(zarr.open_array(store)[...], found)


def test_zarr_gets_the_keys_only_if_they_are_used():
    for config in (
        Spline(error_bound=1).to_dict()["configuration"],
        numcodecs.get_codec({"id": "sz3_split", "error_bound": 1}).get_config(),
    ):
        assert not {"keep_value", "effort"} & config.keys()


@pytest.mark.parametrize("effort", ["fast", "high"])
def test_rules_keep_values_in_physical_units(effort):
    packed = (WAVES * 20).astype("i2")
    with h5py.File("in.h5", "w") as file:
        file["pr"], file["T"], file["exact"] = RAIN, packed, WAVES
        file["T"].attrs.update(scale_factor=0.01, add_offset=273.0)
    rules = ["--var", "T:abs=0.5,keep=273.15", "--var", "exact:lossless", "--var", "*:abs=1"]
    coding = ["--keep-value", "0", "--compressor", "spline", "--effort", effort]
    harness.succeed("compress", "-i", "in.h5", "-o", "c", *rules, *coding, "--verify")
    assert_kept(RAIN, sz3_split.decompress("c", dataset="pr"), [0])
    assert_kept(packed, sz3_split.decompress("c", dataset="T"), [15])
    facts = harness.succeed("info", "-i", "c", "--dataset", "T")
    assert (facts["keep_values"], facts["effort"]) == ([15], effort)


def test_verify_notices_a_crossing_within_the_bound():
    sz3_split.compress(WAVES, "c", error_bound=1, keep_value=0)
    other = sz3_split.decompress("c")
    assert sz3_split.verify("c", other)
    place = np.flatnonzero((other > 0) & (other < 0.4))[:2]
    other.flat[place] *= (-1, 0)
    assert sz3_split.verify("c", other).violations == 2


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"keep_value": np.nan}, "always return exactly"),
        ({"keep_value": "zero"}, "finite real number"),
        ({"keep_value": 1j}, "finite real number"),
        ({"keep_value": range(11)}, "the limit is 10"),
        (
            {"effort": "high", "compressor": "sz3"},
            "not go with compressor='sz3'; it needs compressor='spline'",
        ),
        ({"effort": "most"}, "choose from fast, default, high"),
    ],
)
def test_refusals(keywords, words):
    with pytest.raises(UsageError, match=words):
        sz3_split.compress(RAIN, "c", error_bound=1, **keywords)


@pytest.mark.parametrize("change", [{"effort": "high"}, {"keep_value": 0}], ids=str)
def test_resume_refuses_other_settings(volume, change):
    coding = {"shape": volume.shape, "error_bound": 0.1, "depth": 4, "compressor": "spline"}
    interrupted(sz3_split.compress, "in.f32", "c", after=3, **coding, **change)
    with pytest.raises(sz3_split.Error, match=r"effort='high'|keep_value=..0"):
        sz3_split.compress("in.f32", "c", resume=True, **coding)


def test_a_folder_is_done_again_at_another_effort():
    os.mkdir("tree")
    np.save("tree/a.npy", WAVES)
    coding = {"error_bound": 0.1, "compressor": "spline", "resume": True}
    tiles = [
        sz3_split.compress("tree", "small", effort=effort, **coding).tiles
        for effort in ("default", "high", "high")
    ]
    assert tiles[0] == tiles[1] > tiles[2] == 0


@needs_data
@pytest.mark.parametrize("compressor", LOSSY)
def test_rainfall_is_smaller_than_with_a_pointwise_bound(compressor):
    values = next(values for entry, values in harness.real_volumes() if "PRECT" in entry["file"])
    coding = {"compressor": compressor, "error_bound": 0.1, "error_mode": "pwrel"}
    pointwise = sz3_split.compress(values, "c", **coding)
    coding |= {"error_bound": 1e-3, "error_mode": "rel", "keep_value": 0}
    assert sz3_split.compress(values, "c", **coding).ratio > 1.2 * pointwise.ratio
    assert_kept(values, sz3_split.decompress("c"), [0])
