"""HDF5's types for the values that we compress."""

import h5py

from sz3_split.arrays import DType, dtype_named
from sz3_split.settings import Layout


def _bfloat16() -> h5py.h5t.TypeID:
    """The upper half of a float32. HDF5 converts it for any reader, and h5py shows float32."""
    half = h5py.h5t.IEEE_F32LE.copy()
    half.set_fields(15, 7, 8, 0, 7)
    half.set_size(2)
    return half


def has_numpy_type(dataset: h5py.Dataset) -> bool:
    """If not, as with integers of three bytes, asking for its `dtype` raises."""
    try:
        return dataset.dtype is not None
    except (TypeError, ValueError):
        return False


def dtype_of(dataset: h5py.Dataset) -> DType:
    dtype: DType = dataset.dtype
    is_bfloat16 = dtype.kind == "f" and dataset.id.get_type() == _bfloat16()
    return dtype_named("bfloat16") if is_bfloat16 else dtype


def hdf5_type(dtype: DType) -> h5py.h5t.TypeID:
    return _bfloat16() if dtype.name == "bfloat16" else h5py.h5t.py_create(dtype)


def has_usual_type(dataset: h5py.Dataset) -> bool:
    """Whether its values are stored with the bytes that NumPy gives them."""
    return bool(dataset.id.get_type() == hdf5_type(dtype_of(dataset)))


def stored_dtype(layout: Layout) -> DType:
    """We write bfloat16 in one byte order only."""
    return layout.dtype if layout.dtype.name == "bfloat16" else layout.file_dtype
