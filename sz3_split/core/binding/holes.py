"""Smooth values for the holes that a mask leaves."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sz3_split.core.binding.library import call, checked


def fill_smoothly(values: NDArray[Any], holes: NDArray[np.bool_]) -> None:
    """Overwrite the holes of dense floats, plane by plane, from the values around them."""
    *slower, rows, columns = (1, 1, *(length for length in values.shape if length > 1))
    planes = math.prod(slower)
    checked(call("fill_holes", values, values.itemsize, holes, planes, rows, columns), "mask")
