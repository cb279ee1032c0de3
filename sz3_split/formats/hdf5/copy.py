"""Copies an HDF5 file object by object, so that some datasets can get our filter.

Objects come first, and without their attributes: HDF5's own copy would lose the references in
those, and crashes on some. Attributes and references follow once every object has its address.
"""

import itertools
import math
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5l, h5o, h5p, h5r, h5s, h5t

from sz3_split.errors import UsageError
from sz3_split.formats.hdf5 import objects
from sz3_split.formats.hdf5.chunks import written_corners
from sz3_split.formats.hdf5.filtered import (
    Hdf5Filtered,
    create_file,
    earlier_extent,
    has_our_filter,
    our_attributes,
)
from sz3_split.formats.hdf5.inventory import opened_inventory
from sz3_split.formats.hdf5.links import as_name, as_text, explained, load_filters, open_file
from sz3_split.formats.hdf5.objects import Link, Node
from sz3_split.formats.inventory import Inventory
from sz3_split.formats.repacking import Dataspace, Earlier, Original
from sz3_split.formats.source import blocks_of
from sz3_split.plan import Box

# H5O_COPY_MERGE_COMMITTED_DTYPE_FLAG, which h5py does not name.
_SHARES_NAMED_TYPES = 0x40


class _Contents:
    """An open file, and the first path of each of its objects."""

    def __init__(self, file: h5py.File) -> None:
        self.file, self.links = file, objects.links_of(file)
        self.paths = {objects.address_of(node): path for path, node in self.objects()}

    def objects(self) -> Iterator[tuple[bytes, Node]]:
        return objects.objects_of(self.file, self.links)

    def target_of(self, reference: h5py.Reference) -> bytes | None:
        """None if it is null, or its object has been deleted."""
        try:
            node = h5r.dereference(reference, self.file.id)
        except (KeyError, OSError, RuntimeError, ValueError):
            return None
        return None if node is None else self.paths.get(objects.address_of(node))


