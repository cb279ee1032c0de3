"""Finds cards, and explains their failures. CuPy loads on first use."""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from sz3_split.errors import DeviceError

_this_thread = threading.local()


def cupy() -> Any:
    """The CuPy module."""
    try:
        import cupy
    except ImportError as error:
        problem = "is not installed" if error.name == "cupy" else f"does not load ({error})"
        raise DeviceError(
            f"the GPU is used through CuPy, which {problem}; install sz3_split[cuda12], "
            "sz3_split[cuda13] or sz3_split[rocm] to match the driver, or use the CPU"
        ) from error
    return cupy


@functools.cache
def load_compiler() -> None:
    """Loads NVRTC from a Python package. If there is none, the core looks elsewhere."""
    with suppress(ImportError, OSError, RuntimeError):
        from cuda.pathfinder import load_nvidia_dynamic_lib

        load_nvidia_dynamic_lib("nvrtc")


def require_gpu() -> int:
    """The number of cards that this process can use, which is at least one."""
    runtime = cupy().cuda.runtime
    advice = "run on a node with a GPU and its driver, or use the CPU"
    try:
        count = int(runtime.getDeviceCount())
    except RuntimeError as error:
        raise DeviceError(f"no usable GPU was found ({error}); {advice}") from error
    if count == 0:
        raise DeviceError(f"no GPU was found; {advice}")
    return count


def use_card(local_rank: int) -> None:
    """Spread a node's ranks over its cards, and give this thread a stream of its own."""
    card = local_rank % require_gpu()
    with device_errors():
        cupy().cuda.Device(card).use()
        # CuPy pools memory by stream, so a new stream at every call would strand it.
        streams = vars(_this_thread).setdefault("streams", {})
        if card not in streams:
            streams[card] = cupy().cuda.Stream(non_blocking=True)
        streams[card].use()


@contextmanager
def stream_restored() -> Iterator[None]:
    """Give the caller's stream back after the block.

    CuPy's own `with stream` would forget one that the caller had set by `use()`.
    """
    callers_stream = cupy().cuda.get_current_stream()
    try:
        yield
    finally:
        callers_stream.use()


@contextmanager
def device_errors() -> Iterator[None]:
    """Turn CuPy's failures into DeviceError."""
    cuda = cupy().cuda
    try:
        yield
    except cuda.memory.OutOfMemoryError as error:
        raise out_of_memory(error) from error
    except (cuda.runtime.CUDARuntimeError, cuda.driver.CUDADriverError) as error:
        require_gpu()
        if "out of memory" in str(error).lower():
            raise out_of_memory(error) from error
        raise DeviceError(f"the GPU failed ({error}); check the card and its driver") from error


def out_of_memory(cause: Exception) -> DeviceError:
    return DeviceError(
        f"the GPU is out of memory ({cause}); free some, give it less at a time, "
        "or let fewer processes share the card"
    )
