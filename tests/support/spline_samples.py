"""Tiles for the spline codec's tests, and their streams' hashes on every processor and card."""

import hashlib
import json
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sz3_split.core.binding.device import HOST

from support import bare_spline as spline
from support import smooth

TYPES = ["f4", "f8", "i4", "i8"]
LARGEST = {"i4": 2**21, "i8": 2**49}


class Case(NamedTuple):
    values: np.ndarray
    bound: float
    holes: np.ndarray | None = None
    limits: tuple[float, float] | None = None
    high_effort: bool = False


def limits_of(case):
    if case.values.dtype.kind == "i":
        largest = LARGEST[case.values.dtype.str[1:]]
    else:
        largest = float(np.finfo(case.values.dtype).max)
    return case.limits or (-largest, largest)


def field_of(case, floats):
    return spline.Field(floats, case.values.dtype.kind == "i", limits_of(case))


def encode_all(cases, device=HOST, upload=np.asarray):
    """The codec sees floats, with NaN in the holes."""
    tasks = []
    for case in cases:
        floats = case.values.astype(f"f{case.values.itemsize}")
        if case.holes is not None:
            floats[case.holes] = np.nan
        field = field_of(case, upload(floats))
        tasks.append(spline.Task(field, case.bound, case.holes is not None, case.high_effort))
    return spline.encode(tasks, device)


def encode(*case):
    return encode_all([Case(*case)])[0]


def as_type_of(like, floats):
    limit = 2 ** np.finfo(floats.dtype).nmant
    return floats.clip(-limit, limit).astype(like.dtype) if like.dtype.kind == "i" else floats


def decode(stream, case, version=2):
    """Also checks that nothing is written around the tile, or between its rows."""
    like = case.values
    padded = (*like.shape[:-1], like.shape[-1] + 3)
    memory = np.full(math.prod(padded) + 128, 77, f"f{like.itemsize}")
    rows = memory[64:-64].reshape(padded)
    spline.decode([(field_of(case, rows[..., :-3]), stream)], version=version)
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


def streams_of_version_1():
    """Release 1's stream of each hard case, and its digest."""
    folder = Path(__file__).parents[1] / "golden"
    digests = json.loads((folder / "spline_streams_1.json").read_text())
    with np.load(folder / "spline_streams_1.npz") as streams:
        return {name: (streams[name], digests[name]) for name in digests}


def long_cases():
    """Of several bricks or segments."""
    floored = np.maximum(rough((12, 70, 300)), 90)
    return {
        "high effort": Case(rough((20, 40, 150)), 0.02, high_effort=True),
        "high effort in four axes": Case(rough((5, 9, 21, 40), "f8"), 0.02, high_effort=True),
        "smooth": Case(smooth((40, 70, 140)), 0.05),
        "on a floor": Case(floored, 0.3, limits=(90, float(floored.max()))),
        "segments": Case(rough((10, 150, 371)), 0.02),
        "segments of doubles": with_islands(with_spikes(rough((515, 520), "f8"), -1e200), 1e-4),
    }


