"""Loads the core, and calls into it without the GIL."""

import ctypes
import functools
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sz3_split import core
from sz3_split.errors import DamageError, DeviceError, Error, UsageError

ISA_VARIABLE = "SZ3_SPLIT_ISA"

_BUILDS = ("portable", "avx2", "avx512")
_FIRST_BYTE: Any = ctypes.c_char.from_buffer
_PARAMETERS: dict[type, Any] = {float: ctypes.c_double, bytes: ctypes.c_char_p}

# These are in sz3_split.h and common/failure.hpp.
_DAMAGED, _NO_MEMORY, _NEWER, _GPU_FAILED = -1, -2, -5, -100
_GPU_OUT_OF_MEMORY = "2"

_functions: dict[str, Any] = {}


def installed_file(name: str) -> str:
    # An editable install keeps what was built apart from the sources.
    for folder in core.__path__:
        if os.path.exists(path := os.path.join(folder, name)):
            return path
    raise Error(f"the compiled core is not in {core.__path__[0]}; install sz3_split with pip")


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(installed_file("libdriver.so"))
    isa, usable = os.environ.get(ISA_VARIABLE), _BUILDS[: library.szs_best_build() + 1]
    if isa and isa not in usable:
        raise UsageError(f"{ISA_VARIABLE} is {isa!r}; this processor runs {' or '.join(usable)}")
    library.szs_choose_build(ctypes.c_int64(usable.index(isa or usable[-1])))
    return library


def instruction_sets() -> list[str]:
    """The builds that this processor can run, fastest first."""
    return list(_BUILDS[call("best_build") :: -1])


def choose_again() -> None:
    """Heed a change of the variable that picks the build."""
    _library.cache_clear()
    _functions.clear()


def call(name: str, *arguments: int | float | bytes | NDArray[Any]) -> int:
    """Call `szs_<name>`. Its parameters are 64-bit integers, doubles, or pointers to dense data."""
    function = _functions.get(name) or _declare(name, arguments)
    result: int = function(*[address_of(a) if isinstance(a, np.ndarray) else a for a in arguments])
    return result


def _declare(name: str, arguments: tuple[object, ...]) -> Any:
    function = _library()[f"szs_{name}"]
    function.restype = ctypes.c_int64
    function.argtypes = [_PARAMETERS.get(type(each), ctypes.c_int64) for each in arguments]
    _functions[name] = function
    return function


def address_of(array: NDArray[Any]) -> int:
    """Of the value whose indices are all 0."""
    if array.flags.carray and array.size and array.dtype.isbuiltin == 1:
        return ctypes.addressof(_FIRST_BYTE(array))  # Three times as quick as NumPy's own way.
    return array.ctypes.data


def checked(result: int) -> int:
    """Turn the core's failure codes into exceptions."""
    if result >= 0:
        return result
    if result == _NO_MEMORY:
        raise MemoryError
    reason = ctypes.string_at(call("latest_reason")).decode()
    if result == _GPU_FAILED:
        advice = "free some memory" if reason == _GPU_OUT_OF_MEMORY else "check it and its driver"
        raise DeviceError(f"the GPU failed with status {reason}; {advice}")
    if result == _NEWER:
        raise Error(f"{reason}; upgrade sz3_split")
    raise (DamageError if result == _DAMAGED else UsageError)(reason)


class default_float_mode:
    """Makes this thread round to nearest and keep subnormals, whatever other libraries have set."""

    def __enter__(self) -> None:
        self._callers_mode = call("enter_default_float_mode")

    def __exit__(self, *_: object) -> None:
        call("leave_default_float_mode", self._callers_mode)
