"""The golden HDF5 file and Zarr stores, whose chunks are frames."""

import itertools
from pathlib import Path

import h5py
import numcodecs
import numpy as np
import zarr

from sz3_split.hdf5 import Filter
from sz3_split.zarr import Spline

from reference import frame as reference_frame
from support import smooth

NAMES = ["filter.h5", "version_3.zarr", "version_2.zarr"]
CHUNKS, FILL = (4, 18, 16), -99
_FIELD = np.where(smooth((7, 18, 23)) > 100, np.float32(FILL), smooth((7, 18, 23)) - 50)
ARRAYS = {
    "rewritable": (_FIELD, {"error_bound": 0.05}),
    "once": (_FIELD.astype("f8"), {"error_bound": 0.05, "write_once": True, "effort": "high"}),
    "pwrel": (_FIELD, {"error_bound": 0.05, "error_mode": "pwrel"}),
    "kept": (_FIELD.astype("i2"), {"error_bound": 2, "keep_value": 0, "fill_value": 9}),
}


def write(name, path):
    if name == "filter.h5":
        with h5py.File(path, "w", libver=("v110", "v110")) as file:
            for key, (values, options) in ARRAYS.items():
                storage = {"chunks": CHUNKS, "fillvalue": FILL, **Filter(**options)}
                # The filter also takes the other byte order.
                dtype = values.dtype.newbyteorder(">" if key == "pwrel" else "<")
                file.create_dataset(key, data=values, dtype=dtype, **storage)
        return
    group = zarr.open_group(path, mode="w", zarr_format=2 if name == "version_2.zarr" else 3)
    for key, (values, options) in ARRAYS.items():
        if name == "version_2.zarr":
            codec = numcodecs.get_codec({"id": "sz3_split", "fill_value": FILL, **options})
            codecs = {"compressors": codec}
        else:
            codecs = {"serializer": Spline(**options), "compressors": None}
        group.create_array(key, data=values, chunks=CHUNKS, fill_value=FILL, **codecs)


def read(path):
    if path.suffix == ".zarr":
        return [zarr.open_array(path / key, mode="r")[...] for key in ARRAYS]
    with h5py.File(path) as file:
        return [file[key][...].astype(values.dtype) for key, (values, _) in ARRAYS.items()]


def _frame_at(path, key, cell):
    if path.name == "version_2.zarr":
        return Path(path, key, ".".join(map(str, cell))).read_bytes()
    if path.name == "version_3.zarr":
        return Path(path, key, "c", *map(str, cell)).read_bytes()
    with h5py.File(path) as file:
        return file[key].id.read_direct_chunk(tuple(np.multiply(cell, CHUNKS)))[1]


def read_as_documented(path):
    """A chunk's frame holds the corner at its origin, and all the rest is padding."""
    cells = -(-np.array(_FIELD.shape) // CHUNKS)
    for key, (values, _) in ARRAYS.items():
        padded = np.full(cells * CHUNKS, FILL, values.dtype)
        for cell in itertools.product(*map(range, cells)):
            held, _ = reference_frame.decode(_frame_at(path, key, cell))
            corner = np.multiply(cell, CHUNKS)
            padded[tuple(map(slice, corner, corner + held.shape))] = held
        yield padded[tuple(map(slice, values.shape))]
