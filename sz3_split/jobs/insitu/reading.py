"""From a container to the ranks' blocks, and a container held against them."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from sz3_split.arrays import Bytes, on_gpu
from sz3_split.container.reader import SALVAGE_HINT, Container
from sz3_split.container.salvage import Wreck
from sz3_split.errors import DamageError, UsageError
from sz3_split.formats.memory import adopted, writable_view
from sz3_split.gpu.card import card_holding
from sz3_split.jobs.checking import judge
from sz3_split.jobs.decoding import readers_for
from sz3_split.jobs.devices import working_on
from sz3_split.jobs.insitu.blocks import (
    GPU_TURN_BYTES,
    TURN_BYTES,
    Batch,
    Blocks,
    Exchange,
    axes_for,
    require_array,
    require_same,
)
from sz3_split.jobs.insitu.mpi import Ranks, assign
from sz3_split.jobs.members import named_arrays, paths_by_volume
from sz3_split.jobs.summary import array_summary, summarize
from sz3_split.plan import Box
from sz3_split.results import Summary, Verification
from sz3_split.storage import streams
from sz3_split.storage.remote import container_file
from sz3_split.tiles.judge import measure
from sz3_split.tiles.quality import Quality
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


def _card_of(volumes: Sequence[Blocks]) -> int | None:
    return next((card_holding(one.values) for one in volumes if on_gpu(one.values)), None)


def exchange_on_device(
    ranks: Ranks, volumes: Sequence[Blocks], uses_gpu: bool, stack: ExitStack
) -> Exchange:
    """Puts this rank on its blocks' card, or on the next of its node, until `stack` closes."""
    card, any_uses_gpu = _card_of(volumes), any(ranks.agree(uses_gpu))
    local_rank = ranks.local_rank() if any_uses_gpu else 0
    device = "gpu" if uses_gpu or card is not None else "cpu"
    ranks.each(
        lambda: stack.enter_context(working_on(device, local_rank if card is None else card))
    )
    return ranks.each(
        lambda: Exchange(ranks, volumes, GPU_TURN_BYTES if any_uses_gpu else TURN_BYTES)
    )


def _open(
    ranks: Ranks, call: Call, view: Callable[[Any], Any], stack: ExitStack
) -> tuple[Any, list[int], list[Blocks]]:
    """The container, the numbers of the chosen volumes, and their blocks."""
    require_same(ranks, {"src": os.path.abspath(call.src), "salvage": bool(call.salvage)})
    ranks.each(lambda: require_file(call.src))
    kind = Wreck if call.salvage else Container
    container = ranks.first(lambda: kind(container_file(call.src)))
    stack.callback(container.file.close)
    header = container.header

    def choose() -> dict[int, tuple[Any, Any]]:
        if not isinstance(call.arrays, Mapping):
            arrays = {header.choose(call.dataset, call.src).name: call.arrays}
        elif call.dataset:
            raise UsageError("the names in the mapping choose the arrays; leave out dataset")
        else:
            arrays = named_arrays(call.arrays)
        found = {}
        for number, path in sorted(paths_by_volume(header, arrays, call.src).items()):
            volume, array = header.volumes[number], arrays[path]
            require_array(adopted(array), volume.name)
            block, layout = view(array), volume.layout
            if (block.ndim, block.dtype.name) != (len(layout.shape), layout.dtype.name):
                raise UsageError(
                    f"{volume.name} is {layout.array_shape} of {layout.dtype}, and its block is "
                    f"{block.shape} of {block.dtype}; give one of that type, with as many axes"
                )
            found[number] = block, axes_for("offset", call.offset, path, block)
        return found

    own = ranks.each(choose)
    require_same(ranks, {"their arrays": [header.volumes[number].name for number in own]})
    return container, list(own), [Blocks(ranks, header.volumes[n], *own[n]) for n in own]


def _readers_and_exchange(
    ranks: Ranks,
    call: Call,
    container: Any,
    numbers: list[int],
    blocks: list[Blocks],
    stack: ExitStack,
) -> tuple[list[TileReader], Exchange]:
    volumes = [container.header.volumes[number] for number in numbers]
    readers = ranks.each(lambda: readers_for(container, volumes, call.device, _card_of(blocks)))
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
                raise DamageError(f"{error}; {SALVAGE_HINT}") from None

        exchange.scatter("decompressing", fill)
        ranks.first(container.file.check_unchanged)
    all_lost = sorted(tile for theirs in ranks.agree(lost) for tile in theirs)
    ranks.add_up_times()

    rows = []
    for volume in volumes:
        boxes: list[Box] = [volume.plan.box(tile) for tile in all_lost if tile in volume.plan.tiles]
        stored = sum(container.locate(tile).size for tile in volume.plan.tiles)
        rows.append(array_summary(volume, stored, boxes))
    return summarize(
        ranks,
        volumes[0] if len(volumes) == 1 else None,
        rows,
        tiles=sum(volume.plan.tile_count for volume in volumes),
        raw_bytes=sum(row.raw_bytes for row in rows),
        compressed_bytes=container.front.size + sum(row.compressed_bytes for row in rows),
    )


def compare(
    ranks: Ranks,
    container: Container,
    numbers: list[int],
    readers: Sequence[TileReader],
    exchange: Exchange,
) -> Verification:
    qualities = [Quality() for _ in numbers]

    def examine(batch: Batch) -> None:
        reader, locations = readers[batch.number], list(map(container.locate, batch.tiles))
        payloads = reader.payloads(locations, reader.read(locations))
        decoded = reader.decode(batch.tiles, payloads)
        for found in measure(batch.arrays, decoded, reader.coder.settings):
            qualities[batch.number] = qualities[batch.number].merged(found)

    exchange.gather("verifying", examine)
    merged = (
        functools.reduce(Quality.merged, one) for one in zip(*ranks.agree(qualities), strict=True)
    )
    return judge(container.header, dict(zip(numbers, merged, strict=True)))


def verify(ranks: Ranks, make_call: Callable[[], Call]) -> Verification:
    call = ranks.each(make_call)
    with ExitStack() as stack:
        container, numbers, blocks = _open(ranks, call, adopted, stack)
        readers, exchange = _readers_and_exchange(ranks, call, container, numbers, blocks, stack)
        outcome = compare(ranks, container, numbers, readers, exchange)
        ranks.first(container.file.check_unchanged)
    return outcome
