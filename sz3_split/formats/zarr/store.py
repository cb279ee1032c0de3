"""The groups and arrays of a store, which lies on the disk or in a container's skeleton."""

import base64
import json
import posixpath
import re
import struct
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import numpy as np
import zarr
from zarr.core.buffer import Buffer, cpu
from zarr.storage import LocalStore, MemoryStore, StorePath

from sz3_split.arrays import Array, Shape
from sz3_split.errors import Error, StorageError
from sz3_split.formats.attributes import describe, meaning_of
from sz3_split.formats.inventory import UnsuitableError
from sz3_split.formats.labelled import Labelled, as_numbers
from sz3_split.formats.source import Source, layout_of
from sz3_split.plan import Box, Plan
from sz3_split.settings import Description
from sz3_split.storage.files import InputFile
from sz3_split.storage.joined import StoreFile, files_in
from sz3_split.storage.paths import STORE_MARKS

Document = dict[str, Any]

METADATA_3, ARRAY_2, GROUP_2, ATTRIBUTES_2 = (*STORE_MARKS, ".zattrs")
# xarray's attribute for the names of the axes, which version 2 has no place for.
_DIMENSIONS = "_ARRAY_DIMENSIONS"


@contextmanager
def explained(action: str) -> Iterator[None]:
    """A codec may raise anything on a damaged chunk."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        raise StorageError(f"cannot {action}: {error}") from error


def array_of(document: Document, place: StorePath, **config: Any) -> "zarr.Array[Any]":
    # Zarr warns of each codec and type that its specification lacks.
    with warnings.catch_warnings(action="ignore"):
        return zarr.Array(zarr.AsyncArray(document, place, config))  # type: ignore[call-overload]


def codec_names(part: Any) -> Iterator[str]:
    """Those in an array's metadata, also within shards."""
    if isinstance(part, dict):
        for key in ("filters", "compressor", "codecs"):
            codecs = part.get(key) or []
            for codec in codecs if isinstance(codecs, list) else [codecs]:
                is_plain = not isinstance(codec, dict)
                name = codec if is_plain else codec.get("id", codec.get("name"))
                yield str(name).removeprefix("numcodecs.")
                yield from () if is_plain else codec_names(codec.get("configuration"))


def cf_attributes(array: "zarr.Array[Any]", attributes: Mapping[str, Any]) -> dict[str, Any]:
    """With the `_FillValue` that xarray sees: version 2's fill value, or an encoded attribute."""
    found = {name: value for name, value in attributes.items() if name != _DIMENSIONS}
    fill = found.get("_FillValue")
    if array.dtype.kind not in "iufc":
        found.pop("_FillValue", None)
        return found
    if array.metadata.zarr_format == 2 and array.fill_value is not None:
        fill = array.fill_value
    with suppress(OverflowError, TypeError, ValueError, struct.error):
        if isinstance(fill, str):
            (fill,) = struct.unpack("<d", base64.standard_b64decode(fill))
        if fill is not None:
            found["_FillValue"] = array.dtype.type(fill)
    return found


def described_fill(array: "zarr.Array[Any]") -> Description:
    """A fill value of 0 is only Zarr's default, and so marks nothing as missing."""
    is_marker = array.dtype.kind in "iufc" and array.fill_value
    return {"fill": describe(array.dtype.type(array.fill_value))} if is_marker else {}


