"""Holds this checkout against an earlier release. check_release.sh runs it, in an empty folder.

    python scripts/compare_releases.py PYTHON_OF_THE_RELEASE

The release's own interpreter runs this file too, with --as-release, to write and to decode. So what
that does may use only the release's interface.
"""

import itertools
import os
import re
import struct
import subprocess
import sys
from pathlib import Path

import h5py
import mrcfile
import numpy as np
import tifffile
import zarr

import sz3_split

RELEASE = int(sz3_split.__version__.partition(".")[0])
CODECS = ("sz3", "zfp", "spline")
TYPES = ("f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")
BOUNDS = {
    "abs": {"error_bound": 2},
    "exact": {"error_bound": 0},
    "log": {"error_bound": 0.05, "logscale": True},
    "rel": {"error_bound": 1e-3, "error_mode": "rel"},
    "pwrel": {"error_bound": 0.01, "error_mode": "pwrel"},
    "psnr": {"error_bound": 50, "error_mode": "psnr"},
    "fill": {"error_bound": 2, "fill_value": [60, 0]},
}
FOR_CONTAINERS = {
    "entropy": {"error_bound": 5, "entropy": "rans"},
    "direct": {"error_bound": 1, "mode": "direct", "depth": None},
}
WHOLE_FILES = ("whole.h5", "classic.nc", "new.nc", "stack.tif", "map.mrc")
if RELEASE > 1:
    TYPES += ("f2", "c8", "c16")
    BOUNDS["kept"] = {"error_bound": 2, "keep_value": 0}

