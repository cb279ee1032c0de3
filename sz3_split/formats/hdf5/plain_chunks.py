"""Where the values of a dataset go whose chunks have no filters. That needs no HDF5."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sz3_split import buffers
from sz3_split.arrays import Array, Shape, to_host
from sz3_split.plan import Box, Plan
from sz3_split.storage.runs import Extent, Runs

# Shorter writes take longer than putting the chunks together first.
_SHORTEST_RUN = 8 << 10


class _Span(NamedTuple):
    """Along one axis of a box: neighbouring chunks, of which it holds the same part."""

    start: int
    """In the dataset."""
    chunks: int
    length: int
    """In each chunk."""
    padding: int = 0
    """What follows in a chunk that passes the dataset's end."""


class _Part(NamedTuple):
    """Chunks of which a box holds the same part."""

    spans: tuple[_Span, ...]
    is_written: Array
    runs: Runs


class ChunkPlacement(NamedTuple):
    shape: Shape
    """The volume's, which netCDF may show with more records than the dataset has."""
    chunks: Plan
    addresses: Array
    """Of each chunk in its file, or -1 for one that was never written."""
    fill: Array
    """One value, in the file's byte order. It pads the chunks at the edges."""

    def suits(self, plan: Plan) -> bool:
        """Whether the tiles of this plan give long runs."""
        runs = self.runs(plan.box(plan.first))
        return runs.nbytes >= _SHORTEST_RUN * runs.offsets.size or plan.tile_count == 1

    def runs(self, box: Box) -> Runs:
        return _joined(list(self._parts(box)))

    def extent(self, box: Box, values: Array) -> Extent:
        parts, values = list(self._parts(box)), to_host(values)
        runs, dtype, axes = _joined(parts), self.fill.dtype, range(2 * values.ndim)
        data, start = buffers.empty((runs.nbytes,), np.dtype(np.uint8)), 0
        for spans, is_written, own_runs in parts:
            starts, counts, lengths, paddings = zip(*spans, strict=True)
            held = Box(starts, tuple(np.multiply(counts, lengths))).within(box).of(values)
            # Each axis becomes two, of which those that count the chunks then come first.
            split = held.reshape([n for span in spans for n in (span.chunks, span.length)])
            by_chunk = split.transpose(*axes[::2], *axes[1::2])
            if not is_written.all():
                by_chunk = by_chunk[is_written]
            out = data[start : (start := start + own_runs.nbytes)].view(dtype)
            out = out.reshape(*by_chunk.shape[: -values.ndim], *np.add(lengths, paddings))
            if any(paddings):
                out[...] = self.fill
            Box.whole(by_chunk.shape).of(out)[...] = by_chunk
        return Extent(runs, data)

    def _parts(self, box: Box) -> Iterator[_Part]:
        shape, chunk = self.chunks.shape, self.chunks.tile_shape
        own = box.overlap(Box.whole(shape))
        for spans in itertools.product(*map(_spans, own.slices, chunk, shape)):
            cells, inner = zip(*map(divmod, (one.start for one in spans), chunk), strict=True)
            addresses = Box(cells, tuple(one.chunks for one in spans)).of(self.addresses)
            part = Box(inner, tuple(one.length + one.padding for one in spans))
            offsets, lengths = Runs.of_box(part, chunk, self.fill.itemsize)
            starts = addresses[addresses >= 0]
            runs = Runs(np.add.outer(starts, offsets).reshape(-1), np.tile(lengths, starts.size))
            yield _Part(spans, addresses >= 0, runs)


def _joined(parts: list[_Part]) -> Runs:
    return Runs.joined([part.runs for part in parts] or [Runs.single(0, 0)]).coalesced()


def _spans(part: slice, chunk: int, end: int) -> list[_Span]:
    """The end of a first chunk, the whole ones, and the start of a last one."""
    first = min(-(-part.start // chunk) * chunk, part.stop)
    whole, rest = divmod(part.stop - first, chunk)
    possible = (
        (part.start, 1, first - part.start),
        (first, whole, chunk),
        (part.stop - rest, 1, rest),
    )
    spans = [_Span(*span) for span in possible if span[1] and span[2]]
    if spans and part.stop == end:
        spans[-1] = spans[-1]._replace(padding=-end % chunk)
    return spans
