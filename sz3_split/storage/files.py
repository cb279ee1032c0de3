"""Files that any process of a job can read or write, given a pickled copy of the handle."""

import errno
import functools
import os
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import numpy as np
import xxhash

from sz3_split.arrays import Array, Bytes, to_host
from sz3_split.core.binding.files import Buffer, map_if_in_memory, read_runs, write_runs
from sz3_split.errors import Error, InterruptedJobError, StorageError
from sz3_split.storage.runs import Extent, Runs

_SMALLEST_STRIPE = _PIECE_BYTES = 4 << 20
# A plain write takes half the time of one through a mapping, but only one runs at a time.
_MOST_WRITERS_IN_TURN = 2


@contextmanager
def explained(action: str) -> Iterator[None]:
    """Turns an OSError into "cannot <action>: <reason>"."""
    try:
        yield
    except OSError as error:
        if isinstance(error, Error):
            raise
        failure = StorageError(f"cannot {action}: {error.strerror or error}")
        failure.errno = error.errno
        raise failure from error


def sync(path: str) -> None:
    """Puts a file on the disk, or a folder with all that is in it."""
    if os.path.isdir(path):
        for name in os.listdir(path):
            sync(os.path.join(path, name))
        sync_names_in(path)
        return
    with open(path, "rb") as file:
        os.fsync(file)


def sync_names_in(folder: str) -> None:
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:
        return  # A folder that can be written and not read cannot be synced either.
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


def set_mode(path: str, mode: int) -> None:
    """From that of a file. Whoever may read a folder may also enter it, and we may replace it."""
    mode = mode & 0o777 | 0o600
    os.chmod(path, mode | (mode & 0o444) >> 2 if os.path.isdir(path) else mode)


class Sink(Protocol):
    """Where a job's results go."""

    @property
    def portable(self) -> bool:
        """Whether other processes can write to it."""

    @property
    def stripe(self) -> int:
        """Of several writers, number `n` owns stripe `n`, and so on in turn."""

    def write(self, extent: Extent) -> None: ...

    def finish(self) -> None:
        """Called once by every writer, after its last write."""


class _Handle:
    """Opens its file when first used, in whichever process that is."""

    def _prepare(self, path: str, flags: int) -> None:
        self.path = os.path.abspath(path)
        self._flags = flags
        self._descriptor: int | None = None
        self._opening = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_descriptor": None, "_opening": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state | {"_opening": threading.Lock()}

    def __del__(self) -> None:
        # A library's thread may hold it until Python has cleared its modules away.
        if os is not None:
            self.close()

    def descriptor(self) -> int:
        # An open file needs no lock, so a fork cannot leave its child with one that is held.
        if self._descriptor is None:
            with self._opening:
                if self._descriptor is None:
                    self._descriptor = os.open(self.path, self._flags)
        return self._descriptor

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)


class Version(NamedTuple):
    """What tells one state of a file from another."""

    size: int
    modified: int
    inode: int
    changed: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Version":
        return cls(status.st_size, status.st_mtime_ns, status.st_ino, status.st_ctime_ns)

    @property
    def stamp(self) -> int:
        """Any write changes it, even one after which the modification time is set back."""
        return xxhash.xxh3_64_intdigest(ascii(self).encode())


class Status(NamedTuple):
    """What an output takes over from its input."""

    accessed: int
    modified: int
    mode: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Status":
        return cls(status.st_atime_ns, status.st_mtime_ns, stat.S_IMODE(status.st_mode))


class Readable(Protocol):
    """A file, or a container's skeleton of one."""

    name: str

    @property
    def size(self) -> int: ...

    def read(self, offset: int, length: int) -> Bytes: ...


