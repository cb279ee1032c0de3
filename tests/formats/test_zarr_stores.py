"""Zarr stores in and out, judged by zarr-python and xarray."""

import glob
import json
import os
import shutil
from pathlib import Path

import netCDF4
import numcodecs
import numpy as np
import pytest
import xarray
import zarr

import sz3_split
from sz3_split.errors import DamageError
from sz3_split.storage.files import InputFile
from sz3_split.storage.joined import files_in

from support import assert_promises, contents, harness, listing, needs_data, same_bits, smooth
from support.hard_inputs import HARD_INPUTS
from support.netcdf import write_run

pytestmark = pytest.mark.filterwarnings("ignore:.*Zarr (format 3|V3) specification")

FIELD = smooth((9, 45, 50))
LOSSY = ("T", "packed", "ocean/salt")


def write_store(version, path="in.zarr"):
    axes = ("time", "y", "x")
    holed = np.where(FIELD > 70, np.nan, FIELD)
    holed[4:8, :20] = np.nan
    root = xarray.Dataset(
        {
            "T": (axes, holed, {"units": "K", "notes": {"nested": [1, "a"]}}),
            "packed": (axes, holed / 7),
            "count": (axes, FIELD.astype("i4")),
            "is_wet": (axes, FIELD > 50),
            "station": ("x", np.array([f"β{n}" for n in range(50)], object)),
        },
        {"time": xarray.date_range("2000-01-01", periods=9), "y": np.linspace(0, 1, 45)},
        {"title": "a run"},
    )
    tree = xarray.DataTree.from_dict({"/": root, "ocean": xarray.Dataset({"salt": (axes, FIELD)})})
    tree["ocean"].attrs["model"] = "wet"
    layout = {"chunks": (4, 20, 25)} | ({"shards": (8, 40, 50)} if version == 3 else {})
    packing = {"dtype": "i2", "scale_factor": 0.001, "add_offset": 3.0, "_FillValue": 1000}
    encoding = {"/": {"T": layout | {"_FillValue": -999.0}, "packed": layout | packing}}
    tree.to_zarr(path, zarr_format=version, encoding=encoding, consolidated=True)
    Path(path, "T/README").write_text("no chunk")


def assert_same_tree(before, after, bound, **keywords):
    """`after` is a store's path, unless the keywords name another engine."""
    keywords = keywords or {"engine": "zarr", "consolidated": True}
    with (
        xarray.open_datatree(before, engine="zarr") as wanted,
        xarray.open_datatree(after, **keywords) as found,
    ):
        wanted, found = wanted.load(), found.load()
    for name in LOSSY:
        assert_promises(wanted[name].values, found[name].values, bound, overwritten=True)
        assert np.nanmax(abs(wanted[name] - found[name])) > bound / 10
        found[name].values = wanted[name].values
        found[name].attrs = {k: v for k, v in found[name].attrs.items() if "sz3_split" not in k}
    xarray.testing.assert_identical(wanted, found)


@pytest.fixture(params=[2, 3])
def version(request):
    write_store(request.param)
    return request.param


def test_a_store_returns_with_its_own_metadata(version):
    summary = sz3_split.compress("in.zarr", "c", error_bound=0.1, verify=True)
    assert {row.name[1:] for row in summary.arrays if row.error_bound} == set(LOSSY)
    sz3_split.decompress("c", "out.zarr", threads=2)
    assert_same_tree("in.zarr", "out.zarr", 0.1)
    before, after = contents("in.zarr"), contents("out.zarr")
    assert before.keys() == after.keys()
    changed = [name for name in before if before[name] != after[name]]
    assert all(name[-1].isdigit() for name in changed)
    assert sz3_split.verify("c", "in.zarr")
    assert_same_tree("in.zarr", "c", 0.1, engine="sz3_split")


