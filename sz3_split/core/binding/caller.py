"""Answers what the core asks during a call. api/caller.hpp is the other side."""

import ctypes
import struct
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from sz3_split.arrays import Array, Bytes, DType, Shape
from sz3_split.choices import TYPE_NAMES
from sz3_split.core.binding.device import Device
from sz3_split.core.binding.library import address_of, call, checked

# An answer's first word is never 0, which stands for an exception.
_NOWHERE = 1


class ForeignCodec(Protocol):
    """SZ3 or ZFP. It sees dense and finite float32, float64, int32 or int64."""

    def encode(self, values: Array, bound: float) -> Bytes:
        """`bound` is whole for integers. At 0, floats keep their bits."""

    def decode(self, stream: Bytes, shape: Shape, dtype: DType) -> Array: ...


def pack(words: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(words)}q", *words)


def word_of(number: float) -> int:
    """The bits of a double."""
    return int.from_bytes(struct.pack("<d", number), "little", signed=True)


class Caller:
    """Lives for one call, and keeps alive all that it has given to the core."""

    def __init__(
        self,
        device: Device,
        codec: ForeignCodec | None = None,
        make_result: Callable[[int], tuple[Any, int]] | None = None,
        find_output: Callable[[str, Shape], Any] | None = None,
    ) -> None:
        """`make_result` gives an object of so many bytes, and their address."""
        self._device, self._codec = device, codec
        self._result_of_size, self._output_for = make_result, find_output
        self._allocations: dict[int, Any] = {}
        self._lent: Any = None
        self._error: BaseException | None = None
        self.result: Any = None

    def call(self, name: str, *arguments: Any) -> int:
        with self._device.current():
            return self.call_on_current_device(name, *arguments)

    def call_on_current_device(self, name: str, *arguments: Any) -> int:
        result = call(name, pack((_ASK_ADDRESS, id(self), *self._device.queue())), *arguments)
        if error := self._error:
            self._error = None
            raise error
        return checked(result)

    def _answer(self, question: int, arguments: Any, answer: Any) -> None:
        try:
            answer[0], answer[1] = _METHODS[question](self, arguments)
        except BaseException as error:
            self._error = error

    def _allocate(self, arguments: Any) -> tuple[int, int]:
        """A size. Gives an address."""
        memory = self._device.empty((arguments[0],), "uint8")
        address = self._device.address(memory)
        self._allocations[address] = memory
        return address, 0

    def _free(self, arguments: Any) -> tuple[int, int]:
        """An address."""
        del self._allocations[arguments[0]]
        return _NOWHERE, 0

    def _find_kernel(self, arguments: Any) -> tuple[int, int]:
        """The texts of a program, its element type or none, and a kernel. Gives its handle."""
        program, element, name = (ctypes.string_at(text).decode() for text in arguments[:3])
        return self._device.find_kernel(f"{program}.{element}".rstrip("."), name), 0

    def _make_result(self, arguments: Any) -> tuple[int, int]:
        """A size. Gives an address."""
        if self._result_of_size:
            self.result, address = self._result_of_size(arguments[0])
        else:
            self.result = self._device.empty((arguments[0],), "uint8")
            address = self._device.address(self.result)
        return address or _NOWHERE, 0

    def _find_output(self, arguments: Any) -> tuple[int, int]:
        """A type and a shape. Gives the address of an array's words."""
        assert self._output_for
        self.result = self._output_for(*_type_and_shape(arguments))
        self._lent = np.array(self._device.words(self.result), np.int64)
        return address_of(self._lent), 0

    def _encode(self, arguments: Any) -> tuple[int, int]:
        """A type, a shape, the values' address and the bound. Gives a stream's address and size."""
        assert self._codec
        dtype, shape = _type_and_shape(arguments)
        (bound,) = struct.unpack("<d", pack(arguments[4:5]))
        self._lent = None
        self._lent = self._codec.encode(_array_at(arguments[3], dtype, shape), bound)
        return address_of(self._lent), self._lent.size

    def _decode(self, arguments: Any) -> tuple[int, int]:
        """A type, a shape, and a stream's address and size. Gives the values' address."""
        assert self._codec
        dtype, shape = _type_and_shape(arguments)
        stream = _array_at(arguments[3], "uint8", (arguments[4],))
        self._lent = None
        values = self._codec.decode(stream, shape, np.dtype(dtype))
        self._lent = np.require(values, dtype, ["C", "A", "W"]).reshape(shape)
        return address_of(self._lent), 0


def _type_and_shape(arguments: Any) -> tuple[str, Shape]:
    """From a type's number, a number of axes, and the address of their lengths."""
    lengths = ctypes.string_at(arguments[2], 8 * arguments[1])
    return TYPE_NAMES[arguments[0]], struct.unpack(f"<{arguments[1]}q", lengths)


def _array_at(address: int, dtype: str, shape: Shape) -> Array:
    class Memory:
        __array_interface__ = {  # noqa: RUF012
            "version": 3,
            "data": (address or _NOWHERE, False),
            "typestr": np.dtype(dtype).str,
            "shape": shape,
        }

    return np.asarray(Memory())


# In the order of Call::Question.
_METHODS = (
    *(Caller._allocate, Caller._free, Caller._find_kernel, Caller._make_result),
    *(Caller._find_output, Caller._encode, Caller._decode),
)
_WORDS = ctypes.POINTER(ctypes.c_int64)
_ASK = ctypes.CFUNCTYPE(None, ctypes.py_object, ctypes.c_int64, _WORDS, _WORDS)(Caller._answer)
_ASK_ADDRESS = ctypes.cast(_ASK, ctypes.c_void_p).value or 0
