"""Lossless order-0 entropy coding of NumPy, CuPy and PyTorch arrays. docs/rans.md is the manual.

    streams = rans.encode([weights, tokens])
    weights, tokens = rans.decode(streams)

Results live where the arguments do. Arrays on a GPU are coded there, on their library's current
stream, and every device writes the same bytes.
"""

import functools
import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sz3_split.arrays import Array
from sz3_split.core.binding import rans as core
from sz3_split.core.binding.declarations import RansStep
from sz3_split.errors import DamageError, UsageError
from sz3_split.gpu.backends import Backend, backend_of, dtype_name
from sz3_split.gpu.tensors import mark_written

__all__ = [
    "Description",
    "decode",
    "decode_into",
    "describe",
    "encode",
    "encode_into",
    "max_size",
    "scratch_size",
]


def __dir__() -> list[str]:
    return __all__


class Description(NamedTuple):
    """What a stream holds. `dtype` is a name such as "bfloat16"."""

    dtype: str
    shape: tuple[int, ...]


class _Type(NamedTuple):
    width: int
    floats: bool = False
    parts: int = 1


# A type's number in a head is its position here, so new types go at the end.
_TYPES = {
    "bool": _Type(1),
    "uint8": _Type(1),
    "uint16": _Type(2),
    "uint32": _Type(4),
    "uint64": _Type(8),
    "int8": _Type(1),
    "int16": _Type(2),
    "int32": _Type(4),
    "int64": _Type(8),
    "float16": _Type(2, floats=True),
    "bfloat16": _Type(2, floats=True),
    "float32": _Type(4, floats=True),
    "float64": _Type(8, floats=True),
    "complex64": _Type(4, floats=True, parts=2),
    "complex128": _Type(8, floats=True, parts=2),
    "float8_e4m3fn": _Type(1),
    "float8_e5m2": _Type(1),
}
_NAMES = list(_TYPES)

_MAGIC = b"rANS"
_VERSION = 1
_OPENING = struct.Struct("<4sBBH")
_MOST_AXES = 64
_LONGEST_HEAD = _OPENING.size + 8 * _MOST_AXES
# A constant segment, the densest there is, holds 65,536 bytes in 4.
_HIGHEST_RATIO = 1 << 14


def encode(arrays: Sequence[Any], *, bits: int = core.DEFAULT_BITS) -> list[Any]:
    """Code each array into a uint8 array of exactly its stream's length.

    `bits`, from 9 to 12, is the precision of the probabilities. On a GPU this waits once, for the
    lengths.
    """
    _check_bits(bits)
    if not (arrays := _listed(arrays, "arrays")):
        return []
    backend = backend_of(arrays)
    with backend.current():
        arrays = [_readable(backend, array) for array in arrays]
        if backend.card is None:
            return [_encode_exactly_on_host(backend, array, bits) for array in arrays]
        batch = _batch(backend, arrays, None)
        sizes = backend.empty((len(arrays),), "int64")
        batch.queue(RansStep.kRansMeasure, None, bits, sizes)
        streams = [backend.empty((size,), "uint8") for size in backend.fetch([sizes]).tolist()]
        batch.queue(RansStep.kRansPack, streams, bits)
        return streams


def decode(streams: Sequence[Any]) -> list[Any]:
    """Restore the arrays, with their types and shapes, or raise DamageError.

    A stream is a flat uint8 array, or `bytes` for NumPy. On a GPU this waits for the result.
    """
    if not (streams := _listed(streams, "streams")):
        return []
    backend = backend_of(streams)
    with backend.current():
        outs = [backend.empty(shape, dtype) for dtype, shape in _describe_all(backend, streams)]
        sound = backend.fetch([decode_into(streams, outs)])
    if not sound.all():
        raise DamageError(f"stream {sound.argmin()} is damaged or has the wrong length")
    return outs


def encode_into(
    arrays: Sequence[Any],
    outs: Sequence[Any],
    *,
    bits: int = core.DEFAULT_BITS,
    scratch: Any = None,
) -> Any:
    """Like `encode`, but without waiting for a GPU. Returns the lengths, as an int64 array.

    Each of `outs` is a flat uint8 array of at least `max_size` bytes. Its stream comes first, and
    the rest may be overwritten. `scratch` is a flat uint8 array of `scratch_size` bytes.
    """
    _check_bits(bits)
    arrays, outs = _listed(arrays, "arrays"), _listed(outs, "outs")
    backend = _backend_of_pairs(arrays, outs, scratch)
    for index, (array, out) in enumerate(zip(arrays, outs, strict=True)):
        _check_bytes(out, f"outs[{index}]", at_least=max_size(array))
        _check_writable(backend, out, f"outs[{index}]")
        if not _is_aligned(backend, out, 2):
            raise UsageError(f"outs[{index}] must start at an even address on a GPU")
        mark_written(out)
    with backend.current():
        arrays = [_readable(backend, array) for array in arrays]
        sizes = backend.empty((len(arrays),), "int64")
        if backend.card is None:
            for index, (array, out) in enumerate(zip(arrays, outs, strict=True)):
                sizes[index] = _encode_on_host(backend, array, backend.host_bytes(out), bits)
        else:
            _batch(backend, arrays, scratch).queue(RansStep.kRansEncode, outs, bits, sizes)
        return sizes


