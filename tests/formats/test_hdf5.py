"""HDF5 and NetCDF-4, in and out."""

import os
from pathlib import Path

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pytest

import sz3_split
from sz3_split.formats.attributes import StoredDataset
from sz3_split.passes import reading
from sz3_split.settings import Layout

from support import (
    assert_promises,
    harness,
    interrupted,
    listing,
    needs_data,
    read,
    same_bits,
    smooth,
)

VALUES = smooth((12, 20, 30))
ATTRIBUTES = {
    "units": np.bytes_(b"kelvin"),
    "title": "température \x1b[31m[bold]",
    "names": np.array(["a", "bc"], h5py.string_dtype()),
    "levels": np.arange(30_000, dtype=">f4").reshape(2, -1),
    "count": np.int16(3),
    "flag": np.True_,
    "pair": np.array((1, 2.5), [("a", "i1"), ("b", "f8")])[()],
    "nothing": h5py.Empty("f4"),
}


def write(values=VALUES, attributes=(), path="in.h5", **storage):
    with h5py.File(path, "w") as file:
        file.create_dataset("run/t", data=values, track_order=True, **storage).attrs.update(
            attributes
        )


@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
@pytest.mark.parametrize(
    "storage",
    [{}, {"chunks": (5, 7, 9)}, {"compression": "gzip", "shuffle": True}, hdf5plugin.Zstd()],
    ids=["contiguous", "chunked", "gzip", "zstd"],
)
def test_values_come_back(storage, dtype):
    write(VALUES.astype(dtype), **storage)
    sz3_split.compress("in.h5", "c", error_bound=0.01, depth=4, threads=2)
    sz3_split.decompress("c", "out.h5", threads=2)
    with h5py.File("out.h5") as file:
        assert file["run/t"].dtype == dtype
        assert_promises(VALUES, file["run/t"][...].astype("f4"), 0.01)
    assert sz3_split.verify("c", "in.h5").bound_holds


def test_info_gives_attributes_as_json_values():
    write(attributes=ATTRIBUTES)
    sz3_split.compress("in.h5", "c", error_bound=0.01)
    found = harness.succeed("info", "-i", "c")["attributes"]
    assert found["levels"] == ATTRIBUTES["levels"].tolist()
    wanted = {"units": "kelvin", "names": ["a", "bc"], "count": 3, "flag": True, "pair": [1, 2.5]}
    assert wanted.items() <= found.items()


def test_an_attribute_of_a_later_kind_is_skipped():
    attributes = {"later": {"link": "/x"}, "units": {"shape": [], "text": ["K"]}}
    layout = Layout(VALUES.shape, VALUES.dtype, dataset={"attributes": attributes})
    assert StoredDataset(layout).attributes == {"units": "K"}


def test_path_attributes_and_dimension_names_come_back():
    write(attributes=ATTRIBUTES)
    with h5py.File("in.h5", "a") as file:
        file["depth"] = np.arange(12.0)
        file["depth"].make_scale()
        file["run/t"].dims[0].attach_scale(file["depth"])
        file["run/t"].dims[1].label, file["run/t"].dims[2].label = "lat", "lon"
        file["run/t"].attrs["link"] = file["depth"].ref
        file.attrs["history"] = "made up"
    (note,) = sz3_split.compress("in.h5", "c", dataset="run/t").notes
    assert "with /depth; not stored: 1 attributes of /run/t (link)" in note
    sz3_split.decompress("c", "out.nc")
    with h5py.File("out.nc") as after, h5py.File("in.h5") as before:
        assert [axis[0].name for axis in after["run/t"].dims] == [
            "/depth",
            "/run/lat",
            "/run/lon",
        ]
        assert (after.attrs["history"], after["depth"][11]) == (b"made up", 11)
    with netCDF4.Dataset("out.nc") as file:
        found = file["run/t"]
        assert (found.flag, found.levels.shape, found.title) == (1, (30_000,), ATTRIBUTES["title"])
    sz3_split.decompress("c", "out.h5")
    with h5py.File("out.h5") as after, h5py.File("in.h5") as before:
        for name in ATTRIBUTES:
            wanted, found = (file["run/t"].attrs[name] for file in (before, after))
            assert type(found) is type(wanted)
            assert getattr(found, "dtype", None) == getattr(wanted, "dtype", None)
            assert np.all(found == wanted)


def test_text_from_a_file_is_printed_as_text():
    write(attributes=ATTRIBUTES)
    sz3_split.compress("in.h5", "c", error_bound=1)
    shown = harness.run("info", "-i", "c").stdout
    assert "température \\x1b[31m[bold]" in shown
    assert "\x1b" not in shown


