"""The codecs for Zarr 3 and Zarr 2, through zarr, xarray and Dask."""

import json
import sys
import warnings
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import xarray
import zarr
from hypothesis import given, settings

import sz3_split
from sz3_split.zarr import Spline

from support import ALL_TYPES, assert_promises, flip, read, same_bits, smooth
from support.frames import FRAME_INPUTS, field_of
from support.partial_writes import CHUNKS, SHAPE, write_at_random, writes
from support.programs import output_of

FIELD = smooth((20, 30, 40)) + 200
LAYOUTS = ["alone", "with zstd", "in shards", "version 2"]
every_layout = pytest.mark.parametrize("layout", LAYOUTS)


def create(layout, shape, dtype, chunks, options, store="a.zarr", **keywords):
    if layout == "version 2":
        keywords |= {
            "zarr_format": 2,
            "compressors": numcodecs.get_codec({"id": "sz3_split", **options}),
        }
    else:
        keywords["serializer"] = Spline(**options)
        keywords["compressors"] = "auto" if layout == "with zstd" else None
        keywords["shards"] = tuple(2 * n for n in chunks) if layout == "in shards" else None
    return zarr.create_array(
        store, shape=shape, dtype=dtype, chunks=chunks, overwrite=True, **keywords
    )


def stored_size(path="a.zarr"):
    files = (file for file in Path(path).rglob("*") if file.name.replace(".", "").isdecimal())
    return sum(file.stat().st_size for file in files if file.is_file())


@every_layout
@pytest.mark.parametrize("dtype", [dtype for dtype in ALL_TYPES if dtype != "bfloat16"])
def test_every_type(dtype, layout):
    values = field_of((9, 20, 50), dtype)
    options = {"error_bound": 2, "fill_value": 0 if layout == "version 2" else None}
    array = create(layout, values.shape, dtype, (5, 20, 32), options)
    array[...] = values
    assert_promises(values, zarr.open_array("a.zarr")[...], 2)
    assert stored_size() < values.nbytes / 2


@pytest.mark.parametrize("write_once", [False, True])
@pytest.mark.parametrize("name", sorted(FRAME_INPUTS.keys() - {"brain floats"}))
def test_hard_inputs(name, write_once):
    values, bound, more = FRAME_INPUTS[name]
    fills, options = (
        more.get("fill_value", ()),
        {"error_bound": bound, "write_once": write_once, **more},
    )
    own = {"fill_value": options.pop("fill_value")} if np.isscalar(fills) else {}
    array = create("alone", values.shape, values.dtype, (9, 16, 16), options, {}, **own)
    array[...] = values
    assert_promises(values, array[...], bound, logscale="logscale" in more, fills=fills)


@pytest.mark.parametrize(
    ("layout", "write_once"),
    [(layout, write_once) for layout in LAYOUTS for write_once in (False, True)],
)
@settings(max_examples=12)
@given(writes)
def test_the_bound_holds_under_any_partial_writes(layout, write_once, case):
    options = {"error_bound": case["bound"], "logscale": case["logscale"], "write_once": write_once}
    if layout == "version 2":
        options["fill_value"] = case["fill"]
    array = create(layout, SHAPE, case["dtype"], CHUNKS, options, {}, fill_value=case["fill"] or 0)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "a chunk of a write_once array")
        write_at_random(array.__setitem__, lambda: array[...], **case)


def test_every_kind_of_selection_writes_what_it_would_without_the_codec():
    ours = create("alone", SHAPE, "f4", CHUNKS, {"error_bound": 0}, {})
    plain = zarr.create_array({}, shape=SHAPE, dtype="f4", chunks=CHUNKS)
    values = smooth(SHAPE)
    for array in (ours, plain):
        array[2] = 5
        array[3, :, 4] = values[3, :, 4]
        array[1, 2, 3] = -0.0
        array.oindex[[0, 5], 3, [1, 2, 20]] = values[:2, 0, :3]
        array.oindex[:, [12, 1], :] = values[:, :2]
        array.vindex[[0, 6, 1], [9, 1, 1], [0, 21, 3]] = np.float32([1, 2, 3])
        array.vindex[values > 80] = values[values > 80]
        array.blocks[1, 0, 0] = 0
    assert same_bits(ours[...], plain[...])
    assert ours.nchunks_initialized == plain.nchunks_initialized


def test_a_scalar_array():
    array = create("alone", (), "f8", (), {"error_bound": 0.1})
    array[...] = 3.25
    assert array[...] == 3.25


@pytest.mark.parametrize("fill", [0, -9, np.nan])
def test_write_once_gives_the_full_ratio_and_exact_padding(fill):
    options = {"error_bound": 0.05, "write_once": True}
    array = create("alone", FIELD.shape, "f4", (32, 32, 64), options, fill_value=fill)
    for _ in range(2):
        array[...] = FIELD
    assert read("a.zarr/c/0/0/0") == sz3_split.encode(FIELD, error_bound=0.05)
    array.resize((32, 32, 64))
    assert same_bits(array[20:], np.full((12, 32, 64), fill, "f4"))


