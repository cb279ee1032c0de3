"""From a container to the ranks' blocks, and a container held against them."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from sz3_split.arrays import Bytes, on_gpu
from sz3_split.container.reader import Container, salvage_hint
from sz3_split.container.salvage import DamagedContainer
from sz3_split.errors import DamageError, UsageError
from sz3_split.formats.memory import adopted, writable_view
from sz3_split.passes.decoding import readers_for
from sz3_split.passes.insitu.blocks import Blocks, place_blocks, require_array, require_same
from sz3_split.passes.insitu.exchange import Batch, Exchange, card_of, compare, exchange_on_device
from sz3_split.passes.insitu.mpi import Ranks, assign
from sz3_split.passes.summary import array_summary, summarize
from sz3_split.plan import Box
from sz3_split.report import Report
from sz3_split.requests.mappings import is_plain_number, named_arrays, paths_by_volume
from sz3_split.results import Summary, Verification
from sz3_split.storage import streams
from sz3_split.storage.remote import container_file
from sz3_split.tiles.reader import TileReader


class Call(NamedTuple):
    """One rank's arguments."""

    src: str
    arrays: Any
    dataset: str | None
    offset: Any
    salvage: bool = False
    device: str | None = None


def require_file(path: str) -> None:
    if streams.is_stream(path):
        raise UsageError(f"offset needs a regular file, and {path} is a pipe or device")


def _open(
    ranks: Ranks, call: Call, view: Callable[[Any], Any], stack: ExitStack
) -> tuple[Any, list[int], list[Blocks]]:
    """The container, the numbers of the chosen volumes, and their blocks."""
    require_same(ranks, {"src": os.path.abspath(call.src), "salvage": bool(call.salvage)})
    ranks.each(lambda: require_file(call.src))
    kind = DamagedContainer if call.salvage else Container
    container = ranks.first(lambda: kind(container_file(call.src)))
    stack.callback(container.file.close)
    header = container.header

    def choose() -> dict[int, tuple[str, Any]]:
        if not isinstance(call.arrays, Mapping):
            arrays = {header.choose(call.dataset, call.src).name: call.arrays}
        elif call.dataset:
            raise UsageError("the names in the mapping choose the arrays; leave out dataset")
        else:
            arrays = named_arrays(call.arrays)
        found = {}
        for number, path in sorted(paths_by_volume(header, arrays, call.src).items()):
            volume, array = header.volumes[number], arrays[path]
            if view is adopted and is_plain_number(array):
                array = np.asarray(array)
            require_array(adopted(array), volume.name)
            block, layout = view(array), volume.layout
            if (block.ndim, block.dtype.name) != (len(layout.shape), layout.dtype.name):
                raise UsageError(
                    f"{volume.name} is {layout.array_shape} of {layout.dtype}, and its block is "
                    f"{block.shape} of {block.dtype}; give one of that type, with as many axes"
                )
            found[number] = path, block
        return found

    own = ranks.each(choose)
    require_same(ranks, {"their arrays": [header.volumes[number].name for number in own]})
    placed = place_blocks(ranks, dict(own.values()), call.offset).values()
    volumes = zip((header.volumes[number] for number in own), placed, strict=True)
    blocks = [Blocks(ranks, volume.layout, volume.plan, block) for volume, block in volumes]
    return container, list(own), blocks


def _readers_and_exchange(
    ranks: Ranks,
    call: Call,
    container: Any,
    numbers: list[int],
    blocks: list[Blocks],
    stack: ExitStack,
) -> tuple[list[TileReader], Exchange]:
    volumes = [container.header.volumes[number] for number in numbers]
    readers = ranks.each(lambda: readers_for(container, volumes, call.device, card_of(blocks)))
    uses_gpu = any(reader.coder.device == "gpu" for reader in readers)
    return readers, exchange_on_device(ranks, blocks, uses_gpu, stack)


def _decode_batch(reader: TileReader, batch: Batch, payloads: list[Bytes]) -> None:
    """Straight into the batch's arrays, if they lie where the tiles are decoded."""
    if all(on_gpu(array) == reader.coder.keeps_tiles_on_gpu for array in batch.arrays):
        reader.decode_into(batch.tiles, payloads, batch.arrays)
        return
    for array, values in zip(batch.arrays, reader.decode(batch.tiles, payloads), strict=True):
        assign(array, values)


def decompress(ranks: Ranks, make_call: Callable[[], Call]) -> Summary:
    call, lost = ranks.each(make_call), list[int]()
    with ExitStack() as stack:
        container, numbers, blocks = _open(ranks, call, writable_view, stack)
        volumes = [container.header.volumes[number] for number in numbers]
        readers, exchange = _readers_and_exchange(ranks, call, container, numbers, blocks, stack)

        def fill(batch: Batch) -> None:
            reader, locations = readers[batch.number], list(map(container.locate, batch.tiles))
            data = reader.read(locations)
            if call.salvage:
                found = reader.split(locations, data)
                for location, record, array in zip(locations, found, batch.arrays, strict=True):
                    if (values := reader.salvage(location, record)) is None:
                        lost.append(location.tile)
                    assign(array, reader.filler(location.tile) if values is None else values)
                return
            try:
                _decode_batch(reader, batch, reader.payloads(locations, data))
            except DamageError as error:
                raise DamageError(f"{error}; {salvage_hint()}") from None

        exchange.scatter("decompressing", fill)
        for one in blocks:
            one.share_scalar(ranks)
        ranks.first(container.file.check_unchanged)
    all_lost = sorted(tile for theirs in ranks.agree(lost) for tile in theirs)
    ranks.add_up_times()

    rows = []
    for volume in volumes:
        boxes: list[Box] = [volume.plan.box(tile) for tile in all_lost if tile in volume.plan.tiles]
        rows.append(array_summary(volume, container.record_bytes(volume.plan.tiles), boxes))
    return summarize(
        ranks,
        Report(),
        volumes[0] if len(volumes) == 1 else None,
        rows,
        tiles=sum(volume.plan.tile_count for volume in volumes),
        raw_bytes=sum(row.raw_bytes for row in rows),
        compressed_bytes=container.parsed.size + sum(row.compressed_bytes for row in rows),
    )


def verify(ranks: Ranks, make_call: Callable[[], Call]) -> Verification:
    call = ranks.each(make_call)
    with ExitStack() as stack:
        container, numbers, blocks = _open(ranks, call, adopted, stack)
        readers, exchange = _readers_and_exchange(ranks, call, container, numbers, blocks, stack)
        outcome = compare(ranks, container, dict(zip(numbers, readers, strict=True)), exchange)
        ranks.first(container.file.check_unchanged)
    return outcome
