"""What a whole file holds, in the same terms for every format."""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from sz3_split.arrays import Shape
from sz3_split.errors import UsageError, some_of
from sz3_split.formats.meaning import text_of
from sz3_split.formats.raw import RawSource
from sz3_split.formats.source import Source
from sz3_split.options import DATASET, SHAPE
from sz3_split.settings import Layout, variable_named
from sz3_split.storage.places import Holes

# Attributes by which CF names the variables that say where a variable's values lie.
LOCATING = ("coordinates", "bounds", "climatology", "grid_mapping")
REFERENCES = (*LOCATING, "cell_measures", "formula_terms", "ancillary_variables")
COORDINATE, NO_NUMBERS = "is a coordinate or describes one", "holds no numbers"
INTEGERS, WHOLE_NUMBERS = "holds integers", "holds only whole numbers"
QUANTIZED = "states the precision to which it was quantized"


class UnsuitableError(UsageError):
    """A variable cannot be stored as an array. The message says why, with "it" for its name."""


class Cutout(NamedTuple):
    """A variable as an array, and the runs of the file that the array makes needless."""

    source: Source
    holes: Holes
    parts: tuple[Source, ...] = ()
    """If only some of its values may be lossy: those, and then the others, such as alpha."""
    plain_chunk: Shape | None = None
    """If each of the runs is an uncompressed chunk, the shape of those."""

    @classmethod
    def of_plain(cls, source: RawSource) -> "Cutout":
        runs, period = source.place.runs, source.place.period
        return cls(source, Holes(runs, period, source.layout.nbytes // runs.nbytes))


class Described(NamedTuple):
    """What is known of a `Variable` once its file is closed."""

    names: Sequence[str]
    nbytes: int
    why_exact: str | None


@dataclass
class Variable:
    names: Sequence[str]
    """Its path, and those of other links to it."""
    cut_out: Callable[[], Cutout]
    """This may raise UnsuitableError."""
    nbytes: int = 0
    """Of its numbers, uncompressed. 0 if the file holds none of them."""
    is_plain: bool = False
    """It lies in the file uncompressed."""
    why_exact: str | None = None
    """Why only its own name makes it lossy, such as "is a coordinate"."""
    is_image: bool = False
    """It is an array of a format that holds nothing else."""
    is_main_array: bool = False
    """The file is there for this array, so a bound for the file is meant for it."""
    is_always_unpacked: bool = False
    """Every reader of its format applies its scale, even if it is an image or the main array."""
    is_scalar: bool = False
    time_axis: int | None = None

    @cached_property
    def cutout(self) -> Cutout:
        return self.cut_out()

    def described(self) -> Described:
        return Described(self.names, self.nbytes, self.why_exact)


@dataclass
class Inventory:
    variables: list[Variable] = field(default_factory=list)
    linked_files: list[str] = field(default_factory=list)
    is_readable: bool = True
    """Otherwise the file only begins as one of its format, and is kept as any other file."""

    @property
    def main(self) -> Variable | None:
        """The only data variable of an HDF5 or NetCDF file, beside its coordinates and scalars."""
        data = [one for one in self.variables if one.why_exact not in (COORDINATE, NO_NUMBERS)]
        arrays = [one for one in data if not one.is_scalar] or data
        return arrays[0] if len(arrays) == 1 and not arrays[0].is_image else None

    def paths_beside(self, arrays: Iterable[Layout]) -> list[str]:
        taken = {layout.name for layout in arrays}
        return [one.names[0] for one in self.variables if one.names[0] not in taken]

    def choose(self, wanted: str | None, name: str) -> Variable:
        """The variable that `--dataset` names, or else the only one that is no coordinate."""
        path = variable_named(wanted or "")
        arrays = [one for one in self.variables if one.why_exact not in (COORDINATE, NO_NUMBERS)]
        found = [one for one in self.variables if path in one.names] if wanted else arrays
        if len(found) != 1:
            problem = f"has no dataset {wanted}" if wanted else "holds several arrays, or none"
            listed = some_of([variable.names[0] for variable in arrays or self.variables])
            raise UsageError(f"{name} {problem}; choose one with {DATASET}: {listed}")
        return found[0]


def named_by(attributes: Mapping[str, Any], keys: Iterable[str]) -> Iterator[str]:
    """The variables that these attributes name."""
    for key in keys:
        for word in text_of(attributes.get(key)).split():
            # In "area: cell_area" the first word is a role, but in "crs: x y" it is a variable.
            if key == "grid_mapping" or not word.endswith(":"):
                yield word.removesuffix(":")


def paths_meant_by(name: str, user: str) -> Iterator[str]:
    """Where CF looks for a variable that the one at `user` names: in its group, and then above."""
    group = user
    while group != "/":
        group = posixpath.dirname(group)
        yield posixpath.normpath(posixpath.join(group, name))


def left_out_note(kept: Sequence[str], kinds: Mapping[str, Sequence[str]]) -> list[str]:
    """For one dataset of a file. `kept` are that and its coordinates."""
    parts = [f"{len(names)} {kind} ({some_of(names)})" for kind, names in kinds.items() if names]
    if not parts:
        return []
    stored = f"stored, with {some_of(kept[1:])}" if kept[1:] else "stored"
    advice = f"a file is stored whole without {DATASET} and {SHAPE}"
    return [f"only {kept[0]} is {stored}; not stored: {'; '.join(parts)}; {advice}"]
