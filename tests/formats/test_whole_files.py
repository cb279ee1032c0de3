"""NetCDF and HDF5 files that go in whole, judged by ncdump, h5dump, netCDF4, h5py and xarray."""

import os
import pickle
import subprocess
from pathlib import Path

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pytest
import xarray

import sz3_split
from sz3_split import cli
from sz3_split.container.reader import Container
from sz3_split.passes import packing, reading
from sz3_split.storage.files import InputFile

from reference import container as reference
from support import assert_promises, flip, harness, interrupted, listing, read, same_bits, smooth
from support.netcdf import assert_same_file, by_netcdf4, dump, write, write_run

FORMATS = [
    "NETCDF4",
    "NETCDF4_CLASSIC",
    *(f"NETCDF3_{k}" for k in ("CLASSIC", "64BIT_OFFSET", "64BIT_DATA")),
]
ALL = {"variables": {"*": {"error_bound": 0.1}}, "compressor": "spline"}
VALUES = smooth((9, 20, 22))


def lossy_names(summary):
    return sorted(row.name for row in summary.arrays if row.error_bound)


@pytest.mark.parametrize("format", FORMATS)
def test_a_run_returns_whole(format, capsys):
    write_run(format=format)
    rules = ["--var", "T:abs=0.01", "--var", "pr*:pwrel=0.01", "--var", "*:ABS=0.1"]
    assert cli.run(["compress", "-i", "in.nc", "-o", "c", *rules, "--verify"]) == 0
    shown = capsys.readouterr().out
    assert f"ratio {os.path.getsize('in.nc') / os.path.getsize('c'):.2f}," in shown
    bounds = {"/T": 0.01, "/pr": 1e-5, "/ps": 0.1}
    if format == "NETCDF4":
        bounds |= {"/ocean/deep/salt": 0.1, "/ocean/deep/early": 0.1}
    assert {line.split()[0] for line in shown.splitlines() if line.startswith("  /")} == set(bounds)

    assert cli.run(["decompress", "-i", "c", "-o", "out.nc"]) == 0
    assert_same_file("in.nc", "out.nc", bounds)
    subprocess.run(["nccopy", "out.nc", "fresh.nc"], check=True)
    assert os.path.getsize("out.nc") < 1.1 * os.path.getsize("fresh.nc")
    assert np.allclose(by_netcdf4("out.nc", "pr"), by_netcdf4("in.nc", "pr"), rtol=0.01, atol=0)
    assert np.abs(by_netcdf4("out.nc", "ps") - by_netcdf4("in.nc", "ps")).max() > 0.05
    assert cli.run(["verify", "-i", "c", "--original", "in.nc"]) == 0
    assert cli.run(["info", "-i", "c"]) == 0
    if "NETCDF3" in format:
        assert reference.restore(read("c")) == read("out.nc")


@pytest.mark.parametrize("format", FORMATS[::2])
def test_xarray_opens_the_same_dataset(format):
    write_run(format=format)
    sz3_split.compress("in.nc", "c.szsplit", **ALL)
    sz3_split.decompress("c.szsplit", "out.nc")
    with xarray.open_datatree("c.szsplit") as found, xarray.open_datatree("out.nc") as wanted:
        assert not found["T"].variable._in_memory
        xarray.testing.assert_identical(pickle.loads(pickle.dumps(found)), wanted)
    for group in ["/", "ocean/deep"][: 1 + (format == "NETCDF4")]:
        with xarray.open_dataset("c.szsplit", group=group, chunks={}) as found:
            xarray.testing.assert_identical(found, xarray.load_dataset("out.nc", group=group))


