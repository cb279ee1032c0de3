"""Power spectra of the slice that `plot` draws."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sz3_split.arrays import Array


def power_spectrum(picture: Array, extents: Sequence[int]) -> tuple[Array, Array]:
    """Wavenumbers in cycles a value, and the mean power in a ring at each.

    The picture is spread evenly over so many values along each axis. It has NaN for holes, which
    count as the mean. White noise has its variance as its power at every wavenumber.
    """
    known = np.isfinite(picture)
    if not known.any():
        return np.empty(0), np.empty(0)
    field = np.where(known, picture - picture[known].mean(), 0)
    window, squares, longest, last = np.ones(field.shape), np.zeros(field.shape), max(extents), 0
    for axis, (length, extent) in enumerate(zip(field.shape, extents, strict=True)):
        along = [-1 if other == axis else 1 for other in range(field.ndim)]
        # Without Hann's window, the slice's edges would hide all small scales.
        window = window * np.hanning(length + 2)[1:-1].reshape(along)
        # Ring n holds the waves that fit about n times into the longest side.
        squares = squares + np.fft.fftfreq(length, extent / length / longest).reshape(along) ** 2
        last = max(last, length // 2 * longest // extent)
    power = np.abs(np.fft.fftn(field * window)) ** 2 / np.square(window[known]).sum()
    rings = np.rint(np.sqrt(squares)).astype(np.int64).reshape(-1)
    counts, sums = np.bincount(rings), np.bincount(rings, power.reshape(-1))
    shown = np.flatnonzero(counts[: last + 1])[1:]
    return shown / longest, sums[shown] / counts[shown]


def draw_spectra(axes: Any, original: Array, decoded: Array, extents: Sequence[int]) -> None:
    """Where the error's line meets the original's, smaller scales are not to be trusted."""
    with np.errstate(all="ignore"):
        pictures = {"original": original, "decoded": decoded, "error": decoded - original}
        spectra = {name: power_spectrum(picture, extents) for name, picture in pictures.items()}
    axes.set(title="power spectra of the slice", xlabel="cycles a value", ylabel="power")
    for name, (wavenumbers, power) in spectra.items():
        style = "--" if name == "decoded" else "-"
        if (shown := (power > 0) & (power < math.inf)).any():
            axes.loglog(wavenumbers[shown], power[shown], style, label=name)
    if axes.lines:
        axes.legend(loc="upper right")
