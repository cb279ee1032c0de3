"""The arrays of a store, and the files that hold their values."""

import functools
import posixpath
from collections.abc import Sequence

import numpy as np

from sz3_split.choices import TYPE_NAMES
from sz3_split.errors import UsageError
from sz3_split.formats import fields, inventory
from sz3_split.formats.attributes import describe_all, revive_all
from sz3_split.formats.inventory import Cutout, Inventory, UnsuitableError, Variable
from sz3_split.formats.labelled import Remainder, of_groups
from sz3_split.formats.source import Source
from sz3_split.formats.zarr.store import Node, Store, cf_attributes, codec_names
from sz3_split.settings import Layout, variable_named
from sz3_split.storage.places import Holes
from sz3_split.storage.runs import Runs

# A restored array goes through its codecs again, so any other could break its bound.
_LOSSLESS = {"bytes", "transpose", "sharding_indexed", "shuffle", "bitshuffle", "pcodec"}
_LOSSLESS |= {"blosc", "bz2", "gzip", "lz4", "lzma", "zlib", "zstd"}
_LOSSLESS |= {"adler32", "crc32", "crc32c", "fletcher32", "jenkins_lookup3"}


def take_inventory(store: Store) -> Inventory:
    variables, declared = [], []
    for node in store.arrays.values():
        variable = Variable([node.path], functools.partial(_cut_out, store, node))
        variables.append(variable)
        try:
            declared.append((variable, _declared(node)))
        except UnsuitableError:
            continue  # A rule that takes it reports why it stays exact.
        variable.is_scalar = not node.array.shape
        variable.nbytes = node.array.nbytes if _holds_numbers(node) and node.chunk_files else 0
    own = [one for _, one in declared]
    others = [revive_all(describe_all(group.attributes)) for group in store.groups.values()]
    found = zip(declared, fields.why_exact(own, others), fields.time_axes(own), strict=True)
    for (variable, _), reason, axis in found:
        variable.why_exact, variable.time_axis = reason, axis
    return Inventory(variables)


def _holds_numbers(node: Node) -> bool:
    return node.array.dtype.name in TYPE_NAMES and bool(node.array.size)


def _declared(node: Node) -> fields.Declared:
    array, dimensions = node.array, node.dimensions
    return fields.Declared(
        [node.path],
        array.dtype if _holds_numbers(node) else None,
        array.shape,
        revive_all(describe_all(cf_attributes(array, node.attributes))),
        dimensions,
        is_scale=dimensions[:1] == [posixpath.basename(node.path)],
    )


def _cut_out(store: Store, node: Node) -> Cutout:
    if not _holds_numbers(node):
        raise UnsuitableError("it holds no numbers")
    if len(node.marks) > 1:
        raise UnsuitableError("it has the metadata of both versions of Zarr")
    if others := set(codec_names(node.document)) - _LOSSLESS:
        raise UnsuitableError(f"its codec {min(others)} may change values")
    if not node.chunk_files:
        raise UnsuitableError("no value of it was ever written")
    places = np.array([store.places[name] for name in node.chunk_files], np.int64)
    return Cutout(node.source(), Holes(Runs(*places[places[:, 1] > 0].T).coalesced()))


def open_array(store: Store, wanted: str | None) -> Source:
    """One array, with its coordinates and the root's attributes."""
    paths = list(take_inventory(store).choose(wanted, store.file.name).names)
    if not _holds_numbers(store.arrays[paths[0]]):
        raise UsageError(f"{paths[0]} in {store.file.name} holds no numbers")
    for path in paths:
        node = store.arrays[path]
        for name in (*node.dimensions, *inventory.named_by(node.attributes, inventory.LOCATING)):
            meant = filter(store.arrays.__contains__, inventory.paths_meant_by(name, path))
            paths += [other for other in list(meant)[:1] if other not in paths]
    source, *source.companions = (store.arrays[path].source() for path in paths)
    if root := store.groups.get("/"):
        source.layout = source.layout.described(of_groups({"/": describe_all(root.attributes)}))
    others = [path for path in store.arrays if path not in paths]
    source.notes = inventory.left_out_note(paths, {"other arrays": others})
    return source


def find_variable(skeleton: Store, path: str) -> Source | None:
    if not (node := skeleton.arrays.get(variable_named(path))):
        return None
    if not _holds_numbers(node):
        raise UnsuitableError("it holds no numbers")
    return node.source()


def remainder_of(skeleton: Store, arrays: Sequence[Layout]) -> Remainder:
    found, taken = Remainder(), {layout.name for layout in arrays}
    found.groups = {path: describe_all(node.attributes) for path, node in skeleton.groups.items()}
    for path, node in skeleton.arrays.items():
        try:
            found.variables += [] if path in taken else [node.source()]
        except UsageError:
            found.left_out.append(path)
    return found
