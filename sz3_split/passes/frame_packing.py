"""Makes the chunks of a dataset that has our filter, without HDF5, on any worker."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from sz3_split.arrays import Array, Bytes, Shape, as_bytes, join
from sz3_split.core.binding.tiles import find_extremes
from sz3_split.formats.hdf5.filtered import Filtered
from sz3_split.plan import Box, Plan
from sz3_split.tiles.coder import TileCoder
from sz3_split.tiles.quality import Span

_RANGE_BYTES = 16


@dataclass
class FramePacker:
    """A block of whole chunks becomes its least and greatest value, their sizes, and the frames."""

    dataset: Filtered
    shape: Shape
    coder: TileCoder
    span: Span = field(default_factory=Span)
    """Of the values, once the chunks are in their file."""
    holds_gil = True

    @property
    def chunk_shape(self) -> Shape:
        return self.dataset.chunk_shape

    def pack(self, values: Array) -> Bytes:
        settings, chunks = self.coder.settings, Plan(values.shape, self.chunk_shape)
        values = values.view(settings.dtype)
        frames = self.coder.encode_chunks(values, list(map(chunks.box, chunks.tiles)))
        extremes = find_extremes(settings, [values]).real.astype(np.float64)
        ends = np.fmin.reduce(extremes, initial=np.inf), np.fmax.reduce(extremes, initial=-np.inf)
        sizes = np.array([frame.size for frame in frames], np.int64)
        return join([as_bytes(np.array(ends)), as_bytes(sizes), *frames])

    def insert(self, paths: list[str], blocks: Iterable[tuple[Box, Bytes]]) -> None:
        chunks = (chunk for box, data in blocks for chunk in self._chunks_in(box, data))
        self.dataset.insert(paths[0], chunks)

    def _chunks_in(self, block: Box, data: Bytes) -> Iterator[tuple[Shape, Bytes]]:
        chunks = Plan(block.shape, self.chunk_shape)
        ends, sizes, frames = np.split(data, [_RANGE_BYTES, _RANGE_BYTES + 8 * chunks.tile_count])
        self.span = self.span.merged(Span(*ends.view(np.float64).tolist()))
        for number, frame in enumerate(np.split(frames, sizes.view(np.int64).cumsum()[:-1])):
            yield tuple(np.add(block.start, chunks.box(number).start).tolist()), frame
