"""A container as a lazy, read-only array."""

import functools
import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sz3_split.arrays import Bytes
from sz3_split.cache import CacheInfo, GpuTier, Score, TileCache
from sz3_split.commands.bounds import bounds_of
from sz3_split.commands.picking import pick
from sz3_split.container.reader import Container, Location, TileStore
from sz3_split.errors import UsageError
from sz3_split.execution.capacity import usable_cores
from sz3_split.formats.attributes import StoredDataset
from sz3_split.gpu.card import Card
from sz3_split.indexing import Selection, select
from sz3_split.options import DATASET, DEVICE, THREADS
from sz3_split.requests.arguments import checked, container_of, whole_number
from sz3_split.storage.remote import container_file
from sz3_split.tiles.plain import reader_for
from sz3_split.tiles.reader import Inside, TileReader

# So many bytes of records are fetched together.
_LOCAL_FETCH_BYTES, _REMOTE_FETCH_BYTES = 1 << 20, 32 << 20


def open(
    path: str | os.PathLike[str] | BinaryIO,
    *,
    dataset: str | None = None,
    device: str = "cpu",
    cache_bytes: int = 256 << 20,
    gpu_cache_bytes: int | None = None,
    eviction: str | Score = "lru",
    threads: int = 1,
) -> "Array":
    """Open a container for slicing. Only the tiles that a slice touches are decoded.

    `path` may be a URL or a file object. `dataset` picks one of several arrays.
    With `device="gpu"` slices are CuPy arrays, and up to `gpu_cache_bytes` (1 GiB) of tiles stay on
    the GPU. `eviction` is "lru", "lfu", "epoch-lru", "epoch-lfu", or a function from a `TileUse` to
    a score; the tile with the lowest goes first.
    On the host, `threads` decode a slice's tiles side by side. 0 takes every core.
    """
    checked(DEVICE, device)
    if device == "gpu":
        gpu_cache_bytes = 1 << 30 if gpu_cache_bytes is None else gpu_cache_bytes
        whole_number("gpu_cache_bytes", gpu_cache_bytes, 0)
    elif gpu_cache_bytes is not None:
        raise UsageError('gpu_cache_bytes needs device="gpu"')
    whole_number("cache_bytes", cache_bytes, 0)
    checked(DATASET, dataset)
    whole_number(THREADS, threads, 0)
    container = Container(container_file(container_of("path", path)))
    return Array(container, dataset, cache_bytes, gpu_cache_bytes, eviction, threads)


def _reopened(source: Any, fingerprint: tuple[int, int], *arguments: Any) -> "Array":
    return Array(Container(container_file(source)).require(fingerprint), *arguments)


class _Payloads:
    """Of the tiles that one slice must decode. Many are read at once, which spares requests."""

    def __init__(self, container: TileStore, reader: TileReader, tiles: list[int]) -> None:
        self._container, self._reader = container, reader
        self._to_come = dict.fromkeys(tiles)
        self._fetch_bytes = _LOCAL_FETCH_BYTES if reader.file.is_local else _REMOTE_FETCH_BYTES
        self._records: dict[int, Bytes] = {}
        self._lock = threading.Lock()

    def take(self, tile: int) -> Bytes:
        """A tile may be one that was not expected, if it has left the cache since."""
        location = self._container.locate(tile)
        with self._lock:
            if tile not in self._records:
                self._fetch(location)
            record = self._records.pop(tile)
        return self._reader.payload(location, record)

    def _fetch(self, first: Location) -> None:
        locations, size = [first], first.size
        self._to_come.pop(first.tile, None)
        for other in map(self._container.locate, self._to_come):
            if (size := size + other.size) > self._fetch_bytes:
                break
            locations.append(other)
        locations.sort()
        records = self._reader.split(locations, self._reader.read(locations))
        for one, record in zip(locations, records, strict=True):
            self._to_come.pop(one.tile, None)
            self._records[one.tile] = record


