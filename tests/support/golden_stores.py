"""The golden HDF5 file and Zarr stores, whose chunks are frames."""

import itertools
from pathlib import Path

import h5py
import numcodecs
import numpy as np
import zarr

import sz3_split
from sz3_split.hdf5 import Filter
from sz3_split.zarr import Spline

from reference import frame as reference_frame
from support import smooth

NAMES = ["filter.h5", "version_3.zarr", "version_2.zarr"]
NAMES += ["3_filter.h5", "3_version_3.zarr", "3_version_2.zarr"]
# These hold the values of ARRAYS under other rules, and the last has shards.
REPACKED = ["3_repacked.h5", "3_repacked_2.zarr", "3_repacked_3.zarr"]
NAMES += REPACKED
CHUNKS, FILL = (4, 18, 16), -99
_FIELD = np.where(smooth((7, 18, 23)) > 100, np.float32(FILL), smooth((7, 18, 23)) - 50)
ARRAYS = {
    "rewritable": (_FIELD, {"error_bound": 0.05}),
    "once": (_FIELD.astype("f8"), {"error_bound": 0.05, "write_once": True, "effort": "high"}),
    "pwrel": (_FIELD, {"error_bound": 0.05, "error_mode": "pwrel"}),
    "kept": (_FIELD.astype("i2"), {"error_bound": 2, "keep_value": 0, "fill_value": 9}),
}
_OF_RELEASE_3 = {
    "once": (_FIELD.astype("f8"), {"error_bound": "auto", "write_once": True}),
    "pwrel": (_FIELD, {"error_bound": 0.05, "error_mode": "pwrel", "effort": "fast"}),
}


def _write_repacked(name, path):
    if name.endswith(".h5"):
        with h5py.File("in", "w") as file:
            for key, (values, _) in ARRAYS.items():
                file.create_dataset(key, data=values, fillvalue=FILL)
    else:
        group = zarr.create_group("in", zarr_format=int(name[-6]))
        shards = (8, 18, 16) if name == REPACKED[-1] else None
        for key, (values, _) in ARRAYS.items():
            group.create_array(key, data=values, chunks=CHUNKS, shards=shards, fill_value=FILL)
    rules = {"once": {"error_bound": "auto"}, "pwrel": {"compressor": "lossless"}}
    rules |= {"kept": {"error_bound": 2}, "rewritable": {"error_bound": 1e-3, "error_mode": "rel"}}
    sz3_split.repack("in", path, variables=rules, tile=CHUNKS)


def write(name, path):
    if name in REPACKED:
        _write_repacked(name, path)
        return
    arrays = ARRAYS | _OF_RELEASE_3 if name.startswith("3_") else ARRAYS
    name = name.removeprefix("3_")
    if name == "filter.h5":
        with h5py.File(path, "w", libver=("v110", "v110")) as file:
            for key, (values, options) in arrays.items():
                storage = {"chunks": CHUNKS, "fillvalue": FILL, **Filter(**options)}
                # The filter also takes the other byte order.
                dtype = values.dtype.newbyteorder(">" if key == "pwrel" else "<")
                file.create_dataset(key, data=values, dtype=dtype, **storage)
        return
    group = zarr.open_group(path, mode="w", zarr_format=2 if name == "version_2.zarr" else 3)
    for key, (values, options) in arrays.items():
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
    if path.name.endswith("2.zarr"):
        return Path(path, key, ".".join(map(str, cell))).read_bytes()
    if path.name == REPACKED[-1]:
        shard = Path(path, key, "c", *map(str, (0, *cell[1:]))).read_bytes()
        offset, size = np.frombuffer(shard[-36:-4], "<u8").reshape(2, 2)[cell[0]].tolist()
        return shard[offset : offset + size]
    if path.name.endswith("3.zarr"):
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
