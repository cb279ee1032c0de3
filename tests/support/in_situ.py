"""Run under mpirun by tests/commands/test_in_situ.py, with the argument host, card or memory."""

import itertools
import os
import resource
import sys

import h5py
import numpy as np
import pytest
from mpi4py import MPI

import sz3_split
from sz3_split.container.reader import Container
from sz3_split.passes.insitu import exchange, stripes
from sz3_split.storage import files

from support import flip, read, same_bits, smooth

WORLD, SHAPE = MPI.COMM_WORLD, (23, 30, 41)
FIELDS = {"T": smooth(SHAPE), "n": smooth(SHAPE, "i2", seed=1), "psi": smooth(SHAPE, "c16") * 1j}
FIELDS["T"][3:5, 4], FIELDS["T"][22, 29, 40] = np.nan, 300
CUTS = {
    "slabs": [(0, 1, 9, 9, 23), (0, 30), (0, 41)],
    "cubes": [(0, 23), (0, 13, 30), (0, 40, 41)],
    "three": [(0, 23), (0, 30), (0, 7, 30, 41)],
}
CODING = {"error_bound": 1e-2, "error_mode": "rel", "depth": 3, "compressor": "spline"}


def own_slices(cut, comm=WORLD):
    spans = [[slice(*pair) for pair in itertools.pairwise(edges)] for edges in CUTS[cut]]
    slices = list(itertools.product(*spans))[::-1][comm.rank]
    return slices, [part.start for part in slices]


def haloed(values, place, order="C"):
    return place(np.asarray(np.pad(values, 2, constant_values=7), order=order))[2:-2, 2:-2, 2:-2]


def serial(path, src, **keywords):
    if WORLD.rank == 0:
        sz3_split.compress(src, path, **keywords)
    WORLD.barrier()
    return read(path)