@pytest.mark.parametrize("bound", [0.1, None])
def test_a_store_can_return_as_netcdf(version, bound):
    sz3_split.compress("in.zarr", "c", error_bound=bound)
    assert not sz3_split.decompress("c", "out.nc").warnings
    with xarray.open_datatree("out.nc") as found, xarray.open_datatree("in.zarr") as wanted:
        assert json.loads(found["T"].attrs["notes"]) == wanted["T"].attrs["notes"]
        assert found["ocean"].attrs == {"model": "wet"}
        for node in ("/", "ocean"):
            pair = (tree[node].to_dataset().load() for tree in (found, wanted))
            xarray.testing.assert_allclose(*pair, rtol=0, atol=bound or 0)


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
@pytest.mark.parametrize("bound", [0.1, None])
def test_netcdf_can_return_as_a_store(format, bound):
    write_run(format=format)
    sz3_split.compress("in.nc", "c", error_bound=bound)
    sz3_split.decompress("c", "back.nc")
    assert not sz3_split.decompress("c", "out.zarr").warnings
    with xarray.open_datatree("back.nc") as wanted, xarray.open_datatree("out.zarr") as found:
        assert (found.attrs["title"], found["T"].encoding["_FillValue"]) == ("Läufe", -999)
        assert found.groups == wanted.groups
        for node in wanted.subtree:
            xarray.testing.assert_allclose(node.to_dataset(), found[node.path].to_dataset())


def test_what_has_no_place_in_a_store_is_named():
    write_run()
    with netCDF4.Dataset("in.nc", "a") as file:
        file.createVariable("ragged", file.createVLType("i4", "list"), ["two"])
    sz3_split.compress("in.nc", "c", error_bound=0.1)
    assert "no place for /ragged" in sz3_split.decompress("c", "out.zarr").warnings[0]


@pytest.mark.parametrize("order", "CF")
def test_an_array_or_a_region_becomes_a_store(order):
    np.save("in.npy", np.asarray(FIELD, order=order))
    sz3_split.compress("in.npy", "c", error_bound=0.1, tile=(4, 32, 32))
    decoded = sz3_split.decompress("c")
    for region in (None, np.s_[1:8:3, 5:, 2:49:2]):
        sz3_split.decompress("c", "out.zarr", region=region, force=True)
        assert np.array_equal(zarr.open_array("out.zarr")[...], decoded[region or ...])
    assert listing() == ["c", "in.npy", "out.zarr"]


@pytest.mark.parametrize("tile", [None, (3, 32, 32)])
def test_repack_keeps_groups_attributes_shards_and_consolidated_metadata(version, tile):
    summary = sz3_split.repack("in.zarr", "out.zarr", error_bound=0.1, tile=tile, verify=True)
    assert summary.ratio > 2
    assert_same_tree("in.zarr", "out.zarr", 0.1)
    assert_same_tree("in.zarr", "out.zarr", 0.1, engine="zarr", consolidated=False)
    array = zarr.open_array("out.zarr/T")
    assert (array.metadata.zarr_format, array.chunks) == (version, tile or (4, 20, 25))
    assert array.shards == {2: None, 3: (9, 64, 64) if tile else (8, 40, 50)}[version]
    assert array.attrs["sz3_split_error_bound"] == 0.1
    assert contents("out.zarr/count") == contents("in.zarr/count")
    assert contents("out.zarr")["T/README"] == b"no chunk"
    assert sz3_split.verify("out.zarr", "in.zarr")
    zarr.open_array("in.zarr/T", mode="r+")[0, 0, 0] = 7
    assert not sz3_split.verify("out.zarr", "in.zarr")


def test_what_is_written_to_a_repacked_store_is_exact(version):
    sz3_split.repack("in.zarr", "out.zarr", error_bound=0.1)
    array = zarr.open_array("out.zarr/ocean/salt", mode="r+")
    wanted = np.concatenate([array[...], FIELD[:2]])
    array.append(FIELD[:2])
    wanted[3, 7] = array[3, 7] = FIELD[0, 0]
    assert same_bits(zarr.open_array("out.zarr/ocean/salt")[...], wanted)


