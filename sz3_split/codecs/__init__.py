"""SZ3, ZFP and Zstandard, which the core calls back between its stages."""

import functools
import importlib

from sz3_split.codec_table import CodecEntry
from sz3_split.core.binding.caller import ForeignCodec


@functools.cache
def load_codec(entry: CodecEntry) -> ForeignCodec:
    """Each codec's module, and the library behind it, loads only when it is used."""
    codec: ForeignCodec = importlib.import_module(f"{__name__}.{entry.name}").load()
    return codec