def round_trips(place):
    for cut, order, codec in (
        ("slabs", "C", "sz3"),
        ("cubes", "F", "spline"),
        ("cubes", "C", "spline"),
    ):
        (slices, offset), coding = own_slices(cut), CODING | {"compressor": codec}
        own = {name: haloed(values[slices], place, order) for name, values in FIELDS.items()}
        where = {"comm": WORLD, "offset": offset}
        sz3_split.compress(own, "c", shape=SHAPE, verify=True, **where, **coding)
        assert read("c") == serial("serial", FIELDS, **coding)
        assert sz3_split.verify("c", own, **where).bound_holds

        wanted = sz3_split.decompress("c")
        sz3_split.decompress("c", own, **where)
        for name, found in own.items():
            assert same_bits(
                np.array(found.tolist(), found.dtype).reshape(found.shape), wanted[name][slices]
            )
    three = WORLD.Split(WORLD.rank // 3)
    if three.size == 3:
        slices, offset = own_slices("three", three)
        padded = place(np.full(np.add(wanted["n"][slices].shape, 2), -1, "i2"))
        sz3_split.decompress("c", padded[1:-1, 1:-1, 1:-1], dataset="n", comm=three, offset=offset)
        assert padded.tolist() == np.pad(wanted["n"][slices], 1, constant_values=-1).tolist()
    WORLD.barrier()


def targets(place):
    """The samples are cut and coded elsewhere, and yet give the serial run's bound."""
    slices, offset = own_slices("cubes")
    own = {name: place(values[slices]) for name, values in FIELDS.items()}
    coding = {"compressor": "spline", "depth": 8, "effort": "high", "keep_value": 50}
    where = {"comm": WORLD, "offset": offset}
    sz3_split.compress(own, "c", shape=SHAPE, size="80kB", **where, **coding)
    assert read("c") == serial("serial", FIELDS, size=80_000, **coding)
    assert sz3_split.verify("c", own, **where) == sz3_split.verify("c", FIELDS)
    sz3_split.compress(own, "c", shape=SHAPE, error_bound="auto", verify=True, **where, **coding)
    assert read("c") == serial("serial", FIELDS, error_bound="auto", **coding)
    with pytest.raises(sz3_split.UsageError, match="no bound reaches"):
        sz3_split.compress(own, "refused", shape=SHAPE, ratio=1e6, **where, **coding)


def wildcards(place):
    """No rank's block shows what its whole array is."""
    parts = np.split(np.arange(2048), [700, 700, 1500])[::-1]
    own, ramp, noise = parts[WORLD.rank], np.arange(2048) / 7, smooth((2048,))
    arrays = {
        "axis": ramp,
        "sawtooth": ramp % 100,
        "classes": noise.round(),
        "field": noise.round(),
    }
    arrays["sawtooth"][700:] = ramp[700:] - 100
    arrays["field"][2000] = 0.5
    where = {"comm": WORLD, "offset": own[:1] if own.size else [0], "shape": [2048]}
    blocks = {name: place(values[own]) for name, values in arrays.items()}
    summary = sz3_split.compress(blocks, "c", error_bound=2, **where)
    assert [one.name for one in summary.left_exact] == ["/axis", "/classes"]
    assert read("c") == serial("serial", arrays, error_bound=2)

    arrays = {"mesh": np.tile(ramp[:5], (2048, 1)), "steps": np.tile(ramp[:5], (2048, 1))}
    arrays["steps"][700:] += 0.25
    where |= {"offset": [*where["offset"], 0], "shape": [2048, 5]}
    blocks = {name: place(values[own]) for name, values in arrays.items()}
    summary = sz3_split.compress(blocks, "c", error_bound=2, **where)
    assert [one.name for one in summary.left_exact] == ["/mesh"]


def refusals():
    (slices, offset), is_odd = own_slices("cubes"), WORLD.rank == 2
    block, where = FIELDS["T"][slices].astype(">f4"), {"comm": WORLD, "offset": offset}
    for message, change in {
        "leave a gap": {"src": block[1:]},
        "overlap": {"offset": (0, 0, 0)},
        "passes the whole": {"offset": (1, 1, 41)},
        "differ in the error_bound of /data: 0.01 on rank 0, and 0.5": {"error_bound": 0.5},
        "differ in the type": {"src": block.astype("f8")},
        "differ in dst": {"dst": "other"},
        "offset is None": {"offset": None},
        "must be a NumPy": {"src": None},
        "dtype does not go with offset": {"dtype": np.dtype("f8")},
    }.items():
        keywords = CODING | where | {"src": block, "dst": "refused", "shape": SHAPE}
        with pytest.raises(sz3_split.UsageError, match=message):
            sz3_split.compress(**keywords | (change if is_odd else {}))
    with pytest.raises(sz3_split.UsageError, match="`threads` is '2'"):
        sz3_split.verify("refused", threads="2", comm=WORLD)
    with pytest.raises(sz3_split.StorageError, match="No such file"):
        sz3_split.compress(block, "no/c", shape=SHAPE, **where, **CODING)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        if is_odd:
            patch.setattr(stripes.Parts, "add", lambda *_: 1 / 0)
        sz3_split.compress(block, "refused", shape=SHAPE, **where, **CODING)

    sz3_split.compress(block, "c", shape=SHAPE, **where, **CODING)
    assert read("c") == serial("serial", FIELDS["T"].astype(">f4"), **CODING)
    assert sorted(os.listdir()) == ["c", "serial"]
    wanted = sz3_split.decompress("c")
    WORLD.barrier()
    if is_odd:
        record = Container(files.InputFile("c")).locate(4)
        flip("c", record.offset + record.size // 2)
    WORLD.barrier()
    with pytest.raises(sz3_split.DamageError, match="damaged at tile"):
        sz3_split.decompress("c", block, **where)
    (lost,) = sz3_split.decompress("c", block, salvage=True, **where).lost
    wanted[lost] = np.nan
    assert same_bits(block.astype("f4"), wanted[slices])


def aliases():
    """Both arrays must be filled or judged, or neither."""
    if WORLD.rank == 0:
        with h5py.File("linked.h5", "w") as file:
            file["T"] = FIELDS["T"]
            file["alias"] = file["T"]
    serial("linked", "linked.h5", variables={"T": {"error_bound": 0.1}})
    slices, offset = own_slices("cubes")
    blocks = {"T": FIELDS["T"][slices] + 1, "alias": FIELDS["T"][slices].copy()}
    for function in (sz3_split.verify, sz3_split.decompress):
        with pytest.raises(sz3_split.UsageError, match="names /T twice"):
            function("linked", blocks, comm=WORLD, offset=offset)
    with pytest.raises(sz3_split.UsageError, match="names /T twice"):
        sz3_split.verify("linked", {"T": FIELDS["T"], "alias": FIELDS["T"] + 1})
    assert not sz3_split.verify("linked", {"alias": FIELDS["T"] + 1})


def steps_in_time(place):
    """Whether a field is the same at every step shows only in the blocks of all ranks."""
    static = np.broadcast_to(FIELDS["T"][0], SHAPE).copy()
    nearly = static.copy()
    nearly[22, 29, 40] += 1
    fields = {"T": FIELDS["T"], "static": static, "nearly": nearly}
    labels = {"dims": ("time", "y", "x"), "error_bound": 0.1}
    wanted = serial("serial", fields, **labels)
    restored = sz3_split.decompress("serial")
    assert [same_bits(fields[name], restored[name]) for name in fields] == [False, True, False]
    for cut in ("slabs", "cubes"):
        slices, offset = own_slices(cut)
        own = {name: place(values[slices]) for name, values in fields.items()}
        sz3_split.compress(own, "c", comm=WORLD, offset=offset, shape=SHAPE, **labels)
        assert read("c") == wanted


def snapshots(place):
    """Labels and numbers come from rank 0, and each rank has its own count of particles."""
    slices, offset = own_slices("cubes")
    edges = [0, 3000, 3000, 3001, 7000]
    rows, particles = slice(*edges[WORLD.rank : WORLD.rank + 2]), smooth((7000, 3))
    numbers = {"time": 0.1, "step": 7}
    labels = {"dims": {"T": ("z", "y", "x")}, "attrs": {"code": "mine", "T": {"units": "K"}}}
    own = {"T": place(FIELDS["T"][slices]), "x": place(particles[rows])}
    where = {"comm": WORLD, "offset": {"T": offset, "x": "auto"}}
    wanted = serial("serial", {"T": FIELDS["T"], "x": particles} | numbers, **labels, **CODING)
    for is_given in (WORLD.rank == 0, True):
        src, more = (own | numbers, labels) if is_given else (own, {})
        sz3_split.compress(src, "c", shape=SHAPE, verify=True, **more, **where, **CODING)
        assert read("c") == wanted
    assert sz3_split.verify("c", own | numbers, **where)
    assert not sz3_split.verify("c", {"time": 0.2}, **where)
    back = {"x": place(np.zeros((1750, 3), "f4")), "time": np.zeros(())}
    sz3_split.decompress("c", back, comm=WORLD, offset="auto")
    assert back["time"] == 0.1
    assert back["x"].tolist() == np.split(sz3_split.decompress("c")["x"], 4)[WORLD.rank].tolist()
    for message, change in {
        "differ in the number /time": {"src": own | {"time": 0.2, "step": 7}},
        "differ in the description": {"attrs": {"code": "yours"}},
        "only their first lengths": {"src": own | {"x": own["x"][:, :2]}},
        "offsets follow": {"offset": {"T": offset, "x": (0, 0)}},
    }.items():
        keywords = CODING | where | labels | {"src": own | numbers, "dst": "no", "shape": SHAPE}
        with pytest.raises(sz3_split.UsageError, match=message):
            sz3_split.compress(**keywords | (change if WORLD.rank == 3 else {}))


def memory():
    """Two ranks with blocks that do not compress, and are each larger than the limit."""
    block = np.random.default_rng(WORLD.rank).integers(0, 2**32, (300, 512, 512), np.uint32)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    where = {"comm": WORLD, "offset": (0, 0, 512 * WORLD.rank)}
    sz3_split.compress(block, "c", shape=(300, 512, 1024), compressor="lossless", **where)
    total = block.sum()
    block[...] = 0
    sz3_split.decompress("c", block, **where)
    assert block.sum() == total
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 256 << 10


if __name__ == "__main__":
    if sys.argv[1] == "memory":
        memory()
        sys.exit()
    # So that small arrays take many turns and stripes, and pass through the scratch file.
    files._SMALLEST_STRIPE, stripes._HELD_BYTES = 1, 2000
    exchange.TURN_BYTES, stripes.TURN_BYTES = 40_000, 1
    if sys.argv[1] == "host":
        round_trips(np.asarray)
        targets(np.asarray)
        wildcards(np.asarray)
        refusals()
        aliases()
        snapshots(np.asarray)
        steps_in_time(np.asarray)
    else:
        import cupy

        round_trips(cupy.asarray)
        targets(cupy.asarray)
        wildcards(cupy.asarray)
        snapshots(cupy.asarray)
        steps_in_time(cupy.asarray)
