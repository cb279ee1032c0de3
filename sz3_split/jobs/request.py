"""What the user asks of `compress`, checked before any file is touched."""

import dataclasses
import math
import numbers
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sz3_split import choices
from sz3_split.arrays import DType, Shape
from sz3_split.codec_table import NEWEST
from sz3_split.errors import UsageError
from sz3_split.formats.attributes import declaring
from sz3_split.formats.meaning import Meaning
from sz3_split.formats.source import Source
from sz3_split.jobs.arguments import check_choice, shown, whole_number
from sz3_split.plan import LARGEST_TILE_VALUES, Plan, default_depth, plan_layers
from sz3_split.settings import MOST_KEEP_VALUES, Layout, Settings

# Below this many values, a layer's overhead and lack of context cost much of the ratio.
_TINY_LAYER = 4096
_CODING = ("compressor", "effort", "entropy", "device", "mode", "depth", "tile")


@dataclass(frozen=True)
class Request:
    """In one of `choices.TARGET_MODES`, `error_bound` is the ratio, or the size in bytes."""

    error_bound: float | None = None
    error_mode: str = "abs"
    compressor: str = "spline"
    mode: str = "layer"
    depth: int | None = None
    logscale: bool = False
    entropy: str = "none"
    fill_values: tuple[int | float, ...] = ()
    device: str | None = None
    allow_outliers: bool = False
    effort: str = "default"
    keep_values: tuple[int | float, ...] = ()
    tile: Shape | None = None

    def __post_init__(self) -> None:
        check_choice("--compressor", self.compressor, choices.COMPRESSORS)
        if not (isinstance(self.error_mode, str) and self.has_target):
            check_choice("--error-mode", self.error_mode, choices.ERROR_MODES)
        check_choice("--mode", self.mode, choices.MODES)
        check_choice("--entropy", self.entropy, choices.ENTROPY_CODERS)
        check_choice("--effort", self.effort, choices.EFFORTS)
        check_choice("--device", self.device or "cpu", choices.DEVICES)
        if self.depth is not None:
            whole_number("--depth", self.depth, 1)
        if self.tile is not None:
            self._check_tile()
        if self.has_target:
            self._check_target()
        self._check_bound()
        self._check_keep_values()
        self._check_combination()

    def _check_tile(self) -> None:
        given = self.tile if isinstance(self.tile, Iterable) else [self.tile]
        tile = tuple(whole_number("a length in --tile", length, 1) for length in given)
        if not tile:
            raise UsageError("--tile holds no number; give a length for each axis")
        if self.depth is not None or self.mode == "direct":
            raise UsageError("--tile sets the whole shape; leave out --depth and --mode direct")
        object.__setattr__(self, "tile", tile)

    def _check_target(self) -> None:
        option, number = f"--{self.error_mode}", self.error_bound
        if number is None or not _is_finite(number) or number <= 1:
            raise UsageError(
                f"{option} is {shown(number)}; it must be a finite number above 1"
                + ", such as 20 for a twentieth of the size" * (self.error_mode == "ratio")
            )
        if self.compressor == "lossless":
            raise UsageError(f"--compressor lossless has no bound to choose; leave out {option}")

    def _check_keep_values(self) -> None:
        for value in self.keep_values:
            if not _is_finite(value):
                raise UsageError(
                    f"--keep-value is {shown(value)}; give a finite real number, since NaN and Inf "
                    "always return exactly"
                )
        if (count := len(set(self.keep_values))) > MOST_KEEP_VALUES:
            raise UsageError(
                f"--keep-value has {count} values, and the limit is {MOST_KEEP_VALUES}"
            )

    def _check_bound(self) -> None:
        bound, option = self.error_bound, "-e/--errorbound (error_bound)"
        if bound is None:
            if self.compressor != "lossless":
                raise UsageError(
                    f"{option} is missing; give a bound, 0 to lose nothing, or --ratio"
                )
        elif not _is_finite(bound) or bound < 0:
            raise UsageError(f"{option} is {shown(bound)}; it must be a finite number, 0 or more")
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
        if self.logscale and self.error_mode not in ("abs", *choices.TARGET_MODES):
            raise UsageError(f"--logscale goes with --error-mode abs, not {self.error_mode}")
        if self.effort == "high" and self.compressor != "spline":
            raise UsageError(f"--effort high goes with --compressor spline, not {self.compressor}")
        if self.allow_outliers and not self.needs_range:
            raise UsageError("--allow-outliers goes with --error-mode rel or psnr")
        if self.mode == "direct" and self.depth is not None:
            raise UsageError("--mode direct makes no layers; leave out --depth")
        if self.device == "gpu" and not self._settings(np.dtype(np.uint8)).runs_on_gpu:
            raise UsageError(
                f"--device gpu has nothing to run with --compressor {self.compressor}; "
                "add --entropy rans, or choose --compressor spline or lossless"
            )

    @property
    def is_lossy(self) -> bool:
        return bool(self.error_bound)

    @property
    def is_pointwise(self) -> bool:
        """Whether each value's error is relative to that value."""
        return self.is_lossy and (bool(self.logscale) or self.error_mode == "pwrel")

    @property
    def needs_range(self) -> bool:
        return self.error_mode in ("rel", "psnr")

    @property
    def has_target(self) -> bool:
        return self.error_mode in choices.TARGET_MODES

    @property
    def number(self) -> float:
        # This turns -0.0 into 0.0 without arithmetic, which a foreign floating-point mode changes.
        return 0.0 if self.error_bound is None else abs(float(self.error_bound))

    def made_exact(self) -> "Request":
        """With the same codec and tiles, and nothing that only a bound needs."""
        coding = {name: getattr(self, name) for name in _CODING}
        return Request(0.0, **coding)

    def settings_for(self, source: Source, *, is_physical: bool = False) -> Settings:
        """With the bound still as the user gave it, whatever the error mode."""
        return self.settings_with(source.meaning, is_physical=is_physical)

    def settings_with(self, meaning: Meaning, *, is_physical: bool = False) -> Settings:
        for value in self.fill_values:
            if not meaning.can_hold(value):
                raise UsageError(
                    f"--fill-value is {shown(value)}, which {meaning.dtype} cannot hold"
                )
        fills = meaning.held([*self.fill_values, *meaning.fills])
        kept = meaning.nearest([*self.keep_values, *meaning.kept], are_unpacked=is_physical)
        settings = dataclasses.replace(self._settings(meaning.dtype), keep_bytes=kept.tobytes())
        return dataclasses.replace(meaning, fills=fills).applied_to(settings)

    def layout_for(self, source: Source) -> Layout:
        return declaring(source.layout, self.fill_values)

    def _settings(self, dtype: DType) -> Settings:
        logscale = bool(self.logscale) or self.error_mode == "pwrel"
        entropy = self.entropy == "rans"
        return Settings(
            dtype,
            NEWEST[self.compressor],
            self.number,
            logscale,
            entropy,
            high_effort=self.effort == "high",
        )

    def chosen_plan(self, layout: Layout, settings: Settings) -> Plan | None:
        """By `--tile`, unless that has too many lengths. Slower axes than it names get 1."""
        if not self.tile or len(self.tile) > len(layout.shape):
            return None
        tile = self.tile[::-1] if layout.transposed else self.tile
        lengths = zip((1,) * (len(layout.shape) - len(tile)) + tile, layout.shape, strict=True)
        plan = Plan(layout.shape, tuple(max(min(pair), 1) for pair in lengths))
        size, most = math.prod(plan.tile_shape), LARGEST_TILE_VALUES[settings.work_width]
        if size > most:
            raise UsageError(f"--tile makes tiles of {size} values, and the limit here is {most}")
        return plan

    def plan_for(self, source: Source, settings: Settings) -> tuple[Plan, list[str]]:
        """The plan, and what the user may not expect of it."""
        shape = source.layout.shape
        if self.mode == "direct":
            return Plan.in_one_piece(shape), []
        depth = int(self.depth or default_depth(shape))
        chosen = self.chosen_plan(source.layout, settings)
        plan, warnings = chosen or plan_layers(shape, depth, settings.work_width), []
        if self.tile and not chosen:
            warnings.append(f"--tile does not hold for arrays of under {len(self.tile)} axes")
        if self.depth and plan.depth < min([depth, *shape[:1]]):
            warnings.append(f"layers are {plan.depth} deep, not {depth}, to bound the memory")
        if math.prod(plan.tile_shape) < _TINY_LAYER and plan.tile_count > 1:
            what, option = ("tiles", "--tile") if chosen else ("layers", "--depth")
            warnings.append(
                f"{what} of under {_TINY_LAYER} values compress badly; try without {option}"
            )
        return plan, warnings


def _is_finite(value: object) -> bool:
    try:
        return isinstance(value, numbers.Real) and math.isfinite(value)
    except OverflowError:
        return False
