"""Mirrors a tree of files as a tree of containers, and back.

A large file is shared among all workers as usual. Small ones are the items of one job, in which a
worker does each file alone.
"""

import copy
import dataclasses
import filecmp
import itertools
import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, Generic, Self, TypeVar

from sz3_split.arrays import NO_BYTES, Bytes
from sz3_split.choices import ENDING
from sz3_split.commands.counterparts import compress_counterpart, decompress_counterpart
from sz3_split.commands.decompress import Options
from sz3_split.commands.originals import require_two_files
from sz3_split.commands.verify import verify
from sz3_split.container.reader import Container
from sz3_split.errors import (
    Error,
    FolderError,
    InterruptedJobError,
    StorageError,
    UsageError,
    some_of,
)
from sz3_split.execution.executor import Executor
from sz3_split.execution.job import Job, Ledger, Result
from sz3_split.execution.local import LocalExecutor
from sz3_split.formats.inventory import Described
from sz3_split.formats.table import format_of
from sz3_split.options import DATASET, ORIGINAL, RATIO, REGION, SIZE, spelled_rule
from sz3_split.passes.summary import combined
from sz3_split.passes.verdicts import across_files
from sz3_split.report import Report
from sz3_split.requests.goals import Size
from sz3_split.requests.rules import Rules
from sz3_split.requests.whole_files import of_whole_file
from sz3_split.requests.wildcards import idle_bound_warning, idle_rule_warnings
from sz3_split.results import ArraySummary, Summary, Verification
from sz3_split.storage.destination import Writing
from sz3_split.storage.files import InputFile, Status, explained
from sz3_split.storage.joined import open_input
from sz3_split.storage.trees import (
    Tree,
    Unfinished,
    VerifiedFiles,
    has_time_of,
    require_apart,
    target_in,
)

# A file with this much for each worker keeps them all busy by itself.
_BYTES_FOR_A_WORKER = 16 << 20
_ALWAYS_SMALL = 4 << 20

Outcome = TypeVar("Outcome")


@dataclasses.dataclass(frozen=True)
class Task(ABC, Generic[Outcome]):
    """What is done to each file. It travels to the workers."""

    src: str
    dst: str

    @abstractmethod
    def run(self, executor: Executor, name: str) -> Outcome | None:
        """`name` is the file's path within `src`. None if an earlier run has finished it."""

    def attempt(self, executor: Executor, name: str) -> Outcome | str | None:
        """A failure gives its message."""
        path = os.path.join(self.src, name)
        try:
            return self.run(executor, name)
        except InterruptedJobError:
            raise
        except Exception as error:
            # A library may raise anything on a bad file, and that must not end the others.
            message = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
            return message if path in message else f"{path}: {message}"


class _SmallFilesJob(Job[tuple[int, str]]):
    holds_gil = True
    _local_rank = 0

    def __init__(self, task: Task[Any]) -> None:
        self._task = task

    @contextmanager
    def working(self, local_rank: int) -> Iterator[Self]:
        own = copy.copy(self)
        own._local_rank = local_rank
        yield own

    def tile_of(self, item: tuple[int, str]) -> int:
        return item[0]

    def read(self, items: Sequence[tuple[int, str]]) -> Bytes:
        return NO_BYTES

    def compute(self, items: Sequence[tuple[int, str]], data: Bytes) -> Result:
        alone = LocalExecutor(1, local_rank=self._local_rank)
        return Result([self._task.attempt(alone, name) for _, name in items])


