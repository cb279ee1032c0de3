"""What the user asks for, checked before any file is touched."""

import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sz3_split import choices
from sz3_split.arrays import DType
from sz3_split.errors import UsageError
from sz3_split.native.library import default_float_mode
from sz3_split.plan import Box, Plan, default_depth, plan_layers
from sz3_split.settings import MOST_AXES, Layout, Settings
from sz3_split.volumes.formats import Hints
from sz3_split.volumes.source import Source

# Below this many values, a layer's overhead and lack of context cost much of the ratio.
_TINY_LAYER = 4096


def check_choice(option: str, value: object, allowed: Sequence[str]) -> None:
    if value not in allowed:
        raise UsageError(f"{option} is {value!r}; choose from {', '.join(allowed)}")


def whole_number(option: str, value: object, least: int) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise UsageError(f"{option} is {value!r}; it must be a whole number, {least} or more")
    return int(value)


def fill_values(given: Any) -> tuple[int | float, ...]:
    """From None, a number or several."""
    # As objects, so that a large integer beside a float stays exact.
    values = np.array([] if given is None else given, object).reshape(-1)
    return tuple(value.item() if isinstance(value, np.generic) else value for value in values)


def make_hints(
    shape: Iterable[int] | int | None,
    dtype: Any,
    byte_order: str | None = None,
    header_size: int = 0,
    dataset: str | None = None,
) -> Hints:
    if shape is not None:
        shape = shape if isinstance(shape, Iterable) else [shape]
        shape = tuple(whole_number("a dimension in -d", length, 1) for length in shape)
        if not 1 <= len(shape) <= MOST_AXES:
            raise UsageError(f"-d has {len(shape)} dimensions; give 1 to {MOST_AXES}")
    if byte_order is not None:
        check_choice("--byte-order", byte_order, choices.BYTE_ORDERS)
    if dtype is not None:
        says_little = isinstance(dtype, str) and dtype.startswith("<")
        try:
            dtype = np.dtype(dtype)
        except (TypeError, ValueError, SyntaxError):
            check_choice("--data_type", dtype, choices.DATA_TYPES)
        check_choice("--data_type", dtype.name, choices.DATA_TYPES)
        if says_little or dtype.byteorder == ">":
            implied = "little" if says_little else "big"
            if byte_order not in (None, implied):
                raise UsageError(f"--data_type {dtype.str} contradicts --byte-order {byte_order}")
            byte_order = implied
        dtype = np.dtype(dtype.name)
    return Hints(shape, dtype, byte_order, whole_number("--header_size", header_size, 0), dataset)


def region_box(region: Sequence[slice] | None, layout: Layout) -> Box:
    shape = layout.array_shape
    if region is None:
        return Box.whole(layout.shape)
    region = region if isinstance(region, Sequence) else [region]
    if len(region) != len(shape):
        raise UsageError(f"--region has {len(region)} ranges, and the volume {len(shape)} axes")
    start, lengths = [], []
    for part, length in zip(region, shape, strict=True):
        if not isinstance(part, slice) or part.step not in (None, 1):
            raise UsageError(f"--region holds {part!r}; give a range with no step for each axis")
        low, high, _ = part.indices(length)
        if low >= high or any(end and abs(end) > length for end in (part.start, part.stop)):
            shown = ":".join("" if end is None else str(end) for end in (part.start, part.stop))
            raise UsageError(f"the range {shown} of --region is empty, or outside 0:{length}")
        start.append(low)
        lengths.append(high - low)
    box = Box(tuple(start), tuple(lengths))
    return box.transposed() if layout.transposed else box


