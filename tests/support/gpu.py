"""Marks the tests that need a real GPU."""

import numpy as np
import pytest

from sz3_split.errors import DeviceError
from sz3_split.gpu.runtime import require_gpu


def _what_is_missing():
    try:
        require_gpu()
    except DeviceError as error:
        return str(error)
    return ""


MISSING = _what_is_missing()

needs_gpu = pytest.mark.skipif(bool(MISSING), reason=MISSING)

# The emulation compiles each type's kernels, which takes seconds.
EMULATED_TYPES = ("float32", "float64", "int16", "complex64")


def skip_if_slow(cupy, dtype):
    if not hasattr(cupy, "__version__") and np.dtype(dtype).name not in EMULATED_TYPES:
        pytest.skip("only a card runs this type")
