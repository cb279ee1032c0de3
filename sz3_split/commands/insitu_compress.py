"""From the ranks' blocks to a container."""

import dataclasses
import functools
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from sz3_split.arrays import Array, Shape, as_bytes, to_host
from sz3_split.commands.insitu_reading import require_file
from sz3_split.container.header import Header, seed_of
from sz3_split.container.index import Index
from sz3_split.container.reader import Container
from sz3_split.errors import UsageError
from sz3_split.formats.detection import Hints, misnamed_container
from sz3_split.formats.field_values import STATIC, Survey, step_sums, survey
from sz3_split.formats.source import Source
from sz3_split.passes.encoding import coders_for
from sz3_split.passes.insitu.blocks import (
    Blocks,
    BlockValues,
    Placed,
    axes_for,
    place_blocks,
    require_array,
    require_same,
)
from sz3_split.passes.insitu.exchange import Batch, Exchange, compare, exchange_on_device
from sz3_split.passes.insitu.mpi import Ranks
from sz3_split.passes.insitu.stripes import Parts, write_stripes
from sz3_split.passes.settling import settle
from sz3_split.passes.summary import compression_summary
from sz3_split.passes.verdicts import require_match
from sz3_split.plan import Box
from sz3_split.report import Report
from sz3_split.requests.collection import Collection
from sz3_split.requests.inputs import array_sources, of_arrays
from sz3_split.requests.mappings import Labels, is_plain_number, is_xarray
from sz3_split.requests.rules import Rules
from sz3_split.requests.tiling import OneTile
from sz3_split.results import Summary
from sz3_split.storage.destination import (
    Destination,
    Writing,
    opened_destination,
    refuse_overwriting,
)
from sz3_split.storage.files import OutputFile
from sz3_split.tiles.coder import TileCoder
from sz3_split.tiles.ranges import Ranges
from sz3_split.tiles.reader import TileReader
from sz3_split.tiles.writer import seal_tiles

_NO_RESUME = "resume keeps no work with offset, since blocks do not outlive their job"


class Call(NamedTuple):
    """One rank's arguments."""

    src: Any
    dst: str
    rules: Rules
    shape: Any
    offset: Any
    labels: Labels
    verify: bool
    writing: Writing


def _with_shared_parts(ranks: Ranks, call: Call) -> Call:
    """Plain numbers, `dims` and `attrs` are rank 0's. Others may repeat them, or leave them out."""
    items = call.src.items() if isinstance(call.src, dict) else ()
    own = {name: value for name, value in items if is_plain_number(value)}
    numbers, first = ranks.first(lambda: (own, call.labels))
    labels = Labels(*(a if b is None else b for a, b in zip(first, call.labels, strict=True)))
    src = numbers | call.src if isinstance(call.src, dict) else call.src
    return call._replace(src=src, labels=labels)


def _sources(call: Call) -> Source | list[Source]:
    require_file(call.dst)
    has_blocks = isinstance(call.src, Mapping) or hasattr(call.src, "shape")
    if not has_blocks or is_xarray(call.src, "DataArray", "Dataset", "DataTree"):
        require_array(call.src, "src")
    for name, block in call.src.items() if isinstance(call.src, Mapping) else ():
        if is_xarray(block, "DataArray"):
            require_array(block, str(name))
    sources = array_sources(call.src, call.rules, Hints(), call.labels)
    for source in [sources] if isinstance(sources, Source) else sources:
        require_array(getattr(source, "array", None), source.layout.name)
    return sources


def _give_whole_shapes(sources: list[Source], blocks: dict[str, Placed], shape: Any) -> None:
    for source, (path, block) in zip(sources, blocks.items(), strict=True):
        whole = block.whole_shape or axes_for("shape", shape, path, block.values)
        source.layout = dataclasses.replace(source.layout, shape=whole)


def _prepare(ranks: Ranks, call: Call) -> tuple[Collection, list[Blocks]]:
    """The collection of the whole arrays, which all ranks agree on, and their blocks."""
    call = _with_shared_parts(ranks, call)
    sources = ranks.each(lambda: _sources(call))
    listed: list[Any] = [sources] if isinstance(sources, Source) else sources
    arrays = {source.layout.name: source.array for source in listed}
    scalars = {f"the number {path}": repr(one[()]) for path, one in arrays.items() if not one.ndim}
    require_same(ranks, {"their arrays": list(arrays)} | scalars)
    blocks = place_blocks(ranks, arrays, call.offset)
    ranks.each(lambda: _give_whole_shapes(listed, blocks, call.shape))
    own: dict[str, tuple[Shape, Survey, Array | None]] = {}

    def survey_own(source: Source, time_axis: int | None) -> None:
        block, offset, _ = blocks[source.layout.name]
        box = Box(offset, block.shape)
        has_steps = time_axis is not None and source.layout.shape[time_axis] > 1
        sums = step_sums(source, box, time_axis or 0) if has_steps else None
        own[source.layout.name] = offset, survey(source, box), sums

    # Each rank goes through the rules alone first, to survey its blocks of what a wildcard matches.
    ranks.attempt(of_arrays, sources, call.rules, Hints(), survey_own)
    found: list[dict[str, tuple[Shape, Survey, Array | None]]] = ranks.agree(own)

    def survey_whole(source: Source, time_axis: int | None) -> str | None:
        parts = [theirs[source.layout.name] for theirs in found if source.layout.name in theirs]
        _, surveys, sums = zip(*sorted(parts, key=lambda part: part[0]), strict=True)
        if all(one is not None for one in sums) and not np.ptp(np.sum(sums, axis=0)):
            return STATIC
        whole: Survey = functools.reduce(Survey.then, surveys)
        return whole.why_exact

    def plan() -> Collection:
        collection = of_arrays(sources, call.rules, Hints(), survey_whole)
        refuse_overwriting(call.dst, collection.paths)
        if any(isinstance(volume.request.tiling, OneTile) for volume in collection.volumes):
            raise UsageError('mode="direct" would gather the whole array on one rank; leave it out')
        return collection

    collection = ranks.each(plan)
    require_same(ranks, _facts(call, collection))
    pairs = zip(collection.volumes, blocks.values(), strict=True)
    return collection, [Blocks(ranks, one.source.layout, one.plan, block) for one, block in pairs]