def test_write_once_warns_of_a_rewrite_and_keeps_it_exact():
    array = create("alone", FIELD.shape, "f4", FIELD.shape, {"error_bound": 1, "write_once": True})
    array[:10] = FIELD[:10]
    first = array[:10]
    with pytest.warns(UserWarning, match="stored losslessly"):
        array[10:] = FIELD[10:]
    assert same_bits(array[...], np.concatenate([first, FIELD[10:]]))


@pytest.mark.parametrize("layout", ["with zstd", "version 2", "fused"])
def test_write_once_keeps_the_bound_where_zarr_hides_a_rewrite(layout):
    pipeline = {}
    if layout == "fused":
        if not hasattr(zarr.core.codec_pipeline, "FusedCodecPipeline"):
            pytest.skip("this release of Zarr has no fused pipeline")
        pipeline = {"codec_pipeline.path": "zarr.core.codec_pipeline.FusedCodecPipeline"}
    with zarr.config.set(pipeline):
        options = {"error_bound": 1, "write_once": True}
        array = create(layout, FIELD.shape, "f4", FIELD.shape, options)
        array[...] = FIELD
        assert stored_size() < FIELD.nbytes / 20
        for step in range(0, 20, 4):
            with pytest.warns(UserWarning, match="stored losslessly"):
                array[step] = FIELD[step]
    assert_promises(FIELD, array[...], 1, overwritten=True)


@pytest.mark.parametrize(
    ("layout", "dtype", "keywords"),
    [
        ("alone", ">f4", {}),
        ("alone", "f4", {"config": {"order": "F"}}),
        ("version 2", "f4", {"order": "F"}),
    ],
)
def test_other_orders(layout, dtype, keywords):
    array = create(layout, FIELD.shape, dtype, (8, 16, 32), {"error_bound": 0.05}, **keywords)
    array[:11], array[11:] = FIELD[:11], FIELD[11:]
    for opened in (array, zarr.open_array("a.zarr")):
        assert_promises(FIELD, opened[...].astype("f4"), 0.05)


@pytest.mark.parametrize(
    ("layout", "dtype", "options", "keywords", "words"),
    [
        ("alone", bool, {}, {}, "the types that work"),
        ("in shards", "u1", {"fill_value": -1}, {}, "cannot hold"),
        ("alone", "f4", {"error_mode": "rel"}, {}, "give an absolute bound"),
        ("version 2", ">f4", {}, {}, "use <f4"),
        ("version 2", "f4", {}, {"filters": [numcodecs.Shuffle(4)]}, "remove the filters"),
    ],
)
def test_refusals(layout, dtype, options, keywords, words):
    with pytest.raises(sz3_split.UsageError, match=words):
        create(layout, (4, 4), dtype, (4, 4), {"error_bound": 1, **options}, **keywords)[...] = 1
    assert stored_size() == 0


def test_damage_and_a_foreign_chunk_are_errors():
    array = create("alone", FIELD.shape, "f4", FIELD.shape, {"error_bound": 1})
    array[...] = FIELD
    flip("a.zarr/c/0/0/0", 100)
    with pytest.raises(sz3_split.DamageError, match="checksum"):
        array[0]
    Path("a.zarr/c/0/0/0").write_bytes(sz3_split.encode(FIELD.astype("i4"), error_bound=1))
    with pytest.raises(sz3_split.DamageError, match="of int32"):
        array[0]


def test_the_stored_configuration():
    create("alone", (4,), "f4", (4,), {"error_bound": np.float32(0.5), "fill_value": [np.nan, -9]})
    metadata = json.loads(read("a.zarr/zarr.json"))
    options = {"error_mode": "abs", "logscale": False, "fill_value": [-9], "write_once": False}
    assert metadata["codecs"] == [
        {"name": "sz3_split", "configuration": {"error_bound": 0.5, **options}}
    ]
    metadata["codecs"][0]["configuration"]["later"] = 1
    Path("a.zarr/zarr.json").write_text(json.dumps(metadata))
    with pytest.raises(sz3_split.Error, match="later is unknown; upgrade"):
        zarr.open_array("a.zarr")


def test_xarray_writes_with_dask_and_a_reader_needs_no_import():
    values = np.where(FIELD > 290, np.nan, FIELD)
    dataset = xarray.Dataset({"v": (("t", "y", "x"), values)}).chunk(t=4)
    encodings = {
        3: {"serializer": Spline(error_bound=0.05), "compressors": None},
        2: {"compressors": [numcodecs.get_codec({"id": "sz3_split", "error_bound": 0.05})]},
    }
    for version, encoding in encodings.items():
        path, keywords = f"{version}.zarr", {"zarr_format": version, "consolidated": False}
        dataset.isel(t=slice(6)).to_zarr(path, encoding={"v": encoding}, **keywords)
        dataset.isel(t=slice(6, None)).to_zarr(path, append_dim="t", **keywords)
        assert stored_size(path) < values.nbytes / 3
    program = (
        "import numpy, xarray;"
        "numpy.save('v', [xarray.open_zarr(f'{n}.zarr', consolidated=False).v for n in (2, 3)])"
    )
    output_of(sys.executable, "-c", program)
    for found in np.load("v.npy"):
        assert_promises(values, found, 0.05)
