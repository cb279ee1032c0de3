"""Mirrors a tree in which HDF5, NetCDF and Zarr are repacked, and other files copied."""

import dataclasses
import filecmp
import os
from contextlib import closing

from sz3_split.commands.folders import Task, matched_tree, mirror
from sz3_split.commands.repack import Options, Repacking
from sz3_split.errors import DamageError
from sz3_split.execution.executor import Executor
from sz3_split.formats.table import format_of
from sz3_split.options import VERIFY
from sz3_split.passes.summary import summarize
from sz3_split.report import Report
from sz3_split.results import Summary
from sz3_split.storage.destination import written_whole
from sz3_split.storage.files import InputFile
from sz3_split.storage.joined import open_input
from sz3_split.storage.trees import VerifiedFiles, copy_status, has_time_of, target_in


@dataclasses.dataclass(frozen=True)
class _Repacking(Task[Summary]):
    options: Options

    def run(self, executor: Executor, name: str) -> Summary | None:
        src, dst, options = os.path.join(self.src, name), target_in(self.dst, name), self.options
        with closing(open_input(src)) as file:
            status, is_ours = file.status, format_of(file).has_variables
            work = Repacking(file, options, is_one_of_many=True) if is_ours else None
            if options.writing.resume and has_time_of(status, dst):
                if work:
                    is_done = work.is_done_in(executor, dst, verify=options.verify)
                else:
                    is_done = filecmp.cmp(src, dst, shallow=not options.verify)
                if is_done:
                    return None
            summary = work.run(executor, dst) if work else self._copy(executor, file, dst)
        copy_status(status, dst)
        return summary

    def _copy(self, executor: Executor, file: InputFile, dst: str) -> Summary:
        with written_whole(dst, file.paths, self.options.writing) as copy:
            copy.writelines(piece.data for piece in file.pieces())
            copy.flush()
            if self.options.verify and not filecmp.cmp(file.path, copy.name, shallow=False):
                raise DamageError(f"{VERIFY} found a difference, so {dst} was not written")
            file.check_unchanged()
        return summarize(
            executor, Report(), None, [], tiles=0, raw_bytes=file.size, compressed_bytes=file.size
        )


def repack_tree(executor: Executor, src: str, dst: str, options: Options) -> Summary:
    tree, report = matched_tree(src, dst, options.rules)
    writing = dataclasses.replace(options.writing, is_one_of_many=True)
    task = _Repacking(src, dst, dataclasses.replace(options, writing=writing))
    with VerifiedFiles(
        tree, dst, "", options.rules if options.verify else None, writing
    ) as verified:
        return mirror(executor, "repacking files", task, tree, writing, report, verified)
