"""Attributes as JSON data, without loss of type, and back."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from sz3_split.errors import DamageError
from sz3_split.formats.meaning import Meaning, Number
from sz3_split.settings import Layout

# An array that has only these came with no attributes.
_NAMING_KEYS = {"path", "tiff", "file_attributes", "groups"}


def describe(value: Any) -> dict[str, Any] | None:
    """None for a value that means nothing outside its file, such as a reference."""
    if type(value).__name__ == "Empty":
        return {"dtype": value.dtype.str} if value.dtype.kind in "iufS" else None
    array = np.asarray(value, object if isinstance(value, str) else None)
    if array.dtype.kind == "U":
        array = array.astype(object)
    if array.dtype.name == "bfloat16":
        array = array.astype(np.float32)  # NumPy's notation has no name for it.
    if not array.dtype.hasobject:
        dtype = array.dtype.str if array.dtype.names is None else dtype_to_descr(array.dtype)
        return {"dtype": dtype, "shape": array.shape, "hex": array.tobytes().hex()}
    if all(isinstance(item, str) for item in array.flat):
        return {"shape": array.shape, "text": list(array.flat)}
    return None


def describe_all(attributes: Mapping[Any, Any]) -> dict[str, Any]:
    """Of Python's own values too. What is neither an array nor JSON data becomes its text."""

    def described(value: Any) -> dict[str, Any]:
        if isinstance(value, list | tuple) and not _is_uniform(value):
            return {"json": _plain_data(value)}
        return describe(value) or {"json": _plain_data(value)}

    return {str(name): described(value) for name, value in attributes.items()}


def _is_uniform(items: Sequence[Any]) -> bool:
    """Whether they make an array, and come back from it as the same list."""
    return len(items) > 1 and len(set(map(type, items))) == 1 and np.isscalar(items[0])


def _plain_data(value: Any) -> Any:
    def converted(other: Any) -> Any:
        if isinstance(other, np.ndarray | np.generic) and other.dtype.kind not in "mMf":
            return other.tolist()
        if isinstance(other, np.ndarray | np.floating) and other.dtype.kind == "f":
            return other.astype(np.float64).tolist()
        return str(plain(other))

    return json.loads(json.dumps(value, default=converted, skipkeys=True))


def as_shown(name: str) -> str:
    """Some old NetCDF-3 files count a NUL into a name, where the library's name ends."""
    return name.partition("\0")[0]


def as_json_data(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Of attributes that have been revived."""
    return {as_shown(name): _plain_data(plain(one)) for name, one in attributes.items()}


def _revive(description: dict[str, Any]) -> Any:
    if "json" in description:
        # In an array of its own, so that NumPy never tries to make one of it.
        held = np.empty((), object)
        held[()] = description["json"]
        return held
    if "text" in description:
        texts = np.array([str(text) for text in description["text"]], object)
        return texts.reshape(description["shape"])[()]
    dtype = descr_to_dtype(description["dtype"])
    if "hex" not in description:
        import h5py

        return h5py.Empty(dtype)
    data = bytes.fromhex(description["hex"])
    return np.frombuffer(data, dtype).reshape(description["shape"]).copy()[()]


def revive_all(described: dict[str, Any]) -> dict[str, Any]:
    # A later release may know more kinds of attribute.
    known = {"text", "dtype", "json"}
    return {name: _revive(one) for name, one in described.items() if one.keys() & known}


def plain(value: Any) -> Any:
    """As NetCDF shows an attribute: one value for an array of one, and text for bytes."""
    if type(value).__name__ == "Empty":
        return "" if value.dtype.kind == "S" else np.empty(0, value.dtype)
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.reshape(-1)[0]
    return value.decode(errors="replace") if isinstance(value, bytes) else value


class StoredDataset:
    """What a container knows of the dataset that it came from, checked."""

    def __init__(self, layout: Layout, fills: Iterable[Number] = ()) -> None:
        """A volume that had no attributes gets those that declare its `fills`."""
        stored, axes = layout.dataset, len(layout.shape)
        try:
            self.path = layout.name
            self.dimensions = [str(name) for name in stored.get("dimensions", [""] * axes)]
            self.has_scales = bool(stored.get("scales"))
            self.is_netcdf = bool(stored.get("netcdf"))
            self.storage_fill = _revive(stored["fill"]) if "fill" in stored else None
            self.is_chars = bool(stored.get("chars")) and layout.dtype == np.uint8
            self.attributes = revive_all(stored.get("attributes", {}))
            self.packed_limits = revive_all(stored.get("packed_limits", {}))
            groups = {"/": stored.get("file_attributes", {}), **stored.get("groups", {})}
            self.groups = {path: revive_all(own) for path, own in groups.items()}
            """The attributes of each, if this is a container's first array."""
            if len(self.dimensions) != axes or not self.path.strip("/."):
                raise ValueError("no path, or the wrong number of dimensions")
        except (AttributeError, IndexError, KeyError, SyntaxError, TypeError, ValueError) as error:
            raise DamageError("the container's description of its dataset is malformed") from error
        if "attributes" not in stored and stored.keys() <= _NAMING_KEYS:
            bare = Meaning(layout.dtype, layout.dtype)
            self.attributes = bare.declarations(fills, {}, netcdf=False)


def meaning_of(layout: Layout) -> Meaning:
    stored = StoredDataset(layout)
    return Meaning.of(layout.dtype, stored.attributes, stored.storage_fill, netcdf=stored.is_netcdf)


def without_attributes(layout: Layout, names: Sequence[str]) -> Layout:
    own = layout.dataset.get("attributes", {})
    kept = {name: value for name, value in own.items() if name not in names}
    return layout if kept == own else layout.described({"attributes": kept})


def declaring(layout: Layout, fills: Iterable[Number]) -> Layout:
    """With attributes that declare the user's fill values too."""
    if layout.dataset.keys() <= _NAMING_KEYS:
        return layout
    stored = StoredDataset(layout)
    changes = meaning_of(layout).declarations(fills, stored.attributes, netcdf=stored.is_netcdf)
    attributes = layout.dataset.get("attributes", {}) | {
        name: describe(values) for name, values in changes.items()
    }
    return layout.described({"attributes": attributes})
