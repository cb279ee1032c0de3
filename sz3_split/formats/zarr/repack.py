"""Copies a store file by file, but gives some arrays our codec.

Workers make the frames, with all that they know of the values. The codec in the metadata only reads
them, and has the bound 0: what is written later is exact, and no write can break a promise.
"""

import dataclasses
import functools
import json
import math
import os
import posixpath
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import numpy as np
from numcodecs import CRC32C

from sz3_split.arrays import Array, Bytes, Shape, as_bytes, is_integer
from sz3_split.formats.inventory import Cutout, Inventory, UnsuitableError
from sz3_split.formats.repacking import ATTRIBUTES, Dataspace, Earlier, Filtered, Original
from sz3_split.formats.source import Source
from sz3_split.formats.zarr.inventory import take_inventory
from sz3_split.formats.zarr.output import write_file
from sz3_split.formats.zarr.store import (
    ARRAY_2,
    ATTRIBUTES_2,
    METADATA_3,
    Document,
    Node,
    Store,
    ZarrSource,
    codec_names,
    explained,
)
from sz3_split.storage.files import InputFile
from sz3_split.storage.joined import StoreFile

_CODEC, _CONFIGURATION = "sz3_split", {"error_bound": 0.0}
_CONSOLIDATED_2 = ".zmetadata"
_INDEX_CODECS = [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}]
# A shard's index has an offset and a size for each chunk, or this twice, and then a checksum.
_NO_CHUNK, _ENTRY_BYTES, _CHECKSUM_BYTES = 2**64 - 1, 16, 4


