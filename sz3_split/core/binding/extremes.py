"""The range of an array's values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sz3_split.core.binding.library import call


def extremes(values: NDArray[Any]) -> NDArray[Any]:
    """The least and the greatest of one or more values. Both are NaN if any value is."""
    dtype, out = values.dtype, np.empty(2, values.dtype)
    assert dtype.isnative
    assert values.size
    call(
        "extremes", np.ascontiguousarray(values), ord(dtype.kind), dtype.itemsize, values.size, out
    )
    return out
