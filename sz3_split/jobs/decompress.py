"""From a container to its whole file, or from its arrays or a region of one to a file or array."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

from sz3_split.container.header import Header
from sz3_split.container.reader import Container, is_frame, looks_like_container
from sz3_split.container.salvage import Wreck, has_sound_framing
from sz3_split.container.volume import Volume
from sz3_split.errors import UsageError
from sz3_split.execution.executor import Executor
from sz3_split.formats import foreign
from sz3_split.formats.detection import holds_several_arrays
from sz3_split.gpu.card import card_holding
from sz3_split.jobs.arguments import region_of
from sz3_split.jobs.decoding import Cut, Decoding, readers_for
from sz3_split.jobs.members import named_arrays
from sz3_split.jobs.old_flags import OldFlags
from sz3_split.jobs.output import opened_output
from sz3_split.jobs.picking import pick
from sz3_split.jobs.restore import restore
from sz3_split.jobs.summary import array_summary, combined, summarize
from sz3_split.plan import Region
from sz3_split.results import Summary
from sz3_split.storage import streams
from sz3_split.storage.destination import Writing, identity_of
from sz3_split.storage.remote import opened_container_file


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
            from sz3_split.jobs.legacy import decompress_legacy

            if options.region or options.dataset or options.device == "gpu":
                raise UsageError(
                    f"{file.name} is not an sz3_split container, and --region, --dataset and "
                    "--device do not work on files of the C++ tool"
                )
            return decompress_legacy(executor, file, dst, options.old_flags, options.writing)
        container = Wreck(file) if options.salvage else Container(file)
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
    executor: Executor, container: Container | Wreck, dst: Mapping[str, Any], options: Options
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
    summary = combined(executor, [summary for summary, _ in done.values()])
    return summary, {name: array for name, (_, array) in done.items()}


def _gives_whole_file(header: Header, dst: Any, options: Options, name: str) -> bool:
    """Unless an array, or another format, is asked for. `name` is the container's."""
    kind, wants_part = header.origin.kind, options.dataset or options.region
    if wants_part or not (header.origin.is_whole_file and isinstance(dst, str)):
        return False
    if options.has_own_name or not header.arrays:
        return True
    extension = foreign.extension_of(dst)
    if _is_one_variable(header):
        # The output's name picks a format for the variable, unless it is that of the original.
        if holds_several_arrays(dst):
            return kind == "HDF5" or extension.startswith(".nc")
        original = os.path.splitext(name)[0]
        if streams.is_stream(dst):
            return holds_several_arrays(original)
        return extension != "" and extension == foreign.extension_of(original)
    if holds_several_arrays(dst):
        return kind in ("HDF5", "NetCDF-3")
    return kind == "npy" or extension != ".npy"


def _is_one_variable(header: Header) -> bool:
    """Whether it is a whole file that was given a bound for its only data variable."""
    return header.main is not None and "main" in header.main.layout.dataset


def _chosen(header: Header, dst: Any, options: Options, name: str) -> Sequence[Volume]:
    takes_all = isinstance(dst, str) and holds_several_arrays(dst) and not options.region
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
    executor: Executor, container: Container | Wreck, dst: Any, options: Options, resumable: bool
) -> tuple[Summary, Any]:
    file, header, decoding = container.file, container.header, Decoding(executor, container)
    is_whole_file = _gives_whole_file(header, dst, options, file.name)
    volumes = header.volumes if is_whole_file else _chosen(header, dst, options, file.name)
    main = volumes[0] if len(volumes) == 1 and not is_whole_file else header.main
    warnings = options.old_flags.check(main, file.name) if main else []
    readers = readers_for(container, volumes, options.device, card_holding(dst))
    regions = [region_of(options.region, volume.layout) for volume in volumes]
    shown = regions[0].transposed() if volumes[0].layout.transposed else regions[0]
    run = identity_of(
        file, f"--dataset {options.dataset} " * bool(options.dataset) + f"--region {shown}"
    )
    run["container"] = [container.front.seed, container.index and container.index.fingerprint]

    array = None
    if is_whole_file:
        size, notes = restore(decoding, readers, dst, run, options.writing, resumable=resumable)
        warnings += [] if options.has_own_name else _misnamed(dst, header)
    else:
        outputs = [
            (_cropped(v, r).layout, v.settings.fills.tolist())
            for v, r in zip(volumes, regions, strict=True)
        ]
        with opened_output(dst, file, outputs, run, options.writing, resumable=resumable) as output:
            decoding.write(list(map(Cut, readers, regions, output.target.placements)), output)
            file.check_unchanged()
        size, notes, array = output.target.size, output.notes, output.array
        warnings += output.warnings
        if (
            _is_one_variable(header)
            and isinstance(dst, str)
            and not (options.dataset or options.region)
        ):
            whole = ".h5 or .nc" if header.origin.kind == "HDF5" else ".nc"
            notes.append(
                f"this is {volumes[0].name} alone; a name with {whole} gives the whole file"
            )

    if (
        options.salvage
        and not decoding.lost
        and len(volumes) == len(header.volumes)
        and not has_sound_framing(file)
    ):
        warnings.append(f"{file.name} is damaged, though no tile was lost; replace it")
    rows, tiles = [], 0
    for volume, region in zip(volumes, regions, strict=True):
        touched = region.tiles(volume.plan).tolist()
        stored = sum(container.locate(tile).size for tile in touched)
        rows.append(
            array_summary(_cropped(volume, region), stored, decoding.lost_in(volume, region))
        )
        tiles += len(touched)
    stored = container.front.size + sum(row.compressed_bytes for row in rows)
    summary = summarize(
        executor,
        main and (_cropped(main, regions[0]) if options.region else main),
        rows,
        uses_gpu=any(reader.coder.device == "gpu" for reader in readers),
        tiles=tiles,
        raw_bytes=size,
        compressed_bytes=file.size if tiles == header.tile_count else stored,
        resumed_tiles=decoding.resumed,
        notes=notes,
        warnings=tuple(warnings),
    )
    return summary, array


def _misnamed(path: str, header: Header) -> list[str]:
    kind, named = header.origin.kind, foreign.format_in_name(path)
    is_other = named not in (None, kind) and not (kind == "HDF5" and named in foreign.IN_HDF5)
    is_other |= foreign.type_in_name(path) is not None
    is_other |= kind == "NetCDF-3" and foreign.extension_of(path).startswith(".h")
    if kind == "other" or not is_other or os.path.isdir(path):
        return []
    return [
        f"{path} is the whole {kind} file, though it is named {foreign.extension_of(path)}; "
        "--dataset gives one array"
    ]
