"""The output of `decompress`: a file in the format that its name asks for, or an array."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sz3_split.arrays import Array, as_bytes
from sz3_split.errors import UsageError
from sz3_split.settings import Layout
from sz3_split.storage.destination import Destination, opened_destination
from sz3_split.storage.files import InputFile, OutputBuffer, Sink
from sz3_split.volumes.formats import target_for
from sz3_split.volumes.target import Placement, Target


@dataclass
class Output:
    target: Target
    sink: Sink
    destination: Destination | None = None
    array: Any = None
    notes: list[str] = field(default_factory=list)


@contextmanager
def opened_output(
    dst: Any,
    source: InputFile,
    layout: Layout,
    fills: Array,
    identity: dict[str, Any],
    resume: bool,
    resumable: bool,
) -> Iterator[Output]:
    """A file gets its name when the block ends without an exception."""
    if not isinstance(dst, str):
        yield _array_output(dst, layout)
        return
    target = target_for(dst, layout, fills)
    with opened_destination(dst, source, resume=resume, resumable=resumable) as destination:
        destination.begin(identity | {"output's format": target.format})
        destination.set_size(target.size)
        notes = list(destination.notes)
        if layout.prefix and target.format != "raw":
            notes.append(f"{target.format} has no place for the {len(layout.prefix)} header bytes")
        if layout.dataset and target.format != "HDF5":
            notes.append(f"{target.format} has no place for the dataset's attributes; .h5 has")
        yield Output(target, destination.sink(durable=False), destination, notes=notes)
        destination.commit(target.size, durable=False)


def _array_output(array: Any, layout: Layout) -> Output:
    shape, dtype = layout.array_shape, layout.dtype
    if array is None:
        array = np.empty(shape, dtype, order="F" if layout.transposed else "C")
    elif not isinstance(array, np.ndarray):
        raise UsageError(f"dst is a {type(array).__name__}; give a path, an array or None")
    elif (array.shape, array.dtype) != (shape, dtype):
        raise UsageError(f"dst is {array.shape} of {array.dtype}; it must be {shape} of {dtype}")
    elif not (array.flags.writeable and array.flags.forc):
        raise UsageError("dst must be contiguous and writable")
    in_c_order = array.flags.c_contiguous
    placement = Placement(layout.shape, dtype, 0, transposes=layout.transposed == in_c_order)
    buffer = OutputBuffer(as_bytes(array if in_c_order else array.T))
    return Output(Target("an array", placement, [], layout.nbytes), buffer, array=array)
