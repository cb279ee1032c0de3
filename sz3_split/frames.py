"""One array to bytes and back, in memory. docs/frames.md is the manual."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sz3_split.arrays import Array, DType, dtype_named
from sz3_split.choices import MODE_CODES, TYPE_NAMES
from sz3_split.core.binding import frames as core
from sz3_split.core.binding.declarations import sz3_split_options
from sz3_split.core.binding.library import address_of
from sz3_split.errors import DamageError, UsageError
from sz3_split.execution.capacity import usable_cores
from sz3_split.formats.meaning import Meaning
from sz3_split.gpu.backends import Backend, backend_of, dtype_name
from sz3_split.gpu.tensors import mark_written
from sz3_split.options import COMPRESSOR, FILL_VALUE, OF_FRAMES, THREADS
from sz3_split.requests.arguments import whole_number
from sz3_split.requests.request import Request
from sz3_split.settings import MOST_AXES, MOST_FILL_VALUES

# The core counts them in 32 bits, and starts no more than one for each tile.
_MOST_THREADS = 1 << 16
_NUMBERS = int, float, complex, np.generic, list, tuple


def encode(
    array: Any,
    *,
    error_bound: float | str | None = None,
    error_mode: str = "abs",
    logscale: bool = False,
    fill_value: complex | Sequence[complex] | None = None,
    keep_value: float | Sequence[float] | None = None,
    allow_outliers: bool = False,
    compressor: str = "spline",
    effort: str = "default",
    threads: int = 1,
) -> Any:
    """Compress an array into a frame, which describes itself and has a checksum.

    The keywords and the promises are those of `compress`; `compressor` is "spline" or "lossless".
    A NumPy array gives `bytes`. A CuPy or PyTorch array gives a uint8 array beside it, and one on
    a GPU is coded there, on its library's current stream.
    On the host, `threads` share the work, with the same bytes. 0 takes every core.
    A list of arrays gives the list of their frames. On a GPU that beats single calls by far.
    """
    given = locals()
    if not isinstance(compressor, str) or compressor not in core.COMPRESSOR_CODES:
        raise UsageError(f"{COMPRESSOR} is {compressor!r}; choose from spline, lossless")
    request = Request.of(**{option.name: given[option.name] for option in OF_FRAMES})
    if isinstance(array, list | tuple) and (not array or any(map(_is_array, array))):
        return _encode_all(array, request, False, threads)
    return encode_as_requested(array, request, threads=threads)


def encode_as_requested(
    array: Any, request: Request, *, rewritable: bool = False, threads: int = 1
) -> Any:
    """`rewritable` is that of sz3_split_options, in sz3_split.h."""
    return _encode_all([array], request, rewritable, threads)[0]


def _encode_all(
    arrays: Sequence[Any], request: Request, rewritable: bool, threads: int
) -> list[Any]:
    if not arrays:
        return []
    arrays = [np.asarray(one) if isinstance(one, _NUMBERS) else one for one in arrays]
    backend = _backend_of(arrays)
    by_type: dict[str, list[int]] = {}
    for index, array in enumerate(arrays):
        by_type.setdefault(_checked_type(array), []).append(index)
    as_bytes = backend.card is None and isinstance(arrays[0], np.ndarray)
    options = sz3_split_options(
        error_bound=request.goal.number,
        error_mode=MODE_CODES[request.goal.mode],
        compressor=core.COMPRESSOR_CODES[request.compressor],
        logscale=request.logscale,
        allow_outliers=request.goal.allow_outliers,
        rewritable=rewritable,
        high_effort=request.effort == "high",
        fast_effort=request.effort == "fast",
        threads=_threads_on(backend, threads),
    )
    frames: dict[int, Any] = {}
    for dtype, indices in by_type.items():
        if request.fill_value or request.keep_value:
            fills, kept = _fills_and_kept(request, dtype_named(dtype))
            options.fill_values, options.fill_count = address_of(fills), fills.size
            options.keep_values, options.keep_count = address_of(kept), kept.size
        own = [backend.resolved(arrays[index]) for index in indices]
        frames.update(
            zip(indices, core.encode(backend, own, dtype, options, as_bytes), strict=True)
        )
    return [frames[index] for index in range(len(arrays))]


def decode(frame: Any, out: Any = None, *, threads: int = 1) -> Any:
    """Restore the array of a frame, or raise `DamageError`.

    `frame` is any bytes-like object, or a flat uint8 array of NumPy, CuPy or PyTorch. The result is
    a new array beside it, or else `out`, which may be any view with the frame's type and shape.
    `threads` is as in `encode`. A list of frames gives a list, and takes one as `out`.
    """
    if not isinstance(frame, list | tuple):
        return _decode_all([frame], [] if out is None else [out], threads)[0]
    if out is not None and not (isinstance(out, list | tuple) and len(out) == len(frame)):
        raise UsageError(f"out must be a list of {len(frame)} arrays, one for each frame")
    return _decode_all(frame, out or [], threads) if frame else []


def _decode_all(frames: Sequence[Any], outs: Sequence[Any], threads: int) -> list[Any]:
    frames = [_as_array(frame) for frame in frames]
    backend = _backend_of(outs or frames)
    frames = [backend.adopt(frame) for frame in frames]
    dtypes = [_checked_type(out) for out in outs]
    targets = [_writable(backend, out) for out in outs]
    try:
        made = core.decode(backend, frames, targets, dtypes, _threads_on(backend, threads))
    except DamageError as error:
        raise DamageError(f"the frame is damaged or cut short: {error}") from None
    for out, target in zip(outs, targets, strict=True):
        if target is not out:
            out[...] = target
    return made or list(outs)


def _is_array(item: Any) -> bool:
    return hasattr(item, "shape") and not isinstance(item, np.generic)


def _checked_type(array: Any) -> str:
    if (dtype := dtype_name(array.dtype)) not in TYPE_NAMES:
        raise UsageError(
            f"the array holds {dtype}; the types that work are {', '.join(TYPE_NAMES)}"
        )
    if array.ndim > MOST_AXES:
        raise UsageError(f"the array has {array.ndim} axes, and may have up to {MOST_AXES} axes")
    return dtype


def _threads_on(backend: Backend, threads: int) -> int:
    wanted = whole_number(THREADS, threads, 0) or usable_cores()
    return min(wanted, _MOST_THREADS) if backend.card is None else 1


def _backend_of(arrays: Sequence[Any]) -> Backend:
    if any(isinstance(array, np.ndarray) and hasattr(array, "mask") for array in arrays):
        raise UsageError("a masked array would lose its mask; give .filled(x) with fill_value=x")
    return backend_of(arrays)


def _as_array(frame: Any) -> Any:
    if not hasattr(frame, "dtype"):
        try:
            view = memoryview(frame)
        except TypeError:
            raise UsageError(f"frame is a {type(frame).__name__}; give its bytes") from None
        return np.frombuffer(view if view.c_contiguous else view.tobytes(), np.uint8)
    if dtype_name(frame.dtype) != "uint8" or frame.ndim != 1:
        raise UsageError(
            f"frame holds {tuple(frame.shape)} of {frame.dtype}; it must be a flat uint8 array"
        )
    return frame


def _writable(backend: Backend, out: Any) -> Any:
    """The array itself, or a copy that is to be written back."""
    strides, shape = backend.strides(out), out.shape
    is_broadcast = (
        0 in strides
        and 0 not in shape
        and any(length > 1 and not stride for length, stride in zip(shape, strides, strict=True))
    )
    if is_broadcast or (isinstance(out, np.ndarray) and not out.flags.writeable):
        raise UsageError("out is read-only or broadcast; give an array that can be written")
    mark_written(out)
    return backend.resolved(out)


def _fills_and_kept(request: Request, dtype: DType) -> tuple[Array, Array]:
    coding = request.coding_for(Meaning(dtype, dtype))
    if (count := coding.fills.size) > MOST_FILL_VALUES:
        raise UsageError(f"{FILL_VALUE} has {count} values, and the limit is {MOST_FILL_VALUES}")
    return coding.fills, coding.kept
