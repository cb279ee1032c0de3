"""The arrays of a mapping: their paths, the names of their axes, and their attributes."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from sz3_split.arrays import dtype_named
from sz3_split.choices import TYPE_NAMES
from sz3_split.container.header import Header
from sz3_split.errors import UsageError
from sz3_split.formats.attributes import describe_all
from sz3_split.formats.labelled import Groups, Labelled, of_groups
from sz3_split.formats.meaning import Meaning
from sz3_split.formats.memory import is_a
from sz3_split.gpu.backends import dtype_name
from sz3_split.requests.arguments import shown
from sz3_split.settings import variable_named


def is_xarray(value: Any, *kinds: str) -> bool:
    return is_a(value, "xarray", *kinds)


def named_arrays(arrays: Mapping[Any, Any]) -> dict[str, Any]:
    """By path, in sorted order, so that the order of a mapping changes no byte."""
    if hasattr(arrays, "attrs"):
        raise UsageError(
            f"a {type(arrays).__name__} would lose its attributes; give its file's path, or a dict "
            "of arrays"
        )
    found = {}
    for name, array in arrays.items():
        path = "/" + name.lstrip("/") if isinstance(name, str) else "/"
        if path == "/" or "\0" in path or posixpath.normpath(path) != path or path in found:
            raise UsageError(
                f'an array is named {shown(name)}; give each a name of its own, such as "T" or '
                '"fields/T"'
            )
        found[path] = array
    if not found:
        raise UsageError("the mapping holds no arrays")
    for path in found:
        if groups := [other for other in found if other.startswith(f"{path}/")]:
            raise UsageError(f"{path} names an array, and also the group of {groups[0]}")
    return dict(sorted(found.items()))


class Labels(NamedTuple):
    """The keywords `dims` and `attrs`, as they were given."""

    dims: Any = None
    attrs: Any = None


def labelled_arrays(src: Any, labels: Labels = Labels()) -> dict[str, Labelled]:  # noqa: B008
    """Those of a mapping, a Dataset or a DataTree, by path. The first describes the groups too."""
    if is_xarray(src, "Dataset", "DataTree"):
        from sz3_split.formats.xarray_objects import contents_of

        require_no_labels(labels, f"a {type(src).__name__} has its own")
        arrays, groups = contents_of(src)
        if not arrays:
            raise UsageError(f"the {type(src).__name__} holds no variables")
    else:
        arrays, groups = _members_of(named_arrays(src))
        _name_axes(arrays, labels.dims)
        _attach_attributes(arrays, groups, labels.attrs)
    next(iter(arrays.values())).description.update(of_groups(groups))
    for path, (_, description) in arrays.items():
        description["path"] = path
    return arrays


def _members_of(given: dict[str, Any]) -> tuple[dict[str, Labelled], Groups]:
    """DataArrays bring their coordinates along."""
    arrays, groups = {path: as_labelled(array) for path, array in given.items()}, Groups()
    located = {p: one for p, one in given.items() if is_xarray(one, "DataArray") and one.coords}
    if located:
        from sz3_split.formats.xarray_objects import of_data_arrays

        found, groups = of_data_arrays(located)
        if taken := sorted(found.keys() & given.keys() - located.keys()):
            raise UsageError(f"{taken[0]} is also a coordinate of a DataArray; give it only once")
        arrays |= found
    return dict(sorted(arrays.items())), groups


def require_no_labels(labels: Labels, why: str) -> None:
    if labels.dims is not None or labels.attrs is not None:
        raise UsageError(f"dims and attrs describe a dict of arrays, and {why}; leave them out")


def as_labelled(array: Any) -> Labelled:
    if is_xarray(array, "DataArray", "Variable"):
        from sz3_split.formats.xarray_objects import labelled

        return labelled(getattr(array, "variable", array))
    return Labelled(np.asarray(array) if is_plain_number(array) else array, {})


def is_plain_number(value: Any) -> bool:
    return isinstance(value, int | float | complex | np.number)


def _name_axes(arrays: dict[str, Labelled], dims: Any) -> None:
    """One list of names is for all arrays with so many axes."""
    if dims is None:
        return
    shapes = {path: tuple(getattr(one.values, "shape", None) or ()) for path, one in arrays.items()}
    if isinstance(dims, Mapping):
        given = {variable_named(str(name)): _axis_names(own) for name, own in dims.items()}
    else:
        names = _axis_names(dims)
        given = {path: names for path, shape in shapes.items() if len(shape) == len(names)}
        if not given:
            raise UsageError(f"dims has {len(names)} names, and no array has so many axes")
    for path, names in given.items():
        if path not in arrays or len(names) != len(shapes[path]):
            found = f"has {len(shapes[path])} axes" if path in arrays else "is not in the mapping"
            raise UsageError(f"dims has {len(names)} names for {path}, which {found}")
        arrays[path].description["dimensions"] = names
        for name in names:
            if shapes.get(other := posixpath.join(posixpath.dirname(path), name)) == ():
                raise UsageError(f"{other} is a number, and also an axis in dims; rename one")


def _axis_names(given: Any) -> list[str]:
    names = [given] if isinstance(given, str) else given
    is_list = isinstance(names, list | tuple)
    if not (is_list and all(isinstance(n, str) and re.fullmatch("[^/\0]+", n) for n in names)):
        raise UsageError(f'dims holds {shown(given)}; give names, such as ("z", "y", "x")')
    return list(names)


def _attach_attributes(arrays: dict[str, Labelled], groups: Groups, attrs: Any) -> None:
    """An entry that is a mapping belongs to the array or group of its name, and others to all."""
    if not isinstance(attrs := {} if attrs is None else attrs, Mapping):
        raise UsageError(f'attrs is {shown(attrs)}; give a dict, such as {{"T": {{"units": "K"}}}}')
    of_all = {name: value for name, value in attrs.items() if not isinstance(value, Mapping)}
    groups["/"] = groups.get("/", {}) | describe_all(of_all)
    for name, own in attrs.items():
        if not isinstance(own, Mapping):
            continue
        if (path := variable_named(str(name))) in arrays:
            values, description = arrays[path]
            own = {key: _as_stored(key, value, values) for key, value in own.items()}
            description["attributes"] = description.get("attributes", {}) | describe_all(own)
        elif any(other.startswith(path.rstrip("/") + "/") for other in arrays):
            groups[path] = groups.get(path, {}) | describe_all(own)
        else:
            raise UsageError(f"attrs names {path}, which is no array or group of the mapping")


def _as_stored(name: Any, value: Any, array: Any) -> Any:
    """Readers know a missing value only if it has the array's own type."""
    if name not in ("_FillValue", "missing_value") or dtype_name(array.dtype) not in TYPE_NAMES:
        return value
    dtype = dtype_named(dtype_name(array.dtype))
    if not all(map(Meaning(dtype, dtype).can_hold, np.ravel(value).tolist())):
        raise UsageError(f"attrs has the {name} {shown(value)}, which {dtype} cannot hold")
    return np.array(value, dtype)[()]


def paths_by_volume(header: Header, paths: Iterable[str], name: str) -> dict[int, str]:
    """Which of a mapping's paths names each volume, by its number. `name` is the container's."""
    found: dict[int, str] = {}
    for path in paths:
        volume = header.choose(path, name)
        if (first := found.setdefault(header.volumes.index(volume), path)) != path:
            raise UsageError(
                f"the mapping names {volume.name} twice, as {first} and as {path}; leave one out"
            )
    return found
