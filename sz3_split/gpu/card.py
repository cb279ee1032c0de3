"""One GPU, as a thread of a job or a lazy array sees it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sz3_split.arrays import Array
from sz3_split.errors import UsageError
from sz3_split.gpu import runtime, tiles
from sz3_split.gpu.tensors import is_tensor, require_dense

# DLPack's numbers for CUDA, ROCm and managed CUDA memory.
_GPU_DEVICE_TYPES = (2, 10, 13)


def card_holding(array: object) -> int | None:
    """For an array of any library. One that is not in one piece of memory is refused."""
    if is_tensor(array):
        require_dense(array)
    try:
        device_type, card = getattr(array, "__dlpack_device__", lambda: (0, 0))()
    except BufferError as error:
        raise UsageError(
            f"expected an array on one device, but this one is sharded or on none ({error}); "
            "give numpy.asarray(array)"
        ) from None
    return int(card) if device_type in _GPU_DEVICE_TYPES else None


class Card:
    """The card `number`, or else the current one. Any thread may use it."""

    def __init__(self, number: int | None = None) -> None:
        cards = runtime.require_gpu()
        self.number = runtime.cupy().cuda.runtime.getDevice() if number is None else number % cards

    @contextmanager
    def finishing(self) -> Iterator[Any]:
        """Makes it current, yields CuPy, and waits for what the block has queued."""
        with runtime.device_errors(), runtime.cupy().cuda.Device(self.number):
            yield runtime.cupy()
            tiles.wait()

    @contextmanager
    def on_own_stream(self) -> Iterator[None]:
        """Lets this thread's work overlap that of others, and waits for it as the block ends."""
        with self.finishing() as cupy, runtime.stream_restored():
            runtime.use_card(self.number)
            try:
                yield
                tiles.wait()
            finally:
                # CuPy pools memory by stream, and this one ends with its thread.
                if threading.current_thread() is not threading.main_thread():
                    cupy.get_default_memory_pool().free_all_blocks(cupy.cuda.get_current_stream())

    def adopt(self, array: Any) -> Any:
        """A CuPy view of a caller's array, once the caller's stream has finished with it."""
        with self.finishing() as cupy:
            if isinstance(array, cupy.ndarray):
                return array
            return cupy.from_dlpack(array.detach() if hasattr(array, "detach") else array)

    def upload(self, array: Any) -> Any:
        with self.finishing():
            return tiles.to_gpu(array)

    def download(self, array: Any) -> Array:
        with self.finishing():
            values: Array = array.get()
            return values