@pytest.mark.parametrize("asked", [{"error_bound": "auto"}, {"compressor": "lossless"}])
def test_repack_with_auto_or_without_loss(version, asked):
    sz3_split.repack("in.zarr", "out.zarr", variables={"*": asked}, verify=True)
    assert sz3_split.verify("out.zarr", "in.zarr")
    wanted, found = (xarray.open_zarr(path)["T"].values for path in ("in.zarr", "out.zarr"))
    steps = np.sqrt(np.nanmean(np.diff(wanted, axis=1) ** 2))
    assert np.nanmax(abs(wanted - found)) <= (0.2 * steps if "error_bound" in asked else 0)
    assert np.array_equal(np.isnan(wanted), np.isnan(found))


@pytest.mark.parametrize(
    "keywords",
    [
        {"zarr_format": 2, "fill_value": 0},
        {"zarr_format": 2, "fill_value": None, "dtype": "i2"},
        {"zarr_format": 2, "dtype": ">f4", "order": "F"},
        {"zarr_format": 2, "chunk_key_encoding": {"name": "v2", "separator": "/"}},
        {"dtype": "i2", "attributes": {"_Unsigned": "true"}},
        {"dtype": "c8", "filters": [zarr.codecs.TransposeCodec(order=(2, 0, 1))]},
        {"chunks": (16, 64, 64)},
    ],
    ids=str,
)
def test_arrays_as_people_make_them(keywords):
    keywords = {"dtype": "f4", "chunks": (4, 20, 30)} | keywords
    values = (FIELD * 20 - 600 * (keywords["dtype"] != "i2")).astype(keywords["dtype"])
    zarr.create_array("in.zarr", shape=FIELD.shape, **keywords)[...] = values
    sz3_split.repack("in.zarr", "small.zarr", variables={"data": {"error_bound": 5}}, verify=True)
    sz3_split.compress("in.zarr", "c", error_bound=5, verify=True)
    sz3_split.decompress("c", "back.zarr")
    native, fills = values.dtype.newbyteorder("="), [0] * (keywords.get("fill_value") == 0)
    for path in ("small.zarr", "back.zarr"):
        found = zarr.open_array(path)[...].astype(native)
        assert_promises(values.astype(native), found, 5, fills=fills)
        assert not np.array_equal(values, found)


@pytest.mark.parametrize("version", [2, 3])
def test_hard_inputs(version):
    group = zarr.create_group("in.zarr", zarr_format=version)
    cases, rules = dict(enumerate(HARD_INPUTS.values())), {}
    for number, (values, bound, more) in cases.items():
        group.create_array(f"v{number}", data=values, chunks=(9, 16, 11), fill_value=None)
        rules[f"v{number}"] = {"error_bound": bound}
        rules[f"v{number}"] |= {key: more[key] for key in ("logscale", "fill_value") if key in more}
    sz3_split.repack("in.zarr", "small.zarr", variables=rules, verify=True)
    sz3_split.compress("in.zarr", "c", variables=rules, verify=True)
    sz3_split.decompress("c", "back.zarr")
    for path in ("small.zarr", "back.zarr"):
        for number, (_, bound, more) in cases.items():
            wanted, found = (zarr.open_array(f"{p}/v{number}")[...] for p in ("in.zarr", path))
            keywords = {"logscale": "logscale" in more, "fills": more.get("fill_value", ())}
            assert_promises(wanted, found, bound, **keywords)


