"""Loads the build of the core that suits this processor, and calls into it without the GIL."""

import ctypes
import functools
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sz3_split import core
from sz3_split.errors import DamageError, Error, UsageError

ISA_VARIABLE = "SZ3_SPLIT_ISA"

_DAMAGED = -1
_NO_MEMORY = -2
_FIRST_BYTE: Any = ctypes.c_char.from_buffer

_functions: dict[str, Any] = {}


def instruction_sets() -> list[str]:
    """The builds that this processor can run, fastest first."""
    return ["portable", "avx2", "avx512"][_load("portable").szs_best_build() :: -1]


@functools.cache
def _load(isa: str) -> ctypes.CDLL:
    # An editable install keeps the libraries apart from the sources.
    for folder in core.__path__:
        path = os.path.join(folder, f"libcore_{isa}.so")
        if os.path.exists(path):
            return ctypes.CDLL(path)
    raise Error(f"the compiled core is not in {core.__path__[0]}; install sz3_split with pip")


@functools.cache
def _chosen() -> ctypes.CDLL:
    isa, usable = os.environ.get(ISA_VARIABLE), instruction_sets()
    if isa and isa not in usable:
        raise UsageError(f"{ISA_VARIABLE} is {isa!r}; this processor runs {' or '.join(usable)}")
    return _load(isa or usable[0])


def choose_again() -> None:
    """Heed a change of the variable that picks the build."""
    _chosen.cache_clear()
    _functions.clear()


def call(name: str, *arguments: int | float | NDArray[Any]) -> int:
    """Call `szs_<name>`, whose parameters are all 64-bit integers, doubles or dense arrays."""
    function = _functions.get(name) or _declare(name, arguments)
    result: int = function(*[_address(a) if isinstance(a, np.ndarray) else a for a in arguments])
    return result


def _declare(name: str, arguments: tuple[object, ...]) -> Any:
    function = _chosen()[f"szs_{name}"]
    function.restype = ctypes.c_int64
    function.argtypes = [
        ctypes.c_double if isinstance(each, float) else ctypes.c_int64 for each in arguments
    ]
    _functions[name] = function
    return function


def _address(array: NDArray[Any]) -> int:
    if array.flags.carray and array.size:
        return ctypes.addressof(_FIRST_BYTE(array))  # Three times as quick as NumPy's own way.
    assert array.flags.c_contiguous
    return array.ctypes.data


def checked(result: int, stream: str) -> int:
    """Turn the core's failure codes into exceptions."""
    if result == _DAMAGED:
        raise DamageError(f"the {stream} stream is damaged")
    if result == _NO_MEMORY:
        raise MemoryError
    return result


class default_float_mode:
    """Makes this thread round to nearest and keep subnormals, whatever other libraries have set."""

    def __enter__(self) -> None:
        self._callers_mode = call("enter_default_float_mode")

    def __exit__(self, *_: object) -> None:
        call("leave_default_float_mode", self._callers_mode)
