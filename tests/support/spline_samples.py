"""Tiles for the spline codec's tests, and their streams' hashes on every processor and card."""

import hashlib
import math
from typing import NamedTuple

import numpy as np

from sz3_split.core.binding import spline
from sz3_split.core.binding.device import HOST

from support import smooth

TYPES = ["f4", "f8", "i4", "i8"]
LARGEST = {"i4": 2**21, "i8": 2**49}


class Case(NamedTuple):
    values: np.ndarray
    bound: float
    holes: np.ndarray | None = None


def encode_all(cases, device=HOST, upload=np.asarray):
    """The codec sees floats, with NaN in the holes."""
    tasks = []
    for values, bound, holes in cases:
        floats = values.astype(f"f{values.itemsize}")
        if holes is not None:
            floats[holes] = np.nan
        field = spline.Field(upload(floats), values.dtype.kind == "i")
        tasks.append((field, bound, holes is not None))
    return spline.encode(tasks, device)


def encode(values, bound, holes=None):
    return encode_all([(values, bound, holes)])[0]


def as_type_of(like, floats):
    limit = 2 ** np.finfo(floats.dtype).nmant
    return floats.clip(-limit, limit).astype(like.dtype) if like.dtype.kind == "i" else floats


def decode(stream, like):
    """Also checks that nothing is written around the tile, or between its rows."""
    padded = (*like.shape[:-1], like.shape[-1] + 3)
    memory = np.full(math.prod(padded) + 128, 77, f"f{like.itemsize}")
    rows = memory[64:-64].reshape(padded)
    spline.decode([(spline.Field(rows[..., :-3], like.dtype.kind == "i"), stream)])
    assert all((fence == 77).all() for fence in (memory[:64], memory[-64:], rows[..., -3:]))
    return as_type_of(like, rows[..., :-3].copy())


def scrambled(shape, seed=0):
    """Even from 0 to 1, by integer arithmetic."""
    bits = np.arange(math.prod(shape), dtype=np.uint64) + np.uint64(1 + (seed << 32))
    for _ in range(3):
        bits *= np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(29)
    return (bits >> np.uint64(11)).reshape(shape) / 2**53


def rough(shape, dtype="f4", seed=0):
    """A smooth field, with noise that neighbours share and whose size varies."""
    noise = scrambled(shape, seed) - 0.5
    for axis in range(len(shape)):
        noise = noise + np.roll(noise, 1, axis)
    field = smooth(shape, "f8", seed)
    return (field + noise * (field / 64) * (field / 64)).astype(dtype)


def with_islands(values, bound, garbage=np.nan):
    holes = (smooth(values.shape, "f8", 3) % 40 < 12) | (scrambled(values.shape, 5) < 0.01)
    return Case(np.where(holes, values.dtype.type(garbage), values), bound, holes)


def with_spikes(values, spike):
    return np.where(scrambled(values.shape, 7) < 0.002, values.dtype.type(spike), values)


def hard_cases():
    cube = scrambled((16, 16, 16))
    field = rough((9, 20, 37))
    cases = {
        "one value": Case(np.array([2.5], "f4"), 0.1),
        "two values": Case(np.array([[1.0], [-7.0]]), 0.1),
        "small cube": Case(rough((3, 3, 3)), 0.01),
        "line": Case(rough((5003,)), 0.05),
        "plane": Case(rough((67, 90), "f8"), 0.05),
        "two long rows": Case(rough((2, 4501)), 0.05),
        "long rows that are alike": Case(rough((1, 4109)) + rough((7, 1)) / 64, 0.05),
        "depth 1": Case(rough((1, 50, 41)), 0.05),
        "depth 4": Case(rough((4, 45, 64)), 0.05),
        "vectors": Case(rough((21, 33, 3)), 0.05),
        "four axes": Case(rough((5, 6, 11, 18)), 0.05),
        "loose": Case(rough((20, 30, 40)), 3.0),
        "far above the range": Case(field, 1e300),
        "far below an ulp": Case(field, 1e-30),
        "near an ulp": Case(field, 5e-6),
        "wide codes": Case(rough((9, 20, 37), "f8"), 1e-12),
        "lossless floats": Case(np.where(cube < 0.1, -0.0, cube - 0.5).astype("f4"), 0.0),
        "spikes": Case(with_spikes(field, 1e20), 0.01),
        "many decades": Case(np.ldexp(1 + cube, (cube * 60).astype(int)).astype("f4"), 1e-3),
        "subnormal": Case(cube.astype("f4") * np.float32(1e-39), 1e-42),
        "nearly subnormal": Case(field * np.float32(2**-130), 2.0**-126),
        "subnormal doubles": Case(cube * 1e-310, 5e-324),
        "largest floats": Case(((2 * cube - 1) * np.finfo("f4").max).astype("f4"), 1e36),
        "largest doubles": Case((2 * cube - 1) * np.finfo("f8").max, 1e308),
        "constant": Case(np.full((7, 30, 30), 1e36, "f4"), 1e-3),
        "ties": Case(np.rint(field), 0.5),
        "islands": with_islands(rough((6, 40, 50)), 0.02),
        "islands of the largest": with_islands(((2 * cube - 1) * 3.4e38).astype("f4"), 1e30),
        "islands of integers": with_islands(rough((40, 50), "i4"), 1.0, -(2**31)),
        "only holes": Case(np.full((5, 20), np.inf), 0.1, np.ones((5, 20), bool)),
    }
    for dtype, largest in LARGEST.items():
        extremes = np.where(cube < 0.5, -largest, largest).astype(dtype)
        cases[f"lossless {dtype}"] = Case((field * 50).astype(dtype), 0.0)
        cases[f"lossy {dtype}"] = Case((field * 50).astype(dtype), 7.0)
        cases[f"extreme {dtype}"] = Case(extremes, 0.0)
        cases[f"extreme {dtype} at their range"] = Case(extremes, 2.0 * largest)
    return cases


