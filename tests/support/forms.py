"""Arrays that take the raster form, patterns and exact coding through each of their ways."""

import numpy as np

from reference.exact import FLOATS, GRIDS, INTEGERS, TABLE
from support import smooth
from support.differences import with_land

_RANDOM = np.random.default_rng(3)


def jumps(shape, dtype="f4"):
    """A walk along the longest axis, calm but for a jump in ten steps, as over a mesh."""
    sizes = np.where(_RANDOM.random(shape) < 0.1, 8, 0.3)
    return (_RANDOM.normal(0, sizes).cumsum(int(np.argmax(shape))) + 9000).astype(dtype)


def _showers(shape):
    """Dry but for patches with ragged edges, whose outline is much of the payload."""
    height = smooth(shape) + _RANDOM.normal(0, 1.5, shape) - 60
    return np.where(height > 0, _RANDOM.exponential(1, shape), 0).astype("f4")


def _with_two_kinds_of_holes(values):
    values = with_land(values)
    values[:, 3:9, 40:] = -999
    values[0, 0, :3] = np.inf
    return values


# Each has its bound and its keywords.
RASTERS = {
    "a line": (jumps((5000,)), 0.05, {}),
    "mostly level": (jumps((60_000,)), 2, {}),
    "two segments": (jumps((140_000,)), 0.2, {}),
    "particles": (jumps((2500, 3)), 0.05, {}),
    "a plane of two pieces": (jumps((35, 301)), 0.05, {}),
    "two bands of unequal height": (jumps((3, 35, 70)), 0.05, {}),
    "four axes": (jumps((2, 3, 5, 170)), 0.05, {}),
    "short rows": (_RANDOM.exponential(1, (9, 20, 20)).astype("f4"), 0.05, {}),
    "large codes": (jumps((6000,)) + np.arange(6000, dtype="f4") // 97 % 2 * 5e4, 0.1, {}),
    "float64": (jumps((6000,), "f8") + np.arange(6000) // 3000 * 1e4, 0.02, {}),
    "integers": ((jumps((6000,)) * 3).astype("i2"), 1, {}),
    "logarithms": (np.exp(jumps((6000,)) / 100 - 90), 1e-3, {"error_mode": "pwrel"}),
    "holes": (_with_two_kinds_of_holes(jumps((4, 20, 150))), 0.05, {}),
    "a kept value": (jumps((6000,)), 0.1, {"keep_value": 9000}),
    "an outline": (_showers((150, 280)), 0.3, {}),
    "outlines in planes": (_showers((3, 90, 100)), 0.3, {}),
    "outlines across short rows": (_showers((12, 3000)).T.copy(), 0.3, {}),
}


def repeating(shape, axis, dtype="f4"):
    """A rough pattern, with a little noise that changes along the axis."""
    own = [1 if a == axis else length for a, length in enumerate(shape)]
    return (_RANDOM.normal(0, 30, own) + _RANDOM.normal(0, 0.4, shape)).astype(dtype)


PATTERNS = {
    "planes": (repeating((40, 12, 30), 0), 1, {}),
    "rows": (repeating((40, 200), 0), 1, {}),
    "the first of four axes": (repeating((30, 2, 6, 30), 0), 1, {}),
    "particles in time": (repeating((30, 400, 3), 0), 1, {}),
    "rows of two pieces": (repeating((24, 1100), 0), 1, {}),
    "a pattern of float64": (
        repeating((40, 12, 30), 0, "f8") * 1e3 % 1e5 * 1e-3 + np.arange(30) * 1e4,
        1,
        {},
    ),
    "a pattern of integers": ((repeating((40, 12, 30), 0) * 9).astype("i2"), 9, {}),
    "a pattern with holes": (
        np.where(np.indices((12, 30)).sum(0) < 9, np.nan, repeating((40, 12, 30), 0)),
        1,
        {},
    ),
    "a pattern and a kept value": (repeating((40, 12, 30), 0), 1, {"keep_value": 0}),
}


def _packed_planes(shape, steps):
    """As GRIB leaves them: each plane has its own least value, and a power of two as its step."""
    values = smooth(shape, "f8") + _RANDOM.normal(0, 1, shape) - 30
    least = values.min(axis=(1, 2), keepdims=True).astype("f4")
    steps = np.reshape(steps, (-1, 1, 1))
    return (least + np.rint((values - least) / steps) * steps).astype("f4")


def _but_for(values, odd):
    values = values.copy()
    values.flat[777::1500] = odd
    return values


def _with_every_oddity(dtype):
    """NaN of many bits, both infinities and zeros, and subnormals."""
    values = _ROUGH.astype(dtype)
    bits = values.view(f"u{values.itemsize}").ravel()
    sign, infinity = 2 ** (8 * values.itemsize - 1), np.array(np.inf, dtype).view(bits.dtype).item()
    odd = [0, 1, 2, 77, infinity, infinity + 1, infinity + 50, sign - 1]
    bits[5:1605:100] = odd + [one + sign for one in odd]
    return values


_ROUGH = smooth((4, 30, 50), "f8") + _RANDOM.normal(0, 1, (4, 30, 50)) - 50
_LEVELS = np.sort(_RANDOM.uniform(-9, 9, 300))
_RANKS = (_ROUGH * 2 + 120).clip(0, 299).astype(int)

# Each has the way that numbers it.
EXACT = {
    "counts": (_RANDOM.poisson(abs(_ROUGH) / 3).astype("i2"), INTEGERS),
    "multiples": ((_ROUGH * 40).astype("i2") * 7 + 3, INTEGERS),
    "multiples but for a few": (_but_for((_ROUGH * 40).astype("i2") * 7, 5), INTEGERS),
    "noisy low bits": ((_ROUGH * 1e7).astype("i4"), INTEGERS),
    "the whole of 64 bits": (
        np.linspace(0, 1.8e19, 6000).astype("u8") + _RANDOM.integers(0, 2**40, 6000, "u8"),
        INTEGERS,
    ),
    "a clock": (np.arange(5000) * 10**9 + _RANDOM.integers(0, 9, 5000) + 17 * 10**17, INTEGERS),
    "one binade": ((_ROUGH / 9 + 290).astype("f4"), FLOATS),
    "both signs": (_ROUGH.astype("f4"), FLOATS),
    "many decades": (np.exp(_ROUGH).astype("f4"), FLOATS),
    "negative decades": (-np.exp(_ROUGH * 5), FLOATS),
    "float32 held as float64": (_ROUGH.astype("f4").astype("f8"), FLOATS),
    "rounded bits": ((_ROUGH.astype("f4").view("u4") & np.uint32(2**32 - 64)).view("f4"), FLOATS),
    "short mantissas but for a few": (_but_for(_ROUGH.astype("f4").astype("f8"), 0.1), FLOATS),
    "very smooth": (np.sin(np.linspace(0, 5, 6000)), FLOATS),
    **{f"oddities in {t}": (_with_every_oddity(t), FLOATS) for t in ("f2", "bfloat16", "f4", "f8")},
    "land and a floor": (with_land(np.maximum(_ROUGH, 0)), FLOATS),
    "decimals": (_ROUGH.round(3).astype("f4"), GRIDS),
    "decimals by a product": (np.rint(_ROUGH * 1e4) * 1e-4, GRIDS),
    "decimals that are a bit off": (
        (np.rint(_ROUGH * 1e3) + 7e4).astype("f4") * np.float32(1e-3),
        GRIDS,
    ),
    "decimals but for a few": (_but_for(_ROUGH.round(3), np.pi), GRIDS),
    "planes with one step": (_packed_planes((3, 50, 60), 2**-9), GRIDS),
    "planes with their own steps": (
        with_land(_packed_planes((3, 50, 60), [2**-9, 2**-6, 2**-11])),
        GRIDS,
    ),
    "few levels": (_LEVELS[_RANKS].astype("f4"), TABLE),
    "few levels of float64": (with_land(_RANKS).astype("f8") * np.pi, TABLE),
    "stretched integers": ((_LEVELS[_RANKS] * 3000).astype("i2"), TABLE),
    "levels and both zeros": (_but_for(np.r_[_LEVELS, 0][_RANKS], -0.0), TABLE),
}
