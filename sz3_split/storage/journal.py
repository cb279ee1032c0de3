"""The side file of an unfinished output: which job it belongs to, and which tiles were done.

It is only a list of claims. A run that resumes checks each against the input and the output.
"""

import contextlib
import errno
import fcntl
import json
import os
import re
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from sz3_split.arrays import Array, as_bytes, on_gpu
from sz3_split.errors import UsageError
from sz3_split.storage.streams import is_same_file

NOT_HASHED = 0

_MAGIC = b"sz3_split journal 1\n"
_ENTRY = struct.Struct("<4Q")
_ENTRY_SIZE = _ENTRY.size + 8
_LONGEST_HEAD = 1 << 16

_locked: set[int] = set()


def _drop_inherited_locks() -> None:
    """Or a worker that outlives its killed parent for a moment would keep the next run out."""
    while _locked:
        os.close(_locked.pop())


os.register_at_fork(after_in_child=_drop_inherited_locks)


class Entry(NamedTuple):
    tile: int
    size: int
    input_hash: int
    output_hash: int


def hash_of(data: Array, seed: int = 0) -> int:
    """Data that never comes to the host is not hashed. To check it, it is coded again."""
    return NOT_HASHED if on_gpu(data) else xxhash.xxh3_64_intdigest(as_bytes(data).data, seed)


class JobMark(NamedTuple):
    token: str
    """Makes the names of the job's files its own."""
    identity: dict[str, Any]


def journal_path(stem: str, inputs: Sequence[str], *, avoids_usual_name: bool) -> str:
    """`STEM.resume`, unless a file of the user's has that name or may get it."""
    usual = f"{stem}.resume"
    spare = f"{stem}.{xxhash.xxh32_hexdigest(os.fsencode(os.path.basename(stem)))}.resume"
    is_input = any(is_same_file(usual, path) for path in inputs)
    if avoids_usual_name or is_input or os.path.lexists(spare) or not _claim(usual):
        return spare
    return usual


def _claim(path: str) -> bool:
    """Whether the file is a journal, after making one if there was none. An empty file is not."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
    except FileExistsError:
        if os.path.islink(path) or not os.path.isfile(path):
            return False
        with open(path, "rb") as found:
            return found.read(len(_MAGIC)) == _MAGIC
    try:
        with open(descriptor, "wb") as file:
            file.write(_MAGIC)
    except BaseException:
        os.unlink(path)
        raise
    return True


class Journal:
    """Holding one keeps other runs away from the output, where the file system has locks."""

    def __init__(self, path: str, output_name: str) -> None:
        self.path = path
        self._descriptor = _open_locked(path, output_name)
        self._unwritten = bytearray()
        self._seed = 0
        self._entries_start = 0
        try:
            self.earlier = self._read_head()
        except BaseException:
            self.close()
            raise

    @property
    def has_entries(self) -> bool:
        return os.fstat(self._descriptor).st_size >= self._entries_start + _ENTRY_SIZE

    def begin(self, job: JobMark) -> None:
        head = _MAGIC + json.dumps(job._asdict()).encode() + b"\n"
        # The magic stays, so that a kill cannot leave an empty file, which would not pass for ours.
        kept = min(os.fstat(self._descriptor).st_size, len(_MAGIC))
        os.ftruncate(self._descriptor, kept)
        self._unwritten += head[kept:]
        self.flush()
        self._seed, self._entries_start = xxhash.xxh3_64_intdigest(head), len(head)

    def add(self, entry: Entry) -> None:
        packed = _ENTRY.pack(*entry)
        self._unwritten += packed + xxhash.xxh3_64_digest(packed, self._seed)

    def flush(self) -> None:
        while self._unwritten:
            del self._unwritten[: os.write(self._descriptor, self._unwritten)]

    def take_entries(self, tile_count: int) -> NDArray[np.uint64]:
        """A row for each tile, with the fields of `Entry`. The size is 0 where none is sound."""
        rows = np.zeros((tile_count, len(Entry._fields)), np.uint64)
        with open(self._descriptor, "rb", closefd=False) as file:
            file.seek(self._entries_start)
            while len(data := file.read(_ENTRY_SIZE)) == _ENTRY_SIZE:
                entry = Entry(*_ENTRY.unpack_from(data))
                check = xxhash.xxh3_64_digest(data[: _ENTRY.size], self._seed)
                if data.endswith(check) and entry.tile < tile_count:
                    rows[entry.tile] = entry
            # A torn entry would put all later ones out of step.
            os.ftruncate(self._descriptor, file.tell() - len(data))
        return rows

    def remove(self, job: JobMark | None) -> None:
        """Unless it has become another job's, as it can where there are no locks."""
        with contextlib.suppress(FileNotFoundError):
            same_file = os.path.samestat(os.fstat(self._descriptor), os.stat(self.path))
            found = self._read_head()
            if same_file and (found is None or (job and found.token == job.token)):
                os.unlink(self.path)

    def close(self) -> None:
        _locked.discard(self._descriptor)
        os.close(self._descriptor)

    def _read_head(self) -> JobMark | None:
        with open(self._descriptor, "rb", closefd=False) as file:
            file.seek(0)
            magic, line = file.read(len(_MAGIC)), file.readline(_LONGEST_HEAD)
        if not _MAGIC.startswith(magic):
            raise UsageError(
                f"{self.path} is in the way, and is not our journal; move or remove it"
            )
        try:
            job = JobMark(**json.loads(line))
            if not (re.fullmatch("[0-9a-f]{8}", job.token) and isinstance(job.identity, dict)):
                return None
        except (ValueError, TypeError):
            return None
        self._seed, self._entries_start = xxhash.xxh3_64_intdigest(magic + line), len(magic + line)
        return job


def _open_locked(path: str, output_name: str) -> int:
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            # Without locks two runs still never mix, because only the later keeps the file's name.
            if error.errno in (errno.EWOULDBLOCK, errno.EACCES):
                os.close(descriptor)
                raise UsageError(
                    f"another run is writing {output_name}; wait for it, or if one mpirun or srun "
                    "started both, add --mpi"
                ) from None
        # The run that held the lock may have removed the file that we opened.
        with contextlib.suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                _locked.add(descriptor)
                return descriptor
        os.close(descriptor)