def test_the_dataset_is_chosen_or_listed():
    with h5py.File("in.h5", "w") as file:
        file.update({"a": VALUES, "group/b": VALUES[0], "text": "words", "scalar": 1.0})
    for dataset in ("absent", "group"):
        with pytest.raises(sz3_split.UsageError, match=r"`dataset`: /a \(12, 20, 30\), /group/b"):
            sz3_split.compress("in.h5", "c", error_bound=1, dataset=dataset)
    assert sz3_split.compress("in.h5", "c", error_bound=1, dataset="group/b").shape == (20, 30)
    with pytest.raises(sz3_split.UsageError, match="/text"):
        sz3_split.compress("in.h5", "c", error_bound=1, dataset="text")


def test_fill_values_come_from_the_file():
    values = VALUES.copy()
    values[:, :3], values[:, 9] = 1e20, -999
    write(values, {"_FillValue": np.float32(1e20), "missing_value": [-999.0]})
    summary = sz3_split.compress("in.h5", "c", error_bound=0.01, error_mode="rel")
    assert summary.error_bound < 2
    assert_promises(values, sz3_split.decompress("c"), summary.error_bound, fills=[1e20, -999])


def test_fill_values_of_hdf5_itself_and_of_an_open_dataset():
    values = np.where(VALUES > 60, np.float32(-1), VALUES)
    write(values, fillvalue=-1)
    sz3_split.compress("in.h5", "c", error_bound=0.1)
    assert_promises(values, sz3_split.decompress("c"), 0.1, fills=[-1])
    write(values, {"missing_value": -1.0})
    with h5py.File("in.h5") as file:
        sz3_split.compress(file["run/t"], "c", error_bound=0.1)
    assert_promises(values, sz3_split.decompress("c"), 0.1, fills=[-1])


def test_no_file_that_holds_the_values_is_overwritten_or_missed():
    write()
    np.save("in.npy", VALUES)
    with h5py.File("links.h5", "w") as file:
        file["far"] = h5py.ExternalLink("in.h5", "run/t")
        parts = h5py.VirtualLayout(VALUES.shape, "f4")
        parts[...] = h5py.VirtualSource("in.h5", "run/t", VALUES.shape)
        file.create_virtual_dataset("virtual", parts)
    with h5py.File("in.h5") as file:
        for src, dst, dataset in (
            ("links.h5", "in.h5", "far"),
            ("links.h5", "in.h5", "virtual"),
            (file["run/t"], "in.h5", None),
            (np.asarray(np.load("in.npy", mmap_mode="r"))[2:], "in.npy", None),
        ):
            with pytest.raises(sz3_split.UsageError, match="same file"):
                sz3_split.compress(src, dst, dataset=dataset, error_bound=1)
    os.unlink("in.h5")
    with pytest.raises(sz3_split.StorageError, match="a part of /virtual"):
        sz3_split.compress("links.h5", "c", dataset="virtual", error_bound=1)


def test_a_type_that_numpy_lacks_is_passed_over():
    with h5py.File("in.h5", "w") as file:
        file["v"] = VALUES
        file["v"].attrs["coordinates"] = "odd"
        three_bytes = h5py.h5t.STD_I32LE.copy()
        three_bytes.set_size(3)
        h5py.h5d.create(file.id, b"odd", three_bytes, h5py.h5s.create_simple((5,)))
    sz3_split.compress("in.h5", "c", error_bound=0.1)
    assert_promises(VALUES, sz3_split.decompress("c"), 0.1)
    with pytest.raises(sz3_split.UsageError, match="a type that NumPy lacks"):
        sz3_split.compress("in.h5", "c", dataset="odd", error_bound=0.1)


def test_labels_are_refused():
    write((VALUES > 60).astype("i1"), dtype=h5py.enum_dtype({"sea": 0, "land": 1}, "i1"))
    with pytest.raises(sz3_split.UsageError, match="labels"):
        sz3_split.compress("in.h5", "c", dataset="run/t", error_bound=1)


def test_names_and_text_that_are_not_utf8_and_a_deleted_scale():
    with h5py.File("in.h5", "w") as file:
        dataset = file.create_dataset(b"caf\xe9", data=VALUES)
        dataset.attrs.create("units", b"\xb0C", dtype=h5py.string_dtype("ascii"))
        dataset.attrs[b"\xb5"] = 1
        file[b"d\xe9"] = np.arange(12.0)
        file[b"d\xe9"].make_scale()
        dataset.dims[0].attach_scale(file[b"d\xe9"])
        del file[b"d\xe9"]
        for axis, label in zip(dataset.dims, ".yx", strict=True):
            axis.label = label
        file[b"\xff"] = "words"
    sz3_split.compress("in.h5", "c", error_bound=0, dataset=os.fsdecode(b"caf\xe9"))
    assert sz3_split.verify("c", "in.h5")
    sz3_split.decompress("c", "out.nc")
    with h5py.File("out.nc") as file:
        dataset = file[b"caf\xe9"]
        assert dataset.attrs[b"\xb5"] == 1
        assert same_bits(dataset[...], VALUES)
        assert dataset.attrs["units"].encode(errors="surrogateescape") == b"\xb0C"


