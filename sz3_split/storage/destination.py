"""An output that only gets its name once it is whole."""

import contextlib
import errno
import glob
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import xxhash

from sz3_split.errors import InterruptedJobError, StorageError, UsageError
from sz3_split.storage import streams
from sz3_split.storage.files import InputFile, OutputFile, explained
from sz3_split.storage.journal import Journal, Run

# Leaves room for our endings within the 255 bytes that a name may have.
_LONGEST_STEM = 200
_INTERRUPTIONS = (KeyboardInterrupt, InterruptedJobError)
_RESUME_HINT = "run the same command with --resume to go on"


class Destination:
    """`NAME.resume` is the journal, and `NAME.<token>.partial` becomes NAME."""

    def __init__(self, path: str, name: str, stem: str, journal: Journal, resume: bool) -> None:
        self.name, self.journal = name, journal
        self._path, self._stem = path, stem
        self._run = journal.earlier
        self.resumes = resume and self._holds_work
        self.has_begun = False
        self.notes: list[str] = []

    @property
    def partial(self) -> str:
        return self.scratch("partial")

    @property
    def _holds_work(self) -> bool:
        return self._run is not None and self.journal.has_entries and os.path.exists(self.partial)

    def scratch(self, ending: str) -> str:
        """A name beside the output, that is cleared away with the run's other files."""
        assert self._run
        return f"{self._stem}.{self._run.token}.{ending}"

    def begin(self, identity: dict[str, Any]) -> None:
        """`identity` is JSON data that must be the same for a run to be resumed."""
        if self.resumes:
            assert self._run
            for what, value in identity.items():
                if self._run.identity.get(what) != value:
                    raise self.refusal(f"the {what} changed")
            return
        with explained(f"write {self.name}"):
            if self._holds_work:
                self.notes.append("an interrupted run was thrown away; --resume would have used it")
            self._remove_scratch()
            self._run = Run(os.urandom(4).hex(), identity)
            self.has_begun = True
            self.journal.begin(self._run)
            os.close(os.open(self.partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666))
            with contextlib.suppress(FileNotFoundError):
                # What was private stays so, but we must be able to write it.
                os.chmod(self.partial, stat.S_IMODE(os.stat(self._path).st_mode) | 0o600)

    def flush_journal(self) -> None:
        with explained(f"write {self.name}"):
            self.journal.flush()

    def refusal(self, reason: str) -> UsageError:
        return UsageError(
            f"cannot resume {self.name}: {reason} since the interrupted run; "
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
            self._remove_scratch()
            self.journal.remove()

    def outlives(self, error: BaseException, *, resume: bool, resumable: bool) -> bool:
        """Whether its files should stay after this failure."""
        if not self.has_begun:
            return self._run is not None
        return (resumable and isinstance(error, _INTERRUPTIONS)) or (resume and self._holds_work)

    @property
    def _is_stream(self) -> bool:
        return streams.is_stream(self._path)

    def _remove_scratch(self) -> None:
        for path in glob.glob(glob.escape(self.scratch("")) + "*") if self._run else ():
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)


@contextlib.contextmanager
def opened_destination(
    path: str, inputs: Sequence[str], *, resume: bool, resumable: bool
) -> Iterator[Destination]:
    """What an interrupted run leaves is kept if it is `resumable`; after an error, if `resume`."""
    name = "standard output" if path == streams.STANDARD else path
    with contextlib.ExitStack() as stack:
        with explained(f"write {name}"):
            if streams.is_stream(path):
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="sz3_split."))
                stem, resumable = os.path.join(folder, "output"), False
            else:
                path = _check_file(path, inputs)
                stem = _stem_of(path)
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
        if os.path.realpath(other) == os.path.realpath(path):
            raise UsageError(f"{path} is given for two different files; choose another name")
    with opened_destination(path, [], resume=False, resumable=False) as destination:
        destination.begin({})
        with explained(f"write {path}"), open(destination.partial, "wb") as file:
            yield file
            size = file.tell()
        destination.commit(size, durable=False)


def _check_file(path: str, inputs: Sequence[str]) -> str:
    """Returns the real path, so that a link to the output stays a link."""
    real = os.path.realpath(path)
    if path.endswith(os.sep) or os.path.isdir(real):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if os.path.exists(real):
        for source in filter(os.path.exists, inputs):
            if os.path.samefile(real, source):
                raise UsageError(f"the output {path} is the same file as the input {source}")
        if not os.access(real, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    return real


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
