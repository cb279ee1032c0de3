"""HDF5's links, attributes and values, in terms that do not depend on what h5py can express."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5l, h5o, h5p, h5s, h5t

from sz3_split.arrays import Array
from sz3_split.plan import Box

Node = Any
"""The id of a group, a dataset or a named type."""


class Link(NamedTuple):
    path: bytes
    kind: int
    charset: int
    target: Any
    """A soft link's path, or an external one's file and path. For a hard link, its object's first
    path."""

    @property
    def is_first(self) -> bool:
        """Whether it leads to an object that no earlier link does."""
        return bool(self.kind == h5l.TYPE_HARD and self.target == self.path)


def address_of(node: Node) -> Any:
    return h5g.get_objinfo(node).objno


def links_of(file: h5py.File) -> list[Link]:
    """Each group's in the order of their creation, which is netCDF's order of variables."""
    links, groups = [], [b"/"]
    first_paths = {address_of(file["/"].id): b"/"}
    for parent in groups:
        group, names = h5g.open(file.id, parent), list[bytes]()
        is_ordered = group.get_create_plist().get_link_creation_order()
        group.links.iterate(names.append, idx_type=_index(is_ordered))
        for name in names:
            path, info = parent.rstrip(b"/") + b"/" + name, group.links.get_info(name)
            if info.type != h5l.TYPE_HARD:
                links.append(Link(path, info.type, info.cset, group.links.get_val(name)))
                continue
            status = h5g.get_objinfo(group, name)
            links.append(
                Link(path, info.type, info.cset, first_paths.setdefault(status.objno, path))
            )
            if links[-1].is_first and status.type == h5g.GROUP:
                groups.append(path)
    return links


def objects_of(file: h5py.File, links: list[Link]) -> Iterator[tuple[bytes, Node]]:
    """One at a time, because each open dataset takes 16 KiB."""
    for path in (b"/", *(link.path for link in links if link.is_first)):
        yield path, h5o.open(file.id, path)


def attributes_of(node: Node) -> Iterator[h5a.AttrID]:
    names: list[bytes] = []
    is_ordered = node.get_create_plist().get_attr_creation_order()
    h5a.iterate(node, names.append, index_type=_index(is_ordered))
    return (h5a.open(node, name) for name in names)


def _index(is_ordered: bool) -> int:
    return int(h5py.h5.INDEX_CRT_ORDER if is_ordered else h5py.h5.INDEX_NAME)


def ordered_like(group: h5g.GroupID, kind: Any) -> h5p.PropID:
    """New properties of a file or a group. A group's own would point into its old file."""
    own, properties = group.get_create_plist(), h5p.create(kind)
    properties.set_link_creation_order(own.get_link_creation_order())
    properties.set_attr_creation_order(own.get_attr_creation_order())
    properties.set_obj_track_times(False)
    return properties


def has_references(holder: Any) -> bool:
    """`holder` is an attribute or a dataset."""
    return bool(holder.get_type().detect_class(h5t.REFERENCE))


def has_objects(holder: Any) -> bool:
    """Whether it holds references, or strings or sequences of varying length."""
    # h5py raises TypeError for a type that NumPy cannot express.
    with contextlib.suppress(TypeError, ValueError):
        return bool(holder.dtype.hasobject)
    return has_references(holder)


def read_values(holder: Any, box: Box | None = None, *, as_objects: bool) -> Array:
    """Otherwise as the bytes that HDF5 gives, with pointers for what has a varying length."""
    shape = box.shape if box else holder.shape
    values = np.zeros(shape, holder.dtype if as_objects else f"V{holder.get_type().get_size()}")
    type = _memory_type(holder, values)
    if isinstance(holder, h5a.AttrID):
        holder.read(values, type)
    else:
        holder.read(*_spaces(holder, box), values, type)
    return values


def write_values(holder: Any, values: Array, box: Box | None = None) -> None:
    """They are objects as `read_values` gives them, or else have the bytes of the holder's type."""
    type = _memory_type(holder, values)
    if isinstance(holder, h5a.AttrID):
        holder.write(values, type)
    else:
        holder.write(*_spaces(holder, box), values, type)


def _memory_type(holder: Any, values: Array) -> h5t.TypeID:
    return h5t.py_create(holder.dtype) if values.dtype.hasobject else holder.get_type()


def _spaces(dataset: h5py.h5d.DatasetID, box: Box | None) -> tuple[Any, Any]:
    if not (box and box.shape):
        return h5s.ALL, h5s.ALL
    space = dataset.get_space()
    space.select_hyperslab(*box)
    return h5s.create_simple(box.shape), space


def has_fill_with_references(dataset: h5d.DatasetID) -> bool:
    state = dataset.get_create_plist().fill_value_defined()
    return state == h5d.FILL_VALUE_USER_DEFINED and has_references(dataset)


def fill_of(dataset: h5d.DatasetID) -> Array:
    """The fill value as objects, in an array of one."""
    fill = np.zeros(1, dataset.dtype)
    dataset.get_create_plist().get_fill_value(fill)
    return fill


def set_fill(properties: h5p.PropDCID, attribute: h5a.AttrID) -> None:
    """Makes the attribute's one value the fill value. h5py's own call cannot take a reference."""
    type, value = attribute.get_type(), read_values(attribute, as_objects=False)
    # A symbol is also looked for in the libraries that a module links to.
    call = ctypes.PyDLL(h5p.__file__).H5Pset_fill_value
    call.argtypes = ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p
    if call(properties.id, type.id, value.ctypes.data) < 0:
        raise RuntimeError("HDF5 refused a fill value")


def replace_references(values: Any, replace: Callable[[h5py.Reference], Any]) -> Any:
    """In place, at any depth of compounds and sequences."""
    if isinstance(values, h5py.Reference):
        return replace(values)
    if isinstance(values, np.ndarray) and values.dtype.hasobject:
        for name in values.dtype.names or ():
            replace_references(values[name], replace)
        for at in () if values.dtype.names else np.ndindex(values.shape):
            values[at] = replace_references(values[at], replace)
    return values
