"""Lays a store out, so that only the chunks of a container's arrays are still to come."""

import base64
import os
import struct
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import zarr
from zarr.storage import LocalStore, MemoryStore, StorePath

from sz3_split.arrays import NO_BYTES, Array, Bytes, Shape
from sz3_split.errors import DamageError, UsageError
from sz3_split.formats.attributes import StoredDataset, as_json_data, as_shown
from sz3_split.formats.chunk_blocks import chunks_in, joined_chunks
from sz3_split.formats.labelled import axis_names
from sz3_split.formats.source import Source
from sz3_split.formats.zarr.store import Document, Node, Store, array_of, explained
from sz3_split.plan import Box, Plan, usual_layers
from sz3_split.storage.joined import StoreFile


def write_file(folder: str, name: str, pieces: Iterable[Bytes], mode: str = "xb") -> None:
    os.makedirs(os.path.dirname(path := os.path.join(folder, name)), exist_ok=True)
    with open(path, mode) as file:
        file.writelines(piece.data for piece in pieces)


@dataclass(frozen=True)
class ChunkPacker:
    """Zarr makes the chunks or shards of a block, as those of an array that is only that block."""

    folder: str
    document: Document
    shape: Shape
    chunk_shape: Shape
    holds_gil = False

    @classmethod
    def of(cls, node: Node) -> "ChunkPacker":
        array = node.array
        return cls(node.folder, node.document, array.shape, array.shards or array.chunks)

    def pack(self, values: Array) -> Bytes:
        stored: dict[str, Any] = {}
        block, grid = self._array(values.shape, stored), Plan(values.shape, self.chunk_shape).grid
        with explained(f"make the chunks of /{self.folder}"):
            block[...] = values.view("S1") if block.dtype.kind == "S" else values
        found = (stored.get(block.metadata.encode_chunk_key(cell)) for cell in np.ndindex(grid))
        return joined_chunks([NO_BYTES if one is None else one.as_numpy_array() for one in found])

    def insert(self, paths: list[str], blocks: Iterable[tuple[Box, Bytes]]) -> None:
        key_of = self._array(self.shape, {}).metadata.encode_chunk_key
        for box, data in blocks:
            for corner, chunk in chunks_in(box, self.chunk_shape, data):
                cell = tuple(at // n for at, n in zip(corner, self.chunk_shape, strict=True))
                write_file(os.path.join(paths[0], self.folder), key_of(cell), [chunk])

    def _array(self, shape: Shape, stored: dict[str, Any]) -> "zarr.Array[Any]":
        # Without a fill value, a chunk that is not stored has no defined values.
        is_dense = self.document.get("fill_value") is None
        document = self.document | {"shape": list(shape)}
        return array_of(document, StorePath(MemoryStore(stored)), write_empty_chunks=is_dense)


def rebuild(folder: str, skeleton: Store, arrays: Sequence[Source]) -> list[ChunkPacker]:
    """The store that the skeleton came from."""
    packers, paths = [], [array.layout.name for array in arrays]
    for array, node in zip(arrays, map(skeleton.arrays.get, paths), strict=True):
        wanted = array.layout.shape, array.layout.dtype.name
        if not node or (node.array.shape, node.array.dtype.name) != wanted:
            raise DamageError(f"the skeleton in {array.name} lacks the array {array.layout.name}")
        packers.append(ChunkPacker.of(node))
    for name in skeleton.files_beside(paths):
        write_file(folder, name, skeleton.file.pieces(*skeleton.places[name]))
    return packers


def create(folder: str, arrays: Sequence[Source]) -> list[ChunkPacker]:
    """A store of version 3 with Zarr's own codecs, under xarray's conventions."""
    layouts, store = [array.layout for array in arrays], LocalStore(folder)
    if any(layout.dtype.name == "bfloat16" for layout in layouts):
        raise UsageError("Zarr has no type for bfloat16; write .h5 or .npy instead")
    described = [StoredDataset(array.layout, array.meaning.fills) for array in arrays]
    is_bare = len(layouts) == 1 and "path" not in layouts[0].dataset
    # Zarr warns that its specification has neither characters nor consolidated metadata.
    with explained("make the store's arrays"), warnings.catch_warnings(action="ignore"):
        for path, attributes in () if is_bare else sorted(described[0].groups.items()):
            zarr.create_group(store, path=path, zarr_format=3, attributes=as_json_data(attributes))
        for array, stored, names in zip(arrays, described, axis_names(layouts), strict=True):
            _create_array(store, "" if is_bare else as_shown(stored.path), array, stored, names)
        if not is_bare:
            zarr.consolidate_metadata(store)
    nodes = Store(StoreFile(folder)).arrays
    return [ChunkPacker.of(nodes[as_shown(layout.name)]) for layout in layouts]


def _create_array(
    store: LocalStore, path: str, array: Source, stored: StoredDataset, dimensions: list[str]
) -> None:
    shape, dtype = array.layout.shape, array.layout.dtype
    attributes, fill = as_json_data(stored.attributes), stored.storage_fill
    declared = attributes.pop("_FillValue", None)
    if array.meaning.can_hold(declared) and not stored.is_chars and dtype.kind != "c":
        fill = np.array(declared).astype(dtype)[()]
        as_text = base64.standard_b64encode(struct.pack("<d", fill)).decode()
        attributes["_FillValue"] = as_text if dtype.kind == "f" else int(fill)
    chunk = array.chunk_shape or usual_layers(shape).tile_shape
    zarr.create_array(
        store,
        name=path,
        shape=shape,
        dtype="S1" if stored.is_chars else dtype,
        chunks=tuple(max(min(pair), 1) for pair in zip(chunk, shape, strict=True)),
        fill_value=None if stored.is_chars else fill,
        attributes=attributes,
        dimension_names=dimensions,
        zarr_format=3,
    )
