"""`repack`, judged by ncdump, h5dump, cdo, netCDF4, xarray and h5py."""

import os
import re
import shutil
from pathlib import Path

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pytest

import sz3_split
import sz3_split.hdf5
from sz3_split.formats.hdf5.copy import Hdf5Original
from sz3_split.formats.hdf5.from_netcdf3 import Netcdf3Original
from sz3_split.formats.hdf5.objects import set_fill
from sz3_split.passes.frame_packing import FramePacker

from support import (
    ALL_TYPES,
    assert_promises,
    harness,
    listing,
    programs,
    read,
    same_bits,
    smooth,
)
from support.hard_inputs import HARD_INPUTS
from support.netcdf import (
    assert_same_meaning,
    assert_same_variables,
    by_netcdf4,
    dump,
    lenient_readers,
    write,
    write_run,
)

pytestmark = lenient_readers

FILTER = 54106
# netCDF has HDF5 keep the time of each change to a named type, and this model has none.
WITHOUT_TIMES = "NETCDF4_CLASSIC"
VALUES = smooth((9, 40, 44))
RULES = {
    "T": {"error_bound": 0.01},
    "pr": {"error_bound": 0.01, "error_mode": "pwrel"},
    "*": {"error_bound": 1e-3, "error_mode": "rel"},
}
FILES = sorted(Path(os.environ.get("SZ3_SPLIT_FILES") or "/nonexistent").glob("*.[nh][cxd]*"))


def without_our_attributes(text):
    text = re.sub(rb'(?ms)^( *)ATTRIBUTE "sz3_split_.*?^\1}\n', b"", text)
    return re.sub(rb".*:sz3_split_.*\n", b"", text)


def assert_same_header(before, after, *words):
    """The addresses in h5dump's references may differ, and their paths may not."""
    wanted, found = (
        re.sub(rb"(DATASET|GROUP|DATATYPE) \d+", rb"\1", dump(*words, path))
        for path in (before, after)
    )
    assert without_our_attributes(found).decode() == wanted.decode()


def physical_bounds(path, summary):
    with netCDF4.Dataset(path) as file:
        return {
            row.name: getattr(file[row.name], "sz3_split_absolute_bound", row.requested_bound)
            # The readers round as they unpack.
            + 2.0**-12 * hasattr(file[row.name], "scale_factor")
            for row in summary.arrays
        }


def write_hdf5(values, path="in.h5", **storage):
    with h5py.File(path, "w") as file:
        file.create_dataset("v", data=values, **storage)


def values_in(path):
    with h5py.File(path) as file:
        return file["v"][...]


@pytest.mark.parametrize(
    "format", ["NETCDF4", "NETCDF4_CLASSIC", "NETCDF3_CLASSIC", "NETCDF3_64BIT_DATA"]
)
def test_a_run_keeps_all_but_the_chosen_values(format):
    write_run(format=format)
    summary = sz3_split.repack("in.nc", "out.nc", variables=RULES, verify=True)
    bounds = physical_bounds("out.nc", summary)
    groups = {"/ocean/deep/salt", "/ocean/deep/early"} if format == "NETCDF4" else set()
    assert bounds.keys() == {"/T", "/pr", "/ps", *groups}
    assert_same_header("in.nc", "out.nc", "ncdump", "-h")
    assert_same_variables("in.nc", "out.nc", bounds)
    assert_promises(*(by_netcdf4(p, "pr").data for p in ("in.nc", "out.nc")), 0.01, logscale=True)
    assert (summary.raw_bytes, summary.compressed_bytes) == (
        len(read("in.nc")),
        len(read("out.nc")),
    )
    assert summary.ratio > 1.2
    with h5py.File("out.nc") as file:
        assert (file["T"].chunks, list(file["T"]._filters)) == ((1, 30, 41), [str(FILTER)])
        assert file["T"].attrs["sz3_split_error_mode"] == b"abs"
        assert file["T"].attrs["sz3_split_error_bound"] == 0.01
    assert listing() == ["in.nc", "out.nc"]


