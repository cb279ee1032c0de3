"""From tiles to a container's records."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from sz3_split.arrays import Array, Bytes
from sz3_split.container import records
from sz3_split.tiles.coder import TileCoder
from sz3_split.tiles.ranges import Ranges

if TYPE_CHECKING:
    from sz3_split.gpu.streaming import FileTransfer


class Sealed(NamedTuple):
    data: Bytes
    """All the records, one after another."""
    records: list[Bytes]
    checksums: list[int]
    ranges: Ranges


def seal_tiles(
    coder: TileCoder,
    tiles: Sequence[int],
    values: Sequence[Array],
    seed: int,
    transfer: "FileTransfer | None" = None,
) -> Sealed:
    """A GPU worker's `transfer` lends threads for the checksums."""
    data, outcomes = coder.encode_with_gaps(values, records.OVERHEAD)
    data, made, start = data[records.TAIL_SIZE : -records.HEAD_SIZE], [], 0
    for outcome in outcomes:
        made.append(data[start : (start := start + records.OVERHEAD + outcome.size)])
    each = transfer.thread_pool.map if transfer else map
    checksums = list(each(records.seal, made, tiles, [seed] * len(tiles)))
    return Sealed(data, made, checksums, Ranges.of(tiles, outcomes))
