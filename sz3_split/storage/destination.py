"""An output that only gets its name once it is whole."""

import contextlib
import errno
import glob
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import xxhash

from sz3_split import __version__
from sz3_split.errors import InterruptedJobError, StorageError, UsageError
from sz3_split.storage import streams
from sz3_split.storage.files import InputFile, OutputFile, explained
from sz3_split.storage.journal import JobMark, Journal

# Leaves room for our endings within the 255 bytes that a name may have.
_LONGEST_STEM = 200
_INTERRUPTIONS = (KeyboardInterrupt, InterruptedJobError)
_RESUME_HINT = "run the same command with --resume to go on"


class Destination:
    """`NAME.resume` is the journal, and `NAME.<job>.<run>.partial` becomes NAME.

    A run that resumes a job first renames its partial file. So where there are no locks, an earlier
    run that is still alive can no longer cut the file, or give it the output's name.
    """

    def __init__(self, path: str, name: str, stem: str, journal: Journal, resume: bool) -> None:
        self.name, self.journal = name, journal
        self._path, self._stem = path, stem
        self._job = journal.earlier
        self._run_token = _new_token()
        self._wants_to_resume = resume and self._job is not None and journal.has_entries
        self.resumes = resume and self._holds_work
        self.has_begun = False
        self.notes: list[str] = []
        if os.path.isfile(path) and not self._is_stream:
            self.notes.append(f"replaced an earlier {name} of {os.path.getsize(path)} bytes")

    @property
    def partial(self) -> str:
        return self.scratch("partial")

    @property
    def _holds_work(self) -> bool:
        return self.journal.has_entries and bool(self._files_of_job("*.partial"))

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
                raise self.refusal(f"the {what} changed", earlier if type(earlier) is str else "")
        for partial in self._files_of_job("*.partial"):
            os.rename(partial, self.partial)
        _remove(set(self._files_of_job("*")) - {self.partial})

    def _start(self, identity: dict[str, Any]) -> None:
        if self._holds_work:
            self.notes.append("an interrupted run was thrown away; --resume would have used it")
        _remove(self._files_of_job("*"))
        self._job = JobMark(_new_token(), identity)
        self.has_begun = True
        self.journal.begin(self._job)
        os.close(os.open(self.partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666))
        with contextlib.suppress(FileNotFoundError):
            # What was private stays so, but we must be able to write it.
            os.chmod(self.partial, stat.S_IMODE(os.stat(self._path).st_mode) | 0o600)

    def flush_journal(self) -> None:
        with explained(f"write {self.name}"):
            self.journal.flush()

    def refusal(self, reason: str, earlier: str = "") -> UsageError:
        had = f", which had {earlier}" * bool(earlier)
        return UsageError(
            f"cannot resume {self.name}: {reason} since the interrupted run{had}; "
            "run without --resume to start again"
        )

    def sink(self, *, durable: bool) -> OutputFile:
        return OutputFile(self.partial, self.name, durable=durable and not self._is_stream)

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
        with explained(f"write {self.name}"):
            os.replace(self.partial, self._path)
            if durable:
                _sync_folder(os.path.dirname(self._path))

    def clear(self) -> None:
        with contextlib.suppress(OSError):
            if self._job:
                _remove([self.partial, *self._files_of_job(f"{self._run_token}.*")])
            # What is left belongs to a run that has taken over.
            if not self._files_of_job("*.partial"):
                self.journal.remove(self._job)

    def outlives(self, error: BaseException, *, resume: bool, resumable: bool) -> bool:
        """Whether its files should stay after this failure."""
        if not self.has_begun:
            return self._job is not None
        return (resumable and isinstance(error, _INTERRUPTIONS)) or (resume and self._holds_work)

    @property
    def _is_stream(self) -> bool:
        return streams.is_stream(self._path)

    def _files_of_job(self, pattern: str) -> list[str]:
        if self._job is None:
            return []
        return glob.glob(f"{glob.escape(self._stem)}.{self._job.token}.{pattern}")


def identity_of(file: InputFile | None, settings: str) -> dict[str, Any]:
    """What must be the same for a run to be resumed, by the name that a refusal gives it."""
    return {
        "release of sz3_split": __version__,
        "input": file and [file.size, file.version.modified],
        "settings": settings,
    }


@contextlib.contextmanager
def opened_destination(
    path: str, inputs: Sequence[str], *, resume: bool, resumable: bool
) -> Iterator[Destination]:
    """What an interrupted run leaves is kept if it is `resumable`; after an error, if `resume`."""
    name = "standard output" if path == streams.STANDARD else path
    refuse_overwriting(path, inputs)
    with contextlib.ExitStack() as stack:
        with explained(f"write {name}"):
            if streams.is_stream(path):
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="sz3_split."))
                stem, resumable = os.path.join(folder, "output"), False
            else:
                path = _check_file(path)
                stem = _stem_of(path)
                refuse_overwriting(f"{stem}.resume", inputs)
            journal = Journal(f"{stem}.resume", name)
        stack.callback(journal.close)
        destination = Destination(path, name, stem, journal, resume)
        try:
            yield destination
        except BaseException as error:
            if not destination.outlives(error, resume=resume, resumable=resumable):
                destination.clear()
            elif isinstance(error, _INTERRUPTIONS):
                error.add_note(_RESUME_HINT)
            raise
        destination.clear()


@contextlib.contextmanager
def written_whole(path: str, other_files: Sequence[str]) -> Iterator[BinaryIO]:
    """For a small output, such as a trace or a plot. It must be none of the `other_files`."""
    for other in other_files:
        both_piped = streams.is_standard_output(other) and streams.is_standard_output(path)
        if both_piped or os.path.realpath(other) == os.path.realpath(path):
            raise UsageError(f"{path} is given for two different files; choose another name")
    with opened_destination(path, other_files, resume=False, resumable=False) as destination:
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


def _check_file(path: str) -> str:
    """Returns the real path, so that a link to the output stays a link."""
    real = os.path.realpath(path)
    if path.endswith(os.sep) or os.path.isdir(real):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if os.path.exists(real) and not os.access(real, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    return real


def _new_token() -> str:
    return os.urandom(4).hex()


def _remove(paths: Iterable[str]) -> None:
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)


def _stem_of(path: str) -> str:
    folder, name = os.path.split(os.fsencode(path))
    if len(name) > _LONGEST_STEM:
        name = xxhash.xxh3_64_hexdigest(name).encode()
    return os.fsdecode(os.path.join(folder, name))


def _sync_folder(folder: str) -> None:
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:
        return  # A folder that can be written and not read cannot be synced either.
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)
