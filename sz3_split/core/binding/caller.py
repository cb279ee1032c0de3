"""Answers what the core asks during a call. api/caller.hpp is the other side."""

import ctypes
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from sz3_split.arrays import Array, Bytes, DType, Shape
from sz3_split.choices import TYPES_BY_CODE
from sz3_split.core.binding import declarations as c
from sz3_split.core.binding.device import Device
from sz3_split.core.binding.library import address_of, checked

# An answer is never 0, which stands for an exception. This one also serves as an empty address.
_DONE = 1


class ForeignCodec(Protocol):
    """SZ3 and ZFP see dense and finite float32, float64, int32 or int64, and Zstandard bytes."""

    def encode(self, values: Array, bound: float) -> Bytes:
        """`bound` is whole for integers."""

    def decode(self, stream: Bytes, shape: Shape, dtype: DType) -> Array: ...


class Caller:
    """Lives for one call, and keeps alive all that it has given to the core."""

    def __init__(
        self,
        device: Device,
        codec: ForeignCodec | None = None,
        make_result: Callable[[int], tuple[Any, int]] | None = None,
    ) -> None:
        """`make_result` gives an object of so many bytes, and their address."""
        self._device, self._codec = device, codec
        self._result_of_size = make_result or device.allocate
        self._allocations: dict[int, Any] = {}
        self._lent: Any = None
        self._error: BaseException | None = None
        self.results: list[Any] = []

    def call(self, function: Any, *arguments: Any) -> int:
        """`function` is one of the core's, whose first parameter is a `Call`."""
        with self._device.current():
            return self.call_on_current_device(function, *arguments)

    def call_on_current_device(self, function: Any, *arguments: Any) -> int:
        result = function(c.Call(_CALLBACKS_ADDRESS, id(self), *self._device.queue()), *arguments)
        if error := self._error:
            self._error = None
            raise error
        return checked(result)

    # The methods from here on are the fields of Callbacks.

    def _allocate(self, size: int) -> int:
        memory, address = self._device.allocate(size)
        self._allocations[address] = memory
        return address

    def _free(self, address: int) -> None:
        del self._allocations[address]

    def _make_result(self, size: int) -> int:
        result, address = self._result_of_size(size)
        self.results.append(result)
        return address

    def _find_output(self, array: Any) -> None:
        dtype, shape = _type_and_shape(held := array[0])
        self.results.append(out := self._device.empty(shape, dtype))
        array[0] = self._device.reference(out, held.type)

    def _encode(self, values: Any, bound: float, stream: Any) -> None:
        assert self._codec
        self._lent = None
        self._lent = self._codec.encode(
            _array_at(values[0].data, *_type_and_shape(values[0])), bound
        )
        stream[0] = c.Bytes(address_of(self._lent), self._lent.size)

    def _decode(self, stream: Any, values: Any) -> None:
        assert self._codec
        dtype, shape = _type_and_shape(values[0])
        self._lent = None
        data = _array_at(stream[0].data, "uint8", (stream[0].size,))
        decoded = self._codec.decode(data, shape, np.dtype(dtype))
        self._lent = np.require(decoded, dtype, ["C", "A", "W"]).reshape(shape)
        values[0].data = address_of(self._lent)


def _type_and_shape(array: c.ArrayRef) -> tuple[str, Shape]:
    return TYPES_BY_CODE[array.type], tuple(array.shape[: array.axes])


def _array_at(address: int | None, dtype: str, shape: Shape) -> Array:
    class Memory:
        __array_interface__ = {  # noqa: RUF012
            "version": 3,
            "data": (address or _DONE, False),
            "typestr": np.dtype(dtype).str,
            "shape": shape,
        }

    return np.asarray(Memory())


def _callback(name: str, signature: Any) -> Any:
    """An exception cannot pass through the core, so it waits in the caller until the call ends."""
    method = getattr(Caller, f"_{name}")

    def answer(caller: Caller, *arguments: Any) -> int:
        try:
            return method(caller, *arguments) or _DONE
        except BaseException as error:
            caller._error = error
            return 0

    return signature(answer)


_CALLBACKS = c.Callbacks(*(_callback(*field[:2]) for field in c.Callbacks._fields_))
_CALLBACKS_ADDRESS = ctypes.addressof(_CALLBACKS)
