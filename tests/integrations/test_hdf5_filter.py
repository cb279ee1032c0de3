"""The HDF5 filter, through h5py, netCDF4 and xarray."""

import sys

import h5netcdf
import h5py
import netCDF4
import numpy as np
import pytest
import xarray
from hypothesis import given, settings

import sz3_split
from sz3_split.frames import encode_as_requested
from sz3_split.hdf5 import Filter

from support import ALL_TYPES, assert_promises, flip, same_bits, smooth
from support.frames import FRAME_INPUTS, field_of
from support.partial_writes import CHUNKS, SHAPE, write_at_random, writes
from support.programs import output_of

FIELD = smooth((20, 30, 40)) + 200
FILTER = Filter(error_bound=0.05)
ONCE = Filter(error_bound=0.05, write_once=True)
both_ways = pytest.mark.parametrize("write_once", [False, True])


def stored(values, options, **keywords):
    """Returns what is read back, and the size of the chunks."""
    with h5py.File("f.h5", "w") as file:
        file.create_dataset("v", data=values, **options, **keywords)
    with h5py.File("f.h5") as file:
        chunks = file["v"].id
        # HDF5 skips an optional filter that fails.
        assert not any(chunks.get_chunk_info(i).filter_mask for i in range(chunks.get_num_chunks()))
        return file["v"][...], chunks.get_storage_size()


@both_ways
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", [dtype for dtype in ALL_TYPES if dtype != "bfloat16"])
def test_every_type_in_both_byte_orders(dtype, order, write_once):
    values = field_of((9, 20, 50), dtype)
    values[3, 4] = 52
    ordered = values.astype(values.dtype.newbyteorder(order))
    options = Filter(error_bound=2, write_once=write_once)
    found, size = stored(ordered, options, chunks=(5, 20, 32), fillvalue=ordered[3, 4, 0])
    assert found.dtype == ordered.dtype
    assert_promises(values, found.astype(dtype), 2, fills=[52])
    assert size < values.nbytes / 2


@both_ways
@pytest.mark.parametrize("name", sorted(FRAME_INPUTS.keys() - {"brain floats"}))
def test_hard_inputs(name, write_once):
    values, bound, more = FRAME_INPUTS[name]
    fills, more = more.get("fill_value", ()), dict(more)
    own = {"fillvalue": more.pop("fill_value")} if isinstance(fills, complex) else {}
    options = Filter(error_bound=bound, write_once=write_once, **more)
    found, _ = stored(values, options, chunks=tuple(min(9, n) for n in values.shape), **own)
    assert_promises(values, found, bound, logscale=options.logscale, fills=fills)


def bfloat16_type():
    brain = h5py.h5t.IEEE_F32LE.copy()
    brain.set_fields(15, 7, 8, 0, 7)
    brain.set_size(2)
    return brain


@pytest.mark.parametrize("dtype", ["bfloat16", "complex64"])
def test_types_that_h5py_does_not_choose_itself(dtype):
    if dtype == "complex64" and h5py.version.hdf5_version_tuple < (2,):
        pytest.skip("complex types came with HDF5 2")
    held = bfloat16_type() if dtype == "bfloat16" else h5py.h5t.COMPLEX_IEEE_F32LE
    values = field_of((9, 20, 50), dtype)
    found, everything = np.empty_like(values), (h5py.h5s.ALL, h5py.h5s.ALL)
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_chunk(values.shape)
    creation.set_filter(Filter.filter_id, 0, Filter(error_bound=2, write_once=True).filter_options)
    with h5py.File("f.h5", "w", rdcc_nbytes=0) as file:
        data = h5py.h5d.create(file.id, b"v", held, h5py.h5s.create_simple(values.shape), creation)
        data.write(*everything, values.view("u2"), held)
        data.read(*everything, found.view("u2"), held)
        assert data.get_storage_size() < values.nbytes / 3
    assert_promises(values, found, 2)


def test_a_relative_bound_and_many_axes():
    values = (field_of((2, 2, 2, 2, 3, 3, 2, 2, 2, 2, 3, 40), "f8") - 60) ** 3
    options = Filter(error_bound=0.01, error_mode="pwrel", fill_value=range(10))
    found, size = stored(values, options, chunks=(2,) * 11 + (32,))
    assert (np.abs(found - values) <= 0.01 * np.abs(values)).all()
    assert size < values.nbytes / 3


@settings(max_examples=40)
@given(writes)
def test_the_bound_holds_under_any_partial_writes(case):
    options = Filter(error_bound=case["bound"], logscale=case["logscale"])
    fill = case["fill"] and np.array(case["fill"], case["dtype"])
    # Without a cache, each write decodes and encodes the chunks that it touches.
    with h5py.File("f.h5", "w", rdcc_nbytes=0) as file:
        data = file.create_dataset(
            "v", SHAPE, case["dtype"], chunks=CHUNKS, fillvalue=fill, **options
        )
        write_at_random(data.__setitem__, lambda: data[...], **case)


