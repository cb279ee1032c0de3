"""From a container's records to tiles. No codec sees a byte whose checksum has not been checked."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from sz3_split.arrays import Array, Bytes, DType, Shape, is_integer, parts_of
from sz3_split.container import records
from sz3_split.container.reader import Location, TileStore
from sz3_split.container.volume import Volume
from sz3_split.core.binding.planes import read_bounds
from sz3_split.errors import DamageError
from sz3_split.plan import CODED_AXES, Plan
from sz3_split.storage.files import InputFile
from sz3_split.storage.runs import Runs
from sz3_split.tiles.coder import TileCoder

if TYPE_CHECKING:
    from sz3_split.gpu.streaming import FileTransfer

Inside = tuple[Any, ...]
"""An index into a tile, with a number or a slice for each axis."""


@dataclass(frozen=True)
class TileReader:
    file: InputFile
    plan: Plan
    seed: int
    coder: TileCoder
    transposed: bool
    dtype: DType
    """The layout's, in which tiles are returned."""
    naming: str
    """Tells the volume from the container's others, in a message."""

    @classmethod
    def of(cls, store: TileStore, volume: Volume, device: str = "cpu") -> "TileReader":
        coder, layout = TileCoder(volume.settings, device), volume.layout
        naming, seed = store.header.naming(volume), store.parsed.seed
        return cls(store.file, volume.plan, seed, coder, layout.transposed, layout.dtype, naming)

    @property
    def portable(self) -> bool:
        return self.file.portable

    @property
    def batch_size(self) -> int:
        return self.coder.batch_size(self.plan, is_remote=not self.file.is_local)

    def read(self, locations: Sequence[Location], transfer: "FileTransfer | None" = None) -> Bytes:
        """With a GPU worker's `transfer`, the records are left where its card can fetch them."""
        offsets, sizes = np.array([[at.offset for at in locations], [at.size for at in locations]])
        if transfer and self.file.is_local:
            return transfer.read_pinned(self.file, Runs(offsets, sizes))
        out = np.empty(sizes.sum(), np.uint8)
        self.file.read_into(Runs(offsets, sizes), out)
        return out

    @staticmethod
    def split(locations: Sequence[Location], data: Bytes) -> list[Bytes]:
        """The records in what `read` returned."""
        ends = itertools.accumulate(location.size for location in locations)
        return [data[end - at.size : end] for at, end in zip(locations, ends, strict=True)]

    def payload(self, location: Location, record: Bytes) -> Bytes:
        with self._blaming(location.tile):
            return records.unwrap(record, location.tile, self.seed, location.mark)

    def payloads(
        self, locations: Sequence[Location], data: Bytes, transfer: "FileTransfer | None" = None
    ) -> list[Bytes]:
        """Of what `read` returned."""
        each = transfer.thread_pool.map if transfer else map
        return list(each(self.payload, locations, self.split(locations, data)))

    def decode(
        self, tiles: Sequence[int], payloads: Sequence[Bytes], steps: Sequence[Shape] = ()
    ) -> list[Array]:
        shapes = [self.plan.box(tile).shape for tile in tiles]
        with self._blaming_one_of(tiles, payloads):
            return [one.view(self.dtype) for one in self.coder.decode(payloads, shapes, steps)]

    def decode_into(
        self, tiles: Sequence[int], payloads: Sequence[Bytes], outs: Sequence[Array]
    ) -> None:
        with self._blaming_one_of(tiles, payloads):
            self.coder.decode_into(payloads, outs)

    def bounds(self, tile: int, payload: Bytes) -> Array:
        """Those of its planes, under `detail`."""
        with self._blaming(tile):
            return read_bounds(self.coder.settings, payload, self.plan.box(tile).shape)

    def preview_steps(self, tile: int, inside: Inside) -> Shape:
        """Of the coarsest lattice that holds the wanted values, and that the codec can stop at."""
        shape = self.plan.box(tile).shape
        if not self.coder.settings.codec.has_previews or len(shape) > CODED_AXES:
            return (1,) * len(shape)
        return tuple(map(_step_for, inside, shape))

    def pick(
        self, tiles: Sequence[int], payloads: Sequence[Bytes], insides: Sequence[Inside]
    ) -> list[Array]:
        """These values of each tile, for which it may not be decoded to its finest level."""
        steps = list(map(self.preview_steps, tiles, insides))
        shapes = [self.plan.box(tile).shape for tile in tiles]
        is_coarse = any(step > 1 for each in steps for step in each)
        decoded = self.decode(tiles, payloads, steps if is_coarse else ())
        return [
            values[*map(_in_lattice, *axes), ...]
            for values, *axes in zip(decoded, insides, shapes, steps, strict=True)
        ]

    def read_payload(self, location: Location) -> Bytes:
        return self.payload(location, self.read([location]))

    def load(self, location: Location) -> Array:
        return self.decode([location.tile], [self.read_payload(location)])[0]

    def filler(self, tile: int) -> Array:
        """What stands for a tile that is lost: NaN, or for integers the fill value or 0."""
        settings = self.coder.settings
        values = np.empty(self.plan.box(tile).shape, settings.dtype)
        for part in parts_of(values):
            part[...] = next(iter(settings.fills), 0) if is_integer(settings.dtype) else np.nan
        return values.view(self.dtype)

    def salvage(self, location: Location, record: Bytes) -> Array | None:
        """The tile, if its payload is sound, whatever has become of the rest of its record."""
        try:
            payload = records.sound_payload(record, location.tile, self.seed, location.mark)
            return self.decode([location.tile], [payload])[0]
        except DamageError:
            return None

    @contextmanager
    def _blaming_one_of(self, tiles: Sequence[int], payloads: Sequence[Bytes]) -> Iterator[None]:
        try:
            yield
        except DamageError:
            if len(tiles) == 1:
                with self._blaming(tiles[0]):
                    raise
            # One at a time, to name the tile.
            for tile, payload in zip(tiles, payloads, strict=True):
                self.decode([tile], [payload])
            raise

    @contextmanager
    def _blaming(self, tile: int) -> Iterator[None]:
        try:
            yield
        except DamageError as error:
            where = self.plan.describe(tile, self.transposed) + self.naming
            raise DamageError(f"{self.file.name} is damaged at {where}: {error}") from None


def _step_for(index: int | slice, length: int) -> int:
    """The largest power of two that divides all the positions, as far as it matters."""
    wanted = range(length)[index] if isinstance(index, slice) else range(index, index + 1)
    return math.gcd(*wanted[:2], 1 << (length - 1).bit_length())


def _in_lattice(index: int | slice, length: int, step: int) -> int | slice:
    """The same index, into every `step`-th value."""
    if not isinstance(index, slice):
        return index // step
    wanted = range(length)[index]
    first, stride = wanted.start // step, wanted.step // step if len(wanted) > 1 else 1
    stop = first + len(wanted) * stride
    return slice(first, stop if stop >= 0 else None, stride)
