"""Lets all that reads a container's tiles read any source instead."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sz3_split.arrays import Array, Bytes, Shape, as_bytes, join
from sz3_split.codec_table import NEWEST
from sz3_split.container.header import Header, seed_of
from sz3_split.container.reader import Location, ParsedHeader, TileStore
from sz3_split.container.volume import Volume
from sz3_split.formats.source import Source
from sz3_split.plan import plan_blocks, usual_layers
from sz3_split.settings import Coding
from sz3_split.storage.files import InputFile
from sz3_split.tiles.reader import TileReader

if TYPE_CHECKING:
    from sz3_split.gpu.streaming import FileTransfer


class SourceStore(TileStore):
    """Passes a source off as a container of one exact array, whose records are its plain tiles."""

    def __init__(self, source: Source, file: InputFile) -> None:
        """`file` is the one that messages name, and that no output may replace."""
        layout, meaning = source.layout, source.meaning
        settings = meaning.applied_to(Coding(meaning.dtype, NEWEST["lossless"])).settled(0.0)
        if source.chunk_shape:
            plan = plan_blocks(layout.shape, source.chunk_shape)
        else:
            plan = usual_layers(layout.shape, settings.work_width)
        self.source, self.file, self.index = source, file, None
        self.header = Header((Volume(layout, settings, plan),))
        self.parsed = ParsedHeader(self.header, seed_of(self.header.packed), 0)

    def locate(self, tile: int) -> Location:
        (volume,) = self.header.volumes
        return Location(tile, 0, volume.plan.box(tile).size * volume.layout.dtype.itemsize)


@dataclass(frozen=True)
class _SourceReader(TileReader):
    source: Source

    @property
    def portable(self) -> bool:
        return False

    def read(self, locations: Sequence[Location], transfer: "FileTransfer | None" = None) -> Bytes:
        return join([as_bytes(self.source.read(self.plan.box(at.tile))) for at in locations])

    def payload(self, location: Location, record: Bytes) -> Bytes:
        return record

    def decode(
        self, tiles: Sequence[int], payloads: Sequence[Bytes], steps: Sequence[Shape] = ()
    ) -> list[Array]:
        pairs = zip(map(self.plan.box, tiles), payloads, strict=True)
        return [data.view(self.dtype).reshape(box.shape) for box, data in pairs]

    def decode_into(
        self, tiles: Sequence[int], payloads: Sequence[Bytes], outs: Sequence[Array]
    ) -> None:
        for out, values in zip(outs, self.decode(tiles, payloads), strict=True):
            out[...] = values

    def salvage(self, location: Location, record: Bytes) -> Array:
        return self.decode([location.tile], [record])[0]


def reader_for(store: TileStore, volume: Volume, device: str = "cpu") -> TileReader:
    if isinstance(store, SourceStore):
        return _SourceReader(**vars(TileReader.of(store, volume)), source=store.source)
    return TileReader.of(store, volume, device)
