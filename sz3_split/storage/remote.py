"""Containers that are no local file: at a URL, through fsspec, or behind a file object.

Neither is watched for changes. The index holds a mark of each record's checksum, so a record of a
container that has taken this one's place is refused as it is read.
"""

import contextlib
import functools
import io
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sz3_split.arrays import Bytes, as_bytes
from sz3_split.core.binding.files import Buffer
from sz3_split.errors import Error, StorageError, UsageError
from sz3_split.storage import http, streams, waiting
from sz3_split.storage.files import InputFile, Version, explained
from sz3_split.storage.runs import Runs

# So much of each end is fetched at once. It usually holds the header, and the index.
_END_BYTES = 16 << 10
# A request that fails is made again, so none should be long.
_LONGEST_REQUEST = 32 << 20
_REQUESTS_AT_ONCE = 64
_SECONDS_BEFORE_RETRIES = (0.1, 0.5, 2.0)
_LONGEST_RETRY_AFTER = 120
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


class _Request(NamedTuple):
    offset: int
    out: Bytes


class UrlFile(_RemoteFile):
    """Runs that touch are one request, and the requests of a read are made together."""

    def __init__(self, url: str) -> None:
        # A password or a signature must not reach a message.
        super().__init__(url, re.sub(r"(?<=://)[^/?]*@|\?.*", "", url))
        self._caches: dict[int, Any] = {}
        """By process, the file system of a chain such as simplecache::."""
        self.version = Version(self._fetch_size(), 0, 0, 0)
        length = min(self.size, _END_BYTES)
        self._ends = [_Request(at, np.empty(length, np.uint8)) for at in {0, self.size - length}]
        self._fetch([end for end in self._ends if length])

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_caches": {}}

    def read_into(self, runs: Runs, out: Buffer) -> None:
        assert isinstance(out, np.ndarray)
        wanted, done = [], 0
        for offset, length in np.transpose(runs.coalesced().cut(_LONGEST_REQUEST)).tolist():
            part, done = out[done : done + length], done + length
            for start, held in self._ends:
                if start <= offset and offset + length <= start + held.size:
                    part[...] = held[offset - start :][:length]
                    break
            else:
                wanted.append(_Request(offset, part))
        self._fetch(wanted)

    def _located(self) -> tuple[Any, str]:
        """fsspec keeps a file system for each thread. Threads share a cache, to fill it once."""
        try:
            import fsspec

            system, path = fsspec.core.url_to_fs(self._source, **http.fsspec_options(self._source))
        except ImportError as error:
            raise UsageError(
                f"cannot read {self.name}: {error}; pip install 'sz3_split[remote]' serves HTTP, "
                "and other protocols need fsspec's package for them"
            ) from None
        except ValueError as error:
            raise UsageError(f"cannot read {self.name}: {error}") from None
        if _is_cache(system):
            system = self._caches.setdefault(os.getpid(), system)
        return system, path

    def _fetch_size(self) -> int:
        retries = _Retries(self.name)
        while True:
            try:
                system, path = self._located()
                if getattr(system, "local_file", False):
                    self.origin = path
                return waiting.wait_for(functools.partial(_size_of, system, path))
            except Exception as error:  # Each protocol's library has its own.
                retries.wait_after(error)

    def _fetch(self, wanted: list[_Request]) -> None:
        retries = _Retries(self.name)
        while wanted:
            asked, wanted = wanted[:_REQUESTS_AT_ONCE], wanted[_REQUESTS_AT_ONCE:]
            failures = []
            for (offset, out), reply in zip(asked, self._replies(asked), strict=True):
                if isinstance(reply, Exception):
                    failures.append(reply)
                    reply = b""
                elif not 0 < len(reply) <= out.size:
                    failures.append(OSError(f"a request for {out.size} bytes brought {len(reply)}"))
                    reply = b""
                else:
                    out[: len(reply)] = as_bytes(reply)
                    retries = _Retries(self.name)
                # A server may send less than was asked for.
                if len(reply) < out.size:
                    wanted.insert(0, _Request(offset + len(reply), out[len(reply) :]))
            if failures:
                retries.wait_after(max(failures, key=http.seconds_asked_for))

    def _replies(self, asked: list[_Request]) -> list[bytes | Exception]:
        system, path = self._located()
        starts, ends = [at for at, _ in asked], [at + out.size for at, out in asked]

        def request() -> list[bytes | Exception]:
            replies: list[bytes | Exception]
            try:
                replies = system.cat_ranges([path] * len(asked), starts, ends)
            except Exception as error:
                replies = [error] * len(asked)
            return replies

        def request_through_cache() -> list[bytes | Exception]:
            # blockcache:: notes a block as present before it arrives. It would serve zeros to
            # another thread, and after a failure.
            with self._opening:
                replies = request()
                if failures := [reply for reply in replies if isinstance(reply, Exception)]:
                    system.pop_from_cache(path)
                    return [failures[0]] * len(asked)
                return replies

        return waiting.wait_for(request_through_cache if _is_cache(system) else request)


def _is_cache(system: Any) -> bool:
    return hasattr(type(system), "pop_from_cache")


def _size_of(system: Any, path: str) -> int:
    """It opens the file, since a cache may know a size that its server does not give."""
    with system.open(path, "rb") as file:
        try:
            return int(file.seek(0, os.SEEK_END))
        except ValueError as error:
            raise http.NoRangesError from error


class _Retries:
    """The failures since the last bytes arrived."""

    def __init__(self, name: str) -> None:
        self._name, self._pauses = name, list(_SECONDS_BEFORE_RETRIES)

    def wait_after(self, failure: Exception) -> None:
        """Wait until the next try is due, or raise if there is to be none."""
        if isinstance(failure, Error):
            raise failure
        # fsspec calls every failure to get a size over HTTP a missing file.
        cause = failure.__cause__ if isinstance(failure, FileNotFoundError) else None
        error = cause or failure
        asked_for = http.seconds_asked_for(error)
        if not self._pauses or _is_final(error) or asked_for > _LONGEST_RETRY_AFTER:
            raise StorageError(f"cannot read {self._name}: {_reason(error)}") from failure
        waiting.pause(max(self._pauses.pop(0), asked_for))
        if isinstance(error, TimeoutError):
            # Such a try takes long, so one more is enough.
            self._pauses.clear()


def _is_final(error: BaseException) -> bool:
    if status := http.status_of(error):
        return status < 500 and status not in _PASSING_STATUSES
    return isinstance(
        error, FileNotFoundError | PermissionError | IsADirectoryError | http.NoRangesError
    )


def _reason(error: BaseException) -> str:
    """Without the URL, which the library's own words may hold."""
    if status := http.status_of(error):
        answer = f"the server answers {status} {getattr(error, 'message', '')}".rstrip()
        seconds = http.seconds_asked_for(error)
        return f"{answer}; try again in {seconds:.0f} s" if seconds > 0 else answer
    if isinstance(error, TimeoutError):
        return f"it timed out, as HTTP does after {http.SECONDS_OF_SILENCE} s of silence"
    if isinstance(error, FileNotFoundError):
        return "there is no such file"
    return re.sub(r"\w+://\S+", "it", str(error)) or type(error).__name__
