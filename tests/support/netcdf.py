"""Writes NetCDF files, and judges a restored one by what netCDF4 and xarray read from it."""

import posixpath
import subprocess
import warnings
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray

from support import smooth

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


def dump(*words):
    """What ncdump or h5dump prints, without the line that names the file."""
    done = subprocess.run(list(map(str, words)), capture_output=True, check=True)
    return done.stdout.partition(b"\n")[2]


def variables_of(group):
    for variable in group.variables.values():
        yield posixpath.join(group.path, variable.name), variable
    for child in group.groups.values():
        yield from variables_of(child)


def _content(values):
    """The bits, but not those of pointers or of a compound's padding."""
    values = np.asarray(values)
    return repr(values.tolist()) if values.dtype.kind in "OV" else values.tobytes()


def assert_same_file(before, after, bounds):
    """`bounds` has the lossy variables' paths, with their bounds in physical units."""
    # -s adds the chunks and filters, and fails on CDF-5 in netCDF 4.9.0.
    flag = "-h" if Path(before).read_bytes().startswith(b"CDF") else "-hs"
    assert dump("ncdump", flag, after) == dump("ncdump", flag, before)
    assert_same_variables(before, after, bounds)


def assert_same_variables(before, after, bounds):
    with netCDF4.Dataset(before) as one, netCDF4.Dataset(after) as other:
        for (path, wanted), (_, found) in zip(variables_of(one), variables_of(other), strict=True):
            if path in bounds:
                wanted, found = values_of(wanted), values_of(found)
                assert np.array_equal(np.ma.getmaskarray(wanted), np.ma.getmaskarray(found)), path
                assert (np.abs(wanted - found).compressed() <= bounds[path]).all(), path
            else:
                wanted.set_auto_maskandscale(False)
                found.set_auto_maskandscale(False)
                assert _content(wanted[...]) == _content(found[...]), path


def write_run(path="in.nc", format="NETCDF4", records=5, seed=0):
    """A small model run, with most of what the format can hold."""
    is_hdf5, shape = format.startswith("NETCDF4"), (records, 30, 41)
    packing = {"zlib": True, "fletcher32": True, "chunksizes": (2, 16, 41)} if is_hdf5 else {}
    with netCDF4.Dataset(path, "w", format=format) as file:
        file.setncatts({"title": "Läufe", "empty": "", "numbers": np.int16([1, 2])})
        for name, length in {"time": None, "lat": 30, "lon": 41, "two": 2, "letters": 5}.items():
            file.createDimension(name, length)

        def add(name, values, dimensions, group=file, **attributes):
            options = packing if values.ndim == 3 else {}
            fill = attributes.pop("_FillValue", None)
            one = group.createVariable(name, values.dtype, dimensions, fill_value=fill, **options)
            one.set_auto_maskandscale(False)
            one[...] = values
            one.setncatts(attributes)

        field, axes = smooth(shape, seed=seed), ("time", "lat", "lon")
        add("time", np.arange(records) + 0.5, axes[:1], units="days since 2000-01-01")
        add("lat", np.linspace(-80, 80, 30), ["lat"], units="degrees_north", bounds="lat_bnds")
        add("lat_bnds", np.linspace(-80, 80, 30)[:, None] + [-2.7, 2.7], ["lat", "two"])
        add("lon", np.linspace(0, 350, 41), ["lon"], units="degrees_east")
        add("height", np.array(2.0), [], units="m")
        add("crs", np.array(b"", "S1"), [], grid_mapping_name="latitude_longitude")
        add("label", np.full((records, 5), b"x", "S1"), ["time", "letters"])
        holed = np.where(field > 110, np.float32(-999), field + 200)
        add("T", holed, axes, _FillValue=-999, coordinates="height", grid_mapping="crs")
        add("pr", np.maximum(field - 50, 0) / 1e5, axes)
        packed = {"scale_factor": np.float32(0.01), "add_offset": np.float32(1000)}
        add("ps", (field * 200).astype("i2"), axes, **packed)
        add("count", field.astype("i4"), axes)
        add("quality", field[0].round(), axes[1:], flag_values=np.float32([0, 1]))
        add("orography", field[0].astype("f8"), axes[1:])
        if format == "NETCDF4":
            group = file.createGroup("ocean/deep")
            add("salt", field, axes, group)
            group.createVariable("early", "f4", axes)[:2] = field[:2]
            group.createVariable("names", str, ["two"])[:] = np.array(["a", "βeta"], object)
            kind = file.createEnumType("u1", "kind", {"land": 0, "sea": 1})
            file.createVariable("kinds", kind, ["two"], fill_value=0)[:] = np.uint8([1, 1])