def flat_cases():
    """Those that take the flat form."""
    z, y, x = np.indices((12, 50, 70))
    spike, noise = np.zeros(z.shape, "f4"), scrambled((2, 9, 200, 300))
    spike[5, 37, 55] = 1
    ball = (z - 5) ** 2 + (y - 20) ** 2 + (x - 30) ** 2 < 300
    cells = (x // 9 + 3 * (y // 7) + z // 5) % 23
    return {
        "one spike": Case(spike, 1e-4, limits=(0, 1)),
        "ball": Case(np.where(ball, -4.25, 1.1), 1e-3),
        "ball with holes": Case(np.where(ball, 4, 1).astype("f4"), 1e-3, x > 60),
        "cells": Case((cells**2 * 1001).astype("i4"), 0.0),
        "cells in short rows": Case((cells**2 * 1001).astype("i8").T.copy(), 20.0),
        "a line of steps": Case((np.arange(9000) // 700 % 3).astype("f4"), 1e-3),
        "many spikes": Case(np.where(noise < 0.01, noise * 1e4 - 50, 0).astype("f4"), 0.01),
    }


def all_cases():
    return hard_cases() | long_cases() | flat_cases()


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
    if rng.random() < 0.2:
        values = np.where(scrambled(shape, 9) < 10 ** rng.uniform(-4, -1), values, values.flat[0])
    if rng.random() < 0.3:
        values = with_spikes(values, LARGEST.get(dtype) or np.finfo(dtype).max)
    case = with_islands(values, bound, 0) if rng.random() < 0.3 else Case(values, bound)
    limits = (float(case.values.min()), float(case.values.max())) if rng.random() < 0.7 else None
    return case._replace(limits=limits, high_effort=rng.random() < 0.3)


def assert_keeps_bound(case, decoded):
    known = ... if case.holes is None else ~case.holes
    assert np.isfinite(decoded).all()
    if case.bound == 0:
        assert decoded[known].tobytes() == case.values[known].tobytes()
    with np.errstate(over="ignore"):
        assert (np.abs(decoded[known].astype("f8") - case.values[known]) <= case.bound).all()


def digest(stream, decoded):
    return hashlib.sha256(stream.tobytes() + decoded.tobytes()).hexdigest()[:16]


# Of each case's stream and decoded values. They change with the encoder's choices, and show
# that every processor and card makes the same ones.
GOLDEN = {
    "one value": "226b5df31aa8f04b",
    "two values": "aa7b1dafefe9fcb1",
    "small cube": "d1c4f2fd037a544e",
    "line": "d5f1b377affb5559",
    "plane": "38a8f558bfece494",
    "two long rows": "b76486f731e3abe1",
    "long rows that are alike": "508a602eb2437931",
    "depth 1": "144d58024682b910",
    "depth 4": "dd6cee2e1c6b43ad",
    "vectors": "15afa55cfc47271b",
    "four axes": "008cfa7725c0b1ec",
    "loose": "9eeb1abbb2edd02c",
    "far above the range": "63e04cd9e67ed605",
    "far below an ulp": "6c4629b91a906e51",
    "near an ulp": "f82dba8470696ec2",
    "wide codes": "3f7a358241c34519",
    "lossless floats": "a217604ae117d269",
    "spikes": "9273483e31cde83d",
    "many decades": "24803e144e6933ca",
    "subnormal": "d058a7f02ba781f8",
    "nearly subnormal": "7df8c09b3bfb6ebe",
    "subnormal doubles": "30944c7a0a3a071d",
    "largest floats": "5ff5cb92552c67d0",
    "largest doubles": "3d47426b9f9e1c53",
    "constant": "319e52b3993fa1c4",
    "ties": "63ee34b89392b258",
    "islands": "8560057405e7a7a8",
    "islands of the largest": "d40f927cd018650d",
    "islands of integers": "7a377339c520e819",
    "only holes": "7bd6fc1eb6e714d9",
    "lossless i4": "3779fbe4bc0d1bf7",
    "lossy i4": "3759db5645b66cba",
    "extreme i4": "3ffe92f985ac7ef2",
    "extreme i4 at their range": "c42f237364645647",
    "lossless i8": "d8b0939184be64e4",
    "lossy i8": "5e14a585a30b70cd",
    "extreme i8": "af9206688686b66d",
    "extreme i8 at their range": "b615c5adcc523d54",
    "high effort": "cad81282d6ab291d",
    "high effort in four axes": "92d92a64b8d457a4",
    "smooth": "bd01035c995cec17",
    "on a floor": "9fcd0e3d1f260ff5",
    "segments": "b7832c63b2e7105b",
    "segments of doubles": "59900bd075e06ad8",
    "one spike": "3ebce48477855ba4",
    "ball": "a0c3eff372109d5d",
    "ball with holes": "a47c48ed4044c67e",
    "cells": "c19db0987f1f4cd9",
    "cells in short rows": "9eef03c1bbc39a97",
    "a line of steps": "f46f213fc41cdb68",
    "many spikes": "fc17e3efa3e8ba22",
}
