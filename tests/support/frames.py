"""Arrays for the tests of frames, on the CPU and the GPU."""

from unittest import mock

import numpy as np

from sz3_split import DamageError, decode, encode

from reference import container as reference_container
from reference import frame as reference
from support import same_bits, smooth
from support.core import on_every_instruction_set
from support.hard_inputs import HARD_INPUTS, F, with_value


def agreed(values, **keywords):
    """The frame and its values, once all instruction sets and the reference agree on them."""
    frame = on_every_instruction_set(lambda: np.frombuffer(encode(values, **keywords), "u1"))
    decoded = on_every_instruction_set(lambda: decode(frame))
    assert same_bits(decoded, reference.decode(frame.tobytes())[0])
    return frame.tobytes(), decoded


def _arguments_of(name, frame):
    function = getattr(reference_container, name)
    with mock.patch.object(reference_container, name, wraps=function) as spy:
        reference.decode(frame)
    return [call.args[0] for call in spy.call_args_list]


def bodies_in(frame):
    """Those in spline's forms, as the reference finds them. A pattern's is followed by its rest."""
    return _arguments_of("spline_forms", frame)


def numberings_in(frame):
    return _arguments_of("numbered", frame)


def forgeries(frame, places):
    """The frame with a bit flipped at each of these places in turn, and a checksum that suits."""
    for at in places:
        forged = frame[:at] + bytes([frame[at] ^ 1 << at % 8]) + frame[at + 1 : -8]
        yield np.frombuffer(forged + reference.checksum(forged), "u1")


def outcome_of(frame):
    """Its bytes once decoded, or none if it is refused."""
    try:
        decoded = decode(frame)
    except DamageError:
        return np.empty(0, "u1")
    return np.frombuffer(decoded.tobytes(), "u1")


def count_refused(frame):
    """Of some forgeries, each of which must have the same outcome on every instruction set."""
    places = [*range(22, 120), *range(120, len(frame) - 8, len(frame) // 200 + 1)]
    return sum(
        not on_every_instruction_set(lambda: outcome_of(forged)).size  # noqa: B023
        for forged in forgeries(frame, places)
    )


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