def test_cdo_and_ncdump_read_the_values():
    write_run(format="NETCDF4_CLASSIC")
    harness.succeed("repack", "-i", "in.nc", "-o", "out.nc", "--var", "T:abs=0.01")
    plugin, words = programs.with_plugin(), ["cdo", "-s", "outputf,%.6f", "-fldmean", "-selname,T"]
    wanted, found = (
        np.array(programs.output_of(*words, path, **plugin).split(), float)
        for path in ("in.nc", "out.nc")
    )
    assert wanted.size == 5
    assert np.abs(wanted - found).max() <= 0.01
    text = programs.output_of("ncdump", "-v", "T", "out.nc", **plugin).rpartition("T =")[2]
    dumped = np.array(text.strip(" ;}\n").split(","), float)
    assert np.abs(dumped - by_netcdf4("in.nc", "T").ravel()).max() <= 0.01 + 0.5e-4  # 7 digits


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_public_files(path):
    keywords = {"error_bound": 1e-3, "error_mode": "rel", "verify": True}
    # Of this file's hundreds of variables, only a few are made lossy.
    if path.name == "ref_nccopy3_subset.nc":
        keywords = {"variables": {"three_dmn*": {"error_bound": 0.1}}}
    summary = sz3_split.repack(path, "out", **keywords)
    if path.suffix == ".nc":
        assert_same_header(path, "out", "ncdump", "-h")
        assert_same_variables(path, "out", physical_bounds("out", summary))
        return
    assert_same_header(path, "out", "h5dump", "-A")
    with h5py.File(path) as before, h5py.File("out") as after:
        for row in summary.arrays:
            assert_promises(before[row.name][...], after[row.name][...], row.error_bound)


@pytest.mark.parametrize(
    "options", [{"userblock_size": 512}, {"libver": "latest", "track_order": True}], ids=str
)
def test_hdf5_keeps_its_links_references_types_and_other_filters(options):
    with h5py.File("in.h5", "w", **options) as file:
        file.create_dataset("z/gzip", data=VALUES, dtype=">f8", compression=1, shuffle=True)
        file.create_dataset("z/zstd", data=VALUES.astype("i2"), **hdf5plugin.Zstd())
        file.create_dataset("offset", data=VALUES, scaleoffset=2)
        sparse = file.create_dataset("sparse", (50, 50), "f4", chunks=(9, 9), fillvalue=-1)
        sparse[:9] = smooth((9, 50))
        file["hard"], file["z/loop"], file["soft"] = file["z/gzip"], file["z"], h5py.SoftLink("/no")
        file["far"], file["zz"] = h5py.ExternalLink("other.h5", "/a"), np.dtype("i2,f4")
        file.create_dataset("a_typed", data=np.ones(3, "i2,f4"), dtype=file["zz"])
        file["zz"].attrs["about"], file["names"] = "a pair", ["a", "βeta"]
        file["references"] = [file["hard"].ref, file["z"].ref, file["zz"].ref]
        file["empty"], file["hard"].attrs["none"] = h5py.Empty("f4"), h5py.Empty("i2")
        file["hard"].attrs.create("typed", np.ones(2, "i2,f4"), dtype=file["zz"])
        file["hard"].attrs.update({f"text{n}": "é" * n for n in range(12, 0, -1)})
        file.attrs["region"] = file["hard"].regionref[1:3]
        file.id.set_comment(b"z", b"a comment")
        layout = h5py.VirtualLayout(VALUES.shape, "f4")
        layout[...] = h5py.VirtualSource(file["offset"])
        file.create_virtual_dataset("virtual", layout)
    with open("in.h5", "r+b") as file:
        file.write(b"MATLAB" * ("libver" not in options))

    summary = sz3_split.repack("in.h5", "out.h5", error_bound=0.1, verify=True)
    assert len(summary.arrays) == 2
    assert "/offset in in.h5 is exact, because it has the HDF5 filter 6" in summary.warnings[0]
    if "libver" not in options:  # An older h5dump cannot read the latest format.
        assert_same_header("in.h5", "out.h5", "h5dump", "-A")
        assert read("out.h5")[:512] == read("in.h5")[:512]
    with h5py.File("in.h5") as before, h5py.File("out.h5") as after:
        assert list(after) == list(before)
        assert_promises(before["hard"][...].astype(float), after["hard"][...].astype(float), 0.1)
        assert_promises(before["sparse"][...], after["sparse"][...], 0.1, fills=[-1])
        assert after["hard"].dtype == ">f8"
        assert [after[one] for one in after["references"]] == [
            after[n] for n in ("hard", "z", "zz")
        ]
        assert after["hard"][after.attrs["region"]].shape == (2, 40, 44)
        for name in ("z/zstd", "offset", "virtual", "names", "a_typed"):
            assert after[name]._filters == before[name]._filters
            assert np.array_equal(after[name], before[name])


