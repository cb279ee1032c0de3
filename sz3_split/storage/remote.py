"""Containers that are no local file: at a URL, through fsspec, or behind a file object.

Neither is watched for changes. The index holds a mark of each record's checksum, so a record of a
container that has taken this one's place is refused as it is read.
"""

import contextlib
import io
import os
import re
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sz3_split.arrays import as_bytes
from sz3_split.core.binding.files import Buffer
from sz3_split.errors import StorageError, UsageError
from sz3_split.storage import streams
from sz3_split.storage.files import InputFile, Version, explained
from sz3_split.storage.runs import Runs

# So much of each end is fetched at once. It usually holds the header, and the index.
_END_BYTES = 16 << 10
# A request that fails is made again, so none should be long.
_LONGEST_REQUEST = 32 << 20
_SECONDS_BEFORE_RETRIES = (0.1, 0.5, 2.0)
# Of the statuses under 500, only a time-out and a limit on the rate may pass.
_PASSING_STATUSES = (408, 429)


def is_url(source: object) -> bool:
    """fsspec also takes chains, such as simplecache::s3://bucket/key."""
    if not isinstance(source, str) or os.path.lexists(source):
        return False
    return re.match(r"([a-z][\w+.-]*::)*[a-z][\w+.-]*://", source) is not None


def is_file_object(source: object) -> bool:
    return hasattr(source, "read") and hasattr(source, "seek")


def container_file(source: Any) -> InputFile:
    """`source` is a path, a URL or a file object."""
    if is_file_object(source):
        return ObjectFile(source)
    return UrlFile(source) if is_url(source) else InputFile(source)


def opened_container_file(source: Any) -> contextlib.AbstractContextManager[InputFile]:
    """This also takes a pipe."""
    if is_file_object(source) or is_url(source):
        return contextlib.nullcontext(container_file(source))
    return streams.opened_input(source)


class _RemoteFile(InputFile):
    is_local = False

    def __init__(self, source: Any, name: str) -> None:
        self._prepare(name, os.O_RDONLY)
        self._source = source
        self.name = self.path = self.origin = name

    @property
    def source(self) -> Any:
        return self._source

    def reopened(self) -> InputFile:
        return self

    def check_unchanged(self) -> None:
        pass


class ObjectFile(_RemoteFile):
    """The object stays the caller's, and open. Only this process can read it."""

    portable = False

    def __init__(self, source: Any) -> None:
        name = getattr(source, "name", None)
        super().__init__(source, name if isinstance(name, str) else "the file object")
        if isinstance(source, io.TextIOBase):
            raise UsageError(f'{self.name} is open for text; open it with "rb"')
        with self._explained():
            source.seek(0, os.SEEK_END)
            self.version = Version(source.tell(), 0, 0, 0)
        # By this, an output that is the same file is noticed.
        with contextlib.suppress(AttributeError, OSError):
            self.origin = f"/dev/fd/{source.fileno()}"

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_source": None}

    def read_into(self, runs: Runs, out: Buffer) -> None:
        assert isinstance(out, np.ndarray)
        if self._source is None:
            raise UsageError(f"another process cannot read {self.name}; give a path or a URL")
        done = 0
        with self._opening, self._explained():
            for offset, length in np.transpose(runs.coalesced()).tolist():
                self._source.seek(offset)
                end = done + length
                while done < end:
                    if not (data := self._source.read(end - done)):
                        raise OSError(f"it ends before its {self.size} bytes")
                    out[done : done + len(data)] = as_bytes(data)
                    done += len(data)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        with explained(f"read {self.name}"):
            try:
                yield
            except OSError:
                raise
            except Exception as error:  # The object may be of any library.
                raise OSError(_reason(error)) from error


