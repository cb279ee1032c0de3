"""The codecs, behind the interface in `interface`."""

import functools
import importlib

from sz3_split.codec_table import CodecEntry
from sz3_split.codecs.interface import Codec


@functools.cache
def load_codec(entry: CodecEntry, device: str) -> Codec:
    """Each codec's module, and the library behind it, loads only when it is used."""
    codec: Codec = importlib.import_module(f"{__name__}.{entry.name}").load(entry.version, device)
    return codec