def test_an_array_with_a_lossy_or_unknown_codec_stays_as_it_is():
    group = zarr.create_group("in.zarr", zarr_format=2)
    group.create_array("rounded", data=FIELD, filters=[numcodecs.Quantize(2, "f4")])
    for name in ("alien", "pickled", "T"):
        group.create_array(name, data=FIELD)
    for name, codec in (("alien", "no such codec"), ("pickled", "pickle")):
        document = json.loads((path := Path(f"in.zarr/{name}/.zarray")).read_text())
        path.write_text(json.dumps(document | {"compressor": {"id": codec}}))
    warnings = " ".join(sz3_split.compress("in.zarr", "c", error_bound=1).warnings)
    assert all(word in warnings for word in ("quantize may change", "cannot open", "pickled"))
    sz3_split.decompress("c", "out.zarr")
    for name in ("rounded", "alien", "pickled"):
        assert contents(f"out.zarr/{name}") == contents(f"in.zarr/{name}")


def test_a_damaged_chunk_is_named_and_leaves_nothing(version):
    os.truncate(max(glob.glob("in.zarr/ocean/salt/**/*0", recursive=True), key=len), 20)
    for function in (sz3_split.compress, sz3_split.repack):
        with pytest.raises(sz3_split.StorageError, match="cannot read /ocean/salt in"):
            function("in.zarr", "out", error_bound=1)
    assert listing() == ["in.zarr"]


def test_only_force_replaces_a_store_and_nothing_replaces_another_folder(version):
    sz3_split.compress("in.zarr", "c", error_bound=1)
    before = contents("in.zarr")
    os.makedirs("mine.zarr/thesis")
    for function, src in ((sz3_split.decompress, "c"), (sz3_split.repack, "in.zarr")):
        more = {"error_bound": 1} if function is sz3_split.repack else {}
        shutil.copytree("in.zarr", "old.zarr")
        with pytest.raises(sz3_split.UsageError, match="exists"):
            function(src, "old.zarr", **more)
        with pytest.raises(sz3_split.UsageError, match="no Zarr store"):
            function(src, "mine.zarr", force=True, **more)
        function(src, "old.zarr", force=True, **more)
        assert_same_tree("in.zarr", "old.zarr", 1)
        shutil.rmtree("old.zarr")
    for dst in ("in.zarr", "in.zarr/", "in.zarr/T", "in.zarr/new"):
        with pytest.raises(sz3_split.UsageError, match="part of the store"):
            sz3_split.repack("in.zarr", dst, error_bound=1, force=True)
    with pytest.raises(sz3_split.UsageError, match="part of the store"):
        sz3_split.compress("in.zarr/T", "in.zarr/T.szsplit", error_bound=1)
    with pytest.raises(sz3_split.UsageError, match="keeps the format"):
        sz3_split.repack("in.zarr", "out.nc", error_bound=1)
    shutil.copytree("in.zarr", "holder.zarr")
    shutil.copy("c", "holder.zarr")
    with pytest.raises(sz3_split.UsageError, match="part of the store"):
        sz3_split.decompress("holder.zarr/c", "holder.zarr", force=True)
    assert contents("in.zarr") == before
    assert listing() == ["c", "holder.zarr", "in.zarr", "mine.zarr"]


@pytest.mark.parametrize("activity", ["packing chunks", "verifying"])
def test_an_interrupted_repack_resumes(version, activity):
    def stop(doing, done, total):
        if doing == activity and done:
            raise KeyboardInterrupt

    asked = {"error_bound": 0.1, "verify": True}
    with pytest.raises(KeyboardInterrupt):
        sz3_split.repack("in.zarr", "out.zarr", progress=stop, **asked)
    assert not os.path.exists("out.zarr")
    sz3_split.repack("in.zarr", "out.zarr", resume=True, **asked)
    assert "had finished" in sz3_split.repack("in.zarr", "out.zarr", resume=True, **asked).notes[0]
    sz3_split.repack("in.zarr", "plain.zarr", **asked)
    assert contents("out.zarr") == contents("plain.zarr")
    assert listing() == ["in.zarr", "out.zarr", "plain.zarr"]


