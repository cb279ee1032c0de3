"""Holds this checkout against release 1. check_release_1.sh runs it, in an empty folder.

    python scripts/compare_releases.py PROGRAM_OF_RELEASE_1

Release 1's own interpreter runs this file too, with --write, to make its containers.
"""

import itertools
import struct
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np

import sz3_split

CODECS = ("sz3", "zfp", "spline")
TYPES = ("f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")
OUTPUTS = ("raw", "npy", "h5")
BOUNDS = {
    "abs": {"error_bound": 2},
    "exact": {"error_bound": 0},
    "log": {"error_bound": 0.05, "logscale": True},
    "rel": {"error_bound": 1e-3, "error_mode": "rel"},
    "pwrel": {"error_bound": 0.01, "error_mode": "pwrel"},
    "psnr": {"error_bound": 50, "error_mode": "psnr"},
    "entropy": {"error_bound": 5, "entropy": "rans"},
    "direct": {"error_bound": 1, "mode": "direct", "depth": None},
    "fill": {"error_bound": 2, "fill_value": [60, 0]},
}


def write_inputs(field):
    """Each kind of file, with what describes it."""
    data = field.astype(">f4").tobytes()
    marker = struct.pack(">i", len(data))
    Path("header.in").write_bytes(b"header" + data)
    Path("fortran.in").write_bytes(marker + data + marker)
    np.save("transposed.npy", np.asfortranarray(field))
    with h5py.File("packed.h5", "w") as file:
        packed = (field * 500).astype("u2").view("i2")
        dataset = file.create_dataset("run/t", data=packed, fillvalue=0, compression="gzip")
        dataset.attrs.update(_Unsigned="true", valid_range=np.int16([0, -6]), scale_factor=0.1)
        dataset.dims[0].label = "time"
    return {
        "header.in": {"shape": field.shape, "dtype": ">f4", "header_size": 6},
        "fortran.in": {"shape": field.shape},
        "transposed.npy": {},
        "packed.h5": {},
    }


def cases():
    z, y, x = np.indices((9, 30, 40))
    noise = np.random.default_rng(0).random(z.shape)
    field = np.maximum(50 + 70 * np.sin(x / 7 + z / 5) * np.cos(y / 9) + noise, 0)
    holed = np.where(field > 110, np.nan, field - 30)
    holed[0, 0, :2], holed[8] = (np.inf, 1e20), 2.5
    others = {"holes": holed, "line": field.reshape(-1), "axes": field.reshape(3, 3, 30, 40)}
    others |= {"narrowed": field + 1e9, "wide": field.astype("i8") * 2**55}

    for dtype in TYPES:
        yield f"lossless-{dtype}", field.astype(dtype), {"compressor": "lossless"}
    for codec in CODECS:
        for dtype, (name, keywords) in itertools.product(TYPES, BOUNDS.items()):
            yield f"{codec}-{dtype}-{name}", field.astype(dtype), keywords | {"compressor": codec}
        usual = {"compressor": codec, "error_bound": 2}
        for name, values in others.items():
            yield f"{codec}-{name}", values, usual
        for path, keywords in write_inputs(field).items():
            yield f"{codec}-{path}", path, usual | keywords


def write():
    assert sz3_split.__version__ == "1.0.0", sz3_split.__file__
    for name, source, keywords in cases():
        sz3_split.compress(source, f"{name}.szsplit", **{"depth": 4} | keywords)
        for ending in OUTPUTS:
            sz3_split.decompress(f"{name}.szsplit", f"{name}.then.{ending}")


def content(path):
    """An HDF5 file is judged by what is read from it, since its bytes depend on the library."""
    if path.suffix != ".h5":
        return path.read_bytes()
    with h5py.File(path) as file:
        dataset = file["run/t" if "run" in file else "data"]
        attributes = {name: repr(value) for name, value in dataset.attrs.items()}
        return dataset[...].tobytes(), dataset.dtype, dataset.shape, attributes


def compare(program):
    subprocess.run([program.with_name("python"), __file__, "--write"], check=True)
    containers = sorted(Path().glob("*.szsplit"))
    assert len(containers) == len(list(cases()))
    for container, ending in itertools.product(containers, OUTPUTS):
        now = Path(f"now.{ending}")
        sz3_split.decompress(container, now, force=True)
        assert content(now) == content(container.with_suffix(f".then.{ending}")), container
    print(f"{len(containers)} files of release 1 decode to the same bits")

    for codec in (*CODECS, "lossless"):
        sz3_split.compress("packed.h5", "new", compressor=codec, error_bound=int(codec in CODECS))
        for words in (
            ["decompress", "-o", "out"],
            ["decompress", "-o", "out", "--salvage"],
            ["info"],
        ):
            done = subprocess.run([program, *words, "-i", "new"], capture_output=True, text=True)
            assert done.returncode == 1, (codec, words)
            assert "upgrade sz3_split" in done.stderr, done.stderr
    print("release 1 refuses today's files as newer")


if __name__ == "__main__":
    write() if sys.argv[1] == "--write" else compare(Path(sys.argv[1]))
