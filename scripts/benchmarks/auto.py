"""Holds `-e auto` against the other ways to compress without choosing a bound, on one core.

It takes the floats of the sets in SZ3_SPLIT_DATA, and needs fpack and the package xbitinfo.
docs/benchmarks.md has the method.
"""

import os
import subprocess
import tempfile
import warnings
from statistics import geometric_mean

import netCDF4
import numpy as np
import xarray
import xbitinfo
from astropy.io import fits
from cpu_codecs import measure
from peers import Contender

import sz3_split
from sz3_split.core.binding.planes import plane_axes_of

from support import harness
from support.planes import errors_of


def fields():
    """Fill values become NaN, which all the methods know."""
    found = {
        entry["file"].rsplit("_", 1)[0]: np.where(values == entry["fill_value"], np.nan, values)
        for entry, values in harness.real_volumes()
        if values.dtype.kind == "f"
    }
    found |= {name: values for name, values in harness.wide_arrays() if values.dtype.kind == "f"}
    # The saturation of Magnus's formula, under a factor that falls by five decades with height.
    celsius = found["cesm_T"].astype("f8") - 273.15
    saturation = np.exp(17.6 * celsius / (celsius + 243))
    saturation /= saturation.mean(axis=(1, 2), keepdims=True)
    found["humidity"] = (saturation * np.logspace(-7, -2, len(celsius))[:, None, None]).astype("f4")
    return found


def auto(values):
    frame = sz3_split.encode(values, error_bound="auto")
    return len(frame), sz3_split.decode(frame)


def through_netcdf(values, **keywords):
    with tempfile.TemporaryDirectory() as folder:
        with netCDF4.Dataset(path := f"{folder}/a.nc", "w") as file:
            axes = [file.createDimension(f"d{a}", n) for a, n in enumerate(values.shape)]
            file.createVariable("v", values.dtype, axes, zlib=True, **keywords)[:] = values
        with netCDF4.Dataset(path) as file:
            return os.path.getsize(path), np.ma.filled(file["v"][:], np.nan)


def quantize(values):
    return through_netcdf(values, significant_digits=3, quantize_mode="GranularBitRound")


def bit_information(values):
    data = xarray.DataArray(values).to_dataset(name="v")
    axis = f"dim_{values.ndim + plane_axes_of(values.shape)[-1]}"
    found = xbitinfo.get_bitinformation(data.fillna(0), dim=axis, implementation="python")
    kept = max(int(xbitinfo.get_keepbits(found, 0.99)["v"].item()), 0)
    return through_netcdf(xbitinfo.xr_bitround(data, kept)["v"].values)


def fpack(values):
    """The program, with its defaults: Rice, a quarter of the noise, and dither."""
    with tempfile.TemporaryDirectory() as folder:
        fits.writeto(path := f"{folder}/a.fits", values)
        subprocess.run(["fpack", path], check=True)
        return os.path.getsize(f"{path}.fz"), fits.getdata(f"{path}.fz")


def figures(method, values):
    """The ratio, and the errors of gradients and of the mean in the worst plane, in per cent."""
    (size, decoded), axes = method(values), plane_axes_of(values.shape)
    moved = (np.moveaxis(one.astype("f8"), axes, range(-len(axes), 0)) for one in (values, decoded))
    planes = (one.reshape(-1, *one.shape[-len(axes) :]) for one in moved)
    _, gradient, mean = np.max(list(map(errors_of, *planes)), axis=0)
    return values.nbytes / size, 100 * gradient, 100 * mean


def speed(values):
    """Over that of one absolute bound, the median of the planes'."""
    with tempfile.TemporaryDirectory() as folder:
        sz3_split.compress(values, path := f"{folder}/a.szsplit", error_bound="auto")
        with sz3_split.open(path) as stored:
            bound = float(np.median(stored.bounds[stored.bounds > 0]))
    contenders = {
        asked: Contender(
            lambda asked=asked: [sz3_split.encode(values, error_bound=asked)], sz3_split.decode
        )
        for asked in (bound, "auto")
    }
    found = measure(contenders, 4)
    return (found[bound] / found["auto"])[1:]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    arrays, row = fields(), "{:.1f}; {:.2g}%; {:.2g}%".format
    methods = auto, quantize, bit_information
    found = {name: [figures(one, values) for one in methods] for name, values in arrays.items()}
    for name, own in found.items():
        print(f"| `{name}` | {' | '.join(row(*cells) for cells in own)} |")
    for method, column in zip(methods, zip(*found.values(), strict=True), strict=True):
        ratios, gradients, means = zip(*column, strict=True)
        print(method.__name__, row(geometric_mean(ratios), max(gradients), max(means)))
    for method in (auto, fpack):
        print("one image,", method.__name__, row(*figures(method, arrays["cryoem_particles"][0])))
    print("speed", *map(geometric_mean, zip(*map(speed, arrays.values()), strict=True)))