class _Copy:
    def __init__(
        self, old: _Contents, new: h5py.File, filtered: Mapping[bytes, Hdf5Filtered]
    ) -> None:
        self._old, self._new, self._filtered = old, new.id, filtered
        self._copying = _copying(h5o.COPY_WITHOUT_ATTR_FLAG | _SHARES_NAMED_TYPES)
        names = (link.path for link in old.links if link.path.count(b"/") == 1)
        self._shelf = max(names, default=b"/") + b"~"
        """A group that goes again. Objects that others need wait there until their turn."""
        self._made = {b"/": b"/"}
        """Where each object can be found in the copy, by its first path."""

    def run(self) -> None:
        # A dataset may come before its named type.
        for path, node in self._old.objects():
            if isinstance(node, h5t.TypeID):
                self._make_early(path)
        for link in self._old.links:
            self._add(link)
        for path, node in self._old.objects():
            self._complete(path, node)
        if self._new.links.exists(self._shelf):
            self._new.unlink(self._shelf)

    def _add(self, link: Link) -> None:
        naming, links = h5p.create(h5p.LINK_CREATE), self._new.links
        naming.set_char_encoding(link.charset)
        if link.kind == h5l.TYPE_SOFT:
            links.create_soft(link.path, link.target, naming)
        elif link.kind == h5l.TYPE_EXTERNAL:
            links.create_external(link.path, *link.target, naming)
        elif link.target in self._made:
            links.create_hard(link.path, self._new, self._made[link.target], naming)
        else:
            self._make(link.path, link.path, naming)

    def _make(self, path: bytes, at: bytes, naming: h5p.PropLCID | None = None) -> None:
        """Makes the old file's object of this first path, without its attributes and members."""
        old = self._old.file.id
        if isinstance(node := h5o.open(old, path), h5g.GroupID):
            h5g.create(self._new, at, naming, objects.ordered_like(node, h5p.GROUP_CREATE))
        elif isinstance(node, h5t.TypeID):
            h5o.copy(old, path, self._new, at, _copying(h5o.COPY_WITHOUT_ATTR_FLAG), naming)
        elif (filtered := self._filtered.get(path)) or _has_fill_in_heap(node):
            properties = node.get_create_plist()
            properties = filtered.properties_from(properties) if filtered else properties
            if objects.has_fill_with_references(node):
                self._move_fill(node, properties)
            h5d.create(self._new, at, self._type_of(node), node.get_space(), properties, naming)
        else:
            h5o.copy(old, path, self._new, at, self._copying, naming)
        self._made[path] = at

    def _make_early(self, path: bytes) -> None:
        if path not in self._made:
            self._open_shelf()
            self._make(path, b"%s/%s" % (self._shelf, path.hex().encode()))

    def _open_shelf(self) -> h5g.GroupID:
        if self._new.links.exists(self._shelf):
            return h5g.open(self._new, self._shelf)
        properties = objects.ordered_like(self._old.file["/"].id, h5p.GROUP_CREATE)
        return h5g.create(self._new, self._shelf, gcpl=properties)

    def _move_fill(self, dataset: h5d.DatasetID, properties: h5p.PropDCID) -> None:
        """Points the references in the fill value at the copies of their objects."""
        fill = objects.replace_references(objects.fill_of(dataset), self._moved)
        shelf, space = self._open_shelf(), h5s.create_simple((1,))
        attribute = h5a.create(shelf, b"fill", dataset.get_type().copy(), space)
        objects.write_values(attribute, fill)
        objects.set_fill(properties, attribute)
        h5a.delete(shelf, b"fill")

    def _type_of(self, holder: Any) -> h5t.TypeID:
        type = holder.get_type()
        path = self._old.paths.get(objects.address_of(type)) if type.committed() else None
        return h5t.open(self._new, self._made[path]) if path else type.copy()

    def _complete(self, path: bytes, old: Node) -> None:
        new, filtered = h5o.open(self._new, path), self._filtered.get(path)
        if comment := self._old.file.id.get_comment(path):
            self._new.set_comment(path, comment)
        for attribute in objects.attributes_of(old):
            if not (filtered and filtered.replaces(as_text(attribute.name))):
                type, space = self._type_of(attribute), attribute.get_space()
                self._copy_values(attribute, h5a.create(new, attribute.name, type, space), path)
        if filtered:
            filtered.record_bound(new)
        elif isinstance(old, h5d.DatasetID) and _is_stored(old):
            is_left = objects.has_references(old) or _has_fill_in_heap(old)
            for box in _blocks_of(old, self._old.file.filename) if is_left else ():
                self._copy_values(old, new, path, box)

    def _copy_values(self, old: Any, new: Any, path: bytes, box: Box | None = None) -> None:
        """A dataset's come in boxes, and as objects: nothing frees strings that come as bytes."""
        if old.shape is None or 0 in old.shape:
            return
        try:
            values = objects.read_values(
                old, box, as_objects=bool(box) or objects.has_references(old)
            )
        except TypeError as error:
            raise UsageError(
                f"{as_text(path)} in {self._old.file.filename} has references of a kind that "
                "repack cannot follow; compress keeps them"
            ) from error
        objects.write_values(new, objects.replace_references(values, self._moved), box)

    def _moved(self, reference: h5py.Reference) -> h5py.Reference:
        if (path := self._old.target_of(reference)) is None:
            return type(reference)()
        self._make_early(path)
        if isinstance(reference, h5py.RegionReference):
            region = h5r.get_region(reference, self._old.file.id)
            return h5r.create(self._new, self._made[path], h5r.DATASET_REGION, region)
        return h5r.create(self._new, self._made[path], h5r.OBJECT)


def _copying(flags: int) -> h5p.PropCopyID:
    properties = h5p.create(h5p.OBJECT_COPY)
    properties.set_copy_object(flags)
    return properties


def _is_stored(dataset: h5d.DatasetID) -> bool:
    """Whether values were written, and to this very file."""
    properties = dataset.get_create_plist()
    is_elsewhere = properties.get_layout() == h5d.VIRTUAL or properties.get_external_count()
    return not is_elsewhere and dataset.get_storage_size() > 0


def _has_fill_in_heap(dataset: h5d.DatasetID) -> bool:
    """As netCDF's strings do. HDF5's own copy would keep that value's address in the old file."""
    state = dataset.get_create_plist().fill_value_defined()
    return state == h5d.FILL_VALUE_USER_DEFINED and objects.has_objects(dataset)


def _blocks_of(dataset: h5d.DatasetID, file_name: str) -> Iterator[Box]:
    """Boxes to read it in, for which its filters are loaded."""
    properties, shape = dataset.get_create_plist(), dataset.shape
    load_filters({properties.get_filter(n)[0] for n in range(properties.get_nfilters())}, file_name)
    is_chunked = properties.get_layout() == h5d.CHUNKED
    return blocks_of(shape, properties.get_chunk() if is_chunked else None)


