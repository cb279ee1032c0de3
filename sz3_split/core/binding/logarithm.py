"""A logarithm and an exponential that give the same bits on every processor."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sz3_split.core.binding.library import call


def log(values: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """ln |value| of dense floats. The result for 0, NaN and Inf means nothing."""
    return _map("log", values, dtype)


def exp(values: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """e^value of dense floats, held within the positive, finite numbers of `dtype`."""
    return _map("exp", values, dtype)


def scalar_log(value: float) -> float:
    return float(log(np.array([value], np.float64), np.float64)[0])


def scalar_exp(value: float) -> float:
    return float(exp(np.array([value], np.float64), np.float64)[0])


def _map(name: str, values: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    out = np.empty(values.shape, dtype)
    call(name, values, values.itemsize, values.size, out, out.itemsize)
    return out