@dataclasses.dataclass(frozen=True)
class ZarrFiltered(Filtered):
    HOW_TO_READ = "readers need zarr-python, with sz3_split installed beside it"

    folder: str = ""
    per_shard: Shape | None = None
    """How many chunks a shard has along each axis."""
    key_encoding: Any = None
    """Zarr's metadata, which names the chunks' files."""
    fill: Array | None = None
    """What a chunk that is not stored reads as."""
    padding: Array | None = None
    """For version 2, whose codecs must give whole chunks. It counts as missing."""

    @classmethod
    def of(cls, node: Node, chunk_shape: Shape, attributes: Mapping[str, Any]) -> Self:
        array, per_shard = node.array, None
        if array.shards:
            per_shard = tuple(-(-a // b) for a, b in zip(array.shards, chunk_shape, strict=True))
        dtype = array.dtype.newbyteorder("=")
        fill = None if array.fill_value is None else np.array(array.fill_value, dtype)
        own = node.folder, per_shard, array.metadata, fill, _padding_of(node)
        return cls(node.path, chunk_shape, attributes, None, *own)

    @classmethod
    def all_in(cls, path: str) -> dict[str, Self]:
        found = {}
        for node in Store(StoreFile(path)).arrays.values():
            if _CODEC in codec_names(node.document):
                ours = {key: node.attributes[key] for key in ATTRIBUTES if key in node.attributes}
                listed = {k: [v.encode() if isinstance(v, str) else v] for k, v in ours.items()}
                found[node.path] = cls.of(node, node.array.chunks, listed)
        return found

    @classmethod
    def sources_in(cls, written: InputFile, paths: Iterable[str]) -> list[Source]:
        nodes = Store(written).arrays
        return [nodes[path].source() for path in paths]

    def as_stored(self, chunk: Array) -> Array | None:
        if self.fill is not None and _holds_only(chunk, self.fill):
            return None
        if self.padding is None or chunk.shape == self.chunk_shape:
            return chunk
        whole = np.full(self.chunk_shape, self.padding.view(chunk.dtype))
        whole[*map(slice, chunk.shape)] = chunk
        return whole

    def insert(self, path: str, chunks: Iterable[tuple[Shape, Bytes]]) -> None:
        """The chunks of a shard need not come together, so its index waits for the last of all."""
        indices: dict[str, Array] = {}
        ends: dict[str, int] = {}
        for corner, frame in chunks:
            name, cell = self._place(corner)
            write_file(path, name, [frame], "ab")
            if self.per_shard:
                if name not in indices:
                    indices[name], ends[name] = np.full((*self.per_shard, 2), _NO_CHUNK, "<u8"), 0
                indices[name][cell] = ends[name], frame.size
                ends[name] += frame.size
        for name, index in indices.items():
            write_file(path, name, [as_bytes(CRC32C(location="end").encode(index))], "ab")

    def frame_at(self, source: Source, corner: Shape) -> bytes:
        assert isinstance(source, ZarrSource)
        name, cell = self._place(corner)
        if not os.path.exists(path := os.path.join(source.file.path, name)):
            return b""
        with explained(f"read {path}"), open(path, "rb") as file:
            if not self.per_shard:
                return file.read()
            file.seek(-math.prod(self.per_shard) * _ENTRY_BYTES - _CHECKSUM_BYTES, os.SEEK_END)
            index = np.frombuffer(file.read()[:-_CHECKSUM_BYTES], "<u8")
            offset, size = index.reshape(*self.per_shard, 2)[cell].tolist()
            return b"" if offset == _NO_CHUNK else os.pread(file.fileno(), size, offset)

    def stored_bytes(self, path: str) -> int:
        return StoreFile(os.path.join(path, self.folder)).version.size

    def documents_from(self, node: Node) -> dict[str, Document]:
        """The array's new metadata, by the names of its files."""
        attributes = node.attributes
        if self.attributes:
            ours = {name: np.ravel(value).item() for name, value in self.attributes.items()}
            attributes = {
                name: value for name, value in attributes.items() if name not in ATTRIBUTES
            }
            attributes |= {k: v.decode() if isinstance(v, bytes) else v for k, v in ours.items()}
        chunk = list(self.chunk_shape)
        if node.mark == ARRAY_2:
            changes: Document = {"chunks": chunk, "filters": None, "order": "C"}
            changes |= {"dtype": node.array.dtype.newbyteorder("=").str}
            changes |= {"compressor": {"id": _CODEC, **_CONFIGURATION}}
            return {
                node.file(ARRAY_2): node.document | changes,
                node.file(ATTRIBUTES_2): attributes,
            }
        codec: Document = {"name": _CODEC, "configuration": _CONFIGURATION}
        if self.per_shard:
            inner = {"chunk_shape": chunk, "codecs": [codec], "index_codecs": _INDEX_CODECS}
            codec = {"name": "sharding_indexed", "configuration": inner | {"index_location": "end"}}
            chunk = np.multiply(chunk, self.per_shard).tolist()
        grid = {"name": "regular", "configuration": {"chunk_shape": chunk}}
        ours_3 = {"chunk_grid": grid, "codecs": [codec], "attributes": attributes}
        return {node.file(METADATA_3): node.document | ours_3}

    def _place(self, corner: Shape) -> tuple[str, Shape]:
        """The chunk's file, and its place among the chunks of a shard."""
        cell = np.floor_divide(corner, self.chunk_shape)
        outer, inner = np.divmod(cell, self.per_shard or 1)
        key = self.key_encoding.encode_chunk_key(tuple(outer.tolist()))
        return posixpath.join(self.folder, key), tuple(inner.tolist())


def _holds_only(chunk: Array, value: Array) -> bool:
    if chunk[(slice(1),) * chunk.ndim].tobytes() != value.tobytes():
        return False
    return chunk.tobytes() == value.tobytes() * chunk.size


def _padding_of(node: Node) -> Array | None:
    if node.mark != ARRAY_2:
        return None
    dtype, fill = node.array.dtype.newbyteorder("="), node.array.fill_value
    unused = np.iinfo(dtype).max if is_integer(dtype) else math.nan
    return np.array(unused if fill is None else fill, dtype)


class ZarrOriginal(Original[ZarrFiltered]):
    filtered_type = ZarrFiltered

    def __init__(self, store: Store) -> None:
        super().__init__(store.file)
        self._store = store

    def opened_inventory(self) -> AbstractContextManager[Inventory]:
        inventory = take_inventory(self._store)
        for variable in inventory.variables:
            node = self._store.arrays[variable.names[0]]
            variable.cut_out = functools.partial(_for_codec, node, variable.cut_out)
        return nullcontext(inventory)

    def dataspaces(self, paths: list[str]) -> list[Dataspace]:
        arrays = (self._store.arrays[path].array for path in paths)
        return [Dataspace(array.shape, chunk_shape=array.chunks) for array in arrays]

    def filtered(
        self, path: str, chunk_shape: Shape, attributes: Mapping[str, Any], earlier: Earlier | None
    ) -> ZarrFiltered:
        return ZarrFiltered.of(self._store.arrays[path], chunk_shape, attributes)

    def write(self, path: str, filtered: list[ZarrFiltered]) -> None:
        store, changed = self._store, self._changed_documents(filtered)
        os.mkdir(path)
        for name in store.files_beside([one.path for one in filtered]):
            if name not in changed:
                write_file(path, name, store.file.pieces(*store.places[name]))
        for name, document in changed.items():
            write_file(path, name, [as_bytes(json.dumps(document, indent=2).encode())])

    def difference(self, path: str, filtered: list[ZarrFiltered]) -> str | None:
        old, new, paths = self._store, Store(StoreFile(path)), [one.path for one in filtered]
        if absent := [one for one in paths if one not in old.arrays or one not in new.arrays]:
            return absent[0]
        changed = self._changed_documents(filtered)
        names = {*old.files_beside(paths), *changed}
        if others := names.symmetric_difference(new.files_beside(paths)):
            return min(others)

        def is_same(name: str) -> bool:
            if name in changed:
                return _as_text(new.document(name)) == _as_text(changed[name])
            pieces = (store.file.pieces(*store.places[name]) for store in (old, new))
            return old.places[name][1] == new.places[name][1] and all(map(np.array_equal, *pieces))

        return next((name for name in sorted(names) if not is_same(name)), None)

    def _changed_documents(self, filtered: list[ZarrFiltered]) -> dict[str, Document]:
        """Those of the arrays, and of the groups that hold consolidated copies of them."""
        store, of_arrays = self._store, dict[str, Document]()
        for one in filtered:
            of_arrays |= one.documents_from(store.arrays[one.path])
        changed = dict(of_arrays)
        for group in store.groups.values():
            prefix = group.file("")
            below = {
                n.removeprefix(prefix): d for n, d in of_arrays.items() if n.startswith(prefix)
            }
            if (name := group.file(_CONSOLIDATED_2)) in store.places and below:
                changed[name] = store.document(name)
                changed[name]["metadata"] |= below
            if group.document.get("consolidated_metadata") and below:
                changed[group.file(METADATA_3)] = own = store.document(group.file(METADATA_3))
                copies = own["consolidated_metadata"]["metadata"]
                copies |= {posixpath.dirname(n): d for n, d in below.items()}
        return changed


def _as_text(document: Document) -> str:
    """So that NaN equals NaN."""
    return json.dumps(document, sort_keys=True)


def _for_codec(node: Node, cut_out: Callable[[], Cutout]) -> Cutout:
    cutout, padding = cut_out(), _padding_of(node)
    if padding is not None:
        source = cutout.source
        if len(source.layout.shape) == 1 and source.layout.dtype == np.uint8:
            raise UnsuitableError("the codec for Zarr 2 takes no flat array of bytes")
        fills = source.meaning.held([*source.meaning.fills, padding.item()])
        source.meaning = dataclasses.replace(source.meaning, fills=fills)
    return cutout
