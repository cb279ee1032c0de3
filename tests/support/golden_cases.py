"""The inputs and settings of tests/golden. A file there is never replaced.

Release 1's containers lie in that folder itself. Each later kind has a folder within it, whose
decoded.json has the hashes of what its files decode to. Release 3's names start with 3_.

To add those that are missing: PYTHONPATH=tests python -m support.golden_cases
"""

import contextlib
import hashlib
import json
import shutil
import struct
import tempfile
import warnings
from pathlib import Path

import h5py
import numpy as np
import tifffile
import xarray
from astropy.io import fits

import sz3_split
from sz3_split.frames import encode_as_requested
from sz3_split.requests.request import Request

from reference import container as reference_container
from support import ALL_TYPES, golden_stores, smooth
from support.differences import DIFFERENCES
from support.forms import EXACT, PATTERNS, RASTERS
from support.frames import field_of, rain
from support.netcdf import write_run
from support.planes import PLANES
from support.special_values import DRIZZLE

FOLDER = Path(__file__).absolute().parents[1] / "golden"
AUTO = {"error_bound": "auto"}


def _stages():
    field = smooth((7, 18, 23))
    holed = np.where(field > 100, np.float32(-9999), field)
    holed[1, 2, 3:6], holed[4:] = (np.nan, np.inf, 1e20), 2.5
    signed = np.round(field - 50, 1)
    return {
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
        "kept": (rain(field.shape), {"error_bound": 0.1, "keep_value": [0, 20]}),
        "float16": (field.astype("f2"), {"error_bound": 0.2}),
        "complex64": (field_of(field.shape, "c8"), {"error_bound": 0.1}),
    }


