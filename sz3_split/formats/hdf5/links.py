"""Opens HDF5 files, and follows links and virtual datasets to the files that hold the values."""

import errno
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import BinaryIO

import h5py

from sz3_split.arrays import Shape
from sz3_split.core.binding.hdf5 import FILTER_ID, filter_class
from sz3_split.errors import Error, StorageError, UsageError

# The last is the kernel's own ENOTSUPP, which Lustre and Cray's DVS let through.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524)


def as_text(name: str | bytes) -> str:
    """h5py gives bytes for a name that is not UTF-8. `as_name` gives the same bytes back."""
    return name.decode(errors="surrogateescape") if isinstance(name, bytes) else name


def as_name(text: str) -> str | bytes:
    is_utf8 = not re.search("[\udc80-\udcff]", text)
    return text if is_utf8 else text.encode(errors="surrogateescape")


@contextmanager
def explained(name: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except BlockingIOError as error:
        raise StorageError(
            f"cannot read {name}: a program holds it open for writing; wait until it is closed"
        ) from error
    except (OSError, RuntimeError, KeyError, ValueError) as error:
        raise StorageError(f"cannot read {name} as HDF5: {error}") from error


def open_file(path: str | BinaryIO, mode: str = "r") -> h5py.File:
    try:
        return h5py.File(path, mode, rdcc_nbytes=0)
    except OSError as error:
        # HDF5 also insists on no lock if this process has the file open without one.
        if error.errno not in _NO_LOCKS and "locking flag values don't match" not in str(error):
            raise
        return h5py.File(path, mode, locking=False, rdcc_nbytes=0)


def look_up(file: h5py.File, path: str) -> h5py.HLObject | None:
    """What lies at `path`, or None. A link to a file that cannot be read is an error."""
    rest, reached = path.split("/"), "/"
    while rest:
        group, step = file[as_name(reached)], rest.pop(0)
        if step in ("", "."):
            continue
        name = step.encode(errors="surrogateescape")
        if not (isinstance(group, h5py.Group) and group.id.links.exists(name)):
            return None
        kind = group.id.links.get_info(name).type
        if kind == h5py.h5l.TYPE_SOFT and group.get(name) is None:
            target = as_text(group.id.links.get_val(name))
            rest[:0] = target.split("/")
            reached = "/" if target.startswith("/") else reached
            continue
        reached = posixpath.join(reached, step)
        if kind == h5py.h5l.TYPE_EXTERNAL and group.get(name) is None:
            other, target = map(as_text, group.id.links.get_val(name))
            raise StorageError(
                f"{reached} in {file.filename} is a link to {target} in {other}, which is absent "
                "or cannot be opened; put that file beside it, and let any writer close it"
            )
    return file[as_name(reached)]


def external_links(file: h5py.File) -> dict[str, str]:
    """The path of each link to another file, and its target's path there."""
    found = {}

    def note(name: bytes, link: h5py.h5l.LinkInfo) -> None:
        if link.type == h5py.h5l.TYPE_EXTERNAL:
            found[as_text(name)] = posixpath.join("/", as_text(file.id.links.get_val(name)[1]))

    file.id.links.visit(note, info=True)
    return found


def load_filters(numbers: set[int], name: str) -> None:
    for number in numbers:
        if h5py.h5z.filter_avail(number):
            continue
        if number == FILTER_ID:
            h5py.h5z.register_filter(filter_class())
        else:
            try:
                import hdf5plugin  # noqa: F401
            except ImportError:
                raise UsageError(
                    f"{name} needs the HDF5 filter {number}; pip install hdf5plugin may bring it"
                ) from None


@dataclass
class Storage:
    """Where and how a dataset's values are kept, through any depth of virtual datasets."""

    paths: set[str] = field(default_factory=set)
    filters: set[int] = field(default_factory=set)
    chunk_shapes: set[Shape] = field(default_factory=set)
    has_no_fill: bool = False
    """HDF5 then leaves a reader's buffer as it was, wherever nothing was written."""
    _parts: set[tuple[str, str]] = field(default_factory=set)

    @classmethod
    def of(cls, dataset: h5py.Dataset) -> "Storage":
        """Refuses a missing part, which HDF5 would read as fill values without a word."""
        storage = cls()
        storage._add(dataset)
        return storage

    def _add(self, dataset: h5py.Dataset) -> None:
        home, properties = dataset.file.filename, dataset.id.get_create_plist()
        self.paths |= {home, *(os.fsdecode(name) for name, *_ in dataset.external or ())}
        self.filters |= {properties.get_filter(n)[0] for n in range(properties.get_nfilters())}
        self.has_no_fill |= (
            properties.get_fill_time() == h5py.h5d.FILL_TIME_NEVER
            or properties.fill_value_defined() == h5py.h5d.FILL_VALUE_UNDEFINED
        )
        if dataset.chunks:
            self.chunk_shapes.add(dataset.chunks)
        for file_name, part_name in virtual_parts(dataset):
            path = home if file_name == "." else _find_part(file_name, home)
            if (path, part_name) not in self._parts:
                self._parts.add((path, part_name))
                self._add_part(dataset, path, part_name)

    def _add_part(self, whole: h5py.Dataset, path: str, part_name: str) -> None:
        described = f"{path}, a part of {as_text(whole.name)},"
        with explained(described):
            # With the settings that HDF5 itself will open it with.
            access = whole.file.id.get_access_plist()
            file = h5py.File(h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDONLY, access))
            part = look_up(file, part_name)
            if not isinstance(part, h5py.Dataset):
                raise StorageError(f"{described} has no dataset {part_name}")
            self.paths.add(path)
            self._add(part)


def virtual_parts(dataset: h5py.Dataset) -> Iterator[tuple[str, str]]:
    """The names of each part's file and dataset. In a series, `%b` stands for a block's number."""
    properties = dataset.id.get_create_plist()
    for index in range(properties.get_virtual_count() if dataset.is_virtual else 0):
        names = properties.get_virtual_filename(index), properties.get_virtual_dsetname(index)
        pieces = [as_text(name).split("%%") for name in names]
        blocks = 1
        if any("%b" in piece for name in pieces for piece in name):
            starts, strides, counts, _ = properties.get_virtual_vspace(
                index
            ).get_regular_hyperslab()
            axis = counts.index(h5py.h5s.UNLIMITED)
            blocks = len(range(starts[axis], dataset.shape[axis], strides[axis]))
        for block in map(str, range(blocks)):
            file_name, part_name = ("%".join(p.replace("%b", block) for p in n) for n in pieces)
            yield file_name, part_name


def _find_part(name: str, home: str) -> str:
    """Looks where HDF5 does, in its order."""
    if os.path.isabs(name) and os.path.exists(name):
        return name
    folder = os.path.dirname(os.path.abspath(home))
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "")
    folders = [*filter(None, prefixes.split(os.pathsep))]
    if prefixes.startswith("${ORIGIN}"):
        folders.append(folder + os.sep + prefixes.removeprefix("${ORIGIN}"))
    folders += [folder, "", os.path.dirname(os.path.realpath(home))]
    relative = os.path.basename(name) if os.path.isabs(name) else name
    return next(filter(os.path.exists, (os.path.join(each, relative) for each in folders)), name)
