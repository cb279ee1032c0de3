"""From volumes to a container."""

from typing import Any

import xxhash

from sz3_split.container.reader import ParsedHeader, find_last_header, read_header_at
from sz3_split.errors import Error
from sz3_split.execution.executor import Executor
from sz3_split.formats.detection import misnamed_container
from sz3_split.options import BY_NAME, MODE
from sz3_split.passes.checking import compare_written
from sz3_split.passes.encoding import Assembly, coders_for
from sz3_split.passes.reading import Reading
from sz3_split.passes.settling import SourceValues, settle
from sz3_split.passes.summary import compression_summary
from sz3_split.passes.verdicts import require_match
from sz3_split.requests.collection import Collection, fingerprint_of
from sz3_split.requests.tiling import OneTile
from sz3_split.results import Summary
from sz3_split.storage.destination import Writing, identity_of, opened_destination
from sz3_split.storage.files import InputFile


def compress(
    executor: Executor,
    collection: Collection,
    dst: str,
    writing: Writing,
    *,
    verify: bool,
    resumable: bool = True,
) -> Summary:
    report, first = collection.report, collection.volumes[0]
    for volume in collection.volumes:
        volume.engine.load()
    with opened_destination(
        dst, collection.paths, writing, report, resumable=resumable
    ) as destination:
        destination.require_own(lambda file: has_settings_of(file, collection))
        destination.begin(identity_for(collection))
        reading = Reading.of(executor, collection, destination.scratch)
        header = settle(collection, SourceValues(reading))
        assembly, coders = Assembly(header, destination), coders_for(collection, header)
        resumed = assembly.resume(reading, coders) if destination.resumes else 0
        assembly.write(reading, coders, resumable=resumable)
        ran_on, devices = executor.description, [coder.device for coder in coders]
        if verify:
            outcome = compare_written(destination, reading, devices, resumable=resumable)
            require_match(outcome, collection, destination.name)
        first.source.check_unchanged()
        destination.commit(assembly.size, durable=True)

    report.warn(*misnamed_container(dst))
    if reading.unpacks:
        report.note("the input's chunks do not fit the tiles, and passed through a scratch file")
    if isinstance(first.request.tiling, OneTile) and executor.workers_offered > 1:
        report.warn(f"{MODE('direct')} is one piece of work, so only one worker was busy")
    return compression_summary(
        executor,
        collection,
        header,
        assembly.record_sizes,
        [] if destination.resumes else assembly.ranges,
        uses_gpu="gpu" in devices,
        resumed_tiles=resumed,
        ran_on=ran_on,
    )


def has_settings_of(file: InputFile, collection: Collection) -> bool:
    """Whether it is a container, perhaps damaged, of a job that asked the same."""
    try:
        packed = read_header_at(file, 0) or find_last_header(file)
        stored = packed and fingerprint_of(ParsedHeader.parse(packed, file.name).header)
    except Error:
        return False
    return stored == collection.fingerprint


def identity_for(collection: Collection) -> dict[str, Any]:
    """The fingerprint covers all. The first array's options make a better message."""
    volume = (collection.volumes[collection.origin.is_whole_file :] or collection.volumes)[0]
    request, coding = volume.request, volume.coding
    given = {name: value for name, value in vars(request).items() if name in BY_NAME}
    given |= {"depth": volume.plan.depth, "device": None}
    for name, values in (("fill_value", coding.fills), ("keep_value", coding.kept)):
        given[name] = list(map(str, values)) or None
    options = {name: value for name, value in given.items() if value != BY_NAME[name].default}
    rest = "input's layout" if collection.origin.kind == "array" else "input's layout or a rule"
    allowed = bytes(one.request.goal.allow_outliers for one in collection.volumes)
    checksum = xxhash.xxh3_64_intdigest(collection.fingerprint + allowed)
    return identity_of(collection.file, request.goal.keywords | options) | {rest: checksum}
