"""Holds decoded tiles against their originals and the promises of their settings."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from sz3_split.arrays import on_gpu, to_host
from sz3_split.core.binding import tiles as core
from sz3_split.core.binding.device import HOST
from sz3_split.core.binding.library import default_float_mode
from sz3_split.gpu.backends import current_gpu
from sz3_split.gpu.tiles import to_gpu
from sz3_split.settings import Settings
from sz3_split.tiles.quality import Quality, Span, Sums


def measure(originals: Sequence[Any], decoded: Sequence[Any], settings: Settings) -> list[Quality]:
    """Of each pair of tiles, where the decoded ones lie. Only the findings leave a card."""
    if any(map(on_gpu, decoded)):
        found = core.measure(settings, list(map(to_gpu, originals)), decoded, current_gpu())
    else:
        found = core.measure(settings, list(map(to_host, originals)), decoded, HOST)
    with default_float_mode():
        return [_quality_of(record, settings) for record in found]


def _times_power_of_two(whole: int, exponent: int) -> Fraction:
    return Fraction(whole << max(exponent, 0), 1 << max(-exponent, 0))


def _quality_of(record: Any, settings: Settings) -> Quality:
    sums = (
        _times_power_of_two((coarse << 23) + fine, exponent)
        for coarse, fine, exponent in record["sums"].tolist()
    )
    # The ends are ordered by part, then original before decoded, and then least before greatest.
    real = settings.parts[0].dtype
    ends = record["ends"].astype(f"u{real.itemsize}").view(real).reshape(2, 2, 2).tolist()
    original, decoded = (
        tuple(Span.of(*ends[n][side]) if record["has_range"][n] else Span() for n in (0, 1))
        for side in (0, 1)
    )
    numbers = *record["counts"].tolist(), *record["max_errors"].tolist()
    return Quality(*numbers)._replace(sums=Sums(*sums), original=original, decoded=decoded)
