"""Holds decoded tiles against their originals and the promises of their settings."""

import ctypes
import dataclasses
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from sz3_split.arrays import Array, on_gpu, to_host
from sz3_split.core.binding import declarations, planes
from sz3_split.core.binding import tiles as core
from sz3_split.core.binding.device import HOST, Device
from sz3_split.core.binding.library import default_float_mode
from sz3_split.gpu.backends import current_gpu
from sz3_split.gpu.tiles import to_gpu
from sz3_split.settings import Settings
from sz3_split.tiles.evidence import figures_of
from sz3_split.tiles.quality import Quality, Span, Sums

MEASURES_SIZE = ctypes.sizeof(declarations.Quality)

_RECORD = np.dtype(declarations.Quality)
# Every sum is a whole number of units of 2 to the minus this.
_UNIT = 2300
# As Missing::kMostMarkers in the core.
_MOST_MISSING = 42
_VIOLATIONS = Quality._fields.index("violations")


def measure(originals: Sequence[Any], decoded: Sequence[Any], settings: Settings) -> list[Quality]:
    """Of each pair of tiles."""
    return [quality_of([one], settings) for one in packed_measures(originals, decoded, settings)]


def packed_measures(
    originals: Sequence[Any],
    decoded: Sequence[Any],
    settings: Settings,
    bounds: Sequence[Array] = (),
    *,
    wants_evidence: bool = False,
) -> list[bytes]:
    """As the core gives them. They are taken where the decoded tiles lie.

    Under `detail`, values are held to their planes' `bounds`. With `wants_evidence`, the figures of
    a lossy tile's planes follow its measures.
    """
    is_on_gpu = any(map(on_gpu, decoded))
    device = current_gpu() if is_on_gpu else HOST
    originals = list(map(to_gpu if is_on_gpu else to_host, originals))
    measures = core.measure(settings, originals, decoded, device)
    wants_evidence &= settings.bound > 0
    if not (bounds or wants_evidence):
        return measures
    records = np.frombuffer(bytearray().join(measures), _RECORD)
    with default_float_mode(), np.errstate(all="ignore"):
        least = np.where(
            records["has_range"], _ends_in(records, settings)[:, :, 0, 0].astype("f8"), 0
        )
    sums = planes.measure(
        settings, (originals, decoded), least, bounds, device, wants_evidence=wants_evidence
    )
    for number, own in enumerate(bounds):
        # The planes' sums are in float64, which may hide an error of a large integer.
        is_too_far = records["max_error"][number] > np.abs(own).max() * (1 + 2.0**-50)
        records["counts"][number, _VIOLATIONS] += max(
            int(sums[number]["violations"].sum()), int(is_too_far)
        )
    if not wants_evidence:
        return [record.tobytes() for record in records]
    packed = []
    for record, own, low, wanted, found in zip(
        records, sums, least, originals, decoded, strict=True
    ):
        figures = _figures_without_markers(wanted, found, settings, device)
        figures = figures_of(own, low[: len(own)]) if figures is None else figures
        packed.append(record.tobytes() + figures.tobytes())
    return packed


def _figures_without_markers(
    original: Any, decoded: Any, settings: Settings, device: Device
) -> Array | None:
    """None if the tile has no far markers. Those would pass for the planes' spread and gradients.

    The verdict never rests on these figures, so a marker is still held to the bound.
    """
    if settings.dtype.kind == "c":
        return None
    markers, others = core.split_extremes(settings, original, device)
    if not markers.size:
        return None
    fills = np.concatenate([settings.fills, markers])[:_MOST_MISSING]
    stricter = dataclasses.replace(settings, fill_bytes=fills.tobytes())
    least = np.array([[float(others[0]), 0]])
    (sums,) = planes.measure(
        stricter, ([original], [decoded]), least, (), device, wants_evidence=True
    )
    return figures_of(sums, least[0, :1])


def _ends_in(records: Array, settings: Settings) -> Array:
    """By record, by part, original before decoded, and least before greatest."""
    real = settings.fills.real.dtype
    ends: Array = records["ends"].astype(f"u{real.itemsize}").view(real).reshape(-1, 2, 2, 2)
    return ends


def quality_of(measures: Sequence[bytes], settings: Settings) -> Quality:
    """Of the tiles of all these packed measures together."""
    if not measures:
        return Quality()
    records = np.frombuffer(b"".join(measures), _RECORD)
    sums = (
        sum(((coarse << 23) + fine) << (exponent + _UNIT) for coarse, fine, exponent in column)
        for column in records["sums"].transpose(1, 0, 2).tolist()
    )
    ends = _ends_in(records, settings)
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
