"""The files of a folder, read as if they were one file."""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager

import numpy as np

from sz3_split.arrays import Bytes
from sz3_split.core.binding.files import Buffer
from sz3_split.errors import StorageError, UsageError
from sz3_split.storage import streams
from sz3_split.storage.files import InputFile, Version, explained
from sz3_split.storage.places import Place
from sz3_split.storage.runs import Runs, starts_of


class JoinedFile(InputFile):
    """Each file is opened for one read, since there may be more than a process can hold open."""

    def __init__(self, folder: str) -> None:
        self._prepare(folder, os.O_RDONLY)
        self.name, self.origin = folder, self.path
        self.names, self._versions = self._survey()
        self.sizes = [version.size for version in self._versions]
        self.starts = starts_of(np.array(self.sizes, np.int64))
        modified = max((version.modified for version in self._versions), default=0)
        self.version = Version(sum(self.sizes), modified, 0, 0)

    @property
    def paths(self) -> list[str]:
        return [os.path.join(self.path, name) for name in self.names]

    def read_into(self, runs: Runs, out: Buffer) -> None:
        assert isinstance(out, np.ndarray)
        # Seen as a place of touching runs, the files cut the wanted runs at their ends.
        files = Runs(self.starts, np.array(self.sizes, np.int64))
        offsets, lengths = Place.of(files).locate(runs)
        holders = np.searchsorted(self.starts, offsets, "right") - 1
        firsts = np.flatnonzero(np.diff(holders, prepend=-1)).tolist()
        rest: Bytes = out
        for first, end in zip(firsts, [*firsts[1:], holders.size], strict=True):
            part = Runs(offsets[first:end] - self.starts[holders[first]], lengths[first:end])
            with closing(InputFile(os.path.join(self.name, self.names[holders[first]]))) as file:
                file.read_into(part, rest[: part.nbytes])
            rest = rest[part.nbytes :]

    def check_unchanged(self) -> None:
        if self._survey() != (self.names, self._versions):
            raise StorageError(
                f"{self.name} changed while it was being read; run again once nothing writes to it"
            )

    def _survey(self) -> tuple[list[str], list[Version]]:
        with explained(f"read {self.name}"):
            names = sorted(os.listdir(self.path), key=_natural_order)
            paths = [os.path.join(self.name, name) for name in names]
            if other := next((path for path in paths if not os.path.isfile(path)), None):
                raise UsageError(
                    f"a folder fits one container only as a stack of images, and {other} is no "
                    "file; to mirror the tree, give a folder as the output"
                )
            return names, [Version.of(os.stat(path)) for path in paths]


def _natural_order(name: str) -> tuple[list[int | str], str]:
    """frame9 comes before frame10."""
    parts = re.split("([0-9]+)", name)
    return [int(part) if odd % 2 else part for odd, part in enumerate(parts)], name


@contextmanager
def opened_whole(path: str) -> Iterator[InputFile]:
    """A file, a stream or a folder."""
    if os.path.isdir(path):
        yield JoinedFile(path)
        return
    with streams.opened_input(path) as file:
        yield file
