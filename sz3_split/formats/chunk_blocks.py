"""The coded chunks of a block, on their way from a worker to their file: sizes, and then bytes."""

from collections.abc import Iterator, Sequence

import numpy as np

from sz3_split.arrays import Bytes, Shape, as_bytes, join
from sz3_split.plan import Box, Plan


def joined_chunks(chunks: Sequence[Bytes]) -> Bytes:
    """In C order. One that is not to be stored is empty."""
    return join([as_bytes(np.array([chunk.size for chunk in chunks], np.int64)), *chunks])


def chunks_in(block: Box, chunk_shape: Shape, data: Bytes) -> Iterator[tuple[Shape, Bytes]]:
    """Each with its corner in the array."""
    grid = Plan(block.shape, chunk_shape)
    sizes, chunks = np.split(data, [8 * grid.tile_count])
    for number, chunk in enumerate(np.split(chunks, sizes.view(np.int64).cumsum()[:-1])):
        if chunk.size:
            yield tuple(map(sum, zip(block.start, grid.box(number).start, strict=True))), chunk
