"""The datasets of a whole HDF5 or NetCDF-4 file, and the bytes that hold their values."""

import array
import dataclasses
import functools
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import h5py
import numpy as np

from sz3_split.choices import TYPE_NAMES
from sz3_split.formats import inventory, meaning, netcdf
from sz3_split.formats.hdf5_chunks import check_repackable
from sz3_split.formats.hdf5_input import LastOpened, source_of
from sz3_split.formats.hdf5_links import as_name, as_text, explained, open_file, virtual_parts
from sz3_split.formats.hdf5_types import has_usual_type
from sz3_split.formats.inventory import Cutout, Inventory, UnsuitableError, Variable
from sz3_split.formats.raw import RawSource
from sz3_split.storage.files import InputFile
from sz3_split.storage.runs import Runs

_TELLING_ATTRIBUTES = {*inventory.REFERENCES, *meaning.PACKING, "axis", "axes", "units"}
_TELLING_ATTRIBUTES |= {"standard_name", "flag_values", "flag_masks", "flag_meanings"}


@contextmanager
def opened_inventory(file: InputFile) -> Iterator[Inventory]:
    with explained(file.name), open_file(file.path) as opened:
        paths, linked = _walk(opened)
        last_opened = LastOpened()
        coordinates = set(_nexus_axes(_attributes_of(opened["/"])))
        variables = []
        # One at a time, because each open dataset takes 16 KiB.
        for path, *aliases in paths:
            node = opened[as_name(path)]
            attributes = _attributes_of(node)
            coordinates.update(_nexus_axes(attributes), inventory.coordinates_named_by(attributes))
            if not isinstance(node, h5py.Dataset) or netcdf.is_placeholder(node):
                continue
            linked += [name for name, _ in virtual_parts(node) if name != "."]
            linked += [as_text(name) for name, *_ in node.external or ()]
            names = [netcdf.variable_path(path), *aliases]
            cut_out = functools.partial(_cut_out, file, opened, path, aliases, last_opened)
            variables.append(Variable(names, cut_out, *_traits(node, attributes)))
        for variable in variables:
            if coordinates.intersection(map(posixpath.basename, variable.names)):
                variable.caution = inventory.COORDINATE
        yield Inventory("HDF5", variables, list(dict.fromkeys(linked)))


def _walk(file: h5py.File) -> tuple[list[list[str]], list[str]]:
    """Every object's paths, with a hard link first; and the files that links lead to."""
    links: list[tuple[bytes, int, int]] = []

    def note(name: bytes, link: h5py.h5l.LinkInfo) -> None:
        links.append((name, link.type, link.u))

    file.id.links.visit(note, info=True)
    by_address: dict[int, list[str]] = {}
    by_path: dict[str, list[str]] = {}
    for name, kind, address in links:
        if kind == h5py.h5l.TYPE_HARD:
            paths = by_path[f"/{as_text(name)}"] = by_address.setdefault(address, [])
            paths.append(f"/{as_text(name)}")
    linked = []
    for name, kind, _ in links:
        path = f"/{as_text(name)}"
        if kind == h5py.h5l.TYPE_EXTERNAL:
            linked.append(as_text(file.id.links.get_val(name)[0]))
        elif kind == h5py.h5l.TYPE_SOFT:
            target = posixpath.join(posixpath.dirname(path), as_text(file.id.links.get_val(name)))
            by_path.get(posixpath.normpath(target), []).append(path)
    return list(by_address.values()), linked


def _attributes_of(node: h5py.HLObject) -> dict[str, Any]:
    found = {}
    for name in sorted(_TELLING_ATTRIBUTES.intersection(node.attrs)):
        # One of a type that h5py cannot read says nothing to us, and is kept like any other.
        with suppress(OSError, TypeError):
            found[name] = node.attrs[name]
    return found


def _nexus_axes(attributes: dict[str, Any]) -> list[str]:
    return re.findall(r"[^\s:,\[\]]+", meaning.text_of(attributes.get("axes")))


def holds_numbers(dataset: h5py.Dataset) -> bool:
    kinds = (h5py.h5t.INTEGER, h5py.h5t.FLOAT, h5py.h5t.COMPOUND)
    # h5py raises TypeError for a type that NumPy cannot express.
    with suppress(TypeError, ValueError):
        is_number = dataset.id.get_type().get_class() in kinds and dataset.dtype.name in TYPE_NAMES
        return is_number and bool(dataset.size)
    return False


def _traits(dataset: h5py.Dataset, attributes: dict[str, Any]) -> tuple[int, str | None]:
    """A variable's `plain_bytes` and `caution`."""
    if not holds_numbers(dataset):
        return 0, inventory.NO_NUMBERS
    caution = inventory.caution_for(
        dataset.dtype, dataset.size, attributes, is_coordinate=dataset.is_scale
    )
    is_filtered = dataset.id.get_create_plist().get_nfilters() > 0
    return 0 if is_filtered else dataset.id.get_storage_size(), caution


def _cut_out(
    file: InputFile, opened: h5py.File, path: str, aliases: list[str], last_opened: LastOpened
) -> Cutout:
    dataset = opened[as_name(path)]
    if not holds_numbers(dataset):
        raise UnsuitableError("it holds no numbers")
    if dataset.is_virtual or dataset.external:
        raise UnsuitableError("its values lie in other datasets or files")
    if not has_usual_type(dataset):
        raise UnsuitableError("its numbers have an unusual layout of bits")
    if not dataset.id.get_storage_size():
        raise UnsuitableError("no value of it was ever written")
    if dataset.chunks:
        check_repackable(dataset)
    source = source_of(file, opened, path, last_opened)
    if aliases:
        described = source.layout.dataset | {"aliases": aliases}
        source.layout = dataclasses.replace(source.layout, dataset=described)
    if isinstance(source, RawSource):
        return Cutout.of_plain(source)
    if not dataset.chunks:
        raise UnsuitableError("its values lie among its metadata (compact storage)")
    return Cutout(source, _runs_of_chunks(file, dataset))


def _runs_of_chunks(file: InputFile, dataset: h5py.Dataset) -> Runs:
    found, corners = array.array("q"), list[tuple[int, ...]]()

    def note(chunk: h5py.h5d.StoreInfo) -> None:
        found.extend((chunk.byte_offset, chunk.size))
        if not corners:
            corners.append(chunk.chunk_offset)

    dataset.id.chunk_iter(note)
    offsets, sizes = np.array(found, np.int64).reshape(-1, 2).T
    # Older releases of HDF5 count these offsets from the end of a user block.
    _, first = dataset.id.read_direct_chunk(corners[0])
    for shift in (0, dataset.file.userblock_size):
        if file.read(int(offsets[0]) + shift, int(sizes[0])).tobytes() == first:
            return Runs(offsets + shift, sizes)
    raise UnsuitableError("its chunks are not where HDF5 says they are")
