"""Lists a tree of folders, and makes its likeness elsewhere."""

import os
from collections.abc import Collection
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import xxhash

from sz3_split.choices import ENDING
from sz3_split.errors import InterruptedJobError, StorageError, UsageError
from sz3_split.options import FORCE
from sz3_split.storage.destination import ExistsError, Writing
from sz3_split.storage.files import Status, Version, explained, set_mode, sync
from sz3_split.storage.joined import open_input
from sz3_split.storage.journal import Log, opened_log, sealed
from sz3_split.storage.paths import is_store, is_within


@dataclass
class Tree:
    """All names are paths within its root."""

    folders: list[str] = field(default_factory=list)
    files: dict[str, int] = field(default_factory=dict)
    """With their sizes. A Zarr store counts as one."""
    links: dict[str, str] = field(default_factory=dict)
    """Symbolic links are never followed. These are their targets, as text."""
    failures: list[str] = field(default_factory=list)
    """A message for each thing that cannot be kept."""
    versions: dict[str, Version] = field(default_factory=dict)
    plain_folders: Collection[str] = ()
    """These are listed file by file, even if they are stores."""

    @classmethod
    def of(cls, root: str, plain_folders: Collection[str] = ()) -> "Tree":
        tree = cls([""], plain_folders=plain_folders)
        for folder in tree.folders:
            path = os.path.join(root, folder)
            try:
                with explained(f"read {path}"), os.scandir(path) as entries:
                    for entry in sorted(entries, key=lambda entry: entry.name):
                        tree._add(os.path.join(folder, entry.name), entry)
            except StorageError as error:
                tree.failures.append(str(error))
        return tree

    def _add(self, name: str, entry: os.DirEntry[str]) -> None:
        if entry.is_symlink():
            self.links[name] = os.readlink(entry)
        elif entry.is_dir() and is_store(entry.path) and name not in self.plain_folders:
            try:
                self._add_file(name, _version_of(entry.path))
            except StorageError as error:
                self.failures.append(str(error))
        elif entry.is_dir():
            self.folders.append(name)
        elif entry.name.removesuffix(ENDING) == Unfinished.NAME:
            # It is a job's record and no data, even where an earlier release has compressed it.
            return
        elif entry.is_file():
            self._add_file(name, Version.of(entry.stat()))
        else:
            self.failures.append(f"{entry.path} is a pipe, socket or device, and cannot be kept")

    def _add_file(self, name: str, version: Version) -> None:
        self.versions[name], self.files[name] = version, version.size

    def note_changes(self, root: str) -> None:
        """Adds a failure for each thing that has appeared or changed since the tree was listed."""
        before, now = self._states(), Tree.of(root, self.plain_folders)
        for name, state in now._states().items():
            if before.get(name) != state:
                event = "changed" if name in before else "appeared"
                self.failures.append(
                    f"{os.path.join(root, name)} {event} while the job ran; run it again with "
                    f"{FORCE} once nothing writes to the folder"
                )

    def _states(self) -> dict[str, object]:
        return {**dict.fromkeys(self.folders, "a folder"), **self.versions, **self.links}

    def make_folders(self, root: str) -> None:
        for folder in self.folders:
            with explained(f"write {os.path.join(root, folder)}"):
                os.makedirs(target_in(root, folder), exist_ok=True)

    def make_links(self, root: str, *, force: bool) -> None:
        for name, target in self.links.items():
            path = os.path.join(root, name)
            try:
                with explained(f"make the link {path}"):
                    if os.path.islink(path) and os.readlink(path) == target:
                        continue
                    if os.path.lexists(path):
                        if not force:
                            raise ExistsError.of(path)
                        os.unlink(path)
                    os.symlink(target, path)
            except (StorageError, ExistsError) as error:
                self.failures.append(str(error))


def _version_of(path: str) -> Version:
    with closing(open_input(path)) as file:
        return file.version