def test_appending_planes_drifts_only_with_write_once():
    worst = {}
    for options in (FILTER, ONCE):
        with h5py.File("f.h5", "w", rdcc_nbytes=0) as file:
            data = file.create_dataset("v", FIELD.shape, "f4", chunks=FIELD.shape, **options)
            for index, plane in enumerate(FIELD):
                data[index] = plane
            worst[options.write_once] = np.abs(data[...] - FIELD).max()
    assert worst[False] <= 0.05 < worst[True]


@pytest.mark.parametrize(
    ("keywords", "padding"),
    [({}, 0), ({"fillvalue": -9}, -9), ({"fillvalue": -9, "fill_time": "never"}, 0)],
)
def test_padding_costs_nothing_and_returns_exactly(keywords, padding):
    found, size = stored(FIELD, ONCE, chunks=(32, 32, 64), maxshape=(None,) * 3, **keywords)
    assert size == len(sz3_split.encode(FIELD, error_bound=0.05))
    assert_promises(FIELD, found, 0.05)
    with h5py.File("f.h5", "a") as file:
        file["v"].resize((32, 32, 64))
        assert same_bits(
            file["v"][...], np.pad(found, [(0, 12), (0, 2), (0, 24)], constant_values=padding)
        )


def test_a_chunk_of_nothing_but_padding():
    assert not stored(np.zeros((5, 6), "f4"), FILTER)[0].any()


@pytest.mark.parametrize("options", [FILTER, ONCE])
def test_a_copy_with_the_same_filter_adds_no_error(options):
    first, _ = stored(FIELD, options, chunks=(8, 16, 16))
    with h5py.File("f.h5") as file:
        _, _, parameters, _ = file["v"].id.get_create_plist().get_filter(0)
    copied = {"compression": Filter.filter_id, "compression_opts": parameters}
    second, _ = stored(first, copied, chunks=(5, 30, 11))
    assert_promises(FIELD, second, 0.05)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"shuffle": True}, r"filter 2 \(shuffle\) comes before it; turn that one off"),
        ({"scaleoffset": 2}, "filter 6 .* comes before it"),
        ({"dtype": "S4"}, "another type"),
        ({"dtype": bool}, "another type"),
        ({"dtype": np.longdouble}, "another type"),
        ({"dtype": "f4,i4"}, "another type"),
        ({"dtype": "u1", **Filter(error_bound=1, fill_value=-9999)}, "cannot hold the fill value"),
        ({"dtype": "i4", **Filter(error_bound=1, fill_value=0.5)}, "cannot hold the fill value"),
        ({"dtype": "f2", **Filter(error_bound=1, fill_value=1e20)}, "cannot hold the fill value"),
        ({"compression_opts": ()}, "malformed"),
        ({"compression_opts": (5, 0, 0, 0, 2**31)}, "malformed"),
        ({"compression_opts": (5, 0, 0, 0xBFF00000, 0)}, "finite number, 0 or more"),
        ({"compression_opts": (5, 128, 0, 0, 0)}, "upgrade"),
        ({"compression_opts": (5, 64, 0, 0, 0)}, "needs write_once"),
        ({"compression_opts": (5, 16, 0, 0, 0)}, "upgrade"),
        ({"compression_opts": (8, 16, 0, 0, 0, 2**31 + 1, 0, 0)}, "upgrade"),
        ({"compression_opts": (6, 0, 0, 0, 0, 0)}, "upgrade"),
    ],
)
def test_what_cannot_work_is_refused_at_creation(keywords, words, capfd):
    with h5py.File("f.h5", "w") as file:
        with pytest.raises((ValueError, RuntimeError), match=words):
            file.create_dataset("v", (8, 8), **({"dtype": "f4", **FILTER} | keywords))
        assert "v" not in file
    assert capfd.readouterr().err.startswith("sz3_split cannot filter this dataset: ")


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"error_bound": None}, "missing"),
        ({"error_bound": -1}, "0 or more"),
        ({"error_mode": "rel"}, "give an absolute bound"),
        ({"error_mode": "psnr"}, "give an absolute bound"),
        ({"write_once": "no"}, "True or False"),
        ({"fill_value": "x"}, "real number"),
        ({"fill_value": range(16)}, "limit is 15"),
        ({"fill_value": 2**63 - 1}, "dataset's own fill value"),
    ],
)
def test_wrong_options(keywords, words):
    with pytest.raises(sz3_split.UsageError, match=words):
        dict(Filter(**({"error_bound": 1} | keywords)))


