"""Writes NetCDF files, and judges a restored one by what netCDF4 and xarray read from it."""

import warnings

import netCDF4
import numpy as np
import pytest
import xarray

# netCDF4 warns of the attributes that it passes over, and xarray of several fill values.
lenient_readers = pytest.mark.filterwarnings(
    "ignore:WARNING.*not used since it", "ignore::xarray.SerializationWarning"
)


def write(values, attributes=(), path="in.nc", name="v", dimensions="tyx", **keywords):
    """`values` are written as they are, neither packed nor masked."""
    attributes, dimensions = dict(attributes), tuple(dimensions[-values.ndim :])
    keywords.setdefault("fill_value", attributes.pop("_FillValue", None))
    with netCDF4.Dataset(path, "w", format=keywords.pop("format", "NETCDF4")) as file:
        for dimension, length in zip(dimensions, values.shape, strict=True):
            file.createDimension(dimension, length)
        variable = file.createVariable(name, values.dtype, dimensions, **keywords)
        variable.set_auto_maskandscale(False)
        variable[...] = values
        variable.setncatts(attributes)


def values_of(variable):
    with warnings.catch_warnings(action="ignore"):
        return np.ma.masked_invalid(variable[...].astype(float))


def by_netcdf4(path, name="v"):
    with netCDF4.Dataset(path) as file:
        return values_of(file[name])


def by_xarray(path, name="v"):
    with xarray.open_dataset(path, decode_times=False) as file:
        return np.ma.masked_invalid(file[name].values.astype(float))


def assert_same_meaning(before, after, bound, name="v", readers=(by_netcdf4, by_xarray)):
    for reader in readers:
        assert_same_values(reader(before, name), reader(after, name), bound)


def assert_same_values(wanted, found, bound):
    """The same cells are missing, and the others keep their range and `bound`."""
    assert np.array_equal(np.ma.getmaskarray(wanted), np.ma.getmaskarray(found))
    wanted, found = wanted.compressed(), found.compressed()
    if wanted.size:
        # The readers round as they unpack, often to float32.
        rounding = np.maximum(np.abs(wanted), np.abs(found)) * 2.0**-22 if bound else 0
        assert (np.abs(wanted - found) <= bound + rounding).all()
        assert wanted.min() <= found.min() <= found.max() <= wanted.max()
