"""The codec `sz3_split` for Zarr 3. docs/zarr.md is the manual.

A chunk is a frame of its values without their padding, as in the HDF5 filter. So padding costs
nothing, returns exactly, and does not widen the values' range.
"""

import asyncio
import dataclasses
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from zarr.abc.codec import ArrayBytesCodec, ArrayBytesCodecPartialEncodeMixin
from zarr.abc.store import ByteSetter
from zarr.core.array_spec import ArraySpec
from zarr.core.buffer import Buffer, NDBuffer

from sz3_split.arrays import Array, Shape, is_integer, with_other_signedness
from sz3_split.errors import DamageError, Error
from sz3_split.frames import decode, encode_as_requested
from sz3_split.integrations.zarr_chunks import ChunkCodec

_NAME = "sz3_split"


class Spline(ChunkCodec, ArrayBytesCodec, ArrayBytesCodecPartialEncodeMixin):
    """A serializer: `create_array(..., serializer=Spline(error_bound=0.01), compressors=None)`.

    `error_bound`, `error_mode` (not "rel" or "psnr"), `logscale`, `fill_value`, `keep_value` and
    `effort` are as in `encode`.

    The bound holds under any sequence of writes. `write_once=True` gives smaller chunks, if you
    write each in one call: one that is changed in part is stored losslessly from then on.
    """

    is_fixed_size = False

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        given = data["configuration"]
        if unknown := given.keys() - {field.name for field in dataclasses.fields(cls)}:
            raise Error(f"the codec's {', '.join(sorted(unknown))} is unknown; upgrade sz3_split")
        return cls(**given)

    def to_dict(self) -> dict[str, Any]:
        return {"name": _NAME, "configuration": self.configuration()}

    def validate(self, *, shape: Shape, dtype: Any, chunk_grid: Any) -> None:
        """Refuses a wrong type or fill value when the array is created, before any write."""
        encode_as_requested(np.empty(0, dtype.to_native_dtype()), self.request())

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ArraySpec) -> int:
        raise NotImplementedError("a frame's size depends on its values")

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> NDBuffer:
        held = await _values_in(chunk_data, chunk_spec, self._decoded)
        return chunk_spec.prototype.nd_buffer.from_numpy_array(_padded(held, chunk_spec))

    async def _encode_single(self, chunk_data: NDBuffer, chunk_spec: ArraySpec) -> Buffer:
        """Zarr comes here if the array has other codecs too, and always in its fused pipeline."""
        values = _without_padding(chunk_data.as_numpy_array(), chunk_spec)
        return await self._buffer_of(values, chunk_spec, may_be_old=self._has_decoded)

    async def _encode_partial_single(
        self, byte_setter: ByteSetter, chunk_array: NDBuffer, selection: Any, chunk_spec: ArraySpec
    ) -> None:
        """Every other write comes here, which shows whether it changes only a part of the chunk."""
        chunk, has_old_values = await _merged(
            byte_setter, chunk_array.as_numpy_array(), selection, chunk_spec
        )
        values = _without_padding(chunk, chunk_spec)
        if values.size or chunk_spec.config.write_empty_chunks:
            await byte_setter.set(
                await self._buffer_of(values, chunk_spec, may_be_old=has_old_values)
            )
        else:
            await byte_setter.delete()

    async def _buffer_of(self, values: Array, spec: ArraySpec, *, may_be_old: bool) -> Buffer:
        # A fill value of 0 is only Zarr's default, and so marks nothing as missing.
        fills = filter(None, [_fill_of(spec).item()])
        frame = await asyncio.to_thread(self._frame_of, values, *fills, may_be_old=may_be_old)
        return spec.prototype.buffer.from_bytes(frame)


async def _merged(
    stored: ByteSetter, new: Array, selection: Any, spec: ArraySpec
) -> tuple[Array, bool]:
    """The chunk after a write, and whether any of its values has been through the codec before."""
    is_box = isinstance(selection, tuple) and all(isinstance(part, slice) for part in selection)
    if is_box and new.shape == spec.shape:
        return new, False
    frame = await stored.get(spec.prototype)
    old = None if frame is None else await _values_in(frame, spec, decode)
    is_old = np.zeros(spec.shape, bool)
    if old is None:
        chunk = np.full(spec.shape, _fill_of(spec))
    else:
        chunk = _padded(old, spec)
        is_old[_corner(old.shape)] = True
    # Zarr may have dropped the axes that were indexed by a number.
    selected = is_old[selection]
    chunk[selection] = new.reshape(selected.shape) if new.size == selected.size else new
    is_old[selection] = False
    return chunk, bool(is_old.any())


async def _values_in(frame: Buffer, spec: ArraySpec, decoder: Callable[[Array], Array]) -> Array:
    held = await asyncio.to_thread(decoder, frame.as_numpy_array())
    dtype = spec.dtype.to_native_dtype()
    fits = held.ndim == spec.ndim and np.less_equal(held.shape, spec.shape).all()
    if is_integer(held.dtype) and with_other_signedness(held.dtype).name == dtype.name:
        held = held.view(dtype.name)  # `repack` codes the values as `_Unsigned` means them.
    if not fits or held.dtype.name != dtype.name:
        raise DamageError(
            f"a chunk holds {held.shape} of {held.dtype}, where {spec.shape} of {dtype} belongs"
        )
    return held.astype(dtype, copy=False)


def _fill_of(spec: ArraySpec) -> Array:
    return np.array(spec.fill_value, spec.dtype.to_native_dtype())


def _corner(shape: Shape) -> tuple[slice, ...]:
    return tuple(map(slice, shape))


def _padded(held: Array, spec: ArraySpec) -> Array:
    if held.shape == spec.shape:
        return held
    chunk = np.full(spec.shape, _fill_of(spec))
    chunk[_corner(held.shape)] = held
    return chunk


def _without_padding(chunk: Array, spec: ArraySpec) -> Array:
    """The smallest box from the chunk's origin outside which all has the fill value's bits."""
    fill = _fill_of(spec)
    chunk = chunk.astype(fill.dtype, copy=False)
    if chunk.ndim == 0 or chunk[(slice(-1, None),) * chunk.ndim].tobytes() != fill.tobytes():
        return chunk
    word = f"u{min(fill.itemsize, 8)}"
    is_value = (chunk[..., None].view(word) != fill[None].view(word)).any(axis=-1)
    axes = set(range(chunk.ndim))
    used = (np.flatnonzero(is_value.any(axis=tuple(axes - {axis}))) for axis in range(chunk.ndim))
    return chunk[_corner(tuple(indices.max(initial=-1) + 1 for indices in used))]
