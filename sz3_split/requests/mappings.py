"""The names in a mapping of arrays."""

import posixpath
from collections.abc import Iterable, Mapping
from typing import Any

from sz3_split.container.header import Header
from sz3_split.errors import UsageError
from sz3_split.requests.arguments import shown


def named_arrays(arrays: Mapping[Any, Any]) -> dict[str, Any]:
    """By path, in sorted order, so that the order of a mapping changes no byte."""
    if hasattr(arrays, "attrs"):
        raise UsageError(
            f"a {type(arrays).__name__} would lose its attributes and coordinates; give its "
            "file's path with variables, or a dict of arrays"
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