_z, _y, _x = np.indices((9, 30, 40))
_noise = np.random.default_rng(0).random(_z.shape)
FIELD = np.maximum(50 + 70 * np.sin(_x / 7 + _z / 5) * np.cos(_y / 9) + _noise, 0)
HOLED = np.where(FIELD > 110, np.nan, FIELD - 30)
HOLED[0, 0, :2], HOLED[8] = (np.inf, 1e20), 2.5
ODD_ARRAYS = {
    "holes": HOLED,
    "line": FIELD.reshape(-1),
    "axes": FIELD.reshape(3, 3, 30, 40),
    "narrowed": FIELD + 1e9,
    "wide": FIELD.astype("i8") * 2**55,
    "flat": np.where(FIELD > 100, FIELD // 5, 0),
}
VOLUME_FILES = {
    "header.in": {"shape": FIELD.shape, "dtype": ">f4", "header_size": 6},
    "fortran.in": {"shape": FIELD.shape},
    "transposed.npy": {},
    "packed.h5": {"dataset": "run/t"},
}


def write_inputs():
    import netCDF4

    data = FIELD.astype(">f4").tobytes()
    marker = struct.pack(">i", len(data))
    Path("header.in").write_bytes(b"header" + data)
    Path("fortran.in").write_bytes(marker + data + marker)
    np.save("transposed.npy", np.asfortranarray(FIELD))
    with h5py.File("packed.h5", "w") as file:
        packed = (FIELD * 500).astype("u2").view("i2")
        dataset = file.create_dataset("run/t", data=packed, fillvalue=0, compression="gzip")
        dataset.attrs.update(_Unsigned="true", valid_range=np.int16([0, -6]), scale_factor=0.1)
        dataset.dims[0].label = "time"
    with h5py.File("whole.h5", "w") as file:
        file["plain"], file["counts"] = HOLED, FIELD.astype("i4")
        file.create_dataset("run/deflated", data=FIELD, chunks=(4, 16, 16), compression="gzip")
    for path, kind in (("classic.nc", "NETCDF3_CLASSIC"), ("new.nc", "NETCDF4")):
        with netCDF4.Dataset(path, "w", format=kind) as file:
            for axis, length in zip("zyx", (None, 30, 40), strict=True):
                file.createDimension(axis, length)
            for name, fill in (("t", 0), ("u", None)):
                file.createVariable(name, "f4", tuple("zyx"), fill_value=fill)[:] = FIELD
    tifffile.imwrite("stack.tif", FIELD.astype("f4"), compression="zlib")
    mrcfile.write("map.mrc", FIELD.astype("f4"))


def arrays(bounds):
    """A name, the values and the keywords, for each type with each bound."""
    for dtype, (name, keywords) in itertools.product(TYPES, bounds.items()):
        if "c" not in dtype or name == "abs":
            yield f"{dtype}-{name}", FIELD.astype(dtype), keywords
    for name, values in ODD_ARRAYS.items():
        yield name, values, BOUNDS["abs"]


def write_containers(folder):
    def compress(name, source, **keywords):
        sz3_split.compress(source, folder / f"{name}.szsplit", **{"depth": 4} | keywords)

    for dtype in TYPES:
        compress(f"lossless-{dtype}", FIELD.astype(dtype), compressor="lossless")
    for codec in CODECS:
        for name, values, keywords in arrays(BOUNDS | FOR_CONTAINERS):
            compress(f"{codec}-{name}", values, compressor=codec, **keywords)
        for path, keywords in VOLUME_FILES.items():
            compress(f"{codec}-{path}", path, compressor=codec, error_bound=2, **keywords)
        if RELEASE > 1:
            compress(f"{codec}-ratio", FIELD, compressor=codec, ratio=10)
            tiles = {"depth": None, "tile": (8, 16, 16)}
            compress(f"{codec}-tiles", FIELD, compressor=codec, error_bound=1, **tiles)


def write_other_kinds(folder):
    """Those that came with release 2. The ending of a name says how to read the file."""
    import numcodecs

    from sz3_split.hdf5 import Filter
    from sz3_split.zarr import Spline

    rules = {"variables": {"*": {"error_bound": 2}}}
    for codec, path in itertools.product(CODECS, WHOLE_FILES):
        sz3_split.compress(path, folder / f"{codec}-{path}.whole", compressor=codec, **rules)
    sz3_split.compress({"a": FIELD, "b": HOLED}, folder / "mapping.h5.whole", error_bound=2)
    for path in WHOLE_FILES[:3]:
        sz3_split.repack(path, folder / f"{path}.filtered", **rules)

    if RELEASE > 2:
        for version in (2, 3):
            zarr.create_array(
                f"{version}.zarr", data=HOLED, chunks=(4, 16, 16), zarr_format=version
            )
            sz3_split.repack(f"{version}.zarr", folder / f"repacked-{version}.zarr", error_bound=2)
            sz3_split.compress(f"{version}.zarr", folder / f"{version}.zarr.whole", error_bound=2)
        (folder / "auto.frame").write_bytes(sz3_split.encode(FIELD, error_bound="auto"))

    more = {"high": {"error_bound": 1, "effort": "high"}, "lossless": {"compressor": "lossless"}}
    for name, values, keywords in arrays(BOUNDS | more):
        (folder / f"{name}.frame").write_bytes(sz3_split.encode(values, **keywords))

    storage = {"chunks": (4, 16, 16)}
    for dtype, bound, once in itertools.product(
        ("f4", "f8", "i2"), ("abs", "exact", "pwrel", "fill", "kept"), (False, True)
    ):
        path, values = f"{folder}/{dtype}-{bound}-{once}", FIELD.astype(dtype)
        settings = BOUNDS[bound] | {"write_once": once}
        with h5py.File(f"{path}.filtered", "w") as file:
            file.create_dataset("v", data=values, **storage, **Filter(**settings))
        codec = numcodecs.get_codec({"id": "sz3_split", **settings})
        codecs = {
            2: {"compressors": codec},
            3: {"serializer": Spline(**settings), "compressors": None},
        }
        for version in codecs:
            name = f"{path}-{version}.zarr"
            zarr.create_array(name, data=values, zarr_format=version, **storage, **codecs[version])


def decode(path, folder):
    """Writes what the file holds into `folder`."""
    out = folder / path.name
    if path.suffix == ".szsplit":
        for ending in ("raw", "npy", "h5"):
            sz3_split.decompress(path, f"{out}.{ending}")
    elif path.suffix == ".whole":
        sz3_split.decompress(path, folder / path.stem)
    elif path.suffix == ".frame":
        np.save(f"{out}.npy", sz3_split.decode(path.read_bytes()))
    elif path.suffix == ".zarr":
        np.save(f"{out}.npy", zarr.open_array(path, mode="r")[...])
    else:
        from sz3_split import hdf5  # noqa: F401  # It gives h5py the filter.

        for name, (values, _) in datasets_of(path).items():
            np.save(f"{out}.{name.replace('/', '.')}.npy", values)


def decode_all(files, folder):
    folder.mkdir()
    for path in files.iterdir():
        decode(path, folder)


def datasets_of(path):
    """The values and the attributes of each."""
    found = {}

    def visit(name, item):
        if isinstance(item, h5py.Dataset):
            found[name] = item[...], {key: repr(value) for key, value in item.attrs.items()}

    with h5py.File(path) as file:
        file.visititems(visit)
    return found


def content(path):
    """Where a library has a say in a file's bytes, the file is judged by what is read from it."""

    def bits(values):
        return values.dtype, values.shape, values.tobytes()

    if h5py.is_hdf5(path):
        return {name: (bits(values), rest) for name, (values, rest) in datasets_of(path).items()}
    read = {".tif": tifffile.imread, ".mrc": mrcfile.read}.get(path.suffix)
    return bits(read(path)) if read else path.read_bytes()


def refusal_of(path):
    """With what goes to the standard error, where HDF5's filter says why."""
    usual = os.dup(2)
    with open("stderr", "w") as file:
        os.dup2(file.fileno(), 2)
    try:
        decode(path, Path("refused"))
    except Exception as error:  # h5py and Zarr have their own.
        return f"{error} {Path('stderr').read_text()}"
    finally:
        os.dup2(usual, 2)
        os.close(usual)
    return "it was read"


def as_release():
    old, new = Path("old"), Path("new")
    old.mkdir()
    write_containers(old)
    if RELEASE > 1:
        write_other_kinds(old)
    decode_all(old, Path("then"))

    known = {path.suffix for path in old.iterdir()}
    newer = [path for path in new.iterdir() if path.suffix in known]
    for path in newer:
        refusal = refusal_of(path)
        assert re.search("upgrade sz3_split|this release does not know", refusal), (path, refusal)
    for words in (["decompress", "-o", "out", "--salvage"], ["info"]):
        command = [sys.executable, "-m", "sz3_split", *words, "-i", "new/spline-holes.szsplit"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert (done.returncode, "upgrade sz3_split" in done.stderr) == (1, True), done.stderr
    print(f"release {RELEASE} refuses {len(newer)} of today's files as newer")


def compare(python):
    new, then, now = Path("new"), Path("then"), Path("now")
    new.mkdir()
    Path("refused").mkdir()
    write_inputs()
    write_containers(new)
    write_other_kinds(new)
    subprocess.run([python, __file__, "--as-release"], check=True)

    decode_all(Path("old"), now)
    names = {path.name for folder in (then, now) for path in folder.iterdir()}
    assert names
    for name in sorted(names):
        assert content(now / name) == content(then / name), name
    print(f"its {len(list(Path('old').iterdir()))} files decode to the same bits")


if __name__ == "__main__":
    as_release() if sys.argv[1] == "--as-release" else compare(sys.argv[1])
