"""Moves runs of a file to a card and back, beside the thread that computes."""

import contextlib
import functools
import importlib.util
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from sz3_split.arrays import Bytes, on_gpu
from sz3_split.errors import StorageError
from sz3_split.gpu import tiles
from sz3_split.gpu.card import Card
from sz3_split.gpu.staging import StagingBuffers
from sz3_split.storage.files import InputFile, OutputFile, Sink
from sz3_split.storage.runs import Extent, Runs, starts_of

KVIKIO_VARIABLE = "SZ3_SPLIT_KVIKIO"

_MOST_THREADS = 16
# More would only take cores and the GIL from the readers.
_POOL_THREADS = 3


def _threads() -> int:
    """One reads the page cache at a tenth of the speed of the bus."""
    cores = len(os.sched_getaffinity(0))
    # The worker needs a core, and its pool about one for every seven readers.
    return min(max(cores - 1 - cores // 8, 1), _MOST_THREADS)


class FileTransfer:
    """One worker's."""

    def __init__(self, card: Card) -> None:
        self.card = card
        self.paths: set[str] = set()
        """Those that data has really taken, in words."""
        self.thread_pool = ThreadPoolExecutor(_POOL_THREADS)
        """For the host's work on coded bytes, which one core does slower than the card codes."""

    @functools.cached_property
    def _staging(self) -> StagingBuffers:
        return StagingBuffers(_threads())

    def read(self, file: InputFile, runs: Runs) -> Any:
        self.paths.add("threaded reads into pinned buffers")
        with self.card.finishing():
            data = tiles.empty((runs.nbytes,), np.dtype(np.uint8))
            file.read_into(runs, self._staging.way_to(data))
        return data

    def read_pinned(self, file: InputFile, runs: Runs) -> Bytes:
        """To the host, where fresh pages would take longer than the card takes to decode them."""
        with self.card.finishing():
            data = tiles.pinned(runs.nbytes)
        singles = map(Runs.single, *(column.tolist() for column in runs))
        list(
            self.thread_pool.map(
                file.read_into, singles, np.split(data, starts_of(runs.lengths)[1:])
            )
        )
        return data

    def write(self, file: OutputFile, extent: Extent) -> None:
        self.paths.add("threaded writes from pinned buffers")
        with self.card.finishing():
            runs, data = tiles.in_file_order(extent)
            file.write_from(runs, self._staging.way_to(data))

    def sink_for(self, file: OutputFile) -> Sink:
        return _StreamedFile(file, self)

    def close(self) -> None:
        self.thread_pool.shutdown()


class _KvikioFileTransfer(FileTransfer):
    """KvikIO uses GPUDirect Storage where it can, and otherwise its own pinned buffers."""

    _opening = threading.Lock()

    def __init__(self, card: Card) -> None:
        super().__init__(card)
        self._files: dict[str, Any] = {}

    def read(self, file: InputFile, runs: Runs) -> Any:
        with _explained(f"read {file.name}"), self.card.finishing():
            start = self._open(file.path, "r").pread
            return tiles.from_file_order(runs, lambda extent: _move(start, extent))

    def write(self, file: OutputFile, extent: Extent) -> None:
        with _explained(f"write {file.name}"), self.card.finishing():
            _move(self._open(file.path, "r+").pwrite, tiles.in_file_order(extent))

    def close(self) -> None:
        super().close()
        for file in self._files.values():
            file.close()

    def _open(self, path: str, mode: str) -> Any:
        with self._opening:
            if path not in self._files:
                self._files[path], way = _open_with_kvikio(path, mode)
                self.paths.add(way)
            return self._files[path]


def _open_with_kvikio(path: str, mode: str) -> tuple[Any, str]:
    """Left to itself, KvikIO would give up on cuFile without saying so."""
    # It reads these when it loads. Its own defaults are too few threads for a fast disk, and POSIX
    # writes that wait for the disk.
    os.environ.setdefault("KVIKIO_NTHREADS", str(_threads()))
    os.environ.setdefault("KVIKIO_AUTO_DIRECT_IO_WRITE", "0")
    import kvikio
    import kvikio.defaults

    if not kvikio.defaults.is_compat_mode_preferred():
        with (
            contextlib.suppress(RuntimeError),
            kvikio.defaults.set("compat_mode", kvikio.CompatMode.OFF),
        ):
            return kvikio.CuFile(path, mode), "KvikIO with cuFile"
    with kvikio.defaults.set("compat_mode", kvikio.CompatMode.ON):
        return kvikio.CuFile(path, mode), "KvikIO's POSIX path, without GPUDirect Storage"


@contextlib.contextmanager
def _explained(action: str) -> Iterator[None]:
    try:
        yield
    except (ImportError, RuntimeError) as error:
        raise StorageError(
            f"cannot {action} through KvikIO ({error}); {KVIKIO_VARIABLE}=0 does without it"
        ) from error


def _move(start: Callable[..., Any], extent: Extent) -> None:
    def finish(future: Any, length: int) -> None:
        if future.get() != length:
            raise RuntimeError("the file ended early")

    position = 0
    # Even after a failure, every transfer must end before its memory is freed.
    with contextlib.ExitStack() as transfers:
        for offset, length in zip(*(column.tolist() for column in extent.runs), strict=True):
            part = extent.data[position : position + length]
            transfers.callback(finish, start(part, length, offset), length)
            position += length


def make_transfer(card: Card) -> FileTransfer:
    wanted = os.environ.get(KVIKIO_VARIABLE) != "0" and importlib.util.find_spec("kvikio")
    return _KvikioFileTransfer(card) if wanted else FileTransfer(card)


class _StreamedFile:
    """A file as a sink for extents that are on the card."""

    portable = False

    def __init__(self, file: OutputFile, transfer: FileTransfer) -> None:
        self._file, self._transfer = file, transfer
        self.stripe, self.finish = file.stripe, file.finish

    def write(self, extent: Extent) -> None:
        if on_gpu(extent.data):
            self._transfer.write(self._file, extent)
        else:
            self._file.write(extent)


class GpuBuffer:
    """A caller's array on a card, as a sink."""

    portable = False
    stripe = 512 << 20

    def __init__(self, array: Any, card: Card) -> None:
        self._array, self.card = array, card

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def write(self, extent: Extent) -> None:
        with self.card.finishing():
            tiles.scatter(extent, self._array)

    def finish(self) -> None:
        pass
