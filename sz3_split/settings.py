"""What is compressed, and how. With the plan, these decide every byte of a container."""

import dataclasses
import math
import posixpath
from dataclasses import dataclass, field
from typing import Any, Self, TypedDict

import numpy as np

from sz3_split.arrays import Array, DType, Flags, Shape, parts_of
from sz3_split.codec_table import CodecEntry

MOST_AXES = 32
MOST_FILL_VALUES = 16
MOST_KEEP_VALUES = 10

# Where readers disagree on signedness, these two lie far apart for some. Keeping them lets no
# integer pass between them.
SIGN_KEEPERS = (-1, 0)


def variable_named(name: str) -> str:
    """Its path from the root, however the user has spelled it."""
    return posixpath.normpath("/" + name.lstrip("/"))


class Description(TypedDict, total=False):
    """What a container keeps of the dataset that a volume came from, as JSON data.

    docs/format.md specifies the keys, and `StoredDataset` checks those of a stored one.
    """

    path: str
    stored_as: str
    aliases: list[str]
    target: str
    main: bool
    in_skeleton: bool
    attributes: dict[str, Any]
    file_attributes: dict[str, Any]
    groups: dict[str, dict[str, Any]]
    packed_limits: dict[str, Any]
    dimensions: list[str]
    scales: bool
    netcdf: bool
    chars: bool
    fill: Any
    header_bytes: int
    tiff: dict[str, Any]


@dataclass(frozen=True)
class Layout:
    """A volume, and what it takes to give its file back."""

    shape: Shape
    dtype: DType
    """Always in this machine's byte order."""
    big_endian: bool = False
    transposed: bool = False
    """The user's array is the transpose of the volume, as in a Fortran-ordered .npy file."""
    prefix: bytes = b""
    suffix: bytes = b""
    subrecord: int = 0
    """If not 0, a pair of Fortran record markers follows every so many bytes of the volume."""
    dataset: Description = field(default_factory=Description)

    def described(self, more: Description) -> "Layout":
        return dataclasses.replace(self, dataset=self.dataset | more)

    @property
    def name(self) -> str:
        return str(self.dataset.get("path", "/data"))

    @property
    def stored_path(self) -> str:
        """In its HDF5 file, where netCDF gives some variables another name."""
        return str(self.dataset.get("stored_as", self.name))

    @property
    def names(self) -> list[str]:
        return [self.name, *self.dataset.get("aliases", ())]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def file_dtype(self) -> DType:
        return self.dtype.newbyteorder(">") if self.big_endian else self.dtype

    @property
    def array_shape(self) -> Shape:
        return self.shape[::-1] if self.transposed else self.shape


@dataclass(frozen=True)
class Coding:
    """How each tile is coded, but for the bound. That may depend on the values, and comes later."""

    dtype: DType
    """Of the values as they are meant. For `_Unsigned` integers it is not the layout's type."""
    codec: CodecEntry
    logscale: bool = False
    entropy: bool = False
    fill_bytes: bytes = b""
    valid_bytes: bytes = b""
    """The least and the greatest valid value, if not all are valid. The others return exactly.

    For complex values these two are real, and limit each part.
    """
    effort: str = "default"
    """Only an encoder heeds this."""
    keep_bytes: bytes = b""
    """Values that return exactly, and that no other value becomes or crosses. They are real."""
    packed_origin: float = 0.0
    """The stored number that unpacks to 0. An encoder needs it to keep the unpacked mean too."""
    detail: bool = False
    """Whether the bound is a share of each plane's detail."""
    plane_axes: tuple[int, ...] = ()
    """Those that the array's planes span, as negative indices."""

    def shape_of_planes(self, shape: Shape) -> Shape:
        """That of an array with one entry for each plane."""
        return tuple(1 if a - len(shape) in self.plane_axes else n for a, n in enumerate(shape))

    def settled(self, bound: float, rms_bound: float | None = None) -> "Settings":
        own = {one.name: getattr(self, one.name) for one in dataclasses.fields(Coding)}
        return Settings(**own, bound=bound, rms_bound=rms_bound)

    @property
    def compressor(self) -> str:
        return self.codec.name

    @property
    def fills(self) -> Array:
        return np.frombuffer(self.fill_bytes, self.dtype)

    @property
    def valid_range(self) -> Array:
        """Two values, or none."""
        return np.frombuffer(self.valid_bytes, self.fills.real.dtype)

    @property
    def kept(self) -> Array:
        return np.frombuffer(self.keep_bytes, self.fills.real.dtype)

    @property
    def parts(self) -> list[Self]:
        """The promises for each of `parts_of` a tile, which masks and ranges treat on its own."""
        return [
            dataclasses.replace(self, dtype=fills.dtype, fill_bytes=fills.tobytes())
            for fills in parts_of(self.fills)
        ]

    def find_missing(self, values: Array) -> Flags:
        """Where real values are NaN, Inf, fill values or invalid. All those return exactly."""
        values = values.view(self.dtype)
        missing: Flags = ~np.isfinite(values)
        for fill in self.fills:
            missing |= values == fill
        if self.valid_bytes:
            missing |= (values < self.valid_range[0]) | (values > self.valid_range[1])
        return missing

    @property
    def work_width(self) -> int:
        """The widest type, in bytes, in which a codec may be given a tile. Complex counts twice."""
        part, *others = self.parts
        narrow = part.dtype == np.float32 or part.dtype.itemsize <= 2
        return (4 if narrow and not self.logscale else 8) * (1 + len(others))

    @property
    def runs_on_gpu(self) -> bool:
        return self.entropy or self.codec.runs_on_gpu


@dataclass(frozen=True, kw_only=True)
class Settings(Coding):
    """All that a coder needs. Its bounds no longer depend on the array's range, or on a target."""

    bound: float
    """On each value, with `logscale` on its logarithm, or with `detail` a share of that."""
    rms_bound: float | None = None
    """A further bound, on the root-mean-square error of each tile."""
