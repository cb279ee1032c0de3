"""What the public functions return."""

from dataclasses import dataclass, field
from typing import NamedTuple


class ExactVariable(NamedTuple):
    """A variable that a wildcard matched, and left exact because it is no field."""

    name: str
    raw_bytes: int
    reason: str


@dataclass(frozen=True, kw_only=True)
class ArraySummary:
    """One array's row in a `Summary`."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    compressor: str
    error_mode: str
    requested_bound: float
    """As it was given: a ratio, a size, or a bound, which for a whole file is physical."""
    error_bound: float
    """The absolute bound on the stored values, on their logarithm if `logscale`. 0 is exact."""
    physical_bound: float
    """The same on the values as readers unpack them."""
    logscale: bool
    detail: bool = False
    """Whether both bounds are a share of each plane's detail instead."""
    raw_bytes: int
    compressed_bytes: int
    lost: tuple[tuple[slice, ...], ...] = ()


@dataclass(frozen=True, kw_only=True)
class Summary:
    """Of a finished `compress`, `decompress` or `repack`. Shapes are in NumPy's order.

    Where no one array stands for all, the fields that describe it are empty, and `arrays` has them.
    """

    shape: tuple[int, ...]
    dtype: str
    compressor: str
    error_bound: float | None
    """The absolute bound that holds, on the logarithm if `logscale`. None for an old file."""
    logscale: bool
    detail: bool = False
    """Whether the bound is a share of each plane's detail instead."""
    tile_shape: tuple[int, ...]
    tiles: int
    resumed_tiles: int = 0
    """Those that an interrupted run had left sound."""
    raw_bytes: int
    compressed_bytes: int
    seconds: float
    read_seconds: float
    """This and the next two are added up over all threads and ranks."""
    compute_seconds: float
    write_seconds: float
    ran_on: str
    notes: tuple[str, ...] = ()
    """How the input was understood, and what was done."""
    warnings: tuple[str, ...] = ()
    """What may not be as the user meant it."""
    lost: tuple[tuple[slice, ...], ...] = ()
    """The regions of the volume that `salvage` could not recover."""
    arrays: tuple[ArraySummary, ...] = ()
    """Each volume of the container, a skeleton too. For a folder, its lossy variables."""
    left_exact: tuple[ExactVariable, ...] = ()
    """What a wildcard passed over. For a folder, each name's bytes are added up."""
    files: int = 1
    """Of a folder: those that are done, by this run or an earlier one."""

    @property
    def ratio(self) -> float:
        return self.raw_bytes / max(self.compressed_bytes, 1)

    @property
    def throughput(self) -> float:
        """Raw bytes a second."""
        return self.raw_bytes / self.seconds


@dataclass(frozen=True, kw_only=True)
class PlaneErrors:
    """Of an array's planes. Each figure is a share, in the plane where it is largest."""

    worst_plane: tuple[int | None, ...]
    """Where `spread_error` is. It has None for the axes that the plane spans."""
    spread_error: float
    """The RMS error over the plane's own standard deviation."""
    gradient_error: float
    """The RMS error of neighbours' differences over their own RMS, along either axis."""
    mean_error: float
    """How far the plane's mean has moved, over its mean magnitude."""
    level_axis: int | None
    """The last axis that tells planes apart."""
    spread_by_level: tuple[float, ...] = field(repr=False)
    """This and the next are the worst at each index of that axis, or in 512 equal parts of it."""
    gradient_by_level: tuple[float, ...] = field(repr=False)
    file: str = ""
    """In a folder, the one that has the worst plane."""


@dataclass(frozen=True, kw_only=True)
class Verification:
    """Of a container whose checksums all match. With no original, the measures are None."""

    tiles: int
    error_bound: float
    logscale: bool
    detail: bool = False
    bound_holds: bool | None = None
    """Every value is within the bound, and all that must be exact is."""
    violations: int | None = None
    max_error: float | None = None
    max_relative_error: float | None = None
    """Only for arrays with `logscale`."""
    psnr: float | None = None
    """In dB, against the original's range. Infinite if there is no error."""
    mean_error: float | None = None
    """The mean of decoded less original. For complex values, the modulus of that."""
    mean_magnitude: float | None = None
    """The mean absolute value of the original, to hold `mean_error` against."""
    rmse: float | None = None
    signs_changed: int | None = None
    """Values other than 0 that return as 0, or with the other sign."""
    zeros_lost: int | None = None
    """Zeros that return as another value."""
    min_shift: float | None = None
    """How far the least value has moved, and in the next the greatest."""
    max_shift: float | None = None
    planes: PlaneErrors | None = None
    """Of a lossy array."""
    warnings: tuple[str, ...] = ()
    name: str = ""
    """Of the array, in a row of `arrays`."""
    arrays: tuple["Verification", ...] = ()
    """A row for each, if several were compared. The fields above are their worst or total."""
    variables: tuple["Verification", ...] = ()
    """A row for each variable, across all files of a folder, with the worst first."""

    def __bool__(self) -> bool:
        """False if a promise is broken, so that `if verify(...)` is safe."""
        return self.bound_holds is not False