def run_on_files(
    executor: Executor,
    activity: str,
    task: Task[Outcome],
    tree: Tree,
    verified: VerifiedFiles | None = None,
) -> dict[str, Outcome | None]:
    """The outcomes by name. Failures are added to the tree's."""
    found: dict[str, Any] = {name: None for name in tree.files if verified and name in verified}

    def record(items: Sequence[tuple[int, str]], outcomes: list[Any]) -> None:
        for (_, name), outcome in zip(items, outcomes, strict=True):
            found[name] = outcome
            if verified and not isinstance(outcome, str):
                verified.add(name)

    sizes = {name: size for name, size in tree.files.items() if name not in found}
    workers = executor.workers_offered
    limit = min(sum(sizes.values()) // (4 * workers), _BYTES_FOR_A_WORKER * workers)
    # The largest go first, so that all workers end together.
    items = list(enumerate(sorted(sizes, key=lambda name: -sizes[name])))
    large = [item for item in items if sizes[item[1]] > max(limit, _ALWAYS_SMALL)]
    for item in large:
        record([item], [task.attempt(executor, item[1])])
    if small := items[len(large) :]:
        executor.run(_SmallFilesJob(task), Ledger(activity, small, record))
    tree.failures += sorted(one for one in found.values() if isinstance(one, str))
    return {name: one for name, one in sorted(found.items()) if not isinstance(one, str)}


def mirror(
    executor: Executor,
    activity: str,
    task: Task[Summary],
    tree: Tree,
    writing: Writing,
    report: Report,
    verified: VerifiedFiles | None = None,
) -> Summary:
    tree.make_folders(task.dst)
    found = run_on_files(executor, activity, task, tree, verified)
    # Links come last, so that no file is written through one.
    tree.make_links(task.dst, force=writing.force)
    tree.note_changes(task.src)
    done = [one for one in found.values() if one]
    tree.failures += [
        f"{os.path.join(task.src, name)} has lost {len(one.lost)} of its {one.tiles} tiles"
        for name, one in found.items()
        if one and one.lost
    ]
    if len(done) < len(found):
        report.note(f"{len(found) - len(done)} files were finished already")
    if tree.links:
        report.note(f"kept as links: {some_of(list(tree.links))}")
    summary = combined(executor, report, done, files=len(found), arrays=_lossy_rows(done), lost=())
    summary = summary if done else dataclasses.replace(summary, compressor="")
    if tree.failures:
        raise FolderError(tree.failures, summary)
    return summary


def _lossy_rows(summaries: Sequence[Summary]) -> tuple[ArraySummary, ...]:
    """One row stands for a variable in all the files where it has the same shape and rule."""
    groups = defaultdict(list)
    for row in (row for summary in summaries for row in summary.arrays if row.error_bound):
        rule = row.compressor, row.error_mode, row.requested_bound, row.logscale
        groups[row.name, row.shape, row.dtype, rule].append(row)
    return tuple(
        dataclasses.replace(
            rows[0],
            error_bound=max(row.error_bound for row in rows),
            physical_bound=max(row.physical_bound for row in rows),
            raw_bytes=sum(row.raw_bytes for row in rows),
            compressed_bytes=sum(row.compressed_bytes for row in rows),
            lost=(),
        )
        for rows in groups.values()
    )


@dataclasses.dataclass(frozen=True)
class _Compressing(Task[Summary]):
    rules: Rules
    writing: Writing
    verify: bool

    def run(self, executor: Executor, name: str) -> Summary | None:
        src, dst = os.path.join(self.src, name), target_in(self.dst, name + ENDING)
        with closing(open_input(src)) as file:
            self.writing.require_free(dst)
            collection = of_whole_file(file, self.rules, is_one_of_many=True)
            return compress_counterpart(executor, collection, dst, self.writing, verify=self.verify)


def compress_tree(
    executor: Executor, src: str, dst: str, rules: Rules, writing: Writing, *, verify: bool
) -> Summary:
    tree, report = matched_tree(src, dst, rules)
    task = _Compressing(src, dst, rules, dataclasses.replace(writing, is_one_of_many=True), verify)
    with VerifiedFiles(tree, dst, ENDING, rules if verify else None, writing) as verified:
        summary = mirror(executor, "compressing files", task, tree, writing, report, verified)
    if rules.has_lossy_default and not summary.arrays and not _has_lossy_array(dst, tree):
        summary = dataclasses.replace(
            summary, warnings=(*summary.warnings, idle_bound_warning(src))
        )
    return summary


def _has_lossy_array(dst: str, tree: Tree) -> bool:
    """From the containers themselves, since a summary leaves out those of an earlier run."""
    for name in tree.files:
        with closing(InputFile(os.path.join(dst, name + ENDING))) as file:
            if any(volume.asked[1] for volume in Container(file).header.volumes):
                return True
    return False


def matched_tree(src: str, dst: str | None, rules: Rules) -> tuple[Tree, Report]:
    """Each pattern must match in some file of the tree. Those with no effect get a warning."""
    if dst is not None:
        require_apart(src, dst)
    if rules.default and isinstance(rules.default.goal, Size):
        raise UsageError(f"{SIZE} is that of one container, and {src} gives many; use {RATIO}")
    tree = Tree.of(src)
    variables, again = itertools.tee(_variables_in(src, tree) if rules.rules else ())
    if patterns := rules.unmatched(one.names for one in variables):
        raise UsageError(f"{spelled_rule(patterns[0])} matches nothing in any file of {src}")
    report = Report()
    report.warn(*idle_rule_warnings(rules, again))
    return tree, report


def _variables_in(folder: str, tree: Tree) -> Iterator[Described]:
    """A file is opened only when its turn comes, since the first usually settles it."""
    for name in tree.files:
        try:
            with (
                closing(open_input(os.path.join(folder, name))) as file,
                format_of(file).opened_inventory(file) as found,
            ):
                variables = [one.described() for one in found.variables]
        except Exception:
            continue  # The job itself reports the file.
        yield from variables


def _original_name(name: str) -> str:
    if not name.endswith(ENDING) or os.path.basename(name) == ENDING:
        raise UsageError(f"it is not named *{ENDING}, as all files that compress has finished are")
    return name.removesuffix(ENDING)


@dataclasses.dataclass(frozen=True)
class _Decompressing(Task[Summary]):
    options: Options
    since: int
    """When the first run of this job began, in nanoseconds."""

    def run(self, executor: Executor, name: str) -> Summary | None:
        src, dst = os.path.join(self.src, name), target_in(self.dst, _original_name(name))
        with explained(f"read {src}"):
            status = os.stat(src)
        # All containers of one original have its modification time, whatever their bounds.
        earliest = max(self.since, status.st_ctime_ns)
        if (
            self.options.writing.resume
            and has_time_of(Status.of(status), dst)
            and os.stat(dst).st_ctime_ns >= earliest
        ):
            return None
        return decompress_counterpart(executor, src, dst, self.options)


def decompress_tree(executor: Executor, src: str, dst: Any, options: Options) -> Summary:
    if not isinstance(dst, str) or options.region or options.dataset:
        raise UsageError(
            f"{src} is a folder, which is restored whole; give a folder as the output, and leave "
            f"out {REGION} and {DATASET}"
        )
    require_apart(src, dst)
    writing = dataclasses.replace(options.writing, is_one_of_many=True)
    options = dataclasses.replace(options, writing=writing)
    tree = Tree.of(src)
    mark = Unfinished(src, dst, resume=writing.resume)
    task = _Decompressing(src, dst, options, mark.since)
    try:
        summary = mirror(executor, "decompressing files", task, tree, writing, Report())
    except FolderError as error:
        if mark.is_new and not error.outcome.files:
            mark.remove()
        raise
    mark.remove()
    return summary


@dataclasses.dataclass(frozen=True)
class _Verifying(Task[Verification]):
    """`dst` is the folder of originals, or empty."""

    device: str | None
    is_repacked: bool

    def run(self, executor: Executor, name: str) -> Verification:
        src = os.path.join(self.src, name)
        original = (
            os.path.join(self.dst, name if self.is_repacked else _original_name(name))
            if self.dst
            else None
        )
        if original and self.is_repacked and filecmp.cmp(src, original, shallow=False):
            require_two_files(src, original)
            return Verification(
                tiles=0, error_bound=0.0, logscale=False, bound_holds=True, name=name
            )
        return dataclasses.replace(verify(executor, src, original, None, self.device), name=name)


def verify_tree(
    executor: Executor, src: str, original: Any, dataset: str | None, device: str | None
) -> Verification:
    if dataset or not (original is None or (isinstance(original, str) and os.path.isdir(original))):
        raise UsageError(f"{src} is a folder; give a folder as {ORIGINAL}, and no {DATASET}")
    tree = Tree.of(src)
    # Release 2 mirrored a Zarr store file by file.
    wanted = Tree.of(original, set(tree.folders)) if original else None
    # `repack` keeps the files' names.
    is_repacked = bool(wanted and tree.files) and not any(
        name.endswith(ENDING) for name in tree.files
    )
    if original and wanted:
        ending = "" if is_repacked else ENDING
        absent = [name for name in wanted.files if name + ending not in tree.files]
        absent += [name for name, target in wanted.links.items() if tree.links.get(name) != target]
        tree.failures += [f"{os.path.join(original, name)} is not in {src}" for name in absent]
    found = run_on_files(
        executor, "verifying files", _Verifying(src, original or "", device, is_repacked), tree
    )
    if original and wanted:
        wanted.note_changes(original)
        tree.failures += wanted.failures
    rows = [row for row in found.values() if row is not None]
    if not (rows or tree.failures):
        raise StorageError(f"{src} holds no containers")
    outcome = across_files(rows) if rows else None
    if tree.failures or outcome is None:
        raise FolderError(
            tree.failures + list(outcome.warnings if outcome is not None else ()), None
        )
    return outcome