class InputFile(_Handle):
    is_local = True
    portable = True
    """Whether a pickled copy can be read."""

    def __init__(self, path: str, name: str | None = None, origin: str | None = None) -> None:
        # O_NONBLOCK means nothing for a file, and keeps a pipe from blocking the open.
        self._prepare(path, os.O_RDONLY | os.O_NONBLOCK)
        self.name = name or path
        self.origin = origin or self.path
        """The stream that this is a copy of, or else its own path."""
        with explained(f"read {self.name}"):
            status = os.fstat(self.descriptor())
            if stat.S_ISDIR(status.st_mode):
                raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
            if not stat.S_ISREG(status.st_mode):
                raise OSError("it is not a regular file")
        self.version = Version.of(status)

    @property
    def size(self) -> int:
        return self.version.size

    @property
    def status(self) -> Status:
        return Status.of(os.fstat(self.descriptor()))

    @property
    def source(self) -> Any:
        """What opens it again."""
        return self.path

    def reopened(self) -> "InputFile":
        """A handle that stays open if this one is closed."""
        return InputFile(self.path, self.name)

    @property
    def paths(self) -> list[str]:
        """What an output must not replace."""
        return [self.origin]

    def read_into(self, runs: Runs, out: Buffer) -> None:
        try:
            with explained(f"read {self.name}"):
                read_runs(self.descriptor(), out, *runs)
        except EOFError:
            raise StorageError(
                f"{self.name} became shorter than its {self.size} bytes while it was being read"
            ) from None

    def read(self, offset: int, length: int) -> Bytes:
        """Stops at the end of the file."""
        out = np.empty(max(min(length, self.size - offset), 0), np.uint8)
        if out.size:
            self.read_into(Runs.single(offset, out.size), out)
        return out

    def pieces(self, start: int = 0, size: int | None = None) -> Iterator[Bytes]:
        """All of it, or a part, in bounded memory."""
        end = self.size if size is None else start + size
        return (
            self.read(at, min(_PIECE_BYTES, end - at)) for at in range(start, end, _PIECE_BYTES)
        )

    def drop_from_cache(self) -> None:
        """So that what is read next comes from the disk."""
        with explained(f"read {self.name}"):
            os.posix_fadvise(self.descriptor(), 0, 0, os.POSIX_FADV_DONTNEED)

    def check_unchanged(self) -> None:
        # Opening it anew makes NFS ask the server.
        again = self.reopened()
        again.close()
        if again.version == self.version:
            return
        if again.version._replace(changed=self.version.changed) == self.version:
            # Perhaps only a chmod or a new link. Resuming checks the content, and saves the work.
            raise InterruptedJobError(f"the status of {self.name} changed while it was being read")
        raise StorageError(
            f"{self.name} changed while it was being read; run again once nothing writes to it"
        )


class OutputFile(_Handle):
    """An existing file. A `durable` one is on the disk once every writer has finished."""

    portable = True

    def __init__(self, path: str, name: str, *, durable: bool, writers: int = 1) -> None:
        """Give `writers` only for a file that has its full size already."""
        self._is_mapped = writers > _MOST_WRITERS_IN_TURN
        self._prepare(path, os.O_RDWR if self._is_mapped else os.O_WRONLY)
        self.name = name
        self.durable = durable
        # Lustre and GPFS give their stripe or block size here, and NFS its largest write.
        with explained(f"write {name}"):
            block = os.stat(path).st_blksize
        self.stripe = -(-_SMALLEST_STRIPE // block) * block

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_mapping"}

    @functools.cached_property
    def _mapping(self) -> Bytes | None:
        return map_if_in_memory(self.descriptor()) if self._is_mapped else None

    def close(self) -> None:
        vars(self).pop("_mapping", None)
        super().close()

    def write(self, extent: Extent) -> None:
        self.write_from(*extent)

    def write_from(self, runs: Runs, data: Buffer) -> None:
        with explained(f"write {self.name}"):
            write_runs(self.descriptor(), data, *runs, eager=self.durable, mapping=self._mapping)

    def finish(self) -> None:
        with explained(f"write {self.name}"):
            if self.durable:
                os.fsync(self.descriptor())
            # NFS reports a full disk only at a close.
            os.close(os.dup(self.descriptor()))


class OutputBuffer:
    """A sink in this process's memory."""

    portable = False
    stripe = _SMALLEST_STRIPE
    volume: Array | None = None
    """The same memory with the volume's axes, for the workers that share it."""

    def __init__(self, buffer: Bytes, volume: Array) -> None:
        self._buffer, self.volume = buffer, volume

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def write(self, extent: Extent) -> None:
        data, position = to_host(extent.data), 0
        for offset, length in zip(*(column.tolist() for column in extent.runs), strict=True):
            self._buffer[offset : offset + length] = data[position : position + length]
            position += length

    def finish(self) -> None:
        pass