@pytest.mark.parametrize("format", FORMATS[::2])
def test_one_dataset_brings_its_coordinates(format):
    write_run(format=format)
    sz3_split.compress("in.nc", "c.szsplit", dataset="T", error_bound=0.1, verify=True)
    sz3_split.decompress("c.szsplit", "out.nc")
    assert sz3_split.verify("c.szsplit", "in.nc").bound_holds
    assert sz3_split.decompress("c.szsplit").shape == (5, 30, 41)
    wanted = xarray.load_dataset("in.nc")[["T", "lat_bnds", "crs"]]
    for path in ("out.nc", "c.szsplit"):
        found = xarray.load_dataset(path)
        xarray.testing.assert_identical(found.drop_vars("T"), wanted.drop_vars("T"))
        xarray.testing.assert_allclose(found["T"], wanted["T"], atol=0.1)
    means = (
        subprocess.check_output(["cdo", "-s", "output", "-fldmean", "-selname,T", path]).split()
        for path in ("in.nc", "out.nc")
    )
    assert np.allclose(*(np.array(mean, float) for mean in means), rtol=0, atol=0.02)


def test_dataset_picks_one_array_of_a_whole_file():
    write_run()
    sz3_split.compress("in.nc", "c", **ALL)
    salt = sz3_split.decompress("c", dataset="ocean/deep/salt")
    assert_promises(smooth((5, 30, 41)), salt, 0.1)
    array = pickle.loads(pickle.dumps(sz3_split.open("c", dataset="/ocean/deep/salt")))
    assert same_bits(array[2], salt[2])
    assert sz3_split.verify("c", "in.nc", dataset="T").name == "/T"
    assert cli.run(["plot", "-i", "c", "--dataset", "T", "--original", "in.nc", "-o", "p.svg"]) == 0
    for dataset in (None, "nothing"):
        with pytest.raises(sz3_split.UsageError, match="choose one with `dataset`: /T, "):
            sz3_split.open("c", dataset=dataset)


def test_only_its_own_name_makes_what_is_no_field_lossy():
    write_run(format="NETCDF3_CLASSIC")
    loose = {"error_bound": 2}
    rules = {"T": {"compressor": "lossless"}, "*": loose, "count": loose, "/lat": loose}
    summary = sz3_split.compress("in.nc", "c", variables=rules | {"q*": loose})
    assert lossy_names(summary) == ["/count", "/lat", "/pr", "/ps"]
    assert "['q*'] has no effect: /quality holds flags" in summary.warnings[0]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("t:abs=1", "--var t matches nothing in in.nc, which has /T, "),
        ("names:abs=1", "names in in.nc cannot be lossy, because it holds no numbers"),
        ("ps:pwrel=0.1", "add_offset"),
        ("T:abs=-1", "in --var T: -e"),
        ("T=0.1", "neither PATTERN:MODE=BOUND"),
        ("T:abs=0,1", "neither PATTERN:MODE=BOUND"),
    ],
)
def test_refusals_come_before_any_work(rule, message, capsys):
    write_run()
    assert cli.run(["compress", "-i", "in.nc", "-o", "c", "--var", rule]) == 2
    assert message in capsys.readouterr().err
    assert listing() == ["in.nc"]


@pytest.mark.parametrize("dtype", ["i2", "i4", "f4"])
def test_a_physical_bound_holds_after_unpacking_in_float32(dtype):
    values = np.random.default_rng(0).integers(-30000, 30000, (40, 50)).astype(dtype)
    write(values, {"scale_factor": np.float32(0.125), "add_offset": np.float32(2**22 + 0.5)})
    for bound in (0.375, 8.125):
        sz3_split.compress("in.nc", "c", variables={"v": {"error_bound": bound}})
        sz3_split.decompress("c", "out.nc", force=True)
        assert_same_file("in.nc", "out.nc", {"/v": bound})
    assert not np.array_equal(by_netcdf4("in.nc"), by_netcdf4("out.nc"))


