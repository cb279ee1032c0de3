"""Names for the kinds of array that the parts hand each other."""

import importlib
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Shape: TypeAlias = tuple[int, ...]
DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = NDArray[Any]
Bytes: TypeAlias = NDArray[np.uint8]
Flags: TypeAlias = NDArray[np.bool_]

NO_BYTES: Bytes = np.empty(0, np.uint8)


def dtype_named(name: str) -> DType:
    if name == "bfloat16":
        importlib.import_module("ml_dtypes")  # It teaches NumPy the name.
    return np.dtype(name)


def is_integer(dtype: DType) -> bool:
    """Ask this, since NumPy does not count bfloat16 among the floats."""
    return dtype.kind in "iu"


def parts_of(values: Array) -> tuple[Array, ...]:
    """Views of the real and the imaginary parts, or real values as they are."""
    return (values.real, values.imag) if values.dtype.kind == "c" else (values,)


def on_gpu(array: object) -> bool:
    """Tiles and their bytes may be CuPy arrays, which pass for NumPy's in these types."""
    return isinstance(array, getattr(sys.modules.get("cupy"), "ndarray", ()))


def to_host(array: Any) -> Array:
    values: Array = array.get() if on_gpu(array) else array
    return values


def as_bytes(data: Array | bytes | bytearray) -> Bytes:
    """A flat view of dense data."""
    if isinstance(data, bytes | bytearray):
        return np.frombuffer(data, np.uint8)
    return data.reshape(-1).view(np.uint8)


def join(parts: Sequence[Bytes]) -> Bytes:
    if len(parts) == 1:
        return parts[0]
    return np.concatenate(parts) if parts else NO_BYTES


def with_other_signedness(dtype: DType) -> DType:
    """int16 for uint16, and the reverse."""
    if not is_integer(dtype):
        raise ValueError(f"{dtype} is no integer type")
    return np.dtype(f"{'u' if dtype.kind == 'i' else 'i'}{dtype.itemsize}")


def bits_of(values: Array) -> Array:
    """The same memory as unsigned integers."""
    return values.view(f"u{values.itemsize}")


def whole_distance(one: Array, other: Array) -> Array:
    """Between integers. It is exact, since an unsigned type holds any difference."""
    exact: Array = bits_of(np.maximum(one, other)) - bits_of(np.minimum(one, other))
    return exact
