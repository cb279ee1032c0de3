"""Ways to run the C++ core: in parts, on each instruction set, and in a foreign float mode."""

import ctypes
import platform
from contextlib import contextmanager

import numpy as np
import pytest

from sz3_split.core.binding import declarations as c
from sz3_split.core.binding.caller import Caller
from sz3_split.core.binding.library import BUILDS, ISA_VARIABLE, address_of, library


class SplineItem(ctypes.Structure):
    _fields_ = (
        ("values", c.ArrayRef),
        *c.fields(c.f64, "low high"),
        *c.fields(c.i32, "is_whole has_holes high_effort"),
        ("bound", c.f64),
        ("stream", c.Bytes),
    )


_BATCH = ctypes.POINTER(c.Call), c.i64
# Those of api/testing.hpp.
FUNCTIONS = {
    "szs_encode_spline": (c.i64, *_BATCH, ctypes.POINTER(SplineItem), c.address),
    "szs_decode_spline": (c.i64, *_BATCH, ctypes.POINTER(SplineItem), c.i32),
    "szs_checksums": (c.i64, *_BATCH, c.address, c.address),
    "szs_logarithms": (c.i64, c.address, c.i64),
    "szs_emulate_gpu": (None, c.address),
    "szs_list_kernels": (c.i64, ctypes.POINTER(c.Call), c.i32),
}


def inner(name):
    return ctypes.CFUNCTYPE(*FUNCTIONS[name])((name, library()))


def checksums(device, data, starts, sizes, seeds):
    """The XXH3 of each run of `data`, with its own seed."""
    tasks, found = np.empty((len(starts), 3), np.uint64), np.empty(len(starts), np.uint64)
    tasks[:, 0], tasks[:, 1], tasks[:, 2] = starts + device.address(data), sizes, seeds
    Caller(device).call(inner("szs_checksums"), len(tasks), address_of(tasks), address_of(found))
    return found


def log(values):
    out = np.array(values, np.float64, order="C")
    inner("szs_logarithms")(address_of(out), out.size)
    return out


def instruction_sets():
    """The builds that this processor can run, fastest first."""
    return list(BUILDS[library().szs_best_build() :: -1])


@contextmanager
def using(isa):
    """In this process, and in those that it starts."""
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv(ISA_VARIABLE, isa)
            library.cache_clear()
            yield
    finally:
        library.cache_clear()


def on_every_instruction_set(work):
    """Returns the array that `work` gives, once all the builds agree on it."""
    results = []
    for isa in instruction_sets():
        with using(isa):
            results.append(work())
    assert len({result.tobytes() for result in results}) == 1
    return results[0]


@contextmanager
def flushing_to_zero_and_rounding_up():
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        pytest.skip("this knows the floating-point environment of x86-64 Linux only")
    libm = ctypes.CDLL("libm.so.6")
    usual = (ctypes.c_uint32 * 8)()
    libm.fegetenv(usual)
    # The last word is MXCSR.
    libm.fesetenv((ctypes.c_uint32 * 8)(*usual[:7], usual[7] | 0x8040 | 0x4000))
    try:
        yield
        still_flushing = (np.full(1, 1e-30, "f4") * np.float32(1e-10)).tobytes() == bytes(4)
    finally:
        libm.fesetenv(usual)
    assert still_flushing
