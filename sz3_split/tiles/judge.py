"""Holds decoded tiles against their originals and the promises of their settings."""

import ctypes
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from sz3_split.arrays import Array, on_gpu, to_host
from sz3_split.core.binding import declarations
from sz3_split.core.binding import tiles as core
from sz3_split.core.binding.device import HOST
from sz3_split.core.binding.library import default_float_mode
from sz3_split.gpu.backends import current_gpu
from sz3_split.gpu.tiles import to_gpu
from sz3_split.settings import Settings
from sz3_split.tiles.quality import Quality, Span, Sums

MEASURES_SIZE = ctypes.sizeof(declarations.Quality)

_RECORD = np.dtype(declarations.Quality)
# Every sum is a whole number of units of 2 to the minus this.
_UNIT = 2300


def measure(originals: Sequence[Any], decoded: Sequence[Any], settings: Settings) -> list[Quality]:
    """Of each pair of tiles."""
    return [quality_of([one], settings) for one in packed_measures(originals, decoded, settings)]


def packed_measures(
    originals: Sequence[Any], decoded: Sequence[Any], settings: Settings
) -> list[bytes]:
    """As the core gives them. They are taken where the decoded tiles lie."""
    if any(map(on_gpu, decoded)):
        return core.measure(settings, list(map(to_gpu, originals)), decoded, current_gpu())
    return core.measure(settings, list(map(to_host, originals)), decoded, HOST)


def quality_of(measures: Sequence[bytes], settings: Settings) -> Quality:
    """Of the tiles of all these packed measures together."""
    if not measures:
        return Quality()
    records = np.frombuffer(b"".join(measures), _RECORD)
    sums = (
        sum(((coarse << 23) + fine) << (exponent + _UNIT) for coarse, fine, exponent in column)
        for column in records["sums"].transpose(1, 0, 2).tolist()
    )
    # The ends are ordered by part, then original before decoded, and then least before greatest.
    real = settings.fills.real.dtype
    ends = records["ends"].astype(f"u{real.itemsize}").view(real).reshape(-1, 2, 2, 2)
    with default_float_mode():
        original, decoded = (
            tuple(_span_of(ends[records["has_range"][:, n] > 0, n, side]) for n in (0, 1))
            for side in (0, 1)
        )
        errors = (float(records[name].max()) for name in ("max_error", "max_relative_error"))
        return Quality(*records["counts"].sum(axis=0).tolist(), *errors)._replace(
            sums=Sums(*(Fraction(whole, 1 << _UNIT) for whole in sums)),
            original=original,
            decoded=decoded,
        )


def _span_of(ends: Array) -> Span:
    with np.errstate(invalid="ignore"):
        return Span.of(ends[:, 0].min().item(), ends[:, 1].max().item()) if ends.size else Span()
