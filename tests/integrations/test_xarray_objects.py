"""What xarray is given back of a DataArray, a Dataset or a DataTree."""

import importlib.util
import sys

import netCDF4
import numpy as np
import pandas
import pytest
import xarray

import sz3_split

from support import assert_promises, harness, listing, needs_data, read, same_bits, smooth
from support.hard_inputs import HARD_INPUTS
from support.netcdf import dump, write_run
from support.programs import output_of

FIELD, AXES = smooth((9, 30, 41)), ("time", "lat", "lon")


def sample(calendar="standard"):
    edges = xarray.date_range("2001-02-27", periods=19, freq="12h", calendar=calendar).values
    places = {"lat": np.linspace(-80, 80, 30), "height": 2.0, "skew": (AXES[1:], FIELD[0] * 1.1)}
    return xarray.Dataset(
        {
            "T": (AXES, np.where(FIELD > 70, np.nan, FIELD), {"units": "K", "f": np.float32(0.1)}),
            "is_wet": (AXES, FIELD > 50),
            "seen": (AXES[:1], np.array(["2020-01-01T00:00:00.000000001"] * 8 + ["NaT"], "M8[ns]")),
            "lag": (AXES[:1], np.arange(9).astype("m8[s]")),
            "time_bnds": (("time", "two"), np.stack([edges[:-1:2], edges[2::2]], 1)),
            "nothing": (("none", "lat"), np.empty((0, 30))),
        },
        places
        | {"time": ("time", edges[1::2], {"bounds": "time_bnds"})}
        | {"lon": [f"λ{n}" * (n % 3) + str(n) for n in range(41)], "unused": ("other", [1.5, 0.5])},
        {
            "title": "Läufe",
            "flag": True,
            "none": None,
            "mixed": [1, "a"],
            "one": [3],
            "map": {"a": 1},
        },
    )


def assert_returns(wanted, found, bound, names=("T",)):
    found = found.load().copy(deep=True)
    for name in names:
        assert_promises(wanted[name].values, found[name].values, bound)
        assert not same_bits(wanted[name].values, found[name].values)
        found[name].values = wanted[name].values
    xarray.testing.assert_identical(wanted, found)


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_a_dataset_returns_with_its_coordinates_times_and_attributes(calendar):
    dataset = sample(calendar)
    sz3_split.compress(dataset, "c.szsplit", error_bound=0.1, verify=True)
    assert_returns(dataset, xarray.open_dataset("c.szsplit"), 0.1)
    assert sz3_split.verify("c.szsplit", dataset)
    sz3_split.compress(dataset.chunk(time=2), "lazy.szsplit", error_bound=0.1, threads=2)
    assert read("lazy.szsplit") == read("c.szsplit")
    sz3_split.decompress("c.szsplit", "out.zarr")
    assert_returns(dataset, xarray.open_zarr("out.zarr"), 0.1)
    sz3_split.decompress("c.szsplit", "out.nc")
    with xarray.open_dataset("out.nc") as found:
        assert_returns(dataset.drop_attrs(), found.drop_attrs(), 0.1)


def test_times_and_their_bounds_share_their_units():
    # In any file, cdo takes an empty axis for the time, and skips fields whose axes hold text.
    sz3_split.compress(sample().drop_vars(["nothing", "lon"]), "c", error_bound=0.1)
    sz3_split.decompress("c", "out.nc")
    assert b'"2001-02-27", "2001-02-28"' in dump("ncdump", "-t", "-v", "time_bnds", "out.nc")
    assert "2001-02-27T12:00:00" in output_of("cdo", "-s", "showtimestamp", "-selname,T", "out.nc")


def test_a_data_array_returns_as_an_array_and_as_itself():
    array = sample()["T"]
    del array["time"].attrs["bounds"]
    sz3_split.compress(array, "c.szsplit", error_bound=0.1)
    assert_promises(array.values, sz3_split.decompress("c.szsplit", dataset="data"), 0.1)
    found = xarray.open_dataarray("c.szsplit")
    assert_returns(array.to_dataset(), found.to_dataset(), 0.1)
    assert sz3_split.verify("c.szsplit", array)
    assert not sz3_split.verify("c.szsplit", array.assign_coords(lat=array["lat"] + 1e-9))


def test_data_arrays_in_a_mapping_bring_their_coordinates():
    array = sample()["T"]
    del array["time"].attrs["bounds"]
    sz3_split.compress({"T": array, "lat": array["lat"], "a/U": array[:4]}, "c", error_bound=0.1)
    for group, name, wanted in (("/", "T", array), ("a", "U", array[:4])):
        found = xarray.open_dataset("c", engine="sz3_split", group=group)
        assert_returns(wanted.to_dataset(name=name), found, 0.1, [name])
    with pytest.raises(sz3_split.UsageError, match="differ in their coordinates"):
        sz3_split.compress({"T": array, "U": array[:4]}, "c", error_bound=0.1)


def test_what_the_encoding_says_of_coordinates_is_heeded_as_far_as_it_is_true():
    write_run(format="NETCDF4_CLASSIC")
    with xarray.open_dataset("in.nc", decode_coords="all") as file:
        dataset = file[["T", "lat_bnds"]].load().assign_coords(skew=(AXES[1:], FIELD[0]))
    dataset = dataset.drop_vars("height")
    sz3_split.compress(dataset, "c.szsplit", error_bound=0.1)
    sz3_split.decompress("c.szsplit", "out.nc")
    for path in ("c.szsplit", "out.nc"):
        with xarray.open_dataset(path, decode_coords="all") as found:
            assert_returns(dataset.drop_attrs(), found.drop_attrs(), 0.1)


