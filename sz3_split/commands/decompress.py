"""From a container to its whole file, or from its arrays or a region of one to a file or array."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

from sz3_split.commands.picking import pick
from sz3_split.container.header import Header
from sz3_split.container.reader import Container, TileStore, is_frame, looks_like_container
from sz3_split.container.salvage import DamagedContainer, has_sound_framing
from sz3_split.container.volume import Volume
from sz3_split.errors import UsageError, some_of
from sz3_split.execution.executor import Executor
from sz3_split.formats import foreign
from sz3_split.formats.labelled import Remainder, of_groups
from sz3_split.formats.table import HDF5, NETCDF3, OTHER, ZARR, format_asked_by
from sz3_split.gpu.card import card_holding
from sz3_split.options import DATASET, DEVICE, REGION
from sz3_split.passes.decoding import Decoding, RegionWriter, readers_for
from sz3_split.passes.output import opened_output
from sz3_split.passes.restore import restore
from sz3_split.passes.stores import create_store, restore_store
from sz3_split.passes.summary import array_summary, combined, summarize
from sz3_split.plan import Region
from sz3_split.report import Report
from sz3_split.requests.arguments import region_of
from sz3_split.requests.mappings import named_arrays
from sz3_split.requests.old_flags import OldFlags
from sz3_split.results import Summary
from sz3_split.storage import streams
from sz3_split.storage.destination import Writing, identity_of
from sz3_split.storage.remote import opened_container_file
from sz3_split.tiles.decoded import Skeleton
from sz3_split.tiles.plain import SourceStore


@dataclasses.dataclass(frozen=True)
class Options:
    region: Sequence[slice] | None = None
    """In the order of the user's array."""
    salvage: bool = False
    writing: Writing = dataclasses.field(default_factory=Writing)
    device: str | None = None
    old_flags: OldFlags = dataclasses.field(default_factory=OldFlags)
    dataset: str | None = None
    has_own_name: bool = False
    """The output has the original's name, whose extension then asks for nothing."""


def decompress(executor: Executor, src: Any, dst: Any, options: Options) -> tuple[Summary, Any]:
    """`dst` is a path, an array or a mapping of arrays to fill, or None. Also returns those."""
    with opened_container_file(src) as file:
        if file.is_local and not (options.salvage or looks_like_container(file) or is_frame(file)):
            from sz3_split.commands.legacy import decompress_legacy

            if options.region or options.dataset or options.device == "gpu":
                raise UsageError(
                    f"{file.name} is not an sz3_split container, and {REGION}, {DATASET} and "
                    f"{DEVICE} do not work on files of the C++ tool"
                )
            return decompress_legacy(executor, file, dst, options.old_flags, options.writing)
        container: TileStore = DamagedContainer(file) if options.salvage else Container(file)
        header = container.header
        if dst is None and header.origin.kind == "mapping" and not options.dataset:
            dst = {volume.name[1:]: None for volume in header.volumes}
        if isinstance(dst, Mapping):
            return _decompress_each(executor, container, dst, options)
        resumable = isinstance(src, str) and not streams.is_stream(src)
        container, dataset = pick(container, options.dataset)
        options = dataclasses.replace(options, dataset=dataset)
        return _decompress(executor, container, dst, options, resumable)


def _decompress_each(
    executor: Executor, container: TileStore, dst: Mapping[str, Any], options: Options
) -> tuple[Summary, dict[str, Any]]:
    if options.dataset:
        raise UsageError("the names in dst choose the arrays; leave out dataset")
    # Every name is checked before any array is written.
    named_arrays(dst)
    picked = {name: pick(container, name) for name in dst}
    for holder, dataset in picked.values():
        holder.header.choose(dataset, container.file.name)
    done = {
        name: _decompress(
            executor, holder, dst[name], dataclasses.replace(options, dataset=dataset), False
        )
        for name, (holder, dataset) in picked.items()
    }
    summary = combined(executor, Report(), [summary for summary, _ in done.values()])
    return summary, {name: array for name, (_, array) in done.items()}


def _holds_several_arrays(path: str) -> bool:
    return format_asked_by(path).has_variables


def _gives_whole_file(header: Header, dst: Any, options: Options, name: str) -> bool:
    """Unless an array, or another format, is asked for. `name` is the container's."""
    if (
        options.dataset
        or options.region
        or not (header.origin.is_whole_file and isinstance(dst, str))
    ):
        return False
    if options.has_own_name:
        return True
    if not header.arrays:
        return not _converts(header, dst)
    own, asked, extension = header.origin.format, format_asked_by(dst), foreign.extension_of(dst)
    if not _is_one_variable(header):
        return asked in (own, OTHER) or {own, asked} == {HDF5, NETCDF3}
    # The output's name picks a format for the variable, unless it is that of the original.
    if asked.has_variables:
        return extension in own.extensions
    original = os.path.splitext(name)[0]
    if streams.is_stream(dst):
        return _holds_several_arrays(original)
    return extension != "" and extension == foreign.extension_of(original)


def _is_one_variable(header: Header) -> bool:
    """Whether it is a whole file that was given a bound for its only data variable."""
    return header.main is not None and "main" in header.main.layout.dataset


def _chosen(header: Header, dst: Any, options: Options, name: str) -> Sequence[Volume]:
    takes_all = isinstance(dst, str) and _holds_several_arrays(dst) and not options.region
    if takes_all and not options.dataset:
        return header.arrays
    volume = header.choose(options.dataset, name)
    brings_coordinates = header.origin.kind == "array" and volume is header.arrays[0]
    return header.arrays if takes_all and brings_coordinates else [volume]