@dataclass(frozen=True)
class Request:
    error_bound: float | None = None
    error_mode: str = "abs"
    compressor: str = "sz3"
    mode: str = "layer"
    depth: int | None = None
    logscale: bool = False
    entropy: str = "none"
    fill_values: tuple[int | float, ...] = ()
    device: str | None = None

    def __post_init__(self) -> None:
        check_choice("--compressor", self.compressor, choices.COMPRESSORS)
        check_choice("--error-mode", self.error_mode, choices.ERROR_MODES)
        check_choice("--mode", self.mode, choices.MODES)
        check_choice("--entropy", self.entropy, choices.ENTROPY_CODERS)
        check_choice("--device", self.device or "cpu", choices.DEVICES)
        if self.depth is not None:
            whole_number("--depth", self.depth, 1)
        self._check_bound()
        self._check_combination()

    def _check_bound(self) -> None:
        bound, option = self.error_bound, "-e/--errorbound (error_bound)"
        if bound is None:
            if self.compressor != "lossless":
                raise UsageError(f"{option} is missing; give a bound, or 0 to lose nothing")
        elif not isinstance(bound, numbers.Real) or not 0 <= bound < math.inf:
            raise UsageError(f"{option} is {bound!r}; it must be a finite number, 0 or more")
        elif bound == 0 and self.error_mode == "psnr":
            raise UsageError(f"{option} is 0; --error-mode psnr needs a number of dB above 0")

    def _check_combination(self) -> None:
        if self.compressor == "lossless":
            for option, given in (
                (f"-e/--errorbound {self.error_bound}", self.error_bound),
                ("--logscale", self.logscale),
                (f"--error-mode {self.error_mode}", self.error_mode != "abs"),
            ):
                if given:
                    raise UsageError(f"--compressor lossless makes no error; leave out {option}")
        if self.logscale and self.error_mode != "abs":
            raise UsageError(f"--logscale goes with --error-mode abs, not {self.error_mode}")
        if self.mode == "direct" and self.depth is not None:
            raise UsageError("--mode direct makes no layers; leave out --depth")
        if self.device == "gpu" and not self._settings(np.dtype(np.uint8), b"").runs_on_gpu:
            raise UsageError(
                f"--device gpu has nothing to run with --compressor {self.compressor}; "
                "add --entropy rans, or choose --compressor spline or lossless"
            )

    @property
    def number(self) -> float:
        # Adding 0 turns -0.0 into 0.0.
        return float(self.error_bound or 0) + 0

    def settings_for(self, source: Source) -> Settings:
        """With the bound still as the user gave it, whatever the error mode."""
        dtype = source.layout.dtype
        for value in self.fill_values:
            if not _can_hold(dtype, value):
                raise UsageError(f"--fill-value is {value!r}, which {dtype} cannot hold")
        wanted = [*self.fill_values, *(v for v in source.declared_fills if _can_hold(dtype, v))]
        with default_float_mode():
            # NaN and Inf are always exact.
            fills = np.array([value for value in wanted if math.isfinite(value)], dtype)
            distinct = np.array(list(dict.fromkeys(fills.tolist())), dtype)
        return self._settings(dtype, distinct.tobytes())

    def _settings(self, dtype: DType, fill_bytes: bytes) -> Settings:
        logscale = bool(self.logscale) or self.error_mode == "pwrel"
        entropy = self.entropy == "rans"
        return Settings(dtype, self.compressor, self.number, logscale, entropy, fill_bytes)

    def plan_for(self, source: Source, settings: Settings) -> tuple[Plan, list[str]]:
        """The plan, and what the user may not expect of it."""
        shape = source.layout.shape
        if self.mode == "direct":
            return Plan(shape, shape), []
        depth = int(self.depth or default_depth(shape))
        plan = plan_layers(shape, depth, settings.work_width)
        warnings = []
        if self.depth and plan.tile_shape[0] < min(depth, shape[0]):
            warnings.append(
                f"layers are {plan.tile_shape[0]} deep, not {depth}, to bound the memory"
            )
        values = math.prod(plan.tile_shape)
        if values < _TINY_LAYER and plan.tile_count > 1:
            warnings.append(f"layers of only {values} values compress badly; try without --depth")
        return plan, warnings


def _can_hold(dtype: DType, value: object) -> bool:
    if not isinstance(value, int | float):
        return False
    if isinstance(value, float) and math.isnan(value):
        return True
    if dtype.kind != "f":
        return np.iinfo(dtype).min <= value <= np.iinfo(dtype).max and value == int(value)
    with np.errstate(over="ignore"):
        return abs(value) == math.inf or (abs(value) < 2**1024 and np.isfinite(dtype.type(value)))
