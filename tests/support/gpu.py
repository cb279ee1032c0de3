"""Marks the tests that need a real GPU."""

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
