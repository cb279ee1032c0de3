"""The codecs, behind the interface in `interface`."""

import functools
import importlib

from sz3_split.codecs.interface import Codec


@functools.cache
def load_codec(name: str, device: str) -> Codec:
    """Each codec's module, and the library behind it, loads only when it is used."""
    codec: Codec = importlib.import_module(f"{__name__}.{name}").load(device)
    return codec
