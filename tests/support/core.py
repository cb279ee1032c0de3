"""Ways to run the C++ core: on each instruction set, and in a foreign floating-point mode."""

import ctypes
import platform
from contextlib import contextmanager

import numpy as np
import pytest

from sz3_split.core.binding.library import ISA_VARIABLE, choose_again, instruction_sets


@contextmanager
def using(isa):
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv(ISA_VARIABLE, isa)
            choose_again()
            yield
    finally:
        choose_again()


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