@pytest.mark.parametrize("dtype", [name for name in ALL_TYPES if name != "bfloat16"])
def test_types(dtype):
    write_hdf5(values := VALUES.astype(dtype))
    sz3_split.repack("in.h5", "out.h5", variables={"v": {"error_bound": 2}}, tile=(4, 32, 32))
    assert_promises(values, values_in("out.h5"), 2)
    with h5py.File("out.h5") as file:
        assert file["v"].chunks == (4, 32, 32)
        assert file["v"].id.get_storage_size() < values.nbytes / 2


def test_bfloat16():
    sz3_split.compress({"v": VALUES.astype("bfloat16")}, "c", compressor="lossless")
    sz3_split.decompress("c", "in.h5")
    assert sz3_split.repack("in.h5", "out.h5", error_bound=2).dtype == "bfloat16"
    assert_promises(values_in("in.h5"), values_in("out.h5"), 2)


@pytest.mark.parametrize("name", HARD_INPUTS)
def test_hard_inputs(name):
    values, bound, keywords = HARD_INPUTS[name]
    keywords = {key: value for key, value in keywords.items() if key not in ("depth", "mode")}
    write_hdf5(values)
    sz3_split.repack("in.h5", "out.h5", variables={"v": {"error_bound": bound, **keywords}})
    fills, logscale = keywords.get("fill_value", ()), keywords.get("logscale", False)
    assert_promises(values, values_in("out.h5"), bound, logscale=logscale, fills=fills)


def test_the_ratio_is_the_full_one_and_no_error_is_added_to_it():
    write_hdf5(VALUES)
    (row,) = sz3_split.repack("in.h5", "out.h5", error_bound=0.1).arrays
    assert row.compressed_bytes == len(sz3_split.encode(VALUES, error_bound=0.1))
    again = sz3_split.repack("out.h5", "again.h5", error_bound=0.5, verify=True)
    assert f"is exact, because it has the HDF5 filter {FILTER}" in again.warnings[0]
    assert same_bits(values_in("again.h5"), values_in("out.h5"))


MEANINGS = {
    "unsigned": ((VALUES * 700).astype("u2").view("i2"), {"_Unsigned": "true"}, 300),
    "packed": ((VALUES * 200).astype("i2"), {"scale_factor": 0.01, "add_offset": 5.0}, 0.5),
    "missing": (np.where(VALUES > 60, 50, VALUES), {"missing_value": np.float32(50)}, 4),
    "valid": (VALUES, {"valid_range": np.float32([30, 80])}, 4),
}


@pytest.mark.parametrize("name", MEANINGS)
def test_what_the_values_mean_is_kept(name):
    values, attributes, bound = MEANINGS[name]
    write(values, attributes)
    summary = sz3_split.repack("in.nc", "out.nc", variables={"v": {"error_bound": bound}})
    assert_same_meaning("in.nc", "out.nc", bound)
    assert summary.arrays[0].compressed_bytes < values.nbytes * 0.7


@pytest.mark.parametrize(("shape", "chunks"), [((9, 40, 44), (1, 40, 44)), ((9, 4, 4), (9, 4, 4))])
def test_later_writes_add_no_error(shape, chunks):
    values = smooth((20, *shape[1:]))
    write_hdf5(values[:9], maxshape=(None, *shape[1:]))
    sz3_split.repack("in.h5", "out.h5", error_bound=0.5)
    repacked = values_in("out.h5")
    for step in range(9, 20):
        with h5py.File("out.h5", "r+") as file:
            assert file["v"].chunks == chunks
            file["v"].resize(step + 1, axis=0)
            file["v"][step], file["v"][0, 0, 0] = values[step], 7
    repacked[0, 0, 0] = 7
    assert same_bits(values_in("out.h5"), np.concatenate([repacked, values[9:]]))


@pytest.mark.parametrize("effort", ["fast", "high"])
def test_a_ratio_kept_values_and_effort(effort):
    values = np.maximum(smooth((9, 90, 100)) - 30, 0)
    write_hdf5(values, maxshape=(None, 90, 100))
    words = ["--ratio", 10, "--keep-value", 0, "--effort", effort, "--verify"]
    (row,) = harness.succeed("repack", "-i", "in.h5", "-o", "out.h5", *words)["arrays"]
    assert 10 <= row["raw_bytes"] / row["compressed_bytes"] <= 11.5
    with h5py.File("out.h5") as file:
        bound = file["v"].attrs["sz3_split_absolute_bound"].item()
    assert_promises(values, values_in("out.h5"), bound)
    assert np.array_equal(values_in("out.h5") == 0, values == 0)