def test_packed_integers_say_which_units_the_bound_is_in():
    write(VALUES.astype("i2"), {"scale_factor": 0.01, "units": "K"})
    assert "scale_factor = 0.01 K" in sz3_split.compress("in.h5", "c", error_bound=1).notes[0]


def test_a_user_block_a_link_and_unwritten_values():
    with h5py.File("in.h5", "w", userblock_size=512) as file:
        file["plain"] = VALUES
        file.create_dataset("unwritten", VALUES.shape, "f4", fillvalue=7)
    with h5py.File("links.h5", "w") as file:
        file["far"] = h5py.ExternalLink("in.h5", "plain")
    for path, name, wanted in (
        ("in", "plain", VALUES),
        ("in", "unwritten", 7),
        ("links", "far", VALUES),
    ):
        sz3_split.compress(f"{path}.h5", "c", dataset=name, error_bound=0)
        assert (sz3_split.decompress("c") == wanted).all()


def test_a_fortran_ordered_array_keeps_its_shape():
    np.save("in.npy", np.asfortranarray(VALUES))
    sz3_split.compress("in.npy", "c", error_bound=0, depth=4, fill_value=[-1, -2])
    sz3_split.decompress("c", "out.h5")
    with h5py.File("out.h5") as file:
        assert same_bits(file["data"][...], VALUES)
        assert dict(file["data"].attrs) == {"_FillValue": -1, "missing_value": -2}
    assert sz3_split.verify("c", "out.h5").bound_holds


def test_a_damaged_file_is_an_error():
    write(compression="gzip")
    Path("cut.h5").write_bytes(read("in.h5")[:-99])
    Path("bad.h5").write_bytes(read("in.h5")[:-99] + bytes(99))
    for name in ("cut.h5", "bad.h5"):
        with pytest.raises(sz3_split.StorageError, match=f"cannot read {name} as HDF5"):
            sz3_split.compress(name, "c", error_bound=1)


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.mark.parametrize("chunks", [(64, 16, 16), (20, 128, 128)])
def test_chunks_that_span_many_tiles_are_not_inflated_many_times(monkeypatch, chunks):
    values = smooth((64, 128, 128))
    write(values, chunks=chunks, compression="gzip")
    monkeypatch.setattr(reading, "_WINDOW_BYTES", 1)
    sz3_split.compress(values, "warm", error_bound=0.01, depth=2)
    before = bytes_read()
    summary = sz3_split.compress("in.h5", "c", error_bound=0.01, depth=2)
    assert bytes_read() - before < 2 * os.path.getsize("in.h5") + 1.2 * values.nbytes
    assert "scratch" in summary.notes[0]
    assert same_bits(sz3_split.decompress("c"), sz3_split.decompress("warm"))
    assert listing() == ["c", "in.h5", "warm"]


def test_unpacked_windows_resume_and_verify(monkeypatch):
    write(smooth((40, 30, 30)), chunks=(10, 30, 30), compression="gzip")
    monkeypatch.setattr(reading, "_WINDOW_BYTES", 1)
    keywords = {"error_bound": 1e-3, "error_mode": "rel", "depth": 1, "verify": True}
    sz3_split.compress("in.h5", "unbroken", **keywords)
    interrupted(sz3_split.compress, "in.h5", "c", after=25, **keywords)
    assert sz3_split.compress("in.h5", "c", resume=True, **keywords).resumed_tiles >= 20
    assert read("c") == read("unbroken")


@pytest.mark.mpi
def test_under_mpi():
    write(attributes=ATTRIBUTES, chunks=(12, 5, 5), compression="gzip")
    sz3_split.compress("in.h5", "serial", error_bound=1e-3, error_mode="rel", depth=2)
    sz3_split.decompress("serial", "serial.h5")
    flags = ["-e", 1e-3, "--error-mode", "rel", "--depth", 2, "-t", 2]
    harness.succeed("compress", "-i", "in.h5", "-o", "c", *flags, ranks=4)
    harness.succeed("decompress", "-i", "c", "-o", "out.h5", "-t", 4, ranks=5)
    assert (read("c"), read("out.h5")) == (read("serial"), read("serial.h5"))


@needs_data
def test_real_netcdf4():
    original = harness.DATA / "pop.SSH.12mon.nc"
    sz3_split.compress(original, "c", dataset="SSH", error_bound=0.1)
    sz3_split.decompress("c", "out.nc")
    with h5py.File(original) as before, h5py.File("out.nc") as after:
        assert_promises(before["SSH"][...], after["SSH"][...], 0.1, fills=[9.96921e36])
        assert [axis[0].name for axis in after["SSH"].dims] == ["/time", "/nlat", "/nlon"]
        assert after["SSH"].attrs["units"] == b"centimeter"
