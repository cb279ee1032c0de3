"""Arrays with markers that nobody declares, and arrays whose errors tend to have one sign."""

import numpy as np

from support import smooth

SHAPE = (6, 40, 50)
CHANCE = np.random.default_rng(0).random(SHAPE)
FIELD = smooth(SHAPE, "f8")
LAND = np.broadcast_to(FIELD[0] > 55, SHAPE)


def marked(values, dtype, *places_and_markers):
    values = values.astype(dtype)
    for places, marker in zip(places_and_markers[::2], places_and_markers[1::2], strict=True):
        values[places] = marker
    return values


def poisson(mean, dtype="i4"):
    return np.random.default_rng(0).poisson(mean, SHAPE).astype(dtype)


ONE_CELL = np.s_[3, 7, 9]
SHOWERS = np.maximum(FIELD - 50, 0) ** 3 * CHANCE**4 * 1e-9

# Each is its values, a bound, and the values that must return exactly and that none may become.
MARKERS = {
    "-9999 on land": (marked(FIELD / 6, "f4", LAND, -9999), 0.02, [-9999]),
    "-99.9 just below": (marked(FIELD - 95, "f4", LAND, -99.9), 8, [-99.9]),
    "-99.9 by way of float32": (
        marked(FIELD - 95, "f8", ONE_CELL, np.float32(-99.9)),
        8,
        [np.float32(-99.9)],
    ),
    "one odd cell beyond a gap": (marked(FIELD, "f4", ONE_CELL, -77.7), 1, [-77.7]),
    "one at each end": (
        marked(FIELD, "f8", ONE_CELL, -4321.5, (0, 0, 0), 1e30),
        1,
        [-4321.5, 1e30],
    ),
    "one -9999 within the range": (marked(FIELD * 500 - 3e4, "f4", ONE_CELL, -9999), 50, [-9999]),
    "-999 within a range of integers": (marked(FIELD - 1030, "i4", LAND, -999), 3, [-999]),
    "-9999 in int16": (marked(FIELD * 9, "i2", LAND, -9999), 5, [-9999]),
    "-32768 in int16": (marked(FIELD * 9, "i2", CHANCE < 0.1, -32768), 5, [-32768]),
    "a detector's gaps": (marked(poisson(50), "u4", np.s_[:, 20], 2**32 - 1), 3, [2**32 - 1]),
    "a detector's masks": (marked(poisson(2), "i4", np.s_[:, 20], -1, ONE_CELL, -2), 1, [-1, -2]),
    "two markers side by side": (
        marked(FIELD + 2, "u1", LAND, 0, CHANCE < 0.2, 1),
        2,
        [0, 1],
    ),
    "-99 amid the values": (marked(FIELD * 3 - 200, "f4", CHANCE < 0.6, -99), 0.5, [-99]),
    "-99 amid a few values": (
        marked(FIELD * 3 - 200, "f4", CHANCE < 0.02, -99, CHANCE > 0.05, np.nan),
        0.5,
        [-99],
    ),
    "-1 amid small integers": (marked(FIELD / 4 - 12, "i2", CHANCE < 0.4, -1), 2, [-1]),
    "a ceiling with overshoots": (
        marked(np.minimum(FIELD, 60), "f4", np.s_[0, 0, :12], 60 + np.arange(1, 13) / 50),
        0.5,
        [60],
    ),
    "seven codes": (
        marked(FIELD, "u1", np.s_[:, 5], 249 + np.arange(50) % 7),
        2,
        list(range(249, 256)),
    ),
    "dry cells": (SHOWERS.astype("f4"), 1e-6, [0]),
    "one dry cell": (marked(FIELD * CHANCE + 1e-3, "f4", ONE_CELL, 0), 2, [0]),
    "dry cells beside NaN": (marked(SHOWERS, "f4", np.s_[:, :9], np.nan), 1e-6, [0]),
    "dry cells above tiny negatives": (
        marked(SHOWERS - 1e-20 * CHANCE * (CHANCE < 0.005), "f4"),
        1e-6,
        [0],
    ),
    "zeros on land in a signed field": (marked(FIELD - 40, "f4", LAND, 0), 3, [0]),
    "clear sky and overcast": (np.clip(FIELD / 30 - 1, 0, 1).astype("f4"), 0.05, [0, 1]),
    "a freezing sea": (np.maximum(FIELD / 4 - 8, -1.8).astype("f4"), 0.3, [-1.8]),
    "a floor in halves": (np.maximum(FIELD, 30.3).astype("f2"), 2, [30.3]),
    "two values": (marked(FIELD * 0 + 0.3, "f4", LAND, 0.7), 1, [0.3, 0.7]),
}

DRIZZLE = np.exp(CHANCE * 9 - 12 + FIELD / 20)

_TINY = np.random.default_rng(207)
# Each is its values and a bound. With 0 as a fill value, a rewritable frame needs patches for them.
NEAR_A_FILL = {
    "counts": ((np.arange(2000) * 30 + 30).astype("u2"), 100),
    "negative counts": ((np.arange(2000) * -30 - 30).astype("i4"), 100),
    "subnormal halves": (
        (_TINY.exponential(1, 500) ** _TINY.uniform(1, 3) * 5e-5 + 1e-6).astype("f2"),
        3.890645607527194e-06,
    ),
}

# Each is its values and a bound.
SKEWED = {
    "drizzle": (DRIZZLE.astype("f4"), DRIZZLE.max() / 100),
    "drizzle in float64": (DRIZZLE, DRIZZLE.max() / 100),
    "drizzle in halves": (DRIZZLE.astype("f2"), DRIZZLE.max() / 100),
    "drizzle beside NaN": (marked(DRIZZLE, "f4", LAND, np.nan), DRIZZLE.max() / 100),
    "below a ceiling": (-DRIZZLE.astype("f4"), DRIZZLE.max() / 30),
    "far below the bound": ((FIELD + CHANCE) * 1e-12, 1),
    "spikes": (marked(CHANCE / 9, "f4", CHANCE < 0.001, 100 * FIELD[CHANCE < 0.001]), 20),
    "rare counts": (poisson(0.05), 1),
    "small counts": (poisson(0.5, "u1"), 1),
    "counts": (poisson(4, "u2"), 3),
    "large counts": ((DRIZZLE * 1e6).astype("i8"), DRIZZLE.max() * 1e4),
    "complex": ((DRIZZLE - 1j * DRIZZLE[::-1]).astype("c8"), DRIZZLE.max() / 100),
}
