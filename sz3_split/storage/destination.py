"""An output that only gets its name once it is whole, and takes no other file's place unasked."""

import contextlib
import errno
import glob
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import xxhash

from sz3_split import __version__
from sz3_split.errors import InterruptedJobError, StorageError, UsageError
from sz3_split.options import BY_NAME, FORCE, RESUME, spelled
from sz3_split.report import Report
from sz3_split.storage import streams
from sz3_split.storage.files import InputFile, OutputFile, explained, set_mode, sync_names_in
from sz3_split.storage.joined import open_input
from sz3_split.storage.journal import JobMark, Journal, journal_path
from sz3_split.storage.paths import is_store, is_tree, is_within

# Leaves room for our endings within the 255 bytes that a name may have.
_LONGEST_STEM = 200
_INTERRUPTIONS = (KeyboardInterrupt, InterruptedJobError)
# The endings of the files that a run which resumes takes over. The others are scratch.
FINDINGS, FINISHED_FILE = "findings", "finished"
_KEPT_ENDINGS = ("partial", FINDINGS, FINISHED_FILE)
_NO_HARD_LINKS = (errno.EPERM, errno.ENOTSUP, errno.ENOSYS)
FINISHED = "an earlier run had finished the output, which stays as it is"


@dataclass(frozen=True)
class Writing:
    """How a command treats the files that it finds where its output goes."""

    force: bool = False
    resume: bool = False
    """It goes on from an interrupted run, and accepts a file with the bytes that it would write."""
    own_magic: bytes = b""
    """A file that starts with these bytes is replaced even without `force`."""
    is_one_of_many: bool = False
    """Another output may be named as this one's journal usually is."""
    makes_store: bool = False
    """The output is a Zarr store, which may replace another as a file does."""

    def may_replace(self, path: str) -> bool:
        if self.force or not (self.own_magic and os.path.isfile(path)):
            return self.force
        with contextlib.suppress(StorageError), contextlib.closing(InputFile(path)) as file:
            return file.read(0, len(self.own_magic)).tobytes() == self.own_magic
        return False

    def is_blocked_by(self, path: str) -> bool:
        is_taken = os.path.isfile(path) or (self.makes_store and is_store(path))
        return is_taken and not (streams.is_stream(path) or self.may_replace(path))

    def require_free(self, path: str) -> None:
        """Spares the work of a job that would be refused at its end."""
        if not self.resume and self.is_blocked_by(path):
            raise ExistsError.of(path)


class ExistsError(UsageError):
    @classmethod
    def of(cls, path: str) -> "ExistsError":
        return cls(f"{path} exists; give {FORCE} to replace it, or choose another output")


