"""A logarithm and an exponential that give the same bits on every processor."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sz3_split.core.binding.library import call


def log(values: ArrayLike) -> NDArray[np.float64]:
    """ln |value|. The result for 0, NaN and Inf means nothing."""
    return _map(values, takes_logarithms=True)


def exp(values: ArrayLike) -> NDArray[np.float64]:
    return _map(values, takes_logarithms=False)


def _map(values: ArrayLike, *, takes_logarithms: bool) -> NDArray[np.float64]:
    out = np.array(values, np.float64, order="C")
    call("map_doubles", takes_logarithms, out, out.size)
    return out
