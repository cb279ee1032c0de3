"""What a path leads to. A Zarr store is a folder on the disk, but one thing to its users."""

import os

# The metadata of a node in version 3, and of an array and a group in version 2.
STORE_MARKS = ("zarr.json", ".zarray", ".zgroup")


def is_store(path: str) -> bool:
    return any(os.path.isfile(os.path.join(path, mark)) for mark in STORE_MARKS)


def is_tree(path: object) -> bool:
    """Whether it names a folder whose files are each a thing of their own."""
    return isinstance(path, str) and path != "-" and os.path.isdir(path) and not is_store(path)


def is_within(path: str, folder: str) -> bool:
    path, folder = os.path.realpath(path), os.path.realpath(folder)
    return os.path.commonpath([path, folder]) == folder