class Destination:
    """`NAME.resume` is the journal, and `NAME.<job>.<run>.partial` becomes NAME.

    A run that resumes a job first renames its partial file. So where there are no locks, an earlier
    run that is still alive can no longer cut the file, or give it the output's name.
    """

    def __init__(
        self, path: str, name: str, stem: str, journal: Journal, writing: Writing, report: Report
    ) -> None:
        self.name, self.journal, self._report = name, journal, report
        self._path, self._stem, self._writing = path, stem, writing
        self._job = journal.earlier
        self._run_token = _new_token()
        self._wants_to_resume = (
            writing.resume and self._job is not None and not journal.log.is_empty
        )
        self.resumes = writing.resume and self._holds_work
        self._was_blocked = writing.is_blocked_by(path)
        self.has_begun = False

    def require_own(self, could_be_own: Callable[[InputFile], bool]) -> None:
        """Refuses at once a file in the way that this job cannot have written."""
        if self._was_blocked:
            with contextlib.closing(open_input(self._path, self.name)) as file:
                if not could_be_own(file):
                    raise ExistsError.of(self.name)

    @property
    def partial(self) -> str:
        return self.scratch("partial")

    @property
    def _holds_work(self) -> bool:
        return not self.journal.log.is_empty and bool(self._files_of_job("*.partial"))

    def scratch(self, ending: str) -> str:
        """A name beside the output, that is cleared away with the run's other files."""
        assert self._job
        return f"{self._stem}.{self._job.token}.{self._run_token}.{ending}"

    def begin(self, identity: dict[str, Any]) -> None:
        """`identity` is JSON data that must be the same for a run to be resumed."""
        with explained(f"write {self.name}"):
            if self.resumes:
                self._take_over(identity)
                return
            if self._wants_to_resume:
                # Its partial file is gone, unless the folder only cannot be listed.
                with explained(f"look for the interrupted run beside {self.name}"):
                    os.scandir(os.path.dirname(self._stem)).close()
            self._start(identity)

    def _take_over(self, identity: dict[str, Any]) -> None:
        assert self._job
        for what, value in identity.items():
            if (earlier := self._job.identity.get(what)) != value:
                raise self.refusal(f"the {what} changed", earlier)
        for ending in _KEPT_ENDINGS:
            for path in self._files_of_job(f"*.{ending}"):
                os.rename(path, self.scratch(ending))
        _remove(set(self._files_of_job("*")) - set(map(self.scratch, _KEPT_ENDINGS)))

    def _start(self, identity: dict[str, Any]) -> None:
        if self._holds_work:
            self._report.note(f"an interrupted run was thrown away; {RESUME} would have used it")
        _remove(self._files_of_job("*"))
        self._job = JobMark(_new_token(), identity)
        self.has_begun = True
        self.journal.begin(self._job)
        os.close(os.open(self.partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666))
        with contextlib.suppress(FileNotFoundError):
            # What was private stays so, but we must be able to write it.
            mode = os.stat(self._path).st_mode
            set_mode(self.partial, mode & 0o666 if stat.S_ISDIR(mode) else mode)

    def flush_journal(self) -> None:
        with explained(f"write {self.name}"):
            self.journal.log.flush()

    def discard(self, ending: str) -> None:
        _remove([self.scratch(ending)])

    def refusal(self, reason: str, earlier: object = None) -> UsageError:
        """`earlier` is what the interrupted run had: a text, or options by their names."""
        if isinstance(earlier, dict) and earlier.keys() <= BY_NAME.keys():
            earlier = spelled(earlier)
        had = f", which had {earlier}" if isinstance(earlier, str) else ""
        return UsageError(
            f"cannot resume {self.name}: {reason} since the interrupted run{had}; "
            f"run without {RESUME} to start again"
        )

    def sink(self, *, durable: bool, writers: int = 1) -> OutputFile:
        durable = durable and not self._is_stream
        return OutputFile(self.partial, self.name, durable=durable, writers=writers)

    def reopen(self) -> InputFile:
        return InputFile(self.partial, self.name)

    def set_size(self, size: int) -> None:
        with explained(f"write {self.name}"):
            os.truncate(self.partial, size)

    def require_room(self, size: int) -> None:
        with explained(f"write {self.name}"):
            free = shutil.disk_usage(self.partial).free
        if size > free and not self.resumes:
            raise StorageError(
                f"cannot write {self.name}: it needs {size} bytes, and {free} are free"
            )

    def commit(self, size: int, *, durable: bool) -> None:
        if (found := InputFile(self.partial).size) != size:
            raise StorageError(f"{self.partial} has {found} bytes, and {size} were written to it")
        if self._is_stream:
            streams.copy_to_stream(self.partial, self._path, self.name)
            return
        self.publish(self.partial, self._path, self.name)
        if durable:
            with explained(f"write {self.name}"):
                sync_names_in(os.path.dirname(self._path))

    def commit_finished(self, written: str, *, durable: bool) -> None:
        """For a file or a store that was made beside the partial file, from what that holds."""
        with explained(f"write {self.name}"):
            if not self._writing.makes_store:
                os.replace(written, self.partial)
                self.commit(os.path.getsize(self.partial), durable=durable)
                return
            _check_store(self._path)
            if self._writing.is_blocked_by(self._path):
                self._accept_earlier(written, self._path, self.name)
                return
            if os.path.isfile(self._path) or is_store(self._path):
                self._report.note(f"replaced an earlier {self.name}")
                os.rename(self._path, self.scratch("replaced"))
            # This fails if anything but an empty folder has taken the name since.
            os.rename(written, self._path)
            if durable:
                sync_names_in(os.path.dirname(self._path))

    def _accept_earlier(self, written: str, path: str, name: str) -> None:
        if not (self._writing.resume and have_same_bytes(written, path)):
            raise ExistsError.of(name)
        self._report.note(FINISHED)

    def publish(self, written: str, path: str, name: str) -> None:
        """Gives one of the run's files its final path. Messages call that `name`."""
        with explained(f"write {name}"):
            if self._writing.may_replace(path):
                if os.path.isfile(path):
                    self._report.note(
                        f"replaced an earlier {name} of {os.path.getsize(path)} bytes"
                    )
                os.replace(written, path)
            elif not os.path.lexists(path):
                # Once it has a second name, no run that resumes may find it and write to it.
                os.rename(written, whole := self.scratch("whole"))
                _move_unless_taken(whole, path, name)
            else:
                self._accept_earlier(written, path, name)

    def clear(self) -> None:
        with contextlib.suppress(OSError):
            if self._job:
                _remove([self.partial, *self._files_of_job(f"{self._run_token}.*")])
            # What is left belongs to a run that has taken over.
            if not self._files_of_job("*.partial"):
                self.journal.remove(self._job)

    def outlives(self, error: BaseException, *, resumable: bool) -> bool:
        """Whether its files should stay after this failure."""
        if not self.has_begun:
            return self._job is not None
        if isinstance(error, ExistsError) and self._was_blocked:
            return False
        is_interrupted = resumable and isinstance(error, _INTERRUPTIONS)
        return is_interrupted or (self._writing.resume and self._holds_work)

    @property
    def _is_stream(self) -> bool:
        return streams.is_stream(self._path)

    def _files_of_job(self, pattern: str) -> list[str]:
        if self._job is None:
            return []
        return glob.glob(f"{glob.escape(self._stem)}.{self._job.token}.{pattern}")