def test_advice_on_the_bound_is_given():
    write_hdf5(VALUES)
    (warning,) = sz3_split.repack("in.h5", "a.h5", error_bound=500).warnings
    assert "covers the whole range of /v" in warning


@pytest.mark.parametrize(
    "running", [{}, pytest.param({"ranks": 3}, marks=pytest.mark.mpi)], ids=str
)
def test_the_bytes_do_not_depend_on_who_ran_it(running):
    write_run(format=WITHOUT_TIMES)
    sz3_split.repack("in.nc", "alone.nc", error_bound=1e-3, error_mode="rel")
    words = ["repack", "-i", "in.nc", "-o", "out.nc", "--var", "*:rel=1e-3", "--verify"]
    harness.succeed(*words, "-t", 1 if running else 2, **running)
    assert read("out.nc") == read("alone.nc")


def test_the_gpu_gives_the_same_bytes(cupy):
    write(VALUES[:5, :20, :30], {"valid_range": np.float32([30, 80])})
    keywords = {"error_bound": 0.1, "tile": (3, 20, 16), "verify": True}
    sz3_split.repack("in.nc", "cpu.nc", **keywords)
    assert "GPU" in sz3_split.repack("in.nc", "gpu.nc", device="gpu", **keywords).ran_on
    assert read("gpu.nc") == read("cpu.nc")


def test_a_card_serves_several_workers(card):
    write_run(format=WITHOUT_TIMES)
    sz3_split.repack("in.nc", "cpu.nc", variables=RULES)
    sz3_split.repack("in.nc", "gpu.nc", variables=RULES, device="gpu", threads=2)
    assert read("gpu.nc") == read("cpu.nc")


def test_an_interrupted_run_is_resumed():
    write_run(format=WITHOUT_TIMES)
    sz3_split.repack("in.nc", "whole.nc", error_bound=0.1)

    def stop(activity, done, total):
        if activity == "packing chunks" and done >= 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sz3_split.repack("in.nc", "out.nc", error_bound=0.1, progress=stop)
    assert not os.path.exists("out.nc")
    with pytest.raises(sz3_split.UsageError, match="cannot resume"):
        sz3_split.repack("in.nc", "out.nc", error_bound=0.2, resume=True)
    sz3_split.repack("in.nc", "out.nc", error_bound=0.1, resume=True)
    assert read("out.nc") == read("whole.nc")
    assert listing() == ["in.nc", "out.nc", "whole.nc"]


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_CLASSIC"])
@pytest.mark.parametrize("spoiled", ["T", "count", "units"])
def test_verify_notices_a_wrong_output(monkeypatch, format, spoiled):
    write_run(format=format)
    kind = Hdf5Original if format == "NETCDF4" else Netcdf3Original

    def write_wrongly(self, path, filtered, write=kind.write):
        write(self, path, filtered)
        with h5py.File(path, "r+") as file:
            file["count"][2, 3, 4] += spoiled == "count"
            if spoiled == "units":
                file["lat"].attrs.modify("units", np.bytes_("degrees_south"))

    def pack_wrongly(self, values, pack=FramePacker.pack):
        return pack(self, values + (spoiled == "T"))

    monkeypatch.setattr(kind, "write", write_wrongly)
    monkeypatch.setattr(FramePacker, "pack", pack_wrongly)
    found = {"T": "outside the bound", "count": "differs in /count", "units": "differs in /lat"}
    with pytest.raises(sz3_split.DamageError, match=found[spoiled]):
        sz3_split.repack("in.nc", "out.nc", variables={"T": {"error_bound": 0.1}}, verify=True)
    assert listing() == ["in.nc"]