def test_the_record_of_an_earlier_bound_does_not_outlive_a_second_loss():
    xarray.Dataset({"T": (AXES, FIELD)}).to_zarr("in.zarr", zarr_format=2)
    sz3_split.repack("in.zarr", "fine.zarr", error_bound=0.01)
    summary = sz3_split.compress(xarray.open_zarr("fine.zarr"), "c.szsplit", error_bound=2)
    assert "has been lossy before" in summary.warnings[0]
    assert not xarray.open_dataset("c.szsplit")["T"].attrs


def test_a_tree_returns_with_its_groups():
    groups = {"/": sample(), "a/deep": xarray.Dataset({"U": (("time", "n"), FIELD[:, 0] + 1)})}
    groups["b"] = xarray.Dataset(
        {"U": (("time", "n"), FIELD.reshape(9, -1))}, attrs={"grid": "fine"}
    )
    groups["empty"] = xarray.Dataset(attrs={"note": "nothing"})
    tree = xarray.DataTree.from_dict(groups)
    sz3_split.compress(tree, "c.szsplit", error_bound=0.1, verify=True)
    assert_returns(tree, xarray.open_datatree("c.szsplit"), 0.1, ["T", "b/U"])
    sz3_split.decompress("c.szsplit", "out.zarr")
    assert_returns(tree, xarray.open_datatree("out.zarr"), 0.1, ["T", "b/U"])


@pytest.mark.parametrize("compressor", ["spline", "sz3"])
def test_files_with_their_own_scales_make_one_series(compressor):
    for number in range(3):
        write_run(f"{number}.nc", "NETCDF4_CLASSIC", seed=number)
        with netCDF4.Dataset(f"{number}.nc", "a") as file:
            file["time"][:] += 5 * number
            file["ps"].setncatts({"scale_factor": 0.01 * 10**number, "valid_min": np.int16(0)})
    joining = {"data_vars": "minimal", "coords": "minimal", "compat": "override"}
    with xarray.open_mfdataset("?.nc", **joining) as series:
        asked = {"error_bound": 0.05, "tile": (15, 16, 21), "compressor": compressor}
        sz3_split.compress(series, "c.szsplit", threads=2, verify=True, **asked)
        found = xarray.open_dataset("c.szsplit")
        assert_returns(series.load(), found, 0.05, ["T", "ps", "pr"])
    points = {"time": [9, 2], "lat": 4, "lon": [40, 3, 3]}
    lazy = xarray.open_dataset("c.szsplit")["T"]
    xarray.testing.assert_identical(lazy.isel(points), found["T"].isel(points))


@needs_data
@pytest.mark.skipif(not importlib.util.find_spec("cfgrib"), reason="cfgrib is not installed")
def test_grib_comes_through_cfgrib():
    # In a process of its own, since ecCodes brings libraries that clash with those of others.
    program = """if True:
        import sys, sz3_split, xarray
        grib = xarray.open_dataset(sys.argv[1], engine="cfgrib", indexpath="")
        sz3_split.compress(grib, "c.szsplit", error_bound=0.1, verify=True)
        found = xarray.open_dataset("c.szsplit").load()
        xarray.testing.assert_allclose(grib, found, rtol=0, atol=0.1)
        xarray.testing.assert_identical(grib.isnull(), found.isnull())
        assert (grib.attrs, grib.t.attrs) == (found.attrs, found.t.attrs)
    """
    path = harness.DATA / "other/era5-levels-members.grib"
    done = harness.finish(harness.start([sys.executable, "-c", program, path]))
    assert done.returncode == 0, done.stderr


def test_hard_inputs():
    cases = {f"v{n}": case for n, case in enumerate(HARD_INPUTS.values())}
    arrays = {name: ([f"{name}_{n}" for n in range(3)], case[0]) for name, case in cases.items()}
    rules = {name: {"error_bound": bound, **more} for name, (_, bound, more) in cases.items()}
    sz3_split.compress(xarray.Dataset(arrays).chunk(), "c", variables=rules, verify=True)
    found = xarray.open_dataset("c", engine="sz3_split", mask_and_scale=False)
    for name, (values, bound, more) in cases.items():
        keywords = {"logscale": "logscale" in more, "fills": more.get("fill_value", ())}
        assert_promises(values, found[name].values, bound, **keywords)


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        (xarray.Dataset(), "no variables"),
        (xarray.Dataset({1: ("x", [1.0])}), "named 1"),
        (xarray.Dataset({"v": ("x", np.array([None, "a"]))}), "for /v: it holds objects"),
        (xarray.Dataset({"v": (("x", "y"), [[1.0]])}).stack(n=("x", "y")), "MultiIndex"),
        (xarray.Dataset({"t": ("x", pandas.date_range("2020", periods=2, tz="UTC"))}), "no type"),
        (xarray.Dataset({"v": ("x", [1.0])}, {"my x": ("x", [2])}), "'my x' cannot be named"),
    ],
)
def test_what_could_not_return_is_refused(dataset, message):
    with pytest.raises(sz3_split.UsageError, match=message):
        sz3_split.compress(dataset, "c", error_bound=1)
    assert not listing()


@pytest.mark.slow
def test_a_lazy_dataset_takes_bounded_memory():
    program = """if True:
        import dask.array, sz3_split, xarray
        random, axes = dask.array.random.default_rng(0), ("t", "y", "x")
        values = random.random((256, 1024, 1024), "f4", chunks=(2, -1, -1))
        dataset = xarray.Dataset({"T": (axes, values), "wet": (axes, values > 2)})
        sz3_split.compress(dataset, "c", error_bound=0.3, effort="fast")
    """
    assert harness.peak_memory([sys.executable, "-c", program]) < 500 << 20
