"""The inputs and settings of tests/golden. A container there is never replaced.

To add those that are missing: PYTHONPATH=tests python -m support.golden_cases
"""

import contextlib
import hashlib
import json
import struct
import tempfile
from pathlib import Path

import h5py
import numpy as np

import sz3_split

from support import smooth

FOLDER = Path(__file__).absolute().parents[1] / "golden"


def _cases():
    field = smooth((7, 18, 23))
    holed = np.where(field > 100, np.float32(-9999), field)
    holed[1, 2, 3:6], holed[4:] = (np.nan, np.inf, 1e20), 2.5
    signed = np.round(field - 50, 1)
    stages = {
        "float32": (field, {"error_bound": 0.01}),
        "float64": (smooth((3, 4, 9, 10), "f8"), {"error_bound": 1e-3}),
        "line": (field.reshape(-1), {"error_bound": 0.1, "depth": None}),
        "exact": (np.round(field / 8), {"error_bound": 0}),
        "uint16": ((field * 500).astype("u2"), {"error_bound": 20}),
        "int64": (field.astype("i8") * 2**55 - 2**62, {"error_bound": 2.0**56}),
        "mask": (holed, {"error_bound": 0.05, "fill_value": -9999}),
        "patches": (field.astype("i4"), {"error_bound": 2, "fill_value": 60}),
        "log32": (signed, {"error_bound": 0.05, "logscale": True}),
        "log64": (signed.astype("f8") * 1e200, {"error_bound": 1e-3, "error_mode": "pwrel"}),
        "log_integers": ((signed * 99).astype("i2"), {"error_bound": 0.1, "logscale": True}),
        "psnr": (field, {"error_bound": 50, "error_mode": "psnr"}),
    }
    for compressor in ("sz3", "zfp", "spline"):
        for name, (values, keywords) in stages.items():
            yield f"{compressor}_{name}", values, {"compressor": compressor, "depth": 4} | keywords
    entropy = {"compressor": "zfp", "error_bound": 30, "entropy": "rans"}
    yield "zfp_entropy", smooth((12, 90, 90)), entropy
    yield "spline_segments", smooth((20, 150, 200)), {"compressor": "spline", "error_bound": 0.5}
    narrowed = {"compressor": "spline", "error_bound": 0.05, "fill_value": -9999}
    yield "spline_narrowed", np.where(field > 100, -9999, field + np.float64(1e9)), narrowed
    for dtype in ("f4", "f8", "u1", "i2"):
        yield f"lossless_{dtype}", field.astype(dtype), {"compressor": "lossless"}
    files = {"compressor": "spline", "error_bound": 0.1}
    yield "file_fortran", _write_fortran, files | {"shape": field.shape, "header_size": 3}
    yield "file_npy", _write_npy, files
    yield "file_hdf5", _write_hdf5, files


def _write_fortran(values):
    data = values.astype(">f4").tobytes()
    first, rest = data[:7001], data[7001:]
    markers = (struct.pack(">i", length) for length in (-7001, 7001, len(rest), -len(rest)))
    parts = [b"abc", next(markers), first, next(markers), next(markers), rest, next(markers)]
    Path("in").write_bytes(b"".join(parts))


def _write_npy(values):
    with open("in", "wb") as file:
        np.save(file, np.asfortranarray(values))


def _write_hdf5(values):
    with h5py.File("in", "w") as file:
        file["run/t"] = values
        file["run/t"].attrs.update(units="K", _FillValue=np.float32(-1), levels=[1, 2])
        file["run/t"].dims[0].label = "time"


CASES = {name: (source, keywords) for name, source, keywords in _cases()}


def compress(name, path, **running):
    source, keywords = CASES[name]
    if callable(source):
        source(smooth((7, 18, 23)))
    sz3_split.compress("in" if callable(source) else source, path, **keywords, **running)


def decoded_hash(path, **running):
    """Of the raw file that the container gives."""
    sz3_split.decompress(path, "out", **running)
    return hashlib.sha256(Path("out").read_bytes()).hexdigest()


def known_hashes():
    return json.loads((FOLDER / "decoded.json").read_text())


if __name__ == "__main__":
    hashes = known_hashes()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for case in CASES.keys() - hashes.keys():
            compress(case, FOLDER / f"{case}.szsplit")
            hashes[case] = decoded_hash(FOLDER / f"{case}.szsplit")
    (FOLDER / "decoded.json").write_text(json.dumps(hashes, indent=1, sort_keys=True) + "\n")
