"""NetCDF's variables and dimensions, judged by netCDF4, ncdump and cdo."""

import subprocess

import netCDF4
import numpy as np
import pytest

import sz3_split

from support import smooth
from support.netcdf import assert_same_meaning, by_netcdf4, write

VALUES = smooth((6, 20))


def restore(name, **keywords):
    sz3_split.compress("in.nc", "c", dataset=name, error_bound=0.1, **keywords)
    assert sz3_split.verify("c", "in.nc")
    return sz3_split.decompress("c", "out.nc")


def output_of(*words):
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert not done.stderr
    return done.stdout


@pytest.mark.parametrize("dimensions", [("lev", "x"), ("x", "lev"), ("x",), ("lev", "y")])
def test_a_variable_that_is_named_like_a_dimension(dimensions):
    with netCDF4.Dataset("in.nc", "w") as file:
        for name, length in {"y": 20, "x": 20, "lev": 6}.items():
            file.createDimension(name, length)
        variable = file.createVariable("x", "f4", dimensions)
        variable[...] = smooth(variable.shape)
    restore("x")
    assert_same_meaning("in.nc", "out.nc", 0.1, "x")
    with netCDF4.Dataset("out.nc") as file:
        assert [(name, v.dimensions, v.ncattrs()) for name, v in file.variables.items()] == [
            ("x", dimensions, [])
        ]
    assert f"float x({', '.join(dimensions)})" in output_of("ncdump", "-h", "out.nc")


def test_a_dimension_without_a_variable_is_no_dataset():
    write(VALUES)
    with pytest.raises(sz3_split.UsageError, match=r"has no dataset x; .*: /v \(6, 20\)$"):
        sz3_split.compress("in.nc", "c", dataset="x", error_bound=1)


@pytest.mark.parametrize("fill", [None, False, -5.0])
@pytest.mark.parametrize(("written", "longest"), [(6, "t"), (6, "other"), (0, "other")])
def test_records_that_were_never_written_are_missing(fill, written, longest):
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createDimension("t", None)
        file.createDimension("x", 20)
        file.createVariable(longest, "f8", ["t"])[:] = np.arange(10)
        file.createVariable("v", "f4", ["t", "x"], fill_value=fill)[:written] = VALUES[:written]
    assert restore("v", depth=4).shape == (10, 20)
    assert by_netcdf4("out.nc").mask[written:].all()
    assert_same_meaning("in.nc", "out.nc", 0.1)


def test_the_restored_file_names_no_absent_variable():
    references = {"coordinates": "lon lat t", "grid_mapping": "crs"}
    write(smooth((3, 6, 20)), references | {"units": "K"})
    (note,) = restore("v").notes
    assert "v:coordinates, v:grid_mapping" in note
    with netCDF4.Dataset("out.nc") as file:
        assert (file["v"].ncattrs(), file["v"].dimensions) == (["units"], ("t", "y", "x"))
    assert "points=120" in output_of("cdo", "-s", "sinfo", "out.nc")
    assert references.keys() <= sz3_split.open("c").attrs.keys()


def test_the_files_attributes_return_in_order_and_at_any_length():
    attributes = {"title": "A long run", "history": "step\n" * 20_000}
    with netCDF4.Dataset("in.nc", "w") as file:
        file.setncatts(attributes)
        file.createDimension("x", 20)
        file.createVariable("v", "f4", ["x"])[:] = VALUES[0]
    restore("v")
    with netCDF4.Dataset("out.nc") as file:
        assert list(file.__dict__.items()) == list(attributes.items())
