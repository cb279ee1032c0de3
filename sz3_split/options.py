"""Every option, declared once: its keyword, its flags, its values and what it goes with.

The command line is built from this table, and the functions check their keywords against it. In a
message an option spells itself as the user would type it: `f"give {FORCE}"` ends in `--force` on
the command line, and in `force=True` in Python.

This imports nothing heavy, so that `--help` is quick.
"""

import enum
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from sz3_split.choices import AUTO, EFFORT_CODES, ERROR_MODES
from sz3_split.codec_table import CHOICES

spells_flags = False
"""Whether this process runs a command line."""


@contextmanager
def spelling_flags() -> Iterator[None]:
    global spells_flags
    before, spells_flags = spells_flags, True
    try:
        yield
    finally:
        spells_flags = before


class Kind(enum.Enum):
    """What an option's value is. cli/options.py reads each, and requests/arguments.py checks it."""

    FLAG = enum.auto()
    CHOICE = enum.auto()
    COUNT = enum.auto()
    BOUND = enum.auto()
    NUMBERS = enum.auto()
    SHAPE = enum.auto()
    TEXT = enum.auto()
    PATH = enum.auto()
    TYPE = enum.auto()
    RATIO = enum.auto()
    SIZE = enum.auto()
    REGION = enum.auto()
    RULES = enum.auto()


BY_NAME: dict[str, "Option"] = {}


class Option:
    def __init__(
        self,
        name: str,
        kind: Kind,
        help: str,
        *,
        flags: str = "",
        default: Any = None,
        choices: tuple[str, ...] = (),
        least: int = 0,
        goes_with: Mapping["Option", tuple[Any, ...]] | None = None,
    ) -> None:
        """Messages use the first of the `flags`, which by default follow from the name.

        Unless it has its default, the options in `goes_with` must have one of the listed values.
        """
        self.name, self.kind, self.help = name, kind, help
        self.flags = (flags or "--" + name.replace("_", "-")).split()
        self.default = False if kind is Kind.FLAG else default
        self.choices, self.least, self.goes_with = choices, least, goes_with or {}
        BY_NAME[name] = self

    def __str__(self) -> str:
        if spells_flags:
            return self.flags[0]
        return f"{self.name}=True" if self.kind is Kind.FLAG else f"`{self.name}`"

    def __call__(self, value: Any) -> str:
        """With this value, as the user would type it."""
        if self.kind is Kind.FLAG:
            return str(self)
        if not spells_flags:
            return f"{self.name}={value!r}"
        words = list(value) if isinstance(value, tuple | list) else [value]
        return " ".join(map(str, [self, *(words[::-1] if self.kind is Kind.SHAPE else words)]))


def spelled(keywords: Mapping[str, Any]) -> str:
    """Several options with their values."""
    between = " " if spells_flags else ", "
    return between.join(BY_NAME[name](value) for name, value in keywords.items())


class PatternInFile(str):
    """A rule's pattern that can say where it stands."""

    place = ""

    @classmethod
    def at(cls, pattern: str, place: str) -> "PatternInFile":
        placed = cls(pattern)
        placed.place = place
        return placed


def spelled_rule(pattern: str, mode: str = "") -> str:
    """A rule whose `mode` is "lossless" or "auto", or without one just its pattern."""
    if isinstance(pattern, PatternInFile) and not mode:
        return f"the rule for {pattern} in {pattern.place}"
    if spells_flags:
        return f"{VARIABLES} {shlex.quote(f'{pattern}:{mode}') if mode else pattern}"
    if not mode:
        return f"{VARIABLES.name}[{pattern!r}]"
    own = f"{'error_bound' if mode == AUTO else 'compressor'!r}: {mode!r}"
    return f"{VARIABLES.name}={{{pattern!r}: {{{own}}}}}"


# The input.

SHAPE = Option(
    "shape",
    Kind.SHAPE,
    "1 to 32 dimensions, fastest first: X Y Z, XxYxZ or X,Y,Z",
    flags="-d --dimension",
)
DTYPE = Option(
    "dtype",
    Kind.TYPE,
    "float32 (default), float64, float16, bfloat16, complex64, complex128, or int or uint of 8, "
    "16, 32 or 64 bits",
    flags="--data_type",
)
HEADER_SIZE = Option(
    "header_size",
    Kind.COUNT,
    "bytes before the values, kept unchanged",
    flags="--header_size",
    default=0,
)
BYTE_ORDER = Option("byte_order", Kind.CHOICE, "default: little", choices=("little", "big"))
DATASET = Option("dataset", Kind.TEXT, "one array of a file or container that has several")
ORIGINAL = Option("original", Kind.PATH, "the file or folder that was compressed")
REGION = Option(
    "region",
    Kind.REGION,
    "only these ranges, or with A:B:N every Nth value; fastest axis first as in -d, B is left "
    "out, and : is all",
)

# The coding.

