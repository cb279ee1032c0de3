"""What the codecs for Zarr 2 and Zarr 3 share: a chunk's way to its frame, and back."""

import dataclasses
import warnings
from typing import Any

from sz3_split.arrays import Array
from sz3_split.frames import decode, encode_as_requested
from sz3_split.requests.chunk_options import ChunkOptions


class ChunkCodec(ChunkOptions):
    _has_decoded = False

    def _frame_of(self, values: Array, *fills: float, may_be_old: bool) -> bytes:
        """`may_be_old` says whether some of the values may have been through this codec before."""
        request = self.request(*fills, is_signed=values.dtype.kind == "i")
        if self.write_once and may_be_old:
            warnings.warn(
                "a chunk of a write_once array may be changed in part, so it is stored losslessly "
                "to keep the bound; write whole chunks to a newly opened array, or leave out "
                "write_once",
                stacklevel=1,
            )
            request = dataclasses.replace(request, goal=type(request.goal)(0.0))
        frame: bytes = encode_as_requested(values, request, rewritable=not self.write_once)
        return frame

    def _decoded(self, frame: Any) -> Array:
        """For Zarr, which may then change a part of the chunk and encode it all, without a word."""
        object.__setattr__(self, "_has_decoded", True)
        values: Array = decode(frame)
        return values
