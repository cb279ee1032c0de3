"""Other programs' formats, by their first bytes and by their names."""

import os
import re

import numpy as np

from sz3_split.arrays import DType
from sz3_split.options import SHAPE
from sz3_split.storage.files import InputFile

# Each format's name, the pattern of its first bytes, and its extensions.
_FORMATS = (
    ("TIFF", rb"II[*+]\0|MM\0[*+]", ".tif .tiff"),
    ("MRC", rb".{208}MAP ", ".mrc .mrcs .map"),
    ("FITS", rb"SIMPLE  =", ".fits .fit .fts"),
    ("GRIB", rb"GRIB", ".grib .grib2 .grb .grb2"),
    ("HDF4", rb"\x0e\x03\x13\x01", ".h4 .hdf4"),
    ("NIfTI", rb".{344}n\+1\0", ".nii"),
    ("NRRD", rb"NRRD000", ".nrrd"),
    ("DICOM", rb".{128}DICM", ".dcm"),
    ("VTK", rb"# vtk DataFile", ".vtk .vti"),
    ("MATLAB", rb"MATLAB 5", ".mat"),
    ("PNG", rb"\x89PNG", ".png"),
    ("ZIP", rb"PK\x03\x04", ".zip .npz"),
    ("gzip", rb"\x1f\x8b\x08", ".gz"),
    ("xz", rb"\xfd7zXZ\0", ".xz"),
    ("Zstandard", rb"\x28\xb5\x2f\xfd", ".zst"),
    ("sz3_split", rb"\x89SZS\r\n", ".szsplit"),
)
_BY_EXTENSION = {ending: name for name, _, endings in _FORMATS for ending in endings.split()}
_BY_EXTENSION |= {".zarr": "Zarr", ".npz": "NumPy archive", ".nxs": "NeXus", ".vtkhdf": "VTKHDF"}
_BY_EXTENSION |= {".csv": "text", ".txt": "text"}
_TYPE = re.compile(r"\.(f16|[fd](?:32|64)|[iu](?:8|16|32|64))", re.IGNORECASE)
START_BYTES = 512
IMAGE_FORMATS = ("TIFF", "MRC", "FITS")


def format_of_bytes(start: bytes) -> str | None:
    return next((name for name, magic, _ in _FORMATS if re.match(magic, start, re.DOTALL)), None)


def format_of_file(file: InputFile) -> str | None:
    return format_of_bytes(file.read(0, START_BYTES).tobytes())


def extension_of(path: str) -> str:
    return os.path.splitext(path.rstrip(os.sep))[1].lower()


def format_in_name(path: str) -> str | None:
    return _BY_EXTENSION.get(extension_of(path))


def type_in_name(path: str) -> DType | None:
    """The type that an extension such as .f64 or .u16 stands for."""
    if not (found := _TYPE.fullmatch(extension_of(path))):
        return None
    return np.dtype(f"{found[1][0].replace('d', 'f')}{int(found[1][1:]) // 8}")


def is_named_raw(path: str) -> bool:
    return type_in_name(path) is not None or extension_of(path) in (".raw", ".bin", ".dat")


def advice(name: str, format: str) -> str:
    if format in IMAGE_FORMATS:
        return f"{name} is a {format} file, which describes itself; leave {SHAPE} out"
    way = "open it with xarray and cfgrib" if format == "GRIB" else "convert it to .npy or HDF5"
    return (
        f"{name} is a {format} file, whose values cannot be read; compress stores it exactly if it "
        f"gets no other option, and for a bound you must first {way}"
    )