@pytest.mark.mpi
def test_the_plain_commands_and_ranks_write_the_same():
    write_store(3)
    harness.succeed("repack", "in.zarr/", "-e", "auto", "--verify")
    harness.succeed("repack", "in.zarr", "-o", "ranks.zarr/", "-e", "auto", "--mpi", ranks=3)
    assert contents("ranks.zarr") == contents("in.repacked.zarr")
    os.chmod("in.zarr", 0o700)
    harness.succeed("compress", "in.zarr/", "-e", 0.1, "--verify", "--mpi", ranks=3)
    assert os.stat("in.zarr.szsplit").st_mode & 0o777 == 0o600
    os.rename("in.zarr", "kept.zarr")
    harness.succeed("decompress", "in.zarr.szsplit", "--mpi", ranks=3)
    assert os.stat("in.zarr").st_mode & 0o777 == 0o700
    assert_same_tree("kept.zarr", "in.zarr", 0.1)


@pytest.mark.parametrize("version", [2, 3])
def test_the_gpu_gives_the_same_bytes(cupy, version):
    zarr.create_array("in.zarr", data=FIELD[:5, :20, :30], chunks=(3, 20, 16), zarr_format=version)
    sz3_split.repack("in.zarr", "cpu.zarr", error_bound=0.1)
    summary = sz3_split.repack("in.zarr", "gpu.zarr", error_bound=0.1, device="gpu", verify=True)
    assert "GPU" in summary.ran_on
    assert contents("gpu.zarr") == contents("cpu.zarr")
    for device in ("cpu", "gpu"):
        sz3_split.compress("in.zarr", device, error_bound=0.1, device=device)
    assert contents("gpu") == contents("cpu")


def test_a_store_within_a_folder_is_one_of_its_files():
    write_store(2, "in/run.zarr")
    sz3_split.compress("in", "out", error_bound=0.1, verify=True)
    assert os.listdir("out") == ["run.zarr.szsplit"]
    assert sz3_split.verify("out", "in")
    assert "finished" in sz3_split.compress("in", "out", error_bound=0.1, resume=True).notes[0]
    sz3_split.decompress("out", "back")
    sz3_split.repack("in", "small", error_bound=0.1, verify=True)
    assert sz3_split.verify("small", "in")
    for folder in ("back", "small"):
        assert_same_tree("in/run.zarr", f"{folder}/run.zarr", 0.1)


def test_a_store_that_was_mirrored_file_by_file_still_returns():
    write_store(2, "in/run.zarr")
    for name in contents("in"):
        os.makedirs(os.path.dirname(f"out/{name}"), exist_ok=True)
        shutil.copy(f"in/{name}", "one")
        sz3_split.compress("one", f"out/{name}.szsplit")
    assert sz3_split.verify("out", "in")
    sz3_split.decompress("out", "back")
    assert contents("back") == contents("in")


@pytest.mark.parametrize("name", ["../a", "/a", "a/../../b", "", "a\0"])
def test_a_list_of_files_cannot_lead_out_of_the_store(name):
    text = json.dumps({name: 0}).encode()
    Path("skeleton").write_bytes(len(text).to_bytes(8, "little") + text)
    with pytest.raises(DamageError, match="malformed"):
        files_in(InputFile("skeleton"))


@needs_data
def test_a_real_store():
    path = harness.DATA / "other/xcube_level2.zarr"
    sz3_split.repack(path, "small.zarr", error_bound=0.01, verify=True)
    sz3_split.compress(path, "c", error_bound=0.01, verify=True)
    sz3_split.decompress("c", "back.zarr")
    wanted = xarray.open_zarr(path).load()
    for other in ("small.zarr", "back.zarr"):
        xarray.testing.assert_allclose(wanted, xarray.open_zarr(other).load(), rtol=0, atol=0.01)
    xarray.testing.assert_identical(
        xarray.open_zarr("back.zarr").load(), xarray.open_dataset("c", engine="sz3_split").load()
    )