def long_cases():
    """Of several segments."""
    return {
        "segments": Case(rough((10, 150, 371)), 0.02),
        "segments of doubles": with_islands(with_spikes(rough((515, 520), "f8"), -1e200), 1e-4),
    }


def random_case(rng, most_values):
    axes = rng.integers(1, 5)
    shares = rng.dirichlet(np.ones(axes))
    shape = tuple(max(1, int(most_values ** (share * rng.uniform(0.6, 1)))) for share in shares)
    dtype = TYPES[rng.integers(len(TYPES))]
    field = rough(shape, "f8", int(rng.integers(100))) - 60 * rng.integers(2)
    if dtype in LARGEST:
        scale = (LARGEST[dtype] / 256) ** rng.random()
        values = (field * scale).clip(-LARGEST[dtype], LARGEST[dtype]).astype(dtype)
        bound = float(int(scale * 10 ** rng.uniform(-4, 2)))
    else:
        scale = (
            2.0 ** (rng.uniform(-1, 1) * (np.finfo(dtype).maxexp - 10)) if rng.integers(2) else 1
        )
        values = (field * scale).astype(dtype)
        bound = scale * 10 ** rng.uniform(-np.finfo(dtype).precision, 2)
    if rng.random() < 0.3:
        values = with_spikes(values, LARGEST.get(dtype) or np.finfo(dtype).max)
    return with_islands(values, bound, 0) if rng.random() < 0.3 else Case(values, bound)


def assert_keeps_bound(case, decoded):
    known = ... if case.holes is None else ~case.holes
    assert np.isfinite(decoded).all()
    if case.bound == 0:
        assert decoded[known].tobytes() == case.values[known].tobytes()
    with np.errstate(over="ignore"):
        assert (np.abs(decoded[known].astype("f8") - case.values[known]) <= case.bound).all()


def digest(stream, decoded):
    return hashlib.sha256(stream.tobytes() + decoded.tobytes()).hexdigest()[:16]


# Of each case's stream and decoded values. A change here is a new stream version.
GOLDEN = {
    "one value": "005f7309d0e1a269",
    "two values": "6bac5986e5087af0",
    "small cube": "c1cf2c60b80f332a",
    "line": "7c2f0cd3a44f5ece",
    "plane": "85ec33b4db0fc2ff",
    "two long rows": "fbe475a3783306fd",
    "long rows that are alike": "a8b67b5b0867476b",
    "depth 1": "7cfd019f1bab08f7",
    "depth 4": "b19ad065309fd79c",
    "vectors": "477287749e9411f1",
    "four axes": "4140456f13060ce0",
    "loose": "0bcc2974091b09dd",
    "far above the range": "e683e0e6f1533c97",
    "far below an ulp": "3d1a7ff3c384dd37",
    "near an ulp": "c376e3aa18dc98bc",
    "wide codes": "7a665fe67067ea8d",
    "lossless floats": "0b6a59a1a3402584",
    "spikes": "d9122360c952f7fb",
    "many decades": "0ba7b6a0a61b0d5a",
    "subnormal": "ca0d5e638feb6b31",
    "nearly subnormal": "54ff8f44c0a9e08d",
    "subnormal doubles": "43680c222b6c0af0",
    "largest floats": "73467e25788e8b02",
    "largest doubles": "1a52cd88237b179d",
    "constant": "51e364d9eac9eafb",
    "ties": "c65366c3381a6cf0",
    "islands": "dd8779ecdb84f57e",
    "islands of the largest": "69c5742808de676f",
    "islands of integers": "8cf0b56c55b5999a",
    "only holes": "3ccbfffc97f2adce",
    "lossless i4": "eda35f31a3bcef40",
    "lossy i4": "1554408724d53f29",
    "extreme i4": "2157b66602ab1d9e",
    "extreme i4 at their range": "da4d87bc12652a4b",
    "lossless i8": "f5cc177b819650c8",
    "lossy i8": "b3f37b391ecf0554",
    "extreme i8": "24d2c3aab44bc86c",
    "extreme i8 at their range": "09d3abab79791ae6",
    "segments": "a91f008cbed52b56",
    "segments of doubles": "ab3d8f9a1e82e0d1",
}
