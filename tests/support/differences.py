"""Arrays that take spline's difference form through each of its ways. Each has its bound."""

import numpy as np

from support import smooth

_RANDOM = np.random.default_rng(0)


def walk(shape, axes, dtype="f4"):
    """Noise that is added up along these axes, so that their differences are the smallest."""
    values = _RANDOM.standard_normal(shape)
    for axis in axes:
        values = values.cumsum(axis)
    return values.astype(dtype)


def _every_width(dtype, bits):
    """Each row has noise of one more bit than the last."""
    sizes = 2.0 ** np.arange(-2, bits)[:, None]
    return (_RANDOM.uniform(-1, 1, (bits + 2, 75)) * sizes + 2.0**bits).astype(dtype)


def with_land(values):
    z, y, x = np.indices(values.shape)
    return np.where(np.sin(y / 3) + np.sin(x / 9) + z / 20 > 0.9, np.nan, values).astype("f4")


# By the sum that a payload stores for them.
AXES = {
    number: (walk((18, 19, 35), [2 - bit for bit in range(3) if number >> bit & 1]) + 0.01, 0.01)
    for number in range(8)
}
DIFFERENCES = {f"axes {number}": case for number, case in AXES.items()} | {
    "two bricks along each axis": (smooth((17, 18, 270)), 0.05),
    "several segments and chunks": (walk((9, 260, 256), [2]), 0.1),
    "four axes": (walk((3, 7, 5, 33), [1, 3]), 0.01),
    "a long line": (walk((9001,), [0]), 0.01),
    **{f"rows of {n}": (walk((2, 11, n), [2]), 0.02) for n in (300, 700, 1500)},
    "particles": (walk((500, 3), [0]), 0.01),
    "under one group": (walk((3, 2, 5), [2]), 0.5),
    "every short width": (_every_width("f4", 11), 0.5),
    "every width of float32": (_every_width("f4", 17), 0.5),
    "every width of float64": (_every_width("f8", 27), 0.5),
    "integers": ((smooth((5, 20, 40)) * 50 - 2000).astype("i2"), 3),
    "exact integers": ((smooth((5, 20, 40)) * 1e6).astype("i4"), 0),
    "holes in a volume": (with_land(smooth((20, 20, 50))), 0.01),
    "holes in a plane": (with_land(smooth((1, 40, 50))), 0.01),
    "holes in a line": (with_land(smooth((1, 1, 900))), 0.01),
    "mostly flat": (np.pad(smooth((2, 3, 5)) + 9, 12, constant_values=1), 0.01),
}