def _facts(contents: _Contents, path: bytes, filtered: Hdf5Filtered | None) -> Iterator[Any]:
    """All that a copy must have in common with an object, a piece at a time."""
    node = h5o.open(contents.file.id, path)

    def place_of(reference: h5py.Reference) -> Any:
        target = contents.target_of(reference)
        if target and isinstance(reference, h5py.RegionReference):
            region = h5r.get_region(reference, contents.file.id)
            return repr((target, region.get_select_npoints(), region.get_select_bounds()))
        return target

    def values_of(holder: Any, *box: Any) -> Any:
        values = objects.read_values(holder, *box, as_objects=objects.has_objects(holder))
        return _comparable(objects.replace_references(values, place_of))

    for attribute in objects.attributes_of(node):
        if not (filtered and filtered.replaces(as_text(attribute.name))):
            is_empty = attribute.shape is None or 0 in attribute.shape
            yield attribute.name, attribute.shape, is_empty or values_of(attribute)
    if not isinstance(node, h5d.DatasetID):
        return
    yield node.shape, node.get_type().copy()
    if objects.has_fill_with_references(node):
        yield _comparable(objects.replace_references(objects.fill_of(node), place_of))
    if filtered or not _is_stored(node):
        return
    if node.get_create_plist().get_layout() == h5d.CHUNKED and not objects.has_objects(node):
        corners = sorted(map(tuple, written_corners(node).tolist()))
        yield from ((corner, node.read_direct_chunk(corner)) for corner in corners)
    else:
        yield from (values_of(node, box) for box in _blocks_of(node, contents.file.filename))


def _comparable(values: Any) -> Any:
    """In which a NaN equals itself."""
    if not isinstance(values, np.ndarray):
        return values
    if not values.dtype.hasobject:
        return values.tobytes()
    parts = [values[name] for name in values.dtype.names] if values.dtype.names else values.flat
    return list(map(_comparable, parts))


class Hdf5Original(Original[Hdf5Filtered]):
    """An HDF5 or NetCDF-4 file, as `repack` needs it."""

    filtered_type = Hdf5Filtered

    def opened_inventory(self) -> AbstractContextManager[Inventory]:
        return opened_inventory(self.file, takes_appended=True)

    def dataspaces(self, paths: list[str]) -> list[Dataspace]:
        with explained(self.file.name), open_file(self.file.path) as file:
            return [self._dataspace(file[as_name(path)]) for path in paths]

    def _dataspace(self, dataset: h5py.Dataset) -> Dataspace:
        grows = [a != b for a, b in zip(dataset.shape, dataset.maxshape, strict=True)]
        space = Dataspace(dataset.shape, grows, has_our_filter(dataset))
        if not (extent := earlier_extent(dataset)):
            return space
        earlier = Earlier(self.file.path, dataset.chunks, extent, our_attributes(dataset))
        return space._replace(earlier=earlier)

    def write(self, path: str, filtered: list[Hdf5Filtered]) -> None:
        with open_file(self.file.path) as old:
            contents, user_block = _Contents(old), old.userblock_size
            properties = objects.ordered_like(old["/"].id, h5p.FILE_CREATE)
            properties.set_userblock(user_block)
            with create_file(path, properties) as new:
                _Copy(contents, new, _by_first_path(contents, filtered)).run()
        with open(path, "r+b") as file:
            file.write(self.file.read(0, user_block).data)

    def difference(self, path: str, filtered: list[Hdf5Filtered]) -> str | None:
        with explained(path), open_file(self.file.path) as one, open_file(path) as other:
            old, new = _Contents(one), _Contents(other)
            if old.links != new.links:
                return "the links"
            skipped = _by_first_path(old, filtered)
            for own in old.paths.values():
                facts = (_facts(contents, own, skipped.get(own)) for contents in (old, new))
                if any(a != b for a, b in itertools.zip_longest(*facts, fillvalue=math.nan)):
                    return as_text(own)
        return None


def _by_first_path(contents: _Contents, filtered: list[Hdf5Filtered]) -> dict[bytes, Hdf5Filtered]:
    nodes = (contents.file[as_name(one.path)].id for one in filtered)
    return {
        contents.paths[objects.address_of(node)]: one
        for node, one in zip(nodes, filtered, strict=True)
    }
