"""From the ranks' blocks to a container."""

import dataclasses
import functools
import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from sz3_split.arrays import Array, Shape, as_bytes, on_gpu, to_host
from sz3_split.container import records
from sz3_split.container.header import Header, seed_of
from sz3_split.container.index import Index
from sz3_split.container.reader import Container
from sz3_split.core.binding import tiles as core
from sz3_split.core.binding.device import HOST
from sz3_split.errors import UsageError
from sz3_split.formats.detection import Hints, misnamed_container
from sz3_split.formats.field_values import Survey, survey
from sz3_split.formats.source import Source
from sz3_split.gpu.backends import current_gpu
from sz3_split.jobs import bounds, targets
from sz3_split.jobs.advice import SeenRange
from sz3_split.jobs.compress import VERIFIED, coders_for, range_warnings, require_match
from sz3_split.jobs.insitu.blocks import Batch, Blocks, axes_for, require_array, require_same
from sz3_split.jobs.insitu.mpi import Ranks
from sz3_split.jobs.insitu.reading import compare, exchange_on_device, require_file
from sz3_split.jobs.insitu.stripes import Parts, write_stripes
from sz3_split.jobs.members import Collection, array_sources, of_arrays
from sz3_split.jobs.rules import Rules
from sz3_split.jobs.summary import array_summary, summarize
from sz3_split.plan import Box, default_depth, plan_layers
from sz3_split.results import Summary
from sz3_split.settings import Settings
from sz3_split.storage.destination import (
    Destination,
    Writing,
    opened_destination,
    refuse_overwriting,
)
from sz3_split.storage.runs import starts_of
from sz3_split.tiles.coder import TileCoder
from sz3_split.tiles.reader import TileReader

_NO_RESUME = "resume keeps no work with offset, since blocks do not outlive their job"


class Call(NamedTuple):
    """One rank's arguments."""

    src: Any
    dst: str
    rules: Rules
    shape: Any
    offset: Any
    verify: bool
    writing: Writing


def _sources(call: Call) -> tuple[Source | list[Source], dict[str, tuple[Any, Shape]]]:
    """Sources with the whole arrays' shapes, and by their names this rank's blocks and offsets."""
    require_file(call.dst)
    if not (isinstance(call.src, Mapping) or hasattr(call.src, "shape")):
        require_array(call.src, "src")
    sources, blocks = array_sources(call.src, call.rules, Hints()), {}
    for source in [sources] if isinstance(sources, Source) else sources:
        block, path = getattr(source, "array", None), source.layout.name
        require_array(block, path)
        blocks[path] = block, axes_for("offset", call.offset, path, block)
        shape = axes_for("shape", call.shape, path, block)
        source.layout = dataclasses.replace(source.layout, shape=shape)
    return sources, blocks


def _prepare(ranks: Ranks, call: Call) -> tuple[Collection, Header, list[tuple[Any, Shape]]]:
    """The collection and the header of the whole arrays, and this rank's blocks and offsets."""
    sources, blocks = ranks.each(lambda: _sources(call))
    own: dict[str, tuple[Shape, Survey]] = {}

    def survey_own(source: Source) -> Survey:
        block, offset = blocks[source.layout.name]
        own[source.layout.name] = offset, survey(source, Box(offset, block.shape))
        return own[source.layout.name][1]

    # Each rank goes through the rules alone first, to survey its blocks of what a wildcard matches.
    ranks.attempt(of_arrays, sources, call.rules, Hints(), survey_own)
    found: list[dict[str, tuple[Shape, Survey]]] = ranks.agree(own)

    def survey_whole(source: Source) -> Survey:
        parts = [theirs[source.layout.name] for theirs in found if source.layout.name in theirs]
        in_order = (part for _, part in sorted(parts, key=lambda pair: pair[0]))
        return functools.reduce(Survey.then, in_order)

    def plan() -> tuple[Collection, Header]:
        collection = of_arrays(sources, call.rules, Hints(), survey_whole)
        refuse_overwriting(call.dst, collection.paths)
        if any(member.request.mode == "direct" for member in collection.members):
            raise UsageError('mode="direct" would gather the whole array on one rank; leave it out')
        return collection, collection.make_header()

    return *ranks.each(plan), list(blocks.values())


def _facts(call: Call, collection: Collection, header: Header) -> dict[str, Any]:
    facts = {"dst": os.path.abspath(call.dst), "verify": bool(call.verify)}
    facts["their arrays"] = [volume.name for volume in header.volumes]
    for volume, member in zip(header.volumes, collection.members, strict=True):
        own = dataclasses.asdict(member.request) | {"shape": volume.layout.shape}
        own["type"] = volume.layout.file_dtype.str
        facts |= {f"the {k} of {volume.name}": str(v) for k, v in own.items() if k != "device"}
    return facts | {"the checksum of what they would write first": seed_of(header.packed)}


def _own_extremes(blocks: Blocks, settings: Settings) -> Array:
    values, found = blocks.values, []
    # In pieces, since the core may copy what it is given.
    plan = plan_layers(values.shape, default_depth(values.shape), settings.work_width)
    for tile in plan.tiles:
        piece = plan.box(tile).of(values).astype(blocks.dtype, copy=False)
        found.append(
            core.find_extremes(settings, [piece], current_gpu() if on_gpu(piece) else HOST)
        )
    return bounds.merged_extremes(settings, found)