def decode_into(
    streams: Sequence[Any], outs: Sequence[Any], *, sizes: Any = None, scratch: Any = None
) -> Any:
    """Like `decode`, but without waiting for a GPU. Returns a bool array, which you must check.

    It is False where a stream is damaged or its type and shape are not those of its `outs`, whose
    values are then undefined. With `sizes` from `encode_into`, a stream may have unused bytes at
    its end. `scratch` is a flat uint8 array of `scratch_size(outs)` bytes.
    """
    streams, outs = _listed(streams, "streams"), _listed(outs, "outs")
    backend = _backend_of_pairs(streams, outs, scratch, sizes)
    for index, (stream, out) in enumerate(zip(streams, outs, strict=True)):
        _check_bytes(stream, f"streams[{index}]")
        _check_writable(backend, out, f"outs[{index}]")
        mark_written(out)
    if sizes is not None and _description_of(sizes) != ("int64", (len(streams),)):
        raise UsageError(f"sizes must be {len(streams)} int64 values; got {_description_of(sizes)}")
    with backend.current():
        streams = [_readable(backend, stream, alignment=2) for stream in streams]
        sizes = None if sizes is None else _readable(backend, sizes)
        sound = backend.empty((len(streams),), "bool")
        if backend.card is None:
            for index, (stream, out) in enumerate(zip(streams, outs, strict=True)):
                size = len(stream) if sizes is None else int(sizes[index])
                sound[index] = 0 <= size <= len(stream) and _decode_on_host(
                    backend, stream[:size], out
                )
        else:
            _batch(backend, outs, scratch).queue(
                RansStep.kRansDecode, streams, sizes=sizes, sound=sound
            )
        return sound


def describe(stream: Any) -> Description:
    """The type and shape of the array in a stream. On a GPU this waits."""
    streams = _listed([stream], "stream")
    backend = backend_of(streams)
    with backend.current():
        return _describe_all(backend, streams)[0]


def max_size(array: Any) -> int:
    """The longest stream for an array, or for a Description, or anything with a dtype and shape."""
    item = _item(array)
    return len(item.head) + core.bound(item.length, item.width)


def scratch_size(arrays: Sequence[Any]) -> int:
    """The scratch memory that a GPU needs to encode these arrays, or to decode into them."""
    return core.scratch_size(tuple(map(_item, arrays)))


def _description_of(array: Any) -> Description:
    return Description(dtype_name(array.dtype), tuple(array.shape))


def _item(array: Any) -> core.Item:
    return _item_for(dtype_name(array.dtype), tuple(map(int, array.shape)))


# A call needs it several times, and a GPU codes 32 MiB in little more time than Python takes.
@functools.lru_cache
def _item_for(dtype: str, shape: tuple[int, ...]) -> core.Item:
    if dtype not in _TYPES:
        raise UsageError(f"{dtype} cannot be coded; view it as one of {', '.join(_TYPES)}")
    width, floats, parts = _TYPES[dtype]
    if len(shape) > _MOST_AXES:
        raise UsageError(f"an array may have {_MOST_AXES} axes; got {len(shape)}")
    opening = _OPENING.pack(_MAGIC, _VERSION, _NAMES.index(dtype), len(shape))
    head = opening + struct.pack(f"<{len(shape)}Q", *shape)
    return core.Item(parts * math.prod(shape), width, floats, head)


def _describe_all(backend: Backend, streams: list[Any]) -> list[Description]:
    for index, stream in enumerate(streams):
        _check_bytes(stream, f"streams[{index}]")
    starts = [stream[:_LONGEST_HEAD] for stream in streams]
    heads = np.split(backend.fetch(starts), np.cumsum([len(start) for start in starts])[:-1])
    return [
        _read_head(head.tobytes(), len(stream), f"stream {index}")
        for index, (head, stream) in enumerate(zip(heads, streams, strict=True))
    ]


