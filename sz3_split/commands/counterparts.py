"""A file `NAME` and its container `NAME.szsplit`, which share their time and permissions.

The time also tells a run that resumes which outputs are finished, without reading them.
"""

import dataclasses
import os
from contextlib import closing
from typing import Any

from sz3_split.choices import ENDING
from sz3_split.commands.compress import compress, has_settings_of
from sz3_split.commands.decompress import Options, decompress
from sz3_split.commands.verify import verify as verify_container
from sz3_split.container.header import MAGIC
from sz3_split.container.reader import Container, find_last_header, read_header_at
from sz3_split.errors import DamageError
from sz3_split.execution.executor import Executor
from sz3_split.requests.collection import Collection
from sz3_split.results import Summary
from sz3_split.storage.destination import Writing
from sz3_split.storage.files import InputFile, Status, explained
from sz3_split.storage.paths import is_tree
from sz3_split.storage.streams import is_stream
from sz3_split.storage.trees import copy_status, has_time_of


def are_counterparts(original: Any, container: Any) -> bool:
    if not (isinstance(original, str) and isinstance(container, str)):
        return False
    has_name = os.path.basename(container) == os.path.basename(original.rstrip(os.sep)) + ENDING
    return has_name and not (is_stream(original) or is_stream(container))


def compress_counterpart(
    executor: Executor, collection: Collection, dst: str, writing: Writing, *, verify: bool
) -> Summary | None:
    """None if an earlier run has finished it."""
    original = collection.file
    assert original
    status = original.status
    if writing.resume and os.path.isfile(dst):
        has_time = has_time_of(status, dst)
        with closing(InputFile(dst)) as file:
            try:
                if has_settings_of(file, collection):
                    if _is_finished(executor, file, original, has_time, verify):
                        return None
                elif has_time and _has_lost_both_headers(file):
                    Container(file)
            except DamageError:
                # It is our own output, and the original is at hand to make it again.
                writing = dataclasses.replace(writing, force=True)
                collection.report.note(f"{dst} was damaged, and is made again")
    summary = compress(executor, collection, dst, writing, verify=verify)
    copy_status(status, dst)
    return summary


def _has_lost_both_headers(file: InputFile) -> bool:
    """Whether it begins as a container, and no longer says which settings it had."""
    has_magic = file.read(0, len(MAGIC)).tobytes() == MAGIC
    return has_magic and not (read_header_at(file, 0) or find_last_header(file))


def _is_finished(
    executor: Executor, file: InputFile, original: InputFile, has_time: bool, verify: bool
) -> bool:
    """Of a container with the right settings. Damage raises `DamageError`."""
    Container(file)
    if not verify:
        return has_time
    against = original.path if has_time else None
    return bool(verify_container(executor, file.path, against, None, None)) and has_time


def decompress_counterpart(executor: Executor, src: str, dst: str, options: Options) -> Summary:
    summary, _ = decompress(executor, src, dst, dataclasses.replace(options, has_own_name=True))
    is_whole = not (summary.lost or options.region or options.dataset)
    # A container at a URL has no status, and a stack of images gives a folder.
    if is_whole and os.path.isfile(src) and not is_tree(dst):
        with explained(f"read {src}"):
            status = Status.of(os.stat(src))
        copy_status(status, dst, syncs=options.writing.is_one_of_many)
    return summary
