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
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from sz3_split.arrays import Array, as_bytes, on_gpu
from sz3_split.errors import UsageError
from sz3_split.options import MPI
from sz3_split.storage.files import explained
from sz3_split.storage.streams import is_same_file

NOT_HASHED = 0

_MAGIC = b"sz3_split journal 1\n"
_ENTRY = struct.Struct("<4Q")
_CHECK_SIZE = 8
_LONGEST_HEAD = 1 << 16
_APPENDING = os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW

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

    def sealed(self, seed: int) -> bytes:
        """As the journal of this seed holds it."""
        return sealed(_ENTRY.pack(*self), seed)


def sealed(entry: bytes, seed: int) -> bytes:
    return entry + xxhash.xxh3_64_digest(entry, seed)


def entry_columns(sealed_entries: bytes | bytearray) -> NDArray[np.uint64]:
    """A row for each field of `Entry`."""
    return np.frombuffer(sealed_entries, np.uint64).reshape(-1, len(Entry._fields) + 1).T[:-1]


class Log:
    """Entries of one size, each `sealed` with the seed, that are appended to an open file."""

    def __init__(self, descriptor: int, start: int, seed: int, entry_size: int) -> None:
        self._descriptor, self._start, self.seed = descriptor, start, seed
        self._size = entry_size + _CHECK_SIZE
        self._unwritten = bytearray()

    @property
    def is_empty(self) -> bool:
        return os.fstat(self._descriptor).st_size < self._start + self._size

    def add(self, sealed_entries: bytes) -> None:
        self._unwritten += sealed_entries

    def flush(self) -> None:
        while self._unwritten:
            del self._unwritten[: os.write(self._descriptor, self._unwritten)]

    def sound_entries(self) -> Iterator[bytes]:
        """Those that an earlier run wrote, without their seals."""
        with open(self._descriptor, "rb", closefd=False) as file:
            file.seek(self._start)
            while len(data := file.read(self._size)) == self._size:
                if sealed(data[:-_CHECK_SIZE], self.seed) == data:
                    yield data[:-_CHECK_SIZE]
            # A torn entry would put all later ones out of step.
            os.ftruncate(self._descriptor, file.tell() - len(data))


@contextlib.contextmanager
def opened_log(path: str, seed: int, entry_size: int) -> Iterator[Log]:
    """In a file of its own, which is made if need be."""
    with explained(f"write {path}"):
        descriptor = os.open(path, _APPENDING, 0o666)
    try:
        yield Log(descriptor, 0, seed, entry_size)
    finally:
        os.close(descriptor)


def hash_of(data: Array, seed: int = 0) -> int:
    """Data that never comes to the host is not hashed. To check it, it is coded again."""
    if on_gpu(data):
        return NOT_HASHED
    # Unlike the function for one call, `update` frees the GIL in every release of xxhash.
    hasher = xxhash.xxh3_64(seed=seed)
    hasher.update(as_bytes(np.ascontiguousarray(data)).data)
    return hasher.intdigest()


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
        self._use_head(b"")
        try:
            self.earlier = self._read_head()
        except BaseException:
            self.close()
            raise

    def begin(self, job: JobMark) -> None:
        head = _MAGIC + json.dumps(job._asdict()).encode() + b"\n"
        # The magic stays, so that a kill cannot leave an empty file, which would not pass for ours.
        kept = min(os.fstat(self._descriptor).st_size, len(_MAGIC))
        os.ftruncate(self._descriptor, kept)
        self._use_head(head)
        self.log.add(head[kept:])
        self.log.flush()

    def take_entries(self, tile_count: int) -> NDArray[np.uint64]:
        """A row for each tile, with the fields of `Entry`. The size is 0 where none is sound."""
        rows = np.zeros((tile_count, len(Entry._fields)), np.uint64)
        for entry in map(_ENTRY.unpack, self.log.sound_entries()):
            if entry[0] < tile_count:
                rows[entry[0]] = entry
        return rows

    def _use_head(self, head: bytes) -> None:
        self.log = Log(self._descriptor, len(head), xxhash.xxh3_64_intdigest(head), _ENTRY.size)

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
        self._use_head(magic + line)
        return job


def _open_locked(path: str, output_name: str) -> int:
    while True:
        descriptor = os.open(path, _APPENDING, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            # Without locks two runs still never mix, because only the later keeps the file's name.
            if error.errno in (errno.EWOULDBLOCK, errno.EACCES):
                os.close(descriptor)
                raise UsageError(
                    f"another run is writing {output_name}; wait for it, or if one mpirun or srun "
                    f"started both, add {MPI}"
                ) from None
        # The run that held the lock may have removed the file that we opened.
        with contextlib.suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                _locked.add(descriptor)
                return descriptor
        os.close(descriptor)
