"""Loads the core. Calls into it free the GIL."""

import ctypes
import functools
import os
from typing import Any

from numpy.typing import NDArray

from sz3_split import core
from sz3_split.core.binding.declarations import FUNCTIONS, Failure
from sz3_split.errors import DamageError, DeviceError, Error, UsageError

ISA_VARIABLE = "SZ3_SPLIT_ISA"
BUILDS = ("portable", "avx2", "avx512")

_FIRST_BYTE: Any = ctypes.c_char.from_buffer
_OF_GPUS = Failure.SZ3_SPLIT_NO_GPU, Failure.SZ3_SPLIT_GPU_FAILED, Failure.SZ3_SPLIT_NO_GPU_MEMORY


def installed_file(name: str) -> str:
    # An editable install keeps what was built apart from the sources.
    for folder in core.__path__:
        if os.path.exists(path := os.path.join(folder, name)):
            return path
    raise Error(f"the compiled core is not in {core.__path__[0]}; install sz3_split with pip")


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(installed_file("libdriver.so"))
    for name, (result, *parameters) in FUNCTIONS.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, parameters
    isa, usable = os.environ.get(ISA_VARIABLE), BUILDS[: loaded.szs_best_build() + 1]
    if isa and isa not in usable:
        raise UsageError(f"{ISA_VARIABLE} is {isa!r}; this processor runs {' or '.join(usable)}")
    loaded.szs_choose_build(usable.index(isa or usable[-1]))
    return loaded


def address_of(array: NDArray[Any]) -> int:
    """Of the value whose indices are all 0."""
    if array.flags.carray and array.size and array.dtype.isbuiltin == 1:
        return ctypes.addressof(_FIRST_BYTE(array))  # Three times as quick as NumPy's own way.
    return array.ctypes.data


def checked(result: int) -> int:
    """Turn the core's failure codes into exceptions."""
    if result >= 0:
        return result
    if result == Failure.SZ3_SPLIT_NO_MEMORY:
        raise MemoryError
    reason = os.fsdecode(library().sz3_split_error_details())
    if result in _OF_GPUS:
        raise DeviceError(reason)
    if result == Failure.SZ3_SPLIT_NEWER:
        raise Error(f"{reason}; upgrade sz3_split")
    raise (DamageError if result == Failure.SZ3_SPLIT_DAMAGED else UsageError)(reason)


def keep_freed_memory() -> None:
    """Make the allocator reuse one tile's buffers for the next, as fresh pages cost a fault each.

    This changes the whole process, so it is for the command line and for workers only.
    """
    library().szs_keep_freed_memory(48 << 20)


def return_freed_memory() -> None:
    """Give the pages of the heap's holes back to the system."""
    library().szs_return_freed_memory()


class default_float_mode:
    """Makes this thread round to nearest and keep subnormals, whatever other libraries have set."""

    def __enter__(self) -> None:
        self._callers_mode = library().szs_enter_default_float_mode()

    def __exit__(self, *_: object) -> None:
        library().szs_leave_default_float_mode(self._callers_mode)
