"""A mapping with names for its axes, attributes and plain numbers."""

import netCDF4
import numpy as np
import pytest
import xarray

import sz3_split

from support import assert_promises, listing, smooth

FIELD = smooth((9, 30, 41))
SNAPSHOT = {"T": FIELD, "gas/rho": FIELD + 1, "x": np.arange(41.0), "time": 0.1, "step": 7}


def test_its_labels_reach_every_reader():
    dims = {"T": ("z", "y", "x"), "gas/rho": ("z", "y", "x"), "x": "x"}
    attrs = {"code": "mine", "T": {"units": "K"}, "gas": {"gamma": 1.4}}
    sz3_split.compress(SNAPSHOT, "c.szsplit", error_bound=0.5, dims=dims, attrs=attrs)
    with sz3_split.open("c.szsplit", dataset="T") as array:
        assert (array.dimension_names, array.attrs) == (("z", "y", "x"), {"units": "K"})
    for name in ("out.nc", "out.zarr"):
        sz3_split.decompress("c.szsplit", name)
    for name in ("c.szsplit", "out.nc", "out.zarr"):
        with xarray.open_datatree(name) as tree:
            assert (tree.attrs, tree["gas"].attrs) == ({"code": "mine"}, {"gamma": 1.4})
            assert (tree["time"].item(), tree["step"].item(), tree["T"].units) == (0.1, 7, "K")
            assert tree["gas/rho"].dims == ("z", "y", "x")
            assert_promises(FIELD, tree["T"].sel(x=SNAPSHOT["x"]).values, 0.5)
    assert sz3_split.verify("c.szsplit", SNAPSHOT)
    assert not sz3_split.verify("c.szsplit", SNAPSHOT | {"step": 8})


def test_one_list_of_names_is_for_all_arrays_with_so_many_axes():
    sz3_split.compress(SNAPSHOT, "c", error_bound=0.5, dims=["z", "y", "x"])
    names = [sz3_split.open("c", dataset=name).dimension_names for name in ("gas/rho", "x")]
    assert names == [("z", "y", "x"), ("",)]


def test_an_attribute_can_declare_missing_values():
    values = np.where(FIELD > 70, np.float32(50.1), FIELD)
    attrs = {"T": {"_FillValue": 50.1}, "cell": np.eye(2), "is_restart": True}
    sz3_split.compress({"T": values}, "c", error_bound=2, attrs=attrs)
    sz3_split.decompress("c", "out.nc")
    with netCDF4.Dataset("out.nc") as file:
        assert np.array_equal(file["T"][...].mask, FIELD > 70)
        assert (file.cell.tolist(), file.is_restart) == ([1, 0, 0, 1], 1)
    assert np.array_equal(xarray.open_dataset("c", engine="sz3_split")["T"].isnull(), FIELD > 70)


@pytest.mark.parametrize(
    ("src", "keywords", "message"),
    [
        (SNAPSHOT, {"dims": ("y", "x")}, "no array has so many axes"),
        (SNAPSHOT, {"dims": {"T": "x"}}, "1 names for /T, which has 3 axes"),
        (SNAPSHOT, {"dims": {"U": "x"}}, "is not in the mapping"),
        (SNAPSHOT, {"dims": (1, 2, 3)}, "give names"),
        (SNAPSHOT, {"attrs": {"U": {"units": "K"}}}, "no array or group"),
        (SNAPSHOT, {"attrs": {"step": {"_FillValue": 0.5}}}, "int64 cannot hold"),
        (SNAPSHOT, {"dims": ("time", "y", "x")}, "also an axis"),
        (SNAPSHOT, {"attrs": "K"}, "give a dict"),
        (FIELD, {"dims": ("z", "y", "x")}, "src is one array"),
    ],
)
def test_labels_that_do_not_fit_are_refused(src, keywords, message):
    with pytest.raises(sz3_split.UsageError, match=message):
        sz3_split.compress(src, "c", error_bound=1, **keywords)
    assert not listing()
