"""Decoded tiles, kept within byte budgets in GPU memory and in host memory."""

import dataclasses
import heapq
import os
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from sz3_split.errors import UsageError


@dataclass(slots=True, kw_only=True)
class TileUse:
    """What the cache knows of a tile. A score is worked out from this."""

    tile: int
    nbytes: int
    last_used: int = 0
    """The number of look-ups of any tile, when this one was last wanted."""
    uses: int = 0
    epoch: int = 0
    """The caller's epoch when it was last wanted."""
    uses_in_epoch: int = 0


@dataclass(frozen=True, kw_only=True)
class CacheInfo:
    """Counted in tiles. A hit in either tier is a hit."""

    hits: int = 0
    gpu_hits: int = 0
    misses: int = 0
    host_bytes: int = 0
    gpu_bytes: int = 0


Score = Callable[[TileUse], Any]

_SCORES: dict[str, Score] = {
    "lru": lambda use: use.last_used,
    "lfu": lambda use: (use.uses, use.last_used),
    "epoch-lru": lambda use: (use.epoch, use.last_used),
    "epoch-lfu": lambda use: (use.epoch, use.uses_in_epoch, use.last_used),
}


class _Entry(NamedTuple):
    use: TileUse
    values: Any


class _Tier:
    def __init__(self, budget: int, score: Score) -> None:
        self._budget, self._score = budget, score
        self.entries: dict[int, _Entry] = {}
        self.nbytes = 0
        self.used: set[int] = set()
        """The tiles whose scores have changed since the last eviction."""
        # Each item is a score, the use that it is of, and the tile. Later uses leave it stale.
        self._heap: list[tuple[Any, int, int]] = []

    def clear(self) -> None:
        self.entries, self.nbytes, self.used, self._heap = {}, 0, set(), []

    def take(self, tile: int) -> _Entry | None:
        entry = self.entries.pop(tile, None)
        self.nbytes -= entry.use.nbytes if entry else 0
        return entry

    def admit(self, entry: _Entry) -> list[_Entry]:
        """Returns what had to go. A newcomer always gets in, or under LFU none ever would."""
        if entry.use.nbytes > self._budget:
            return [entry]
        evicted = []
        while self.nbytes + entry.use.nbytes > self._budget:
            evicted.append(self._lowest())
            self.take(evicted[-1].use.tile)
        self.entries[entry.use.tile] = entry
        self.nbytes += entry.use.nbytes
        self.used.add(entry.use.tile)
        return evicted

    def _lowest(self) -> _Entry:
        if self._score not in _SCORES.values():
            # The caller's function may give another score each time.
            return min(self.entries.values(), key=lambda each: self._score(each.use))
        if len(self._heap) > 2 * len(self.entries):
            self._heap, self.used = [], set(self.entries)
        for tile in self.used:
            if entry := self.entries.get(tile):
                heapq.heappush(self._heap, (self._score(entry.use), entry.use.last_used, tile))
        self.used = set()
        while True:
            _, last_used, tile = heapq.heappop(self._heap)
            if (entry := self.entries.get(tile)) and entry.use.last_used == last_used:
                return entry


class GpuTier(NamedTuple):
    budget: int
    upload: Callable[[Any], Any]
    download: Callable[[Any], Any]


class TileCache:
    """Thread-safe. With a GPU tier it hands out GPU arrays, and the host takes what that evicts."""

    def __init__(self, host_bytes: int, eviction: str | Score, gpu: GpuTier | None) -> None:
        score = eviction if callable(eviction) else _SCORES.get(str(eviction))
        if score is None:
            raise UsageError(f"eviction is {eviction!r}; give a function or {', '.join(_SCORES)}")
        self.epoch = 0
        self._gpu = gpu
        self._host = _Tier(host_bytes, score)
        self._first = _Tier(gpu.budget, score) if gpu else self._host
        self._look_ups = self._misses = self._host_hits = 0
        self._make_locks()
        _CACHES.add(self)

    def _make_locks(self) -> None:
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._loading: set[int] = set()

    def after_fork(self) -> None:
        """The child lacks the threads that held the lock, or were loading tiles."""
        was_changing = self._lock.locked()
        self._make_locks()
        if was_changing:
            self.clear()

    def get_if_all_present(self, tiles: list[int]) -> list[Any] | None:
        """Much quicker than a `get` for each."""
        with self._lock:
            try:
                entries = list(map(self._first.entries.__getitem__, tiles))
            except KeyError:
                return None
            self._touch(entries)
        return [entry.values for entry in entries]

    def __contains__(self, tile: int) -> bool:
        """This counts as no use, and another thread may change it at once."""
        return tile in self._first.entries or tile in self._host.entries

    def get(self, tile: int, load: Callable[[int], Any]) -> Any:
        with self._lock:
            # Another thread is decoding it.
            while tile in self._loading:
                self._changed.wait()
            if entry := self._first.entries.get(tile):
                self._touch([entry])
                return entry.values
            self._loading.add(tile)
            spilled = self._host.take(tile)
        try:
            if spilled and self._gpu:
                entry = spilled._replace(values=self._gpu.upload(spilled.values))
            else:
                values = load(tile)
                entry = _Entry(TileUse(tile=tile, nbytes=values.nbytes), values)
            with self._lock:
                self._host_hits += spilled is not None
                self._misses += spilled is None
                self._touch([entry])
                self._admit(entry)
            return entry.values
        finally:
            with self._lock:
                self._loading.remove(tile)
                self._changed.notify_all()

    def count_miss(self) -> None:
        """For a tile that is decoded past the cache."""
        with self._lock:
            self._look_ups += 1
            self._misses += 1

    def info(self) -> CacheInfo:
        with self._lock:
            hits = self._look_ups - self._misses
            info = CacheInfo(hits=hits, misses=self._misses, host_bytes=self._host.nbytes)
            if self._gpu is None:
                return info
            return dataclasses.replace(
                info, gpu_hits=hits - self._host_hits, gpu_bytes=self._first.nbytes
            )

    def clear(self) -> None:
        with self._lock:
            for tier in (self._first, self._host):
                tier.clear()

    def _touch(self, entries: list[_Entry]) -> None:
        epoch, used = self.epoch, self._first.used
        for look_up, (use, _) in enumerate(entries, self._look_ups + 1):
            if use.epoch != epoch:
                use.epoch, use.uses_in_epoch = epoch, 0
            used.add(use.tile)
            use.last_used = look_up
            use.uses += 1
            use.uses_in_epoch += 1
        self._look_ups += len(entries)

    def _admit(self, entry: _Entry) -> None:
        for evicted in self._first.admit(entry):
            if self._gpu:
                self._host.admit(evicted._replace(values=self._gpu.download(evicted.values)))


_CACHES: weakref.WeakSet[TileCache] = weakref.WeakSet()


def _after_fork() -> None:
    for cache in _CACHES:
        cache.after_fork()


os.register_at_fork(after_in_child=_after_fork)