@pytest.mark.parametrize("dataset", ["v", None])
@pytest.mark.parametrize(
    ("scale", "tighter"), [(10, "physical"), (-10, "physical"), (0.1, "stored")]
)
def test_the_bound_of_one_packed_array_holds_in_both_units(scale, tighter, dataset):
    values = np.random.default_rng(0).integers(-3000, 3000, (40, 50), "i2")
    write(values, {"scale_factor": float(scale), "add_offset": 1000.0})
    summary = sz3_split.compress("in.nc", "c", dataset=dataset, error_bound=45)
    sz3_split.decompress("c", "out.nc")
    error = np.abs(by_netcdf4("out.nc") - by_netcdf4("in.nc")).max()
    assert error == pytest.approx(40 if tighter == "physical" else 4.5)
    assert f"tighter in the {tighter} ones" in summary.notes[0]
    with pytest.raises(sz3_split.UsageError, match="add_offset"):
        sz3_split.compress("in.nc", "d", dataset="v", error_bound=0.1, error_mode="pwrel")


def test_the_master_of_a_virtual_dataset_gets_a_warning_that_no_option_hides(capsys):
    os.mkdir("in")
    with h5py.File("in/part.h5", "w") as part, h5py.File("in/master.h5", "w") as master:
        part["v"], layout = VALUES, h5py.VirtualLayout(VALUES.shape, "f4")
        layout[...] = h5py.VirtualSource("part.h5", "v", VALUES.shape)
        master.create_virtual_dataset("v", layout)
    assert cli.run(["compress", "-i", "in/master.h5", "-o", "c", "--verify", "--quiet"]) == 0
    assert "not stored with it: part.h5; keep those" in capsys.readouterr().err
    assert not sz3_split.compress("in", "whole").warnings
    os.rename("in/part.h5", "part.h5")
    os.symlink("../part.h5", "in/part.h5")
    assert "part.h5" in sz3_split.compress("in", "not whole").warnings[0]


def test_an_undeclared_marker_does_not_stretch_a_wildcards_bound():
    write(values := np.where(VALUES > 30, np.float32(1e20), VALUES))
    sz3_split.compress("in.nc", "c", variables={"*": {"error_bound": 0.01}}, error_mode="rel")
    assert_promises(values, found := sz3_split.decompress("c"), 0.3, fills=[1e20])
    assert not np.array_equal(found, values)


STORAGES = {
    "contiguous": {},
    "chunked": {"chunks": (4, 7, 9)},
    "gzip": {"compression": "gzip", "shuffle": True, "chunks": (1, 20, 22), "dtype": ">f8"},
    "single": {"compression": "lzf", "chunks": (9, 20, 22)},
    "growing": {
        "compression": "szip",
        "chunks": (2, 32, 8),
        "maxshape": (9, None, 22),
        "fillvalue": -1,
    },
    "tiny": {"fletcher32": True, "chunks": (1, 1, 3)},
    "bitshuffle": hdf5plugin.Bitshuffle(),
    "blosc": hdf5plugin.Blosc(),
    "zstd": hdf5plugin.Zstd(),
}


