"""MPI-parallel, error-bounded compression of scientific arrays too large for memory."""

import importlib
from typing import TYPE_CHECKING, Any

from sz3_split.errors import (
    DamageError,
    DeviceError,
    Error,
    InterruptedJobError,
    StorageError,
    UsageError,
)

if TYPE_CHECKING:
    from sz3_split import rans
    from sz3_split.api import compress, decompress, repack, verify
    from sz3_split.cache import CacheInfo, TileUse
    from sz3_split.frames import decode, encode
    from sz3_split.lazy_array import Array, open
    from sz3_split.results import Summary, Verification

__version__ = "3.0.0"

__all__ = [
    "Array",
    "CacheInfo",
    "DamageError",
    "DeviceError",
    "Error",
    "InterruptedJobError",
    "StorageError",
    "Summary",
    "TileUse",
    "UsageError",
    "Verification",
    "compress",
    "decode",
    "decompress",
    "encode",
    "open",
    "rans",
    "repack",
    "verify",
]

# These load on first use, so that `sz3_split --help` need not wait for NumPy.
_MODULES = {
    **dict.fromkeys(("compress", "decompress", "repack", "verify"), "api"),
    **dict.fromkeys(("decode", "encode"), "frames"),
    **dict.fromkeys(("Array", "open"), "lazy_array"),
    **dict.fromkeys(("CacheInfo", "TileUse"), "cache"),
    **dict.fromkeys(("Summary", "Verification"), "results"),
}


def __getattr__(name: str) -> Any:
    if name == "rans":
        return importlib.import_module(f"{__name__}.rans")
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
