"""Loads the build of the core that suits this processor, and calls into it without the GIL."""

import ctypes
import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sz3_split import native
from sz3_split.errors import DamageError, Error, UsageError

ISA_VARIABLE = "SZ3_SPLIT_ISA"

_DAMAGED = -1
_NO_MEMORY = -2


def instruction_sets() -> list[str]:
    """The builds that this processor can run, fastest first."""
    return ["portable", "avx2", "avx512"][_load("portable").szs_best_build() :: -1]


@functools.cache
def _load(isa: str) -> ctypes.CDLL:
    # An editable install keeps the libraries apart from the sources.
    for folder in native.__path__:
        path = os.path.join(folder, f"libcore_{isa}.so")
        if os.path.exists(path):
            return ctypes.CDLL(path)
    raise Error(f"the compiled core is not in {native.__path__[0]}; install sz3_split with pip")


@functools.cache
def _function(name: str, isa: str | None) -> Any:
    usable = instruction_sets()
    if isa and isa not in usable:
        raise UsageError(f"{ISA_VARIABLE} is {isa!r}; this processor runs {' or '.join(usable)}")
    function = _load(isa or usable[0])[f"szs_{name}"]
    function.restype = ctypes.c_int64
    return function


def call(name: str, *arguments: int | float | NDArray[Any]) -> int:
    """Call `szs_<name>`, whose parameters are all 64-bit integers, doubles or dense arrays."""
    return int(_function(name, os.environ.get(ISA_VARIABLE))(*map(_to_c, arguments)))


def _to_c(argument: int | float | NDArray[Any]) -> object:
    if isinstance(argument, np.ndarray):
        assert argument.flags.c_contiguous
        return ctypes.c_void_p(argument.ctypes.data)
    return ctypes.c_double(argument) if isinstance(argument, float) else ctypes.c_int64(argument)


def checked(result: int, stream: str) -> int:
    """Turn the core's failure codes into exceptions."""
    if result == _DAMAGED:
        raise DamageError(f"the {stream} stream is damaged")
    if result == _NO_MEMORY:
        raise MemoryError
    return result


@contextmanager
def default_float_mode() -> Iterator[None]:
    """Make this thread round to nearest and keep subnormals, whatever other libraries have set."""
    callers_mode = call("enter_default_float_mode")
    try:
        yield
    finally:
        call("leave_default_float_mode", callers_mode)
