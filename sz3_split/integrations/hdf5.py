"""Registers the HDF5 filter with h5py and netCDF4. docs/hdf5.md is the manual."""

import ctypes
import importlib
import importlib.util

import h5py

from sz3_split.core.binding.hdf5 import FILTER_ID, filter_class
from sz3_split.errors import Error
from sz3_split.requests.chunk_options import ChunkOptions


class Filter(ChunkOptions, h5py.filters.FilterRefBase):  # type: ignore[misc]
    """The keywords that turn the filter on: `create_dataset(..., **Filter(error_bound=0.01))`.

    `error_bound`, `error_mode` (not "rel" or "psnr"), `logscale`, `fill_value`, `keep_value` and
    `effort` are as in `encode`.

    The bound holds under any sequence of writes. `write_once=True` gives smaller chunks, if you
    write each in one call: a later write to a part of a chunk adds to the error of the rest.
    """

    filter_id = FILTER_ID

    @property
    def filter_options(self) -> tuple[int, ...]:
        return self.hdf5_parameters()


def _register_with_netcdf4() -> None:
    """Its wheel has an HDF5 of its own, which is reached through the extension that links to it."""
    # Importing netCDF4 points HDF5_PLUGIN_PATH to plugins for its own HDF5, which fail in h5py's.
    # So h5py must read that variable first.
    h5py.h5pl.size()
    extension = ctypes.CDLL(importlib.import_module("netCDF4._netCDF4").__file__)
    if extension.H5Zregister(ctypes.c_void_p(filter_class())) < 0:
        raise Error("netCDF4's HDF5 refuses the filter; it needs HDF5 1.10 or later")


h5py.h5z.register_filter(filter_class())
if importlib.util.find_spec("netCDF4"):
    _register_with_netcdf4()