def identity_of(file: InputFile | None, settings: dict[str, Any]) -> dict[str, Any]:
    """What must be the same for a run to be resumed, by the name that a refusal gives it.

    `settings` are options by their names, as JSON data.
    """
    return {
        "release of sz3_split": __version__,
        "input": file and [file.size, file.version.modified],
        "settings": settings,
    }


@contextlib.contextmanager
def opened_destination(
    path: str, inputs: Sequence[str], writing: Writing, report: Report, *, resumable: bool = False
) -> Iterator[Destination]:
    """An interrupted run leaves its work if it is `resumable`, and a failed one with `resume`."""
    name = "standard output" if path == streams.STANDARD else path
    refuse_overwriting(path, inputs)
    with contextlib.ExitStack() as stack:
        with explained(f"write {name}"):
            if streams.is_stream(path):
                if writing.makes_store:
                    raise UsageError(f"a Zarr store is a folder, and cannot go to {name}")
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="sz3_split."))
                stem, resumable = os.path.join(folder, "output"), False
            else:
                writing.require_free(path)
                path = _check_store(path) if writing.makes_store else _check_file(path)
                stem = _stem_of(path)
            place = journal_path(stem, inputs, avoids_usual_name=writing.is_one_of_many)
            journal = Journal(place, name)
        stack.callback(journal.close)
        destination = Destination(path, name, stem, journal, writing, report)
        try:
            yield destination
        except BaseException as error:
            if not destination.outlives(error, resumable=resumable):
                destination.clear()
            elif isinstance(error, _INTERRUPTIONS):
                error.add_note(f"run the same command with {RESUME} to go on")
            raise
        destination.clear()


@contextlib.contextmanager
def written_whole(path: str, other_files: Sequence[str], writing: Writing) -> Iterator[BinaryIO]:
    """For a small output, such as a trace or a plot. It must be none of the `other_files`."""
    for other in other_files:
        both_piped = streams.is_standard_output(other) and streams.is_standard_output(path)
        if both_piped or os.path.realpath(other) == os.path.realpath(path):
            raise UsageError(f"{path} is given for two different files; choose another name")
    with opened_destination(path, other_files, writing, Report()) as destination:
        destination.begin({})
        with explained(f"write {path}"), open(destination.partial, "wb") as file:
            yield file
            size = file.tell()
        destination.commit(size, durable=False)


def refuse_overwriting(output: str, inputs: Sequence[str]) -> None:
    for source in inputs:
        if streams.is_same_file(output, source):
            raise UsageError(
                f"the output {output} is the same file as the input {source}; choose another name"
            )
        # An array's output would by default lie beside it, in its group.
        pairs = (output, source), (source, output), (output, os.path.dirname(source))
        for inner, outer in pairs if is_store(source) else pairs[:2]:
            if is_store(outer) and not streams.is_stream(inner) and is_within(inner, outer):
                raise UsageError(f"{inner} is part of the store {outer}; choose another output")


def _check_file(path: str) -> str:
    """Returns the real path, so that a link to the output stays a link."""
    real = os.path.realpath(path)
    if path.endswith(os.sep) or os.path.isdir(real):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if os.path.exists(real) and not os.access(real, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    return real


def _check_store(path: str) -> str:
    """Not even `force` lets it replace a folder of other things."""
    if is_tree(path) and os.listdir(path):
        raise UsageError(f"{path} is a folder that is no Zarr store; choose another output")
    return os.path.realpath(path)


def _move_unless_taken(source: str, path: str, name: str) -> None:
    """Unlike a rename, a link fails if a file has appeared, and does so on NFS too."""
    try:
        try:
            os.link(source, path)
        except OSError as error:
            if error.errno not in _NO_HARD_LINKS:
                raise
            # Without hard links, as on FAT, an empty file of ours takes the name first.
            os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL))
            os.replace(source, path)
    except FileExistsError:
        raise ExistsError.of(name) from None
    _remove([source])


def have_same_bytes(first: str, second: str) -> bool:
    """Of two files, or two stores."""
    if not (os.path.isfile(second) or is_store(second)):
        return False
    with (
        contextlib.closing(open_input(first)) as one,
        contextlib.closing(open_input(second)) as two,
    ):
        return one.size == two.size and all(map(np.array_equal, one.pieces(), two.pieces()))


def _new_token() -> str:
    return os.urandom(4).hex()


def _remove(paths: Iterable[str]) -> None:
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            (shutil.rmtree if os.path.isdir(path) else os.unlink)(path)


def _stem_of(path: str) -> str:
    folder, name = os.path.split(os.fsencode(path))
    if len(name) > _LONGEST_STEM:
        name = xxhash.xxh3_64_hexdigest(name).encode()
    return os.fsdecode(os.path.join(folder, name))