class _Encoder:
    """Makes this rank's records. The header is part 0 of the file, and tile `n` part `n + 1`."""

    def __init__(self, header: Header, coders: list[TileCoder], parts: Parts) -> None:
        self._header, self._coders, self._parts = header, coders, parts
        self.entries: list[tuple[int, int, int]] = []
        """Each record's tile, size and mark."""
        self.seen = [SeenRange() for _ in coders]

    def encode(self, batch: Batch) -> None:
        coder, seed = self._coders[batch.number], seed_of(self._header.packed)
        step = coder.batch_size(self._header.volumes[batch.number].plan)
        for at in range(0, len(batch.tiles), step):
            arrays = batch.arrays[at : at + step]
            arrays = arrays if coder.keeps_tiles_on_gpu else list(map(to_host, arrays))
            coded = coder.encode_with_gaps(arrays, records.OVERHEAD)
            self.seen[batch.number] = self.seen[batch.number].merged(SeenRange.of(coded.ranges))
            sizes, joined = records.OVERHEAD + coded.sizes, coded.data[records.TAIL_SIZE :]
            for tile, start, size in zip(batch.tiles[at:], starts_of(sizes), sizes, strict=False):
                record = joined[start : start + size]
                self.entries.append((tile, size, records.seal(record, tile, seed) % 2**32))
                self._parts.add(tile + 1, record)


def compress(ranks: Ranks, make_call: Callable[[], Call]) -> Summary:
    call = ranks.each(make_call)
    collection, header, own = _prepare(ranks, call)
    require_same(ranks, _facts(call, collection, header))
    volumes = [Blocks(ranks, v, *block) for v, block in zip(header.volumes, own, strict=True)]
    uses_gpu = any(coder.device == "gpu" for coder in coders_for(header, collection))

    with ExitStack() as stack:

        def begin() -> Destination:
            writing = dataclasses.replace(call.writing, resume=False)
            destination = stack.enter_context(opened_destination(call.dst, [], writing))
            destination.begin({})
            return destination

        # Only rank 0 has one, so every use goes through `ranks.first`.
        destination: Any = None if ranks.rank else ranks.attempt(begin)
        sink = ranks.first(lambda: destination.sink(durable=True))
        stack.callback(sink.close)
        exchange = exchange_on_device(ranks, volumes, uses_gpu, stack)
        header = _with_absolute_bounds(ranks, header, collection, volumes)

        parts, coders = Parts(sink, stack), coders_for(header, collection)
        encoder = _Encoder(header, coders, parts)
        exchange.gather("compressing", encoder.encode)
        found = ranks.agree((np.array(encoder.entries, np.int64).reshape(-1, 3), encoder.seen))
        entries = np.concatenate([entries for entries, _ in found])
        _, sizes, marks = entries[np.argsort(entries[:, 0])].T
        index = Index(len(header.packed) + starts_of(sizes), marks.astype(np.uint32))
        footer = index.footer(header.packed)
        if ranks.rank == 0:
            ranks.attempt(parts.add, 0, as_bytes(header.packed))
            ranks.attempt(parts.add, header.tile_count + 1, footer)
        all_sizes = np.concatenate([[len(header.packed)], sizes, [footer.size]])
        write_stripes(ranks, parts, np.pad(exchange.schedule.owners, 1), all_sizes, sink)

        if call.verify:
            container = ranks.first(lambda: Container(destination.reopen()))
            ranks.attempt(container.file.drop_from_cache)
            readers = [
                TileReader.of(container.file, container.front, volume, coder.device)
                for volume, coder in zip(container.header.volumes, coders, strict=True)
            ]
            outcome = compare(ranks, container, list(range(len(volumes))), readers, exchange)
            ranks.each(lambda: require_match(outcome, collection, sink.name))
        size = int(all_sizes.sum())
        ranks.first(lambda: destination.commit(size, durable=True))
        notes = ranks.first(lambda: destination.notes)

    ranks.add_up_times()
    seen = [SeenRange() for _ in volumes]
    for _, theirs in found:
        seen = list(map(SeenRange.merged, seen, theirs))
    rows = [
        array_summary(v, int(sizes[v.plan.first : v.plan.tiles.stop].sum())) for v in header.volumes
    ]
    warnings = [
        *collection.warnings,
        *targets.misses(header, collection, rows, size),
        *misnamed_container(call.dst),
        *[_NO_RESUME] * call.writing.resume,
    ]
    return summarize(
        ranks,
        header.main,
        rows,
        tiles=header.tile_count,
        raw_bytes=collection.raw_bytes,
        compressed_bytes=size,
        left_exact=tuple(collection.left_exact),
        notes=(*collection.notes, *[VERIFIED] * bool(call.verify), *notes),
        warnings=(*warnings, *range_warnings(header, collection, seen)),
    )


def _with_absolute_bounds(
    ranks: Ranks, header: Header, collection: Collection, volumes: list[Blocks]
) -> Header:
    settings = {n: header.volumes[n].settings for n in bounds.needing_range(collection)}
    own = ranks.attempt(lambda: {n: _own_extremes(volumes[n], s) for n, s in settings.items()})
    found = ranks.agree(own)
    extremes = {
        n: bounds.merged_extremes(s, [one[n] for one in found]) for n, s in settings.items()
    }
    header = ranks.each(lambda: bounds.with_absolute_bounds(header, collection, extremes))
    visits = [functools.partial(blocks.visit, ranks) for blocks in volumes]
    chosen = targets.choose(header, collection, visits)
    return ranks.each(lambda: targets.with_bounds(header, collection, chosen))
