"""Moves runs of a file to a card and back, on threads that each have a stream and a pinned buffer.

One thread copies out of the page cache at a tenth of the speed of the bus.
"""

import contextlib
import functools
import importlib.util
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np

from sz3_split.arrays import NO_BYTES, Bytes, on_gpu
from sz3_split.errors import StorageError
from sz3_split.gpu import runtime, tiles
from sz3_split.gpu.card import Card
from sz3_split.storage.files import InputFile, OutputFile, Sink
from sz3_split.storage.runs import Extent, Runs

KVIKIO_VARIABLE = "SZ3_SPLIT_KVIKIO"

_PIECE = 4 << 20
_MOST_THREADS = 16

_this_thread = threading.local()


@functools.cache
def _threads(card: int) -> ThreadPoolExecutor:
    """Kept for the life of the process, because pinning memory is slow."""
    count = min(max(len(os.sched_getaffinity(0)), 2), _MOST_THREADS)
    return ThreadPoolExecutor(count, f"sz3_split GPU {card}")


def _pinned(size: int) -> Bytes:
    if getattr(_this_thread, "buffer", NO_BYTES).size < size:
        memory = runtime.cupy().cuda.alloc_pinned_memory(_PIECE)
        _this_thread.buffer = np.frombuffer(memory, np.uint8, _PIECE)
    buffer: Bytes = _this_thread.buffer[:size]
    return buffer


class Conveyor:
    """This one goes through pinned buffers."""

    def __init__(self, card: Card) -> None:
        self.card = card
        self.paths: set[str] = set()
        """Those that data has really taken, in words."""

    def read(self, file: InputFile, runs: Runs) -> Any:
        with self.card.finishing():
            data = tiles.empty((runs.nbytes,), np.dtype(np.uint8))
        self._in_pieces(self._reader(file), Extent(runs, data))
        return data

    def write(self, file: OutputFile, extent: Extent) -> None:
        self._in_pieces(self._writer(file), extent)

    def sink_for(self, file: OutputFile) -> Sink:
        return _StreamedFile(file, self)

    def close(self) -> None:
        pass

    def _reader(self, file: InputFile) -> Callable[[Extent], None]:
        def read(piece: Extent) -> None:
            buffer = _pinned(piece.data.size)
            file.read_into(piece.runs, buffer)
            piece.data.set(buffer)  # type: ignore[attr-defined]

        self.paths.add("threaded reads into pinned buffers")
        return read

    def _writer(self, file: OutputFile) -> Callable[[Extent], None]:
        def write(piece: Extent) -> None:
            buffer = piece.data.get(out=_pinned(piece.data.size))  # type: ignore[attr-defined]
            file.write(Extent(piece.runs, buffer))

        self.paths.add("threaded writes from pinned buffers")
        return write

    def _in_pieces(self, move: Callable[[Extent], None], extent: Extent) -> None:
        def run(piece: Extent) -> None:
            with runtime.device_errors():
                if not hasattr(_this_thread, "has_stream"):
                    runtime.use_card(self.card.number)
                    _this_thread.has_stream = True
                move(piece)
                tiles.wait()

        futures = [_threads(self.card.number).submit(run, piece) for piece in extent.pieces(_PIECE)]
        # Even after a failure, no piece may still be using the memory.
        wait(futures)
        for future in futures:
            future.result()


class _KvikioConveyor(Conveyor):
    """KvikIO uses GPUDirect Storage where it can, and otherwise its own pinned buffers."""

    _opening = threading.Lock()

    def __init__(self, card: Card) -> None:
        super().__init__(card)
        self._files: dict[str, Any] = {}

    def close(self) -> None:
        for file in self._files.values():
            file.close()

    def _reader(self, file: InputFile) -> Callable[[Extent], None]:
        action = f"read {file.name}"
        return functools.partial(_move, action, self._open(file.path, "r", action).raw_read)

    def _writer(self, file: OutputFile) -> Callable[[Extent], None]:
        action = f"write {file.name}"
        return functools.partial(_move, action, self._open(file.path, "r+", action).raw_write)

    def _open(self, path: str, mode: str, action: str) -> Any:
        with self._opening, _explained(action), self.card.finishing():
            if path not in self._files:
                self._files[path], way = _open_with_kvikio(path, mode)
                self.paths.add(way)
            return self._files[path]


def _open_with_kvikio(path: str, mode: str) -> tuple[Any, str]:
    """Left to itself, KvikIO would give up on cuFile without saying so."""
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


def _move(action: str, transfer: Callable[..., int], piece: Extent) -> None:
    position = 0
    with _explained(action):
        for offset, length in zip(*(column.tolist() for column in piece.runs), strict=True):
            if transfer(piece.data, length, offset, position) != length:
                raise RuntimeError("the file ended early")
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
    stripe = _PIECE

    def __init__(self, array: Any, card: Card) -> None:
        self._array, self.card = array, card

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def write(self, extent: Extent) -> None:
        with self.card.finishing():
            tiles.scatter(extent, self._array)

    def finish(self) -> None:
        pass
