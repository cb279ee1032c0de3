"""The campaign's parts for containers of a whole file: damaged and forged skeletons, and names."""

import collections
import contextlib
import dataclasses
import functools
import io
import os
import shutil
from pathlib import Path

import h5py
import numpy as np
import tifffile
import zarr
from astropy.io import fits

import sz3_split
from sz3_split import cli
from sz3_split.container import records
from sz3_split.container.header import seed_of
from sz3_split.container.index import Index
from sz3_split.container.reader import Container
from sz3_split.storage.files import InputFile
from sz3_split.tiles.coder import TileCoder
from sz3_split.tiles.decoded import DecodedSource

from support import read, smooth
from support.netcdf import write

VALUES = smooth((4, 5, 9))
RULES = {"variables": {"v": {}}, "error_bound": 0.1, "compressor": "spline", "depth": 2}


def make_containers():
    """Their names, by format."""
    write(VALUES, path="in3.nc", format="NETCDF3_CLASSIC")
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("v", data=VALUES, compression="gzip", chunks=(1, 5, 9))
    os.makedirs("frames", exist_ok=True)
    for number, frame in enumerate(VALUES):
        tifffile.imwrite(f"frames/{number}.tif", frame, compression="zlib")
    sz3_split.compress("in3.nc", "netcdf3", **RULES)
    sz3_split.compress("in.h5", "hdf5", **RULES)
    sz3_split.compress("frames", "frames.szsplit", **RULES | {"variables": None})
    fits.writeto("in.fits", VALUES, checksum=True, overwrite=True)
    sz3_split.compress("in.fits", "fits", **RULES | {"variables": None})
    group = zarr.create_group("in.zarr", attributes={"title": "a run"}, overwrite=True)
    group.create_array("v", data=VALUES, chunks=(2, 5, 9), dimension_names=["z", "y", "x"])
    sz3_split.compress("in.zarr", "zarr", **RULES)
    return ["netcdf3", "hdf5", "frames.szsplit", "fits", "zarr"]


def payloads_of(path):
    container, data = Container(InputFile(path)), read(path)
    locations = map(container.locate, range(container.header.tile_count))
    return [
        data[at + records.HEAD_SIZE : at + size - records.TAIL_SIZE] for _, at, size, _ in locations
    ]


def sealed(header, payloads, change_offsets=lambda table: table):
    """A container whose checksums all hold."""
    seed, parts, offsets, marks = seed_of(header), [header], [], []
    for tile, payload in enumerate(payloads):
        offsets.append(sum(map(len, parts)))
        record = np.empty(records.OVERHEAD + len(payload), np.uint8)
        record[records.HEAD_SIZE : -records.TAIL_SIZE] = np.frombuffer(payload, np.uint8)
        marks.append(records.seal(record, tile, seed) % 2**32)
        parts.append(record.tobytes())
    table = np.frombuffer(change_offsets(np.array(offsets, np.int64).tobytes()), np.int64)
    return b"".join([*parts, Index(table, np.array(marks, np.uint32)).footer(header).tobytes()])


def with_skeleton(path, change):
    container = Container(InputFile(path))
    volume = container.header.volumes[0]
    skeleton = DecodedSource(container, volume).load(0).tobytes()
    changed = np.frombuffer(change(skeleton).ljust(len(skeleton))[: len(skeleton)], np.uint8)
    (payload,) = TileCoder(volume.settings).encode([changed])
    return sealed(container.header.packed, [payload.tobytes(), *payloads_of(path)[1:]])


def restore(data, *flags, name="out"):
    """Returns the status and the messages. Nothing may appear outside the output."""
    Path("forged").write_bytes(data)
    os.makedirs("room", exist_ok=True)
    before, text = set(os.listdir()), io.StringIO()
    with contextlib.redirect_stdout(text), contextlib.redirect_stderr(text):
        status = cli.run(["decompress", "-i", "forged", "-o", f"room/{name}", *flags])
    assert "error: unexpected" not in text.getvalue(), text.getvalue()
    assert set(os.listdir()) == before
    assert set(os.listdir("room")) <= {name}
    shutil.rmtree("room")
    return status, text.getvalue()


def damaged_skeleton(options, rng):
    """Flips bits all over whole files. Each is refused, and salvage still gives the array."""
    tried = 0
    for path in make_containers():
        data, wanted = read(path), sz3_split.decompress(path)
        for offset in rng.sample(range(len(data)), 25) if options.quick else range(len(data)):
            flipped = (
                data[:offset] + bytes([data[offset] ^ 1 << rng.randrange(8)]) + data[offset + 1 :]
            )
            assert restore(flipped)[0] == 1
            restore(flipped, "--salvage")
            found = np.empty_like(wanted)
            lost = sz3_split.decompress("forged", found, salvage=True).lost
            assert np.array_equal(found[~np.isnan(found)], wanted[~np.isnan(found)])
            assert len(lost) == np.isnan(found).any()
            tried += 1
    return f"{tried} damaged files"


def _with_first_name(name, skeleton):
    """For a store. The list of its files keeps its length."""
    old = b"v/c/0/0/0"
    return skeleton.replace(old, name.encode().ljust(len(old), b"x")[: len(old)], 1)


def forged_skeleton(options, rng):
    """Forges names, links and skeletons, with valid checksums. Nothing else may be written."""
    paths, victim = make_containers(), os.path.abspath("victim.h5")
    shutil.copy("in.h5", victim)

    header = Container(InputFile("frames.szsplit")).header
    for name in ("../outside", victim, "..", "", "a/b", "a\0", "1.tif"):
        origin = header.origin._replace(names=(name, *header.origin.names[1:]))
        packed = dataclasses.replace(header, origin=origin).packed
        status, text = restore(sealed(packed, payloads_of("frames.szsplit")), "--force")
        assert (status, "damaged" in text) == (1, True), text

    for link in (h5py.ExternalLink(victim, "/v"), h5py.SoftLink("/far")):
        with h5py.File(image := io.BytesIO(), "w") as file:
            file["far"], file["v"] = h5py.ExternalLink(victim, "/v"), link
        status, text = restore(with_skeleton("hdf5", lambda _, image=image: image.getvalue()))
        assert (status, "is a link" in text) == (1, True), text

    for name in ("../outside", "/etc/x", "v/../../x"):
        forged = with_skeleton("zarr", functools.partial(_with_first_name, name))
        status, text = restore(forged, name="out.zarr")
        assert (status, "malformed" in text) == (1, True), text

    def scrambled(skeleton):
        data = bytearray(skeleton)
        for at in rng.sample([at for at, byte in enumerate(data) if byte], 2):
            data[at] = rng.randrange(256)
        return bytes(data)

    # HDF5's own parser is left out, like SZ3's: it trusts what passes the checksums.
    outcomes = collections.Counter(
        restore(with_skeleton(path, scrambled), name=rng.choice(["out", "out.zarr", "out.nc"]))[0]
        for path in rng.choices(
            [one for one in paths if one != "hdf5"], k=120 if options.quick else 6000
        )
    )
    assert read(victim) == read("in.h5")
    return f"{outcomes.total() + 12} forged files, of which {outcomes[0]} were still valid"
