"""From a container's records to tiles. No codec sees a byte whose checksum has not been checked."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from sz3_split.arrays import Array, Bytes, DType
from sz3_split.container import records
from sz3_split.container.reader import Front, Location
from sz3_split.errors import DamageError, UsageError
from sz3_split.plan import Plan
from sz3_split.storage.files import InputFile
from sz3_split.storage.runs import Runs
from sz3_split.tiles.coder import TileCoder


@dataclass(frozen=True)
class TileReader:
    file: InputFile
    plan: Plan
    seed: int
    coder: TileCoder
    transposed: bool
    dtype: DType
    """The layout's, in which tiles are returned."""

    @classmethod
    def of(cls, file: InputFile, front: Front, device: str = "cpu") -> "TileReader":
        header = front.header
        coder = TileCoder(header.settings, device)
        return cls(
            file, header.plan, front.seed, coder, header.layout.transposed, header.layout.dtype
        )

    def require_use_of_device(self) -> None:
        settings = self.coder.settings
        if self.coder.device == "gpu" and not settings.runs_on_gpu:
            raise UsageError(
                f"--device gpu has nothing to run for {self.file.name}: "
                f"it holds {settings.compressor} streams with no rANS stage"
            )

    def read(self, locations: Sequence[Location], out: Bytes | None = None) -> Bytes:
        offsets, sizes = np.array([(at.offset, at.size) for at in locations], np.int64).T.copy()
        if out is None:
            out = np.empty(sizes.sum(), np.uint8)
        self.file.read_into(Runs(offsets, sizes), out)
        return out

    @staticmethod
    def split(locations: Sequence[Location], data: Bytes) -> list[Bytes]:
        """The records in what `read` returned."""
        return np.split(data, np.cumsum([location.size for location in locations[:-1]], dtype=int))

    def payload(self, location: Location, record: Bytes) -> Bytes:
        with self._blaming(location.tile):
            return records.unwrap(record, location.tile, self.seed, location.mark)

    def decode(self, tiles: Sequence[int], payloads: Sequence[Bytes]) -> list[Array]:
        shapes = [self.plan.box(tile).shape for tile in tiles]
        try:
            return [values.view(self.dtype) for values in self.coder.decode(payloads, shapes)]
        except DamageError:
            if len(tiles) == 1:
                with self._blaming(tiles[0]):
                    raise
            # One at a time, to name the tile.
            for tile, payload in zip(tiles, payloads, strict=True):
                self.decode([tile], [payload])
            raise

    def load(self, location: Location) -> Array:
        payload = self.payload(location, self.read([location]))
        return self.decode([location.tile], [payload])[0]

    @contextmanager
    def _blaming(self, tile: int) -> Iterator[None]:
        try:
            yield
        except DamageError as error:
            where = self.plan.describe(tile, self.transposed)
            raise DamageError(f"{self.file.name} is damaged at {where}: {error}") from None
