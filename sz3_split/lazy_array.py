"""A container as a lazy, read-only array."""

import math
import os
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sz3_split import choices
from sz3_split.cache import CacheInfo, GpuTier, Score, TileCache
from sz3_split.container.reader import Container
from sz3_split.errors import StorageError, UsageError
from sz3_split.formats.attributes import StoredDataset
from sz3_split.gpu.card import Card
from sz3_split.indexing import Selection, select
from sz3_split.jobs.arguments import check_choice, check_dataset, path_of, whole_number
from sz3_split.storage.files import InputFile
from sz3_split.tiles.reader import TileReader


def open(
    path: str | os.PathLike[str],
    *,
    dataset: str | None = None,
    device: str = "cpu",
    cache_bytes: int = 256 << 20,
    gpu_cache_bytes: int | None = None,
    eviction: str | Score = "lru",
) -> "Array":
    """Open a container for slicing. Only the tiles that a slice touches are decoded.

    `dataset` picks one of several arrays.
    With `device="gpu"` slices are CuPy arrays, and up to `gpu_cache_bytes` (1 GiB) of tiles stay on
    the GPU. `eviction` is "lru", "lfu", "epoch-lru", "epoch-lfu", or a function from a `TileUse` to
    a score; the tile with the lowest goes first.
    """
    check_choice("device", device, choices.DEVICES)
    if device == "gpu":
        gpu_cache_bytes = 1 << 30 if gpu_cache_bytes is None else gpu_cache_bytes
        whole_number("gpu_cache_bytes", gpu_cache_bytes, 0)
    elif gpu_cache_bytes is not None:
        raise UsageError('gpu_cache_bytes needs device="gpu"')
    whole_number("cache_bytes", cache_bytes, 0)
    check_dataset(dataset)
    return Array(path_of("path", path), cache_bytes, gpu_cache_bytes, eviction, None, dataset)


class Array:
    """Made by `open` alone. It takes NumPy's basic indexing, from any number of threads."""

    def __init__(
        self,
        path: str,
        cache_bytes: int,
        gpu_cache_bytes: int | None,
        eviction: str | Score,
        fingerprint: tuple[int, int] | None = None,
        dataset: str | None = None,
    ) -> None:
        self._container = container = Container(InputFile(path))
        self._fingerprint = container.front.seed, container.index.fingerprint
        if fingerprint not in (None, self._fingerprint):
            raise StorageError(f"{path} has been replaced since this array was opened")
        self._arguments = container.file.path, cache_bytes, gpu_cache_bytes, eviction
        volume = container.header.choose(dataset, path)
        self._dataset, self._first_tile = dataset, volume.plan.first
        self._layout, self._settings = volume.layout, volume.settings
        self._stored = StoredDataset(volume.layout, volume.settings.fills.tolist())

        self._device: Card | None = None
        gpu_tier = None
        if gpu_cache_bytes is not None:
            self._device = Card()
            gpu_tier = GpuTier(gpu_cache_bytes, self._device.upload, self._device.download)
        on_gpu = self._device and volume.settings.runs_on_gpu
        self._reader = TileReader.of(
            container.file, container.front, volume, "gpu" if on_gpu else "cpu"
        )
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
        """Absolute; on the natural logarithm if `logscale`."""
        return self._settings.bound

    @property
    def logscale(self) -> bool:
        return self._settings.logscale

    @property
    def fill_values(self) -> tuple[float, ...]:
        """As slices hold them."""
        return tuple(self._settings.fills.view(self.dtype).tolist())

    @property
    def filename(self) -> str:
        """The container's absolute path."""
        return self._container.file.path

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
        self._container.file.close()
        self._cache.clear()

    def __getitem__(self, key: Any) -> Any:
        if self._closed:
            raise UsageError("the array is closed")
        selection = select(key, *self._geometry)
        if self._device:
            with self._device.finishing() as cupy:
                return self._gather(cupy.empty(selection.shape, self.dtype), selection)
        out = self._gather(np.empty(selection.shape, self._layout.dtype), selection)
        if selection.shape or key is Ellipsis or (isinstance(key, tuple) and Ellipsis in key):
            return out
        return out[()]

    def _gather(self, out: Any, selection: Selection) -> Any:
        _, tiles, insides, places = selection
        # Otherwise one at a time, since together they might not fit in memory.
        found = self._cache.get_if_all_present(tiles) or (
            self._cache.get(t, self._load) for t in tiles
        )
        for values, inside, place in zip(found, insides, places, strict=True):
            out[place] = values[inside]
        return out

    def _load(self, tile: int) -> Any:
        values = self._reader.load(self._container.locate(self._first_tile + tile))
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
        return Array, (*self._arguments, self._fingerprint, self._dataset)

    def __dask_tokenize__(self) -> tuple[Any, ...]:
        return "sz3_split", self._fingerprint, self.name, self._device is None

    def __repr__(self) -> str:
        return f"<sz3_split.Array {self.shape} {self.dtype} in {self._container.file.name!r}>"
