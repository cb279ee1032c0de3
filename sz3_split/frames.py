"""One array to bytes and back, in memory. docs/frames.md is the manual."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from sz3_split.arrays import Array, DType, Shape, dtype_named
from sz3_split.choices import ERROR_MODES, TYPE_NAMES
from sz3_split.core.binding import frames as core
from sz3_split.errors import DamageError, UsageError
from sz3_split.formats.meaning import Meaning
from sz3_split.gpu.backends import Backend, backend_of, dtype_name
from sz3_split.gpu.tensors import mark_written
from sz3_split.jobs.arguments import check_choice, listed_numbers
from sz3_split.jobs.request import Request
from sz3_split.settings import MOST_FILL_VALUES


def encode(
    array: Any,
    *,
    error_bound: float | None = None,
    error_mode: str = "abs",
    logscale: bool = False,
    fill_value: complex | Sequence[complex] | None = None,
    keep_value: float | Sequence[float] | None = None,
    allow_outliers: bool = False,
    compressor: str = "spline",
    effort: str = "default",
) -> Any:
    """Compress an array into a frame, which describes itself and has a checksum.

    The keywords and the promises are those of `compress`; `compressor` is "spline" or "lossless".
    A NumPy array gives `bytes`. A CuPy or PyTorch array gives a uint8 array beside it, and one on
    a GPU is coded there, on its library's current stream.
    """
    check_choice("compressor", compressor, core.COMPRESSORS)
    check_choice("--error-mode", error_mode, ERROR_MODES)
    request = Request(
        error_bound,
        error_mode,
        compressor,
        logscale=logscale,
        fill_values=listed_numbers(fill_value),
        allow_outliers=allow_outliers,
        effort=effort,
        keep_values=listed_numbers(keep_value),
    )
    return encode_as_requested(array, request)


def encode_as_requested(array: Any, request: Request, *, rewritable: bool = False) -> Any:
    """`rewritable` is that of sz3_split_options, in sz3_split.h."""
    if isinstance(array, numbers.Number | np.generic | list | tuple):
        array = np.asarray(array)
    backend = _backend_of(array)
    if (dtype := dtype_name(array.dtype)) not in TYPE_NAMES:
        raise UsageError(
            f"the array holds {dtype}; the types that work are {', '.join(TYPE_NAMES)}"
        )
    fills, kept = _fills_and_kept(request, dtype_named(dtype))
    flags = bool(request.logscale), bool(request.allow_outliers)
    options = core.options(
        request.number,
        request.error_mode,
        request.compressor,
        *flags,
        fills,
        rewritable,
        request.effort == "high",
        kept,
    )
    as_bytes = backend.card is None and isinstance(array, np.ndarray)
    return core.encode(backend, backend.resolved(array), dtype, options, as_bytes)


def decode(frame: Any, out: Any = None) -> Any:
    """Restore the array of a frame, or raise `DamageError`.

    `frame` is any bytes-like object, or a flat uint8 array of NumPy, CuPy or PyTorch. The result is
    a new array beside it, or else `out`, which may be any view with the frame's type and shape.
    """
    frame = _as_array(frame)
    backend = _backend_of(frame if out is None else out)
    frame = backend.adopt(frame)

    def find_output(dtype: str, shape: Shape) -> Any:
        if out is None:
            return backend.empty(shape, dtype)
        _check_output(backend, out, dtype, shape)
        mark_written(out)
        return backend.resolved(out)

    try:
        filled = core.decode(backend, frame, find_output)
    except DamageError as error:
        raise DamageError(f"the frame is damaged or cut short: {error}") from None
    if out is None or filled is out:
        return filled
    out[...] = filled
    return out


def _backend_of(array: Any) -> Backend:
    if isinstance(array, np.ndarray) and hasattr(array, "mask"):
        raise UsageError("a masked array would lose its mask; give .filled(x) with fill_value=x")
    return backend_of([array])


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


def _check_output(backend: Backend, out: Any, dtype: str, shape: Shape) -> None:
    if (dtype_name(out.dtype), tuple(out.shape)) != (dtype, shape):
        raise UsageError(
            f"the frame holds {shape} of {dtype}, but out is {tuple(out.shape)} of {out.dtype}"
        )
    strides = zip(shape, backend.strides(out), strict=True)
    is_broadcast = 0 not in shape and any(length > 1 and not stride for length, stride in strides)
    if is_broadcast or (isinstance(out, np.ndarray) and not out.flags.writeable):
        raise UsageError("out is read-only or broadcast; give an array that can be written")


def _fills_and_kept(request: Request, dtype: DType) -> tuple[Array, Array]:
    if not (request.fill_values or request.keep_values):
        return (np.empty(0, dtype),) * 2
    settings = request.settings_with(Meaning(dtype, dtype))
    if (count := settings.fills.size) > MOST_FILL_VALUES:
        raise UsageError(f"fill_value has {count} values, and the limit is {MOST_FILL_VALUES}")
    return settings.fills, settings.kept
