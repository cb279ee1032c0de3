"""Where a caller's arrays live: NumPy, CuPy or PyTorch, on the host or on a card.

A library is never imported to recognise its arrays: whoever has one has imported it.
"""

import functools
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from sz3_split.arrays import Array, Bytes, Shape, as_bytes, dtype_named
from sz3_split.core.binding.device import Device
from sz3_split.errors import UsageError
from sz3_split.gpu import runtime
from sz3_split.gpu.tensors import is_tensor, require_dense


@dataclass(frozen=True)
class Backend(Device, ABC):
    """An array library and a device. Types go by name, since NumPy lacks some of them."""

    card: int | None

    def __str__(self) -> str:
        place = "the host" if self.card is None else f"GPU {self.card}"
        return f"{type(self).__name__.lstrip('_')} on {place}"

    def queue(self) -> tuple[int, int]:
        if self.card is None:
            return super().queue()
        runtime.load_compiler()
        return self.card, runtime.cupy().cuda.get_current_stream().ptr

    @abstractmethod
    def is_plain(self, array: Any) -> bool:
        """Whether the memory is just the values, in C order and the machine's byte order."""

    @abstractmethod
    def plain_copy(self, array: Any) -> Any: ...

    @abstractmethod
    def fetch(self, arrays: Sequence[Any]) -> Array:
        """Join small flat arrays on the host. This waits for the card."""

    def resolved(self, array: Any) -> Any:
        """The array if its memory holds its values as the machine's numbers, or else a copy."""
        return array if array.dtype.isnative else self.plain_copy(array)

    def adopt(self, data: Any) -> Any:
        """Flat bytes of any backend as a dense array of this one, copied only if they must be."""
        owner = _backend_of(data)
        if owner is not self and owner != self:
            with owner.current(), self.current():
                return self.from_host(owner.fetch([data]))
        return data if self.is_plain(data) else self.plain_copy(data)

    @abstractmethod
    def from_host(self, data: Bytes) -> Any: ...

    def host_bytes(self, array: Any) -> Bytes:
        """A view of a plain array on the host."""
        return as_bytes(np.asarray(array))


@functools.cache
def dtype_name(dtype: Any) -> str:
    return str(getattr(dtype, "name", dtype)).removeprefix("torch.")


def backend_of(arrays: Sequence[Any]) -> Backend:
    """The one backend of all these arrays."""
    first, *others = dict.fromkeys(map(_backend_of, arrays))
    if others:
        raise UsageError(f"the arrays of one call must live together; got {first} and {others[0]}")
    return first


def current_gpu() -> Backend:
    """CuPy on this thread's card."""
    runtime.require_gpu()
    return _CuPy(runtime.cupy().cuda.runtime.getDevice())


# A list of small arrays asks for each.
@functools.cache
def _backend(library: Callable[[int | None], Backend], card: int | None) -> Backend:
    return library(card)


def _backend_of(array: Any) -> Backend:
    cupy = sys.modules.get("cupy")
    if cupy and isinstance(array, cupy.ndarray):
        return _backend(_CuPy, array.device.id)
    if isinstance(array, np.ndarray) and not hasattr(array, "mask"):
        return _backend(_NumPy, None)
    if is_tensor(array):
        require_dense(array)
        return _backend(_PyTorch, array.device.index if array.is_cuda else None)
    raise UsageError(f"expected a NumPy, CuPy or PyTorch array; got {type(array).__name__}")


@functools.cache
def _numpy_dtype(name: str) -> np.dtype[Any]:
    try:
        return dtype_named(name)
    except TypeError:
        raise UsageError(
            f"NumPy does not know {name}; import ml_dtypes first, or use PyTorch tensors"
        ) from None


class _NumPy(Backend):
    def empty(self, shape: Shape, dtype: str) -> Array:
        return np.empty(shape, _numpy_dtype(dtype))

    def is_plain(self, array: Array) -> bool:
        return array.flags.c_contiguous and array.dtype.isnative

    def plain_copy(self, array: Array) -> Array:
        return array.astype(array.dtype.newbyteorder("="), order="C")

    def fetch(self, arrays: Sequence[Array]) -> Array:
        return np.concatenate(arrays)

    def from_host(self, data: Bytes) -> Bytes:
        return data


class _CuPy(Backend):
    @contextmanager
    def current(self) -> Iterator[None]:
        with runtime.device_errors(), runtime.cupy().cuda.Device(self.card):
            yield

    def empty(self, shape: Shape, dtype: str) -> Any:
        return runtime.cupy().empty(shape, _numpy_dtype(dtype))

    def address(self, array: Any) -> int:
        return int(array.data.ptr)

    def is_plain(self, array: Any) -> bool:
        return bool(array.flags.c_contiguous)

    def plain_copy(self, array: Any) -> Any:
        return array.copy(order="C")

    def fetch(self, arrays: Sequence[Any]) -> Array:
        joined: Array = (
            arrays[0] if len(arrays) == 1 else runtime.cupy().concatenate(arrays)
        ).get()
        return joined

    def from_host(self, data: Bytes) -> Any:
        return runtime.cupy().asarray(data)


@dataclass(frozen=True)
class _ForeignStream:
    handle: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle


class _PyTorch(Backend):
    @property
    def _torch(self) -> Any:
        return sys.modules["torch"]

    @contextmanager
    def current(self) -> Iterator[None]:
        if self.card is None:
            yield
            return
        cuda = runtime.cupy().cuda
        stream = _ForeignStream(self._torch.cuda.current_stream(self.card).cuda_stream)
        try:
            with runtime.device_errors(), cuda.Device(self.card), runtime.stream_restored():
                cuda.Stream.from_external(stream).use()
                yield
        except self._torch.cuda.OutOfMemoryError as error:
            raise runtime.out_of_memory(error) from error

    def empty(self, shape: Shape, dtype: str) -> Any:
        device = "cpu" if self.card is None else f"cuda:{self.card}"
        return self._torch.empty(shape, dtype=getattr(self._torch, dtype), device=device)

    def address(self, array: Any) -> int:
        return int(array.data_ptr())

    def strides(self, array: Any) -> Sequence[int]:
        return [stride * array.itemsize for stride in array.stride()]

    def resolved(self, array: Any) -> Any:
        return array.resolve_conj().resolve_neg()

    def is_plain(self, array: Any) -> bool:
        return array.is_contiguous() and not array.is_conj() and not array.is_neg()

    def plain_copy(self, array: Any) -> Any:
        return self.empty(array.shape, dtype_name(array.dtype)).copy_(array.detach())

    def fetch(self, arrays: Sequence[Any]) -> Array:
        joined: Array = self._torch.cat(list(arrays)).cpu().numpy()
        return joined

    def from_host(self, data: Bytes) -> Any:
        return self.empty(data.shape, "uint8").copy_(self._torch.from_numpy(data))

    def host_bytes(self, array: Any) -> Bytes:
        flat = array.detach().as_strided((array.numel(),), (1,))
        view: Bytes = flat.view(self._torch.uint8).numpy()
        return view
