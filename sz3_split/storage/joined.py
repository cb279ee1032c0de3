"""The files of a folder, read as if they were one file."""

import json
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing

import numpy as np
import xxhash

from sz3_split.arrays import Bytes, as_bytes
from sz3_split.core.binding.files import Buffer
from sz3_split.errors import DamageError, StorageError, UsageError
from sz3_split.storage.files import InputFile, Readable, Status, Version, explained
from sz3_split.storage.paths import is_store
from sz3_split.storage.places import Place
from sz3_split.storage.runs import Runs, starts_of

_LENGTH_BYTES = 8


class JoinedFile(InputFile, ABC):
    """Each file is opened for one read, since there may be more than a process can hold open."""

    def __init__(self, folder: str, name: str | None = None) -> None:
        self._prepare(folder, os.O_RDONLY)
        self.name, self.origin = name or folder, self.path
        self.names, self.sizes, self.version = self._survey()
        self._opening_bytes = self._opening_of(self.names, self.sizes)
        self.starts = len(self._opening_bytes) + starts_of(np.array(self.sizes, np.int64))

    @abstractmethod
    def _listed(self) -> list[str]:
        """The files' paths within the folder, in the order in which they are joined."""

    def _opening_of(self, names: list[str], sizes: list[int]) -> bytes:
        """What comes before the files."""
        return b""

    @property
    def size(self) -> int:
        return len(self._opening_bytes) + self.version.size

    @property
    def status(self) -> Status:
        """It has the time of its newest file, and the permissions of the folder."""
        own = super().status
        return Status(own.accessed, self.version.modified, own.mode & 0o666)

    def read_into(self, runs: Runs, out: Buffer) -> None:
        assert isinstance(out, np.ndarray)
        # Seen as a place of touching runs, the files cut the wanted runs at their ends.
        starts = np.append(0, self.starts)
        offsets, lengths = Place.of(Runs(starts, np.diff(starts, append=self.size))).locate(runs)
        holders = np.searchsorted(starts, offsets, "right") - 1
        firsts = np.flatnonzero(np.diff(holders, prepend=-1)).tolist()
        rest: Bytes = out
        for first, end in zip(firsts, [*firsts[1:], holders.size], strict=True):
            part = Runs(offsets[first:end] - starts[holders[first]], lengths[first:end])
            if holders[first]:
                with closing(self._member(self.names[holders[first] - 1])) as file:
                    file.read_into(part, rest[: part.nbytes])
            else:
                pieces = [self._opening_bytes[at : at + n] for at, n in zip(*part, strict=True)]
                rest[: part.nbytes] = as_bytes(b"".join(pieces))
            rest = rest[part.nbytes :]

    def drop_from_cache(self) -> None:
        for name in self.names:
            with closing(self._member(name)) as file:
                file.drop_from_cache()

    def check_unchanged(self) -> None:
        if self._survey() != (self.names, self.sizes, self.version):
            raise StorageError(
                f"{self.name} changed while it was being read; run again once nothing writes to it"
            )

    def _member(self, name: str) -> InputFile:
        return InputFile(os.path.join(self.path, name), os.path.join(self.name, name))

    def _survey(self) -> tuple[list[str], list[int], Version]:
        """The version changes with that of any file."""
        sizes, modified, states = [], 0, xxhash.xxh3_64()
        with explained(f"read {self.name}"):
            names = self._listed()
        for name in names:
            with explained(f"read {os.path.join(self.name, name)}"):
                version = Version.of(os.stat(os.path.join(self.path, name)))
            sizes.append(version.size)
            modified = max(modified, version.modified)
            states.update(ascii((name, version)).encode())
        return names, sizes, Version(sum(sizes), modified, 0, states.intdigest())


class FrameFolder(JoinedFile):
    """A stack of images."""

    @property
    def paths(self) -> list[str]:
        return [os.path.join(self.path, name) for name in self.names]

    def _listed(self) -> list[str]:
        names = sorted(os.listdir(self.path), key=_natural_order)
        paths = (os.path.join(self.name, name) for name in names)
        if other := next((path for path in paths if not os.path.isfile(path)), None):
            raise UsageError(
                f"a folder fits one container only as a stack of images, and {other} is no "
                "file; to mirror the tree, give a folder as the output"
            )
        return names


def _natural_order(name: str) -> tuple[list[int | str], str]:
    """frame9 comes before frame10."""
    parts = re.split("([0-9]+)", name)
    return [int(part) if odd % 2 else part for odd, part in enumerate(parts)], name


class StoreFile(JoinedFile):
    """A Zarr store. It opens with a list of its files, since a header has no room for millions.

    Links are followed, as Zarr follows them.
    """

    @property
    def paths(self) -> list[str]:
        members = (os.path.join(self.path, name) for name in self.names)
        return [self.path, *filter(os.path.islink, members)]

    def _listed(self) -> list[str]:
        return sorted(_files_below(self.path))

    def _opening_of(self, names: list[str], sizes: list[int]) -> bytes:
        text = json.dumps(dict(zip(names, sizes, strict=True)), separators=(",", ":")).encode()
        return len(text).to_bytes(_LENGTH_BYTES, "little") + text


def _files_below(root: str, within: str = "") -> Iterator[str]:
    for entry in list(os.scandir(os.path.join(root, within))):
        name = os.path.join(within, entry.name)
        yield from _files_below(root, name) if entry.is_dir() else [name]


def files_in(store: Readable) -> dict[str, tuple[int, int]]:
    """The offset and the size of each file, in a `StoreFile` or a container's skeleton of one."""
    start = _LENGTH_BYTES + int.from_bytes(store.read(0, _LENGTH_BYTES).tobytes(), "little")
    places = {}
    try:
        listed = json.loads(store.read(_LENGTH_BYTES, start - _LENGTH_BYTES).tobytes())
        for name, size in listed.items():
            is_below = {"", ".", ".."}.isdisjoint(name.split("/")) and b"\0" not in os.fsencode(
                name
            )
            if not (is_below and type(size) is int and size >= 0):
                raise ValueError(name)
            places[name], start = (start, size), start + size
        if start != store.size:
            raise ValueError(start)
    except (AttributeError, RecursionError, ValueError) as error:
        raise DamageError(f"the list of the store's files in {store.name} is malformed") from error
    return places


def open_input(path: str, name: str | None = None) -> InputFile:
    """A file, or a Zarr store."""
    return StoreFile(path, name) if is_store(path) else InputFile(path, name)
