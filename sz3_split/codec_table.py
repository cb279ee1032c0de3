"""Every codec stream that a container can hold. This imports nothing, so that `--help` is quick."""

from typing import NamedTuple


class CodecEntry(NamedTuple):
    """One version of one codec's stream. An old version keeps its decoder, and needs no encoder."""

    name: str
    id: int
    version: int
    runs_on_gpu: bool = False
    holds_gil: bool = False
    is_foreign: bool = False
    """Another library runs it, and not the core."""
    has_previews: bool = False
    """Its stream runs from coarse to fine, and the decoder can stop early."""


# A container stores the id and the version, so a row is never changed or removed.
CODECS = {
    (entry.id, entry.version): entry
    for entry in (
        CodecEntry("sz3", 0, 1, holds_gil=True, is_foreign=True),
        CodecEntry("zfp", 1, 1, is_foreign=True),
        CodecEntry("spline", 2, 1, runs_on_gpu=True),
        CodecEntry("spline", 2, 2, runs_on_gpu=True, has_previews=True),
        CodecEntry("lossless", 3, 1, runs_on_gpu=True),
        CodecEntry("zstd", 4, 1, is_foreign=True),
    )
}
NEWEST = {entry.name: entry for _, entry in sorted(CODECS.items())}
"""By name, the version that this release writes."""
CHOICES = tuple(name for name in NEWEST if name != "zstd")
"""Those that a user can ask for. Zstandard is only for the bytes of a skeleton."""
