"""Matplotlib, without its global state."""

import io
import os
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

from sz3_split.errors import Error, UsageError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def new_figure(width: float, height: float) -> "Figure":
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise Error('drawing needs the extra plot: pip install "sz3_split[plot]"') from error
    return Figure((width, height), dpi=110, layout="constrained")


def format_of(path: str, allowed: Sequence[str], flag: str = "-o") -> str:
    extension = os.path.splitext(path)[1].lower()[1:]
    if extension not in allowed:
        raise UsageError(f"{flag} {path} must end in {' or '.join(f'.{each}' for each in allowed)}")
    return extension


def rendered(figure: "Figure", format: str) -> bytes:
    image = io.BytesIO()
    with warnings.catch_warnings():
        # A file's name may hold letters that the font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(image, format=format)
    return image.getvalue()
