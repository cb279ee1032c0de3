"""What the core needs to run on a card by itself: the driver's functions, and our kernels.

CuPy would need the GIL for each of a call's many launches and copies.
"""

import ctypes
import threading
from typing import Any

from sz3_split.core.binding.declarations import Driver
from sz3_split.gpu import runtime

# In the order of struct Driver.
_CUDA = (
    *("cuCtxSetCurrent", "cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2"),
    *("cuStreamSynchronize", "cuMemsetD8Async", "cuLaunchKernel"),
)
_HIP = (
    *("hipSetDevice", "hipMemcpyHtoDAsync", "hipMemcpyDtoHAsync"),
    *("hipStreamSynchronize", "hipMemsetD8Async", "hipModuleLaunchKernel"),
)
SMALLEST_ALLOCATION = 8 << 20

_loading = threading.Lock()
_drivers: dict[int, Driver] = {}
_modules: dict[tuple[int, str], Any] = {}


def pack(functions: list[Any], card: int) -> Driver:
    """`card` is as the first function takes it."""
    addresses = [ctypes.cast(function, ctypes.c_void_p).value for function in functions]
    return Driver(*addresses, card, SMALLEST_ALLOCATION)


def of_current_card() -> int:
    """The address of its struct Driver, which lasts as long as the process."""
    cuda = runtime.cupy().cuda
    card = cuda.runtime.getDevice()
    if card not in _drivers:
        # A thread has no context before it has asked something of the card.
        cuda.runtime.free(0)
        if cuda.runtime.is_hip:
            # Found through CuPy's module, these come from the very library that it uses.
            library, names, handle = ctypes.CDLL(cuda.driver.__file__), _HIP, card
        else:
            library, names, handle = ctypes.CDLL("libcuda.so.1"), _CUDA, cuda.driver.ctxGetCurrent()
        _drivers.setdefault(card, pack([library[name] for name in names], handle))
    return ctypes.addressof(_drivers[card])


def find_kernel(program: str, name: str) -> int:
    """The handle of a kernel on the current card. Its program is compiled at first use."""
    cuda = runtime.cupy().cuda
    card = cuda.runtime.getDevice()
    with _loading:
        if (card, program) not in _modules:
            from sz3_split.gpu.compiler import cached_program

            module = cuda.Module()
            module.load(cached_program(program, _target(card)))
            _modules[card, program] = module
    return int(_modules[card, program].get_function(name).ptr)


def _target(card: int) -> str:
    cuda = runtime.cupy().cuda
    properties = cuda.runtime.getDeviceProperties(card)
    if cuda.runtime.is_hip:
        return str(properties["gcnArchName"].decode())
    return f"sm_{properties['major']}{properties['minor']}"