@pytest.mark.parametrize("options", [{"userblock_size": 512}, {"libver": "latest"}], ids=str)
def test_hdf5_returns_with_its_links_references_and_filters(options):
    with h5py.File("in.h5", "w", **options) as file:
        for name, storage in STORAGES.items():
            file.create_dataset(f"entry/{name}", data=VALUES, **storage)
        file.create_dataset("sparse", (50, 50), "f4", chunks=(9, 9), compression=1)[:20, :22] = (
            VALUES[0]
        )
        file.create_dataset("offset", data=VALUES, scaleoffset=2)
        file["entry/x"], file["entry"].attrs["axes"] = VALUES[0, 0], ["x", "."]
        file["hard"], file["soft"] = file["entry/gzip"], h5py.SoftLink("/entry/chunked")
        file["far"], file["type"] = h5py.ExternalLink("other.h5", "/a"), np.dtype("i2,f4")
        file["references"] = [file["hard"].ref, file["entry"].ref]
        file.attrs["region"] = file["hard"].regionref[1:3]
    rules = {"soft": {"error_bound": 1}, "*": {"error_bound": 0.1}}
    summary = sz3_split.compress("in.h5", "c", variables=rules, compressor="spline", verify=True)
    assert lossy_names(summary) == sorted(["/sparse", *(f"/entry/{name}" for name in STORAGES)])
    assert "other.h5" in summary.warnings[1]
    assert "/offset in in.h5 is exact, because it has the HDF5 filter 6" in summary.warnings[0]

    sz3_split.decompress("c", "out.h5")
    if "libver" not in options:  # An older h5dump cannot read the latest format.
        assert dump("h5dump", "-H", "out.h5") == dump("h5dump", "-H", "in.h5")
    with h5py.File("in.h5") as before, h5py.File("out.h5", "r+") as after:
        for name in lossy_names(summary):
            wanted, found = before[name], after[name]
            assert (found.chunks, found._filters) == (wanted.chunks, wanted._filters)
            assert_promises(wanted[...], found[...], 1 if "chunked" in name else 0.1)
            assert not np.array_equal(wanted, found)
        assert after["sparse"].id.get_num_chunks() == 9
        assert after[after["references"][0]] == after["entry/gzip"] == after["hard"]
        assert after["hard"][after.attrs["region"]].shape == (2, 20, 22)
        assert np.array_equal(after["offset"], before["offset"])
        after["entry/growing"].resize(25, axis=1)
        assert (after["entry/growing"][:, 20:] == -1).all()


def test_the_bytes_do_not_depend_on_who_ran_it_or_on_interruptions(monkeypatch):
    write_run(records=12)
    keywords = ALL | {"depth": 2}
    sz3_split.compress("in.nc", "c", **keywords)
    sz3_split.decompress("c", "out")
    monkeypatch.setattr(reading, "_WINDOW_BYTES", 1)
    interrupted(sz3_split.compress, "in.nc", "again", after=9, **keywords)
    assert sz3_split.compress("in.nc", "again", resume=True, threads=2, **keywords).resumed_tiles
    assert read("again") == read("c")

    def progress(activity, done, total):
        if activity == "packing chunks" and done == total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sz3_split.decompress("c", "back", progress=progress)
    packed, honest = [], packing._PackJob.compute
    monkeypatch.setattr(packing._PackJob, "compute", lambda *a: packed.append(1) or honest(*a))
    assert sz3_split.decompress("c", "back", resume=True).resumed_tiles
    assert len(packed) < 5
    assert read("back") == read("out")
    assert listing() == ["again", "back", "c", "in.nc", "out"]


@pytest.mark.mpi
def test_under_mpi():
    write_run(records=12)
    sz3_split.compress("in.nc", "c", depth=2, **ALL)
    sz3_split.decompress("c", "out")
    coding = ["--var", "*:abs=0.1", "--compressor", "spline", "--depth", 2]
    harness.succeed("compress", "-i", "in.nc", "-o", "again", *coding, "-t", 2, ranks=3)
    harness.succeed("decompress", "-i", "c", "-o", "back", ranks=3)
    assert (read("again"), read("back")) == (read("c"), read("out"))


@pytest.mark.slow
def test_on_a_gpu(cupy):
    write_run(format="NETCDF3_CLASSIC")
    for device in ("cpu", "gpu"):
        sz3_split.compress("in.nc", device, device=device, **ALL)
        sz3_split.decompress(device, f"{device}.nc", device=device)
    assert (read("gpu"), read("gpu.nc")) == (read("cpu"), read("cpu.nc"))