class Array:
    """Made by `open` alone. It takes NumPy's indexing, from any number of threads."""

    def __init__(
        self,
        container: Container,
        dataset: str | None,
        cache_bytes: int,
        gpu_cache_bytes: int | None = None,
        eviction: str | Score = "lru",
        threads: int = 1,
    ) -> None:
        self._file, self._fingerprint = container.file, container.fingerprint
        self._arguments = dataset, cache_bytes, gpu_cache_bytes, eviction, threads
        self._threads = (int(threads) or usable_cores()) if gpu_cache_bytes is None else 1
        self._cache_bytes = cache_bytes
        self._container, dataset = pick(container, dataset)
        volume = self._container.header.choose(dataset, container.file.name)
        self._volume, self._first_tile = volume, volume.plan.first
        self._layout, self._settings = volume.layout, volume.settings
        self._stored = StoredDataset(volume.layout, volume.settings.fills.tolist())

        self._device: Card | None = None
        gpu_tier = None
        if gpu_cache_bytes is not None:
            self._device = Card()
            gpu_tier = GpuTier(gpu_cache_bytes, self._device.upload, self._device.download)
        on_gpu = self._device and volume.settings.runs_on_gpu
        self._reader = reader_for(self._container, volume, "gpu" if on_gpu else "cpu")
        self._cache = TileCache(cache_bytes, eviction, gpu_tier)
        self._closed = False

        grid = volume.plan.grid
        steps = tuple(math.prod(grid[axis + 1 :]) for axis in range(len(grid)))
        order = slice(None, None, -1 if volume.layout.transposed else 1)
        self._geometry = volume.plan.shape[order], volume.plan.tile_shape[order], steps[order]

    @property
    def shape(self) -> tuple[int, ...]:
        return self._geometry[0]

    @property
    def chunks(self) -> tuple[int, ...]:
        """The shape of a tile, under the name that Dask looks for."""
        return self._geometry[1]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._layout.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self._layout.nbytes

    @property
    def error_bound(self) -> float:
        """Absolute; on the natural logarithm if `logscale`; a share of the detail if `detail`."""
        return self._settings.bound

    @property
    def detail(self) -> bool:
        return self._settings.detail

    @functools.cached_property
    def bounds(self) -> NDArray[np.float64]:
        """Each plane's absolute bound, in a shape that broadcasts against the array.

        Under `detail`, this reads all the array's records once.
        """
        return bounds_of(self._container, self._volume)

    @property
    def logscale(self) -> bool:
        return self._settings.logscale

    @property
    def fill_values(self) -> tuple[float, ...]:
        """As slices hold them."""
        return tuple(self._settings.fills.view(self.dtype).tolist())

    @property
    def filename(self) -> str:
        """The container's absolute path, or its URL without a password or a query."""
        return self._file.path

    @property
    def name(self) -> str:
        """The path of the HDF5 dataset that this came from, or "/data"."""
        return self._stored.path

    @property
    def dimension_names(self) -> tuple[str, ...]:
        """Empty strings where none are known."""
        return tuple(self._stored.dimensions)

    @property
    def attrs(self) -> dict[str, Any]:
        return dict(self._stored.attributes)

    @property
    def epoch(self) -> int:
        """Set this as your work moves on. The epoch evictions drop tiles of lower epochs first."""
        return self._cache.epoch

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        self._cache.epoch = epoch

    def cache_info(self) -> CacheInfo:
        return self._cache.info()

    def close(self) -> None:
        """Free the file and the cache. No other thread may be slicing."""
        self._closed = True
        self._file.close()
        self._cache.clear()

    def __getitem__(self, key: Any) -> Any:
        if self._closed:
            raise UsageError("the array is closed")
        selection = select(key, *self._geometry)
        with self._device.finishing() if self._device else nullcontext(np) as arrays:
            out = self._gather(arrays.empty(selection.shape, self._layout.dtype), selection)
        if selection.final_shape:
            return out.reshape(selection.final_shape)
        keeps_array = selection.shape or self._device or key is Ellipsis
        return out if keeps_array or (isinstance(key, tuple) and Ellipsis in key) else out[()]

    def _gather(self, out: Any, selection: Selection) -> Any:
        _, tiles, insides, places, has_points = selection
        if found := self._cache.get_if_all_present(tiles):
            for values, inside, place in zip(found, insides, places, strict=True):
                out[place] = values[inside]
            return out
        absent = [self._first_tile + tile for tile in tiles if tile not in self._cache]
        payloads = _Payloads(self._container, self._reader, absent)
        # The tiles of a slice that outgrows the cache would only push each other out of it.
        passes_cache = not self._device and out.nbytes > self._cache_bytes
        fill = functools.partial(self._fill, out, payloads, passes_cache)
        if has_points:
            fill = functools.partial(self._fill_from_cache, out, payloads)
        if (threads := min(self._threads, len(absent))) > 1:
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(fill, tiles, insides, places))
        else:
            list(map(fill, tiles, insides, places))
        return out

    def _fill(
        self, out: Any, payloads: _Payloads, passes_cache: bool, tile: int, inside: Any, place: Any
    ) -> None:
        """Puts the values that are `inside` a tile into their `place` in `out`."""
        number, stored = self._first_tile + tile, self._as_stored(inside)
        is_cached = tile in self._cache
        if passes_cache and not is_cached and self._is_whole(number, stored) and None not in inside:
            self._cache.count_miss()
            view = out[*place, ...]
            view = view.T if self._layout.transposed else view
            self._reader.decode_into([number], [payloads.take(number)], [view])
        elif is_cached or not self._is_preview(number, stored):
            self._fill_from_cache(out, payloads, tile, inside, place)
        else:
            (values,) = self._reader.pick([number], [payloads.take(number)], [stored])
            new_axes = (at if at is None else slice(None) for at in inside if type(at) is not int)
            out[place] = self._as_given(values)[*new_axes, ...]

    def _fill_from_cache(
        self, out: Any, payloads: _Payloads, tile: int, inside: Any, place: Any
    ) -> None:
        out[place] = self._cache.get(tile, functools.partial(self._load, payloads))[inside]

    def _is_whole(self, tile: int, inside: Inside) -> bool:
        axes = zip(inside, self._reader.plan.box(tile).shape, strict=True)
        return all(type(at) is slice and at.indices(n) == (0, n, 1) for at, n in axes)

    def _as_stored(self, inside: Inside) -> Inside:
        return tuple(at for at in inside if at is not None)[:: -1 if self._layout.transposed else 1]

    def _is_preview(self, tile: int, inside: Inside) -> bool:
        """A preview is not cached, so it must save much: half along every axis, for a slice that
        skips values. Single values and planes mostly come with their neighbours."""
        if not any(type(at) is slice and abs(at.step) > 1 for at in inside):
            return False
        axes = zip(
            self._reader.preview_steps(tile, inside), self._reader.plan.box(tile).shape, strict=True
        )
        return all(step > 1 or length == 1 for step, length in axes)

    def _load(self, payloads: _Payloads, tile: int) -> Any:
        number = self._first_tile + tile
        return self._as_given(*self._reader.decode([number], [payloads.take(number)]))

    def _as_given(self, values: Any) -> Any:
        if self._device:
            values = self._device.upload(values)
        return values.T if self._layout.transposed else values

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise UsageError("a compressed array cannot be viewed without a copy")
        values = self[...]
        return np.asarray(self._device.download(values) if self._device else values, dtype)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def __enter__(self) -> "Array":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """The copy opens the file anew, with an empty cache."""
        return _reopened, (self._file.source, self._fingerprint, *self._arguments)

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        return "sz3_split", self._fingerprint, self.name, self._device is None

    def __repr__(self) -> str:
        return f"<sz3_split.Array {self.shape} {self.dtype} in {self._file.name!r}>"