def _read_head(head: bytes, stream_size: int, name: str) -> Description:
    if len(head) < _OPENING.size or not head.startswith(_MAGIC):
        raise DamageError(f"{name} does not start like a stream from sz3_split.rans.encode")
    _, version, number, axes = _OPENING.unpack_from(head)
    if version != _VERSION or number >= len(_NAMES):
        raise DamageError(
            f"{name} has version {version} and type {number}: it is damaged, or needs a newer "
            "sz3_split"
        )
    if _OPENING.size + 8 * axes <= len(head):
        dtype, shape = _NAMES[number], struct.unpack_from(f"<{axes}Q", head, _OPENING.size)
        # A damaged shape must not make us allocate more than the stream could hold.
        size = _TYPES[dtype].width * _TYPES[dtype].parts * math.prod(filter(None, shape))
        if size < (1 << 63 if 0 in shape else _HIGHEST_RATIO * stream_size):
            return Description(dtype, shape)
    raise DamageError(f"{name} is damaged or cut short: its shape does not fit its length")


def _batch(backend: Backend, arrays: list[Any], scratch: Any) -> core.Batch:
    items = tuple(map(_item, arrays))
    if scratch is None:
        scratch = backend.empty((core.scratch_size(items),), "uint8")
    else:
        _check_bytes(scratch, "scratch", at_least=core.scratch_size(items))
        _check_writable(backend, scratch, "scratch")
    return core.Batch(backend, items, list(map(backend.address, arrays)), scratch)


def _encode_exactly_on_host(backend: Backend, array: Any, bits: int) -> Any:
    room = np.empty(max_size(array), np.uint8)
    size = _encode_on_host(backend, array, room, bits)
    stream = backend.empty((size,), "uint8")
    backend.host_bytes(stream)[:] = room[:size]
    return stream


def _encode_on_host(backend: Backend, array: Any, out: Array, bits: int) -> int:
    item = _item(array)
    head, body = np.split(out, [len(item.head)])
    head[:] = np.frombuffer(item.head, np.uint8)
    values = backend.host_bytes(array).view(f"u{item.width}")
    return head.size + core.encode(values, floats=item.floats, bits=bits, out=body).size


def _decode_on_host(backend: Backend, stream: Any, out: Any) -> bool:
    item = _item(out)
    head, body = np.split(backend.host_bytes(stream), [len(item.head)])
    if head.tobytes() != item.head:
        return False
    try:
        core.decode(body, backend.host_bytes(out).view(f"u{item.width}"), floats=item.floats)
    except DamageError:
        return False
    return True


def _listed(arrays: Sequence[Any], name: str) -> list[Any]:
    buffers = bytes | bytearray | memoryview
    if hasattr(arrays, "shape") or isinstance(arrays, buffers):
        raise UsageError(f"{name} must be a list; for a single array, pass [array]")
    return [np.frombuffer(one, np.uint8) if isinstance(one, buffers) else one for one in arrays]


def _backend_of_pairs(sources: list[Any], outs: list[Any], *optional: Any) -> Backend:
    if len(sources) != len(outs):
        raise UsageError(f"expected {len(sources)} outs, one for each item; got {len(outs)}")
    given = [*sources, *outs, *(array for array in optional if array is not None)]
    return backend_of(given or [np.empty(0)])


def _readable(backend: Backend, array: Any, alignment: int = 1) -> Any:
    """The array itself where it can be read in place, and otherwise a copy on its device."""
    usable = backend.is_plain(array) and _is_aligned(
        backend, array, max(alignment, _item(array).width)
    )
    return array if usable else backend.plain_copy(array)


def _is_aligned(backend: Backend, array: Any, alignment: int) -> bool:
    return backend.card is None or backend.address(array) % alignment == 0


def _check_bits(bits: int) -> None:
    if not isinstance(bits, int | np.integer) or not 9 <= bits <= 12:
        raise UsageError(f"bits must be 9, 10, 11 or 12; got {bits!r}")


def _check_bytes(array: Any, name: str, at_least: int = 0) -> None:
    dtype, shape = _description_of(array)
    if dtype != "uint8" or len(shape) != 1:
        raise UsageError(f"{name} must be a flat uint8 array; got {dtype} of shape {shape}")
    if shape[0] < at_least:
        raise UsageError(f"{name} must hold at least {at_least} bytes; got {shape[0]}")


def _check_writable(backend: Backend, array: Any, name: str) -> None:
    read_only = isinstance(array, np.ndarray) and not array.flags.writeable
    if (
        read_only
        or not backend.is_plain(array)
        or not _is_aligned(backend, array, _item(array).width)
    ):
        raise UsageError(f"{name} must be writable, aligned, in C order and in native byte order")
