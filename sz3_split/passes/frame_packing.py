"""Makes the chunks of a dataset that has our filter, without its library, on any worker."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from sz3_split.arrays import NO_BYTES, Array, Bytes, Shape, as_bytes, join
from sz3_split.core.binding.tiles import find_extremes
from sz3_split.formats.chunk_blocks import chunks_in, joined_chunks
from sz3_split.formats.repacking import Filtered
from sz3_split.plan import Box, Plan
from sz3_split.tiles.coder import TileCoder
from sz3_split.tiles.quality import Span

_RANGE_BYTES = 16


@dataclass
class FramePacker:
    """A block of whole chunks becomes its least and greatest value, and their frames."""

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
        held = (self.dataset.as_stored(chunks.box(n).of(values)) for n in chunks.tiles)
        frames = [NO_BYTES if one is None else self.coder.encode_chunk(one) for one in held]
        extremes = find_extremes(settings, [values]).real.astype(np.float64)
        ends = np.fmin.reduce(extremes, initial=np.inf), np.fmax.reduce(extremes, initial=-np.inf)
        return join([as_bytes(np.array(ends)), joined_chunks(frames)])

    def insert(self, paths: list[str], blocks: Iterable[tuple[Box, Bytes]]) -> None:
        chunks = (chunk for box, data in blocks for chunk in self._chunks_in(box, data))
        self.dataset.insert(paths[0], chunks)

    def _chunks_in(self, block: Box, data: Bytes) -> Iterator[tuple[Shape, Bytes]]:
        ends, frames = np.split(data, [_RANGE_BYTES])
        self.span = self.span.merged(Span(*ends.view(np.float64).tolist()))
        return chunks_in(block, self.chunk_shape, frames)