@pytest.mark.parametrize("format", FORMATS[::2])
def test_salvage_and_verify(format):
    write_run(format=format)
    sz3_split.compress("in.nc", "c", depth=2, **ALL)
    container, wanted = Container(InputFile("c")), sz3_split.decompress("c", dataset="pr")
    changed = read("in.nc").replace(b"degrees_east", b"degrees_west")
    if "NETCDF3" in format:
        Path("changed.nc").write_bytes(changed)
        assert "in the skeleton" in sz3_split.verify("c", "changed.nc").warnings[0]

    flip("c", container.locate(container.header.choose("pr", "c").plan.first + 1).offset + 40)
    with pytest.raises(sz3_split.DamageError, match=r"\(region 0:41 0:30 2:4\) of /pr"):
        sz3_split.decompress("c", "out.nc")
    summary = sz3_split.decompress("c", "out.nc", salvage=True)
    assert [(row.name, row.lost[0][0]) for row in summary.arrays if row.lost] == [
        ("/pr", slice(2, 4))
    ]
    wanted[2:4] = np.nan
    with netCDF4.Dataset("out.nc") as file:
        assert np.array_equal(file["pr"][...], wanted, equal_nan=True)

    flip("c", container.locate(0).offset + 40)
    with pytest.raises(sz3_split.DamageError, match="of the skeleton"):
        sz3_split.verify("c")
    if format == "NETCDF4":
        with pytest.raises(sz3_split.DamageError, match="salvage=True with `dataset`"):
            sz3_split.decompress("c", "other.nc", salvage=True)
    sz3_split.decompress("c", "pr.npy", salvage=True, dataset="pr")
    assert same_bits(np.load("pr.npy").astype("f4"), wanted)


def test_the_original_is_not_replaced_and_a_cut_file_not_stored():
    write_run(format="NETCDF3_CLASSIC")
    sz3_split.compress("in.nc", "c", **ALL)
    with pytest.raises(sz3_split.UsageError, match="force=True"):
        sz3_split.decompress("c", "in.nc")
    for size in (os.path.getsize("in.nc") - 9, 100):
        os.truncate("in.nc", size)
        with pytest.raises(sz3_split.StorageError, match="cut short"):
            sz3_split.compress("in.nc", "c", **ALL)


def test_a_mapping_of_arrays():
    arrays = {"T": VALUES, "fields/n": VALUES[0].astype("i2"), "time": np.array(2.5)}
    sz3_split.compress(arrays, "c.szsplit", error_bound=0.1, variables={"n": {"error_bound": 3}})
    assert sz3_split.verify("c.szsplit", arrays).bound_holds
    found = sz3_split.decompress("c.szsplit")
    sz3_split.decompress("c.szsplit", "out.h5")
    assert sz3_split.verify("c.szsplit", "out.h5").max_error == 0
    described = reference.volumes(read("c.szsplit"))
    with h5py.File("out.h5") as file, xarray.open_datatree("c.szsplit") as tree:
        for name, values in arrays.items():
            assert_promises(values, found[name], 3 if "/" in name else 0.1)
            for other in (file[name][...], tree[name].values, described[f"/{name}"]):
                assert same_bits(other, found[name])


@pytest.mark.parametrize("variables", [None, {"T": {"error_bound": 1}}])
def test_a_mappings_bound_leaves_integers_exact(variables):
    arrays = {"T": smooth((30, 40)), "id": np.random.default_rng(0).permutation(5000)}
    summary = sz3_split.compress(arrays, "c", error_bound=9, variables=variables)
    assert np.array_equal(sz3_split.decompress("c", dataset="id"), arrays["id"])
    assert summary.left_exact == (("/id", 40_000, "holds integers"),)
    named = sz3_split.compress(arrays, "c", variables={"id": {"error_bound": 9}})
    assert [row.error_bound for row in named.arrays] == [0, 9]


def test_an_open_group_is_no_mapping_of_arrays():
    with h5py.File("in.h5", "w") as file, pytest.raises(sz3_split.UsageError, match="would lose"):
        sz3_split.compress(file, "c", error_bound=1)


def test_a_scale_of_another_length_than_its_axis():
    with h5py.File("in.h5", "w") as file:
        file["counts"], file["edges"] = VALUES[0, 0], np.arange(23.0)
        file["edges"].make_scale()
        file["counts"].dims[0].attach_scale(file["edges"])
    sz3_split.compress("in.h5", "c", dataset="counts")
    sz3_split.decompress("c", "out.h5")
    with h5py.File("out.h5") as file:
        assert (file["counts"].shape, file["edges"][22]) == ((22,), 22)