def _cropped(volume: Volume, region: Region) -> Volume:
    if region.shape == volume.layout.shape:
        return volume
    layout = dataclasses.replace(
        volume.layout, shape=region.shape, prefix=b"", suffix=b"", subrecord=0
    )
    return dataclasses.replace(volume, layout=layout)


def _decompress(
    executor: Executor, container: TileStore, dst: Any, options: Options, resumable: bool
) -> tuple[Summary, Any]:
    file, header, decoding = container.file, container.header, Decoding(executor, container)
    is_whole_file, report = _gives_whole_file(header, dst, options, file.name), decoding.report
    volumes = header.volumes if is_whole_file else _chosen(header, dst, options, file.name)
    main = volumes[0] if len(volumes) == 1 and not is_whole_file else header.main
    if main:
        report.warn(*options.old_flags.check(main, file.name))
    readers = readers_for(container, volumes, options.device, card_holding(dst))
    regions = [region_of(options.region, volume.layout) for volume in volumes]
    cropped = list(map(_cropped, volumes, regions))
    identity, array = _identity_for(container, volumes, regions, options), None

    writing, rest = options.writing, _remainder(decoding, dst, options, is_whole_file)
    if is_whole_file and not options.has_own_name:
        report.warn(*_misnamed(dst, header))
    if is_whole_file and header.origin.format is ZARR:
        size = restore_store(decoding, dst, identity, writing, resumable=resumable)
    elif is_whole_file:
        size = restore(decoding, readers, dst, identity, writing, resumable=resumable)
    elif isinstance(dst, str) and format_asked_by(dst) is ZARR:
        parts = list(zip(volumes, regions, strict=True))
        size = create_store(decoding, parts, rest, dst, identity, writing, resumable=resumable)
    else:
        outputs = [(volume.layout, volume.settings.fills.tolist()) for volume in cropped]
        outputs += [(source.layout, []) for source in rest.variables]
        outputs[0] = outputs[0][0].described(of_groups(rest.groups)), outputs[0][1]
        with opened_output(
            dst,
            file,
            outputs,
            identity,
            writing,
            report,
            resumable=resumable,
            writers=executor.workers_offered,
        ) as output:
            writers = map(RegionWriter, readers, regions, output.target.placements)
            decoding.write(list(writers), output)
            output.copy(rest.variables)
            file.check_unchanged()
        size, array = output.target.size, output.array
        if (
            _is_one_variable(header)
            and isinstance(dst, str)
            and not (options.dataset or options.region or rest.groups)
        ):
            own = header.origin.format
            whole = ".h5 or .nc" if own is HDF5 else own.extensions[0]
            report.note(
                f"this is {volumes[0].name} alone; a name with {whole} gives the whole file"
            )
    has_all = options.salvage and not decoding.lost and len(volumes) == len(header.volumes)
    if has_all and not has_sound_framing(file):
        report.warn(f"{file.name} is damaged, though no tile was lost; replace it")

    touched = [region.tiles(volume.plan) for volume, region in zip(volumes, regions, strict=True)]
    lost = map(decoding.lost_in, volumes, regions)
    rows = list(map(array_summary, cropped, map(container.record_bytes, touched), lost))
    tiles, stored = sum(map(len, touched)), sum(row.compressed_bytes for row in rows)
    is_all_read = tiles == header.tile_count and not isinstance(container, SourceStore)
    summary = summarize(
        executor,
        report,
        main and (cropped[0] if options.region else main),
        rows,
        uses_gpu=any(reader.coder.device == "gpu" for reader in readers),
        tiles=tiles,
        raw_bytes=size,
        compressed_bytes=file.size if is_all_read else container.parsed.size + stored,
        resumed_tiles=decoding.resumed,
    )
    return summary, array


def _remainder(decoding: Decoding, dst: Any, options: Options, is_whole_file: bool) -> Remainder:
    """What goes along with the arrays of a whole file, from Zarr to another format or back."""
    header = decoding.container.header
    if is_whole_file or options.dataset or options.region or not _converts(header, dst):
        return Remainder()
    if decoding.salvages:
        decoding.find_lost(header.skeleton)
    skeleton = Skeleton(decoding.container, decoding.lost).as_file()
    found = header.origin.format.remainder(skeleton, [volume.layout for volume in header.arrays])
    if found.left_out:
        decoding.report.warn(f"{dst} has no place for {some_of(found.left_out)}")
    if not (header.arrays or found.variables):
        raise UsageError(f"{skeleton.name} holds no arrays for {dst}; give the original's name")
    return found


def _converts(header: Header, dst: Any) -> bool:
    if not (header.origin.is_whole_file and isinstance(dst, str)):
        return False
    own, asked = header.origin.format, format_asked_by(dst)
    return own.has_variables and asked.has_variables and (own is ZARR) != (asked is ZARR)


def _identity_for(
    container: TileStore, volumes: Sequence[Volume], regions: Sequence[Region], options: Options
) -> dict[str, Any]:
    settings = {DATASET.name: options.dataset} if options.dataset else {}
    for volume, region in zip(volumes[:1], regions, strict=False):
        settings[REGION.name] = str(region.transposed() if volume.layout.transposed else region)
    fingerprint = [container.parsed.seed, container.index and container.index.fingerprint]
    return identity_of(container.file, settings) | {"container": fingerprint}


def _misnamed(path: str, header: Header) -> list[str]:
    """A warning, if the name of a whole file promises another format."""
    own, extension = header.origin.format, foreign.extension_of(path)
    is_known = foreign.format_in_name(path) or format_asked_by(path) is not OTHER
    is_other = (is_known and extension not in own.extensions) or foreign.type_in_name(
        path
    ) is not None
    if own is OTHER or not is_other or header.origin.names:
        return []
    return [
        f"{path} is the whole {own.name} file, though it is named {extension}; "
        f"{DATASET} gives one array"
    ]
