"""Moves runs of a file to a card and back, on a stream beside the one that computes."""

import contextlib
import importlib.util
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from sz3_split.arrays import NO_BYTES, Bytes, on_gpu
from sz3_split.errors import StorageError
from sz3_split.gpu import runtime, tiles
from sz3_split.gpu.card import Card
from sz3_split.storage.files import InputFile, OutputFile, Sink
from sz3_split.storage.runs import Extent, Runs

KVIKIO_VARIABLE = "SZ3_SPLIT_KVIKIO"

# A whole batch, since the readers idle while Python goes from one buffer to the next.
_LARGEST_BUFFER = 512 << 20
# What one thread reads or writes at a time.
_READ_GRAIN, _WRITE_GRAIN = 1 << 20, 2 << 20
_MOST_THREADS = 16
# More would only take cores and the GIL from the readers.
_HANDS = 2


def _threads() -> int:
    """One reads the page cache at a tenth of the speed of the bus. The worker needs a core."""
    return min(max(len(os.sched_getaffinity(0)) - 1, 1), _MOST_THREADS)


class _PinnedBuffer:
    def __init__(self) -> None:
        self._memory = NO_BYTES
        self.last_copy: Any = None
        """An event."""

    def take(self, size: int) -> Bytes:
        if self.last_copy:
            self.last_copy.synchronize()
        if self._memory.size < size:
            self._memory = tiles.pinned(size)
        return self._memory[:size]


class Conveyor:
    """One worker's. It fills one pinned buffer while the other empties."""

    def __init__(self, card: Card) -> None:
        self.card = card
        self.paths: set[str] = set()
        """Those that data has really taken, in words."""
        self.hands = ThreadPoolExecutor(_HANDS)
        """For the host's work on coded bytes, which one core does slower than the card codes."""
        self._stream = runtime.cupy().cuda.Stream(non_blocking=True)
        self._buffers = deque(_PinnedBuffer() for _ in range(2))
        self._arrivals: deque[Any] = deque()

    def read(self, file: InputFile, runs: Runs) -> Any:
        """The bytes may still be on their way. Call `await_read` before using them."""
        self.paths.add("threaded reads into pinned buffers")
        if runs.lengths.max() > _READ_GRAIN:
            runs = runs.cut(_READ_GRAIN)
        with self.card.finishing():
            data = tiles.empty((runs.nbytes,), np.dtype(np.uint8))
            for piece_runs, piece in Extent(runs, data).pieces(_LARGEST_BUFFER):
                self._buffers.rotate()
                staged = self._buffers[0].take(piece.size)
                file.read_into(piece_runs, staged, _threads())
                piece.set(staged, self._stream)  # type: ignore[attr-defined]
                self._buffers[0].last_copy = self._stream.record()
            self._arrivals.append(self._buffers[0].last_copy)
        return data

    def await_read(self) -> None:
        """Makes the current stream wait for the oldest read that it has not waited for."""
        if self._arrivals:
            runtime.cupy().cuda.get_current_stream().wait_event(self._arrivals.popleft())

    def write(self, file: OutputFile, extent: Extent) -> None:
        self.paths.add("threaded writes from pinned buffers")
        with self.card.finishing():
            for runs, piece in tiles.in_file_order(extent).pieces(_LARGEST_BUFFER):
                staged = self._buffers[0].take(piece.size)
                piece.get(self._stream, out=staged)  # type: ignore[attr-defined]
                file.write(Extent(runs.cut(_WRITE_GRAIN), staged), _threads())

    def sink_for(self, file: OutputFile) -> Sink:
        return _StreamedFile(file, self)

    def close(self) -> None:
        self.hands.shutdown()
        self._stream.synchronize()


class _KvikioConveyor(Conveyor):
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


def make_conveyor(card: Card) -> Conveyor:
    wanted = os.environ.get(KVIKIO_VARIABLE) != "0" and importlib.util.find_spec("kvikio")
    return _KvikioConveyor(card) if wanted else Conveyor(card)


class _StreamedFile:
    """A file as a sink for extents that are on the card."""

    portable = False

    def __init__(self, file: OutputFile, conveyor: Conveyor) -> None:
        self._file, self._conveyor = file, conveyor
        self.stripe, self.finish = file.stripe, file.finish

    def write(self, extent: Extent) -> None:
        if on_gpu(extent.data):
            self._conveyor.write(self._file, extent)
        else:
            self._file.write(extent)


class GpuBuffer:
    """A caller's array on a card, as a sink."""

    portable = False
    stripe = _LARGEST_BUFFER

    def __init__(self, array: Any, card: Card) -> None:
        self._array, self.card = array, card

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def write(self, extent: Extent) -> None:
        with self.card.finishing():
            tiles.scatter(extent, self._array)

    def finish(self) -> None:
        pass
