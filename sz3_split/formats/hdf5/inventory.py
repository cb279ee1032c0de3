"""The datasets of a whole HDF5 or NetCDF-4 file, and the bytes that hold their values."""

import functools
import posixpath
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import h5py

from sz3_split.choices import TYPE_NAMES
from sz3_split.formats import fields
from sz3_split.formats.hdf5 import netcdf
from sz3_split.formats.hdf5.chunks import check_repackable, runs_of_chunks
from sz3_split.formats.hdf5.filtered import earlier_extent
from sz3_split.formats.hdf5.input import Datasets
from sz3_split.formats.hdf5.links import as_name, as_text, explained, open_file, virtual_parts
from sz3_split.formats.hdf5.types import has_numpy_type, has_usual_type
from sz3_split.formats.inventory import Cutout, Inventory, UnsuitableError, Variable
from sz3_split.formats.raw import RawSource
from sz3_split.storage.files import InputFile
from sz3_split.storage.places import Holes


@contextmanager
def opened_inventory(file: InputFile, *, takes_appended: bool = False) -> Iterator[Inventory]:
    """With `takes_appended`, a variable that has grown since `repack` can be cut out again."""
    with (
        explained(file.name),
        open_file(file.path) as opened,
        closing(Datasets(file, opened)) as datasets,
    ):
        paths, linked = _walk(opened)
        variables, declared, other_attributes = [], [], [_attributes_of(opened["/"])]
        # One at a time, because each open dataset takes 16 KiB.
        for path, *aliases in paths:
            node = opened[as_name(path)]
            if not isinstance(node, h5py.Dataset):
                other_attributes.append(_attributes_of(node))
            elif not netcdf.is_placeholder(node):
                linked += [name for name, _ in virtual_parts(node) if name != "."]
                linked += [as_text(name) for name, *_ in node.external or ()]
                names = [netcdf.variable_path(path), *aliases]
                cut_out = functools.partial(_cut_out, datasets, path, aliases, takes_appended)
                variables.append(_variable(node, names, cut_out))
                declared.append(_declared(node, names, datasets.dimensions))
        reasons = fields.why_exact(declared, other_attributes)
        for variable, reason, axis in zip(
            variables, reasons, fields.time_axes(declared), strict=True
        ):
            variable.why_exact, variable.time_axis = reason, axis
        yield Inventory(variables, list(dict.fromkeys(linked)))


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
    for name in filter(fields.is_telling, map(as_text, node.attrs)):
        # One of a type that h5py cannot read says nothing to us, and is kept like any other.
        with suppress(OSError, TypeError):
            found[name] = node.attrs[as_name(name)]
    return found


def holds_numbers(dataset: h5py.Dataset) -> bool:
    kinds = (h5py.h5t.INTEGER, h5py.h5t.FLOAT, h5py.h5t.COMPOUND)
    if dataset.id.get_type().get_class() not in kinds or not has_numpy_type(dataset):
        return False
    return dataset.dtype.name in TYPE_NAMES and bool(dataset.size)


def _variable(dataset: h5py.Dataset, names: list[str], cut_out: Callable[[], Cutout]) -> Variable:
    stored = dataset.id.get_storage_size() if holds_numbers(dataset) else 0
    is_plain = stored > 0 and not dataset.id.get_create_plist().get_nfilters()
    # A dataset of which few chunks were written takes less than its shape says.
    nbytes = min(stored, dataset.nbytes) if is_plain else stored and dataset.nbytes
    return Variable(names, cut_out, nbytes, is_plain, is_scalar=dataset.shape == ())


def _declared(
    dataset: h5py.Dataset, names: list[str], dimensions: netcdf.Dimensions
) -> fields.Declared:
    attributes = _attributes_of(dataset)
    if not holds_numbers(dataset):
        # A NeXus group has a string of this name, where a dataset has the attribute.
        if names[0].endswith("/depends_on") and dataset.shape in ((), (1,)):
            with suppress(OSError, TypeError):
                attributes["depends_on"] = dataset[()]
        return fields.Declared(names, None, (), attributes)
    return fields.Declared(
        names,
        dataset.dtype,
        dataset.shape,
        attributes,
        dimensions=dimensions.names_of(dataset),
        is_unlimited=None in dataset.maxshape,
        is_scale=dataset.is_scale,
    )


def _cut_out(datasets: Datasets, path: str, aliases: list[str], takes_appended: bool) -> Cutout:
    dataset = datasets.opened[as_name(path)]
    if not holds_numbers(dataset):
        raise UnsuitableError("it holds no numbers")
    if dataset.is_virtual or dataset.external:
        raise UnsuitableError("its values lie in other datasets or files")
    if not has_usual_type(dataset):
        raise UnsuitableError("its numbers have an unusual layout of bits")
    if not dataset.id.get_storage_size():
        raise UnsuitableError("no value of it was ever written")
    if dataset.chunks and not (takes_appended and earlier_extent(dataset)):
        check_repackable(dataset)
    source = datasets.source(path)
    if aliases:
        source.layout = source.layout.described({"aliases": aliases})
    if isinstance(source, RawSource):
        return Cutout.of_plain(source)
    if not dataset.chunks:
        raise UnsuitableError("its values lie among its metadata (compact storage)")
    is_filtered = dataset.id.get_create_plist().get_nfilters()
    holes = Holes(runs_of_chunks(dataset))
    return Cutout(source, holes, plain_chunk=None if is_filtered else dataset.chunks)