def require_apart(src: str, dst: str) -> None:
    if dst == "-" or (os.path.exists(dst) and not os.path.isdir(dst)):
        raise UsageError(f"{src} is a folder, and the output {dst} is not; give a folder")
    if is_within(src, dst) or is_within(dst, src):
        raise UsageError(f"one of {src} and {dst} lies within the other; choose separate folders")


def target_in(root: str, name: str) -> str:
    """The path to write to. Neither a link nor the name itself may lead out of the root."""
    path = os.path.join(root, name)
    if not is_within(path, root):
        raise UsageError(f"{path} leads out of {root}; remove that link, or choose another folder")
    return path


def copy_status(status: Status, path: str, *, syncs: bool = True) -> None:
    """Gives a file another's permissions and time. The time also marks it as finished."""
    with explained(f"write {path}"):
        if syncs:
            sync(path)
        # A file system may have no permissions or let only its owner set times, as FAT and SMB do.
        with suppress(PermissionError):
            os.utime(path, ns=(status.accessed, status.modified))
            set_mode(path, status.mode)


def has_time_of(status: Status, path: str) -> bool:
    return os.path.exists(path) and os.stat(path).st_mtime_ns == status.modified


class Unfinished:
    """A file that lies in an output folder until its job has succeeded, and names the job's input.

    Outputs that are older than it may come from another input, whatever their times say.
    """

    NAME = ".sz3_split.resume"

    def __init__(self, src: str, dst: str, *, resume: bool) -> None:
        self._path, wanted = Path(target_in(dst, self.NAME)), os.fsencode(os.path.realpath(src))
        with explained(f"write {self._path}"):
            os.makedirs(dst, exist_ok=True)
            self.is_new = not (resume and self._path.exists() and self._path.read_bytes() == wanted)
            if self.is_new:
                self._path.write_bytes(wanted)
            self.since = self._path.stat().st_mtime_ns

    def remove(self) -> None:
        with explained(f"remove {self._path}"):
            self._path.unlink()


class VerifiedFiles:
    """Those that a job with `--verify` has finished, so that a run which resumes skips them.

    The list lies in the output folder while the job is unfinished. An entry stands for the status
    of both the original and its output, and so lapses when either changes.
    """

    def __init__(self, tree: Tree, dst: str, ending: str, rules: object, writing: Writing) -> None:
        """Outputs are named as their originals and the `ending`. Without `rules`, none is kept."""
        self._tree, self._dst, self._ending = tree, dst, ending
        self._rules, self._resumes = rules, writing.resume
        self._path, self._stack = Path(target_in(dst, Unfinished.NAME)), ExitStack()
        self._log: Log | None = None
        self._earlier: set[bytes] = set()

    def __enter__(self) -> Self:
        if self._rules is not None:
            with explained(f"write {self._path}"):
                os.makedirs(self._dst, exist_ok=True)
                seed = xxhash.xxh3_64_intdigest(ascii(self._rules).encode())
                self._log = self._stack.enter_context(opened_log(str(self._path), seed, 16))
                entries = set(self._log.sound_entries())
            self._earlier = entries if self._resumes else set()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._stack.close()
        if self._log and not (kind and issubclass(kind, KeyboardInterrupt | InterruptedJobError)):
            with suppress(OSError):
                self._path.unlink()

    def __contains__(self, name: str) -> bool:
        return bool(self._earlier) and self._entry(name) in self._earlier

    def add(self, name: str) -> None:
        if self._log and (entry := self._entry(name)):
            self._log.add(sealed(entry, self._log.seed))
            with explained(f"write {self._path}"):
                self._log.flush()

    def _entry(self, name: str) -> bytes | None:
        """The original counts as it was listed. A later status may be of bytes never read."""
        try:
            output = _version_of(os.path.join(self._dst, name + self._ending))
        except OSError:
            return None
        return xxhash.xxh3_128_digest(ascii((name, self._tree.versions[name], output)).encode())
