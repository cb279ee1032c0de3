"""HDF5 and NetCDF-4. These modules import h5py, and so are loaded only when a file needs them."""