@pytest.mark.skipif(
    h5py.version.hdf5_version_tuple >= (2, 2), reason="the filter is asked, and refuses"
)
def test_strings_which_hdf5_lets_pass_are_stored_as_they_are(capfd):
    with h5py.File("f.h5", "w") as file:
        file.create_dataset("v", data=["one", "two"], dtype=h5py.string_dtype(), **FILTER)
    with h5py.File("f.h5") as file:
        assert file["v"][...].tolist() == [b"one", b"two"]
    assert "holds no numbers" in capfd.readouterr().err


def test_later_filters_are_welcome():
    assert_promises(FIELD, stored(FIELD, FILTER, fletcher32=True)[0], 0.05)


def test_damage_is_an_error(capfd):
    stored(FIELD, FILTER, chunks=FIELD.shape)
    with h5py.File("f.h5") as file:
        chunk = file["v"].id.get_chunk_info(0)
    flip("f.h5", chunk.byte_offset + chunk.size // 2)
    with h5py.File("f.h5") as file, pytest.raises(OSError, match="filter returned failure"):
        file["v"][0]
    assert "cannot decode a chunk: its checksum does not match" in capfd.readouterr().err


@pytest.mark.parametrize("values", [FIELD[:9], FIELD[:8].astype("i4"), FIELD[0]])
def test_a_frame_that_does_not_suit_its_chunk_is_an_error(values, capfd):
    with h5py.File("f.h5", "w") as file:
        data = file.create_dataset("v", FIELD.shape, "f4", chunks=(8, 30, 40), **FILTER)
        data.id.write_direct_chunk((0, 0, 0), sz3_split.encode(values, error_bound=1))
        with pytest.raises(OSError, match="filter returned failure"):
            data[0]
    assert "does not suit" in capfd.readouterr().err


@both_ways
def test_python_makes_the_same_chunks_for_writing_directly(write_once):
    options = Filter(error_bound=0.05, write_once=write_once)
    found, _ = stored(FIELD.astype(">f4"), options, chunks=(16, 30, 40), fillvalue=250)
    frame = encode_as_requested(FIELD[16:], options.request(250), rewritable=not write_once)
    with h5py.File("f.h5", "a") as file:
        assert file["v"].id.read_direct_chunk((16, 0, 0)) == (0, frame)
        file["v"].id.write_direct_chunk((0, 0, 0), frame)
        assert same_bits(file["v"][:4], found[16:])


def test_integers_may_be_coded_as_unsigned():
    values = (FIELD * 130).astype("u2")
    with h5py.File("f.h5", "w") as file:
        data = file.create_dataset("v", FIELD.shape, "i2", chunks=FIELD.shape, **ONCE)
        data.id.write_direct_chunk((0, 0, 0), sz3_split.encode(values, error_bound=3))
        assert_promises(values, data[...].view("u2"), 3)


def test_netcdf4_reads_and_appends():
    with h5netcdf.File("f.nc", "w") as file:
        file.dimensions = {"t": None, "y": 30, "x": 40}
        file.create_variable("v", ("t", "y", "x"), "f4", chunks=(8, 16, 32), fillvalue=-9, **FILTER)
    values = np.ma.masked_greater(FIELD, 290)
    for index, plane in enumerate(values):
        with netCDF4.Dataset("f.nc", "a") as file:
            file["v"][index] = plane
    with netCDF4.Dataset("f.nc") as file:
        assert np.array_equal(file["v"][...].mask, values.mask)
        assert_promises(values.filled(-9), file["v"][...].filled(-9), 0.05, fills=[-9])
    with h5py.File("f.nc") as file:
        assert file["v"].id.get_storage_size() < FIELD.nbytes / 4


@pytest.mark.parametrize("first", ["sz3_split.hdf5", "netCDF4"])
def test_xarray_in_a_fresh_process(first):
    values = np.where(FIELD > 290, np.nan, FIELD)
    dataset = xarray.Dataset({"v": (("t", "y", "x"), values)})
    dataset.to_netcdf("f.nc", engine="h5netcdf", encoding={"v": {**ONCE, "_FillValue": 1e20}})
    program = (
        f"import {first}, sz3_split.hdf5, numpy, xarray;"
        "numpy.save('v', xarray.open_dataset('f.nc', engine='netcdf4').v.values)"
    )
    output_of(sys.executable, "-c", program)
    assert_promises(values, np.load("v.npy"), 0.05)
    assert not same_bits(values, np.load("v.npy"))


def test_importing_the_filter_leaves_other_plugins_working(monkeypatch):
    monkeypatch.delenv("HDF5_PLUGIN_PATH", raising=False)
    program = """
import sz3_split.hdf5, h5py, hdf5plugin
with h5py.File("f.h5", "w") as file:
    print(file.create_dataset("v", data=range(1000), **hdf5plugin.Blosc())[999])
"""
    assert output_of(sys.executable, "-c", program) == "999\n"
