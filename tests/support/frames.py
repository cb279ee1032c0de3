"""Arrays for the tests of frames, on the CPU and the GPU."""

import numpy as np

from support import smooth
from support.hard_inputs import HARD_INPUTS, F, with_value


def field_of(shape, dtype):
    """From 5 to about 125, in each part of complex values."""
    values = smooth(shape, "f8") + 5
    if np.dtype(dtype).kind == "c":
        values = values + 1j * (smooth(shape, "f8", 3) + 5)
    return values.astype(dtype)


_COMPLEX = (F + 1j * F.T).astype("c8")
FRAME_INPUTS = {
    name: case for name, case in HARD_INPUTS.items() if not {"depth", "mode"} & case[2].keys()
} | {
    "largest halves": (((F * 2 - 1) * 65504).astype("f2"), 100, {}),
    "subnormal halves": ((F * 1e-5).astype("f2"), 2e-7, {}),
    "halves with holes": (with_value(F, np.nan, F < 0.1).astype("f2"), 0.01, {"fill_value": 0.5}),
    "brain floats": (with_value(F * 1e30, -np.inf).astype("bfloat16"), 3e28, {}),
    "complex with one part missing": (with_value(_COMPLEX, complex(0.5, np.nan)), 1e-2, {}),
    "complex fill": (with_value(_COMPLEX, -9 + 2j, F < 0.2), 1e-2, {"fill_value": -9 + 2j}),
    "complex that is real": (F.astype("c16"), 1e-2, {}),
    "complex on a log scale": (_COMPLEX - 0.5, 1e-2, {"logscale": True}),
}


def rain(shape):
    """Zeros, many tiny values, a few that are just below 0, and showers of up to about 70."""
    random = np.random.default_rng(0)
    values = np.maximum(smooth(shape) - 50, 0) + 10 ** random.uniform(-20, 0, shape)
    values[random.random(shape) < 0.1] = 0
    values.flat[::1000] = -1e-20
    return values.astype(np.float32)


def unlike_arrays():
    """For a list: of several types and shapes, with an empty one and one that does not shrink."""
    noise = np.random.default_rng(0).integers(0, 2**32, 300, "u4").view("f4")
    fields = [field_of((5, 12, 30), "f4") * scale for scale in (1, 1, 9)]
    others = [
        field_of(shape, dtype) for shape, dtype in [((700,), "f8"), ((), "f4"), ((9, 40), "i2")]
    ]
    return [*fields, others[0], np.empty((0, 3), "f4"), noise, *others[1:], fields[0][::-1, :, ::2]]