def _facts(call: Call, collection: Collection) -> dict[str, Any]:
    facts = {"dst": os.path.abspath(call.dst), "verify": bool(call.verify)}
    for volume in collection.volumes:
        layout, request = volume.source.layout, volume.request
        own = request.goal.keywords | vars(request)
        own |= {"shape": layout.shape, "type": layout.file_dtype.str, "description": layout.dataset}
        facts |= {f"the {k} of {layout.name}": str(v) for k, v in own.items() if k != "device"}
    return facts | {"the checksum of what they would write first": seed_of(collection.fingerprint)}


class _Records:
    """This rank's share of a container. Part 0 is the header, and part `n + 1` is tile `n`."""

    def __init__(self, header: Header, coders: list[TileCoder], parts: Parts) -> None:
        self._header, self._coders, self._parts = header, coders, parts
        self._entries: list[tuple[int, int, int]] = []
        """Each record's tile, size and mark."""
        self.ranges = [Ranges() for _ in coders]

    def encode(self, batch: Batch) -> None:
        coder, seed = self._coders[batch.number], seed_of(self._header.packed)
        step = coder.batch_size(self._header.volumes[batch.number].plan)
        for at in range(0, len(batch.tiles), step):
            tiles, arrays = batch.tiles[at : at + step], batch.arrays[at : at + step]
            arrays = arrays if coder.keeps_tiles_on_gpu else list(map(to_host, arrays))
            _, records, checksums, ranges = seal_tiles(coder, tiles, arrays, seed)
            self.ranges[batch.number].add(ranges)
            for tile, record, checksum in zip(tiles, records, checksums, strict=True):
                self._entries.append((tile, record.size, checksum % 2**32))
                self._parts.add(tile + 1, record)

    def write(self, ranks: Ranks, exchange: Exchange, sink: OutputFile) -> tuple[Array, int]:
        """With the other ranks. Returns the sizes of all records, and that of the file."""
        header, found = self._header.packed, ranks.agree((np.array(self._entries), self.ranges))
        self.ranges = [
            functools.reduce(Ranges.add, one) for one in zip(*(s for _, s in found), strict=True)
        ]
        entries = np.concatenate([own.reshape(-1, 3).astype(np.int64) for own, _ in found])
        _, sizes, marks = entries[np.argsort(entries[:, 0])].T
        footer = Index.of(header, sizes, marks).footer(header)
        if ranks.rank == 0:
            ranks.attempt(self._parts.add, 0, as_bytes(header))
            ranks.attempt(self._parts.add, sizes.size + 1, footer)
        all_sizes = np.concatenate([[len(header)], sizes, [footer.size]])
        write_stripes(ranks, self._parts, np.pad(exchange.schedule.owners, 1), all_sizes, sink)
        return sizes, int(all_sizes.sum())


def compress(ranks: Ranks, make_call: Callable[[], Call]) -> Summary:
    call = ranks.each(make_call)
    collection, blocks = _prepare(ranks, call)
    uses_gpu, of_output = any(one.engine.device == "gpu" for one in collection.volumes), Report()
    with ExitStack() as stack:

        def begin() -> Destination:
            writing = dataclasses.replace(call.writing, resume=False)
            destination = stack.enter_context(opened_destination(call.dst, [], writing, of_output))
            destination.begin({})
            return destination

        # Only rank 0 has one, so every use goes through `ranks.first`.
        destination: Any = None if ranks.rank else ranks.attempt(begin)
        sink = ranks.first(lambda: destination.sink(durable=True))
        stack.callback(sink.close)
        exchange = exchange_on_device(ranks, blocks, uses_gpu, stack)
        header = ranks.together(lambda: settle(collection, BlockValues(ranks, blocks)))
        coders = coders_for(collection, header)
        records = _Records(header, coders, Parts(sink, stack))
        exchange.gather("compressing", records.encode)
        sizes, size = records.write(ranks, exchange, sink)
        if call.verify:
            written = ranks.first(lambda: Container(destination.reopen()))
            ranks.attempt(written.file.drop_from_cache)
            volumes = enumerate(written.header.volumes)
            readers = {n: TileReader.of(written, volume, coders[n].device) for n, volume in volumes}
            outcome = compare(ranks, written, readers, exchange)
            ranks.each(lambda: require_match(outcome, collection, sink.name))
        ranks.first(lambda: destination.commit(size, durable=True))
        collection.report.note(*ranks.first(lambda: of_output.notes))
    ranks.add_up_times()
    collection.report.warn(*misnamed_container(call.dst))
    if call.writing.resume:
        collection.report.warn(_NO_RESUME)
    return compression_summary(ranks, collection, header, sizes, records.ranges)
