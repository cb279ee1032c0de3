"""The HDF5 filter. Importing this lets h5py, netCDF4 and xarray read and write it."""

from sz3_split.integrations.hdf5 import Filter

__all__ = ["Filter"]