class UrlFile(_RemoteFile):
    """Runs that touch are one request, and the requests of a read are made together."""

    def __init__(self, url: str) -> None:
        # A password or a signature must not reach a message.
        super().__init__(url, re.sub(r"(?<=://)[^/?]*@|\?.*", "", url))
        self._ends: dict[int, bytes] = {}
        """By their offsets."""
        self._retried(self._fetch_tail)
        if self.size > _END_BYTES:
            self._ends[0] = self.read(0, _END_BYTES).tobytes()

    def read_into(self, runs: Runs, out: Buffer) -> None:
        assert isinstance(out, np.ndarray)
        wanted, done = {}, 0
        for offset, length in np.transpose(runs.coalesced().cut(_LONGEST_REQUEST)).tolist():
            part, done = out[done : done + length], done + length
            for start, held in self._ends.items():
                if start <= offset and offset + length <= start + len(held):
                    part[...] = as_bytes(held)[offset - start :][:length]
                    break
            else:
                wanted[done] = offset, part
        if wanted:
            self._retried(lambda: self._fetch(wanted))

    def _located(self) -> tuple[Any, str]:
        """fsspec keeps one file system for each process, so this holds none itself."""
        try:
            import fsspec

            system, path = fsspec.core.url_to_fs(self._source)
        except ImportError as error:
            raise UsageError(
                f"cannot read {self.name}: {error}; pip install 'sz3_split[remote]' serves HTTP, "
                "and other protocols need fsspec's package for them"
            ) from None
        except ValueError as error:
            raise UsageError(f"cannot read {self.name}: {error}") from None
        return system, path

    def _fetch_tail(self) -> None:
        system, path = self._located()
        if getattr(system, "local_file", False):
            self.origin = path
        # Unlike a plain request, a file gives up early if the server sends all that it has.
        with system.open(path, "rb", cache_type="none") as file:
            try:
                size = file.seek(0, os.SEEK_END)
                start = file.seek(max(size - _END_BYTES, 0))
                tail = file.read(size - start)
            except ValueError as error:
                raise StorageError(
                    f"cannot read {self.name}: its server does not send parts of a file; "
                    "download it first"
                ) from error
        _require_length(tail, size - start)
        self.version, self._ends[start] = Version(size, 0, 0, 0), tail

    def _fetch(self, wanted: dict[int, tuple[int, Any]]) -> None:
        """Each is an offset and the bytes to fill. Those that arrive are taken off."""
        system, path = self._located()
        starts, ends = zip(*((at, at + part.size) for at, part in wanted.values()), strict=True)
        replies = system.cat_ranges([path] * len(wanted), list(starts), list(ends))
        failure = None
        for (key, (_, part)), reply in zip(list(wanted.items()), replies, strict=True):
            try:
                if isinstance(reply, Exception):
                    raise reply
                _require_length(reply, part.size)
            except Exception as error:
                failure = error
            else:
                part[...] = as_bytes(reply)
                del wanted[key]
        if failure:
            raise failure

    def _retried(self, attempt: Callable[[], None]) -> None:
        for pause in (*_SECONDS_BEFORE_RETRIES, None):
            try:
                attempt()
                return
            except (StorageError, UsageError):
                raise
            except Exception as error:  # Each protocol's library has its own.
                # fsspec calls every failure to get a size over HTTP a missing file.
                cause = error.__cause__ if isinstance(error, FileNotFoundError) else None
                if pause is None or _is_final(cause or error):
                    reason = _reason(cause or error)
                    raise StorageError(f"cannot read {self.name}: {reason}") from error
                time.sleep(pause)


def _require_length(reply: bytes, length: int) -> None:
    if len(reply) != length:
        raise OSError(f"a request for {length} bytes brought {len(reply)}")


def _is_final(error: BaseException) -> bool:
    if isinstance(status := getattr(error, "status", None), int):
        return status < 500 and status not in _PASSING_STATUSES
    return isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError)


def _reason(error: BaseException) -> str:
    """Without the URL, which the library's own words may hold."""
    if isinstance(status := getattr(error, "status", None), int):
        return f"the server answers {status} {getattr(error, 'message', '')}".rstrip()
    if isinstance(error, FileNotFoundError):
        return "there is no such file"
    return re.sub(r"\w+://\S+", "it", str(error)) or type(error).__name__