@pytest.mark.parametrize(
    ("src", "dst", "keywords", "message"),
    [
        ("in.nc", "in.nc", {"force": True}, "same file as the input"),
        ("in.nc", "link.nc", {}, "same file as the input"),
        ("in.nc", "other.nc", {}, "force=True"),
        ("far.h5", "other.nc", {"force": True}, "same file as the input"),
        ("text", "out.nc", {}, "not HDF5, NetCDF or Zarr"),
        ("in.nc", "out.nc", {"variables": {"nothing": {}}}, "matches nothing"),
        ("in.nc", "out.nc", {"variables": {"height": {}}}, "/height in in.nc"),
        ("in.nc", "out.nc", {"variables": {"T": {"compressor": "zfp"}}}, "runs spline"),
        ("in.nc", "out.nc", {"size": 9000, "error_bound": None}, "a bound or a ratio"),
        ("in.nc", "out.nc", {"bound": 1}, "bound is no keyword"),
    ],
)
def test_refusals_lose_nothing(src, dst, keywords, message):
    write_run()
    shutil.copy("in.nc", "other.nc")
    os.symlink("in.nc", "link.nc")
    Path("text").write_text("no arrays")
    with h5py.File("far.h5", "w") as file:
        file["far"] = h5py.ExternalLink("other.nc", "/T")
    before = {name: read(name) for name in listing()}
    with pytest.raises(sz3_split.UsageError, match=message):
        sz3_split.repack(src, dst, **{"error_bound": 0.1} | keywords)
    assert {name: read(name) for name in listing()} == before


@pytest.mark.parametrize("name", ["CLASS", "_NCProperties", "_Format", "_ARRAY_DIMENSIONS"])
def test_an_attribute_that_netcdf4_would_hide_is_refused(name):
    write(VALUES, {name.swapcase(): "a"}, format="NETCDF3_CLASSIC")
    Path("in.nc").write_bytes(read("in.nc").replace(name.swapcase().encode(), name.encode()))
    with pytest.raises(sz3_split.UsageError, match=f"attribute {name},"):
        sz3_split.repack("in.nc", "out.nc", error_bound=1)


@pytest.mark.parametrize("target", ["early", "late", "late/inner", "/"])
def test_a_fill_value_that_is_a_reference_points_at_the_same_object(target):
    with h5py.File("in.h5", "w", track_order=True) as file:
        file["early"], file["waiting/inner"] = VALUES, 1
        file.attrs["fill"] = [file[target.replace("late", "waiting")].ref]
        properties, fill = h5py.h5p.create(h5py.h5p.DATASET_CREATE), file.attrs.get_id("fill")
        set_fill(properties, fill)
        h5py.h5d.create(file.id, b"cell", fill.get_type(), fill.get_space(), properties)
        file.move("waiting", "late")
    sz3_split.repack("in.h5", "out.h5", error_bound=1, verify=True)
    with h5py.File("out.h5") as file:
        assert list(file) == ["early", "cell", "late"]
        assert file[file["cell"][0]] == file[target]


def test_a_folder():
    os.makedirs("in/deep")
    write_run("in/a.nc")
    write_run("in/deep/b.nc", "NETCDF3_CLASSIC")
    Path("in/notes.txt").write_text("as it was")
    Path("in/bad.nc").write_bytes(read("in/a.nc")[:3000])
    os.symlink("a.nc", "in/link.nc")
    done = harness.run("repack", "-i", "in", "-o", "out", "--var", "T:abs=0.1", "--verify", "-t", 2)
    assert (done.returncode, "bad.nc" in done.stderr) == (1, True)
    assert sorted(os.listdir("out")) == ["a.nc", "deep", "link.nc", "notes.txt"]
    assert (read("out/notes.txt"), os.readlink("out/link.nc")) == (b"as it was", "a.nc")
    for name in ("a.nc", "deep/b.nc"):
        assert_same_variables(f"in/{name}", f"out/{name}", {"/T": 0.1})

    os.remove("in/bad.nc")
    os.remove("out/a.nc")
    summary = sz3_split.repack("in", "out", variables={"T": {"error_bound": 0.1}}, resume=True)
    assert summary.notes[0] == "2 files were finished already"
    for keywords in ({"error_bound": 0.1}, {"error_bound": 0.01, "resume": True}):
        with pytest.raises(sz3_split.Error, match="force=True"):
            sz3_split.repack("in", "out", **keywords)
    sz3_split.repack("in", "out", variables={"T": {"error_bound": 0.01}}, resume=True, force=True)
    assert_same_variables("in/a.nc", "out/a.nc", {"/T": 0.01})


def test_a_missing_bound_is_asked_for():
    write_hdf5(VALUES)
    with pytest.raises(sz3_split.UsageError, match="is missing"):
        sz3_split.repack("in.h5", "out.h5")