COMPRESSOR = Option(
    "compressor", Kind.CHOICE, "default: spline, but sz3 for a raw volume", choices=CHOICES
)
_LOSSY = {COMPRESSOR: tuple(name for name in CHOICES if name != "lossless")}
ERROR_MODE = Option(
    "error_mode",
    Kind.CHOICE,
    "-e is the largest error (abs, the default), a fraction of the range (rel) or of each value "
    "(pwrel), the least PSNR in dB (psnr), or a fraction of each plane's detail (detail)",
    default="abs",
    choices=ERROR_MODES,
    goes_with=_LOSSY,
)
ERROR_BOUND = Option(
    "error_bound",
    Kind.BOUND,
    "the largest error allowed, or auto for a tenth of each plane's detail; without it a file "
    "keeps every bit",
    flags="-e --errorbound --error-bound",
    goes_with=_LOSSY,
)
RATIO = Option(
    "ratio",
    Kind.RATIO,
    "instead of -e: choose the bound that makes it R times smaller",
    goes_with={**_LOSSY, ERROR_BOUND: (None,), ERROR_MODE: ("abs",)},
)
SIZE = Option(
    "size",
    Kind.SIZE,
    "instead of -e: choose the bound that gives this size, such as 50GB or 1.5GiB",
    goes_with={**RATIO.goes_with, RATIO: (None,)},
)
VARIABLES = Option(
    "variables",
    Kind.RULES,
    "give the variables that match this bound, in physical units, as in T:abs=0.01, '*:auto', "
    "pr:ratio=20,keep=0 or mask:lossless; may be repeated, and the first match wins; -e is then "
    "for the other fields, which without it stay exact",
    flags="--var",
)
ALLOW_OUTLIERS = Option(
    "allow_outliers",
    Kind.FLAG,
    "let the range include values that look like undeclared fill values",
    goes_with={ERROR_MODE: ("rel", "psnr")},
)
LOGSCALE = Option(
    "logscale",
    Kind.FLAG,
    "-e bounds the natural logarithm of each value",
    goes_with={**_LOSSY, ERROR_MODE: ("abs",)},
)
FILL_VALUE = Option(
    "fill_value",
    Kind.NUMBERS,
    "values that mark missing data; they return exactly, and do not count in the range",
)
KEEP_VALUE = Option(
    "keep_value",
    Kind.NUMBERS,
    "values that return exactly, and that no other becomes or crosses; 0 keeps signs",
)
EFFORT = Option(
    "effort",
    Kind.CHOICE,
    "fast is several times as fast, for a larger file; high takes more time for a smaller one",
    default="default",
    choices=tuple(EFFORT_CODES),
    goes_with={COMPRESSOR: ("spline", "lossless")},
)
ENTROPY = Option(
    "entropy",
    Kind.CHOICE,
    "pass the codec's output through rANS, and keep the smaller",
    default="none",
    choices=("none", "rans"),
)
MODE = Option(
    "mode",
    Kind.CHOICE,
    "direct takes the volume as one piece, and memory to match",
    default="layer",
    choices=("layer", "direct"),
)
DEPTH = Option(
    "depth",
    Kind.COUNT,
    "planes in a layer (default: 32, more if they are small)",
    least=1,
    goes_with={MODE: ("layer",)},
)
TILE = Option(
    "tile",
    Kind.SHAPE,
    "a tile's shape, fastest axis first as in -d; small tiles make small crops quick, and compress "
    "less",
    goes_with={MODE: ("layer",), DEPTH: (None,)},
)
WRITE_ONCE = Option(
    "write_once", Kind.FLAG, "smaller, but the bound holds only if no chunk is ever changed in part"
)

# The running.

THREADS = Option(
    "threads",
    Kind.COUNT,
    "workers (default: the usable cores, up to 16 and within the memory allowed; 0 is every "
    "core); with --mpi, the ranks that read and write",
    flags="--threads -t",
)
MPI = Option("comm", Kind.TEXT, "share the work among mpirun's ranks", flags="--mpi")
DEVICE = Option(
    "device", Kind.CHOICE, "default: cpu; SZ3 and ZFP cannot run on a GPU", choices=("cpu", "gpu")
)
FORCE = Option("force", Kind.FLAG, "replace outputs that exist", flags="--force -f")
RESUME = Option("resume", Kind.FLAG, "go on from an interrupted run, if any")
VERIFY = Option(
    "verify", Kind.FLAG, "read the output back, and keep it only if it holds against the input"
)
SALVAGE = Option("salvage", Kind.FLAG, "recover every sound tile of a damaged file")
TRACE = Option("trace", Kind.PATH, "record a timeline, for report or Perfetto")

# The groups that the doors take whole.

OF_RAW_FILES = (SHAPE, DTYPE, HEADER_SIZE)
OF_INPUTS = (*OF_RAW_FILES, BYTE_ORDER, DATASET)
OF_CHUNKS = (ERROR_BOUND, ERROR_MODE, LOGSCALE, FILL_VALUE, KEEP_VALUE, EFFORT)
"""Those that the HDF5 filter and Zarr take too."""
OF_FRAMES = (*OF_CHUNKS, ALLOW_OUTLIERS, COMPRESSOR)
OF_RULES = (*OF_FRAMES, RATIO, ENTROPY, MODE, DEPTH, TILE)
OF_CODING = (*OF_RULES, SIZE, DEVICE)
OF_JOBS = (DEVICE, RESUME, TRACE)