def _spline_stages():
    field, (z, y, x) = smooth((7, 18, 23)), np.indices((12, 50, 70))
    ball = np.where((z - 5) ** 2 + (y - 20) ** 2 + (x - 30) ** 2 < 300, -4.25, 1.1)
    cells = ((x // 9 + 3 * (y // 7) + z // 5) % 23) ** 2 * 1001
    return {
        "high_effort": (smooth((12, 40, 70)), {"error_bound": 0.02, "effort": "high"}),
        "flat": (ball.astype("f4"), {"error_bound": 1e-3}),
        "flat_mask": (np.where(x > 60, np.nan, ball), {"error_bound": 1e-3}),
        "flat_integers": (cells.astype("i4"), {"error_bound": 20}),
        "bfloat16": (field.astype("bfloat16"), {"error_bound": 1}),
        "complex128": (field_of(field.shape, "c16") - 60, {"error_bound": 0.01, "logscale": True}),
        "six_axes": (smooth((2, 3, 1, 4, 5, 20)), {"error_bound": 0.05}),
        "scalar": (np.array(2.5), {"error_bound": 0.1}),
        "empty": (np.empty((3, 0), "f4"), {"error_bound": 0.1}),
    }


def _stages_of_release_3():
    field, drizzle = smooth((7, 18, 23)), DRIZZLE[:3, :30, :30]
    marked = np.where(field > 70, np.float32(-9999), np.maximum(field - 20, 0))
    return {
        "markers": (marked, {"error_bound": 0.1}),
        "shift": (drizzle.astype("f4"), {"error_bound": 0.1}),
        "shift_integers": ((drizzle * 300).astype("i4"), {"error_bound": 20}),
        "pwrel": (field + 1, {"error_bound": 0.02, "error_mode": "pwrel"}),
        "detail": (marked * np.float32([10**n for n in range(7)])[:, None, None], AUTO),
    }


def _frames_of_release_3():
    yield from ((name, *case) for name, case in _stages_of_release_3().items())
    for name in ("particles", "four axes", "integers", "holes", "logarithms", "outlines in planes"):
        values, bound, keywords = RASTERS[name]
        yield f"raster {name}", values, {"error_bound": bound, **keywords}
    for name in ("planes", "a pattern of integers", "a pattern with holes"):
        yield name, PATTERNS[name][0], {"error_bound": PATTERNS[name][1]}
    for name in ("four axes", "every short width", "integers", "holes in a plane", "mostly flat"):
        values, bound = DIFFERENCES[name]
        yield f"fast {name}", values, {"error_bound": bound, "effort": "fast"}
    for name in (
        *("counts", "multiples but for a few", "a clock", "oddities in f4", "oddities in f2"),
        *("decimals that are a bit off", "planes with their own steps", "few levels of float64"),
    ):
        yield f"exact {name}", EXACT[name][0], {"error_bound": 0}
    yield "exact fast", EXACT["both signs"][0], {"error_bound": 0, "effort": "fast"}
    for name in (
        "integers",
        "float16",
        "complex",
        "a plane of stripes",
        "a far ramp",
        "components",
    ):
        yield f"detail {name}", PLANES[name][0], AUTO
    drizzle = DRIZZLE[:3, :30, :30].astype("f4")
    yield "rewritable", drizzle, {"error_bound": 0.1, "rewritable": True}
    yield "psnr", smooth((7, 18, 23)), {"error_bound": 50, "error_mode": "psnr"}


def _cases():
    field = smooth((7, 18, 23))
    for name, (values, keywords) in _spline_stages().items():
        yield f"spline_{name}", values, {"compressor": "spline"} | keywords
    for compressor in ("sz3", "zfp", "spline"):
        for name, (values, keywords) in _stages().items():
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
    yield "file_hdf5", _write_hdf5, files | {"dataset": "run/t"}
    for compressor in ("sz3", "zfp", "spline"):
        for name, (values, keywords) in _stages_of_release_3().items():
            yield f"3_{compressor}_{name}", values, {"compressor": compressor} | keywords
    yield "3_spline_fast", field, {"error_bound": 0.05, "effort": "fast"}
    yield "3_lossless", field.round(1), {"compressor": "lossless"}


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


def _write_chunked():
    with h5py.File("in", "w") as file:
        file.create_dataset("run/t", data=smooth((7, 18, 23)), chunks=(4, 9, 23), compression=1)
        file["run/u"], file["alias"] = smooth((18, 23), "f8"), file["run/t"]


def _write_tiff():
    values = (smooth((5, 18, 23)) * 30).astype("u2")
    tifffile.imwrite("in", values, compression="zlib", photometric="minisblack")


def _write_fits():
    scaled = fits.ImageHDU((smooth((40, 41)) * 200).astype("i2"), name="FLUX")
    scaled.header.update(BSCALE=0.001, BZERO=50.0, BLANK=0)
    table = fits.BinTableHDU.from_columns([fits.Column("t", "D", array=np.arange(9.0))])
    fits.HDUList([fits.PrimaryHDU(smooth((7, 18, 23))), table, scaled]).writeto("in", checksum=True)


def _dataset():
    field, axes = smooth((7, 18, 23)), ("time", "y", "x")
    variables = {"T": (axes, field, {"units": "K", "notes": {"a": [1, "b"]}})}
    variables |= {"wet": (axes, field > 50), "site": ("y", [f"β{n}" for n in range(18)])}
    root = xarray.Dataset(variables, {"time": np.arange(7).astype("M8[D]").astype("M8[ns]")})
    return xarray.DataTree.from_dict({"/": root, "run": xarray.Dataset(attrs={"steps": 7})})


def _write_zarr(version):
    with warnings.catch_warnings(action="ignore"):
        _dataset().to_zarr("in", zarr_format=version, encoding={"/": {"T": {"chunks": (4, 9, 23)}}})


def _frames():
    for name, (values, keywords) in (_stages() | _spline_stages()).items():
        yield name, values, {key: value for key, value in keywords.items() if key != "depth"}
    for dtype in ALL_TYPES:
        yield f"type_{dtype}", field_of((5, 9, 20), dtype), {"error_bound": 1}
    field = smooth((7, 18, 23))
    yield "narrowed", field + np.float64(1e9), {"error_bound": 0.05}
    yield "constant", np.full((9, 9), 2.5), {"error_bound": 0.1}
    yield "lossless", field.astype("i2"), {"compressor": "lossless"}
    yield "rewritable", field, {"error_bound": 0.05, "rewritable": True}
    yield "rewritable_log", field - 50, {"error_bound": 0.05, "logscale": True, "rewritable": True}
    # One tile is coded and one is constant, which spares the slow reference decoder.
    tiles = np.zeros((130, 128, 128), "u1")
    tiles[3:9, 20:50, 40:90] = 7
    yield "tiles", tiles, {"error_bound": 1}
    for name, values, keywords in _frames_of_release_3():
        yield f"3_{name.replace(' ', '_')}", values, keywords


CASES = {name: (source, keywords) for name, source, keywords in _cases()}
FRAMES = {name: (values, keywords) for name, values, keywords in _frames()}
SEVERAL = {
    "mapping": lambda: {"t": smooth((7, 18, 23)), "u": smooth((30,), "i2"), "s": np.array(1.5)},
    "netcdf3": lambda: write_run("in", "NETCDF3_CLASSIC", records=2),
    "netcdf4": lambda: write_run("in", records=2),
    "hdf5": _write_chunked,
    "tiff": _write_tiff,
    "3_netcdf3": lambda: write_run("in", "NETCDF3_CLASSIC", records=2),
    "3_hdf5": _write_chunked,
    "3_fits": _write_fits,
    "3_zarr_2": lambda: _write_zarr(2),
    "3_zarr_3": lambda: _write_zarr(3),
    "3_xarray": _dataset,
}


def compress(name, path, **running):
    source, keywords = CASES[name]
    if callable(source):
        source(smooth((7, 18, 23)))
    sz3_split.compress("in" if callable(source) else source, path, **keywords, **running)


def compress_several(name, path):
    rules = {"*": {"error_bound": 2 if name == "tiff" else 0.1, "keep_value": 0}}
    sz3_split.compress(SEVERAL[name]() or "in", path, variables=rules, compressor="spline")


def write_frame(name, path):
    values, keywords = FRAMES[name]
    if keywords.get("rewritable"):
        logscale = keywords.get("logscale", False)
        request = Request.of(
            error_bound=keywords["error_bound"], compressor="spline", logscale=logscale
        )
        Path(path).write_bytes(encode_as_requested(values, request, rewritable=True))
    else:
        Path(path).write_bytes(sz3_split.encode(values, **keywords))


def decoded_hash(path, **running):
    """Of the raw file that the container gives."""
    sz3_split.decompress(path, "out", **running)
    return hashlib.sha256(Path("out").read_bytes()).hexdigest()


def hash_of(*arrays):
    described = (f"{one.dtype.name}{one.shape}".encode() + one.tobytes() for one in arrays)
    return hashlib.sha256(b"".join(described)).hexdigest()


def arrays_in(path):
    """Those of a container, by name, without a skeleton."""
    names = reference_container.volumes(Path(path).read_bytes())
    return {key: sz3_split.decompress(path, dataset=key) for key in names if key != "the skeleton"}


def known_hashes(folder=""):
    path = FOLDER / folder / "decoded.json"
    return json.loads(path.read_text())


def _add(folder, names, suffix, write, hash_of_file):
    (FOLDER / folder).mkdir(exist_ok=True)
    index = FOLDER / folder / "decoded.json"
    hashes = known_hashes(folder) if index.exists() else {}
    for name in sorted(set(names) - hashes.keys()):
        path = FOLDER / folder / f"{name}{suffix}"
        if path.exists():
            raise FileExistsError(f"{path} has no hash, and a golden file is never replaced")
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            write(name, path.name)
            hashes[name] = hash_of_file(Path(path.name))
            shutil.move(path.name, path)
        index.write_text(json.dumps(hashes, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    _add("containers", CASES, ".szsplit", compress, decoded_hash)
    _add(
        "several", SEVERAL, ".szsplit", compress_several, lambda p: hash_of(*arrays_in(p).values())
    )
    _add(
        "frames", FRAMES, ".frame", write_frame, lambda p: hash_of(sz3_split.decode(p.read_bytes()))
    )
    _add(
        "stores",
        golden_stores.NAMES,
        "",
        golden_stores.write,
        lambda p: hash_of(*golden_stores.read(p)),
    )