class Node:
    """A group or an array. Its `folder` is its path among the store's files."""

    def __init__(self, store: "Store", folder: str, marks: list[str]) -> None:
        self._store, self.folder, self.marks = store, folder, marks
        self.mark = min(marks, key=STORE_MARKS.index)

    def file(self, name: str) -> str:
        return posixpath.join(self.folder, name)

    @cached_property
    def document(self) -> Document:
        return self._store.document(self.file(self.mark))

    @cached_property
    def attributes(self) -> Document:
        if self.mark == METADATA_3:
            return dict(self.document.get("attributes") or {})
        name = self.file(ATTRIBUTES_2)
        return self._store.document(name) if name in self._store.places else {}

    @property
    def is_array(self) -> bool:
        return self.mark == ARRAY_2 or self.document.get("node_type") == "array"

    @property
    def path(self) -> str:
        """An array at the root has no name of its own."""
        return f"/{self.folder}" if self.folder or not self.is_array else "/data"

    @cached_property
    def array(self) -> "zarr.Array[Any]":
        if "pickle" in codec_names(self.document):
            raise UnsuitableError("it is pickled, and to read it could run any program")
        try:
            array = array_of(self.document, StorePath(self._store.chunks, self.folder))
            _ = array.chunks, array.dtype
        except Exception as error:
            raise UnsuitableError(f"Zarr cannot open it ({error})") from error
        return array

    @property
    def dimensions(self) -> list[str]:
        names = self.document.get("dimension_names") or self.attributes.get(_DIMENSIONS)
        if not (isinstance(names, list) and len(names) == self.array.ndim):
            return [""] * self.array.ndim
        return [str(name or "") for name in names]

    @cached_property
    def chunk_files(self) -> list[str]:
        """Anything else in its folder stays in the skeleton."""
        grid = Plan(self.array.shape, self.array.shards or self.array.chunks).grid

        def is_chunk(key: str) -> bool:
            cell = tuple(map(int, re.findall("[0-9]+", key)))[: len(grid)]
            is_inside = len(cell) == len(grid) and all(np.less(cell, grid))
            return is_inside and self.array.metadata.encode_chunk_key(cell) == key

        return list(map(self.file, filter(is_chunk, self._store.keys_by_node[self.folder])))

    def source(self) -> Source:
        name = f"{self.path} in {self._store.file.name}"
        attributes = cf_attributes(self.array, self.attributes)
        with explained(f"read {name}"):
            values, description = as_numbers(self.array, self.dimensions, attributes)
        description |= described_fill(self.array) | {"path": self.path, "scales": True}
        return ZarrSource(name, self._store.file, Labelled(values, description), self.array.chunks)


class ZarrSource(Source):
    file: InputFile

    def __init__(self, name: str, file: InputFile, array: Labelled, chunk_shape: Shape) -> None:
        values, description = array
        super().__init__(name, layout_of(name, values.shape, values.dtype).described(description))
        self.file, self.values, self.portable = file, values, file.portable
        self.meaning = meaning_of(self.layout)
        self.chunk_shape = None if description.get("chars") else chunk_shape

    def read_into(self, box: Box, out: Array) -> None:
        with explained(f"read {self.name}"):
            out[...] = self.values[box.slices]


class _Buffers(Mapping[str, Buffer]):
    """A skeleton's files, as Zarr's store in memory looks them up."""

    def __init__(self, file: InputFile, places: dict[str, tuple[int, int]]) -> None:
        self._file, self._places = file, places

    def __getitem__(self, name: str) -> Buffer:
        return cpu.Buffer.from_array_like(self._file.read(*self._places[name]))

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


class Store:
    def __init__(self, file: InputFile) -> None:
        self.file, self.places = file, files_in(file)
        self.chunks: LocalStore | MemoryStore = (
            LocalStore(file.path, read_only=True)
            if isinstance(file, StoreFile)
            else MemoryStore(_Buffers(file, self.places), read_only=True)  # type: ignore[arg-type]
        )
        marks = defaultdict(list)
        for folder, name in map(posixpath.split, self.places):
            if name in STORE_MARKS:
                marks[folder].append(name)
        self._nodes = {folder: Node(self, folder, marks[folder]) for folder in sorted(marks)}
        self.arrays = {node.path: node for node in self._nodes.values() if node.is_array}
        self.groups = {node.path: node for node in self._nodes.values() if not node.is_array}

    def document(self, name: str) -> Document:
        with explained(f"read {name} in {self.file.name}"):
            return dict(json.loads(self.file.read(*self.places[name]).tobytes()))

    @cached_property
    def keys_by_node(self) -> dict[str, list[str]]:
        """Each file's path within the nearest node above it."""
        found = defaultdict(list)
        for name in self.places:
            folder = posixpath.dirname(name)
            while folder and folder not in self._nodes:
                folder = posixpath.dirname(folder)
            found[folder].append(name[len(folder) :].lstrip("/"))
        return found

    def files_beside(self, paths: list[str]) -> list[str]:
        """All but the chunks of these arrays."""
        chunks = {name for path in paths for name in self.arrays[path].chunk_files}
        return [name for name in self.places if name not in chunks]
